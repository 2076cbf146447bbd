// Fills a run of global memory.
#include <algorithm>
#include <cstring>

#include "ir/builder.h"
#include "machine/exec.h"
#include "ops/storage/tensor_views.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kTensor, kOffset, kSize, kValue, kBuffer };

// The device fills the start of UB on V and stores from there, each under mutex 0.
Operand expand_init_output(Call& call) {
  call.require_range(kOffset, 0, Pointer::kMaxOffset, Code::OutOfBounds);
  call.require_range(kSize, 0, Pointer::kMaxOffset, Code::OutOfBounds);
  Builder& builder = call.builder;
  const DType dtype = call[kTensor].dtype();
  const Operand value = builder.cast(call[kValue].is_none() ? Operand(0) : call[kValue], dtype);
  const Operand buffer = builder.call("ir.make_staging", {bytes_of(dtype) == 8 ? 512 : 8192});
  auto locked = [&](Pipe pipe, std::string_view name, std::vector<Operand> arguments) {
    builder.call("ir.lock", {pipe, std::vector{buffer}});
    builder.call(name, std::move(arguments));
    builder.call("ir.unlock", {pipe, std::vector{buffer}});
  };
  locked(Pipe::V, "ir.fill_staging", {buffer});
  locked(Pipe::MTE3, "ir.init_output", {call[kTensor], call[kOffset], call[kSize], value, buffer});
  return {};
}

void verify_make_staging(Call& call) {
  const Shape2 shape{1, call[0].integer()};
  TileType type;
  type.shape = type.valid = shape;
  type.dtype = DType::UInt8;
  call.declare({.name = "init_output's buffer", .type = Type::of_tile(type), .is_hidden = true});
  call.returns(Type::of_tile(type));
}

void run_make_staging(Exec& exec) {
  const Shape2 shape = exec.op().results[0]->type.tile.shape;
  exec.values.tiles[exec.site.descriptor] = {
      .valid = shape, .packed = shape, .mutexes = 1, .declaration = exec.op().declaration, .depth = 1};
  exec.set_result(exec.site.descriptor);
}

void run_stage(Exec& exec) {
  exec.touch({.event = exec.event, .matrix = exec.matrix(0), .mode = Mode::Write, .has_changed = true});
}

void run_init_output(Exec& exec) {
  const TensorValue& tensor = exec.tensor(kTensor);
  const int64_t reach = reach_of(tensor, exec[kTensor].type());
  const int64_t first = exec.integer(kOffset);
  const int64_t size = exec.integer(kSize);
  if (size == 0) return;
  if (first < 0 || size < 0 || first > reach - size) {
    exec.fault(Code::OutOfBounds, cat("`init_output` fills ", size, " elements from ", first, ", but ",
                                      exec.name(kTensor), " has ", reach));
  }
  const DType dtype = exec[kTensor].dtype();
  exec.access(kBuffer, {1, std::min(exec.tile(kBuffer).valid.cols, bytes_of(dtype, size))});
  const Matrix run =
      exec.write(exec.in_global_memory({.origin = first, .rows = 1, .cols = size, .dtype = dtype}, tensor.start));
  run.set(0, 0, exec.bits(kValue));
  for (int64_t done = 1; done < size; done *= 2)
    std::memcpy(run.at(0, done), run.at(0, 0), bytes_of(dtype, std::min(done, size - done)));
}

const Family family([](Registry& registry) {
  registry.add({.name = "init_output",
                .doc = "Fills `size` elements of a tensor, from `offset` on, with a value.",
                .params = {tensor("tensor").of(kArithmetic).writes(), integer("offset").keyword().defaults_to(0),
                           integer("size").keyword(), scalar("value").keyword().optional()},
                .cores = CoreKind::Vector,
                .pipe = Pipe::MTE3,
                .cost = Cost::Transfer,
                .expand = expand_init_output});
  registry.add({.name = "ir.make_staging",
                .params = {integer("bytes")},
                .verify = verify_make_staging,
                .run = run_make_staging});
  registry.add({.name = "ir.fill_staging",
                .params = {tile("buffer").writes()},
                .pipe = Pipe::V,
                .cost = Cost::Vector,
                .traits = {Trait::Stages, Trait::WritesPart},
                .run = run_stage});
  registry.add({.name = "ir.init_output",
                .params = {tensor("tensor").writes(), integer("offset"), integer("size"), scalar("value"),
                           tile("buffer").reads()},
                .pipe = Pipe::MTE3,
                .cost = Cost::Transfer,
                .run = run_init_output});
});

}  // namespace
}  // namespace tilepipe
