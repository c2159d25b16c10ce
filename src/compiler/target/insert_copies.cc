// With the aims of XLA's copy_insertion.cc. That runs before the scheduler and constrains it; here
// the scheduler avoids what conflicts it can, and those that remain are copied.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "compiler/target/aliasing.h"
#include "compiler/target/passes.h"
#include "compiler/target/region_graph.h"

namespace softtpu::target {
namespace {

class Copier {
 public:
  // The region may overwrite its destinations, and what it makes itself.
  Copier(TargetProgram& program, Region& region, Values destinations)
      : program_(program), region_(region), destinations_(std::move(destinations)) {
    for (size_t place = 0; place < region.ops.size(); ++place) {
      for (Value* input : InputsOf(*region.ops[place])) last_reads_[BaseOf(input)] = place;
    }
    for (Value* result : region.results) last_reads_[BaseOf(result)] = region.ops.size();
    for (Value* destination : destinations_) {
      if (destination != nullptr) chains_[destination] = {destination, kNever};
    }
  }

  void Run() && {
    const std::vector<Op*> ops = std::exchange(region_.ops, {});
    for (size_t place = 0; place < ops.size(); ++place) {
      Op& op = *ops[place];
      ProtectOperands(op, place);
      if (op.Is(OpInfo::kControlFlow)) VisitRegions(op, place);
      region_.ops.push_back(&op);
    }
    PlaceResults(ops);
  }

 private:
  static constexpr size_t kNever = -1;

  // The values that one allocation holds in turn.
  struct Chain {
    const Value* origin;
    size_t made;  // the place of the origin's instruction
  };

  Value* Copy(Value* value, const LocationRef& location) {
    return region_.ops.emplace_back(program_.NewCopy(value, program_.Of(value), location))
        ->result();
  }

  bool DiesAt(const Value* base, size_t place) const {
    return chains_.contains(base) && last_reads_.at(base) == place;
  }

  void Extend(const Value* value, Chain chain, size_t place) {
    chains_[value] = chain;
    const auto read = last_reads_.find(value);
    ends_[chain.origin] = read != last_reads_.end() ? read->second : place;
  }

  void ProtectOperands(Op& op, size_t place) {
    std::unordered_map<const Value*, int> reads;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Value* result = op.results[i];
      if (!plan::IsInMemory(result) || op.kind == OpKind::kConstant ||
          ViewedOperand(op, i) != nullptr)
        continue;
      Chain chain = {result, place};
      if (const std::optional<size_t> index = OverwrittenOperand(op, i)) {
        if (reads.empty()) {
          for (Value* input : InputsOf(op)) ++reads[BaseOf(input)];
        }
        Value*& operand = op.operands[*index];
        const Value* base = BaseOf(operand);
        if (DiesAt(base, place) && reads[base]-- == 1)
          chain = chains_[base];
        else
          chain.origin = operand = Copy(operand, op.location);
      }
      Extend(result, chain, place);
    }
  }

  // A branch may hand on, or overwrite, an array that nothing needs afterwards.
  void VisitRegions(Op& op, size_t place) {
    Values destinations(op.results.size());
    std::unordered_set<const Value*> taken;
    for (size_t i = 0; op.kind == OpKind::kCase && i < destinations.size(); ++i) {
      for (const Region& branch : op.regions) {
        Value* origin =
            OriginOf(branch.results[i], [&](const Value* each) { return chains_.contains(each); });
        if (destinations[i] != nullptr || !DiesAt(origin, place) || !taken.insert(origin).second)
          continue;
        destinations[i] = origin;
        Extend(op.results[i], chains_[origin], place);
      }
    }
    for (size_t i = 0; i < op.regions.size(); ++i)
      Copier(program_, op.regions[i],
             op.kind == OpKind::kCase ? destinations : DestinationsOf(op, i))
          .Run();
  }

  bool IsVacated(const Value* destination, const Chain& chain, const std::vector<Op*>& ops) const {
    const auto overwritten = ends_.find(destination);
    const auto read = last_reads_.find(destination);
    if (overwritten != ends_.end()) return overwritten->second < chain.made;
    if (read == last_reads_.end() || read->second != chain.made)
      return read == last_reads_.end() || read->second < chain.made;
    const Op& maker = *ops[chain.made];
    if (maker.Is(OpInfo::kControlFlow)) return false;
    const std::vector<bool> in_step = ReadsInStep(program_, maker);
    for (size_t i = 0; i < in_step.size(); ++i) {
      if (!in_step[i] && BaseOf(maker.operands[i]) == destination) return false;
    }
    return true;
  }

  // What is in another result's destination must leave it before any copy arrives there.
  void PlaceResults(const std::vector<Op*>& ops) {
    std::unordered_set<const Value*> claimed;
    std::vector<size_t> misplaced;
    for (size_t i = 0; i < region_.results.size(); ++i) {
      Value*& result = region_.results[i];
      if (!plan::IsInMemory(result)) continue;
      const auto found = chains_.find(BaseOf(result));
      const bool is_in_a_destination = found != chains_.end() && found->second.made == kNever;
      const bool may_stay =
          is_in_a_destination
              ? found->second.origin == destinations_[i]
              : found != chains_.end() && (destinations_[i] == nullptr ||
                                           IsVacated(destinations_[i], found->second, ops));
      if (may_stay && claimed.insert(found->second.origin).second) continue;
      const bool is_displaced = is_in_a_destination && found->second.origin != destinations_[i];
      if (is_displaced) result = Copy(result, LocationOf(result));
      if (!is_displaced || destinations_[i] != nullptr) misplaced.push_back(i);
    }
    for (const size_t i : misplaced)
      region_.results[i] = Copy(region_.results[i], LocationOf(region_.results[i]));
  }

  static LocationRef LocationOf(const Value* value) {
    return value->op != nullptr ? value->op->location : nullptr;
  }

  TargetProgram& program_;
  Region& region_;
  const Values destinations_;
  std::unordered_map<const Value*, size_t> last_reads_;
  std::unordered_map<const Value*, Chain> chains_;  // of each value that may be overwritten
  std::unordered_map<const Value*, size_t> ends_;   // by origin: the last read of its chain so far
};

}  // namespace

void InsertCopies(TargetProgram& program) {
  Copier(program, program.module.main, DestinationsOfMain(program)).Run();
}

}  // namespace softtpu::target
