#pragma once

// Factorisations of batches of dense, row-major matrices of f32, f64 or c64, in place. They work
// in the elements' own precision, and follow LAPACK's conventions.

#include <cstdint>

#include "scalar/element_type.h"

namespace softtpu::kernels {

struct Matrices {
  ElementType element;
  void* data;
  int64_t count;
  int64_t rows;
  int64_t columns;
};

// From its upper triangle, A becomes the U of A = U^H U; all NaN unless it is positive definite.
void Cholesky(const Matrices& a);

// B becomes the X of A X = B, for the lower or upper triangle of each square matrix at `a`.
void TriangularSolve(const void* a, const Matrices& b, bool lower, bool unit_diagonal);

// P A = L U with partial pivoting. `pivots` are the row swaps in turn, and `permutation` their
// result.
void Lu(const Matrices& a, int32_t* pivots, int32_t* permutation);

// The next two take and give the transposes of their matrices, whose rows are contiguous.
// A becomes R and the Householder vectors, whose factors go to `taus`.
void QrOfTranspose(const Matrices& a, void* taus);
// The first `reflectors` Householder vectors become the leading columns of their product.
void HouseholderProductOfTranspose(const Matrices& a, const void* taus, int64_t reflectors);

// A Hermitian A, given whole, has its eigenvectors put in its rows. Its real `values` ascend if
// `sorted`. If not, each diagonal block keeps its place, so padding with zeros stays at the end.
void Eigh(const Matrices& a, void* values, bool sorted);

}  // namespace softtpu::kernels
