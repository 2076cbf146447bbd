#include "ir/portability.h"
#include "passes/passes.h"
#include "support/float_mode.h"

namespace tilepipe {

std::shared_ptr<Program> compile(const std::shared_ptr<Module>& module) {
  const DefaultFloatMode mode;
  auto program = std::make_shared<Program>();
  program->module = module;
  program->may_write.resize(module->parameter_count);
  program->may_read.resize(module->parameter_count);
  for (const std::shared_ptr<Function>& function : module->functions) {
    if (!function) continue;
    prepare_bodies(module, function);
    verify(*function, Provenance(*module, *function));
    assign_mutex_ids(*module, *function);
    judge_function(*module, *function);
  }
  build_pipelines(module);
  for (const std::shared_ptr<Function>& function : module->functions) {
    if (!function) continue;
    if (mark_polling(module, function)) program->polls = true;
    summarise_effects(*function, Provenance(*module, *function), *program);
  }
  order_atomics(*module, *program);
  for (const std::shared_ptr<Function>& function : module->functions) {
    if (!function) continue;
    if (module->auto_mutex) insert_auto_mutex(module, function, Provenance(*module, *function));
    program->entries[static_cast<int>(function->core)] = lower(*function, *program);
  }
  return program;
}

}  // namespace tilepipe
