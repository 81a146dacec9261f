// Stores and atomic adds by TMA. Each warp sends its own rows.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/copy/tma_boxes.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Writes a warp's fragments of one piece to the shared memory `offset` bytes into `staging`.
void stagePiece(Lowering &lowering, const SharedLayout &piece, Int staging, int64_t offset,
                ArrayRef<Value> values) {
  Emitter &emit = lowering.emit;
  constexpr int64_t fragmentSide = 8, quad = 4;
  Int lane = lowering.role.lane;
  // A step along the row is an exclusive or, since the piece is aligned to the swizzle's period.
  auto addressOf = [&](Int inFirst, int64_t row, int64_t column) {
    Int first = lowering.sharedAddress(staging + swizzled(piece, inFirst));
    return (first ^ (column * piece.elementBytes)) + (offset + row * piece.swizzleBytes);
  };
  if (piece.elementBytes == 2) {
    Int row = lane % WarpRows::rows * piece.swizzleBytes +
              lane / WarpRows::rows * SharedLayout::chunkBytes;
    for (int64_t column = 0; !values.empty(); column += 2 * fragmentSide) {
      storeMatrices(emit, addressOf(row, 0, column), emit.pack(values.take_front(2 * quad)));
      values = values.drop_front(2 * quad);
    }
    return;
  }
  Int pair = lane / quad * piece.swizzleBytes + lane % quad * (2 * piece.elementBytes);
  for (int64_t fragment : llvm::seq(std::ssize(values) / 2))
    store(emit, Space::Shared,
          addressOf(pair, fragment % 2 * fragmentSide, fragment / 2 * fragmentSide),
          values.slice(2 * fragment, 2), {});
}

void send(Emitter &emit, Value map, Value source, ArrayRef<Value> coordinates, bool adds) {
  // A negative coordinate is outside, and a store must not be given it.
  Value signs = coordinates.front();
  for (Value coordinate : coordinates.drop_front())
    signs = emit.make<LLVM::OrOp>(signs, coordinate);
  emit.when(emit.wrap(signs) >= 0, [&] {
    if (adds)
      emit.make<NVVM::CpAsyncBulkTensorReduceOp>(map, source, NVVM::TMAReduxKind::ADD,
                                                 NVVM::TMAStoreMode::TILE, coordinates, Value());
    else
      emit.make<NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp>(map, source, coordinates, Value(),
                                                            NVVM::TMAStoreMode::TILE, Value());
  });
}

} // namespace

void awaitTmaStores(Lowering &lowering, int64_t pending) {
  Emitter &emit = lowering.emit;
  // Lanes that started no store have none to wait for.
  emit.make<NVVM::CpAsyncBulkWaitGroupOp>(pending, emit.getUnitAttr());
  syncWarp(emit);
}

void lower(Lowering &lowering, TmaStoreOp op) {
  Emitter &emit = lowering.emit;
  const RegisterLayout &layout = layoutOf(op.getValue());
  SharedLayout piece = pieceOf(op);
  int64_t pieceValues = WarpRows::rows * piece.slabWidth() / warpSize;
  int64_t pieces = layout.valueCount() / pieceValues;

  auto alloc = op.getStaging().getDefiningOp<AllocOp>();
  int64_t bytes =
      alloc ? alloc.getBytes() : cast<BufferType>(op.getStaging().getType()).getLayout().bytes();
  int64_t warpBytes = llvm::alignDown(bytes / (layout.threadCount() / warpSize), bufferAlignment);
  Int staging = lowering.integer(op.getStaging()) + lowering.role.warp * warpBytes;
  // With too little room for all, one half of it is refilled while the other is on its way.
  int64_t room = warpBytes / piece.bytes();
  int64_t batch = pieces <= room ? pieces : std::max<int64_t>(room / 2, 1), batches = room / batch;
  auto pieceOffset = [&](int64_t index) { return index % (batch * batches) * piece.bytes(); };

  SmallVector<Int> warp = lowering.threadCoordinate(layout, warpSize);
  Boxes boxes(lowering, op.getWindowOp(), piece, Boxes::Direction::Store);
  auto sendPiece = [&](int64_t index) {
    Coordinate step = layout.valueCoordinate(index * pieceValues);
    Int top = warp[0] + step[0];
    boxes.cover(top, WarpRows::rows, [&](const Boxes::Rows &rows) {
      Int offset = staging + pieceOffset(index) + (rows.first - top) * piece.swizzleBytes;
      send(emit, rows.map, lowering.sharedPointer(offset),
           boxes.coordinates(rows, warp[1] + step[1]), op.getAdd());
    });
  };

  Registers values = lowering.get(op.getValue());
  for (int64_t first = 0; first < pieces; first += batch) {
    auto inBatch = llvm::seq(first, std::min(first + batch, pieces));
    if (first == 0 ? !op.getDrain() : first >= batch * batches)
      awaitTmaStores(lowering, first == 0 ? 0 : batches - 1);
    for (int64_t index : inBatch)
      stagePiece(lowering, piece, staging, pieceOffset(index),
                 ArrayRef(values).slice(index * pieceValues, pieceValues));
    fenceAsyncProxy(emit);
    syncWarp(emit);
    emit.when(electLane(emit), [&] {
      llvm::for_each(inBatch, sendPiece);
      emit.make<NVVM::CpAsyncBulkCommitGroupOp>();
    });
  }
  if (op.getDrain())
    awaitTmaStores(lowering, 0);
}

} // namespace raddle::lowering
