// How the fuser takes pads and concatenations: as masked views, or by putting them together.

#include <algorithm>

#include "compiler/host/fuser.h"
#include "compiler/host/loop_writer.h"

namespace softtpu {
namespace {

constexpr size_t kMostPieces = 16;
// Loops over smaller cells, or shorter rows, would spend their time on starting.
constexpr int64_t kLeastCell = 256;
constexpr int64_t kShortestRow = 32;
// Of a pad with shorter rows, it is quicker to fill all than only the borders.
constexpr int64_t kShortestFilledBytes = 256;

bool HasOneStrideEach(const View& view, const Dims& sizes) {
  const auto by_dimension = SplitByDimension(view.axes, sizes);
  return by_dimension &&
         std::ranges::all_of(*by_dimension, [](const Axes& axes) { return axes.size() <= 1; });
}

// Whether a pad or a concatenation gains from being taken cell by cell.
bool HasLongRows(const Type& type, const std::vector<Mask>& masks, int64_t least = kShortestRow) {
  return type.count() >= 8 * kLeastCell && std::ranges::any_of(masks, [&](const Mask& mask) {
           const Axis row = Restrict(View::Dense(0, type), type.dims, mask).value().axes.back();
           return row.stride == 1 && row.size >= least && row.size < type.count();
         });
}

}  // namespace

void Fuser::AddPieces(const Op& op) {
  const Type& type = op.result()->type;
  const std::vector<Mask> masks = MasksOfOperands(op);
  // Zeros between the elements would take a pass of their own.
  const bool has_gaps = type.count() >= kLeastCell && Contains(op.Ints(Attr::kInteriorPadding), 1);
  if (StateOf(op.result()).needs_memory || masks.size() > kMostPieces || writer_.Turns(type) ||
      !(has_gaps || HasLongRows(type, masks)))
    return Assemble(op);
  Pieces pieces;
  for (size_t i = 0; i < masks.size(); ++i) {
    const Value* operand = op.operands[i];
    if (const auto inner = StateOf(operand).pieces; inner && inner->size() <= kMostPieces) {
      for (const auto& [mask, view] : *inner) pieces.push_back({Compose(masks[i], mask), view});
      continue;
    }
    MakeLoadable(operand);
    View view = ViewOf(operand);
    // The cells of a loop share its program, so a constant must be loaded like the rest.
    if (view.source == View::Source::kConstant)
      view = View::Dense(writer_.NewConstant(Literal::FromBits(type.element, view.bits)),
                         {type.element, {}});
    if (PositionCount(view.axes) == 1) view.axes = {{Product(SizesOf(masks[i])), 0}};
    if (!HasOneStrideEach(view, SizesOf(masks[i])))
      view = View::Dense(SlotOf(operand), operand->type);
    pieces.push_back({masks[i], view});
  }
  DefinePieces(op.result(), std::move(pieces));
  for (const Value* operand : op.operands) Used(operand);
}

void Fuser::DefinePieces(const Value* value, Pieces pieces) {
  if (pieces.size() == 1) return Define(value, pieces[0].view);
  State& state = StateOf(value);
  state.depth = scopes_.size();
  state.pieces = std::make_shared<const Pieces>(std::move(pieces));
  for (const plan::Slot slot : SlotsUnder(value)) UsersOf(slot).views.push_back(value);
}

// Each operand's loop stores straight into its place.
void Fuser::Assemble(const Op& op) {
  const Type& type = op.result()->type;
  const std::vector<Mask> masks = MasksOfOperands(op);
  const bool is_pad = op.kind == OpKind::kPad;
  View filler = is_pad ? ViewOf(op.operands[1]) : View();
  const plan::Result result = writer_.NewResult(type);
  writer_.Append({plan::Allocate{}, {}, {result}, &op});
  const View whole = writer_.KeptIn(result.slot, type);
  const auto fill = [&](const View& place) {
    filler.axes = {{PositionCount(place.axes), 0}};
    LoopWriter loop(writer_, filler.axes[0].size);
    loop.Load(op.operands[1], filler);
    loop.StoreInto(op.operands[1], place);
    loop.Finish(&op);
  };
  if (is_pad && IsDense(whole.axes) && AllEqual(op.Ints(Attr::kInteriorPadding), 0) &&
      HasLongRows(type, masks, kShortestFilledBytes / BytesOf(type.element))) {
    const View any = View::Constant(0, op.operands[0]->type);
    const Pieces pieces = {{masks[0], any}, {masks[1], View::Constant(0, type)}};
    for (const Mask& cell : CutIntoCells({std::make_shared<Pieces>(pieces)}, type.dims, SIZE_MAX)) {
      if (cell != masks[0]) fill(Restrict(whole, type.dims, cell).value());
    }
  } else if (is_pad) {
    fill(View::Dense(result.slot, type));
  }
  if (is_pad) Used(op.operands[1]);
  std::vector<std::pair<const Value*, View>> stores;
  for (size_t i = 0; i < (is_pad ? 1 : masks.size()); ++i)
    stores.emplace_back(op.operands[i], Restrict(whole, type.dims, masks[i]).value());
  StoreInto(op.result(), stores);
  Define(op.result(), whole);
}

// The slices of one pad share its copy.
void Fuser::Unmask(const Value* value) {
  const Op& op = *value->op;
  if (op.kind == OpKind::kSlice)
    return Define(value, ApplyToView(op, ViewOf(op.operands[0])).value());
  for (const Value* operand : op.operands) ++StateOf(operand).uses;
  Assemble(op);
  ViewOf(value);
}

// Empty if the loop reads no masked view, or had to have them put together first.
std::vector<Mask> Fuser::CellsOf(const Group& group, Dims& sizes) {
  constexpr int64_t kMostCells = 1024;
  const std::vector<const Value*> inputs = ValuesReadBy(group);
  std::vector<std::shared_ptr<const Pieces>> masked;
  for (const Value* input : inputs) {
    if (StateOf(input).pieces == nullptr) continue;
    if (masked.empty()) sizes = input->dims();
    input->dims() == sizes ? masked.push_back(StateOf(input).pieces) : Unmask(input);
  }
  if (masked.empty()) return {};
  // A fold must see all of its terms in one loop, since their order is fixed.
  const auto can_be_cut = [&](const View& view) { return HasOneStrideEach(view, sizes); };
  std::vector<Mask> cells;
  if (group.fold == nullptr && std::ranges::all_of(PortsOf(group), can_be_cut))
    cells = CutIntoCells(masked, sizes, std::min(4 + group.count / kLeastCell, kMostCells));
  for (const Value* input : inputs) {
    if (cells.empty() && StateOf(input).pieces != nullptr) Unmask(input);
  }
  return cells;
}

}  // namespace softtpu
