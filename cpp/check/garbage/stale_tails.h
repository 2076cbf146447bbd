// Marks the bytes that a shorter write to a tile leaves over from the write before it.
//
// They are stale only if they have been read since they were written, so that they have served their step. Otherwise
// they are a background that the kernel has laid on purpose, and so is a constant fill. Writes through slices, `insert`
// and results in place change part of a tile on purpose too.
#pragma once

#include "check/garbage/block_marks.h"

namespace tilepipe {

class StaleTails : public Observer {
 public:
  explicit StaleTails(BlockMarks& marks) : Observer(Topic::Accesses), marks_(marks) {}
  void start();

  void accessed(Exec& exec, const MemoryAccess& access) override;
  void accesses_ended(Exec& exec, bool completed) override;

 private:
  struct Tile {
    // What its latest write gave it, unless that was a background or only a change.
    std::vector<Span> contents;
    const Site* writer = nullptr;
    bool was_read = false;
    // The operations that last read and wrote it, counted by `now_`, and what the current one has written.
    int64_t read_at = -1, written_at = -1;
    std::vector<Span> writing;
  };

  Tile& tile_of(int memory, int declaration);
  bool replaces_contents(Exec& exec, int declaration, const Tile& tile) const;
  bool has_been_overwritten(int memory, int declaration);
  void mark_rest(const Event& event, int memory, int declaration, const Tile& tile);

  BlockMarks& marks_;
  // By declaration. The second half is for the second vector core.
  std::vector<Tile> tiles_;
  int64_t now_ = 0;
  // Of the current operation: the memories and declarations that it writes, and whether it reads anything.
  std::vector<std::pair<int, int>> written_;
  bool has_read_ = false;
};

}  // namespace tilepipe
