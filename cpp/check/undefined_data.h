// Follows data that nothing wrote through a block's memories, and reports it where it matters.
//
// Reading it is no fault, and nor is computing on it: kernels do both with padding. It is reported when a result of
// arithmetic on it reaches global memory, or when it decides an address or a branch.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "check/marks.h"
#include "machine/block.h"

namespace tilepipe {

class UndefinedTracker : public Observer {
 public:
  explicit UndefinedTracker(Block& block)
      : Observer({Topic::Accesses, Topic::DataFlow, Topic::Registers, Topic::Instructions}), block_(block) {}
  void start();

  // The marks of what an operation writes change when its accesses end. What a body writes is defined at once.
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void accesses_ended(Exec& exec, bool completed) override;

  bool follows(const Event& event, const Matrix& source) override { return mark_of(source, event) != 0; }
  void carried(const Event& event, const Matrix& dst, const Matrix& src, Flow flow) override;
  void left_junk(const Event& event, const Matrix& dst) override;
  void decided(const Event& event, const Matrix& source, std::string_view what) override {
    report_use(event, mark_of(source, event), what);
  }

  // In undefined_registers.cpp.
  void registers_logged(const Event& call, RegisterLog log, bool is_last) override;
  // In undefined_scalars.cpp. A core's instructions are watched only while one of its scalars is undefined.
  void instruction_begins(Frame& frame, const Instruction& instruction) override;
  void instruction_ended(Frame& frame, const Instruction& instruction, const Instruction* next) override;

 private:
  class Scalars;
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

  void read(const Matrix& matrix, std::span<const Span> spans, const Event& event);
  // Returns the mark of the operation's scalar results.
  Mark finish_operation(const Event& event);
  void forget_operation();
  void mark_results(Exec& exec, Mark mark);
  void mark_stored_registers(const Event& call);
  // The mark of a vector function's load that has read only undefined bytes, or 0.
  Mark mark_of_load(RegisterLog log, size_t load, int memory);
  // The highest mark among the elements.
  Mark mark_of(const Matrix& matrix, const Event& event);
  // The same, but 0 if any element is defined.
  Mark mark_of_all(const Matrix& matrix, const Event& event);
  // `what` continues "undefined data decides ". Does nothing for a mark of 0.
  void report_use(const Event& event, Mark mark, std::string_view what);
  Mark origin(const Origin& origin);
  Matrix shadow_of(Matrix matrix);
  Marks load(const Matrix& matrix, const Event& event);
  std::optional<Marks> load_if_undefined(const Matrix& matrix, const Event& event);
  Mark take_operand(const Event& event);
  Marks spread(Flow flow, const Target& target, bool is_first) const;
  void put(const Matrix& matrix, const Marks& marks, const Event& event);
  void report(Severity severity, const Event& event, Mark mark, const std::string& message);

  Block& block_;
  std::array<Shadow, kOnChipMemories> shadows_;
  std::vector<Origin> origins_;
  // By core: the marks of its slots, or nothing while all of them are defined.
  std::array<std::vector<Mark>, kCoresPerBlock> scalars_;
  // Operations that were issued with an undefined scalar operand, and may still wait in a queue.
  std::vector<Operand> operands_;

  // Of the current operation. Only sources with undefined data are kept.
  std::vector<Source> sources_;
  std::vector<Target> targets_;
  std::vector<Span> spans_;
  std::vector<Result> carried_;
  std::vector<Matrix> integer_factors_;
  // Bytes that a vector function has computed from undefined data. They get their marks once its stores are told.
  std::vector<std::pair<Matrix, Mark>> stored_registers_;
};

}  // namespace tilepipe
