#pragma once

// Under vmap, arrays are many short rows, such as f32[256,3], and a loop along a row fills little
// of a vector. Such arrays are better kept turned, with the batch innermost: x[:, 0] is then dense.
// A turned array is only a view with other strides, so no op has to know, and no bit changes.

#include "ir/module.h"

namespace softtpu {

// The size of the batch that the loop's arrays should keep innermost, or 0 for none.
int64_t ChooseBatch(const Op& loop);

// Whether leading dimensions make up the batch, and short rows follow them.
bool HasShortRows(const Type& type, int64_t batch);

// Whether a fold of a turned array can keep the order of its terms, row by row or by `FoldRow`.
bool FoldsWhenTurned(const Op& fold, int64_t batch);
// Whether it is a sum or a product of rows of floats, whose order `FoldRow` has.
bool FoldsInHalves(const Op& fold);

}  // namespace softtpu
