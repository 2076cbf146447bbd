#include "ops/debug/format.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "machine/exec.h"

namespace tilepipe {
namespace {

// For widths and precisions.
constexpr int kMaxDigits = 512;

// Literal text, and the conversion that follows it.
struct Piece {
  std::string_view text;
  // All of the conversion, such as "%08x". Empty after the last.
  std::string_view spelling;
  std::string_view flags;
  int width = 0;
  int precision = -1;
  char letter = 0;

  bool has(char flag) const { return flags.find(flag) != std::string_view::npos; }
};

std::string_view take_all(std::string_view& rest, std::string_view characters) {
  const std::string_view taken = rest.substr(0, rest.find_first_not_of(characters));
  rest.remove_prefix(taken.size());
  return taken;
}

int take_number(std::string_view& rest) {
  int number = 0;
  for (const char digit : take_all(rest, "0123456789")) number = std::min(10 * number + (digit - '0'), kMaxDigits + 1);
  return number;
}

Piece take_piece(std::string_view& rest) {
  Piece piece{rest.substr(0, rest.find('%'))};
  rest.remove_prefix(piece.text.size());
  if (rest.empty()) return piece;
  const std::string_view start = rest;
  rest.remove_prefix(1);
  piece.flags = take_all(rest, "-+ #0");
  piece.width = take_number(rest);
  if (rest.starts_with('.')) {
    rest.remove_prefix(1);
    piece.precision = take_number(rest);
  }
  // Only ASCII, so that a message never holds half a character.
  if (!rest.empty() && static_cast<unsigned char>(rest.front()) < 0x80) {
    piece.letter = rest.front();
    rest.remove_prefix(1);
  }
  piece.spelling = start.substr(0, start.size() - rest.size());
  return piece;
}

// INT64 is the type of indices and literals, which every integer conversion takes.
DTypeSet dtypes_for(char letter) {
  switch (letter) {
    case 'u': return kUnsignedIntegers | DTypeSet{DType::Bool, DType::Int64};
    case 'x': return kUnsignedIntegers | DType::Int64;
    case 'f': return DType::FP32;
    default: return kSignedIntegers | DType::Bool;
  }
}

void verify_conversion(const Call& call, const Piece& piece) {
  if (std::string_view("diuxfp").find(piece.letter) == std::string_view::npos) {
    call.fail(Code::InvalidArgument, cat("has no conversion `", piece.spelling, "`"),
              "the device has %d, %i, %u, %x, %f and %p, with flags, width and precision but no length");
  }
  if (std::max(piece.width, piece.precision) > kMaxDigits)
    call.fail(Code::Limit, cat("takes widths and precisions up to ", kMaxDigits, ", not `", piece.spelling, "`"));
}

void verify_value(const Call& call, const Piece& piece, const Operand& value) {
  const bool wants_pointer = piece.letter == 'p';
  if (wants_pointer ? value.is(Kind::Pointer) : value.is_scalar() && dtypes_for(piece.letter).has(value.dtype()))
    return;
  call.fail(Code::TypeMismatch,
            cat("needs ", wants_pointer ? "a pointer" : dtypes_for(piece.letter).text(), " for `", piece.spelling,
                "`, not ", value.describe()),
            value.is_scalar() && !wants_pointer ? "convert it with pl.astype" : "");
}

std::string padded(const Piece& piece, const std::string& prefix, const std::string& digits, bool takes_zeros) {
  const size_t missing = std::max<int64_t>(piece.width - std::ssize(prefix) - std::ssize(digits), 0);
  if (piece.has('-')) return prefix + digits + std::string(missing, ' ');
  if (piece.has('0') && takes_zeros) return prefix + std::string(missing, '0') + digits;
  return std::string(missing, ' ') + prefix + digits;
}

std::string sign_text(const Piece& piece, bool is_negative) {
  if (is_negative) return "-";
  if (piece.has('+')) return "+";
  return piece.has(' ') ? " " : "";
}

std::string integer_text(const Piece& piece, Slot bits) {
  const bool has_sign = piece.letter == 'd' || piece.letter == 'i';
  const bool is_negative = has_sign && static_cast<int64_t>(bits) < 0;
  std::array<char, 24> buffer{};
  std::string digits(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(),
                                                  is_negative ? 0 - bits : bits, piece.letter == 'x' ? 16 : 10)
                                        .ptr);
  if (piece.precision == 0 && bits == 0) digits.clear();
  digits.insert(0, std::max<int64_t>(piece.precision - std::ssize(digits), 0), '0');
  const std::string base = piece.letter == 'x' && piece.has('#') && bits != 0 ? "0x" : "";
  return padded(piece, has_sign ? sign_text(piece, is_negative) : base, digits, piece.precision < 0);
}

std::string float_text(const Piece& piece, double value) {
  std::array<char, kMaxDigits + 48> buffer{};
  std::string digits(buffer.data(), std::to_chars(buffer.data(), buffer.data() + buffer.size(), std::fabs(value),
                                                  std::chars_format::fixed, piece.precision < 0 ? 6 : piece.precision)
                                        .ptr);
  if (piece.precision == 0 && piece.has('#') && std::isfinite(value)) digits += '.';
  return padded(piece, sign_text(piece, std::signbit(value)), digits, std::isfinite(value));
}

// A host address would differ from run to run, and say less.
std::string pointer_text(const Exec& exec, const Piece& piece, Pointer pointer) {
  if (pointer.argument < 0) return padded(piece, "", "(nil)", false);
  const std::string& name = exec.module().declarations[pointer.argument].name;
  return padded(piece, name, cat(pointer.offset < 0 ? "" : "+", pointer.offset), false);
}

}  // namespace

const Rule kUnsignedConversion{
    .name = "unsigned-conversion",
    .dialects = kAugust,
    .evidence = "A",
    .statement = "`%u` or `%x` for a kernel's parameter of INT64.",
    .help = "write %d",
    .example = R"(-pl.printf("%x", n)
+pl.printf("%d", n))",
    .at_call = [](const Call& call) -> Verdict {
      const std::vector<Value>& parameters = call.builder.function().parameters;
      std::string_view rest = call[0].string();
      for (const Operand& value : call[1].items()) {
        const Piece piece = take_piece(rest);
        if ((piece.letter != 'u' && piece.letter != 'x') || value.dtype() != DType::Int64) continue;
        if (std::ranges::count(parameters, value.value()) > 0)
          return Breach{cat("August's compiler refuses `", piece.spelling, "` for ", value.describe())};
      }
      return {};
    }};

void verify_format(const Call& call, int format, int values) {
  const std::vector<Operand>& items = call[values].items();
  size_t count = 0;
  for (std::string_view rest = call[format].string(); !rest.empty();) {
    const Piece piece = take_piece(rest);
    if (piece.spelling.empty()) break;
    verify_conversion(call, piece);
    if (count < items.size()) verify_value(call, piece, items[count]);
    ++count;
  }
  if (count != items.size())
    call.fail(Code::InvalidArgument, cat("has ", count, " conversions in its format, but ", items.size(), " values"));
}

std::string formatted(const Exec& exec, int format, int values) {
  std::string text;
  int item = 0;
  for (std::string_view rest = exec[format].string(); !rest.empty();) {
    const Piece piece = take_piece(rest);
    text += piece.text;
    if (piece.spelling.empty()) break;
    const Slot bits = exec.bits(values, item++);
    if (piece.letter == 'p') {
      text += pointer_text(exec, piece, Pointer::from_slot(bits));
    } else {
      text += piece.letter == 'f' ? float_text(piece, to_double(bits, DType::FP32)) : integer_text(piece, bits);
    }
  }
  return text;
}

std::string location_prefix(const Exec& exec, int loc) {
  if (exec.integer(loc) == 0) return {};
  const Location& where = *exec.op().location;
  return cat("[", where.file.substr(where.file.rfind('/') + 1), ":", where.line, "] ");
}

Printout& printout_of(const Exec& exec) { return *exec.core.grid->options.printout; }

}  // namespace tilepipe
