// Kernel coverage: which instructions ran on some core, and which way each branch and loop went.
#pragma once

#include <atomic>
#include <map>

#include "events/observer.h"

namespace tilepipe::inspect {

// What happened at one place in the source, as bits.
enum Outcome : uint8_t {
  kRan = 1,
  // An instruction began and never ended, because its block halted there.
  kHalted = 2,
  // A condition was true, or a loop started an iteration.
  kEntered = 4,
  // A condition was false, or a loop ran out.
  kPassed = 8,
};

// The outcomes of one launch. All its blocks write here; bits are only ever set, so their order does not matter.
class Coverage {
 public:
  // A kind of core, and a line and a column for each inlined call from the kernel down, and then for the place itself.
  using Key = std::pair<CoreKind, std::vector<int>>;

  explicit Coverage(const Program& program);
  Coverage(const Coverage&) = delete;

  // Has an entry for each place with an instruction of its own, even one that never ran.
  std::map<Key, uint8_t> by_place() const;

 private:
  friend class CoverageObserver;
  struct Table {
    CoreKind core;
    const Routine* routine;
    // By instruction.
    std::vector<std::atomic<uint8_t>> outcomes;
  };

  void add(CoreKind core, const Routine& routine);

  // By the routine's first instruction.
  std::map<const Instruction*, Table> tables_;
};

class CoverageObserver : public Observer {
 public:
  CoverageObserver() : Observer(Topic::Instructions) {}
  void start(Coverage& coverage);

  void frame_started(Frame& frame) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  void note(const Instruction& instruction, uint8_t bits);

  Coverage* coverage_ = nullptr;
  // The routine of the latest instruction, which the next one is most likely in too.
  std::span<const Instruction> code_;
  std::atomic<uint8_t>* outcomes_ = nullptr;
};

}  // namespace tilepipe::inspect
