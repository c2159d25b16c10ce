#include "service/pricing.h"

#include <nlohmann/json.hpp>

#include "base/float_mode.h"
#include "compiler/target/one_instruction.h"
#include "service/program_file.h"

namespace softtpu {
namespace {

nlohmann::json PricesOf(const plan::TargetProgram& program, const Machine& machine,
                        const PredictedInputs& predictions, const PriceRequest& request) {
  const auto time = [&](const Machine& under) {
    return Simulator(program, under, predictions).Run({}, Detail::kTotals);
  };
  const plan::Timing timing = time(machine);
  nlohmann::json prices = {{"chip", machine.slice.generation().name},
                           {"seconds", timing.seconds},
                           {"likely_seconds", {timing.likely.low, timing.likely.high}},
                           {"seconds_by_work", nlohmann::json::object()},
                           {"trial_seconds", nlohmann::json::array()}};
  for (size_t kind = 0; kind < kWorkKinds.size(); ++kind) {
    if (timing.seconds_by_work[kind] > 0)
      prices["seconds_by_work"][std::string(kWorkKinds[kind].key)] = timing.seconds_by_work[kind];
  }
  for (const std::string_view trial : request.trials) {
    Machine other = machine;
    other.model = std::make_shared<const MachineModel>(Overridden(*machine.model, trial));
    // Many are for another generation.
    prices["trial_seconds"].push_back(*other.model == *machine.model ? timing.seconds
                                                                     : time(other).seconds);
  }
  return prices;
}

}  // namespace

std::string PriceProgram(const PriceRequest& request) {
  const TpuFloatMode mode;
  StoredExecutable file = ReadProgramFile(request.contents);
  const Slice slice = Slice::Parse(request.slice);
  const auto model = std::make_shared<const MachineModel>(
      Overridden(BuiltInMachineModel(slice.generation()), request.table));
  if (request.is_instruction) {
    const hlo::DeviceCounts devices = hlo::CountDevices(file.source.bytes);
    const int64_t count = CheckedMultiply(devices.replicas, devices.partitions);
    if (count < 1 || count > slice.device_count())
      throw InvalidArgument("It needs {} devices, which {} does not have.", count, slice.Name());
    const Machine machine = {slice, TargetOf(slice), Sequence(0, count), nullptr, model};
    hlo::Imported imported = hlo::Import(file.source.bytes, devices, hlo::Layouts::kKept);
    const plan::TargetProgram program = target::AsOneInstruction(
        std::move(imported.module), imported.layouts, machine.target.tiling);
    return PricesOf(program, machine, {}, request).dump();
  }
  const Executable executable(slice, std::move(file.source), file.options_proto,
                              Executable::Origin::kStored, model);
  const Compiled& compiled = executable.compiled();
  nlohmann::json prices = PricesOf(compiled.target(), compiled.machine(),
                                   PredictedInputsOf(compiled.program()), request);
  prices["peak_bytes"] = executable.report().live_peak;
  prices["temporary_bytes"] = executable.report().hbm.temporaries;
  return prices.dump();
}

}  // namespace softtpu
