// As in Verrou, blame comes from running the program again with only some lines inexact, and from
// halving the sets that matter.

#include "diagnosis/drift.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "diagnosis/nans.h"
#include "diagnosis/tags.h"
#include "report/wording.h"

namespace softtpu::diagnosis {
namespace {

// A float32's own roundings come to less.
constexpr double kLeastDifference = 2e-6;
constexpr double kGrowth = 4;
constexpr double kLeastShare = 0.02;
constexpr size_t kMostCulprits = 5;
constexpr int kMostRuns = 40;
constexpr size_t kSums = 3;

const Instruments kWithSubnormals = {.keeps_subnormals = true};

// The squares of the differences, the squares of the sizes, and the elements that differ beyond
// measure: integers, and what is finite on one side alone.
std::array<Value*, kSums> SumsOf(Term ours, Term exact) {
  const auto sum = [](Term x) -> Value* { return Total(OpKind::kAdd, x.As(ElementType::kF64)); };
  if (!HasTags(ours)) {
    Value* zero = ours.builder().Full({ElementType::kF64, {}}, 0);
    const bool is_token = ours->element() == ElementType::kToken;
    return {zero, zero, is_token ? zero : sum(ours.Differs(exact))};
  }
  const auto size = [](Term x) {
    return (IsComplex(x->element()) ? x.Apply(OpKind::kAbs) : x).As(ElementType::kF64);
  };
  const Term gap = IsComplex(ours->element()) ? size(ours - exact) : size(ours) - size(exact);
  const Term is_odd = IsNotFinite(gap);
  const Term larger = (size(ours) * size(ours)).Max(size(exact) * size(exact));
  return {sum(Where(is_odd, 0, gap * gap)), sum(Where(is_odd, 0, larger)),
          sum(is_odd & ours.Differs(exact) & ~(IsNan(ours) & IsNan(exact)))};
}

Module DistanceBetweenResults(const Module& of) {
  Module module;
  module.signature.replica_count = of.signature.device_count();
  const std::vector<Type> once = TypesOf(of.main.results);
  std::vector<Type> twice = once;
  twice.insert(twice.end(), once.begin(), once.end());
  Builder builder(module, module.main);
  module.main = builder.BuildRegion(twice, [&](const Values& arrays) {
    Values sums;
    for (size_t i = 0; i < once.size(); ++i) {
      for (Value* sum : SumsOf({builder, arrays[i]}, {builder, arrays[once.size() + i]}))
        sums.push_back(sum);
    }
    return sums;
  });
  return module;
}

// Independent errors add by their squares.
double WeightOf(const std::vector<double>& differences) {
  return std::pow(std::reduce(differences.begin(), differences.end()), 2);
}

std::string_view NameInJax(const Op& function) {
  const std::string_view name = WrittenName(function);
  if (name == "exponential") return "exp";
  if (name == "exponential_minus_one") return "expm1";
  return name == "log_plus_one" ? "log1p" : name;
}

std::pair<std::string_view, std::string> Explain(const Suspect& suspect) {
  const Op& op = *suspect.example;
  const std::string narrow = op.result()->element() == ElementType::kF16 ? "float16" : "bfloat16";
  switch (suspect.cause) {
    case Cause::kMatmul:
      return {"matmul", "a matmul rounds its operands to bfloat16. Give it precision=\"highest\"."};
    case Cause::kFunction:
      if (op.kind == OpKind::kDivide)
        return {"function",
                "a reciprocal is only an estimate. Do without approx=True, or rescale."};
      if (op.kind == OpKind::kLogistic)
        return {"function", "the chip's sigmoid is rough. Write it with an accurate jax.lax.exp."};
      return {"function", Format("the chip's {0} is rough. If you call it yourself, use "
                                 "jax.lax.{0} with accuracy=jax.lax.AccuracyMode.HIGHEST.",
                                 NameInJax(op))};
    case Cause::kSum: return {"sum", Format("a sum is kept in {}. Keep it in float32.", narrow)};
    case Cause::kRounding:
      return {"rounding", Format("a value is rounded to {}. Keep it in float32.", narrow)};
    default:
      return {"subnormal",
              "a subnormal number is flushed to zero. Scale it up, or work with its logarithm."};
  }
}

}  // namespace

DriftFinder::DriftFinder(const Module& module) : module_(module), suspects_(SuspectsIn(module)) {
  if (suspects_.empty()) return;
  shadow_ = Prepare(ShadowOf(module, {}), kWithSubnormals);
  distance_ = Prepare(DistanceBetweenResults(module), kWithSubnormals);
}

std::vector<double> DriftFinder::Differences(const Replay& replay, const Arrays& ours,
                                             const Arrays& exact) const {
  Arrays both = ours;
  for (size_t i = 0; i < both.size(); ++i)
    both[i].insert(both[i].end(), exact[i].begin(), exact[i].end());
  std::vector<double> sums(kSums * ours[0].size());
  for (const std::vector<ContentsRef>& device : replay.Run(distance_, both)) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += ScalarOf<double>(device[i]->storage);
  }
  std::vector<double> differences;
  for (const Value* result : module_.main.results) {
    const double* own = &sums[kSums * differences.size()];
    const auto count =
        static_cast<double>(std::max<int64_t>(result->type.count(), 1) * ours.size());
    if (own[2] > 0)
      differences.push_back(HasTags(result) ? 1 : own[2] / count);
    else
      differences.push_back(own[1] > 0 ? std::sqrt(own[0] / own[1]) : 0);
  }
  return differences;
}

// The heaviest set is halved first, so single suspects come out about in their order.
std::vector<DriftFinder::Blame> DriftFinder::FindCulprits(const Replay& replay, const Arrays& exact,
                                                          double whole) const {
  std::vector<Suspect> suspects = suspects_;
  std::ranges::stable_sort(suspects, {}, &Suspect::cause);
  using Set = std::span<const Suspect>;
  std::multimap<double, Set, std::greater<>> sets;
  int runs = 0;
  const auto weigh = [&](Set set) {
    const auto variant = Prepare(ShadowOf(module_, {set.begin(), set.end()}), kWithSubnormals);
    const double weight =
        WeightOf(Differences(replay, replay.Run(variant, replay.inputs()), exact));
    ++runs;
    // Of sets that each explain it all, such as a subnormal's maker and its users, the first leads.
    if (weight >= kLeastShare * whole)
      sets.emplace(weight * (1 - 1e-9 * static_cast<double>(set.data() - suspects.data())), set);
  };
  for (auto first = suspects.begin(); first != suspects.end();) {
    const auto end = std::ranges::upper_bound(suspects, first->cause, {}, &Suspect::cause);
    weigh({std::exchange(first, end), end});
  }
  std::vector<Blame> culprits;
  while (!sets.empty() && culprits.size() < kMostCulprits) {
    const auto [weight, set] = *sets.begin();
    sets.erase(sets.begin());
    if (set.size() == 1) {
      culprits.push_back({set[0], weight});
    } else if (runs < kMostRuns || culprits.empty()) {
      weigh(set.first(set.size() / 2));
      weigh(set.subspan(set.size() / 2));
    }
  }
  std::ranges::stable_sort(culprits, std::greater(), &Blame::weight);
  return culprits;
}

std::optional<report::Diagnosis> DriftFinder::Examine(const Replay& replay) {
  if (suspects_.empty() || module_.main.results.empty()) return std::nullopt;
  const Arrays exact = replay.Run(shadow_, replay.inputs());
  const std::vector<double> differences = Differences(replay, replay.outputs(), exact);
  const auto worst = std::ranges::max_element(differences);
  if (*worst < std::max(kLeastDifference, kGrowth * explained_)) return std::nullopt;
  explained_ = *worst;
  const std::vector<Blame> culprits = FindCulprits(replay, exact, WeightOf(differences));
  double sum = 0;
  for (const Blame& blame : culprits) sum += blame.weight;
  const Signature& signature = module_.signature;
  report::Diagnosis diagnosis = {
      "drift",
      signature.name,
      Format("{} of {} has a relative error of {:.2g} against exact arithmetic. {}",
             NameOfResult(signature, worst - differences.begin()), signature.name, *worst,
             culprits.empty() ? "No line causes much of that alone." : "The lines to blame:"),
      {}};
  for (const auto& [suspect, weight] : culprits) {
    const LocationRef& location = suspect.example->location;
    const Location source = location != nullptr ? *location : Location();
    const auto [cause, advice] = Explain(suspect);
    const double share = weight / std::max(sum, WeightOf(differences));
    diagnosis.culprits.push_back({source, std::string(cause), share});
    diagnosis.text +=
        Format("\n  {:>4}  {}: {}", report::Percent(share), report::ShortLineOf(source), advice);
  }
  return diagnosis;
}

}  // namespace softtpu::diagnosis
