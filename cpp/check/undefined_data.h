// Follows data that nothing wrote through a block's memories, and reports it where it matters.
//
// Reading it is no fault, and nor is computing on it: kernels do both with padding. It is reported when a result of
// arithmetic on it reaches global memory, or when it decides an address or a branch.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "check/finding_log.h"
#include "check/marks.h"
#include "machine/memory.h"

namespace tilepipe {

class UndefinedData {
 public:
  void reset(const Module& module, FindingLog& log);

  // The current operation's accesses. Their marks change when it ends, except that what a body writes is defined at
  // once. `spans` are those of the matrix.
  void read(const Matrix& matrix, std::span<const Span> spans, const Event& event);
  void write(const Matrix& matrix, std::span<const Span> spans, const Event& event, bool accumulates);
  void define(int memory, const Span& span) { shadows_[memory].define(span); }
  // Gives `dst` its marks from `src` by `flow`, in place of the record's rule. Several calls add up.
  void carry(const Matrix& dst, const Matrix& src, Flow flow, const Event& event);
  // Gives every element of `dst` the mark, after the record's rule.
  void mark(const Matrix& dst, Mark mark, const Event& event);
  // Returns the mark of the operation's scalar results.
  Mark finish_operation(const Event& event);
  void abandon_operation();

  // The highest mark among the elements.
  Mark mark_of(const Matrix& matrix, const Event& event);
  // The same, but 0 if any element is defined.
  Mark mark_of_all(const Matrix& matrix, const Event& event);
  // For bytes that `event` fills with values that the device does not promise.
  Mark junk(const Event& event, int declaration) { return origin({event, declaration, true}); }
  // A scalar operand of the operation, which may still wait in a queue, is undefined.
  void expect_operand(const Event& event, Mark mark) { operands_.push_back({event, mark}); }
  // `what` continues "undefined data decides ".
  void report_use(const Event& event, Mark mark, std::string_view what);

  // By core: the marks of its slots, or nothing while all of them are defined.
  std::array<std::vector<Mark>, kCoresPerBlock> scalars;

 private:
  struct Origin {
    // The operation that first read the bytes, or that left them.
    Event event;
    int declaration = -1;
    bool is_junk = false;
    // The first element that was undefined.
    Shape2 element;
  };
  struct Source {
    Matrix matrix;
    Marks marks;
  };
  struct Target {
    Matrix matrix;
    // Its spans end here in spans_.
    size_t spans_end;
    bool accumulates;
  };
  struct Result {
    Matrix matrix;
    Marks marks;
  };
  struct Operand {
    Event event;
    Mark mark;
  };

  Mark origin(const Origin& origin);
  Matrix shadow_of(Matrix matrix);
  Marks load(const Matrix& matrix, const Event& event);
  std::optional<Marks> load_if_undefined(const Matrix& matrix, const Event& event);
  Mark take_operand(const Event& event);
  Marks spread(Flow flow, const Target& target, bool is_first) const;
  void put(const Matrix& matrix, const Marks& marks, const Event& event);
  void report(Severity severity, const Event& event, Mark mark, const std::string& message);

  const Module* module_ = nullptr;
  FindingLog* log_ = nullptr;
  std::array<Shadow, kOnChipMemories> shadows_;
  std::vector<Origin> origins_;
  std::vector<Operand> operands_;

  // Of the current operation. Only sources with undefined data are kept.
  std::vector<Source> sources_;
  std::vector<Target> targets_;
  std::vector<Span> spans_;
  std::vector<Result> carried_;
  std::vector<Matrix> integer_factors_;
};

}  // namespace tilepipe
