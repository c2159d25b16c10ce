#include "compiler/host/expand.h"

#include <algorithm>
#include <limits>

#include "compiler/host/scalar_region.h"
#include "compiler/passes/elementwise.h"
#include "ir/collective.h"
#include "plan/plan.h"

namespace softtpu {
namespace {

using enum OpKind;

// What nothing has written must not look like a result: NaN, or an integer's highest bit.
Value* Poison(Builder& builder, const Type& type) {
  if (type.element == ElementType::kPred) return builder.FullInteger(type, 1);
  if (!IsInteger(type.element)) return builder.Full(type, std::numeric_limits<double>::quiet_NaN());
  return builder.FullInteger(type, static_cast<int64_t>(uint64_t{1} << (BitsOf(type.element) - 1)));
}

bool ComputesNothing(const Op& op) {
  return op.kind != kBroadcast &&
         std::ranges::all_of(op.results,
                             [](const Value* result) { return result->type.count() == 0; }) &&
         !HasEffects(op);
}

// One transfer for each array.
Values ExpandFeed(Builder& builder, const Op& op) {
  const Attributes channel = {{Attr::kChannelId, plan::kFeedChannel},
                              {Attr::kIsHostTransfer, true}};
  Value* token = op.operands.back();
  Values results;
  for (size_t i = 0; op.kind == kOutfeed && i + 1 < op.operands.size(); ++i)
    token = builder.CreateOne(kSend, {op.operands[i], token}, channel);
  for (size_t i = 0; i + 1 < op.results.size(); ++i) {
    const Values received =
        builder.Create(kRecv, {token}, channel, {op.results[i]->type, token->type});
    results.push_back(received[0]);
    token = received[1];
  }
  results.push_back(token);
  return results;
}

std::optional<Values> ExpandOp(Builder& builder, Op& op) {
  if (ComputesNothing(op)) {
    Values empty;
    for (const Value* result : op.results) empty.push_back(builder.Full(result->type, 0));
    return empty;
  }
  switch (op.kind) {
    case kConvolution: return expand::Convolution(builder, op);
    case kReduce: return expand::Reduce(builder, op);
    case kReduceWindow: return expand::ReduceWindow(builder, op);
    case kSelectAndScatter: return expand::SelectAndScatter(builder, op);
    case kGather: return expand::Gather(builder, op);
    case kScatter: return expand::Scatter(builder, op);
    case kAllReduce: return expand::AllReduce(builder, op);
    case kAllGather: return expand::AllGather(builder, op);
    case kReduceScatter: return expand::ReduceScatter(builder, op);
    case kAllToAll: return expand::AllToAll(builder, op);
    case kPartitionId:
    case kReplicaId: return expand::DeviceNumber(builder, op);
    case kDynamicSlice:
      if (auto known = expand::TableLookup(builder, op)) return known;
      [[fallthrough]];
    case kDynamicUpdateSlice: return expand::DynamicIndices(builder, op);
    case kPad: return expand::Pad(builder, op);
    case kConcatenate: return expand::Concatenate(builder, op);
    case kSlice: return expand::Slice(builder, op);
    case kBitcast: return expand::Bitcast(builder, op);
    case kSort: return expand::Sort(builder, op);
    case kRngBitGenerator: return expand::RngBitGenerator(builder, op);
    case kRng: return expand::Rng(builder, op);
    case kFft: return expand::Fft(builder, op);
    case kCholesky: return expand::Cholesky(builder, op);
    case kTriangularSolve: return expand::TriangularSolve(builder, op);
    case kBatchNormInference:
    case kBatchNormTraining:
    case kBatchNormGrad: return expand::BatchNorm(builder, op);
    case kQr:
    case kHouseholderProduct:
    case kEigh:
    case kLu: return expand::Factorisation(builder, op);
    case kTopK: return expand::TopK(builder, op);
    case kApproxTopK: return expand::ApproxTopK(builder, op);
    case kRaggedDot: return expand::RaggedDot(builder, op);
    case kRaggedAllToAll: return expand::RaggedAllToAll(builder, op);
    // A reshape fuses with its operand.
    case kBroadcast:
      if (op.operands[0]->rank() == 0 ||
          op.operands[0]->type.count() != op.result()->type.count() ||
          !std::ranges::is_sorted(op.Ints(Attr::kBroadcastDimensions)))
        return std::nullopt;
      return Values{builder.Reshape(op.operands[0], op.result()->dims())};
    case kSink: return Values{};
    case kAllocate: return Values{Poison(builder, op.result()->type)};
    case kAnnotation:
    case kLayoutConstraint:
    case kMoveToMemory:
    case kAssumeMultiple: return op.operands;
    case kInfeed:
    case kOutfeed: return ExpandFeed(builder, op);
    case kMap: return ApplyToArrays(builder, op.regions[0], op.operands);
    case kGetDimensionSize:
      return Values{
          builder.FullInteger(op.result()->type, op.operands[0]->dims()[op.Int(Attr::kDimension)])};
    case kIota: {
      const Type& type = op.result()->type;
      const int64_t dimension = op.Int(Attr::kIotaDimension);
      if (type.element == ElementType::kS32 || type.element == ElementType::kS64)
        return std::nullopt;
      const Type counter = type.With(expand::OffsetType({type.element, {type.dims[dimension]}}));
      return Values{builder.Convert(builder.Iota(counter, dimension), type.element)};
    }
    default:
      return IsElementwise(op) && !RunsInLanes(op) ? expand::ComplexElementwise(builder, op)
                                                   : std::nullopt;
  }
}

}  // namespace

void ExpandForHost(Module& module) {
  std::unordered_map<const Value*, int> fusible_in;  // a scope
  Rewrite(module, [&](Builder& builder, Op& op) {
    const auto is_fusible = [&](const Value* value) {
      const auto found = fusible_in.find(value);
      return found != fusible_in.end() && found->second == builder.scope();
    };
    if (RunsInLanes(op) || op.kind == kView || op.kind == kBroadcast || op.kind == kTranspose ||
        (op.kind == kReshape && is_fusible(op.operands[0])))
      fusible_in[op.result()] = builder.scope();
    return op.kind == kDot && !ComputesNothing(op) ? expand::Dot(builder, op, is_fusible)
                                                   : ExpandOp(builder, op);
  });
}

Value* expand::View(Builder& builder, Value* x, const Dims& sizes, const Dims& strides,
                    int64_t offset) {
  return builder.CreateOne(kView, {x}, {{Attr::kOffset, offset}, {Attr::kStrides, strides}},
                           {{x->element(), sizes}});
}

ElementType expand::OffsetType(const Type& array) {
  return array.count() <= std::numeric_limits<int32_t>::max() ? ElementType::kS32
                                                              : ElementType::kS64;
}

}  // namespace softtpu
