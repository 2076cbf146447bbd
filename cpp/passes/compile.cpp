#include "ir/portability.h"
#include "passes/passes.h"

namespace tilepipe {

std::shared_ptr<Program> compile(const std::shared_ptr<Module>& module) {
  auto program = std::make_shared<Program>();
  program->module = module;
  program->may_write.resize(module->parameter_count);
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
    const Provenance provenance(*module, *function);
    summarise_effects(*function, provenance, *program);
    if (module->auto_mutex) insert_auto_mutex(module, function, provenance);
    program->entries[static_cast<int>(function->core)] = lower(*function, *program);
  }
  return program;
}

}  // namespace tilepipe
