// A kernel built, compiled and launched with no Python.
#include <gtest/gtest.h>

#include <numeric>

#include "ir/builder.h"
#include "launch/launch.h"
#include "passes/passes.h"

namespace tilepipe {
namespace {

using List = std::vector<Operand>;

constexpr int kRows = 4;
constexpr int kCols = 8;

// Each block doubles one row in place. Line n holds the n-th of load, add and store.
std::shared_ptr<Module> doubling_kernel(bool auto_mutex) {
  auto module = std::make_shared<Module>(Module{.name = "double", .auto_mutex = auto_mutex, .parameter_count = 1});
  module->declarations.push_back({.name = "x", .type = Type::tensor(DType::FP32, {kRows, kCols}, Layout::ND)});
  Builder builder(module, CoreKind::Vector);
  auto at_line = [&](int line) { builder.location = std::make_shared<Location>(Location{"kernel.py", line}); };
  at_line(0);
  const Operand x = builder.function().parameters[0];
  const Operand type = builder.call("ir.TileType", {List{1, kCols}, DType::FP32});
  const Operand group = builder.call("make_tile_group", {}, {{"type", type}, {"addrs", 0}, {"mutex_ids", List{3}}});
  builder.name(group.value(), "rows");
  const Operand row = builder.call("group.current", {group});
  const List offsets{builder.call("get_block_idx", {}), 0};
  at_line(1);
  builder.call("load", {row, x, offsets});
  at_line(2);
  builder.call("add", {row, row, row});
  at_line(3);
  builder.call("store", {x, row, offsets});
  return module;
}

LaunchResult run(const std::shared_ptr<Module>& module, std::vector<float>& x) {
  const Argument argument{reinterpret_cast<std::byte*>(x.data()), std::ssize(x) * 4, {kRows, kCols}};
  return launch(*compile(module), {argument}, {.block_dim = kRows, .threads = 2});
}

TEST(Kernel, RunsOnEveryBlock) {
  std::vector<float> x(kRows * kCols);
  std::iota(x.begin(), x.end(), 0.0F);
  EXPECT_TRUE(run(doubling_kernel(true), x).findings.empty());
  for (int i = 0; i < kRows * kCols; ++i) EXPECT_EQ(x[i], 2.0F * i);
}

TEST(Kernel, RacesWithoutAutoMutex) {
  std::vector<float> x(kRows * kCols);
  const LaunchResult result = run(doubling_kernel(false), x);
  ASSERT_FALSE(result.findings.empty());
  const Finding& first = result.findings[0];
  EXPECT_EQ(first.code, Code::Race);
  ASSERT_EQ(first.edits.size(), 1U);
  EXPECT_EQ(first.edits[0].before->line, 2);
  EXPECT_EQ(first.places.at(0).location->line + first.places.at(1).location->line, 1 + 2);
}

TEST(Kernel, PrintsWithTheUsersNamesAndTheLocksOfAutoMutex) {
  const std::shared_ptr<Module> module = doubling_kernel(true);
  compile(module);
  const std::string text = print(*module);
  EXPECT_NE(text.find("rows%"), std::string::npos) << text;
  EXPECT_LT(text.find("ir.lock(PipeType.MTE2"), text.find("load(")) << text;
}

TEST(Records, EachHasOneMeaningAndPublicOnesHaveADoc) {
  for (const auto& [name, def] : Registry::global().ops()) {
    // A register operation expands to itself, and then merges the result.
    const bool keeps_itself = def.scopes == Scope::VectorFunction && def.decode != nullptr;
    // Beside `run`, `decode` only gives a short path.
    const int meanings =
        (def.expand != nullptr && !keeps_itself ? 1 : 0) + (def.decode != nullptr || def.run != nullptr ? 1 : 0);
    if (def.is_internal()) continue;
    EXPECT_EQ(meanings, 1) << name;
    const bool is_operator = name.starts_with("scalar.");
    EXPECT_TRUE(is_operator || def.doc.ends_with(".")) << name;
  }
}

}  // namespace
}  // namespace tilepipe
