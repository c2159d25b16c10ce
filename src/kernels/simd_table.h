#pragma once

#include <cstddef>
#include <cstdint>

#include "scalar/lane_program.h"
#include "scalar/product.h"

namespace softtpu::kernels {

// Loops read whole vectors, so this many bytes after the end of any array must be readable.
constexpr int kReadSlack = 256;

// A register's contents. A uniform one has mask 0, and holds only LaneProgram::kGroup lanes.
struct Lanes {
  const char* data;
  size_t mask;
};

// `rows` runs of `length` elements each. Strides count elements.
struct Runs {
  int64_t rows;
  int64_t row_stride;
  int64_t length;
  int64_t stride;
};

// Where a few neighbouring positions lie in memory. The next as many lie `stride` further on.
struct Pattern {
  alignas(64) int32_t offsets[16];  // none is negative
  int64_t length;
  int64_t span;  // above every offset
  int64_t stride;
};

// Sums of `length` products each, for `groups` matrices of `width` columns. With one column, both
// factors' rows are dense; with more, `a`'s are, and `b` has one element for each row.
struct Products {
  struct Side {
    const void* data;
    int64_t group_stride;
    int64_t stride;  // from one product to the next
  };

  float* result;
  int64_t result_stride;
  Side a;
  Side b;
  int64_t groups;
  int64_t length;
  int64_t width;
  uint64_t identity;
};

// Runs of `length` elements of an array, and dense updates for them. A negative offset is skipped.
struct UpdatedRuns {
  char* array;
  const char* updates;
  const int32_t* offsets;
  int64_t count;
  int64_t length;
};

// Matrices are packed as panels of kPanel rows or columns: [panel][word][kPanel]. A word is 32
// bits, and holds one element or two.
constexpr int kPanel = 16;
// The most that are packed at once.
constexpr int64_t kBlockWords = 256;
// A left operand whose rows are dense needs no transposing: it is packed as [row][kRowWords].
constexpr int64_t kRowWords = kBlockWords + 16;

struct PackArguments {
  uint32_t* panels;
  const void* source;
  const int64_t* free_offsets;
  int64_t free_count;
  const int64_t* depth_offsets;
  int64_t depth;
  bool may_go_by_rows = false;
};

struct BlockProduct {
  const uint32_t* left;
  const uint32_t* right;
  int64_t rows;
  int64_t columns;
  int64_t words;  // of the right
  uint32_t* result;
  int64_t result_stride;
  bool accumulate;
  bool subtract;  // only with kF32
};

// Small products of floats, read where they lie.
struct DirectProducts {
  const float* left;
  int64_t left_stride;  // from one product to the next
  const int64_t* row_offsets;
  const int64_t* left_depths;  // in the order of the sum
  const float* right;          // whose rows are dense
  int64_t right_stride;
  const int64_t* right_depths;
  float* result;
  int64_t result_stride;  // from one row to the next, through all the products
  int64_t count;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool gives_integers = false;
};

struct MatmulLoops {
  int elements_per_word;
  // From 1, 2 and 4 bytes. Returns whether it went by rows.
  bool (*pack[3])(const PackArguments&);
  void (*multiply[2])(const BlockProduct&);  // by whether the left one did
};

// The innermost loops, built once for each instruction set. All give the same bits.
struct SimdTable {
  // May write up to a whole group of lanes past `count`.
  using Compute = void (*)(char* result, const Lanes& a, const Lanes& b, const Lanes& c,
                           int64_t count, const FloatFormat& format);
  using Load = void (*)(char* lanes, const char* memory, const Runs& runs);
  using LoadPattern = void (*)(char* lanes, const char* memory, const Pattern& pattern,
                               int64_t count);
  using Store = void (*)(char* memory, const char* lanes, const Runs& runs);
  using Count = void (*)(char* lanes, int64_t first, const Runs& runs);
  // Combines each row of a dense matrix, or each column of `groups` of them into what `result`
  // already holds.
  using FoldRows = void (*)(char* result, const char* lanes, int64_t rows, int64_t length,
                            uint64_t identity);
  using FoldColumns = void (*)(char* result, const char* lanes, int64_t groups, int64_t rows,
                               int64_t length, bool first);

  Compute compute[kScalarOpCount][kLaneCount];
  FoldRows fold_rows[kScalarOpCount][kLaneCount];
  FoldColumns fold_columns[kScalarOpCount][kLaneCount];
  // By whether each factor is bfloat16.
  void (*sum_row_products[2][2])(const Products&);
  void (*sum_column_products[2][2])(const Products&);
  Load load[kPackingCount];
  LoadPattern load_pattern[kPackingCount];  // for lanes of 32 bits
  int64_t longest_pattern;
  Store store[kPackingCount];
  // By add, multiply, maximum or minimum, in order. Select assigns, and is only for unsigned types.
  void (*update[kScalarOpCount][kElementTypeCount])(const UpdatedRuns&);
  Count count32;
  Count count64;
  void (*count_pattern)(char* lanes, int64_t first, const Pattern& pattern, int64_t count);
  // Of a kPanel by kPanel tile of 32-bit elements.
  void (*transpose)(uint32_t* to, int64_t to_stride, const uint32_t* from, int64_t from_stride);
  MatmulLoops matmul[4];  // by Arithmetic
  // For kBf16 with a right operand of two elements to a word. The left is packed as usual.
  MatmulLoops matmul_by_pairs;
  // By whether they round to bfloat16, and from 1, 2 and 4 bytes. They write whole vectors.
  void (*to_floats[2][3])(float* to, const void* from, int64_t count);
  void (*multiply_directly)(const DirectProducts&);
};

// The widest table that the host and the options allow.
const SimdTable& Simd();

}  // namespace softtpu::kernels
