#include "compiler/host/share_replicated.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/host/replication.h"
#include "compiler/host/view.h"
#include "compiler/passes/dead_code.h"
#include "compiler/passes/elementwise.h"
#include "ir/builder.h"
#include "ir/collective.h"

namespace softtpu {
namespace {

using Pattern = Replication::Pattern;

// Below this, to meet the other devices takes longer than to repeat their work.
constexpr int64_t kLeastBytes = int64_t{16} * 1024;

bool IsLarge(const Value* value) { return value->type.bytes() >= kLeastBytes; }

bool StandsAlone(const Op& op) {
  if (IsCollective(op) || HasEffects(op)) return false;
  return std::ranges::all_of(op.regions, [](const Region& region) {
    return std::ranges::all_of(region.ops, [](const Op* inner) { return StandsAlone(*inner); });
  });
}

class Sharer {
 public:
  explicit Sharer(Module& module)
      : module_(module),
        replication_(module),
        uses_(CountUses(module)),
        is_light_(module.value_count()),
        pending_in_(module.value_count(), kNowhere) {}

  std::vector<std::shared_ptr<const Dims>> Run() {
    ShareIn(module_.main);
    std::vector<std::shared_ptr<const Dims>> replicas;
    for (const Value* parameter : shares_ ? module_.main.arguments : Values()) {
      const Pattern pattern = replication_.Of(parameter);
      replicas.push_back(replication_.HasReplicas(pattern) && uses_[parameter->id] > 0
                             ? replication_.Firsts(pattern)
                             : nullptr);
    }
    return replicas;
  }

 private:
  static constexpr Pattern kNowhere = -1;

  bool CanShare(const Op& op) const {
    return op.kind != OpKind::kAbsent && replication_.HasReplicas(replication_.Of(op)) &&
           StandsAlone(op);
  }

  // A light value reads no large array, and costs its users next to nothing unless they need it in
  // memory.
  void FindLight(const Region& region) {
    for (const Op* op : region.ops) {
      const bool spreads = op->kind == OpKind::kBroadcast || op->kind == OpKind::kIota;
      const bool follows = (MakesView(*op) || IsElementwise(*op)) &&
                           std::ranges::all_of(op->operands, [&](const Value* x) {
                             return is_light_[x->id] || !IsLarge(x);
                           });
      if (spreads || follows) is_light_[op->result()->id] = true;
    }
  }

  // The ops that are worth a meeting, from the last to the first.
  std::unordered_set<const Op*> Choose(const Region& region) {
    FindLight(region);
    std::unordered_set<const Op*> chosen;
    // What leaves the region, or enters a loop, must be in memory even if it is only a view.
    std::unordered_set<const Value*> returned(region.results.begin(), region.results.end());
    for (const Op* op : region.ops) {
      if (op->kind == OpKind::kWhile) returned.insert(op->operands.begin(), op->operands.end());
    }
    std::unordered_set<const Value*> stored = returned;
    for (auto each = region.ops.rbegin(); each != region.ops.rend(); ++each) {
      const Op& op = **each;
      if (op.kind == OpKind::kConstant || op.kind == OpKind::kBarrier || op.results.empty() ||
          !CanShare(op))
        continue;
      const Values inputs = InputsOf(op);
      if (std::ranges::none_of(op.results, IsLarge) && std::ranges::none_of(inputs, IsLarge) &&
          op.kind != OpKind::kWhile)
        continue;
      const bool is_view = MakesView(op) || op.kind == OpKind::kIota;
      const bool worth = is_view ? returned.contains(op.result())
                                 : !is_light_[op.result()->id] || stored.contains(op.result());
      if (worth) chosen.insert(&op);
      if (worth || stored.contains(op.result())) stored.insert(inputs.begin(), inputs.end());
    }
    return chosen;
  }

  // Ops wait in a batch for their pattern until something else needs one of their results.
  void ShareIn(Region& region) {
    const std::unordered_set<const Op*> chosen = Choose(region);
    std::map<Pattern, std::vector<Op*>> batches;
    const auto flush = [&](Pattern pattern) {
      Emit(region, pattern, std::exchange(batches[pattern], {}));
    };
    for (Op* op : std::exchange(region.ops, {})) {
      const Pattern pattern = replication_.Of(*op);
      const Values inputs = InputsOf(*op);
      const bool continues =
          op->kind != OpKind::kBroadcast && std::ranges::any_of(inputs, [&](const Value* x) {
            return pending_in_[x->id] == pattern;
          });
      const bool joins = chosen.contains(op) || (continues && CanShare(*op));
      for (const Value* input : inputs) {
        const Pattern other = pending_in_[input->id];
        if (other != kNowhere && (!joins || other != pattern)) flush(other);
      }
      if (joins) {
        batches[pattern].push_back(op);
        for (const Value* result : op->results) pending_in_[result->id] = pattern;
        continue;
      }
      for (Region& inner : op->regions) {
        if (op->Is(OpInfo::kControlFlow)) ShareIn(inner);
      }
      region.ops.push_back(op);
    }
    for (const auto& [pattern, batch] : batches) flush(pattern);
  }

  void Emit(Region& region, Pattern pattern, std::vector<Op*> batch) {
    Region work = {{}, std::move(batch), {}};
    std::unordered_map<const Value*, int> uses_within;
    Walk(work, [&](const Op& op) {
      for (const Value* operand : op.operands) ++uses_within[operand];
      for (const Region& inner : op.regions) {
        for (const Value* result : inner.results) ++uses_within[result];
      }
    });
    for (const Op* op : work.ops) {
      for (Value* result : op->results) {
        pending_in_[result->id] = kNowhere;
        if (uses_[result->id] > uses_within[result]) work.results.push_back(result);
      }
    }
    if (work.results.empty()) return;
    shares_ = true;

    Builder builder(module_, region);
    builder.SetLocation(work.ops.back()->location);
    const Attributes among = {{Attr::kChannelId, 1},
                              {Attr::kUseGlobalDeviceIds, true},
                              {Attr::kReplicaGroups, SetsOf(pattern)}};
    Value* elected = builder.CreateOne(OpKind::kElect, {}, among, {{ElementType::kS32, {}}});
    const Region idle = builder.BuildRegion({}, [&](const Values&) {
      return builder.Create(OpKind::kAbsent, {}, {}, TypesOf(work.results));
    });
    Op& share =
        *builder
             .Create(OpKind::kShare,
                     builder.Create(OpKind::kCase, {elected}, {}, {}, {idle, builder.Copy(work)}),
                     among)[0]
             ->op;
    // Later ops go on using the values that they know.
    share.results = work.results;
    for (Value* result : share.results) result->op = &share;
  }

  // Smaller sets are filled up with -1.
  Attribute SetsOf(Pattern pattern) const {
    const Dims& firsts = *replication_.Firsts(pattern);
    DeviceGroups sets(firsts.size());
    size_t largest = 0;
    for (int64_t device = 0; device < std::ssize(firsts); ++device) {
      sets[firsts[device]].push_back(device);
      largest = std::max(largest, sets[firsts[device]].size());
    }
    std::erase(sets, Dims());
    for (Dims& set : sets) set.resize(largest, -1);
    return GroupsAttribute(sets);
  }

  Module& module_;
  const Replication replication_;
  const std::vector<int> uses_;
  std::vector<bool> is_light_;
  std::vector<Pattern> pending_in_;
  bool shares_ = false;
};

}  // namespace

std::vector<std::shared_ptr<const Dims>> ShareReplicatedWork(Module& module) {
  return module.signature.device_count() > 1 ? Sharer(module).Run()
                                             : std::vector<std::shared_ptr<const Dims>>();
}

}  // namespace softtpu
