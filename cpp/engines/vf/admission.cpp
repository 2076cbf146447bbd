// Checks one access of a vector function to UB: its bounds, its alignment, and whether the observers must hear of it.
#include <algorithm>
#include <functional>

#include "engines/vf/body.h"
#include "machine/block.h"

namespace tilepipe::vf {
namespace {

// Calls visit(byte, bits) for each byte of a bitmap that has bits of the range.
template <class Visit>
void for_each_mark(uint8_t* bitmap, int64_t address, int64_t bytes, Visit visit) {
  const int64_t end = address + bytes;
  for (int64_t first = address & ~int64_t{7}; first < end; first += 8) {
    const unsigned low = 0xFFU << std::max<int64_t>(address - first, 0);
    visit(bitmap[first / 8], low & 0xFFU >> std::max<int64_t>(first + 8 - end, 0));
  }
}

std::string tile_name(const Frame& frame, int64_t declaration) {
  return name_text(frame.owner->module().declarations[declaration]);
}

// A load that starts in its tile may run past the end, as the last one of a row often does.
void warn_of_leaving(Frame& frame, Touch touch, int64_t address, int64_t bytes) {
  const TilePointer& pointer = pointer_of(frame, touch);
  if (!touch.writes && address >= pointer.begin && address < pointer.end) return;
  const Event event = event_at(frame, *touch.instruction->site);
  frame.core->block->findings.report(Code::OutOfBounds, Severity::Warning, event, event, [&] {
    return Finding{
        .message = cat(touch.writes ? "this store writes" : "this load reads", " bytes ", address - pointer.begin, "..",
                       address - pointer.begin + bytes, " of ", tile_name(frame, pointer.declaration), ", which has ",
                       pointer.end - pointer.begin),
        .help = "the device reaches whatever lies beside the tile; correct the offset or the mask, or enlarge the tile",
        .places = {event.place()}};
  });
}

}  // namespace

void check_alignment(Frame& frame, Touch touch, int64_t address, int alignment) {
  if ((address & (alignment - 1)) == 0 || !frame.core->block->checks()) return;
  const TilePointer& pointer = pointer_of(frame, touch);
  if (pointer.end == 0) return;
  report_at(frame, touch.instruction, Severity::Error, Code::Misaligned,
            cat("this ", touch.writes ? "store" : "load", " needs an address that is a multiple of ", alignment,
                ", but starts at byte ", static_cast<int64_t>(static_cast<uint64_t>(address) - pointer.begin), " of ",
                tile_name(frame, pointer.declaration)),
            touch.writes ? "vf.store and vf.store_unalign start at any element"
                         : "vf.load and vf.load_unalign start at any element");
}

bool admit(Frame& frame, Touch touch, int64_t address, int64_t bytes, int alignment) {
  if (bytes == 0) return false;
  BodyFrame& body = body_of(frame);
  const TilePointer& pointer = pointer_of(frame, touch);
  const int64_t reach = bytes;
  if (address < pointer.begin || address > pointer.end - bytes) {
    if (pointer.end == 0)
      halt_at(frame, touch.instruction, Code::UndefinedName,
              "this tile has not been assigned on the path that led here");
    const int64_t size = info_of(Space::Vec).size;
    if (address < 0 || address > size - bytes) {
      const std::string what = address == kOverflowed
                                   ? " has an offset that leaves all memory"
                                   : cat(" touches ", bytes, " bytes at address ", address, " of UB, which has ", size);
      report_at(
          frame, touch.instruction, Severity::Error, Code::OutOfBounds,
          cat("this ", touch.writes ? "store" : "load", " through ", tile_name(frame, pointer.declaration), what));
      return false;
    }
    Port(*frame.owner).ub(address + bytes);
    if (frame.core->block->checks()) warn_of_leaving(frame, touch, address, bytes);
    // The lanes beyond the tile are padding, so what happens to the next tile does not concern them.
    if (!touch.writes && address >= pointer.begin && address < pointer.end) bytes = pointer.end - address;
  }
  if (body.trails == nullptr) return true;
  check_alignment(frame, touch, address, alignment);
  if (!touch.writes && std::any_of(body.flagged_units + address / kBlockBytes,
                                   body.flagged_units + (address + reach - 1) / kBlockBytes + 1, std::identity()))
    meet_flagged(frame, touch.instruction, address, reach);
  unsigned found = 0;
  for_each_mark(body.stored, address, bytes, [&](uint8_t& marks, unsigned bits) {
    found |= marks & bits;
    if (touch.writes) marks |= bits;
  });
  if (found != 0 && !touch.writes) meet_stores(frame, touch, address, bytes);
  extend_trail(frame, touch, address, shape_of(bytes));
  return true;
}

}  // namespace tilepipe::vf
