// Issues an MMA as instructions of 128 rows, up to 256 columns, and 32 bytes of depth.
#include "compiler/lowering/core/op_lowerings.h"
#include "compiler/lowering/mma/tcgen05.h"
#include "compiler/lowering/mma/tensor_cores.h"

namespace raddle::tcgen05 {
using namespace lowering;
using namespace sched;
namespace {

/// Tells this generation's matrix descriptors from Hopper's, which are otherwise the same.
constexpr uint64_t descriptorVersion = uint64_t{1} << 46;
/// One instruction's depth, in columns of TMEM.
constexpr int64_t depthColumns = 8;
constexpr int64_t scalesPerColumn = 4;

uint32_t typeCode(Type element) {
  if (element.isTF32())
    return 2;
  return element.isBF16() || isa<Float8E5M2Type>(element) ||
                 (element.isInteger() && !element.isUnsignedInteger())
             ? 1
             : 0;
}

/// An operand in shared memory, from `first` on along the axis that is not its depth.
class SharedOperand {
public:
  SharedOperand(Lowering &lowering, Value buffer, int depthAxis, Int first)
      : layout(cast<BufferType>(buffer.getType()).getLayout()), depthAxis(depthAxis),
        address(descriptorAddress(lowering, buffer, 1 - depthAxis, first)) {}

  bool isTransposed() const { return layout.contiguousAxis != depthAxis; }

  Value descriptor(int64_t depth, int64_t other) const {
    Emitter &emit = *address.emitter;
    uint64_t bits = descriptorVersion | matrixDescriptor(layout, depthAxis,
                                                         layout.offsets(depthAxis)(depth) +
                                                             layout.offsets(1 - depthAxis)(other));
    return emit.ptx("mov.b64 $0, {$1, $2};", emit.getI64Type(),
                    {address + llvm::Lo_32(bits), emit.i32(llvm::Hi_32(bits))}, Effects::None)[0];
  }

private:
  SharedLayout layout;
  int depthAxis;
  Int address;
};

std::string kindOf(TmemMmaOp op) {
  Type element = tileOf(op.getLhs()).getElementType();
  if (op.getScales().empty())
    return element.isInteger()    ? "i8"
           : tile::isFp8(element) ? "f8f6f4"
           : element.isTF32()     ? "tf32"
                                  : "f16";
  return llvm::formatv("{0}.block_scale.block{1}", tile::isFp8(element) ? "mxf8f6f4" : "mxf4nvf4",
                       tile::scaleGroupSize(tileOf(op.getScales()[0]).getElementType()));
}

/// The columns of the scales from number `first` on, for the rows from `row` on.
Int scaleAddress(Lowering &lowering, Value scales, int rowAxis, int64_t first, int64_t row) {
  int64_t rows = llvm::alignTo(tileOf(scales).getDimSize(rowAxis), bandRows);
  return lowering.integer(scales) + (first / scalesPerColumn * rows + row) / warpSize;
}

} // namespace

uint32_t instructionDescriptor(const InstructionShape &shape) {
  auto at = [](int64_t field, int bit) { return static_cast<uint32_t>(field) << bit; };
  uint32_t bits = at(typeCode(shape.lhs), 7) | at(typeCode(shape.rhs), 10) |
                  at(shape.transposesLhs, 15) | at(shape.transposesRhs, 16) |
                  at(shape.columns >> 3, 17) | at(shape.rows >> 4, 24);
  // Sums are f32, or i32 that saturate.
  if (!shape.scale)
    return bits | (shape.lhs.isInteger() ? at(1, 3) | at(2, 4) : at(1, 4));
  return bits | at(shape.firstScale, 4) | at(isa<Float8E8M0FNUType>(shape.scale), 23) |
         at(shape.firstScale, 29);
}

void lower(Lowering &lowering, TmemMmaOp op) {
  Emitter &emit = lowering.emit;
  RankedTensorType lhsTile = tileOf(op.getLhs());
  const MmaAtom &atom = *lowering.target.mmaAtom(lhsTile.getElementType());
  auto [firstBand, bands] = ownBands(lowering, op.getSum());
  auto bandOf = [&](Value columns, int64_t band) {
    return lowering.integer(columns) + (firstBand + band) * channelHolding(columns).getColumns();
  };
  SharedOperand rhs(lowering, op.getRhs(), 0, emit.i32(0));
  std::optional<SharedOperand> lhs;
  if (isa<BufferType>(op.getLhs().getType()))
    lhs.emplace(lowering, op.getLhs(), 1, firstBand * bandRows);

  ValueRange scales = op.getScales();
  InstructionShape shape{.lhs = lhsTile.getElementType(),
                         .rhs = tileOf(op.getRhs()).getElementType(),
                         .scale = scales.empty() ? Type() : tileOf(scales[0]).getElementType(),
                         .rows = bandRows * (op.getPaired() ? 2 : 1),
                         .transposesLhs = lhs && lhs->isTransposed(),
                         .transposesRhs = rhs.isTransposed()};
  std::string text =
      llvm::formatv("tcgen05.mma{0}.kind::{1} [$0], {2}, $2, $3, {3};", ctaGroup(lowering),
                    kindOf(op), lhs ? "$1" : "[$1]", scales.empty() ? "$4" : "[$5], [$6], $4");
  int64_t columns = op.getColumns();
  for (int64_t depth = 0; depth < lhsTile.getDimSize(1); depth += atom.depth) {
    int64_t scale =
        scales.empty() ? 0 : tileOf(scales[0]).getDimSize(1) * depth / lhsTile.getDimSize(1);
    shape.firstScale = scale % scalesPerColumn;
    for (int64_t band : llvm::seq(bands)) {
      for (int64_t column = 0; column < columns; column += atom.maxColumns) {
        shape.columns = std::min(atom.maxColumns, columns - column);
        SmallVector<Value> operands{
            bandOf(op.getSum(), band) + column,
            lhs ? lhs->descriptor(depth, band * bandRows)
                : bandOf(op.getLhs(), band) + depth / atom.depth * depthColumns,
            rhs.descriptor(depth, column), emit.i32(instructionDescriptor(shape)),
            depth == 0 ? lowering.scalar(op.getAccumulate())
                       : emit.constant(emit.getBoolAttr(true))};
        if (!scales.empty())
          operands.append({scaleAddress(lowering, scales[0], 0, scale, band * bandRows),
                           scaleAddress(lowering, scales[1], 1, scale, column)});
        emit.ptx(text, {}, operands);
      }
    }
  }
}

} // namespace raddle::tcgen05
