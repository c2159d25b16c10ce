#include "compiler/passes/custom_calls.h"

#include <algorithm>
#include <array>

#include "ir/shape_rules.h"

namespace softtpu {
namespace {

using Types = std::vector<Type>;

constexpr std::array<std::pair<std::string_view, CustomCall>, 16> kTargets = {{
    {"tpu_custom_call", CustomCall::kKernel},
    {"Sharding", CustomCall::kAnnotation},
    {"annotate_device_placement", CustomCall::kAnnotation},
    {"LayoutConstraint", CustomCall::kAnnotation},
    {"Pin", CustomCall::kAnnotation},
    {"Unpin", CustomCall::kAnnotation},
    {"dce_sink", CustomCall::kSink},
    {"AllocateBuffer", CustomCall::kAllocate},
    {"CreateBuffer", CustomCall::kAllocate},
    {"Qr", CustomCall::kQr},
    {"ProductOfElementaryHouseholderReflectors", CustomCall::kHouseholderProduct},
    {"Eigh", CustomCall::kEigh},
    {"LuDecomposition", CustomCall::kLu},
    {"TopK", CustomCall::kTopK},
    {"ApproxTopK", CustomCall::kApproxTopK},
    {"RaggedDot", CustomCall::kRaggedDot},
}};

bool FactorisationFits(CustomCall call, const Types& operands, const Types& results) {
  if (operands.empty() || operands[0].rank() < 2 || !IsFloat(PartType(operands[0].element)))
    return false;
  const Type& a = operands[0];
  const int64_t rows = a.dims[a.rank() - 2];
  const int64_t columns = a.dims.back();
  const auto vectors = [&](ElementType element, int64_t length) {
    return Type{element, Concat(Dims(a.dims.begin(), a.dims.end() - 2), {length})};
  };
  const int64_t steps = std::min(rows, columns);
  switch (call) {
    case CustomCall::kQr: return results == Types{a, vectors(a.element, steps)};
    case CustomCall::kEigh:
      return rows == columns && results == Types{a, vectors(PartType(a.element), rows)};
    case CustomCall::kLu:
      return results ==
             Types{a, vectors(ElementType::kS32, steps), vectors(ElementType::kS32, rows)};
    default:
      return operands.size() == 2 && operands[1].rank() > 0 &&
             operands[1] == vectors(a.element, operands[1].dims.back()) &&
             operands[1].dims.back() <= columns && columns <= rows && results == Types{a};
  }
}

// Whether each result is its input with fewer elements along one dimension.
bool SelectionFits(const Types& inputs, const Types& results, int64_t dimension) {
  if (inputs.empty() || inputs.size() != results.size() || dimension < 0 ||
      dimension >= std::min(inputs[0].rank(), results[0].rank())) {
    return false;
  }
  Dims kept = inputs[0].dims;
  kept[dimension] = std::min(kept[dimension], results[0].dims[dimension]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dims != inputs[0].dims || results[i] != Type{inputs[i].element, kept})
      return false;
  }
  return true;
}

bool Fits(const Op& op) {
  const Types operands = TypesOf(op.operands);
  const Types results = TypesOf(op.results);
  switch (const CustomCall call = IdentifyCustomCall(op)) {
    case CustomCall::kAnnotation: return operands == results;
    case CustomCall::kKernel: return true;  // since it was imported for these types
    case CustomCall::kSink: return results.empty();
    case CustomCall::kAllocate: return results.size() == 1;
    case CustomCall::kTopK:
      return operands.size() == 1 && !IsComplex(operands[0].element) &&
             SelectionFits({operands[0], operands[0].With(ElementType::kS32)}, results,
                           operands[0].rank() - 1);
    case CustomCall::kApproxTopK: {
      const Types inputs(operands.begin(), operands.begin() + std::ssize(operands) / 2);
      std::vector<ElementType> compared;
      for (const Type& input : inputs) compared.insert(compared.end(), 2, input.element);
      return op.regions.size() == 1 &&
             shape::ScalarRegion(op.regions[0], compared) == std::vector{ElementType::kPred} &&
             SelectionFits(inputs, results, op.attrs[Attr::kBackendConfig]["reduction_dim"].Int());
    }
    case CustomCall::kRaggedDot:
      if (operands.size() != 3 || results.size() != 1) return false;
      shape::RequireDimensions({op.Int(Attr::kDimension)}, operands[0].rank());
      shape::RequireDimensions(op.Ints(Attr::kLhsContractingDimensions), operands[0].rank());
      shape::RequireDimensions(
          Concat(op.Ints(Attr::kRhsContractingDimensions), op.Ints(Attr::kDimensions)),
          operands[1].rank());
      return op.Ints(Attr::kLhsContractingDimensions).size() ==
                 op.Ints(Attr::kRhsContractingDimensions).size() &&
             op.Ints(Attr::kDimensions).size() ==
                 (Contains(op.Ints(Attr::kLhsContractingDimensions), op.Int(Attr::kDimension)) ? 0
                                                                                               : 1);
    default: return FactorisationFits(call, operands, results);
  }
}

}  // namespace

CustomCall IdentifyCustomCall(const Op& op) {
  const std::string& target = op.attrs.Text(Attr::kCallTargetName);
  for (const auto& [name, call] : kTargets) {
    if (name == target) return call;
  }

  throw Unimplemented("No registered implementation for custom call to {} for platform TPU.",
                      target);
}

void CheckCustomCall(const Op& op) {
  if (!Fits(op))
    throw InvalidArgument("The custom call's operands and results do not fit its target.");
}

// The configuration reads "lower,sort,iterations,tolerance".
EighOptions ReadEighOptions(const Op& op) {
  const Attribute& config = op.attrs[Attr::kBackendConfig];
  if (!config.is_text()) return {true, true};
  const std::string& text = config.Text();
  return {!text.starts_with('0'), text.find(",0,") != 1};
}

}  // namespace softtpu
