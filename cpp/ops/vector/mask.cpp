
#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/vector/operands.h"

namespace tilepipe {

void overwrite_mask(Exec& exec) {
  VectorMask& mask = exec.core.mask;
  if (mask.has_all_bits()) return;
  exec.report(
      Severity::Note, Code::VectorMask,
      cat("`", exec.op().short_name(), "` overwrites the vector mask set at ", line_text(mask.changed_by.location())),
      "tile operations use the valid shape, not the mask");
  mask.high = mask.low = ~uint64_t{0};
}

namespace {

using namespace param;

void set_bits(Exec& exec) {
  VectorMask& mask = exec.core.mask;
  if (mask.counts && exec.integer(1) < -1) {
    exec.fault(Code::InvalidArgument, cat("in count mode `mask_low` is a number of elements, not ", exec.integer(1)));
  }
  mask.high = exec.bits(0);
  mask.low = exec.bits(1);
  mask.changed_by = exec.event;
}

void set_count_mode(Exec& exec) {
  exec.core.mask.counts = true;
  exec.core.mask.changed_by = exec.event;
}

const Family family([](Registry& registry) {
  auto add = [&](std::string_view name, std::string_view doc, std::vector<Param> params, void (*run)(Exec&)) {
    registry.add({.name = name,
                  .doc = doc,
                  .params = std::move(params),
                  .cores = CoreKind::Vector,
                  .pipe = Pipe::V,
                  .run = run});
  };
  add("set_vec_mask", "Writes the 128 bits of the vector mask, or in count mode a number of elements.",
      {integer("mask_high"), integer("mask_low")}, set_bits);
  add("set_mask_count", "Makes the vector mask a number of elements.", {}, set_count_mode);
  add("set_mask_norm", "Makes the vector mask one bit for each element.", {},
      [](Exec& exec) { exec.core.mask.counts = false; });
  add("reset_mask", "Sets every bit of the vector mask.", {},
      [](Exec& exec) { exec.core.mask.high = exec.core.mask.low = ~uint64_t{0}; });
});

}  // namespace
}  // namespace tilepipe
