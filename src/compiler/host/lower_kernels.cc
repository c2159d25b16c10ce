// Ops that have a kernel of their own.

#include <limits>

#include "compiler/host/expand.h"
#include "compiler/host/lowering.h"
#include "compiler/host/products.h"
#include "compiler/host/scalar_region.h"
#include "compiler/passes/custom_calls.h"

namespace softtpu {
namespace {

using plan::Slot;

plan::Take WindowsOf(const Op& op, const Value* offsets) {
  const auto axes_of = [&](int64_t first, int64_t end) {
    return MakeAxes(Pick(op.Ints(Attr::kSliceSizes), Sequence(first, end)),
                    Pick(op.Ints(Attr::kStrides), Sequence(first, end)));
  };
  const int64_t planes = op.Int(Attr::kDimension);
  return {axes_of(0, planes), axes_of(planes, std::ssize(op.Ints(Attr::kStrides))),
          offsets->type.count(), offsets->element() == ElementType::kS64,
          BytesOf(op.operands[0]->element())};
}

std::optional<ScalarOp> PlainUpdate(const Op& put) {
  using enum OpKind;
  const Region& body = put.regions[0];
  if (put.results.size() != 1) return std::nullopt;
  if (body.results[0] == body.arguments[1]) return ScalarOp::kSelect;
  const ElementType element = put.result()->element();
  const OpKind kind = PlainCombiner(body).value_or(kXor);
  const bool is_whole = (IsInteger(element) && BitsOf(element) >= 8) ||
                        element == ElementType::kBF16 || element == ElementType::kF32 ||
                        element == ElementType::kF64;
  const bool is_plain = kind == kAdd || kind == kMultiply || kind == kMaximum || kind == kMinimum;
  return is_whole && is_plain ? InfoOf(kind).scalar_op : std::nullopt;
}

double Elements(const Value* value) { return static_cast<double>(value->type.count()); }

}  // namespace

void Lowering::LowerDot(const Op& op) {
  plan::Matmul matmul = {expand::DenseProduct(op), {}, {}};
  MatrixProduct& product = matmul.product;
  const ProductKernel if_dense = ChooseProductKernel(product, ProductContext::kPlain);
  const auto place = [&](int index, MatrixProduct::Side& side) {
    const DotSide roles(op, index);
    const View view = fuser_.ViewOf(roles.value);
    const MatrixProduct::Side dense = side;
    if (const auto by_dimension = SplitByDimension(view.axes, roles.value->dims())) {
      side = expand::SideOf(roles, *by_dimension);
      // A view must not change the order of the sums.
      const auto [first, last] = std::minmax({ChooseProductKernel(product, {}), if_dense});
      if (view.source == View::Source::kMemory &&
          (first == last || first >= ProductKernel::kDirect))
        return view.address;
    }
    side = dense;
    return View::Dense(fuser_.SlotOf(roles.value), roles.value->type).address;
  };
  matmul.left = place(0, product.left);
  matmul.right = place(1, product.right);
  product.kernel = ChooseProductKernel(
      product, matmul.right.slot < first_slot_of_loop_  ? ProductContext::kRightIsLoopInvariant
               : writer_.IsParameter(matmul.right.slot) ? ProductContext::kRightIsArgument
                                                        : ProductContext::kPlain);
  std::vector<Slot> reads;
  AddReads(matmul.left, reads);
  AddReads(matmul.right, reads);
  fuser_.CloseHoardingGroups();
  const double work = Elements(op.result()) * static_cast<double>(product.depth());
  const plan::Result result = writer_.NewResult(op.result()->type);
  writer_.Append({std::move(matmul), reads, {result}, &op},
                 work / 2 + Elements(op.operands[0]) + Elements(op.operands[1]));
  DefineAll(op.results, {result.slot});
}

void Lowering::AppendKernel(const Op& op, plan::Action action, const Values& operands,
                            size_t claimed, double work) {
  // The others come first: they may be parts of what is about to be claimed.
  std::vector<Slot> reads = fuser_.SlotsOf(std::span(operands).subspan(claimed));
  std::vector<Slot> slots;
  std::vector<plan::Result> results;
  for (size_t i = 0; i < op.results.size(); ++i) {
    slots.push_back(i < claimed
                        ? Claim(operands[i], op)
                        : results.emplace_back(writer_.NewResult(op.results[i]->type)).slot);
  }
  reads.insert(reads.begin(), slots.begin(), slots.begin() + static_cast<int64_t>(claimed));
  writer_.Append({std::move(action), reads, results, &op}, work);
  DefineAll(op.results, slots);
}

void Lowering::LowerPut(const Op& op) {
  plan::Put put = {
      WindowsOf(op, op.operands[op.results.size()]), PlainUpdate(op), op.result()->element(), {}};
  if (!put.plain) put.combine = LowerScalarRegion(op.regions[0]);
  AppendKernel(op, std::move(put), op.operands, op.results.size(),
               16 * Elements(op.operands.back()));
}

void Lowering::LowerFactorisation(const Op& op) {
  using Kind = plan::Factor::Kind;
  const Type& type = op.result()->type;
  const int64_t rows = type.dims[type.rank() - 2];
  const int64_t columns = type.dims.back();
  plan::Factor factor = {Kind::kCholesky, type.element, type.count() / rows / columns, rows,
                         columns};
  Values operands = op.operands;
  if (op.kind == OpKind::kTriangularSolve) {
    factor.kind = Kind::kSolve;
    factor.lower = op.Int(Attr::kLower) != 0;
    factor.unit_diagonal = op.Int(Attr::kUnitDiagonal) != 0;
    std::swap(operands[0], operands[1]);
  } else if (op.kind == OpKind::kEigh) {
    factor.kind = Kind::kEigh;
    factor.sorted = ReadEighOptions(op).sorted;
  } else if (op.kind == OpKind::kHouseholderProduct) {
    factor.kind = Kind::kHouseholderProduct;
    factor.reflectors = operands[1]->dims().back();
  } else if (op.kind != OpKind::kCholesky) {
    factor.kind = op.kind == OpKind::kLu ? Kind::kLu : Kind::kQr;
  }
  AppendKernel(op, factor, operands, 1, 32 * Elements(op.result()) * static_cast<double>(rows));
}

void Lowering::LowerKernel(const Op& op) {
  constexpr double kWaits = std::numeric_limits<double>::infinity();
  const auto append = [&](plan::Action action, double work) {
    AppendKernel(op, std::move(action), op.operands, 0, work);
  };
  if (op.kind == OpKind::kNote) return append(plan::Note{}, 0);
  const Type& type = op.result()->type;
  switch (op.kind) {
    case OpKind::kTake: return append(WindowsOf(op, op.operands[1]), 16 * Elements(op.result()));
    case OpKind::kPut: return LowerPut(op);
    case OpKind::kArgSort: {
      const int64_t length = op.operands[0]->dims().back();
      plan::ArgSort sort = {op.operands[0]->type.count() / length, length, type.dims.back(),
                            std::nullopt};
      if (!op.regions.empty()) sort.less = LowerScalarRegion(op.regions[0]);
      return append(std::move(sort), 256 * Elements(op.operands[0]));
    }
    case OpKind::kScan: {
      const Dims& lines = op.Ints(Attr::kDimensions);
      return append(plan::Scan{{lines[0], lines[1], lines[2]},
                               static_cast<ScalarOp>(op.Int(Attr::kScalarOp)),
                               LaneOf(type.element)},
                    16 * Elements(op.result()));
    }
    case OpKind::kFft: {
      const int64_t along = op.Int(Attr::kDimension);
      const auto kind = static_cast<FftType>(op.Int(Attr::kFftType));
      const Dims& dims = kind == FftType::kRfft ? op.operands[0]->dims() : type.dims;
      const plan::Lines lines = {Product(std::span(dims).first(along)), dims[along],
                                 Product(std::span(dims).subspan(along + 1))};
      return append(plan::Fft{lines, kind == FftType::kIfft || kind == FftType::kIrfft,
                              kind == FftType::kRfft || kind == FftType::kIrfft},
                    128 * Elements(op.result()));
    }
    case OpKind::kSend: return append(plan::Send{op.Int(Attr::kChannelId)}, kWaits);
    case OpKind::kRecv: return append(plan::Recv{op.Int(Attr::kChannelId)}, kWaits);
    case OpKind::kCholesky:
    case OpKind::kQr:
    case OpKind::kHouseholderProduct:
    case OpKind::kEigh:
    case OpKind::kLu:
    case OpKind::kTriangularSolve: return LowerFactorisation(op);
    case OpKind::kProbe: return append(plan::Probe{}, 0);
    case OpKind::kNextSeed: return append(plan::NextSeed{}, 0);
    default: throw InternalError(Format("{} was not expanded", Describe(op)));
  }
}

}  // namespace softtpu
