// Tensor lists. The launch adds a parameter for each tensor that a descriptor names, so a pointer from a list is bound
// to one argument like any other.
//
// A descriptor is 64-bit words: the byte offset of the addresses; the count in the high half and the rank in the low
// one; if the rank is not 0, each tensor's extents, with one word between two tensors; the addresses.
#include <bit>

#include "ir/builder.h"
#include "machine/exec.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kList, kIndex, kAxis };
constexpr int64_t kWordBytes = 8;

int64_t read_word(Exec& exec, int64_t number) {
  const Pointer start = Pointer::from_slot(exec.bits(kList));
  const int64_t bytes = start.argument < 0 ? 0 : exec.core.grid->arguments[start.argument].bytes;
  if (start.offset < 0 || number < 0 || number >= (bytes - start.offset) / kWordBytes) {
    exec.halt(Code::OutOfBounds,
              cat("`", exec.op().short_name(), "` reads word ", number, " of ", exec[kList].name_or("the list"),
                  ", which has ", bytes, " bytes"),
              "pass a descriptor from pl.make_list_tensor_desc");
  }
  const Matrix word =
      exec.read(exec.in_global_memory({.origin = number, .rows = 1, .cols = 1, .dtype = DType::Int64}, start));
  exec.decide_by(word, "an address");
  return static_cast<int64_t>(word.get(0, 0));
}

// Returns the rank, once the index is known to lie within the list.
int64_t check_index(Exec& exec) {
  const auto header = static_cast<uint64_t>(read_word(exec, 1));
  const uint64_t count = header >> 32;
  if (exec.bits(kIndex) >= count) {
    exec.halt(Code::OutOfBounds, cat("index ", exec.integer(kIndex), " is outside ", exec[kList].name_or("the list"),
                                     ", which lists ", count, " tensors"));
  }
  return static_cast<uint32_t>(header);
}

void run_pointer(Exec& exec) {
  check_index(exec);
  const int64_t address = read_word(exec, read_word(exec, 0) / kWordBytes + exec.integer(kIndex));
  const int list = Pointer::from_slot(exec.bits(kList)).argument;
  const std::vector<Argument>& arguments = exec.core.grid->arguments;
  auto holds = [&](int number) {
    const Argument& listed = arguments[number];
    return exec.module().declarations[number].listed_in == list &&
           std::bit_cast<intptr_t>(listed.data) - listed.moved_by + listed.start == address;
  };
  const auto count = static_cast<int>(arguments.size());
  int first = 0;
  while (first < count && exec.module().declarations[first].listed_in != list) ++first;
  // The entry with this index is tried first, so that a tensor that is listed twice goes by the right name.
  for (int64_t step = 0; step < count - first; ++step) {
    const auto number = static_cast<int>(first + (exec.integer(kIndex) + step) % (count - first));
    if (holds(number)) return exec.set_result(Pointer{number, arguments[number].start}.slot());
  }
  exec.halt(Code::OutOfBounds,
            cat("entry ", exec.integer(kIndex), " of ", exec[kList].name_or("the list"),
                " is not an address in a live tensor on the device"),
            "list the data_ptr() of `npu` tensors, keep those alive, and finish the descriptor before the launch");
}

void run_extent(Exec& exec) {
  const int64_t rank = check_index(exec);
  const int64_t axis = exec.integer(kAxis);
  if (axis < 0 || axis >= rank) {
    exec.halt(Code::Trap,
              cat("axis ", axis, " is outside the ", rank, " dimensions that ", exec[kList].name_or("the list"),
                  " describes"),
              rank == 0 ? "pass `shape` to pl.make_list_tensor_desc" : "");
  }
  exec.set_result(read_word(exec, saturating_add(2 + axis, saturating_mul(exec.integer(kIndex), 1 + rank))));
}

const Family family([](Registry& registry) {
  const Param list = pointer("x").reads().by_position();
  const Param index = integer("i").by_position();
  registry.add({.name = "dynamic_input_ptr",
                .doc = "A pointer to tensor `i` of a tensor list.",
                .params = {list, index},
                .traits = Trait::OpensList,
                .verify = [](Call& call) { call.returns(call[kList].type()); },
                .run = run_pointer});
  registry.add({.name = "dynamic_input_dim",
                .doc = "One extent of tensor `i` of a tensor list.",
                .params = {list, index, integer("axis").by_position()},
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Int64)); },
                .run = run_extent});
});

}  // namespace
}  // namespace tilepipe
