#include "runtime/device/arena.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/dims.h"
#include "base/error.h"

namespace softtpu {
namespace {

constexpr int64_t kPage = 4096;
constexpr int64_t kRegionBytes = int64_t{4} << 30;
constexpr int64_t kLeftForClient = int64_t{256} << 20;
constexpr std::chrono::seconds kKeepTime{5};

void ReturnPages(char* start, int64_t bytes) {
  const int64_t skipped = -reinterpret_cast<intptr_t>(start) & (kPage - 1);
  if (bytes - skipped >= kPage)
    madvise(start + skipped, (bytes - skipped) / kPage * kPage, MADV_DONTNEED);
}

}  // namespace

Arena::~Arena() {
  for (const auto& [start, bytes] : regions_) munmap(start, bytes);
}

Arena& Arena::Shared() {
  static Arena& arena = *new Arena([] { return HostMemory::Read(); });
  return arena;
}

int64_t Arena::bytes_in_use() const {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

void Arena::AddGap(char* start, Gap gap) {
  const auto added = gaps_.emplace(start, gap).first;
  try {
    gaps_by_size_.emplace(gap.bytes, start);
  } catch (...) {
    gaps_.erase(added);
    throw;
  }
}

void Arena::RemoveGap(Gaps::iterator gap) {
  gaps_by_size_.erase({gap->second.bytes, gap->first});
  gaps_.erase(gap);
}

bool Arena::MapRegion(int64_t least_bytes) {
  // A spare page keeps the gaps of neighbouring regions from merging.
  const int64_t least = RoundUp(least_bytes, kPage) + kPage;
  // The second try serves a process whose address space is limited.
  for (const int64_t bytes : {std::max(least, kRegionBytes), least}) {
    void* region = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (region == MAP_FAILED) continue;
    madvise(region, bytes, MADV_HUGEPAGE);
    regions_.emplace(static_cast<char*>(region), bytes);
    AddGap(static_cast<char*>(region), {bytes - kPage, Clock::time_point::max()});
    return true;
  }
  return false;
}

void Arena::ReturnGapsFreedBefore(Clock::time_point time) {
  for (auto& [start, gap] : gaps_) {
    if (gap.freed_at >= time) continue;
    ReturnPages(start, gap.bytes);
    gap.freed_at = Clock::time_point::max();
  }
}

// The kernel kills a process that touches more than there is, so some is left for the client.
bool Arena::HostHasRoom(int64_t bytes) {
  if (bytes <= approved_ - in_use_) return true;
  const auto room = [&] {
    const HostMemory host = read_host_();
    const int64_t untouched = std::max<int64_t>(in_use_ - host.resident, 0);
    return host.available - untouched - std::min(kLeftForClient, capacity_ / 16);
  };
  int64_t free = room();
  if (bytes > free) {
    ReturnGapsFreedBefore(Clock::time_point::max());
    free = room();
  }
  if (bytes <= free) approved_ = in_use_ + bytes + std::min((free - bytes) / 2, kLeftForClient);
  return bytes <= free;
}

char* Arena::Allocate(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const auto best_fit = [&] { return gaps_by_size_.lower_bound({bytes, nullptr}); };
  if (!HostHasRoom(bytes) || (best_fit() == gaps_by_size_.end() && !MapRegion(bytes))) {
    throw ResourceExhausted(
        "Out of memory on the host while trying to allocate {}. softtpu keeps the arrays of all "
        "devices in the host's "
        "memory, of which it holds {}, and {} more is free. To size a program without its data, "
        "use `softtpu run --dry`.",
        FormatBytes(static_cast<double>(bytes)), FormatBytes(static_cast<double>(in_use_)),
        FormatBytes(static_cast<double>(read_host_().available)));
  }
  char* block = best_fit()->second;
  const auto found = gaps_.find(block);
  const Gap rest = {found->second.bytes - bytes, found->second.freed_at};
  if (rest.bytes > 0) AddGap(block + bytes, rest);
  RemoveGap(found);
  in_use_ += bytes;
  if (in_use_ > capacity_ / 2) ReturnGapsFreedBefore(Clock::time_point::max());
  return block;
}

void Arena::Free(char* block, int64_t bytes) noexcept {
  if (bytes > capacity_ / 16) ReturnPages(block, bytes);
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  in_use_ -= bytes;
  if (const auto after = gaps_.find(block + bytes); after != gaps_.end()) {
    bytes += after->second.bytes;
    RemoveGap(after);
  }
  if (auto before = gaps_.lower_bound(block); before != gaps_.begin()) {
    --before;
    if (before->first + before->second.bytes == block) {
      block = before->first;
      bytes += before->second.bytes;
      RemoveGap(before);
    }
  }
  try {
    AddGap(block, {bytes, now});
  } catch (const std::bad_alloc&) {
    ReturnPages(block, bytes);  // Only the addresses are lost.
  }
  if (now < next_sweep_) return;
  ReturnGapsFreedBefore(now - kKeepTime);
  next_sweep_ = now + kKeepTime;
  approved_ = 0;
}

}  // namespace softtpu
