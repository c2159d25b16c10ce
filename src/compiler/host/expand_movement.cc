// Corner cases and short cuts of ops that only move bits.

#include <algorithm>

#include "compiler/host/expand.h"
#include "compiler/passes/elementwise.h"
#include "ir/term.h"

namespace softtpu::expand {

// Keeps compiling linear where a long stack is taken apart again.
constexpr size_t kMostPiecesSearched = 64;

// Negative padding becomes a slice.
std::optional<Values> Pad(Builder& builder, Op& op) {
  Value* x = op.operands[0];
  const Dims& dims = op.result()->dims();
  Dims low = op.Ints(Attr::kEdgePaddingLow);
  Dims high = op.Ints(Attr::kEdgePaddingHigh);
  const Dims& interior = op.Ints(Attr::kInteriorPadding);
  for (int64_t i = 0; i < x->rank(); ++i) {
    const int64_t step = x->dims()[i] > 1 ? interior[i] + 1 : 1;
    const int64_t first = low[i] < 0 ? CeilDivide(-low[i], step) : 0;
    const int64_t count = x->dims()[i] - first - (high[i] < 0 ? CeilDivide(-high[i], step) : 0);
    if (count <= 0) return Values{builder.Broadcast(op.operands[1], dims)};
    x = builder.SliceAlong(x, i, first, count);
    low[i] += first * step;
    high[i] = dims[i] - low[i] - (count - 1) * step - 1;
  }
  if (x == op.operands[0]) return std::nullopt;
  return Values{builder.Pad(x, op.operands[1], low, high, interior)};
}

// Empty pieces are dropped, and one that is a concatenation itself gives its own.
std::optional<Values> Concatenate(Builder& builder, Op& op) {
  constexpr size_t kMostPiecesJoined = 8;
  const int64_t dimension = op.Int(Attr::kDimension);
  Values pieces;
  for (Value* piece : op.operands) {
    const Op* inner = DefinedBy(piece, OpKind::kConcatenate);
    if (inner != nullptr && inner->Int(Attr::kDimension) == dimension &&
        inner->operands.size() + op.operands.size() <= kMostPiecesJoined) {
      pieces.insert(pieces.end(), inner->operands.begin(), inner->operands.end());
    } else if (piece->type.count() > 0) {
      pieces.push_back(piece);
    }
  }
  if (pieces.size() > 1 && pieces == op.operands) return std::nullopt;
  return Values{builder.Concatenate(pieces, dimension)};
}

// What lies within one piece of a concatenation is taken from there, as `x[i, j]` takes its
// indices.
std::optional<Values> Slice(Builder& builder, Op& op) {
  const Op* whole = DefinedBy(op.operands[0], OpKind::kConcatenate);
  if (whole == nullptr || whole->operands.size() > kMostPiecesSearched) return std::nullopt;
  const int64_t dimension = whole->Int(Attr::kDimension);
  Dims starts = op.Ints(Attr::kStartIndices);
  Dims limits = op.Ints(Attr::kLimitIndices);
  for (Value* piece : whole->operands) {
    const int64_t size = piece->dims()[dimension];
    if (starts[dimension] >= 0 && limits[dimension] <= size)
      return Values{builder.Slice(piece, starts, limits, op.Ints(Attr::kStrides))};
    starts[dimension] -= size;
    limits[dimension] -= size;
  }
  return std::nullopt;
}

// Between widths, whole bytes are only read differently. Narrower elements, which the host keeps
// one to a byte, are packed by shifts, the first one lowest.
std::optional<Values> Bitcast(Builder& builder, Op& op) {
  Value* x = op.operands[0];
  const Type& type = op.result()->type;
  const int from = BitsOf(x->element());
  const int to = BitsOf(type.element);
  if (IsElementwise(op) || std::min(from, to) >= 8) return std::nullopt;
  const auto as_unsigned = [](int bits) {
    return bits == 1 ? ElementType::kPred : IntegerType(bits, false);
  };
  const Dims& dims = from > to ? type.dims : x->dims();
  const int64_t last = std::ssize(dims) - 1;
  const ElementType wide = as_unsigned(std::max(from, to));
  const Term shifts = Term(builder, builder.Iota({wide, dims}, last)) * std::min(from, to);
  const Term bits = Term(builder, x).BitsAs(as_unsigned(from));
  if (from < to)
    return Values{builder.Bitcast(builder.Reduce(OpKind::kOr, bits.As(wide) << shifts, {last}),
                                  type.element)};
  const Term parts =
      (bits.Like(builder.Broadcast(bits, dims, Sequence(0, last))) >> shifts) & ((1 << to) - 1);
  return Values{parts.As(as_unsigned(to)).BitsAs(type.element)};
}

}  // namespace softtpu::expand
