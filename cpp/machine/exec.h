// One execution of an operation, as its meaning sees it.
//
// Memory is reached only through read(), write(), update() and atomic(). They check bounds and tell the checker, so
// no operation can touch a byte outside the arguments, or one that the checker does not know of.
#pragma once

#include <cstdint>
#include <string>

#include "check/event.h"
#include "layout/matrix.h"
#include "machine/control.h"
#include "machine/frame.h"

namespace tilepipe {

class Block;
class Core;
struct Span;
enum class Mode : uint8_t;
enum class Undefined : uint8_t { No };

// The register-wide instructions that a body ran, by the port that each needs.
struct BodyCounts {
  int64_t compute = 0, slow_compute = 0, loads = 0, stores = 0;
};

class Exec {
 public:
  // `slots` maps each leaf to its slot in `values`. Null maps leaf i to slot i.
  Exec(Core& core, const Event& event, const Values& values, const int32_t* slots)
      : core(core), event(event), site(*event.site), values(values), slots_(slots) {}

  // Arguments are numbered as the parameters are, and `item` counts the scalars and values within a list.
  const Op& op() const { return *site.op; }
  const Operand& operator[](int param) const { return op().args[param]; }
  bool has(int param) const { return !op().args[param].is_none(); }
  Slot bits(int param, int item = 0) const { return leaf(site.first_leaf[param] + item); }
  int64_t integer(int param, int item = 0) const { return static_cast<int64_t>(bits(param, item)); }
  // The integer, or a fault.
  int64_t integer_within(int param, int64_t low, int64_t high, Code code);
  TileValue& tile(int param, int item = 0);
  TensorValue& tensor(int param, int item = 0);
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
  Matrix read(const Matrix& matrix);
  Matrix write(const Matrix& matrix);
  Matrix update(const Matrix& matrix) { return write(read(matrix)); }
  // No other thread touches the bytes until the operation ends.
  Matrix atomic(const Matrix& matrix);
  // The hardware finishes the accesses that follow before this pipe's next operation touches their bytes.
  void keep_order() { in_order_ = true; }

  // For portability rules: the valid part of a tile with its data. The checker is not told.
  Matrix peek(Matrix matrix) const;

  // Undefined data passes from what is read to what is written by the record's Flow, which pairs elements by their
  // row and column in the matrices above. With Flow::None, Flow::Custom or a body, what is written is defined unless
  // these say otherwise. Call them after the accesses that they concern. They do nothing if checks are off.
  //
  // `dst` depends on `src` as `flow` says; with Flow::Custom, each element on all of it. Not for bodies.
  void carry(const Matrix& dst, const Matrix& src, Flow flow);
  // Whether any element is undefined, as a token that knows the origin.
  Undefined undefined_in(const Matrix& matrix);
  // A token for values that the device leaves to chance in `matrix`.
  Undefined junk_in(const Matrix& matrix);
  void mark_undefined(const Matrix& dst, Undefined origin, bool computed = false);
  // Warns unless `origin` is Undefined::No. `what` continues "undefined data decides ", as in "an address".
  void decides(Undefined origin, std::string_view what);

  // Starts the operation's region in `frame`, with the values that it captured.
  void start_body(OwnedFrame& frame);
  // For a body that checks its own bounds and reaches UB directly: tells the checker, afterwards, of bytes that the
  // instruction `by` touched.
  void note_access(Event by, const Span& span, Mode mode, int declaration);
  // For a body that has held back its writes: ends the accesses so far, and makes one for the instruction `by`.
  Matrix access_for(Event by, const Matrix& matrix, Mode mode);
  void finish_accesses();
  // Throws Halt if the launch has been stopped. Call it at each pause of a body.
  void check_cancelled() const;

  void report(Severity severity, Code code, std::string message, std::string help = {}) const;
  // For a rule that only the meaning can judge. The record must list it all the same.
  void report(const Rule& rule, std::string message, const Site* at = nullptr) const;
  // Reports an error and abandons the operation. The kernel goes on.
  [[noreturn]] void fault(Code code, std::string message, std::string help = {}) const;
  // Reports an error, even if checks are off, and ends the block.
  [[noreturn]] void halt(Code code, std::string message, std::string help = {}) const;

  Block& block() const;
  const Module& module() const;

  // For the core. run() returns whether memory was accessed.
  bool may_start(std::string* why_not);
  bool run();

  Core& core;
  const Event event;
  const Site& site;
  const Values values;
  Control control;
  // An operation with a body fills it in, for the cycle model.
  BodyCounts body_counts;

 private:
  Slot leaf(int index) const { return values.slots[slots_ != nullptr ? slots_[index] : index]; }
  Matrix touch(Matrix matrix, Mode mode);
  std::byte* touch_on_chip(const Matrix& matrix, Mode mode);
  std::byte* touch_global(const Matrix& matrix, Mode mode);
  void finish_checks(bool completed);
  void judge_portability();
  void release_holds();

  const int32_t* slots_;
  bool in_order_ = false;
  bool accessed_ = false;
  bool holds_ = false;
  bool is_gate_ = false;
};

}  // namespace tilepipe
