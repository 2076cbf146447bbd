// The values that an operation names, and those that it changes.
#pragma once

#include "ir/module.h"

namespace tilepipe {

// Calls `visit` with each operand that is a run-time value, assigned variables among them.
template <class Visit>
void for_each_mention(Op& op, Visit&& visit) {
  for (Operand& arg : op.args) {
    for_each_leaf(arg, [&](Operand& leaf) {
      if (leaf.is_value() && !leaf.value()->constant) visit(leaf);
    });
  }
}

// Calls `visit` with each variable that the operation may assign.
template <class Visit>
void for_each_assigned(const Op& op, Visit&& visit) {
  if (op.is("ir.assign")) visit(op.args[0].value());
  if (!op.is("ir.set_cell") && !op.is("ir.poison_cells")) return;
  for (const Operand& arg : op.args) {
    for (const Operand& cell : arg.items()) visit(cell.value());
  }
}

}  // namespace tilepipe
