// The register-tiled product of packed panels.

#include "kernels/simd/matmul_pack.h"

namespace softtpu::kernels::SOFTTPU_ISA {
namespace {

using Floats = Native<float>;

// So many products are summed alone, and then added to the rest in order. A TPU does likewise:
// JAX's Pallas tests expect a product in blocks of 128 to have the bits of a whole one.
constexpr int64_t kDepthSummedAlone = 128;

// One step of a tile's sums, on words of kPerWord elements.
struct FloatStep {
  using Sum = Floats;
  [[maybe_unused]] static constexpr int kPerWord = 1;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
    return Fma(BitCast<Floats>(a), BitCast<Floats>(b), sum);
  }
};

struct IntegerStep {
  using Sum = Words;
  [[maybe_unused]] static constexpr int kPerWord = 1;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) { return sum + a * b; }
};

#ifdef __AVX512BF16__
struct PairStep {
  using Sum = Floats;
  static constexpr int kPerWord = 2;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
    return _mm512_dpbf16_ps(sum, BitCast<__m512bh>(a), BitCast<__m512bh>(b));
  }
};
#endif

template <class Step, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTile(const BlockProduct& block, int64_t row, int64_t column) {
  using Sum = typename Step::Sum;
  const int64_t panel_words = block.words * kPanel;
  const uint32_t* left = block.left + row / kPanel * panel_words + row % kPanel;
  const uint32_t* right = block.right + column / kPanel * panel_words;
  // Only tiles of three short vectors may start inside a panel.
  const int64_t inset = kWords < 8 ? column % kPanel : 0;
  const int64_t stride = block.result_stride;
  const int64_t rows = block.rows - row;
  const int64_t columns = block.columns - column;
  const bool subtract = block.subtract;
  uint32_t* const result = block.result + row * stride + column;

  for (int64_t at = 0; at < panel_words;) {
    const bool accumulate = block.accumulate || at > 0;
    const int64_t end = Least(panel_words, at + kDepthSummedAlone / Step::kPerWord * kPanel);
    Sum sums[kRows][kVectors];
    uint32_t* place = result;
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r, place += stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Sum{};
        __builtin_prefetch(place + v * kWords, 1);
      }
      // Or the compiler keeps each row's address, in memory.
      asm("" : "+r"(place));
    }
#pragma GCC unroll 2
    for (; at < end; at += kPanel) {
      Words b[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int64_t lane = inset + v * kWords;
        b[v] = Read<Words>(right + lane / kPanel * panel_words + lane % kPanel + at);
      }
#pragma GCC unroll 16
      for (int r = 0; r < kRows; ++r) {
        const auto a = Splat<Words>(left[at + r]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[r][v] = Step::Apply(sums[r][v], a, b[v]);
      }
    }
    place = result;
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r, place += stride) {
      if (r >= rows) break;
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        uint32_t* own = place + v * kWords;
        Sum sum = sums[r][v];
        if (accumulate) sum = subtract ? Read<Sum>(own) - sum : Read<Sum>(own) + sum;
        if constexpr (kIsFloat<Sum>) sum = Canonical(sum);
        v + 1 < kVectors || columns >= int64_t{kVectors} * kWords
            ? Write(own, sum)
            : WriteSome(own, sum, columns - v * kWords);
      }
    }
  }
}

// Covers the rows of one panel with tiles that are kVectors wide.
template <class Step, int kVectors>
SOFTTPU_INLINE void MultiplyPanel(const BlockProduct& block, int64_t row, int64_t column) {
  const int64_t rows = Least(kPanel, block.rows - row);
  if (rows <= 4) {
    MultiplyTile<Step, 4, kVectors>(block, row, column);
  } else if constexpr (kWords == 8 && kVectors == 2) {
    // AVX2 has 16 registers.
    MultiplyTile<Step, 6, kVectors>(block, row, column);
    if (rows > 6) MultiplyTile<Step, 5, kVectors>(block, row + 6, column);
    if (rows > 11) MultiplyTile<Step, 5, kVectors>(block, row + 11, column);
  } else if constexpr (kWords != 8 && kVectors == 1) {
    MultiplyTile<Step, 16, kVectors>(block, row, column);
  } else {
    MultiplyTile<Step, 8, kVectors>(block, row, column);
    if (rows > 8) MultiplyTile<Step, 8, kVectors>(block, row + 8, column);
  }
}

// A panel of the left stays in the first cache while the right streams from the second.
template <class Step>
void MultiplyBlock(const BlockProduct& block) {
  constexpr int kWidest = kWords == 8 ? 2 : 3;
  for (int64_t row = 0; row < block.rows; row += kPanel) {
    for (int64_t column = 0; column < block.columns;) {
      const int64_t left = (block.columns - column + kWords - 1) / kWords;
      const int64_t vectors = left == 4 ? 2 : Least(left, kWidest);
      if (vectors == 1) {
        MultiplyPanel<Step, 1>(block, row, column);
      } else if (vectors == 2) {
        MultiplyPanel<Step, 2>(block, row, column);
      } else {
        MultiplyPanel<Step, kWidest>(block, row, column);
      }
      column += vectors * kWords;
    }
  }
}

template <template <class> class Format, class Step>
void AddLoops(SimdTable& table, Arithmetic arithmetic) {
  table.matmul[static_cast<int>(arithmetic)] = {
      Format<uint32_t>::kPerWord, &Packer<Format<uint32_t>>::Pack, &Packer<Format<uint16_t>>::Pack,
      &MultiplyBlock<Step>};
}

}  // namespace

void AddMatmulLoops(SimdTable& table) {
#ifdef __AVX512BF16__
  AddLoops<PairedWords, PairStep>(table, Arithmetic::kBf16);
#else
  AddLoops<PlainWords, FloatStep>(table, Arithmetic::kF32);
  AddLoops<RoundedWords, FloatStep>(table, Arithmetic::kBf16);
  AddLoops<PlainWords, IntegerStep>(table, Arithmetic::kS32);
#endif
}

}  // namespace softtpu::kernels::SOFTTPU_ISA
