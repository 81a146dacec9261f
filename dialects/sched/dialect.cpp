// Registers the dialect, and reads and prints its layouts and types.
#include "dialects/layout/parser.h"
#include "dialects/sched/ops.h"

#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/sched/dialect.cpp.inc"
#include "dialects/sched/enums.cpp.inc"
#include "dialects/sched/interfaces.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/sched/attributes.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/sched/types.cpp.inc"
#define GET_OP_CLASSES
#include "dialects/sched/ops.cpp.inc"

namespace raddle::sched {
namespace {

/// Prints each layout, lane program and buffer type once, at the top, under a short name.
struct Aliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Attribute attribute, raw_ostream &out) const override {
    return alias(isa<LayoutAttr, LaneProgramAttr>(attribute),
                 isa<LayoutAttr>(attribute) ? "layout" : "lanes", out);
  }
  AliasResult getAlias(Type type, raw_ostream &out) const override {
    return alias(isa<BufferType>(type), "buffer", out);
  }
  static AliasResult alias(bool applies, StringRef name, raw_ostream &out) {
    if (!applies)
      return AliasResult::NoAlias;
    out << name;
    return AliasResult::FinalAlias;
  }
};

ParseResult parseMode(AsmParser &parser, layout::Layout &mode) {
  SMLoc location = parser.getCurrentLocation();
  std::string text;
  if (parser.parseString(&text))
    return failure();
  auto parsed = layout::parse(text);
  if (!parsed)
    return parser.emitError(location) << parsed.error();
  mode = *parsed;
  return success();
}

ParseResult parseIntegers(AsmParser &parser, SmallVectorImpl<int32_t> &integers) {
  return parser.parseCommaSeparatedList(
      AsmParser::Delimiter::Square, [&] { return parser.parseInteger(integers.emplace_back()); });
}

ParseResult parseStep(AsmParser &parser, LaneStep &step) {
  bool shuffles = succeeded(parser.parseOptionalKeyword("shfl"));
  step.kind = shuffles ? LaneStep::Kind::Shuffle : LaneStep::Kind::Permute;
  if (!shuffles && parser.parseKeyword("prmt"))
    return failure();
  return failure(parser.parseInteger(step.lhs) ||
                 (!shuffles && (parser.parseComma() || parser.parseInteger(step.rhs))) ||
                 parseIntegers(parser, step.table));
}

} // namespace

void SchedDialect::initialize() {
  addAttributes<LayoutAttr, LaneProgramAttr>();
  addTypes<
#define GET_TYPEDEF_LIST
#include "dialects/sched/types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "dialects/sched/ops.cpp.inc"
      >();
  addInterfaces<Aliases>();
}

Attribute LayoutAttr::parse(AsmParser &parser, Type) {
  SmallVector<int64_t> shape;
  layout::Layout threads, values;
  if (parser.parseLess() || parser.parseDimensionList(shape, false, false) || parser.parseComma() ||
      parseMode(parser, threads) || parser.parseComma() || parseMode(parser, values) ||
      parser.parseGreater())
    return {};
  RegisterLayout layout(shape, threads, values);
  if (!layout.coversShape()) {
    parser.emitError(parser.getNameLoc(), "a layout must give each element exactly one owner");
    return {};
  }
  return get(parser.getContext(), layout);
}

void LayoutAttr::print(AsmPrinter &printer) const {
  printer << "<";
  printer.printDimensionList(getValue().shape());
  printer << ", \"" << getValue().threads().str() << "\", \"" << getValue().values().str() << "\">";
}

Attribute LaneProgramAttr::parse(AsmParser &parser, Type) {
  LaneProgram program;
  auto step = [&] { return parseStep(parser, program.steps.emplace_back()); };
  if (parser.parseLess() || parser.parseCommaSeparatedList(AsmParser::Delimiter::Square, step) ||
      parser.parseKeyword("gives") || parseIntegers(parser, program.results) ||
      parser.parseGreater())
    return {};
  return get(parser.getContext(), program);
}

void LaneProgramAttr::print(AsmPrinter &printer) const {
  printer << "<[";
  llvm::interleaveComma(getValue().steps, printer, [&](const LaneStep &step) {
    if (step.kind == LaneStep::Kind::Shuffle)
      printer << "shfl " << step.lhs;
    else
      printer << "prmt " << step.lhs << ", " << step.rhs;
    printer << " [" << ArrayRef(step.table) << "]";
  });
  printer << "] gives [" << ArrayRef(getValue().results) << "]>";
}

Type BufferType::parse(AsmParser &parser) {
  RankedTensorType tile;
  SmallVector<int64_t> shape;
  SharedLayout layout;
  if (parser.parseLess() || parser.parseType(tile) || parser.parseComma() ||
      parser.parseDimensionList(shape, false, false) || parser.parseComma() ||
      parser.parseKeyword("axis") || parser.parseInteger(layout.contiguousAxis) ||
      parser.parseComma() || parser.parseKeyword("swizzle") ||
      parser.parseInteger(layout.swizzleBytes))
    return {};
  if ((succeeded(parser.parseOptionalComma()) &&
       (parser.parseKeyword("order") || parseMode(parser, layout.order))) ||
      parser.parseGreater())
    return {};
  if (shape.size() != 2 || tile.getRank() > 2 || (layout.contiguousAxis & ~1) != 0 ||
      !llvm::is_contained({32, 64, 128}, layout.swizzleBytes)) {
    parser.emitError(parser.getNameLoc(), "a buffer is a matrix, swizzled by 32, 64 or 128 bytes");
    return {};
  }
  layout.shape = {shape[0], shape[1]};
  layout.elementBytes = bytesOf(tile.getElementType());
  return get(parser.getContext(), tile, layout);
}

void BufferType::print(AsmPrinter &printer) const {
  SharedLayout layout = getLayout();
  printer << "<" << getTile() << ", " << layout.shape[0] << "x" << layout.shape[1] << ", axis "
          << layout.contiguousAxis << ", swizzle " << layout.swizzleBytes;
  if (layout.order.size() > 1)
    printer << ", order \"" << layout.order.str() << "\"";
  printer << ">";
}

RankedTensorType tileOf(Type type) {
  if (auto pending = dyn_cast<PendingType>(type))
    return pending.getTile();
  if (auto buffer = dyn_cast<BufferType>(type))
    return buffer.getTile();
  if (auto columns = dyn_cast<ColumnsType>(type))
    return columns.getTile();
  return dyn_cast<RankedTensorType>(type);
}

const RegisterLayout &layoutOf(Type type) {
  return cast<LayoutAttr>(tileOf(type).getEncoding()).getValue();
}

RankedTensorType withLayout(RankedTensorType tile, const RegisterLayout &layout) {
  return tile.cloneWithEncoding(LayoutAttr::get(tile.getContext(), layout));
}

int64_t bytesOf(Type element) {
  return element.isTF32() ? 4 : llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

} // namespace raddle::sched
