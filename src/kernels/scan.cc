#include "kernels/scan.h"

#include <algorithm>
#include <cstring>

#include "base/dims.h"
#include "base/thread_pool.h"
#include "scalar/meaning.h"

namespace softtpu::kernels {
namespace {

// Each segment is scanned alone and then combined with what came before, which keeps the rounding
// error of a long sum small.
constexpr int64_t kSegment = 128;

// Scans up to one short vector of neighbouring columns.
template <ScalarOp kOp, class T, int kColumns>
void ScanColumns(T* result, const T* input, int64_t rows, int64_t stride,
                 lanes::Vector<T, 16 / sizeof(T)>* carry, bool first) {
  using V = lanes::Vector<T, 16 / sizeof(T)>;
  const auto combine = [](V a, V b) { return lanes::Meaning<kOp>::Apply({}, a, b); };
  if constexpr (kColumns == 1 && kOp == ScalarOp::kAdd && std::is_integral_v<T>) {
    auto sum = static_cast<std::make_unsigned_t<T>>(first ? 0 : (*carry)[0]);
    for (int64_t row = 0; row < rows; ++row)
      result[row * stride] = static_cast<T>(sum += input[row * stride]);
    *carry = lanes::Splat<V>(static_cast<T>(sum));
    return;
  }
  const V before = *carry;
  V running{};
  V total{};
  for (int64_t row = 0; row < rows; ++row) {
    V value = lanes::Splat<V>(input[row * stride]);
    if constexpr (kColumns > 1) std::memcpy(&value, input + row * stride, sizeof value);
    if constexpr (lanes::kIsFloat<V> && kOp == ScalarOp::kAdd) {
      running = row == 0 ? value : running + value;
      total = lanes::Canonical(first ? running : before + running);
    } else {
      // Exact, or a product, for which restarting could turn 0 into 0 * infinity.
      total = row > 0 ? combine(total, value) : (first ? value : combine(before, value));
    }
    std::memcpy(result + row * stride, &total, kColumns * sizeof(T));
  }
  *carry = total;
}

template <ScalarOp kOp, class T>
void ScanAll(T* result, const T* input, int64_t outer, int64_t length, int64_t inner) {
  constexpr int kWidth = 16 / sizeof(T);
  constexpr int64_t kStrip = 256;
  if (inner == 1 && length <= kSegment) {
    return ThreadPool::Shared().ParallelRanges(
        outer, 16384 / length, [&](int64_t first, int64_t end) {
          for (int64_t row = first; row < end; ++row) {
            lanes::Vector<T, kWidth> carry{};
            ScanColumns<kOp, T, 1>(result + row * length, input + row * length, length, 1, &carry,
                                   true);
          }
        });
  }
  const int64_t strips = CeilDivide(inner, kStrip);
  ThreadPool::Shared().ParallelRanges(
      outer * strips, 16384 / (length * std::min(inner, kStrip)), [&](int64_t first, int64_t end) {
        lanes::Vector<T, kWidth> carries[kStrip] = {};
        for (int64_t unit = first; unit < end; ++unit) {
          const int64_t left = unit % strips * kStrip;
          const int64_t width = std::min(kStrip, inner - left);
          for (int64_t top = 0; top < length; top += kSegment) {
            const int64_t start = (unit / strips * length + top) * inner + left;
            const int64_t rows = std::min(kSegment, length - top);
            int64_t column = 0;
            for (; column + kWidth <= width; column += kWidth) {
              ScanColumns<kOp, T, kWidth>(result + start + column, input + start + column, rows,
                                          inner, carries + column, top == 0);
            }
            for (; column < width; ++column) {
              ScanColumns<kOp, T, 1>(result + start + column, input + start + column, rows, inner,
                                     carries + column, top == 0);
            }
          }
        }
      });
}

}  // namespace

void Scan(ScalarOp op, Lane lane, void* result, const void* input, int64_t outer, int64_t length,
          int64_t inner) {
  const auto scan = [&]<class T>(T /*type*/) {
    auto* run = &ScanAll<ScalarOp::kAdd, T>;
    if (op == ScalarOp::kMultiply) run = &ScanAll<ScalarOp::kMultiply, T>;
    if (op == ScalarOp::kMaximum) run = &ScanAll<ScalarOp::kMaximum, T>;
    if (op == ScalarOp::kMinimum) run = &ScanAll<ScalarOp::kMinimum, T>;
    run(static_cast<T*>(result), static_cast<const T*>(input), outer, length, inner);
  };
  switch (lane) {
    case Lane::kF32: return scan(float{});
    case Lane::kS32: return scan(int32_t{});
    case Lane::kU32: return scan(uint32_t{});
    case Lane::kF64: return scan(double{});
    case Lane::kS64: return scan(int64_t{});
    case Lane::kU64: return scan(uint64_t{});
  }
}

}  // namespace softtpu::kernels
