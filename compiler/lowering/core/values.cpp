// Where the lowering finds each value: in registers, or in a parameter that the host computes.
#include "compiler/analysis/host_expr.h"
#include "compiler/lowering/core/op_lowerings.h"

#include "mlir/IR/Matchers.h"

namespace raddle::lowering {
using namespace sched;
namespace {

bool isKernelArgument(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  return argument && isa<tile::KernelOp>(argument.getOwner()->getParentOp());
}

} // namespace

Type storedType(Type element) {
  if (tile::isNarrow(element))
    return IntegerType::get(element.getContext(), 8);
  if (element.isUnsignedInteger())
    return IntegerType::get(element.getContext(), element.getIntOrFloatBitWidth());
  return element.isTF32() ? Float32Type::get(element.getContext()) : element;
}

Type Lowering::registerType(Value source) {
  Type element = tileOf(source) ? tileOf(source).getElementType() : source.getType();
  if (element.isInteger(64) && ranges.fitsI32(source))
    return emit.getI32Type();
  return storedType(element);
}

/// An integer that is the same throughout the launch is computed by the host, as a parameter.
bool Lowering::leaveToHost(Operation *op) {
  auto isKnown = [&](Value operand) {
    return hostExprs.contains(operand) ||
           (!isa<FloatType>(operand.getType()) &&
            (isKernelArgument(operand) || matchPattern(operand, m_Constant())));
  };
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isInteger() ||
      isa<arith::ConstantOp>(op) || !llvm::all_of(op->getOperands(), isKnown))
    return false;
  std::optional<runtime::Expr> expr = toHostExpr(op->getResult(0));
  if (expr)
    hostExprs[op->getResult(0)] = std::move(*expr);
  return expr.has_value();
}

const runtime::Expr *Lowering::hostExpr(Value source) const {
  auto found = hostExprs.find(source);
  return found == hostExprs.end() ? nullptr : &found->second;
}

void Lowering::set(Value source, Registers registers) {
  if (idleScalars.contains(source))
    idleScalars.write(emit, source, registers.front());
  else
    values[source] = std::move(registers);
}

Registers Lowering::get(Value source) {
  if (idleScalars.contains(source))
    return {idleScalars.read(emit, source)};
  if (auto found = values.find(source); found != values.end())
    return found->second;
  runtime::Expr expr = isKernelArgument(source)
                           ? runtime::Expr::leaf(runtime::Expr::Op::Scalar,
                                                 cast<BlockArgument>(source).getArgNumber())
                           : *hostExpr(source);
  Type type = registerType(source);
  if (Type f32 = emit.getF32Type(); isa<FloatType>(source.getType()))
    return castElements(emit, parameters.value(expr, f32), f32, source.getType(), type);
  if (type.getIntOrFloatBitWidth() < 32)
    return {emit.resize(parameters.value(expr, emit.getI32Type()), type)};
  return {parameters.value(expr, type)};
}

SmallVector<Int> Lowering::threadCoordinate(const RegisterLayout &layout, int64_t firstThread) {
  SmallVector<Int> coordinate(layout.rank(), emit.i32(0));
  int64_t weight = 1;
  for (const Digit &digit : layout.threadDigits()) {
    // A digit may span warps and warpgroups, so only its upper part may count.
    int64_t skipped = std::clamp<int64_t>(firstThread / weight, 1, digit.extent);
    if (digit.axis >= 0 && skipped < digit.extent) {
      Int position = weight < warpSize ? role.lane / (weight * skipped)
                                       : role.warp / (weight * skipped / warpSize);
      coordinate[digit.axis] =
          coordinate[digit.axis] + position % (digit.extent / skipped) * (digit.stride * skipped);
    }
    weight *= digit.extent;
  }
  return coordinate;
}

Registers Lowering::inside(RankedTensorType tile) {
  const RegisterLayout &layout = layoutOf(tile);
  Registers predicates(layout.valueCount());
  if (layout.shape() == tile.getShape())
    return predicates;
  SmallVector<Int> thread = threadCoordinate(layout);
  Coordinate farthest = layout.threadCoordinate(layout.threadCount() - 1);
  for (auto [value, predicate] : llvm::enumerate(predicates)) {
    for (auto [axis, step] : llvm::enumerate(layout.valueCoordinate(value))) {
      int64_t room = tile.getDimSize(axis) - step;
      if (farthest[axis] >= room)
        predicate = emit.both(predicate, thread[axis] < room);
    }
  }
  return predicates;
}

Value Lowering::isOwner(const RegisterLayout &layout, int64_t firstThread) {
  Value predicate;
  int64_t weight = 1;
  for (const Digit &digit : layout.threadDigits()) {
    if (digit.axis < 0 && weight >= firstThread && !(role.isInTurn && weight >= warpgroupSize))
      predicate = emit.both(predicate, role.thread / weight % digit.extent == 0);
    weight *= digit.extent;
  }
  return predicate;
}

} // namespace raddle::lowering
