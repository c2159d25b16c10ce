#include "kernels/fft.h"

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <numbers>
#include <vector>

#include "base/dims.h"
#include "base/processor.h"
#include "base/thread_pool.h"
#include "kernels/fft_lines.h"
#include "kernels/scratch.h"
#include "scalar/trigonometric.h"

namespace softtpu::kernels {
namespace {

using Complex = std::complex<float>;

constexpr int kLargestRadix = 23;

// exp(-2 pi i * numerator / denominator), exact at whole quarter turns.
Complex Root(int64_t numerator, int64_t denominator) {
  using V = lanes::Vector<double, 2>;
  const int64_t quarters = (8 * numerator + denominator) / (2 * denominator);
  const double r = std::numbers::pi / 2 *
                   static_cast<double>(4 * numerator - quarters * denominator) /
                   static_cast<double>(denominator);
  const V angle = lanes::Splat<V>(r);
  Complex root(static_cast<float>(lanes::Cosine(angle)[0]),
               static_cast<float>(-lanes::Sine(angle)[0]));
  for (int64_t turn = 0; turn < quarters % 4; ++turn) root = {root.imag(), -root.real()};
  return root;
}

template <class V>
struct Pair {
  V re;
  V im;

  SOFTTPU_INLINE Pair operator+(Pair b) const { return {re + b.re, im + b.im}; }
  SOFTTPU_INLINE Pair operator-(Pair b) const { return {re - b.re, im - b.im}; }
  SOFTTPU_INLINE Pair operator*(Complex b) const {
    return {re * b.real() - im * b.imag(), re * b.imag() + im * b.real()};
  }
  SOFTTPU_INLINE Pair operator*(float b) const { return {re * b, im * b}; }
  SOFTTPU_INLINE Pair TimesMinusI() const { return {im, -re}; }
};

// One pass of Stockham's algorithm over `groups` butterflies, each on `run` neighbouring floats.
struct Pass {
  int radix;
  int64_t groups;
  int64_t run;
  const Complex* roots;  // of the whole length
  int64_t root_step;
  Planes from;
  Planes to;

  template <class V, int kRadix>
  SOFTTPU_INLINE void Butterfly(int64_t group, int64_t at) const {
    const int count = kRadix > 0 ? kRadix : radix;
    std::array<Pair<V>, (kRadix > 0 ? kRadix : kLargestRadix)> x, y;
#pragma GCC unroll 5
    for (int j = 0; j < count; ++j) {
      __builtin_memcpy(&x[j].re, from.re + (group + j * groups) * run + at, sizeof(V));
      __builtin_memcpy(&x[j].im, from.im + (group + j * groups) * run + at, sizeof(V));
    }
    if constexpr (kRadix == 2) {
      y = {x[0] + x[1], x[0] - x[1]};
    } else if constexpr (kRadix == 4) {
      const Pair<V> even = x[0] - x[2];
      const Pair<V> odd = (x[1] - x[3]).TimesMinusI();
      y = {(x[0] + x[2]) + (x[1] + x[3]), even + odd, (x[0] + x[2]) - (x[1] + x[3]), even - odd};
    } else {
      // An odd radix: outputs k and count - k share their sums.
      y[0] = x[0];
      for (int j = 1; j < count; ++j) y[0] = y[0] + x[j];
#pragma GCC unroll 2
      for (int k = 1; 2 * k < count; ++k) {
        Pair<V> even = x[0];
        Pair<V> odd{};
#pragma GCC unroll 2
        for (int j = 1; 2 * j < count; ++j) {
          const Complex root = roots[j * k % count * groups * root_step];
          even = even + (x[j] + x[count - j]) * root.real();
          odd = odd - (x[j] - x[count - j]) * root.imag();
        }
        y[k] = even + odd.TimesMinusI();
        y[count - k] = even - odd.TimesMinusI();
      }
    }
#pragma GCC unroll 5
    for (int k = 0; k < count; ++k) {
      const Pair<V> turned = k == 0 || group == 0 ? y[k] : y[k] * roots[k * group * root_step];
      __builtin_memcpy(to.re + (group * count + k) * run + at, &turned.re, sizeof(V));
      __builtin_memcpy(to.im + (group * count + k) * run + at, &turned.im, sizeof(V));
    }
  }

  template <int kRadix>
  SOFTTPU_WIDE_LOOPS static void Run(Pass pass) {
    for (int64_t group = 0; group < pass.groups; ++group) {
      int64_t at = 0;
      for (; at + 8 <= pass.run; at += 8)
        pass.Butterfly<lanes::Vector<float, 8>, kRadix>(group, at);
      for (; at + 4 <= pass.run; at += 4)
        pass.Butterfly<lanes::Vector<float, 4>, kRadix>(group, at);
      for (; at < pass.run; ++at) pass.Butterfly<float, kRadix>(group, at);
    }
  }
};

// The forward transform of one length. A length with a large prime factor becomes a convolution of
// a length with small ones, by Bluestein's method.
class Transform {
 public:
  explicit Transform(int64_t length) : length_(length), padded_(length) {
    if (!Factor(length)) {
      padded_ = INT64_MAX;
      for (const int64_t odd : {1, 3, 5, 9}) {
        const auto power = std::bit_ceil(static_cast<uint64_t>(CeilDivide(2 * length - 1, odd)));
        padded_ = std::min(padded_, odd * static_cast<int64_t>(power));
      }
      Factor(padded_);
    }
    roots_.resize(padded_);
    for (int64_t i = 0; i < padded_; ++i) roots_[i] = Root(i, padded_);
    if (padded_ != length_) PrepareChirp();
  }

  int64_t padded() const { return padded_; }

  // Those of twice the length, up to half a turn.
  const Complex* half_roots() const {
    std::call_once(has_half_roots_, [this] {
      for (int64_t i = 0; i <= length_; ++i) half_roots_.push_back(Root(i, 2 * length_));
    });
    return half_roots_.data();
  }

  // Leaves the result in `data`, which may swap with `spare`. The inverse is not scaled.
  void Apply(Planes& data, Planes& spare, int64_t lines, bool inverse) const {
    // With its planes swapped, the forward transform is the inverse.
    if (inverse) std::swap(data.re, data.im);
    Forward(data, spare, lines);
    if (inverse) std::swap(data.re, data.im);
  }

 private:
  void Forward(Planes& data, Planes& spare, int64_t lines) const {
    if (padded_ == length_) return RunPasses(data, spare, lines);
    Scale(data, chirp_, lines);
    std::fill(data.re + length_ * lines, data.re + padded_ * lines, 0.0F);
    std::fill(data.im + length_ * lines, data.im + padded_ * lines, 0.0F);
    RunPasses(data, spare, lines);
    Scale(data, filter_, lines);
    std::swap(data.re, data.im);
    RunPasses(data, spare, lines);
    std::swap(data.re, data.im);
    Scale(data, chirp_, lines);
  }

  bool Factor(int64_t length) {
    radices_.clear();
    for (; length % 4 == 0; length /= 4) radices_.push_back(4);
    for (int radix = 2; radix <= kLargestRadix; ++radix) {
      for (; length % radix == 0; length /= radix) radices_.push_back(radix);
    }
    return length == 1;
  }

  void PrepareChirp() {
    std::vector<float> memory(4 * padded_);
    Planes data = {memory.data(), &memory[padded_]};
    Planes spare = {&memory[2 * padded_], &memory[3 * padded_]};
    for (int64_t i = 0; i < length_; ++i) {
      chirp_.push_back(Root(i * i % (2 * length_), 2 * length_));
      for (int64_t at : {i, (padded_ - i) % padded_}) {
        data.re[at] = chirp_[i].real() / static_cast<float>(padded_);
        data.im[at] = -chirp_[i].imag() / static_cast<float>(padded_);
      }
    }
    RunPasses(data, spare, 1);
    for (int64_t i = 0; i < padded_; ++i) filter_.emplace_back(data.re[i], data.im[i]);
  }

  SOFTTPU_WIDE_LOOPS static void Scale(Planes data, const std::vector<Complex>& factors,
                                       int64_t lines) {
    for (int64_t i = 0; i < std::ssize(factors); ++i) {
      const Complex factor = factors[i];
      for (int64_t at = i * lines; at < (i + 1) * lines; ++at) {
        const Pair<float> scaled = Pair<float>{data.re[at], data.im[at]} * factor;
        data.re[at] = scaled.re;
        data.im[at] = scaled.im;
      }
    }
  }

  void RunPasses(Planes& data, Planes& spare, int64_t lines) const {
    int64_t done = 1;
    for (int radix : radices_) {
      const Pass pass = {radix, padded_ / done / radix, done * lines, roots_.data(), done, data,
                         spare};
      switch (radix) {
        case 2: Pass::Run<2>(pass); break;
        case 3: Pass::Run<3>(pass); break;
        case 4: Pass::Run<4>(pass); break;
        case 5: Pass::Run<5>(pass); break;
        default: Pass::Run<0>(pass);
      }
      std::swap(data, spare);
      done *= radix;
    }
  }

  int64_t length_;
  int64_t padded_;
  std::vector<int> radices_;
  std::vector<Complex> roots_;
  std::vector<Complex> chirp_;
  std::vector<Complex> filter_;
  mutable std::once_flag has_half_roots_;
  mutable std::vector<Complex> half_roots_;
};

std::shared_ptr<const Transform> TransformOf(int64_t length) {
  constexpr size_t kCached = 16;
  static std::mutex mutex;
  static auto& cache = *new std::map<int64_t, std::shared_ptr<const Transform>>;
  const std::lock_guard lock(mutex);
  if (cache.size() >= kCached && !cache.contains(length)) cache.clear();
  std::shared_ptr<const Transform>& transform = cache[length];
  if (transform == nullptr) transform = std::make_shared<const Transform>(length);
  return transform;
}

// Turns the transform of a real line's even and odd elements, taken as complex numbers, into the
// line's own, which has one more term. The inverse doubles them.
SOFTTPU_WIDE_LOOPS void Untangle(Planes from, Planes to, const Complex* roots, int64_t half,
                                 int64_t lines, bool inverse) {
  if (inverse) {
    std::fill_n(from.im, lines, 0.0F);
    std::fill_n(from.im + half * lines, lines, 0.0F);
  }
  const float scale = inverse ? 1 : 0.5F;
  for (int64_t k = 0; k < half + (inverse ? 0 : 1); ++k) {
    const int64_t own = k < half ? k * lines : 0;
    const int64_t mirror = k > 0 || inverse ? (half - k) * lines : 0;
    const Complex root = inverse ? -std::conj(roots[k]) : roots[k];
    const auto combine = [&]<class V>(V /*type*/, int64_t j) __attribute__((always_inline)) {
      Pair<V> a;
      Pair<V> b;
      __builtin_memcpy(&a.re, from.re + own + j, sizeof(V));
      __builtin_memcpy(&a.im, from.im + own + j, sizeof(V));
      __builtin_memcpy(&b.re, from.re + mirror + j, sizeof(V));
      __builtin_memcpy(&b.im, from.im + mirror + j, sizeof(V));
      b.im = -b.im;
      const Pair<V> term = ((a + b) + (a - b).TimesMinusI() * root) * scale;
      __builtin_memcpy(to.re + k * lines + j, &term.re, sizeof(V));
      __builtin_memcpy(to.im + k * lines + j, &term.im, sizeof(V));
    };
    int64_t j = 0;
    for (; j + 8 <= lines; j += 8) combine(lanes::Vector<float, 8>{}, j);
    for (; j < lines; ++j) combine(0.0F, j);
  }
}

// Calls visit(first, count, data, spare) for each few lines, with room for so many terms of each.
template <class Visit>
void ForEachFewLines(int64_t total, int64_t terms, const Visit& visit) {
  const int64_t most = terms > 131072 || total < Lines::kMost ? 1 : Lines::kMost;
  ThreadPool::Shared().ParallelRanges(
      CeilDivide(total, most), 4096 / (most * terms), [&](int64_t first, int64_t end) {
        // The gap keeps the planes off the same cache sets.
        const int64_t plane = RoundUp(terms * most, 16) + 272;
        const Scratch scratch(4 * plane * sizeof(float));
        auto* memory = scratch.As<float>();
        for (int64_t unit = first; unit < end; ++unit) {
          visit(unit * most, std::min(most, total - unit * most), Planes{memory, memory + plane},
                Planes{memory + 2 * plane, memory + 3 * plane});
        }
      });
}

}  // namespace

void Fft(Complex* result, const Complex* input, int64_t outer, int64_t length, int64_t inner,
         bool inverse) {
  const std::shared_ptr<const Transform> transform = TransformOf(length);
  ForEachFewLines(outer * inner, transform->padded(),
                  [&](int64_t first, int64_t count, Planes data, Planes spare) {
                    const Lines lines(first, count, length, inner);
                    lines.Read(input, data);
                    transform->Apply(data, spare, count, inverse);
                    lines.Write(result, data, inverse ? 1 / static_cast<float>(length) : 1);
                  });
}

void RealFft(void* result, const void* input, int64_t rows, int64_t length, bool inverse) {
  const int64_t half = length / 2;
  const std::shared_ptr<const Transform> transform = TransformOf(half);
  ForEachFewLines(rows, transform->padded() + 1,
                  [&](int64_t first, int64_t count, Planes data, Planes spare) {
                    Lines(first, count, half + (inverse ? 1 : 0), 1)
                        .Read(static_cast<const Complex*>(input), data);
                    if (!inverse) transform->Apply(data, spare, count, false);
                    Untangle(data, spare, transform->half_roots(), half, count, inverse);
                    if (inverse) transform->Apply(spare, data, count, true);
                    Lines(first, count, half + (inverse ? 0 : 1), 1)
                        .Write(static_cast<Complex*>(result), spare,
                               inverse ? 1 / static_cast<float>(length) : 1);
                  });
}

}  // namespace softtpu::kernels
