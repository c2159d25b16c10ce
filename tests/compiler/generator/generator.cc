#include "tests/compiler/generator/generator.h"

#include <cmath>

#include "reference/families.h"

namespace softtpu::testing {

using enum ElementType;
using enum OpKind;

ElementType Generator::AnyElement() {
  if (OneIn(2)) return Choose({kF32, kF32, kS32, kBF16});
  return Choose({kPred, kS4, kU2, kS8, kU8, kS16, kU16, kU32, kS64, kU64, kF16, kF64, kF8E5M2});
}

Dims Generator::AnyDims() {
  if (style_ == Style::kBatchOfShortRows) return Concat({33}, Dims(Between(1, 2), Between(2, 5)));
  if (style_ == Style::kLongRows) return {Between(1, 3), Between(16, 24), Between(64, 130)};
  Dims dims(Between(0, 4));
  do {
    for (int64_t& size : dims) size = OneIn(60) ? 0 : Between(1, OneIn(3) ? 3 : largest_size_);
    if (!dims.empty() && OneIn(8)) dims[Between(0, std::ssize(dims) - 1)] *= Choose({16, 64});
  } while (Product(dims) > kMostElements);
  return dims;
}

Dims Generator::Permutation(int64_t rank) {
  Dims order = Sequence(0, rank);
  for (int64_t i = 1; i < rank; ++i) std::swap(order[i], order[Between(0, i)]);
  return order;
}

Dims Generator::SomeOf(int64_t rank) {
  Dims some;
  for (int64_t i = 0; i < rank; ++i) {
    if (OneIn(2)) some.push_back(i);
  }
  return some;
}

Literal Generator::AnyLiteral(const Type& type) {
  reference::Tensor tensor(type);
  for (reference::Element& element : tensor.elements) {
    const double number = OneIn(40)
                              ? Choose<double>({0.0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 1e30})
                              : static_cast<double>(Between(-9999, 9999)) / 97;
    const int64_t integer = OneIn(4) ? static_cast<int64_t>(random_()) : Between(-9, 40);
    element = reference::RoundTo(type.element,
                                 {number, 0, type.element == kPred ? integer & 1 : integer});
  }
  return tensor.ToLiteral();
}

std::vector<Literal> Generator::Arguments() {
  std::vector<Literal> arguments;
  const Dims shared = AnyDims();
  for (int64_t left = Between(1, 4); left > 0; --left)
    arguments.push_back(AnyLiteral({AnyElement(), OneIn(2) ? shared : AnyDims()}));
  return arguments;
}

Value* Generator::AnyValue() {
  const int64_t count = std::ssize(values_);
  return values_[Between(OneIn(3) ? 0 : std::max<int64_t>(0, count - 3), count - 1)];
}

Term Generator::ValueOf(const Type& type) {
  Builder& builder = *builder_;
  Value* x = AnyValue();
  for (int tries = 0; tries < 3 && x->dims() != type.dims; ++tries) x = AnyValue();
  if (x->dims() != type.dims || OneIn(6)) {
    const Dims kept = OneIn(2) ? Sequence(0, type.rank()) : SomeOf(type.rank());
    const Type part = {type.element, Pick(type.dims, kept)};
    if (x->type.count() >= part.count() && !OneIn(5)) {
      x = builder.SliceAlong(builder.Reshape(x, {x->type.count()}), 0,
                             Between(0, x->type.count() - part.count()), part.count());
      x = builder.Reshape(x, part.dims);
    } else {
      x = part.rank() > 0 && OneIn(4) ? builder.Iota(part.With(kS32), Between(0, part.rank() - 1))
                                      : builder.Constant(AnyLiteral(part));
    }
    x = builder.Broadcast(x, type.dims, kept);
  }
  return {builder, builder.Convert(x, type.element)};
}

Term Generator::Small(Value* x, ElementType element, int64_t limit) {
  return (Term(*builder_, x).As(kS32) % limit).As(element);
}

Value* Generator::Index(const Dims& dims, int64_t limit) {
  return Small(ValueOf({kS32, dims}), kS32, limit + 2)
      .Max(-1)
      .As(Choose({kS32, kS32, kS64, kU32, kS16, kU64}));
}

Values Generator::Elementwise() {
  const Term x(*builder_, AnyValue());
  const Term y = ValueOf(x->type);
  const ElementType element = x->element();
  switch (Between(0, 7)) {
    case 0: return {x.As(AnyElement())};
    case 1: return {x.Compare(static_cast<Direction>(Between(0, 5)), y)};
    case 2: return {builder_->Select(ValueOf({kPred, OneIn(4) ? Dims() : x->dims()}), x, y)};
    case 3:
      if (OneIn(2)) return builder_->Create(kClamp, {y, x, ValueOf(x->type)});
      if (element == kPred || IsFloat(element)) return builder_->Create(kBarrier, {x, y});
      return {x.BitsAs(IntegerType(BitsOf(element), !IsSigned(element)))};
    case 4:
      if (element == kPred) return {~x};
      if (IsFloat(element))
        return {x.Apply(Choose({kNegate, kAbs, kSign, kFloor, kCeil, kRoundNearestEven,
                                kRoundNearestAfz, kSqrt, kIsFinite}))};
      return {x.Apply(Choose({kNegate, kAbs, kSign, kNot, kPopcount, kCountLeadingZeros}))};
    case 5:
      if (IsInteger(element))
        return {x.Apply(
            Choose({kAnd, kOr, kXor, kShiftLeft, kShiftRightLogical, kShiftRightArithmetic}), y)};
      [[fallthrough]];
    default:
      if (element == kPred)
        return {x.Apply(Choose({kAnd, kOr, kXor, kAdd, kMultiply, kMaximum}), y)};
      return {x.Apply(
          Choose({kAdd, kAdd, kSubtract, kMultiply, kDivide, kRemainder, kMaximum, kMinimum}), y)};
  }
}

Values Generator::Loop() {
  Values initial = {builder_->FullInteger({kS32, {}}, 0)};
  for (int64_t left = Between(1, 3); left > 0; --left) initial.push_back(AnyValue());
  const Region condition = builder_->BuildRegion(TypesOf(initial), [&](const Values& state) {
    return Values{Term(*builder_, state[0]) < Between(0, 3)};
  });
  const Region body = builder_->BuildRegion(TypesOf(initial), [&](const Values& state) {
    const Values outer = values_;
    values_.insert(values_.end(), state.begin(), state.end());
    Grow(Between(0, 5));
    Values next = {Term(*builder_, state[0]) + 1};
    for (size_t i = 1; i < state.size(); ++i)
      next.push_back(OneIn(5) ? state[i] : ValueOf(state[i]->type));
    values_ = outer;
    return next;
  });
  return builder_->Create(kWhile, initial, {}, {}, {condition, body});
}

Values Generator::Branch() {
  const std::vector<Type> types = {AnyValue()->type, AnyValue()->type};
  Value* index = Small(ValueOf({kS32, {}}), kS32, 3);
  std::vector<Region> branches(Between(1, 3));
  for (Region& branch : branches) {
    branch = builder_->BuildRegion({}, [&](const Values& /*arguments*/) {
      const Values outer = values_;
      Grow(Between(0, 3));
      Values results = {ValueOf(types[0]), ValueOf(types[1])};
      values_ = outer;
      return results;
    });
  }
  return builder_->Create(kCase, {index}, {}, types, branches);
}

void Generator::Grow(int64_t ops) {
  using G = Generator;
  ++depth_;
  for (; ops > 0; --ops) {
    auto family = Choose({&G::Elementwise, &G::Elementwise, &G::Movement});
    if (OneIn(3))
      family = Choose({&G::Reduce, &G::Reduce, &G::Window, &G::Sort, &G::Dot, &G::Convolution,
                       &G::GatherOrScatter, &G::GatherOrScatter});
    if (depth_ < 3 && OneIn(12)) family = Choose({&G::Loop, &G::Branch});
    if (OneIn(style_ == Style::kAny ? 30 : 3)) family = &G::Shifts;
    if (depth_ == 1 && style_ == Style::kBatchOfShortRows && OneIn(3)) family = &G::Loop;
    if (depth_ < 3 && OneIn(40)) family = &G::Accumulate;
    for (Value* value : (this->*family)()) {
      if (value->type.count() <= 2 * kMostElements) values_.push_back(value);
    }
  }
  --depth_;
}

Values Generator::Function(Builder& builder, const Values& arguments) {
  builder_ = &builder;
  values_ = arguments;
  Grow(Between(2, 16));
  Values results = {values_.back()};
  for (Value* value : values_) {
    if (OneIn(3)) results.push_back(value);
  }
  return results;
}

}  // namespace softtpu::testing
