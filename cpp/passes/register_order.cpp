// Finds which of a vector function's accesses to UB the hardware keeps in order on every path.
#include <algorithm>
#include <map>
#include <utility>

#include "passes/registers.h"

namespace tilepipe::vf {
namespace {

// The analysis costs more than the square of a function's length, so it leaves longer ones to the checker.
constexpr size_t kMaxAccesses = 512, kMaxOperations = 2048;

// A register is known by its name, as the device's compiler knows it.
std::vector<std::string> registers_of(const Op& access) {
  std::vector<Value> values = access.results;
  for (size_t i = kOwn; is_store(access) && i < std::min<size_t>(kOwn + 2, access.args.size()); ++i) {
    if (access.args[i].is(Kind::Register) || (i == kOwn && access.args[i].is(Kind::Mask)))
      values.push_back(access.args[i].value());
  }
  std::vector<std::string> names;
  names.reserve(values.size());
  for (Value value : values) names.push_back(value->name.empty() ? cat(value->id) : value->name);
  return names;
}

// Follows the body in program order. Each row of its state is a set of accesses: those that may still be running at
// some moment, such as when a value exists. Paths that meet unite their sets, and the empty state stands for no path.
class Analysis {
 public:
  Analysis(Region& body, std::vector<Op*> accesses) : accesses_(std::move(accesses)) {
    find_shared_registers();
    size_t rows = kFirstAccess + accesses_.size();
    auto give_row = [&](Value value) {
      if (rows_.emplace(value, rows).second) ++rows;
    };
    walk(body, [&](const Op& op) {
      if (op.is(Construct::Assign) && kCarriers.has(op.args[0].type().kind)) give_row(op.args[0].value());
      for (Value result : op.results) {
        if (kCarriers.has(result->type.kind) || (!op.args.empty() && op.args[0].is(Kind::Register))) give_row(result);
      }
    });
    words_ = (accesses_.size() + 63) / 64;
    state_.resize(rows * words_);
    unordered_.assign(accesses_.size(), Bits(words_));
    if (words_ > 0) visit(body);
  }

  void finish() {
    for (size_t number = 0; number < accesses_.size(); ++number) {
      std::string order(accesses_.size(), kFollows);
      for (size_t other = 0; other < accesses_.size(); ++other) {
        if ((unordered_[number][other / 64] >> other % 64 & 1) != 0) order[other] = kMayOvertake;
      }
      for (const size_t other : sharers_[number]) order[other] = kFollows;
      accesses_[number]->args[kOrder] = Operand::of_string(std::move(order));
    }
  }

 private:
  using Bits = std::vector<uint64_t>;
  // The rows: now; when the barriers so far let a load start, and a store; when each access has ended; the values.
  enum : uint8_t { kNow, kNextLoad, kNextStore, kFirstAccess };
  static constexpr KindSet kCarriers{Kind::Register, Kind::Mask, Kind::Stream};

  void find_shared_registers() {
    std::map<std::string, std::vector<size_t>> users;
    for (size_t number = 0; number < accesses_.size(); ++number) {
      for (const std::string& name : registers_of(*accesses_[number])) users[name].push_back(number);
    }
    for (size_t number = 0; number < accesses_.size(); ++number) {
      std::vector<size_t>& sharers = sharers_.emplace_back(1, number);
      for (const std::string& name : registers_of(*accesses_[number]))
        std::ranges::copy(users[name], std::back_inserter(sharers));
    }
  }

  // Returns whether `into` has grown.
  static bool unite(Bits& into, const Bits& other) {
    into.resize(std::max(into.size(), other.size()));
    bool has_grown = false;
    for (size_t i = 0; i < other.size(); ++i) {
      has_grown = has_grown || (other[i] & ~into[i]) != 0;
      into[i] |= other[i];
    }
    return has_grown;
  }
  uint64_t* row(size_t index) { return &state_[index * words_]; }
  void wait_for(uint64_t* running, size_t index) {
    for (size_t i = 0; i < words_; ++i) running[i] &= row(index)[i];
  }

  void visit(const Region& region) {
    for (const Op& op : region.ops) {
      if (op.is(Construct::Exit)) {
        unite(exits_[op.label()], std::exchange(state_, Bits(state_.size())));
      } else if (op.is(Construct::If)) {
        visit_branch(op);
      } else if (op.regions.empty()) {
        visit_instruction(op);
      } else {
        op.is_loop() ? visit_loop(op) : visit(*op.regions[0]);
        unite(state_, std::exchange(exits_[op.label()], {}));
      }
    }
  }

  void visit_branch(const Op& branch) {
    Bits other = state_;
    visit(*branch.regions[0]);
    state_.swap(other);
    if (branch.regions.size() > 1) visit(*branch.regions[1]);
    unite(state_, other);
  }

  // A loop's first state is kept from one visit to the next, so that nested loops do not multiply the visits.
  void visit_loop(const Op& loop) {
    const Bits before = state_;
    Bits& first = loop_starts_[&loop];
    unite(first, before);
    ++depth_;
    do {
      state_ = first;
      visit(*loop.regions[0]);
    } while (unite(first, state_));
    if (--depth_ == 0) loop_starts_.clear();
    if (!loop.is(Construct::For)) {
      std::ranges::fill(state_, 0);
      return;
    }
    const auto start = loop.args[1].known_integer(), stop = loop.args[2].known_integer();
    if (!start || !stop || *start >= *stop || loop.args[3].known_integer().value_or(0) <= 0) unite(state_, before);
  }

  void visit_instruction(const Op& op) {
    if (op.has(Trait::OrdersAccesses)) return pass_barrier(static_cast<int>(op.args[0].integer()));
    Bits running(row(kNow), row(kNow) + words_);
    auto wait_for_value = [&](const Operand& leaf) {
      if (const auto found = rows_.find(leaf.value()); found != rows_.end()) wait_for(running.data(), found->second);
    };
    auto give = [&](Value value) {
      if (const auto found = rows_.find(value); found != rows_.end()) std::ranges::copy(running, row(found->second));
    };
    if (op.is(Construct::Assign)) {
      if (op.args[1].is_value()) wait_for_value(op.args[1]);
      return give(op.args[0].value());
    }
    // Which value a selection takes is not known yet.
    if (!op.is(Construct::Select)) for_each_mention(op, wait_for_value);
    if (is_access(op)) {
      const auto number = static_cast<size_t>(op.args[kNumber].integer());
      wait_for(running.data(), is_store(op) ? kNextStore : kNextLoad);
      for (const size_t other : sharers_[number]) wait_for(running.data(), kFirstAccess + other);
      unite(unordered_[number], running);
      for (const Operand& arg : op.args) {
        if (is_store(op) && arg.is(Kind::Stream)) give(arg.value());
      }
      for (size_t word = number / 64; word < state_.size(); word += words_) state_[word] |= uint64_t{1} << number % 64;
      running[number / 64] &= ~(uint64_t{1} << number % 64);
      std::ranges::copy(running, row(kFirstAccess + number));
    }
    std::ranges::for_each(op.results, give);
  }

  void pass_barrier(int orders) {
    for (size_t access = 0; access < accesses_.size(); ++access) {
      const bool stores = is_store(*accesses_[access]);
      if (stores && (orders & kStoreThenLoad) != 0) wait_for(row(kNextLoad), kFirstAccess + access);
      if ((orders & (stores ? kStoreThenStore : kLoadThenStore)) != 0) wait_for(row(kNextStore), kFirstAccess + access);
    }
  }

  std::vector<Op*> accesses_;
  // By access: those that use one of its registers, and those that may be running when it starts.
  std::vector<std::vector<size_t>> sharers_;
  std::vector<Bits> unordered_;
  std::map<Value, size_t> rows_;
  size_t words_ = 0;
  Bits state_;
  std::map<int64_t, Bits> exits_;
  std::map<const Op*, Bits> loop_starts_;
  int depth_ = 0;
};

}  // namespace

void order_accesses(Op& call) {
  Region& body = *call.regions.at(0);
  std::vector<Op*> accesses;
  size_t operations = 0;
  walk(body, [&](Op& op) {
    ++operations;
    if (!is_access(op)) return;
    op.args[kNumber] = static_cast<int>(accesses.size());
    std::string names;
    for (const std::string& name : registers_of(op)) names += names.empty() ? name : cat(" ", name);
    op.args[kRegisterNames] = Operand::of_string(std::move(names));
    accesses.push_back(&op);
  });
  const bool is_long = accesses.size() > kMaxAccesses || operations > kMaxOperations;
  call.args[kCallAccesses] = static_cast<int>(accesses.size());
  call.args[kCallIsLong] = is_long ? 1 : 0;
  if (!is_long) Analysis(body, std::move(accesses)).finish();
}

}  // namespace tilepipe::vf
