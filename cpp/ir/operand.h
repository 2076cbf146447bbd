// What can be passed to an operation: a run-time value, something known at compile time, or a list of these.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/type.h"

namespace tilepipe {

struct ValueInfo {
  Type type;
  // Its index in the function.
  int id = 0;
  // The user's name for it, if it has one.
  std::string name;
  // The bits of a scalar that is known at compile time.
  std::optional<uint64_t> constant;
  // Only variables are assigned to. Every other value is the result of one operation.
  bool variable = false;
  // Its first name in the outermost function that names it, if that is another, and how deep the call of that is.
  std::string outer_name;
  int name_depth = 0;
};
// Owned by its function.
using Value = ValueInfo*;

// An enum of the language. A member's value is its index.
struct EnumDef {
  std::string_view name;
  std::vector<std::string_view> members;
};

// For a C++ enum whose `name_of` gives the language's spelling of each member.
template <class Enum>
EnumDef enum_up_to(std::string_view name, Enum last) {
  EnumDef def{name};
  for (int i = 0; i <= static_cast<int>(last); ++i) def.members.push_back(name_of(static_cast<Enum>(i)));
  return def;
}

class Operand {
 public:
  enum class Tag : uint8_t { None, Bool, Int, Float, String, Enum, TileType, Value, List, Slice };

  Operand();
  // Both, as int64_t and ptrdiff_t are one type on Linux and two on macOS.
  Operand(long number);
  Operand(long long number);
  Operand(int number);
  Operand(Value value);
  Operand(DType dtype);
  Operand(Pipe pipe);
  Operand(std::vector<Operand> items);
  static Operand of_bool(bool truth);
  static Operand of_float(double number);
  static Operand of_string(std::string text);
  static Operand of_enum(const EnumDef& type, int member);
  static Operand of_tile_type(const TileType& type);
  // Its items are start, stop and step.
  static Operand of_slice(Operand start, Operand stop, Operand step);

  // Out of line, as hundreds of records hold operands.
  Operand(const Operand& other);
  Operand(Operand&& other) noexcept;
  Operand& operator=(const Operand& other);
  Operand& operator=(Operand&& other) noexcept;
  ~Operand();

  Tag tag() const { return tag_; }
  bool is_none() const { return tag_ == Tag::None; }
  bool is_list() const { return tag_ == Tag::List; }
  bool is_value() const { return tag_ == Tag::Value; }
  bool is_literal() const { return tag_ == Tag::Bool || tag_ == Tag::Int || tag_ == Tag::Float; }
  bool is(Kind kind) const { return is_value() && value_->type.kind == kind; }
  bool is_convolution_tile() const { return (is(Kind::Tile) || is(Kind::Group)) && tile().is_for_convolution(); }
  // A literal or a scalar value.
  bool is_scalar() const { return is_literal() || is(Kind::Scalar); }
  bool is_integer() const { return is_scalar() && tilepipe::is_integer(dtype()); }

  // Bool, Int or Enum.
  int64_t integer() const { return integer_; }
  double real() const { return real_; }
  const std::string& string() const { return string_; }
  template <class Enum>
  Enum as() const {
    return static_cast<Enum>(integer_);
  }
  const EnumDef* enum_type() const { return enum_; }
  Value value() const { return value_; }
  const Type& type() const { return value_->type; }
  // TileType, or a tile or group value.
  const TileType& tile() const { return is_value() ? value_->type.tile : *tile_; }
  const std::vector<Operand>& items() const { return items_; }
  std::vector<Operand>& items() { return items_; }

  // Of a literal or a value. Integer literals are INT64 and float literals FP32.
  DType dtype() const {
    if (is_value()) return type().dtype;
    if (tag_ == Tag::Bool) return DType::Bool;
    return tag_ == Tag::Float ? DType::FP32 : DType::Int64;
  }
  // The bits of a scalar that is known at compile time, converted as scalar code would convert it.
  std::optional<uint64_t> known_bits(DType as) const;
  // Of an integer or a bool.
  std::optional<int64_t> known_integer() const;

  // For messages: "the integer 3", "`x` (FP16 tensor [64, 64] ND)".
  std::string describe() const;
  // For messages: "`x`" if it has a name, else `fallback`.
  std::string name_or(std::string_view fallback) const;

 private:
  Tag tag_ = Tag::None;
  int64_t integer_ = 0;
  double real_ = 0;
  Value value_ = nullptr;
  const EnumDef* enum_ = nullptr;
  std::string string_;
  std::shared_ptr<const TileType> tile_;
  std::vector<Operand> items_;
};

// Calls `visit` with each operand that is not a list or a slice, in order.
template <class Leaf, class Visit>
void for_each_leaf(Leaf& operand, Visit&& visit) {
  if (operand.is_list() || operand.tag() == Operand::Tag::Slice) {
    for (auto& item : operand.items()) for_each_leaf(item, visit);
  } else {
    visit(operand);
  }
}

// The enums that the IR's own types use.
const EnumDef& dtype_enum();
const EnumDef& pipe_enum();
const EnumDef& space_enum();
const EnumDef& layout_enum();

}  // namespace tilepipe
