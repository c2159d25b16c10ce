#pragma once

// The exact primitives that every scalar op is written in, for vectors of any length. Each gives
// the same bits on every instruction set, and in jit/, which has a vector type of its own.
//
// Files built for different instruction sets include this, so all functions over vectors are forced
// inline: the linker must never pick one file's copy for another.

#include <cstdint>
#include <limits>
#include <type_traits>

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define SOFTTPU_INLINE [[gnu::always_inline]] inline

namespace softtpu::lanes {

template <class T, int kCount>
struct VectorOf {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from an alias.
  typedef T Type __attribute__((vector_size(kCount * sizeof(T))));
};
template <class T, int kCount>
using Vector = typename VectorOf<T, kCount>::Type;

template <class V>
using Element = std::remove_cvref_t<decltype(V{}[0])>;
template <class V>
constexpr int kLength = sizeof(V) / sizeof(Element<V>);
template <class V>
constexpr int kBits = 8 * sizeof(Element<V>);
template <class V>
constexpr bool kIsFloat = std::is_floating_point_v<Element<V>>;
template <class V>
constexpr bool kIsSigned = std::is_signed_v<Element<V>>;

template <class T, class V>
struct Retyped {
  using Type = Vector<T, kLength<V>>;
};
template <class T, class V>
using Like = typename Retyped<T, V>::Type;
template <class V>
using Signed = Like<std::conditional_t<kBits<V> == 64, int64_t, int32_t>, V>;
template <class V>
using Unsigned = Like<std::conditional_t<kBits<V> == 64, uint64_t, uint32_t>, V>;

template <class V>
constexpr int kMantissaBits = kBits<V> == 64 ? 52 : 23;
template <class V>
constexpr int kExponentBias = kBits<V> == 64 ? 1023 : 127;
template <class V>
constexpr Element<Unsigned<V>> kSignBit = Element<Unsigned<V>>{1} << (kBits<V> - 1);
template <class V>
constexpr Element<V> kInfinity = std::numeric_limits<Element<V>>::infinity();
template <class V>
constexpr Element<V> kNan = std::numeric_limits<Element<V>>::quiet_NaN();

template <class To, class From>
SOFTTPU_INLINE To BitCast(From value) {
  return __builtin_bit_cast(To, value);
}

template <class V>
SOFTTPU_INLINE Unsigned<V> Bits(V value) {
  return BitCast<Unsigned<V>>(value);
}

// As a C cast of each lane. A float must be within an integer's range.
template <class T, class V>
SOFTTPU_INLINE Like<T, V> Cast(V value) {
  return __builtin_convertvector(value, Like<T, V>);
}

template <class V, class T>
SOFTTPU_INLINE V Splat(T value) {
  return static_cast<Element<V>>(value) - V{};  // Unlike a sum, this keeps a negative zero.
}

// For ops that have no vector instruction. `function` must be exact.
template <class V, class Function>
SOFTTPU_INLINE V EachLane(Function function) {
  V result{};
  for (int i = 0; i < kLength<V>; ++i) result[i] = function(i);
  return result;
}

template <class Mask>
SOFTTPU_INLINE bool Any(Mask mask) {
#ifdef __AVX512F__
  if constexpr (sizeof(Mask) == 64) {
    return _mm512_test_epi32_mask(BitCast<__m512i>(mask), BitCast<__m512i>(mask)) != 0;
  }
#endif
#ifdef __AVX2__
  if constexpr (sizeof(Mask) == 32) return _mm256_movemask_epi8(BitCast<__m256i>(mask)) != 0;
#endif
#ifdef __aarch64__
  if constexpr (sizeof(Mask) == 16) return vmaxvq_u32(BitCast<uint32x4_t>(mask)) != 0;
#endif
  bool any = false;
  for (int i = 0; i < kLength<Mask>; ++i) any |= mask[i] != 0;
  return any;
}

template <class Mask, class V>
SOFTTPU_INLINE V Where(Mask mask, V on_true, V on_false) {
  return mask ? on_true : on_false;
}

// Calls a slow function for the few lanes that need it.
template <class Mask, class V>
SOFTTPU_INLINE V WhereRare(Mask mask, double (*exact)(double, double), V x, V y, V otherwise) {
  if (!Any(mask)) return otherwise;
  return EachLane<V>([&](int i) {
    return mask[i] != 0 ? static_cast<Element<V>>(exact(x[i], y[i])) : otherwise[i];
  });
}

// a * b + c, rounded once.
template <class V>
SOFTTPU_INLINE V Fma(V a, V b, V c) {
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64 && kBits<V> == 32) return _mm512_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 64 && kBits<V> == 64) return _mm512_fmadd_pd(a, b, c);
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && kBits<V> == 32) return _mm256_fmadd_ps(a, b, c);
  if constexpr (sizeof(V) == 32 && kBits<V> == 64) return _mm256_fmadd_pd(a, b, c);
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16 && kBits<V> == 32) return vfmaq_f32(c, a, b);
  if constexpr (sizeof(V) == 16 && kBits<V> == 64) return vfmaq_f64(c, a, b);
#endif
  if constexpr (kBits<V> == 32) {
    return EachLane<V>([&](int i) { return __builtin_fmaf(a[i], b[i], c[i]); });
  } else {
    return EachLane<V>([&](int i) { return __builtin_fma(a[i], b[i], c[i]); });
  }
}

template <class V>
SOFTTPU_INLINE V SquareRoot(V x) {
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64 && kBits<V> == 32) return _mm512_maskz_sqrt_ps(0xFFFF, x);
  if constexpr (sizeof(V) == 64 && kBits<V> == 64) return _mm512_maskz_sqrt_pd(0xFF, x);
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && kBits<V> == 32) return _mm256_sqrt_ps(x);
  if constexpr (sizeof(V) == 32 && kBits<V> == 64) return _mm256_sqrt_pd(x);
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16 && kBits<V> == 32) return vsqrtq_f32(x);
  if constexpr (sizeof(V) == 16 && kBits<V> == 64) return vsqrtq_f64(x);
#endif
  return EachLane<V>([&](int i) { return static_cast<Element<V>>(__builtin_sqrt(x[i])); });
}

// Numbered as x86 numbers them.
enum class Toward : uint8_t { kNearestEven, kNegative, kPositive, kZero };

template <Toward kDirection, class V>
SOFTTPU_INLINE V RoundToInteger(V x) {
  [[maybe_unused]] constexpr int kQuietly = static_cast<int>(kDirection) | 8;
#ifdef __AVX512F__
  if constexpr (sizeof(V) == 64 && kBits<V> == 32)
    return _mm512_mask_roundscale_ps(x, 0xFFFF, x, kQuietly);
  if constexpr (sizeof(V) == 64 && kBits<V> == 64)
    return _mm512_mask_roundscale_pd(x, 0xFF, x, kQuietly);
#endif
#ifdef __AVX2__
  if constexpr (sizeof(V) == 32 && kBits<V> == 32) return _mm256_round_ps(x, kQuietly);
  if constexpr (sizeof(V) == 32 && kBits<V> == 64) return _mm256_round_pd(x, kQuietly);
#elif defined(__aarch64__)
  if constexpr (sizeof(V) == 16 && kBits<V> == 32) {
    if (kDirection == Toward::kNearestEven) return vrndnq_f32(x);
    if (kDirection == Toward::kZero) return vrndq_f32(x);
    return kDirection == Toward::kNegative ? vrndmq_f32(x) : vrndpq_f32(x);
  }
#endif
  return EachLane<V>([&](int i) {
    // The comparison treats a subnormal as zero, as the instructions above do.
    const double value = x[i] == 0 ? __builtin_copysign(0.0, x[i]) : x[i];
    if (kDirection == Toward::kNearestEven) return static_cast<Element<V>>(__builtin_rint(value));
    if (kDirection == Toward::kNegative) return static_cast<Element<V>>(__builtin_floor(value));
    if (kDirection == Toward::kPositive) return static_cast<Element<V>>(__builtin_ceil(value));
    return static_cast<Element<V>>(__builtin_trunc(value));
  });
}

template <class V>
SOFTTPU_INLINE auto IsNan(V x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <class V>
SOFTTPU_INLINE V Magnitude(V x) {
  return BitCast<V>(Bits(x) & ~kSignBit<V>);
}

template <class V>
SOFTTPU_INLINE V WithSignOf(V magnitude, V sign) {
  return BitCast<V>((Bits(magnitude) & ~kSignBit<V>) | (Bits(sign) & kSignBit<V>));
}

template <class V>
SOFTTPU_INLINE auto HasSignBit(V x) {
  return BitCast<Signed<V>>(x) < 0;
}

// Which NaN an instruction returns depends on the order that the compiler gave its operands.
template <class V>
SOFTTPU_INLINE V Canonical(V x) {
  return IsNan(x) ? Splat<V>(kNan<V>) : x;
}

}  // namespace softtpu::lanes
