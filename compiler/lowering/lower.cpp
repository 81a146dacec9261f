#include "compiler/lowering/lower.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/lowering/mma/tensor_cores.h"

namespace raddle {

mlir::FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                           const LoweringOptions &options) {
  switch (target.mma.instruction) {
  case MmaInstruction::Wgmma:
    return wgmma::lowerKernel(kernel, target, options);
  case MmaInstruction::Tcgen05:
    return tcgen05::lowerKernel(kernel, target, options);
  }
  llvm_unreachable("an MMA instruction without a lowering");
}

std::optional<runtime::Expr> counterBytesOf(tile::KernelOp kernel) {
  using runtime::Expr;
  llvm::SmallVector<sched::TicketsOp> sources = collect<sched::TicketsOp>(kernel);
  if (sources.empty())
    return std::nullopt;
  Expr bytes = Expr::constant(sched::TicketsOp::mostQueues * sizeof(uint64_t));
  Expr drawn = *toHostExpr(sources.front().getDrawn());
  return dependsOnRound(drawn) ? bytes : Expr::apply(Expr::Op::Mul, {drawn, bytes});
}

std::string entryNameOf(llvm::StringRef kernel) {
  // A prefix keeps the name clear of PTX's own words.
  std::string name = "raddle_" + kernel.str();
  llvm::transform(name, name.begin(), [](char c) { return llvm::isAlnum(c) ? c : '_'; });
  return name;
}

} // namespace raddle
