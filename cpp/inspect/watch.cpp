#include "inspect/watch.h"

#include <algorithm>
#include <cstring>

#include "engines/simt/thread.h"
#include "engines/vf/registers.h"
#include "machine/block.h"
#include "numerics/convert.h"

namespace tilepipe::inspect {
namespace {

enum : uint8_t { kValues, kNumber, kLastLine };

// The host has no type for most of the narrow dtypes, and a wider one holds them exactly. HF4 has no known values.
DType shown_as(DType dtype) {
  if (kScalarTypes.has(dtype)) return dtype;
  if (dtype == DType::Int4) return DType::Int8;
  return is_float(dtype) && dtype != DType::HF4 ? DType::FP32 : DType::UInt8;
}

Sight::Array array_of(const Matrix& source, std::vector<int64_t> shape) {
  Sight::Array array{shown_as(source.dtype), std::move(shape)};
  array.bytes.resize(bytes_of(array.dtype, source.rows * source.cols));
  const Matrix target = Matrix::dense(array.bytes.data(), array.dtype, source.rows, source.cols);
  const bool converts = array.dtype == DType::FP32 && source.dtype != DType::FP32;
  for (int64_t row = 0; row < source.rows; ++row) {
    for (int64_t col = 0; col < source.cols; ++col) {
      const uint64_t bits = source.get(row, col);
      target.set(row, col, converts ? convert_bits(bits, source.dtype, DType::FP32) : bits);
    }
  }
  return array;
}

// The statement's own operations have its callers, and those of the helpers that it calls have more.
bool lies_in(const Location& location, const Op& probe, bool& is_own) {
  const Location& first = *probe.location;
  auto depth_of = [](const Location* call) {
    int depth = 0;
    for (; call != nullptr; call = call->caller.get()) ++depth;
    return depth;
  };
  const Location* call = &location;
  for (int extra = depth_of(call) - depth_of(&first); extra > 0; --extra) call = call->caller.get();
  is_own = call == &location;
  return depth_of(call) == depth_of(&first) && call->file == first.file && call->line >= first.line &&
         call->line <= probe.args[kLastLine].integer();
}

const Site* operation_after(const Instruction* probe) {
  for (const Instruction* next = probe + 1; next->site != nullptr; ++next) {
    const Op& op = *next->site->op;
    bool is_own = false;
    if (op.location && lies_in(*op.location, *probe->site->op, is_own)) {
      if (is_own && op.pipe != Pipe::S && op.def->sync == SyncKind::None) return next->site;
    } else if (op.has(Trait::Probes) || !op.is_implied) {
      // Where paths meet, variables are assigned on behalf of later statements.
      if (!EnumSet{Construct::Assign, Construct::Copy, Construct::Convert}.has(op.def->construct)) break;
    }
  }
  return nullptr;
}

}  // namespace

int Sight::number() const { return static_cast<int>(probe.op->args[kNumber].integer()); }

Sight::Array Sight::tile(const TileType& type, const TileValue& value) const {
  const Exec exec(core, {.site = &probe}, values_, slots_);
  const Matrix part = exec.peek(exec.matrix(type, value));
  // A view may reach beyond its memory.
  const bool fits = part.empty() || part.address + bytes_of(part.dtype, part.index(part.rows - 1, part.cols - 1) + 1) <=
                                        info_of(type.space).size;
  return fits ? array_of(part, {part.rows, part.cols}) : array_of(part.resized(0, 0), {0, 0});
}

// A pointer to the start of a tile that the function was given is that tile. Any other shows the rest of its tile.
Sight::Seen Sight::tile_at(const TileType& type, const Slot* slots) const {
  const auto& pointer = *reinterpret_cast<const vf::TilePointer*>(slots);
  if (pointer.end == 0) return {};
  for (size_t leaf = 0; leaf < call_->site.leaves.size(); ++leaf) {
    if (call_->site.leaves[leaf].kind != Kind::Tile) continue;
    const TileValue& given = call_->values.tiles[static_cast<int32_t>(call_->bits(0, static_cast<int>(leaf)))];
    const Matrix part = call_->matrix(type, given);
    if (given.declaration == pointer.declaration &&
        part.address + bytes_of(part.dtype, part.index(0, 0)) == pointer.address)
      return tile(type, given);
  }
  const bool is_inside = pointer.address >= pointer.begin && pointer.address < pointer.end;
  const int64_t count = is_inside ? (pointer.end - pointer.address) * 8 / bits_of(type.dtype) : 0;
  Matrix rest = Matrix::dense(nullptr, type.dtype, 1, count);
  rest.address = pointer.address;
  rest.memory = on_chip_memory(Space::Vec, core.subblock());
  return array_of(call_->peek(rest), {count});
}

Sight::Seen Sight::look_at(int value) const {
  const Type& type = probe.op->args[kValues].items().at(value).type();
  Slot* slots = values_.slots + (slots_ != nullptr ? slots_[value] : value);
  switch (type.kind) {
    case Kind::Scalar:
    case Kind::Offset: return array_of(Matrix::dense(slots, type.dtype, 1, 1), {});
    case Kind::Register: {
      const int64_t lanes = kRegisterBytes * 8 / bits_of(type.dtype);
      return array_of(Matrix::dense(slots, type.dtype, 1, lanes), {lanes});
    }
    case Kind::Mask: {
      const auto width = static_cast<int>(bytes_of(type.dtype));
      Array lanes{DType::Bool, {kRegisterBytes / width}};
      for (int byte = 0; byte < kRegisterBytes; byte += width)
        lanes.bytes.push_back(std::byte{vf::has_bit(*reinterpret_cast<const vf::Mask*>(slots), byte)});
      return lanes;
    }
    case Kind::Address: return tile_at(type.tile, slots);
    case Kind::Tile: {
      const TileValue& own = values_.tiles[*slots];
      return own.declaration >= 0 ? Seen(tile(type.tile, own)) : Seen();
    }
    case Kind::Group: {
      const TileValue* tiles = core.block->cores[core.index].frame.tiles + first_tile_of(*slots);
      std::vector<Array> all;
      for (int i = 0; tiles->declaration >= 0 && i < tiles->depth; ++i) all.push_back(tile(type.tile, tiles[i]));
      return all;
    }
    case Kind::Tensor: {
      const TensorValue& own = values_.tensors[*slots];
      if (own.start.argument < 0 || type.layout == Layout::NZ || bits_of(type.dtype) < 8) return {};
      return View{type.dtype,
                  own.start,
                  {own.shape.begin(), own.shape.begin() + own.rank},
                  {own.stride.begin(), own.stride.begin() + own.rank}};
    }
    default: return {};
  }
}

Watch::Watch(const Program& program, std::function<void(const Sight&)> callback) : callback(std::move(callback)) {
  for (const Routine& routine : program.routines) {
    const bool is_kernel = std::ranges::count(program.entries, &routine) > 0;
    for (const Instruction& instruction : routine.code) {
      if (instruction.site == nullptr || !instruction.site->op->has(Trait::Probes)) continue;
      routines.insert(routine.code.data());
      awaited[instruction.site] = is_kernel ? operation_after(&instruction) : nullptr;
    }
  }
}

void WatchObserver::frame_started(Frame& frame) {
  if (watch_.routines.contains(frame.resume)) ++frame.watchers;
}

void WatchObserver::instruction_begins(Frame& frame, const Instruction& instruction) {
  if (instruction.site == nullptr || !instruction.site->op->has(Trait::Probes)) return;
  const Site& probe = *instruction.site;
  if (const Site* operation = watch_.awaited.at(&probe)) {
    std::vector<Waiting>& all = unissued_[{frame.core->index, operation}];
    // The operation may lie in a conditional expression, and not have run the last time.
    std::erase_if(all, [&](const Waiting& each) { return each.probe == &probe; });
    all.emplace_back(Waiting{&probe}).values.take(probe, frame, probe.slots.data());
    return;
  }
  const bool is_thread = frame.owner != nullptr && frame.owner->op().def->body == Scope::SimtFunction;
  watch_.callback(
      {probe, *frame.core, frame, probe.slots.data(), frame.owner, is_thread ? simt::Thread::of(frame).id : -1});
}

void WatchObserver::show(std::vector<Waiting> all, int core) const {
  for (Waiting& each : all)
    watch_.callback({*each.probe, block_.cores[core], each.values.values(), nullptr, nullptr, -1});
}

void WatchObserver::issued(const Step& step, bool is_queued) {
  if (step.action != Step::Action::Work) return;
  auto entry = unissued_.extract({step.event.core, step.event.site});
  if (!entry) return;
  if (is_queued) {
    queued_[{step.event.core, step.event.order}] = std::move(entry.mapped());
  } else {
    show(std::move(entry.mapped()), step.event.core);
  }
}

void WatchObserver::resumed(const Step& step) {
  if (step.action != Step::Action::Work) return;
  if (auto entry = queued_.extract({step.event.core, step.event.order}))
    show(std::move(entry.mapped()), step.event.core);
}

}  // namespace tilepipe::inspect
