#include "machine/exec.h"

#include <algorithm>

#include "ir/geometry.h"
#include "ir/portability.h"
#include "machine/block.h"
#include "machine/launch_state.h"

namespace tilepipe {
namespace {

// The ranges of global memory that the current operation on this thread holds.
thread_local std::vector<GlobalMemory::Range> held;

Span hull(std::span<const Span> spans) {
  int64_t begin = spans.front().offset;
  int64_t end = begin;
  for (const Span& span : spans) {
    begin = std::min(begin, span.offset);
    end = std::max(end, span.end());
  }
  return Span::range(begin, end - begin);
}

}  // namespace

const Audience& Exec::audience() const { return block().audience; }
SyncUnit& Exec::sync() const { return block().sync; }

bool Exec::may_start(std::string* why_not) {
  is_gate_ = true;
  try {
    return op().def->gate(*this, why_not);
  } catch (const Fault&) {
    // The operation meets the same fault when it runs, and reports it then.
    return true;
  }
}

void Exec::run() {
  bool completed = true;
  try {
    op().def->run(*this);
  } catch (const Fault&) {
    completed = false;
  } catch (...) {
    release_holds();
    throw;
  }
  if (turn != nullptr && turn->needs_another) return;
  if (has_accessed) finish_accesses(completed);
  audience().tell<&Observer::operation_ended>(Topic::Operations, *this, completed);
}

void Exec::finish_accesses(bool completed) {
  audience().tell<&Observer::accesses_ended>(Topic::Accesses, *this, completed);
  release_holds();
}

bool Exec::is_followed(const Matrix& source) const {
  return std::ranges::any_of(audience().of(Topic::DataFlow),
                             [&](Observer* each) { return each->follows(event, source); });
}

bool Exec::unit_flags_are(const Matrix& accumulator, bool wanted) const {
  return block().unit_flags.are_all(accumulator, wanted);
}

void Exec::pass_unit_flags(const Matrix& accumulator, bool is_final) const {
  UnitFlags& all = block().unit_flags;
  const std::span<const int> indices = all.under(accumulator);
  audience().tell<&Observer::passed_unit_flags>(Topic::Sync, event, indices, is_final);
  for (const int index : indices)
    all.flags[index] = {is_final ? event.pipe == Pipe::M : all.flags[index].is_set, event};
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

void Exec::refuse_unassigned(int param, std::string_view noun) const {
  fault(Code::UndefinedName, cat(op().args[param].name_or(noun), " has not been assigned on the path that led here"));
}

std::string Exec::name(int param) {
  const Operand& operand = op().args[param];
  if (operand.is(Kind::Tensor)) return operand.name_or(module().declarations[tensor(param).start.argument].name);
  return name_text(module().declarations[tile(param).declaration]);
}

Matrix Exec::matrix(const TileType& type, const TileValue& value, int subblock) const {
  Matrix result = type.layout == Layout::ND ? Matrix::dense(nullptr, type.dtype, 0, type.shape.cols)
                                            : tile_geometry(type, value.packed);
  result = result.window(value.first_row, value.first_col, value.valid.rows, value.valid.cols);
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

void Exec::refuse_extent(int param, Shape2 extent) {
  const TileValue& value = tile(param);
  const Shape2 shape = op().args[param].tile().shape;
  fault(Code::OutOfBounds,
        cat("`", op().short_name(), "` works on ", extent.text(), " elements, but ", name(param), " has room for ",
            Shape2{shape.rows - value.first_row, shape.cols - value.first_col}.text()));
}

void Exec::refuse_bytes(int memory, const Span& bytes, int64_t size) const {
  const Space space = space_of_memory(memory);
  const int number = memory - kOnChipMemories;
  fault(Code::OutOfBounds,
        cat("`", op().short_name(), "` touches bytes ", bytes.offset, "..", bytes.end(), " of ",
            space == Space::DDR ? name_text(module().declarations[number]) : info_of(space).hardware_name,
            ", which has ", size));
}

Matrix Exec::access(int param, Shape2 extent) {
  const TileValue& value = tile(param);
  const Shape2 shape = op().args[param].tile().shape;
  if (value.first_row + extent.rows > shape.rows || value.first_col + extent.cols > shape.cols) {
    refuse_extent(param, extent);
  }
  const Matrix part = matrix(param).resized(extent.rows, extent.cols);
  const Role role = op().def->params[param].role;
  if (role == Role::ReadWrite) return update(part);
  return role == Role::Write ? write(part) : read(part);
}

Matrix Exec::touch(MemoryAccess access) {
  Matrix& matrix = access.matrix;
  if (matrix.empty()) return matrix;
  if (access.spans.empty()) {
    thread_local std::vector<Span> spans;
    spans.clear();
    append_spans(matrix, spans);
    access.spans = spans;
  }
  const Space space = space_of_memory(matrix.memory);
  const int number = matrix.memory - kOnChipMemories;
  const int64_t size = space == Space::DDR ? core.grid->arguments[number].bytes : info_of(space).size;
  const Span bytes = hull(access.spans);
  if (bytes.offset < 0 || bytes.end() > size) {
    refuse_bytes(matrix.memory, bytes, size);
  }
  matrix.data =
      space == Space::DDR ? reach_global(access) : block().memories[matrix.memory].prepare(space, bytes.end());
  has_accessed = true;
  if (access.scatter != nullptr) {
    audience().tell<&Observer::scattered>(Topic::Accesses, *this, access);
  } else {
    audience().tell<&Observer::accessed>(Topic::Accesses, *this, access);
  }
  return matrix;
}

Matrix Exec::peek(Matrix matrix) const {
  const Space space = space_of_memory(matrix.memory);
  matrix.data = block().memories[matrix.memory].prepare(space, info_of(space).size);
  return matrix;
}

std::byte* Exec::reach_global(const MemoryAccess& access) {
  LaunchState& launch = *block().launch;
  const int number = access.matrix.memory - kOnChipMemories;
  if (block().alternates(core)) core.gives_way = true;
  // A write is held too if observers may read it back when it ends.
  if (launch.threads > 1 &&
      (access.mode == Mode::Atomic || (access.mode == Mode::Write && audience().wants(Topic::Accesses)))) {
    // All ranges are taken at once, so that two threads can never wait for each other.
    if (!holds_) held.clear();
    release_holds();
    for (const Span& span : access.spans) held.push_back(launch.memory.range_of(number, span));
    launch.memory.hold(held);
    holds_ = true;
  }
  return launch.arguments[number].data;
}

void Exec::start_body(OwnedFrame& frame) {
  frame.start(*site.body, core);
  frame.owner = this;
  int index = site.first_leaf.back();
  for (const Routine::Parameter& parameter : site.body->parameters) frame.bind(parameter, leaf(index++), values);
}

void Exec::check_cancelled() const { static_cast<Core&>(core).halt_if_cancelled(event); }

void Exec::report(Severity severity, Code code, std::string message, std::string help) {
  has_overrun = has_overrun || code == Code::OutOfBounds;
  if (!is_gate_) block().report(code, severity, event, std::move(message), std::move(help));
}

void Exec::report(const Rule& rule, std::string message, const Site* at) const {
  if (block().checks() && rule.dialects.has(module().dialect))
    block().findings.report_breach(rule, {std::move(message)}, at != nullptr ? *at : site, event.block);
}

void Exec::fault(Code code, std::string message, std::string help) const {
  if (!is_gate_) block().report(code, Severity::Error, event, std::move(message), std::move(help));
  throw Fault{};
}

void Exec::halt(Code code, std::string message, std::string help) const {
  block().halt(code, event, {.message = std::move(message), .help = std::move(help)});
}

}  // namespace tilepipe
