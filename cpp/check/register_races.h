// Finds races between the loads and stores of one call of a vector function, which lack a vf.mem_bar.
#pragma once

#include <set>

#include "machine/block.h"

namespace tilepipe {

class RegisterRaces : public Observer {
 public:
  explicit RegisterRaces(Block& block) : Observer(Topic::Registers), block_(block) {}
  void start() { reported_.clear(); }

  // A load is judged as it happens, and the stores when the log is told.
  void load_met_stores(RegisterLog log, size_t load, const RegisterRun& run) override;
  void registers_logged(const Event& call, RegisterLog log, bool is_last) override;

 private:
  void judge_store(RegisterLog log, size_t earlier, size_t store);
  void report(Severity severity, const RegisterRun& earlier, const RegisterRun& later, const Span& bytes);

  Block& block_;
  // The loads of this call that have been found to come after a store, each with that store.
  std::set<std::pair<size_t, size_t>> reported_;
};

}  // namespace tilepipe
