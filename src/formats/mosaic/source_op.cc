#include "formats/mosaic/source_op.h"

#include "base/text.h"

namespace softtpu::mosaic {

Term SourceOp::operator[](size_t index) const {
  Value* value = mlir::At(operands, index).value;
  if (value == nullptr) throw InvalidArgument("operand {} is a memref", index);
  return {builder, value};
}

const Memref& SourceOp::MemrefAt(size_t index) const {
  const auto& memref = mlir::At(operands, index).memref;
  if (memref == nullptr) throw InvalidArgument("operand {} is not a memref", index);
  return *memref;
}

Values SourceOp::ValuesFrom(size_t first, size_t count) const {
  Values values;
  for (size_t i = first; count == SIZE_MAX ? i < operands.size() : i < first + count; ++i)
    values.push_back((*this)[i]);
  return values;
}

Dims SourceOp::IntegersOf(const Attribute& attribute) {
  if (attribute.is_none()) return {};
  if (attribute.is_int()) return {attribute.Int()};
  Dims values;
  if (attribute.is_literal()) {
    for (int64_t i = 0; i < attribute.AsLiteral().type().count(); ++i)
      values.push_back(attribute.AsLiteral().Integer(i));
  } else {
    for (const Attribute& item : attribute.List().items) values.push_back(item.Int());
  }
  return values;
}

bool SourceOp::Mentions(const Attribute& attribute, std::string_view word) {
  return attribute.is_text() && attribute.Text().find(word) != std::string::npos;
}

std::vector<Dims> SourceOp::ListsIn(const Attribute& attribute) {
  std::vector<Dims> lists;
  for (const std::string_view piece : SplitText(attribute.Text(), '[')) {
    const size_t end = piece.find(']');
    if (end == std::string_view::npos) continue;
    Dims& list = lists.emplace_back();
    for (const std::string_view item : SplitText(piece.substr(0, end), ',')) {
      const std::optional<int64_t> number = ParseInteger(Trim(item));
      if (!number) throw InvalidArgument("'{}' does not hold lists of numbers", attribute.Text());
      list.push_back(*number);
    }
  }
  return lists;
}

Term Index(Builder& builder, int64_t number) {
  return {builder, builder.FullInteger({ElementType::kS32, {}}, number)};
}

Term Unsigned(Term x) {
  return IsSigned(x->element()) ? x.As(IntegerType(BitsOf(x->element()), false)) : x;
}

}  // namespace softtpu::mosaic
