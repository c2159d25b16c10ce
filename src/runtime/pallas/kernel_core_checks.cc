// What a core finds wrong with an access or a window, races aside.

#include "base/warning.h"
#include "runtime/pallas/fabric.h"
#include "runtime/pallas/faults.h"

namespace softtpu::mosaic {

using enum Finding::Harm;

std::string KernelCore::DescribeExcess(const Place& place) const {
  if (!place.part.missing_row) return mosaic::DescribeExcess(*place.reference, place.operands);
  return Format("the {} {}", op().kind == OpKind::kStartDma ? "row" : "element",
                *place.part.missing_row);
}

// A TPU checks only a TensorCore's DMAs, and those against whole tiles. JAX's
// test_copy_with_cross_core_signaling shows that a subcore's go unchecked.
void KernelCore::CheckBounds(const Place& place, bool is_dma) const {
  const bool is_checked = is_dma && kernel_->checks_bounds;
  const bool halts = is_checked && CoreId::Of(index_).kind == CoreKind::kTensor;
  const bool has_padding = is_dma || place.reference->is_padded;
  if (place.part.reach <= (has_padding ? Part::Reach::kIntoPadding : Part::Reach::kInside) ||
      (!is_checked && clock_ == nullptr))
    return;
  const std::string& buffer = place.memory->buffer().name;
  const std::string line = LineOf(op().location);
  const std::string text = Format("out of bounds in {}: {} reaches {} at {}", buffer, Name(),
                                  DescribeExcess(place), line);
  if (halts) {
    throw Halt(Format("BoundsCheck: {}, in the kernel {}, called at {}.", text, kernel_->name,
                      LineOf(call_->op().location)));
  }
  if (clock_ == nullptr)
    return WarnOnce("DMA at " + line, text + ". A SparseCore would not notice.");
  // What is read there is poison, and is followed from there on.
  const bool writes = op().kind == OpKind::kStore || &place == &places_[1];
  const bool harms =
      writes && place.part.reach == Part::Reach::kOutside && !place.reference->is_masked;
  call_->Report({FindingKind::kBounds, harms ? kSure : kDoubtful, buffer + line, text + "."});
}

// On a TPU it lands in some other buffer, so no result of ours would be right.
void KernelCore::CheckStore(const Place& place) const {
  const Part& part = place.part;
  const bool misses =
      part.reach == Part::Reach::kOutside && (part.runs.empty() || part.missing_row);
  if (!misses || place.reference->is_masked) return;
  const std::string line = LineOf(op().location);
  const std::string text = Format(
      "A store is wholly outside {}: {} reaches {} at {}. A TPU would overwrite other memory.",
      place.memory->buffer().name, Name(), DescribeExcess(place), line);
  if (kernel_->checks_bounds) throw Error(Code::kFailedPrecondition, text);
  if (clock_ == nullptr) WarnOnce("store at " + line, text);
}

// To save a branch, subcores often write one result several times, or several to a spare row.
void KernelCore::CheckDmaTarget(Place& source, Place& target, AccessRef& access) {
  const bool adds = target.reference->adds;
  std::optional<Race> race = RaceOf(target, adds ? Touch::kAdd : Touch::kWrite, op(), access);
  if (!race) return;
  if (kernel_->cores.sparse > 0 && !adds && race->earlier_writes &&
      race->earlier.location == race->later.location) {
    if (race->has_earlier_ended &&
        !DifferWithin(target.part, source.memory->Read(source.part, op()).bits,
                      target.memory->Read(target.part, op()).bits))
      return;
    race->harm = kDoubtful;
  }
  call_->Report(race->Describe());
}

void KernelCore::CheckAccumulation(const Place& place) const {
  const Buffer& buffer = place.memory->buffer();
  if (buffer.ignored_parallel_axis < 0 || !windows_.at(place.reference->buffer).has_stayed ||
      call_->IsDiscarded(kernel_->buffers[buffer.window_of]))
    return;
  const std::string text = Format(
      "a reduction along a parallel axis: {} is read at {}, and all steps along axis {} of "
      "the grid share it. Two cores would race for it.",
      buffer.name, LineOf(op().location), buffer.ignored_parallel_axis);
  // Where two cores do, the race is a finding of its own.
  call_->Report({FindingKind::kParallel, kDoubtful, text, text});
}

// A block is not read back, so what a second visit leaves unwritten replaces the first one's work.
void KernelCore::CheckRevisit(Window& window) const {
  Memory& own = *window.own.memory;
  const bool is_again = own.is_fresh() ? window.written.contains(window.block.operands)
                                       : !window.written.insert(window.block.operands).second;
  if (!is_again || own.buffer().is_fetched || window.block.part.reach != Part::Reach::kInside ||
      !own.IsTainted())
    return;
  const std::string text = Format(
      "a block of {} is revisited: the kernel comes back to it, and overwrites it with "
      "uninitialised data. Only consecutive steps share a block.",
      window.block.memory->buffer().name);
  call_->Report({FindingKind::kRevisit, kSure, text, text});
}

void KernelCore::CheckNotFetched(const Window& output) const {
  for (const auto& [number, input] : windows_) {
    if (input.moved_by == nullptr || input.has_stayed || input.block.memory != output.block.memory)
      continue;
    const Buffer& buffer = input.own.memory->buffer();
    if (buffer.is_written_back || buffer.levels == 1 ||
        !Overlap(input.block.part, output.block.part))
      continue;
    const std::string text = Format(
        "race on {}: the kernel writes a block that is being fetched into {} for its next "
        "step.",
        output.block.memory->buffer().name, buffer.name);
    call_->Report({FindingKind::kRace, kSure, text, text});
  }
}

}  // namespace softtpu::mosaic
