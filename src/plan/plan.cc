#include "plan/plan.h"

#include <array>

namespace softtpu::plan {
namespace {

constexpr std::array<std::string_view, std::variant_size_v<Action>> kActionNames = {
    "allocate",  "claim",      "move",        "loop",      "transpose",   "matmul",
    "take",      "put",        "argsort",     "scan",      "fft",         "factor",
    "next_seed", "note",       "probe",       "send",      "recv",        "per_device",
    "elect",     "collective", "call_kernel", "kernel_op", "scalar_loop", "strips",
    "while",     "case",       "copy",        "jump",      "tight_loop"};

std::string Details(const Action& action) {
  if (const auto* step = std::get_if<Loop>(&action)) {
    const LaneLoop& loop = step->loop;
    return Format(" count={} instructions={}{}", loop.count, loop.program.instructions.size(),
                  loop.folded > 0 ? Format(" folded={} inner={}", loop.folded, loop.inner) : "");
  }
  if (const auto* step = std::get_if<Matmul>(&action)) {
    const MatrixProduct& product = step->product;
    return Format(" {} batch={} m={} n={} k={}", NameOf(product.kernel), product.batches(),
                  product.rows(), product.columns(), product.depth());
  }
  if (const auto* step = std::get_if<Strips>(&action)) return Format(" count={}", step->count);
  if (const auto* step = std::get_if<Copy>(&action))
    return Format(" {} to {}", step->from, step->to);
  if (const auto* step = std::get_if<Jump>(&action)) return Format(" to {}", Join(step->targets));
  if (const auto* step = std::get_if<Claim>(&action))
    return step->is_last_use ? " in place" : " copying";
  return "";
}

void Print(const std::vector<Step>& steps, size_t indent, std::string& text) {
  for (const Step& step : steps) {
    std::vector<Slot> results;
    results.reserve(step.results.size());
    for (const Result& result : step.results) results.push_back(result.slot);
    text.append(indent, ' ');
    text += Format("({}) = {}({}){}{}\n", Join(results), kActionNames[step.action.index()],
                   Join(step.reads), Details(step.action),
                   step.op != nullptr ? "  # " + Describe(*step.op) : "");
    if (const auto* loop = std::get_if<While>(&step.action)) {
      Print(loop->condition.steps, indent + 2, text);
      Print(loop->body.steps, indent + 2, text);
    } else if (const auto* strips = std::get_if<Strips>(&step.action)) {
      Print(strips->steps, indent + 2, text);
    } else if (const auto* tight = std::get_if<TightLoop>(&step.action)) {
      Print(tight->steps, indent + 2, text);
    } else if (const auto* choice = std::get_if<Case>(&step.action)) {
      for (const Block& branch : choice->branches) Print(branch.steps, indent + 2, text);
    }
  }
}

}  // namespace

Step::Step(Action what, std::vector<Slot> slots_read, std::vector<Result> made, const Op* source)
    : action(std::move(what)), reads(std::move(slots_read)), results(std::move(made)), op(source) {}
Step::Step(Step&& other) noexcept = default;
Step& Step::operator=(Step&& other) noexcept = default;
Step::~Step() = default;

const Loop* SelfContainedLoop(const Step& step) {
  const auto* loop = std::get_if<Loop>(&step.action);
  return loop != nullptr && loop->outputs.size() == step.results.size() ? loop : nullptr;
}

void RewriteBlocks(Block& block, FunctionRef<std::pair<Step, size_t>(std::span<Step>)> rewrite) {
  std::vector<Step> old = std::exchange(block.steps, {});
  block.steps.reserve(old.size());
  for (std::span<Step> rest = old; !rest.empty();) {
    if (auto* loop = std::get_if<While>(&rest[0].action)) {
      RewriteBlocks(loop->condition, rewrite);
      RewriteBlocks(loop->body, rewrite);
    } else if (auto* choice = std::get_if<Case>(&rest[0].action)) {
      for (Block& branch : choice->branches) RewriteBlocks(branch, rewrite);
    }
    auto [step, count] = rewrite(rest);
    block.steps.push_back(std::move(step));
    rest = rest.subspan(count);
  }
}

std::string ToString(const Plan& plan) {
  std::string text;
  Print(plan.main.steps, 0, text);
  text += Format("return {}\n", Join(plan.results));
  for (const Plan& kernel : plan.kernels)
    text += Format("\nkernel {}\n{}", kernel.source.signature.name, ToString(kernel));
  return text;
}

}  // namespace softtpu::plan
