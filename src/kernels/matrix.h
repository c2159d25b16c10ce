#pragma once

// What the factorisations share: strided matrices, and operations on rows and on blocks.

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "base/processor.h"
#include "base/thread_pool.h"
#include "kernels/linalg.h"
#include "kernels/matmul.h"
#include "kernels/scratch.h"

namespace softtpu::kernels {

template <class T>
constexpr bool kIsComplex = std::is_same_v<T, std::complex<float>>;
template <class T>
using Real = std::conditional_t<kIsComplex<T>, float, T>;

template <class T>
T Conjugate(T x) {
  if constexpr (kIsComplex<T>) return std::conj(x);
  return x;
}

// Without the library's slow recovery of infinities.
template <class T>
T Times(T a, T b) {
  if constexpr (kIsComplex<T>) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
  return a * b;
}

template <class T>
constexpr T NotANumber() {
  constexpr Real<T> kNan = std::numeric_limits<Real<T>>::quiet_NaN();
  if constexpr (kIsComplex<T>) return {kNan, kNan};
  return kNan;
}

template <class T>
struct Matrix {
  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride = columns;
  int64_t column_stride = 1;
  bool conjugated = false;

  T* operator[](int64_t row) const { return data + row * row_stride; }
  T At(int64_t row, int64_t column) const {
    const T value = data[row * row_stride + column * column_stride];
    return conjugated ? Conjugate(value) : value;
  }
  Matrix Block(int64_t top, int64_t left, int64_t height, int64_t width) const {
    return {data + top * row_stride + left * column_stride,
            height,
            width,
            row_stride,
            column_stride,
            conjugated};
  }
  Matrix Rows(int64_t top, int64_t end) const { return Block(top, 0, end - top, columns); }
  Matrix Adjoint() const { return {data, columns, rows, column_stride, row_stride, !conjugated}; }
};

// y -= factor * x
template <class T>
SOFTTPU_WIDE_LOOPS void SubtractScaled(T* __restrict y, T factor, const T* __restrict x,
                                       int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] -= Times(factor, x[i]);
}

// The sum of conj(x) * y, in a fixed order.
template <class T>
SOFTTPU_WIDE_LOOPS T InnerProduct(const T* x, const T* y, int64_t count) {
  constexpr int kLanes = 32 / sizeof(T);
  T total{};
  int64_t i = 0;
  if constexpr (!kIsComplex<T>) {
    // NOLINTNEXTLINE(modernize-use-using): an alias would lose the attribute.
    typedef T V [[gnu::vector_size(32), gnu::aligned(sizeof(T)), gnu::may_alias]];
    V even{};
    V odd{};
    for (; i + int64_t{2} * kLanes <= count; i += int64_t{2} * kLanes) {
      even += *reinterpret_cast<const V*>(x + i) * *reinterpret_cast<const V*>(y + i);
      odd +=
          *reinterpret_cast<const V*>(x + i + kLanes) * *reinterpret_cast<const V*>(y + i + kLanes);
    }
    if (i + kLanes <= count) {
      even += *reinterpret_cast<const V*>(x + i) * *reinterpret_cast<const V*>(y + i);
      i += kLanes;
    }
    even += odd;
    total = (even[0] + even[2]) + (even[1] + even[3]);
    if constexpr (kLanes == 8) total += (even[4] + even[6]) + (even[5] + even[7]);
  } else if (count >= kLanes) {
    std::array<T, kLanes> sums{};
    for (; i + kLanes <= count; i += kLanes) {
      for (int lane = 0; lane < kLanes; ++lane)
        sums[lane] += Times(Conjugate(x[i + lane]), y[i + lane]);
    }
    total = (sums[0] + sums[2]) + (sums[1] + sums[3]);
  }
  for (; i < count; ++i) total += Times(Conjugate(x[i]), y[i]);
  return total;
}

// c -= a b. The rows of c are contiguous.
template <class T>
void SubtractProduct(const Matrix<T>& c, const Matrix<T>& a, const Matrix<T>& b) {
  if (c.rows == 0 || c.columns == 0 || a.columns == 0) return;
  const int64_t step = a.column_stride;
  if (!kIsComplex<T> && c.columns == 1 && std::abs(step) == 1 && b.row_stride == step) {
    const int64_t lowest = step < 0 ? 1 - a.columns : 0;
    for (int64_t i = 0; i < c.rows; ++i)
      c[i][0] -= InnerProduct(a[i] + lowest, b.data + lowest, a.columns);
  } else if constexpr (std::is_same_v<T, float>) {
    const Axes one = {{1, 1}};
    SubtractMatrixProduct({Arithmetic::kF32,
                           {one, {{a.rows, a.row_stride}}, {{a.columns, a.column_stride}}},
                           {one, {{b.columns, b.column_stride}}, {{b.rows, b.row_stride}}}},
                          a.data, b.data, c.data, c.row_stride);
  } else {
    const Scratch scratch(b.rows * b.columns * sizeof(T));
    const Matrix<T> dense = {scratch.As<T>(), b.rows, b.columns};
    for (int64_t k = 0; k < b.rows; ++k) {
      for (int64_t j = 0; j < b.columns; ++j) dense[k][j] = b.At(k, j);
    }
    ThreadPool::Shared().ParallelRanges(c.rows, 65536 / (b.rows * b.columns),
                                        [&](int64_t first, int64_t end) {
                                          for (int64_t i = first; i < end; ++i) {
                                            for (int64_t k = 0; k < b.rows; ++k)
                                              SubtractScaled(c[i], a.At(i, k), dense[k], c.columns);
                                          }
                                        });
  }
}

// Below this size, recursion gives way to plain loops.
constexpr int64_t kLeafSize = 16;
inline int64_t FirstHalf(int64_t size) { return RoundUp(size / 2, kLeafSize); }

// b becomes the x of a x = b, for a's lower triangle.
template <class T>
void SolveLower(const Matrix<T>& a, const Matrix<T>& b, bool unit_diagonal) {
  const int64_t size = a.rows;
  // Columns do not depend on each other.
  ThreadPool& pool = ThreadPool::Shared();
  if (const int64_t parts = std::min<int64_t>(pool.width(), b.columns / (2 * kLeafSize));
      parts > 1 && size > kLeafSize) {
    return pool.ParallelFor(parts, [&](int64_t part) {
      const ThreadPool::Alone alone(true);
      const auto edge = [&](int64_t i) {
        return std::min(RoundUp(b.columns * i / parts, kLeafSize), b.columns);
      };
      SolveLower(a, b.Block(0, edge(part), size, edge(part + 1) - edge(part)), unit_diagonal);
    });
  }
  if (size > kLeafSize) {
    const int64_t half = FirstHalf(size);
    SolveLower(a.Block(0, 0, half, half), b.Rows(0, half), unit_diagonal);
    SubtractProduct(b.Rows(half, size), a.Block(half, 0, size - half, half), b.Rows(0, half));
    return SolveLower(a.Block(half, half, size - half, size - half), b.Rows(half, size),
                      unit_diagonal);
  }
  for (int64_t i = 0; i < size; ++i) {
    T* row = b[i];
    for (int64_t k = 0; k < i; ++k) {
      b.columns == 1 ? void(*row -= Times(a.At(i, k), *b[k]))
                     : SubtractScaled(row, a.At(i, k), b[k], b.columns);
    }
    if (unit_diagonal) continue;
    const T diagonal = a.At(i, i);
    for (int64_t j = 0; j < b.columns; ++j) row[j] /= diagonal;
  }
}

// Makes x = (beta, v...) such that H^H x = (beta, 0...) for H = 1 - tau (1, v) (1, v)^H and a real
// beta. Returns tau.
template <class T>
T MakeReflector(T* x, int64_t count) {
  // Squares of f32 cannot overflow or vanish as f64; those of f64 need scaling first.
  double scale = 1;
  if constexpr (std::is_same_v<T, double>) {
    scale = std::numeric_limits<double>::min();
    for (int64_t i = 0; i < count; ++i) scale = std::max(scale, std::abs(x[i]));
  }
  const auto square = [inverse = 1 / scale](T value) {
    const double re = std::real(value) * inverse;
    const double im = std::imag(value) * inverse;
    return re * re + im * im;
  };
  double tail = 0;
  for (int64_t i = 1; i < count; ++i) tail += square(x[i]);
  const T alpha = x[0];
  if (tail == 0 && std::imag(alpha) == 0) return T{};
  const auto beta = static_cast<Real<T>>(
      -std::copysign(scale * std::sqrt(tail + square(alpha)), std::real(alpha)));
  if (beta == 0) return T{};
  const T divisor = alpha - beta;
  for (int64_t i = 1; i < count; ++i) x[i] /= divisor;
  x[0] = beta;
  return (beta - alpha) / beta;
}

// y -= factor (1, v) (1, v)^H y, where v follows the first element of `reflector`.
template <class T>
void Reflect(T* y, T factor, const T* reflector, int64_t count) {
  const T weight = Times(factor, y[0] + InnerProduct(reflector + 1, y + 1, count - 1));
  y[0] -= weight;
  SubtractScaled(y + 1, weight, reflector + 1, count - 1);
}

// Calls visit(matrix, its number) for each of a batch, in parallel.
template <class Visit>
void ForEachMatrix(const Matrices& batch, const Visit& visit) {
  const auto run = [&]<class T>(T /*type*/) {
    const int64_t size = batch.rows * batch.columns;
    ThreadPool::Shared().ParallelRanges(
        batch.count, 4096 / (size + 16), [&](int64_t first, int64_t end) {
          for (int64_t i = first; i < end; ++i)
            visit(Matrix<T>{static_cast<T*>(batch.data) + i * size, batch.rows, batch.columns}, i);
        });
  };
  if (batch.element == ElementType::kF32) return run(float{});
  batch.element == ElementType::kF64 ? run(double{}) : run(std::complex<float>{});
}

}  // namespace softtpu::kernels
