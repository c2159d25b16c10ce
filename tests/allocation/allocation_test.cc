// Fails each allocation of a small run through PJRT, on whichever thread makes it.
#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "abi/pjrt/calls.h"
#include "base/error.h"
#include "formats/compile_options.h"
#include "formats/hlo/text.h"
#include "runtime/device/arena.h"

namespace {

constexpr int64_t kNone = INT64_MAX;
std::atomic<int64_t> allocation_count = 0;
std::atomic<int64_t> first_to_fail = kNone;
std::atomic<int64_t> last_to_fail = kNone;

void* Allocate(size_t bytes, size_t alignment) {
  const int64_t index = allocation_count++;
  void* block = nullptr;
  if ((index >= first_to_fail && index <= last_to_fail) ||
      posix_memalign(&block, alignment, bytes) != 0)
    throw std::bad_alloc();
  return block;
}

}  // namespace

[[gnu::noinline]] void* operator new(size_t bytes) { return Allocate(bytes, alignof(max_align_t)); }
[[gnu::noinline]] void* operator new(size_t bytes, std::align_val_t alignment) {
  return Allocate(bytes, std::max(static_cast<size_t>(alignment), alignof(max_align_t)));
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, size_t /*bytes*/) noexcept { std::free(block); }

namespace softtpu::pjrt {
namespace {

constexpr int kDevices = 2;
constexpr int64_t kSize = 1 << 15;
constexpr auto kF32 = static_cast<BufferType>(11);

// Adds one twice, and then sums over the devices.
constexpr std::string_view kProgram = R"(HloModule small
add {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT sum = f32[] add(a, b)
}
more {
  s = (s32[], f32[32768]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  two = s32[] constant(2)
  ROOT less = pred[] compare(i, two), direction=LT
}
round {
  s = (s32[], f32[32768]) parameter(0)
  i = s32[] get-tuple-element(s), index=0
  x = f32[32768] get-tuple-element(s), index=1
  step = s32[] constant(1)
  one = f32[] constant(1)
  ones = f32[32768] broadcast(one), dimensions={}
  j = s32[] add(i, step)
  y = f32[32768] add(x, ones)
  ROOT next = (s32[], f32[32768]) tuple(j, y)
}
ENTRY main {
  x = f32[32768] parameter(0)
  zero = s32[] constant(0)
  start = (s32[], f32[32768]) tuple(zero, x)
  end = (s32[], f32[32768]) while(start), condition=more, body=round
  y = f32[32768] get-tuple-element(end), index=1
  ROOT total = f32[32768] all-reduce(y), replica_groups={}, to_apply=add
})";

template <class Call>
Call Do(Call call) {
  call.Run();
  return call;
}

// It allocates nothing itself, and frees its handles as a client would.
class SmallRun {
 public:
  ~SmallRun() {
    for (Event* event : events_) Do(Event_Destroy{.event = event});
    for (const auto& stage : buffers_) {
      for (Buffer* buffer : stage) Do(Buffer_Destroy{.buffer = buffer});
    }
    Do(LoadedExecutable_Destroy{.executable = executable_});
    if (client_ != nullptr) Do(Client_Destroy{.client = client_});
  }

  float Result(const Program& program, std::string_view options) {
    static std::array<float, kSize> host;
    host.fill(1);
    client_ = Do(Client_Create{}).client;
    executable_ = Do(Client_Compile{.client = client_,
                                    .program = &program,
                                    .compile_options = {options.data(), options.size()}})
                      .executable;
    for (int d = 0; d < kDevices; ++d) {
      const auto put = Do(Client_BufferFromHostBuffer{
          .client = client_,
          .data = host.data(),
          .type = kF32,
          .dims = {&kSize, 1},
          .device = Do(Client_LookupDevice{.client = client_, .id = d}).device});
      buffers_[0][d] = put.buffer;
      events_[d] = put.done_with_host_buffer;
    }
    Execute(0);
    Execute(1);
    events_.back() =
        Do(Buffer_ToHostBuffer{.src = buffers_[2][1], .dst = host.data(), .dst_size = sizeof host})
            .event;
    Do(Event_Await{.event = events_.back()});
    return host.back();
  }

 private:
  void Execute(int stage) {
    const std::array<Buffer* const*, kDevices> inputs = {&buffers_[stage][0], &buffers_[stage][1]};
    const std::array<Buffer**, kDevices> outputs = {&buffers_[stage + 1][0],
                                                    &buffers_[stage + 1][1]};
    Do(LoadedExecutable_Execute{.executable = executable_,
                                .argument_lists = inputs.data(),
                                .num_devices = kDevices,
                                .num_args = 1,
                                .output_lists = outputs.data(),
                                .device_complete_events = &events_[(stage + 1) * kDevices]});
  }

  Client* client_ = nullptr;
  LoadedExecutable* executable_ = nullptr;
  std::array<std::array<Buffer*, kDevices>, 3> buffers_{};
  std::array<Event*, 3 * kDevices + 1> events_{};
};

// Returns how many of the runs ended in an error. Each fails `span` allocations in a row.
int64_t FailEachAllocation(int64_t span) {
  std::string module = hlo::ParseText(kProgram);
  const Program program = {.code = {module.data(), module.size()}, .format = {"hlo", 3}};
  const std::string options = WriteCompileOptions({.replica_count = kDevices});
  int64_t errors = 0;
  testing::internal::CaptureStderr();
  for (int64_t index = 0;; ++index) {
    Code code = Code::kOk;
    float result = 0;
    const int64_t first = allocation_count + index;
    last_to_fail = first + span - 1;
    first_to_fail = first;
    try {
      result = SmallRun().Result(program, options);
    } catch (...) {
      code = CurrentError().code();
    }
    first_to_fail = kNone;
    const bool was_reached = allocation_count > first;
    errors += code != Code::kOk;
    EXPECT_TRUE(code == Code::kOk ? result == 16 : code == Code::kResourceExhausted)
        << "allocation " << index << " gave code " << static_cast<int>(code) << " and " << result;
    if (!was_reached) break;
  }
  EXPECT_TRUE(testing::internal::GetCapturedStderr().starts_with("softtpu could not start"));
  EXPECT_EQ(SmallRun().Result(program, options), 16);
  return errors;
}

int64_t BytesLeftInUse() {
  // A worker may still be letting go of its launch.
  for (int tries = 0; tries < 1000 && Arena::Shared().bytes_in_use() > 0; ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return Arena::Shared().bytes_in_use();
}

TEST(Allocation, AnyOneMayFail) {
  EXPECT_GT(FailEachAllocation(1), 1000);
  EXPECT_EQ(BytesLeftInUse(), 0);
}

TEST(Allocation, AllMayFailFromAnyPointOn) {
  EXPECT_GT(FailEachAllocation(1'000'000'000), 1000);
  EXPECT_EQ(BytesLeftInUse(), 0);
}

}  // namespace
}  // namespace softtpu::pjrt
