#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace softtpu {

// A counted reference to the dense bytes of an array, or to nothing. The bytes are aligned to a
// cache line and followed by the slack that kernels may read. Once they are shared, nobody writes
// to them.
class Storage {
 public:
  // Something that is computed from the bytes, and kept with them until they may change.
  struct Derived {
    virtual ~Derived() = default;
  };

  Storage() = default;
  // Uninitialised. Throws RESOURCE_EXHAUSTED.
  explicit Storage(int64_t bytes);

  // Large ones take none of the host's memory until they are written.
  static Storage Zeros(int64_t bytes);
  Storage(const Storage& other) : header_(other.header_) {
    if (header_ != nullptr) header_->references.fetch_add(1, std::memory_order_relaxed);
  }
  Storage(Storage&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Storage& operator=(Storage other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Storage() {
    if (header_ != nullptr) Release();
  }

  explicit operator bool() const { return header_ != nullptr; }
  char* data() const { return reinterpret_cast<char*>(header_ + 1); }
  int64_t bytes() const { return header_->bytes; }
  // Whoever means to write asks this first, so a yes also drops what was derived from the bytes.
  bool IsUnique() const {
    if (header_->references.load(std::memory_order_acquire) != 1) return false;
    if (header_->derived.load(std::memory_order_relaxed) != nullptr) DropDerived();
    return true;
  }
  // Makes a T on the first call. Every caller must name the same type.
  template <class T>
  T& Derive() const {
    Derived* known = header_->derived.load(std::memory_order_acquire);
    if (known == nullptr) {
      auto made = std::make_unique<T>();
      if (header_->derived.compare_exchange_strong(known, made.get())) known = made.release();
    }
    return static_cast<T&>(*known);
  }
  // Whether nobody has asked the host for room for it, so that it must not be written whole.
  bool IsSparse() const { return header_->is_sparse; }
  bool operator==(const Storage&) const = default;

  // Arrays that fill as many cache lines can take each other's memory, if it is unique.
  static constexpr int64_t LinesOf(int64_t bytes) { return (bytes + 63) / 64; }
  void ReuseFor(int64_t bytes) { header_->bytes = bytes; }

  // The same bytes, in memory of their own.
  Storage Copy() const;

 private:
  struct alignas(64) Header {
    std::atomic<int64_t> references;
    int64_t bytes;
    void* heap_block;  // null if the arena holds it, or if it is sparse
    bool is_sparse = false;
    std::atomic<Derived*> derived = nullptr;
  };

  void DropDerived() const noexcept;
  void Release() noexcept;

  Header* header_ = nullptr;
};

}  // namespace softtpu
