// Finds which bits of a vector instruction's results come from which bits of its operands.
//
// The record's Flow says it for a lane-wise instruction. One that moves bytes is rehearsed on their numbers. Any other
// is rehearsed with one lane changed at a time, on values under which each change shows.
#pragma once

#include <map>

#include "engines/vf/rehearsal.h"
#include "inspect/history/journal.h"

namespace tilepipe::inspect {

// An end of a wire is a value of the instruction, by its index in Instruction::slot, or one of these.
constexpr int kUbEnd = vf::Rehearsal::kMaxValues, kStreamEnd = kUbEnd + 1;

// `count` evenly spaced pieces of one end, each of which comes from the matching piece of the other. All is in bits.
struct Wire {
  struct End {
    int value;
    int64_t first, length, step = 0;
  };

  End to, from;
  Link::Kind kind;
  int64_t count = 1;
};

class Wiring : public vf::Rehearsal {
 public:
  // In place of start() and save().
  void start_call(const vf::Body& body);
  void save_instruction(const vf::Body& body, const Instruction& instruction);

  // For the saved instruction, which has touched those bytes of UB. The wires from a mask that steers are dear to find,
  // and are left out unless `with_masks`.
  std::vector<Wire> find(std::span<const Span> touched, bool with_masks);
  bool is_lanewise() const;
  bool only_moves() const;
  // The index of its unalign register, of its register of indices, or of the mask that says which lanes run. Else -1.
  int stream() const { return last_of(Kind::Stream, false); }
  int indices() const { return last_of(Kind::Register, true); }
  int mask() const { return last_of(Kind::Mask, true); }

 private:
  // Bytes that a rehearsal reads or writes, from that bit of an end on.
  struct Piece {
    int value;
    int64_t first, bytes;
  };

  int last_of(Kind wanted, bool must_steer) const;
  bool is_data(int index) const;
  uint8_t* bytes_of_piece(const Piece& piece, bool is_source);
  void choose_pieces(std::span<const Span> touched);
  // Runs the instruction on sources that `fill` gives, and returns the bytes of the targets.
  template <class Fill>
  const std::vector<uint8_t>& rehearse(const vf::Mask* active, Fill fill);

  void wire_lanes(bool with_masks);
  void wire_all();
  void wire_by_numbers();
  void wire_by_changes();
  void wire_indices();
  void wire_mask();
  void widen_to_all_lanes();
  // Wires each changed element of the targets to that source.
  void wire_differences(const std::vector<uint8_t>& before, const std::vector<uint8_t>& after, const Wire::End& from,
                        Link::Kind kind);
  std::string key() const;

  std::vector<Wire> wires_;
  std::vector<Piece> sources_, targets_;
  std::vector<uint8_t> ub_, outcome_, held_;
  std::vector<vf::Stream> streams_;
  // For instructions that touch no memory: by site and by the operands that are not data, and by site for the mask.
  std::map<std::string, std::vector<Wire>> known_;
  std::map<const Site*, std::vector<Wire>> known_masks_;
};

}  // namespace tilepipe::inspect
