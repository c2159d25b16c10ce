// The loops of reductions.

#include "kernels/simd/native.h"
#include "scalar/meaning.h"

namespace softtpu::kernels::SOFTTPU_ISA {
namespace {

template <ScalarOp kOp, class T>
struct Fold {
  using V = Native<T>;
  static constexpr int kStep = kLength<V>;

  // A sum's NaN is made canonical once, at the end.
  SOFTTPU_INLINE static V Combine(V a, V b) {
    if constexpr (kIsFloat<V> && kOp == ScalarOp::kAdd) return a + b;
    return Meaning<kOp>::Apply({}, a, b);
  }
  SOFTTPU_INLINE static V Finish(V value) {
    if constexpr (kIsFloat<V>) return Canonical(value);
    return value;
  }

  template <int kHalf, int... kLane>
  SOFTTPU_INLINE static V Halve(V value, std::integer_sequence<int, kLane...> lanes) {
    value = Combine(value, __builtin_shufflevector(value, value, (kLane ^ kHalf)...));
    if constexpr (kHalf > 1) return Halve<kHalf / 2>(value, lanes);
    return value;
  }

  // Element i goes to logical lane i % kLogical, and the lanes are then folded in halves: an order
  // that does not depend on the vector's width.
  // It takes kRows rows at once, which lie `apart` rows from each other.
  template <int kLogical, int kRows, class ReadRow>
  SOFTTPU_INLINE static void RowsApart(V (&totals)[kRows], const ReadRow& read, int64_t row,
                                       int64_t apart, int64_t length, V identity) {
    constexpr int kVectors = kLogical / kStep;
    V all[kRows][kVectors];
#pragma GCC unroll 128
    for (int i = 0; i < kRows * kVectors; ++i) all[i / kVectors][i % kVectors] = identity;
    int64_t whole = 0;
    for (; whole + kLogical <= length; whole += kLogical) {
#pragma GCC unroll 128
      for (int i = 0; i < kRows * kVectors; ++i) {
        V& sum = all[i / kVectors][i % kVectors];
        sum = Combine(sum, read(row + i / kVectors * apart, whole + i % kVectors * kStep));
      }
    }
    for (int r = 0; r < kRows; ++r) {
      V(&sums)[kVectors] = all[r];
      int64_t at = whole;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v, at += kStep) {
        if (at >= length) break;
        const auto inside = LaneNumbers<Signed<V>>() < static_cast<int32_t>(length - at);
        sums[v] = inside ? Combine(sums[v], read(row + r * apart, at)) : sums[v];
      }
#pragma GCC unroll 4
      for (int half = kVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 8
        for (int v = 0; v < half; ++v) sums[v] = Combine(sums[v], sums[v + half]);
      }
      totals[r] = sums[0];
    }
  }

  template <int kLogical, class ReadRow>
  SOFTTPU_INLINE static V RowInLanes(const ReadRow& read, int64_t row, int64_t length, V identity) {
    V total[1];
    RowsApart<kLogical>(total, read, row, 0, length, identity);
    return total[0];
  }

  // Halves the lanes of kHalf * 2 vectors at once, and leaves the result of vector i in lane i.
  template <int kHalf, int... kLane>
  SOFTTPU_INLINE static V HalveEach(V (&rows)[kStep], std::integer_sequence<int, kLane...> lanes) {
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      const V a = rows[i];
      const V b = rows[i + kHalf];
      rows[i] = Combine(
          __builtin_shufflevector(a, b, ((kLane & kHalf) != 0 ? kStep + kLane - kHalf : kLane)...),
          __builtin_shufflevector(a, b, ((kLane & kHalf) != 0 ? kStep + kLane : kLane + kHalf)...));
    }
    if constexpr (kHalf > 1) return HalveEach<kHalf / 2>(rows, lanes);
    return rows[0];
  }

  // RowInLanes<16> of kStep rows at once, with the result of row i in lane i.
  template <class ReadRow>
  SOFTTPU_INLINE static V RowsInLanes(const ReadRow& read, int64_t row, int64_t length,
                                      V identity) {
    constexpr int kVectors = 16 / kStep;
    V sums[kVectors][kStep];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
#pragma GCC unroll 16
      for (V& sum : sums[v]) sum = identity;
      int64_t at = v * kStep;
      for (; at + kStep <= length; at += 16) {
#pragma GCC unroll 16
        for (int i = 0; i < kStep; ++i) sums[v][i] = Combine(sums[v][i], read(row + i, at));
      }
      if (at >= length) continue;
      const auto inside = LaneNumbers<Signed<V>>() < static_cast<int32_t>(length - at);
#pragma GCC unroll 16
      for (int i = 0; i < kStep; ++i)
        sums[v][i] = inside ? Combine(sums[v][i], read(row + i, at)) : sums[v][i];
    }
#pragma GCC unroll 4
    for (int half = kVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 32
      for (int i = 0; i < half * kStep; ++i)
        sums[i / kStep][i % kStep] =
            Combine(sums[i / kStep][i % kStep], sums[i / kStep + half][i % kStep]);
    }
    return HalveEach<kStep / 2>(sums[0], std::make_integer_sequence<int, kStep>());
  }

  // read(row, at) gives a vector of a row's elements.
  template <class ReadRow>
  SOFTTPU_INLINE static void EachRow(T* out, const ReadRow& read, int64_t rows, int64_t length,
                                     uint64_t identity_bits) {
    const V identity = BitCast<V>(Splat<Unsigned<V>>(identity_bits));
    constexpr auto kLanes = std::make_integer_sequence<int, kStep>();
    int64_t row = 0;
    if constexpr (sizeof(T) == 4) {
      // The last rows overlap those before.
      for (; length <= 64 && rows >= kStep && row < rows; row += kStep) {
        row = Least(row, rows - kStep);
        Write(out + row, Finish(RowsInLanes(read, row, length, identity)));
      }
      for (; length < 256 && row + kStep / 2 <= rows; row += kStep) {
        V sums[kStep];
        for (int64_t i = 0; i < kStep; ++i)
          sums[i] = RowInLanes<16>(read, Least(row + i, rows - 1), length, identity);
        const V all = Finish(HalveEach<kStep / 2>(sums, kLanes));
        row + kStep <= rows ? Write(out + row, all) : WriteSome(out + row, all, rows - row);
      }
    }
    for (; row < rows; ++row) {
      const V sums = length < 256 ? RowInLanes<16>(read, row, length, identity)
                                  : RowInLanes<64>(read, row, length, identity);
      out[row] = Finish(Halve<kStep / 2>(sums, kLanes))[0];
    }
  }

  // In the same order, but with a row in each lane.
  static void ShortRows(T* out, const T* in, int64_t rows, int64_t length, uint64_t identity_bits)
    requires(sizeof(T) == 4)
  {
    const V identity = BitCast<V>(Splat<Words>(identity_bits));
    for (int64_t row = 0; row < rows; row += kStep, in += kStep * length) {
      Words tile[kWords];
#pragma GCC unroll 16
      for (int64_t i = 0; i < kWords; ++i)
        tile[i] = Read<Words>(in + Least(i, rows - row - 1) * length);
      Transpose(tile);
      V even = BitCast<V>(tile[0]);
      V odd = BitCast<V>(tile[1]);
      if (length > 2) even = Combine(even, BitCast<V>(tile[2]));
      if (length > 3) odd = Combine(odd, BitCast<V>(tile[3]));
      const V all = Finish(Combine(Combine(even, odd), identity));
      row + kStep <= rows ? Write(out + row, all) : WriteSome(out + row, all, rows - row);
    }
  }

  static void Rows(char* result, const char* lanes, int64_t rows, int64_t length,
                   uint64_t identity) {
    if constexpr (sizeof(T) == 4) {
      if (length >= 2 && length <= 4 && rows >= kStep)
        return ShortRows(reinterpret_cast<T*>(result), reinterpret_cast<const T*>(lanes), rows,
                         length, identity);
    }
    const auto read = [in = reinterpret_cast<const T*>(lanes), length](int64_t row, int64_t at) {
      return Read<V>(in + row * length + at);
    };
    EachRow(reinterpret_cast<T*>(result), read, rows, length, identity);
  }

  // Up to kVectors vectors of columns, whose sums do not wait for each other.
  template <int kVectors>
  SOFTTPU_INLINE static void SomeColumns(T* out, const T* in, int64_t rows, int64_t length,
                                         int64_t room, bool first) {
    V sums[kVectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) sums[v] = Read<V>((first ? in : out) + v * kStep);
    for (int64_t row = first ? 1 : 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v)
        sums[v] = Combine(sums[v], Read<V>(in + row * length + v * kStep));
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v, room -= kStep, out += kStep)
      room >= kStep ? Write(out, Finish(sums[v])) : WriteSome(out, Finish(sums[v]), room);
  }

  static void Columns(char* result, const char* lanes, int64_t groups, int64_t rows, int64_t length,
                      bool first) {
    T* out = reinterpret_cast<T*>(result);
    const T* in = reinterpret_cast<const T*>(lanes);
    for (; groups > 0; --groups, out += length, in += rows * length) {
      // A later group's first write replaces what spills into it.
      const int64_t room = first ? groups * length : length;
      int64_t at = 0;
      for (; at + int64_t{4} * kStep <= length; at += int64_t{4} * kStep)
        SomeColumns<4>(out + at, in + at, rows, length, int64_t{4} * kStep, first);
      for (; at + kStep < length; at += int64_t{2} * kStep)
        SomeColumns<2>(out + at, in + at, rows, length, room - at, first);
      if (at < length) SomeColumns<1>(out + at, in + at, rows, length, room - at, first);
    }
  }
};

template <ScalarOp kOp, class T>
void AddFold(SimdTable& table, Lane lane) {
  if constexpr (Meaning<kOp>::template kTakes<T>) {
    table.fold_rows[static_cast<int>(kOp)][static_cast<int>(lane)] = &Fold<kOp, T>::Rows;
    table.fold_columns[static_cast<int>(kOp)][static_cast<int>(lane)] = &Fold<kOp, T>::Columns;
  }
}

template <ScalarOp... kOps>
void AddFolds(SimdTable& table) {
  ((AddFold<kOps, float>(table, Lane::kF32), AddFold<kOps, double>(table, Lane::kF64),
    AddFold<kOps, int32_t>(table, Lane::kS32), AddFold<kOps, uint32_t>(table, Lane::kU32),
    AddFold<kOps, int64_t>(table, Lane::kS64), AddFold<kOps, uint64_t>(table, Lane::kU64)),
   ...);
}

// A and B are uint32_t for float32, or uint16_t for bfloat16.
template <class A, class B>
struct ProductSums {
  using V = Native<float>;
  using Sum = Fold<ScalarOp::kAdd, float>;
  static constexpr int64_t kStep = kWords;

  template <class T>
  SOFTTPU_INLINE static V ReadFloats(const T* memory) {
    if constexpr (sizeof(T) == 2) {
      return BitCast<V>(ReadWidened(memory) << 16);
    } else {
      return Read<V>(memory);
    }
  }

  // Memory gives a core half as much again from several streams as from one.
  template <class ReadRow>
  SOFTTPU_INLINE static void LongRows(const Products& all, const ReadRow& read) {
    constexpr int kStreams = 4;
    const V identity = BitCast<V>(Splat<Words>(all.identity));
    const auto finish = [&](int64_t row, V sums) {
      all.result[row * all.result_stride] = Sum::Finish(
          Sum::template Halve<kStep / 2>(sums, std::make_integer_sequence<int, kStep>()))[0];
    };
    const int64_t apart = all.length >= 256 ? all.groups / kStreams : 0;
    for (int64_t row = 0; row < apart; ++row) {
      V totals[kStreams];
      Sum::template RowsApart<64>(totals, read, row, apart, all.length, identity);
      for (int i = 0; i < kStreams; ++i) finish(row + i * apart, totals[i]);
    }
    for (int64_t row = kStreams * apart; row < all.groups; ++row) {
      finish(row, all.length < 256 ? Sum::template RowInLanes<16>(read, row, all.length, identity)
                                   : Sum::template RowInLanes<64>(read, row, all.length, identity));
    }
  }

  static void Rows(const Products& given) {
    const auto read = [a = given.a, b = given.b](int64_t row, int64_t at) {
      return ReadFloats(static_cast<const A*>(a.data) + row * a.group_stride + at) *
             ReadFloats(static_cast<const B*>(b.data) + row * b.group_stride + at);
    };
    if (given.length >= 256 || given.result_stride > 1) return LongRows(given, read);
    // Short rows of a matrix times a vector need fewer registers for their addresses.
    if (given.b.group_stride == 0 && given.length <= 64) {
      const auto read_short = [a = given.a, b = given.b.data](int64_t row, int64_t at) {
        return ReadFloats(static_cast<const A*>(a.data) + row * a.group_stride + at) *
               ReadFloats(static_cast<const B*>(b) + at);
      };
      return Sum::EachRow(given.result, read_short, given.groups, given.length, given.identity);
    }
    Sum::EachRow(given.result, read, given.groups, given.length, given.identity);
  }

  template <int kVectors>
  SOFTTPU_INLINE static void SomeColumns(const Products& all, float* out, const A* a, const B* b,
                                         int64_t rows, int64_t room, bool first) {
    V sums[kVectors];
    // Adding to -0 changes nothing.
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) sums[v] = first ? -V{} : Read<V>(out + v * kStep);
    for (; rows > 0; --rows, a += all.a.stride, b += all.b.stride) {
      const V scale = BitCast<V>(Splat<Words>(uint32_t{*b} << (32 - 8 * sizeof(B))));
#pragma GCC unroll 4
      for (int64_t v = 0; v < kVectors; ++v) sums[v] += ReadFloats(a + v * kStep) * scale;
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v, room -= kStep, out += kStep)
      room >= kStep ? Write(out, Sum::Finish(sums[v])) : WriteSome(out, Sum::Finish(sums[v]), room);
  }

  static void Columns(const Products& given) {
    const Products all = given;
    // A few long rows at a time are streams that the processor fetches ahead.
    const int64_t band = all.width > 4 * kStep ? 8 : all.length;
    for (int64_t group = 0; group < all.groups; ++group) {
      float* out = all.result + group * all.result_stride;
      for (int64_t top = 0; top < all.length; top += band) {
        const A* a =
            static_cast<const A*>(all.a.data) + group * all.a.group_stride + top * all.a.stride;
        const B* b =
            static_cast<const B*>(all.b.data) + group * all.b.group_stride + top * all.b.stride;
        const int64_t rows = Least(band, all.length - top);
        int64_t at = 0;
        for (; at + 3 * kStep < all.width; at += 4 * kStep)
          SomeColumns<4>(all, out + at, a + at, b, rows, all.width - at, top == 0);
        for (; at + kStep < all.width; at += 2 * kStep)
          SomeColumns<2>(all, out + at, a + at, b, rows, all.width - at, top == 0);
        if (at < all.width)
          SomeColumns<1>(all, out + at, a + at, b, rows, all.width - at, top == 0);
      }
    }
  }

  static void AddTo(SimdTable& table) {
    table.sum_row_products[sizeof(A) == 2][sizeof(B) == 2] = &Rows;
    table.sum_column_products[sizeof(A) == 2][sizeof(B) == 2] = &Columns;
  }
};

}  // namespace

void AddFoldLoops(SimdTable& table) {
  using enum ScalarOp;
  AddFolds<kAdd, kMultiply, kMaximum, kMinimum, kAnd, kOr, kXor>(table);
  ProductSums<uint32_t, uint32_t>::AddTo(table);
  ProductSums<uint32_t, uint16_t>::AddTo(table);
  ProductSums<uint16_t, uint32_t>::AddTo(table);
  ProductSums<uint16_t, uint16_t>::AddTo(table);
}

}  // namespace softtpu::kernels::SOFTTPU_ISA
