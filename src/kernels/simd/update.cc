// The loops of scatters whose body is one op.

#include "kernels/simd/native.h"
#include "scalar/meaning.h"
#include "scalar/narrow_float.h"

namespace softtpu::kernels::SOFTTPU_ISA {
namespace {

template <ScalarOp kOp, class T, bool kIsBf16 = false>
struct Updater {
  static constexpr int kWidest =
      (kVectorBytes < 32 ? kVectorBytes : 32) / (kIsBf16 ? 4 : sizeof(T));
  static constexpr int64_t kAhead = 2048 / sizeof(T);  // how far updates are fetched

  template <class V>
  SOFTTPU_INLINE static V Combine(V old, V update) {
    if constexpr (kOp == ScalarOp::kSelect) {
      return update;
    } else if constexpr (kIsBf16) {
      const auto widen = [](V x) { return BitCast<Like<float, V>>(Cast<uint32_t>(x) << 16); };
      return Cast<T>(Bits(RoundToBf16(Meaning<kOp>::Apply({}, widen(old), widen(update)))) >> 16);
    } else if constexpr (std::is_floating_point_v<T>) {
      return Meaning<kOp>::Apply({}, old, update);
    } else if constexpr (kOp == ScalarOp::kAdd || kOp == ScalarOp::kMultiply) {
      const auto a = BitCast<Like<std::make_unsigned_t<T>, V>>(old);
      const auto b = BitCast<Like<std::make_unsigned_t<T>, V>>(update);
      return BitCast<V>(kOp == ScalarOp::kAdd ? a + b : a * b);
    } else {
      return (kOp == ScalarOp::kMaximum ? old > update : old < update) ? old : update;
    }
  }

  // The usual cases of one element, in few instructions. Returns false, having done nothing, for
  // NaNs and the like.
  SOFTTPU_INLINE static bool UpdateQuickly(T* to, T update) {
    const auto widen = [](T x) {
      if constexpr (kIsBf16) {
        return BitCast<float>(uint32_t{x} << 16);
      } else {
        return x;
      }
    };
    const auto a = widen(*to);
    const auto b = widen(update);
    using Wide = decltype(a);
    if constexpr (kOp == ScalarOp::kSelect) {
      *to = update;
    } else if constexpr (std::is_integral_v<Wide> &&
                         (kOp == ScalarOp::kAdd || kOp == ScalarOp::kMultiply)) {
      const uint64_t x = static_cast<std::make_unsigned_t<T>>(a);
      const uint64_t y = static_cast<std::make_unsigned_t<T>>(b);
      *to = static_cast<T>(kOp == ScalarOp::kAdd ? x + y : x * y);
    } else if constexpr (kOp == ScalarOp::kAdd || kOp == ScalarOp::kMultiply) {
      const Wide result = kOp == ScalarOp::kAdd ? a + b : a * b;
      if (__builtin_isnan(result)) [[unlikely]]
        return false;
      if constexpr (kIsBf16) {
        const auto bits = BitCast<uint32_t>(result);
        *to = static_cast<T>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
      } else {
        *to = result;
      }
    } else if constexpr (std::is_integral_v<Wide>) {
      *to = (kOp == ScalarOp::kMaximum ? a > b : a < b) ? a : b;
    } else {
      // A subnormal compares as zero, and would have to be flushed.
      return (kOp == ScalarOp::kMaximum ? a > b : a < b) && a != 0;
    }
    return true;
  }

  // Writes exactly kCount elements, so that the next run to read them need not wait.
  template <int kCount>
  SOFTTPU_INLINE static void Some(T* to, const T* from) {
    if (kCount == 1 && UpdateQuickly(to, *from)) [[likely]]
      return;
    constexpr int kLanes = kCount < kWidest ? kWidest / 2 : kWidest;
    using V = Vector<T, kLanes>;
    V old{};
    if constexpr (kCount == kLanes) {
      old = Read<V>(to);
    } else {
      constexpr int kBytes = kCount * sizeof(T);
      using Word = std::conditional_t<
          kBytes == 8, uint64_t,
          std::conditional_t<kBytes == 4, uint32_t,
                             std::conditional_t<kBytes == 2, uint16_t, uint8_t>>>;
      old = BitCast<V>(Vector<Word, sizeof(V) / kBytes>{Read<Word>(to)});
    }
    const V combined = Combine(old, Read<V>(from));
    __builtin_memcpy(to, &combined, kCount * sizeof(T));
  }

  template <int kCount>
  SOFTTPU_INLINE static void Rest(T* to, const T* from, int64_t length) {
    if ((length & kCount) != 0) {
      Some<kCount>(to, from);
      to += kCount;
      from += kCount;
    }
    if constexpr (kCount > 1) Rest<kCount / 2>(to, from, length);
  }

  template <class Update>
  SOFTTPU_INLINE static void EachRun(const UpdatedRuns& runs, int64_t length, Update update) {
    T* const array = reinterpret_cast<T*>(runs.array);
    const auto* from = reinterpret_cast<const T*>(runs.updates);
    const int32_t* const end = runs.offsets + runs.count;
#pragma GCC unroll 2
    for (const int32_t* offset = runs.offsets; offset < end; ++offset, from += length) {
      if (length >= kWidest) __builtin_prefetch(from + kAhead);
      if (*offset >= 0) [[likely]]
        update(array + *offset, from);
    }
  }

  // Runs whose length is a small power of two take no branches.
  template <int kCount = 1>
  SOFTTPU_INLINE static bool RunEvenly(const UpdatedRuns& runs) {
    if constexpr (kCount <= 4 * kWidest) {
      if (runs.length != kCount) return RunEvenly<2 * kCount>(runs);
      EachRun(runs, kCount, [](T* to, const T* from) {
        constexpr int64_t kLine = 64 / sizeof(T);
        if constexpr (kCount > kLine) __builtin_prefetch(from + kAhead + kLine);
#pragma GCC unroll 4
        for (int at = 0; at < kCount; at += kWidest)
          Some<(kCount < kWidest ? kCount : kWidest)>(to + at, from + at);
      });
    }
    return kCount <= 4 * kWidest;
  }

  static void Run(const UpdatedRuns& given) {
    const UpdatedRuns runs = given;
    if (RunEvenly(runs)) return;
    EachRun(runs, runs.length, [&](T* to, const T* from) {
      for (int64_t left = runs.length; left >= kWidest;
           left -= kWidest, to += kWidest, from += kWidest)
        Some<kWidest>(to, from);
      if (runs.length % kWidest != 0) Rest<kWidest / 2>(to, from, runs.length);
    });
  }
};

template <class T, bool kIsBf16 = false>
void AddUpdates(SimdTable& table, ElementType element) {
  using enum ScalarOp;
  const auto add = [&](ScalarOp op, void (*run)(const UpdatedRuns&)) {
    table.update[static_cast<int>(op)][static_cast<int>(element)] = run;
  };
  add(kAdd, &Updater<kAdd, T, kIsBf16>::Run);
  add(kMultiply, &Updater<kMultiply, T, kIsBf16>::Run);
  add(kMaximum, &Updater<kMaximum, T, kIsBf16>::Run);
  add(kMinimum, &Updater<kMinimum, T, kIsBf16>::Run);
  if constexpr (std::is_unsigned_v<T> && !kIsBf16) add(kSelect, &Updater<kSelect, T>::Run);
}

}  // namespace

void AddUpdateLoops(SimdTable& table) {
  using enum ElementType;
  AddUpdates<int8_t>(table, kS8);
  AddUpdates<int16_t>(table, kS16);
  AddUpdates<int32_t>(table, kS32);
  AddUpdates<int64_t>(table, kS64);
  AddUpdates<uint8_t>(table, kU8);
  AddUpdates<uint16_t>(table, kU16);
  AddUpdates<uint32_t>(table, kU32);
  AddUpdates<uint64_t>(table, kU64);
  AddUpdates<uint16_t, true>(table, kBF16);
  AddUpdates<float>(table, kF32);
  AddUpdates<double>(table, kF64);
}

}  // namespace softtpu::kernels::SOFTTPU_ISA
