#pragma once

#include <optional>

#include "plan/plan.h"

namespace softtpu {

// Where the elements of a value are, without moving them. Broadcasts, transposes, slices and
// reshapes only make new views, which the loops and products that use them then read directly.
struct View {
  enum class Source : uint8_t {
    kMemory,
    kConstant,  // every element has `bits`
    kIndex,     // each element is its own offset
  };

  static View Dense(plan::Slot slot, const Type& type);
  static View Constant(uint64_t bits, const Type& type);

  Source source = Source::kMemory;
  plan::Address address;
  Axes axes;  // collapsed
  uint64_t bits = 0;

  bool operator==(const View&) const = default;
};

// The indices first, first + step ... along one dimension.
struct IndexRange {
  int64_t first;
  int64_t count;
  int64_t step = 1;

  bool operator==(const IndexRange&) const = default;
};
// Some of an array's elements: a range for each dimension.
using Mask = std::vector<IndexRange>;

Mask WholeMask(const Dims& sizes);
Mask MaskOfSlice(const Op& slice);

// Each of the next three gives nothing if a dimension is not evenly strided where it has to be.
// That never happens for a dense view.

// The masked elements of an array of these sizes. If there are `starts`, one for each dimension,
// the mask moves by their values at run time.
std::optional<View> Restrict(View view, const Dims& sizes, const Mask& mask,
                             std::vector<plan::DynamicOffset> starts = {});
// The view's elements are taken as a matrix of so many rows, and walked column by column.
std::optional<View> ByColumns(View view, int64_t rows);
// The op's result, given its operand's view. `starts` are those of a dynamic slice.
std::optional<View> ApplyToView(const Op& op, View view,
                                const std::vector<plan::DynamicOffset>& starts = {});

// Whether the op only rearranges its first operand.
bool MakesView(const Op& op);

}  // namespace softtpu
