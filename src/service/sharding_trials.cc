#include "service/sharding_trials.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/float_mode.h"
#include "compiler/counts/trip_counts.h"
#include "compiler/passes/inline.h"
#include "compiler/spmd/annotations.h"
#include "compiler/spmd/batched_indexing.h"
#include "compiler/spmd/logical_axes.h"
#include "service/executable.h"
#include "service/program_file.h"

namespace softtpu {
namespace {

using Json = nlohmann::json;

Module ImportInlined(std::string_view program, int64_t partition_count) {
  StoredExecutable file = ReadProgramFile(program);
  CompileOptions options = ReadCompileOptions(file.options_proto);
  if (partition_count > 0) options.partition_count = partition_count;
  return InlineCalls(
      ImportSource(std::make_shared<const Source>(std::move(file.source)), options).module);
}

// For each dimension the names of its axes, or null if it is open.
Json SpecOf(const Sharding& sharding) {
  Json spec = Json::array();
  for (const DimensionSharding& dim : sharding.dims) {
    Json& names = spec.emplace_back(dim.closed ? Json::array() : Json());
    for (const MeshAxis& axis : dim.axes) {
      if (!sharding.mesh->names.empty()) names.push_back(sharding.mesh->names.at(axis.axis));
    }
  }
  return spec;
}

ShardingRef ShardingOf(const Json& spec, size_t rank, const std::shared_ptr<const Mesh>& mesh) {
  if (spec.is_null()) return nullptr;
  Sharding sharding = {mesh, std::vector<DimensionSharding>(rank)};
  for (size_t dim = 0; dim < std::min(rank, spec.size()); ++dim) {
    sharding.dims[dim].closed = !spec[dim].is_null();
    for (const Json& name : spec[dim]) {
      const int64_t axis =
          std::ranges::find(mesh->names, name.get<std::string>()) - mesh->names.begin();
      sharding.dims[dim].axes.push_back({axis, 1, mesh->sizes.at(axis)});
    }
  }
  return std::make_shared<const Sharding>(std::move(sharding));
}

std::string LineKey(const LocationRef& location) {
  return location != nullptr ? Format("{}:{}", location->file, location->line) : "";
}

// A constraint that the request does not replace keeps its axes' names.
void Reshard(Module& module, const Json& request) {
  const auto mesh = std::make_shared<const Mesh>(
      Mesh{request.at("names").get<std::vector<std::string>>(), request.at("sizes").get<Dims>()});
  const auto set_ports = [&](std::vector<Port>& ports, const Values& values, const Json& specs) {
    for (size_t i = 0; i < ports.size(); ++i) {
      // Tokens for effects come first.
      const size_t from_end = ports.size() - i;
      const Json spec = from_end <= specs.size() ? specs[specs.size() - from_end] : Json::array();
      ports[i].sharding = ShardingOf(spec, values[i]->dims().size(), mesh);
      ports[i].may_be_sharded = spec.is_null();
      ports[i].aliased_result = -1;
    }
  };
  set_ports(module.signature.parameters, module.main.arguments, request.at("parameters"));
  set_ports(module.signature.results, module.main.results, request.at("results"));
  const auto on_mesh = [&](const ShardingRef& old, const Json& replacement) {
    if (old == nullptr || old->mesh->names.empty() ||
        (replacement.is_null() && *old->mesh == *mesh))
      return old;
    return ShardingOf(replacement.is_null() ? SpecOf(*old) : replacement, old->dims.size(), mesh);
  };
  Walk(module.main, [&](Op& op) {
    for (Value* result : op.results) result->sharding = on_mesh(result->sharding, {});
    if (op.kind != OpKind::kShardingConstraint || !op.attrs.Has(Attr::kSharding)) return;
    op.attrs.Set(Attr::kSharding,
                 on_mesh(op.attrs[Attr::kSharding].AsSharding(),
                         request.at("constraints").value(LineKey(op.location), Json())));
  });
}

}  // namespace

std::string DescribeLogicalAxes(std::string_view program) {
  Module module = ImportInlined(program, 0);
  spmd::NormaliseAnnotations(module);
  spmd::FindBatchedIndexing(module);
  AnnotateTripCounts(module);
  const spmd::LogicalAxes found = spmd::FindLogicalAxes(module);
  Json answer = {{"parameters", Json::array()},
                 {"constraints", Json::array()},
                 {"work_shares", found.work_shares},
                 {"op_count", found.op_count}};
  for (const auto& [axes, feeds_products] : found.parameters)
    answer["parameters"].push_back({{"axes", axes}, {"feeds_products", feeds_products}});
  for (const auto& [location, sizes, axes, sharding, is_manual] : found.constraints) {
    answer["constraints"].push_back({{"line", LineKey(location)},
                                     {"shape", sizes},
                                     {"axes", axes},
                                     {"spec", SpecOf(*sharding)},
                                     {"is_manual", is_manual}});
  }
  return answer.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string TrySharding(std::string_view program, std::string_view request_text) {
  const TpuFloatMode mode;
  const Json request = Json::parse(request_text);
  const Slice slice = Slice::Parse(request.at("slice").get<std::string>());
  const auto devices = request.at("devices").get<Dims>();
  Module module = ImportInlined(program, std::ssize(devices));
  if (request.contains("names")) Reshard(module, request);
  const auto compiled = std::make_shared<const Compiled>(
      module, Form::kWhole, Machine{slice, TargetOf(slice), devices}, Inspection());
  const plan::Report& memory = compiled->report();
  const TimeEstimator estimator(compiled);
  const plan::Timing& time = *estimator.before_runs();
  const double waits = time.seconds_by_bound[static_cast<int>(plan::Bound::kCommunication)];
  return Json{{"seconds", time.seconds},
              {"likely_seconds", {time.likely.low, time.likely.high}},
              {"communication", waits},
              {"hbm", memory.hbm.total()},
              {"exact_hbm", memory.hbm.exact()},
              {"likely_hbm", {memory.LikelyTotal().low, memory.LikelyTotal().high}},
              {"hbm_limit", memory.hbm_limit},
              {"recomputed", memory.recomputed_bytes}}
      .dump();
}

}  // namespace softtpu
