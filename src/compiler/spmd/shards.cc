#include "compiler/spmd/shards.h"

#include <algorithm>
#include <limits>

namespace softtpu::spmd {

Term ShardBuilder::ByRank(const Splits& splits, FunctionRef<int64_t(int64_t)> number) {
  Dims by_rank(Count(splits));
  for (int64_t rank = 0; rank < std::ssize(by_rank); ++rank) by_rank[rank] = number(rank);
  const bool narrow = std::ranges::all_of(
      by_rank, [](int64_t n) { return std::abs(n) < std::numeric_limits<int32_t>::max() / 2; });
  const ElementType element = narrow ? ElementType::kS32 : ElementType::kS64;
  if (AllEqual(by_rank, by_rank[0])) return {*this, FullInteger({element, {}}, by_rank[0])};
  Dims table(partition_count());
  for (int64_t partition = 0; partition < partition_count(); ++partition)
    table[partition] = by_rank[RankIn(splits, partition)];
  Value* constant = Constant(Literal::FromIntegers({element, {partition_count()}}, table));
  return {*this, Reshape(DynamicSlice(constant, {CreateOne(OpKind::kPartitionId, {})}, {1}), {})};
}

Term ShardBuilder::Positions(const Dims& shard, int64_t dim, const Splits& splits) {
  Value* first = ByRank(splits, [&](int64_t rank) { return rank * shard[dim]; });
  return Term(*this, Iota({first->element(), shard}, dim)) + Broadcast(first, shard);
}

Value* ShardBuilder::MaskPadding(const Sharded& x, int64_t dim, Value* fill) {
  const Splits& splits = x.placement.dims[dim];
  if (x.sizes[dim] % Count(splits) == 0) return x.shard;
  const Dims& dims = x.shard->dims();
  return Select(Positions(dims, dim, splits) < x.sizes[dim], x.shard,
                Broadcast(Convert(fill, x.shard->element()), dims));
}

Value* ShardBuilder::NeutralZero(const Type& type) {
  if (!IsComplex(type.element)) return Full(type, -0.0);
  Value* part = Full(type.With(PartType(type.element)), -0.0);
  return Binary(OpKind::kComplex, part, part);
}

Values ShardBuilder::StartsAlong(int64_t rank, int64_t dim, Value* start) {
  Values starts(rank, Full(start->type, 0));
  starts[dim] = start;
  return starts;
}

Value* ShardBuilder::DynamicSliceAlong(Value* x, int64_t dim, Value* start, int64_t count) {
  Dims sizes = x->dims();
  sizes[dim] = count;
  if (const auto known = ConstantOf(start))
    return SliceAlong(x, dim, std::clamp<int64_t>(*known, 0, x->dims()[dim] - count), count);
  return DynamicSlice(x, StartsAlong(x->rank(), dim, start), sizes);
}

Attributes ShardBuilder::Among(const Splits& splits, bool numbers_devices) {
  DeviceGroups groups;
  for (int64_t device = 0;
       device < (numbers_devices ? module().signature.device_count() : partition_count());
       ++device) {
    if (RankIn(splits, device) != 0) continue;
    Dims& group = groups.emplace_back(Count(splits));
    for (int64_t rank = 0; rank < std::ssize(group); ++rank)
      group[rank] = WithRank(splits, device, rank);
  }
  return {{Attr::kChannelId, next_channel_++},
          {Attr::kReplicaGroups, GroupsAttribute(groups)},
          {Attr::kUseGlobalDeviceIds, numbers_devices}};
}

Value* ShardBuilder::AllReduce(Value* x, const Splits& splits, OpKind combiner) {
  if (splits.empty()) return x;
  Splits sorted = splits;
  std::ranges::sort(sorted, std::greater());
  return Create(OpKind::kAllReduce, {x}, Among(sorted, true), {},
                {Combiner(combiner, x->element())})[0];
}

Value* ShardBuilder::AllGather(Value* x, const Splits& splits, int64_t dim) {
  if (splits.empty()) return x;
  Attributes attrs = Among(splits, true);
  attrs.Set(Attr::kAllGatherDim, dim);
  Type type = x->type;
  type.dims[dim] *= Count(splits);
  return CreateOne(OpKind::kAllGather, {x}, std::move(attrs), {type});
}

Value* ShardBuilder::ReduceScatter(Value* x, const Splits& splits, int64_t dim) {
  Attributes attrs = Among(splits, true);
  attrs.Set(Attr::kScatterDimension, dim);
  Type type = x->type;
  type.dims[dim] /= Count(splits);
  return Create(OpKind::kReduceScatter, {x}, std::move(attrs), {type},
                {Combiner(OpKind::kAdd, x->element())})[0];
}

Value* ShardBuilder::AllToAll(Value* x, const Splits& splits, int64_t split_dim,
                              int64_t concat_dim) {
  Attributes attrs = Among(splits, false);
  attrs.Set(Attr::kSplitDimension, split_dim);
  attrs.Set(Attr::kConcatDimension, concat_dim);
  attrs.Set(Attr::kSplitCount, Count(splits));
  return CreateOne(OpKind::kAllToAll, {x}, std::move(attrs));
}

Value* ShardBuilder::Permute(Value* x, FunctionRef<int64_t(int64_t)> source) {
  Dims pairs;
  int64_t staying = 0;
  for (int64_t target = 0; target < partition_count(); ++target) {
    const int64_t from = source(target);
    if (from >= 0) pairs.insert(pairs.end(), {from, target});
    staying += from == target ? 1 : 0;
  }
  if (staying == partition_count()) return x;
  return CreateOne(OpKind::kCollectivePermute, {x},
                   {{Attr::kChannelId, next_channel_++}, {Attr::kSourceTargetPairs, pairs}});
}

Value* ShardBuilder::BroadcastFrom(Value* x, const Dims& partitions) {
  return CreateOne(
      OpKind::kCollectiveBroadcast, {x},
      {{Attr::kChannelId, next_channel_++}, {Attr::kReplicaGroups, GroupsAttribute({partitions})}});
}

}  // namespace softtpu::spmd
