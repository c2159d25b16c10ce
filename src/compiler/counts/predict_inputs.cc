#include "compiler/counts/predict_inputs.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>

#include "base/options.h"
#include "compiler/counts/random_choices.h"
#include "compiler/counts/run_counts.h"
#include "compiler/counts/sites.h"
#include "compiler/passes/combiner.h"
#include "compiler/passes/dead_code.h"
#include "ir/builder.h"
#include "ir/collective.h"
#include "ir/kernel.h"

namespace softtpu {
namespace {

using enum OpKind;
using plan::Assumption;

constexpr int64_t kMostBytes = 4 << 20;
constexpr double kMostRounds = 4096;
constexpr int kDeepest = 1000;
constexpr int64_t kMostDevices = 8;
// Layers beyond these repeat their draws, so that a kernel is priced only so many times.
constexpr int64_t kDistinctDraws = 8;

// A kernel that takes a matrix, and takes or gives a stack of matrices that fit its columns.
struct Grouping {
  int64_t groups;
  int64_t rows;

  // A device may hold only some of the groups.
  bool MayBeSizes(const Type& type) const {
    return IsInteger(type.element) && type.rank() == 1 &&
           (type.dims[0] == groups || (type.dims[0] % groups == 0 && 8 * type.dims[0] <= rows));
  }
};

std::optional<Grouping> GroupingOf(const Op& call, const Dims& deciding) {
  Values arrays;
  for (const int64_t i : Complement(std::ssize(call.operands), deciding))
    arrays.push_back(call.operands[i]);
  const auto matrix = std::ranges::find(arrays, 2, &Value::rank);
  if (matrix == arrays.end()) return std::nullopt;
  const Dims sizes = (*matrix)->dims();
  arrays.insert(arrays.end(), call.results.begin(), call.results.end());
  for (const Value* stack : arrays) {
    const Dims& dims = stack->dims();
    if (dims.size() == 3 && dims[0] > 0 && (dims[1] == sizes[1] || dims[2] == sizes[1]))
      return {{dims[0], sizes[0]}};
  }
  return std::nullopt;
}

// Copies the ops behind the deciding operands into a module of their own.
class Extractor {
 public:
  Extractor(const Module& program, Module& extract)
      : program_(program), counts_(program), builder_(extract, extract.main) {
    Walk(program.main, [&](const Op& op) {
      for (size_t i = 0; op.kind == kWhile && i < op.operands.size(); ++i) {
        const Region& body = op.regions[1];
        if (body.results[i] == body.arguments[i]) invariants_[body.arguments[i]] = op.operands[i];
      }
    });
  }

  struct Found {
    Value* value = nullptr;  // null if it is not known
    std::optional<Assumption> rests_on{};

    bool is_routed() const { return rests_on && rests_on->kind == Assumption::Kind::kChoices; }
  };

  // What was not known for another call may be so with this one's groups.
  void Begin(const Op& call, const Dims& deciding) {
    call_ = &call;
    grouping_ = call.kind == kKernelCall ? GroupingOf(call, deciding) : std::nullopt;
    if (grouping_) std::erase_if(found_, [](const auto& entry) { return !entry.second.value; });
  }

  Found Find(Value* value, int64_t device = 0, int depth = 0) {
    if (const auto known = found_.find({value, device}); known != found_.end())
      return known->second;
    Found found = depth < kDeepest ? Derive(value, device, depth + 1) : Found();
    if (found.value == nullptr) found = Guess(value, device);
    return found_[{value, device}] = found;
  }

 private:
  bool IsCheap(const Op& op) const {
    const bool is_long =
        op.kind == kWhile && (counts_.IsOpen(op) || counts_.Bound(op) > kMostRounds);
    const bool is_foreign = op.Is(OpInfo::kEffectful | OpInfo::kCollective) ||
                            op.kind == kKernelCall || op.attrs.Has(Attr::kMadeUp);
    return !is_long && !is_foreign && std::ranges::all_of(op.results, [](const Value* result) {
      return result->type.bytes() <= kMostBytes;
    });
  }

  // A count that the user gives for the call goes before the choices behind it.
  Found Guess(const Value* value, int64_t device) {
    const Assumption rows = Assume(Assumption::Kind::kRows, call_->location,
                                   static_cast<double>(grouping_ ? grouping_->rows : 0));
    if (value->type.bytes() <= kMostBytes && !rows.is_given) {
      if (const std::optional<Choices> choices = Choices::Of(value)) {
        const Assumption used = Assume(Assumption::Kind::kChoices, value->op->location,
                                       static_cast<double>(choices->candidates));
        const size_t router = routers_.try_emplace(value, routers_.size()).first->second;
        const uint64_t seed = device * kDistinctDraws + router % kDistinctDraws;
        return {builder_.Constant(choices->Draw(std::llround(used.number), seed)), used};
      }
    }
    if (!grouping_ || !grouping_->MayBeSizes(value->type)) return {};
    return {builder_.Constant(EvenGroups(value->type, std::llround(rows.number))), rows};
  }

  // Devices tell each other how many rows they will send. A few stand for the rest of a group.
  Found DeriveCollective(const Value* value, int64_t device, int depth) {
    const Op& op = *value->op;
    const bool is_sum = op.kind == kAllReduce && PlainCombiner(op.regions[0]) == kAdd;
    if ((op.kind != kAllGather && op.kind != kAllToAll && !is_sum) ||
        !IsInteger(value->element()) || value->type.bytes() > kMostBytes)
      return {};
    const DeviceGroups groups = GroupsOf(op, program_.signature);
    const Dims& group =
        *std::ranges::find_if(groups, [&](const Dims& own) { return IndexOf(own, device) >= 0; });
    Value* operand = op.operands[std::ranges::find(op.results, value) - op.results.begin()];
    Found found;
    Values parts;
    for (size_t member = 0; member < group.size(); ++member) {
      found = Find(operand, group[member % kMostDevices], depth);
      if (!found.is_routed()) return {};
      parts.push_back(found.value);
    }
    if (is_sum) {
      for (Value* part : std::span(parts).first(parts.size() - 1))
        found.value = builder_.Binary(kAdd, found.value, part);
      return {builder_.Convert(found.value, value->element()), found.rests_on};
    }
    if (op.kind == kAllGather)
      return {builder_.Concatenate(parts, op.Int(Attr::kAllGatherDim)), found.rests_on};
    const int64_t split = op.Int(Attr::kSplitDimension);
    const int64_t length = operand->dims()[split] / std::ssize(group);
    for (Value*& part : parts)
      part = builder_.SliceAlong(part, split, IndexOf(group, device) * length, length);
    return {builder_.Concatenate(parts, op.Int(Attr::kConcatDimension)), found.rests_on};
  }

  // A mask that is not known hides the choices of padding. Every token then counts as real.
  Found Unmasked(const Op& op, int64_t device, int depth) {
    for (size_t side = 1; op.kind == kSelect && side <= 2; ++side) {
      if (SplatOf(op.operands[3 - side]) == nullptr) continue;
      if (Found found = Find(op.operands[side], device, depth); found.is_routed()) return found;
    }
    return {};
  }

  Found Derive(Value* value, int64_t device, int depth) {
    if (const auto kept = invariants_.find(value); kept != invariants_.end())
      return Find(kept->second, device, depth);
    Op* op = value->op;
    if (op == nullptr) return {};
    const int64_t partitions = program_.signature.partition_count;
    if (op->kind == kPartitionId) return {builder_.FullInteger(value->type, device % partitions)};
    if (op->kind == kReplicaId) return {builder_.FullInteger(value->type, device / partitions)};
    if (IsCollective(*op)) return DeriveCollective(value, device, depth);
    bool is_cheap = IsCheap(*op);
    for (const Region& region : op->regions)
      Walk(region, [&](const Op& inner) { is_cheap &= IsCheap(inner); });
    if (!is_cheap) return {};
    Region alone;
    alone.arguments = InputsOf(*op);
    alone.ops = {op};
    alone.results = op->results;
    Values inputs;
    std::optional<Assumption> rests_on;
    for (Value* input : alone.arguments) {
      const Found each = Find(input, device, depth);
      if (each.value == nullptr) return Unmasked(*op, device, depth);
      if (each.rests_on) rests_on = each.rests_on;
      inputs.push_back(each.value);
    }
    for (size_t i = 0; Value * result : builder_.Inline(alone, inputs))
      found_[{op->results[i++], device}] = {result, rests_on};
    return found_.at({value, device});
  }

  const Module& program_;
  const RunCounts counts_;
  Builder builder_;
  std::unordered_map<const Value*, Value*> invariants_;
  std::map<std::pair<const Value*, int64_t>, Found> found_;  // with the device that has it
  const Op* call_ = nullptr;
  std::optional<Grouping> grouping_;
  std::unordered_map<const Value*, size_t> routers_;  // numbered as they are met
};

}  // namespace

PredictedInputs PredictInputs(const Module& program, ModuleRunner evaluate) {
  std::vector<const Op*> calls;
  Walk(program.main, [&](const Op& op) {
    if (op.kind == kKernelCall || op.kind == kRaggedDot) calls.push_back(&op);
  });
  if (calls.empty()) return {};
  struct Wanted {
    int64_t site;
    int64_t operand;
    std::optional<Assumption> rests_on;
  };
  std::vector<Wanted> wanted;
  Module module;
  Extractor extractor(program, module);
  for (const Op* call : calls) {
    const Dims deciding = DecidingOperands(*call);
    extractor.Begin(*call, deciding);
    for (const int64_t operand : deciding) {
      if (ConstantBehind(call->operands[operand]) != nullptr) continue;
      const Extractor::Found found = extractor.Find(call->operands[operand]);
      if (found.value == nullptr) continue;
      module.main.results.push_back(found.value);
      wanted.push_back({call->Int(Attr::kSite), operand, found.rests_on});
    }
  }
  if (wanted.empty()) return {};
  module.signature = {.name = program.signature.name};
  module.signature.results.resize(wanted.size());
  PredictedInputs predictions;
  for (size_t i = 0; const Literal& value : evaluate(module)) {
    const Wanted& own = wanted[i++];
    predictions[own.site].emplace(own.operand, PredictedInput{value, own.rests_on});
  }
  return predictions;
}

// A router's choices differ by about the root of their number, so groups do not end on tiles.
Literal EvenGroups(const Type& type, int64_t rows) {
  const int64_t groups = type.dims.back();
  const double each = static_cast<double>(rows) / static_cast<double>(groups);
  const auto end_of = [&](int64_t group) {
    const double shift = group % 2 == 0 ? 0.5 : -0.5;
    if (group < 0 || group + 1 == groups) return group < 0 ? 0 : rows;
    return static_cast<int64_t>(each * static_cast<double>(group + 1)) +
           static_cast<int64_t>(shift * std::sqrt(each));
  };
  Dims sizes(type.count());
  for (int64_t i = 0; i < type.count(); ++i) sizes[i] = end_of(i % groups) - end_of(i % groups - 1);
  return Literal::FromIntegers(type, sizes);
}

Assumption Assume(Assumption::Kind kind, const LocationRef& location, double number) {
  Assumption assumption = {kind, location != nullptr ? *location : Location(), number};
  const Location& source = assumption.source;
  for (const GivenCount& given : ProcessOptions().given_counts) {
    if (!given.IsAt(source.file, source.line) && !given.IsAt(source.own_file, source.own_line))
      continue;
    assumption.number = static_cast<double>(given.number);
    assumption.is_given = true;
  }
  return assumption;
}

}  // namespace softtpu
