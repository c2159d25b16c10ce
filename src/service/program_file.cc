#include "service/program_file.h"

#include <algorithm>
#include <random>

#include "base/version.h"
#include "formats/hlo/numbers.h"
#include "formats/hlo/text.h"
#include "formats/mlir_bytecode.h"
#include "formats/stablehlo_import.h"
#include "ir/literal.h"
#include "report/run_report.h"
#include "runtime/device/stream.h"
#include "runtime/device/transfer.h"
#include "scalar/element_ops.h"
#include "service/open_slice.h"

namespace softtpu {
namespace {

Source Recognise(std::string_view contents) {
  if (contents.size() >= 4 && mlir::IsBytecode(contents))
    return {ProgramFormat::kStableHlo, std::string(contents)};
  if (std::ranges::none_of(contents, [](unsigned char byte) { return byte < '\t'; }))
    return {ProgramFormat::kHlo, hlo::ParseText(contents)};
  // A snapshot's first field is an HloProto, whose first field is the module.
  for (int depth = 0; depth < 3; ++depth) {
    const proto::Fields fields(contents);
    if (fields.Has(hlo::module_field::kComputations) && fields.Has(hlo::module_field::kEntryName))
      return {ProgramFormat::kHlo, std::string(contents)};
    contents = fields.Bytes(1);
  }
  throw InvalidArgument("This is neither HLO nor StableHLO bytecode.");
}

hlo::DeviceCounts DevicesOf(const Source& source) {
  if (source.format == ProgramFormat::kHlo) return hlo::CountDevices(source.bytes);
  const Signature signature =
      ImportStableHlo(std::make_shared<const std::string>(source.bytes)).signature;
  return {signature.replica_count, signature.partition_count};
}

std::string MadeUp(const Type& type, std::mt19937_64& random) {
  std::string bytes(type.bytes(), 0);
  const ElementType part = PartType(type.element);
  for (size_t at = 0; IsFloat(part) && at < bytes.size(); at += BytesOf(part)) {
    const uint64_t bits =
        BitsOfNumber(static_cast<double>(static_cast<int64_t>(random())) * 0x1p-63, part);
    std::copy_n(reinterpret_cast<const char*>(&bits), BytesOf(part), &bytes[at]);
  }
  return bytes;
}

std::vector<ContentsRef> Inputs(const Executable& executable, const std::vector<HostArray>& given) {
  const std::vector<Executable::Port>& ports = executable.parameters();
  if (given.size() > ports.size())
    throw InvalidArgument("{} has {} parameters, and was given {} inputs.", executable.name(),
                          ports.size(), given.size());
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): runs are to be repeatable.
  std::vector<ContentsRef> inputs;
  for (size_t i = 0; i < ports.size(); ++i) {
    const ArrayShape& shape = *ports[i].shape;
    const HostArray input =
        i < given.size() ? given[i] : HostArray{ToString(shape.type), MadeUp(shape.type, random)};
    if (input.type != ToString(shape.type) || std::ssize(input.bytes) != shape.type.bytes())
      throw InvalidArgument("Parameter {} is {}, but its input is {} in {} bytes.", i,
                            ToString(shape.type), input.type, input.bytes.size());
    inputs.push_back(CopyFromHost(input.bytes.data(), shape.type, {}));
    inputs.back()->dynamic_sizes = Pick(shape.type.dims, shape.dynamic_dims);
  }
  return inputs;
}

// Its first elements; of a complex number, both parts.
std::string Preview(const Type& type, const std::string& bytes) {
  constexpr int64_t kMost = 12;
  const ElementType part = PartType(type.element);
  if (bytes.empty()) return "";
  const Literal parts({part, {std::ssize(bytes) / BytesOf(part)}}, bytes);
  std::vector<std::string> numbers;
  for (int64_t i = 0; i < std::min(parts.type().count(), kMost); ++i) {
    if (!IsFloat(part))
      numbers.push_back(IsSigned(part) ? Format("{}", parts.Integer(i))
                                       : Format("{}", parts.Bits(i)));
    else
      numbers.push_back(Format("{:.7g}", NumberOfBits(parts.Bits(i), part)));
  }
  if (parts.type().count() > kMost) numbers.emplace_back("...");
  return Join(numbers, " ");
}

FileOutcome Run(const Executable& executable, const std::vector<HostArray>& given) {
  OpenSlice open(Job(executable.slice()));
  const std::vector<ContentsRef> inputs = Inputs(executable, given);
  std::deque<Buffer> buffers;
  std::vector<Call> calls;
  for (int device = 0; device < executable.device_count(); ++device) {
    Call& call = calls.emplace_back(Call{device});
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Executable::Port& port = executable.parameters()[i];
      call.arguments.push_back(
          &buffers.emplace_back(device, port.memory, port.shape, inputs[i], open.hbm(device)));
    }
  }
  RequireSuccess({open.Execute(executable, calls, {})});
  FileOutcome outcome;
  for (size_t i = 0; i < calls[0].results.size(); ++i) {
    const ArrayShape& shape = *executable.results()[i].shape;
    const Type type = {shape.type.element, ActualDims(shape, *calls[0].results[i])};
    if (calls[0].results[i]->origin != Origin::kReal && !ProcessOptions().dry_zeros) {
      outcome.results.emplace_back();
      outcome.text += Format("result {}: {} skipped\n", i, ToString(type));
      continue;
    }
    HostArray& result =
        outcome.results.emplace_back(HostArray{ToString(type), std::string(type.bytes(), 0)});
    CopyOut(shape.type, *calls[0].results[i], type.dims, Sequence(0, type.rank()),
            result.bytes.data());
    outcome.text += Format("result {}: {} {}\n", i, result.type, Preview(type, result.bytes));
  }
  return outcome;
}

StoredExecutable WithDefaults(Source source) {
  const hlo::DeviceCounts own = DevicesOf(source);
  return {OpenSlice::Configured(), std::move(source),
          WriteCompileOptions({.replica_count = own.replicas,
                               .partition_count = own.partitions,
                               .may_shard_results = {true}})};
}

}  // namespace

StoredExecutable ReadProgramFile(std::string_view contents) {
  return IsStoredExecutable(contents) ? StoredExecutable::Read(contents)
                                      : WithDefaults(Recognise(contents));
}

FileOutcome OpenProgramFile(const FileRequest& request) {
  StoredExecutable file = ReadProgramFile(request.contents);
  if (!request.slice.empty()) file.slice = Slice::Parse(request.slice);
  CompileOptions options = ReadCompileOptions(file.options_proto);
  const auto [replicas, partitions] = request.devices;
  if (replicas != 0) options.replica_count = replicas;
  if (partitions != 0) options.partition_count = partitions;
  if (request.runs || !request.slice.empty() || replicas != 0 || partitions != 0)
    options.device_ids.clear();
  options.whole_ports = request.runs;
  const Executable executable(file.slice, std::move(file.source), WriteCompileOptions(options),
                              Executable::Origin::kStored);
  return request.runs ? Run(executable, request.inputs) : FileOutcome{MemorySummary(executable)};
}

std::string MemorySummary(const Executable& executable) {
  const auto report = std::make_shared<const plan::Report>(executable.report());
  return report::AsText({std::string(PlatformVersion()),
                         report->slice,
                         false,
                         report->hbm_limit,
                         report->hbm.total(),
                         {{report, executable.estimator()->OfRuns(), 0}},
                         {},
                         {},
                         false,
                         0});
}

}  // namespace softtpu
