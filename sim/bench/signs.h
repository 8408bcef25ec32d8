// Shorter code for Verilator's signed arithmetic, with the same results. A large design runs at
// the speed at which the processor fetches its code, and these calls are much of it.
#include "verilated.h"

// Two shifts, where the originals test the sign with constants of up to 64 bits.
#define VL_EXTENDS_II(to, from, x) IData(int32_t(IData(x) << (32 - from)) >> (32 - from))
#define VL_EXTENDS_QQ(to, from, x) QData(int64_t(QData(x) << (64 - from)) >> (64 - from))
#define VL_EXTENDS_QI VL_EXTENDS_QQ

// Verilator keeps only the low `bits` of a product, and those don't depend on the signs.
#define VL_MULS_III(bits, a, b) (IData(a) * IData(b))
#define VL_MULS_QQQ(bits, a, b) (QData(a) * QData(b))
