#include "runtime/pallas/part.h"

#include <algorithm>

#include "base/layout.h"

namespace softtpu::mosaic {
namespace {

using Reach = Part::Reach;

// What a reference's steps depend on.
struct Operands {
  std::span<const int32_t> numbers;
  int64_t sublanes;
};

int64_t ValueOf(const Number& number, Operands operands) {
  return number.operand < 0 ? number.constant : operands.numbers[number.operand];
}

// The largest tile that a dimension may be padded to.
int64_t Padded(const Type& type, int64_t dim, int64_t sublanes) {
  const int64_t packing = 32 / BitsOf(type.element);
  if (type.rank() == 1) return RoundUp(type.dims[0], sublanes * kLanes);
  if (dim == type.rank() - 1) return RoundUp(type.dims[dim], kLanes);
  return dim == type.rank() - 2 ? RoundUp(type.dims[dim], sublanes * packing) : type.dims[dim];
}

int64_t NamedSizeOf(const Narrowing& slice, int64_t dim, Operands operands) {
  const Number& size = slice.ranges[dim].size;
  return size.operand < 0 ? size.constant : static_cast<uint32_t>(operands.numbers[size.operand]);
}

// A size beyond the padding is cut to one that still is.
int64_t SizeOf(const Narrowing& slice, int64_t dim, Operands operands) {
  const int64_t named = NamedSizeOf(slice, dim, operands);
  return slice.ranges[dim].size.operand < 0
             ? named
             : std::min(named, Padded(slice.parent, dim, operands.sublanes) + 1);
}

// A run of elements, as it is followed back from the part to the buffer.
struct ElementRun {
  int64_t index;
  int64_t length;
  int shift;
  Reach reach = Reach::kInside;
};

void UndoBitcast(const Type& parent, int bits, ElementRun& run) {
  const int64_t columns = parent.dims.back();
  const int64_t column = run.index % columns;
  const int64_t bit = run.index / columns * bits + run.shift;
  run.index = bit / BitsOf(parent.element) * columns + column;
  run.shift = static_cast<int>(bit % BitsOf(parent.element));
  run.length = std::min(run.length, columns - column);
}

void UndoSlice(const Narrowing& slice, Operands operands, ElementRun& run) {
  const Dims& whole = slice.parent.dims;
  int64_t dim = slice.parent.rank() - 1;
  int64_t stride = 1;
  const auto is_whole = [&] {
    const Narrowing::Range& range = slice.ranges[dim];
    return range.step == 1 && ValueOf(range.start, operands) == 0 &&
           SizeOf(slice, dim, operands) == whole[dim];
  };
  for (; dim > 0 && is_whole(); --dim) stride *= whole[dim];
  int64_t rest = run.index / stride;
  run.index %= stride;
  for (bool is_innermost = true; dim >= 0; stride *= whole[dim--], is_innermost = false) {
    const Narrowing::Range& range = slice.ranges[dim];
    const int64_t size = SizeOf(slice, dim, operands);
    const int64_t own = size == 1 ? 0 : rest % size;
    if (size != 1) rest /= size;
    const int64_t index = ValueOf(range.start, operands) + own * range.step;
    const bool is_inside = index >= 0 && index < whole[dim];
    int64_t end = whole[dim];
    if (!is_inside) {
      const int64_t padded = Padded(slice.parent, dim, operands.sublanes);
      end = index < 0 ? 0 : (index < padded ? padded : index + size);
      run.reach =
          std::max(run.reach, index >= 0 && index < padded ? Reach::kIntoPadding : Reach::kOutside);
    }
    if (is_innermost) {
      const int64_t rows = range.step == 1 ? std::min(size - own, end - index) : 1;
      run.length = std::min(run.length, rows * stride - run.index);
    }
    if (is_inside) run.index += index * stride;
  }
}

void FollowBack(const Reference& reference, Operands operands, ElementRun& run) {
  int bits = BitsOf(reference.element);
  for (auto step = reference.steps.rbegin();
       step != reference.steps.rend() && run.reach == Reach::kInside; ++step) {
    if (step->parent.count() == 0) {
      run.reach = Reach::kOutside;
    } else {
      step->ranges.empty() ? UndoBitcast(step->parent, bits, run) : UndoSlice(*step, operands, run);
    }
    bits = BitsOf(step->parent.element);
  }
}

int64_t CountOf(const Reference& reference, const Type& buffer, Operands operands,
                decltype(SizeOf) size_of) {
  const Type& last = reference.steps.empty() ? buffer : reference.steps.back().parent;
  if (reference.steps.empty() || reference.steps.back().ranges.empty())
    return last.count() * BitsOf(last.element) / BitsOf(reference.element);
  int64_t count = 1;
  for (int64_t dim = 0; dim < last.rank(); ++dim)
    count = CheckedMultiply(count, size_of(reference.steps.back(), dim, operands));
  return count;
}

void Begin(const Reference& reference, Part& part) {
  int grain = BitsOf(reference.element);
  bool is_repacked = false;
  for (const Narrowing& step : reference.steps) {
    grain = std::min(grain, BitsOf(step.parent.element));
    is_repacked |= step.ranges.empty();
  }
  part.element = reference.element;
  part.grain = is_repacked ? grain : 0;
  part.reach = Reach::kInside;
  part.has_gaps = false;
  part.missing_row.reset();
  part.runs.clear();
}

// So many of the reference's elements, from `first` on, go to that position of the part.
void Append(const Reference& reference, Operands operands, int64_t first, int64_t count,
            int64_t position, Part& part) {
  const int bits = BitsOf(reference.element);
  for (int shift = 0; shift < bits; shift += part.grain > 0 ? part.grain : bits) {
    for (int64_t done = 0; done < count;) {
      ElementRun run = {first + done, count - done, shift};
      FollowBack(reference, operands, run);
      part.reach = std::max(part.reach, run.reach);
      if (run.reach == Reach::kInside)
        part.runs.push_back({position + done, run.index, run.length, shift, run.shift});
      done += run.length;
    }
  }
}

// The usual reference, a box within its buffer, needs no following back. False for any other.
bool AppendBox(const Reference& reference, Operands operands, Part& part) {
  if (reference.steps.size() != 1 || reference.steps[0].ranges.empty() || part.count == 0)
    return false;
  const Narrowing& slice = reference.steps[0];
  int64_t offset = 0;
  int64_t length = 1;
  int64_t stride = 1;
  for (int64_t dim = 0; dim < slice.parent.rank(); ++dim) {
    const int64_t start = ValueOf(slice.ranges[dim].start, operands);
    if (slice.ranges[dim].step != 1 || start < 0 ||
        start + SizeOf(slice, dim, operands) > slice.parent.dims[dim])
      return false;
    offset = offset * slice.parent.dims[dim] + start;
  }
  part.runs.push_back({0, offset, 1, 0, 0});
  for (int64_t dim = slice.parent.rank(); dim-- > 0; stride *= slice.parent.dims[dim]) {
    const int64_t size = SizeOf(slice, dim, operands);
    const int64_t count = std::ssize(part.runs);
    if (count == 1 && length == stride) {
      part.runs[0].length = length *= size;
      continue;
    }
    part.runs.resize(count * size);
    for (int64_t i = count; i < count * size; ++i)
      part.runs[i] = {i * length, part.runs[i - count].offset + stride, length, 0, 0};
  }
  return true;
}

}  // namespace

Part::Extent Part::extent() const {
  Extent all;
  for (const Run& run : runs)
    all = {std::min(all.first, run.offset), std::max(all.end, run.offset + run.length)};
  return all;
}

bool Overlap(const Part& a, const Part& b) {
  if (!a.extent().Meets(b.extent())) return false;
  std::vector<Part::Run> sorted = a.runs;
  std::ranges::sort(sorted, {}, &Part::Run::offset);
  return std::ranges::any_of(b.runs, [&](const Part::Run& run) {
    const auto after =
        std::ranges::lower_bound(sorted, run.offset + run.length, {}, &Part::Run::offset);
    return after != sorted.begin() && after[-1].offset + after[-1].length > run.offset;
  });
}

void Locate(const Reference& reference, const Type& buffer, std::span<const int32_t> numbers,
            Part& part) {
  const Operands operands = {numbers, reference.sublanes};
  Begin(reference, part);
  part.count = CountOf(reference, buffer, operands, SizeOf);
  part.named_count = CountOf(reference, buffer, operands, NamedSizeOf);
  if (!AppendBox(reference, operands, part)) Append(reference, operands, 0, part.count, 0, part);
}

void LocateRows(const Reference& reference, const Type& buffer, std::span<const int32_t> numbers,
                std::span<const int32_t> rows, int64_t row_length, Part& part) {
  const Operands operands = {numbers, reference.sublanes};
  Begin(reference, part);
  part.named_count = part.count = std::ssize(rows) * row_length;
  if (part.count == 0) return;
  const int64_t row_count = CountOf(reference, buffer, operands, SizeOf) / row_length;
  ElementRun whole = {0, row_count * row_length, 0};
  if (row_count > 0) FollowBack(reference, operands, whole);
  const bool is_dense =
      part.grain == 0 && whole.reach == Reach::kInside && whole.length == row_count * row_length;
  part.runs.reserve(rows.size());
  for (int64_t position = 0; const int32_t row : rows) {
    if (row == kNoRow) {
      part.has_gaps = true;
    } else if (row < 0 || row >= row_count) {
      part.reach = Reach::kOutside;
      if (!part.missing_row) part.missing_row = row;
    } else if (is_dense) {
      part.runs.push_back({position, whole.index + row * row_length, row_length, 0, 0});
    } else {
      Append(reference, operands, row * row_length, row_length, position, part);
    }
    position += row_length;
  }
}

std::string DescribeExcess(const Reference& reference, std::span<const int32_t> numbers) {
  const Operands operands = {numbers, reference.sublanes};
  for (const Narrowing& step : reference.steps) {
    std::vector<std::string> ranges;
    bool leaves = false;
    for (const Narrowing::Range& range : step.ranges) {
      const int64_t start = ValueOf(range.start, operands);
      const int64_t end = start + (ValueOf(range.size, operands) - 1) * range.step + 1;
      leaves |= start < 0 || end < start || end > step.parent.dims[ranges.size()];
      ranges.push_back(Format("{}:{}", start, end));
    }
    if (leaves) return Format("[{}] of {}", Join(ranges), ToString(step.parent));
  }
  return "a part";
}

}  // namespace softtpu::mosaic
