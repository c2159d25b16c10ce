#include "compiler/host/masks.h"

#include <algorithm>
#include <numeric>

namespace softtpu {
namespace {

IndexRange Intersect(IndexRange a, IndexRange b) {
  const int64_t step = std::lcm(a.step, b.step);
  const int64_t last = std::min(a.first + (a.count - 1) * a.step, b.first + (b.count - 1) * b.step);
  const int64_t start = b.first + RoundUp(std::max<int64_t>(a.first - b.first, 0), b.step);
  for (int64_t first = start; first <= last && first < start + step; first += b.step) {
    if ((first - a.first) % a.step == 0) return {first, (last - first) / step + 1, step};
  }
  return {0, 0};
}

// A part of `whole`, counted in its elements.
IndexRange Within(IndexRange whole, IndexRange part) {
  return {(part.first - whole.first) / whole.step, part.count,
          part.count > 1 ? part.step / whole.step : 1};
}

// Adds the cells within `cell`. Returns false once there are too many.
bool AddCells(const std::vector<std::shared_ptr<const Pieces>>& arrays, const Mask& cell,
              size_t most, std::vector<Mask>& cells) {
  for (const auto& array : arrays) {
    const Mask own = Crop(*array, cell)[0].mask;
    for (size_t d = 0; d < cell.size(); ++d) {
      const auto [first, count, step] = own[d];
      const int64_t size = cell[d].count;
      if (count == size) continue;
      Mask parts = {{0, first}, {first, count}, {first + count, size - first - count}};
      if (step > 1) parts.clear();
      for (int64_t i = 0; step > 1 && i < step; ++i)
        parts.push_back({i, CeilDivide(size - i, step), step});
      return std::ranges::all_of(parts, [&](IndexRange part) {
        Mask smaller = cell;
        smaller[d] = Compose({cell[d]}, {part})[0];
        return part.count == 0 || AddCells(arrays, smaller, most, cells);
      });
    }
  }
  cells.push_back(cell);
  return cells.size() <= most;
}

}  // namespace

std::vector<Mask> MasksOfOperands(const Op& op) {
  std::vector<Mask> masks;
  int64_t start = 0;
  for (const Value* operand : op.operands) {
    Mask& mask =
        masks.emplace_back(WholeMask((operand->rank() > 0 ? operand : op.result())->dims()));
    if (op.kind == OpKind::kConcatenate) {
      IndexRange& along = mask[op.Int(Attr::kDimension)];
      along.first = std::exchange(start, start + along.count);
    }
    for (size_t d = 0; op.kind == OpKind::kPad && masks.size() == 1 && d < mask.size(); ++d) {
      mask[d].first = op.Ints(Attr::kEdgePaddingLow)[d];
      if (mask[d].count > 1) mask[d].step += op.Ints(Attr::kInteriorPadding)[d];
    }
  }
  return masks;
}

Mask Compose(const Mask& outer, Mask inner) {
  for (size_t d = 0; d < inner.size(); ++d) {
    inner[d].first = outer[d].first + inner[d].first * outer[d].step;
    inner[d].step = inner[d].count > 1 ? inner[d].step * outer[d].step : 1;
  }
  return inner;
}

Dims SizesOf(const Mask& mask) {
  Dims sizes;
  for (const IndexRange& range : mask) sizes.push_back(range.count);
  return sizes;
}

Pieces Crop(const Pieces& pieces, const Mask& window) {
  Pieces cropped;
  for (const auto& [mask, view] : pieces) {
    Mask in_window;
    Mask in_piece;
    for (size_t d = 0; d < mask.size(); ++d) {
      const IndexRange both = Intersect(mask[d], window[d]);
      in_window.push_back(Within(window[d], both));
      in_piece.push_back(Within(mask[d], both));
    }
    if (Contains(SizesOf(in_window), 0)) continue;
    cropped.push_back({in_window, Restrict(view, SizesOf(mask), in_piece).value()});
    if (SizesOf(in_window) == SizesOf(window)) break;
  }
  return cropped;
}

std::vector<Mask> CutIntoCells(const std::vector<std::shared_ptr<const Pieces>>& arrays,
                               const Dims& sizes, size_t most) {
  std::vector<Mask> cells;
  return AddCells(arrays, WholeMask(sizes), most, cells) ? cells : std::vector<Mask>();
}

}  // namespace softtpu
