// What some blocks of a launch have done, in order, and how to undo it. A journal is read from its end.
#pragma once

#include <cstring>
#include <deque>
#include <exception>
#include <map>
#include <variant>

#include "events/accesses.h"
#include "inspect/history/places.h"
#include "machine/frame.h"
#include "machine/memory.h"

namespace tilepipe::inspect {

// A question would take more memory than it may.
struct TooLarge : std::exception {
  const char* what() const noexcept override { return "the question needs too much memory"; }
};
constexpr int64_t kJournalBytes = int64_t{768} << 20;

using NodeId = int32_t;
// For a value that no instruction has made: a constant or a parameter.
constexpr NodeId kNoNode = -1;

// An operand that is a value, and not memory.
struct Use {
  Slot bits = 0;
  // Null for a use that the source does not show.
  const Operand* operand = nullptr;
  NodeId node = kNoNode;
  // Whether it says where or how much, and gives no data.
  bool steers = false;
};

// What a scalar unit or a thread has read or written.
struct ElementAccess {
  Mode mode = Mode::Read;
  // Whether the value that it leaves does not depend on the one that it found.
  bool replaces = false;
  int32_t memory = 0, declaration = -1, bytes = 0;
  int64_t address = 0;
  // Only for a write, of at most 8 bytes.
  Slot before = 0, after = 0;

  Span span() const { return Span::range(address, bytes); }
};

// A value that an instruction has made, the course that a branch or a loop has taken, or one scalar access.
struct Node {
  // Without a site, it only stands for its uses and its guard.
  Event event;
  // For a mask, its active lanes.
  Slot bits = 0;
  // For a register or a mask, its place in the memory of values. For a loop, the iterations before this one.
  int64_t place = 0;
  int32_t first_use = 0, uses = 0;
  // The innermost branch or iteration that it lies in.
  NodeId guard = kNoNode;
  // Into Journal::accesses.
  int32_t access = -1;
  int16_t thread = -1;
  // Which of the operation's results it is.
  int16_t result = 0;
  // Whether an Operation has made it, whose links then say where its lanes come from.
  bool is_in_lanes = false;
  // Whether it comes from memory, and so may come from an input.
  bool is_data = false;
  // Whether it is data that has decided what runs, or where something is written.
  bool decides = false;
  // For a branch or a loop: whether code that would have changed something was passed over.
  bool skips = false;
  // Set while the journal is read: whether it is part of the answer, or only steers such a part.
  bool is_wanted = false, is_steering = false;
};

// Bytes as they were before a write. For global memory also afterwards, as other blocks may have changed them since.
struct Patch {
  int32_t memory = 0;
  std::vector<Span> spans;
  std::vector<std::byte> before, after;
};

// Each element of `dst` depends on those of `src`: on all, or only on those in its own row, its own column, or both.
struct Link {
  enum class Kind : uint8_t { Whole, BitForBit, Steers };

  Cells dst, src;
  // The source's index in Operation::buffers.
  int buffer = 0;
  bool same_row = false, same_col = false;
  Kind kind = Kind::Whole;
};

// A tile operation, or an instruction on registers.
struct Operation {
  struct Target {
    Cells cells;
    int buffer = 0;
  };

  Event event;
  NodeId guard = kNoNode;
  std::vector<Use> uses;
  std::vector<Buffer> buffers;
  std::vector<Target> targets;
  std::vector<Link> links;
  std::vector<Patch> patches;
  // The buffer of the tile that it writes or may write, or -1.
  int written_tile = -1;
  // What has decided where it writes.
  std::vector<Cells> decisions;
  // What to say of an element that no link gives data to, after its name. Empty if that is as expected.
  std::string_view if_unlinked;
  // Whether it does arithmetic, and whether its links may say more than is so.
  bool computes = false, is_coarse = false;
  // Whether its scalar goes only to the elements that no link gives data to, and not to all.
  bool scalar_fills = false;
};

// The call of a vector function. Its instructions enter the journal only when they matter, by running it again.
struct Call {
  Event event;
  NodeId guard = kNoNode;
  // One for each leaf.
  std::vector<Use> uses;
  CapturedValues values;
  Control control;
  VectorMask mask;
  CoreState::Squeezed squeezed;
  Patch patch;
  // The bytes of the tiles that it was given.
  std::vector<Span> tiles;
};

struct Memory {
  // On the chip, `data` points into `own`. In global memory it points into the launch's arguments.
  std::vector<std::byte> own;
  std::byte* data = nullptr;
  int64_t size = 0;
  bool is_global = false;

  void write(std::span<const Span> spans, const std::vector<std::byte>& bytes) const;
};
// An element that does not cross a byte's edge unless it starts at one.
inline Slot bits_at(const void* data, int64_t bit, int bits) {
  const uint8_t* first = static_cast<const uint8_t*>(data) + bit / 8;
  if (bits < 8) return *first >> bit % 8 & ((1U << bits) - 1);
  return with_width(bits / 8, [first]<class T>(T value) -> Slot {
    std::memcpy(&value, first, sizeof value);
    return value;
  });
}
// The bytes of those spans, one after the other.
std::vector<std::byte> read_spans(const std::byte* data, std::span<const Span> spans);

class Journal {
 public:
  using Entry = std::variant<NodeId, std::unique_ptr<Operation>, std::unique_ptr<Call>>;

  // `arrays` has an entry for each argument.
  Journal(const Program& program, const std::vector<Argument>& arguments, const std::vector<HostArray>& arrays);

  // Each throws TooLarge.
  NodeId add(const Node& node, std::span<const Use> node_uses);
  void add(Operation operation);
  void add(Call call);
  // Room in the memory of values, which holds the registers of a call that is run again.
  int64_t add_value(const void* bytes, int64_t count);
  Entry take_last();

  // The number here of one of a block's memories, or of the buffer that an argument lies in.
  int32_t memory_of(int block, int memory);
  // Null if nothing has touched that on-chip memory.
  Memory* find_memory(int block, int memory);
  // What to add to an address in that memory of a block.
  int64_t offset_of(int memory) const;
  // A matrix of the machine, which must not be empty.
  Cells cells_of(int block, Matrix matrix);
  // Makes an on-chip memory reach that far.
  void reach(int32_t memory, int64_t end);
  Buffer argument(int number);
  // A tile of that type that starts where its declaration does, or an argument.
  Buffer declared(int32_t declaration, const TileType* type, int32_t memory);
  bool is_data(NodeId node) const { return node != kNoNode && nodes[node].is_data; }

  // How much the journal holds, so that what a call adds can be dropped again.
  struct Extent {
    size_t nodes, uses, accesses;
    int64_t bytes;
  };
  Extent extent() const { return {nodes.size(), uses.size(), accesses.size(), bytes_}; }
  void shrink_to(const Extent& extent);

  const Program& program;
  const std::vector<Argument>& arguments;
  const std::vector<HostArray>& arrays;
  const GlobalMemory global;
  // The buffers of global memory come first, with the numbers that `global` gives them.
  std::deque<Memory> memories;
  const int32_t values_memory;
  std::deque<Entry> entries;
  std::deque<Node> nodes;
  std::deque<Use> uses;
  std::deque<ElementAccess> accesses;

 private:
  void count(int64_t bytes);

  std::map<std::pair<int, int>, int32_t> on_chip_;
  int64_t bytes_ = 0;
};

}  // namespace tilepipe::inspect
