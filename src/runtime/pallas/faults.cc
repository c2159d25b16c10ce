#include "runtime/pallas/faults.h"

#include <algorithm>

#include "base/options.h"
#include "base/warning.h"

namespace softtpu::mosaic {

std::string NameOfCore(int64_t device, int core) {
  if (core < 0) return Format("a core that device {} does not have", device);
  const CoreId id = CoreId::Of(core);
  if (id.kind == CoreKind::kTensor) return Format("core {} of device {}", core, device);
  return Format(
      "{} of SparseCore {} of device {}",
      id.kind == CoreKind::kScalar ? "the scalar subcore" : Format("subcore {}", id.subcore),
      id.core, device);
}

Error Halt(std::string_view reason) {
  return {Code::kInternal,
          Format("E0200: RuntimeUnexpectedCoreHalt: Accelerator device halted prematurely. {}",
                 reason)};
}

void Report(const Kernel& kernel, const LocationRef& call, const Finding& finding) {
  const Options& options = ProcessOptions();
  if (std::ranges::any_of(options.suppressions, [&](const Suppression& each) {
        return each.Covers(kernel.name, finding.kind);
      }))
    return;
  const bool is_sure = finding.harm == Finding::Harm::kSure;
  const std::string name = Format("{}:{}", kernel.name, NameOf(finding.kind));
  const std::string text =
      Format("Kernel check: {}\nIt is in the kernel '{}', called at {}. {} [{}]", finding.text,
             kernel.name, LineOf(call), is_sure ? "This is a bug." : "This may be harmless.", name);
  if (options.kernel_findings == Severity::kError) throw Error(Code::kFailedPrecondition, text);
  WarnOnce(Format("{} {} {}", name, is_sure, finding.subject), text, is_sure);
}

}  // namespace softtpu::mosaic
