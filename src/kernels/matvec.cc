#include "kernels/matvec.h"

#include <algorithm>
#include <numeric>

#include "base/thread_pool.h"
#include "kernels/lane_loop.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {
namespace {

constexpr int64_t kMatvecGrain = 1 << 15;
constexpr int64_t kStripWidth = 4096;
// So many rows are enough for several long streams from memory.
constexpr int64_t kStreamedRows = 256;

}  // namespace

// A group is one sum of a row, or one matrix of columns.
void MultiplyByVector(const MatrixProduct& product, const void* left, const void* right,
                      float* result) {
  const MatrixProduct::Side& matrix = product.matrix();
  const MatrixProduct::Side& vector = product.vector();
  if (&matrix != &product.left) std::swap(left, right);
  const bool is_by_columns = product.kernel == ProductKernel::kMatvecColumns;
  const int64_t depth = product.depth();
  const int64_t inner = is_by_columns ? PositionCount(matrix.free) : 1;
  const int64_t rows = PositionCount(matrix.free) / inner;
  const int64_t groups = product.batches() * rows;
  // Within a run of groups, both operands have one stride. A run of a few rows is too short, so it
  // then takes the same row of each matrix.
  const bool runs_along_rows = rows >= 8 || (rows > 1 && product.batches() < 8);
  const int64_t run = runs_along_rows
                          ? matrix.free.back().size
                          : std::gcd(matrix.batch.back().size, vector.batch.back().size);
  const int64_t matrix_stride = (runs_along_rows ? matrix.free : matrix.batch).back().stride;
  const int64_t vector_stride = runs_along_rows ? 0 : vector.batch.back().stride;
  const int64_t apart = runs_along_rows ? 1 : rows;  // the groups of a run

  const SimdTable& simd = Simd();
  const auto sum =
      (is_by_columns ? simd.sum_column_products
                     : simd.sum_row_products)[matrix.element_bytes == 2][vector.element_bytes == 2];
  const int64_t length = FoldSegmentLength(depth, inner);
  const int64_t segments = CeilDivide(depth, length);
  Scratch partials;
  if (segments > 1) partials.Reserve(groups * segments * inner * sizeof(float));
  float* sums = segments > 1 ? partials.As<float>() : result;
  const int64_t work = std::min(length, depth) * std::min(kStripWidth, inner);
  const int64_t streamed = is_by_columns ? 1 : std::min(kStreamedRows, groups / 8);
  const int64_t wanted = std::max(kMatvecGrain / work, streamed);
  const int64_t batch = std::clamp<int64_t>(is_by_columns ? wanted : RoundUp(wanted, 16), 1, run);
  const int64_t batches = CeilDivide(run, batch);
  const int64_t strips = CeilDivide(inner, kStripWidth);
  const LaneLoop::Output fold = {.fold = ScalarOp::kAdd,
                                 .lane = Lane::kF32,
                                 .identity = IdentityOf(ScalarOp::kAdd, Lane::kF32)};
  const auto side = [](const MatrixProduct::Side& own, const void* data, int64_t offset,
                       int64_t top, int64_t group_stride) {
    const int64_t stride = own.contracted[0].stride;
    return Products::Side{
        static_cast<const char*>(data) + (offset + top * stride) * own.element_bytes, group_stride,
        stride};
  };
  ThreadPool::Shared().ParallelRanges(
      groups / run * batches * segments * strips, CeilDivide(kMatvecGrain, work * batch),
      [&](int64_t first, int64_t end) {
        for (int64_t unit = first; unit < end; ++unit) {
          const int64_t column = unit % strips * kStripWidth;
          const int64_t segment = unit / strips % segments;
          const int64_t index = unit / strips / segments / apart;
          const int64_t done = index % batches * batch;
          const int64_t start =
              (index / batches * run + done) * apart + unit / strips / segments % apart;
          const int64_t place =
              OffsetOf(matrix.batch, start / rows) + OffsetOf(matrix.free, start % rows) + column;
          sum({.result = sums + (start * segments + segment) * inner + column,
               .result_stride = apart * segments * inner,
               .a = side(matrix, left, place, segment * length, matrix_stride),
               .b = side(vector, right, OffsetOf(vector.batch, start / rows), segment * length,
                         vector_stride),
               .groups = std::min(batch, run - done),
               .length = std::min(length, depth - segment * length),
               .width = std::min(kStripWidth, inner - column),
               .identity = fold.identity});
        }
      });
  if (segments > 1)
    FoldLanes(fold, reinterpret_cast<char*>(result), partials.As<char>(), groups, segments, inner);
}

}  // namespace softtpu::kernels
