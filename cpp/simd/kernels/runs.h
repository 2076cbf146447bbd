// Loops over strided runs of elements.
#pragma once

#include "simd/kernels/lanes.h"
#include "simd/transfer.h"

namespace tilepipe::simd {
namespace {

template <class Body>
inline void for_each_run(std::byte* dst, const std::byte* src, Runs runs, Body body) {
  for (int64_t outer = 0; outer < runs.outer; ++outer) {
    std::byte* to = dst + outer * runs.dst_outer_step;
    const std::byte* from = src + outer * runs.src_outer_step;
    for (int64_t inner = 0; inner < runs.inner; ++inner) {
      body(to + inner * runs.dst_inner_step, from + inner * runs.src_inner_step);
    }
  }
}

// Maps each run, one vector of `lanes` elements at a time.
template <class From, class To, int lanes, class Map>
inline void map_runs(std::byte* dst, const std::byte* src, const Runs& runs, Map map) {
  const int64_t whole = runs.length / lanes;
  const int64_t rest = runs.length % lanes;
  if (whole == 1 && rest == 0) {
    for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) { store<To>(to, map(load<From>(from))); });
    return;
  }
  for_each_run(dst, src, runs, [&](std::byte* to, const std::byte* from) {
    for (int64_t i = 0; i < whole; ++i, to += sizeof(To), from += sizeof(From)) store<To>(to, map(load<From>(from)));
    if (rest > 0)
      store_part<To>(to, map(load_part<From>(from, rest * sizeof(From) / lanes)), rest * sizeof(To) / lanes);
  });
}

}  // namespace
}  // namespace tilepipe::simd
