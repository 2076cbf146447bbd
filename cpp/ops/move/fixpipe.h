// The FIX pipe's path out of L0C, which can apply ReLU, scale and convert.
#pragma once

#include "ir/builder.h"
#include "layout/matrix.h"
#include "machine/exec.h"

namespace tilepipe {

Param relu_param();
Param scale_param();

// The positions of these arguments in an operation.
struct FixpipeParams {
  int dst, src, relu, scale, phase;
};

// If the source is not in L0C, checks that none of the options is given.
void verify_fixpipe(Call& call, const FixpipeParams& params);

class Fixpipe {
 public:
  // Reads the scales of `cols` columns, if there is one for each.
  Fixpipe(Exec& exec, const FixpipeParams& params, int64_t cols);

  // `first_col` is the place of `src` among those columns.
  void apply(const Matrix& dst, const Matrix& src, int64_t first_col = 0) const;

 private:
  Matrix rescaled(const Matrix& src, int64_t first_col, bool adds_offsets) const;

  Control control_;
  bool relu_ = false;
  bool scales_ = false;
  uint64_t common_word_ = 0;
  Matrix column_words_;
};

}  // namespace tilepipe
