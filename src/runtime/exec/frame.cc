#include "runtime/exec/frame.h"

#include <algorithm>
#include <array>
#include <span>

#include "base/thread_pool.h"
#include "kernels/copy.h"
#include "kernels/fft.h"
#include "kernels/gather.h"
#include "kernels/lane_loop.h"
#include "kernels/linalg.h"
#include "kernels/matmul.h"
#include "kernels/scalar_loop.h"
#include "kernels/scan.h"
#include "kernels/scratch.h"
#include "kernels/sort.h"
#include "runtime/exec/kept_weights.h"

namespace softtpu {

using plan::Step;

namespace {

kernels::Windows WindowsOf(const plan::Take& take, const char* offsets) {
  return {take.planes, take.window, offsets, take.wide_offsets, take.count};
}

}  // namespace

Frame::Frame(const Program& program, int64_t device)
    : program_(&program), slots_(program.plan.slot_count), device_(device) {
  for (const auto& [slot, storage] : program.constants) slots_[slot] = storage;
}

char* Frame::Resolve(const plan::Address& address, int64_t further) const {
  int64_t offset = address.offset + further;
  for (const plan::DynamicOffset& part : address.dynamic) {
    const int64_t index = part.wide ? Scalar<int64_t>(part.index) : Scalar<int32_t>(part.index);
    offset += std::clamp<int64_t>(index, 0, part.limit) * part.stride;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr): loops take an index input in place of a pointer.
  if (address.slot == plan::kNoSlot) return reinterpret_cast<char*>(offset);
  return slots_[address.slot].data() + offset * address.element_bytes;
}

std::vector<char*> Frame::Operands(const Step& step) const {
  std::vector<char*> operands(step.reads.size());
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = Operand(step, i);
  return operands;
}

void Frame::Run(const Step& step, const plan::Probe& /*probe*/) {
  std::vector<Storage> operands;
  operands.reserve(step.reads.size());
  for (const plan::Slot slot : step.reads) operands.push_back(slots_[slot]);
  *Result<int64_t>(step) = program_->instruments.answer(*step.op, device_, std::move(operands));
}

Frame Frame::Fork() const {
  Frame fork(*program_, device_);
  // What is claimed is written in place.
  for (size_t i = 0; i < slots_.size(); ++i)
    fork.slots_[i] = slots_[i] && slots_[i].IsUnique() ? slots_[i].Copy() : slots_[i];
  return fork;
}

bool Frame::HasSameValues(const Frame& other) const {
  return std::ranges::equal(slots_, other.slots_, [](const Storage& a, const Storage& b) {
    return a == b ||
           (a && b && a.bytes() == b.bytes() && std::memcmp(a.data(), b.data(), a.bytes()) == 0);
  });
}

void Frame::AllocateResults(const Step& step) {
  for (const plan::Result& result : step.results) {
    if (result.bytes < 0) continue;
    const auto reused = std::ranges::find_if(result.reusable, [&](plan::Slot slot) {
      return slots_[slot].IsUnique() && !slots_[slot].IsSparse() &&
             slots_[slot].bytes() == result.bytes;
    });
    // A loop's predicate is still there from the round before.
    Recycle(std::move(slots_[result.slot]));
    slots_[result.slot] =
        reused != result.reusable.end() ? slots_[*reused] : NewStorage(result.bytes);
  }
}

Storage Frame::NewStorage(int64_t bytes) {
  const int64_t lines = Storage::LinesOf(bytes);
  if (lines >= std::ssize(spares_) || spares_[lines].empty()) return Storage(bytes);
  Storage spare = std::move(spares_[lines].back());
  spares_[lines].pop_back();
  spare_lines_ -= lines + 1;
  spare.ReuseFor(bytes);
  return spare;
}

void Frame::Run(const Step& /*step*/, const plan::Claim& claim) {
  Storage& from = slots_[claim.from];
  if (claim.is_last_use && from.IsUnique()) return void(slots_[claim.to] = std::move(from));
  if (!from) return void(slots_[claim.to] = {});
  Storage copy = NewStorage(from.bytes());
  kernels::CopyBytes(copy.data(), from.data(), from.bytes());
  slots_[claim.to] = std::move(copy);
}

void Frame::Run(const Step& /*step*/, const plan::Move& move) {
  moving_.resize(move.pairs.size());
  for (size_t i = 0; i < moving_.size(); ++i) {
    Storage& from = slots_[move.pairs[i].from];
    moving_[i] = move.pairs[i].is_last_use ? std::move(from) : from;
  }
  for (size_t i = 0; i < moving_.size(); ++i) slots_[move.pairs[i].to] = std::move(moving_[i]);
}

void Frame::Run(const Step& step, const plan::Loop& loop) {
  std::array<char*, 32> few;  // NOLINT(*-member-init): filled below
  const size_t count = loop.inputs.size() + loop.outputs.size();
  std::vector<char*> many(count > few.size() ? count : 0);
  char** inputs = many.empty() ? few.data() : many.data();
  char** outputs = inputs + loop.inputs.size();
  for (size_t i = 0; i < loop.inputs.size(); ++i) inputs[i] = Resolve(loop.inputs[i]);
  for (size_t i = 0; i < loop.outputs.size(); ++i) outputs[i] = Resolve(loop.outputs[i]);
  Compute(step, loop, inputs);
}

void Frame::Compute(const Step& step, const plan::Loop& loop, char* const* ports) const {
  kernels::RunLoop(loop.loop, ports, ports + loop.inputs.size(),
                   program_->loops[step.loop_number].CodeFor(loop.loop, program_->tiering));
}

void Frame::Run(const Step& step, const plan::Transpose& transpose) {
  kernels::CopyToDense(Result(step), Resolve(transpose.from), transpose.axes,
                       transpose.from.element_bytes);
}

void Frame::Run(const Step& step, const plan::Matmul& matmul) {
  const std::array ports = {Resolve(matmul.left), Resolve(matmul.right), Result(step)};
  Compute(matmul, ports.data());
}

void Frame::Compute(const plan::Matmul& matmul, char* const* ports) const {
  const MatrixProduct& product = matmul.product;
  const void* packed = product.kernel == ProductKernel::kKeptWeights
                           ? KeptWeights(slots_[matmul.right.slot], ports[1], product)
                           : nullptr;
  kernels::Multiply(product, ports[0], ports[1], ports[2], packed);
}

void Frame::Run(const Step& /*step*/, const plan::Strips& strips) {
  ThreadPool& pool = ThreadPool::Shared();
  const bool is_enough = strips.count >= int64_t{4} * pool.width();
  pool.ParallelRanges(strips.count, 1, [&](int64_t first, int64_t end) {
    const ThreadPool::Alone alone(is_enough);
    thread_local kernels::Scratch kept;
    char* scratch = kept.Reserve(strips.scratch_bytes);
    std::vector<char*> ports;
    for (int64_t strip = first; strip < end; ++strip) {
      for (size_t i = 0; i < strips.steps.size(); ++i) {
        ports.clear();
        for (const plan::Strips::Port& port : strips.ports[i]) {
          const plan::Address& address = port.address;
          ports.push_back(port.scratch >= 0
                              ? scratch + port.scratch + address.offset * address.element_bytes
                              : Resolve(address, OffsetOf(port.across, strip)));
        }
        const Step& member = strips.steps[i];
        const auto* loop = std::get_if<plan::Loop>(&member.action);
        loop != nullptr ? Compute(member, *loop, ports.data())
                        : Compute(std::get<plan::Matmul>(member.action), ports.data());
      }
    }
  });
}

void Frame::Run(const Step& step, const plan::Take& take) {
  kernels::Take(Result(step), Operand(step, 0), WindowsOf(take, Operand(step, 1)),
                take.element_bytes);
}

void Frame::Run(const Step& step, const plan::Put& put) {
  const size_t arrays = step.reads.size() / 2;
  const kernels::Windows windows = WindowsOf(put.windows, Operand(step, arrays));
  if (put.plain)
    return kernels::Put(Operand(step, 0), Operand(step, 2), windows, *put.plain, put.element);
  const std::vector<char*> operands = Operands(step);
  kernels::PutCombining(std::span(operands).first(arrays), std::span(operands).last(arrays),
                        windows, put.combine);
}

void Frame::Run(const Step& step, const plan::ArgSort& sort) {
  const kernels::Ordering ordering = {Result<int32_t>(step), sort.rows, sort.length, sort.kept};
  const std::vector<char*> operands = Operands(step);
  sort.less ? kernels::OrderByComparator(ordering, operands, *sort.less)
            : kernels::OrderByKeys(ordering, operands);
}

void Frame::Run(const Step& step, const plan::Scan& scan) {
  kernels::Scan(scan.op, scan.lane, Result(step), Operand(step, 0), scan.lines.outer,
                scan.lines.length, scan.lines.inner);
}

void Frame::Run(const Step& step, const plan::Fft& fft) {
  if (fft.is_real)
    return kernels::RealFft(Result(step), Operand(step, 0), fft.lines.outer, fft.lines.length,
                            fft.inverse);
  using Complex = std::complex<float>;
  kernels::Fft(Result<Complex>(step), reinterpret_cast<const Complex*>(Operand(step, 0)),
               fft.lines.outer, fft.lines.length, fft.lines.inner, fft.inverse);
}

bool Frame::Advance(const Step& step, const ScalarLoop& loop) {
  jit::HotLoop& hot = program_->loops[step.loop_number];
  const ScalarLoop::Code code = hot.CodeFor(loop, program_->tiering);
  const int64_t most =
      1 + (code != nullptr ? 1 << 22 : 1 << 18) / (1 + std::ssize(loop.body.instructions));
  const std::vector<char*> arrays = Operands(step);
  if (code != nullptr) return code(arrays.data(), most) < most;
  const int64_t rounds = kernels::RunScalarLoop(loop, arrays.data(), most);
  hot.CountRounds(loop, rounds);
  return rounds < most;
}

void Frame::Run(const Step& step, const plan::PerDevice& per_device) {
  const int64_t bytes = step.results[0].bytes;
  std::copy_n(per_device.table.bytes().data() + device_ * bytes, bytes, Result(step));
}

void Frame::Run(const Step& step, const plan::Factor& factor) {
  using enum plan::Factor::Kind;
  const kernels::Matrices matrices = {factor.element, Operand(step, 0), factor.count, factor.rows,
                                      factor.columns};
  switch (factor.kind) {
    case kCholesky: return kernels::Cholesky(matrices);
    case kSolve:
      return kernels::TriangularSolve(Operand(step, 1), matrices, factor.lower,
                                      factor.unit_diagonal);
    case kLu: return kernels::Lu(matrices, Result<int32_t>(step, 0), Result<int32_t>(step, 1));
    case kQr: return kernels::QrOfTranspose(matrices, Result(step));
    case kHouseholderProduct:
      return kernels::HouseholderProductOfTranspose(matrices, Operand(step, 1), factor.reflectors);
    case kEigh: return kernels::Eigh(matrices, Result(step), factor.sorted);
  }
}

}  // namespace softtpu
