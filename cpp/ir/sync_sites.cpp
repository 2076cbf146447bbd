#include "ir/sync_sites.h"

#include <algorithm>

namespace tilepipe {
namespace {

std::optional<SyncSite> describe(const Site& site) {
  const Op& op = *site.op;
  const SyncKind kind = op.def->sync;
  auto pipe = [&](int param) { return op.args[param].as<Pipe>(); };
  switch (kind) {
    case SyncKind::SetFlag: return SyncSite{kind, &site, pipe(0), pipe(1), op.args[2].known_integer()};
    case SyncKind::WaitFlag: return SyncSite{kind, &site, pipe(1), pipe(0), op.args[2].known_integer()};
    case SyncKind::SetEvent:
    case SyncKind::WaitEvent:
      return SyncSite{kind, &site, pipe(0), Pipe::ALL, op.args[1].known_integer(), op.args[2].as<CrossCoreMode>()};
    case SyncKind::Lock: return SyncSite{kind, &site, pipe(0), Pipe::ALL, op.args[1].known_integer()};
    case SyncKind::Barrier: return SyncSite{kind, &site, static_cast<Pipe>(op.def->variant)};
    default: return std::nullopt;
  }
}

bool holds(const Instruction& instruction, const Site& site) {
  if (instruction.site == nullptr) return false;
  const Routine* body = instruction.site->body;
  return instruction.site == &site || (body != nullptr && std::ranges::any_of(body->code, [&](const Instruction& each) {
                                         return holds(each, site);
                                       }));
}

}  // namespace

std::vector<SyncSite> find_sync_sites(const Routine& entry) {
  std::vector<SyncSite> sites;
  const std::vector<Instruction>& code = entry.code;
  for (int position = 0; position < std::ssize(code); ++position) {
    if (code[position].site == nullptr) continue;
    if (const std::optional<SyncSite> site = describe(*code[position].site))
      sites.emplace_back(*site).position = position;
  }
  return sites;
}

int position_of(const Program& program, CoreKind kind, const Site& site) {
  const std::vector<Instruction>& code = program.entries[static_cast<int>(kind)]->code;
  return static_cast<int>(std::ranges::find_if(code, [&](const Instruction& each) { return holds(each, site); }) -
                          code.begin());
}

}  // namespace tilepipe
