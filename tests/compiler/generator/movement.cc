#include <algorithm>

#include "tests/compiler/generator/generator.h"

namespace softtpu::testing {

Values Generator::SliceOrPad(Value* x) {
  const bool pads = OneIn(2);
  Dims low;
  Dims high;
  Dims step;
  for (const int64_t size : x->dims()) {
    low.push_back(pads ? Between(-std::min<int64_t>(size / 2, 2), 2) : Between(0, size / 2));
    high.push_back(pads ? Between(-std::min<int64_t>(size / 2, 2), 2)
                        : size - Between(0, size / 2));
    step.push_back((OneIn(4) ? Between(1, 2) : 0) + (pads ? 0 : 1));
  }
  return {pads ? builder_->Pad(x, ValueOf({x->element(), {}}), low, high, step)
               : builder_->Slice(x, low, high, step)};
}

// Arrays of one shape, made of pads, concatenations and slices, and then combined.
Values Generator::Shifts() {
  Builder& builder = *builder_;
  Value* x = AnyValue();
  if (x->rank() == 0 || x->type.count() == 0) return {};
  const auto shifted = [&](Value* y) {
    const int64_t along = Between(0, y->rank() - 1);
    const int64_t size = y->dims()[along];
    const int64_t cut = Between(0, std::min<int64_t>(size - 1, 40));
    if (OneIn(2)) {
      Value* other = OneIn(3) ? ValueOf(y->type) : y;
      return builder.Concatenate(
          {builder.SliceAlong(y, along, cut, size - cut), builder.SliceAlong(other, along, 0, cut)},
          along);
    }
    Dims edges(y->rank());
    Dims gaps(y->rank());
    edges[along] = cut;
    gaps[along] = OneIn(3) ? 1 : 0;
    Value* padded = builder.Pad(y, ValueOf({y->element(), {}}), edges, edges, gaps);
    const int64_t step = OneIn(2) ? 1 + gaps[along] : 1;
    return builder.SliceAlong(padded, along, Between(0, 2 * cut), size, step);
  };
  Value* combined = x;
  for (int64_t left = Between(1, 3); left > 0; --left) {
    Value* term = OneIn(3) ? shifted(shifted(x)) : shifted(x);
    if (OneIn(5)) values_.push_back(term);
    combined = builder.Binary(Choose({OpKind::kAdd, OpKind::kMaximum}), combined, term);
  }
  return {combined};
}

Values Generator::DynamicWindow(Value* x) {
  Dims sizes;
  Values starts;
  for (const int64_t size : x->dims()) {
    sizes.push_back(OneIn(2) ? size : Between(std::min<int64_t>(size, 1), size));
    Value* start = Index({}, size);
    starts.push_back(starts.empty() ? start : builder_->Convert(start, starts[0]->element()));
  }
  Value* window = builder_->DynamicSlice(x, starts, sizes);
  if (OneIn(3)) return {window};
  // An update may well be made of the array that it changes.
  values_.push_back(window);
  if (OneIn(2)) std::ranges::reverse(starts);
  return {builder_->DynamicUpdateSlice(x, ValueOf(window->type), starts)};
}

Values Generator::Movement() {
  Value* x = AnyValue();
  const int64_t rank = x->rank();
  switch (Between(0, 8)) {
    case 0: return {builder_->Transpose(x, Permutation(rank))};
    case 1: return {builder_->Reverse(x, SomeOf(rank))};
    case 2:
      return {builder_->Reshape(
          x, OneIn(3) ? Dims{x->type.count()} : Pick(x->dims(), Permutation(rank)))};
    case 3: {
      if (rank > 3) return {};
      const Dims order = Permutation(rank + 1);
      return {builder_->Broadcast(
          x, Pick(Concat(x->dims(), {Between(1, 9)}), InversePermutation(order)),
          Pick(order, Sequence(0, rank)))};
    }
    case 4: {
      if (rank == 0) return {};
      const int64_t along = Between(0, rank - 1);
      if (OneIn(3) && x->rank() < 4) {
        const Dims column = Concat(x->dims(), {1});
        Values stacked;
        for (int64_t left = Between(2, 4); left > 0; --left)
          stacked.push_back(builder_->Reshape(ValueOf(x->type), column));
        return {builder_->Concatenate(stacked, rank)};
      }
      Type other = x->type;
      if (OneIn(2)) other.dims[along] = Between(0, 3);
      return {builder_->Concatenate({x, ValueOf(other), OneIn(2) ? x : ValueOf(x->type)}, along)};
    }
    case 5:
    case 6: return SliceOrPad(x);
    default: return DynamicWindow(x);
  }
}

Values Generator::GatherOrScatter() {
  Value* x = AnyValue();
  if (x->type.count() == 0) return {};
  // Each dimension is batched with one of the indices, collapsed, or part of the window.
  Dims batching;
  Dims collapsed;
  Dims indexed;
  Dims sizes(x->rank(), 1);
  for (int64_t i = 0; i < x->rank(); ++i) {
    const int64_t role = Between(0, 5);
    if (role < 3) (role == 0 ? batching : collapsed).push_back(i);
    if (role >= 3) sizes[i] = OneIn(2) ? x->dims()[i] : Between(1, x->dims()[i]);
    if (role > 0 && !OneIn(3)) indexed.push_back(i);
  }
  indexed = Pick(indexed, Permutation(std::ssize(indexed)));
  Dims index_dims = Pick(x->dims(), batching);
  Dims index_batching = Sequence(0, std::ssize(batching));
  for (int64_t left = Between(0, 2); left > 0; --left) index_dims.push_back(Between(1, 6));
  if (Product(index_dims) * Product(sizes) > kMostElements) return {};
  const int64_t batch_rank = std::ssize(index_dims);
  const int64_t vector_dim = Between(0, batch_rank);
  if (vector_dim < batch_rank || indexed.size() != 1 || OneIn(2))
    index_dims.insert(index_dims.begin() + vector_dim, std::ssize(indexed));
  for (int64_t& dimension : index_batching) dimension += dimension >= vector_dim ? 1 : 0;
  const int64_t window_rank = x->rank() - std::ssize(batching) - std::ssize(collapsed);
  Dims window_dims = Pick(Permutation(batch_rank + window_rank), Sequence(0, window_rank));
  std::ranges::sort(window_dims);
  Value* indices = Index(index_dims, indexed.empty() ? 1 : x->dims()[indexed[0]]);
  Value* gathered = builder_->CreateOne(OpKind::kGather, {x, indices},
                                        {{Attr::kCollapsedSliceDims, collapsed},
                                         {Attr::kIndexVectorDim, vector_dim},
                                         {Attr::kOffsetDims, window_dims},
                                         {Attr::kOperandBatchingDims, batching},
                                         {Attr::kSliceSizes, sizes},
                                         {Attr::kStartIndexMap, indexed},
                                         {Attr::kStartIndicesBatchingDims, index_batching}});
  if (OneIn(2)) return {gathered};

  // Windows apply in order, so even the bits of a float sum are determined.
  const Type scalar = {x->element(), {}};
  const Region combiner =
      OneIn(3) ? builder_->BuildRegion({scalar, scalar},
                                       [](const Values& pair) { return Values{pair[1]}; })
               : builder_->Combiner(Choose({OpKind::kAdd, OpKind::kMaximum, OpKind::kMultiply}),
                                    scalar.element);
  return builder_->Create(OpKind::kScatter, {x, indices, ValueOf(gathered->type)},
                          {{Attr::kIndexVectorDim, vector_dim},
                           {Attr::kInputBatchingDims, batching},
                           {Attr::kInsertedWindowDims, collapsed},
                           {Attr::kScatterDimsToOperandDims, indexed},
                           {Attr::kScatterIndicesBatchingDims, index_batching},
                           {Attr::kUpdateWindowDims, window_dims}},
                          {}, {combiner});
}

}  // namespace softtpu::testing
