#include "compiler/passes/mma/seesaw_parts.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"

using namespace mlir;

namespace raddle {

using namespace sched;

namespace {

/// The body's MMAs, and the results of its ops that follow from them.
DenseSet<Value> followersOfProducts(Block &body) {
  DenseSet<Value> followers;
  auto follows = [&](Value operand) { return followers.contains(operand); };
  for (Operation &op : body)
    if (isa<MmaOp>(op) || llvm::any_of(op.getOperands(), follows))
      followers.insert_range(op.getResults());
  return followers;
}

} // namespace

SeesawParts::SeesawParts(scf::ForOp loop, SmemStoreOp store) : loop(loop), store(store) {
  Block &body = *loop.getBody();
  afterProduct = followersOfProducts(body);
  addToFront(store);
  // What reads a whole tile of the front joins it, until only columns are left.
  auto isWholeTile = [&](Value value) {
    return front.contains(value.getDefiningOp()) && !isColumn(value) && followsProduct(value);
  };
  for (Operation &op : body.without_terminator())
    if (!isa<ReleaseOp>(op) && llvm::any_of(op.getOperands(), isWholeTile))
      addToFront(&op);

  auto isInBack = [&](Operation *user) { return !front.contains(user) && !isa<ReleaseOp>(user); };
  for (Operation &op : body)
    for (Value result : op.getResults())
      if (front.contains(&op) && followsProduct(result) &&
          llvm::any_of(result.getUsers(), isInBack))
        published.push_back(result);
}

void SeesawParts::addToFront(Operation *op) {
  if (!front.insert(op).second)
    return;
  for (Value operand : op->getOperands())
    if (isInRegisters(operand) && isMadeInLoop(operand))
      addToFront(operand.getDefiningOp());
}

SmallVector<Value> SeesawParts::productsOfOperand() {
  SmallVector<Value> products;
  for (MmaOp mma : loop.getOps<MmaOp>())
    if (mma.getLhs() == store.getBuffer())
      products.push_back(mma);
  return products;
}

bool SeesawParts::needs(Value value) const {
  return llvm::any_of(value.getUsers(), [&](Operation *user) { return front.contains(user); });
}

bool SeesawParts::isColumn(Value value) {
  return isa<RankedTensorType>(value.getType()) && getElementTypeOrSelf(value).isF32() &&
         tileOf(value).getShape() == ArrayRef<int64_t>{rows(), 1};
}

/// Whether a warpgroup can compute `value` by itself, before the back's product is done.
bool SeesawParts::followsFromColumns(Value value) {
  if (isInRegisters(value) && tileOf(value).getShape().back() != 1)
    return false;
  if (!isMadeInLoop(value) || llvm::is_contained(published, value))
    return true;
  Operation *op = value.getDefiningOp();
  return isPure(op) && llvm::all_of(op->getOperands(),
                                    [&](Value operand) { return followsFromColumns(operand); });
}

/// Why `op` can't run before the back of the iteration before it; empty if it can.
StringRef SeesawParts::obstacleIn(Operation &op) {
  auto isCarriedScalar = [&](Value operand) {
    return llvm::is_contained(loop.getRegionIterArgs(), operand) && !isInRegisters(operand);
  };
  if (op.getNumRegions() > 0)
    return "the loop holds a branch or another loop";
  if (writesGlobalMemory(&op))
    return "the loop stores";
  if (isa<tile::ExtractOp, tile::ShuffleOp>(op))
    return "the loop sorts, scans, or takes a scalar from a tile";
  return llvm::any_of(op.getOperands(), isCarriedScalar) ? "the loop carries a scalar" : "";
}

StringRef SeesawParts::obstacle() {
  for (Operation &op : loop.getBody()->without_terminator())
    if (StringRef reason = obstacleIn(op); !reason.empty())
      return reason;
  if (llvm::none_of(front, llvm::IsaPred<MmaOp>) ||
      !llvm::all_of(published, [&](Value value) { return isColumn(value); }))
    return "more than a tile and some columns would pass between the warpgroups";
  if (llvm::any_of(loop.getOps<GlobalAccess>(), needsOrdering))
    return "the loop loads what the work item writes";
  if (llvm::any_of(productsOfOperand(),
                   [&](Value product) { return front.contains(product.getDefiningOp()); }))
    return "the left operand depends on the sum";
  for (auto [variable, next] : llvm::zip(loop.getRegionIterArgs(), loop.getYieldedValues()))
    if (needs(variable) && !(isColumn(variable) && followsFromColumns(next)))
      return "the left operand needs a variable that isn't a column made by arithmetic on columns";
  return "";
}

} // namespace raddle
