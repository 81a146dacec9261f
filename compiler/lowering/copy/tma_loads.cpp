// Loads by TMA.
#include "compiler/lowering/copy/tma_boxes.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

constexpr unsigned clusterSpace = 7;

/// The tallest box of whole atoms that divides `rows`.
int64_t boxRows(int64_t rows, const Target &target) {
  int64_t height = std::min(rows, target.tma.boxExtent);
  while (rows % height != 0)
    height -= SharedLayout::rowsPerAtom;
  return height;
}

/// Unrolled, the addresses of many slabs fill the loader's few registers. That pays only where
/// `isUrgent`: for whole boxes, which the consumers wait on in every iteration. A null `count`
/// means all of them.
void forEachSlab(Emitter &emit, const SharedLayout &layout, bool isUrgent, Int count,
                 function_ref<void(Int)> body) {
  constexpr int64_t fewSlabs = 4;
  if (layout.slabCount() > fewSlabs && !isUrgent)
    return emit.forEach(emit.i32(0), count.value ? count : emit.i32(layout.slabCount()),
                        emit.i32(1), [&](Int slab) {
                          emit.keepRolled();
                          body(slab);
                        });
  for (int64_t slab : llvm::seq(layout.slabCount()))
    emit.when(count.value ? count > slab : Value(), [&] { body(emit.i32(slab)); });
}

Value cachePolicy(Emitter &emit, const std::string &priority) {
  return emit.ptx("createpolicy.fractional.L2::" + priority + ".b64 $0;", emit.getI64Type(), {},
                  Effects::None)[0];
}

/// How many positions along that axis of the window's tile lie before its tensor's end.
Int countInside(Lowering &lowering, WindowOp window, int tileAxis) {
  int64_t axis = window.getAxes()[tileAxis];
  Int start = lowering.integer(window.getOffsets()[axis]);
  Int extent = lowering.parameters.extent(window.getArgument(), axis);
  Int left = lowering.ranges.within(window.getOffsets()[axis], 0, INT32_MAX)
                 ? extent - start.i32()
                 : extent.i64() - clamp(start.i64(), INT32_MIN, INT32_MAX);
  return clamp(left, 0, window.getSpan(axis)).i32();
}

Int rowsInside(Lowering &lowering, CopyOp op) {
  return countInside(lowering, op.getWindowOp(), op.getBufferType().getLayout().outerAxis());
}

Int slabsInside(Lowering &lowering, CopyOp op) {
  SharedLayout layout = op.getBufferType().getLayout();
  Int columns = countInside(lowering, op.getWindowOp(), layout.contiguousAxis);
  return (columns + (layout.slabWidth() - 1)) / layout.slabWidth();
}

} // namespace

Int bytesByTma(Lowering &lowering, CopyOp op) {
  SharedLayout layout = op.getBufferType().getLayout();
  Int rows = skipsOutsideRows(op)
                 ? rowsInside(lowering, op)
                 : lowering.emit.i32(copiedRows(op.getWindowOp(), op.getBufferType()));
  Int slabs =
      skipsOutsideSlabs(op) ? slabsInside(lowering, op) : lowering.emit.i32(layout.slabCount());
  return rows * slabs * layout.swizzleBytes;
}

void copyByTma(Lowering &lowering, CopyOp op, Int offset, Int barrier) {
  Emitter &emit = lowering.emit;
  WindowOp window = op.getWindowOp();
  BufferType buffer = op.getBufferType();
  SharedLayout layout = buffer.getLayout();
  int64_t rows = copiedRows(window, buffer), parts = op.getMulticast() ? lowering.clusterSize : 1;
  int64_t height = boxRows(rows / parts, lowering.target);
  Boxes boxes(lowering, window, layout, Boxes::Direction::Load);

  Int slabs = skipsOutsideSlabs(op) ? slabsInside(lowering, op) : Int();
  Value signal = lowering.sharedPointer(barrier);
  Value policy = op.getOnce()
                     ? emit.select(lowering.scalar(op.getOnce()), cachePolicy(emit, "evict_first"),
                                   cachePolicy(emit, "evict_normal"))
                     : Value();
  NVVM::CTAGroupKindAttr group;
  if (lowering.isPaired && op.getChannelOp().getReader() == RoleKind::Issuer) {
    signal = sharedPointerTo(emit, lowering.clusterAddress(barrier, emit.i32(0)));
    group = emit.getAttr<NVVM::CTAGroupKindAttr>(NVVM::CTAGroupKind::CTA_2);
  }
  auto copyRows = [&](Int first, int64_t count, Value recipients) {
    auto start = [&](const Boxes::Rows &box) {
      forEachSlab(emit, layout, /*isUrgent=*/box.height == height, slabs, [&](Int slab) {
        Int target =
            offset + (box.first + op.getRow()) * layout.swizzleBytes + slab * layout.slabBytes();
        // A CTA's own address in shared memory also names it in its cluster.
        Value pointer =
            emit.make<LLVM::IntToPtrOp>(emit.getType<LLVM::LLVMPointerType>(clusterSpace),
                                        lowering.sharedAddress(target).value);
        emit.make<NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp>(
            pointer, box.map, boxes.coordinates(box, slab * layout.slabWidth()), signal,
            ValueRange(), recipients, policy, NVVM::TMALoadMode::TILE, false, group, Value());
      });
    };
    for (int64_t step = 0; step < count; step += height) {
      if (!skipsOutsideRows(op)) {
        boxes.cover(first + step, height, start);
        continue;
      }
      Int left = rowsInside(lowering, op) - (first + step);
      Boxes::Rows box = boxes.whole(first + step, height);
      box.map = emit.select(left >= height, box.map, boxes.remainder(first + step, height).map);
      emit.when(left > 0, [&] { start(box); });
    }
  };
  auto alone = [&] { copyRows(emit.i32(0), rows, {}); };
  auto together = [&] {
    Int rank = emit.wrap(emit.make<NVVM::ClusterId>(emit.getI32Type()));
    copyRows(rank * (rows / parts), rows / parts,
             emit.constant(emit.getI16IntegerAttr((1 << parts) - 1)));
  };
  if (op.getMulticast())
    emit.when(lowering.scalar(op.getChannelOp().getMulticast()), together, alone);
  else
    alone();
}

void prefetchByTma(Lowering &lowering, PrefetchOp op) {
  Emitter &emit = lowering.emit;
  WindowOp window = op.getWindowOp();
  BufferType buffer = op.getBufferType();
  SharedLayout layout = buffer.getLayout();
  int64_t rows = copiedRows(window, buffer);
  Boxes boxes(lowering, window, layout, Boxes::Direction::Load);
  Value policy = op.getOnce() ? cachePolicy(emit, "evict_first") : Value();
  auto prefetchRows = [&](Int first, int64_t count) {
    int64_t height = boxRows(count, lowering.target);
    for (int64_t row = 0; row < count; row += height) {
      Boxes::Rows box = boxes.whole(first + row, height);
      forEachSlab(emit, layout, /*isUrgent=*/false, Int(), [&](Int slab) {
        emit.make<NVVM::CpAsyncBulkTensorPrefetchOp>(
            box.map, boxes.coordinates(box, slab * layout.slabWidth()), ValueRange(),
            NVVM::TMALoadMode::TILE, policy);
      });
    }
  };
  auto alone = [&] { prefetchRows(emit.i32(0), rows); };
  // Each CTA prefetches the part that it will load for all.
  auto together = [&] {
    int64_t part = rows / lowering.clusterSize;
    prefetchRows(emit.wrap(emit.make<NVVM::ClusterId>(emit.getI32Type())) * part, part);
  };
  auto isMulticastHere = [&](Operation *user) {
    auto copy = dyn_cast<CopyOp>(user);
    return copy && copy.getIndex() == op.getIndex() && copy.getMulticast();
  };
  if (llvm::any_of(op.getChannel().getUsers(), isMulticastHere))
    emit.when(lowering.scalar(op.getChannelOp().getMulticast()), together, alone);
  else
    alone();
}

} // namespace raddle::lowering
