// Follows garbage through each lane of a vector function's registers and masks.
//
// A call runs at full speed until it first loads garbage. From there to its end, each instruction is watched.
#pragma once

#include "check/garbage/lane_marks.h"
#include "check/garbage/scalar_flow.h"

namespace tilepipe {

class RegisterFlow : public Observer {
 public:
  explicit RegisterFlow(BlockMarks& marks) : Observer({Topic::Registers, Topic::Instructions}), marks_(marks) {}
  void start() { body_ = nullptr; }

  void registers_started(Frame& frame) override;
  void met_flagged_bytes(Frame& frame, const Instruction& instruction, const Span& bytes, RegisterLog log) override;
  void register_accessed(Frame& frame, const Instruction& instruction, const Span& bytes) override;
  void lanes_collided(Frame& frame, const Span& element) override;
  void registers_logged(Exec& call, RegisterLog log, bool is_last) override;
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  void watch(vf::Body& body, std::vector<Mark> slots);
  // Of a slot that holds a register or a mask.
  std::byte* detail_of(int32_t slot) {
    return detail_.reserve(std::ssize(slots_) * sizeof(Slot)) + slot * sizeof(Slot);
  }
  // Of the running load or store.
  const vf::TilePointer& pointer() const {
    return reinterpret_cast<const vf::TilePointer&>(lanes_.saved(lanes_.results()));
  }
  bool is_unmasked(Mark mark) const;
  void copy_value(int32_t to, int32_t from, Kind kind);
  void check_addresses(const Site& site);
  void load(const Site& site);
  void load_mask(const Site& site);
  std::vector<int64_t> unchanged_bytes(const std::byte* marks);
  void store(const Site& site);
  void compute(const Site& site);
  // Makes the marks around the accessed bytes ready for a handler, and returns those of UB.
  std::byte* open_accessed();
  Mark name_fresh(const Site& site);

  BlockMarks& marks_;
  int memory_ = 0;
  // By store, how many of its logged runs have been defined in the shadow.
  std::vector<size_t> defined_runs_;

  // Null unless a call is being watched.
  vf::Body* body_ = nullptr;
  // By slot: the highest mark of its value, and ValueMarks::detail.
  std::vector<Mark> slots_;
  AlignedBuffer detail_;
  LaneMarks lanes_;
  // The mark of the mask of the latest squeeze.
  Mark squeezed_count_ = 0;
  // Of the running instruction: whether `lanes_` has its operands, and the bytes that it has touched.
  bool is_saved_ = false;
  std::vector<Span> accessed_, collisions_;
  // For a store that ignores its mask, the bytes that its tile had before.
  std::vector<uint8_t> tile_before_;
};

}  // namespace tilepipe
