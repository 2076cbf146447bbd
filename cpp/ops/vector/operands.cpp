#include "ops/vector/operands.h"

#include <cmath>

namespace tilepipe {

Param ub_tile(std::string_view name, DTypeSet dtypes) { return param::tile(name).in(Space::Vec).of(dtypes); }

Param workspace() { return ub_tile("tmp").scratch(); }

void add_tile_operation(Registry& registry, OpDef def) {
  def.cores = CoreKind::Vector;
  def.pipe = Pipe::V;
  if (def.cost == Cost::Scalar) def.cost = Cost::Vector;
  registry.add(std::move(def));
}

void add_along_each_dim(Registry& registry, DimNames names, OpDef def) {
  def.name = names.per_row;
  add_tile_operation(registry, def);
  def.name = names.per_column;
  def.variant += kPerColumn;
  add_tile_operation(registry, def);
  if (names.with_dim.empty()) return;
  def.name = names.with_dim;
  def.params.push_back(param::integer("dim").constant().keyword().defaults_to(kPerRow));
  add_tile_operation(registry, def);
}

int dim_of(const Op& op) {
  if (!op.def->params.back().is_keyword_only) return op.def->variant % 2;
  return op.args.back().known_integer() == kPerRow ? kPerRow : kPerColumn;
}

int dim_of(const Call& call) {
  if (call.op.def->params.back().is_keyword_only)
    call.require_range(static_cast<int>(call.op.args.size()) - 1, kPerRow, kPerColumn, Code::InvalidArgument);
  return dim_of(call.op);
}

void convert_scalar(Call& call, int index, int model) {
  const Operand& scalar = call[index];
  const DType dtype = call[model].dtype();
  const bool may_truncate = call.builder.scope == Scope::TileFunction;
  if (!may_truncate && is_integer(dtype) && scalar.tag() == Operand::Tag::Float &&
      std::trunc(scalar.real()) != scalar.real()) {
    call.fail(Code::DTypeMismatch, cat("works on ", dtype, " elements, which cannot hold ", scalar.describe()),
              "cast the tile to a float type first");
  }
  call.cast(index, dtype);
}

void require_like(Call& call, int index, int model) {
  if (call[index].is_scalar()) {
    convert_scalar(call, index, model);
    return;
  }
  call.require_same_dtype(model, index);
  call.require_layout(index, Layout::ND);
}

void require_all_alike(Call& call) {
  for (int i = 0; i < static_cast<int>(call.op.args.size()); ++i) {
    const Param& param = call.op.def->params[i];
    if (!param.is_keyword_only && param.role != Role::Scratch) require_like(call, i, 0);
  }
}

Matrix read_tile(Exec& exec, int param, Shape2 extent) {
  const Matrix matrix = exec.access(param, extent);
  if (const Shape2 valid = exec.tile(param).valid;
      !matrix.empty() && (valid.rows < extent.rows || valid.cols < extent.cols)) {
    exec.report(Severity::Note, Code::ShapeMismatch,
                cat("`", exec.op().short_name(), "` reads ", extent.text(), " elements of ", exec.name(param),
                    ", whose valid shape is ", valid.text()),
                "give the operands the same valid shape");
  }
  return matrix;
}

Matrix read_operand(Exec& exec, int param, Shape2 extent, uint64_t& scalar_storage) {
  if (!exec[param].is_scalar()) return read_tile(exec, param, extent);
  scalar_storage = exec.bits(param);
  Matrix repeated = Matrix::dense(&scalar_storage, exec[param].dtype(), extent.rows, extent.cols);
  repeated.row.stride = repeated.col.stride = 0;
  return repeated;
}

}  // namespace tilepipe
