// One execution of an operation, as its `run` hook sees it.
//
// It is all that an operation knows of the machine. Memory is reached only through read(), write(), update() and
// atomic(). They check bounds and tell the observers, so no operation can touch a byte outside the arguments, or one
// that the observers do not know of.
#pragma once

#include "events/observer.h"
#include "events/work.h"
#include "machine/frame.h"
#include "machine/sync_unit.h"

namespace tilepipe {

// Abandons one operation. The finding has been reported.
struct Fault {};

// An operation that takes turns with other blocks. If it needs another turn, its block stands still until then, and its
// `run` hook is called again with the same Exec.
struct Turn {
  bool needs_another = false;
  // Whether this turn has changed memory, which another block may be waiting for.
  bool has_worked = true;
  // Set if further turns will do nothing until another block has worked: the deadlock to report if none does.
  std::optional<Finding> if_stuck;
  // Whatever the operation keeps from one turn to the next.
  std::shared_ptr<void> state;
};

class Exec {
 public:
  // `slots` maps each leaf to its slot in `values`. Null maps leaf i to slot i.
  Exec(CoreState& core, const Event& event, const Values& values, const int32_t* slots)
      : core(core), event(event), site(*event.site), values(values), slots_(slots) {}

  // Arguments are numbered as the parameters are, and `item` counts the scalars and values within a list.
  const Op& op() const { return *site.op; }
  const Operand& operator[](int param) const { return op().args[param]; }
  bool has(int param) const { return !op().args[param].is_none(); }
  Slot bits(int param, int item = 0) const { return leaf(site.first_leaf[param] + item); }
  int64_t integer(int param, int item = 0) const { return static_cast<int64_t>(bits(param, item)); }
  // Faults if the integer is outside the range.
  int64_t integer_within(int param, int64_t low, int64_t high, Code code);
  TileValue& tile(int param, int item = 0) const {
    TileValue& value = values.tiles[static_cast<int32_t>(bits(param, item))];
    if (value.declaration < 0) refuse_unassigned(param, "this tile");
    return value;
  }
  TensorValue& tensor(int param, int item = 0) const {
    TensorValue& value = values.tensors[bits(param, item)];
    if (value.start.argument < 0) refuse_unassigned(param, "this tensor");
    return value;
  }
  // "`x`": the name of the buffer that a tile or tensor lies in.
  std::string name(int param);
  void set_result(Slot slot, int result = 0) const { values.slots[site.results[result]] = slot; }

  // The valid part of a tile, not yet accessed. UB means that of this core, or on the cube core that of `subblock`.
  Matrix matrix(int param, int subblock = 0) { return matrix(op().args[param].tile(), tile(param), subblock); }
  Matrix matrix(const TileType& type, const TileValue& value, int subblock = 0) const;
  // `geometry`, placed at a pointer.
  Matrix in_global_memory(Matrix geometry, Pointer start);
  // Accesses the valid part of a tile, or that extent of it, in the role that the record gives the parameter.
  Matrix access(int param) { return access(param, tile(param).valid); }
  Matrix access(int param, Shape2 extent);

  // Each returns the matrix with its data, or faults. Make all of them before changing any byte.
  Matrix read(const Matrix& matrix) { return touch({event, matrix, Mode::Read}); }
  Matrix write(const Matrix& matrix) { return touch({event, matrix, Mode::Write}); }
  Matrix update(const Matrix& matrix) { return write(read(matrix)); }
  // No other thread touches the bytes until the operation ends.
  Matrix atomic(const Matrix& matrix) { return touch({event, matrix, Mode::Atomic}); }
  // For an operand that can lie in L0A, L0B or L0C: `part` starts at `corner` in the tile that is argument `param`.
  Matrix read_part(int param, const Matrix& part, Shape2 corner = {}) {
    return touch({event, part, Mode::Read, {}, param, corner});
  }
  Matrix write_part(int param, const Matrix& part) { return touch({event, part, Mode::Write, {}, param}); }
  // Any of these, with the access described in full. Its spans may be left empty.
  Matrix touch(MemoryAccess access);

  // For portability rules: the valid part of a tile with its data. The observers are not told.
  Matrix peek(Matrix matrix) const;

  // Data passes from what is read to what is written by the record's Flow, which pairs elements by their row and
  // column in the matrices above. With Flow::None or Flow::Custom, what is written depends on nothing unless these say
  // otherwise. Call them after the accesses that they concern.
  //
  // Whether an observer wants to know where the elements of `source` go. If none does, carry() can be left out.
  bool is_followed(const Matrix& source) const;
  // `dst` depends on `src` as `flow` says; with Flow::Custom, each element depends on all of it.
  void carry(const Matrix& dst, const Matrix& src, Flow flow) const {
    audience().tell<&Observer::carried>(Topic::DataFlow, event, dst, src, flow);
  }
  // As carry(), where undefined data in `src` does no harm or is judged otherwise, as in an index. `dst` may have
  // elements that the operation would write if `src` held other values.
  void depend(const Matrix& dst, const Matrix& src, Flow flow) const {
    audience().tell<&Observer::depended>(Topic::DataFlow, event, dst, src, flow);
  }
  // The device leaves values in `dst` that it does not promise.
  void leave_junk(const Matrix& dst) const { audience().tell<&Observer::left_junk>(Topic::DataFlow, event, dst); }
  // The operation's result comes from a special register that the launch has not set.
  void give_junk() const { audience().tell<&Observer::gave_junk>(Topic::DataFlow, *this); }
  // The elements of `source` decide `what`, such as "an address".
  void decide_by(const Matrix& source, std::string_view what) const {
    audience().tell<&Observer::decided>(Topic::DataFlow, event, source, what);
  }

  SyncUnit& sync() const;
  // Whether each unit flag under an accumulator is as wanted.
  bool unit_flags_are(const Matrix& accumulator, bool wanted) const;
  // The operation has waited for those flags. A final one then sets them if it is a matmul, and else clears them.
  void pass_unit_flags(const Matrix& accumulator, bool is_final) const;

  void capture(CapturedValues& into) const { into.take(site, values, slots_); }
  // Starts the operation's region in `frame`, with the values that it captured.
  void start_body(OwnedFrame& frame);
  // For a body that has held back its writes: ends the accesses so far.
  void finish_accesses(bool completed = true);
  // Throws Halt if the launch has been stopped. Call it at each pause of a body.
  void check_cancelled() const;

  void report(Severity severity, Code code, std::string message, std::string help = {});
  // For a rule that only the meaning can judge. The record must list it all the same.
  void report(const Rule& rule, std::string message, const Site* at = nullptr) const;
  // Reports an error and abandons the operation. The kernel goes on.
  [[noreturn]] void fault(Code code, std::string message, std::string help = {}) const;
  // Reports an error, even if checks are off, and ends the block.
  [[noreturn]] void halt(Code code, std::string message, std::string help = {}) const;

  Block& block() const { return *core.block; }
  const Module& module() const { return *core.grid->program.module; }
  const Audience& audience() const;

  // Only Core calls these two.
  bool may_start(std::string* why_not);
  void run();

  CoreState& core;
  const Event event;
  const Site& site;
  const Values values;
  Control control;
  // An operation with a body sets one of these, if an observer wants Topic::Work.
  RegisterWork* register_work = nullptr;
  const ThreadWork* thread_work = nullptr;
  // An operation sets it if the hardware finishes its accesses before the pipe's next operation touches their bytes.
  bool keeps_order = false;
  bool has_accessed = false;
  // Whether an access has left its tile or a dimension of its tensor.
  bool has_overrun = false;
  // Null unless the operation runs in a turn.
  Turn* turn = nullptr;

 private:
  Slot leaf(int index) const { return values.slots[slots_ != nullptr ? slots_[index] : index]; }
  [[noreturn]] void refuse_unassigned(int param, std::string_view noun) const;
  [[noreturn]] void refuse_extent(int param, Shape2 extent);
  [[noreturn]] void refuse_bytes(int memory, const Span& bytes, int64_t size) const;
  std::byte* reach_global(const MemoryAccess& access);
  void release_holds();

  const int32_t* slots_;
  bool holds_ = false;
  bool is_gate_ = false;
};

}  // namespace tilepipe
