#pragma once

// Packs any strided matrix into panels, converting it on the way.

#include "kernels/simd/native.h"
#include "scalar/narrow_float.h"

namespace softtpu::kernels::SOFTTPU_ISA {

// A word format says how elements of type Source become words. AlongFree takes kWords neighbouring
// rows at one depth, and at the next; AlongDepth takes kWords depths of one row, and the next
// kWords. Formats of one element a word ignore their second pointer.

// 32-bit elements as they are, and bfloat16 and bytes as floats.
template <class T>
struct PlainWords {
  using Source = T;
  static constexpr int kPerWord = 1;
  static constexpr int kSwap = 0;

  SOFTTPU_INLINE static Words AlongFree(const T* first, const T* /*second*/) {
    if constexpr (sizeof(T) == 1) {
      return Bits(Cast<float>(BitCast<Native<int32_t>>(ReadWidened(first))));
    } else if constexpr (sizeof(T) == 2) {
      return ReadWidened(first) << 16;
    } else {
      return Read<Words>(first);
    }
  }
  SOFTTPU_INLINE static Words AlongDepth(const T* first, const T* second) {
    return AlongFree(first, second);
  }
};

// So that the compiler does not know it.
template <class V>
SOFTTPU_INLINE V Hidden(V value) {
#ifdef __x86_64__
  asm("" : "+v"(value));
#else
  asm("" : "+w"(value));
#endif
  return value;
}

// For hosts without the bfloat16 dot instruction. That instruction equals two fused multiply-adds,
// the odd element's first, so each pair is swapped.
template <class T>
struct RoundedWords {
  using Source = T;
  static constexpr int kPerWord = 1;
  static constexpr int kSwap = 1;

  SOFTTPU_INLINE static Words AlongFree(const T* first, const T* second) {
    const Words words = PlainWords<T>::AlongFree(first, second);
    if constexpr (sizeof(T) < 4) return words;
    // As RoundToBf16, but the processor flushes, and any NaN will do.
    const Native<float> x = BitCast<Native<float>>(words) * Hidden(Splat<Native<float>>(1));
    return ((Bits(x) + 0x7FFF + ((Bits(x) >> 16) & 1)) | Bits(IsNan(x))) & 0xFFFF0000;
  }
  SOFTTPU_INLINE static Words AlongDepth(const T* first, const T* second) {
    return AlongFree(first, second);
  }
};

// Two signed integers of 16 bits. Those that come as words are cut short.
template <class T>
struct PairedHalves {
  using Source = T;
  static constexpr int kPerWord = 2;
  static constexpr int kSwap = 0;

  SOFTTPU_INLINE static Words Widened(const T* from) {
    if constexpr (sizeof(T) < 4) {
      return ReadWidened(from);
    } else {
      return Read<Words>(from);
    }
  }
  SOFTTPU_INLINE static Words AlongFree(const T* first, const T* second) {
    return (Widened(first) & 0xFFFF) | (Widened(second) << 16);
  }
  template <int... kLane>
  SOFTTPU_INLINE static Words LowHalves(Words a, Words b,
                                        std::integer_sequence<int, kLane...> /*lanes*/) {
    return BitCast<Words>(__builtin_shufflevector(BitCast<Native<uint16_t>>(a),
                                                  BitCast<Native<uint16_t>>(b), (2 * kLane)...));
  }
  SOFTTPU_INLINE static Words AlongDepth(const T* first, const T* second) {
    return LowHalves(Widened(first), Widened(second),
                     std::make_integer_sequence<int, 2 * kWords>());
  }
};

// Two bfloat16s, for weights that stay packed on a host without the bfloat16 dot instruction.
template <class T>
struct RoundedPairs {
  using Source = T;
  static constexpr int kPerWord = 2;
  static constexpr int kSwap = 0;

  SOFTTPU_INLINE static Words Rounded(const T* from) {
    return RoundedWords<T>::AlongFree(from, from);
  }
  SOFTTPU_INLINE static Words AlongFree(const T* first, const T* second) {
    return (Rounded(first) >> 16) | Rounded(second);
  }
  SOFTTPU_INLINE static Words AlongDepth(const T* first, const T* second) {
    return PairedHalves<T>::LowHalves(Rounded(first) >> 16, Rounded(second) >> 16,
                                      std::make_integer_sequence<int, 2 * kWords>());
  }
};

#ifdef __AVX512BF16__
template <class T>
struct PairedWords {
  using Source = T;
  using Halves = Vector<uint16_t, 32>;
  static constexpr int kPerWord = 2;
  static constexpr int kSwap = 0;

  SOFTTPU_INLINE static Words AlongDepth(const T* first, const T* second) {
    if constexpr (sizeof(T) == 2) {
      using Half = Vector<uint32_t, 8>;
      return __builtin_shufflevector(Read<Half>(first), Read<Half>(second), 0, 1, 2, 3, 4, 5, 6, 7,
                                     8, 9, 10, 11, 12, 13, 14, 15);
    } else {
      const auto floats = [](const T* from) {
        return BitCast<__m512>(PlainWords<T>::AlongFree(from, from));
      };
      return BitCast<Words>(_mm512_cvtne2ps_pbh(floats(second), floats(first)));
    }
  }
  SOFTTPU_INLINE static Words AlongFree(const T* first, const T* second) {
    const auto halves = BitCast<Halves>(AlongDepth(first, second));
    return BitCast<Words>(__builtin_shufflevector(halves, halves, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20,
                                                  5, 21, 6, 22, 7, 23, 8, 24, 9, 25, 10, 26, 11, 27,
                                                  12, 28, 13, 29, 14, 30, 15, 31));
  }
};
#endif

SOFTTPU_INLINE bool AreConsecutive(const int64_t* offsets, int64_t count) {
  int64_t gaps = 0;
  for (int64_t i = 1; i < count; ++i) gaps |= offsets[i] - offsets[0] - i;
  return gaps == 0;
}

// Rows past the matrix's edge are filled with whatever is cheapest: their results are dropped.
template <class Format>
class Packer {
 public:
  static bool Pack(const PackArguments& arguments) {
    const Packer packer(arguments);
    bool along_free = arguments.free_count > 1;
    for (int64_t row = 0; along_free && row < arguments.free_count; row += kWords) {
      along_free =
          AreConsecutive(arguments.free_offsets + row, Least(kWords, arguments.free_count - row));
    }
    if (along_free) return packer.CopyAlongFree(), false;
    arguments.may_go_by_rows ? packer.CopyAlongDepth() : packer.TransposeAlongDepth();
    return arguments.may_go_by_rows;
  }

 private:
  using T = typename Format::Source;
  static constexpr int kChunk = kWords * Format::kPerWord;
  static constexpr T kZeros[kWords] = {};

  explicit Packer(const PackArguments& arguments)
      : in_(arguments),
        source_(static_cast<const T*>(arguments.source)),
        words_(((arguments.depth + Format::kSwap) / (Format::kSwap + 1) * (Format::kSwap + 1) +
                Format::kPerWord - 1) /
               Format::kPerWord) {}

  SOFTTPU_INLINE uint32_t* Place(int64_t row, int64_t word) const {
    return in_.panels + ((row >> 4) * words_ + (word ^ Format::kSwap)) * kPanel +
           (row & (kPanel - 1));
  }

  // A few words at a time, since one word of all the panels would share a set of the cache.
  void CopyAlongFree() const {
    constexpr int64_t kBand = 4;
    const Packer self = *this;  // A copy, which the stores below cannot alias.
    const PackArguments& in = self.in_;
    const auto at = [&](int64_t depth) {
      return self.source_ + in.depth_offsets[Least(depth, in.depth - 1)];
    };
    const auto copy = [&]<int kCount>(int64_t word, std::integral_constant<int, kCount> /*count*/) {
      constexpr int kDepths = kCount * Format::kPerWord;
      const int64_t depth = word * Format::kPerWord;
      const T* from[kDepths];
      for (int i = 0; i < kDepths; ++i) from[i] = at(depth + i);
      const int64_t ahead = at(depth + 8) - from[0];
      for (int64_t row = 0; row < in.free_count; row += kWords) {
        const int64_t offset = in.free_offsets[row];
        const auto element = [&](int i) {
          __builtin_prefetch(from[i] + offset + ahead);
          return kCount > 1 || depth + i < in.depth ? from[i] + offset : kZeros;
        };
        uint32_t* to = self.Place(row, word);
#pragma GCC unroll 4
        for (int i = 0; i < kCount; ++i) {
          Write(to + ((i ^ Format::kSwap) - Format::kSwap) * (kCount > 1 ? kPanel : 0),
                Format::AlongFree(element(i * Format::kPerWord),
                                  element((i + 1) * Format::kPerWord - 1)));
        }
      }
    };
    int64_t word = 0;
    for (; (word + kBand) * Format::kPerWord <= in.depth; word += kBand)
      copy(word, std::integral_constant<int, kBand>());
    for (; word < self.words_; ++word) copy(word, std::integral_constant<int, 1>());
  }

  template <int... kLane>
  SOFTTPU_INLINE static Words Swapped(Words words, std::integer_sequence<int, kLane...> /*lanes*/) {
    return __builtin_shufflevector(words, words, (kLane ^ Format::kSwap)...);
  }

  // A row's last vector reads on past its end, and only the half of a pair there is used.
  void CopyAlongDepth() const {
    const Packer self = *this;
    const PackArguments& in = self.in_;
    uint64_t direct_chunks = 0;
    for (int64_t depth = 0; depth < in.depth; depth += kChunk) {
      const bool is_direct =
          AreConsecutive(in.depth_offsets + depth, Least(kChunk, in.depth - depth));
      direct_chunks |= (is_direct ? uint64_t{1} : 0) << (depth / kChunk);
    }
    for (int64_t row = 0; row < in.free_count; ++row) {
      const T* from = self.source_ + in.free_offsets[row];
      const T* ahead = self.source_ + in.free_offsets[Least(row + 2, in.free_count - 1)];
      uint32_t* const first = in.panels + row * kRowWords;
      uint32_t* to = first;
      uint64_t direct = direct_chunks;
      for (int64_t depth = 0; depth < in.depth; depth += kChunk, to += kWords, direct >>= 1) {
        const T* chunk = from + in.depth_offsets[depth];
        __builtin_prefetch(ahead + in.depth_offsets[depth]);
        T gathered[kChunk];
        if ((direct & 1) == 0) {
          for (int64_t k = 0; k < kChunk; ++k)
            gathered[k] = from[in.depth_offsets[Least(depth + k, in.depth - 1)]];
          chunk = gathered;
        }
        Write(to, Swapped(Format::AlongDepth(chunk, chunk + kChunk - kWords),
                          std::make_integer_sequence<int, kWords>()));
      }
      if (in.depth % 2 == 0) continue;
      if constexpr (Format::kSwap == 1) first[in.depth - 1] = 0;
      if constexpr (Format::kPerWord == 2) first[in.depth / 2] &= 0xFFFF;
    }
  }

  void TransposeAlongDepth() const {
    const Packer self = *this;
    const PackArguments& in = self.in_;
    uint64_t direct_runs = 0;  // A bit for each kWords depths that lie side by side.
    for (int64_t depth = 0; depth + kWords <= in.depth; depth += kWords) {
      direct_runs |= (AreConsecutive(in.depth_offsets + depth, kWords) ? uint64_t{1} : 0)
                     << (depth / kWords);
    }
    for (int64_t row = 0; row < in.free_count; row += kWords) {
      const T* rows[kWords];
      const T* next_rows[kWords];
      for (int i = 0; i < kWords; ++i) {
        rows[i] = self.source_ + in.free_offsets[Least(row + i, in.free_count - 1)];
        next_rows[i] = self.source_ + in.free_offsets[Least(row + kWords + i, in.free_count - 1)];
      }
      for (int64_t depth = 0; depth < in.depth; depth += kChunk) {
        constexpr uint64_t kWhole = (1 << Format::kPerWord) - 1;
        Words tile[kWords];
        if ((direct_runs >> (depth / kWords) & kWhole) == kWhole) {
          const int64_t first = in.depth_offsets[depth];
          const int64_t second = in.depth_offsets[depth + kChunk - kWords];
#pragma GCC unroll 16
          for (int i = 0; i < kWords; ++i) {
            __builtin_prefetch(next_rows[i] + first, 0, 2);
            if constexpr (Format::kPerWord * sizeof(T) > 4)
              __builtin_prefetch(next_rows[i] + second, 0, 2);
            tile[i] = Format::AlongDepth(rows[i] + first, rows[i] + second);
          }
        } else {
          T gathered[kWords][kChunk] = {};
          self.Gather(gathered, rows, Least(kWords, in.free_count - row), depth);
#pragma GCC unroll 16
          for (int i = 0; i < kWords; ++i)
            tile[i] = Format::AlongDepth(gathered[i], gathered[i] + kChunk - kWords);
        }
        Transpose(tile);
        const int64_t word = depth / Format::kPerWord;
#pragma GCC unroll 16
        for (int i = 0; i < kWords; ++i) {
          if (word + i < self.words_) Write(self.Place(row, word + i), tile[i]);
        }
      }
    }
  }

  void Gather(T (&gathered)[kWords][kChunk], const T* const* rows, int64_t row_count,
              int64_t depth) const {
    const int64_t count = Least(kChunk, in_.depth - depth);
    for (int64_t i = 0; i < row_count; ++i) {
      for (int64_t k = 0; k < count; ++k) gathered[i][k] = rows[i][in_.depth_offsets[depth + k]];
    }
  }

  PackArguments in_;
  const T* source_;
  int64_t words_;
};

}  // namespace softtpu::kernels::SOFTTPU_ISA
