#include "compiler/gradient/support.h"

#include "compiler/analysis/reference_shift.h"
#include "compiler/gradient/cotangent.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using Support = SmallVector<HalfPlane>;

Support halfPlanesOf(Value test, bool expected) {
  Support planes;
  for (const Condition &clause : Condition::of(test, expected))
    if (std::optional<LinearForm> slack = slackOf(clause.test, clause.expected))
      planes.push_back({clause.test, *slack});
  return planes;
}

Support intersection(Support a, const Support &b) {
  llvm::erase_if(a, [&](const HalfPlane &plane) {
    return llvm::none_of(b, [&](const HalfPlane &other) {
      return distanceBetween(plane.widest(), other.widest()) == 0;
    });
  });
  return a;
}

/// Outside its support a value is `filler`: 0, or -inf for an exponent.
Support supportOf(Value value, double filler, int &fuel) {
  Operation *op = value.getDefiningOp();
  if (!op || --fuel < 0)
    return {};
  auto of = [&](unsigned operand) { return supportOf(op->getOperand(operand), filler, fuel); };
  auto joined = [](Support a, const Support &b) {
    llvm::append_range(a, b);
    return a;
  };
  bool isZero = filler == 0;
  return llvm::TypeSwitch<Operation *, Support>(op)
      .Case([&](arith::SelectOp select) {
        for (unsigned side : {1, 2})
          if (uniformFloatOf(op->getOperand(3 - side)) == filler)
            return joined(halfPlanesOf(select.getCondition(), side == 1), of(side));
        return Support();
      })
      .Case<tile::CastOp, tile::PermuteOp, tile::ReshapeOp>([&](auto) { return of(0); })
      .Case<math::ExpOp, math::Exp2Op>(
          [&](auto) { return isZero ? supportOf(op->getOperand(0), -INFINITY, fuel) : Support(); })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) {
        if (isZero)
          return intersection(of(0), of(1));
        return isa<arith::AddFOp>(op) ? joined(of(0), of(1)) : of(0);
      })
      // A factor that isn't positive would make the forward result NaN.
      .Case([&](arith::MulFOp) { return joined(of(0), of(1)); })
      .Case([&](tile::DotOp dot) {
        return isZero && !dot.getAcc() ? joined(of(0), of(1)) : Support();
      })
      .Case<arith::NegFOp, tile::ReduceOp>([&](auto) { return isZero ? of(0) : Support(); })
      .Default(Support());
}

} // namespace

LinearForm HalfPlane::widest(int64_t keptAxis) const {
  LinearForm form = slack;
  form.slopes.clear();
  for (auto [axis, slope, extent] : llvm::enumerate(slack.slopes, shapeOf(test)))
    if (std::cmp_not_equal(axis, keptAxis))
      form.constant += std::max<int64_t>(slope, 0) * (extent - 1);
  return form;
}

SmallVector<HalfPlane> supportOf(Value tile) {
  int fuel = 256; // Shared operands are visited again, which could take exponential time.
  return supportOf(tile, 0, fuel);
}

SmallVector<HalfPlane> commonSupportOf(ValueRange tiles) {
  Support common = supportOf(tiles.front());
  for (Value tile : tiles.drop_front())
    common = intersection(common, supportOf(tile));
  return common;
}

} // namespace raddle::gradient
