// Maintenance of the scalar unit's data cache. Scalar accesses reach memory at once, so it changes no value.
#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/storage/elements.h"
#include "ops/storage/tensor_views.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTarget, kOffset, kLines, kDestination };

enum class Lines : uint8_t { Single, Entire };
const EnumDef kCacheLine{"CacheLine", {"SINGLE_CACHE_LINE", "ENTIRE_DATA_CACHE"}};
const EnumDef kDcciDst{"DcciDst", {"AUTO", "CACHELINE_OUT", "CACHELINE_UB", "CACHELINE_ALL", "CACHELINE_ATOMIC"}};

void verify_dcci(Call& call) {
  if (call[kTarget].is(Kind::Tile) && call[kOffset].is_list())
    call.fail(Code::InvalidArgument, "needs one integer as the offset into a tile");
  verify_element_index(call, kTarget, kOffset);
}

// In elements.
int64_t offset_of(const Exec& exec, const TensorValue& tensor) {
  if (!exec[kOffset].is_list()) return exec.has(kOffset) ? exec.integer(kOffset) : 0;
  int64_t offset = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    offset = saturating_add(saturating_mul(offset, tensor.shape[axis]), exec.integer(kOffset, axis));
  return offset;
}

// The place in global memory whose line is cleaned, if there is one.
std::optional<Pointer> cleaned_line(Exec& exec) {
  if (exec[kTarget].is(Kind::Tile)) return std::nullopt;
  const TensorValue& tensor = exec.tensor(kTarget);
  const int64_t offset = offset_of(exec, tensor);
  if (offset >= 0 && offset < reach_of(tensor, exec[kTarget].type()))
    return Pointer{tensor.start.argument, tensor.start.offset + bytes_of(exec[kTarget].dtype(), offset)};
  exec.report(Severity::Note, Code::OutOfBounds,
              cat("`dcci` names element ", offset, ", which is outside ", exec.name(kTarget)));
  return std::nullopt;
}

void run_dcci(Exec& exec) {
  const bool is_whole = exec[kLines].as<Lines>() == Lines::Entire;
  exec.audience().tell<&Observer::cleaned_cache>(Topic::Sync, exec.event, is_whole, cleaned_line(exec));
}

const Family family([](Registry& registry) {
  registry.add({.name = "system.dcci",
                .doc = "Writes back and invalidates one line of the scalar data cache, or all of it.",
                .params = {tensor("target").or_else(Kind::Tile).in(Space::Vec),
                           integer("offset").or_else(Kind::Integers).optional(),
                           choice("cache_line", kCacheLine).keyword().defaults_to(Lines::Entire),
                           choice("dst", kDcciDst).keyword().defaults_to(0)},
                .traits = Trait::Quiet,
                .verify = verify_dcci,
                .run = run_dcci});
});

}  // namespace
}  // namespace tilepipe
