#pragma once

#include <span>

#include "runtime/collectives/places.h"
#include "runtime/exec/core.h"

namespace softtpu {

// Gives the parameters that the plan takes to be equal one storage, in cores that have yet to run.
// Returns false if some differ, as a client may make them.
bool UnifyReplicas(const plan::Plan& plan, const Places& places, std::span<Core> cores);

}  // namespace softtpu
