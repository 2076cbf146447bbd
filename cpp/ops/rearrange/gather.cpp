// Moves elements between tiles by index, by byte offset or by a pattern of columns.
#include <algorithm>

#include "ir/portability.h"
#include "layout/runs.h"
#include "layout/transfer.h"
#include "ops/rearrange/common.h"
#include "support/integers.h"

namespace tilepipe::rearrange {
namespace {

using namespace param;

enum : uint8_t { kOut, kSrc, kIndex, kCounts, kTmp, kCompare, kOffset };
enum : uint8_t { kThreshold = kIndex, kPattern = kIndex };

constexpr DTypeSet kIndices{DType::Int16, DType::UInt16, DType::Int32, DType::UInt32};
constexpr DTypeSet kComparable = kIndices | DType::FP16 | DType::FP32;
constexpr int64_t kBlockBytes = 32;
// Values of `cmp_mode`.
constexpr int64_t kEqual = 0;
constexpr int64_t kGreater = 4;

thread_local AlignedBuffer stage_buffer;
thread_local std::vector<int32_t> places;
thread_local std::vector<uint8_t> marks;

// Fills `places` from an index tile, row by row. The hardware takes indices as unsigned.
void read_places(Exec& exec, const Matrix& indices, int64_t offset, int64_t limit, int target, std::string_view unit) {
  exec.decide_by(indices, "an address");
  places.resize(indices.rows * indices.cols);
  const bool is_short = bits_of(indices.dtype) == 16;
  for (int64_t r = 0; r < indices.rows; ++r) {
    const std::byte* row = indices.at(r, 0);
    for (int64_t c = 0; c < indices.cols; ++c) {
      const int64_t place = saturating_add(is_short ? element<uint16_t>(row, c) : element<uint32_t>(row, c), offset);
      if (place < 0 || place >= limit) {
        exec.fault(Code::OutOfBounds,
                   cat("`", exec.op().short_name(), "` finds ", static_cast<int64_t>(indices.get(r, c)), " at [", r,
                       ", ", c, "] of ", exec.name(kIndex), offset != 0 ? cat(" and adds ", offset) : "", ", but ",
                       exec.name(target), " has ", limit, " ", unit));
      }
      places[r * indices.cols + c] = static_cast<int32_t>(place);
    }
  }
}

struct Taken {
  const std::byte* data;
  bool is_followed;
};

// Reads the marked elements of `flat` and no others, since another pipe may be writing the rest.
Taken read_marked(Exec& exec, const Matrix& flat) {
  thread_local std::vector<Span> spans;
  spans.clear();
  for (auto first = std::ranges::find(marks, 1); first != marks.end();) {
    const auto last = std::find(first, marks.end(), 0);
    append_run(spans, first - marks.begin(), last - first);
    first = std::find(last, marks.end(), 1);
  }
  Matrix whole = flat;
  for (const Span& span : spans) whole.data = exec.read(part_of(flat, span)).data;
  auto is_followed = [&](const Span& span) { return exec.is_followed(part_of(flat, span)); };
  return {whole.at(0, 0), std::ranges::any_of(spans, is_followed)};
}

// Element `from` of `src` becomes element `to` of `dst`, each counted row by row.
void carry_element(Exec& exec, const Matrix& dst, int64_t to, const Matrix& src, int64_t from) {
  auto one = [](const Matrix& matrix, int64_t i) { return matrix.window(i / matrix.cols, i % matrix.cols, 1, 1); };
  exec.carry(one(dst, to), one(src, from), Flow::Copy);
}

bool compares(const Op& op) { return !op.args[kCounts].is_none() && !op.args[kTmp].is_none(); }

void verify_gather(Call& call) {
  for (const int index : {kOut, kSrc}) call.require_layout(index, Layout::ND);
  const int64_t mode = call[kCompare].known_integer().value_or(kEqual);
  if (compares(call.op)) {
    call.require_dtype(kOut, {DType::Int32, DType::UInt32});
    call.require_dtype(kCounts, {DType::Int32, DType::UInt32});
    call.require_dtype(kSrc, kComparable);
    require_same_width(call, kSrc, kThreshold);
    for (const int index : {kIndex, kCounts}) call.require_layout(index, {Layout::ND, Layout::DN});
    if (mode != kEqual && mode != kGreater)
      call.fail(Code::InvalidArgument, cat("needs `cmp_mode` to be 0 (equal) or 4 (greater), not ", mode));
    return;
  }
  call.require_layout(kIndex, Layout::ND);
  call.require_same_dtype(kOut, kSrc);
  call.require_dtype(kIndex, kLongs.has(call[kSrc].dtype()) ? DTypeSet{DType::Int32, DType::UInt32} : kIndices);
  if (mode != kEqual) {
    call.fail(Code::InvalidArgument, "by index takes no `cmp_mode`",
              "to compare, call gather(out, src, k_value, cdst, tmp, cmp_mode=...)");
  }
}

void gather_by_index(Exec& exec) {
  const Shape2 extent = exec.tile(kOut).valid;
  const Matrix indices = access_covered(exec, kIndex, extent);
  if (indices.empty()) return;
  const Matrix flat = flat_storage(exec, kSrc);
  read_places(exec, indices, exec.integer(kOffset), flat.cols, kSrc, "elements");
  marks.assign(flat.cols, 0);
  for (const int32_t place : places) marks[place] = 1;
  const Taken source = read_marked(exec, flat);
  const Matrix out = exec.access(kOut);
  const Matrix stage = scratch_matrix(stage_buffer, out.dtype, out.rows, out.cols);
  with_width(bytes_of(out.dtype), [&]<class T>(T /*tag*/) {
    std::ranges::transform(places, reinterpret_cast<T*>(stage.data),
                           [source](int32_t place) { return element<T>(source.data, place); });
  });
  for (int64_t i = 0; source.is_followed && i < std::ssize(places); ++i) carry_element(exec, out, i, flat, places[i]);
  exec.depend(out, indices, Flow::Lanewise);
  copy(out, stage);
}

// One element for each of `rows`, from a tile that holds them in its first row or in its first column.
Matrix per_row(Exec& exec, int param, int64_t rows) {
  if (exec[param].tile().shape.rows == 1) return exec.access(param, {1, rows}).transposed();
  return exec.access(param, {rows, 1});
}

void gather_by_comparison(Exec& exec) {
  const Matrix src = exec.access(kSrc);
  const Matrix thresholds = per_row(exec, kThreshold, src.rows);
  const Shape2 room = room_of(exec, kOut);
  const bool wants_equal = exec.integer(kCompare) == kEqual;
  std::vector<int64_t> found;
  places.clear();
  for (int64_t r = 0; r < src.rows; ++r) {
    const double threshold = to_double(extend(thresholds.get(r, 0), src.dtype), src.dtype);
    found.push_back(0);
    for (int64_t c = 0; c < src.cols; ++c) {
      const double value = to_double(src.get(r, c), src.dtype);
      if (!(wants_equal ? value == threshold : value > threshold)) continue;
      places.push_back(static_cast<int32_t>(exec.bits(kOffset) + r * src.cols + c));
      ++found[r];
    }
    if (found[r] > (r < room.rows ? room.cols : 0)) {
      exec.fault(Code::OutOfBounds, cat("`gather` finds ", found[r], " matches in row ", r, ", but ", exec.name(kOut),
                                        " has room for ", room.text()));
    }
  }
  const Matrix counts = per_row(exec, kCounts, src.rows);
  std::vector<Matrix> rows;
  rows.reserve(src.rows);
  for (int64_t r = 0; r < src.rows; ++r) rows.push_back(exec.write(exec.matrix(kOut).window(r, 0, 1, found[r])));
  auto place = places.begin();
  for (int64_t r = 0; r < src.rows; ++r) {
    for (int64_t c = 0; c < found[r]; ++c) rows[r].set(0, c, *place++);
    for (const Matrix& result : {rows[r], counts.window(r, 0, 1, 1)}) {
      taint(exec, result, src.window(r, 0, 1, src.cols));
      taint(exec, result, thresholds.window(r, 0, 1, 1));
    }
    counts.set(r, 0, bytes_of(DType::UInt32, found[r]));
  }
  for (int64_t r = 0; r < std::min(src.rows, room.rows); ++r) {
    const Matrix room_for_matches = exec.matrix(kOut).window(r, 0, 1, std::min(src.cols, room.cols));
    for (const Matrix& source : {src, thresholds})
      exec.depend(room_for_matches, source.window(r, 0, 1, source.cols), Flow::Custom);
  }
}

void run_gather(Exec& exec) {
  overwrite_mask(exec);
  (compares(exec.op()) ? gather_by_comparison : gather_by_index)(exec);
}

void verify_gatherb(Call& call) {
  require_row_major(call);
  call.require_same_dtype(kOut, kSrc);
}

void run_gatherb(Exec& exec) {
  overwrite_mask(exec);
  const Shape2 extent = exec.tile(kOut).valid;
  const int64_t width = bytes_of(exec[kOut].dtype());
  const int64_t row_bytes = extent.cols * width;
  const Matrix offsets = access_covered(exec, kIndex, {extent.rows, ceil_div(row_bytes, kBlockBytes)});
  if (offsets.empty()) return;
  const Matrix flat = flat_storage(exec, kSrc);
  read_places(exec, offsets, 0, flat.cols * width, kSrc, "bytes");
  auto length_of = [&](int64_t block) { return std::min(kBlockBytes, row_bytes - block % offsets.cols * kBlockBytes); };
  marks.assign(flat.cols, 0);
  for (int64_t block = 0; block < std::ssize(places); ++block) {
    const int64_t place = places[block];
    if (place % kBlockBytes != 0)
      exec.fault(Code::Misaligned, cat("`gatherb` needs offsets that are multiples of 32, not ", place));
    if (place + length_of(block) > flat.cols * width)
      exec.fault(Code::OutOfBounds,
                 cat("`gatherb` reads a block at byte ", place, ", past the end of ", exec.name(kSrc)));
    std::fill_n(marks.begin() + place / width, length_of(block) / width, 1);
  }
  const Taken source = read_marked(exec, flat);
  const Matrix out = exec.access(kOut);
  const Matrix stage = scratch_matrix(stage_buffer, out.dtype, out.rows, out.cols);
  for (int64_t block = 0; block < std::ssize(places); ++block) {
    std::memcpy(stage.at(block / offsets.cols, 0) + block % offsets.cols * kBlockBytes, source.data + places[block],
                length_of(block));
  }
  for (int64_t i = 0; source.is_followed && i < out.rows * out.cols; ++i) {
    const int64_t byte = i % out.cols * width;
    const int64_t place = places[i / out.cols * offsets.cols + byte / kBlockBytes] + byte % kBlockBytes;
    carry_element(exec, out, i, flat, place / width);
    exec.depend(out.window(i / out.cols, i % out.cols, 1, 1), offsets.window(i / out.cols, byte / kBlockBytes, 1, 1),
                Flow::Lanewise);
  }
  copy(out, stage);
}

void verify_gathermask(Call& call) {
  require_row_major(call);
  require_same_width(call, kOut, kSrc);
  call.require_range(kPattern, 1, 7, Code::InvalidArgument);
}

void run_gathermask(Exec& exec) {
  overwrite_mask(exec);
  // The first column and the step of each pattern.
  constexpr std::array<std::pair<int, int>, 7> kPatterns{{{0, 2}, {1, 2}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {0, 1}}};
  const auto [first, step] = kPatterns[exec.integer(kPattern) - 1];
  Matrix src = exec.matrix(kSrc);
  src = src.window(0, first, src.rows, ceil_div(std::max<int64_t>(src.cols - first, 0), step));
  src.col.stride *= step;
  if (src.empty()) return;
  if (const int64_t pitch = exec[kOut].tile().shape.cols; src.rows > 1 && src.cols < pitch) {
    exec.fault(Code::PitchMismatch,
               cat("`gathermask` writes its rows of ", src.cols, " elements with no gaps, but the rows of ",
                   exec.name(kOut), " have ", pitch),
               "make the valid part of the source fill the rows of the result");
  }
  src = exec.read(src);
  copy(exec.access(kOut, {src.rows, src.cols}), src);
}

void verify_scatter(Call& call) {
  require_row_major(call);
  call.require_same_dtype(kOut, kSrc);
  call.require_dtype(kIndex, bits_of(call[kSrc].dtype()) <= 16 ? DTypeSet{DType::Int16, DType::UInt16}
                                                               : DTypeSet{DType::Int32, DType::UInt32});
}

void run_scatter(Exec& exec) {
  overwrite_mask(exec);
  const Matrix indices = exec.access(kIndex);
  const Matrix source = access_covered(exec, kSrc, {indices.rows, indices.cols});
  const Matrix src = staged(source, stage_buffer);
  const Matrix flat = flat_storage(exec, kOut);
  places.clear();
  if (!indices.empty()) read_places(exec, indices, 0, flat.cols, kOut, "elements");
  // The instruction clears the whole tile first.
  const Matrix out = exec.write(flat);
  if (out.empty()) return;
  fill(out, 0);
  marks.assign(flat.cols, 0);
  int64_t contested = -1;
  with_width(bytes_of(out.dtype), [&]<class T>(T /*tag*/) {
    std::byte* target = out.at(0, 0);
    for (int64_t i = 0; i < std::ssize(places); ++i) {
      const T value = element<T>(src.data, i);
      if (marks[places[i]] != 0 && element<T>(target, places[i]) != value) contested = places[i];
      marks[places[i]] = 1;
      std::memcpy(target + places[i] * sizeof(T), &value, sizeof(T));
    }
  });
  if (!source.empty() && exec.is_followed(source)) {
    for (int64_t i = 0; i < std::ssize(places); ++i) carry_element(exec, out, places[i], source, i);
  }
  exec.depend(out, indices, Flow::Custom);
  if (contested >= 0) {
    exec.report(Severity::Warning, Code::UndefinedData,
                cat("`scatter` writes different values to element ", contested, " of ", exec.name(kOut),
                    ", and the device may keep any of them"));
  }
}

const Rule kIndexWidth{
    .name = "gather-index-width",
    .enforcer = Enforcer::Chip,
    .evidence = "I",
    .statement =
        "`gather` of 32-bit elements by 16-bit indices, or of bytes by 32-bit ones. The device reads the indices "
        "at the other width.",
    .help = "use 32-bit indices for 32-bit elements, and 16-bit ones for bytes",
    .example = R"(-indices = tile([16, 64], pl.DT_INT16)
+indices = tile([16, 64], pl.DT_INT32)
 pl.expands(indices, 0)
 pl.gather(b, a, indices, tile([16, 64], pl.DT_INT32, Vec, pl.ND, 0x2000)))",
    .at_call = [](const Call& call) -> Verdict {
      const int element = bits_of(call[kSrc].dtype());
      const int index = bits_of(call[kIndex].dtype());
      const bool is_misread = (element == 32 && index == 16) || (element == 8 && index == 32);
      if (!is_misread) return {};
      return Breach{cat("for ", call[kSrc].dtype(), " the device reads the bytes of ", call.name(kIndex), " as ",
                        element == 32 ? 32 : 16, "-bit indices")};
    }};

const Rule kGatherMode{
    .name = "gather-mode",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`gather` by index with `cmp_mode`, `gather` that compares without it, or a run-time `offset`.",
    .help = "pass `cmp_mode` exactly when there are five tiles, and a constant `offset`",
    .example = R"( indices = tile([16, 64], pl.DT_INT32)
 pl.expands(indices, 0)
-pl.gather(b, a, indices, tile([16, 64], pl.DT_INT32, Vec, pl.ND, 0x2000), cmp_mode=0)
+pl.gather(b, a, indices, tile([16, 64], pl.DT_INT32, Vec, pl.ND, 0x2000)))",
    .at_call = [](const Call& call) -> Verdict {
      if (!call[kOffset].known_integer()) return Breach{"August's `gather` takes only a constant `offset`"};
      if (compares(call.op) != (call.passed(kCompare) == Passed::No)) return {};
      return Breach{"August's `gather` needs `cmp_mode` with five tiles, and refuses it with fewer"};
    }};

const Rule kGatherOffset{
    .name = "gather-offset",
    .enforcer = Enforcer::Chip,
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`gather` by index with an `offset`. August's compiler drops it, with no message.",
    .help = "add the offset to the indices",
    .example = R"( indices = tile([16, 64], pl.DT_INT32)
-pl.expands(indices, 0)
-pl.gather(b, a, indices, tile([16, 64], pl.DT_INT32, Vec, pl.ND, 0x2000), offset=8)
+pl.expands(indices, 8)
+pl.gather(b, a, indices, tile([16, 64], pl.DT_INT32, Vec, pl.ND, 0x2000)))",
    .at_call = [](const Call& call) -> Verdict {
      if (compares(call.op) || call[kOffset].known_integer().value_or(0) == 0) return {};
      return Breach{"August's compiler drops the `offset` of a `gather` by index"};
    }};

const Family family([](Registry& registry) {
  add_tile_operation(
      registry,
      {.name = "gather",
       .doc = "Takes elements by flat index; or, given five tiles, lists the indices of the elements that equal or "
              "exceed each row's threshold.",
       .params = {ub_tile("out", kMovable).writes(), ub_tile("src", kMovable).reads(),
                  ub_tile("indices_or_k_value", kComparable).also_named("idx").reads(),
                  ub_tile("tmp_or_cdst").writes().optional(), ub_tile("tmp").scratch().optional(),
                  integer("cmp_mode").constant().keyword().defaults_to(kEqual),
                  integer("offset").keyword().defaults_to(0)},
       .flow = Flow::Custom,
       .cost = Cost::Indexed,
       .verify = verify_gather,
       .run = run_gather,
       .rules = {&kIndexWidth, &kGatherMode, &kGatherOffset}});
  add_tile_operation(registry,
                     {.name = "gatherb",
                      .doc = "Takes blocks of 32 bytes by their byte offsets in `src`.",
                      .params = {ub_tile("out", kMovable - kLongs).writes(), ub_tile("src", kMovable - kLongs).reads(),
                                 ub_tile("offsets", DType::UInt32).reads()},
                      .flow = Flow::Custom,
                      .cost = Cost::Vector,
                      .verify = verify_gatherb,
                      .run = run_gatherb});
  add_tile_operation(registry,
                     {.name = "gathermask",
                      .doc = "Takes one column of every two (patterns 1, 2), of every four (3 to 6), or all (7).",
                      .params = {ub_tile("out", kMovable).writes(), ub_tile("src", kMovable).reads(),
                                 integer("pattern_mode").constant().keyword()},
                      .flow = Flow::Copy,
                      .cost = Cost::Vector,
                      .verify = verify_gathermask,
                      .run = run_gathermask});
  add_tile_operation(registry,
                     {.name = "scatter",
                      .doc = "Clears `out`, then puts each element of `src` at the flat index that `idx` gives.",
                      .params = {ub_tile("out", kArithmetic).writes(), ub_tile("src", kArithmetic).reads(),
                                 ub_tile("idx", kIndices).reads()},
                      .flow = Flow::Custom,
                      .cost = Cost::Indexed,
                      .verify = verify_scatter,
                      .run = run_scatter});
});

}  // namespace
}  // namespace tilepipe::rearrange
