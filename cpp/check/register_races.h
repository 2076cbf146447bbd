// Finds races between the loads and stores of one call of a vector function, which lack a vf.mem_bar.
//
// The log shows which accesses share bytes, and the compiler has said which are ordered on every path. Any other pair
// is a suspect. A call with suspects is replayed, to see the order on the path that it took.
//
// Of a very long function the compiler says nothing, as there are too many pairs. It is followed instruction by
// instruction instead.
#pragma once

#include <map>

#include "check/register_shadow.h"
#include "machine/block.h"

namespace tilepipe {

class RegisterRaces : public Observer {
 public:
  explicit RegisterRaces(Block& block) : Observer({Topic::Registers, Topic::Instructions}), block_(block) {}
  void start() {
    suspects_.clear();
    followed_.reset();
  }

  void registers_started(Frame& frame) override;
  void register_accessed(Frame& frame, const Instruction& instruction, const Span& bytes) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;
  void load_met_stores(RegisterLog log, size_t load, const RegisterRun& run) override;
  void registers_logged(Exec& call, RegisterLog log, bool is_last) override;

 private:
  struct Suspect {
    RegisterRun earlier, later;
    Span bytes;
    // What the replay has seen: a race, and each access at those bytes.
    bool races = false, earlier_is_seen = false, later_is_seen = false;
  };

  struct LongCall {
    const Frame* frame;
    RegisterClocks clocks;
    RegisterShadow shadow;
    // What the running instruction has touched.
    std::vector<RegisterRun> touched;
  };

  void look_for_suspect(RegisterLog log, size_t earlier, size_t store);
  void replay(Exec& call, size_t accesses);
  void report(RegisterLog log, size_t first, size_t second, const Suspect& race);

  Block& block_;
  std::optional<LongCall> followed_;
  // By the numbers of the earlier access and the later one.
  std::map<std::pair<size_t, size_t>, Suspect> suspects_;
};

}  // namespace tilepipe
