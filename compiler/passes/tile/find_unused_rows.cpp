// Finds the operands whose rows past the tensor's end reach no store. TMA then needn't fill those
// with zeros, which an H100 does at an eighth of the rate at which it loads.
//
//     parallel m, n {                                parallel m, n {
//       for k { acc += dot(a[m, k], b[k, n]) }   →     …
//       c[m, n] = acc }                              } {sched.unused_rows = [[a, 0], [b, 1]]}
#include "compiler/analysis/access.h"
#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/passes/passes.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
namespace {

/// Whether anything at all may stand in the load's rows along `group`. Warps vote on values that
/// are reduced or broadcast, and the padding after a scratch tensor's rows is stored too.
bool toleratesGarbage(tile::LoadOp load, AxisGroups::Group group, const AxisGroups &groups,
                      tile::ParallelOp item) {
  DenseSet<Value> reached = dependentsOf(load.getResult(), *item.getBody());
  return !containsOp(item, [&](Operation *op) {
    if (!isa<tile::ReduceOp, tile::BroadcastOp, tile::StoreOp>(op) ||
        !reached.contains(op->getOperand(0)))
      return false;
    auto store = dyn_cast<tile::StoreOp>(op);
    std::optional<int64_t> axis = groups.axisOf(op->getOperand(0), group);
    return !store ||
           (axis && std::cmp_equal(store.getAxes()[*axis] + 1, store.getOffsets().size()) &&
            item->getParentOfType<tile::KernelOp>().isScratch(
                tile::rootOf(store.getTarget()).getArgNumber()));
  });
}

bool endsWithStores(tile::LoadOp load, int64_t tensorAxis, const AxisGroups &groups,
                    tile::ParallelOp item) {
  const int64_t *axis = llvm::find(load.getAxes(), tensorAxis);
  if (axis == load.getAxes().end() || !load->getParentOfType<scf::ForOp>())
    return false;
  std::optional<AxisGroups::Group> group = groups.groupOf(load, axis - load.getAxes().begin());
  std::optional<AxisGroups::Clip> clip = group ? groups.clipOf(*group, item) : std::nullopt;
  return clip && clip->offset == load.getOffsets()[tensorAxis] &&
         toleratesGarbage(load, *group, groups, item) &&
         isEqualConstantIntOrValue(clip->extent, declaredExtentsOf(load.getSource())[tensorAxis]);
}

/// None if the block reaches the tensor in any other way.
SmallVector<tile::LoadOp> plainLoadsOf(Value tensor, tile::ParallelOp block) {
  SmallVector<tile::LoadOp> loads;
  for (Operation *user : tensor.getUsers()) {
    if (isa<tile::LoadOp>(user) && block->isAncestor(user))
      loads.push_back(cast<tile::LoadOp>(user));
    else if (isa<tile::SubviewOp>(user) || (block->isAncestor(user) && !isPure(user)))
      return {};
  }
  return loads;
}

} // namespace

LogicalResult findUnusedRows(tile::KernelOp kernel, const PassContext &) {
  Builder builder(kernel);
  for (tile::ParallelOp block : kernel.getOps<tile::ParallelOp>()) {
    eraseDeadOps(block);
    tile::ParallelOp item = collect<tile::ParallelOp>(block).front();
    AxisGroups groups(item);
    SmallVector<Attribute> found;
    for (BlockArgument tensor : kernel.getBody()->getArguments()) {
      SmallVector<tile::LoadOp> loads = plainLoadsOf(tensor, block);
      for (int64_t axis : loads.empty() ? ArrayRef<int64_t>() : loads.front().getAxes())
        if (llvm::all_of(loads,
                         [&](auto load) { return endsWithStores(load, axis, groups, item); }))
          found.push_back(builder.getDenseI64ArrayAttr({tensor.getArgNumber(), axis}));
    }
    if (!found.empty())
      block->setAttr(unusedRowsAttribute, builder.getArrayAttr(found));
  }
  return success();
}

} // namespace raddle
