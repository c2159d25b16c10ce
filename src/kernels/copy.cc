#include "kernels/copy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>
#include <utility>

#include "base/processor.h"
#include "base/thread_pool.h"
#include "kernels/simd_table.h"
#include "scalar/vector.h"

namespace softtpu::kernels {
namespace {

constexpr int64_t kGrainBytes = int64_t{128} * 1024;
// An axis of this size is worth a loop of its own.
constexpr int64_t kLongAxis = 16;

// An axis of both arrays. Strides count bytes.
struct Pair {
  int64_t size;
  int64_t to;
  int64_t from;
};
using Pairs = std::vector<Pair>;

// Innermost first. Empty if there are none.
Pairs Match(const Axes& to, const Axes& from, int64_t bytes) {
  Pairs pairs;
  Axis a = {1, 0};
  Axis b = {1, 0};
  for (auto i = to.rbegin(), j = from.rbegin();;) {
    while (a.size == 1 && i != to.rend()) a = *i++;
    while (b.size == 1 && j != from.rend()) b = *j++;
    const int64_t size = std::min(a.size, b.size);
    if (size == 1) break;
    if (std::max(a.size, b.size) % size != 0) return {};
    pairs.push_back({size, a.stride * bytes, b.stride * bytes});
    a = {a.size / size, a.stride * size};
    b = {b.size / size, b.stride * size};
  }
  if (pairs.empty()) pairs.push_back({1, bytes, bytes});
  return pairs;
}

// Calls visit(to, from, index along the first axis) at each position, on all threads.
template <class Visit>
void ForEachPosition(char* to, const char* from, const Pairs& pairs, int64_t bytes_at_each,
                     const Visit& visit) {
  int64_t count = 1;
  for (const Pair& pair : pairs) count *= pair.size;
  ThreadPool::Shared().ParallelRanges(
      count, kGrainBytes / bytes_at_each, [&](int64_t first, int64_t end) {
        // Each axis but the first few has at least two positions.
        std::array<int64_t, 66> index;  // NOLINT(*-member-init): filled below
        char* target = to;
        const char* source = from;
        for (int64_t i = 0, rest = first; i < std::ssize(pairs); rest /= pairs[i++].size) {
          index[i] = rest % pairs[i].size;
          target += index[i] * pairs[i].to;
          source += index[i] * pairs[i].from;
        }
        for (int64_t position = first; position < end; ++position) {
          visit(target, source, index.data());
          for (size_t i = 0; i < pairs.size(); ++i) {
            const int64_t step = ++index[i] < pairs[i].size ? 1 : 1 - std::exchange(index[i], 0);
            target += step * pairs[i].to;
            source += step * pairs[i].from;
            if (index[i] > 0) break;
          }
        }
      });
}

// A square with 16 bytes in each row, by rounds of interleaving. Both functions give a row's
// address.
template <class T, class To, class From, int... kLane>
SOFTTPU_INLINE void TransposeSquare(const To& to, const From& from,
                                    std::integer_sequence<int, kLane...> /*lanes*/) {
  constexpr int kSide = sizeof...(kLane);
  using V = lanes::Vector<T, kSide>;
  V rows[kSide];
  (std::memcpy(&rows[kLane], from(kLane), sizeof(V)), ...);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    const V old[kSide] = {rows[kLane]...};
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      const V a = old[i];
      const V b = old[i + kSide / 2];
      rows[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      rows[2 * i + 1] =
          __builtin_shufflevector(a, b, (kSide / 2 + kLane / 2 + kLane % 2 * kSide)...);
    }
  }
  (std::memcpy(to(kLane), &rows[kLane], sizeof(V)), ...);
}

// The first axis is dense in the target, and the second in the source. The last square along each
// overlaps the one before.
template <class Square>
void TransposeBy(char* to, const char* from, Pairs pairs, int64_t side, const Square& square) {
  constexpr int64_t kBand = 64;
  const Pair across = pairs[0];
  const Pair down = pairs[1];
  // Small matrices are taken a batch at a time.
  if (const int64_t size = across.size * down.size; size <= kBand * kBand / 4 && pairs.size() > 2) {
    const Pair batch = pairs[2];
    const int64_t most = kBand * kBand / size;
    pairs.erase(pairs.begin(), pairs.begin() + 2);
    pairs[0] = {CeilDivide(batch.size, most), most * batch.to, most * batch.from};
    return ForEachPosition(to, from, pairs, std::min(most, batch.size) * size * across.to,
                           [&](char* target, const char* source, const int64_t* index) {
                             const int64_t count = std::min(most, batch.size - index[0] * most);
                             for (int64_t top = 0; top < down.size; top += side) {
                               const int64_t r = std::min(top, down.size - side);
                               for (int64_t left = 0; left < across.size; left += side) {
                                 const int64_t c = std::min(left, across.size - side);
                                 char* a = target + r * down.to + c * across.to;
                                 const char* b = source + r * down.from + c * across.from;
                                 const auto [a_row, b_row, step] =
                                     std::tuple(down.to, across.from, batch);
                                 for (int64_t i = 0; i < count; ++i, a += step.to, b += step.from)
                                   square(a, a_row, b, b_row);
                               }
                             }
                           });
  }
  const int64_t width = down.size < kBand ? kBand * (kBand / down.size) : kBand;
  const int64_t height = across.size < kBand ? kBand * (kBand / across.size) : kBand;
  // A short last band is part of the one before.
  const int64_t strips = std::max<int64_t>(across.size / width, 1);
  const int64_t bands = std::max<int64_t>(down.size / height, 1);
  pairs[0] = {strips, width * across.to, width * across.from};
  pairs[1] = {bands, height * down.to, height * down.from};
  const int64_t bytes = std::min(width, across.size) * std::min(height, down.size) * across.to;
  ForEachPosition(
      to, from, pairs, bytes, [&](char* target, const char* source, const int64_t* index) {
        const int64_t columns = index[0] + 1 < strips ? width : across.size - index[0] * width;
        const int64_t rows = index[1] + 1 < bands ? height : down.size - index[1] * height;
        for (int64_t top = 0; top < rows; top += side) {
          const int64_t r = std::min(top, rows - side);
          for (int64_t left = 0; left < columns; left += side) {
            const int64_t c = std::min(left, columns - side);
            square(target + r * down.to + c * across.to, down.to,
                   source + r * down.from + c * across.from, across.from);
          }
        }
      });
}

// Takes out the axes that walk one array densely, until they have `least` positions. Returns how
// they walk the other array; nothing if there are too few.
Axes TakeDenseRun(Pairs& pairs, int64_t Pair::* own, int64_t Pair::* other, int64_t bytes,
                  int64_t least) {
  constexpr int64_t kMostPositions = 1 << 20;
  Axes axes;
  for (int64_t count = 1; count < least;) {
    const auto next = std::ranges::find(pairs, count * bytes, own);
    if (next == pairs.end() || (count *= next->size) > kMostPositions) return {};
    axes.insert(axes.begin(), {next->size, (*next).*other});
    pairs.erase(next);
  }
  return axes;
}

// For a transpose whose dense axis is too short for a square until the next one is joined to it.
template <class T>
bool TransposeJoined(char* to, const char* from, Pairs pairs) {
  constexpr int64_t kBytes = sizeof(T);
  constexpr int kSide = 16 / kBytes;
  constexpr int64_t kBand = 128;
  const Axes across = TakeDenseRun(pairs, &Pair::to, &Pair::from, kBytes, kSide);
  const Axes down = TakeDenseRun(pairs, &Pair::from, &Pair::to, kBytes, kSide);
  if (across.empty() || down.empty()) return false;
  const int64_t width = PositionCount(across);
  const int64_t height = PositionCount(down);
  Dims sources(width);
  Dims targets(height);
  ListOffsets(across, 0, width, sources.data());
  ListOffsets(down, 0, height, targets.data());
  pairs.insert(pairs.begin(),
               {{CeilDivide(width, kBand), 0, 0}, {CeilDivide(height, kBand), 0, 0}});
  ForEachPosition(to, from, pairs, std::min(width, kBand) * std::min(height, kBand) * kBytes,
                  [&](char* target, const char* source, const int64_t* index) {
                    const int64_t bottom = std::min((index[1] + 1) * kBand, height);
                    const int64_t right = std::min((index[0] + 1) * kBand, width);
                    for (int64_t top = index[1] * kBand; top < bottom; top += kSide) {
                      const int64_t r = std::min(top, height - kSide);
                      for (int64_t left = index[0] * kBand; left < right; left += kSide) {
                        const int64_t c = std::min(left, width - kSide);
                        TransposeSquare<T>([base = target + c * kBytes, rows = &targets[r]](
                                               int row) { return base + rows[row]; },
                                           [base = source + r * kBytes, rows = &sources[c]](
                                               int row) { return base + rows[row]; },
                                           std::make_integer_sequence<int, kSide>());
                      }
                    }
                  });
  return true;
}

// Returns false unless it is a transpose with room for a square.
template <class T>
bool Transpose(char* to, const char* from, Pairs pairs) {
  constexpr int64_t kBytes = sizeof(T);
  constexpr int kSide = 16 / kBytes;
  const auto down = std::ranges::find(pairs, kBytes, &Pair::from);
  if (pairs[0].to != kBytes || down == pairs.begin() || down == pairs.end()) return false;
  const int64_t least = std::min(pairs[0].size, down->size);
  if (least < kSide) return kSide > 2 && TransposeJoined<T>(to, from, std::move(pairs));
  std::rotate(pairs.begin() + 1, down, down + 1);
  if (kBytes == 4 && least >= kPanel && pairs[0].from % 4 == 0 && pairs[1].to % 4 == 0) {
    TransposeBy(
        to, from, pairs, kPanel,
        [transpose = Simd().transpose](char* a, int64_t a_stride, const char* b, int64_t b_stride) {
          transpose(reinterpret_cast<uint32_t*>(a), a_stride / 4,
                    reinterpret_cast<const uint32_t*>(b), b_stride / 4);
        });
  } else {
    TransposeBy(to, from, pairs, kSide,
                [](char* a, int64_t a_stride, const char* b, int64_t b_stride) {
                  TransposeSquare<T>([=](int64_t row) { return a + row * a_stride; },
                                     [=](int64_t row) { return b + row * b_stride; },
                                     std::make_integer_sequence<int, kSide>());
                });
  }
  return true;
}

template <class T, int kStride>
SOFTTPU_WIDE_LOOPS void ReadEvenly(char* __restrict to, const char* __restrict from,
                                   int64_t count) {
  using Unaligned [[gnu::aligned(1), gnu::may_alias]] = T;
  for (int64_t i = 0; i < count; ++i)
    reinterpret_cast<Unaligned*>(to)[i] = reinterpret_cast<const Unaligned*>(from)[i * kStride];
}

// Runs along the first long axis, in blocks that stay in the cache while the short axes within it
// are walked. line(to, from, count) copies along that axis.
template <class Line>
void CopyLines(char* to, const char* from, Pairs pairs, size_t along, int64_t bytes,
               const Line& line) {
  constexpr int64_t kBlockBytes = 8192;
  std::vector<std::pair<int64_t, int64_t>> starts = {{0, 0}};
  for (const Pair& pair : std::span(pairs).first(along)) {
    for (size_t i = 0, more = starts.size() * (pair.size - 1), step = starts.size(); i < more; ++i)
      starts.emplace_back(starts[starts.size() - step].first + pair.to,
                          starts[starts.size() - step].second + pair.from);
  }
  const Pair axis = pairs[along];
  const int64_t width = bytes * std::ssize(starts);
  const int64_t block =
      std::min(axis.size, std::max(kBlockBytes / width, bytes < kBlockBytes ? kLongAxis : 1));
  pairs.erase(pairs.begin(), pairs.begin() + static_cast<int64_t>(along));
  pairs[0] = {CeilDivide(axis.size, block), block * axis.to, block * axis.from};
  ForEachPosition(to, from, pairs, block * (width + 2 * std::ssize(starts)),
                  [&](char* target, const char* source, const int64_t* index) {
                    const int64_t count = std::min(block, axis.size - index[0] * block);
                    for (const auto& [to_start, from_start] : starts)
                      line(target + to_start, source + from_start, count);
                  });
}

// Returns false unless the target is dense along the axis, and the source has a small stride.
template <class T, int... kStrides>
bool CopyEvenly(char* to, const char* from, const Pairs& pairs, size_t along) {
  constexpr int64_t kBytes = sizeof(T);
  void (*line)(char*, const char*, int64_t) = nullptr;
  ((line = pairs[along].from == kStrides * kBytes ? &ReadEvenly<T, kStrides> : line), ...);
  if (line == nullptr || pairs[along].to != kBytes) return false;
  CopyLines(to, from, pairs, along, kBytes, line);
  return true;
}

void Copy(char* to, const char* from, Pairs pairs, int64_t bytes) {
  constexpr int64_t kMostStarts = 256;
  // What is dense in both is one larger element.
  while (!pairs.empty() && pairs[0].to == bytes && pairs[0].from == bytes) {
    bytes *= pairs[0].size;
    pairs.erase(pairs.begin());
  }
  if (pairs.empty()) return to == from ? void() : CopyBytes(to, from, bytes);
  size_t along = 0;
  for (int64_t starts = 1; along + 1 < pairs.size() && pairs[along].size * bytes < 1024 &&
                           pairs[along].size < kLongAxis &&
                           (starts *= pairs[along].size) <= kMostStarts;)
    ++along;
  bool is_done = false;
  if (bytes <= 8 && std::has_single_bit<uint64_t>(bytes)) {
    WithWord(bytes, [&]<class T>(T /*word*/) {
      is_done =
          Transpose<T>(to, from, pairs) || CopyEvenly<T, -1, 0, 2, 3, 4>(to, from, pairs, along);
    });
  }
  if (is_done) return;
  WithMover(bytes, [&](auto move) {
    CopyLines(to, from, pairs, along, bytes,
              [move, axis = pairs[along]](char* target, const char* source, int64_t count) {
                const auto copy = move;
                const Pair strides = axis;
#pragma GCC unroll 4
                for (; count > 0; --count, target += strides.to, source += strides.from)
                  copy(target, source);
              });
  });
}

}  // namespace

void CopyBytes(void* to, const void* from, int64_t bytes) {
  if (bytes < 2 * kGrainBytes) {
    if (bytes > 0) std::memcpy(to, from, bytes);
    return;
  }
  ThreadPool::Shared().ParallelRanges(bytes, kGrainBytes, [&](int64_t first, int64_t end) {
    std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                end - first);
  });
}

bool CopyStrided(void* to, const Axes& to_axes, const void* from, const Axes& from_axes,
                 int64_t element_bytes) {
  if (PositionCount(from_axes) == 0) return true;
  Pairs pairs = Match(to_axes, from_axes, element_bytes);
  if (pairs.empty()) return false;
  Copy(static_cast<char*>(to), static_cast<const char*>(from), std::move(pairs), element_bytes);
  return true;
}

void CopyToDense(void* to, const void* from, const Axes& axes, int64_t element_bytes) {
  if (IsDense(axes)) return CopyBytes(to, from, axes[0].size * element_bytes);
  CopyStrided(to, {{PositionCount(axes), 1}}, from, axes, element_bytes);
}

}  // namespace softtpu::kernels
