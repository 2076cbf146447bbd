// Finds the operations that have made the NaNs and infinities that reach global memory, as a journal is read.
#pragma once

#include <set>

#include "inspect/history/slice.h"

namespace tilepipe::inspect {

class NonFiniteSearch : public Slice {
 public:
  NonFiniteSearch(Journal& journal, const Structure& structure, const LaunchOptions& options);

  // After rewind(). A NaN that was made from infinities counts only if those have no origin here, as in a mask.
  std::vector<Finding> finish();

 private:
  struct Named {
    std::string name;
    Number value;
  };

  void meet(const Operation& operation) override;
  void meet(NodeId id) override;
  void pass(const Passage& passage) override;
  void pass(const Node& node) override;
  template <class Uses>
  static void add_scalars(std::vector<Named>& operands, const Uses& uses);
  // Returns whether the operands are all finite.
  bool note_origin(const Event& event, int thread, const Named& result, const std::vector<Named>& operands);

  // By whether its operands are finite, and by line. The journal is read backwards, so the earliest execution stays.
  std::map<bool, std::map<std::pair<std::string, int>, Finding>> origins_;
  std::map<const Site*, Event> stores_;
};

}  // namespace tilepipe::inspect
