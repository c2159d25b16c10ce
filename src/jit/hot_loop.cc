#include "jit/hot_loop.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>

#include "jit/compile.h"
#include "jit/tiles.h"

namespace softtpu::jit {
namespace {

using Compiled = HotLoop::Compiled;

const Compiled kInterpreted;

int64_t NanosecondsToCompile(const LaneProgram& program) {
  return 1'000'000 + 40'000 * std::ssize(program.instructions);
}

// The interpreter moves data as fast as compiled code, and does better with wide strides.
bool GainsFromCompiling(const LaneLoop& loop) {
  if (loop.count <= 256 || TilesOf(loop)) return true;
  const int64_t computations = std::ranges::count(
      loop.program.instructions, LaneProgram::Kind::kCompute, &LaneProgram::Instruction::kind);
  const auto is_scattered = [](const auto& port) {
    return !IsReadWhole(port.axes.back().stride, port.packing);
  };
  int64_t scattered = std::ranges::count_if(loop.inputs, is_scattered);
  int64_t interleaved = 0;
  for (size_t i = 0, count = 0; i < loop.outputs.size(); i += count) {
    const LaneLoop::Output& output = loop.outputs[i];
    count = InterleavedCount(loop, i);
    if (output.axes.back().stride != 1 && !output.is_folded)
      ++(count > 1 ? interleaved : scattered);
  }
  return RowLength(loop) >= (computations > 16 ? 6 : 12) &&
         computations + interleaved > 16 * scattered;
}

// Equal for loops that compile to the same code.
class Key {
 public:
  explicit Key(const LaneLoop& loop) {
    Add(loop.program);
    Add(loop.count, loop.inputs.size());
    for (const LaneLoop::Input& input : loop.inputs) AddPort(input, input.is_index);
    for (const LaneLoop::Output& output : loop.outputs) {
      AddPort(output, output.is_folded);
      Add(output.follows_previous);
    }
  }

  explicit Key(const ScalarLoop& loop) {
    Add(-1);
    Add(loop.condition);
    Add(loop.body);
    for (const auto& [packing, count] : loop.arrays) Add(packing, count);
  }

  std::string text;

 private:
  template <class... Fields>
  void Add(Fields... fields) {
    (text.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  }

  void Add(const LaneProgram& program) {
    Add(program.constants.size(), program.instructions.size());
    for (const LaneProgram::Constant& constant : program.constants) Add(constant.words[0]);
    for (const LaneProgram::Instruction& step : program.instructions) {
      Add(step.kind, step.op, step.lane, step.result, step.operands, step.port,
          step.format.exponent_bits, step.format.mantissa_bits, step.format.bias,
          step.format.specials, step.within.offset, step.within.extent);
    }
  }

  template <class Port>
  void AddPort(const Port& port, bool flag) {
    Add(port.packing, flag, port.axes.size());
    for (const Axis& axis : port.axes) Add(axis.size, axis.stride);
  }
};

struct Backlog {
  static Backlog& Shared() {
    static Backlog& backlog = *new Backlog;
    return backlog;
  }

  // The thread lives only while there is work. The caller holds the mutex.
  void Add(std::function<void()> job) {
    jobs.push_back(std::move(job));
    if (is_working) return;
    try {
      std::thread([this] { Work(); }).detach();
      is_working = true;
    } catch (const std::system_error&) {
      jobs.clear();
    }
  }

  void Work() {
    std::unique_lock lock(mutex);
    while (!jobs.empty()) {
      const std::function<void()> job = std::move(jobs.front());
      jobs.pop_front();
      lock.unlock();
      try {
        job();
      } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it stays interpreted.
      }
      lock.lock();
    }
    is_working = false;
  }

  std::weak_ptr<Compiled>& Find(const std::string& key) {
    if (known.size() >= sweep_at) {
      std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
      sweep_at = 2 * known.size() + 64;
    }
    return known[key];
  }

  std::mutex mutex;
  std::deque<std::function<void()>> jobs;
  bool is_working = false;
  std::unordered_map<std::string, std::weak_ptr<Compiled>> known;
  size_t sweep_at = 0;
};

template <class Loop>
void CompileInto(Compiled& compiled, const Loop& loop) {
  const std::shared_ptr<MachineCode> code = Compile(loop);
  compiled.memory = code;
  compiled.entry.store(code->entry(), std::memory_order_release);
}

}  // namespace

template <class Loop>
const Compiled* HotLoop::Request(const Loop& loop, Tiering tiering) {
  Backlog& backlog = Backlog::Shared();
  const std::lock_guard lock(backlog.mutex);
  if (owned_ != nullptr) return owned_.get();
  std::weak_ptr<Compiled>& known = backlog.Find(Key(loop).text);
  std::shared_ptr<Compiled> compiled = known.lock();
  if (compiled == nullptr) {
    known = compiled = std::make_shared<Compiled>();
    if (tiering == Tiering::kAlways) {
      CompileInto(*compiled, loop);
    } else {
      backlog.Add([loop, known] {
        if (const std::shared_ptr<Compiled> wanted = known.lock()) CompileInto(*wanted, loop);
      });
    }
  }
  owned_ = std::move(compiled);
  compiled_.store(owned_.get(), std::memory_order_release);
  return owned_.get();
}

const Compiled* HotLoop::Warm(const LaneLoop& loop, Tiering tiering) {
  if (tiering == Tiering::kAlways && loop.count > 0) return Request(loop, tiering);
  const int64_t spent = nanoseconds_.load(std::memory_order_relaxed);
  if (spent < NanosecondsToCompile(loop.program)) {
    nanoseconds_.store(spent + 60 + std::ssize(loop.program.instructions) * (12 + loop.count / 24),
                       std::memory_order_relaxed);
    return &kInterpreted;
  }
  if (tiering == Tiering::kWhenHot && loop.count > 0 && GainsFromCompiling(loop))
    return Request(loop, tiering);
  return compiled_ = &kInterpreted;
}

const Compiled* HotLoop::Warm(const ScalarLoop& loop, Tiering tiering) {
  const bool is_hot = nanoseconds_ >= NanosecondsToCompile(loop.body);
  return tiering == Tiering::kAlways || (tiering == Tiering::kWhenHot && is_hot)
             ? Request(loop, tiering)
             : &kInterpreted;
}

void HotLoop::CountRounds(const ScalarLoop& loop, int64_t rounds) {
  nanoseconds_ += 100 + 3 * (rounds + 1) * std::ssize(loop.body.instructions);
}

}  // namespace softtpu::jit
