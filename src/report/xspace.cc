// Field numbers are those of xplane.proto in TSL, and the names of lines and statistics are those
// of xplane_schema.cc beside it.
#include "report/xspace.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <ranges>
#include <set>

#include "base/format.h"
#include "report/wording.h"

namespace softtpu::report {
namespace {

using protozero::pbf_writer;

// A proto may not reach 2 GiB.
constexpr int64_t kMostOpEvents = 4'000'000;
constexpr std::string_view kEstimate = "estimated by softtpu, not measured on a TPU";

int64_t Saturated(double number) { return std::llround(std::min(number, 4e18)); }
int64_t Picoseconds(double seconds) { return Saturated(seconds * 1e12); }

// A line for each scope of a fusion's other ops.
std::string FusedScopes(const plan::OpTime& op) {
  constexpr size_t kMostShown = 64;
  std::set<std::string_view> scopes;
  for (const LocationRef& part : op.part_sources) scopes.insert(part->scope);
  scopes.erase(op.source.scope);
  scopes.erase("");
  std::string lines;
  for (const std::string_view scope : scopes | std::views::take(kMostShown))
    lines += Format("{}\n", scope);
  if (scopes.size() > kMostShown) lines += Format("and {} more\n", scopes.size() - kMostShown);
  return lines;
}

class PlaneWriter {
 public:
  PlaneWriter(pbf_writer& space, int64_t start_ns) : plane_(space, 1), start_ns_(start_ns) {}

  // Only the first `detailed` runs show their ops.
  void Write(std::span<const TracedRun* const> runs, size_t detailed) {
    const Rates& rates = runs[0]->timing->rates;
    plane_.add_int64(1, runs[0]->device);
    plane_.add_string(2, Format("/device:TPU:{}", runs[0]->device));
    Statistic(plane_, 6, "device_type_string").add_string(5, "TPU, " + std::string(kEstimate));
    Statistic(plane_, 6, "peak_teraflops_per_second").add_double(2, rates.matrix_flops / 1e12);
    Statistic(plane_, 6, "peak_hbm_bw_gigabytes_per_second").add_double(2, rates.hbm_bytes / 1e9);
    for (const TracedRun* run : runs) Describe(*run);
    WriteLine(1, "XLA Modules", runs, std::nullopt);
    WriteLine(2, "XLA Ops", runs.first(detailed), true);
    WriteLine(3, "Async XLA Ops", runs.first(detailed), false);
    for (const auto& [name, id] : statistics_) {
      pbf_writer entry(plane_, 5);
      entry.add_int64(1, id);
      pbf_writer metadata(entry, 2);
      metadata.add_int64(1, id);
      metadata.add_string(2, name);
    }
  }

 private:
  pbf_writer Statistic(pbf_writer& owner, uint32_t field, const char* name) {
    pbf_writer statistic(owner, field);
    statistic.add_int64(1, statistics_.try_emplace(name, statistics_.size() + 1).first->second);
    return statistic;
  }

  template <class AddRest>
  void AddMetadata(int64_t program, const std::string& name, const AddRest& add_rest) {
    pbf_writer entry(plane_, 4);
    entry.add_int64(1, ++last_id_);
    pbf_writer metadata(entry, 2);
    metadata.add_int64(1, last_id_);
    metadata.add_string(2, name);
    Statistic(metadata, 5, "program_id").add_uint64(3, program);
    Statistic(metadata, 5, "time").add_string(5, std::string(kEstimate));
    add_rest(metadata);
  }

  // A program's ops have the ids that follow its own.
  void Describe(const TracedRun& run) {
    const plan::Timing& timing = *run.timing;
    const int64_t program = last_id_ + 1;
    if (!ids_.try_emplace(&timing, program).second) return;
    const uint64_t number =
        std::hash<std::string>()(Format("{} {}", run.program, timing.seconds)) >> 16;
    AddMetadata(number, Format("{}({})", run.program, number), [](pbf_writer& /*metadata*/) {});
    std::vector<double> spans(timing.ops.size());
    for (const plan::Span& span : timing.spans) spans[span.op] += span.is_on_core ? 1 : 0;
    for (size_t i = 0; i < timing.ops.size(); ++i) {
      const plan::OpTime& op = timing.ops[i];
      const double runs_in_span = op.is_transfer ? 0 : op.runs / std::max(spans[i], 1.0);
      AddMetadata(number, op.name, [&](pbf_writer& metadata) {
        metadata.add_string(4, op.name);
        Statistic(metadata, 5, "symbol_id").add_uint64(3, i + 1);
        Statistic(metadata, 5, "hlo_category").add_string(5, op.category);
        Statistic(metadata, 5, "tf_op").add_string(5, op.source.scope + ":");
        if (const std::string fused = FusedScopes(op); !fused.empty())
          Statistic(metadata, 5, "fused_ops").add_string(5, fused);
        Statistic(metadata, 5, "source").add_string(5, Where({"", op.source.file, op.source.line}));
        Statistic(metadata, 5, "shape_with_layout").add_string(5, op.shape);
        for (const char* name : {"flops", "model_flops"})
          Statistic(metadata, 5, name).add_int64(4, Saturated(op.flops * runs_in_span));
        Statistic(metadata, 5, "bytes_accessed").add_int64(4, Saturated(op.bytes * runs_in_span));
      });
    }
  }

  // Of the ops on the core or of those on the links; with neither, of whole programs.
  void WriteLine(int64_t id, const char* name, std::span<const TracedRun* const> runs,
                 std::optional<bool> on_core) {
    pbf_writer line(plane_, 3);
    line.add_int64(1, id);
    line.add_string(2, name);
    line.add_int64(3, start_ns_);
    double origin = 0;
    int64_t last_end = 0;
    const auto add_event = [&](int64_t metadata, double start, double seconds) {
      const int64_t first = std::max(Picoseconds(origin + start), last_end);
      last_end = std::max(Picoseconds(origin + start + seconds), first);
      pbf_writer event(line, 4);
      event.add_int64(1, metadata);
      event.add_int64(2, first);
      event.add_int64(3, last_end - first);
      if (on_core == false) last_end = first;
    };
    for (const TracedRun* run : runs) {
      const int64_t program = ids_.at(run->timing.get());
      if (!on_core) add_event(program, 0, run->timing->seconds);
      for (const plan::Span& span : run->timing->spans) {
        if (span.is_on_core == on_core) add_event(program + 1 + span.op, span.start, span.seconds);
      }
      origin += run->timing->seconds;
    }
  }

  pbf_writer plane_;
  int64_t start_ns_;
  int64_t last_id_ = 0;
  std::map<const plan::Timing*, int64_t> ids_;
  std::map<std::string, int64_t> statistics_;
};

}  // namespace

std::string AsXSpace(const std::vector<TracedRun>& runs, int64_t start_ns) {
  std::map<int, std::vector<const TracedRun*>> by_device;
  for (const TracedRun& run : runs) by_device[run.device].push_back(&run);
  std::string space;
  pbf_writer writer(space);
  bool is_whole = true;
  for (const auto& [device, own] : by_device) {
    size_t detailed = 0;
    for (int64_t room = kMostOpEvents / std::ssize(by_device);
         detailed < own.size() && (room -= std::ssize(own[detailed]->timing->spans)) >= 0;) {
      ++detailed;
    }
    is_whole &= detailed == own.size();
    PlaneWriter(writer, start_ns).Write(own, detailed);
  }
  if (!runs.empty()) writer.add_string(3, Format("Device times are {}.", kEstimate));
  if (!is_whole)
    writer.add_string(3, Format("Later runs lack their ops: a profile holds {}.", kMostOpEvents));
  return space;
}

}  // namespace softtpu::report
