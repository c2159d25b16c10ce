// Register-tiled products of operands that are not packed.

#include "kernels/simd/matmul_pack.h"

namespace softtpu::kernels::SOFTTPU_ISA {
namespace {

using Floats = Native<float>;

template <class Format>
void ToFloats(float* to, const void* from, int64_t count) {
  const auto* source = static_cast<const typename Format::Source*>(from);
#pragma GCC unroll 2
  for (int64_t at = 0; at < count; at += kWords)
    Write(to + at, Format::AlongFree(source + at, nullptr));
}

// One tile of each of `count` products. A row's last vector spills into what is written later.
// kDepth is 0, or the depth if that is so small that a loop over it would be most of the work.
template <int kRows, int kVectors, int kDepth>
[[gnu::noinline]] void MultiplyTiles(const DirectProducts& all, int64_t first, int64_t count,
                                     int64_t row, int64_t column) {
  const int64_t columns = all.columns;
  const int64_t depth = kDepth > 0 ? kDepth : all.depth;
  const bool gives_integers = all.gives_integers;
  const int64_t stride = all.result_stride;
  const int64_t size = all.rows * stride;
  const int64_t* const left_depths = all.left_depths;
  const int64_t* const right_depths = all.right_depths;
  const bool may_spill = stride == columns || columns - column >= int64_t{kVectors} * kWords;
  const float* const end = all.result + (may_spill ? all.count * size : 0);
  const float* right = all.right + first * all.right_stride + column;
  float* result = all.result + first * size + row * stride + column;
  const float* left[kRows];
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r)
    left[r] = all.left + first * all.left_stride + all.row_offsets[row + r];

  for (; count > 0; --count, right += all.right_stride, result += size) {
    Floats sums[kRows][kVectors];
    const auto each = [](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 8
      for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 2
        for (int v = 0; v < kVectors; ++v) visit(r, v);
      }
    };
    Floats earlier[kRows][kVectors];
    for (int64_t k = 0;;) {
      const bool is_first = k == 0;
      const int64_t stop = Least(depth, k + kDepthSummedAlone);
      each([&](int r, int v) { sums[r][v] = Floats{}; });
#pragma GCC unroll 4
      for (; k < stop; ++k) {
        const int64_t at = left_depths[k];
        Floats b[kVectors];
#pragma GCC unroll 2
        for (int64_t v = 0; v < kVectors; ++v)
          b[v] = Read<Floats>(right + right_depths[k] + v * kWords);
        each([&](int r, int v) {
          sums[r][v] =
              Fma(BitCast<Floats>(Splat<Words>(Read<uint32_t>(left[r] + at))), b[v], sums[r][v]);
        });
      }
      if (!is_first) each([&](int r, int v) { sums[r][v] += Read<Floats>(&earlier[r][v]); });
      if (k == depth) break;
      each([&](int r, int v) { Write(&earlier[r][v], sums[r][v]); });
      // Or the compiler tries to keep them in registers too.
      asm("" : : "r"(earlier) : "memory");
    }
    if (gives_integers) {
      each([&](int r, int v) { sums[r][v] = BitCast<Floats>(Cast<int32_t>(sums[r][v])); });
    } else {
      each([&](int r, int v) { sums[r][v] = Canonical(sums[r][v]); });
    }
    if (end - result >= (kRows - 1) * stride + int64_t{kVectors} * kWords) {
      each([&](int64_t r, int64_t v) { Write(result + r * stride + v * kWords, sums[r][v]); });
    } else {
      Floats last[kRows][kVectors];
      each([&](int r, int v) { last[r][v] = sums[r][v]; });
      for (int64_t r = 0; r < kRows; ++r)
        __builtin_memcpy(result + r * stride, last[r],
                         Least(columns - column, int64_t{kVectors} * kWords) * sizeof(float));
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) left[r] += all.left_stride;
  }
}

constexpr int kTallest = 6;
using Tiles = void (*)(const DirectProducts&, int64_t, int64_t, int64_t, int64_t);
template <int kVectors, int kDepth = 0>
constexpr Tiles kTiles[kTallest] = {
    MultiplyTiles<1, kVectors, kDepth>, MultiplyTiles<2, kVectors, kDepth>,
    MultiplyTiles<3, kVectors, kDepth>, MultiplyTiles<4, kVectors, kDepth>,
    MultiplyTiles<5, kVectors, kDepth>, MultiplyTiles<6, kVectors, kDepth>};

void MultiplyDirectly(const DirectProducts& given) {
  constexpr int64_t kWidest = int64_t{2} * kWords;
  constexpr const Tiles* kNarrowTiles[] = {kTiles<1>, kTiles<1>, kTiles<1, 2>, kTiles<1, 3>,
                                           kTiles<1, 4>};
  const DirectProducts all = given;
  const int64_t last = (all.columns - 1) / kWidest * kWidest;
  const Tiles* last_tiles =
      all.columns - last > kWords ? kTiles<2> : kNarrowTiles[all.depth <= 4 ? all.depth : 0];
  if (last == 0 && all.rows <= kTallest) return last_tiles[all.rows - 1](all, 0, all.count, 0, 0);
  for (int64_t i = 0; i < all.count; ++i) {
    for (int64_t row = 0; row < all.rows;) {
      const int64_t rest = all.rows - row;
      const int64_t height = rest > kTallest && rest < kTallest + 3 ? 4 : Least(rest, kTallest);
      last_tiles[height - 1](all, i, 1, row, last);
      for (int64_t column = 0; column < last; column += kWidest)
        kTiles<2>[height - 1](all, i, 1, row, column);
      row += height;
    }
  }
}

}  // namespace

void AddDirectProductLoops(SimdTable& table) {
  for (auto& conversions : table.to_floats) {
    conversions[0] = &ToFloats<PlainWords<int8_t>>;
    conversions[1] = &ToFloats<PlainWords<uint16_t>>;
  }
  table.to_floats[0][2] = &ToFloats<PlainWords<uint32_t>>;
  table.to_floats[1][2] = &ToFloats<RoundedWords<uint32_t>>;
  table.multiply_directly = &MultiplyDirectly;
}

}  // namespace softtpu::kernels::SOFTTPU_ISA
