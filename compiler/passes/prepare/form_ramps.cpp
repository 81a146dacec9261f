// Rewrites a float made from an index tile as a ramp: one scalar and a static slope for each axis.
// Each element then costs two additions rather than 64-bit arithmetic and a conversion.
//
//     f32(cols(j) - rows(i))     →     sched.ramp [-1, 1] from (j.start - i.start)
#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/passes.h"

using namespace mlir;

namespace raddle {

namespace {

/// `indices` as floats, or null. Rounding keeps order, so it passes through a maximum or minimum.
Value asRamps(Value indices, RankedTensorType type, OpBuilder &builder, Location location) {
  Operation *op = indices.getDefiningOp();
  if (isa_and_present<arith::MaxSIOp, arith::MinSIOp>(op)) {
    Value lhs = asRamps(op->getOperand(0), type, builder, location);
    Value rhs = asRamps(op->getOperand(1), type, builder, location);
    if (!lhs || !rhs)
      return {};
    if (isa<arith::MaxSIOp>(op))
      return arith::MaximumFOp::create(builder, location, lhs, rhs);
    return arith::MinimumFOp::create(builder, location, lhs, rhs);
  }

  constexpr int64_t largest = sched::RampOp::largestValue;
  std::optional<LinearForm> form = LinearForm::of(indices);
  if (!form || !Ranges().within(indices, -largest, largest))
    return {};
  int64_t rise = 0;
  for (auto [slope, extent] : llvm::zip(form->slopes, type.getShape()))
    rise += std::abs(slope) * extent;
  if (rise > sched::RampOp::largestRise)
    return {};
  return sched::RampOp::create(builder, location, type, form->slopes,
                               form->build(builder, location));
}

} // namespace

LogicalResult formRamps(tile::KernelOp kernel, const PassContext &context) {
  IRRewriter rewriter(kernel);
  kernel.walk([&](tile::CastOp cast) {
    RankedTensorType type = sched::tileOf(cast);
    if (!type || !type.getElementType().isF32() ||
        !getElementTypeOrSelf(cast.getSource()).isInteger(64))
      return;
    rewriter.setInsertionPoint(cast);
    if (Value ramps = asRamps(cast.getSource(), type, rewriter, cast.getLoc()))
      rewriter.replaceOp(cast, ramps);
  });
  return simplify(kernel, context);
}

} // namespace raddle
