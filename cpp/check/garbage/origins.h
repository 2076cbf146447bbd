// Garbage is data that a kernel cannot rely on: undefined, or stale. Each byte of it carries a mark, which names the
// place where the garbage was born.
#pragma once

#include <vector>

#include "events/event.h"

namespace tilepipe {

// 0 for a sound byte. Otherwise twice the number of its origin, plus kComputed. Where marks meet the higher one wins,
// and undefined data has higher numbers than stale data.
using Mark = uint8_t;
// Arithmetic has been done on the data.
constexpr Mark kComputed = 1;
// Nothing has written the byte, and nothing has read it yet, so it has no origin.
constexpr Mark kFresh = 0xFE;
constexpr Mark kFirstUndefined = 2 * 48;

// Stale bytes are an earlier step's numbers. Unlike undefined ones they are no NaN, so a factor of zero removes them.
constexpr bool is_stale(Mark mark) { return mark != 0 && mark < kFirstUndefined; }
constexpr Mark computed(Mark mark) { return mark != 0 ? mark | kComputed : 0; }

struct Origin {
  enum class Kind : uint8_t {
    // Bytes of a tile or of a tensor that nothing has written.
    Unwritten,
    // The rest of a 32-byte block that a load has begun.
    Padding,
    // The inactive lanes of a register that had no value before.
    Unfilled,
    // The AR register before the launch has cleared it.
    Unset,
    // The inactive lanes of a store that ignores its mask.
    Unmasked,
    // An element to which a scatter gives several values.
    Collision,
    // Bytes that keep their values here, but that the device overwrites: a `tmp` tile, or init_output's buffer.
    Scratch,
    Staging,
    // Bytes beyond what the latest write to a tile made valid.
    Stale,
  };

  Kind kind = Kind::Unwritten;
  // Null if the garbage was born in an earlier launch.
  const Site* site = nullptr;
  int declaration = -1;
  Place place;
  std::string note, help;

  bool is_like(const Origin& other) const {
    return kind == other.kind && place.location == other.place.location && declaration == other.declaration;
  }
  Code code() const { return kind == Kind::Scratch || kind == Kind::Staging ? Code::NotPortable : Code::UndefinedData; }
  // "undefined data"
  std::string_view noun() const;
  // The finding for a use of its garbage.
  Finding finding(std::string message, Place use) const;
};

// The origins that one block knows.
class Origins {
 public:
  void clear();
  // The mark for garbage that `event` finds or leaves in a buffer. `detail` runs only for a new origin. It gives the
  // first element that is unwritten, or the line that wrote what is now stale.
  template <class Detail>
  Mark mark(Origin::Kind kind, const Module& module, const Event& event, int declaration, Detail detail) {
    Origin origin{kind, event.site, declaration, {event.location()}};
    if (const Mark known = find(origin)) return known;
    describe(origin, module, event, detail());
    return add(origin);
  }
  Mark mark(Origin::Kind kind, const Module& module, const Event& event, int declaration) {
    return mark(kind, module, event, declaration, [] { return std::string(); });
  }
  Mark add(const Origin& origin);
  // Past the room in a mark, origins share one that names no place.
  const Origin& operator[](Mark mark) const;

 private:
  // 0 if there is none like it.
  Mark find(const Origin& origin) const;
  static void describe(Origin& origin, const Module& module, const Event& event, const std::string& detail);

  std::vector<Origin> stale_, undefined_;
};

}  // namespace tilepipe
