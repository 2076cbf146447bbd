// The marks of every memory that a block reaches. The observers in this folder follow garbage through them: one for
// tile operations, and one each for scalars, vector functions and SIMT threads.
//
// Reading garbage is no fault, and nor is computing on it: kernels do both with padding. It is reported when it stays
// in global memory, or when it decides an address or a branch.
#pragma once

#include <unordered_map>

#include "check/garbage/choices.h"
#include "check/garbage/global_marks.h"
#include "layout/granule_set.h"

namespace tilepipe {

class BlockMarks {
 public:
  // A scalar operand with garbage, of an operation that has been issued and may still wait in a queue.
  struct Operand {
    Event event;
    // Into Site::leaves.
    int leaf;
    Mark mark;
  };

  explicit BlockMarks(Block& block) : block(block) {}
  void start(GlobalMarks& global);

  // False only if the memory has no garbage anywhere.
  bool may_hold_garbage(int memory) const {
    return memory >= 0 && (memory < kOnChipMemories || !global_->is_sound(memory));
  }
  bool is_defined(int memory, std::span<const Span> spans) {
    if (memory >= kOnChipMemories) return global_->is_sound(memory) || global_->is_defined(memory, spans);
    for (const Span& span : spans) {
      if (!shadows_[memory].is_defined(span)) return false;
    }
    return true;
  }
  void define(int memory, std::span<const Span> spans) {
    if (memory >= kOnChipMemories) return global_->define(memory, spans);
    for (const Span& span : spans) shadows_[memory].define(span);
  }
  void define(int memory, const Scatter& bytes);
  // Whether a launch has stored garbage in that memory, so that even a load of sound bytes must be told.
  bool has_deposits(int memory) const {
    return memory >= kOnChipMemories && !global_->is_sound(memory) && global_->has_deposits(memory);
  }
  // Nothing if all of the matrix is sound. Fresh bytes get `event` as their origin.
  std::optional<Marks> load(const Matrix& matrix, const Event& event, std::span<const Span> spans = {});
  // For bytes that have just been defined.
  void store(const Matrix& matrix, const Marks& marks, const Event& event);
  Shadow& shadow(int memory) { return shadows_[memory]; }

  // A mask has a bit for each element, but a mark only for each byte. These say which bits of a marked byte are
  // garbage.
  uint8_t garbage_bits(int memory, int64_t address) const;
  void set_garbage_bits(int memory, int64_t address, uint8_t bits);

  // Removes and returns the operands of one execution.
  std::vector<Operand> take_operands(const Event& event);
  // `what` continues "undefined data decides ". Does nothing for a mark of 0.
  void report_use(const Event& event, Mark mark, std::string_view what);

  Block& block;
  Origins origins;
  Choices choices;
  std::vector<Operand> operands;
  // Whether the running vector or SIMT function is followed instruction by instruction. If not, it writes sound data.
  bool follows_body = false;

 private:
  GlobalMarks* global_ = nullptr;
  std::array<Shadow, kOnChipMemories> shadows_;
  std::unordered_map<int64_t, uint8_t> garbage_bits_;
};

}  // namespace tilepipe
