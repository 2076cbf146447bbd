// SSBUF, through which the cores of a block pass structs. The front end gives a struct as the list of its scalars.
#include <algorithm>
#include <cstring>

#include "ir/builder.h"
#include "machine/exec.h"
#include "support/integers.h"

namespace tilepipe {
namespace {

using namespace param;

enum : uint8_t { kFields, kOffset };

// The device copies whole words.
constexpr int64_t kWord = 4;
// What a core has when the kernel uses only its kind.
constexpr int64_t kPrivateBytes = 1024;

// Calls visit(item, dtype, offset) for each scalar as C lays them out, and returns the bytes that are copied.
template <class Visit>
int64_t lay_out(const Operand& fields, Visit visit) {
  int64_t end = 0;
  int64_t alignment = kWord;
  int item = 0;
  for (const Operand& field : fields.items()) {
    const int64_t size = bytes_of(field.dtype());
    end = round_up(end, size);
    visit(item++, field.dtype(), end);
    end += size;
    alignment = std::max(alignment, size);
  }
  return round_up(end, alignment);
}

int64_t size_of(const Operand& fields) {
  return lay_out(fields, [](int /*item*/, DType /*dtype*/, int64_t /*offset*/) {});
}

// Not yet accessed.
Matrix bytes_in_buffer(Exec& exec) {
  const int64_t offset = exec.integer(kOffset);
  const int64_t size = size_of(exec[kFields]);
  const int64_t room =
      exec.core.grid->cores_per_block(CoreKind::Vector) > 1 ? info_of(Space::Shared).size : kPrivateBytes;
  if (offset < 0 || offset > room - size) {
    exec.fault(Code::OutOfBounds, cat("`", exec.op().short_name(), "` touches bytes ", offset, "..",
                                      saturating_add(offset, size), " of SSBUF, of which this kernel has ", room));
  }
  if (offset % kWord != 0)
    exec.fault(Code::Misaligned, cat("`", exec.op().short_name(), "` needs a multiple of ", kWord, ", not ", offset));
  return {.address = offset,
          .rows = 1,
          .cols = size,
          .row = {size},
          .memory = on_chip_memory(Space::Shared, 0),
          .declaration = exec.op().declaration};
}

void verify_access(Call& call) { call.declare({.name = "SSBUF", .type = Type::scalar(DType::UInt8)}); }

void run_store(Exec& exec) {
  const Matrix bytes = exec.write(bytes_in_buffer(exec));
  std::memset(bytes.at(0, 0), 0, bytes.cols);
  lay_out(exec[kFields], [&](int item, DType dtype, int64_t offset) {
    Matrix::dense(bytes.at(0, offset), dtype, 1, 1).set(0, 0, exec.bits(kFields, item));
  });
}

void verify_load(Call& call) {
  verify_access(call);
  for (const Operand& field : call[kFields].items()) call.returns(Type::scalar(field.dtype()));
}

void run_load(Exec& exec) {
  const Matrix bytes = exec.read(bytes_in_buffer(exec));
  lay_out(exec[kFields], [&](int item, DType dtype, int64_t offset) {
    const Slot bits = Matrix::dense(bytes.at(0, offset), dtype, 1, 1).get(0, 0);
    exec.set_result(dtype == DType::Bool ? static_cast<Slot>(bits != 0) : bits, item);
  });
}

const Family family([](Registry& registry) {
  const std::vector<Param> params{{"fields", Kind::List}, integer("offset")};
  registry.add({.name = "ir.ssbuf_store", .params = params, .verify = verify_access, .run = run_store});
  registry.add({.name = "ir.ssbuf_load", .params = params, .verify = verify_load, .run = run_load});
});

}  // namespace
}  // namespace tilepipe
