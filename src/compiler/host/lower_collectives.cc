// Ops that depend on which device runs them, or on the others.

#include <functional>

#include "compiler/host/lowering.h"
#include "compiler/host/scalar_region.h"
#include "ir/collective.h"

namespace softtpu {
namespace {

plan::Groups Indexed(DeviceGroups members, int64_t device_count) {
  plan::Groups groups = {std::move(members), Dims(device_count), Dims(device_count)};
  for (int64_t group = 0; group < std::ssize(groups.members); ++group) {
    for (int64_t rank = 0; rank < std::ssize(groups.members[group]); ++rank) {
      groups.group_of[groups.members[group][rank]] = group;
      groups.rank_of[groups.members[group][rank]] = rank;
    }
  }
  return groups;
}

// The devices that a chain of hand-overs links wait for each other, and for nobody else.
DeviceGroups Linked(const Dims& sources) {
  Dims parent = Sequence(0, std::ssize(sources));
  const auto root = [&](int64_t device) {
    while (parent[device] != device) device = parent[device] = parent[parent[device]];
    return device;
  };
  for (int64_t device = 0; device < std::ssize(sources); ++device) {
    if (sources[device] >= 0) parent[root(device)] = root(sources[device]);
  }
  DeviceGroups groups(sources.size());
  for (int64_t device = 0; device < std::ssize(sources); ++device)
    groups[root(device)].push_back(device);
  std::erase_if(groups, std::mem_fn(&Dims::empty));
  return groups;
}

plan::Collective CollectiveOf(const Op& op, const Signature& signature) {
  using Collective = plan::Collective;
  const int64_t devices = signature.device_count();
  if (op.kind == OpKind::kCollectivePermute || op.kind == OpKind::kCollectiveBroadcast) {
    Dims sources = SourcesOf(op, signature);
    return {Indexed(Linked(sources), devices), Collective::Route{std::move(sources)}};
  }
  plan::Groups groups = Indexed(GroupsOf(op, signature), devices);
  const Type& type = op.operands[0]->type;
  if (op.kind == OpKind::kShare) return {std::move(groups), Collective::Share{}};
  if (op.kind == OpKind::kAllGather)
    return {std::move(groups),
            Collective::Gather{Product(std::span(type.dims).first(op.Int(Attr::kAllGatherDim)))}};
  LaneLoop combine = LowerScalarRegion(op.regions[0]);
  combine.count = type.count();
  return {std::move(groups), Collective::Reduce{std::move(combine)}};
}

uint64_t HashMeaning(const Op& op, const plan::Collective& collective) {
  std::string text = Format("{} {} {} {}", op.info().name, ToString(op.operands[0]->type),
                            ToString(op.result()->type), Join(collective.groups.group_of));
  text += Join(collective.groups.rank_of);
  if (const auto* route = std::get_if<plan::Collective::Route>(&collective.kind))
    text += Join(route->sources);
  for (const Region& combiner : op.regions)
    Walk(combiner, [&](const Op& inner) { text += inner.info().name; });
  return HashBytes(text);
}

}  // namespace

void Lowering::LowerCollective(const Op& op) {
  const Signature& signature = writer_.signature();
  if (op.kind == OpKind::kPerDevice)
    return AppendKernel(op, plan::PerDevice{op.attrs[Attr::kValue].AsLiteral()}, {}, 0, 0);
  if (op.kind == OpKind::kElect)
    return AppendKernel(op, plan::Elect{Indexed(GroupsOf(op, signature), signature.device_count())},
                        {}, 0, 0);
  const std::vector<plan::Slot> reads = fuser_.SlotsOf(op.operands);
  // Every device holds what it has here at the same time.
  fuser_.CloseHoardingGroups();
  const std::vector<plan::Slot> slots = NewSlots(op.results);
  plan::Collective collective = CollectiveOf(op, signature);
  // Different programs share no work.
  collective.id = op.kind == OpKind::kShare ? op.result()->id
                                            : writer_.NewCollectiveId(HashMeaning(op, collective));
  writer_.Append({std::move(collective), reads, Unallocated(slots), &op},
                 static_cast<double>(op.operands[0]->type.count()));
  DefineAll(op.results, slots);
}

}  // namespace softtpu
