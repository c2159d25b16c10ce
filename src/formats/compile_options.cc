// Field numbers are those of compile_options.proto and xla_data.proto in XLA.
#include "formats/compile_options.h"

#include <cstring>

#include "base/error.h"

namespace softtpu {
namespace {

using proto::Fields;
using proto::Message;

enum Field : uint16_t {
  kParameterLayouts = 1,
  kBuild = 3,
  kPortable,
  kOverrides = 7,
  kWholePorts = 1000
};
enum BuildField : uint8_t {
  kResultLayout = 2,
  kReplicas = 4,
  kPartitions,
  kAssignment = 9,
  kMayShardResults = 12,
  kMayShardParameters = 18,
};

// A string, a switch, an integer or a double.
std::string OverrideValue(const Fields& value) {
  if (value.Has(1)) return std::string(value.Bytes(1));
  if (double number = 0; value.Bytes(4).size() == sizeof number) {
    std::memcpy(&number, value.Bytes(4).data(), sizeof number);
    return Format("{}", number);
  }
  return Format("{}", value.Int(value.Has(2) ? 2 : 3));
}

CompileOptions Read(const Fields& fields) {
  const Fields build = fields.Inner(kBuild);
  const auto flags = [&](BuildField field) {
    const Dims values = build.Ints(field);
    return std::vector<bool>(values.begin(), values.end());
  };
  CompileOptions options = {build.Has(kReplicas) ? build.Int(kReplicas) : 1,
                            build.Has(kPartitions) ? build.Int(kPartitions) : 1,
                            ReadDeviceAssignment(build.Bytes(kAssignment)),
                            fields.Int(kPortable) != 0,
                            flags(kMayShardParameters),
                            flags(kMayShardResults)};
  for (const Fields& shape : fields.AllInner(kParameterLayouts))
    options.parameter_layouts.push_back(hlo::ReadShape(shape));
  if (build.Has(kResultLayout)) options.result_layout = hlo::ReadShape(build.Inner(kResultLayout));
  options.whole_ports = fields.Int(kWholePorts) != 0;
  for (const Fields& entry : fields.AllInner(kOverrides))
    options.overrides.emplace_back(entry.Bytes(1), OverrideValue(entry.Inner(2)));
  return options;
}

}  // namespace

CompileOptions ReadCompileOptions(std::string_view proto) {
  CompileOptions options;
  try {
    options = Read(Fields(proto));
  } catch (const Error& error) {
    throw InvalidArgument("The compile options are damaged. {}", error.message());
  }
  if (options.replica_count < 1 || options.partition_count < 1 ||
      (!options.device_ids.empty() &&
       std::ssize(options.device_ids) !=
           CheckedMultiply(options.replica_count, options.partition_count))) {
    throw InvalidArgument(
        "The compile options ask for {} replicas of {} partitions, and assign {} devices.",
        options.replica_count, options.partition_count, options.device_ids.size());
  }
  return options;
}

std::string WriteCompileOptions(const CompileOptions& options) {
  Message build;
  build.Int(kReplicas, options.replica_count)
      .Int(kPartitions, options.partition_count)
      .Bytes(kAssignment, WriteDeviceAssignment(options))
      .Ints(kMayShardResults, {options.may_shard_results.begin(), options.may_shard_results.end()})
      .Ints(kMayShardParameters,
            {options.may_shard_parameters.begin(), options.may_shard_parameters.end()});
  if (options.result_layout) build.Add(kResultLayout, hlo::WriteShape(*options.result_layout));
  Message proto;
  for (const hlo::Shape& shape : options.parameter_layouts)
    proto.Add(kParameterLayouts, hlo::WriteShape(shape));
  for (const auto& [name, value] : options.overrides)
    proto.Add(kOverrides, Message().Bytes(1, name).Add(2, Message().Bytes(1, value)));
  return proto.Add(kBuild, build)
      .Int(kPortable, options.portable)
      .Int(kWholePorts, options.whole_ports)
      .bytes();
}

// The proto lists devices partition by partition.
Dims ReadDeviceAssignment(std::string_view proto) {
  std::vector<Dims> by_partition;
  for (const Fields& partition : Fields(proto).AllInner(3)) {
    by_partition.push_back(partition.Ints(1));
    if (by_partition.back().size() != by_partition[0].size())
      throw InvalidArgument("The device assignment is not rectangular.");
  }
  Dims ids;
  for (size_t replica = 0; !by_partition.empty() && replica < by_partition[0].size(); ++replica) {
    for (const Dims& partition : by_partition) ids.push_back(partition[replica]);
  }
  return ids;
}

std::string WriteDeviceAssignment(const CompileOptions& options) {
  if (options.device_ids.empty()) return "";
  if (std::ssize(options.device_ids) !=
      CheckedMultiply(options.replica_count, options.partition_count))
    throw InvalidArgument("The device assignment has {} devices, for {} replicas of {} partitions.",
                          options.device_ids.size(), options.replica_count,
                          options.partition_count);
  Message proto = Message().Int(1, options.replica_count).Int(2, options.partition_count);
  for (int64_t partition = 0; partition < options.partition_count; ++partition) {
    Dims ids(options.replica_count);
    for (int64_t replica = 0; replica < options.replica_count; ++replica)
      ids[replica] = options.device_ids[replica * options.partition_count + partition];
    proto.Add(3, Message().Ints(1, ids));
  }
  return proto.bytes();
}

}  // namespace softtpu
