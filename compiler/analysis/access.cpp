#include "compiler/analysis/access.h"

#include "compiler/analysis/linear_form.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;

namespace raddle {
using namespace sched;

std::optional<int> contiguousAxis(WindowOp window, TensorClasses tensors) {
  const int64_t *found = llvm::find(window.getAxes(), tensors[window.getArgument()].unitAxis);
  if (found == window.getAxes().end())
    return std::nullopt;
  return static_cast<int>(found - window.getAxes().begin());
}

int64_t vectorLength(WindowOp window, TensorClasses tensors, int64_t limit) {
  runtime::TensorClass tensor = tensors[window.getArgument()];
  SmallVector<Value, 3> edges{window.getOffsets()[tensor.unitAxis]};
  for (auto [axis, lower, upper] :
       llvm::zip(window.getBoundedAxes(), window.getLower(), window.getUpper()))
    if (axis == tensor.unitAxis)
      edges.append({lower, upper});
  // A packed tensor's rows are whole bytes, however it is aligned.
  int64_t length = std::max(wholeVectorBytes(tensor) / bytesOf(window.getElementType()),
                            elementsPerByte(window));
  while (limit % length != 0 || window.getSpan(tensor.unitAxis) % length != 0 ||
         !llvm::all_of(edges, [&](Value edge) { return isMultipleOf(edge, length, tensors); }))
    length /= 2;
  return length;
}

bool takesWholeVectors(WindowOp window, TensorClasses tensors) {
  runtime::Alignment alignment = tensors[window.getArgument()].alignment;
  return alignment == runtime::Alignment::Vectors ||
         (alignment == runtime::Alignment::Rows &&
          window->getParentOfType<tile::KernelOp>().isScratch(window.getArgument()));
}

int64_t storedVectorLength(WindowOp window, TensorClasses tensors, int64_t limit) {
  std::vector<runtime::TensorClass> padded = tensors;
  if (takesWholeVectors(window, tensors))
    padded[window.getArgument()].alignment = runtime::Alignment::Vectors;
  return vectorLength(window, padded, limit);
}

bool isTransposedFragments(Value tile) {
  return tileOf(tile).getRank() == 2 && warpRowsOf(layoutOf(tile).withAxes({1, 0}));
}

int64_t wholeVectorBytes(runtime::TensorClass tensor) {
  return tensor.alignment == runtime::Alignment::Vectors ? SharedLayout::chunkBytes
                                                         : tensor.wordBytes;
}

int64_t asyncBytes(WindowOp window, int axis, TensorClasses tensors) {
  constexpr int64_t narrowest = 4;
  runtime::TensorClass tensor = tensors[window.getArgument()];
  if (contiguousAxis(window, tensors) != axis || elementsPerByte(window) > 1)
    return 0;
  // A copy can stop short of its size, but not start late.
  SmallVector<Value, 2> starts{window.getOffsets()[tensor.unitAxis]};
  for (auto [bounded, lower] : llvm::zip(window.getBoundedAxes(), window.getLower()))
    if (bounded == tensor.unitAxis)
      starts.push_back(lower);
  int64_t element = bytesOf(window.getElementType());
  int64_t bytes = tensor.alignment == runtime::Alignment::Element
                      ? std::max<int64_t>(tensor.wordBytes, element)
                      : SharedLayout::chunkBytes;
  while (bytes > element && !llvm::all_of(starts, [&](Value start) {
           return isMultipleOf(start, bytes / element, tensors);
         }))
    bytes /= 2;
  return bytes >= narrowest ? bytes : 0;
}

int64_t asyncBytes(CopyOp copy, TensorClasses tensors) {
  WindowOp window = copy.getWindowOp();
  return asyncBytes(window, rowAxisOf(window, copy.getBufferType().getLayout()), tensors);
}

bool isRowCopy(CopyOp copy) { return copy.getAsync() && copy.getWindowOp().getAxes().size() == 1; }

int rowAxisOf(WindowOp window, const SharedLayout &buffer) {
  return window.getAxes().size() == 2 ? buffer.contiguousAxis : 0;
}

int64_t runLength(RankedTensorType tile, const SharedLayout &buffer) {
  int along = buffer.contiguousAxis - (tile.getRank() == 1);
  return std::gcd(std::gcd(layoutOf(tile).runLength(along), tile.getDimSize(along)),
                  buffer.runLength() * (tile::isPacked(tile.getElementType()) ? 2 : 1));
}

bool movesAsMatrices(RankedTensorType tile, const SharedLayout &buffer) {
  return bytesOf(tile.getElementType()) == 2 && warpRowsOf(layoutOf(tile)) &&
         layoutOf(tile).shape() == tile.getShape() && buffer.contiguousAxis == 1;
}

bool movesAsWords(RankedTensorType tile, const SharedLayout &buffer) {
  constexpr int64_t lanesInRow = 4, matrices = 4;
  const RegisterLayout &layout = layoutOf(tile);
  int64_t run = 32 / tile.getElementTypeBitWidth();
  Digits threads = layout.threadDigits(), values = layout.valueDigits();
  if (!tile::isNarrow(tile.getElementType()) || layout.rank() != 2 || values.size() < 2 ||
      buffer.contiguousAxis != 1 || buffer.order.size() > 1 || layout.shape() != tile.getShape())
    return false;
  bool isRegular = values[1].extent % matrices == 0 ||
                   (values[1].extent == 2 && values.size() > 2 && values[2].extent % 2 == 0);
  return threads[0] == Digit{lanesInRow, 1, run} && threads[1] == Digit{8, 0, 1} &&
         values[0] == Digit{run, 1, 1} && isRegular;
}

bool endsWithTensor(WindowOp window, int axis) {
  int64_t tensorAxis = window.getAxes()[axis];
  int64_t extent = cast<tile::ViewType>(window.getTensor().getType()).getShape()[tensorAxis];
  std::optional<int64_t> offset = getConstantIntValue(window.getOffsets()[tensorAxis]);
  return offset && !ShapedType::isDynamic(extent) && *offset >= extent - window.getShape()[axis];
}

bool isOnlyMultiplied(Value tile, bool orMasked) {
  return llvm::all_of(tile.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<tile::PermuteOp, tile::ConcatOp, tile::ReshapeOp>(user) ||
        (orMasked && isa<arith::SelectOp>(user)))
      return isOnlyMultiplied(user->getResult(0), orMasked && !isa<arith::SelectOp>(user));
    return isa<tile::DotOp>(user) && use.getOperandNumber() < 2;
  });
}

bool isDecoded(Value tile) {
  // What is read from TMEM or from an exchange may be a product too.
  Operation *maker = tile.getDefiningOp();
  return maker && maker->getParentOfType<scf::ForOp>() &&
         llvm::none_of(Slice(tile).ops(), llvm::IsaPred<tile::DotOp, MmaOp, TmemLoadOp, ReadOp>);
}

SmallVector<LoadOp> stackedLoads(Value tile) {
  if (auto load = tile.getDefiningOp<LoadOp>())
    return {load};
  auto concat = tile.getDefiningOp<tile::ConcatOp>();
  if (!concat || concat.getAxis() != 0)
    return {};
  SmallVector<LoadOp> loads = stackedLoads(concat.getLhs()), lower = stackedLoads(concat.getRhs());
  if (loads.empty() || lower.empty())
    return {};
  loads.append(lower);
  return loads;
}

bool isPartOf(WindowOp window, BufferType buffer) {
  return window.getShape() != buffer.getTile().getShape();
}

int64_t copiedRows(WindowOp window, BufferType buffer) {
  if (window.getShape().size() == 1)
    return 1;
  SharedLayout layout = buffer.getLayout();
  // A depth of whole atoms can still be padded, and then relies on the zeros from outside.
  if (!isPartOf(window, buffer) && endsWithTensor(window, layout.outerAxis()))
    return layout.shape[layout.outerAxis()];
  return llvm::alignTo(window.getShape()[layout.outerAxis()], SharedLayout::rowsPerAtom);
}

bool hasBoundedRows(WindowOp window, int axis) {
  return window.getAxes().size() == 2 &&
         llvm::is_contained(window.getBoundedAxes(), window.getAxes()[1 - axis]);
}

StringRef tmaObstacle(WindowOp window, int axis, int64_t slabBytes, TensorClasses tensors,
                      const Target &target) {
  runtime::TensorClass tensor = tensors[window.getArgument()];
  if (tensor.alignment == runtime::Alignment::Element)
    return "its rows are not known to be 16-byte aligned; pad them";
  if (contiguousAxis(window, tensors) != axis)
    return "the tile doesn't run along its contiguous axis; store it transposed";
  if (std::ssize(window.getOffsets()) > target.tma.rank)
    return "it has too many axes; merge some";
  if (llvm::is_contained(window.getBoundedAxes(), tensor.unitAxis))
    return "a view's edge may cut the tile's rows short; mask the tile instead";
  if (hasBoundedRows(window, axis) && slabBytes < target.tma.sharedAlignmentBytes)
    return "a view's edge may cut the tile, and its rows are too narrow to copy one by one; widen "
           "it";
  if (!isMultipleOf(window.getOffsets()[tensor.unitAxis],
                    target.tma.alignmentBytes / bytesOf(window.getElementType()) *
                        elementsPerByte(window),
                    tensors))
    return "the tile may not start on a 16-byte boundary; state with 'requires' that it does";
  return "";
}

/// Whether the copy may leave anything past the tensor's end along that axis of its tile.
static bool mayLeaveUnfilled(CopyOp copy, int tileAxis) {
  WindowOp window = copy.getWindowOp();
  auto kernel = copy->getParentOfType<tile::KernelOp>();
  auto pairs = kernel->getAttrOfType<ArrayAttr>(unusedRowsAttribute);
  // In a pair, one CTA expects the bytes of both.
  if (!pairs || !copy.getTma() || window.getAxes().size() != 2 ||
      !window.getBoundedAxes().empty() || isPartOf(window, copy.getBufferType()) ||
      isPaired(kernel))
    return false;
  int64_t axis = window.getAxes()[tileAxis];
  int64_t extent = cast<tile::ViewType>(window.getTensor().getType()).getShape()[axis];
  return llvm::is_contained(pairs,
                            Builder(copy).getDenseI64ArrayAttr({window.getArgument(), axis})) &&
         (ShapedType::isDynamic(extent) || extent % window.getSpan(axis) != 0);
}

bool skipsOutsideRows(CopyOp copy) {
  int outer = copy.getBufferType().getLayout().outerAxis();
  if (!mayLeaveUnfilled(copy, outer))
    return false;
  WindowOp window = copy.getWindowOp();
  int64_t rows = window.getShape()[outer];
  LinearForm start = *LinearForm::of(window.getOffsets()[window.getAxes()[outer]]);
  auto isWhole = [&](int64_t factor) { return factor % rows == 0; };
  return rows == copiedRows(window, copy.getBufferType()) && isWhole(start.constant) &&
         llvm::all_of(start.terms.values(), isWhole);
}

bool skipsOutsideSlabs(CopyOp copy) {
  SharedLayout layout = copy.getBufferType().getLayout();
  return layout.slabCount() > 1 && elementsPerByte(copy.getWindowOp()) == 1 &&
         mayLeaveUnfilled(copy, layout.contiguousAxis);
}

int64_t copiedBytes(CopyOp copy) {
  SharedLayout layout = copy.getBufferType().getLayout();
  return copiedRows(copy.getWindowOp(), copy.getBufferType()) * layout.slabCount() *
         layout.swizzleBytes;
}

int64_t vectorLength(CopyOp copy, TensorClasses tensors) {
  SharedLayout buffer = copy.getBufferType().getLayout();
  if (contiguousAxis(copy.getWindowOp(), tensors) != buffer.contiguousAxis)
    return 1;
  return vectorLength(copy.getWindowOp(), tensors, SharedLayout::chunkBytes / buffer.elementBytes);
}

SharedLayout pieceOf(Value tile, int64_t pieceBytes) {
  int64_t element = bytesOf(tileOf(tile).getElementType());
  constexpr int64_t tallest = 64;
  int64_t rows = WarpRows::rows;
  if (isTransposedFragments(tile))
    rows = std::gcd(tallest, warpRowsOf(layoutOf(tile).withAxes({1, 0}))->columns);
  return {
      .shape = {rows, pieceBytes / element}, .elementBytes = element, .swizzleBytes = pieceBytes};
}

int64_t piecesOf(Value tile, const SharedLayout &piece) {
  return layoutOf(tile).valueCount() * warpSize / (piece.shape[0] * piece.slabWidth());
}

int64_t piecesInPart(const SharedLayout &piece) {
  return std::max<int64_t>(WarpRows::rows * SharedLayout::widestSwizzle / piece.bytes(), 1);
}

int64_t elementsPerByte(WindowOp window) {
  Type element = cast<tile::ViewType>(window.getTensor().getType()).getElementType();
  return tile::isPacked(element) ? 2 : 1;
}

} // namespace raddle
