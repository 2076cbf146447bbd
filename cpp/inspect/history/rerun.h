// Runs the call of a vector function again, and enters each of its instructions in the journal.
#pragma once

#include "inspect/history/values.h"
#include "inspect/history/wiring.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe::inspect {

class CallRerun : Observer {
 public:
  CallRerun(Journal& journal, const Structure& structure, const LaunchOptions& options);

  // The journal's UB must be as it was before the call, and is then as it was after it.
  void run(Call& call);

 private:
  void registers_started(Frame& frame) override;
  void register_accessed(Frame& /*frame*/, const Instruction& /*instruction*/, const Span& bytes) override {
    touched_.push_back(bytes);
  }
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

  void enter_instruction(vf::Body& body, const Site& site);
  // The buffer of each end of the instruction's wires, as a source or as a target. Its place may be unknown.
  std::optional<Buffer> source_buffer(int end);
  Buffer value_buffer(int index, int64_t place) const;
  Buffer tile_buffer();
  Buffer stream_buffer(int64_t place) const;
  void enter_results(vf::Body& body, const Site& site, Operation& operation, std::vector<int>& targets);
  void enter_stores(vf::Body& body, Operation& operation, std::vector<int>& targets);
  Slot stream_id() const;

  Journal& journal_;
  const Structure& structure_;
  // A machine of its own.
  LaunchState launch_;
  Block block_;

  const Call* call_ = nullptr;
  ValueTracker tracker_;
  Wiring wiring_;
  bool works_on_lanes_ = false;
  std::vector<Span> touched_;
  std::vector<Node> results_;
  // By declaration, what the function calls its tiles.
  std::map<int64_t, std::string_view> tile_names_;
  // By unalign register, the place of the bytes that it holds back.
  std::map<Slot, int64_t> held_;
};

}  // namespace tilepipe::inspect
