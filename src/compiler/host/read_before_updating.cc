#include "compiler/host/read_before_updating.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "compiler/passes/dead_code.h"

namespace softtpu {
namespace {

bool IsUpdate(const Op* op) {
  return op->kind == OpKind::kPut || op->kind == OpKind::kDynamicUpdateSlice;
}

}  // namespace

void ReadBeforeUpdating(Region& region) {
  for (Op* op : region.ops) {
    for (Region& inner : op->regions) ReadBeforeUpdating(inner);
  }
  if (std::ranges::none_of(region.ops, IsUpdate)) return;
  const std::vector<Op*> ops = std::exchange(region.ops, {});
  std::vector<Values> inputs;
  std::unordered_map<const Value*, size_t> last_reader;
  for (const Op* op : ops) {
    for (const Value* input : inputs.emplace_back(InputsOf(*op)))
      last_reader[input] = inputs.size() - 1;
  }
  std::unordered_set<const Op*> waiting;
  std::multimap<size_t, Op*> due;  // after the op at that position
  const auto release = [&](Op* op) {
    if (waiting.erase(op) > 0) region.ops.push_back(op);
  };
  for (size_t i = 0; i < ops.size(); ++i) {
    for (const Value* input : inputs[i]) release(input->op);
    if (IsUpdate(ops[i]) && last_reader.at(ops[i]->operands[0]) > i) {
      waiting.insert(ops[i]);
      due.emplace(last_reader.at(ops[i]->operands[0]), ops[i]);
    } else {
      region.ops.push_back(ops[i]);
    }
    for (auto [next, end] = due.equal_range(i); next != end; ++next) release(next->second);
  }
}

}  // namespace softtpu
