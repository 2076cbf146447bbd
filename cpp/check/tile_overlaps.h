// Finds two live tiles whose addresses overlap by mistake. Order is not the problem: one simply overwrites the other.
//
// Views of one buffer, a buffer reused between phases and a tile assembled through smaller ones are all deliberate.
// This pattern is not: X is written, Y replaces that or part of it without having read it, and X is read again. If one
// lies wholly in the other, Y must also be read as Y, or it is only a way to write X.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "machine/block.h"

namespace tilepipe {

class TileOverlaps : public Observer {
 public:
  explicit TileOverlaps(Block& block)
      : Observer({Topic::Accesses, Topic::Shortcuts, Topic::Plain, Topic::Leases}), block_(block) {}
  // Returns whether any two tiles of the kernel share bytes. If none do, it has nothing to find.
  bool start();
  void accessed(Exec& exec, const MemoryAccess& access) override;
  void scattered(Exec& exec, const MemoryAccess& access) override;
  void plain_begins(const PlainOperation& operation) override;
  void used_leases(std::span<const LeasedAccess> accesses) override;

 private:
  struct Damage {
    int by;
    Event write;
    std::vector<Span> spans;
    // If tile `by` lies within the damaged one: whether it has been read under its own name.
    bool is_read_itself = false;
    std::optional<Event> read;
  };
  struct Tile {
    // Its latest write, or nothing if a view of it has replaced all of that.
    Event write;
    std::vector<Span> written;
    // The tiles through which that write has been read.
    std::vector<int> readers;
    // The lines that have read that write through this tile.
    std::vector<const Site*> read_at;
    std::optional<Damage> damage;
  };
  struct Extent {
    int64_t begin = 0, end = 0;
    // The tiles with which it shares bytes.
    std::optional<std::vector<int>> neighbours;

    bool is_same(const Extent& other) const { return begin == other.begin && end == other.end; }
    bool holds(const Extent& other) const { return begin <= other.begin && other.end <= end; }
  };

  const std::vector<int>& neighbours_of(int declaration);
  void note(int memory, int declaration, Mode mode, std::span<const Span> spans, const Event& event);
  Tile& state(int memory, int declaration);
  void read(int memory, int declaration, std::span<const Span> spans, const Event& event);
  void write(int memory, int declaration, std::span<const Span> spans, const Event& event);
  void judge(int declaration, Tile& tile);

  Block& block_;
  // The kernel that `extents_` is for, which is kept from block to block.
  std::weak_ptr<const Module> measured_;
  bool has_overlaps_ = false;
  // By declaration. The second half of `tiles_` is for the second vector core.
  std::vector<Extent> extents_;
  std::vector<Tile> tiles_;
  // Pairs of tiles of which one has been used as a view of the other.
  std::set<std::pair<int, int>> views_;
};

}  // namespace tilepipe
