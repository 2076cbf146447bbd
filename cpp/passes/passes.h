// From IR to program. compile() lists the passes in order.
#pragma once

#include <memory>

#include "ir/program.h"
#include "ir/provenance.h"

namespace tilepipe {

// Changes the module, which the program then keeps. Throws UserError.
std::shared_ptr<Program> compile(const std::shared_ptr<Module>& module);

// Checks and rewrites the bodies of vector and SIMT functions. Must run first.
void prepare_bodies(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function);

// Runs the checks that need a whole function.
void verify(const Function& function, const Provenance& provenance);

// Gives ids to the tiles of groups with mutex_ids="auto".
void assign_mutex_ids(Module& module, const Function& function);

// Delays the stages of each pipelined loop, and inserts the events between them.
void build_pipelines(const std::shared_ptr<Module>& module);

// Returns whether a loop may wait on global memory, and marks those that do nothing else. See machine/core_state.h.
bool mark_polling(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function);

// Puts each operation between a lock and an unlock of the mutex ids of its tiles.
void insert_auto_mutex(const std::shared_ptr<Module>& module, const std::shared_ptr<Function>& function,
                       const Provenance& provenance);

// Adds to the program which arguments the function may read and write, and which are tensor lists.
void summarise_effects(const Function& function, const Provenance& provenance, Program& program);

// Marks the operations for which blocks take turns, and the SIMT launches that order cores. Needs the effects.
void order_atomics(const Module& module, Program& program);

// Adds the function's routines to the program, and returns its entry. Must run last: the program points into the IR.
const Routine* lower(const Function& function, Program& program);
// Fills in the `arithmetic` of the routine that the function has become, and of its sites.
void count_scalar_arithmetic(const Function& function, Routine& routine, Program& program);

}  // namespace tilepipe
