// Turns each dot into an MMA and a wait, with its operands where the instruction reads them. A dot
// that no tensor core does exactly becomes a loop of multiply-adds over shared memory.
//
//     %d = tile.dot %a, %b, %acc     →     %buffer = sched.alloc
//                                          sched.smem_store %b, %buffer
//                                          %pending = sched.mma %a, %buffer, %acc
//                                          %d = sched.await %pending
#include "compiler/analysis/access.h"
#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/passes/layout/layout_rules.h"
#include "compiler/passes/memory/buffered_loads.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/mma/operands.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

bool isReduced(Operation *dot) {
  Block &item = *dot->getParentOfType<tile::ParallelOp>().getBody();
  return llvm::any_of(dependentsOf(dot->getResults(), item),
                      [](Value each) { return each.getDefiningOp<tile::ReduceOp>(); });
}

bool isOnlyProductWhileHeld(Operation *dot, Value operand) {
  Operation *outermost = operand.getParentBlock()->findAncestorOpInBlock(*dot);
  return !containsOp(outermost, [&](Operation *op) {
    return op != dot && isa<tile::DotOp, tile::DotScaledOp, MmaOp>(op);
  });
}

/// Whether all products have so few rows that computing their transposes is worth the exchanges
/// between warps that it needs. It is all or none, since each hands its layout to the next.
bool areAllThin(RoleOp role, const Target &target) {
  std::optional<int64_t> leastPadding = target.heuristics.thinPadding;
  return leastPadding && llvm::all_of(collect<tile::DotOp>(role), [&](tile::DotOp dot) {
           const MmaAtom *atom = atomOf(dot, target);
           return !atom || (*leastPadding * tileOf(dot).getDimSize(0) <= atom->rows() &&
                            tileOf(dot).getDimSize(1) >= atom->rows());
         });
}

class MmaSelector {
public:
  MmaSelector(RoleOp role, const PassContext &context)
      : rewriter(role), warpgroups(role.getWarpgroups()),
        freeRegisters(tileRegisters(context.target, role.getTotalWarpgroups(), true) -
                      peakRegisters(*role.getBody(), role.getReplicaThreads())),
        isThin(areAllThin(role, context.target)), context(context) {
    for (tile::DotOp dot : collect<tile::DotOp>(role))
      if (decodesRightOperands(dot, context))
        decodingRight.insert(dot);
  }

  template <typename Dot>
  void selectMma(Dot dot, const MmaAtom &atom, ValueRange scales = {}) {
    Operand lhs = inPairs(Operand::of(dot.getLhs()), 1),
            rhs = inPairs(Operand::of(dot.getRhs()), 0);
    bool swapped = scales.empty() && shouldSwap(dot, lhs, rhs, atom);
    if (swapped) {
      remark(dot.getLoc(), "swap_operands.on", "the transpose is computed, as {reason}",
             context.knobs.swapOperands.pin ? "pinned"
             : isLoaded(rhs) || isThin || lhs.isTransposed
                 ? "it needs less padding"
                 : "the computed operand then stays in registers");
      std::tie(lhs, rhs) = std::pair{rhs.transposed(), lhs.transposed()};
      swappedAny = true;
      // Which way a decoded tile lies in registers is open until layouts are assigned.
      if (lhs.isTransposed && decodingRight.contains(dot)) {
        rewriter.setInsertionPoint(dot);
        lhs = {tile::PermuteOp::create(rewriter, dot.getLoc(), lhs.tile, ArrayRef<int64_t>{1, 0})};
      }
    }
    MmaTiling tiling(atom, lhs.extent(0), rhs.extent(1), warpgroups);
    Value left = scales.empty() && staysInRegisters(lhs, dot, atom, tiling)
                     ? lhs.tile
                     : toBuffer(lhs, 1, tiling.paddedRows(), atom.rows(), atom);
    Value right = toBuffer(rhs, 0, tiling.paddedColumns(),
                           tiling.splitsColumns() ? tiling.groupColumns() : 0, atom);
    rewriter.setInsertionPoint(dot);
    Value pending =
        MmaOp::create(rewriter, dot.getLoc(), rewriter.getType<PendingType>(tileOf(dot)), left,
                      right, dot.getAcc(), scales, swapped);
    rewriter.replaceOpWithNewOp<AwaitOp>(dot, tileOf(dot), pending);
  }

  void expandToMultiplyAdds(tile::DotOp dot) {
    Location location = dot.getLoc();
    remark(location, "mma.fma_units", "{reason}, so this dot runs on the FMA units",
           getElementTypeOrSelf(dot.getLhs()).isF32()
               ? "none multiplies 'f32' exactly"
               : "whether one should run depends on what the kernel writes");
    rewriter.setInsertionPoint(dot);
    ScalarBuilder scalars(rewriter, location);
    RankedTensorType type = tileOf(dot);
    int64_t depth = tileOf(dot.getLhs()).getDimSize(1), columns = type.getDimSize(1);
    auto share = [&](Value operand) {
      Value tile = rewriter.createOrFold<tile::CastOp>(
          location, tileOf(operand).clone(type.getElementType()), operand);
      Value scratch =
          AllocOp::create(rewriter, location, rewriter.getType<ScratchType>(),
                          tileOf(tile).getNumElements() * bytesOf(type.getElementType()));
      WriteOp::create(rewriter, location, tile, scratch, scalars.get(0),
                      ArrayRef<int64_t>{tileOf(tile).getDimSize(1), 1});
      return scratch;
    };
    Value lhs = share(dot.getLhs()), rhs = share(dot.getRhs()), start = dot.getAcc();
    if (!start)
      start = arith::ConstantOp::create(rewriter, location, rewriter.getZeroAttr(type));
    auto loop = scf::ForOp::create(rewriter, location, scalars.get(0), scalars.get(depth),
                                   scalars.get(1), start);
    rewriter.setInsertionPointToStart(loop.getBody());
    Value step = loop.getInductionVar();
    Value a = ReadOp::create(rewriter, location, type, lhs, step, ArrayRef<int64_t>{depth, 0});
    Value b = ReadOp::create(rewriter, location, type, rhs, scalars.mul(step, columns),
                             ArrayRef<int64_t>{0, 1});
    Value sum = math::FmaOp::create(rewriter, location, a, b, loop.getRegionIterArg(0));
    scf::YieldOp::create(rewriter, location, sum);
    rewriter.replaceOp(dot, loop);
  }

  bool swappedAny = false;

private:
  bool isLoaded(Operand operand) const { return operand.storedAxis(context.tensors).has_value(); }

  /// Whether TMA brings it to shared memory in the form that `ldmatrix` reads.
  bool isPlainLoad(Operand operand, const MmaAtom &atom, const MmaTiling &tiling) const {
    auto load = operand.tile.getDefiningOp<LoadOp>();
    return load && operand.storedAxis(context.tensors) == 1 &&
           tiling.paddedRows() == operand.extent(0) && operand.extent(1) % atom.depth == 0 &&
           bytesOf(getElementTypeOrSelf(load)) == 2 && !dependsOnWrites(load) &&
           bufferingObstacle(load, context).empty();
  }

  bool takesRightFromRegisters(Operation *dot, Operand lhs, Operand rhs,
                               const MmaAtom &atom) const {
    return decodingRight.contains(dot) &&
           !MmaTiling(atom, rhs.extent(1), lhs.extent(0), warpgroups).splitsColumns();
  }
  /// A load of e2m1 as one of bytes; any other operand as it is.
  Operand inPairs(Operand operand, int depthAxis) {
    if (!isa<Float4E2M1FNType>(getElementTypeOrSelf(operand.tile)))
      return operand;
    auto load = operand.tile.getDefiningOp<LoadOp>();
    RankedTensorType bytes = sched::inPairs(tileOf(load), operand.tileAxis(depthAxis));
    rewriter.setInsertionPoint(load);
    Value window = rewriter.clone(*load.getWindowOp())->getResult(0);
    window.setType(rewriter.getType<WindowType>(bytes));
    return {LoadOp::create(rewriter, load.getLoc(), bytes, window), operand.isTransposed};
  }

  bool shouldSwap(Operation *dot, Operand lhs, Operand rhs, const MmaAtom &atom) const {
    const Knob &knob = context.knobs.swapOperands;
    // Swapping sends a computed operand through shared memory. That pays only if the sum would
    // otherwise take all of TMEM.
    bool fillsTmem = context.target.mma.accumulator == Storage::Tmem &&
                     rhs.extent(1) >= context.target.sm.tmemColumns;
    // A transposed left operand goes through shared memory either way.
    bool isThinAndStaged = lhs.isTransposed && 2 * lhs.extent(0) <= atom.rows();
    bool isFree = ((isLoaded(lhs) && isLoaded(rhs)) || isThinAndStaged) &&
                  !(atom.lhs && feedsLeftOperand(dot->getResult(0)));
    if (knob.pin || isThin || !(isFree || fillsTmem))
      return knob.pin.value_or(isThin || takesRightFromRegisters(dot, lhs, rhs, atom));
    MmaTiling asWritten(atom, lhs.extent(0), rhs.extent(1), warpgroups),
        swapped(atom, rhs.extent(1), lhs.extent(0), warpgroups);
    auto area = [](const MmaTiling &each) { return each.paddedRows() * each.paddedColumns(); };
    // Swapped, a row lies across warps, which only a reduction minds. Warpgroups that split the
    // columns all read the whole left operand.
    if (isFree && lhs.extent(0) > atom.rows() && !isReduced(dot))
      return std::pair(area(swapped), swapped.splitsColumns()) <
             std::pair(area(asWritten), asWritten.splitsColumns());
    return context.target.heuristics.swapGain * area(swapped) <= area(asWritten);
  }

  /// A tile that was computed for this dot is multiplied where it is. One made before the loop
  /// holds its registers throughout, so it goes to shared memory unless as many again are free. One
  /// that was loaded there spares each iteration a read of shared memory, which limits narrow MMAs.
  bool staysInRegisters(Operand lhs, Operation *dot, const MmaAtom &atom, const MmaTiling &tiling) {
    if (!atom.lhs || tiling.splitsColumns() || lhs.isTransposed)
      return false;
    auto loop = dot->getParentOfType<scf::ForOp>();
    int64_t registers =
        tiling.lhs(lhs.extent(1)).valueCount() * bytesOf(tileOf(lhs.tile).getElementType()) / 4;
    if (!loop || !loop.isDefinedOutsideOfLoop(lhs.tile))
      return !isLoaded(lhs);
    if (context.target.mma.computedLhs != Storage::Registers)
      return false;
    // ptxas may give its registers to another MMA of the loop. The lowering can prevent that only
    // for values that it can't rematerialize or merge, as those of `ldmatrix`.
    if (!isLoaded(lhs))
      return registers <= freeRegisters && isOnlyProductWhileHeld(dot, lhs.tile);
    // Overlap comes first. It keeps a product's narrowed copy beside the next product.
    int64_t slack =
        context.target.heuristics.comfortableSlack +
        (feedsLeftOperand(dot->getResult(0)) ? tiling.accumulator().valueCount() / 2 : 0);
    if (!isPlainLoad(lhs, atom, tiling) || registers + slack > freeRegisters)
      return false;
    freeRegisters -= registers;
    return true;
  }

  /// Puts an operand in shared memory. Its other axis than `depthAxis` is padded to `padded`, and
  /// instructions start at multiples of `step` along it.
  Value toBuffer(Operand operand, int depthAxis, int64_t padded, int64_t step,
                 const MmaAtom &atom) {
    RankedTensorType tile = tileOf(operand.tile);
    int depth = operand.tileAxis(depthAxis);
    SharedLayout layout;
    layout.elementBytes = bytesOf(tile.getElementType());
    layout.shape[depth] = llvm::alignTo(tile.getDimSize(depth), atom.depth);
    layout.shape[1 - depth] = padded;
    std::optional<int> stored = operand.storedAxis(context.tensors);
    layout.contiguousAxis = atom.transposes ? stored.value_or(1) : depth;

    // A load may first land as it is stored, and so needs whole slabs along that axis too.
    int64_t narrowest = SharedLayout::narrowestSwizzle / layout.elementBytes;
    for (int axis : {layout.contiguousAxis, stored.value_or(layout.contiguousAxis)})
      layout.shape[axis] = llvm::alignTo(layout.shape[axis], narrowest);
    int64_t width = layout.shape[layout.contiguousAxis];
    int64_t starts = layout.contiguousAxis == depth ? width : std::gcd(width, step);
    layout.swizzleBytes = std::gcd(SharedLayout::widestSwizzle, starts * layout.elementBytes);

    auto type = rewriter.getType<BufferType>(tile, layout);
    Location location = operand.tile.getLoc();
    SmemStoreOp &writer = stores[{operand.tile, type}];
    if (!writer) {
      rewriter.setInsertionPointAfterValue(operand.tile);
      writer = SmemStoreOp::create(rewriter, location, operand.tile,
                                   AllocOp::create(rewriter, location, type, layout.bytes()));
    }
    if (layout.shape[depth] != tile.getDimSize(depth))
      writer.setZeroed(true);
    Value buffer = writer.getBuffer();
    if (!operand.isTransposed)
      return buffer;
    rewriter.setInsertionPointAfterValue(buffer);
    return TransposeOp::create(rewriter, location, buffer);
  }

  IRRewriter rewriter;
  int64_t warpgroups, freeRegisters;
  bool isThin;
  const PassContext &context;
  DenseMap<std::pair<Value, Type>, SmemStoreOp> stores;
  llvm::DenseSet<Operation *> decodingRight;
};

} // namespace

LogicalResult selectMmas(tile::KernelOp kernel, const PassContext &context) {
  MmaSelector selector(consumerOf(kernel), context);
  for (tile::DotOp dot : collect<tile::DotOp>(kernel)) {
    if (const MmaAtom *atom = atomOf(dot, context.target))
      selector.selectMma(dot, *atom);
    else
      selector.expandToMultiplyAdds(dot);
  }
  for (tile::DotScaledOp dot : collect<tile::DotScaledOp>(kernel))
    selector.selectMma(dot, *atomOf(dot, context.target), {dot.getLhsScale(), dot.getRhsScale()});
  eraseDeadOps(kernel);
  if (context.knobs.swapOperands.isPinnedOn() && !selector.swappedAny)
    return reportMissed(context.knobs.swapOperands, kernel.getLoc(),
                        contains<MmaOp>(kernel)
                            ? "an MMA with block scales keeps its operands' places"
                            : "no dot runs on the tensor cores");
  return success();
}

} // namespace raddle
