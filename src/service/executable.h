#pragma once

#include <atomic>
#include <bitset>
#include <mutex>

#include "compiler/compile.h"
#include "diagnosis/examiner.h"
#include "record/run_record.h"
#include "runtime/device/buffer.h"
#include "service/source.h"
#include "service/target_flags.h"

namespace softtpu {

struct Program;
namespace report {
struct TracedProgram;
}

// A compiled program. It belongs to no client, and never changes. Thread-safe.
class Executable {
 public:
  // A parameter or a result, as each device has it.
  struct Port {
    ShapeRef shape;
    MemoryKind memory = MemoryKind::kDevice;
    bool donated = false;
    std::string sharding;  // an OpSharding proto
  };

  enum class Origin : uint8_t { kClient, kStored };

  // With a CompileOptionsProto. Raises every error that a program can have. Without a model, it
  // takes the process's.
  Executable(const Slice& slice, Source source, std::string options_proto,
             Origin origin = Origin::kClient, std::shared_ptr<const MachineModel> model = nullptr);

  const Slice& slice() const { return compiled_->machine().slice; }
  const Source& source() const { return *source_; }
  const std::string& options_proto() const { return options_proto_; }
  const CompileOptions& options() const { return options_; }
  const std::string& name() const { return module().signature.name; }
  const std::string& fingerprint() const { return fingerprint_; }
  int64_t device_count() const { return module().signature.device_count(); }
  const std::vector<Port>& parameters() const { return parameters_; }
  const std::vector<Port>& results() const { return results_; }
  // Those ports in their tuples.
  const hlo::ProgramShape& shape() const { return shape_; }
  // The parameters that the client must donate.
  const Dims& must_alias() const { return must_alias_; }
  const Compiled& compiled() const { return *compiled_; }
  const plan::Report& report() const { return compiled_->report(); }
  const plan::Report& launch_report() const { return compiled_->launch_report(); }
  const std::vector<InspectedArray>& inspected() const { return module().signature.inspected; }
  bool Has(OpKind kind) const { return kinds_[static_cast<int>(kind)]; }
  bool has_collectives() const { return has_collectives_; }
  // Equal on hosts that run the same program, whatever their source files and options. Computed on
  // the first call.
  uint64_t ComputationHash() const;
  // Each is made on the first call.
  const std::shared_ptr<TimeEstimator>& estimator() const;
  const std::shared_ptr<const report::TracedProgram>& traced() const;
  diagnosis::Examiner& examiner() const;
  // For each device, under the names of XLA's cost analysis.
  std::vector<std::pair<std::string_view, double>> Costs() const;

  // What each device computes, as an HloModuleProto that can be compiled again.
  std::string Hlo() const;
  // The target program, as an HloModuleProtoWithConfig, without the elements of large constants.
  std::string HloWithConfig() const;

  // Follows the arguments of a launch, which have these shapes, with their dynamic sizes.
  void AppendSizes(std::span<const ShapeRef> shapes, std::vector<ContentsRef>& inputs) const;
  bool takes_sizes() const { return module().main.arguments.size() > parameters_.size(); }

  // In the process's record.
  size_t number() const { return number_; }
  // Planned on the first call, so that a program that never runs does not pay for it. One that
  // `is_timed` says what it does at its sites.
  const std::shared_ptr<const Program>& HostProgram(bool is_timed) const;

 private:
  const Module& module() const { return compiled_->program(); }
  void Describe(const hlo::Imported& imported);
  hlo::ProgramShape ExportedShape() const;

  std::shared_ptr<const Source> source_;
  std::string options_proto_;
  CompileOptions options_;
  std::string fingerprint_;
  std::shared_ptr<const Compiled> compiled_;
  std::bitset<256> kinds_;
  bool has_collectives_ = false;
  std::optional<Error> missing_constant_;
  size_t number_ = 0;
  std::vector<Port> parameters_;
  std::vector<Port> results_;
  hlo::ProgramShape shape_;
  Dims must_alias_;

  mutable std::mutex mutex_;
  mutable std::optional<uint64_t> computation_hash_;
  mutable std::shared_ptr<TimeEstimator> estimator_;
  mutable std::shared_ptr<diagnosis::Examiner> examiner_;
  mutable std::shared_ptr<const report::TracedProgram> traced_;
  mutable std::shared_ptr<const Program> host_program_;
  mutable std::shared_ptr<const Program> noting_program_;
};

using ExecutableRef = std::shared_ptr<const Executable>;

}  // namespace softtpu
