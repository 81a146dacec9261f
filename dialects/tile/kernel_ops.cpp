#include "dialects/tile/support.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::tile {
namespace {

ArrayAttr appended(ArrayAttr array, Attribute element) {
  SmallVector<Attribute> elements(array.getValue());
  elements.push_back(element);
  return ArrayAttr::get(array.getContext(), elements);
}

} // namespace

void KernelOp::build(OpBuilder &builder, OperationState &state, StringRef name) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.argument_names = properties.argument_accesses = properties.dimensions =
      builder.getArrayAttr({});
  state.addRegion()->emplaceBlock();
}

BlockArgument KernelOp::addArgument(StringRef name, Type type, Access access, Location location) {
  setArgumentNamesAttr(appended(getArgumentNames(), StringAttr::get(getContext(), name)));
  setArgumentAccessesAttr(appended(getArgumentAccesses(), AccessAttr::get(getContext(), access)));
  return getBody()->addArgument(type, location);
}

void KernelOp::addDimension(StringRef name) {
  setDimensionsAttr(appended(getDimensions(), StringAttr::get(getContext(), name)));
}

StringRef KernelOp::getArgumentName(unsigned position) {
  return cast<StringAttr>(getArgumentNames()[position]);
}

Access KernelOp::getArgumentAccess(unsigned position) {
  return cast<AccessAttr>(getArgumentAccesses()[position]).getValue();
}

void KernelOp::getAsmBlockArgumentNames(Region &region, OpAsmSetValueNameFn setName) {
  for (auto [argument, name] : llvm::zip(region.getArguments(), getArgumentNames()))
    setName(argument, cast<StringAttr>(name));
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &state) {
  Builder &builder = parser.getBuilder();
  auto &properties = state.getOrAddProperties<Properties>();
  SmallVector<OpAsmParser::Argument> arguments;
  SmallVector<Attribute> names, accesses;
  auto parseArgument = [&]() -> ParseResult {
    SMLoc location = parser.getCurrentLocation();
    StringRef keyword;
    std::string name;
    if (parser.parseKeyword(&keyword))
      return failure();
    std::optional<Access> access = symbolizeAccess(keyword);
    if (!access)
      return parser.emitError(location, "expected 'in', 'constant', 'out', 'inout' or 'scratch'");
    if (parser.parseString(&name))
      return failure();
    names.push_back(builder.getStringAttr(name));
    accesses.push_back(AccessAttr::get(builder.getContext(), *access));
    return parser.parseArgument(arguments.emplace_back(), /*allowType=*/true);
  };
  properties.dimensions = builder.getArrayAttr({});
  Region &region = *state.addRegion();
  if (parser.parseSymbolName(properties.sym_name) ||
      parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren, parseArgument) ||
      (succeeded(parser.parseOptionalKeyword("dims")) &&
       parser.parseAttribute(properties.dimensions)) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes) ||
      parser.parseRegion(region, arguments))
    return failure();
  if (region.empty())
    region.emplaceBlock();
  properties.argument_names = builder.getArrayAttr(names);
  properties.argument_accesses = builder.getArrayAttr(accesses);
  return success();
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  printer << '(';
  llvm::interleaveComma(getBody()->getArguments(), printer, [&](BlockArgument argument) {
    unsigned position = argument.getArgNumber();
    printer << stringifyAccess(getArgumentAccess(position)) << ' ' << getArgumentNames()[position]
            << ' ';
    printer.printRegionArgument(argument);
  });
  printer << ')';
  if (!getDimensions().empty())
    printer << " dims " << getDimensions();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false);
}

LogicalResult KernelOp::verify() {
  size_t count = getBody()->getNumArguments();
  if (getArgumentNames().size() != count || getArgumentAccesses().size() != count)
    return emitOpError() << "needs a name and an access for each of its " << count << " arguments";
  llvm::SmallDenseSet<Attribute> seen;
  for (ArrayAttr names : {getArgumentNames(), getDimensions()})
    for (Attribute name : names)
      if (!seen.insert(name).second)
        return emitOpError() << "uses the name " << name << " twice";
  for (auto [position, type] : llvm::enumerate(getBody()->getArgumentTypes())) {
    if (position > 0 && isScratch(position - 1) && !isScratch(position))
      return emitOpError() << "must list '" << getArgumentName(position) << "' before any scratch";
    if (isa<ViewType>(type))
      continue;
    if (!isElementType(type))
      return emitOpError() << "takes views and scalars, but '" << getArgumentName(position)
                           << "' is " << type;
    if (isNarrow(type))
      return emitOpError() << "takes " << type << " only in views, but '"
                           << getArgumentName(position) << "' is a scalar";
    if (!isReadOnly(position))
      return emitOpError() << "can't write the scalar '" << getArgumentName(position) << "'";
  }
  return success();
}

unsigned DimOp::getPosition() {
  ArrayAttr dimensions = (*this)->getParentOfType<KernelOp>().getDimensions();
  return llvm::find(dimensions, getNameAttr()) - dimensions.begin();
}

LogicalResult DimOp::verify() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  if (!kernel || !llvm::is_contained(kernel.getDimensions(), getNameAttr()))
    return emitOpError() << "names " << getNameAttr() << ", which is no dimension of its kernel";
  return success();
}

void DimOp::getAsmResultNames(OpAsmSetValueNameFn setName) { setName(getResult(), getName()); }

void DimOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), signedRange(0, maxExtent));
}

LogicalResult ShapeOp::verify() {
  if (!isa<BlockArgument>(getArgument()))
    return emitOpError("must describe an argument of the kernel");
  ArrayRef<int64_t> shape = getArgument().getType().getShape();
  if (getExtents().size() != shape.size() || getTexts().size() != shape.size())
    return emitOpError() << "needs an extent and a text for each of " << shape.size() << " axes";
  for (auto [axis, size, extent] : llvm::enumerate(shape, getExtents()))
    if (ShapedType::isStatic(size) && getConstantIntValue(extent) != size)
      return emitOpError() << "must give the constant " << size << " for axis " << axis;
  return success();
}

void ParallelOp::build(OpBuilder &builder, OperationState &state, ValueRange counts) {
  state.addOperands(counts);
  Region &region = *state.addRegion();
  Block &body = region.emplaceBlock();
  for (Value count : counts)
    body.addArgument(count.getType(), state.location);
  ensureTerminator(region, builder, state.location);
}

Location ParallelOp::getPinLocation(StringRef knob) {
  if (DictionaryAttr locations = getPinLocationsAttr())
    if (auto location = locations.getAs<LocationAttr>(knob))
      return location;
  return getLoc();
}

ParseResult ParallelOp::parse(OpAsmParser &parser, OperationState &state) {
  Type i64 = parser.getBuilder().getI64Type();
  SmallVector<OpAsmParser::Argument> indices;
  SmallVector<OpAsmParser::UnresolvedOperand> counts;
  if (parser.parseArgumentList(indices, OpAsmParser::Delimiter::Paren) ||
      parser.parseKeyword("in") || parser.parseOperandList(counts, OpAsmParser::Delimiter::Paren) ||
      parser.resolveOperands(counts, i64, state.operands) ||
      (succeeded(parser.parseOptionalKeyword("schedule")) &&
       parser.parseAttribute(state.getOrAddProperties<Properties>().schedule)) ||
      parser.parseOptionalAttrDictWithKeyword(state.attributes))
    return failure();
  for (OpAsmParser::Argument &index : indices)
    index.type = i64;
  Region &region = *state.addRegion();
  if (parser.parseRegion(region, indices))
    return failure();
  ensureTerminator(region, parser.getBuilder(), state.location);
  return success();
}

void ParallelOp::print(OpAsmPrinter &printer) {
  printer << " (" << ValueRange(getIndices()) << ") in (" << getCounts() << ')';
  if (getSchedule())
    printer << " schedule " << getScheduleAttr();
  printer.printOptionalAttrDictWithKeyword((*this)->getAttrs(), getAttributeNames());
  printer << ' ';
  printer.printRegion(getRegion(), /*printEntryBlockArgs=*/false, /*printBlockTerminators=*/false);
}

LogicalResult ParallelOp::verify() {
  if (getCounts().empty() || !llvm::equal(getCounts().getTypes(), getBody()->getArgumentTypes()))
    return emitOpError("needs at least one count, and an i64 index for each");
  if (DictionaryAttr schedule = getScheduleAttr())
    for (NamedAttribute pin : schedule)
      if (!isa<IntegerAttr>(pin.getValue()))
        return emitOpError() << "must pin " << pin.getName() << " to an integer or a boolean";
  return success();
}

void ParallelOp::inferResultRanges(ArrayRef<ConstantIntRanges> counts, SetIntRangeFn setRange) {
  for (auto [index, count] : llvm::zip(getIndices(), counts))
    setRange(index, signedRange(0, std::max<int64_t>(count.smax().getSExtValue(), 1) - 1));
}

void RoundOp::inferResultRanges(ArrayRef<ConstantIntRanges>, SetIntRangeFn setRange) {
  setRange(getResult(), signedRange(0, getCountAttr().getInt() - 1));
}

SmallVector<Operation *> RoundOp::getDependents() {
  Block *body = (*this)->getBlock();
  llvm::SmallPtrSet<Operation *, 16> reached{getOperation()};
  SmallVector<Operation *> dependents;
  for (Operation &op : llvm::make_range((*this)->getIterator(), body->end())) {
    if (!reached.contains(&op))
      continue;
    if (&op != getOperation())
      dependents.push_back(&op);
    for (Operation *user : op.getUsers())
      reached.insert(body->findAncestorOpInBlock(*user));
  }
  return dependents;
}

SmallVector<ParallelOp> RoundOp::getRun() {
  auto blocks = llvm::filter_to_vector(getDependents(), llvm::IsaPred<ParallelOp>);
  if (blocks.empty())
    return {};
  return llvm::filter_to_vector((*this)->getBlock()->getOps<ParallelOp>(), [&](ParallelOp block) {
    return !block->isBeforeInBlock(blocks.front()) && !blocks.back()->isBeforeInBlock(block);
  });
}

Value continuationOf(Operation *loop) {
  if (auto counted = dyn_cast<scf::ForOp>(loop))
    for (ContinuesOp op : counted.getOps<ContinuesOp>())
      if (op.getIndex() == counted.getInductionVar())
        return op;
  return nullptr;
}

bool isUnbounded(Operation *loop) {
  return isa<scf::ForOp>(loop) &&
         getConstantIntValue(cast<scf::ForOp>(loop).getUpperBound()) == unboundedTrips;
}

/// Where its loop has been unrolled, there is nothing left to end.
OpFoldResult ContinuesOp::fold(FoldAdaptor) {
  auto loop = dyn_cast_if_present<scf::ForOp>((*this)->getParentOp());
  return loop && loop.getInductionVar() == getIndex() ? OpFoldResult() : getCondition();
}

} // namespace raddle::tile
