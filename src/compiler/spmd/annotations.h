#pragma once

#include "ir/module.h"
#include "ir/placement.h"

namespace softtpu::spmd {

// Brings an inlined module's shardings to one form, whether they came as Shardy's or as XLA's
// custom calls, and checks them. A constraint's sharding goes to its result. Manual computations
// are inlined, between ops that enter and leave them.
//
//   custom_call @Sharding(x), or sdy.sharding_constraint(x)   =>   one annotation of x
void NormaliseAnnotations(Module& module);

// For such an op: how the outer array is cut into the inner ones.
Placement ManualPart(const Op& op);

// Of those that span all the devices, the first with the most axes. Null if there is none.
std::shared_ptr<const Mesh> MeshOf(const Module& imported);

}  // namespace softtpu::spmd
