#include "compiler/counts/random_choices.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "compiler/dry/result_origins.h"

namespace softtpu {
namespace {

using enum OpKind;

// The scores are [tokens, candidates], and the picks [tokens, k] or [k, tokens].
std::optional<Choices> OfKernel(const Value* value) {
  const Values& operands = value->op->operands;
  const bool has_only_scores = std::ranges::all_of(operands, [&](const Value* operand) {
    return IsFloat(operand->element()) && operand->rank() == (operand == operands[0] ? 2 : 1);
  });
  if (!has_only_scores || value->rank() != 2) return std::nullopt;
  const Dims& scores = operands[0]->dims();
  for (const int64_t axis : {0, 1}) {
    if (value->dims()[1 - axis] == scores[0] && value->dims()[axis] < scores[1])
      return {{value->type, scores[1], axis}};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Choices> Choices::Of(const Value* value) {
  const Op* op = value->op;
  if (op == nullptr || op->operands.empty() || value->type.count() == 0 ||
      !IsInteger(value->element()) || !IsFloat(op->operands[0]->element()))
    return std::nullopt;
  if (op->kind == kKernelCall) return OfKernel(value);
  const int64_t candidates = LengthPickedFrom(value);
  if (candidates == 0) return std::nullopt;
  switch (op->kind) {
    case kReduce: return {{value->type, candidates, std::nullopt}};
    case kTopK: return {{value->type, candidates, value->rank() - 1}};
    case kSort: return {{value->type, candidates, op->Int(Attr::kDimension)}};
    case kApproxTopK:
      return {{value->type, candidates, op->attrs[Attr::kBackendConfig]["reduction_dim"].Int()}};
    default: return std::nullopt;
  }
}

Literal Choices::Draw(int64_t used, uint64_t seed) const {
  used = std::clamp<int64_t>(used, 1, candidates);
  Dims pool = Sequence(0, candidates);
  std::ranges::stable_partition(pool, [&](int64_t i) { return i * used % candidates < used; });
  const int64_t picks = axis ? type.dims[*axis] : 1;
  const int64_t stride = axis ? std::reduce(type.dims.begin() + *axis + 1, type.dims.end(),
                                            int64_t{1}, std::multiplies())
                              : 1;
  std::mt19937_64 random(seed);
  Dims positions(type.count());
  for (int64_t row = 0; row < type.count() / picks; ++row) {
    for (int64_t i = 0; i < picks; ++i) {
      if (i < used) std::swap(pool[i], pool[i + random() % (used - i)]);
      positions[(row / stride * picks + i) * stride + row % stride] = pool[i % candidates];
    }
  }
  return Literal::FromIntegers(type, positions);
}

}  // namespace softtpu
