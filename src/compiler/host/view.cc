#include "compiler/host/view.h"

#include <algorithm>

namespace softtpu {
using enum OpKind;

View View::Dense(plan::Slot slot, const Type& type) {
  return {.address = {slot, BytesOf(type.element)}, .axes = {{type.count(), 1}}};
}

View View::Constant(uint64_t bits, const Type& type) {
  return {.source = Source::kConstant,
          .address = {plan::kNoSlot, BytesOf(type.element)},
          .axes = {{type.count(), 0}},
          .bits = bits};
}

Mask WholeMask(const Dims& sizes) {
  Mask mask;
  for (const int64_t size : sizes) mask.push_back({0, size});
  return mask;
}

Mask MaskOfSlice(const Op& slice) {
  Mask mask = WholeMask(slice.result()->dims());
  for (size_t d = 0; d < mask.size(); ++d) {
    mask[d].first = slice.Ints(Attr::kStartIndices)[d];
    if (mask[d].count > 1) mask[d].step = slice.Ints(Attr::kStrides)[d];
  }
  return mask;
}

std::optional<View> Restrict(View view, const Dims& sizes, const Mask& mask,
                             std::vector<plan::DynamicOffset> starts) {
  std::optional<std::vector<Axes>> by_dimension = SplitByDimension(view.axes, sizes);
  if (!by_dimension) return std::nullopt;
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (mask[d].count == sizes[d]) continue;
    Axes& axes = (*by_dimension)[d];
    if (axes.size() != 1) return std::nullopt;
    const int64_t stride = axes[0].stride;
    view.address.offset += mask[d].first * stride;
    axes = {{mask[d].count, mask[d].step * stride}};
    if (!starts.empty())
      view.address.dynamic.push_back(
          {starts[d].index, starts[d].wide, sizes[d] - mask[d].count, stride});
  }
  view.axes = JoinDimensions(*by_dimension, Sequence(0, std::ssize(sizes)));
  return view;
}

std::optional<View> ByColumns(View view, int64_t rows) {
  const auto split = SplitByDimension(view.axes, {rows, PositionCount(view.axes) / rows});
  if (!split) return std::nullopt;
  view.axes = JoinDimensions(*split, {1, 0});
  return view;
}

bool MakesView(const Op& op) {
  constexpr std::array kKinds = {kBroadcast, kReshape,      kTranspose, kSlice,
                                 kReverse,   kDynamicSlice, kView};
  return std::ranges::count(kKinds, op.kind) > 0;
}

std::optional<View> ApplyToView(const Op& op, View view,
                                const std::vector<plan::DynamicOffset>& starts) {
  const Type& type = op.result()->type;
  if (view.source == View::Source::kConstant || type.count() == 0)
    return View::Constant(view.bits, type);
  if (op.kind == kReshape) return view;
  if (op.kind == kView) {
    if (!IsDense(view.axes)) return std::nullopt;
    view.address.offset += op.Int(Attr::kOffset);
    view.axes = MakeAxes(type.dims, op.Ints(Attr::kStrides));
    return view;
  }
  const Dims& dims = op.operands[0]->dims();
  if (op.kind == kSlice) return Restrict(view, dims, MaskOfSlice(op));
  if (op.kind == kDynamicSlice) return Restrict(view, dims, WholeMask(type.dims), starts);
  std::optional<std::vector<Axes>> split = SplitByDimension(view.axes, dims);
  if (!split) return std::nullopt;
  std::vector<Axes> by_dimension = *std::move(split);
  if (op.kind == kBroadcast) {
    std::vector<Axes> spread(type.rank());
    for (int64_t i = 0; i < type.rank(); ++i) {
      const int64_t source = IndexOf(op.Ints(Attr::kBroadcastDimensions), i);
      spread[i] = source >= 0 && dims[source] != 1 ? by_dimension[source] : Axes{{type.dims[i], 0}};
    }
    by_dimension = std::move(spread);
  } else if (op.kind == kReverse) {
    for (int64_t dimension : op.Ints(Attr::kDimensions)) {
      for (Axis& axis : by_dimension[dimension]) {
        view.address.offset += (axis.size - 1) * axis.stride;
        axis.stride = -axis.stride;
      }
    }
  }
  view.axes = JoinDimensions(
      by_dimension, op.kind == kTranspose ? op.Ints(Attr::kPermutation) : Sequence(0, type.rank()));
  return view;
}

}  // namespace softtpu
