// Marks the bytes that a shorter write to a tile leaves over from the write before it.
//
// They are stale only if they have been read since they were written, so that they have served their step. Otherwise
// they are a background that the kernel has laid on purpose, and so is a constant fill. `insert`, and results that
// were computed from the tile itself, change part of a tile on purpose too.
#pragma once

#include "check/garbage/block_marks.h"

namespace tilepipe {

class StaleTails : public Observer {
 public:
  explicit StaleTails(BlockMarks& marks)
      : Observer(
            {Topic::Accesses, Topic::Operations, Topic::Shortcuts, Topic::PlainChecks, Topic::Plain, Topic::Leases}),
        marks_(marks) {}
  void start();

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void operation_ended(Exec& exec, bool completed) override;
  bool is_plain(const PlainOperation& operation) override;
  void plain_begins(const PlainOperation& operation) override;
  void used_leases(std::span<const LeasedAccess> accesses) override;

 private:
  // How far a write stands for all that the tile holds from then on.
  enum class Reach : uint8_t {
    // It changes some elements.
    None,
    // Through a slice or by SIMT threads. It replaces only what the same line has written there before.
    Part,
    Whole,
  };
  struct Write {
    std::vector<Span> spans;
    // The operation, and the line that stores: within a vector or SIMT function, these differ.
    const Site *call = nullptr, *store = nullptr;
    Reach reach = Reach::None;
  };
  // Tiles with the same address and size share one.
  struct Tile {
    // Its latest write, with no spans if that was a background or only a change, and the current one.
    Write contents, writing;
    bool was_read = false;
    // The operations that last read it, wrote it, and did more than update it, counted by `now_`.
    int64_t read_at = -1, written_at = -1, replaced_at = -1;
    // The tiles from which its data was made.
    std::vector<const Tile*> sources;
  };

  Tile& tile_of(int memory, int declaration);
  void finish_write(Exec& exec, bool completed, int memory, int declaration);
  // The tile's data no longer comes from what it did.
  void replace(Tile& tile) const;
  void spoil_rest(Exec& exec, int memory, int declaration);
  static Reach reach_of(Exec& exec, int declaration, const Tile& tile);
  static bool leaves_rest(const Write& earlier, const Write& later);
  bool has_been_overwritten(int memory, int declaration);
  bool is_computed_from(const Tile& tile) const;

  BlockMarks& marks_;
  // By declaration. The second half is for the second vector core.
  std::vector<Tile> tiles_;
  std::span<const int> twins_;
  int64_t now_ = 0;
  // Of the current operation: the memories and declarations that it writes, the tiles that it reads, and whether it
  // reads anything.
  std::vector<std::pair<int, int>> written_;
  std::vector<const Tile*> read_;
  bool has_read_ = false;
};

}  // namespace tilepipe
