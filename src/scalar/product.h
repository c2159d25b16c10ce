#pragma once

// A batched matrix product as the compiler describes it to the kernels, and the choice among them.

#include <optional>
#include <string_view>

#include "base/axes.h"

namespace softtpu {

// How a product's operands are multiplied.
enum class Arithmetic : uint8_t {
  kF32,   // fused multiply-adds
  kBf16,  // likewise, on operands rounded to bfloat16
  kS32,
  kS16,   // signed bytes or halves, summed in 32 bits
  kWide,  // 64 bits, for which there is no kernel
};

// The first three add their terms as a reduction does. The others all give the same bits as one
// another, so the choice among those changes only the speed.
enum class ProductKernel : uint8_t {
  kLanes,          // a multiplication and a sum, fused with the ops around them
  kMatvecRows,     // each row of a matrix times a vector
  kMatvecColumns,  // the rows of a matrix, each scaled by an element of a vector, and added up
  kDirect,         // small matrices, which are read where they lie
  kDirectWide,     // likewise, with a long right operand that is taken a few columns at a time
  kPieces,         // a small result of long sums, whose pieces the threads share
  kTiled,          // both operands are packed a block at a time
  kKeptWeights,    // as kTiled, but the right operand stays packed for later runs
};

// The most that the direct kernels take.
constexpr int64_t kMostDirectDepth = 1024;
constexpr int64_t kMostDirectRows = 240;  // at a time
constexpr int64_t kMostDirectElements = 8192;

// So many products are summed alone, and then added to the rest in order. A TPU does likewise:
// JAX's Pallas tests expect a product in blocks of 128 to have the bits of a whole one.
constexpr int64_t kDepthSummedAlone = 128;

// Its result is dense [batch, rows, columns], with 32-bit elements. Nothing is empty.
struct MatrixProduct {
  // Any strides will do, overlapping ones too, which is what makes a convolution a product. Each
  // list of axes is collapsed.
  struct Side {
    Axes batch;
    Axes free;
    Axes contracted;
    int64_t element_bytes = 4;  // 2 for bfloat16 or kS16's halves, and 1 for signed bytes

    bool operator==(const Side&) const = default;
  };

  Arithmetic arithmetic;
  Side left;
  Side right;
  ProductKernel kernel = ProductKernel::kTiled;

  int64_t batches() const { return PositionCount(left.batch); }
  int64_t rows() const { return PositionCount(left.free); }
  int64_t columns() const { return PositionCount(right.free); }
  int64_t depth() const { return PositionCount(left.contracted); }
  // In a product with a vector, the other operand.
  const Side& matrix() const { return rows() >= columns() ? left : right; }
  const Side& vector() const { return rows() >= columns() ? right : left; }
};

// What the program around a product says about its operands.
enum class ProductContext : uint8_t {
  kPlain,
  kFusible,          // the larger operand need not be in memory, if lanes compute the product
  kRightIsArgument,  // and so may be the same in later launches
  kRightIsLoopInvariant,
};

ProductKernel ChooseProductKernel(const MatrixProduct& product, ProductContext context);

std::string_view NameOf(ProductKernel kernel);

// From the first element to just past the last; nothing unless the offsets only grow.
std::optional<int64_t> ExtentOf(const Axes& axes);

}  // namespace softtpu
