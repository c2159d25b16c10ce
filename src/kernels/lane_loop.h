#pragma once

#include "scalar/lane_program.h"

namespace softtpu::kernels {

// Runs a fused loop, on all cores if it is large. An input points at its element of offset 0, and
// an index input is that offset itself. The order of a fold depends on its sizes alone. Without
// `code`, the loop's program is interpreted.
void RunLoop(const LaneLoop& loop, const char* const* inputs, char* const* outputs,
             LaneLoop::Code code = nullptr);

// A long fold goes in two stages, which is parallel and keeps rounding errors small: first each
// segment of this length, and then their results.
int64_t FoldSegmentLength(int64_t folded, int64_t inner);

// From dense [groups, folded, inner] to [groups, inner].
void FoldLanes(const LaneLoop::Output& output, char* result, const char* lanes, int64_t groups,
               int64_t folded, int64_t inner);

}  // namespace softtpu::kernels
