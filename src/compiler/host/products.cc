#include "compiler/host/products.h"

#include <algorithm>

#include "compiler/passes/precision.h"
#include "ir/term.h"

namespace softtpu::expand {
namespace {

using enum ElementType;

bool IsExactInBf16(ElementType type) { return type == kBF16 || BitsOf(type) <= 8; }

Term Repeat(Builder& builder, const Op& op, Value* a, Value* b, ElementType result,
            Precision precision) {
  Attributes attrs = op.attrs;
  attrs.Set(Attr::kPrecisionConfig, Dims(2, static_cast<int64_t>(precision)));
  return {builder, builder.CreateOne(op.kind, {a, b}, std::move(attrs), {{result, {}}})};
}

Value* ComplexProduct(Builder& builder, const Op& op) {
  const auto product = [&](OpKind left, OpKind right) {
    const auto part = [&](int side, OpKind which) {
      return builder.Unary(which, builder.Convert(op.operands[side], kC64));
    };
    return Repeat(builder, op, part(0, left), part(1, right), kF32, PrecisionOf(op));
  };
  const Term real = product(OpKind::kReal, OpKind::kReal) - product(OpKind::kImag, OpKind::kImag);
  const Term imaginary =
      product(OpKind::kReal, OpKind::kImag) + product(OpKind::kImag, OpKind::kReal);
  return real.Apply(OpKind::kComplex, imaginary).As(op.result()->element());
}

// Each operand is a bfloat16 plus a remainder, and the product of the remainders is dropped.
Value* ThreePasses(Builder& builder, const Op& op) {
  struct Parts {
    Term whole;
    Term finite;  // Keeps infinity times a remainder of 0 out of the small terms.
    Term remainder;
  };
  const auto split = [&](Value* operand) {
    const Term x = Term(builder, operand).As(kF32);
    const Term high = x.As(kBF16);
    const Term is_finite = high.Apply(OpKind::kIsFinite);
    return Parts{high, Where(is_finite, high, 0), Where(is_finite, x - high.As(kF32), 0).As(kBF16)};
  };
  const Parts a = split(op.operands[0]);
  const Parts b = split(op.operands[1]);
  const auto pass = [&](Value* left, Value* right) {
    return Repeat(builder, op, left, right, kF32, Precision::kDefault);
  };
  const Term first = pass(a.remainder, b.finite);
  const Term second = pass(a.finite, b.remainder);
  return first + second + pass(a.whole, b.whole);
}

bool FitsInHalves(const Value* x) {
  return BitsOf(x->element()) <= (IsSigned(x->element()) ? 16 : 8);
}

}  // namespace

ElementType SumType(const Op& op) {
  bool is_float = false;
  bool is_wide = false;
  for (const Value* value : {op.operands[0], op.operands[1], op.result()}) {
    is_float |= IsFloat(value->element());
    is_wide |= BitsOf(value->element()) == 64;
  }
  if (is_float) return is_wide ? kF64 : kF32;
  return is_wide ? kS64 : kS32;
}

MatrixProduct::Side SideOf(const DotSide& roles, const std::vector<Axes>& by_dimension) {
  return {JoinDimensions(by_dimension, roles.batch), JoinDimensions(by_dimension, roles.free),
          JoinDimensions(by_dimension, roles.contracted), BytesOf(roles.value->element())};
}

MatrixProduct DenseProduct(const Op& dot) {
  const auto side = [&](int index) {
    const Type& type = dot.operands[index]->type;
    return SideOf(DotSide(dot, index), SplitByDimension({{type.count(), 1}}, type.dims).value());
  };
  const ElementType sum = dot.result()->element();
  Arithmetic arithmetic = dot.operands[0]->element() == kS32 ? Arithmetic::kS32 : Arithmetic::kS16;
  if (sum == kF32)
    arithmetic = PrecisionOf(dot) == Precision::kDefault ? Arithmetic::kBf16 : Arithmetic::kF32;
  return {BitsOf(sum) == 64 ? Arithmetic::kWide : arithmetic, side(0), side(1)};
}

Value* SimplifyProduct(Builder& builder, const Op& op) {
  const Type& type = op.result()->type;
  Values operands = op.operands;
  if (operands[0]->type.count() == 0 || operands[1]->type.count() == 0)
    return builder.Full(type, 0);
  if (IsComplex(type.element) || IsComplex(operands[0]->element()) ||
      IsComplex(operands[1]->element())) {
    return ComplexProduct(builder, op);
  }
  const ElementType sum = SumType(op);
  const bool takes_halves = sum == kS32 && std::ranges::all_of(operands, FitsInHalves);
  Precision precision = PrecisionOf(op);
  for (Value*& operand : operands) {
    const Op* widening = DefinedBy(operand, OpKind::kConvert);
    const ElementType source = widening != nullptr ? widening->operands[0]->element() : kToken;
    const bool reads_bytes = sum == kF32 && op.kind == OpKind::kDot;
    if ((sum == kF32 && operand->element() == kF32 && source == kBF16) ||
        (reads_bytes && source == kS8 &&
         (operand->element() == kBF16 || operand->element() == kF32)))
      operand = widening->operands[0];
    if ((reads_bytes || takes_halves) && operand->element() == kS8) continue;
    const ElementType read_as = sum == kF32 && IsExactInBf16(operand->element()) ? kBF16 : sum;
    operand = builder.Convert(operand, takes_halves ? kS16 : read_as);
  }
  if (sum != kF32 || (operands[0]->element() != kF32 && operands[1]->element() != kF32))
    precision = Precision::kDefault;
  if (operands != op.operands || sum != type.element || precision != PrecisionOf(op)) {
    return Repeat(builder, op, operands[0], operands[1], sum, precision).As(type.element);
  }
  return precision == Precision::kHigh ? ThreePasses(builder, op) : nullptr;
}

}  // namespace softtpu::expand
