#pragma once

#include <string>
#include <string_view>

#include "formats/hlo/shape.h"

namespace softtpu {

// What matters of XLA's CompileOptionsProto.
struct CompileOptions {
  int64_t replica_count = 1;
  int64_t partition_count = 1;
  // Device ids, replica by replica. Empty if the client leaves them to us.
  Dims device_ids;
  // The executable belongs to no device; each launch names one.
  bool portable = false;
  // Whether the compiler may choose the sharding of each parameter and result, or with one entry,
  // of all.
  std::vector<bool> may_shard_parameters;
  std::vector<bool> may_shard_results;
  // The layouts that an HLO program's parameters and result are to have, if the client says.
  std::vector<hlo::Shape> parameter_layouts;
  std::optional<hlo::Shape> result_layout;
  // Ours: every device takes and gives whole arrays, whatever the program's shardings say.
  bool whole_ports = false;
  // The compiler options that the user gave, with their values as text.
  std::vector<std::pair<std::string, std::string>> overrides;
};

CompileOptions ReadCompileOptions(std::string_view proto);
std::string WriteCompileOptions(const CompileOptions& options);

// As a DeviceAssignmentProto.
Dims ReadDeviceAssignment(std::string_view proto);
std::string WriteDeviceAssignment(const CompileOptions& options);

}  // namespace softtpu
