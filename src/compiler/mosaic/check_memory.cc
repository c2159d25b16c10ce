// The words are those of XLA's error E1001, and of tests/pallas/tpu_pallas_test.py in JAX 0.10.2.

#include <algorithm>

#include "base/warning.h"
#include "compiler/mosaic/passes.h"
#include "compiler/mosaic/registers.h"

namespace softtpu::mosaic {
namespace {

// What a real compiler spills, over what we do. See docs/kernel-reference.md.
constexpr double kLeastSpilled = 0.9;
constexpr double kMostSpilled = 1.5;
// A v6e reports 127.94M of its 128M (rudrite/kernels, site/src/data/mistakes.json).
constexpr int64_t kReservedVmem = 64 << 10;
// A public tutorial shows that the compiler keeps some SMEM. How much is a guess.
constexpr int64_t kReservedSmem = 1024;

std::string Bytes(int64_t bytes) { return FormatBytes(static_cast<double>(bytes)); }

// One kind of memory of one kind of core.
struct Bank {
  Space space;
  CoreKind owner;
};
constexpr Bank kVmem = {Space::kVmem, CoreKind::kTensor};
constexpr Bank kSmem = {Space::kSmem, CoreKind::kTensor};
constexpr Bank kSubcoreVmem = {Space::kVmem, CoreKind::kVector};
constexpr Bank kSharedVmem = {Space::kVmem, CoreKind::kScalar};

int64_t BytesOf(const Buffer& buffer, Bank bank, const Target& target) {
  if (buffer.space != bank.space || buffer.owner != bank.owner || !buffer.is_charged) return 0;
  const bool is_tiled = bank.space != Space::kSmem && bank.owner == CoreKind::kTensor;
  return CheckedMultiply(is_tiled ? TiledBytes(buffer.type, target) : buffer.type.bytes(),
                         buffer.levels);
}

int64_t PeakBytes(const Kernel& kernel, Bank bank, const Target& target) {
  int64_t lasting = 0;
  int64_t most_scoped = 0;
  Dims with_enclosing;
  for (const Buffer& buffer : kernel.buffers) {
    const int64_t bytes = BytesOf(buffer, bank, target);
    with_enclosing.push_back(
        CheckedAdd(bytes, buffer.enclosing < 0 ? 0 : with_enclosing[buffer.enclosing]));
    if (buffer.is_scoped) {
      most_scoped = std::max(most_scoped, with_enclosing.back());
    } else {
      lasting = CheckedAdd(lasting, bytes);
    }
  }
  return CheckedAdd(lasting, most_scoped);
}

std::string Purpose(const Kernel& kernel, const Buffer& buffer) {
  if (buffer.window_of < 0 && buffer.operand < 0 && buffer.result < 0)
    return Format("{}, of shape {}.", buffer.name, ToString(buffer.type));
  const Type& full = buffer.window_of < 0 ? buffer.type : kernel.buffers[buffer.window_of].type;
  const std::string_view side = buffer.is_written_back || buffer.result >= 0 ? "output" : "input";
  return Format(
      "{} window allocation for operator {} {}. The window shape is {}, while the full shape is "
      "{}. This allocation {}.",
      side, side, buffer.port, ToString(buffer.type.With(full.element)), ToString(full),
      buffer.levels == 1 ? "is single buffered" : Format("has {} buffering levels", buffer.levels));
}

std::vector<std::pair<int64_t, const Buffer*>> LargestFirst(const Kernel& kernel, Bank bank,
                                                            const Target& target) {
  std::vector<std::pair<int64_t, const Buffer*>> largest;
  for (const Buffer& buffer : kernel.buffers) {
    if (const int64_t bytes = BytesOf(buffer, bank, target); bytes > 0)
      largest.emplace_back(bytes, &buffer);
  }
  std::ranges::stable_sort(largest, std::greater(), [](const auto& entry) { return entry.first; });
  return largest;
}

std::string ListOf(const Kernel& kernel, Bank bank, const Target& target) {
  std::string list;
  int number = 0;
  for (const auto& [bytes, buffer] : LargestFirst(kernel, bank, target))
    list += Format("\n  {}. Size: {}\n     Allocation type: {}", ++number, Bytes(bytes),
                   Purpose(kernel, *buffer));
  if (bank.space != Space::kVmem || kernel.spilled_bytes == 0) return list;
  const Spill& largest = kernel.spills[0];
  return list + Format(
                    "\n  Beside them, about {} of values are spilled. That is an estimate. The "
                    "largest is the {} at {}.",
                    Bytes(kernel.spilled_bytes), ToString(largest.type), LineOf(largest.location));
}

// The words are those of XLA's error E3000. The shared VMEM is taken to be as large as all the
// subcores' own.
void CheckSparseCore(const Kernel& kernel, const Target& target) {
  const Generation::SparseCores& chip = target.generation->sparse;
  for (const auto& [bank, name, limit] :
       {std::tuple(kSubcoreVmem, "tile_spmem", chip.vmem_bytes),
        {kSharedVmem, "spmem", chip.vmem_bytes * chip.subcores}}) {
    const int64_t used = PeakBytes(kernel, bank, target);
    if (used <= limit) continue;
    throw Error(
        Code::kInternal,
        Format("E3000: CompileTimeSparseCoreAllocationFailure: current allocation offset upper "
               "bound ({} words) exceeds the legitimate user allocatable offset upper bound ({} "
               "words) in memory space {}.\n\nThe buffers of the kernel {}, called at {}:{}",
               CeilDivide(used, 4) - 1, limit / 4 - 1, name, kernel.name, LineOf(kernel.location),
               ListOf(kernel, bank, target)));
  }
}

plan::KernelReport Listing(const Kernel& kernel, Bank bank, const Target& target) {
  plan::KernelReport report = {.name = kernel.name,
                               .source = kernel.location != nullptr ? *kernel.location : Location(),
                               .blocks = BlocksOf(kernel)};
  for (const auto& [bytes, buffer] : LargestFirst(kernel, bank, target))
    report.buffers.push_back({buffer->name, ToString(buffer->type), bytes});
  return report;
}

}  // namespace

plan::KernelReport ReportVmem(const Kernel& kernel, const Target& target) {
  if (kernel.cores.tensor == 0) {
    plan::KernelReport report = Listing(kernel, kSubcoreVmem, target);
    const int64_t bytes = PeakBytes(kernel, kSubcoreVmem, target);
    report.vmem_limit = target.generation->sparse.vmem_bytes;
    report.vmem = bytes;
    report.likely_vmem = {bytes, bytes};
    return report;
  }
  const int64_t buffers = PeakBytes(kernel, kVmem, target);
  const auto spilled = [&](double ratio) {
    return static_cast<int64_t>(ratio * static_cast<double>(kernel.spilled_bytes));
  };
  const int64_t limit =
      std::min(kernel.vmem_limit > 0 ? kernel.vmem_limit : target.scoped_vmem_bytes,
               target.generation->vmem_bytes - kReservedVmem);
  plan::KernelReport report = Listing(kernel, kVmem, target);
  report.vmem_limit = limit;
  int64_t droppable = 0;
  for (const Buffer& buffer : kernel.buffers)
    droppable = std::max(droppable, buffer.may_be_dropped ? BytesOf(buffer, kVmem, target) : 0);
  report.vmem = CheckedAdd(buffers, kernel.spilled_bytes);
  report.likely_vmem = {CheckedAdd(buffers - droppable, spilled(kLeastSpilled)),
                        CheckedAdd(buffers, spilled(kMostSpilled))};
  report.held_bytes = kernel.spilled_bytes;
  for (const auto& [location, type, bytes] : kernel.spills) {
    // The kernel's own line, even in a library.
    const Location line =
        location != nullptr ? Location{.file = location->file, .line = location->line} : Location();
    report.spills.push_back({line, ToString(type), bytes});
  }
  return report;
}

void CheckMemory(const Kernel& kernel, const Target& target) {
  const auto refuse = [&](Bank bank, const std::string& reason) {
    throw ResourceExhausted(
        "Ran out of memory in memory space {}\n\nThe buffers of the kernel {}, called at {}:{}",
        reason, kernel.name, LineOf(kernel.location), ListOf(kernel, bank, target));
  };
  CheckSparseCore(kernel, target);
  if (kernel.cores.tensor == 0) return;
  const plan::KernelReport report = ReportVmem(kernel, target);
  const auto [low, high] = report.likely_vmem;
  const int64_t physical = target.generation->vmem_bytes;
  const int64_t capacity = physical - kReservedVmem;
  const int64_t limit = report.vmem_limit;
  // A TPU's compiler places the buffers before it comes to the spills.
  const int64_t buffers = PeakBytes(kernel, kVmem, target);
  const int64_t used = buffers > limit ? buffers : report.vmem;
  if (low > limit && used > capacity) {
    // It names the one buffer that is too large, if there is one.
    const int64_t largest = report.buffers.empty() ? 0 : report.buffers[0].bytes;
    refuse(kVmem, Format("vmem. Used {} of {} vmem. Exceeded vmem capacity by {}. Allocation "
                         "(size={}) would exceed memory (size={}), space=vmem.",
                         Bytes(used), Bytes(capacity), Bytes(used - capacity),
                         largest > physical ? largest : used, physical));
  }
  if (low > limit) {
    refuse(kVmem, Format("vmem while allocating on stack. Scoped allocation with size {} "
                         "and limit {} exceeded scoped vmem limit by {}.",
                         Bytes(used), Bytes(limit), Bytes(used - limit)));
  }
  if (high > limit) {
    WarnOnce("vmem " + kernel.name,
             Format("the kernel {}, called at {}, is too close to call: it needs {} to {} of VMEM, "
                    "and has {}.",
                    kernel.name, LineOf(kernel.location), Bytes(low), Bytes(high), Bytes(limit)));
  }
  if (const int64_t smem = CheckedAdd(PeakBytes(kernel, kSmem, target), kReservedSmem);
      smem > target.generation->smem_bytes) {
    refuse(kSmem, Format("smem. Used {} of {} smem. Exceeded smem capacity by {}.", Bytes(smem),
                         Bytes(target.generation->smem_bytes),
                         Bytes(smem - target.generation->smem_bytes)));
  }
}

}  // namespace softtpu::mosaic
