#pragma once

// The passes that make a target program, in the order that compile.cc runs them. Each is in the
// file of its name, which gives its sources.

#include "compiler/cost/machine.h"
#include "plan/target_program.h"

namespace softtpu::target {

using plan::TargetProgram;

// A copy of a legal, per-device program, in which no array is wider than its users need: what only
// feeds a matmul of one pass is bfloat16. No result changes by a bit.
//
//   h: f32 = relu(x)        h: bf16 = relu(x)
//   y = dot(h, w)      =>   y = dot(h, w)
Module NarrowTypes(const Module& program, const Generation& generation);

// Has a device make only those random bits that it uses.
//
//   slice(random_bits([1024]), own part)   =>   random_bits([128])
void ShardRandomBits(Module& module);

// Replaces a loop of one iteration by its body.
void UnrollSingleRounds(Module& module);

// Moves work that every iteration repeats out of its loop, unless that would keep a larger array.
void HoistInvariants(Module& module);

// Has each iteration of a loop gather what the next one needs, where the flags ask for that.
//
//   for i:                          w = gather(stack[0])
//     w = gather(stack[i])    =>    for i:
//     x = layer(x, w)                 x, w = layer(x, w), gather(stack[i + 1])
void PipelineGathers(Module& module, const Machine& machine);

// Gives each use of a broadcast or an iota its own, which then has the layout that the user wants.
//
//   z = zeros; f(z); g(z)   =>   f(zeros); g(zeros)
void SeparateFills(Module& module);

// Gives an FFT, or a scatter of single elements, its arrays as copies, and copies its results back.
//
//   y = fft(x)   =>   y = copy(fft(copy(x))),  which counts the memory that a TPU needs for it
void AddWorkingCopies(Module& module);

// Merges small collectives that do not depend on each other.
void CombineCollectives(Module& module);

// Gives each value its layout and its memory, marks views, and copies a value for a user that needs
// another layout or memory. Matches donors with results.
TargetProgram AssignLayouts(Module module, const Tiling& tiling);

// Groups ops into fusions, so that only the values between instructions are stored.
void Fuse(TargetProgram& program);

// Orders each region's instructions to keep memory low.
void Schedule(TargetProgram& program);

// While the temporaries take more HBM than `room`, computes values again instead of keeping them.
void Rematerialise(TargetProgram& program, int64_t room);

// Makes one instruction of a matmul and the all-gather before it, or the reduce-scatter after it.
//
//   w = all-gather(part)
//   y = fusion(x, w)        =>   y = fusion(x, part), which holds the all-gather too
void FuseCollectiveMatmuls(TargetProgram& program, const Machine& machine);

// Spends what is left of `room` on running transfers beside other work, which makes them
// asynchronous.
//
//   a = dot(x, v)             t = all-gather-start(w)
//   b = all-gather(w)    =>   a = dot(x, v)
//                             b = all-gather-done(t)
void OverlapTransfers(TargetProgram& program, const Machine& machine, int64_t room);

// Copies each value that an instruction would overwrite too early, and each result that cannot be
// made where it has to end. The order must not change afterwards.
//
//   y = update in place(x)        y = update in place(copy(x))
//   z = f(x)                 =>   z = f(x)
void InsertCopies(TargetProgram& program);

// Keeps the temporaries that are used most in the VMEM that instructions do not need themselves.
void PlaceInVmem(TargetProgram& program, const Target& target);

// Copies operands into the VMEM that is left, while earlier instructions leave HBM idle.
void Prefetch(TargetProgram& program, const Machine& machine);

// Lists the allocations, and gives each temporary its offset.
void AssignBuffers(TargetProgram& program);

// Throws an internal error unless the program is sound, as far as it has been made.
void Verify(const TargetProgram& program);

}  // namespace softtpu::target
