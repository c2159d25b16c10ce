#include "scalar/product.h"

#include <algorithm>
#include <array>

namespace softtpu {
namespace {

class KernelChooser {
 public:
  KernelChooser(const MatrixProduct& product, ProductContext context)
      : product_(product), context_(context) {}

  ProductKernel Choose() const {
    using enum ProductKernel;
    if (product_.arithmetic == Arithmetic::kWide || depth_ == 1) return kLanes;
    if (IsThin()) return context_ == ProductContext::kFusible ? kLanes : ChooseMatvec();
    if (KeepsWeights()) return kKeptWeights;
    if (SuitsDirect()) return depth_ * columns_ > kMostDirectElements ? kDirectWide : kDirect;
    return SuitsPieces() ? kPieces : kTiled;
  }

 private:
  // A side of this length fills only a vector or two.
  static constexpr int64_t kShort = 16;

  // Whether a register tile would be nearly empty. A long batch of small matrices fills it.
  bool IsThin() const {
    constexpr int64_t kLongBatch = 64;
    constexpr int64_t kTinyProduct = 256;
    const bool has_short_rows = columns_ > 1 ||
                                (depth_ < kShort && (depth_ > 4 || rows_ < kShort)) ||
                                left_.element_bytes == 1;
    if (batches_ >= kLongBatch && rows_ > 1 && has_short_rows && FitsFloats()) return false;
    return std::min(rows_, columns_) == 1 || rows_ * columns_ <= kTinyProduct / depth_;
  }

  ProductKernel ChooseMatvec() const {
    constexpr int64_t kLeastMatvec = 512;
    const MatrixProduct::Side& matrix = product_.matrix();
    const MatrixProduct::Side& vector = product_.vector();
    const auto [narrowest, widest] = std::minmax(left_.element_bytes, right_.element_bytes);
    const bool needs_no_rounding = product_.arithmetic == Arithmetic::kF32 ||
                                   (product_.arithmetic == Arithmetic::kBf16 && widest == 2);
    if (std::min(rows_, columns_) > 1 || batches_ * rows_ * columns_ * depth_ < kLeastMatvec ||
        !needs_no_rounding || narrowest == 1 || matrix.contracted.size() > 1 ||
        vector.contracted.size() > 1)
      return ProductKernel::kLanes;
    if (IsDense(matrix.contracted))
      return IsDense(vector.contracted) ? ProductKernel::kMatvecRows : ProductKernel::kLanes;
    return rows_ * columns_ > 1 && IsDense(matrix.free) ? ProductKernel::kMatvecColumns
                                                        : ProductKernel::kLanes;
  }

  // With many rows, packing is little of the work. A training step's weights are new in each
  // launch, so only the few rows of decoding keep theirs from one launch to the next.
  bool KeepsWeights() const {
    constexpr int64_t kMostRowsInLoop = 256;
    constexpr int64_t kMostRowsInLaunch = 32;
    return batches_ == 1 &&
           ((context_ == ProductContext::kRightIsLoopInvariant && rows_ <= kMostRowsInLoop) ||
            (context_ == ProductContext::kRightIsArgument && rows_ <= kMostRowsInLaunch &&
             depth_ > 2 * kShort && depth_ * columns_ > kMostDirectElements));
  }

  // The direct kernels multiply floats. Sums of up to 2^10 products of bytes are exact in those.
  bool FitsFloats() const {
    if (product_.arithmetic == Arithmetic::kF32 || product_.arithmetic == Arithmetic::kBf16)
      return true;
    return left_.element_bytes == 1 && right_.element_bytes == 1 && depth_ <= kMostDirectDepth &&
           std::min(depth_, columns_) <= kShort / 2;
  }

  bool SuitsDirect() const {
    if (!FitsFloats() || depth_ > kMostDirectDepth || left_.batch.size() > 1) return false;
    if (depth_ * columns_ > kMostDirectElements) {
      // Scattered columns are copied first, which repays only if packing would fill few vectors.
      const bool is_shallow = depth_ <= kShort / 2;
      if (batches_ > 1 || depth_ > 2 * kShort || rows_ > (is_shallow ? kMostDirectRows : kShort) ||
          (!is_shallow && !IsDense(right_.free)))
        return false;
    } else if (columns_ > 2 * kShort && depth_ > kShort && rows_ > kShort) {
      return false;
    }
    // All of the left that lies between a few rows is converted, so it must have no wide gaps.
    const std::optional<int64_t> down = ExtentOf(left_.free);
    const std::optional<int64_t> along = ExtentOf(left_.contracted);
    const int64_t batch_stride = batches_ > 1 ? left_.batch[0].stride : 0;
    const int64_t most = 2 * rows_ * depth_;
    return down && along && batch_stride >= 0 && batch_stride <= most &&
           *down + *along <= most + 1 && *along <= kMostDirectRows * depth_;
  }

  bool SuitsPieces() const {
    constexpr int64_t kMostResults = 4096;
    constexpr int64_t kLeastPieces = 8;
    return batches_ == 1 && rows_ * columns_ <= kMostResults &&
           depth_ >= kLeastPieces * kDepthSummedAlone && left_.contracted.size() == 1 &&
           right_.contracted.size() == 1;
  }

  const MatrixProduct& product_;
  const ProductContext context_;
  const MatrixProduct::Side& left_ = product_.left;
  const MatrixProduct::Side& right_ = product_.right;
  const int64_t batches_ = product_.batches();
  const int64_t rows_ = product_.rows();
  const int64_t columns_ = product_.columns();
  const int64_t depth_ = product_.depth();
};

}  // namespace

ProductKernel ChooseProductKernel(const MatrixProduct& product, ProductContext context) {
  return KernelChooser(product, context).Choose();
}

std::string_view NameOf(ProductKernel kernel) {
  constexpr std::array kNames = {"lanes",       "matvec_rows", "matvec_columns", "direct",
                                 "direct_wide", "pieces",      "tiled",          "kept_weights"};
  return kNames[static_cast<int>(kernel)];
}

std::optional<int64_t> ExtentOf(const Axes& axes) {
  int64_t extent = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    if (axes[i].size > 1 && axes[i].stride < extent - 1) return std::nullopt;
    extent += (axes[i].size - 1) * axes[i].stride;
  }
  return extent;
}

}  // namespace softtpu
