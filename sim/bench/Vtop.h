// What cocotb's main program takes for the Verilated model. It hides the design, so that the
// main program is compiled once for all designs, and it owns the clock while Python sleeps.
#include <cstdint>

class Vbench;
class VerilatedVcdC;

class Vtop {
  public:
    explicit Vtop(const char *name);
    ~Vtop();
    void eval_step();
    void eval_end_step();
    void final();
    void trace(VerilatedVcdC *file, int levels);
    bool eventsPending() { return false; }  // the bench has no delays
    uint64_t nextTimeSlot() { return 0; }

  private:
    Vbench *model;
};
