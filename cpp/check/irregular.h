// Accesses of one site that follow no pattern, kept in little memory. A series stands for them until something meets
// their bytes, which in a correct kernel is rare. Only then are they unfolded into the series that they would have
// been.
#pragma once

#include <functional>
#include <vector>

#include "check/access.h"

namespace tilepipe {

class Irregular {
 public:
  virtual ~Irregular() = default;

  // `whole` is the series that stands for them.
  virtual void unfold(const Series& whole, const std::function<void(Series&&)>& take) const = 0;
  // False only if no access after tick `known` shares a byte with `span`.
  virtual bool may_meet(const Series& whole, Tick known, const Span& span) const = 0;
  // Appends the granules that hold their bytes.
  virtual void append_words(const Series& whole, int shift, std::vector<GranuleWord>& words) const;
  // Whether they are what one call of a body has touched.
  virtual bool is_scatter() const { return false; }

  // The bytes are whole granules of this shift.
  int shift = 0;
};

// The same for any series.
void append_words(const Series& series, int shift, std::vector<GranuleWord>& words);
// The widest granules, up to a page, of which the series is made.
int shift_of(const Series& series);

// What one instruction of a body has touched in one call. `access` has the hull of `bytes`, in the memory at `data`.
// Unless that is null, the values there are kept, for the fingerprints.
Series scattered_series(Access access, std::shared_ptr<const Scatter> bytes, const std::byte* data);

// Drops those of a log's scattered series of which later ones have touched every byte again.
void drop_covered_scatters(std::vector<Series>& log);

// Series that are alike but for their numbers. Each is stored as the numbers that did not go on as they had before.
class PackedSeries : public Irregular {
 public:
  // It bounds the time for finding one of them.
  static constexpr int kMaxCount = 256;

  explicit PackedSeries(const Series& first);
  // Returns false if it is full, or if `next` is not like `first`.
  bool append(const Series& first, const Series& next);
  // Uses up this object.
  Series close(const Series& first) &&;

  void unfold(const Series& whole, const std::function<void(Series&&)>& take) const override;
  bool may_meet(const Series& whole, Tick known, const Span& span) const override;

 private:
  // The latest numbers, and how they changed last.
  struct Trend {
    Series::Numbers numbers{}, steps{};
  };

  Span shape_;
  int count_ = 0;
  int64_t begin_ = INT64_MAX, end_ = 0;
  Tick last_tick_ = 0;
  std::vector<uint8_t> bytes_;
  // Only while it grows.
  std::unique_ptr<Trend> trend_ = std::make_unique<Trend>();
};

// Unfolds the irregular series among the accesses of blocks to one buffer, and drops those parts of them that can
// conflict with no other block. Each block's accesses must lie together.
void unfold_contested(std::vector<Series>& accesses);

}  // namespace tilepipe
