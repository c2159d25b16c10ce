#include "service/executable.h"

#include <algorithm>

#include "base/best_effort.h"
#include "base/float_mode.h"
#include "base/hash.h"
#include "base/job_clock.h"
#include "base/options.h"
#include "base/warning.h"
#include "compiler/cost/operation_count.h"
#include "compiler/cost/traffic.h"
#include "compiler/counts/sites.h"
#include "compiler/dry/result_origins.h"
#include "compiler/dry/trace_data_flow.h"
#include "formats/hlo/print.h"
#include "formats/op_sharding.h"
#include "ir/builder.h"
#include "ir/collective.h"
#include "ir/kernel.h"
#include "ir/printer.h"
#include "record/dump.h"
#include "record/idle_watch.h"
#include "record/program_export.h"
#include "report/xspace.h"
#include "runtime/device/transfer.h"
#include "runtime/exec/program.h"
#include "service/hbm_checks.h"
#include "service/stored_executable.h"

namespace softtpu {
namespace {

MemoryKind ParseMemoryKind(const std::string& name) {
  if (name.empty()) return MemoryKind::kDevice;
  const auto* found = std::ranges::find(kMemoryKindNames, name);
  if (found == kMemoryKindNames.end())
    throw InvalidArgument("'{}' is not a memory kind. There are {}.", name, Join(kMemoryKindNames));
  return static_cast<MemoryKind>(found - kMemoryKindNames.begin());
}

std::vector<Executable::Port> DescribePorts(const std::vector<Port>& ports, const Values& values,
                                            const std::vector<plan::PortReport>& reports,
                                            int64_t partition_count) {
  std::vector<Executable::Port> described;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    described.push_back(
        {std::make_shared<ArrayShape>(
             ArrayShape{values[i]->type, port.dynamic_dims, reports[i].layout, reports[i].bytes}),
         ParseMemoryKind(port.memory_kind), reports[i].aliased_result >= 0,
         WriteOpSharding(port.placement, partition_count)});
  }
  return described;
}

CompileOptions ReadOptionsFor(const Slice& slice, std::string_view proto) {
  CompileOptions options = ReadCompileOptions(proto);
  CheckCompilerOptions(options.overrides);
  const int64_t count = CheckedMultiply(options.replica_count, options.partition_count);
  if (count > slice.device_count()) {
    throw InvalidArgument("The program needs {} devices, and the slice {} has {}.", count,
                          slice.Name(), slice.device_count());
  }
  if (options.device_ids.empty() && !options.portable) options.device_ids = Sequence(0, count);
  std::vector<bool> assigned(slice.device_count());
  for (const int64_t id : options.device_ids) {
    if (id < 0 || id >= slice.device_count())
      throw InvalidArgument("The slice {} has no device {}.", slice.Name(), id);
    if (assigned[id]) throw InvalidArgument("The device assignment names device {} twice.", id);
    assigned[id] = true;
  }
  if (count > 1 && options.portable)
    throw InvalidArgument("A portable executable must be for one device.");
  return options;
}

Machine MachineFor(const Slice& slice, const CompileOptions& options, Executable::Origin origin) {
  const Target usual = TargetOf(slice);
  Machine machine = {slice, TargetOf(slice, options.overrides), options.device_ids};
  // Arrays have their layouts already. And a file must not choose where to write.
  machine.target.tiling = usual.tiling;
  if (origin == Executable::Origin::kStored) {
    machine.target.dump_folder = usual.dump_folder;
    machine.target.kernel_dump_folder = usual.kernel_dump_folder;
  }
  return machine;
}

// The same tuples, around the next ports.
hlo::Shape WithPorts(const hlo::Shape& shape, std::vector<Executable::Port>::const_iterator& port) {
  return shape.Map([&](const hlo::Shape& /*leaf*/) {
    const Executable::Port& next = *port++;
    hlo::Shape leaf = {next.shape->type, next.shape->dynamic_dims, next.shape->layout};
    if (next.memory != MemoryKind::kDevice) leaf.layout->memory_space = Layout::kHostSpace;
    if (leaf.type.element == ElementType::kToken) leaf.layout.reset();
    return leaf;
  });
}

// An s32 scalar that is ready when the array is.
ContentsRef SizeOf(const ShapeRef& shape, const ContentsRef& array, int64_t dim) {
  const auto size =
      std::make_shared<Contents>(Contents{std::make_shared<Event>(), Storage(sizeof(int32_t))});
  array->ready->OnFinish([shape, array, dim, size](const Event::Outcome& outcome) {
    if (!outcome)
      *reinterpret_cast<int32_t*>(size->storage.data()) =
          static_cast<int32_t>(ActualDims(*shape, *array)[dim]);
    size->ready->Finish(outcome);
  });
  return size;
}

// A custom call's configuration names source files, so a kernel counts by its body.
uint64_t HashOf(const Module& module) {
  Module plain = Clone(module);
  uint64_t hash = 0;
  Walk(plain.main, [&](Op& op) {
    if (const mosaic::Kernel* kernel = mosaic::KernelOf(op))
      hash = HashCombine(hash, HashOf(kernel->body));
    if (op.Is(OpInfo::kCustom)) op.attrs.Set(Attr::kBackendConfig, {});
  });
  return HashBytes(PrintStableHlo(plain), hash);
}

void ReportGatheredOps(const Signature& signature) {
  const Severity severity = ProcessOptions().gathered_ops;
  if (signature.gathered_ops.empty() || severity == Severity::kAllow) return;
  const std::string text = Format("{} gathers a sharded operand to run:\n  {}", signature.name,
                                  Join(signature.gathered_ops, "\n  "));
  if (severity == Severity::kError)
    throw InvalidArgument("SOFTTPU_GATHERED is 'error', and {}", text);
  WarnOnce(text, text);
}

}  // namespace

Executable::Executable(const Slice& slice, Source source, std::string options_proto, Origin origin,
                       std::shared_ptr<const MachineModel> model)
    : source_(std::make_shared<const Source>(std::move(source))),
      options_proto_(std::move(options_proto)),
      options_(ReadOptionsFor(slice, options_proto_)),
      fingerprint_(Format("{:016x}", HashBytes(source_->bytes, HashBytes(options_proto_)))) {
  const job_clock::OwnWork work;
  Machine machine = MachineFor(slice, options_, origin);
  if (model != nullptr) machine.model = std::move(model);
  const TpuFloatMode mode;
  const Inspection inspection = InspectionOf(fingerprint_, machine.target);
  if (!ProcessOptions().dump_folder.empty()) {
    Dump(fingerprint_, "softtpu", StoreExecutable(slice, *source_, options_proto_));
    Dump(fingerprint_, source_->format == ProgramFormat::kHlo ? "input.hlo.pb" : "input.mlirbc",
         source_->bytes);
  }
  const hlo::Imported imported = ImportSource(source_, options_);
  compiled_ = std::make_shared<const Compiled>(
      imported.module, imported.is_partitioned ? Form::kPartitioned : Form::kWhole, machine,
      inspection);
  Describe(imported);
  if (!machine.target.dump_folder.empty())
    DumpAsXla(machine.target.dump_folder, *compiled_, ExportedShape());
  ReportGatheredOps(module().signature);
  RecordedProgram recorded = RecordProgram(fingerprint_, HashBytes(source_->bytes), compiled_);
  number_ = recorded.number;
  estimator_ = std::move(recorded.estimator);
  if (job_clock::IsOn()) IdleWatch::OfProcess().NoteCompilation();
  if (launch_report().verdict() != plan::Verdict::kFits) CheckProgramFits(report());
}

void Executable::Describe(const hlo::Imported& imported) {
  missing_constant_ = imported.missing_constant;
  must_alias_ = imported.must_alias;
  Walk(module().main, [&](const Op& op) {
    const mosaic::Kernel* kernel = mosaic::KernelOf(op);
    kinds_.set(static_cast<int>(op.kind));
    has_collectives_ |= IsCollective(op) || (kernel != nullptr && kernel->communicates);
  });
  parameters_ = DescribePorts(module().signature.parameters, module().main.arguments,
                              launch_report().parameters, options_.partition_count);
  results_ = DescribePorts(module().signature.results, module().main.results,
                           launch_report().results, options_.partition_count);
  parameters_.resize(imported.module.main.arguments.size());
  auto port = parameters_.cbegin();
  for (const hlo::Shape& parameter : imported.shape.parameters)
    shape_.parameters.push_back(WithPorts(parameter, port));
  port = results_.cbegin();
  shape_.result = WithPorts(imported.shape.result, port);
}

uint64_t Executable::ComputationHash() const {
  const std::lock_guard lock(mutex_);
  if (!computation_hash_)
    computation_hash_ = HashBytes(Format("{}", Join(options_.device_ids)), HashOf(module()));
  return *computation_hash_;
}

const std::shared_ptr<TimeEstimator>& Executable::estimator() const {
  const std::lock_guard lock(mutex_);
  if (estimator_ == nullptr) estimator_ = std::make_shared<TimeEstimator>(compiled_);
  return estimator_;
}

diagnosis::Examiner& Executable::examiner() const {
  const std::lock_guard lock(mutex_);
  if (examiner_ == nullptr) {
    const TpuFloatMode mode;
    examiner_ = std::make_shared<diagnosis::Examiner>(
        WithChipNumerics(module(), compiled_->machine().target));
  }
  return *examiner_;
}

const std::shared_ptr<const report::TracedProgram>& Executable::traced() const {
  const std::lock_guard lock(mutex_);
  if (traced_ == nullptr) {
    // A program that HLO cannot show is traced all the same.
    report::TracedProgram traced = {HashBytes(fingerprint_) >> 16, report()};
    BestEffort([&] {
      traced.hlo = ExportWithBuffers(*compiled_, ExportedShape()).bytes();
      traced.instructions = hlo::PrintInstructions(proto::Fields(traced.hlo).Bytes(1));
    });
    traced_ = std::make_shared<const report::TracedProgram>(std::move(traced));
  }
  return traced_;
}

std::vector<std::pair<std::string_view, double>> Executable::Costs() const {
  const OperationCount count = CountOperations(module());
  const plan::Timing& timing = *estimator()->before_runs();
  const auto uncounted = std::ranges::count_if(timing.assumptions, &plan::Assumption::is_uncounted);
  return {{"flops", count.flops},
          {"transcendentals", count.transcendentals},
          {"bytes accessed", BytesAccessed(compiled_->target(), *compiled_->machine().model)},
          {"optimal_seconds", timing.seconds},
          {"likely_seconds_low", timing.likely.low},
          {"likely_seconds_high", timing.likely.high},
          {"uncounted loops", static_cast<double>(uncounted)},
          {"assumptions", static_cast<double>(timing.assumptions.size())},
          {"gathered ops", static_cast<double>(module().signature.gathered_ops.size())}};
}

// Dynamic arrays are padded by now, and their sizes are further parameters and results.
hlo::ProgramShape Executable::ExportedShape() const {
  const auto padded = [](const hlo::Shape& leaf) { return hlo::Shape{leaf.type, {}, leaf.layout}; };
  const hlo::Shape size = {{ElementType::kS32, {}}, {}, Layout()};
  hlo::ProgramShape shape = {{}, shape_.result.Map(padded)};
  for (const hlo::Shape& parameter : shape_.parameters)
    shape.parameters.push_back(parameter.Map(padded));
  shape.parameters.insert(shape.parameters.end(),
                          module().main.arguments.size() - parameters_.size(), size);
  if (const size_t count = module().main.results.size() - results_.size(); count > 0) {
    if (!shape.result.is_tuple) shape.result = hlo::Shape::Tuple({shape.result});
    shape.result.elements.insert(shape.result.elements.end(), count, size);
  }
  return shape;
}

std::string Executable::Hlo() const {
  return ExportDeviceProgram(*compiled_, ExportedShape(), std::numeric_limits<int64_t>::max())
      .bytes();
}

std::string Executable::HloWithConfig() const {
  const hlo::ProgramShape shape = ExportedShape();
  const proto::Message config = proto::Message()
                                    .Add(1, hlo::WriteProgramShape(shape))
                                    .Int(4, options_.replica_count)
                                    .Int(5, options_.partition_count);
  return proto::Message().Add(1, ExportTargetProgram(*compiled_, shape)).Add(2, config).bytes();
}

void Executable::AppendSizes(std::span<const ShapeRef> shapes,
                             std::vector<ContentsRef>& inputs) const {
  for (size_t i = 0; i < parameters_.size(); ++i) {
    for (const int64_t dim : parameters_[i].shape->dynamic_dims)
      inputs.push_back(SizeOf(shapes[i], inputs[i], dim));
  }
}

const std::shared_ptr<const Program>& Executable::HostProgram(bool is_timed) const {
  if (missing_constant_) throw Error(*missing_constant_);
  const bool notes = is_timed && estimator()->is_open();
  const std::lock_guard lock(mutex_);
  std::shared_ptr<const Program>& kept = notes ? noting_program_ : host_program_;
  if (kept == nullptr) {
    const TpuFloatMode mode;
    const Options& options = ProcessOptions();
    const Target& target = compiled_->machine().target;
    const Inspection inspection = InspectionOf(fingerprint_, target);
    Module computed = WithChipNumerics(module(), target, inspection);
    if (notes) NoteCounts(computed);
    // Of the very module whose large arrays are skipped, in which some have become wider.
    std::optional<plan::DataFlow> flow;
    if (options.dry) {
      flow = TraceDataFlow(computed, slice().device_count());
      flow->withholds = !options.dry_zeros;
    }
    std::vector<std::pair<size_t, int64_t>> zero_results;
    if (!options.dry) zero_results = DropZeroResults(computed);
    auto program = std::make_shared<Program>(CompileForHost(
        std::move(computed), options.dry ? Data::kOnlySmall : Data::kAll, inspection));
    program->flow = std::move(flow);
    program->zero_results = std::move(zero_results);
    kept = std::move(program);
  }
  return kept;
}

}  // namespace softtpu
