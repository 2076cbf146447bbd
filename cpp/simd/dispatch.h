// Picks the build of the hot loops that this CPU can run.
//
// Each file in simd/kernels/ is compiled once per target and fills one table of function pointers, declared in a
// header beside this one. Every target gives the same bits.
#pragma once

#include <cstdint>

namespace tilepipe::simd {

// Baseline is SSE2 on x86-64 and NEON on Arm.
enum class Target : uint8_t { Baseline, Avx2, Avx512 };

const char* name_of(Target target);
// Every lower target works too.
Target best_target();
// The best one, unless the environment variable TILEPIPE_SIMD or force_target() names a lower one.
Target active_target();
// For tests. Programs that are already compiled may keep the kernels that they have.
void force_target(Target target);

template <class Table, Target target>
const Table& table_for();

template <class Table>
const Table& kernels() {
#ifdef __x86_64__
  const Target target = active_target();
  if (target == Target::Avx512) return table_for<Table, Target::Avx512>();
  if (target == Target::Avx2) return table_for<Table, Target::Avx2>();
#endif
  return table_for<Table, Target::Baseline>();
}

}  // namespace tilepipe::simd
