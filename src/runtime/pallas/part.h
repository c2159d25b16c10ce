#pragma once

#include <span>
#include <vector>

#include "ir/kernel.h"

namespace softtpu::mosaic {

// The elements of a buffer that a reference names, once its operands are known.
struct Part {
  // Elements that are consecutive both in the part and in the buffer. After a bitcast, a run is
  // only the `grain` bits of each that begin at the two shifts.
  struct Run {
    int64_t position;
    int64_t offset;
    int64_t length;
    int shift;
    int buffer_shift;
  };
  struct Extent {
    int64_t first = INT64_MAX;
    int64_t end = 0;

    bool Meets(const Extent& other) const { return first < other.end && other.first < end; }
  };
  enum class Reach : uint8_t { kInside, kIntoPadding, kOutside };

  ElementType element{};
  int64_t count = 0;
  // What semaphores count. It exceeds `count` if a size that is known only at run time is far out
  // of bounds, as when one wait stands for several DMAs.
  int64_t named_count = 0;
  int grain = 0;  // 0 if elements move whole
  Reach reach = Reach::kInside;
  bool has_gaps = false;                 // where an indexed reference picks nothing
  std::optional<int32_t> missing_row{};  // the first that it picks and does not have
  std::vector<Run> runs;                 // all within the buffer

  // The least stretch of the buffer that holds it.
  Extent extent() const;
  bool is_complete() const { return reach == Reach::kInside && !has_gaps; }
  int64_t bytes() const { return count * BytesOf(element); }
  int64_t named_bytes() const {
    return CeilDivide(CheckedMultiply(named_count, BitsOf(element)), 8);
  }
};

// Whether two parts of one buffer have an element in common.
bool Overlap(const Part& a, const Part& b);

// Overwrites `part`, whose memory it reuses. Any operands are safe.
void Locate(const Reference& reference, const Type& buffer, std::span<const int32_t> operands,
            Part& part);

// Likewise, for the rows of so many elements that an indexed reference picks.
void LocateRows(const Reference& reference, const Type& buffer, std::span<const int32_t> operands,
                std::span<const int32_t> rows, int64_t row_length, Part& part);

// "[8:16, 0:128] of f32[8,128]": the first slice that leaves its array.
std::string DescribeExcess(const Reference& reference, std::span<const int32_t> operands);

}  // namespace softtpu::mosaic
