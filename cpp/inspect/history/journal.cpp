#include "inspect/history/journal.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ir/geometry.h"

namespace tilepipe::inspect {
namespace {

// About what the allocator adds to each block.
constexpr int64_t kAllocationBytes = 32;

template <class Item>
int64_t bytes_in(const std::vector<Item>& items) {
  return items.empty() ? 0 : static_cast<int64_t>(items.capacity() * sizeof(Item)) + kAllocationBytes;
}

int64_t bytes_in(const Patch& patch) { return bytes_in(patch.spans) + bytes_in(patch.before) + bytes_in(patch.after); }

}  // namespace

std::vector<std::byte> read_spans(const std::byte* data, std::span<const Span> spans) {
  int64_t size = 0;
  for (const Span& span : spans) size += span.bytes();
  std::vector<std::byte> bytes;
  bytes.reserve(size);
  for (const Span& span : spans) {
    for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride)
      bytes.insert(bytes.end(), data + first, data + first + span.length);
  }
  return bytes;
}

void Memory::write(std::span<const Span> spans, const std::vector<std::byte>& bytes) const {
  const std::byte* next = bytes.data();
  for (const Span& span : spans) {
    for (int64_t run = 0; run < span.count; ++run, next += span.length)
      std::memcpy(data + span.offset + run * span.stride, next, span.length);
  }
}

Journal::Journal(const Program& program, const std::vector<Argument>& arguments, const std::vector<HostArray>& arrays)
    : program(program),
      arguments(arguments),
      arrays(arrays),
      global(arguments, program.may_write),
      memories(arguments.size() + 1),
      values_memory(static_cast<int32_t>(arguments.size())) {
  for (int i = 0; i < std::ssize(arguments); ++i) {
    const auto [buffer, span] = global.range_of(i, Span::range(0, arguments[i].bytes));
    memories[buffer].data = arguments[buffer].data;
    memories[buffer].size = std::max(memories[buffer].size, span.end());
    memories[i].is_global = true;
  }
}

void Journal::count(int64_t bytes) {
  bytes_ += bytes;
  if (bytes_ > kJournalBytes) throw TooLarge();
}

NodeId Journal::add(const Node& node, std::span<const Use> node_uses) {
  count(static_cast<int64_t>(sizeof(Entry) + sizeof(Node) + node_uses.size_bytes() +
                             (node.access >= 0 ? sizeof(ElementAccess) : 0)));
  Node& added = nodes.emplace_back(node);
  added.first_use = static_cast<int32_t>(uses.size());
  added.uses = static_cast<int32_t>(node_uses.size());
  uses.insert(uses.end(), node_uses.begin(), node_uses.end());
  const auto id = static_cast<NodeId>(nodes.size() - 1);
  entries.emplace_back(id);
  return id;
}

void Journal::add(Operation operation) {
  count(static_cast<int64_t>(sizeof(Operation)) + bytes_in(operation.uses) + bytes_in(operation.buffers) +
        bytes_in(operation.targets) + bytes_in(operation.links) + bytes_in(operation.patches));
  for (const Patch& patch : operation.patches) count(bytes_in(patch));
  entries.emplace_back(std::make_unique<Operation>(std::move(operation)));
}

void Journal::add(Call call) {
  count(static_cast<int64_t>(sizeof(Call)) + bytes_in(call.uses) + bytes_in(call.values.slots) +
        bytes_in(call.values.tiles) + bytes_in(call.patch) + bytes_in(call.tiles));
  entries.emplace_back(std::make_unique<Call>(std::move(call)));
}

int64_t Journal::add_value(const void* bytes, int64_t size) {
  // The vector may be twice as large as it needs to be, and so may the bitmap of what is wanted.
  count(4 * size);
  Memory& values = memories[values_memory];
  const auto* first = static_cast<const std::byte*>(bytes);
  values.own.insert(values.own.end(), first, first + size);
  values.data = values.own.data();
  return std::exchange(values.size, values.size + size);
}

Journal::Entry Journal::take_last() {
  Entry entry = std::move(entries.back());
  entries.pop_back();
  return entry;
}

int32_t Journal::memory_of(int block, int memory) {
  if (memory >= kOnChipMemories) return global.range_of(memory - kOnChipMemories, {}).buffer;
  const auto [entry, is_new] = on_chip_.try_emplace({block, memory}, memories.size());
  if (is_new) memories.emplace_back();
  return entry->second;
}

Memory* Journal::find_memory(int block, int memory) {
  const auto found = on_chip_.find({block, memory});
  return found != on_chip_.end() ? &memories[found->second] : nullptr;
}

int64_t Journal::offset_of(int memory) const {
  return memory >= kOnChipMemories ? global.range_of(memory - kOnChipMemories, {}).span.offset : 0;
}

Cells Journal::cells_of(int block, Matrix matrix) {
  matrix.data = nullptr;
  matrix.address += offset_of(matrix.memory);
  matrix.memory = memory_of(block, matrix.memory);
  const Cells cells{matrix};
  reach(matrix.memory, cells.hull().end());
  return cells;
}

void Journal::reach(int32_t memory, int64_t end) {
  Memory& reached = memories[memory];
  if (reached.is_global || end <= reached.size) return;
  // With the bitmap of what is wanted.
  count(2 * (end - reached.size));
  reached.size = end;
}

Buffer Journal::argument(int number) {
  const int memory = argument_memory(number);
  return {.name = program.module->declarations[number].name,
          .whole = {{.address = offset_of(memory), .memory = memory_of(0, memory)}},
          .array = &arrays[number]};
}

Buffer Journal::declared(int32_t declaration, const TileType* type, int32_t memory) {
  if (declaration < program.module->parameter_count) return argument(declaration);
  const Declaration& own = program.module->declarations[declaration];
  // Bytes that belong to no tile, as in SSBUF.
  if (type == nullptr) return {.name = own.name, .whole = {{.memory = memory}}};
  Matrix whole = tile_geometry(*type, type->shape);
  whole.address = own.address;
  whole.memory = memory;
  return {.name = own.name.empty() ? "tile" : std::string_view(own.name), .whole = {whole}, .declaration = declaration};
}

void Journal::shrink_to(const Extent& extent) {
  nodes.resize(extent.nodes);
  uses.resize(extent.uses);
  accesses.resize(extent.accesses);
  bytes_ = extent.bytes;
  memories[values_memory].own.clear();
  memories[values_memory].size = 0;
}

}  // namespace tilepipe::inspect
