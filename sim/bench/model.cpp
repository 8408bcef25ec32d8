// The part of the simulator that knows the design: the clock, and the bench's view of its file.
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "Vbench.h"
#include "Vbench___024root.h"
#include "Vtop.h"

static uint32_t *storage;

extern "C" unsigned peek(unsigned offset) { return storage[offset / 4]; }
extern "C" void poke(unsigned offset, unsigned word) { storage[offset / 4] = word; }

Vtop::Vtop(const char *name) : model(new Vbench(name)) {
    const char *argument = Verilated::commandArgsPlusMatch("storage=");
    if (!*argument) return;
    FILE *file = std::fopen(std::strchr(argument, '=') + 1, "r+b");
    struct stat status;
    void *mapping = MAP_FAILED;
    if (file && fstat(fileno(file), &status) == 0)
        mapping = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fileno(file), 0);
    if (mapping == MAP_FAILED) {
        std::perror("Mapping the device memory");
        std::exit(1);
    }
    storage = static_cast<uint32_t *>(mapping);
}

Vtop::~Vtop() { delete model; }
void Vtop::eval_end_step() { model->eval_end_step(); }
void Vtop::final() { model->final(); }

void Vtop::eval_step() {
    model->eval_step();
#if !VM_TRACE
    // Whole cycles, unseen by cocotb's scheduler, for as long as nothing in Python needs an edge.
    Vbench___024root &root = *model->rootp;
    while (root.shiftloom_bench__DOT__unattended) {
        for (int edge = 0; edge < 2; edge++) {
            root.shiftloom_bench__DOT__clk ^= 1;
            model->eval_step();
        }
    }
#endif
}

#if VM_TRACE
#include "verilated_vcd_c.h"
void Vtop::trace(VerilatedVcdC *file, int levels) { model->trace(file, levels); }
#endif
