// The part of MLIR that a kernel may be written in.
#include "compiler/frontend/verify/verify.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

LogicalResult verifyType(Operation *op, Type type) {
  if (tile::isElementType(type) || isa<tile::ViewType>(type))
    return success();
  if (!tile::isTileType(type) || cast<RankedTensorType>(type).getEncoding())
    return op->emitOpError() << "uses " << type << ", but a kernel has only scalars of the types "
                             << "that docs/language.md lists, and static tiles of them";
  uint64_t elements = 1;
  for (int64_t extent : tile::shapeOf(type))
    elements = llvm::SaturatingMultiply<uint64_t>(elements, extent);
  if (elements > tile::maxTileElements || std::ssize(tile::shapeOf(type)) > tile::maxRank)
    return op->emitOpError() << "uses " << type << ", past the limits of " << tile::maxRank
                             << " axes and " << tile::maxTileElements << " elements";
  return success();
}

/// What the op would have to be like to belong to the subset; empty if it does.
StringRef unmetRule(Operation *op) {
  Type element = op->getNumOperands() ? getElementTypeOrSelf(op->getOperand(0)) : Type();
  auto unless = [](bool holds, StringRef rule) { return holds ? "" : rule; };
  auto floatRule = [&] {
    return unless(!element.isTF32() && !tile::isNarrow(element), "works on f32, f16 or bf16");
  };
  auto integerRule = [&] { return unless(element.isInteger(64), "works on i64"); };
  using Float = arith::CmpFPredicate;
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([&](arith::ConstantOp constant) {
        return unless(isa<IntegerAttr, FloatAttr, SplatElementsAttr>(constant.getValue()),
                      "gives a scalar, or a tile with one value throughout");
      })
      .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::MinSIOp, arith::MaxSIOp,
            tile::DivOp, tile::ModOp, tile::ShlOp, tile::ShrOp>([&](auto) { return integerRule(); })
      .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto) {
        return unless(element.isInteger(1) || element.isInteger(64), "works on i1 or i64");
      })
      .Case<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp, arith::NegFOp,
            arith::MinimumFOp, arith::MaximumFOp, math::AbsFOp, math::ExpOp, math::Exp2Op,
            math::LogOp, math::Log2Op, math::SqrtOp, math::RsqrtOp, math::TanhOp, math::ErfOp,
            math::SinOp, math::CosOp, math::FloorOp, math::CeilOp, math::RoundEvenOp, math::PowFOp,
            math::Log1pOp, math::ExpM1Op>([&](auto) { return floatRule(); })
      .Case([&](arith::CmpIOp compare) {
        return compare.getPredicate() <= arith::CmpIPredicate::sge ? integerRule()
                                                                   : "compares signed integers";
      })
      .Case([&](arith::CmpFOp compare) {
        return llvm::is_contained(
                   {Float::OEQ, Float::UNE, Float::OLT, Float::OLE, Float::OGT, Float::OGE},
                   compare.getPredicate())
                   ? floatRule()
                   : "compares by oeq, une, olt, ole, ogt or oge";
      })
      .Case([&](scf::ForOp loop) {
        return unless(element.isInteger(64) && !loop.getUnsignedCmp() &&
                          isZeroInteger(loop.getLowerBound()) && isOneInteger(loop.getStep()),
                      "counts a signed i64 from 0 by 1");
      })
      .Case([&](tile::SortOp) { return unless(!element.isInteger(1), "works on numbers"); })
      .Case<arith::SelectOp, scf::IfOp, scf::YieldOp>([](auto) { return ""; })
      .Case([](tile::KernelOp) { return "stands at the top of the file"; })
      .Default([&](Operation *) {
        return unless(isa_and_present<tile::TileDialect>(op->getDialect()),
                      "is rewritten with the ops that docs/language.md lists");
      });
}

LogicalResult verifyOp(Operation *op) {
  for (Type type : op->getResultTypes()) {
    if (failed(verifyType(op, type)))
      return failure();
    if (isa<tile::ViewType>(type) && !isa<tile::SubviewOp>(op))
      return op->emitOpError("can't give a view; choose the view's indices instead");
  }
  if (StringRef rule = unmetRule(op); !rule.empty())
    return op->emitOpError() << "is not supported in a kernel unless it " << rule;
  return success();
}

} // namespace

LogicalResult verifySubset(tile::KernelOp kernel) {
  WalkResult walked = kernel.getBody()->walk<WalkOrder::PreOrder>(
      [](Operation *op) { return WalkResult(verifyOp(op)); });
  return failure(walked.wasInterrupted());
}

} // namespace raddle::frontend
