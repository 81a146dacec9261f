// Spreads a work item's stores over the next item's main loop. Sent at once, they leave the tensor
// cores idle, and hold up the loads that should fill the ring meanwhile. A result that is narrower
// than its sum can wait in registers instead, and leave a part at a time.
//
//     work_loop i {                  work_loop i carrying held {
//       acc = mma                      acc = mma; store_part 0 of held, c[i - step]
//       for k { acc = mma acc }   →    for k { acc = mma acc; store_part k of held, c[i - step] }
//       t = cast acc                   t = cast acc
//       staged_store t, c[i]           staged_store t, c[i] unless another item follows
//     }                                next_item t }
#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/model/resources.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// The stores by TMA that end a work item. Only numbers of 16 bits are staged as they are held;
/// others would be unpacked before the loop, and spill.
SmallVector<StagedStoreOp> finalStoresOf(WorkLoopOp items) {
  SmallVector<StagedStoreOp> stores;
  for (Operation &op : llvm::reverse(*items.getBody())) {
    auto store = dyn_cast<StagedStoreOp>(op);
    if (store && store.getTma() && !store.getDrain() &&
        bytesOf(store.getWindowOp().getElementType()) == 2)
      stores.insert(stores.begin(), store);
    else if (!isPure(&op) && !isa<ReleaseOp>(op))
      break;
  }
  return stores;
}

/// An item's first loop, if that only multiplies, with MMAs under way throughout.
scf::ForOp mainLoopOf(WorkLoopOp items, const Target &target) {
  SmallVector<scf::ForOp> loops = collect<scf::ForOp>(items);
  if (loops.empty())
    return nullptr;
  scf::ForOp loop = loops.front();
  auto guard = dyn_cast<scf::IfOp>(loop->getParentOp());
  Operation *outermost = guard && loop->getBlock() == guard.thenBlock() ? guard : loop;
  Cycles cycles = cyclesOf(*loop.getBody(), target);
  bool suits = outermost->getParentOp() == items && isOneInteger(loop.getStep()) &&
               !tile::continuationOf(loop) && !contains<StagedStoreOp>(outermost) &&
               llvm::any_of(loop.getResultTypes(), llvm::IsaPred<PendingType>) &&
               cycles.vector() * target.heuristics.negligibleShare < cycles.tensor;
  return suits ? loop : nullptr;
}

int64_t partsOf(StagedStoreOp store) {
  SharedLayout piece = pieceOf(store.getValue(), store.getPieceBytes());
  return llvm::divideCeilSigned(piecesOf(store.getValue(), piece), piecesInPart(piece));
}

class StoreDeferrer {
public:
  StoreDeferrer(WorkLoopOp items, scf::ForOp loop, ArrayRef<StagedStoreOp> stores,
                const Target &target)
      : items(items), loop(loop), stores(stores), target(target),
        role(items->getParentOfType<RoleOp>()), location(stores.front()->getLoc()),
        parts(llvm::sum_of(llvm::map_range(stores, partsOf), int64_t{0})), rewriter(items),
        scalars(rewriter, location) {}

  LogicalResult defer() {
    Value trips = hasRoom() ? commonTrips() : nullptr;
    if (!trips)
      return failure();
    // One part leaves before the loop. Each other needs an iteration, and is better with several.
    Value isLong = scalars.less(parts - 2, trips);
    Value isRoomy = scalars.less((parts - 1) * tripsPerPart() - 1, trips);
    if (isZeroInteger(isLong) || failed(findPreviousWindows()))
      return failure();
    holdTiles();

    rewriter.setInsertionPoint(loop);
    Value hasHeld = both(isLong, scalars.less(items.getFirst(), item()));
    send(scalars.select(hasHeld, 0, parts));
    Value start = scalars.select(hasHeld, 1, parts * tripsPerPart());
    rewriter.setInsertionPoint(loop.getBody()->getTerminator());
    Value time = scalars.add(start, scalars.sub(loop.getInductionVar(), loop.getLowerBound()));
    Value spaced = scalars.select(scalars.equal(scalars.mod(time, tripsPerPart()), 0),
                                  scalars.div(time, tripsPerPart()), parts);
    send(scalars.select(isRoomy, spaced, time));

    rewriter.setInsertionPoint(stores.front());
    Value isDeferred =
        both(isLong, scalars.less(scalars.add(item(), items.getStep()), items.getEnd()));
    for (StagedStoreOp store : stores)
      store.getDeferredMutable().assign(isDeferred);
    addResults();
    return success();
  }

private:
  Value item() { return items.getBody()->getArgument(0); }
  Value both(Value a, Value b) { return rewriter.createOrFold<arith::AndIOp>(location, a, b); }

  int64_t tripsPerPart() {
    return llvm::divideCeilSigned(target.heuristics.cyclesPerPart,
                                  role.getWarpgroups() * cyclesOf(*loop.getBody(), target).tensor);
  }

  /// Whether the tiles fit beside those of the loop. A CTA that doesn't take all of the SM's
  /// registers anyway is better off leaving them to another.
  bool hasRoom() {
    int64_t need = peakRegisters(*loop.getBody(), role.getReplicaThreads());
    if (!tradesRegisters(target, role.getWarpgroups() + 1, need))
      return false;
    for (StagedStoreOp store : stores)
      need += layoutOf(store.getValue()).valueCount() / 2;
    return need + target.heuristics.scalarRegisters <=
           tileRegisters(target, role.getWarpgroups(), /*hasProducer=*/true);
  }

  /// The loop's trips, or −1 if it isn't reached. Null if that may differ from item to item.
  Value commonTrips() {
    IRMapping mapping;
    auto hoist = [&](Value value) {
      return recompute(value, items.getRegion(), rewriter, mapping);
    };
    Value first = hoist(loop.getLowerBound()), end = hoist(loop.getUpperBound());
    if (!first || !end)
      return nullptr;
    Value trips = scalars.max(scalars.sub(end, first), 0);
    auto guard = dyn_cast<scf::IfOp>(loop->getParentOp());
    if (!guard)
      return trips;
    Value isReached = hoist(guard.getCondition());
    return isReached ? scalars.select(isReached, trips, -1) : nullptr;
  }

  /// Computes the windows of the item before, under the first MMAs of this one.
  LogicalResult findPreviousWindows() {
    rewriter.setInsertionPoint(loop);
    previous.map(item(), scalars.max(scalars.sub(item(), items.getStep()), 0));
    return success(llvm::all_of(stores, [&](StagedStoreOp store) {
      return recompute(store.getWindow(), items.getRegion(), rewriter, previous);
    }));
  }

  void holdTiles() {
    rewriter.setInsertionPoint(items);
    Operation *end = items.getBody()->getTerminator();
    for (StagedStoreOp store : stores) {
      Type type = store.getValue().getType();
      Value zeros = arith::ConstantOp::create(rewriter, location, rewriter.getZeroAttr(type));
      items.getInitArgsMutable().append(zeros);
      held.push_back(items.getBody()->addArgument(type, location));
      end->insertOperands(end->getNumOperands(), store.getValue());
    }
  }

  /// The parts of all the stores are numbered in a row.
  void send(Value part) {
    for (auto [position, tile] : llvm::enumerate(held)) {
      StagedStoreOp store = stores[position];
      StorePartOp::create(rewriter, store.getLoc(), tile,
                          previous.lookupOrDefault(store.getWindow()), store.getStaging(), part,
                          store.getPieceBytes(), store.getAdd());
      part = scalars.sub(part, partsOf(store));
    }
  }

  void addResults() {
    rewriter.setInsertionPoint(items);
    auto carrying = WorkLoopOp::create(rewriter, items.getLoc(), items.getFirst(), items.getEnd(),
                                       items.getStep(), items.getInitArgs());
    carrying.getRegion().takeBody(items.getRegion());
    rewriter.replaceOp(items, carrying.getResults().take_front(items.getNumResults()));
  }

  WorkLoopOp items;
  scf::ForOp loop;
  ArrayRef<StagedStoreOp> stores;
  const Target &target;
  RoleOp role;
  Location location;
  int64_t parts;
  IRRewriter rewriter;
  ScalarBuilder scalars;
  IRMapping previous; ///< From this item's values to those of the one before.
  SmallVector<Value> held;
};

} // namespace

LogicalResult deferStores(tile::KernelOp kernel, const PassContext &context) {
  RoleOp role = consumerOf(kernel);
  // Consumers that alternate hide each other's stores already.
  if (context.hasSpilled || !gridOf(kernel).getPersistent() || role.getReplicas() > 1 ||
      contains<PingpongWaitOp>(role) || !roleOf(kernel, RoleKind::Producer))
    return success();
  for (WorkLoopOp items : collect<WorkLoopOp>(role)) {
    SmallVector<StagedStoreOp> stores = finalStoresOf(items);
    scf::ForOp loop = mainLoopOf(items, context.target);
    // With tickets, an item can't tell whether another follows.
    if (stores.empty() || !loop || items.getTicketed())
      continue;
    if (succeeded(StoreDeferrer(items, loop, stores, context.target).defer()))
      for (StagedStoreOp store : stores)
        remark(store.getLoc(), "bulk_stores.deferred",
               "{tensor} leaves under the next work item's MMAs", nameOf(store.getWindowOp()));
    eraseDeadOps(role);
  }
  return success();
}

} // namespace raddle
