// Finds which of a vector function's accesses to UB the hardware keeps in order without a further vf.mem_bar.
#include <algorithm>
#include <map>
#include <set>

#include "passes/registers.h"

namespace tilepipe::vf {
namespace {

// Of accesses, by number.
class Set {
 public:
  bool has(size_t member) const { return member / 64 < words_.size() && (words_[member / 64] >> member % 64 & 1) != 0; }
  void add(size_t member) {
    words_.resize(std::max(words_.size(), member / 64 + 1));
    words_[member / 64] |= uint64_t{1} << member % 64;
  }
  void add(const Set& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
  }
  void remove(size_t member) {
    if (has(member)) words_[member / 64] ^= uint64_t{1} << member % 64;
  }

 private:
  std::vector<uint64_t> words_;
};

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

// Which loads every lane of a value is computed from. It never guesses: variables, partial masks and operations that
// move lanes end a chain.
class Sources {
 public:
  explicit Sources(Region& body) {
    walk(body, [&](const Op& op) {
      if (op.has(Trait::FillsEveryLane)) loaded_[op.results[0]].add(op.args[kNumber].integer());
      if (op.has(Trait::SelectsEveryLane)) full_masks_.insert(op.results[0]);
      if (is_unmasked_arithmetic(op)) inherit(op);
    });
  }

  bool feeds(size_t load, const Op& store) const {
    // A store through an unalign register holds some bytes back.
    if (!is_store(store) || std::ranges::any_of(store.args, [](const Operand& arg) { return arg.is(Kind::Stream); }))
      return false;
    const auto found = computed_.find(store.args[kOwn].value());
    const bool has_second = store.args.size() > kOwn + 1 && store.args[kOwn + 1].is(Kind::Register);
    return !has_second && found != computed_.end() && found->second.has(load);
  }

 private:
  bool is_unmasked_arithmetic(const Op& op) const {
    return op.def->flow == Flow::Lanewise && std::ranges::any_of(op.args, [&](const Operand& arg) {
             return full_masks_.contains(arg.value()) && bytes_of(arg.dtype()) <= bytes_of(op.args[0].dtype());
           });
  }

  void inherit(const Op& op) {
    Set sources;
    for (const Operand& arg : op.args) {
      if (!arg.is(Kind::Register)) continue;
      sources.add(loaded_[arg.value()]);
      sources.add(computed_[arg.value()]);
    }
    computed_[op.results[0]] = sources;
  }

  std::set<Value> full_masks_;
  std::map<Value, Set> loaded_, computed_;
};

// Follows the body in program order, each loop twice, and notes for each value the accesses that end before it exists.
class Analysis {
 public:
  explicit Analysis(Region& body) {
    walk(body, [&](Op& op) {
      if (!is_access(op)) return;
      op.args[kNumber] = static_cast<int>(accesses_.size());
      for (const std::string& name : registers_of(op)) users_[name].add(accesses_.size());
      accesses_.push_back(&op);
    });
    before_access_.resize(accesses_.size());
    visit(body, 0);
  }

  int finish(const Sources& sources) {
    for (size_t number = 0; number < accesses_.size(); ++number) {
      const Set same = sharing_a_register(*accesses_[number]);
      std::string order(2 * accesses_.size(), static_cast<char>(Order::None));
      for (size_t other = 0; other < accesses_.size(); ++other) {
        if (sources.feeds(other, *accesses_[number])) order[accesses_.size() + other] = kComputedFrom;
        if (before_access_[number].has(other)) order[other] = static_cast<char>(Order::Follows);
        if (same.has(other) || other == number) order[other] = static_cast<char>(Order::SameRegister);
      }
      accesses_[number]->args[kOrder] = Operand::of_string(std::move(order));
    }
    return static_cast<int>(accesses_.size());
  }

 private:
  // Loops nested deeper than the hardware allows are followed once, which keeps this linear.
  static constexpr int kRepeatedDepth = 4;

  Set sharing_a_register(const Op& access) {
    Set sharing;
    for (const std::string& name : registers_of(access)) sharing.add(users_[name]);
    return sharing;
  }

  void visit(const Region& region, int depth) {
    for (const Op& op : region.ops) {
      const bool loops = op.is_loop();
      for (const RegionRef& inner : op.regions) {
        for (int run = loops && depth < kRepeatedDepth ? 2 : 1; run > 0; --run) visit(*inner, depth + (loops ? 1 : 0));
      }
      if (op.regions.empty()) visit(op);
    }
  }

  void visit(const Op& op) {
    Set before;
    for_each_mention(op, [&](const Operand& leaf) {
      if (const auto found = before_value_.find(leaf.value()); found != before_value_.end()) before.add(found->second);
    });
    if (op.has(Trait::OrdersAccesses)) pass_barrier(static_cast<int>(op.args[0].integer()));
    if (op.is(Construct::Assign) && !op.args[0].is_scalar()) before_value_[op.args[0].value()] = before;
    if (is_access(op)) run_access(op, before);
    for (Value result : op.results) {
      if (result->type.kind != Kind::Scalar || op.args[0].is(Kind::Register)) before_value_[result] = before;
    }
  }

  void run_access(const Op& op, Set& before) {
    const auto number = static_cast<size_t>(op.args[kNumber].integer());
    before.add(is_store(op) ? before_stores_ : before_loads_);
    const Set same = sharing_a_register(op);
    for (size_t other = 0; other < accesses_.size(); ++other) {
      if (same.has(other) && started_.has(other)) add_with_past(before, other);
    }
    before_access_[number] = before;
    started_.add(number);
    // What was known of its last run does not hold for this one.
    before_loads_.remove(number);
    before_stores_.remove(number);
    if (is_store(op)) {
      for (auto& entry : before_value_) entry.second.remove(number);
      for (const Operand& arg : op.args) {
        if (arg.is(Kind::Stream)) before_value_[arg.value()] = before;
      }
    }
    before.add(number);
  }

  void add_with_past(Set& set, size_t access) const {
    set.add(access);
    set.add(before_access_[access]);
  }

  void pass_barrier(int orders) {
    for (size_t access = 0; access < accesses_.size(); ++access) {
      if (!started_.has(access)) continue;
      const bool stores = is_store(*accesses_[access]);
      if (stores && (orders & kStoreThenLoad) != 0) add_with_past(before_loads_, access);
      if ((orders & (stores ? kStoreThenStore : kLoadThenStore)) != 0) add_with_past(before_stores_, access);
    }
  }

  std::vector<Op*> accesses_;
  std::map<std::string, Set> users_;
  std::map<Value, Set> before_value_;
  std::vector<Set> before_access_;
  Set started_;
  // What the barriers so far put before each later load, and before each later store.
  Set before_loads_, before_stores_;
};

}  // namespace

int order_accesses(Region& body) {
  Analysis analysis(body);
  return analysis.finish(Sources(body));
}

}  // namespace tilepipe::vf
