#pragma once

// Trigonometric functions, accurate for arguments of any size.

#include "scalar/series.h"

namespace softtpu::lanes {

constexpr double kPi = 3.141592653589793;

constexpr double SineTerm(int i) { return (i % 2 == 0 ? -1 : 1) * InverseFactorial(2 * i + 3); }
constexpr double CosineTerm(int i) { return (i % 2 == 0 ? -1 : 1) * InverseFactorial(2 * i + 2); }
constexpr double AtanTerm(int i) { return (i % 2 == 0 ? -1.0 : 1.0) / (2 * i + 3); }

// The whole quarter turns of a finite x >= 1, modulo 4, and what is left after them.
double TurnsOfLargeAngle(double x, double /*unused*/);
double RestOfLargeAngle(double x, double /*unused*/);

// Gives `computed`, which equals `known` wherever the mask is set. Compiled code that works on one
// element at a time makes that a branch, and so need not wait for `computed`.
template <class Mask, class V>
SOFTTPU_INLINE V Shortcut(Mask /*mask*/, V /*known*/, V computed) {
  return computed;
}

// The sine and cosine of what is left of |x| after whole quarter turns.
template <class V>
struct ReducedAngle {
  Signed<V> quarter_turns;
  V sine;
  V cosine;
};

template <class V>
SOFTTPU_INLINE ReducedAngle<V> ReduceAngle(V x) {
  const V size = Magnitude(x);
  const Whole<V> n = NearestWhole(size, 2 / kPi);
  V r = Fma(n.value, Splat<V>(-kPi / 2), size);
  r = Fma(n.value, Splat<V>(ByWidth<V>(0x1.777a5cp-25, -0x1.1a62633145c07p-54)), r);
  r = Fma(n.value, Splat<V>(ByWidth<V>(0x1.ee59dap-50, 0x1.f1976b7ed8fbcp-110)), r);
  const auto large = (size > 1e5F) & (size < kInfinity<V>);
  r = WhereRare(large, RestOfLargeAngle, size, size, r);
  r = Shortcut(size < 0.78F, size, r);
  const V turns = WhereRare(large, TurnsOfLargeAngle, size, size, n.value);
  const V square = r * r;
  return {NearestWhole(turns, 1).integer,
          Fma(r * square, Series<SineTerm, TermsFor<V>(4, 8)>(square), r),
          Fma(square, Series<CosineTerm, TermsFor<V>(5, 8)>(square), Splat<V>(1))};
}

template <class V>
SOFTTPU_INLINE V SineAfterTurns(const ReducedAngle<V>& angle, Signed<V> turns) {
  const V value = Where((turns & 1) == 0, angle.sine, angle.cosine);
  return Where((turns & 2) == 0, value, -value);
}

template <class V>
SOFTTPU_INLINE V Sine(V x) {
  const ReducedAngle<V> angle = ReduceAngle(x);
  const V value = SineAfterTurns(angle, angle.quarter_turns);
  return Canonical(Where(HasSignBit(x), -value, value));
}

template <class V>
SOFTTPU_INLINE V Cosine(V x) {
  const ReducedAngle<V> angle = ReduceAngle(x);
  return Canonical(SineAfterTurns(angle, (angle.quarter_turns & 3) + 1));
}

template <class V>
SOFTTPU_INLINE V Tan(V x) {
  const ReducedAngle<V> angle = ReduceAngle(x);
  const auto even = (angle.quarter_turns & 1) == 0;
  const V value =
      (Where(even, angle.sine, -angle.cosine)) / (Where(even, angle.cosine, angle.sine));
  return Canonical(Where(HasSignBit(x), -value, value));
}

template <class V>
SOFTTPU_INLINE V Atan2(V y, V x) {
  const auto steep = Magnitude(y) > Magnitude(x);
  const V small = Magnitude(Where(steep, x, y));
  const V large = Magnitude(Where(steep, y, x));
  const V ratio = Where(large == 0, V{}, Where(small == large, Splat<V>(1), small / large));
  // Beyond tan(pi / 8), measure from the diagonal.
  const auto turned = ratio > 0.41421356F;
  const V t = Where(turned, (ratio - 1) / (ratio + 1), ratio);
  V angle = Fma(t * t * t, Series<AtanTerm, TermsFor<V>(9, 20)>(t * t), t);
  angle = Where(turned, angle + Splat<V>(kPi / 4), angle);
  angle = Where(steep, Splat<V>(kPi / 2) - angle, angle);
  angle = Where(HasSignBit(x), Splat<V>(kPi) - angle, angle);
  return Where(IsNan(x) | IsNan(y), Splat<V>(kNan<V>), WithSignOf(angle, y));
}

}  // namespace softtpu::lanes
