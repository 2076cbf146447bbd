// Tilepipe reads all sources before it writes. The chip works one register at a time, which gives the same only if each
// result lands where its own source was.
#include <algorithm>

#include "layout/runs.h"
#include "machine/exec.h"
#include "ops/vector/rules.h"

namespace tilepipe {
namespace {

enum : uint8_t { kOut, kSecond, kThird, kFourth, kFifth };

std::vector<Span> spans_of(const Matrix& matrix) {
  std::vector<Span> spans;
  if (!matrix.empty()) append_spans(matrix, spans);
  return spans;
}

// `result` and `source` are what the operation touches of its first argument and of argument `param`.
Verdict overwrites(Exec& exec, const Matrix& result, const Matrix& source, int param) {
  for (const Span& written : spans_of(result)) {
    for (const Span& read : spans_of(source)) {
      if (first_overlap(written, read))
        return Breach{cat(exec.name(kOut), " shares bytes with ", exec.name(param),
                          ", which the device overwrites before it has read them all")};
    }
  }
  return {};
}

// Spares most executions the spans.
bool tiles_meet(Exec& exec, int param, int written = kOut) {
  auto end_of = [&](int index) { return exec.tile(index).address + exec[index].tile().bytes(); };
  const bool has_slice = exec.tile(written).is_slice() || exec.tile(param).is_slice();
  return has_slice || (exec.tile(written).address < end_of(param) && exec.tile(param).address < end_of(written));
}

}  // namespace

const Rule kWideningInPlace{
    .name = "widening-in-place",
    .enforcer = Enforcer::Chip,
    .evidence = "R",
    .statement = "A `cast` to a wider dtype whose results overtake their source. Reported of an older chip.",
    .help = "give the result a tile of its own",
    .example = R"(-halves = tile([16, 64], pl.DT_FP16, Vec, pl.ND, 0x11000)
+halves = tile([16, 64], pl.DT_FP16, Vec, pl.ND, 0x12000)
 pl.cast(b, halves))",
    .while_running = [](Exec& exec) -> Verdict {
      if (bits_of(exec[kOut].dtype()) <= bits_of(exec[kSecond].dtype()) || !tiles_meet(exec, kSecond)) return {};
      const Matrix out = exec.matrix(kOut);
      const Matrix src = exec.matrix(kSecond).resized(out.rows, out.cols);
      // One register is read whole, and a source that ends with the result stays ahead of it.
      if (out.empty() || (out.rows == 1 && bytes_of(out.dtype, out.cols) <= kRegisterBytes)) return {};
      if (spans_of(out).back().end() <= spans_of(src).back().end()) return {};
      return overwrites(exec, out, src, kSecond);
    }};

const Rule kTransposeOverSource{.name = "transpose-over-source",
                                .enforcer = Enforcer::Chip,
                                .evidence = "M",
                                .statement = "A `transpose` whose result shares bytes with its source.",
                                .help = "give the result a tile of its own",
                                .example = R"(-pl.transpose(tile([64, 16], pl.DT_FP32, Vec, pl.ND, 0x10800), a)
+pl.transpose(tile([64, 16], pl.DT_FP32, Vec, pl.ND, 0x12000), a))",
                                .while_running = [](Exec& exec) -> Verdict {
                                  if (!tiles_meet(exec, kSecond)) return {};
                                  const Matrix src = exec.matrix(kSecond);
                                  return overwrites(exec, exec.matrix(kOut).resized(src.cols, src.rows), src, kSecond);
                                }};

const Rule kResultOverVector{.name = "broadcast-over-its-vector",
                             .enforcer = Enforcer::Chip,
                             .evidence = "R",
                             .statement =
                                 "An `expand_*` of several rows whose result shares bytes with the vector that it "
                                 "spreads. Reported of an older chip.",
                             .help = "give the vector a tile of its own",
                             .example = R"(-pl.expand_sub(b, a, tile([16, 1], pl.DT_FP32, Vec, pl.DN, 0x11000), dim=0)
+pl.expand_sub(b, a, tile([16, 1], pl.DT_FP32, Vec, pl.DN, 0x12000), dim=0))",
                             .while_running = [](Exec& exec) -> Verdict {
                               const bool only_copies = exec.op().def->flow == Flow::Copy;
                               const int vector = only_copies ? kSecond : kThird;
                               if (!tiles_meet(exec, vector)) return {};
                               const Matrix out = exec.matrix(kOut), spread = exec.matrix(vector);
                               // A copy of the first row, or of a column with the result's pitch, leaves that as it is.
                               const bool stays = only_copies && out.address == spread.address &&
                                                  (spread.rows == 1 || out.row.stride == spread.row.stride);
                               if (out.rows <= 1 || stays) return {};
                               return overwrites(exec, out, spread, vector);
                             }};

const Rule kResultOverMask{
    .name = "select-over-its-mask",
    .enforcer = Enforcer::Chip,
    .evidence = "R",
    .statement = "A `select` whose result shares bytes with its mask. Reported of an older chip.",
    .help = "give the mask a tile of its own",
    .example = R"(-bits = tile([16, 32], pl.DT_UINT8, Vec, pl.ND, 0x11000)
+bits = tile([16, 32], pl.DT_UINT8, Vec, pl.ND, 0x12000)
 pl.select(b, bits, a, a, tile([1, 32], pl.DT_UINT8)))",
    .while_running = [](Exec& exec) -> Verdict {
      if (!tiles_meet(exec, kSecond)) return {};
      const Matrix out = exec.matrix(kOut);
      return overwrites(exec, out, exec.matrix(kSecond).resized(out.rows, (out.cols + 7) / 8), kSecond);
    }};

const Rule kScratchOverSource{
    .name = "select-with-source-as-scratch",
    .enforcer = Enforcer::Chip,
    .evidence = "R",
    .statement = "A `select` whose scratch tile begins inside its mask or a source. Reported of an older chip.",
    .help = "give `tmp` a tile of its own",
    .example = R"( bits = tile([16, 32], pl.DT_UINT8, Vec, pl.ND, 0x12000)
-pl.select(b, bits, a, a, bits)
+pl.select(b, bits, a, a, tile([1, 32], pl.DT_UINT8)))",
    .while_running = [](Exec& exec) -> Verdict {
      const Span scratch = Span::range(exec.tile(kFifth).address, 1);
      auto holds_scratch = [&](const Span& read) { return first_overlap(read, scratch).has_value(); };
      for (const int source : {kSecond, kThird, kFourth}) {
        if (!exec[source].is(Kind::Tile) || !tiles_meet(exec, source, kFifth)) continue;
        if (std::ranges::none_of(spans_of(exec.matrix(source)), holds_scratch)) continue;
        return Breach{cat("the device may overwrite the scratch tile before it has read ", exec.name(source),
                          ", which lies at the same place")};
      }
      return {};
    }};

}  // namespace tilepipe
