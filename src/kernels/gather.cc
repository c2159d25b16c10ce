#include "kernels/gather.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/processor.h"
#include "base/thread_pool.h"
#include "kernels/block_runner.h"
#include "kernels/copy.h"
#include "scalar/arithmetic.h"

namespace softtpu::kernels {
namespace {

// A window as runs of neighbouring elements.
class RunWalker {
 public:
  explicit RunWalker(const Windows& windows)
      : windows_(windows),
        length_(windows.axes.back().stride == 1 ? windows.axes.back().size : 1),
        size_(PositionCount(windows.axes)) {
    if (size_ == length_) return;
    starts_.resize(size_ / length_);
    for (size_t i = 0; i < starts_.size(); ++i)
      starts_[i] = OffsetOf(windows.axes, static_cast<int64_t>(i) * length_);
  }

  int64_t window_size() const { return size_; }
  int64_t run_length() const { return length_; }

  // Calls visit(offset in the array, position among the dense windows, length) for each run.
  template <class Visit>
  void Walk(int64_t first, int64_t end, const Visit& visit) const {
    if (windows_.wide_offsets)
      return Walk(static_cast<const int64_t*>(windows_.offsets), first, end, visit);
    Walk(static_cast<const int32_t*>(windows_.offsets), first, end, visit);
  }

 private:
  template <class Offset, class Visit>
  void Walk(const Offset* offsets, int64_t first, int64_t end, const Visit& visit) const {
    const int64_t length = length_;
    if (size_ == 1) {
      for (int64_t i = first; i < end; ++i) {
        if (offsets[i] >= 0) visit(offsets[i], i, 1);
      }
      return;
    }
    for (int64_t i = first; i < end; ++i) {
      if (offsets[i] < 0) continue;
      int64_t position = i * size_;
      if (starts_.empty()) visit(offsets[i], position, length);
      for (int64_t start : starts_) {
        visit(offsets[i] + start, position, length);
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
void CopyRun(T* to, const T* from, int64_t length) {
  if (length == 1) {
    *to = *from;
  } else if (length <= 4) {
    std::memcpy(to, from, 2 * sizeof(T));
    std::memcpy(to + length - 2, from + length - 2, 2 * sizeof(T));
  } else {
    std::memcpy(to, from, length * sizeof(T));
  }
}

template <class T>
SOFTTPU_INLINE void AddRun(T* to, const T* from, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    const T sum = to[i] + from[i];
    to[i] = std::isnan(sum) ? std::numeric_limits<T>::quiet_NaN() : sum;
  }
}

template <class T>
SOFTTPU_WIDE_LOOPS void AddLongRun(T* __restrict to, const T* __restrict from, int64_t length) {
  AddRun(to, from, length);
}

// Each thread adds to its own range of the array, so an element's updates keep their order.
template <class T>
void AddRuns(T* array, const T* updates, const Windows& windows) {
  constexpr int64_t kGrain = 1 << 16;
  const RunWalker walker(windows);
  if (walker.run_length() < 16) {
    return walker.Walk(0, windows.count, [=](int64_t offset, int64_t position, int64_t length) {
      AddRun(array + offset, updates + position, length);
    });
  }
  int64_t extent = 0;
  walker.Walk(0, windows.count, [&](int64_t offset, int64_t /*position*/, int64_t length) {
    extent = std::max(extent, offset + length);
  });
  ThreadPool& pool = ThreadPool::Shared();
  const int64_t parts = std::clamp<int64_t>(windows.count * walker.window_size() / kGrain, 1,
                                            std::min(pool.width(), 8));
  pool.ParallelFor(parts, [&](int64_t part) {
    const int64_t low = extent * part / parts;
    const int64_t high = extent * (part + 1) / parts;
    walker.Walk(0, windows.count, [=](int64_t offset, int64_t position, int64_t length) {
      const int64_t first = std::max(offset, low);
      const int64_t end = std::min(offset + length, high);
      if (first < end) AddLongRun(array + first, updates + position + first - offset, end - first);
    });
  });
}

template <class T, bool kLarger>
void KeepExtremes(char* array, const char* updates, const Windows& windows) {
  using V = lanes::Vector<T, 4>;
  RunWalker(windows).Walk(
      0, windows.count,
      [to = reinterpret_cast<T*>(array), from = reinterpret_cast<const T*>(updates)](
          int64_t offset, int64_t position, int64_t length) {
        for (int64_t i = 0; i < length; ++i) {
          const T old = to[offset + i];
          const T update = from[position + i];
          if (kLarger ? old > update : old < update) continue;
          const V a = lanes::Splat<V>(old);
          const V b = lanes::Splat<V>(update);
          to[offset + i] = (kLarger ? lanes::Maximum(a, b) : lanes::Minimum(a, b))[0];
        }
      });
}

// Returns false unless the body is just the maximum or the minimum of two words.
bool PutExtremes(char* array, const char* updates, const Windows& windows,
                 const LaneLoop& combine) {
  const auto& instructions = combine.program.instructions;
  if (instructions.size() != 4 || combine.inputs.size() != 2 ||
      combine.outputs[0].packing != Packing::kWord32 ||
      instructions[1].kind != LaneProgram::Kind::kLoad ||
      instructions[2].operands[0] == instructions[2].operands[1]) {
    return false;
  }
  const auto [op, lane] = std::pair(instructions[2].op, instructions[2].lane);
  if ((op != ScalarOp::kMaximum && op != ScalarOp::kMinimum) ||
      (lane != Lane::kF32 && lane != Lane::kS32))
    return false;
  const auto larger = lane == Lane::kF32 ? KeepExtremes<float, true> : KeepExtremes<int32_t, true>;
  const auto smaller =
      lane == Lane::kF32 ? KeepExtremes<float, false> : KeepExtremes<int32_t, false>;
  (op == ScalarOp::kMaximum ? larger : smaller)(array, updates, windows);
  return true;
}

}  // namespace

void Take(void* result, const void* array, const Windows& windows, int64_t element_bytes) {
  const RunWalker walker(windows);
  WithWord(element_bytes, [&]<class T>(T /*word*/) {
    ThreadPool::Shared().ParallelRanges(
        windows.count, 32768 / (walker.window_size() + 4), [&](int64_t first, int64_t end) {
          walker.Walk(first, end,
                      [to = static_cast<T*>(result), from = static_cast<const T*>(array)](
                          int64_t offset, int64_t position, int64_t length) {
                        CopyRun(to + position, from + offset, length);
                      });
        });
  });
}

void PutAssigning(void* array, const void* updates, const Windows& windows, int64_t element_bytes) {
  WithWord(element_bytes, [&]<class T>(T /*word*/) {
    RunWalker(windows).Walk(0, windows.count,
                            [to = static_cast<T*>(array), from = static_cast<const T*>(updates)](
                                int64_t offset, int64_t position, int64_t length) {
                              CopyRun(to + offset, from + position, length);
                            });
  });
}

void PutAdding(void* array, const void* updates, const Windows& windows, Lane lane) {
  const auto add = [&]<class T>(T /*type*/) {
    AddRuns(static_cast<T*>(array), static_cast<const T*>(updates), windows);
  };
  if (lane == Lane::kF32) return add(float{});
  if (lane == Lane::kF64) return add(double{});
  BytesOf(lane) == 4 ? add(uint32_t{}) : add(uint64_t{});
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
  if (walker.run_length() < kLongRun && PutExtremes(arrays[0], updates[0], windows, combine))
    return;
  if (walker.run_length() >= kLongRun) {
    return walker.Walk(0, windows.count, [&](int64_t offset, int64_t position, int64_t length) {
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
  walker.Walk(0, windows.count, [&](int64_t offset, int64_t position, int64_t length) {
    for (int64_t i = 0; i < length; ++i) {
      if (!batch.CanTake(offset + i)) flush();
      batch.Add(offset + i, position + i);
    }
  });
  flush();
}

}  // namespace softtpu::kernels
