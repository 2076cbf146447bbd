// Sorts and merges records of a value and an index, in descending order of value.
#include <algorithm>
#include <span>

#include "ops/rearrange/common.h"

namespace tilepipe::rearrange {
namespace {

using namespace param;

enum : uint8_t { kDst, kSrc, kIdx, kSortTmp };
enum : uint8_t { kBlockLength = 2 };
enum : uint8_t { kTmp = 2, kSecond, kMore, kExhausted };

constexpr DTypeSet kSortable{DType::FP16, DType::FP32};
constexpr int64_t kGroup = 32;
constexpr int64_t kWays = 4;

// As it lies in memory. An FP16 value has the low half of its word.
struct Record {
  uint32_t value;
  uint32_t index;
};
using Run = std::span<const Record>;

int64_t record_elements(DType dtype) { return static_cast<int64_t>(sizeof(Record)) / bytes_of(dtype); }

// Rises with the value. The zeros are equal, and NaN is above everything.
int64_t rank_of(const Record& record, DType dtype) {
  const bool is_half = dtype == DType::FP16;
  const uint32_t sign = is_half ? 0x8000 : 0x80000000;
  const int64_t magnitude = record.value & (sign - 1);
  if (magnitude > (is_half ? 0x7C00 : 0x7F800000)) return sign;
  return (record.value & sign) != 0 ? -magnitude : magnitude;
}

void append_records(const Matrix& row, std::vector<Record>& records) {
  const int64_t count = row.empty() ? 0 : row.cols / record_elements(row.dtype);
  records.resize(records.size() + count);
  if (count > 0) std::memcpy(&records[records.size() - count], row.at(0, 0), count * sizeof(Record));
}

// As many as `row` holds.
void write_records(const Matrix& row, const Record* records) {
  if (!row.empty()) std::memcpy(row.at(0, 0), records, bytes_of(row.dtype, row.cols));
}

// The values of a row of records. Their indices decide nothing.
Matrix values_of(Matrix row) {
  row.cols /= record_elements(row.dtype);
  row.col.stride = record_elements(row.dtype);
  return row;
}

// Takes the greatest head each time, the earliest run's on a tie. Returns whether the runs were in order.
bool merge(std::vector<Run> runs, DType dtype, bool stops_early, std::vector<Record>& merged) {
  auto above = [dtype](const Record& a, const Record& b) { return rank_of(a, dtype) > rank_of(b, dtype); };
  const bool ordered = std::ranges::all_of(runs, [&](Run run) { return std::ranges::is_sorted(run, above); });
  std::erase_if(runs, [](Run run) { return run.empty(); });
  while (!runs.empty()) {
    const auto best = std::ranges::min_element(runs, above, [](Run run) { return run.front(); });
    merged.push_back(best->front());
    *best = best->subspan(1);
    if (!best->empty()) continue;
    if (stops_early) break;
    runs.erase(best);
  }
  return ordered;
}

void warn_of_disorder(Exec& exec, std::string help) {
  exec.report(Severity::Warning, Code::InvalidArgument,
              cat("`", exec.op().short_name(), "` merges a run that is not in descending order"), std::move(help));
}

void verify_sort32(Call& call) {
  require_row_major(call);
  call.require_same_dtype(kDst, kSrc);
}

void run_sort32(Exec& exec) {
  overwrite_mask(exec);
  Shape2 extent = exec.tile(kSrc).valid;
  if (extent.cols % kGroup != 0 && !exec.has(kSortTmp)) {
    exec.report(Severity::Error, Code::ShapeMismatch,
                cat("`sort32` leaves the last ", extent.cols % kGroup, " of ", extent.cols, " columns unsorted"),
                "pass a `tmp` tile for a width that is not a multiple of 32");
    extent.cols -= extent.cols % kGroup;
  }
  const Matrix src = exec.access(kSrc, extent);
  if (src.empty()) return;
  const Matrix indices = exec.access(kIdx, {exec.tile(kIdx).valid.rows == 1 ? 1 : extent.rows, extent.cols});
  const int64_t size = record_elements(src.dtype);
  const Matrix dst = exec.access(kDst, {extent.rows, extent.cols * size});
  const bool is_followed = exec.is_followed(src);

  thread_local std::vector<Record> records;
  records.clear();
  for (int64_t r = 0; r < extent.rows; ++r) {
    const std::byte* values = src.at(r, 0);
    const std::byte* numbers = indices.at(indices.rows == 1 ? 0 : r, 0);
    for (int64_t first = 0; first < extent.cols; first += kGroup) {
      const int64_t count = std::min(kGroup, extent.cols - first);
      for (int64_t c = first; c < first + count; ++c) {
        records.push_back({src.dtype == DType::FP16 ? element<uint16_t>(values, c) : element<uint32_t>(values, c),
                           element<uint32_t>(numbers, c)});
      }
      if (is_followed) {
        const Matrix group = dst.window(r, first * size, 1, count * size);
        taint(exec, group, src.window(r, first, 1, count));
        exec.depend(group, indices.window(indices.rows == 1 ? 0 : r, first, 1, count), Flow::Custom);
      }
      std::ranges::sort(records.end() - count, records.end(), {}, [&](const Record& record) {
        return std::tuple(-rank_of(record, src.dtype), record.index, record.value);
      });
    }
  }
  for (int64_t r = 0; r < extent.rows; ++r) write_records(dst.window(r, 0, 1, dst.cols), &records[r * extent.cols]);
}

void require_single_rows(const Call& call) {
  for (const Operand& arg : call.op.args) {
    for_each_leaf(arg, [&](const Operand& leaf) {
      if (!leaf.is(Kind::Tile)) return;
      if (leaf.dtype() != call[kDst].dtype())
        call.fail(Code::DTypeMismatch, cat("needs every tile to be ", call[kDst].dtype(), ", not ", leaf.describe()));
      if (leaf.tile().shape.rows != 1) call.fail(Code::ShapeMismatch, cat("needs single rows, not ", leaf.describe()));
      if (!leaf.tile().has_layout(Layout::ND)) call.fail(Code::LayoutMismatch, cat("needs ND, not ", leaf.describe()));
    });
  }
}

void verify_mrgsort(Call& call) {
  require_single_rows(call);
  call.require_range(kBlockLength, 1, call.tile(kSrc).shape.cols / kWays, Code::InvalidArgument);
  const int64_t unit = record_elements(call[kSrc].dtype());
  if (call[kBlockLength].known_integer().value_or(0) % unit != 0)
    call.fail(Code::InvalidArgument, cat("needs `block_len` to be whole records of ", unit, " elements"));
}

void run_mrgsort(Exec& exec) {
  overwrite_mask(exec);
  const int64_t span = kWays * exec.integer(kBlockLength);
  const int64_t width = exec.tile(kSrc).valid.cols;
  if (width % span != 0) {
    exec.report(Severity::Error, Code::ShapeMismatch,
                cat("`mrgsort` merges spans of 4 * block_len = ", span, " elements, and leaves the last ", width % span,
                    " of ", width, " out"),
                "merge the rest with mrgsort2");
  }
  const Matrix src = exec.access(kSrc, {1, width - width % span});
  const Matrix dst = exec.access(kDst, {1, src.cols});
  std::vector<Record> records;
  std::vector<Record> merged;
  append_records(src, records);
  const auto length = static_cast<size_t>(exec.integer(kBlockLength) / record_elements(src.dtype));
  bool ordered = true;
  for (Run rest = records; !rest.empty();) {
    std::vector<Run> runs;
    for (int way = 0; way < kWays; ++way, rest = rest.subspan(length)) runs.push_back(rest.first(length));
    ordered = merge(std::move(runs), src.dtype, false, merged) && ordered;
  }
  if (!ordered) warn_of_disorder(exec, "it does not sort: make the runs with sort32 or an earlier merge");
  if (!src.empty() && exec.is_followed(src)) {
    for (int64_t first = 0; first < src.cols; first += span) {
      taint(exec, dst.window(0, first, 1, span), values_of(src.window(0, first, 1, span)));
      exec.depend(dst.window(0, first, 1, span), src.window(0, first, 1, span), Flow::Custom);
    }
  }
  write_records(dst, merged.data());
}

void verify_mrgsort2(Call& call) {
  require_single_rows(call);
  if (const auto sources = 2 + std::ssize(call[kMore].items()); sources > kWays)
    call.fail(Code::InvalidArgument, cat("merges at most 4 sources, not ", sources));
  if (call.tile(kTmp).shape.cols < call.tile(kDst).shape.cols) {
    call.fail(Code::ShapeMismatch, cat("needs its scratch ", call.name(kTmp), " to be as wide as ", call.name(kDst)),
              "the device takes the arguments as (dst, src0, tmp, src1)");
  }
}

void run_mrgsort2(Exec& exec) {
  overwrite_mask(exec);
  const DType dtype = exec[kDst].dtype();
  std::vector<Matrix> sources{exec.access(kSrc), exec.access(kSecond)};
  for (int i = 0; i < std::ssize(exec[kMore].items()); ++i)
    sources.push_back(exec.read(exec.matrix(exec[kMore].items()[i].tile(), exec.tile(kMore, i))));
  std::array<std::vector<Record>, kWays> records;
  std::vector<Run> runs;
  for (size_t i = 0; i < sources.size(); ++i) {
    append_records(sources[i], records[i]);
    runs.emplace_back(records[i]);
  }
  constexpr const char* kOrder = "the device takes the arguments as (dst, src0, tmp, src1), whatever the manual says";
  std::vector<Record> merged;
  if (!merge(std::move(runs), dtype, exec.integer(kExhausted) != 0, merged)) warn_of_disorder(exec, kOrder);

  const int64_t elements = std::ssize(merged) * record_elements(dtype);
  const int64_t room = room_of(exec, kTmp).cols;
  if (elements > room) {
    exec.report(Severity::Error, Code::OutOfBounds,
                cat("`mrgsort2` writes all ", elements, " merged elements to its scratch ", exec.name(kTmp),
                    ", which has room for ", room),
                kOrder);
  }
  const Matrix tmp = exec.access(kTmp, {1, std::min(elements, room)});
  const Matrix dst = exec.access(kDst, {1, std::min(elements, exec.tile(kDst).valid.cols)});
  // Where the merge stops early, the values decide how much it writes.
  int64_t most = 0;
  for (const Matrix& source : sources) most += source.cols;
  for (const Matrix& source : sources) {
    for (const Matrix& result : {tmp, dst}) taint(exec, result, values_of(source));
    exec.depend(tmp.resized(1, std::min(most, room)), source, Flow::Custom);
    exec.depend(dst.resized(1, std::min(most, exec.tile(kDst).valid.cols)), source, Flow::Custom);
  }
  write_records(tmp, merged.data());
  write_records(dst, merged.data());
}

const Family family([](Registry& registry) {
  auto values = [](std::string_view name) { return ub_tile(name, kSortable); };
  add_tile_operation(registry,
                     {.name = "sort32",
                      .doc = "Sorts each 32 values of a row into descending records of a value and its index.",
                      .params = {values("dst").writes(), values("src").reads(), ub_tile("idx", DType::UInt32).reads(),
                                 ub_tile("tmp").scratch().optional()},
                      .flow = Flow::Custom,
                      .cost = Cost::Sort,
                      .verify = verify_sort32,
                      .run = run_sort32});
  add_tile_operation(
      registry, {.name = "mrgsort",
                 .doc = "Merges each four descending runs of `block_len` elements into one.",
                 .params = {values("dst").writes(), values("src").reads(), integer("block_len").constant().keyword()},
                 .flow = Flow::Custom,
                 .cost = Cost::Sort,
                 .verify = verify_mrgsort,
                 .run = run_mrgsort});
  add_tile_operation(registry, {.name = "mrgsort2",
                                .doc = "Merges two to four descending runs into `tmp`, and copies the start to `dst`.",
                                .params = {values("dst").writes(), values("src0").reads(), values("tmp").writes(),
                                           values("src1").reads(), values("extra_srcs").reads().variadic(),
                                           flag("exhausted").keyword().defaults_to(false)},
                                .flow = Flow::Custom,
                                .cost = Cost::Sort,
                                .verify = verify_mrgsort2,
                                .run = run_mrgsort2});
});

}  // namespace
}  // namespace tilepipe::rearrange
