#include "service/open_slice.h"

#include <algorithm>

#include "base/best_effort.h"
#include "base/hash.h"
#include "base/host.h"
#include "base/options.h"
#include "base/version.h"
#include "base/warning.h"
#include "compiler/dry/dry_run.h"
#include "record/run_record.h"
#include "runtime/cluster/cluster.h"
#include "runtime/device/made_up_data.h"
#include "runtime/device/transfer.h"
#include "service/hbm_checks.h"
#include "service/timed_launch.h"

namespace softtpu {
namespace {

void WarnOfSkipping() {
  WarnOnce("dry", Format("this is a dry run. Large arrays have no data, and {}.",
                         ProcessOptions().dry_zeros
                             ? "they and what is computed from them read as zeros"
                             : "the scalars and metrics that are computed from them are made up"));
}

bool IsDonated(const Executable& executable, size_t index, std::span<const int64_t> kept) {
  return executable.parameters()[index].donated && std::ranges::count(kept, index) == 0;
}

// Clients pass any empty array for a token. A TPU compares only the sizes of buffers (error E0102
// in XLA's documentation), and TorchTPU relies on that for dimensions of 1.
bool IsAsGoodAs(const ArrayShape& given, const ArrayShape& wanted) {
  if (given.type == wanted.type) return true;
  if (wanted.type.element == ElementType::kToken) return given.type.bytes() == 0;
  const auto squeezed = [](Type type) {
    std::erase(type.dims, 1);
    return type;
  };
  return given.device_bytes == wanted.device_bytes && squeezed(given.type) == squeezed(wanted.type);
}

ContentsRef CheckedArgument(const Executable& executable, const Call& call, size_t index) {
  const Buffer& argument = *call.arguments[index];
  const ArrayShape& wanted = *executable.parameters()[index].shape;
  const Type& expected = wanted.type;
  if (!IsAsGoodAs(*argument.shape(), wanted) && !MayFit(*argument.shape(), wanted)) {
    throw InvalidArgument("Executable {} expected parameter {} to be {}, but got a buffer of {}.",
                          executable.name(), index, ToString(expected), ToString(argument.type()));
  }
  if (argument.device() != call.device) {
    throw InvalidArgument(
        "Buffer passed to Execute() as argument {} is on device {}, but the program runs on device "
        "{}.",
        index, argument.device(), call.device);
  }
  ContentsRef contents = argument.contents();
  if (contents == nullptr)
    throw InvalidArgument(
        "Invalid buffer passed to Execute() as argument {}: Buffer has been deleted or donated.",
        index);
  return contents;
}

// The first words are libtpu's (vllm-project/tpu-inference#1778).
void CheckDonations(const Executable& executable, const Call& call, std::span<const int64_t> kept) {
  if (std::ranges::none_of(executable.parameters(), &Executable::Port::donated)) return;
  std::vector<std::pair<const Buffer*, size_t>> uses;
  uses.reserve(call.arguments.size());
  for (const Buffer* argument : call.arguments) uses.emplace_back(argument, uses.size());
  std::ranges::sort(uses);
  for (size_t i = 1; i < uses.size(); ++i) {
    if (uses[i - 1].first != uses[i].first) continue;
    const size_t first = uses[i - 1].second;
    const size_t second = uses[i].second;
    const bool donated_first = IsDonated(executable, first, kept);
    const bool donated_second = IsDonated(executable, second, kept);
    if (!donated_first && !donated_second) continue;
    const char* what = "use a buffer that was previously donated";
    if (donated_second)
      what = donated_first ? "donate the same buffer twice"
                           : "donate a buffer which is used by the same call";
    throw InvalidArgument("Attempt to {} in Execute() (flattened argument {}, first use: {}).",
                          what, second, first);
  }
}

uint64_t TransferKey(int64_t key, int to_device) {
  return HashCombine(HashCombine(1, key), to_device);
}

Introductions IntroductionsOf(const Job& job, const KeyValueStore* store) {
  if (store != nullptr && store->put) return ThroughStore(*store, job.own_host());
  const JobOptions& options = JobOptions::OfProcess();
  if (std::ssize(options.process_addresses) == job.host_count())
    return AtListedPorts(options.process_addresses, job.own_host(), options.address);
  throw Error(
      Code::kFailedPrecondition,
      Format("The job has {} hosts, and they find each other through the client's key-value "
             "store, or through TPU_PROCESS_ADDRESSES, which lists {}. In JAX, call "
             "jax.distributed.initialize() before anything uses a device.",
             job.host_count(), options.process_addresses.size()));
}

std::shared_ptr<Cluster> ConnectHosts(const Job& job, const KeyValueStore* store) {
  const JobOptions& options = JobOptions::OfProcess();
  return Cluster::Connect(
      {.own_host = job.own_host(),
       .host_count = job.host_count(),
       .address = options.address,
       .patience = std::chrono::seconds(options.timeout_seconds),
       .description =
           Format("{} on {} hosts, with {}{}", job.slice().Description(), job.host_count(),
                  PlatformVersion(), ProcessOptions().dry ? ", dry" : "")},
      IntroductionsOf(job, store));
}

}  // namespace

void CheckArrayType(const Type& type) {
  CheckLimits(type);
  if (type.element == ElementType::kC128)
    throw InvalidArgument("Element type C128 is not supported on TPU.");
}

OpenSlice::OpenSlice(Job job, const KeyValueStore* store)
    : job_(job),
      faults_(job_, JobOptions::OfProcess().fault),
      target_(TargetOf(slice())),
      queues_(std::make_shared<Queues>(slice().device_count())),
      timetable_(std::make_shared<Timetable>(slice().device_count(),
                                             MachineModelOf(slice().generation()))),
      gatherer_(queues_) {
  HostInstructionSet();
  RefuseIfForked();
  for (int device = 0; device < slice().device_count(); ++device)
    hbm_.push_back(std::make_shared<Hbm>(target_.hbm_bytes));
  if (job_.host_count() > 1) cluster_ = ConnectHosts(job_, store);
  RecordSlice(slice().Name(), job_.own_host(), hbm_);
}

ShapeRef OpenSlice::ShapeOf(Type type, std::optional<Layout> layout) const {
  CheckArrayType(type);
  const int bits = BitsOf(type.element);
  if (layout) CheckLayout(*layout, type.rank());
  Layout whole = layout ? tiling().Complete(type.dims, bits, *std::move(layout))
                        : tiling().Default(type.dims, bits);
  const int64_t bytes = PaddedBytes(whole, type.dims, bits);
  return std::make_shared<ArrayShape>(ArrayShape{std::move(type), {}, std::move(whole), bytes});
}

void OpenSlice::RequireRoom(int device, MemoryKind memory, const ArrayShape& shape) const {
  if (!job_.IsOwn(device))
    throw InvalidArgument("Device {} is not addressable: it belongs to host {}.", device,
                          job_.HostOf(device));
  if (memory != MemoryKind::kDevice) return;
  CheckArrayFits(*hbm_[device], device, shape.device_bytes);
  RecordPeak(hbm_[device]->in_use() + shape.device_bytes);
}

Job OpenSlice::ConfiguredJob() {
  const Slice slice = Slice::Parse(ProcessOptions().slice);
  // A bad machine file fails the start, and not the first compilation.
  MachineModelOf(slice.generation());
  return {slice, JobOptions::OfProcess()};
}

OpenSlice::~OpenSlice() {
  if (cluster_ != nullptr) BestEffort([&] { cluster_->Drain(); });
  BestEffort([&] { Cancel({Code::kCancelled, "The client was closed."}); });
  if (cluster_ != nullptr) BestEffort([&] { cluster_->Leave(); });
}

int OpenSlice::OtherHostOf(int device) const {
  if (device < 0 || device >= slice().device_count() || job_.IsOwn(device))
    throw InvalidArgument("Device {} is not on another host of {}.", device, slice().Name());
  return job_.HostOf(device);
}

EventRef OpenSlice::SendToHost(const Buffer& buffer, int to_device, int64_t key) {
  const int host = OtherHostOf(to_device);
  ContentsRef contents = buffer.LiveContents();
  const Due sent =
      timetable_->BookTransfer(Timetable::Route::kFromDevice, to_device,
                               buffer.shape()->device_bytes, buffer.WhenFilled(contents->ready));
  return cluster_->SendArray(host, TransferKey(key, to_device), std::move(contents), sent);
}

ContentsRef OpenSlice::ReceiveFromHost(const Type& type, int from_device, int to_device,
                                       int64_t key) {
  const int host = OtherHostOf(from_device);
  return cluster_->ReceiveArray(host, TransferKey(key, to_device), type.bytes());
}

void OpenSlice::Cancel(const Error& error) {
  gatherer_.Cancel(error);
  queues_->Cancel(error);
}

const std::shared_ptr<const Program>& OpenSlice::ProgramToRun(const Executable& executable) {
  const std::shared_ptr<const Program>& program = executable.HostProgram(AreLaunchesTimed());
  if (program->plan.skips_arrays) WarnOfSkipping();
  return program;
}

void OpenSlice::Reserve(const Executable& executable, int device, int64_t growth) {
  const plan::Report& report = executable.launch_report();
  CheckLaunchFits(*hbm_[device], device, report, growth);
  hbm_[device]->Reserve(growth, report.hbm.temporaries + report.hbm.constants);
  RecordPeak(hbm_[device]->statistics().peak_total);
}

void OpenSlice::Join(const Executable& executable, const Dims& devices, LaunchPart part,
                     const EventRef& done, job_clock::Nanoseconds inputs_arrive) {
  const job_clock::OwnWork work;
  const std::shared_ptr<const Program>& program = ProgramToRun(executable);
  const int64_t place = IndexOf(devices, part.device);
  TimeLaunch(timetable_, {executable, {&part, 1}, hbm_, done, inputs_arrive, place == 0});
  if (devices.size() > 1 && executable.has_collectives())
    return gatherer_.Arrive(
        {program, executable.name(), executable.fingerprint(), devices, std::move(part), done});
  if (executable.device_count() > 1) part.place = place;
  std::vector<LaunchPart> parts;
  parts.push_back(std::move(part));
  Launch(queues_, program, std::move(parts), done);
}

ContentsRef OpenSlice::Put(const void* data, const Type& type, const Dims& byte_strides) {
  RefuseIfForked();
  CheckArrayType(type);
  const job_clock::OwnWork work;
  const bool is_skipped = ProcessOptions().dry && IsTooLargeForDryRun(type, 1);
  if (is_skipped || IsFromStandIn(data, type, byte_strides)) {
    if (!ProcessOptions().dry) {
      throw Error(Code::kFailedPrecondition,
                  Format("This {} is from a checkpoint that `softtpu stand-in` made, which has no "
                         "weights. Run with --dry, or load the real checkpoint.",
                         ToString(type)));
    }
    WarnOfSkipping();
    const Origin origin = ProcessOptions().dry_zeros ? Origin::kMadeUp : Origin::kWithheld;
    return std::make_shared<Contents>(Contents{.ready = Event::Succeeded(), .origin = origin});
  }
  return slice().device_count() > 1 ? recent_puts_.Put(data, type, byte_strides)
                                    : CopyFromHost(data, type, byte_strides);
}

std::vector<ContentsRef> OpenSlice::ExchangeProposals(const std::set<int>& hosts,
                                                      std::span<const Call> calls,
                                                      job_clock::Nanoseconds inputs_arrive) {
  std::vector<int> devices;
  for (const Call& call : calls) devices.push_back(call.device);
  const ContentsRef own = ProposeStart(timetable_, std::move(devices), inputs_arrive, last_launch_);
  std::vector<ContentsRef> proposals;
  for (const int host : hosts) {
    if (host == job_.own_host()) continue;
    const uint64_t key = HashCombine(2, proposals_sent_[host]++);
    cluster_->SendArray(host, key, own, {own->ready});
    proposals.push_back(cluster_->ReceiveArray(host, key, own->storage.bytes()));
  }
  return proposals;
}

EventRef OpenSlice::Execute(const Executable& executable, std::span<Call> calls,
                            std::span<const int64_t> kept) {
  RefuseIfForked();
  for (const Call& call : calls) timetable_->AwaitRoom(call.device);
  const EventRef done = Dispatch(executable, calls, kept);
  AwaitComputing(done);
  return done;
}

EventRef OpenSlice::Dispatch(const Executable& executable, std::span<Call> calls,
                             std::span<const int64_t> kept) {
  const job_clock::OwnWork work;
  const size_t count = executable.parameters().size();
  const Dims& devices = executable.options().device_ids;
  std::vector<int> hosts;
  for (size_t i = 0; cluster_ != nullptr && i < devices.size(); ++i)
    hosts.push_back(job_.HostOf(devices[i]));
  const int64_t far_count = std::ssize(hosts) - std::ranges::count(hosts, job_.own_host());
  const bool joins = std::ssize(calls) + far_count < executable.device_count();
  if (joins && far_count > 0 && executable.has_collectives())
    throw Unimplemented(
        "softtpu needs one call for all of a host's devices if a program spans hosts.");
  if (joins && !Contains(devices, calls[0].device))
    throw InvalidArgument("Executable {} is not assigned to device {}.", executable.name(),
                          calls[0].device);
  if (executable.Has(OpKind::kInfeed) || executable.Has(OpKind::kOutfeed))
    throw Unimplemented("{} has infeed or outfeed, which PJRT's C interface cannot serve.",
                        executable.name());
  auto done = std::make_shared<Event>();
  std::vector<LaunchPart> parts;
  parts.reserve(calls.size());
  job_clock::Nanoseconds inputs_arrive = 0;
  for (Call& call : calls) {
    if (call.arguments.size() != count) {
      throw InvalidArgument("Execution supplied {} arguments but compiled program expected {}.",
                            call.arguments.size(), count);
    }
    LaunchPart& part =
        parts.emplace_back(LaunchPart{.device = call.device, .host = std::move(call.host)});
    if (far_count > 0) part.place = IndexOf(devices, call.device);
    part.inputs.reserve(count);
    for (size_t i = 0; i < count; ++i) part.inputs.push_back(CheckedArgument(executable, call, i));
    CheckDonations(executable, call, kept);
    for (const Buffer* argument : call.arguments)
      inputs_arrive = std::max(inputs_arrive, argument->arrival());
    if (executable.takes_sizes()) {
      std::vector<ShapeRef> shapes;
      for (const Buffer* argument : call.arguments) shapes.push_back(argument->shape());
      executable.AppendSizes(shapes, part.inputs);
    }
    for (size_t i = 0; i < count; ++i) {
      const ShapeRef& given = call.arguments[i]->shape();
      const ShapeRef& wanted = executable.parameters()[i].shape;
      if (!IsAsGoodAs(*given, *wanted)) part.inputs[i] = Fitted(given, part.inputs[i], wanted);
    }
    call.results.reserve(executable.results().size());
    for (const Executable::Port& result : executable.results()) {
      call.results.push_back(
          std::make_shared<Contents>(Contents{done, {}, Dims(result.shape->dynamic_dims.size())}));
    }
    part.outputs = call.results;
  }
  const std::shared_ptr<const Program>& program = ProgramToRun(executable);
  const plan::Report& report = executable.launch_report();
  int64_t growth = report.hbm.outputs - report.hbm.aliased;
  for (const int64_t index : kept) {
    if (index >= 0 && index < count && executable.parameters()[index].donated &&
        !report.parameters[index].on_host)
      growth += report.parameters[index].bytes;
  }
  for (const Call& call : calls) Reserve(executable, call.device, growth);
  for (size_t i = 0; i < count; ++i) {
    if (!IsDonated(executable, i, kept)) continue;
    for (const Call& call : calls) call.arguments[i]->Delete();
  }
  if (!joins || calls[0].device == devices[0]) faults_.CountRun(executable);
  for (LaunchPart& part : parts) part.failure = faults_.FailureOn(part.device);
  const bool is_examined = ProcessOptions().examines_runs();
  if (is_examined && (joins || far_count > 0)) {
    WarnOnce(
        "unexamined",
        "SOFTTPU_NANS and SOFTTPU_DRIFT skip a program whose devices are launched one by one.");
  }
  if (joins) {
    Join(executable, devices, std::move(parts[0]), done, inputs_arrive);
    return done;
  }
  const bool is_joint = far_count > 0 && executable.has_collectives();
  LaunchToTime timed = {executable, parts, hbm_, done, inputs_arrive};
  if (cluster_ != nullptr && job_clock::IsOn()) {
    const std::set sharing(hosts.begin(), hosts.end());
    const std::lock_guard lock(hosts_mutex_);
    if (is_joint) timed.proposals = ExchangeProposals(sharing, calls, inputs_arrive);
    if (is_joint && std::ssize(sharing) == job_.host_count()) timed.joint_hosts = job_.host_count();
    last_launch_ = done;
  }
  TimeLaunch(timetable_, timed);
  std::shared_ptr<JointLaunch> joint;
  if (is_joint)
    joint = cluster_->Begin({executable.name(), executable.ComputationHash(), std::move(hosts)});
  std::optional<diagnosis::Replay> replay;
  if (is_examined && far_count == 0) replay.emplace(queues_, parts);
  Launch(queues_, program, std::move(parts), done, Turn::kAfterEarlierWork, std::move(joint));
  if (replay && !done->Await()) executable.examiner().Examine(*replay);
  return done;
}

}  // namespace softtpu
