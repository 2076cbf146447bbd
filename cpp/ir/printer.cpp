#include "ir/module.h"

namespace tilepipe {
namespace {

std::string text_of(const Operand& operand);

std::string text_of(const std::vector<Operand>& operands) {
  std::vector<std::string> items;
  items.reserve(operands.size());
  for (const Operand& operand : operands) items.push_back(text_of(operand));
  return join(items, ", ");
}

std::string text_of(const Operand& operand) {
  switch (operand.tag()) {
    case Operand::Tag::Int: return cat(operand.integer());
    case Operand::Tag::Float: return cat(operand.real());
    case Operand::Tag::String: return cat("\"", operand.string(), "\"");
    case Operand::Tag::TileType: return Type::of_tile(operand.tile()).text();
    case Operand::Tag::List: return cat("[", text_of(operand.items()), "]");
    case Operand::Tag::Slice: return cat("slice(", text_of(operand.items()), ")");
    case Operand::Tag::Value: {
      const ValueInfo& value = *operand.value();
      return value.constant ? cat(value.type.dtype, "(", hex(*value.constant), ")") : cat(value.name, "%", value.id);
    }
    default: return operand.describe();
  }
}

void print_region(const Region& region, const std::string& indent, std::string& text) {
  for (const Op& op : region.ops) {
    text += indent;
    if (!op.results.empty()) text += text_of(std::vector<Operand>(op.results.begin(), op.results.end())) + " = ";
    text += cat(op.def->name, "(", text_of(op.args), ")");
    if (op.pipe != Pipe::S) text += cat(" on ", op.pipe);
    for (const RegionRef& inner : op.regions) {
      text += " {\n";
      print_region(*inner, indent + "  ", text);
      text += indent + "}";
    }
    text += "\n";
  }
}

}  // namespace

std::string print(const Module& module) {
  std::string text;
  for (const auto& function : module.functions) {
    if (!function) continue;
    const std::vector<Operand> parameters(function->parameters.begin(), function->parameters.end());
    text += cat(function->core, " ", module.name, "(", text_of(parameters), ") {\n");
    print_region(*function->body, "  ", text);
    text += "}\n";
  }
  return text;
}

}  // namespace tilepipe
