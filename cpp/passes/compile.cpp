#include <map>
#include <tuple>

#include "ir/portability.h"
#include "ir/sync_sites.h"
#include "passes/passes.h"
#include "support/float_mode.h"

namespace tilepipe {
namespace {

std::vector<int> find_first_twins(const std::vector<Declaration>& declarations) {
  std::map<std::tuple<Space, int64_t, int64_t>, int> first_at;
  std::vector<int> twins;
  for (const Declaration& each : declarations) {
    const auto own = static_cast<int>(twins.size());
    twins.push_back(each.type.kind == Kind::Tile
                        ? first_at.try_emplace({each.type.tile.space, each.address, each.end}, own).first->second
                        : own);
  }
  return twins;
}

}  // namespace

std::shared_ptr<Program> compile(const std::shared_ptr<Module>& module) {
  const DefaultFloatMode mode;
  auto program = std::make_shared<Program>();
  program->module = module;
  program->may_write.resize(module->parameter_count);
  program->may_read.resize(module->parameter_count);
  program->is_list.resize(module->parameter_count);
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
    const auto kind = static_cast<int>(function->core);
    program->entries[kind] = lower(*function, *program);
    program->sync_sites[kind] = find_sync_sites(*program->entries[kind]);
  }
  program->first_twins = find_first_twins(module->declarations);
  return program;
}

}  // namespace tilepipe
