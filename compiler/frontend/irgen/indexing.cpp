// Subscripts: loads, stores and views of tensors, static slices of tiles, and elements of lists.
#include "compiler/frontend/irgen/generator.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using Kind = ast::Expr::Kind;

ArrayRef<ast::Expr> indicesOf(const ast::Expr &subscript) {
  return ArrayRef(subscript.operands).drop_front();
}

bool isOmitted(const ast::Expr &expr) { return expr.kind == Kind::Omitted; }

/// Whether the index is a bare ':'.
bool isWholeAxis(const ast::Expr &index) {
  return index.kind == Kind::Range && llvm::all_of(index.operands, isOmitted);
}

/// How many axes the subscript indexes, which must not be more than `rank`.
int64_t countIndices(const ast::Expr &subscript, int64_t rank, bool needsAll) {
  int64_t count = llvm::count_if(indicesOf(subscript),
                                 [](const ast::Expr &index) { return index.kind != Kind::None; });
  if (count > rank || (needsAll && count < rank))
    fail(subscript.location, "'{0}' has {1}, but is given {2}", subscript.operands[0].source,
         counted(rank, "axis", "axes"), counted(count, "index", "indices"));
  return count;
}

bool givesView(View view, const ast::Expr &subscript) {
  int64_t rank = view.getType().getRank();
  auto isPartial = [](const ast::Expr &index) {
    return index.kind == Kind::Range && !isWholeAxis(index);
  };
  return countIndices(subscript, rank, /*needsAll=*/false) < rank ||
         llvm::any_of(indicesOf(subscript), isPartial);
}

void checkGiven(const Item &tensor, const ast::Expr &expr) {
  if (tensor.as<None>())
    fail(expr.location, "'{0}' is None here; use it under 'if {0} != None'", expr.source);
}

bool isTile(const Item &index) {
  const auto *value = index.as<Value>();
  return value && tile::isTileType(value->getType());
}

Value scalarIndex(Arithmetic arithmetic, const Item &index) {
  return arithmetic.index(index, "an index that is no span");
}

Value tileIndex(Arithmetic arithmetic, const Item &index) {
  Type type = index.as<Value>()->getType(), element = getElementTypeOrSelf(type);
  if (!element.isInteger() || element.isInteger(1))
    fail(index.location, "a tile that is an index holds integers, but this is {0}",
         index.describe());
  return arithmetic.reshape(arithmetic.cast(index, IntegerType::get(type.getContext(), 64)),
                            {cast<RankedTensorType>(type).getNumElements()});
}

/// The slice at a run-time index, which keeps its axis; zeros if there is none.
Value pickAlong(Arithmetic arithmetic, Value source, int64_t axis, Value index) {
  Type element = getElementTypeOrSelf(source);
  Builder types(element.getContext());
  auto readAs = [&](Type type, Value tile) {
    return arithmetic.emit<tile::BitcastOp>(cast<RankedTensorType>(tile.getType()).clone(type),
                                            tile);
  };
  // A sum of floats would lose a zero's sign, so it is one of their bits.
  Type f32 = types.getF32Type(), i64 = types.getI64Type();
  Value wide = arithmetic.cast(arithmetic.item(source), element.isFloat() ? f32 : i64);
  Item bits = arithmetic.item(element.isFloat() ? readAs(i64, wide) : wide);
  Item isPicked = arithmetic.binary(
      "==", arithmetic.item(arithmetic.positions(tile::shapeOf(source.getType()), axis)),
      arithmetic.item(index));
  Value terms =
      arithmetic.value(arithmetic.select(isPicked, bits, arithmetic.item(Literal{int64_t{0}})));
  Value sum = arithmetic.emit<tile::ReduceOp>(terms, axis, tile::ReduceKind::Sum);
  return arithmetic.cast(arithmetic.item(element.isFloat() ? readAs(f32, sum) : sum), element);
}

} // namespace

Item Generator::evaluateSubscript(const ast::Expr &expr) {
  Item source = evaluate(expr.operands[0]);
  Arithmetic arithmetic = at(expr.location);
  const auto *view = source.as<View>();
  if (const auto *list = source.as<Item::List>(); list && indicesOf(expr).size() == 1) {
    int64_t position = evaluate(expr.operands[1]).staticInteger("an index into a list");
    if (position < 0 || position >= std::ssize(*list))
      fail(expr.operands[1].location, "'{0}' has {1}, counted from 0, so there is no [{2}]",
           expr.operands[0].source, counted(list->size(), "value", "values"), position);
    return arithmetic.item((*list)[position].held);
  }
  if (!view) {
    checkGiven(source, expr.operands[0]);
    const auto *value = source.as<Value>();
    if (!value || !tile::isTileType(value->getType()))
      fail(expr.location, "only tensors and tiles take indices, but '{0}' is {1}",
           expr.operands[0].source, source.describe());
    return sliceTile(*value, expr);
  }
  if (givesView(*view, expr))
    return window(*view, expr);
  Address place = address(*view, expr);
  Type type = checkedType(place.shape, view->getType().getElementType(), expr.location);
  Value loaded = place.indices
                     ? arithmetic.emit<tile::GatherOp>(type, *view, place.offsets, place.axes,
                                                       place.indices, place.along)
                     : arithmetic.emit<tile::LoadOp>(type, *view, place.offsets, place.axes);
  return arithmetic.item(arithmetic.reshape(loaded, place.writtenShape));
}

View Generator::writtenView(const ast::Expr &target) {
  StringRef name = target.operands[0].source;
  Item destination = evaluate(target.operands[0]);
  checkGiven(destination, target.operands[0]);
  const auto *view = destination.as<View>();
  if (!view)
    fail(target.location,
         "only a tensor's elements can be assigned, but '{0}' is {1}; build a new tile with "
         "where() or concat()",
         name, destination.describe());
  unsigned root = tile::rootOf(*view).getArgNumber();
  if (kernel.isReadOnly(root))
    fail(target.location, "'{0}' is read-only; declare it 'out' or 'inout' to store to it",
         kernel.getArgumentName(root));
  if (!inWorkItem)
    fail(target.location, "a store must stand inside the parallel block");
  if (givesView(*view, target))
    fail(target.location,
         "'{0}' is a view; a store needs an integer, a span or ':' for every axis of '{1}'",
         target.source, name);
  return *view;
}

void Generator::store(const ast::Statement &statement, const ast::Expr &target, const Item &item) {
  StringRef name = target.operands[0].source;
  View view = writtenView(target);
  bool adds = statement.update == "+";
  Type element = view.getType().getElementType();
  if (adds && !tile::hasAtomicAdd(element))
    fail(statement.location, "'+=' adds to f32, f16, bf16, i32, u32 or i64, but '{0}' holds {1}",
         name, spell(element));
  if (adds && kernel.isInvariant() && element.isFloat())
    fail(statement.location,
         "an invariant kernel has no '+=' on a tensor of floats, whose order "
         "is not fixed; store the parts, and sum them in a second parallel block");
  if (!statement.update.empty() && !adds)
    fail(statement.location, "a tensor has no '{0}='; load, compute and store with '='",
         statement.update);

  Address place = address(view, target);
  Arithmetic arithmetic = at(target.location);
  if (place.shape.empty() && !place.writtenShape.empty())
    fail(target.location, "a store to one element takes a scalar; index with span(i, 1) instead");
  Value value = arithmetic.coerce(item, checkedType(place.writtenShape, element, target.location),
                                  "'" + target.source + "'");
  value = arithmetic.reshape(value, place.shape);
  if (place.indices)
    tile::ScatterOp::create(builder, target.location, value, view, place.offsets, place.axes,
                            place.indices, place.along, adds);
  else
    tile::StoreOp::create(builder, target.location, value, view, place.offsets, place.axes, adds);
}

Item Generator::fetch(StringRef name, const ast::Expr &call) {
  ArrayRef<ast::Expr> given = ArrayRef(call.operands).drop_front(call.kind == Kind::Apply);
  if (given.size() != 2 || given[0].kind != Kind::Subscript)
    fail(call.location, "{0} takes a tensor's elements and a value, as in {0}(x[i], 1)", name);
  const ast::Expr &target = given[0];
  View view = writtenView(target);
  Type element = view.getType().getElementType();
  if (!tile::hasAtomicFetch(element))
    fail(target.location, "{0} updates f32, i32, u32 or i64, but '{1}' holds {2}", name,
         target.operands[0].source, spell(element));
  if (kernel.isInvariant())
    fail(call.location, "an invariant kernel has no {0}, whose order is not fixed", name);

  Address place = address(view, target);
  Arithmetic arithmetic = at(call.location);
  Value value = arithmetic.coerce(evaluate(given[1]),
                                  checkedType(place.writtenShape, element, target.location),
                                  "'" + target.source + "'");
  // The op takes a tile and indices, whatever the subscript is like.
  if (place.shape.empty()) {
    place.axes = {0};
    place.shape = {1};
  }
  if (!place.indices)
    place.indices = arithmetic.positions(place.shape.front(), 0);
  value = arithmetic.reshape(value, place.shape);
  auto kind = name == "fetch_add"   ? tile::ReduceKind::Sum
              : name == "fetch_max" ? tile::ReduceKind::Max
                                    : tile::ReduceKind::Min;
  Value old = arithmetic.emit<tile::FetchOp>(value.getType(), value, view, place.offsets,
                                             place.axes, place.indices, place.along, kind);
  return arithmetic.item(place.writtenShape.empty() ? arithmetic.emit<tile::ExtractOp>(old)
                                                    : arithmetic.reshape(old, place.writtenShape));
}

Generator::Address Generator::address(View view, const ast::Expr &subscript) {
  Address place;
  for (const ast::Expr &index : indicesOf(subscript)) {
    int64_t axis = std::ssize(place.offsets);
    auto keep = [&](Value start, int64_t length) {
      place.offsets.push_back(start);
      place.axes.push_back(axis);
      place.shape.push_back(length);
      place.writtenShape.push_back(length);
    };
    if (index.kind == Kind::None) {
      place.writtenShape.push_back(1);
    } else if (isWholeAxis(index)) {
      int64_t extent = view.getType().getShape()[axis];
      if (ShapedType::isDynamic(extent))
        fail(index.location,
             "':' takes an axis of static size, but axis {0} of '{1}' is sized at run time; index "
             "it with a span, or make its size a parameter",
             axis, subscript.operands[0].source);
      keep(at(index.location).integer(0), extent);
    } else if (Item item = evaluatePosition(index); const auto *span = item.as<Span>()) {
      keep(span->start, span->length);
    } else if (isTile(item)) {
      if (place.indices)
        fail(index.location, "only one index of '{0}' can be a tile", subscript.operands[0].source);
      place.indices = tileIndex(at(index.location), item);
      place.along = std::ssize(place.axes);
      keep(at(index.location).integer(0), tile::shapeOf(place.indices.getType())[0]);
      place.writtenShape.pop_back();
      llvm::append_range(place.writtenShape, tile::shapeOf(item.as<Value>()->getType()));
    } else {
      place.offsets.push_back(scalarIndex(at(index.location), item));
    }
  }
  return place;
}

Item Generator::evaluatePosition(const ast::Expr &position) {
  Item item = evaluate(position);
  std::optional<int64_t> known = item.knownInteger();
  const ast::Expr *leading = &position;
  while (leading->kind == Kind::Binary && (leading->token == "*" || leading->token == "/"))
    leading = &leading->operands.front();
  bool isNegated = leading->kind == Kind::Unary && leading->token == "-" && !isTile(item);
  // x[i - 1] is allowed in a static loop too, although it is a negative constant for i = 0.
  bool varies = item.as<Literal>() ? item.as<Literal>()->followsIndex : inStaticLoop;
  if (known ? *known < 0 && (isNegated || !varies) : isNegated)
    fail(position.location,
         "'{0}' doesn't count from the end, as a negative index does in NumPy, but lies before "
         "the start; subtract from the axis's size, as in x[N - 1]",
         position.source);
  return item;
}

Value Generator::evaluateBound(const ast::Expr &bound, Value fallback) {
  return isOmitted(bound) ? fallback : at(bound.location).index(evaluatePosition(bound), "a bound");
}

Item Generator::window(View view, const ast::Expr &subscript) {
  Arithmetic arithmetic = at(subscript.location);
  SmallVector<Value> starts, ends;
  SmallVector<int64_t> axes;
  auto keep = [&](Value start, Value end) {
    axes.push_back(std::ssize(starts));
    starts.push_back(start);
    ends.push_back(end);
  };
  Value zero = arithmetic.integer(0);
  auto extent = [&] {
    return arithmetic.emit<tile::ExtentOp>(zero.getType(), view, starts.size());
  };

  for (const ast::Expr &index : indicesOf(subscript)) {
    if (index.kind == Kind::None)
      fail(index.location, "'None' adds an axis to a tile, but '{0}' is a view", subscript.source);
    if (index.kind == Kind::Range) {
      if (!isOmitted(index.operands[2]))
        fail(index.operands[2].location, "a view has no step; load a tile and slice that");
      // A start that was read outside a tensor counts as 0, as x[ends[i - 1]:ends[i]] needs.
      Value start = arithmetic.emit<tile::FreezeOp>(evaluateBound(index.operands[0], zero));
      keep(start, evaluateBound(index.operands[1], extent()));
    } else if (Item item = evaluatePosition(index); const auto *span = item.as<Span>()) {
      keep(span->start,
           arithmetic.emit<arith::AddIOp>(span->start, arithmetic.integer(span->length)));
    } else if (isTile(item)) {
      fail(index.location,
           "a tile can index a load or a store, but '{0}' is a view; give every axis "
           "an integer, a span or ':'",
           subscript.source);
    } else {
      starts.push_back(scalarIndex(at(index.location), item));
    }
  }
  while (std::ssize(starts) < view.getType().getRank())
    keep(zero, extent());
  return arithmetic.item(cast<View>(arithmetic.emit<tile::SubviewOp>(view, starts, ends, axes)));
}

Item Generator::sliceTile(Value source, const ast::Expr &subscript) {
  ArrayRef<int64_t> extents = tile::shapeOf(source.getType());
  countIndices(subscript, std::ssize(extents), /*needsAll=*/true);
  auto bound = [&](const ast::Expr &expr, int64_t fallback) {
    return isOmitted(expr) ? fallback : evaluate(expr).staticInteger("an index into a tile");
  };

  SmallVector<int64_t> offsets, strides, counts, shape;
  SmallVector<std::pair<int64_t, Value>> picks; // The axes with a run-time index.
  for (const ast::Expr &index : indicesOf(subscript)) {
    if (index.kind == Kind::None) {
      shape.push_back(1);
      continue;
    }
    int64_t extent = extents[offsets.size()];
    bool isRange = index.kind == Kind::Range;
    std::optional<Item> single = isRange ? std::nullopt : std::optional(evaluate(index));
    if (single && !single->knownInteger()) {
      picks.emplace_back(offsets.size(), at(index.location).index(*single, "an index into a tile"));
      offsets.push_back(0);
      strides.push_back(1);
      counts.push_back(extent);
      continue;
    }
    int64_t start = single ? *single->knownInteger() : bound(index.operands[0], 0);
    int64_t end = isRange ? bound(index.operands[1], extent) : std::min(start, extent) + 1;
    int64_t stride = isRange ? bound(index.operands[2], 1) : 1;
    if (start < 0 || end > extent || start >= end)
      fail(index.location, "'{0}' must select at least one element within 0:{1}, but gives {2}",
           index.source, extent,
           isRange ? llvm::formatv("{0}:{1}", start, end).str() : std::to_string(start));
    if (stride < 1)
      fail(index.location, "a slice's step must be positive, but this is {0}", stride);
    offsets.push_back(start);
    strides.push_back(std::min(stride, extent));
    counts.push_back((end - start - 1) / stride + 1);
    if (isRange)
      shape.push_back(counts.back());
  }

  Arithmetic arithmetic = at(subscript.location);
  Type type = tile::valueType(counts, getElementTypeOrSelf(source));
  Value slice = arithmetic.emit<tile::SliceOp>(type, source, offsets, strides);
  for (auto [axis, index] : picks)
    slice = pickAlong(arithmetic, slice, axis, index);
  return arithmetic.item(shape.empty() ? arithmetic.emit<tile::ExtractOp>(slice)
                                       : arithmetic.reshape(slice, shape));
}

} // namespace raddle::frontend
