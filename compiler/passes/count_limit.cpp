#include "compiler/passes/count_limit.h"

#include "compiler/analysis/ranges.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
namespace {

/// `fuel` bounds the search.
Value limitOf(Value count, Region &region, OpBuilder &builder, int &fuel) {
  if (--fuel < 0)
    return nullptr;
  IRMapping mapping;
  if (Value same = recompute(count, region, builder, mapping))
    return same;
  ScalarBuilder scalars(builder, region.getLoc());
  Operation *op = count.getDefiningOp();
  auto limitOfOperand = [&](unsigned index) {
    return limitOf(op->getOperand(index), region, builder, fuel);
  };
  if (isa_and_present<tile::FreezeOp>(op))
    return limitOfOperand(0);
  if (isa_and_present<arith::MinSIOp>(op)) {
    Value limit = limitOfOperand(0);
    return limit ? limit : limitOfOperand(1);
  }
  if (isa_and_present<arith::SubIOp>(op) && Ranges().least(op->getOperand(1)) >= 0)
    return limitOfOperand(0);
  if (isa_and_present<arith::SelectOp>(op)) {
    Value ifTrue = limitOfOperand(1), ifFalse = limitOfOperand(2);
    return ifTrue && ifFalse ? scalars.max(ifTrue, ifFalse) : nullptr;
  }
  if (!isa_and_present<arith::AddIOp, tile::DivOp>(op))
    return nullptr;
  std::optional<int64_t> constant = getConstantIntValue(op->getOperand(1));
  Value limit = constant > 0 ? limitOfOperand(0) : nullptr;
  if (!limit)
    return nullptr;
  if (isa<tile::DivOp>(op))
    return scalars.div(limit, *constant);
  return scalars.add(scalars.min(limit, INT64_MAX - *constant), *constant);
}

} // namespace

Value limitOf(Value count, Region &region, OpBuilder &builder) {
  int fuel = 32;
  return limitOf(count, region, builder, fuel);
}

} // namespace raddle
