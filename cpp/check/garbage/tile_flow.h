// Follows garbage through the operations that work on tiles, tensors and their single elements.
#pragma once

#include "check/garbage/scalar_flow.h"

namespace tilepipe {

class TileFlow : public Observer {
 public:
  TileFlow(BlockMarks& marks, ScalarFlow& scalars)
      : Observer({Topic::Accesses, Topic::DataFlow, Topic::Shortcuts, Topic::PlainChecks, Topic::Plain, Topic::Leases}),
        marks_(marks),
        scalars_(scalars) {}
  void start() { forget_operation(); }

  // The marks of what an operation writes change when its accesses end.
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void accesses_ended(Exec& exec, bool completed) override;

  bool is_plain(const PlainOperation& operation) override;
  void plain_begins(const PlainOperation& operation) override {
    marks_.define(operation.target.memory, {&operation.target.span, 1});
  }
  bool grants(const Lease& lease) override;
  void used_leases(std::span<const LeasedAccess> accesses) override;
  bool follows(const Event& event, const Matrix& source) override { return mark_of(source, event) != 0; }
  void carried(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) override;
  void left_junk(const Event& event, const Matrix& dst) override;
  void gave_junk(const Exec& exec) override {
    scalars_.mark_results(exec, marks_.origins.mark(Origin::Kind::Unset, exec.module(), exec.event, -1));
  }
  void decided(const Event& event, const Matrix& source, std::string_view what) override {
    marks_.report_use(event, mark_of(source, event), what);
  }

 private:
  struct Marked {
    Matrix matrix;
    Marks marks;
  };
  struct Target {
    Matrix matrix;
    // Its spans end here in spans_.
    size_t spans_end;
    // For an atomic update, the marks of what the memory held.
    bool accumulates;
    std::optional<Marks> held;
  };

  // Whether a load of these bytes would find nothing, and change no mark.
  bool is_sound(int memory, const Span& span) {
    return !marks_.has_deposits(memory) && marks_.is_defined(memory, {&span, 1});
  }
  Mark mark_of(const Matrix& matrix, const Event& event);
  // The marks so far of a part of the result that the operation describes itself.
  Marks& carried_to(const Matrix& dst);
  void carry_to_bits(const Matrix& mask, const Marks& source);
  void carry_from_bits(const Matrix& dst, const Matrix& mask, const Marks& source);
  // Null unless `source` is a factor of a matmul.
  const Matrix* other_factor(const Matrix& source) const;
  void mark_targets(const Event& event);
  Marks marks_for(const Target& target, Flow flow) const;
  void spoil_scratch(Exec& exec);
  void forget_operation();

  BlockMarks& marks_;
  ScalarFlow& scalars_;
  // Of the current operation. Only sources with garbage are kept.
  std::vector<Marked> sources_, carried_;
  std::vector<Target> targets_;
  std::vector<Span> spans_;
  // What a matmul reads of L0A and L0B.
  std::vector<Matrix> factors_;
  int reads_ = 0;
};

}  // namespace tilepipe
