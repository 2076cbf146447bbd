#include "inspect/history/wiring.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <tuple>
#include <utility>

#include "inspect/history/structure.h"

namespace tilepipe::inspect {
namespace {

using vf::Mask;
using enum Link::Kind;

constexpr int64_t kUbBytes = info_of(Space::Vec).size;
constexpr int64_t kHeldBytes = sizeof(vf::Stream::bytes);

int64_t bytes_in(Kind kind) {
  return kind == Kind::Register ? kRegisterBytes : (kind == Kind::Mask ? sizeof(Mask::bits) : sizeof(Slot));
}

// Makes a mask's other forms agree with its bits.
void complete(Mask& mask) { vf::set_mask(mask, {mask.bits[0], mask.bits[1], mask.bits[2], mask.bits[3]}); }

// Joins pieces that are adjacent or evenly spaced.
std::vector<Wire> bundled(std::vector<Wire> wires) {
  auto order = [](const Wire& each) {
    return std::tuple(each.to.value, each.from.value, each.kind, each.to.first, each.from.first);
  };
  if (!std::ranges::is_sorted(wires, {}, order)) std::ranges::sort(wires, {}, order);
  auto is_same = [&](const Wire& a, const Wire& b) { return order(a) == order(b); };
  wires.erase(std::unique(wires.begin(), wires.end(), is_same), wires.end());
  std::vector<Wire> bundles;
  for (const Wire& wire : wires) {
    if (!bundles.empty()) {
      Wire& last = bundles.back();
      const int64_t to_step = last.count > 1 ? last.to.step : wire.to.first - last.to.first;
      const int64_t from_step = last.count > 1 ? last.from.step : wire.from.first - last.from.first;
      auto continues = [&](const Wire::End& old, const Wire::End& fresh, int64_t step) {
        return old.value == fresh.value && old.length == fresh.length && step >= 0 &&
               fresh.first == old.first + last.count * step;
      };
      if (last.kind == wire.kind && continues(last.to, wire.to, to_step) &&
          continues(last.from, wire.from, from_step)) {
        last.to.step = to_step;
        last.from.step = from_step;
        ++last.count;
        continue;
      }
    }
    bundles.push_back(wire);
  }
  return bundles;
}

}  // namespace

void Wiring::start_call(const vf::Body& body) {
  start(body);
  ub_.resize(kUbBytes);
  held_.resize(kHeldBytes);
  frame.ub = ub_.data();
}

void Wiring::save_instruction(const vf::Body& body, const Instruction& instruction) {
  save(body, instruction);
  streams_.clear();
  if (stream() < 0) return;
  // The one that the instruction names, as it is now.
  Slot id = 0;
  std::memcpy(&id, &saved(stream()), sizeof id);
  const auto own = std::ranges::find(body.streams, id, &vf::Stream::id);
  streams_.push_back(own != body.streams.end() ? *own : vf::Stream{id});
}

int Wiring::last_of(Kind wanted, bool must_steer) const {
  for (int index = count(); index-- > results();) {
    if (kind(index) == wanted && (!must_steer || steers(index))) return index;
  }
  return -1;
}

bool Wiring::is_data(int index) const { return is_wide(kind(index)) && !steers(index); }

bool Wiring::is_lanewise() const {
  const Op& op = *site().op;
  return op.def->flow == Flow::Lanewise || op.def->flow == Flow::ToBits || op.has(Trait::KeepsLanes);
}

bool Wiring::only_moves() const { return site().op->def->flow == Flow::Copy || vf::is_access(*site().op); }

void Wiring::choose_pieces(std::span<const Span> touched) {
  sources_.clear();
  targets_.clear();
  for (int index = 0; index < count(); ++index) {
    if (index < results() || is_data(index))
      (index < results() ? targets_ : sources_).push_back({index, 0, bytes_in(kind(index))});
  }
  if (!vf::is_access(*site().op)) return;
  const bool stores = vf::is_store(*site().op);
  const auto& tile = reinterpret_cast<const vf::TilePointer&>(saved(results() + vf::kPointer));
  for (const Span& span : touched) {
    for (int64_t run = 0, first = span.offset; run < span.count; ++run, first += span.stride) {
      // A load tells only of the part within its tile.
      const bool may_go_on = !stores && first + span.length == tile.end && indices() < 0;
      const int64_t end = std::min(first + span.length + (may_go_on ? 2 * kRegisterBytes : 0), kUbBytes);
      (stores ? targets_ : sources_).push_back({kUbEnd, first * 8, end - first});
    }
  }
  if (!stores || stream() < 0) return;
  sources_.push_back({kStreamEnd, 0, kHeldBytes});
  targets_.push_back({kStreamEnd, 0, kHeldBytes});
}

uint8_t* Wiring::bytes_of_piece(const Piece& piece, bool is_source) {
  if (piece.value == kUbEnd) return ub_.data() + piece.first / 8;
  if (piece.value == kStreamEnd) return is_source ? held_.data() : frame.streams[0].bytes.data();
  return scratch(piece.value).bytes;
}

template <class Fill>
const std::vector<uint8_t>& Wiring::rehearse(const Mask* active, Fill fill) {
  for (int index = results(); index < count(); ++index)
    std::memcpy(&scratch(index), &saved(index), slot_count(kind(index)) * sizeof(Slot));
  if (active != nullptr) vf::mask_in(scratch(mask())) = *active;
  for (const Piece& piece : targets_) {
    if (piece.value == kUbEnd) std::memset(bytes_of_piece(piece, false), 0, piece.bytes);
  }
  for (size_t number = 0; number < sources_.size(); ++number) {
    const Piece& piece = sources_[number];
    fill(number, bytes_of_piece(piece, true));
    if (piece.value < count() && kind(piece.value) == Kind::Mask) complete(vf::mask_in(scratch(piece.value)));
  }
  frame.streams = streams_;
  for (vf::Stream& stream : frame.streams) std::ranges::copy(held_, stream.bytes.begin());
  run();
  for (vf::Stream& stream : frame.streams) std::fill(stream.bytes.begin() + stream.held, stream.bytes.end(), 0);
  outcome_.clear();
  for (const Piece& piece : targets_) {
    const uint8_t* bytes = bytes_of_piece(piece, false);
    outcome_.insert(outcome_.end(), bytes, bytes + piece.bytes);
  }
  return outcome_;
}

void Wiring::wire_lanes(bool with_masks) {
  const Mask& active = vf::mask_in(saved(mask()));
  // Logic on masks goes bit by bit.
  const bool is_on_bits = kind(results()) == Kind::Mask;
  const int64_t width = is_on_bits ? 1 : bytes_of(dtype(0));
  auto lane_of = [&](int index, int64_t byte) {
    return kind(index) == Kind::Mask ? Wire::End{index, byte, 1} : Wire::End{index, byte * 8, width * 8};
  };
  for (int result = 0; result < results(); ++result) {
    for (int index = results(); index < count(); ++index) {
      if (!is_wide(kind(index)) || (index == mask() && !with_masks)) continue;
      for (int byte = 0; byte < kRegisterBytes; byte += static_cast<int>(width)) {
        if (index == mask() || vf::has_bit(active, byte))
          wires_.push_back({lane_of(result, byte), lane_of(index, byte), index == mask() ? Steers : Whole});
      }
    }
  }
}

void Wiring::wire_all() {
  for (const Piece& target : targets_) {
    for (const Piece& source : sources_)
      wires_.push_back({{target.value, 0, target.bytes * 8}, {source.value, 0, source.bytes * 8}, Whole});
  }
}

// Each byte of the sources has a number from 1 on, or each bit if a mask is moved. A rehearsal moves one digit of all.
void Wiring::wire_by_numbers() {
  auto is_mask = [&](const Piece& piece) { return piece.value < count() && kind(piece.value) == Kind::Mask; };
  const int unit = std::ranges::any_of(sources_, is_mask) || std::ranges::any_of(targets_, is_mask) ? 1 : 8;
  std::vector<int64_t> first_numbers{1};
  for (const Piece& piece : sources_) first_numbers.push_back(first_numbers.back() + piece.bytes * 8 / unit);
  std::vector<uint32_t> numbers;
  // With a digit to spare, so that bytes with every bit set are no number.
  for (int shift = 0; first_numbers.back() >> shift != 0 || shift < 16; shift += unit) {
    const std::vector<uint8_t>& digits = rehearse(nullptr, [&](size_t source, uint8_t* bytes) {
      const auto first = static_cast<uint32_t>(first_numbers[source]);
      const auto size = static_cast<uint32_t>(sources_[source].bytes);
      for (uint32_t byte = 0; unit == 8 && byte < size; ++byte) bytes[byte] = (first + byte) >> shift;
      if (unit == 1) std::memset(bytes, 0, size);
      for (uint32_t bit = 0; unit == 1 && bit < size * 8; ++bit)
        bytes[bit / 8] |= ((first + bit) >> shift & 1) << bit % 8;
    });
    numbers.resize(digits.size() * 8 / unit);
    for (size_t i = 0; i < numbers.size(); ++i)
      numbers[i] |= (unit == 8 ? digits[i] : digits[i / 8] >> i % 8 & 1U) << shift;
  }
  const uint32_t* next = numbers.data();
  for (const Piece& target : targets_) {
    const int64_t size = target.bytes * 8 / unit;
    for (int64_t i = 0, length = 1; i < size; i += length) {
      length = 1;
      if (next[i] == 0 || next[i] >= first_numbers.back()) continue;
      const size_t source = std::ranges::upper_bound(first_numbers, next[i]) - first_numbers.begin() - 1;
      while (i + length < size && next[i + length] == next[i] + length && next[i + length] < first_numbers[source + 1])
        ++length;
      wires_.push_back(
          {{target.value, target.first + i * unit, length * unit},
           {sources_[source].value, sources_[source].first + (next[i] - first_numbers[source]) * unit, length * unit},
           BitForBit});
    }
    next += size;
  }
}

void Wiring::wire_differences(const std::vector<uint8_t>& before, const std::vector<uint8_t>& after,
                              const Wire::End& from, Link::Kind wire_kind) {
  if (before == after) return;
  int64_t start = 0;
  for (const Piece& target : targets_) {
    const bool is_value = target.value < count();
    const bool is_mask = is_value && kind(target.value) == Kind::Mask;
    const int64_t width = is_value && !is_mask ? bytes_of(dtype(target.value)) : 1;
    for (int64_t byte = 0; byte < target.bytes; ++byte) {
      const unsigned changed = before[start + byte] ^ after[start + byte];
      if (changed != 0 && !is_mask)
        wires_.push_back({{target.value, target.first + byte / width * width * 8, width * 8}, from, wire_kind});
      for (unsigned bits = is_mask ? changed : 0; bits != 0; bits &= bits - 1)
        wires_.push_back({{target.value, byte * 8 + std::countr_zero(bits), 1}, from, wire_kind});
    }
    start += target.bytes;
  }
}

// A sum shows a change among zeros, and a minimum or a maximum among numbers of middling size.
void Wiring::wire_by_changes() {
  for (const uint8_t usual : {vf::kFillings[0], vf::kFillings[1]}) {
    const std::vector<uint8_t> before =
        rehearse(nullptr, [&](size_t source, uint8_t* bytes) { std::memset(bytes, usual, sources_[source].bytes); });
    for (size_t changed = 0; changed < sources_.size(); ++changed) {
      const Piece& piece = sources_[changed];
      const int64_t length = kind(piece.value) == Kind::Mask ? 1 : bytes_of(dtype(piece.value)) * 8;
      for (int64_t first = 0; first < piece.bytes * 8; first += length) {
        for (const uint8_t other : vf::kFillings) {
          const std::vector<uint8_t>& after = rehearse(nullptr, [&](size_t source, uint8_t* bytes) {
            std::memset(bytes, usual, sources_[source].bytes);
            if (source == changed && length == 1) bytes[first / 8] ^= 1U << first % 8;
            if (source == changed) std::memset(bytes + first / 8, other, length / 8);
          });
          wire_differences(before, after, {piece.value, first, length}, Whole);
          if (length == 1) break;
        }
      }
    }
  }
}

// Each lane of a gather or a scatter has the index in the same lane, or one for each 32 bytes.
void Wiring::wire_indices() {
  const Op& op = *site().op;
  const int64_t width = bytes_of(dtype(indices())) * 8;
  const int64_t pitch = op.has(Trait::IndexesBlocks) ? vf::kBlockBytes * 8 : std::max(width, bytes_of(dtype(0)) * 8);
  auto index_of = [&](int64_t bit) { return Wire::End{indices(), bit / pitch * width, width}; };
  for (const Wire& wire : std::vector(wires_)) {
    for (int64_t done = 0; done < wire.to.length; done += pitch) {
      const int64_t lane = (results() > 0 ? wire.to.first : wire.from.first) + done;
      wires_.push_back(
          {{wire.to.value, wire.to.first + done, std::min(pitch, wire.to.length - done)}, index_of(lane), Steers});
    }
  }
}

// The targets of a store become all that it would write under a full mask.
void Wiring::widen_to_all_lanes() {
  const auto& tile = reinterpret_cast<const vf::TilePointer&>(saved(vf::kPointer));
  Mask full;
  vf::set_mask(full, {~uint64_t{0}, ~uint64_t{0}, ~uint64_t{0}, ~uint64_t{0}});
  targets_ = {{kUbEnd, tile.begin * 8, tile.end - tile.begin}};
  const std::vector<uint8_t>& written =
      rehearse(&full, [&](size_t source, uint8_t* bytes) { std::memset(bytes, 1, sources_[source].bytes); });
  targets_.clear();
  for (auto first = std::ranges::find(written, 1); first != written.end();) {
    const auto last = std::find(first, written.end(), 0);
    targets_.push_back({kUbEnd, (tile.begin + (first - written.begin())) * 8, last - first});
    first = std::find(last, written.end(), 1);
  }
}

// Each bit is set alone, and cleared alone, which shows what it governs under any mask.
void Wiring::wire_mask() {
  const Op& op = *site().op;
  const bool is_access = vf::is_access(op);
  // Where a squeeze puts a lane depends on many bits together.
  if (!is_access && (!op.has(Trait::Pure) || op.def->flow == Flow::Custom)) {
    for (const Piece& target : targets_)
      wires_.push_back({{target.value, 0, target.bytes * 8}, {mask(), 0, kRegisterBytes}, Steers});
    return;
  }
  if (is_access && vf::is_store(op)) widen_to_all_lanes();
  if (is_access && !vf::is_store(op)) std::ranges::fill(ub_, vf::kFillings[3]);
  auto fill = [&](size_t source, uint8_t* bytes) {
    const bool is_mask = sources_[source].value < count() && kind(sources_[source].value) == Kind::Mask;
    std::memset(bytes, is_mask ? (source == 0 ? 0xFF : 0) : vf::kFillings[3 - source % 2], sources_[source].bytes);
  };
  for (const uint64_t usual : {uint64_t{0}, ~uint64_t{0}}) {
    Mask active;
    vf::set_mask(active, {usual, usual, usual, usual});
    const std::vector<uint8_t> before = rehearse(&active, fill);
    for (int bit = 0; bit < kRegisterBytes; ++bit) {
      vf::set_mask(active, {usual, usual, usual, usual});
      active.bits[bit / 64] ^= uint64_t{1} << bit % 64;
      complete(active);
      wire_differences(before, rehearse(&active, fill), {mask(), bit, 1}, Steers);
    }
  }
}

std::string Wiring::key() const {
  std::string text = std::to_string(std::bit_cast<uintptr_t>(&site()));
  for (int index = results(); index < count(); ++index) {
    if (!is_data(index)) text.append(reinterpret_cast<const char*>(&saved(index)), bytes_in(kind(index)));
  }
  return text;
}

std::vector<Wire> Wiring::find(std::span<const Span> touched, bool with_masks) {
  // Masks that come from data are all different.
  constexpr size_t kMostKnown = 4096;
  wires_.clear();
  if (is_lanewise()) {
    wire_lanes(with_masks);
    return bundled(std::move(wires_));
  }
  const bool is_access = vf::is_access(*site().op);
  choose_pieces(touched);
  if (known_.size() > kMostKnown) known_.clear();
  const auto [known, is_new] = known_.try_emplace(is_access ? std::string() : key());
  if (is_new || is_access) {
    if (site().op->def->flow == Flow::Custom) {
      wire_all();
    } else if (!sources_.empty()) {
      only_moves() ? wire_by_numbers() : wire_by_changes();
    }
    if (indices() >= 0) wire_indices();
    known->second = bundled(std::exchange(wires_, {}));
  }
  std::vector<Wire> found = known->second;
  // The mask of a scatter is a decision instead.
  if (!with_masks || mask() < 0 || (results() == 0 && indices() >= 0)) return found;
  const auto [masks, is_new_mask] = known_masks_.try_emplace(&site());
  if (is_new_mask || is_access) {
    wire_mask();
    masks->second = bundled(std::move(wires_));
  }
  found.insert(found.end(), masks->second.begin(), masks->second.end());
  return found;
}

}  // namespace tilepipe::inspect
