// Brings transforms and factorisations to the one orientation that each kernel has. An op that is
// ready for its kernel is marked by a `dimension` attribute, which for an FFT is the one it runs
// along.

#include "compiler/host/expand.h"
#include "compiler/passes/custom_calls.h"
#include "ir/term.h"

namespace softtpu::expand {
namespace {

using enum OpKind;

bool IsReady(const Op& op) { return op.attrs.Has(Attr::kDimension); }

Values Ready(Builder& builder, const Op& op, const Values& operands, std::vector<Type> results = {},
             Attributes attrs = {}) {
  attrs.Set(Attr::kDimension, 0);
  for (const Attr kept : {Attr::kCallTargetName, Attr::kBackendConfig})
    attrs.Set(kept, op.attrs[kept]);
  return builder.Create(op.kind, operands, std::move(attrs), std::move(results));
}

// Narrow floats are factored as f32.
ElementType WorkingType(ElementType element) {
  return IsFloat(element) ? ElementOf(LaneOf(element)) : element;
}
Value* Widened(Builder& builder, Value* x) { return builder.Convert(x, WorkingType(x->element())); }

Value* Transposed(Builder& builder, Value* x, bool wanted = true) {
  return wanted ? builder.Transpose(
                      x, Concat(Sequence(0, x->rank() - 2), {x->rank() - 1, x->rank() - 2}))
                : x;
}

Value* Conjugated(Builder& builder, Value* x) {
  const Term z(builder, x);
  return IsComplex(x->element()) ? z.Apply(kReal).Apply(kComplex, -z.Apply(kImag)) : z;
}

// The Hermitian matrix that one triangle describes.
Value* Hermitian(Builder& builder, Value* a, bool lower) {
  const Type indices = a->type.With(ElementType::kS32);
  const Term row(builder, builder.Iota(indices, a->rank() - 2));
  Value* column = builder.Iota(indices, a->rank() - 1);
  return builder.Select(lower ? row >= column : row <= column, a,
                        Conjugated(builder, Transposed(builder, a)));
}

Value* Transform(Builder& builder, Value* x, int64_t dimension, bool inverse) {
  if (x->dims()[dimension] == 1) return x;
  // JAX moves the axis to the end, but the kernel runs along any.
  if (const Op* moved = DefinedBy(x, kTranspose)) {
    const Dims& order = moved->Ints(Attr::kPermutation);
    return builder.Transpose(Transform(builder, moved->operands[0], order[dimension], inverse),
                             order);
  }
  return builder.CreateOne(kFft, {x},
                           {{Attr::kDimension, dimension},
                            {Attr::kFftLength, Dims{x->dims().back()}},
                            {Attr::kFftType, inverse ? FftType::kIfft : FftType::kFft}});
}

}  // namespace

std::optional<Values> Fft(Builder& builder, Op& op) {
  if (IsReady(op)) return std::nullopt;
  const Type& type = op.result()->type;
  if (op.operands[0]->type.count() == 0) return Values{builder.Full(type, 0)};
  const auto kind = static_cast<FftType>(op.Int(Attr::kFftType));
  const bool inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  const int64_t last = type.rank() - 1;
  const int64_t length = op.Ints(Attr::kFftLength).back();
  const auto transform_real = [&](Value* x) {
    return builder.CreateOne(
        kFft, {x},
        {{Attr::kDimension, last}, {Attr::kFftLength, Dims{length}}, {Attr::kFftType, kind}});
  };
  Value* x = op.operands[0];
  if (kind == FftType::kRfft && length % 2 == 0) {
    x = transform_real(builder.Convert(x, ElementType::kF32));
  } else {
    x = builder.Convert(x, ElementType::kC64);
    if (kind != FftType::kIrfft)
      x = builder.SliceAlong(Transform(builder, x, last, inverse), last, 0, type.dims[last]);
  }
  for (int64_t dimension = type.rank() - std::ssize(op.Ints(Attr::kFftLength)); dimension < last;
       ++dimension) {
    x = Transform(builder, x, dimension, inverse);
  }
  if (kind != FftType::kIrfft) return Values{x};
  if (length % 2 == 0) return Values{transform_real(x)};
  Value* mirror =
      builder.Reverse(builder.SliceAlong(x, last, 1, type.dims[last] - x->dims()[last]), {last});
  return Values{builder.Unary(
      kReal,
      Transform(builder, builder.Concatenate({x, Conjugated(builder, mirror)}, last), last, true))};
}

// A = L L^H is A^T = U^H U for U = L^T.
std::optional<Values> Cholesky(Builder& builder, Op& op) {
  if (IsReady(op)) return std::nullopt;
  const bool lower = op.Int(Attr::kLower) != 0;
  Value* upper =
      Ready(builder, op, {Transposed(builder, Widened(builder, op.operands[0]), lower)})[0];
  return Values{builder.Convert(Transposed(builder, upper, lower), op.result()->element())};
}

// X A = B is A^T X^T = B^T.
std::optional<Values> TriangularSolve(Builder& builder, Op& op) {
  if (IsReady(op)) return std::nullopt;
  const auto kind = static_cast<TransposeKind>(op.Int(Attr::kTransposeA));
  const bool right_side = op.Int(Attr::kLeftSide) == 0;
  const bool transposed = (kind != TransposeKind::kNone) != right_side;
  Value* a = Transposed(builder, Widened(builder, op.operands[0]), transposed);
  Value* x = Ready(builder, op,
                   {kind == TransposeKind::kAdjoint ? Conjugated(builder, a) : a,
                    Transposed(builder, Widened(builder, op.operands[1]), right_side)},
                   {},
                   {{Attr::kLeftSide, true},
                    {Attr::kLower, (op.Int(Attr::kLower) != 0) != transposed},
                    {Attr::kUnitDiagonal, op.Int(Attr::kUnitDiagonal)}})[0];
  return Values{builder.Convert(Transposed(builder, x, right_side), op.result()->element())};
}

std::optional<Values> Factorisation(Builder& builder, Op& op) {
  if (IsReady(op)) return std::nullopt;
  Values operands;
  for (Value* operand : op.operands) operands.push_back(Widened(builder, operand));
  std::vector<Type> types = TypesOf(op.results);
  for (Type& type : types) type.element = WorkingType(type.element);
  if (op.kind == kEigh) {
    operands[0] = Hermitian(builder, operands[0], ReadEighOptions(op).lower);
  } else if (op.kind != kLu) {
    operands[0] = Transposed(builder, operands[0]);
    types[0] = operands[0]->type;
  } else if (types[0].count() == 0) {
    return Values{op.operands[0], builder.Full(types[1], 0),
                  builder.Iota(types[2], types[2].rank() - 1)};
  }
  Values results = Ready(builder, op, operands, types);
  results[0] = Transposed(builder, results[0], op.kind != kLu);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = builder.Convert(results[i], op.results[i]->element());
  return results;
}

}  // namespace softtpu::expand
