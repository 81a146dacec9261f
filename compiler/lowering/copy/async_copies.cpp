// Copies by cp.async. Neighbouring lanes take neighbouring pieces of a slab's row, and each step of
// a warp takes the next few rows. Whatever is outside the window is filled with zeros.

#include "compiler/analysis/access.h"
#include "compiler/lowering/copy/thread_window.h"
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::lowering {

using namespace sched;

namespace {

class AsyncCopier {
public:
  AsyncCopier(Lowering &lowering, CopyOp copy, Int buffer)
      : lowering(lowering), emit(lowering.emit), copy(copy), window(copy.getWindowOp()),
        layout(copy.getBufferType().getLayout()), inner(layout.contiguousAxis),
        bytes(asyncBytes(copy, lowering.options.tensors)),
        rowsPerStep(warpSize * bytes / layout.swizzleBytes),
        rows(isPartOf(window, copy.getBufferType()) ? window.getShape()[0]
                                                    : layout.shape[1 - inner]),
        buffer(buffer + static_cast<int64_t>(copy.getRow()) * layout.swizzleBytes) {
    int64_t lanesPerRow = layout.swizzleBytes / bytes;
    laneRow = lowering.role.lane / lanesPerRow;
    column = lowering.role.lane % lanesPerRow * (bytes / layout.elementBytes);
  }

  /// The warps take whole atoms of rows in turn.
  void copyInOrder() {
    int64_t turn = std::max(rowsPerStep, SharedLayout::rowsPerAtom);
    emit.forEach(
        lowering.role.warp * turn, emit.i32(rows), emit.i32(warpsAt(copy) * turn), [&](Int first) {
          emit.keepRolled();
          ThreadWindow place(lowering, window, coordinateOf(first + laneRow, column));
          Value exists = rows % turn == 0 ? Value() : first + laneRow < rows;
          for (Coordinate step(2, 0); step[1 - inner] < turn; step[1 - inner] += rowsPerStep)
            copyRows(first, step[1 - inner],
                     {place.address(step), place.containsAcross(inner, step), exists}, place);
        });
  }

  /// The lanes of a step take as many slabs of the one row as they would take rows of a slab.
  void copyRow() {
    int64_t stride = warpsAt(copy) * rowsPerStep;
    Int slab = lowering.role.warp * rowsPerStep + laneRow;
    ThreadWindow place(lowering, window, slab * layout.slabWidth() + column);
    Int target =
        lowering.sharedAddress(buffer + slab * layout.slabBytes() + column * layout.elementBytes);
    for (int64_t first = 0; first < layout.slabCount(); first += stride) {
      int64_t step = first * layout.slabWidth();
      start(target + first * layout.slabBytes(), place.address(step),
            sizeOf(place.contains(step), place, 0, step),
            first + stride > layout.slabCount() ? slab < layout.slabCount() - first : Value());
    }
  }

  /// Each lane finds the address of one row, and hands it to the lanes that copy that row.
  void copyPicked() {
    const RegisterLayout &picks = layoutOf(copy.getPicks().front());
    Registers exists = lowering.inside(tileOf(copy.getPicks().front()));
    int64_t lanes = picks.shape()[0] / picks.valueCount() / warpsAt(copy);
    int64_t values = llvm::divideCeilSigned(rows, lanes * warpsAt(copy));
    for (int64_t value : llvm::seq(values)) {
      // The buffer's padding may have rows beyond those of the picks.
      int64_t held = std::min(value, picks.valueCount() - 1);
      SmallVector<ThreadWindow::Pick> indices;
      for (auto [axis, pick] : llvm::zip(copy.getPickedAxes(), copy.getPicks()))
        indices.push_back({axis, emit.wrap(lowering.get(pick)[held])});
      ThreadWindow own(lowering, window, coordinateOf(emit.i32(0), emit.i32(0)), indices);
      Value address = emit.select(emit.both(exists[held], own.containsAcross(inner, {0, 0})),
                                  own.address({0, 0}), emit.i64(0));
      SmallVector<Value> halves =
          emit.unpack(held == value ? address : emit.i64(0), emit.getI32Type());

      ThreadWindow place(lowering, window, coordinateOf(emit.i32(0), column), indices);
      Int first = (lowering.role.warp + value * warpsAt(copy)) * lanes;
      for (int64_t row = 0; row < lanes; row += rowsPerStep) {
        auto fromOwner = [&](Value half) {
          return emit.shuffle(NVVM::ShflKind::idx, half, laneRow + row);
        };
        Int start =
            emit.wrap(emit.ptx("mov.b64 $0, {$1, $2};", emit.getI64Type(),
                               {fromOwner(halves[0]), fromOwner(halves[1])}, Effects::None)[0]);
        Value isOwn = emit.both(
            (value + 1) * lanes * warpsAt(copy) > rows ? first + laneRow + row < rows : Value(),
            rowsPerStep > lanes ? laneRow < lanes : Value());
        copyRows(first, row, {start + column * layout.elementBytes, start > 0, isOwn}, place);
      }
    }
  }

private:
  /// This lane's part of one step.
  struct Row {
    Int source;
    Value isInside; ///< The window; otherwise it is filled with zeros.
    Value exists;   ///< In the buffer, and for this lane to fill; null for true.
  };

  SmallVector<Int> coordinateOf(Int row, Int along) const {
    return inner == 1 ? SmallVector{row, along} : SmallVector{along, row};
  }

  /// Copies this lane's piece of row `first + row + laneRow`, in every slab. `first` starts an
  /// atom.
  void copyRows(Int first, int64_t row, Row from, ThreadWindow &place) {
    int64_t inAtom = row % SharedLayout::rowsPerAtom * layout.swizzleBytes;
    Int own = swizzled(layout, laneRow * layout.swizzleBytes + column * layout.elementBytes);
    // The swizzle is linear, so a step within an atom is an exclusive or, which needs no register.
    Int target = (lowering.sharedAddress(buffer + first * layout.swizzleBytes + own) ^
                  layout.swizzle()(inAtom)) +
                 (row * layout.swizzleBytes - inAtom);
    for (int64_t slab : llvm::seq(layout.slabCount())) {
      int64_t step = slab * layout.slabWidth();
      Value inside = emit.both(from.isInside, place.containsAlong(inner, step));
      start(target + slab * layout.slabBytes(), from.source + slab * layout.swizzleBytes,
            sizeOf(inside, place, inner, step), from.exists);
    }
  }

  /// For `start`, of the piece that lies `step` along the rows, which run along `axis`.
  Value sizeOf(Value inside, const ThreadWindow &place, int axis, int64_t step) {
    int64_t elements = bytes / layout.elementBytes;
    if (vectorLength(window, lowering.options.tensors, elements) == elements)
      return inside;
    return emit.select(inside,
                       min((place.remaining(axis) - step) * layout.elementBytes, emit.i32(bytes)),
                       emit.i32(0));
  }

  /// `size` counts the bytes to read, or says whether to read all or none.
  void start(Int target, Int source, Value size, Value predicate) {
    SmallVector<Value> operands{target, source, size};
    if (size.getType().isInteger(1))
      operands.back() = emit.make<LLVM::XOrOp>(size, emit.constant(emit.getBoolAttr(true)));
    if (predicate)
      operands.push_back(predicate);
    // Only whole chunks can go past L1.
    emit.ptx(llvm::formatv("{0}cp.async.{1}.shared.global [$0], [$1], {2}, $2;",
                           predicate ? "@$3 " : "", bytes == SharedLayout::chunkBytes ? "cg" : "ca",
                           bytes)
                 .str(),
             {}, operands);
  }

  Lowering &lowering;
  Emitter &emit;
  CopyOp copy;
  WindowOp window;
  SharedLayout layout;
  int inner;
  int64_t bytes, rowsPerStep, rows;
  Int buffer, laneRow, column;
};

} // namespace

void copyAsynchronously(Lowering &lowering, CopyOp copy, Int offset) {
  AsyncCopier copier(lowering, copy, offset);
  if (copy.isIndexed())
    copier.copyPicked();
  else if (isRowCopy(copy))
    copier.copyRow();
  else
    copier.copyInOrder();
}

} // namespace raddle::lowering
