#include "kernels/gather.h"

#include <algorithm>

#include "base/thread_pool.h"
#include "kernels/block_runner.h"
#include "kernels/copy.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {
namespace {

int64_t RunLength(const Windows& windows) {
  return windows.axes.back().stride == 1 ? windows.axes.back().size : 1;
}

// A window as runs of neighbouring elements.
class RunWalker {
 public:
  explicit RunWalker(const Windows& windows)
      : windows_(windows), length_(RunLength(windows)), size_(PositionCount(windows.axes)) {
    if (size_ == length_) return;
    starts_.resize(size_ / length_);
    for (size_t i = 0; i < starts_.size(); ++i)
      starts_[i] = OffsetOf(windows.axes, static_cast<int64_t>(i) * length_);
  }

  int64_t window_size() const { return size_; }
  int64_t run_length() const { return length_; }

  int64_t window_count() const { return PositionCount(windows_.planes) * windows_.count; }

  // Calls visit(offset in the array, position among the dense windows) for each run of these
  // windows, which are numbered through all planes.
  template <class Visit>
  void Walk(int64_t first, int64_t end, const Visit& visit) const {
    const int64_t count = windows_.count;
    for (int64_t plane = first / count; plane * count < end; ++plane) {
      const int64_t from = std::max<int64_t>(first - plane * count, 0);
      const int64_t to = std::min(end - plane * count, count);
      const auto walk = [&](const auto* offsets) {
        Walk(offsets + from, offsets + to, OffsetOf(windows_.planes, plane),
             (plane * count + from) * size_, visit);
      };
      windows_.wide_offsets ? walk(static_cast<const int64_t*>(windows_.offsets))
                            : walk(static_cast<const int32_t*>(windows_.offsets));
    }
  }

 private:
  template <class Offset, class Visit>
  void Walk(const Offset* offset, const Offset* end, int64_t base, int64_t position,
            Visit visit) const {
    const int64_t length = length_;
    if (starts_.empty()) {
      for (; offset < end; ++offset, position += length) {
        if (*offset >= 0) visit(base + *offset, position);
      }
      return;
    }
    for (; offset < end; ++offset) {
      for (const int64_t start : starts_) {
        if (*offset >= 0) visit(base + *offset + start, position);
        position += length;
      }
    }
  }

  const Windows& windows_;
  int64_t length_;
  int64_t size_;
  Dims starts_;  // empty if the window is one run
};

// Elements of an array, all different, and the updates for them.
struct Batch {
  static constexpr int64_t kMostElements = 256;
  static constexpr int64_t kStagingWords = kMostElements + kReadSlack / 8;
  static constexpr int64_t kSlots = 4099;

  // Two elements that share a slot only end a batch early.
  bool CanTake(int64_t offset) const {
    return size < kMostElements && last_batch[SlotOf(offset)] != number;
  }
  void Add(int64_t offset, int64_t position) {
    last_batch[SlotOf(offset)] = number;
    offsets[size] = offset;
    positions[size++] = position;
  }
  void Clear() {
    size = 0;
    ++number;
  }
  static size_t SlotOf(int64_t offset) { return static_cast<uint32_t>(offset) % kSlots; }

  int64_t size = 0;
  uint32_t number = 1;
  std::array<uint32_t, kSlots> last_batch{};
  std::array<int64_t, kMostElements> offsets{};
  std::array<int64_t, kMostElements> positions{};
};

template <class T>
void TakeElements(T* __restrict to, const T* array, const Windows& windows, int64_t first,
                  int64_t end) {
  const int64_t count = windows.count;
  for (int64_t plane = first / count; plane * count < end; ++plane) {
    const T* from = array + OffsetOf(windows.planes, plane);
    const auto* offset =
        static_cast<const int32_t*>(windows.offsets) + std::max<int64_t>(first - plane * count, 0);
    const int64_t stop = std::min(end, (plane + 1) * count);
#pragma GCC unroll 4
    for (; first < stop; ++first) to[first] = from[*offset++];
  }
}

// Each is a strided copy.
void TakeLargeWindows(char* to, const char* array, const Windows& windows, int64_t bytes) {
  const int64_t size = PositionCount(windows.axes);
  ThreadPool::Shared().ParallelRanges(
      PositionCount(windows.planes) * windows.count, 16384 / size, [&](int64_t first, int64_t end) {
        for (int64_t window = first; window < end; ++window) {
          const int64_t index = window % windows.count;
          const int64_t offset = windows.wide_offsets
                                     ? static_cast<const int64_t*>(windows.offsets)[index]
                                     : static_cast<const int32_t*>(windows.offsets)[index];
          CopyToDense(to + window * size * bytes,
                      array + (OffsetOf(windows.planes, window / windows.count) + offset) * bytes,
                      windows.axes, bytes);
        }
      });
}

// Whether many updates of single elements go into each of several small planes, which do not
// overlap.
bool SuitsAcrossPlanes(const Windows& windows, int64_t bytes) {
  constexpr int64_t kLargestPlane = 1 << 16;
  const int64_t size = windows.planes[0].stride;
  return PositionCount(windows.axes) == 1 && windows.planes.size() == 1 &&
         windows.planes[0].size * bytes >= 16 && !windows.wide_offsets &&
         size <= std::min(windows.count / 2, kLargestPlane) &&
         std::ranges::max(std::span(static_cast<const int32_t*>(windows.offsets), windows.count)) <
             size;
}

// Each update of single elements waits for the last one at its place. So `x.at[:, indices]` takes
// a few planes at a time, turned so that each index updates one run of them.
template <class Update>
void PutAcrossPlanes(char* array, const char* updates, const Windows& windows, int64_t bytes,
                     const Update& update) {
  constexpr int64_t kIndicesAtOnce = 256;
  const auto [planes, size] = windows.planes[0];
  const int64_t most = std::min(planes, 64 / bytes);
  ThreadPool::Shared().ParallelRanges(
      CeilDivide(planes, most), 65536 / (most * windows.count), [&](int64_t first, int64_t end) {
        const Scratch turned((size + kIndicesAtOnce) * most * bytes);
        char* own = turned.As<char>();
        char* own_updates = own + size * most * bytes;
        std::array<int32_t, kIndicesAtOnce> offsets{};
        for (int64_t top = first * most; top < end * most; top += most) {
          const int64_t width = std::min(most, planes - top);
          char* part = array + top * size * bytes;
          CopyToDense(own, part, Collapse({{size, 1}, {width, size}}), bytes);
          for (int64_t done = 0; done < windows.count; done += kIndicesAtOnce) {
            const int64_t count = std::min(kIndicesAtOnce, windows.count - done);
            for (int64_t i = 0; i < count; ++i)
              offsets[i] = static_cast<const int32_t*>(windows.offsets)[done + i] *
                           static_cast<int32_t>(width);
            CopyToDense(own_updates, updates + (top * windows.count + done) * bytes,
                        Collapse({{count, 1}, {width, windows.count}}), bytes);
            update({own, own_updates, offsets.data(), count, width});
          }
          CopyToDense(part, own, Collapse({{width, 1}, {size, width}}), bytes);
        }
      });
}

}  // namespace

void Take(void* result, const void* array, const Windows& windows, int64_t element_bytes) {
  constexpr int64_t kManyRuns = 1024;
  const int64_t size = PositionCount(windows.axes);
  if (size >= kManyRuns * RunLength(windows))
    return TakeLargeWindows(static_cast<char*>(result), static_cast<const char*>(array), windows,
                            element_bytes);
  const RunWalker walker(windows);
  if (size == 1 && !windows.wide_offsets) {
    return WithWord(element_bytes, [&]<class T>(T /*word*/) {
      ThreadPool::Shared().ParallelRanges(
          walker.window_count(), 16384, [&](int64_t first, int64_t end) {
            TakeElements(static_cast<T*>(result), static_cast<const T*>(array), windows, first,
                         end);
          });
    });
  }
  WithMover(walker.run_length() * element_bytes, [&](auto move) {
    const auto take = [=, to = static_cast<char*>(result), from = static_cast<const char*>(array)](
                          int64_t offset, int64_t position) {
      move(to + position * element_bytes, from + offset * element_bytes);
    };
    ThreadPool::Shared().ParallelRanges(
        walker.window_count(), 65536 / (walker.window_size() + 4),
        [&](int64_t first, int64_t end) { walker.Walk(first, end, take); });
  });
}

// Each thread has its own planes, or its own range of the array, so an element's updates keep their
// order.
void Put(void* array, const void* updates, const Windows& windows, ScalarOp op,
         ElementType element) {
  constexpr int64_t kGrain = 1 << 16;
  // Threads that pick shorter runs out of the updates read them no faster than one that streams.
  constexpr int64_t kLeastSharedBytes = 512;
  const int64_t bytes = BytesOf(element);
  if (op == ScalarOp::kSelect) element = IntegerType(8 * static_cast<int>(bytes), false);
  const auto run = Simd().update[static_cast<int>(op)][static_cast<int>(element)];
  const auto update = [&](int64_t offset, int64_t position, const int32_t* offsets, int64_t count,
                          int64_t length) {
    run({static_cast<char*>(array) + offset * bytes,
         static_cast<const char*>(updates) + position * bytes, offsets, count, length});
  };
  const RunWalker walker(windows);
  ThreadPool& pool = ThreadPool::Shared();
  const int64_t length = walker.run_length();
  const int64_t work = windows.count * walker.window_size();
  const int64_t planes = PositionCount(windows.planes);
  if (op != ScalarOp::kSelect && SuitsAcrossPlanes(windows, bytes))
    return PutAcrossPlanes(static_cast<char*>(array), static_cast<const char*>(updates), windows,
                           bytes, run);
  const int64_t parts =
      length * bytes < kLeastSharedBytes
          ? 1
          : std::clamp<int64_t>(planes * work / kGrain, 1, std::min(pool.width(), 8));
  if (parts == 1 && length == walker.window_size() && !windows.wide_offsets) {
    return pool.ParallelRanges(planes, kGrain / work, [&](int64_t first, int64_t end) {
      for (int64_t plane = first; plane < end; ++plane)
        update(OffsetOf(windows.planes, plane), plane * work,
               static_cast<const int32_t*>(windows.offsets), windows.count, length);
    });
  }
  int64_t extent = 0;
  walker.Walk(0, walker.window_count(), [&](int64_t offset, int64_t /*position*/) {
    extent = std::max(extent, offset + length);
  });
  pool.ParallelFor(parts, [&](int64_t part) {
    constexpr int32_t kThere = 0;
    const int64_t low = extent * part / parts;
    const int64_t high = extent * (part + 1) / parts;
    walker.Walk(0, walker.window_count(), [&](int64_t offset, int64_t position) {
      const int64_t first = std::max(offset, low);
      const int64_t end = std::min(offset + length, high);
      if (first < end) update(first, position + first - offset, &kThere, 1, end - first);
    });
  });
}

void PutCombining(std::span<char* const> arrays, std::span<const char* const> updates,
                  const Windows& windows, const LaneLoop& combine) {
  constexpr int64_t kLongRun = 16;
  const size_t count = arrays.size();
  std::vector<const char*> inputs(2 * count);
  std::vector<char*> outputs(count);
  BlockRunner runner(combine, inputs.data(), outputs.data());
  const auto bytes_of = [&](size_t array) { return BytesOf(combine.outputs[array].packing); };
  const RunWalker walker(windows);
  const int64_t length = walker.run_length();
  if (length >= kLongRun) {
    return walker.Walk(0, walker.window_count(), [&](int64_t offset, int64_t position) {
      for (size_t i = 0; i < count; ++i) {
        inputs[i] = outputs[i] = arrays[i] + offset * bytes_of(i);
        inputs[count + i] = updates[i] + position * bytes_of(i);
      }
      runner.RunAll(0, length);
    });
  }

  // Short runs are collected, and combined as one, for as long as no element comes twice.
  Batch batch;
  std::vector<uint64_t> staging(2 * count * Batch::kStagingWords);
  for (size_t i = 0; i < 2 * count; ++i)
    inputs[i] = reinterpret_cast<char*>(&staging[i * Batch::kStagingWords]);
  for (size_t i = 0; i < count; ++i)
    outputs[i] = reinterpret_cast<char*>(&staging[i * Batch::kStagingWords]);
  const auto flush = [&] {
    for (size_t i = 0; i < count; ++i) {
      WithWord(bytes_of(i), [&]<class T>(T /*word*/) {
        T* olds = reinterpret_cast<T*>(outputs[i]);
        T* news = reinterpret_cast<T*>(&staging[(count + i) * Batch::kStagingWords]);
        for (int64_t at = 0, size = batch.size; at < size; ++at) {
          olds[at] = reinterpret_cast<const T*>(arrays[i])[batch.offsets[at]];
          news[at] = reinterpret_cast<const T*>(updates[i])[batch.positions[at]];
        }
      });
    }
    runner.RunAll(0, RoundUp(batch.size, LaneProgram::kGroup));
    for (size_t i = 0; i < count; ++i) {
      WithWord(bytes_of(i), [&]<class T>(T /*word*/) {
        T* array = reinterpret_cast<T*>(arrays[i]);
        const T* combined = reinterpret_cast<const T*>(outputs[i]);
        for (int64_t at = 0, size = batch.size; at < size; ++at)
          array[batch.offsets[at]] = combined[at];
      });
    }
    batch.Clear();
  };
  walker.Walk(0, walker.window_count(), [&](int64_t offset, int64_t position) {
    for (int64_t i = 0; i < length; ++i) {
      if (!batch.CanTake(offset + i)) flush();
      batch.Add(offset + i, position + i);
    }
  });
  flush();
}

}  // namespace softtpu::kernels
