#pragma once

#include "formats/mlir_decoder.h"

namespace softtpu::mosaic {

using Locations = std::unordered_map<const mlir::Operation*, LocationRef>;

// Newer releases of JAX send a kernel's locations apart from it, as the `tpu.locs` of an empty
// module. Gives those of the ops in `module`, or none if the list does not fit them.
Locations ReadLocations(const std::shared_ptr<const std::string>& bytecode,
                        const mlir::Operation& module);

}  // namespace softtpu::mosaic
