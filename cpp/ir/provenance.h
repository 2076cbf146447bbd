// Which declarations each tile, group, tensor and pointer of a function may stand for.
#pragma once

#include <optional>
#include <vector>

#include "ir/module.h"

namespace tilepipe {

class Provenance {
 public:
  Provenance(const Module& module, const Function& function);

  // In rising order.
  const std::vector<int>& declarations(Value value) const { return declarations_[value->id]; }
  // The valid shape that a tile always has, if nothing in the function changes it.
  std::optional<Shape2> valid_shape(Value tile) const;
  // Whether set_stride may have been called on a tensor.
  bool may_have_steps(Value tensor) const;

 private:
  // Each returns whether `to` has changed.
  bool inherit(Value to, Value from);
  bool open_list(Value to, Value list);

  const Module& module_;
  std::vector<std::vector<int>> declarations_;
  // By value: whether it is a slice or another view, with a valid shape of its own.
  std::vector<bool> is_view_;
  // By declaration.
  std::vector<bool> is_reshaped_;
};

}  // namespace tilepipe
