#pragma once

#include <memory>
#include <vector>

#include "ir/module.h"

namespace softtpu {

// Has one device do the large work that several would do alike, and share its results. Runs last
// before lowering. Returns what that takes for granted, as Plan::replicas.
//
//   w = w - all_reduce(g)   =>   s = all_reduce(g); w = share(if elected: w - s)
std::vector<std::shared_ptr<const Dims>> ShareReplicatedWork(Module& module);

}  // namespace softtpu
