#pragma once

#include "plan/plan.h"

namespace softtpu {

struct StripSizes {
  // Of the largest array that a run of steps hands from one to the next. A smaller one is in the
  // cache anyway.
  int64_t least_bytes = 512 << 10;
  // Of that array's part in one strip.
  int64_t best_strip_bytes = 64 << 10;
  int64_t most_strip_bytes = 512 << 10;
  int64_t least_count = 8;
  // Each strip of a product packs the right operand again, unless it has matrices of its own.
  int64_t least_matmul_rows = 64;
};

// Replaces each run of loops and products that work row by row with one step, which takes a strip
// of rows through all of them. So a softmax or a product's epilogue reads memory once, and what
// only the run needs never leaves the cache. The plan's slots must have their releases.
//
//   s = matmul(q, k)            for each strip of 64 rows:
//   m = max of rows(s)    =>      s = matmul(q[strip], k)
//   e = exp(s - m)                e[strip] = exp(s - max of rows(s))
void CutIntoStrips(plan::Plan& plan, const StripSizes& sizes = {});

}  // namespace softtpu
