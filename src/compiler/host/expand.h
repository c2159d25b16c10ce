#pragma once

#include "ir/builder.h"

namespace softtpu {

// Rewrites a legal, per-device module into the few ops that the host has kernels for: elementwise
// ops in lanes, views, pad, concatenate, dynamic_update_slice, plain dots, the host's own ops, FFTs
// and factorisations in one orientation, collectives that reduce, gather or route one array,
// control flow and host transfers. An op that is left with an empty operand has only empty results,
// or is one of the last two kinds.
void ExpandForHost(Module& module);

// The expansions, a file for each family. Each takes one op, and returns nothing to keep it.
namespace expand {

using Expansion = std::optional<Values>(Builder& builder, Op& op);

Expansion ComplexElementwise;
Expansion Convolution, RaggedDot;
// `is_fusible` says whether a loop could compute or gather a value as it goes.
std::optional<Values> Dot(Builder& builder, Op& op, FunctionRef<bool(const Value*)> is_fusible);
Expansion Reduce, ReduceWindow, SelectAndScatter;
Expansion Gather, Scatter, DynamicIndices, Pad, Concatenate, Slice, Bitcast;
Expansion Sort, TopK, ApproxTopK;
Expansion RngBitGenerator, Rng;
Expansion Fft, Cholesky, TriangularSolve, Factorisation;
Expansion BatchNorm;
Expansion AllReduce, AllGather, ReduceScatter, AllToAll, RaggedAllToAll, DeviceNumber, TableLookup;

// Any window of `x`, which is read as dense.
Value* View(Builder& builder, Value* x, const Dims& sizes, const Dims& strides, int64_t offset = 0);

// A host.put whose body is a copy of `combiner`.
Values Put(Builder& builder, const Region& combiner, const Values& arrays, Value* offsets,
           const Values& updates, const Dims& sizes, const Dims& strides, int64_t plane_dims = 0);

// The narrowest of s32 and s64 that can index an array.
ElementType OffsetType(const Type& array);

}  // namespace expand
}  // namespace softtpu
