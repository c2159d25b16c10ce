#include "record/log_files.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/map.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <cstring>
#include <fstream>
#include <sstream>

#include "base/mapped_file.h"
#include "record/delivery.h"

// The binding has a name for each member, so a member that is added and not listed does not
// compile.
#define SOFTTPU_STORED(Type, ...)                  \
  template <class Archive>                         \
  void serialize(Archive& archive, Type& stored) { \
    auto& [__VA_ARGS__] = stored;                  \
    archive(__VA_ARGS__);                          \
  }

// NOLINTBEGIN(readability-identifier-naming, bugprone-macro-parentheses)
namespace softtpu {
SOFTTPU_STORED(Location, scope, file, line, own_file, own_line)
SOFTTPU_STORED(Peaks, flops, bytes, cores)
SOFTTPU_STORED(Layout, order, tiles, bits, space)
}  // namespace softtpu

namespace softtpu::plan {
SOFTTPU_STORED(PortReport, layout, bytes, on_host, aliased, shape)
SOFTTPU_STORED(MemoryUse, arguments, outputs, aliased, constants, temporaries)
SOFTTPU_STORED(ListedArray, kind, shape, bytes, unpadded, source, is_copy)
SOFTTPU_STORED(MemorySample, bytes, source)
SOFTTPU_STORED(Range, low, high)
SOFTTPU_STORED(KernelReport::Buffer, name, shape, bytes)
SOFTTPU_STORED(KernelReport::Spill, source, shape, bytes)
SOFTTPU_STORED(KernelReport, name, source, blocks, limit, vmem, likely, held, buffers, spills)
SOFTTPU_STORED(Report, name, slice, devices, limit, size, parameters, results, hbm, host, live,
               recomputed, overlap, certain, avoided, borrowed, code, largest, padded, timeline,
               at_peak, replicated, undonated, kernels, gathered, flags)
SOFTTPU_STORED(KernelTime::Line, seconds, padding)
SOFTTPU_STORED(KernelTime::Operand, size, moved, transfers, stalled, is_double_buffered)
SOFTTPU_STORED(KernelTime, name, blocks, cores, hbm, links, host, stalled, steps, dmas, scopes,
               lines, operands)
SOFTTPU_STORED(OpTime, name, category, shape, source, parts, bound, is_transfer, is_prefetch,
               is_sparse, seconds, flops, matrix_flops, bytes, busy, kernel, group, axes, runs,
               core_seconds, most_elements, idiom)
SOFTTPU_STORED(Span, op, is_on_core, start, seconds)
SOFTTPU_STORED(Assumption, kind, source, number, is_given)
SOFTTPU_STORED(LikelyTime, low, high, error, doubtful, calibration)
SOFTTPU_STORED(Timing, peaks, seconds, likely, by_work, by_bound, flops, bytes, ops, spans,
               assumptions)
}  // namespace softtpu::plan

namespace softtpu::report {
SOFTTPU_STORED(Diagnosis::Culprit, source, cause, share)
SOFTTPU_STORED(Diagnosis, kind, program, text, culprits)
SOFTTPU_STORED(IdlePlace, cause, file, line)
SOFTTPU_STORED(Idle, seconds, saving, gaps)
SOFTTPU_STORED(Period, busy, idle)
SOFTTPU_STORED(LaunchList::Launch, program, seconds, busy, idle, place, follows_compiling)
SOFTTPU_STORED(LaunchList, launches, places, optimiser_steps)
SOFTTPU_STORED(Turn, period, seconds, follows_compiling, is_counted)
SOFTTPU_STORED(Histogram, counts)
SOFTTPU_STORED(Launches, seconds, idle)
SOFTTPU_STORED(Activity::Function, seconds, steps, in_steps)
}  // namespace softtpu::report

namespace softtpu::run_log {
SOFTTPU_STORED(Opened, slice, limit, host)
SOFTTPU_STORED(Peak, bytes)
SOFTTPU_STORED(Compiled, program, name)
SOFTTPU_STORED(Dispatched, program)
SOFTTPU_STORED(Ended, program, seconds, turn)
SOFTTPU_STORED(Exited, status)
SOFTTPU_STORED(Stepped, count)
SOFTTPU_STORED(Totals::Program, name, compilations, runs, ended, seconds, launches)
SOFTTPU_STORED(Totals, is_dry, files, opened, peak, programs, diagnoses, activity, launches, status)
SOFTTPU_STORED(Description, hash, report, timing)
// NOLINTEND(readability-identifier-naming, bugprone-macro-parentheses)

namespace {

namespace fs = std::filesystem;

// The file begins with how many of its bytes are in use.
using Length = std::atomic<uint64_t>;
constexpr size_t kLeastRoom = 256 << 10;
constexpr std::string_view kFolderPrefix = "log-";
constexpr std::string_view kEntries = "entries";

template <class Value>
std::string BytesOf(const Value& value) {
  std::ostringstream bytes;
  cereal::BinaryOutputArchive archive(bytes);
  archive(value);
  return std::move(bytes).str();
}

Error LogError(const fs::path& file, int error) {
  return InvalidArgument("{} cannot be written: {}", file.string(), std::strerror(error));
}

Process Read(const fs::path& folder) {
  Process process;
  std::ifstream entries(folder / kEntries, std::ios::binary);
  cereal::BinaryInputArchive archive(entries);
  uint64_t length = 0;
  archive(length, process.totals);
  for (Entry entry; entries.tellg() < static_cast<std::streamoff>(length);) {
    archive(entry);
    process.totals.Add(entry);
  }
  for (size_t program = 0; program < process.totals.programs.size(); ++program) {
    std::ifstream file(folder / std::to_string(program), std::ios::binary);
    cereal::BinaryInputArchive described(file);
    described(process.programs.emplace_back());
  }
  return process;
}

}  // namespace

Writer::Writer(const fs::path& outbox, const Totals& totals) {
  std::string name = (outbox / kFolderPrefix).string() + "XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw LogError(name, errno);
  folder_ = name;
  Restart(totals);
}

Writer::~Writer() { munmap(memory_.data(), memory_.size()); }

void Writer::Restart(const Totals& totals) {
  const std::string head = BytesOf(totals);
  const size_t size = sizeof(Length) + head.size() + std::max(head.size(), kLeastRoom);
  const fs::path draft = folder_ / "draft";
  const std::span<char> old = std::exchange(memory_, MapNewFile(draft, size));
  munmap(old.data(), old.size());
  std::ranges::copy(head, memory_.begin() + sizeof(Length));
  new (memory_.data()) Length(sizeof(Length) + head.size());
  fs::rename(draft, folder_ / kEntries);
}

void Writer::Append(const Entry& entry, const Totals& totals) {
  const std::string bytes = BytesOf(entry);
  Length& length = *reinterpret_cast<Length*>(memory_.data());
  if (length + bytes.size() > memory_.size()) return Restart(totals);
  std::ranges::copy(bytes, memory_.data() + length);
  length += bytes.size();
}

void Writer::Describe(size_t program, const Description& description) const {
  WriteWhole(folder_ / std::to_string(program), BytesOf(description));
}

std::vector<Process> ReadAll(const fs::path& outbox, const fs::path& left_out) {
  std::vector<Process> processes;
  for (const fs::path& folder : fs::directory_iterator(outbox)) {
    if (folder.filename().string().starts_with(kFolderPrefix) && folder != left_out &&
        fs::exists(folder / kEntries))
      processes.push_back(Read(folder));
  }
  return processes;
}

}  // namespace softtpu::run_log
