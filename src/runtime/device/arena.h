#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>

#include <utility>
#include "base/host_memory.h"

namespace softtpu {

// The memory of large arrays. Freed blocks merge and stay mapped for a while, so that the next step
// of a training loop takes no page faults. Thread-safe.
class Arena {
 public:
  // It grows only as far as the host has room, which `read_host` tells.
  explicit Arena(std::function<HostMemory()> read_host)
      : read_host_(std::move(read_host)), capacity_(read_host_().total) {}
  ~Arena();

  // Is never destroyed.
  static Arena& Shared();

  // Aligned to 64 bytes, of which `bytes` is a multiple. Throws RESOURCE_EXHAUSTED.
  char* Allocate(int64_t bytes);
  void Free(char* block, int64_t bytes) noexcept;

  int64_t bytes_in_use() const;
  // The host's memory.
  int64_t capacity() const { return capacity_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct Gap {
    int64_t bytes;
    // Clock::time_point::max() once the system has its pages back.
    Clock::time_point freed_at;
  };
  using Gaps = std::map<char*, Gap>;

  void AddGap(char* start, Gap gap);
  void RemoveGap(Gaps::iterator gap);
  bool HostHasRoom(int64_t bytes);
  bool MapRegion(int64_t least_bytes);
  void ReturnGapsFreedBefore(Clock::time_point time);

  const std::function<HostMemory()> read_host_;
  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::map<char*, int64_t> regions_;
  Gaps gaps_;
  std::set<std::pair<int64_t, char*>> gaps_by_size_;
  int64_t in_use_ = 0;
  int64_t approved_ = 0;  // how far in_use_ may grow before the host is asked again
  Clock::time_point next_sweep_;
};

}  // namespace softtpu
