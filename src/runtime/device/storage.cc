#include "runtime/device/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/dims.h"
#include "kernels/copy.h"
#include "kernels/simd_table.h"
#include "runtime/device/arena.h"

namespace softtpu {
namespace {

constexpr int64_t kLine = 64;
constexpr int64_t kLeastInArena = int64_t{32} * 1024;
constexpr int64_t kLeastSparse = int64_t{16} << 20;

int64_t BlockBytes(int64_t bytes) {
  return CheckedAdd(bytes, 2 * kLine - 1 + kernels::kReadSlack) / kLine * kLine;
}

}  // namespace

Storage::Storage(int64_t bytes) {
  const int64_t block_bytes = BlockBytes(bytes);
  void* heap_block = nullptr;
  void* start = nullptr;
  if (bytes >= kLeastInArena) {
    start = Arena::Shared().Allocate(block_bytes);
  } else {
    // Aligning by hand keeps to malloc's per-thread cache, which aligned_alloc bypasses.
    size_t space = block_bytes + kLine;
    start = heap_block = std::malloc(space);
    if (start == nullptr) throw std::bad_alloc();
    std::align(kLine, block_bytes, start, space);
  }
  header_ = new (start) Header{1, bytes, heap_block};
}

void Storage::DropDerived() const noexcept {
  const std::unique_ptr<Derived> dropped(header_->derived.exchange(nullptr));
}

void Storage::Release() noexcept {
  if (!IsUnique() && header_->references.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  if (header_->derived.load(std::memory_order_relaxed) != nullptr) DropDerived();
  if (header_->heap_block != nullptr) return std::free(header_->heap_block);
  if (header_->is_sparse) return void(munmap(header_, BlockBytes(header_->bytes)));
  Arena::Shared().Free(reinterpret_cast<char*>(header_), BlockBytes(header_->bytes));
}

Storage Storage::Zeros(int64_t bytes) {
  void* pages = bytes < kLeastSparse ? MAP_FAILED
                                     : mmap(nullptr, BlockBytes(bytes), PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages != MAP_FAILED) {
    madvise(pages, BlockBytes(bytes), MADV_NOHUGEPAGE);
    Storage sparse;
    sparse.header_ = new (pages) Header{1, bytes, nullptr, true};
    return sparse;
  }
  Storage zeros(bytes);
  std::fill_n(zeros.data(), bytes, 0);
  return zeros;
}

Storage Storage::Copy() const {
  if (header_ == nullptr) return {};
  Storage copy(bytes());
  kernels::CopyBytes(copy.data(), data(), bytes());
  return copy;
}

}  // namespace softtpu
