#pragma once

#include "runtime/device/storage.h"
#include "scalar/product.h"

namespace softtpu {

// The product's right operand in the form that the matmul kernel reads, or null if it is not
// packed. It starts at `right`, within the storage.
//
// An operand is packed when it is asked for the second time, so that weights which change after
// each use cost nothing. The copy lives as long as the storage's bytes stay the same. All copies
// together take at most an eighth of the host's memory. Thread-safe.
const void* KeptWeights(const Storage& storage, const char* right, const MatrixProduct& product);

}  // namespace softtpu
