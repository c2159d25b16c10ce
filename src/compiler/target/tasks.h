#pragma once

#include <vector>

#include "compiler/target/fusion.h"
#include "compiler/target/work.h"

namespace softtpu {

// An op that runs by itself, with the work of all that is fused into it.
struct Task {
  const Op* op;
  const Op* named_after;  // its product, if it has one
  bool is_transfer;       // between devices, or with the host
  Work work;
  std::vector<size_t> awaited;   // earlier tasks of the region
  std::vector<const Op*> parts;  // `op`, and those fused into it
};

// Cuts the regions of one module into tasks.
class TaskMaker {
 public:
  TaskMaker(const Module& module, const Layouts& layouts, const Rates& rates);

  std::vector<Task> TasksOf(const Region& region);
  // Read and written.
  double BytesCopiedToResults(const Module& module) const;

 private:
  bool IsTransfer(const Op& op) const;
  bool IsFree(const Op& op) const;
  bool IsMade(const Value* value) const;
  double StoredBytes(const Value* value) const;
  double WrittenBytes(const Op& op) const;
  void Absorb(Task& task, std::unordered_map<const Value*, double>& shares_read);

  const Layouts& layouts_;
  const Rates& rates_;
  Fusion fusion_;
  // By value: the last task that computed it on the way. Only the first pays for the arithmetic.
  std::vector<const Op*> computed_by_;
};

}  // namespace softtpu
