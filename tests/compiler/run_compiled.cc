#include "tests/compiler/run_compiled.h"

#include "compiler/compile.h"
#include "compiler/host/strips.h"
#include "ir/verifier.h"
#include "plan/verify_plan.h"
#include "runtime/device/transfer.h"
#include "runtime/exec/launch.h"

namespace softtpu::testing {
namespace {

Literal Read(const Type& type, const Contents& contents) {
  return {type, std::string(contents.storage.data(), type.bytes())};
}

}  // namespace

Module BuildModule(const std::vector<Type>& parameters,
                   FunctionRef<Values(Builder&, const Values&)> body) {
  Module module;
  Builder builder(module, module.main);
  module.main = builder.BuildRegion(
      parameters, [&](const Values& arguments) { return body(builder, arguments); });
  module.signature.parameters.resize(parameters.size());
  module.signature.results.resize(module.main.results.size());
  Verify(module);
  return module;
}

plan::Plan CompileToPlan(const Module& module) {
  const Inspection checked = {.verifies = true};
  return CompileForHost(CompileForDevice(module), Data::kAll, checked);
}

std::vector<Literal> RunCompiled(const Module& module, const std::vector<Literal>& arguments,
                                 bool donate, Tiering tiering, bool merges_small_steps) {
  plan::Plan plan = CompileToPlan(module);
  if (merges_small_steps) {
    CutIntoStrips(
        plan, {.least_bytes = 1, .best_strip_bytes = 16, .least_count = 2, .least_matmul_rows = 1});
    plan::Verify(plan, plan::Releases::kPlaced);
  }
  const auto done = std::make_shared<Event>();
  std::vector<LaunchPart> parts(1);
  for (const Literal& argument : arguments)
    parts[0].inputs.push_back(CopyFromHost(argument.bytes().data(), argument.type(), {}));
  for (size_t i = 0; i < module.main.results.size(); ++i)
    parts[0].outputs.push_back(std::make_shared<Contents>(Contents{done}));
  const std::vector<ContentsRef> kept = donate ? std::vector<ContentsRef>() : parts[0].inputs;
  const std::vector<ContentsRef> outputs = parts[0].outputs;
  Launch(std::make_shared<Queues>(1), std::make_shared<Program>(std::move(plan), tiering),
         std::move(parts), done);
  if (const Event::Outcome& failure = done->Await()) throw Error(*failure);
  for (size_t i = 0; i < kept.size(); ++i) {
    if (!(Read(arguments[i].type(), *kept[i]) == arguments[i]))
      throw InternalError("an argument was overwritten");
  }
  std::vector<Literal> results;
  results.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i)
    results.push_back(Read(module.main.results[i]->type, *outputs[i]));
  return results;
}

}  // namespace softtpu::testing
