// Hermitian eigenproblems: Householder's reduction to a real tridiagonal, then implicit QL steps.

#include <numeric>
#include <vector>

#include "kernels/matrix.h"

namespace softtpu::kernels {
namespace {

struct Tridiagonal {
  std::vector<double> diagonal;
  std::vector<double> beside;  // element i joins i and i + 1
};

// Row i of `a` holds column i of the matrix. Leaves the reflectors right of the diagonal.
template <class T>
Tridiagonal Reduce(const Matrix<T>& a, T* taus) {
  const int64_t size = a.rows;
  Tridiagonal result = {std::vector<double>(size), std::vector<double>(size)};
  std::vector<T> w(size);
  for (int64_t i = 0; i < size; ++i) {
    result.diagonal[i] = std::real(a[i][i]);
    const int64_t rest = size - i - 1;
    if (rest == 0) break;
    T* v = a[i] + i + 1;
    const T tau = taus[i] = MakeReflector(v, rest);
    result.beside[i] = std::real(v[0]);
    v[0] = T{1};
    if (tau == T{}) continue;
    const Matrix<T> block = a.Block(i + 1, i + 1, rest, rest);
    for (int64_t j = 0; j < rest; ++j) w[j] = Times(tau, InnerProduct(block[j], v, rest));
    SubtractScaled(w.data(), Times(tau, InnerProduct(w.data(), v, rest)) * Real<T>{0.5}, v, rest);
    for (int64_t j = 0; j < rest; ++j) {
      SubtractScaled(block[j], Conjugate(w[j]), v, rest);
      SubtractScaled(block[j], Conjugate(v[j]), w.data(), rest);
    }
  }
  return result;
}

template <class R>
SOFTTPU_WIDE_LOOPS void Rotate(R* __restrict x, R* __restrict y, R cosine, R sine, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const R old = y[i];
    y[i] = sine * x[i] + cosine * old;
    x[i] = cosine * x[i] - sine * old;
  }
}

// Turns the rows of `vectors` as it diagonalises. False if it does not converge, as with NaN.
template <class T>
bool Diagonalise(Tridiagonal& matrix, const Matrix<T>& vectors) {
  using R = Real<T>;
  auto& [d, e] = matrix;
  const int64_t size = vectors.rows;
  double scale = std::numeric_limits<double>::min();
  for (int64_t i = 0; i < size; ++i) {
    if (!std::isfinite(d[i] + e[i])) return false;
    scale = std::max({scale, std::abs(d[i]), std::abs(e[i])});
  }
  // A power of two, so that scaling is exact.
  scale = std::ldexp(1.0, std::ilogb(scale));
  for (int64_t i = 0; i < size; ++i) d[i] /= scale, e[i] /= scale;
  const auto negligible = [&](int64_t i) {
    return std::abs(matrix.beside[i]) <=
           std::numeric_limits<R>::epsilon() / 2 *
                   (std::abs(matrix.diagonal[i]) + std::abs(matrix.diagonal[i + 1])) +
               1e-100;
  };
  for (int64_t top = 0, steps_left = 60 * size; top < size;) {
    int64_t bottom = top;
    while (bottom + 1 < size && !negligible(bottom)) ++bottom;
    if (bottom == top) {
      ++top;
      continue;
    }
    if (--steps_left < 0) return false;
    // Wilkinson's shift, then a chase of the bulge from the bottom up.
    const double gap = (d[top + 1] - d[top]) / (2 * e[top]);
    double g = d[bottom] - d[top] + e[top] / (gap + std::copysign(std::sqrt(gap * gap + 1), gap));
    double sine = 1;
    double cosine = 1;
    double shift = 0;
    int64_t i = bottom - 1;
    for (; i >= top; --i) {
      const double f = sine * e[i];
      const double b = cosine * e[i];
      const double radius = e[i + 1] = std::sqrt(f * f + g * g);
      if (radius == 0) break;
      sine = f / radius;
      cosine = g / radius;
      g = d[i + 1] - shift;
      const double r = (d[i] - g) * sine + 2 * cosine * b;
      shift = sine * r;
      d[i + 1] = g + shift;
      g = cosine * r - b;
      Rotate(reinterpret_cast<R*>(vectors[i]), reinterpret_cast<R*>(vectors[i + 1]),
             static_cast<R>(cosine), static_cast<R>(sine), size * (kIsComplex<T> ? 2 : 1));
    }
    d[i + 1] -= shift;
    if (i < top) e[top] = g;
    e[bottom] = 0;
  }
  for (double& value : d) value *= scale;
  return true;
}

}  // namespace

void Eigh(const Matrices& batch, void* all_values, bool sorted) {
  ForEachMatrix(batch, [&]<class T>(const Matrix<T>& a, int64_t index) {
    const int64_t size = a.rows;
    Real<T>* values = static_cast<Real<T>*>(all_values) + index * size;
    std::transform(a.data, a[size], a.data, Conjugate<T>);
    std::vector<T> taus(size);
    Tridiagonal tridiagonal = Reduce(a, taus.data() + 1);

    // Moved down a row, the reflectors are those of a QR factorisation whose first does nothing.
    const Scratch scratch(size * size * sizeof(T));
    const Matrix<T> vectors = {scratch.As<T>(), size, size};
    std::fill_n(vectors[0], size, T{});
    std::copy(a[0], a[size - 1], vectors[1]);
    HouseholderProductOfTranspose({batch.element, vectors.data, 1, size, size}, taus.data(), size);
    if (!Diagonalise(tridiagonal, vectors)) {
      std::fill_n(a.data, size * size, NotANumber<T>());
      return void(std::fill_n(values, size, NotANumber<Real<T>>()));
    }
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    if (sorted)
      std::ranges::stable_sort(order, {}, [&](int64_t i) { return tridiagonal.diagonal[i]; });
    for (int64_t i = 0; i < size; ++i) {
      values[i] = static_cast<Real<T>>(tridiagonal.diagonal[order[i]]);
      std::copy_n(vectors[order[i]], size, a[i]);
    }
  });
}

}  // namespace softtpu::kernels
