#include "compiler/gradient/versions.h"

#include "compiler/analysis/queries.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/footprint.h"
#include "compiler/gradient/tensors.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// Whether `write` puts back just the elements that `read` took, once for each.
bool updatesInPlace(Operation *write, Operation *read) {
  return write->getBlock() == read->getBlock() && Address::of(write).isLike(Address::of(read)) &&
         areDisjoint(write, /*withinItem=*/true);
}

/// Whether the work item may write what `read` takes, on either side of it.
struct OwnStores {
  bool mayPrecede = false, mayFollow = false;

  explicit OwnStores(Operation *read) {
    Operation *repeated = read;
    while (auto loop = repeated->getParentOfType<scf::ForOp>())
      repeated = loop;
    bool isPast = false;
    blockOf(read).walk([&](Operation *op) {
      if (isWrite(op) && tile::tensorAccessedBy(op) == tile::tensorAccessedBy(read)) {
        bool recurs = repeated->isAncestor(op);
        mayPrecede |= !isPast || (recurs && !updatesInPlace(op, read));
        mayFollow |= isPast || recurs;
      }
      isPast |= op == read;
    });
  }
};

SmallVector<Value> valuesOf(ArrayRef<Index> indices, const IRMapping &mapping = {}) {
  return llvm::map_to_vector(
      indices, [&](const Index &each) { return mapping.lookupOrDefault(each.value); });
}

} // namespace

Versions::Versions(tile::KernelOp kernel)
    : kernel(kernel), blocks(kernel.getOps<tile::ParallelOp>()),
      reads(llvm::filter_to_vector(collect<Operation *>(kernel), isRead)) {}

Value Versions::replay(TileBuilder &builder, Operation *read, const IRMapping &primal) {
  OwnStores own(read);
  auto fromSnapshot = [&] {
    Address address = Address::of(read).mapped(primal);
    Value snapshot =
        snapshotOf(address.tensor, blockOf(read), /*isAfter=*/own.mayPrecede && !own.mayFollow);
    return address.in(snapshot).load(builder);
  };
  if (!own.mayPrecede || !own.mayFollow)
    return fromSnapshot();
  Value taped = tapeOf(read).load(builder, valuesOf(indicesAround(read), primal));
  if (isFloat(taped))
    return taped;
  // A tape forgets which indices were outside. Any load from the same place knows.
  Value isSet = builder.cast(fromSnapshot(), builder.getI1Type());
  Value wide = builder.cast(taped, builder.getI64Type());
  return builder.cast(arith::SelectOp::create(builder, isSet, wide, wide),
                      getElementTypeOrSelf(taped));
}

Value Versions::snapshotOf(Value tensor, tile::ParallelOp reader, bool isAfter) {
  auto writes = [&](tile::ParallelOp block) { return tile::writes(block, tensor); };
  const auto *own = llvm::find(blocks, reader) + (isAfter ? 1 : 0);
  // The caller may write an `inout` again before the gradient is taken.
  if (accessOf(tensor) != tile::Access::InOut && std::none_of(own, std::cend(blocks), writes))
    return tensor;
  int64_t version = std::count_if(std::cbegin(blocks), own, writes);
  Value &snapshot = snapshots[{tensor, version}];
  if (!snapshot) {
    snapshot = addTensorLike(
        tensor, "old" + (version > 0 ? Twine(version) : Twine()) + "_" + nameOf(tensor),
        tile::Access::Scratch);
    TileBuilder builder = TileBuilder::before(reader);
    if (isAfter)
      builder.setInsertionPointAfter(reader);
    copy(builder, tensor, snapshot);
  }
  return snapshot;
}

const Tape &Versions::tapeOf(Operation *read) {
  if (!tapes.contains(read)) {
    SmallVector<Value> limits = llvm::map_to_vector(indicesAround(read), hostLimitOf);
    bool isLimited =
        !llvm::is_contained(limits, Value()) && !read->getParentOfType<tile::CustomGradientOp>();
    if (!isLimited)
      llvm::fill(limits, hostBuilder(kernel).scalars().get(0));
    tapes.insert({read, Tape(kernel, "read" + Twine(llvm::find(reads, read) - reads.begin()),
                             read->getResult(0).getType(), limits, read->getLoc())});
    if (!isLimited)
      unlimited.push_back(tapes.back().second.tensor());
  }
  return tapes.find(read)->second;
}

void Versions::record() {
  for (auto &[read, tape] : llvm::drop_begin(tapes, std::exchange(recorded, tapes.size()))) {
    TileBuilder builder = TileBuilder::after(read->getResult(0));
    if (!llvm::is_contained(unlimited, tape.tensor()))
      tape.store(builder, valuesOf(indicesAround(read)), read->getResult(0));
  }
}

void Versions::verify() const {
  for (Value tape : unlimited)
    if (!accessesOf(tape, kernel, isRead).empty())
      frontend::fail(
          tape.getLoc(),
          "the gradient needs what is read here each time, since the work item also "
          "writes that tensor; the sizes must limit the ranges and loops around it, as in "
          "min(length, N)");
}

} // namespace raddle::gradient
