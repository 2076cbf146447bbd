#include "ir/builder.h"

#include <utility>

#include "ir/fitness.h"
#include "ir/geometry.h"
#include "ir/portability.h"
#include "ir/signature.h"
#include "support/float_mode.h"

namespace tilepipe {
namespace {

// Gives `place` another value for as long as it lives.
template <class T>
class Override {
 public:
  Override(T& place, T value) : place_(place), old_(std::exchange(place, value)) {}
  Override(const Override&) = delete;
  Override& operator=(const Override&) = delete;
  ~Override() { place_ = old_; }

 private:
  T& place_;
  T old_;
};

}  // namespace

Builder::Builder(std::shared_ptr<Module> module, std::shared_ptr<Function> function)
    : region(function->body), module_(std::move(module)), function_(std::move(function)) {}

Builder::Builder(std::shared_ptr<Module> module, CoreKind core)
    : Builder(std::move(module), std::make_shared<Function>()) {
  implies_ = false;
  function_->core = core;
  module_->functions[static_cast<int>(core)] = function_;
  for (int i = 0; i < module_->parameter_count; ++i) {
    const Declaration& parameter = module_->declarations[i];
    function_->parameters.push_back(new_value(parameter.type));
    function_->parameters.back()->name = parameter.name;
  }
}

Operand Builder::call(const OpDef& def, std::vector<Operand> positional, Keywords keywords,
                      std::vector<RegionRef> regions) {
  // Calls fold constants.
  std::optional<DefaultFloatMode> mode;
  if (depth_ == 0) {
    mode.emplace();
    outermost_ = &def;
  }
  Op op{.def = &def, .regions = std::move(regions), .location = location, .pipe = def.pipe};
  op.traits = def.traits;
  op.is_implied = implies_;
  op.called = outermost_;
  const Override nesting(depth_, depth_ + 1);
  Call call(*this, op);
  bind_arguments(call, std::move(positional), std::move(keywords));
  if (!def.cores.has(core())) call.require_core(core() == CoreKind::Cube ? CoreKind::Vector : CoreKind::Cube, "runs");
  if (def.delegate != nullptr) {
    if (std::optional<Operand> result = def.delegate(call)) return *result;
  }
  refuse_convolution_tiles(call);
  // `verify` rewrites the arguments, and rules judge them as they were written.
  Op written{.def = &def, .args = op.args, .location = location};
  if (def.verify != nullptr) def.verify(call);
  Operand result = def.expand != nullptr ? def.expand(call) : Operand();
  if (!implies_) {
    written.results = op.results;
    written.pipe = op.pipe;
    Call as_written(*this, written);
    as_written.passing = call.passing;
    judge_call(as_written);
  }
  if (def.expand != nullptr) return result;
  require_fit_for_function(call);

  if (op.declaration >= 0 && !op.results.empty()) declared_[op.results[0]] = {op.declaration, op.declaration_count};
  if (op.results.size() == 1 && op.results[0]->type.kind == Kind::Tile && !op.args.empty() &&
      op.args[0].is(Kind::Group)) {
    // The only tile of a group may give it a name.
    const auto group = declared_.find(op.args[0].value());
    if (group != declared_.end() && group->second.second == 1) declared_[op.results[0]] = group->second;
  }
  if (op.results.size() == 1) result = op.results[0];
  if (op.results.size() > 1) result = std::vector<Operand>(op.results.begin(), op.results.end());
  region->ops.push_back(std::move(op));
  return result;
}

Operand Builder::call(std::string_view name, std::vector<Operand> positional, Keywords keywords,
                      std::vector<RegionRef> regions) {
  return call(Registry::global().get(name), std::move(positional), std::move(keywords), std::move(regions));
}

Operand Builder::imply(std::string_view name, std::vector<Operand> positional, Keywords keywords) {
  const Override implying(implies_, true);
  return call(name, std::move(positional), std::move(keywords));
}

Value Builder::new_value(Type type) {
  function_->values.push_back({std::move(type), static_cast<int>(function_->values.size())});
  return &function_->values.back();
}

Value Builder::constant(DType dtype, uint64_t bits) {
  Value value = new_value(Type::scalar(dtype));
  value->constant = bits;
  return value;
}

Value Builder::cast(const Operand& scalar, DType dtype) {
  if (!scalar.is_scalar()) fail(Code::TypeMismatch, cat("a scalar is needed here, not ", scalar.describe()));
  if (scalar.is_value() && scalar.dtype() == dtype) return scalar.value();
  if (const auto bits = scalar.known_bits(dtype)) return constant(dtype, *bits);
  return call(Registry::global().get(Construct::Convert), {scalar, dtype}).value();
}

Value Builder::variable_for(const std::vector<Operand>& values, const std::string& name) {
  auto type_of = [](const Operand& operand) {
    return operand.is_value() ? operand.type() : Type::scalar(operand.dtype());
  };
  Type type = type_of(values.at(0));
  for (const Operand& value : values) {
    if (join_into(type, type_of(value))) continue;
    fail(Code::TypeMismatch,
         cat(name.empty() ? "this" : cat("`", name, "`"), " is ", values[0].describe(), " on one path and ",
             value.describe(), " on another"),
         "a value that is chosen while running needs one type");
  }
  Value variable = new_value(std::move(type));
  variable->variable = true;
  variable->name = name;
  return variable;
}

void Builder::assign(Value variable, const Operand& value) {
  call(Registry::global().get(Construct::Assign),
       {variable, variable->type.kind == Kind::Scalar ? cast(value, variable->type.dtype) : value});
}

void Builder::name(Value value, const std::string& name, int call_depth) {
  if (value->name.empty()) {
    value->name = name;
    value->name_depth = call_depth;
  } else if (call_depth < value->name_depth) {
    value->outer_name = name;
    value->name_depth = call_depth;
  }
  const auto found = declared_.find(value);
  if (found == declared_.end()) return;
  const auto [first, count] = found->second;
  int& depth = name_depths_.try_emplace(first, call_depth + 1).first->second;
  if (call_depth >= depth) return;
  depth = call_depth;
  for (int i = 0; i < count; ++i) module_->declarations[first + i].name = count > 1 ? cat(name, "[", i, "]") : name;
}

void Builder::fail(Code code, std::string message, std::string help) const {
  refuse(location, code, std::move(message), std::move(help));
}

void Builder::remark(Severity severity, Code code, std::string message, std::string help) const {
  // Code outside the sections is built once for each kind of core.
  for (const Finding& earlier : module_->findings) {
    if (earlier.message == message) return;
  }
  module_->findings.push_back({code, severity, std::move(message), std::move(help), {{location}}});
}

Value Call::returns(Type type) { return op.results.emplace_back(builder.new_value(std::move(type))); }

void Call::declare(Declaration declaration) {
  std::vector<Declaration>& declarations = builder.module().declarations;
  if (op.declaration_count++ == 0) op.declaration = static_cast<int>(declarations.size());
  declaration.location = op.location;
  if (declaration.type.kind == Kind::Tile) declaration.end = declaration.address + tile_extent(declaration.type.tile);
  declarations.push_back(std::move(declaration));
}

void Call::fail(Code code, const std::string& message, std::string help) const {
  builder.fail(code, cat("`", op.short_name(), "` ", message), std::move(help));
}

void Call::require_core(CoreKind core, std::string_view what) const {
  if (builder.core() == core) return;
  fail(Code::WrongCore, cat(what, " on the ", core, " core, but this line runs on the ", builder.core(), " core"),
       cat("put it inside `with pl.section_", core, "():`"));
}

void Call::require_same_dtype(int first, int second) const {
  if (op.args[first].dtype() == op.args[second].dtype()) return;
  fail(Code::DTypeMismatch, cat("needs operands of one dtype, but ", name(first), " is ", op.args[first].dtype(),
                                " and ", name(second), " is ", op.args[second].dtype()));
}

void Call::require_dtype(int index, DTypeSet allowed) const {
  const DType dtype = op.args[index].tag() == Operand::Tag::Enum ? op.args[index].as<DType>() : op.args[index].dtype();
  if (!allowed.has(dtype))
    fail(Code::DTypeMismatch, cat("needs ", name(index), " to be ", allowed.text(), ", not ", dtype));
}

void Call::require_layout(int index, EnumSet<Layout> allowed) const {
  const TileType& type = tile(index);
  if (allowed.has(type.layout) || (allowed.has(Layout::ND) && type.has_layout(Layout::ND)) ||
      (allowed.has(Layout::DN) && type.has_layout(Layout::DN))) {
    return;
  }
  fail(Code::LayoutMismatch, cat("needs ", name(index), " to have layout ", allowed.text(), ", not ", type.layout));
}

void Call::require_length(int index, size_t length) const {
  const size_t given = op.args[index].items().size();
  if (given != length) fail(Code::InvalidArgument, cat("needs ", length, " entries in ", name(index), ", not ", given));
}

void Call::require_range(int index, int64_t low, int64_t high, Code code) const {
  const auto known = op.args[index].known_integer();
  if (!known || (*known >= low && *known <= high)) return;
  fail(code, cat("needs `", op.def->params[index].name, "` from ", low, " to ", high, ", not ", *known));
}

std::vector<int64_t> Call::constants(int index) const {
  std::vector<int64_t> numbers;
  for (const Operand& item : op.args[index].items()) {
    const auto known = item.known_integer();
    if (!known || !item.is_integer()) {
      fail(Code::InvalidArgument, cat("needs compile-time integers in ", name(index), ", not ", item.describe()));
    }
    numbers.push_back(*known);
  }
  return numbers;
}

}  // namespace tilepipe
