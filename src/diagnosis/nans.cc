#include "diagnosis/nans.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "compiler/passes/elementwise.h"
#include "diagnosis/tags.h"
#include "ir/kernel.h"
#include "report/wording.h"

namespace softtpu::diagnosis {
namespace {

constexpr size_t kMostFindings = 3;
// Events keep their operands until those come to so much.
constexpr int64_t kMostKeptBytes = int64_t{1} << 30;

struct Round {
  const Op* loop;
  int32_t number;
};

struct Onset {
  const Op* op;
  const Op* call;  // of the kernel that it is in
  int64_t device;
  std::vector<Round> rounds;
  std::vector<Storage> operands;
};

// Answers the probes of one run.
class Log {
 public:
  Log(std::vector<Site> sites, int64_t device_count)
      : sites_(std::move(sites)), devices_(device_count) {}

  const Onset& OnsetOf(int64_t tag) const {
    return events_.at((tag & ~Tag::kInfinite) >> Tag::kElementBits);
  }

  int64_t Answer(const Op& probe, int64_t device, std::vector<Storage> operands) {
    const Site& site = sites_[probe.Int(Attr::kSite)];
    const std::lock_guard lock(mutex_);
    Device& own = devices_[device];
    Memory& memory = site.shares_memory ? shared_ : own.memory;
    std::vector<Round> rounds = site.is_in_kernel ? own.rounds_of_call : std::vector<Round>();
    for (size_t i = 0; i < site.loops.size(); ++i)
      rounds.push_back({site.loops[i], ScalarOf<int32_t>(operands[i])});
    operands.erase(operands.begin(), operands.begin() + std::ssize(site.loops));
    switch (static_cast<Question>(probe.Int(Attr::kValue))) {
      case Question::kEvent:
        return Add({site.op, site.is_in_kernel ? own.call : nullptr, device, std::move(rounds),
                    std::move(operands)});
      case Question::kEnterKernel: own = {own.event_count, site.op, std::move(rounds)}; return 0;
      case Question::kStore:
        memory = {std::min(memory.least, ScalarOf<int64_t>(operands[0])),
                  std::min(memory.infinity, ScalarOf<int64_t>(operands[1]))};
        return 0;
      case Question::kLoadNan: return memory.least;
      default: return memory.infinity;
    }
  }

 private:
  // A kernel's buffers have no tags of their own: what comes out is taken for the first that went
  // in.
  struct Memory {
    int64_t least = Tag::kFinite;
    int64_t infinity = Tag::kFinite;
  };

  struct Device {
    int64_t event_count = 0;
    const Op* call = nullptr;
    std::vector<Round> rounds_of_call{};
    Memory memory{};
  };

  // The numbers do not depend on which device gets here first.
  int64_t Add(Onset event) {
    const int64_t number =
        devices_[event.device].event_count++ * std::ssize(devices_) + event.device;
    if (number >= Tag::kGiven >> Tag::kElementBits) return Tag::kGiven;
    for (const Storage& operand : event.operands) kept_bytes_ += operand ? operand.bytes() : 0;
    if (kept_bytes_ > kMostKeptBytes) event.operands.clear();
    events_.emplace(number, std::move(event));
    return number << Tag::kElementBits;
  }

  const std::vector<Site> sites_;
  std::mutex mutex_;
  std::vector<Device> devices_;
  Memory shared_;
  std::map<int64_t, Onset> events_;
  int64_t kept_bytes_ = 0;
};

double NumberAt(const Storage& array, ElementType element, int64_t index) {
  uint64_t bits = 0;
  std::memcpy(&bits, array.data() + index * BytesOf(element), BytesOf(element));
  return NumberOfBits(bits, element);
}

// Of an elementwise op, its operands' elements. Of another, their ranges.
std::string OperandsOf(const Onset& event, int64_t element) {
  std::vector<std::string> texts;
  for (size_t i = 0; i < event.operands.size(); ++i) {
    const Type& type = event.op->operands[i]->type;
    if (IsComplex(type.element) || type.element == ElementType::kToken || type.count() == 0)
      continue;
    if (IsElementwise(*event.op)) {
      const int64_t index = type.count() > 1 ? element : 0;
      texts.push_back(Format("{:.7g}", NumberAt(event.operands[i], type.element, index)));
    } else if (IsFloat(type.element)) {
      constexpr int64_t kMostRead = 1 << 20;
      double low = HUGE_VAL;
      double high = -HUGE_VAL;
      for (int64_t at = 0; at < type.count(); at += CeilDivide(type.count(), kMostRead)) {
        const double number = NumberAt(event.operands[i], type.element, at);
        low = std::fmin(low, number);
        high = std::fmax(high, number);
      }
      texts.push_back(Format("{} from {:.7g} to {:.7g}", ToString(type), low, high));
    }
  }
  if (texts.empty()) return "";
  return Format(", from the operand{} {}", texts.size() > 1 ? "s" : "", Join(texts, " and "));
}

std::string PlaceOf(const Onset& event, const Replay& replay) {
  std::string text = Format("on device {}", replay.DeviceAt(event.device));
  Dims step;
  for (const auto& [loop, number] : event.rounds) {
    if (const Dims& axis = loop->Ints(Attr::kDimensions); !axis.empty()) {
      step.resize(axis[1]);
      step[axis[0]] = number;
    } else {
      text += Format(", in iteration {} of the loop at {}", number,
                     report::ShortLineOf(loop->location ? *loop->location : Location()));
    }
  }
  if (event.call != nullptr) text += ", in the kernel " + mosaic::KernelOf(*event.call)->name;
  return step.empty() ? text : Format("{}, at grid step ({})", text, Join(step));
}

// How the op came to have a value that is not finite. `cause` is the report's word for that.
struct Manner {
  std::string_view cause;
  std::string text;
  bool shows_operands = false;
};

Manner MannerOf(const Op& op) {
  if (op.kind == OpKind::kLoad || op.kind == OpKind::kAllocate || op.kind == OpKind::kKernelCall)
    return {"unwritten", "as memory that nothing wrote,"};
  if (op.kind == OpKind::kSelect) {
    return {op.info().name,
            "as a NaN constant that select chose, which is how JAX marks an index that is out of "
            "range or a factorisation that failed,"};
  }
  return {op.info().name, Format("where {} was first not finite,", WrittenName(op)), true};
}

report::Diagnosis Explain(const Signature& signature, size_t result, int64_t tag, const Log& log,
                          const Replay& replay) {
  const Onset& event = log.OnsetOf(tag);
  const Op& op = *event.op;
  const Location source = op.location != nullptr ? *op.location : Location();
  const int64_t element = tag & ((int64_t{1} << Tag::kElementBits) - 1);
  const Type& type = (*std::ranges::find_if(op.results, HasTags))->type;
  Dims index = RowMajorStrides(type.dims);
  for (size_t dim = 0; dim < index.size(); ++dim)
    index[dim] = element / index[dim] % type.dims[dim];
  const Manner manner = MannerOf(op);
  const std::string text = Format(
      "{} of {} has {}. It began at {}\n  {} in element [{}] of {}{}\n  {}.",
      NameOfResult(signature, result), signature.name,
      tag < Tag::kInfinite ? "a NaN" : "an infinity", report::Where(source), manner.text,
      Join(index), ToString(type), manner.shows_operands ? OperandsOf(event, element) + "," : ",",
      PlaceOf(event, replay));
  return {"nan", signature.name, text, {{source, std::string(manner.cause)}}};
}

}  // namespace

Survey::Survey(const Signature& signature, const std::vector<Type>& types) {
  Module module;
  module.signature.replica_count = signature.device_count();
  Builder builder(module, module.main);
  module.main = builder.BuildRegion(types, [&](Values arrays) {
    for (Value*& array : arrays) {
      Term flags(builder, builder.FullInteger({ElementType::kS32, array->dims()}, 0));
      if (HasTags(array)) {
        const Term x(builder, array);
        const Term sign = IsComplex(x->element()) ? flags > 0 : x < 0;
        const Term infinity = Where(sign, flags.Like(kNegativeInfinity), kPositiveInfinity);
        flags = Where(IsNan(x), kNan, Where(IsNotFinite(x), infinity, flags));
      }
      array = Total(OpKind::kOr, flags);
    }
    return arrays;
  });
  program_ = Prepare(std::move(module), {});
}

std::vector<int> Survey::Of(const Replay& replay, const Arrays& arrays) const {
  std::vector<int> flags(arrays[0].size());
  for (const std::vector<ContentsRef>& device : replay.Run(program_, arrays)) {
    for (size_t i = 0; i < flags.size(); ++i) flags[i] |= ScalarOf<int32_t>(device[i]->storage);
  }
  return flags;
}

std::vector<report::Diagnosis> TraceNans(const Module& module, const Replay& replay) {
  Module tagged = Clone(module);
  Log log(FollowTags(tagged), module.signature.device_count());
  const auto answer = [&](const Op& probe, int64_t device, std::vector<Storage> operands) {
    return log.Answer(probe, device, std::move(operands));
  };
  // The sites point into `tagged`, so the passes get a copy.
  std::map<int64_t, size_t> results_by_tag;
  for (const auto& device : replay.Run(Prepare(Clone(tagged), {answer}), replay.inputs())) {
    for (size_t i = 0; i < device.size(); ++i)
      results_by_tag.try_emplace(ScalarOf<int64_t>(device[i]->storage), i);
  }
  results_by_tag.erase(Tag::kFinite);
  std::vector<report::Diagnosis> findings;
  std::set<const Op*> named;
  for (const auto& [tag, result] : results_by_tag) {
    if (findings.size() < kMostFindings && named.insert(log.OnsetOf(tag).op).second)
      findings.push_back(Explain(module.signature, result, tag, log, replay));
  }
  return findings;
}

std::string NameOfResult(const Signature& signature, size_t index) {
  const std::string name = index < signature.results.size() ? signature.results[index].name : "";
  return name.empty() ? Format("result {}", index) : name;
}

}  // namespace softtpu::diagnosis
