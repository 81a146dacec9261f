#include "compiler/passes/mma/mma_tiling.h"

#include "compiler/analysis/dependences.h"

#include <numeric>

namespace raddle {
using namespace sched;
namespace {

/// Removes and returns the value digit that a second warpgroup could hold instead, if any.
Digit takeSharedDigit(Digits &values) {
  return values.size() > 2 && values.back().axis == 0 ? values.pop_back_val() : Digit();
}

} // namespace

const MmaAtom *atomOf(mlir::Operation *op, const Target &target) {
  // An issuer in another role runs ahead, so it can't depend on what the consumers write.
  if (!llvm::isa<tile::DotOp, tile::DotScaledOp>(op) ||
      (target.mma.issuer != RoleKind::Consumer && isControlledByWrites(op)))
    return nullptr;
  mlir::Type element = tileOf(op->getOperand(0)).getElementType();
  return target.mmaAtom(tile::isPacked(element) ? pairType(op->getContext()) : element);
}

mlir::Value addSums(mlir::ImplicitLocOpBuilder &builder, mlir::Value lhs, mlir::Value rhs) {
  if (tileOf(lhs).getElementType().isFloat())
    return mlir::arith::AddFOp::create(builder, lhs, rhs);
  mlir::Type wide = tileOf(lhs).clone(builder.getI64Type());
  mlir::Value left = tile::CastOp::create(builder, wide, lhs);
  mlir::Value sum =
      mlir::arith::AddIOp::create(builder, left, tile::CastOp::create(builder, wide, rhs));
  return tile::CastOp::create(builder, lhs.getType(), sum);
}

MmaTiling::MmaTiling(const MmaAtom &atom, int64_t rows, int64_t columns, int64_t warpgroups)
    : atom(atom) {
  int64_t atoms = llvm::divideCeilSigned(rows, atom.rows());
  rowGroups = std::gcd(atoms, warpgroups);
  Digits values = atom.accumulator.valueDigits();
  sharers = std::gcd(takeSharedDigit(values).extent, warpgroups / rowGroups);
  columnGroups = warpgroups / rowGroups / sharers;
  rowsPerGroup = atoms / rowGroups * atom.rows();
  // A warpgroup's columns must start on a slab of shared memory, and the narrowest is one depth.
  int64_t step = std::max(splitsColumns() ? atom.depth : 0, atom.columnStep());
  columnsPerGroup = llvm::alignTo(llvm::divideCeilSigned(columns, columnGroups), step);
}

MmaTiling::MmaTiling(MmaOp mma, const Target &target)
    : MmaTiling(*target.mmaAtom(tileOf(mma.getLhs()).getElementType()),
                tileOf(mma.getLhs()).getDimSize(0), tileOf(mma.getRhs()).getDimSize(1),
                mma.getAlone() ? 1 : mma->getParentOfType<RoleOp>().getWarpgroups()) {
  bystanders = mma.getAlone() ? mma->getParentOfType<RoleOp>().getWarpgroups() : 1;
}

RegisterLayout MmaTiling::repeat(const RegisterLayout &fragment, int64_t columns) const {
  Digits threads = fragment.threadDigits(), values = fragment.valueDigits();
  Digit shared = takeSharedDigit(values);
  int64_t width = fragment.shape()[1];
  values.push_back({llvm::divideCeilSigned(columns, width), 1, width});
  threads.push_back({rowGroups, 0, rowsPerGroup});
  (sharers > 1 ? threads : values).push_back(shared);
  values.push_back({rowsPerGroup / atom.rows(), 0, atom.rows()});
  threads.append({{columnGroups, 1, columnsPerGroup}, {bystanders}});
  return RegisterLayout::fromDigits(2, threads, values);
}

RegisterLayout MmaTiling::accumulator() const { return repeat(atom.accumulator, columnsPerGroup); }

RegisterLayout MmaTiling::lhs(int64_t depth) const {
  // Warpgroups that split the columns all hold the same left operand.
  MmaTiling unsplit = *this;
  unsplit.bystanders *= std::exchange(unsplit.columnGroups, 1);
  return unsplit.repeat(*atom.lhs, depth);
}

RegisterLayout MmaTiling::wholeRows(int64_t columns) const {
  Digits threads{{warpSize, 0, 1}, {warpgroupSize / warpSize, 0, warpSize}};
  return repeat(RegisterLayout::fromDigits(2, threads, {}), columns);
}

} // namespace raddle
