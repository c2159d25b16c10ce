#pragma once

#include <vector>

#include "runtime/exec/program.h"

namespace softtpu {

// The slots of one run of a plan, and the steps that only compute on them.
class Frame {
 public:
  Frame(const Program& program, int64_t device);

  Storage& operator[](plan::Slot slot) { return slots_[slot]; }
  template <class T>
  T Scalar(plan::Slot slot) const {
    return *reinterpret_cast<const T*>(slots_[slot].data());
  }

  // One that can go on by itself.
  Frame Fork() const;
  bool HasSameValues(const Frame& other) const;

  void AllocateResults(const plan::Step& step);
  void Release(const std::vector<plan::Slot>& slots) {
    for (const plan::Slot slot : slots) Recycle(std::move(slots_[slot]));
  }
  // A small array takes the memory of an earlier one, so that a loop allocates none.
  Storage NewStorage(int64_t bytes);

  // Each takes a step whose results are allocated.
  void Run(const plan::Step& /*step*/, const plan::Allocate& /*action*/) {}
  void Run(const plan::Step& step, const plan::Claim& claim);
  void Run(const plan::Step& step, const plan::Move& move);
  void Run(const plan::Step& step, const plan::Loop& loop);
  void Run(const plan::Step& step, const plan::Transpose& transpose);
  void Run(const plan::Step& step, const plan::Matmul& matmul);
  void Run(const plan::Step& step, const plan::Strips& strips);
  void Run(const plan::Step& step, const plan::Take& take);
  void Run(const plan::Step& step, const plan::Put& put);
  void Run(const plan::Step& step, const plan::ArgSort& sort);
  void Run(const plan::Step& step, const plan::Scan& scan);
  void Run(const plan::Step& step, const plan::Fft& fft);
  void Run(const plan::Step& step, const plan::Factor& factor);
  void Run(const plan::Step& step, const plan::PerDevice& per_device);
  void Run(const plan::Step& step, const plan::Probe& probe);
  // For a millisecond or so. Each returns whether the loop has ended.
  bool Advance(const plan::Step& step, const ScalarLoop& loop);
  bool Advance(const plan::Step& step, const plan::TightLoop& loop);

 private:
  friend class TightRun;

  static constexpr int64_t kMostSpareLines = 128;
  static constexpr int64_t kSpareLinesInAll = 2048;

  void Recycle(Storage dying) {
    if (!dying) return;
    const int64_t lines = Storage::LinesOf(dying.bytes());
    if (lines > kMostSpareLines || spare_lines_ > kSpareLinesInAll || !dying.IsUnique()) return;
    if (lines >= std::ssize(spares_)) spares_.resize(lines + 1);
    spares_[lines].push_back(std::move(dying));
    spare_lines_ += lines + 1;
  }

  char* Resolve(const plan::Address& address, int64_t further = 0) const;
  // `ports` has the inputs and then the outputs.
  void Compute(const plan::Step& step, const plan::Loop& loop, char* const* ports) const;
  void Compute(const plan::Matmul& matmul, char* const* ports) const;
  char* Operand(const plan::Step& step, size_t index) const {
    return slots_[step.reads[index]].data();
  }
  template <class T = char>
  T* Result(const plan::Step& step, size_t index = 0) const {
    return reinterpret_cast<T*>(slots_[step.results[index].slot].data());
  }
  std::vector<char*> Operands(const plan::Step& step) const;

  const Program* program_;
  std::vector<Storage> slots_;
  std::vector<Storage> moving_;
  std::vector<std::vector<Storage>> spares_;  // by their lines
  int64_t spare_lines_ = 0;
  int64_t device_;
  std::optional<size_t> tight_position_;  // in a TightLoop that has not ended
};

}  // namespace softtpu
