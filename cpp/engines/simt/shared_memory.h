// UB and global memory as the threads of one launch see them.
//
// If observers want accesses, this tells them of each thread's, and gathers what each instruction touches into a few
// runs for the port. Those are told at the end and must find memory as it was, so plain writes are held back until then
// or until a fence.
#pragma once

#include <array>
#include <bitset>
#include <map>
#include <unordered_map>
#include <vector>

#include "engines/port.h"

namespace tilepipe::simt {

class ThreadBlock;
struct Thread;

// An element that lies within its memory.
struct Element {
  std::byte* data = nullptr;
  // Of the tile's memory or of the argument.
  std::byte* base = nullptr;
  int64_t index = 0;
  int32_t width = 0;
  int32_t memory = 0;
  int32_t declaration = 0;
  // False in global memory that nothing writes.
  bool may_change = true;
  // See MemoryAccess.
  bool replaces = false;
};

class SharedMemory {
 public:
  explicit SharedMemory(ThreadBlock& team);

  // Values are the element's bits, not extended.
  uint64_t load(Thread& thread, const Instruction& instruction, const Element& element);
  void store(Thread& thread, const Instruction& instruction, const Element& element, uint64_t bits);
  using Update = uint64_t (*)(uint64_t old, const Thread& thread, const Instruction& instruction);
  // Returns the old value.
  uint64_t update(Thread& thread, const Instruction& instruction, const Element& element, Update update);

  // Lets other cores see the writes so far. Returns whether any had been held back.
  bool publish();
  // Publishes, and tells the observers of the runs.
  void finish();
  // How many accesses have changed a value.
  uint64_t changes() const { return changes_; }

 private:
  // Memory is followed in granules, the width of the narrowest element in use.
  static constexpr int kPageGranules = 256;
  using Granules = std::bitset<kPageGranules>;

  // What one instruction touches through one declaration.
  struct Footprint {
    Event event;
    Element sample;
    Mode mode;
    std::vector<Span> spans;
    int64_t run_begin = 0, run_end = 0;

    void add(int64_t offset, int64_t length);
  };
  struct Part {
    const Instruction* instruction;
    int32_t declaration;
    Footprint* footprint;
    Granules granules;
  };
  struct Page {
    std::byte* start = nullptr;
    // Numbers its granules for ThreadAccess. Both are set only where memory may change.
    size_t first_granule = 0;
    std::vector<uint64_t> held_values;
    // The granules whose latest write is still in `held_values`, and whether the page is in `holding_`.
    Granules held;
    bool is_listed = false;
    std::vector<Part> parts;
  };
  struct Visit {
    Thread& thread;
    const Instruction& instruction;
    const Element& element;
    Mode mode;
  };

  Page& page_of(std::byte* data);
  size_t granule_in(const Page& page, const std::byte* data) const { return (data - page.start) >> shift_; }
  // Tells of and records the access to one granule, and returns its value.
  uint64_t visit(const Visit& access, int offset, uint64_t new_value);
  void tell(const Visit& access, int offset, size_t granule, uint64_t old_value, uint64_t new_value) const;
  void note_footprint(const Visit& access, Page& page, size_t granule);
  void write_back(Page& page, size_t granule) const;
  void report_footprint(Footprint& footprint);

  ThreadBlock& team_;
  const Port port_;
  const Audience& audience_;
  const bool follows_;
  // A granule has 2^shift_ bytes.
  const int shift_;
  size_t granules_ = 0;
  uint64_t changes_ = 0;
  std::unordered_map<uintptr_t, Page> pages_;
  // The pages used lately, by a hash of the address.
  std::array<Page*, 64> recent_{};
  std::vector<Page*> holding_;
  std::map<std::pair<const Instruction*, int32_t>, Footprint> footprints_;
};

}  // namespace tilepipe::simt
