// Stores and atomic adds through shared memory. Each warp sends its own part, a piece at a time.
#include "compiler/lowering/copy/memory_access.h"
#include "compiler/lowering/copy/thread_window.h"
#include "compiler/lowering/copy/tma_boxes.h"
#include "compiler/lowering/core/op_lowerings.h"

namespace raddle::lowering {
using namespace sched;
namespace {

/// Writes a warp's fragments of one piece to the shared memory `offset` bytes into `staging`.
void stagePiece(Lowering &lowering, const SharedLayout &piece, bool isTransposed, Int staging,
                int64_t offset, ArrayRef<Value> values) {
  Emitter &emit = lowering.emit;
  constexpr int64_t fragmentSide = 8, quad = 4;
  Int lane = lowering.role.lane;
  // A step along the row is an exclusive or, since the piece is aligned to the swizzle's period.
  auto addressOf = [&](Int inFirst, int64_t row, int64_t column) {
    Int first = lowering.sharedAddress(staging + swizzled(piece, inFirst));
    return (first ^ (column * piece.elementBytes)) + (offset + row * piece.swizzleBytes);
  };
  if (isTransposed) {
    Int row = (lane % fragmentSide + lane / WarpRows::rows * fragmentSide) * piece.swizzleBytes +
              lane / fragmentSide % 2 * SharedLayout::chunkBytes;
    for (int64_t first = 0; !values.empty(); first += WarpRows::rows) {
      storeMatrices(emit, addressOf(row, first, 0), emit.pack(values.take_front(2 * quad)), true);
      values = values.drop_front(2 * quad);
    }
    return;
  }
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
  // The swizzle gives each two rows the same banks for a fragment's 32 bytes. So odd rows start
  // with the other half of the piece.
  bool alternates = piece.elementBytes == 4 && piece.swizzleBytes == SharedLayout::widestSwizzle;
  Int half = lane / quad % 2 * alternates;
  pair = pair + half * (piece.swizzleBytes / 2);
  auto pick = [&](size_t index) {
    return emit.select(half == 0, values[index],
                       values[(index + values.size() / 2) % values.size()]);
  };
  for (int64_t fragment : llvm::seq(std::ssize(values) / 2))
    store(emit, Space::Shared,
          addressOf(pair, fragment % 2 * fragmentSide, fragment / 2 * fragmentSide),
          {pick(2 * fragment), pick(2 * fragment + 1)}, {});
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

/// Stores the piece at `staged`, whose first element is `step` from the warp's corner. Neighbouring
/// lanes take neighbouring elements, so that a row leaves in few requests however it is aligned.
void sendByThreads(Lowering &lowering, StagedStoreOp op, Int staged, Coordinate step) {
  Emitter &emit = lowering.emit;
  SharedLayout piece = pieceOf(op.getValue(), op.getPieceBytes());
  Type element = op.getWindowOp().getElementType();
  int64_t length = vectorLength(op.getWindowOp(), lowering.options.tensors, piece.runLength());
  int64_t lanesPerRow = std::min(warpSize, piece.slabWidth() / length);
  Int row = lowering.role.lane / lanesPerRow, column = lowering.role.lane % lanesPerRow * length;
  SmallVector<Int> warp = lowering.threadCoordinate(layoutOf(op.getValue()), warpSize);
  ThreadWindow place(lowering, op.getWindowOp(),
                     {warp[0] + row + step[0], warp[1] + column + step[1]});
  Int own = lowering.sharedAddress(
      staged + swizzled(piece, row * piece.swizzleBytes + column * piece.elementBytes));

  SmallVector<std::pair<Coordinate, SmallVector<Value>>> read;
  for (int64_t down = 0; down < WarpRows::rows; down += warpSize / lanesPerRow)
    for (int64_t along = 0; along < piece.slabWidth(); along += lanesPerRow * length) {
      int64_t inAtom = down % SharedLayout::rowsPerAtom;
      Int address =
          (own ^ piece.swizzle()(inAtom * piece.swizzleBytes + along * piece.elementBytes)) +
          (down - inAtom) * piece.swizzleBytes;
      read.emplace_back(Coordinate{down, along},
                        load(emit, Space::Shared, address, storedType(element), length, {}));
    }
  for (auto &[at, elements] : read)
    storeElements(emit, place.address(at), element, elements, place.contains(at));
}

/// A warp's pieces of a tile, and its share of the staging.
class Stager {
public:
  template <typename Op>
  Stager(Lowering &lowering, Op op)
      : lowering(lowering), emit(lowering.emit), tile(op.getValue()), layout(layoutOf(tile)),
        window(op.getWindow().template getDefiningOp<WindowOp>()), adds(op.getAdd()),
        piece(pieceOf(tile, op.getPieceBytes())), pieces(piecesOf(tile, piece)) {
    Value memory = op.getStaging();
    auto alloc = memory.getDefiningOp<AllocOp>();
    int64_t bytes =
        alloc ? alloc.getBytes() : cast<BufferType>(memory.getType()).getLayout().bytes();
    int64_t warpBytes = llvm::alignDown(bytes / (layout.threadCount() / warpSize), bufferAlignment);
    room = warpBytes / piece.bytes();
    staging = lowering.integer(memory) + lowering.role.warp * warpBytes;
  }

  void storeByThreads(StagedStoreOp op) {
    awaitTmaStores(lowering, 0);
    for (int64_t index : llvm::seq(pieces)) {
      stage(index, 0);
      syncWarp(emit);
      sendByThreads(lowering, op, staging, cornerOf(index));
      syncWarp(emit);
    }
    // TMA may be the next to write a slot that was lent.
    if (op.getDrain())
      fenceAsyncProxy(emit);
  }

  void storeByTma(bool drains) {
    // With too little room for all, one half of it is refilled while the other is on its way.
    int64_t batch = pieces <= room ? pieces : std::max<int64_t>(room / 2, 1);
    if (!drains)
      awaitTmaStores(lowering, 0);
    for (int64_t first = 0; first < pieces; first += batch)
      sendBatch(first, batch);
    if (drains)
      awaitTmaStores(lowering, 0);
  }

  void storePart(Int part) {
    int64_t batch = piecesInPart(piece), parts = llvm::divideCeilSigned(pieces, batch);
    // Most iterations have no part to send, and take one branch.
    emit.when(emit.both(part >= 0, part < parts), [&] {
      for (int64_t each : llvm::seq(parts))
        emit.when(part == each, [&] {
          if (each == 0)
            awaitTmaStores(lowering, 0);
          sendBatch(each * batch, batch);
        });
    });
  }

private:
  int64_t pieceValues() const { return layout.valueCount() / pieces; }
  Coordinate cornerOf(int64_t index) const { return layout.valueCoordinate(index * pieceValues()); }

  void stage(int64_t index, int64_t offset) {
    Registers values = lowering.get(tile);
    stagePiece(lowering, piece, isTransposedFragments(tile), staging, offset,
               ArrayRef(values).slice(index * pieceValues(), pieceValues()));
  }

  void sendBatch(int64_t first, int64_t batch) {
    int64_t batches = room / batch;
    auto offsetOf = [&](int64_t index) { return index % (batch * batches) * piece.bytes(); };
    if (first >= batch * batches)
      awaitTmaStores(lowering, batches - 1);
    // Pieces side by side are cut alike by a view's edge.
    std::map<int64_t, SmallVector<int64_t>> byRow;
    for (int64_t index : llvm::seq(first, std::min(first + batch, pieces))) {
      stage(index, offsetOf(index));
      byRow[cornerOf(index)[0]].push_back(index);
    }
    fenceAsyncProxy(emit);
    syncWarp(emit);

    SmallVector<Int> warp = lowering.threadCoordinate(layout, warpSize);
    Boxes boxes(lowering, window, piece, Boxes::Direction::Store);
    emit.when(electLane(emit), [&] {
      for (const auto &[row, beside] : byRow) {
        Int top = warp[0] + row;
        boxes.cover(top, piece.shape[0], [&](const Boxes::Rows &rows) {
          for (int64_t index : beside) {
            Int offset = staging + offsetOf(index) + (rows.first - top) * piece.swizzleBytes;
            send(emit, rows.map, lowering.sharedPointer(offset),
                 boxes.coordinates(rows, warp[1] + cornerOf(index)[1]), adds);
          }
        });
      }
      emit.make<NVVM::CpAsyncBulkCommitGroupOp>();
    });
  }

  Lowering &lowering;
  Emitter &emit;
  Value tile;
  const RegisterLayout &layout;
  WindowOp window;
  bool adds;
  SharedLayout piece;
  int64_t pieces, room = 0; ///< The tile's, and how many the staging holds.
  Int staging;
};

} // namespace

void awaitTmaStores(Lowering &lowering, int64_t pending) {
  Emitter &emit = lowering.emit;
  // Lanes that started no store have none to wait for.
  emit.make<NVVM::CpAsyncBulkWaitGroupOp>(pending, emit.getUnitAttr());
  syncWarp(emit);
}

void lower(Lowering &lowering, StagedStoreOp op) {
  if (!op.getTma())
    return Stager(lowering, op).storeByThreads(op);
  auto store = [&] { Stager(lowering, op).storeByTma(op.getDrain()); };
  if (op.getDeferred())
    lowering.emit.when(lowering.scalar(op.getDeferred()), [] {}, store);
  else
    store();
}

void lower(Lowering &lowering, StorePartOp op) {
  Stager(lowering, op).storePart(lowering.integer(op.getPart()));
}

} // namespace raddle::lowering
