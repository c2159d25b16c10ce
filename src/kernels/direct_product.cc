#include "kernels/direct_product.h"

#include <algorithm>
#include <array>

#include "base/thread_pool.h"
#include "kernels/copy.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {
namespace {

constexpr int64_t kGrain = 1 << 19;  // multiply-adds

class DirectProduct {
 public:
  // NOLINTNEXTLINE(*-member-init): ListDepths fills the lists.
  DirectProduct(const MatrixProduct& product, const void* left, const void* right)
      : rounds_(product.arithmetic == Arithmetic::kBf16),
        gives_integers_(product.arithmetic == Arithmetic::kS16),
        left_(product.left),
        right_(product.right),
        left_data_(static_cast<const char*>(left)),
        right_data_(static_cast<const char*>(right)),
        batches_(product.batches()),
        rows_(product.rows()),
        columns_(product.columns()),
        depth_(product.depth()),
        row_extent_(ExtentOf(left_.contracted).value_or(0)),
        left_stride_(batches_ > 1 ? left_.batch[0].stride : 0) {}

  void Run(float* result) {
    const char* right = DenseRight();
    ListDepths(columns_);
    const int64_t pieces = CeilDivide(rows_, kMostDirectRows);
    const int64_t together =
        pieces > 1
            ? 1
            : std::max<int64_t>(kMostDirectElements / 2 / (depth_ * std::max(rows_, columns_)), 1);
    const int64_t work =
        std::min(rows_, kMostDirectRows) * together * (depth_ + 4) * RoundUp(columns_, kPanel);
    ThreadPool::Shared().ParallelRanges(
        CeilDivide(batches_, together) * pieces, kGrain / work, [&](int64_t first, int64_t end) {
          thread_local Scratch left_floats;
          thread_local Scratch right_floats;
          std::array<int64_t, kMostDirectRows> offsets;  // NOLINT(*-member-init): filled below
          DirectProducts some = {.left_stride = left_stride_,
                                 .row_offsets = offsets.data(),
                                 .left_depths = left_depths_.data(),
                                 .right_stride = depth_ * columns_,
                                 .right_depths = right_depths_.data(),
                                 .columns = columns_,
                                 .depth = depth_,
                                 .gives_integers = gives_integers_};
          for (int64_t unit = first; unit < end; ++unit) {
            const int64_t batch = unit / pieces * together;
            const int64_t top = unit % pieces * kMostDirectRows;
            some.count = std::min(together, batches_ - batch);
            some.rows = std::min(kMostDirectRows, rows_ - top);
            if (unit == first || pieces > 1)
              ListOffsets(left_.free, top, some.rows, offsets.data());
            if (unit == first || top == 0) {
              some.right = AsFloats(right, right_.element_bytes, batch * some.right_stride,
                                    some.count * some.right_stride, right_floats);
            }
            const int64_t extent =
                (some.count - 1) * left_stride_ + offsets[some.rows - 1] - offsets[0] + row_extent_;
            some.left = AsFloats(left_data_, left_.element_bytes, batch * left_stride_ + offsets[0],
                                 extent, left_floats) -
                        offsets[0];
            some.result_stride = columns_;
            some.result = result + (batch * rows_ + top) * columns_;
            Simd().multiply_directly(some);
          }
        });
  }

  void RunByColumns(float* result) {
    const int64_t width = kMostDirectElements / 2 / depth_ / kPanel * kPanel;
    ListDepths(width);
    std::array<int64_t, kMostDirectRows> offsets;  // NOLINT(*-member-init): filled below
    ListOffsets(left_.free, 0, rows_, offsets.data());
    Scratch left_floats;
    const float* left =
        AsFloats(left_data_, left_.element_bytes, 0, offsets[rows_ - 1] + row_extent_, left_floats);
    const bool is_in_place = IsDense(right_.free);
    const char* right = is_in_place ? right_data_ : DenseRight();
    const auto convert = Simd().to_floats[rounds_][right_.element_bytes / 2];
    ThreadPool::Shared().ParallelRanges(
        CeilDivide(columns_, width), kGrain / (width * (depth_ + 4) * (rows_ + 4)),
        [&](int64_t first, int64_t end) {
          thread_local Scratch piece;
          piece.Reserve(depth_ * width * sizeof(float));
          for (int64_t column = first * width; column < end * width; column += width) {
            const int64_t columns = std::min(width, columns_ - column);
            for (int64_t k = 0; k < depth_; ++k) {
              const int64_t row = is_in_place ? OffsetOf(right_.contracted, k) : k * columns_;
              convert(piece.As<float>() + k * width, right + (row + column) * right_.element_bytes,
                      columns);
            }
            Simd().multiply_directly({.left = left,
                                      .row_offsets = offsets.data(),
                                      .left_depths = left_depths_.data(),
                                      .right = piece.As<float>(),
                                      .right_depths = right_depths_.data(),
                                      .result = result + column,
                                      .result_stride = columns_,
                                      .count = 1,
                                      .rows = rows_,
                                      .columns = columns,
                                      .depth = depth_,
                                      .gives_integers = gives_integers_});
          }
        });
  }

 private:
  // As [batch, depth, columns].
  const char* DenseRight() {
    int64_t below = 1;
    bool is_dense = true;
    for (const Axes* axes : {&right_.free, &right_.contracted, &right_.batch}) {
      is_dense &= PositionCount(*axes) == 1 || (axes->size() == 1 && axes->back().stride == below);
      below *= PositionCount(*axes);
    }
    if (is_dense) return right_data_;
    Axes all = right_.batch;
    all.insert(all.end(), right_.contracted.begin(), right_.contracted.end());
    all.insert(all.end(), right_.free.begin(), right_.free.end());
    CopyToDense(copy_.Reserve(below * right_.element_bytes), right_data_, Collapse(all),
                right_.element_bytes);
    return copy_.As<char>();
  }

  // Of each pair of rounded products, the second is added first.
  void ListDepths(int64_t right_stride) {
    ListOffsets(left_.contracted, 0, depth_, left_depths_.data());
    for (int64_t k = 0; k < depth_; ++k) right_depths_[k] = k * right_stride;
    for (int64_t k = 0; rounds_ && k + 1 < depth_; k += 2) {
      std::swap(left_depths_[k], left_depths_[k + 1]);
      std::swap(right_depths_[k], right_depths_[k + 1]);
    }
  }

  const float* AsFloats(const char* data, int64_t bytes, int64_t first, int64_t count,
                        Scratch& scratch) const {
    data += first * bytes;
    if (bytes == 4 && !rounds_) return reinterpret_cast<const float*>(data);
    scratch.Reserve(count * sizeof(float));
    Simd().to_floats[rounds_][bytes / 2](scratch.As<float>(), data, count);
    return scratch.As<float>();
  }

  bool rounds_;
  bool gives_integers_;
  const MatrixProduct::Side& left_;
  const MatrixProduct::Side& right_;
  const char* left_data_;
  const char* right_data_;
  int64_t batches_;
  int64_t rows_;
  int64_t columns_;
  int64_t depth_;
  int64_t row_extent_;
  int64_t left_stride_;
  Scratch copy_;
  std::array<int64_t, kMostDirectDepth> left_depths_;
  std::array<int64_t, kMostDirectDepth> right_depths_;
};

}  // namespace

void MultiplyDirectly(const MatrixProduct& product, const void* left, const void* right,
                      float* result) {
  DirectProduct direct(product, left, right);
  product.kernel == ProductKernel::kDirectWide ? direct.RunByColumns(result) : direct.Run(result);
}

}  // namespace softtpu::kernels
