#include "ir/operand.h"

#include "numerics/convert.h"

namespace tilepipe {

Operand::Operand() = default;
Operand::Operand(long long number) : tag_(Tag::Int), integer_(number) {}
Operand::Operand(long number) : Operand(static_cast<long long>(number)) {}
Operand::Operand(int number) : Operand(int64_t{number}) {}
Operand::Operand(Value value) : tag_(Tag::Value), value_(value) {}
Operand::Operand(DType dtype) : Operand(of_enum(dtype_enum(), static_cast<int>(dtype))) {}
Operand::Operand(Pipe pipe) : Operand(of_enum(pipe_enum(), static_cast<int>(pipe))) {}
Operand::Operand(std::vector<Operand> items) : tag_(Tag::List), items_(std::move(items)) {}
Operand::Operand(const Operand& other) = default;
Operand::Operand(Operand&& other) noexcept = default;
Operand& Operand::operator=(const Operand& other) = default;
Operand& Operand::operator=(Operand&& other) noexcept = default;
Operand::~Operand() = default;

Operand Operand::of_bool(bool truth) {
  Operand operand(truth ? 1 : 0);
  operand.tag_ = Tag::Bool;
  return operand;
}

Operand Operand::of_float(double number) {
  Operand operand;
  operand.tag_ = Tag::Float;
  operand.real_ = number;
  return operand;
}

Operand Operand::of_string(std::string text) {
  Operand operand;
  operand.tag_ = Tag::String;
  operand.string_ = std::move(text);
  return operand;
}

Operand Operand::of_enum(const EnumDef& type, int member) {
  Operand operand(member);
  operand.tag_ = Tag::Enum;
  operand.enum_ = &type;
  return operand;
}

Operand Operand::of_tile_type(const TileType& type) {
  Operand operand;
  operand.tag_ = Tag::TileType;
  operand.tile_ = std::make_shared<TileType>(type);
  return operand;
}

Operand Operand::of_slice(Operand start, Operand stop, Operand step) {
  Operand operand(std::vector{std::move(start), std::move(stop), std::move(step)});
  operand.tag_ = Tag::Slice;
  return operand;
}

std::optional<uint64_t> Operand::known_bits(DType as) const {
  if (tag_ == Tag::Float) return convert_scalar_bits(from_double(real_, DType::FP32), DType::FP32, as);
  if (is_literal()) return convert_scalar_bits(integer_, dtype(), as);
  if (is_value() && value_->constant) return convert_scalar_bits(*value_->constant, dtype(), as);
  return std::nullopt;
}

std::optional<int64_t> Operand::known_integer() const {
  if (!is_scalar() || is_float(dtype())) return std::nullopt;
  return known_bits(DType::Int64);
}

std::string Operand::describe() const {
  switch (tag_) {
    case Tag::None: return "None";
    case Tag::Bool: return integer_ != 0 ? "True" : "False";
    case Tag::Int: return cat("the integer ", integer_);
    case Tag::Float: return cat("the float ", real_);
    case Tag::String: return cat("the string \"", string_, "\"");
    case Tag::Enum: return cat(enum_->name, ".", enum_->members[integer_]);
    case Tag::TileType: return "a TileType";
    case Tag::Value:
      return value_->name.empty() ? cat("a run-time ", type().text())
                                  : cat("`", value_->name, "` (", type().text(), ")");
    case Tag::List: return cat("a list of ", items_.size());
    case Tag::Slice: return "a slice";
  }
  return {};
}

std::string Operand::name_or(std::string_view fallback) const {
  return cat("`", is_value() && !value_->name.empty() ? value_->name : fallback, "`");
}

const EnumDef& dtype_enum() {
  static const EnumDef def = enum_up_to("DataType", DType::FP32);
  return def;
}

const EnumDef& pipe_enum() {
  static const EnumDef def = enum_up_to("PipeType", Pipe::ALL);
  return def;
}

const EnumDef& space_enum() {
  static const EnumDef def = enum_up_to("MemorySpace", Space::DDR);
  return def;
}

const EnumDef& layout_enum() {
  static const EnumDef def = enum_up_to("Layout", Layout::NCDHW);
  return def;
}

}  // namespace tilepipe
