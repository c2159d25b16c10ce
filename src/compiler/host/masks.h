#pragma once

// Pads and concatenations as views: each operand's view, with a mask for its place in the result.
// A roll, a stack and an interleaving are made of those two ops and slices, so they are views too.
//
// A loop that reads such arrays is cut into cells, within each of which every array is one plain
// view. For `x + roll(x, 1)` with 100 elements:
//
//   roll(x, 1):  mask [0, 1) has x[99:],  mask [1, 100) has x[:99]
//   the loop:    y[:1] = x[:1] + x[99:],  then y[1:] = x[1:] + x[:99]

#include <memory>

#include "compiler/host/view.h"

namespace softtpu {

struct MaskedView {
  Mask mask;
  View view;  // of the masked elements, with one stride for each dimension
};
// Together they cover an array. Where masks overlap, the first counts.
using Pieces = std::vector<MaskedView>;

// Where each operand of a pad or a concatenation goes. A pad's filler goes everywhere.
std::vector<Mask> MasksOfOperands(const Op& op);

// `inner` picks from the elements that `outer` picks.
Mask Compose(const Mask& outer, Mask inner);
Dims SizesOf(const Mask& mask);

// The pieces of the part of an array that `window` picks.
Pieces Crop(const Pieces& pieces, const Mask& window);

// The cells of arrays of these sizes. Empty if there would be more than `most`.
std::vector<Mask> CutIntoCells(const std::vector<std::shared_ptr<const Pieces>>& arrays,
                               const Dims& sizes, size_t most);

}  // namespace softtpu
