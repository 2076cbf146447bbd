// One execution of an operation, with what a finding says about it.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "ir/program.h"

namespace tilepipe {

struct Event {
  const Site* site = nullptr;
  // The values of the site's loop variables.
  std::array<int32_t, kShownLoops> loops{};
  int32_t block = 0;

  // The operation's place in its core's program order. It wraps around.
  uint32_t order = 0;
  uint8_t core = 0;
  Pipe pipe = Pipe::S;
  // In an automatic pipeline: the index into Module::stages, or -1 outside a stage, and the task that the stage runs.
  int16_t stage = -1;
  int32_t task = 0;

  // Both events must be of one core.
  bool is_issued_before(const Event& other) const { return static_cast<int32_t>(order - other.order) < 0; }
  const LocationRef& location() const { return site->op->location; }
  // "block 3, vector core 1"
  std::string core_text() const;
  Place place(std::string role = {}) const;
};

// "`tile_a`", or "the tile declared at line 12".
std::string name_text(const Declaration& declaration);

}  // namespace tilepipe
