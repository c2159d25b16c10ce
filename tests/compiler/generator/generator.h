#pragma once

#include <random>

#include "ir/builder.h"
#include "ir/term.h"

namespace softtpu::testing {

// Writes random programs whose results are exactly determined, so that any difference from the
// reference evaluator is a fault. Arithmetic is correctly rounded, and whatever may be summed in
// any order is first made a small integer.
class Generator {
 public:
  explicit Generator(uint64_t seed)
      : random_(seed),
        largest_size_(seed % 3 == 0 ? 70 : 7),
        style_(static_cast<Style>(std::min<uint64_t>(seed % 8, 2))) {}

  std::vector<Literal> Arguments();
  // The ops of a function of those arguments, and its results.
  Values Function(Builder& builder, const Values& arguments);

 private:
  static constexpr int64_t kMostElements = 12'000;

  // The host has its own ways with arrays of the first two shapes.
  enum class Style : uint8_t { kBatchOfShortRows, kLongRows, kAny };

  // generator.cc
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool OneIn(int64_t odds) { return Between(1, odds) == 1; }
  template <class T>
  T Choose(std::initializer_list<T> options) {
    return options.begin()[Between(0, std::ssize(options) - 1)];
  }
  ElementType AnyElement();
  Dims AnyDims();
  Dims Permutation(int64_t rank);
  Dims SomeOf(int64_t rank);
  Literal AnyLiteral(const Type& type);
  Value* AnyValue();
  // Made from the values so far, by reshaping, slicing and broadcasting.
  Term ValueOf(const Type& type);
  // Its elements as integers of magnitude below `limit`, in another type.
  Term Small(Value* x, ElementType element, int64_t limit);
  Value* Index(const Dims& dims, int64_t limit);
  void Grow(int64_t ops);
  Values Elementwise();
  Values Loop();
  Values Branch();

  // movement.cc
  Values Movement();
  Values Shifts();
  Values SliceOrPad(Value* x);
  Values DynamicWindow(Value* x);
  Values GatherOrScatter();

  // reductions.cc
  Values Reduce();
  Values Window();
  Values Sort();
  Values Dot();
  Values Convolution();
  Value* WithoutNegativeZero(Value* x);

  // sums.cc
  Values Accumulate();
  // Floats of very different sizes, whose sum shows how its terms were grouped.
  Term Uneven(const Type& type);
  Value* FewUpdates(const Type& type, Value* iteration, int depth);

  std::mt19937_64 random_;
  int64_t largest_size_;
  Style style_;
  Builder* builder_ = nullptr;
  Values values_;
  int depth_ = 0;
};

}  // namespace softtpu::testing
