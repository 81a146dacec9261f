// The built-in functions on the bits of elements, and on how they are packed.
#include "compiler/frontend/irgen/builtins.h"

#include "compiler/frontend/syntax/source.h"
#include "compiler/target/target.h"
#include "dialects/layout/algebra.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using tile::shapeOf;

Item number(Arithmetic &a, int64_t value) { return a.item(Literal{value}); }

Value readAs(Arithmetic &a, Value source, Type element) {
  return a.emit<tile::BitcastOp>(tile::valueType(shapeOf(source.getType()), element), source);
}

/// Between types of different widths, the first of the narrower elements is a wider one's low bits.
Item bitcast(Arithmetic &a, Arguments arguments) {
  Type to = arguments[0].elementType(), i64 = IntegerType::get(to.getContext(), 64);
  Value source = a.value(arguments[1]);
  for (Type element : {to, getElementTypeOrSelf(source)})
    if (element.isInteger(1) || element.isTF32())
      fail(arguments[1].location, "bitcast neither takes nor gives {0}; cast through {1}",
           spell(element), element.isTF32() ? "f32" : "u8");
  int64_t own = getElementTypeOrSelf(source).getIntOrFloatBitWidth();
  int64_t wanted = to.getIntOrFloatBitWidth();
  if (arguments[1].as<Literal>() && a.isInteger(arguments[1])) {
    int64_t bits = *arguments[1].knownInteger();
    if (!llvm::isUIntN(wanted, bits) && !llvm::isIntN(wanted, bits))
      fail(arguments[1].location, "{0} has more than the {1} bits of {2}", bits, wanted, spell(to));
    own = wanted;
  }
  if (own == wanted)
    return a.item(readAs(a, source, to));

  int64_t ratio = std::max(own, wanted) / std::min(own, wanted);
  SmallVector<int64_t> shape(shapeOf(source.getType()));
  if (shape.empty())
    fail(arguments[1].location,
         "a scalar keeps its width in a bitcast, but this is {0} of {1} bits "
         "and {2} has {3}; cast it first",
         arguments[1].describe(), own, spell(to), wanted);
  if (Operation *maker = source.getDefiningOp(); own == 64 && !to.isUnsignedInteger(32) && maker &&
                                                 maker->getNumOperands() == 2 &&
                                                 maker->hasTrait<OpTrait::Elementwise>())
    fail(arguments[1].location,
         "arithmetic on integers gives i64, so this would make {0} {1} of each element; for the "
         "low 32 bits write bitcast<{1}>(u32(...)), and for all of them go through bitcast<u32>",
         ratio, spell(to));
  if (own < wanted && shape.back() % ratio != 0)
    fail(arguments[1].location, "each {0} takes {1} elements of the last axis, but this is {2}",
         spell(to), ratio, arguments[1].describe());
  SmallVector<int64_t> apart(shape);
  apart.back() /= own < wanted ? ratio : 1;
  apart.push_back(own < wanted ? ratio : 1);
  Item codes = a.item(a.reshape(readAs(a, source, i64), apart));
  apart.back() = ratio;
  auto last = static_cast<int64_t>(shape.size());
  Item shifts = a.binary("*", a.item(a.positions(apart, last)), number(a, std::min(own, wanted)));
  Value moved = a.value(a.binary(own < wanted ? "<<" : ">>", codes, shifts));
  if (own < wanted)
    moved = a.emit<tile::ReduceOp>(moved, last, tile::ReduceKind::Sum);
  shape.back() = shape.back() * own / wanted;
  return a.item(readAs(a, a.reshape(moved, shape), to));
}

Item random(Arithmetic &a, Arguments arguments) {
  for (const Item &operand : arguments)
    if (!a.isInteger(operand))
      fail(operand.location, "random needs an integer seed and integer indices, but this is {0}",
           operand.describe());
  Builder types(arguments[0].location.getContext());
  ArrayRef<int64_t> shape = shapeOf(a.commonType(arguments[0], arguments[1], "random"));
  Value seed = a.broadcast(a.cast(arguments[0], types.getI64Type()), shape);
  Value index = a.broadcast(a.cast(arguments[1], types.getI64Type()), shape);
  return a.item(a.emit<tile::RandomOp>(tile::valueType(shape, types.getF32Type()), seed, index));
}

/// Each leaf of the order becomes an axis, and the axes change places.
Builtin reordering(StringRef name, bool isInverse) {
  return {
      name, {"t"}, [=](Arithmetic &a, Arguments arguments) {
        Value source = a.tileOf(arguments[0], "the operand of " + name);
        Type element = getElementTypeOrSelf(source);
        if (!tile::isNarrow(element))
          fail(arguments[0].location, "{0} orders elements of 4 or 8 bits, but this is {1}", name,
               arguments[0].describe());
        layout::Layout order =
            operandOrder(*everyTarget().front().mma.sixteenBit, element.getIntOrFloatBitWidth());
        ArrayRef<int64_t> shape = shapeOf(source.getType());
        if (shape.back() % order.size() != 0)
          fail(arguments[0].location, "{0} orders each {1} elements of a row, but this is {2}",
               name, order.size(), arguments[0].describe());
        std::vector<layout::Layout> leaves =
            (isInverse ? layout::rightInverse(order) : order).leaves();
        std::ranges::reverse(leaves);
        SmallVector<int64_t> apart(shape), axes = llvm::to_vector(llvm::seq<int64_t>(shape.size()));
        apart.back() /= order.size();
        apart.resize(shape.size() + leaves.size());
        for (const layout::Layout &leaf : leaves) {
          axes.push_back(std::ssize(shape) + llvm::count_if(leaves, [&](const auto &other) {
                           return other.stride() > leaf.stride();
                         }));
          apart[axes.back()] = leaf.extent();
        }
        return a.item(a.reshape(a.emit<tile::PermuteOp>(a.reshape(source, apart), axes), shape));
      }};
}

} // namespace

std::vector<Builtin> bitBuiltins() {
  return {{"bitcast", {"type", "x"}, bitcast},
          {"random", {"seed", "indices"}, random},
          reordering("to_operand_order", false),
          reordering("from_operand_order", true)};
}

} // namespace raddle::frontend
