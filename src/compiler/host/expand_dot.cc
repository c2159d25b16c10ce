// What is left of a dot multiplies f32, bf16 or s8 into f32, at default or highest precision, or
// s32, or s16 and s8, into s32.

#include <algorithm>

#include "compiler/host/expand.h"
#include "compiler/host/products.h"
#include "compiler/passes/precision.h"
#include "ir/contraction.h"
#include "ir/term.h"

namespace softtpu::expand {
namespace {

Value* Rounded(Builder& builder, const Op& dot, Value* x) {
  const bool rounds = x->element() == ElementType::kF32 && SumType(dot) == ElementType::kF32 &&
                      PrecisionOf(dot) == Precision::kDefault;
  return rounds ? builder.Convert(x, ElementType::kBF16) : x;
}

Term FactorOf(Builder& builder, const Op& dot, Value* x, const Dims& space, const Dims& places) {
  return Term(builder, builder.Broadcast(Rounded(builder, dot, x), space, places)).As(SumType(dot));
}

// With a depth of 1, in the order [batch, rows, columns].
Value* OuterProduct(Builder& builder, const Op& dot) {
  const std::array sides = {DotSide(dot, 0), DotSide(dot, 1)};
  const Dims space = {sides[0].Size(sides[0].batch), sides[0].Size(sides[0].free),
                      sides[1].Size(sides[1].free)};
  const auto factor = [&](int64_t index) {
    const DotSide& side = sides[index];
    const Dims places = {0, index + 1};
    Value* x = builder.Transpose(side.value, Concat(side.batch, side.contracted, side.free));
    return FactorOf(builder, dot, builder.Reshape(x, Pick(space, places)), space, places);
  };
  const Term left = factor(0);
  return builder.Reshape(left * factor(1), dot.result()->dims());
}

}  // namespace

Value* MultiplyAndSum(Builder& builder, const Op& dot) {
  DotSide large(dot, 0);
  DotSide small(dot, 1);
  const bool swapped = small.value->type.count() > large.value->type.count();
  if (swapped) std::swap(large, small);

  const int64_t lead = std::ssize(small.free);
  const Dims space = Concat(Pick(small.value->dims(), small.free), large.value->dims());
  const Dims large_places = Sequence(lead, std::ssize(space));
  const Dims small_places =
      Pick(Concat(Sequence(0, lead), Pick(large_places, large.batch),
                  Pick(large_places, large.contracted)),
           InversePermutation(Concat(small.free, small.batch, small.contracted)));
  const auto factor = [&](Value* x, const Dims& places) {
    return FactorOf(builder, dot, x, space, places);
  };
  const Dims summed = Pick(large_places, large.contracted);
  Value* sum = builder.Reduce(
      OpKind::kAdd, factor(large.value, large_places) * factor(small.value, small_places), summed);

  Dims left = Pick(large_places, large.free);
  Dims right = Sequence(0, lead);
  if (swapped) std::swap(left, right);
  Dims order = Concat(Pick(large_places, large.batch), left, right);
  const Dims kept = Complement(std::ssize(space), summed);
  for (int64_t& place : order) place = IndexOf(kept, place);
  return builder.Transpose(sum, order);
}

std::optional<Values> Dot(Builder& builder, Op& op, FunctionRef<bool(const Value*)> is_fusible) {
  if (Value* simpler = SimplifyProduct(builder, op)) return Values{simpler};
  const MatrixProduct product = DenseProduct(op);
  const bool fuses = (product.rows() >= product.columns() && is_fusible(op.operands[0])) ||
                     (product.rows() <= product.columns() && is_fusible(op.operands[1]));
  if (ChooseProductKernel(product, fuses ? ProductContext::kFusible : ProductContext::kPlain) !=
      ProductKernel::kLanes)
    return std::nullopt;
  return Values{product.depth() == 1 ? OuterProduct(builder, op) : MultiplyAndSum(builder, op)};
}

// Visits the groups in tiles of rows. The work is that of one dense product, plus a tile for each
// group.
std::optional<Values> RaggedDot(Builder& builder, Op& op) {
  Value* lhs = op.operands[0];
  Value* rhs = op.operands[1];
  const Type& type = op.result()->type;
  const int64_t ragged = op.Int(Attr::kDimension);
  const int64_t length = lhs->dims()[ragged];
  const int64_t groups = op.operands[2]->dims()[0];
  if (groups == 0 || lhs->type.count() == 0) return Values{builder.Full(type, 0)};
  const int64_t tile =
      std::min(length, std::clamp<int64_t>(RoundUp(length / groups / 2 + 1, 16), 16, 256));
  const Dims& lhs_contracted = op.Ints(Attr::kLhsContractingDimensions);
  const Dims& rhs_contracted = op.Ints(Attr::kRhsContractingDimensions);
  const int64_t contracted_at = IndexOf(lhs_contracted, ragged);
  const ElementType element =
      contracted_at >= 0 && IsFloat(type.element) && BitsOf(type.element) < 32 ? ElementType::kF32
                                                                               : type.element;

  const Type index = {ElementType::kS32, {}};
  Value* zero = builder.Full(index, 0);
  Value* sizes = builder.Convert(op.operands[2], ElementType::kS32);
  const auto at = [&](const Value* x, int64_t dimension, Value* start) {
    Values starts(x->rank(), zero);
    starts.at(dimension) = start;
    return starts;
  };
  const auto cut = [&](Value* x, int64_t dimension, Value* start, int64_t count) {
    Dims dims = x->dims();
    dims.at(dimension) = count;
    return Term(builder, builder.DynamicSlice(x, at(x, dimension, start), dims));
  };
  const auto multiply = [&](Value* a, Value* b) {
    const Attributes attrs = {{Attr::kLhsContractingDimensions, lhs_contracted},
                              {Attr::kRhsContractingDimensions, rhs_contracted},
                              {Attr::kPrecisionConfig, op.Ints(Attr::kPrecisionConfig)}};
    return builder.CreateOne(OpKind::kDot, {a, b}, attrs, {{element, {}}});
  };

  // The loop carries the group, where it starts, the next row, and the result.
  const Values initial = {zero, zero, zero, builder.Full(type.With(element), 0)};
  Region condition = builder.BuildRegion(TypesOf(initial), [&](const Values& state) {
    return Values{Term(builder, state[0]) < groups};
  });
  Region body = builder.BuildRegion(TypesOf(initial), [&](const Values& state) {
    const Term group(builder, state[0]);
    const Term row(builder, state[2]);
    const Term end =
        (group.Like(builder.Reshape(cut(sizes, 0, group, 1), {})).Max(0).Min(length) + state[1])
            .Min(length);
    const Term top = row.Min(length - tile);
    const auto in_group = [&](const Dims& dims, int64_t dimension) {
      const Term place = Term(builder, builder.Iota({ElementType::kS32, dims}, dimension)) +
                         builder.Broadcast(top, dims);
      return (place >= builder.Broadcast(row, dims)) & (place < builder.Broadcast(end, dims));
    };
    Value* result = state[3];
    const Term rows = cut(lhs, ragged, top, tile);
    if (contracted_at >= 0) {
      const Term columns = cut(rhs, rhs_contracted[contracted_at], top, tile);
      Value* product =
          multiply(Where(in_group(rows->dims(), ragged), rows, 0),
                   Where(in_group(columns->dims(), rhs_contracted[contracted_at]), columns, 0));
      const Term old = cut(result, 0, group, 1);
      result = builder.DynamicUpdateSlice(result, old + builder.Reshape(product, old->dims()),
                                          at(result, 0, group));
    } else {
      const int64_t place = IndexOf(Complement(lhs->rank(), lhs_contracted), ragged);
      const Term old = cut(result, place, top, tile);
      Value* product = builder.Reshape(
          multiply(rows, cut(rhs, op.Ints(Attr::kDimensions)[0], group, 1)), old->dims());
      result = builder.DynamicUpdateSlice(result, Where(in_group(old->dims(), place), product, old),
                                          at(result, place, top));
    }
    const Term finished = row + tile >= end;
    return Values{group + finished.As(ElementType::kS32), Where(finished, end, state[1]),
                  (row + tile).Min(end), result};
  });
  return Values{builder.Convert(
      builder.Create(OpKind::kWhile, initial, {}, {}, {condition, body})[3], type.element)};
}

}  // namespace softtpu::expand
