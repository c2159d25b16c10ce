// Ops that move elements, or say where they already are.

#include "compiler/host/lowering.h"

namespace softtpu {
using plan::Slot;

void Lowering::LowerSource(const Op& op) {
  const Type& type = op.result()->type;
  if (op.kind == OpKind::kBarrier) {
    for (size_t i = 0; i < op.results.size(); ++i)
      fuser_.Define(op.results[i], fuser_.ViewOf(op.operands[i]));
  } else if (op.kind == OpKind::kBitcast) {
    DefineAll(op.results, {fuser_.SlotOf(op.operands[0])});
  } else if (op.kind == OpKind::kAfterAll) {
    fuser_.Define(op.result(), View::Constant(0, type));
  } else if (op.kind == OpKind::kIota) {
    Dims strides(type.rank());
    strides[op.Int(Attr::kIotaDimension)] = 1;
    fuser_.Define(op.result(), {View::Source::kIndex, {}, MakeAxes(type.dims, strides)});
  } else if (const Literal& value = op.attrs[Attr::kValue].AsLiteral(); type.count() == 1) {
    fuser_.Define(op.result(), View::Constant(value.Bits(), type));
  } else {
    DefineAll(op.results, {writer_.NewConstant(value)});
  }
}

// A start index that cannot move its window needs no slot.
std::vector<plan::DynamicOffset> Lowering::StartsOf(const Op& op, const Dims& sizes) {
  std::vector<plan::DynamicOffset> starts(sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Value* index = op.operands[op.operands.size() - sizes.size() + i];
    if (sizes[i] != op.operands[0]->dims()[i])
      starts[i] = {fuser_.SlotOf(index), index->element() == ElementType::kS64};
  }
  return starts;
}

void Lowering::LowerView(const Op& op) {
  const Value* operand = op.operands[0];
  if (const Pieces* pieces = fuser_.PiecesOf(operand);
      pieces != nullptr && op.kind == OpKind::kSlice)
    return fuser_.DefinePieces(op.result(), Crop(*pieces, MaskOfSlice(op)));
  const auto starts = StartsOf(op, op.kind == OpKind::kDynamicSlice ? op.result()->dims() : Dims());
  std::optional<View> view = ApplyToView(op, fuser_.ViewOf(operand), starts);
  if (!view) view = ApplyToView(op, View::Dense(fuser_.SlotOf(operand), operand->type), starts);
  fuser_.Define(op.result(), view.value());
}

Slot Lowering::Claim(const Value* value, const Op& op, Fuser::Order order) {
  const Slot from = fuser_.SlotOf(value, order);
  fuser_.FinishReading(from);
  const Slot to = writer_.NewSlot(value->type);
  writer_.Append({plan::Claim{from, to}, {from}, {{to}}, &op},
                 static_cast<double>(value->type.count()));
  return to;
}

void Lowering::LowerUpdate(const Op& op) {
  const Type& type = op.result()->type;
  const Value* update = op.operands[1];
  const auto starts = StartsOf(op, update->dims());
  const View whole = writer_.KeptIn(Claim(op.operands[0], op, Fuser::Order::kAsKept), type);
  for (size_t i = 0; i < op.operands.size(); ++i) {
    if (i != 1) fuser_.Used(op.operands[i]);
  }
  fuser_.StoreInto(
      op.result(),
      {{update, Restrict(whole, type.dims, WholeMask(update->dims()), starts).value()}});
  fuser_.Define(op.result(), whole);
}

}  // namespace softtpu
