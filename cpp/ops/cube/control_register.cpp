// Reads and writes of a core's control register. target/control.h says what its bits mean.
#include "ir/builder.h"
#include "machine/exec.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kFirstBit, kLastBit, kValue };

constexpr uint64_t bit(int index) { return uint64_t{1} << index; }

constexpr uint64_t kResetValue = 0x1000000000000008;
constexpr uint64_t kWritable = uint64_t{0x1F} << Control::kAtomicType | bit(Control::kMatmulInHf8) |
                               bit(Control::kFloatsPass) | bit(Control::kFloat8KeepsNaN) |
                               bit(Control::kIntegersSaturate) | bit(Control::kCastsWrap) |
                               bit(Control::kGlobalSaturation);

struct Field {
  int64_t first, last;

  uint64_t largest() const { return ~uint64_t{0} >> (63 - (last - first)); }
  uint64_t mask() const { return largest() << first; }
  uint64_t read(uint64_t bits) const { return (bits & mask()) >> first; }
  void write(uint64_t& bits, uint64_t value) const { bits = (bits & ~mask()) | value << first; }
};

Field field_of(const Op& op) { return {*op.args[kFirstBit].known_integer(), *op.args[kLastBit].known_integer()}; }

Field verify_field(const Call& call) {
  call.require_range(kFirstBit, 0, 63, Code::InvalidArgument);
  const Field field = field_of(call.op);
  call.require_range(kLastBit, field.first, 63, Code::InvalidArgument);
  return field;
}

void verify_write(Call& call) {
  const Field field = verify_field(call);
  if ((field.mask() & ~kWritable) != 0) {
    call.fail(Code::InvalidArgument, cat("cannot change bits ", field.first, " to ", field.last),
              "the writable bits are 6 to 10, 45, 48, 50, 53, 59 and 60");
  }
  if (call.op.args.size() > kValue)
    call.require_range(kValue, 0, static_cast<int64_t>(field.largest()), Code::InvalidArgument);
}

void run_set(Exec& exec) {
  const Field field = field_of(exec.op());
  field.write(exec.core.control.bits,
              exec.integer_within(kValue, 0, static_cast<int64_t>(field.largest()), Code::InvalidArgument));
}

void run_reset(Exec& exec) {
  const Field field = field_of(exec.op());
  field.write(exec.core.control.bits, field.read(kResetValue));
}

const EnumDef kSaturationMode{"SaturationFlagMode", {"FLOAT", "FLOAT8", "INT", "CAST"}};

// One bit, and its value while that kind of result saturates.
struct SaturationFlag {
  int bit;
  bool saturating;
};
constexpr std::array<SaturationFlag, 4> kSaturationFlags{{{Control::kFloatsPass, false},
                                                          {Control::kFloat8KeepsNaN, false},
                                                          {Control::kIntegersSaturate, true},
                                                          {Control::kCastsWrap, false}}};

void run_set_saturation(Exec& exec) {
  const SaturationFlag flag = kSaturationFlags.at(exec[0].integer());
  Field{flag.bit, flag.bit}.write(exec.core.control.bits, (exec.bits(1) != 0) == flag.saturating ? 1 : 0);
}

void run_get_saturation(Exec& exec) {
  const SaturationFlag flag = kSaturationFlags.at(exec[0].integer());
  exec.set_result(exec.core.control.has(flag.bit) == flag.saturating ? 1 : 0);
}

const Family family([](Registry& registry) {
  const Param first = integer("start_bit").constant();
  const Param last = integer("end_bit").constant();
  const Param mode = choice("mode", kSaturationMode).keyword();
  registry.add({.name = "set_ctrl_spr",
                .doc = "Writes a range of bits of the control register, both ends included.",
                .params = {first, last, integer("value")},
                .verify = verify_write,
                .run = run_set});
  registry.add({.name = "reset_ctrl_spr",
                .doc = "Gives a range of bits of the control register their documented reset value.",
                .params = {first, last},
                .verify = verify_write,
                .run = run_reset});
  registry.add({.name = "get_ctrl_spr",
                .doc = "A range of bits of the control register, both ends included.",
                .params = {first, last},
                .verify =
                    [](Call& call) {
                      verify_field(call);
                      call.returns(Type::scalar(DType::Int64));
                    },
                .run = [](Exec& exec) { exec.set_result(field_of(exec.op()).read(exec.core.control.bits)); }});
  registry.add({.name = "set_saturation_flag",
                .doc = "Turns saturation on or off for one kind of result.",
                .params = {mode, Param{"enable", Kind::Bool}.keyword()},
                .run = run_set_saturation});
  registry.add({.name = "get_saturation_flag",
                .doc = "Whether one kind of result saturates.",
                .params = {mode},
                .verify = [](Call& call) { call.returns(Type::scalar(DType::Bool)); },
                .run = run_get_saturation});
});

}  // namespace
}  // namespace tilepipe
