#include "compiler/host/reducer.h"

#include <algorithm>

#include "compiler/host/expand.h"
#include "compiler/host/scalar_region.h"
#include "ir/term.h"

namespace softtpu::expand {
namespace {

// Whether the body only adds two complex numbers, part by part, which is how it has been expanded.
bool AddsComplexNumbers(const Region& region) {
  const Op* complex =
      region.results.size() == 1 ? DefinedBy(region.results[0], OpKind::kComplex) : nullptr;
  if (complex == nullptr) return false;
  for (const OpKind part : {OpKind::kReal, OpKind::kImag}) {
    const Op* add = DefinedBy(complex->operands[part == OpKind::kReal ? 0 : 1], OpKind::kAdd);
    for (int side : {0, 1}) {
      const Op* taken = add != nullptr ? DefinedBy(add->operands[side], part) : nullptr;
      if (taken == nullptr || taken->operands[0] != region.arguments[side]) return false;
    }
  }
  return true;
}

bool Compares(const Value* value, Direction direction, Value* a, Value* b) {
  const Op* op = DefinedBy(value, OpKind::kCompare);
  return op != nullptr && op->operands == Values{a, b} &&
         op->Int(Attr::kComparisonDirection) == static_cast<int64_t>(direction) &&
         op->Int(Attr::kCompareType) != kTotalOrder;
}

// Maximum or minimum, if the body is that of JAX's argmax or argmin: the first NaN wins, or else
// the extreme with the lowest index.
std::optional<OpKind> ExtremeSought(const Region& body) {
  using enum OpKind;
  if (body.results.size() != 2) return std::nullopt;
  const Values& given = body.arguments;  // a value and its index, and then another's
  const Op* value = DefinedBy(body.results[0], kSelect);
  const Op* index = DefinedBy(body.results[1], kSelect);
  const Op* wins = value != nullptr ? DefinedBy(value->operands[0], kOr) : nullptr;
  const Op* stays = index != nullptr ? DefinedBy(index->operands[0], kOr) : nullptr;
  const Op* ties = stays != nullptr ? DefinedBy(stays->operands[1], kAnd) : nullptr;
  if (wins == nullptr || ties == nullptr ||
      value->operands != Values{wins->result(), given[0], given[2]} ||
      index->operands != Values{stays->result(), given[1], given[3]} ||
      stays->operands[0] != wins->result() ||
      !Compares(wins->operands[1], Direction::kNe, given[0], given[0]) ||
      !Compares(ties->operands[0], Direction::kEq, given[0], given[2]) ||
      !Compares(ties->operands[1], Direction::kLt, given[1], given[3]))
    return std::nullopt;
  if (Compares(wins->operands[0], Direction::kGt, given[0], given[2])) return kMaximum;
  return Compares(wins->operands[0], Direction::kLt, given[0], given[2]) ? std::optional(kMinimum)
                                                                         : std::nullopt;
}

// The index that an argmax or an argmin gives, without a reduction of pairs. Null for any other op.
Value* IndexOfExtreme(Builder& builder, const Op& op, const Reducer& reducer) {
  constexpr int64_t kLeastLength = 16;
  const Dims& along = op.Ints(Attr::kDimensions);
  const std::optional<OpKind> extreme = ExtremeSought(op.regions[0]);
  const Op* iota = DefinedBy(reducer.inputs().back(), OpKind::kIota);
  if (!extreme || iota == nullptr || along != Dims{iota->Int(Attr::kIotaDimension)}) return nullptr;
  const Term x(builder, reducer.inputs()[0]);
  if (const int64_t length = x->dims()[along[0]]; length < kLeastLength) {
    // A few long slices are compared in turn, in one loop.
    if (RowMajorStrides(x->dims())[along[0]] < kLeastLength) return nullptr;
    Term best(builder, builder.SliceAlong(x, along[0], 0, 1));
    Term index(builder, builder.Full(best->type.With(iota->result()->element()), 0));
    for (int64_t i = 1; i < length; ++i) {
      const Term next(builder, builder.SliceAlong(x, along[0], i, 1));
      const Term stays =
          (extreme == OpKind::kMaximum ? best >= next : best <= next) | best.Differs(best);
      best = Where(stays, best, next);
      index = Where(stays, index, index.Like(i));
    }
    const Dims& dims = op.result()->dims();
    return reducer.Finish({builder.Reshape(best, dims), builder.Reshape(index, dims)})[1];
  }
  Value* best = builder.Reduce(*extreme, x, along);
  const Term is_best =
      x.Equals(builder.Broadcast(best, x->dims(), Complement(x->rank(), along))) | x.Differs(x);
  Value* none =
      builder.Broadcast(builder.Identity(OpKind::kMinimum, iota->result()->element()), x->dims());
  return reducer.Finish(
      {best,
       builder.Reduce(OpKind::kMinimum, builder.Select(is_best, iota->result(), none), along)})[1];
}

}  // namespace

Reducer::Reducer(Builder& builder, const Op& op)
    : builder_(builder), op_(op), plain_(PlainCombiner(op.regions[0])) {
  const size_t count = op.results.size();
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const ElementType element = op.results[i % count]->element();
    Value* value = builder.Convert(op.operands[i], element);
    (i < count ? inputs_ : initial_)
        .push_back(plain_ ? builder.Convert(value, ElementOf(LaneOf(element))) : value);
  }
  if (!AddsComplexNumbers(op.regions[0])) return;
  plain_ = OpKind::kAdd;
  for (Values* values : {&inputs_, &initial_}) {
    *values = {builder.Unary(OpKind::kReal, values->front()),
               builder.Unary(OpKind::kImag, values->front())};
  }
}

bool Reducer::StartsFromIdentity() const {
  const Literal* given = plain_ ? SplatOf(op_.operands.back()) : nullptr;
  return given != nullptr &&
         *given == *SplatOf(builder_.Identity(*plain_, op_.result()->element()));
}

Values Reducer::Combine(const Values& a, const Values& b) const {
  Values both = a;
  if (plain_) {
    for (size_t i = 0; i < a.size(); ++i) both[i] = builder_.Binary(*plain_, a[i], b[i]);
    return both;
  }
  both.insert(both.end(), b.begin(), b.end());
  return ApplyToArrays(builder_, op_.regions[0], both);
}

Values Reducer::AlongMiddle(Values arrays, int64_t outer, int64_t length, int64_t inner) const {
  if (length == 1) return arrays;
  if (plain_) {
    const Attributes attrs = {
        {Attr::kDimensions, Dims{outer, length, inner}},
        {Attr::kScalarOp, InfoOf(*plain_).scalar_op.value_or(ScalarOp::kAdd)}};
    return Each(arrays, [&](Value* x) {
      return builder_.CreateOne(OpKind::kFold, {x}, attrs, {{x->element(), {outer, inner}}});
    });
  }
  // Neighbours are joined until one is left, since a body need not commute: of two NaNs, argmax
  // keeps the left. Short rows are turned first, so that loops run along the long side.
  const bool turned = length * inner < 64;
  arrays = Each(arrays, [&](Value* x) {
    return builder_.Transpose(builder_.Reshape(x, {outer, length, inner}),
                              turned ? Dims{1, 0, 2} : Dims{0, 1, 2});
  });
  const auto part = [&](int64_t start, int64_t count) {
    return Each(arrays,
                [&](Value* x) { return builder_.SliceAlong(x, turned ? 0 : 1, start, count, 2); });
  };
  Values odd_ones;
  for (; length > 1; length /= 2) {
    if (length % 2 != 0)
      odd_ones = odd_ones.empty() ? part(length - 1, 1) : Combine(part(length - 1, 1), odd_ones);
    arrays = Combine(part(0, length / 2), part(1, length / 2));
  }
  return odd_ones.empty() ? arrays : Combine(arrays, odd_ones);
}

Values Reducer::Along(Values arrays, const Dims& dimensions) const {
  // Neighbouring dimensions go together: the largest run first, or the last if the order matters.
  Dims dims = arrays[0]->dims();
  const Dims kept = Pick(dims, Complement(std::ssize(dims), dimensions));
  const auto size = [&](int64_t first, int64_t end) {
    return Product(std::span(dims).subspan(first, end - first));
  };
  while (true) {
    int64_t best_first = 0;
    int64_t best_end = 0;
    for (int64_t first = 0, end = 0; first < std::ssize(dims); first = ++end) {
      while (end < std::ssize(dims) && (dims[end] == 1 || Contains(dimensions, end))) ++end;
      if (size(first, end) > (plain_ ? size(best_first, best_end) : 1))
        best_first = first, best_end = end;
    }
    if (best_first == best_end) break;
    arrays = AlongMiddle(arrays, size(0, best_first), size(best_first, best_end),
                         size(best_end, std::ssize(dims)));
    std::fill(dims.begin() + best_first, dims.begin() + best_end, 1);
  }
  return Each(arrays, [&](Value* x) { return builder_.Reshape(x, kept); });
}

Values Reducer::Finish(const Values& arrays) const {
  Values results = arrays;
  if (arrays.empty() || !StartsFromIdentity()) {
    const Values initial =
        Each(initial_, [&](Value* x) { return builder_.Broadcast(x, op_.result()->dims()); });
    results = arrays.empty() ? initial : Combine(initial, arrays);
  }
  if (results.size() > op_.results.size())
    return {builder_.Binary(OpKind::kComplex, results[0], results[1])};
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = builder_.Convert(results[i], op_.results[i]->element());
  return results;
}

std::optional<Values> Reduce(Builder& builder, Op& op) {
  const Reducer reducer(builder, op);
  if (op.operands[0]->type.count() == 0) return reducer.Finish({});
  Values results = reducer.Finish(reducer.Along(reducer.inputs(), op.Ints(Attr::kDimensions)));
  if (Value* index = IndexOfExtreme(builder, op, reducer)) results[1] = index;
  return results;
}

}  // namespace softtpu::expand
