// Makes the operations of one function, and checks each against its record as it is made.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace tilepipe {

using Keywords = std::vector<std::pair<std::string, Operand>>;

// `Early` is by position, but ahead of the parameter before it. See Param::may_come_early.
enum class Passed : uint8_t { No, ByPosition, ByKeyword, Early };

class Builder {
 public:
  // Starts the module's function for `core` afresh. The module's parameters must have been declared.
  Builder(std::shared_ptr<Module> module, CoreKind core);
  // For passes: adds to a function that exists.
  Builder(std::shared_ptr<Module> module, std::shared_ptr<Function> function);

  Module& module() const { return *module_; }
  Function& function() const { return *function_; }
  CoreKind core() const { return function_->core; }

  // Binds the arguments as Python would, checks them and appends the operation. Returns None, its result, or a list
  // of its results. Throws UserError.
  Operand call(const OpDef& def, std::vector<Operand> positional, Keywords keywords = {},
               std::vector<RegionRef> regions = {});
  Operand call(std::string_view name, std::vector<Operand> positional, Keywords keywords = {},
               std::vector<RegionRef> regions = {});

  // Like call(), for part of an expansion that the device does in another way. No portability rule judges it.
  Operand imply(std::string_view name, std::vector<Operand> positional, Keywords keywords = {});
  // Whether the current call is made by the `expand` or `verify` hook of another call.
  bool is_nested() const { return depth_ > 1; }

  Value new_value(Type type);
  Value constant(DType dtype, uint64_t bits);
  // A scalar as `dtype`, converted as C would.
  Value cast(const Operand& scalar, DType dtype);
  // A variable that can hold each of `values`.
  Value variable_for(const std::vector<Operand>& values, const std::string& name);
  void assign(Value variable, const Operand& value);
  int new_label() { return function_->labels++; }
  // Findings use the first name given to a value. For the buffer that it declares they use the name in the outermost
  // function, which has the lowest `call_depth`, as a helper calls all its tiles the same.
  void name(Value value, const std::string& name, int call_depth = 0);

  [[noreturn]] void fail(Code code, std::string message, std::string help = {}) const;
  // A warning or note that every launch of the kernel repeats.
  void remark(Severity severity, Code code, std::string message, std::string help = {}) const;

  // Where operations go, the source line that they get, and the kind of function that they are written in.
  RegionRef region;
  LocationRef location;
  Scope scope = Scope::Kernel;

 private:
  std::shared_ptr<Module> module_;
  std::shared_ptr<Function> function_;
  // For each value that declares buffers, the first of them and their number.
  std::map<Value, std::pair<int, int>> declared_;
  // By the first of such buffers, the call depth of its name.
  std::map<int, int> name_depths_;
  int depth_ = 0;
  const OpDef* outermost_ = nullptr;
  bool implies_ = true;
};

// One call of an operation, as its `verify` and `expand` hooks see it. Arguments are numbered as the parameters are.
class Call {
 public:
  Call(Builder& builder, Op& op) : builder(builder), op(op) {}

  const Operand& operator[](int index) const { return op.args[index]; }
  const TileType& tile(int index) const { return op.args[index].tile(); }
  Dialect dialect() const { return builder.module().dialect; }
  // For a call whose meaning depends on the dialect. `difference` is a literal that names what differs.
  bool has_todays_meaning(std::string_view difference) const {
    builder.module().dialect_differences.insert(difference);
    return dialect() == Dialect::Latest;
  }
  // "`x`": the user's name for an argument, else the parameter's.
  std::string name(int index) const { return op.args[index].name_or(op.def->params[index].name); }
  // Whether the user wrote this call, and if so how each argument was passed. None counts as passed.
  bool is_written() const { return !builder.is_nested(); }
  Passed passed(int index) const { return is_written() ? passing[index] : Passed::No; }

  Value returns(Type type);
  // Converts a scalar argument, so that the meaning reads bits of that dtype.
  void cast(int index, DType dtype) { op.args[index] = builder.cast(op.args[index], dtype); }
  void declare(Declaration declaration);

  // The message continues the operation's name: "needs a ...".
  [[noreturn]] void fail(Code code, const std::string& message, std::string help = {}) const;
  void require_core(CoreKind core, std::string_view what) const;
  void require_same_dtype(int first, int second) const;
  void require_dtype(int index, DTypeSet allowed) const;
  void require_layout(int index, EnumSet<Layout> allowed) const;
  void require_length(int index, size_t length) const;
  // Checks only an integer that is known at compile time, so `run` must check it again.
  void require_range(int index, int64_t low, int64_t high, Code code) const;
  // The items of a list that is known at compile time.
  std::vector<int64_t> constants(int index) const;

  Builder& builder;
  Op& op;
  std::vector<Passed> passing;
};

}  // namespace tilepipe
