#include "runtime/exec/kept_weights.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "kernels/matmul.h"
#include "runtime/device/arena.h"

namespace softtpu {
namespace {

std::atomic<int64_t> kept_bytes = 0;

// One array may hold several operands, such as the weights of a stack of layers.
class PackedCopies final : public Storage::Derived {
 public:
  PackedCopies() = default;
  PackedCopies(const PackedCopies&) = delete;
  PackedCopies& operator=(const PackedCopies&) = delete;
  ~PackedCopies() override { kept_bytes -= bytes_; }

  const void* Find(const char* right, const MatrixProduct& product, int64_t array_bytes) {
    constexpr size_t kMostCopies = 256;
    const std::lock_guard lock(mutex_);
    const auto copy = std::ranges::find_if(copies_, [&](const Copy& own) {
      return own.start == right && own.arithmetic == product.arithmetic &&
             own.side == product.right;
    });
    if (copy == copies_.end()) {
      if (copies_.size() < kMostCopies)
        copies_.push_back({right, product.arithmetic, product.right});
      return nullptr;
    }
    if (!copy->packed) {
      // Windows that overlap could otherwise take far more room than their array.
      const int64_t bytes = kernels::PackedRightBytes(product);
      if ((bytes_ > 0 && bytes_ + bytes > 4 * array_bytes) ||
          kept_bytes + bytes > Arena::Shared().capacity() / 8)
        return nullptr;
      copy->packed = Storage(bytes);
      bytes_ += bytes;
      kept_bytes += bytes;
      kernels::PackRight(product, right, copy->packed.data());
    }
    return copy->packed.data();
  }

 private:
  struct Copy {
    const char* start;
    Arithmetic arithmetic;
    MatrixProduct::Side side;
    Storage packed{};
  };

  std::mutex mutex_;
  std::vector<Copy> copies_;
  int64_t bytes_ = 0;
};

}  // namespace

const void* KeptWeights(const Storage& storage, const char* right, const MatrixProduct& product) {
  if (storage.IsSparse()) return nullptr;
  return storage.Derive<PackedCopies>().Find(right, product, storage.bytes());
}

}  // namespace softtpu
