#include "compiler/api/outputs.h"

#include "compiler/gradient/gradient.h"
#include "dialects/tile/ops.h"
#include "runtime/describe.h"
#include "runtime/error.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <cfloat>

namespace raddle::jit {
namespace {

using runtime::Expr;
using runtime::Signature;

llvm::json::Value formulaOf(const Expr &expr, const Signature &signature) {
  if (expr.op == Expr::Op::Integer)
    return expr.integer;
  if (expr.op == Expr::Op::Real) // JSON has no infinity, and would print 2.0 as an integer.
    return llvm::json::Array{nameOf(Expr::Op::ToReal), std::clamp(expr.real, -DBL_MAX, DBL_MAX)};
  if (expr.op == Expr::Op::Extent)
    return formulaOf(signature.arguments[expr.integer].shape[expr.axis], signature);
  if (expr.operands.empty())
    return describe(expr, signature);
  llvm::json::Array formula{nameOf(expr.op)};
  for (const Expr &operand : expr.operands)
    formula.push_back(formulaOf(operand, signature));
  return formula;
}

/// For each argument, how many blocks write it.
std::vector<int64_t> countWriters(Compilation &compilation) {
  std::vector<int64_t> counts;
  compilation.read([&](tile::KernelOp kernel) {
    for (mlir::Value argument : kernel.getBody()->getArguments())
      counts.push_back(llvm::count_if(kernel.getOps<tile::ParallelOp>(),
                                      [&](auto block) { return tile::writes(block, argument); }));
  });
  return counts;
}

} // namespace

std::string shapeFormulasOf(const Signature &signature) {
  llvm::json::Array shapes;
  for (const runtime::Argument &argument : signature.arguments) {
    llvm::json::Array extents;
    for (const Expr &extent : argument.shape)
      extents.push_back(formulaOf(extent, signature));
    shapes.push_back(std::move(extents));
  }
  return llvm::formatv("{0}", llvm::json::Value(std::move(shapes)));
}

std::vector<bool> findUnfilled(Compilation &compilation) {
  bool isGradient = gradient::isRequestedBy(compilation.recipe().configuration.parameters);
  std::vector<bool> unfilled;
  for (const runtime::Argument &argument : compilation.signature().arguments)
    unfilled.push_back(argument.access == runtime::Access::Out && !isGradient);
  if (!llvm::is_contained(unfilled, true))
    return unfilled;
  // A gradient's forward half gives each such output one more block, which fills it.
  std::unique_ptr<Compilation> forward;
  try {
    forward = compilation.trialWith({{{"grad.half", "forward"}}});
  } catch (const runtime::Error &error) {
    if (error.status != RADDLE_COMPILE_ERROR)
      throw;
    return unfilled;
  }
  std::vector<int64_t> own = countWriters(compilation), withFills = countWriters(*forward);
  for (size_t position : llvm::seq(unfilled.size()))
    unfilled[position] = unfilled[position] && withFills[position] != own[position];
  return unfilled;
}

} // namespace raddle::jit
