// A convolution is a dot of the kernel with an overlapping view of the padded input. The matmul
// kernel packs straight from that view, so the patches are never stored.

#include <algorithm>

#include "compiler/host/expand.h"
#include "compiler/host/products.h"
#include "compiler/passes/precision.h"
#include "ir/contraction.h"
#include "ir/window.h"

namespace softtpu::expand {
namespace {

// Groups with at most this many outputs, as in depthwise layers, are too thin for the matmul
// kernel.
constexpr int64_t kThinGroup = 2;

Value* WithWindow(Builder& builder, const Op& op, Value* kernel,
                  const std::vector<WindowDim>& window) {
  Dims padding;
  Dims base_dilations;
  for (const WindowDim& dim : window) {
    padding.insert(padding.end(), {dim.pad_low, dim.pad_high});
    base_dilations.push_back(dim.base_dilation);
  }
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kPadding, padding);
  attrs.Set(Attr::kLhsDilation, base_dilations);
  attrs.Set(Attr::kWindowReversal, {});
  return builder.CreateOne(OpKind::kConvolution, {op.operands[0], kernel}, attrs,
                           {op.result()->type});
}

// The taps that one phase of a dilated input meets.
struct Phase {
  Phase(const WindowDim& whole, int64_t number)
      : first_tap(((whole.pad_low - number) % whole.base_dilation + whole.base_dilation) %
                  whole.base_dilation),
        taps(CeilDivide(std::max<int64_t>(whole.size - first_tap, 0), whole.base_dilation)),
        shift((number + first_tap - whole.pad_low) / whole.base_dilation) {}

  int64_t first_tap;
  int64_t taps;
  int64_t shift;  // of the input
};

// One convolution for `count` phases in a row that meet the same inputs. They are further output
// features, and end up as a dimension after the spatial one.
Value* SomePhases(Builder& builder, const Op& op, Value* kernel, std::vector<WindowDim> window,
                  size_t spatial, const Phase& first, int64_t count) {
  const ConvolutionOrders orders(op);
  const int64_t period = window[spatial].base_dilation;
  const int64_t along = orders.output[spatial + 1];
  Dims dims = op.result()->dims();
  const int64_t per_phase = dims[along] = CeilDivide(dims[along], period);
  Dims stacked = dims;
  stacked.insert(stacked.begin() + along + 1, count);
  if (first.taps == 0) return builder.Full({op.result()->element(), stacked}, 0);

  const int64_t groups = op.Int(Attr::kBatchGroupCount) * op.Int(Attr::kFeatureGroupCount);
  const int64_t outputs = orders.kernel.back();
  Dims sizes = kernel->dims();
  Dims strides = RowMajorStrides(sizes);
  const int64_t tap_stride = strides[orders.kernel[spatial]];
  sizes[orders.kernel[spatial]] = first.taps;
  strides[orders.kernel[spatial]] *= period;
  Dims kernel_dims = sizes;
  kernel_dims[outputs] *= count;
  sizes[outputs] /= groups;
  strides.insert(strides.begin() + outputs, {sizes[outputs] * strides[outputs], -tap_stride});
  sizes.insert(sizes.begin() + outputs, {groups, count});
  kernel = builder.Reshape(View(builder, kernel, sizes, strides, first.first_tap * tap_stride),
                           kernel_dims);
  const int64_t input_size = op.operands[0]->dims()[orders.input[spatial + 1]];
  window[spatial] = {.pad_low = -first.shift,
                     .pad_high = per_phase + first.taps - 1 + first.shift - input_size};

  const int64_t feature = orders.output.back();
  dims[feature] /= groups;
  dims.insert(dims.begin() + feature, {groups, count});
  Dims order = Complement(std::ssize(dims), {feature + 1});
  order.insert(order.begin() + along + (along > feature ? 2 : 1), feature + 1);
  return builder.Reshape(
      builder.Transpose(builder.Reshape(WithWindow(builder, op, kernel, window), dims), order),
      stacked);
}

// With a dilated input, as in the gradient of a strided layer, most taps meet zeros. Outputs that
// are `dilation` apart meet the same taps, so each such phase is a plain convolution with those.
Value* ByPhases(Builder& builder, const Op& op, Value* kernel, const std::vector<WindowDim>& window,
                size_t spatial) {
  const int64_t along = ConvolutionOrders(op).output[spatial + 1];
  Dims dims = op.result()->dims();
  const int64_t output_size = dims[along];
  const int64_t phases = std::min(window[spatial].base_dilation, output_size);
  if (const WindowDim whole = window[spatial]; whole.size == 1) {
    // Only one phase meets any input.
    std::vector<WindowDim> plain = window;
    plain[spatial] = {};
    Value* met = WithWindow(builder, op, kernel, plain);
    Dims low(dims.size());
    Dims high = low;
    Dims gaps = low;
    std::tie(low[along], high[along], gaps[along]) =
        std::tuple(whole.pad_low, whole.pad_high, whole.base_dilation - 1);
    return builder.Pad(met, builder.Full({met->element(), {}}, 0), low, high, gaps);
  }
  Values pieces;
  for (int64_t start = 0, end = 0; start < phases; start = end) {
    const Phase first(window[spatial], start);
    const auto is_alike = [&](const Phase& other) {
      return other.taps == first.taps && other.shift == first.shift;
    };
    while (end < phases && is_alike(Phase(window[spatial], end))) ++end;
    pieces.push_back(SomePhases(builder, op, kernel, window, spatial, first, end - start));
  }
  dims[along] = pieces[0]->dims()[along] * phases;
  return builder.SliceAlong(builder.Reshape(builder.Concatenate(pieces, along + 1), dims), along, 0,
                            output_size);
}

// The padded input, with its batch and feature dimensions in their own order but the spatial ones
// between them, so that one of the two is contiguous.
Value* PrepareInput(Builder& builder, const Op& op, const std::vector<WindowDim>& window,
                    bool batch_is_minor) {
  Dims order = ConvolutionOrders(op).input;
  if (batch_is_minor) std::swap(order.front(), order.back());
  Value* x = builder.Transpose(op.operands[0], order);
  Dims low(order.size());
  Dims high(order.size());
  Dims interior(order.size());
  for (size_t i = 0; i < window.size(); ++i) {
    low[i + 1] = window[i].pad_low;
    high[i + 1] = window[i].pad_high;
    interior[i + 1] = window[i].base_dilation - 1;
  }
  // If it is copied anyway, round it now: each element is packed once for each tap.
  const bool copied = !AllEqual(Concat(low, high, interior), 0);
  if (copied && x->element() == ElementType::kF32 && PrecisionOf(op) == Precision::kDefault)
    x = builder.Convert(x, ElementType::kBF16);
  return builder.Pad(x, builder.Full({x->element(), {}}, 0), low, high, interior);
}

Value* AsDot(Builder& builder, const Op& op, Value* kernel, const std::vector<WindowDim>& window) {
  const ConvolutionOrders orders(op);
  const int64_t spatial = std::ssize(window);
  const bool batch_is_minor = orders.input.front() > orders.input.back();
  const bool groups_batches = op.Int(Attr::kBatchGroupCount) > 1;
  const int64_t groups = op.Int(Attr::kBatchGroupCount) * op.Int(Attr::kFeatureGroupCount);
  Value* x = PrepareInput(builder, op, window, batch_is_minor);
  const Dims x_strides = RowMajorStrides(x->dims());
  const Dims output = Pick(op.result()->dims(), orders.output);

  // The view is [major, outputs..., taps..., group, minor]: major and minor are batch and feature.
  const bool groups_minor = groups_batches == batch_is_minor;
  Dims sizes = {x->dims().front() / (groups_minor ? 1 : groups)};
  Dims strides = {x_strides.front()};
  for (const bool taps : {false, true}) {
    for (int64_t i = 0; i < spatial; ++i) {
      sizes.push_back(taps ? window[i].size : output[i + 1]);
      strides.push_back(x_strides[i + 1] * (sizes.back() == 1 ? 0
                                            : taps            ? window[i].dilation
                                                              : window[i].stride));
    }
  }
  const int64_t minor = x->dims().back() / (groups_minor ? groups : 1);
  sizes.insert(sizes.end(), {groups, minor});
  strides.insert(strides.end(), {groups_minor ? minor : sizes[0] * strides[0], 1});
  Value* patches = View(builder, x, sizes, strides);

  // The kernel becomes [taps..., feature, group, output].
  Dims kernel_dims = Pick(kernel->dims(), orders.kernel);
  const int64_t outputs = kernel_dims.back() / groups;
  kernel_dims.back() = groups;
  kernel =
      builder.Reshape(builder.Transpose(kernel, orders.kernel), Concat(kernel_dims, {outputs}));

  const Dims taps = Sequence(spatial + 1, 2 * spatial + 1);
  Op dot;
  dot.operands = {patches, kernel};
  dot.results = op.results;
  dot.attrs = {
      {Attr::kLhsBatchingDimensions, Dims{2 * spatial + 1}},
      {Attr::kRhsBatchingDimensions, Dims{spatial + 1}},
      {Attr::kLhsContractingDimensions,
       batch_is_minor ? Concat({0}, taps) : Concat(taps, {2 * spatial + 2})},
      {Attr::kRhsContractingDimensions,
       batch_is_minor ? Concat({spatial}, Sequence(0, spatial)) : Sequence(0, spatial + 1)},
      {Attr::kPrecisionConfig, op.Ints(Attr::kPrecisionConfig)}};
  Value* product =
      groups > 1 && outputs <= kThinGroup
          ? MultiplyAndSum(builder, dot)
          : builder.CreateOne(OpKind::kDot, dot.operands, dot.attrs, {op.result()->type});

  // That is [group, batch, spatial..., output], or has the batch after the spatial dimensions.
  const Dims places =
      batch_is_minor ? Concat({spatial + 1}, Sequence(1, spatial + 1)) : Sequence(1, spatial + 2);
  product = builder.Reshape(builder.Transpose(product, Concat(places, {0, spatial + 2})), output);
  return builder.Transpose(product, InversePermutation(orders.output));
}

}  // namespace

std::optional<Values> Convolution(Builder& builder, Op& op) {
  if (Value* simpler = SimplifyProduct(builder, op)) return Values{simpler};
  const std::vector<WindowDim> window = WindowOf(op);
  const Dims& kernel_spatial = op.Ints(Attr::kKernelSpatialDimensions);
  Dims reversed;
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i].reversed) reversed.push_back(kernel_spatial[i]);
  }
  Value* kernel = builder.Reverse(op.operands[1], reversed);
  for (size_t i = 0; i < window.size(); ++i) {
    const WindowDim& dim = window[i];
    if (dim.base_dilation > 1 && dim.stride == 1 && dim.dilation == 1) {
      return Values{ByPhases(builder, op, kernel, window, i)};
    }
  }
  return Values{AsDot(builder, op, kernel, window)};
}

}  // namespace softtpu::expand
