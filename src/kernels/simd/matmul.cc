// The register-tiled product of packed panels.

#include "kernels/simd/matmul_pack.h"

namespace softtpu::kernels::SOFTTPU_ISA {
namespace {

using Floats = Native<float>;

// Each word of the right operand meets kParts words of the left.
struct WholeWords {
  static constexpr int kParts = 1;
  SOFTTPU_INLINE static Words Part(Words word, int /*part*/) { return word; }
};

// One step of a tile's sums, on words of kPerWord elements.
struct FloatStep : WholeWords {
  using Sum = Floats;
  [[maybe_unused]] static constexpr int kPerWord = 1;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
    return Fma(BitCast<Floats>(a), BitCast<Floats>(b), sum);
  }
};

// The left has floats, and the right pairs of bfloat16s, whose odd element comes first.
struct UnpairingStep : FloatStep {
  [[maybe_unused]] static constexpr int kPerWord = 2;
  [[maybe_unused]] static constexpr int kParts = 2;
  SOFTTPU_INLINE static Words Part(Words word, int part) {
    if (part > 0) return word << 16;
    // The mask is read each time, since AVX2 has no register left for it.
    static constexpr uint32_t kMask[] = {0xFFFF0000, 0xFFFF0000, 0xFFFF0000, 0xFFFF0000,
                                         0xFFFF0000, 0xFFFF0000, 0xFFFF0000, 0xFFFF0000};
    if constexpr (kWords != std::size(kMask)) return word & kMask[0];
    const uint32_t* mask = kMask;
    asm volatile("" : "+r"(mask));
    return word & Read<Words>(mask);
  }
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
    return Hidden(FloatStep::Apply(sum, a, b));
  }
};

struct IntegerStep : WholeWords {
  using Sum = Words;
  [[maybe_unused]] static constexpr int kPerWord = 1;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) { return sum + a * b; }
};

struct HalvesStep : WholeWords {
  using Sum = Words;
  [[maybe_unused]] static constexpr int kPerWord = 2;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
#ifdef __AVX512F__
    return sum + BitCast<Words>(_mm512_madd_epi16(BitCast<__m512i>(a), BitCast<__m512i>(b)));
#elif defined(__AVX2__)
    // Or the compiler adds a step's products to each other first, and runs out of registers.
    return Hidden(sum +
                  BitCast<Words>(_mm256_madd_epi16(BitCast<__m256i>(a), BitCast<__m256i>(b))));
#else
    const auto high = [](Words x) { return BitCast<Words>(BitCast<Native<int32_t>>(x) >> 16); };
    return sum + high(a) * high(b) + high(a << 16) * high(b << 16);
#endif
  }
};

#ifdef __AVX512BF16__
struct PairStep : WholeWords {
  using Sum = Floats;
  static constexpr int kPerWord = 2;
  SOFTTPU_INLINE static Sum Apply(Sum sum, Words a, Words b) {
    return _mm512_dpbf16_ps(sum, BitCast<__m512bh>(a), BitCast<__m512bh>(b));
  }
};
#endif

template <bool kAccumulates, class Sum, int kRows, int kVectors>
SOFTTPU_INLINE void WriteTile(uint32_t* place, int64_t stride, Sum (&sums)[kRows][kVectors]) {
#pragma GCC unroll 16
  for (int r = 0; r < kRows; ++r, place += stride) {
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
      Sum sum = sums[r][v];
      if constexpr (kAccumulates) sum = Read<Sum>(place + v * kWords) + sum;
      if constexpr (kIsFloat<Sum>) sum = Canonical(sum);
      Write(place + v * kWords, sum);
    }
  }
}

template <class Step, bool kByRows, int kRows, int kVectors>
[[gnu::noinline]] void MultiplyTile(const BlockProduct& block, int64_t row, int64_t column) {
  using Sum = typename Step::Sum;
  const int64_t panel_words = block.words * kPanel;
  const uint32_t* left =
      block.left +
      (kByRows ? row * kRowWords : row / kPanel * panel_words * Step::kParts + row % kPanel);
  const uint32_t* right = block.right + column / kPanel * panel_words;
  // Only tiles of three short vectors may start inside a panel.
  const int64_t inset = kWords < 8 ? column % kPanel : 0;
  const int64_t stride = block.result_stride;
  const int64_t rows = block.rows - row;
  const int64_t columns = block.columns - column;
  const bool subtract = block.subtract;
  const bool is_plain = rows >= kRows && columns >= int64_t{kVectors} * kWords && !subtract;
  uint32_t* const result = block.result + row * stride + column;

  for (int64_t at = 0; at < panel_words;) {
    const bool accumulate = block.accumulate || at > 0;
    const int64_t end = kIsFloat<Sum>
                            ? Least(panel_words, at + kDepthSummedAlone / Step::kPerWord * kPanel)
                            : panel_words;
    Sum sums[kRows][kVectors];
    uint32_t* place = result;
#pragma GCC unroll 16
    for (int r = 0; r < kRows; ++r, place += stride) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] = Sum{};
        __builtin_prefetch(place + v * kWords, 1);
      }
      asm volatile("" : "+r"(place));
    }
    const auto add_word = [&]() __attribute__((always_inline)) {
#pragma GCC unroll 2
      for (int part = 0; part < Step::kParts; ++part, left += kByRows ? 1 : kPanel) {
        Words b[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) {
          const int64_t lane = inset + v * kWords;
          // Read again for each part, since there is no register to keep it in.
          const uint32_t* word = right + lane / kPanel * panel_words + lane % kPanel + at;
          if (part > 0) {
            asm("" : "+r"(word));
          }
          b[v] = Step::Part(Read<Words>(word), part);
        }
#pragma GCC unroll 16
        for (int r = 0; r < kRows; ++r) {
          const auto a = Splat<Words>(left[kByRows ? r * kRowWords : r]);
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v) sums[r][v] = Step::Apply(sums[r][v], a, b[v]);
        }
      }
    };
    if constexpr (Step::kPerWord == 2) {
      // Weights that stay packed come from far away, so the next panel is fetched meanwhile.
      // Unrolled, the loop would run out of registers.
#pragma GCC unroll 1
      for (; at < end; at += kPanel) {
        __builtin_prefetch(right + (kVectors * kWords + kPanel - 1) / kPanel * panel_words + at, 0,
                           2);
        add_word();
      }
    } else {
#pragma GCC unroll 4
      for (; at < end; at += kPanel) add_word();
    }
    place = result;
    // Or the compiler works out every address of the tile beforehand, and keeps them in memory.
    asm volatile("" : "+r"(place));
    if (is_plain) {
      accumulate ? WriteTile<true>(place, stride, sums) : WriteTile<false>(place, stride, sums);
      continue;
    }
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

// Covers these rows, which a left operand in panels has in one, with tiles that are kVectors wide.
template <class Step, bool kByRows, int kVectors>
SOFTTPU_INLINE void MultiplyRows(const BlockProduct& block, int64_t row, int64_t end,
                                 int64_t column) {
  // AVX2 has 16 registers.
  constexpr int kTallest =
      kWords == 8 && kVectors == 2 ? 6 : (kWords != 8 && kVectors == 1 ? 16 : 8);
  while (row < end) {
    if (end - row <= 4) return MultiplyTile<Step, kByRows, 4, kVectors>(block, row, column);
    if constexpr (kTallest == 6) {
      // Tiles of five rows make up for what would be left over.
      if (const int64_t rest = end - row; rest % 6 != 0 && rest >= 5 * (6 - rest % 6)) {
        MultiplyTile<Step, kByRows, 5, kVectors>(block, row, column);
        row += 5;
        continue;
      }
    }
    MultiplyTile<Step, kByRows, kTallest, kVectors>(block, row, column);
    row += kTallest;
  }
}

// With AVX2 a panel of the right stays in the first cache while the left streams from the second.
// With more registers it is the other way round. So it is for a shallow product, which is limited
// by writing its result, and does that faster along the rows.
template <class Step, bool kByRows>
void MultiplyBlock(const BlockProduct& block) {
  constexpr int kWidest = kWords == 8 ? 2 : 3;
  const int64_t band = kWords == 8 && block.words > 64 ? block.rows : kPanel;
  const int64_t step = kByRows ? band : kPanel;
  for (int64_t top = 0; top < block.rows; top += band) {
    for (int64_t column = 0; column < block.columns;) {
      const int64_t left = (block.columns - column + kWords - 1) / kWords;
      const int64_t vectors = left == 4 ? 2 : Least(left, kWidest);
      for (int64_t row = top; row < Least(top + band, block.rows); row += step) {
        const int64_t end = Least(row + step, block.rows);
        if (vectors == 1) {
          MultiplyRows<Step, kByRows, 1>(block, row, end, column);
        } else if (vectors == 2) {
          MultiplyRows<Step, kByRows, 2>(block, row, end, column);
        } else {
          MultiplyRows<Step, kByRows, kWidest>(block, row, end, column);
        }
      }
      column += vectors * kWords;
    }
  }
}

template <template <class> class Format, class Step>
MatmulLoops LoopsFor() {
  return {Format<uint32_t>::kPerWord,
          {&Packer<Format<int8_t>>::Pack, &Packer<Format<uint16_t>>::Pack,
           &Packer<Format<uint32_t>>::Pack},
          {&MultiplyBlock<Step, false>, &MultiplyBlock<Step, true>}};
}

}  // namespace

void AddMatmulLoops(SimdTable& table) {
  const auto loops = [&](Arithmetic arithmetic) -> MatmulLoops& {
    return table.matmul[static_cast<int>(arithmetic)];
  };
#ifdef __AVX512BF16__
  table.matmul_by_pairs = loops(Arithmetic::kBf16) = LoopsFor<PairedWords, PairStep>();
#else
  loops(Arithmetic::kF32) = LoopsFor<PlainWords, FloatStep>();
  loops(Arithmetic::kBf16) = LoopsFor<RoundedWords, FloatStep>();
  loops(Arithmetic::kS32) = LoopsFor<PlainWords, IntegerStep>();
  loops(Arithmetic::kS16) = LoopsFor<PairedHalves, HalvesStep>();
  table.matmul_by_pairs = LoopsFor<RoundedPairs, UnpairingStep>();
#endif
}

}  // namespace softtpu::kernels::SOFTTPU_ISA
