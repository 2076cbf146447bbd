#include "check/garbage/origins.h"

#include <algorithm>

#include "ir/geometry.h"

namespace tilepipe {
namespace {

constexpr Mark kFirstStale = 2;
// The last mark of each range is for the origins beyond these.
constexpr size_t kMaxStale = (kFirstUndefined - kFirstStale) / 2 - 1,
                 kMaxUndefined = (kFresh - kFirstUndefined) / 2 - 1;

}  // namespace

std::string_view Origin::noun() const {
  if (code() == Code::NotPortable) return "data that the device overwrites";
  return kind == Kind::Stale ? "stale data" : "undefined data";
}

Finding Origin::finding(std::string message, Place use) const {
  Finding finding{.code = code(), .message = std::move(message), .help = help, .places = {std::move(use)}};
  if (!place.location) return finding;
  if (place.location != finding.places[0].location) finding.places.push_back(place);
  finding.notes.push_back(site != nullptr ? note : "in an earlier launch, " + note);
  return finding;
}

void Origins::clear() {
  stale_.clear();
  undefined_.clear();
}

Mark Origins::find(const Origin& origin) const {
  const bool is_old = origin.kind == Origin::Kind::Stale;
  const std::vector<Origin>& known = is_old ? stale_ : undefined_;
  const auto found = std::ranges::find_if(known, [&](const Origin& each) { return each.is_like(origin); });
  if (found == known.end() && known.size() < (is_old ? kMaxStale : kMaxUndefined)) return 0;
  return static_cast<Mark>((is_old ? kFirstStale : kFirstUndefined) + 2 * (found - known.begin()));
}

Mark Origins::add(const Origin& origin) {
  if (find(origin) == 0) (origin.kind == Origin::Kind::Stale ? stale_ : undefined_).push_back(origin);
  return find(origin);
}

const Origin& Origins::operator[](Mark mark) const {
  static const Origin kOtherStale{Origin::Kind::Stale}, kOtherUndefined;
  const std::vector<Origin>& known = is_stale(mark) ? stale_ : undefined_;
  const size_t number = (mark - (is_stale(mark) ? kFirstStale : kFirstUndefined)) / 2;
  if (number < known.size()) return known[number];
  return is_stale(mark) ? kOtherStale : kOtherUndefined;
}

namespace {

std::string stale_help(const std::string& buffer, Space space) {
  constexpr std::string_view kNarrow = "give the operations that read it and their results the same valid shape";
  // Nothing fills the cube's own buffers.
  if (space != Space::Vec && space != Space::Mat) return std::string(kNarrow);
  return cat("fill ", buffer, " before its valid shape is narrowed, with pl.expands",
             space == Space::Mat ? " and then pl.system.bar_mte2()" : "", ", or ", kNarrow);
}

}  // namespace

void Origins::describe(Origin& origin, const Module& module, const Event& event, const std::string& detail) {
  origin.place = event.place("source");
  const std::string line = line_text(event.location());
  const std::string buffer = origin.declaration < 0 ? "" : name_text(module.declarations[origin.declaration]);
  const std::string fill_it =
      cat("write all of ", buffer, " that is used, or set valid shapes that leave the rest out");
  auto say = [&](std::string note, std::string help) {
    origin.note = std::move(note);
    origin.help = std::move(help);
    if (origin.declaration < 0 || (origin.kind != Origin::Kind::Unwritten && origin.kind != Origin::Kind::Stale))
      return;
    const Declaration& tile = module.declarations[origin.declaration];
    // A matmul packs its result in either dialect.
    if (tile.type.tile.is_compact_by_default() && tile.type.tile.space != Space::Acc)
      origin.help += cat(". Also, ", default_compact_text(tile));
  };
  switch (origin.kind) {
    case Origin::Kind::Unwritten:
      if (origin.declaration < module.parameter_count) {
        return say(
            cat(line, " reads bytes of ", buffer, " that nothing has written since torch allocated them", detail),
            cat("write all of ", buffer, " before it is read, read less of it, or allocate it with torch.zeros"));
      }
      return say(cat(line, " reads bytes of ", buffer, " that nothing has written", detail), fill_it);
    case Origin::Kind::Padding:
      return say(cat(line, " leaves bytes of ", buffer, " with values that the device does not promise"), fill_it);
    case Origin::Kind::Unfilled:
      return say(cat(line, " keeps the inactive lanes of a register that has no value yet"),
                 "give the name a value first, as with vf.full, or use the same mask wherever the register is read");
    case Origin::Kind::Unset:
      return say(cat(line, " reads the AR register, which holds what an earlier kernel left in it"),
                 "call vf.clear_spr() before the first vf.squeeze");
    case Origin::Kind::Unmasked:
      return say(cat(line, " stores its inactive lanes too, as the device ignores the mask of StoreDist.INTLV"),
                 "use vf.interleave, and store its two results with their own masks");
    case Origin::Kind::Collision:
      return say(cat(line, " scatters different values to one element, and the device keeps any one of them"),
                 "make the indices of the active lanes differ");
    case Origin::Kind::Scratch:
      return say(cat(line, " takes ", buffer, " as `tmp`, which the device may overwrite"),
                 "give `tmp` a tile that holds nothing still needed and is not the result");
    case Origin::Kind::Staging:
      return say(cat("`init_output` at ", line, " fills the start of UB, up to 8 KiB, and stores from there"),
                 "call `init_output` before any tile there is written, or place the tiles that must survive it from "
                 "address 0x2000 on");
    case Origin::Kind::Stale:
      return say(
          cat(line, " writes only part of ", buffer, ", and the rest still holds what ", detail, " wrote before"),
          stale_help(buffer,
                     origin.declaration < 0 ? Space::Vec : module.declarations[origin.declaration].type.tile.space));
  }
}

}  // namespace tilepipe
