#include "simd/dispatch.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>

namespace tilepipe::simd {
namespace {

Target initial_target() {
  const char* wanted = std::getenv("TILEPIPE_SIMD");
  for (const Target target : {Target::Baseline, Target::Avx2}) {
    if (wanted != nullptr && std::strcmp(wanted, name_of(target)) == 0) return std::min(target, best_target());
  }
  return best_target();
}

std::atomic<Target> active{initial_target()};

}  // namespace

const char* name_of(Target target) {
  constexpr std::array kNames{"baseline", "avx2", "avx512"};
  return kNames.at(static_cast<int>(target));
}

Target best_target() {
#ifdef __x86_64__
  __builtin_cpu_init();
  // Every CPU with AVX2 and FMA has F16C too, which not every compiler can ask about.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") || !__builtin_cpu_supports("bmi2")) {
    return Target::Baseline;
  }
  const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return wide ? Target::Avx512 : Target::Avx2;
#else
  return Target::Baseline;
#endif
}

Target active_target() { return active.load(std::memory_order_relaxed); }

void force_target(Target target) { active = std::min(target, best_target()); }

}  // namespace tilepipe::simd
