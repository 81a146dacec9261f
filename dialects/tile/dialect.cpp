// The dialect's registration, its types and its generated code.
#include "dialects/tile/ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

/// `type`, or `type (lhs, rhs)` when the operands' encodings differ from the result's.
static ParseResult parseSharedType(OpAsmParser &parser, Type &result, Type &lhs, Type &rhs) {
  if (parser.parseType(result))
    return failure();
  lhs = rhs = result;
  if (failed(parser.parseOptionalLParen()))
    return success();
  return failure(parser.parseType(lhs) || parser.parseComma() || parser.parseType(rhs) ||
                 parser.parseRParen());
}

static void printSharedType(OpAsmPrinter &printer, Operation *, Type result, Type lhs, Type rhs) {
  printer << result;
  if (lhs != result || rhs != result)
    printer << " (" << lhs << ", " << rhs << ")";
}

#include "dialects/tile/dialect.cpp.inc"
#include "dialects/tile/enums.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tile/types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/tile/ops.cpp.inc"

namespace raddle::tile {

void TileDialect::initialize() {
  addTypes<ViewType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/tile/ops.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value, Type type,
                                            Location location) {
  return arith::ConstantOp::materialize(builder, value, type, location);
}

bool isElementType(Type type) {
  return type.isSignlessInteger(1) || type.isSignlessInteger(32) || type.isSignlessInteger(64) ||
         type.isUnsignedInteger(32) || type.isF32() || type.isTF32() || type.isF16() ||
         type.isBF16() || isNarrow(type);
}

bool isNarrow(Type element) {
  return element.isSignlessInteger(8) || element.isUnsignedInteger(8) || isFp8(element) ||
         isPacked(element) || isa<Float8E8M0FNUType>(element);
}

bool isPacked(Type element) {
  return element.isSignlessInteger(4) || element.isUnsignedInteger(4) ||
         isa<Float4E2M1FNType>(element);
}

bool isFp8(Type element) { return isa<Float8E4M3FNType, Float8E5M2Type>(element); }

bool isScalable(Type element) { return isFp8(element) || isa<Float4E2M1FNType>(element); }

int64_t scaleGroupSize(Type scale) {
  return isa<Float8E8M0FNUType>(scale) ? 32 : isa<Float8E4M3FNType>(scale) ? 16 : 0;
}

std::pair<int64_t, int64_t> integerLimits(Type element) {
  unsigned width = element.getIntOrFloatBitWidth();
  if (width == 1 || element.isUnsignedInteger())
    return {0, llvm::maxUIntN(width)};
  return {llvm::minIntN(width), llvm::maxIntN(width)};
}

bool isTileType(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() > 0 && isElementType(tensor.getElementType()) &&
         llvm::all_of(tensor.getShape(), [](int64_t extent) { return extent > 0; });
}

ArrayRef<int64_t> shapeOf(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor ? tensor.getShape() : ArrayRef<int64_t>();
}

Type valueType(ArrayRef<int64_t> shape, Type element) {
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

LogicalResult ViewType::verify(function_ref<InFlightDiagnostic()> emitError,
                               ArrayRef<int64_t> shape, Type elementType) {
  if (!isElementType(elementType))
    return emitError() << "a view holds i1, i4, ui4, i8, ui8, i32, ui32, i64, f32, tf32, f16, "
                       << "bf16, f8E4M3FN, f8E5M2, f4E2M1FN or f8E8M0FNU, not " << elementType;
  if (shape.empty() || std::ssize(shape) > maxRank)
    return emitError() << "a view has 1 to " << maxRank << " axes, not " << shape.size();
  for (int64_t extent : shape)
    if (ShapedType::isStatic(extent) && (extent < 0 || extent > maxExtent))
      return emitError() << "a view's extents lie between 0 and " << maxExtent << ", not at "
                         << extent;
  return success();
}

Type ViewType::parse(AsmParser &parser) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<int64_t> shape;
  Type element;
  if (parser.parseLess() || parser.parseDimensionList(shape) || parser.parseType(element) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<ViewType>(location, parser.getContext(), ArrayRef(shape), element);
}

void ViewType::print(AsmPrinter &printer) const {
  printer << '<';
  printer.printDimensionList(getShape());
  printer << 'x' << getElementType() << '>';
}

} // namespace raddle::tile
