// The form in which the compiler receives a kernel.
#include "compiler/frontend/verify/verify.h"

#include "compiler/analysis/host_expr.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (!isa<tile::ParallelOp>(op) && isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (Region &region : op.getRegions())
      for (Block &inner : region)
        eraseDeadOps(inner);
  }
}

bool isSettled(const runtime::Expr &expr, const llvm::BitVector &bound) {
  if (expr.op == runtime::Expr::Op::Dimension)
    return bound[expr.integer];
  return llvm::all_of(expr.operands, [&](auto &operand) { return isSettled(operand, bound); });
}

/// Binds a dimension as a launch does: the one unknown in an extent, reached through +, - and *.
bool solve(const runtime::Expr &extent, llvm::BitVector &bound) {
  using Op = runtime::Expr::Op;
  if (extent.op == Op::Dimension && !bound[extent.integer]) {
    bound.set(extent.integer);
    return true;
  }
  if (extent.op != Op::Add && extent.op != Op::Sub && extent.op != Op::Mul)
    return false;
  bool knowsLeft = isSettled(extent.operands[0], bound);
  return knowsLeft != isSettled(extent.operands[1], bound) &&
         solve(extent.operands[knowsLeft ? 1 : 0], bound);
}

bool usesArguments(const runtime::Expr &expr) {
  return expr.op == runtime::Expr::Op::Scalar || expr.op == runtime::Expr::Op::Extent ||
         llvm::any_of(expr.operands, usesArguments);
}

LogicalResult verifyContract(tile::KernelOp kernel) {
  for (auto require : kernel.getOps<tile::RequireOp>())
    if (!toHostExpr(require.getCondition()))
      return require.emitError() << "a launch can't check '" << require.getText() << "'; a "
                                 << "requirement is short, plain arithmetic on dimensions and "
                                 << "scalar arguments";

  std::vector<runtime::Expr> extents;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    if (!isa<tile::ViewType>(argument.getType()))
      continue;
    auto shapes = llvm::filter_to_vector(argument.getUsers(), llvm::IsaPred<tile::ShapeOp>);
    if (shapes.size() != 1)
      return kernel.emitError() << "'" << kernel.getArgumentName(argument.getArgNumber())
                                << "' needs one tile.shape, but has " << shapes.size();
    auto shape = cast<tile::ShapeOp>(shapes.front());
    for (auto [extent, text] : llvm::zip(shape.getExtents(), shape.getTexts())) {
      std::optional<runtime::Expr> expr = toHostExpr(extent);
      bool isScratch = kernel.isScratch(argument.getArgNumber());
      if (!expr || (usesArguments(*expr) && !isScratch))
        return shape.emitError() << "a launch can't compute '" << cast<StringAttr>(text).getValue()
                                 << "'; an extent is short, plain arithmetic on dimensions";
      if (!isScratch)
        extents.push_back(std::move(*expr));
    }
  }

  llvm::BitVector bound(kernel.getDimensions().size());
  while (llvm::any_of(extents, [&](const runtime::Expr &extent) { return solve(extent, bound); })) {
  }
  if (int position = bound.find_first_unset(); position >= 0)
    return kernel.emitError() << "no shape binds the dimension '"
                              << cast<StringAttr>(kernel.getDimensions()[position]).getValue()
                              << "'; some extent must hold it alone, or under +, - or * with "
                                 "values known by then";
  return success();
}

} // namespace

LogicalResult normalizeKernel(tile::KernelOp kernel) {
  dropGradientsOfScalars(kernel);
  eraseDeadOps(*kernel.getBody());
  if (failed(verifySize(kernel)) || failed(verifyRounds(kernel)) || failed(verifyContract(kernel)))
    return failure();
  return isolateBlocks(kernel);
}

} // namespace raddle::frontend
