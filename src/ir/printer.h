#pragma once

#include <string>

#include "ir/module.h"

namespace softtpu {

// A module as StableHLO in MLIR's generic syntax, for dumps. The host's own ops
// print too, but are not StableHLO.
std::string PrintStableHlo(const Module& module);

}  // namespace softtpu
