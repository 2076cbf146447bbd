// A view may describe more memory than its argument has; only an access there is a mistake. But the extents and strides
// of every TensorValue are kept so small that no offset within it can overflow.
#include "ops/storage/tensor_views.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/geometry.h"
#include "machine/exec.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

// In elements.
constexpr int64_t kMaxReach = Pointer::kMaxOffset;

// The highest offset of an element, if extents and strides are not negative.
int64_t last_offset(const TensorValue& tensor) {
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank; ++axis)
    last = saturating_add(last, saturating_mul(std::max<int64_t>(tensor.shape[axis] - 1, 0), tensor.stride[axis]));
  return last;
}

std::string text_of(const TensorValue& tensor, const std::array<int64_t, kMaxRank>& numbers) {
  return list_text(std::vector<int64_t>(numbers.begin(), numbers.begin() + tensor.rank));
}

bool is_sane(const std::array<int64_t, kMaxRank>& numbers) {
  return std::ranges::all_of(numbers, [](int64_t number) { return number >= 0 && number <= kMaxReach; });
}

// Reports a view that no memory could hold, and leaves it empty.
void keep_sane(Exec& exec, TensorValue& tensor) {
  if (is_sane(tensor.shape) && is_sane(tensor.stride) && last_offset(tensor) <= kMaxReach) return;
  const std::string strides = is_sane(tensor.shape) ? cat(" and the strides ", text_of(tensor, tensor.stride)) : "";
  exec.report(Severity::Error, Code::OutOfBounds,
              cat("`", exec.op().short_name(), "` gives a tensor the shape ", text_of(tensor, tensor.shape), strides),
              "extents and strides cannot be negative, or reach further than any memory does");
  tensor.shape = tensor.stride = {};
}

void read_shape(const Exec& exec, int param, TensorValue& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis) tensor.shape[axis] = exec.integer(param, axis);
  if (tensor.counts_pairs) tensor.shape[tensor.rank - 1] = saturating_mul(tensor.shape[tensor.rank - 1], 2);
}

void read_strides(Exec& exec, int param, TensorValue& tensor) {
  for (int axis = 0; axis < tensor.rank; ++axis)
    tensor.stride[axis] =
        saturating_mul(exec.integer(param, axis), tensor.counts_pairs && axis < tensor.rank - 1 ? 2 : 1);
}

void return_view(Exec& exec, TensorValue view) {
  keep_sane(exec, view);
  view.is_view = true;
  exec.values.tensors[exec.site.descriptor] = view;
  exec.set_result(exec.site.descriptor);
}

// The numbers that are known now, and kDynamic for the others.
std::vector<int64_t> verify_sizes(const Call& call, int param) {
  std::vector<int64_t> sizes;
  for (const Operand& item : call[param].items()) {
    const auto known = item.known_integer();
    if (known && (*known < 0 || *known > kMaxReach))
      call.fail(Code::OutOfBounds,
                cat("needs numbers from 0 to ", kMaxReach, " in ", call.name(param), ", not ", *known));
    sizes.push_back(known.value_or(kDynamic));
  }
  if (sizes.empty() || sizes.size() > kMaxRank)
    call.fail(Code::ShapeMismatch, cat("needs from 1 to ", kMaxRank, " dimensions, not ", sizes.size()));
  return sizes;
}

void require_plain_tensor(const Call& call) {
  if (call[0].type().layout == Layout::NZ)
    call.fail(Code::LayoutMismatch, cat("needs a tensor with strides, but ", call.name(0), " is NZ"));
}

Pointer start_of(Exec& exec, int param) {
  if (exec[param].is(Kind::Tensor)) return exec.tensor(param).start;
  const Pointer start = Pointer::from_slot(exec.bits(param));
  if (start.argument < 0)
    exec.halt(Code::UndefinedName, "this pointer has not been assigned on the path that led here");
  return start;
}

DType dtype_or_inherited(const Call& call, int param) {
  return call[param].is_none() ? call[0].dtype() : call[param].as<DType>();
}

enum : uint8_t { kSource, kShape, kStride, kDType };

void verify_make_tensor(Call& call) {
  const std::vector<int64_t> shape = verify_sizes(call, kShape);
  if (!call[kStride].is_none()) {
    call.require_length(kStride, shape.size());
    verify_sizes(call, kStride);
  }
  call.returns(Type::tensor(dtype_or_inherited(call, kDType), shape, Layout::ND));
}

void run_make_tensor(Exec& exec) {
  const Type& type = exec.op().results[0]->type;
  TensorValue view{start_of(exec, kSource), static_cast<int32_t>(type.shape.size())};
  view.counts_pairs = bits_of(type.dtype) == 4 && exec[kSource].is(Kind::Tensor) && exec.tensor(kSource).counts_pairs;
  read_shape(exec, kShape, view);
  if (exec.has(kStride)) {
    read_strides(exec, kStride, view);
  } else {
    view.make_dense(Layout::ND, type.dtype);
  }
  return_view(exec, view);
}

void verify_set_stride(Call& call) {
  require_plain_tensor(call);
  call.require_length(1, 2);
  verify_sizes(call, 1);
}

void run_set_stride(Exec& exec) {
  const Shape2 steps{exec.integer(1, 0), exec.integer(1, 1)};
  if (std::min(steps.rows, steps.cols) < 0 || std::max(steps.rows, steps.cols) > kMaxReach)
    exec.fault(Code::OutOfBounds, cat("`set_stride` needs strides from 0 to ", kMaxReach, ", not ", steps.text()));
  exec.tensor(0).steps = steps;
}

void verify_tensor_view(Call& call) {
  const Type& parent = call[0].type();
  require_plain_tensor(call);
  if (bits_of(parent.dtype) == 4)
    call.fail(Code::Unsupported, "of a 4-bit tensor is not supported", "view its bytes with pl.make_tensor");
  if (call[1].is_list()) call.require_length(1, parent.shape.size());
  call.require_length(2, parent.shape.size());
  Type view = parent;
  view.shape = verify_sizes(call, 2);
  call.returns(std::move(view));
}

// Whether the pointer can be moved so far.
bool advance(Pointer& pointer, int64_t elements, DType dtype) {
  const int64_t offset = saturating_add(pointer.offset, saturating_mul(elements, bytes_of(dtype)));
  if (offset < -Pointer::kMaxOffset || offset > Pointer::kMaxOffset) return false;
  pointer.offset = offset;
  return true;
}

std::string wild_offset_text(int64_t elements) { return cat("an offset of ", elements, " elements leaves all memory"); }

void run_tensor_view(Exec& exec) {
  TensorValue view = exec.tensor(0);
  int64_t first = exec[1].is_list() ? 0 : exec.integer(1);
  for (int axis = 0; axis < view.rank && exec[1].is_list(); ++axis)
    first = saturating_add(first, saturating_mul(exec.integer(1, axis), view.stride[axis]));
  if (!advance(view.start, first, exec[0].dtype())) exec.halt(Code::OutOfBounds, wild_offset_text(first));
  read_shape(exec, 2, view);
  return_view(exec, view);
}

void verify_addptr(Call& call) {
  if (bits_of(call[0].dtype()) == 4)
    call.fail(Code::DTypeMismatch, cat("cannot count ", call[0].dtype(), " elements"),
              "use pl.make_ptr(ptr, pl.DT_UINT8)");
  call.returns(call[0].type());
}

const Instruction* add_to_pointer(Frame& frame, const Instruction* instruction) {
  Pointer pointer = Pointer::from_slot(frame.slots[instruction->slot[1]]);
  const auto elements = static_cast<int64_t>(frame.slots[instruction->slot[2]]);
  if (!advance(pointer, elements, instruction->site->leaves[0].dtype))
    halt_at(frame, instruction, Code::OutOfBounds, wild_offset_text(elements));
  frame.slots[instruction->slot[0]] = pointer.slot();
  return instruction + 1;
}

const Family family([](Registry& registry) {
  const Param source = pointer("ptr").or_else(Kind::Tensor);
  registry.add(
      {.name = "make_tensor",
       .doc = "A tensor at a pointer, or at the start of another tensor. It has no gaps unless `stride` says so.",
       .params = {source, integers("shape"), integers("stride").optional(), dtype("dtype").optional()},
       .traits = Trait::Quiet,
       .verify = verify_make_tensor,
       .run = run_make_tensor});
  registry.add({.name = "tensor_view",
                .doc = "A part of a tensor, with its strides. `offset` is one index for each dimension, or one in all.",
                .params = {tensor("tensor"), integer("offset").or_else(Kind::Integers), integers("shape")},
                .verify = verify_tensor_view,
                .run = run_tensor_view});
  registry.add({.name = "set_stride",
                .doc = "Sets the strides, in elements, that later loads and stores of a tensor use.",
                .params = {tensor("tensor"), integers("stride")},
                .traits = Trait::Reshapes,
                .verify = verify_set_stride,
                .run = run_set_stride});
  registry.add({.name = "make_ptr",
                .doc = "The address of a tensor or a pointer, as a pointer to `dtype`.",
                .params = {source, dtype("dtype").optional()},
                .traits = Trait::Quiet,
                .verify = [](Call& call) { call.returns(Type::pointer(dtype_or_inherited(call, 1))); },
                .run = [](Exec& exec) { exec.set_result(start_of(exec, 0).slot()); }});
  OpDef addptr{.name = "addptr",
               .doc = "The pointer that lies `offset` elements further on.",
               .params = {pointer("ptr"), integer("offset")},
               .traits = Trait::Quiet,
               .verify = verify_addptr,
               .decode = always<add_to_pointer>};
  registry.add(addptr);
  addptr.name = "pointer.add";
  registry.add(addptr);
});

}  // namespace

int64_t reach_of(const TensorValue& tensor, const Type& type) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) {
    const int from_end = tensor.rank - axis;
    const int64_t unit = from_end == 1 ? unit_elements(type.dtype) : kFractalRows;
    const bool is_padded = type.layout == Layout::NZ && from_end <= 2;
    count = saturating_mul(count, is_padded ? round_up(tensor.shape[axis], unit) : tensor.shape[axis]);
  }
  if (count == 0 || type.layout == Layout::NZ) return count;
  return std::min(std::max(count, last_offset(tensor) + 1), kMaxReach + 1);
}

}  // namespace tilepipe
