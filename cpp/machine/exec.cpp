#include "machine/exec.h"

#include <algorithm>

#include "check/checker.h"
#include "machine/block.h"
#include "machine/geometry.h"
#include "machine/launch_state.h"
#include "machine/scalar_trace.h"
#include "timing/recorder.h"

namespace tilepipe {
namespace {

// Abandons one operation.
struct Fault {};

// Of the current operation on this thread.
thread_local std::vector<Span> spans;
thread_local std::vector<GlobalMemory::Range> held;

Span hull() {
  int64_t begin = spans.front().offset;
  int64_t end = begin;
  for (const Span& span : spans) {
    begin = std::min(begin, span.offset);
    end = std::max(end, span.end());
  }
  return Span::range(begin, end - begin);
}

}  // namespace

Block& Exec::block() const { return *core.block; }

const Module& Exec::module() const { return *block().launch->program.module; }

bool Exec::may_start(std::string* why_not) {
  is_gate_ = true;
  try {
    return op().def->gate(*this, why_not);
  } catch (const Fault&) {
    // The operation meets the same fault when it runs, and reports it then.
    return true;
  }
}

bool Exec::run() {
  bool completed = true;
  try {
    op().def->run(*this);
    if (!op().def->rules.empty() && block().checks()) judge_portability();
  } catch (const Fault&) {
    completed = false;
  } catch (...) {
    release_holds();
    throw;
  }
  if (accessed_ && block().checks()) finish_checks(completed);
  release_holds();
  return accessed_;
}

void Exec::finish_checks(bool completed) {
  Checker& checker = *block().checker;
  checker.races.finish_operation(core);
  if (!completed) checker.undefined.abandon_operation();
  if (const Mark mark = checker.undefined.finish_operation(event)) mark_results(*this, mark);
}

void Exec::carry(const Matrix& dst, const Matrix& src, Flow flow) {
  if (block().checks()) block().checker->undefined.carry(dst, src, flow, event);
}

Undefined Exec::undefined_in(const Matrix& matrix) {
  return Undefined{block().checks() ? block().checker->undefined.mark_of(matrix, event) : Mark{0}};
}

Undefined Exec::junk_in(const Matrix& matrix) {
  return Undefined{block().checks() ? block().checker->undefined.junk(event, matrix.declaration) : Mark{0}};
}

void Exec::mark_undefined(const Matrix& dst, Undefined origin, bool computed) {
  if (origin == Undefined::No) return;
  block().checker->undefined.mark(dst, static_cast<Mark>(origin) | (computed ? kComputed : 0), event);
}

void Exec::decides(Undefined origin, std::string_view what) {
  if (origin != Undefined::No) block().checker->undefined.report_use(event, static_cast<Mark>(origin), what);
}

void Exec::release_holds() {
  if (!holds_) return;
  block().launch->memory.release(held);
  holds_ = false;
}

int64_t Exec::integer_within(int param, int64_t low, int64_t high, Code code) {
  const int64_t number = integer(param);
  if (number >= low && number <= high) return number;
  fault(code, cat("`", op().short_name(), "` needs `", op().def->params[param].name, "` from ", low, " to ", high,
                  ", not ", number));
}

TileValue& Exec::tile(int param, int item) {
  TileValue& value = values.tiles[static_cast<int32_t>(bits(param, item))];
  if (value.declaration < 0)
    fault(Code::UndefinedName,
          cat(op().args[param].name_or("this tile"), " has not been assigned on the path that led here"));
  return value;
}

TensorValue& Exec::tensor(int param, int item) {
  TensorValue& value = values.tensors[bits(param, item)];
  if (value.start.argument < 0)
    fault(Code::UndefinedName,
          cat(op().args[param].name_or("this tensor"), " has not been assigned on the path that led here"));
  return value;
}

std::string Exec::name(int param) {
  const Operand& operand = op().args[param];
  if (operand.is(Kind::Tensor)) return operand.name_or(module().declarations[tensor(param).start.argument].name);
  return name_text(module().declarations[tile(param).declaration]);
}

Matrix Exec::matrix(const TileType& type, const TileValue& value, int subblock) const {
  Matrix result =
      tile_geometry(type, value.packed).window(value.first_row, value.first_col, value.valid.rows, value.valid.cols);
  result.address = value.address;
  result.memory = on_chip_memory(type.space, core.kind() == CoreKind::Vector ? core.subblock() : subblock);
  result.declaration = value.declaration;
  return result;
}

Matrix Exec::in_global_memory(Matrix geometry, Pointer start) {
  if (start.argument < 0) fault(Code::UndefinedName, "this pointer has not been assigned on the path that led here");
  geometry.address = start.offset;
  geometry.memory = argument_memory(start.argument);
  geometry.declaration = start.argument;
  return geometry;
}

Matrix Exec::access(int param, Shape2 extent) {
  const TileValue& value = tile(param);
  const Shape2 shape = op().args[param].tile().shape;
  if (value.first_row + extent.rows > shape.rows || value.first_col + extent.cols > shape.cols) {
    fault(Code::OutOfBounds,
          cat("`", op().short_name(), "` works on ", extent.text(), " elements, but ", name(param), " has room for ",
              Shape2{shape.rows - value.first_row, shape.cols - value.first_col}.text()));
  }
  const Matrix part = matrix(param).resized(extent.rows, extent.cols);
  const Role role = op().def->params[param].role;
  if (role == Role::ReadWrite) return update(part);
  return role == Role::Write ? write(part) : read(part);
}

Matrix Exec::read(const Matrix& matrix) { return touch(matrix, Mode::Read); }
Matrix Exec::write(const Matrix& matrix) { return touch(matrix, Mode::Write); }
Matrix Exec::atomic(const Matrix& matrix) { return touch(matrix, Mode::Atomic); }

Matrix Exec::touch(Matrix matrix, Mode mode) {
  if (matrix.empty()) return matrix;
  spans.clear();
  append_spans(matrix, spans);
  matrix.data = matrix.memory < kOnChipMemories ? touch_on_chip(matrix, mode) : touch_global(matrix, mode);
  accessed_ = true;
  if (event.stage >= 0 && mode != Mode::Atomic && block().checks()) {
    for (const Span& span : spans)
      block().tasks.access(module(), block().findings, event, matrix.memory, span, mode == Mode::Write,
                           matrix.declaration);
  }
  if (core.recorder != nullptr) core.recorder->touch(matrix, mode != Mode::Read);
  if (!block().checks()) return matrix;
  if (UndefinedData& undefined = block().checker->undefined; mode == Mode::Read) {
    undefined.read(matrix, spans, event);
  } else {
    undefined.write(matrix, spans, event, mode == Mode::Atomic);
  }
  return matrix;
}

Matrix Exec::peek(Matrix matrix) const {
  const Space space = space_of_memory(matrix.memory);
  matrix.data = block().memories[matrix.memory].prepare(space, info_of(space).size);
  return matrix;
}

std::byte* Exec::touch_on_chip(const Matrix& matrix, Mode mode) {
  const Space space = space_of_memory(matrix.memory);
  const SpaceInfo& info = info_of(space);
  const Span bytes = hull();
  if (bytes.offset < 0 || bytes.end() > info.size) {
    fault(Code::OutOfBounds, cat("`", op().short_name(), "` touches bytes ", bytes.offset, "..", bytes.end(), " of ",
                                 info.hardware_name, ", which has ", info.size));
  }
  std::byte* data = block().memories[matrix.memory].prepare(space, bytes.end());
  if (!block().checks()) return data;
  if (event.pipe == Pipe::S) core.shares_scalar_tick = true;
  block().checker->overlaps.access(matrix.memory, matrix.declaration, spans, mode != Mode::Read, event);
  for (const Span& span : spans) {
    block().checker->races.access({matrix.memory, space, data}, {span, event, mode, in_order_, matrix.declaration},
                                  core.known(event.pipe));
  }
  return data;
}

std::byte* Exec::touch_global(const Matrix& matrix, Mode mode) {
  LaunchState& launch = *block().launch;
  const int number = matrix.memory - kOnChipMemories;
  const Argument& argument = launch.arguments[number];
  if (const Span bytes = hull(); bytes.offset < 0 || bytes.end() > argument.bytes) {
    fault(Code::OutOfBounds, cat("`", op().short_name(), "` touches bytes ", bytes.offset, "..", bytes.end(), " of ",
                                 name_text(module().declarations[number]), ", which has ", argument.bytes));
  }
  // The two vector cores of a block run in step on the device, and some racy kernels pass there for that reason.
  if (core.kind() == CoreKind::Vector && block().active_cores.size() > 1) core.give_way();

  const int buffer = launch.memory.buffer_of(number);
  if (!launch.memory.is_written(buffer)) return argument.data;
  for (Span& span : spans) span.offset += launch.memory.offsets_in_buffer()[number];
  // A checked write is held until its fingerprint is taken.
  if (launch.threads > 1 && (mode == Mode::Atomic || (mode == Mode::Write && block().checks()))) {
    // All ranges are taken at once, so that two threads can never wait for each other.
    if (!holds_) held.clear();
    release_holds();
    for (const Span& span : spans) held.push_back({buffer, span});
    launch.memory.hold(held);
    holds_ = true;
  }
  if (!block().checks()) return argument.data;
  // Other cores may learn the tick of a scalar atomic.
  if (event.pipe == Pipe::S) core.shares_scalar_tick = mode != Mode::Atomic;
  const Watched watched{argument_memory(buffer), Space::DDR, launch.arguments[buffer].data};
  for (const Span& span : spans)
    block().checker->races.access(watched, {span, event, mode, in_order_, number}, core.known(event.pipe));
  return argument.data;
}

void Exec::start_body(OwnedFrame& frame) {
  frame.start(*site.body, core);
  frame.owner = this;
  int index = site.first_leaf.back();
  for (const Routine::Parameter& parameter : site.body->parameters) frame.bind(parameter, leaf(index++), values);
}

void Exec::note_access(Event by, const Span& span, Mode mode, int declaration) {
  if (core.recorder != nullptr) core.recorder->use(declaration, mode != Mode::Read);
  by.tick = event.tick;
  by.order = event.order;
  by.pipe = event.pipe;
  by.stage = event.stage;
  by.task = event.task;
  const int memory = on_chip_memory(Space::Vec, core.subblock());
  std::byte* data = block().memories[memory].prepare(Space::Vec, span.end());
  if (by.stage >= 0 && mode != Mode::Atomic)
    block().tasks.access(module(), block().findings, by, memory, span, mode == Mode::Write, declaration);
  block().checker->overlaps.access(memory, declaration, {&span, 1}, mode != Mode::Read, by);
  if (mode != Mode::Read) block().checker->undefined.define(memory, span);
  block().checker->races.access({memory, Space::Vec, data}, {span, by, mode, in_order_, declaration},
                                core.known(event.pipe));
  accessed_ = true;
}

void Exec::check_cancelled() const {
  if (!block().launch->is_cancelled()) return;
  core.stopped_at = event;
  throw Halt{};
}

void Exec::report(Severity severity, Code code, std::string message, std::string help) const {
  if (!is_gate_) block().report(code, severity, event, std::move(message), std::move(help));
}

void Exec::fault(Code code, std::string message, std::string help) const {
  report(Severity::Error, code, std::move(message), std::move(help));
  throw Fault{};
}

void Exec::halt(Code code, std::string message, std::string help) const {
  block().halt(code, event, {.message = std::move(message), .help = std::move(help), .places = {event.place()}});
}

}  // namespace tilepipe
