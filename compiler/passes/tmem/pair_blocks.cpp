// Where neighbouring work items multiply by the same right operands, two CTAs take them together.
// Each loads half of those operands, and one MMA serves both. If the items are odd in number, the
// last CTA repeats its neighbour's and stores nothing.
//
//     parallel m in M, n in N {          parallel pair in cdiv(M, 2), n in N {
//       copy b[k, n]                →      m = 2 pair + rank
//       tmem_mma                         copy b[k, half of n by rank]
//     }                                    tmem_mma paired
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/mma/tile_slicer.h"
#include "compiler/passes/passes.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The axis of its storage along which an MMA's right operand has its columns.
int columnAxis(TmemMmaOp mma) { return mma.getRhs().getDefiningOp<TransposeOp>() ? 0 : 1; }

BufferType halved(BufferType buffer, int axis) {
  SmallVector<int64_t> shape(buffer.getTile().getShape());
  SharedLayout layout = buffer.getLayout();
  layout.shape[axis] = shape[axis] /= 2;
  layout.swizzleBytes =
      std::gcd(layout.swizzleBytes, layout.shape[layout.contiguousAxis] * layout.elementBytes);
  return BufferType::get(buffer.getContext(), buffer.getTile().clone(shape), layout);
}

StringRef obstacleTo(TmemMmaOp mma, const Target &target) {
  Value storage = storageOf(mma.getRhs());
  RankedTensorType rhs = tileOf(mma.getRhs());
  const MmaAtom &atom = *target.mmaAtom(rhs.getElementType());
  int64_t columns = rhs.getDimSize(1);
  if (!workOf(mma->getParentOfType<tile::KernelOp>())->isAncestor(mma))
    return "an MMA stands outside the work items";
  if (!mma.getScales().empty())
    return "an MMA takes block scales";
  CopyOp copy = copyInto(storage);
  if (!copy)
    return "a right operand is computed, not loaded";
  if (fillsPart(copy))
    return "a right operand is loaded in parts";
  if (llvm::any_of(usersOfMemory(storage), [&](Operation *user) {
        auto other = cast<TmemMmaOp>(user);
        return storageOf(other.getLhs()) == storage || columnAxis(other) != columnAxis(mma);
      }))
    return "a right operand is needed whole";
  SharedLayout half = halved(cast<BufferType>(storage.getType()), columnAxis(mma)).getLayout();
  if (std::cmp_not_equal(columns, mma.getColumns()) || columns > atom.maxColumns ||
      columns % (2 * atom.columnStep()) != 0 || half.swizzleBytes < SharedLayout::narrowestSwizzle)
    return "a right operand's columns don't halve into whole instructions";
  if (copy.getTma() && half.swizzleBytes < target.tma.sharedAlignmentBytes &&
      hasBoundedRows(copy.getWindowOp(), half.contiguousAxis))
    return "half a row of a view is too narrow for TMA";
  return "";
}

/// An index on which neither the right operands nor the control flow around any MMA depend.
std::optional<unsigned> findSharedIndex(tile::ParallelOp work, ArrayRef<TmemMmaOp> mmas) {
  Slice needed;
  for (TmemMmaOp mma : mmas) {
    needed.add(copyInto(storageOf(mma.getRhs())).getOperation());
    needed.add(mma.getAccumulate());
    if (mma->getParentOp() != work)
      needed.add(mma->getParentOp());
  }
  for (unsigned position : llvm::reverse(llvm::seq<unsigned>(work.getIndices().size())))
    if (!needed.mayVaryWith(work.getIndices()[position]))
      return position;
  return std::nullopt;
}

/// Returns this CTA's rank in its pair.
Value takeItemsInPairs(tile::ParallelOp work, unsigned position) {
  OpBuilder builder(isInnerLevel(work) ? work : work->getParentOp());
  Location location = work.getLoc();
  ScalarBuilder scalars(builder, location);
  Value count = work.getCounts()[position], pair = work.getIndices()[position];
  Value last = scalars.sub(scalars.max(count, 1), 1);
  work.getCountsMutable()[position].set(scalars.ceilDiv(count, 2));

  SmallVector<OpOperand *> uses(llvm::make_pointer_range(pair.getUses()));
  builder.setInsertionPointToStart(work.getBody());
  Value rank = scalars.mod(CtaIdOp::create(builder, location).getResult(), 2);
  Value index = scalars.add(scalars.mul(pair, 2), rank), exists = scalars.less(index, count);
  index = scalars.min(index, last);
  for (OpOperand *use : uses)
    use->set(index);
  work.walk([&](Operation *op) {
    builder.setInsertionPoint(op);
    if (writesGlobalMemory(op))
      op->moveBefore(scf::IfOp::create(builder, op->getLoc(), exists).thenYield());
  });
  // What the neighbour may be writing isn't read either.
  for (GlobalAccess load : collect<GlobalAccess>(work)) {
    // A scalar that both read may steer both, and is no item's own.
    if (!isa<LoadOp, GatherOp>(load) || !isWritable(load.getWindowOp()) ||
        (!tileOf(load->getResult(0)) && !moves(load.getWindow(), index)))
      continue;
    Type type = load->getResult(0).getType();
    builder.setInsertionPoint(load);
    Value zeros = arith::ConstantOp::create(builder, location, builder.getZeroAttr(type));
    auto branch = scf::IfOp::create(builder, location, type, exists, true);
    load->replaceAllUsesWith(branch);
    load->moveBefore(branch.thenBlock(), branch.thenBlock()->end());
    for (auto [side, value] :
         llvm::zip(branch->getRegions(), std::array<Value, 2>{load->getResult(0), zeros})) {
      builder.setInsertionPointToEnd(&side.front());
      scf::YieldOp::create(builder, location, value);
    }
  }
  return rank;
}

void loadHalf(Value storage, int axis, Value rank) {
  BufferType half = halved(cast<BufferType>(storage.getType()), axis);
  retype(storage, half);
  CopyOp copy = copyInto(storage);
  OpBuilder builder(copy.getSlot().getDefiningOp());
  Value start = ScalarBuilder(builder, copy.getLoc()).mul(rank, half.getTile().getDimSize(axis));
  copy.getWindowMutable().assign(
      shiftWindow(builder, copy.getLoc(), copy.getWindowOp(), axis, start, half.getTile()));
}

} // namespace

LogicalResult pairBlocks(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.cluster;
  SmallVector<TmemMmaOp> mmas = collect<TmemMmaOp>(kernel);
  if (mmas.empty() || !context.target.mma.spansCtaPairs)
    return success();
  tile::ParallelOp work = workOf(kernel);
  if (knob.pin.value_or(2) == 2 &&
      llvm::any_of(collect<CopyOp>(kernel), [](CopyOp copy) { return copy.getAsync(); }))
    return reportMissed(knob, work.getLoc(), "cp.async can't signal another CTA");
  if (knob.pin.value_or(2) == 2 && llvm::any_of(collect<CopyOp>(kernel), [](CopyOp copy) {
        return isWritable(copy.getWindowOp());
      }))
    return reportMissed(knob, work.getLoc(),
                        "a CTA that repeats an item would load what its neighbour writes");
  if (knob.pin.value_or(2) == 2 && contains<FetchOp>(kernel))
    return reportMissed(knob, work.getLoc(), "a CTA that repeats an item would fetch twice");
  if (knob.pin.value_or(2) != 2)
    return reportMissed(knob, work.getLoc(), "on this target a cluster is a pair of CTAs");
  for (TmemMmaOp mma : mmas)
    if (StringRef obstacle = obstacleTo(mma, context.target); !obstacle.empty())
      return reportMissed(knob, mma.getLoc(), obstacle);
  std::optional<unsigned> position = findSharedIndex(work, mmas);
  if (!position)
    return reportMissed(knob, work.getLoc(),
                        "neighbouring items don't share all their right operands");
  if (!knob.pin && llvm::any_of(mmas, [&](TmemMmaOp mma) {
        return isa<ColumnsType>(mma.getLhs().getType()) || mma->getParentOp() == work;
      }))
    return reportMissed(
        knob, work.getLoc(),
        "an MMA waits for the consumers or is outside a loop, so pairs save little");

  remark(work.getLoc(), "cluster.paired",
         "neighbours along index {index} share each MMA, and each loads half of its right operand",
         *position + 1);
  Value rank = takeItemsInPairs(work, *position);
  llvm::DenseSet<Value> done;
  for (TmemMmaOp mma : mmas) {
    mma.setPaired(true);
    if (Value storage = storageOf(mma.getRhs()); done.insert(storage).second)
      loadHalf(storage, columnAxis(mma), rank);
  }
  eraseDeadOps(kernel);
  return success();
}

} // namespace raddle
