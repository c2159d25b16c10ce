#pragma once

// A vector type whose primitives write LLVM's IR, so that the ops of scalar/ compile themselves.

#include "jit/writer.h"
#include "scalar/vector.h"

namespace softtpu::lanes {

inline jit::Writer& Ir() { return jit::Writer::Current(); }

struct TracedMask {
  LLVMValueRef value;

  TracedMask operator&(TracedMask b) const { return {Ir().Binary(LLVMAnd, value, b.value)}; }
  TracedMask operator|(TracedMask b) const { return {Ir().Binary(LLVMOr, value, b.value)}; }
  TracedMask operator^(TracedMask b) const { return {Ir().Binary(LLVMXor, value, b.value)}; }
  TracedMask operator~() const { return {LLVMBuildNot(Ir().builder(), value, "")}; }
};

template <class T>
struct Traced {
  static constexpr bool kFloat = std::is_floating_point_v<T>;
  static constexpr Lane kLane =
      static_cast<Lane>((sizeof(T) == 8 ? 3 : 0) + (kFloat ? 0 : 1) + std::is_unsigned_v<T>);

  explicit Traced(LLVMValueRef written) : value(written) {}
  Traced() : Traced(T{}) {}
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Traced(Number number)
      : value(Ir().Constant(
            BitCast<std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>(static_cast<T>(number)),
            kLane)) {}

  T operator[](int lane) const;  // Only names the type of an element.

#define SOFTTPU_ARITHMETIC(symbol, of_floats, of_signed, of_unsigned)                 \
  friend Traced operator symbol(Traced a, Traced b) {                                 \
    constexpr LLVMOpcode kOfIntegers = std::is_signed_v<T> ? of_signed : of_unsigned; \
    return Traced(Ir().Binary(kFloat ? of_floats : kOfIntegers, a.value, b.value));   \
  }
#define SOFTTPU_COMPARISON(symbol, of_floats, of_signed, of_unsigned)                       \
  friend TracedMask operator symbol(Traced a, Traced b) {                                   \
    if (kFloat) return {LLVMBuildFCmp(Ir().builder(), of_floats, a.value, b.value, "")};    \
    return {Ir().Compare(std::is_signed_v<T> ? of_signed : of_unsigned, a.value, b.value)}; \
  }
  // NOLINTBEGIN(bugprone-branch-clone, misc-redundant-expression): some rows repeat an opcode.
  SOFTTPU_ARITHMETIC(+, LLVMFAdd, LLVMAdd, LLVMAdd)
  SOFTTPU_ARITHMETIC(-, LLVMFSub, LLVMSub, LLVMSub)
  SOFTTPU_ARITHMETIC(*, LLVMFMul, LLVMMul, LLVMMul)
  SOFTTPU_ARITHMETIC(/, LLVMFDiv, LLVMSDiv, LLVMUDiv)
  SOFTTPU_ARITHMETIC(&, LLVMAnd, LLVMAnd, LLVMAnd)
  SOFTTPU_ARITHMETIC(|, LLVMOr, LLVMOr, LLVMOr)
  SOFTTPU_ARITHMETIC(^, LLVMXor, LLVMXor, LLVMXor)
  SOFTTPU_ARITHMETIC(<<, LLVMShl, LLVMShl, LLVMShl)
  SOFTTPU_ARITHMETIC(>>, LLVMLShr, LLVMAShr, LLVMLShr)
  SOFTTPU_COMPARISON(==, LLVMRealOEQ, LLVMIntEQ, LLVMIntEQ)
  SOFTTPU_COMPARISON(!=, LLVMRealUNE, LLVMIntNE, LLVMIntNE)
  SOFTTPU_COMPARISON(<, LLVMRealOLT, LLVMIntSLT, LLVMIntULT)
  SOFTTPU_COMPARISON(<=, LLVMRealOLE, LLVMIntSLE, LLVMIntULE)
  SOFTTPU_COMPARISON(>, LLVMRealOGT, LLVMIntSGT, LLVMIntUGT)
  SOFTTPU_COMPARISON(>=, LLVMRealOGE, LLVMIntSGE, LLVMIntUGE)
  // NOLINTEND(bugprone-branch-clone, misc-redundant-expression)
#undef SOFTTPU_ARITHMETIC
#undef SOFTTPU_COMPARISON

  Traced operator-() const {
    return Traced((kFloat ? LLVMBuildFNeg : LLVMBuildNeg)(Ir().builder(), value, ""));
  }
  Traced operator~() const { return Traced(LLVMBuildNot(Ir().builder(), value, "")); }

  LLVMValueRef value;
};

template <class T, class From>
struct Retyped<T, Traced<From>> {
  using Type = Traced<T>;
};

template <class To, class T>
To BitCast(Traced<T> x) {
  return To(Ir().As(To::kLane, x.value));
}

template <class To, class T>
Traced<To> Cast(Traced<T> x) {
  return Traced<To>(Ir().Convert(x.value, x.kLane, Traced<To>::kLane));
}

template <class T>
Traced<T> Where(TracedMask mask, Traced<T> on_true, Traced<T> on_false) {
  return Traced<T>(Ir().Select(mask.value, on_true.value, on_false.value));
}

template <class T>
Traced<T> WhereRare(TracedMask mask, double (*exact)(double, double), Traced<T> x, Traced<T> y,
                    Traced<T> otherwise) {
  return Traced<T>(Ir().WhereRare(mask.value, exact, x.kLane, x.value, y.value, otherwise.value));
}

template <class T>
Traced<T> Shortcut(TracedMask mask, Traced<T> known, Traced<T> computed) {
  if (Ir().width() > 1) return computed;
  const jit::Writer::Block before = Ir().block();
  const jit::Writer::Block far = Ir().NewBlock();
  const jit::Writer::Block after = Ir().NewBlock();
  Ir().Branch(mask.value, after, far);
  Ir().Enter(far);
  Ir().Jump(after);
  Ir().Enter(after);
  const Traced<T> chosen(Ir().Phi(known.value, before));
  jit::Writer::AddIncoming(chosen.value, computed.value, far);
  return chosen;
}

template <class T>
Traced<T> Fma(Traced<T> a, Traced<T> b, Traced<T> c) {
  return Traced<T>(Ir().Intrinsic("llvm.fma", {Ir().TypeOf(a.kLane)}, {a.value, b.value, c.value}));
}

template <class T>
Traced<T> SquareRoot(Traced<T> x) {
  return Traced<T>(Ir().Intrinsic("llvm.sqrt", {Ir().TypeOf(x.kLane)}, {x.value}));
}

template <Toward kDirection, class T>
Traced<T> RoundToInteger(Traced<T> x) {
  constexpr std::array kNames = {"llvm.roundeven", "llvm.floor", "llvm.ceil", "llvm.trunc"};
  return Traced<T>(
      Ir().Intrinsic(kNames[static_cast<int>(kDirection)], {Ir().TypeOf(x.kLane)}, {x.value}));
}

template <class T>
Traced<T> Canonical(Traced<T> x) {
  const Traced<T> canonical = Where(IsNan(x), Traced<T>(kNan<Traced<T>>), x);
  Ir().NoteSameButForNans(canonical.value, x.value);
  return canonical;
}

}  // namespace softtpu::lanes
