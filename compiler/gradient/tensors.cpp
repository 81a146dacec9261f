#include "compiler/gradient/tensors.h"

#include "compiler/analysis/axis_groups.h"
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/gradient/tidy.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

/// The extent as a message shows it.
std::string spell(Value extent) {
  if (std::optional<int64_t> known = getConstantIntValue(extent))
    return std::to_string(*known);
  for (OpOperand &use : extent.getUses())
    if (auto shape = dyn_cast<tile::ShapeOp>(use.getOwner()))
      return cast<StringAttr>(shape.getTexts()[use.getOperandNumber() - 1]).str();
  return "?";
}

std::string unusedName(tile::KernelOp kernel, const std::string &wanted) {
  auto isTaken = [&](StringRef name) {
    return llvm::is_contained(kernel.getArgumentNames().getAsValueRange<StringAttr>(), name) ||
           llvm::is_contained(kernel.getDimensions().getAsValueRange<StringAttr>(), name);
  };
  std::string name = wanted;
  for (int number = 2; isTaken(name); ++number)
    name = wanted + "_" + std::to_string(number);
  return name;
}

/// The axis before the last along which the kernel cuts tensors of this shape into tiles. Any other
/// may be short, as that of the heads is.
size_t rowAxisOf(Value tensor) {
  ValueRange extents = declaredExtentsOf(tensor);
  size_t found = extents.size() - 2;
  kernelOf(tensor).walk([&](tile::LoadOp load) {
    Address address = Address::of(load);
    if (llvm::equal(declaredExtentsOf(address.tensor), extents))
      for (size_t axis : llvm::seq(extents.size() - 1))
        if (address.axes[axis].length > 1 && !getConstantIntValue(extents[axis]))
          found = axis;
  });
  return found;
}

/// Rows of the last axis.
Shape sweptTile(Value tensor, int64_t elements) {
  int64_t longestRow = std::min<int64_t>(512, elements);
  ArrayRef<int64_t> extents = cast<tile::ViewType>(tensor.getType()).getShape();
  auto upTo = [&](size_t axis, int64_t most) {
    return ShapedType::isStatic(extents[axis]) ? std::clamp<int64_t>(extents[axis], 1, most) : most;
  };
  if (extents.size() < 2)
    return extents.empty() ? Shape() : Shape{upTo(0, elements)};
  Shape lengths(extents.size(), 0);
  lengths.back() = upTo(extents.size() - 1, longestRow);
  size_t rows = rowAxisOf(tensor);
  lengths[rows] =
      upTo(rows, static_cast<int64_t>(llvm::bit_floor<uint64_t>(elements / lengths.back())));
  return lengths;
}

} // namespace

tile::KernelOp kernelOf(Value tensor) {
  return cast<tile::KernelOp>(tensor.getParentBlock()->getParentOp());
}

StringRef nameOf(Value argument) {
  return kernelOf(argument).getArgumentName(cast<BlockArgument>(argument).getArgNumber());
}

tile::Access accessOf(Value argument) {
  return kernelOf(argument).getArgumentAccess(cast<BlockArgument>(argument).getArgNumber());
}

bool isOnHost(Value scalar) {
  return isa<tile::KernelOp>(scalar.getParentBlock()->getParentOp()) && toHostExpr(scalar);
}

Value addTensor(tile::KernelOp kernel, const Twine &name, tile::Access access, Type element,
                ValueRange extents, Location location) {
  Shape shape = llvm::map_to_vector(extents, [](Value extent) {
    return getConstantIntValue(extent).value_or(ShapedType::kDynamic);
  });
  SmallVector<std::string> texts = llvm::map_to_vector(extents, spell);
  Value tensor = kernel.addArgument(unusedName(kernel, name.str()),
                                    tile::ViewType::get(shape, element), access, location);
  TileBuilder builder = hostBuilder(kernel);
  tile::ShapeOp::create(builder, location, tensor, extents,
                        builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(texts)));
  return tensor;
}

Value addTensorLike(Value model, const Twine &name, tile::Access access, Type element) {
  Value tensor = addTensor(kernelOf(model), name, access, element ? element : elementOf(model),
                           declaredExtentsOf(model), model.getLoc());
  // Views of the two then have the same extents known.
  tensor.setType(
      tile::ViewType::get(cast<tile::ViewType>(model.getType()).getShape(), elementOf(tensor)));
  return tensor;
}

tile::ParallelOp sweep(TileBuilder builder, Value tensor,
                       function_ref<void(TileBuilder &, const Address &)> visit, int64_t elements) {
  Shape lengths = sweptTile(tensor, elements);
  TileBuilder host = hostBuilder(kernelOf(tensor));
  SmallVector<Value> counts;
  for (auto [extent, length] : llvm::zip(declaredExtentsOf(tensor), lengths))
    counts.push_back(host.scalars().ceilDiv(extent, std::max<int64_t>(length, 1)));
  builder.setLoc(tensor.getLoc());
  auto block = tile::ParallelOp::create(builder, counts);
  builder.setInsertionPoint(block.getBody()->getTerminator());
  Address address{tensor};
  for (auto [index, length] : llvm::zip(block.getIndices(), lengths))
    address.axes.push_back(
        {.offset = builder.scalars().mul(index, std::max<int64_t>(length, 1)), .length = length});
  visit(builder, address);
  return block;
}

tile::ParallelOp fillWithZeros(const TileBuilder &builder, Value tensor) {
  return sweep(builder, tensor, [](TileBuilder &inside, const Address &address) {
    address.store(inside, inside.zeros(address.shape()));
  });
}

tile::ParallelOp copy(const TileBuilder &builder, Value from, Value to) {
  return sweep(builder, from, [&](TileBuilder &inside, const Address &address) {
    address.in(to).store(inside, address.load(inside));
  });
}

void dropUnreadStores(tile::KernelOp kernel, ArrayRef<Value> awaited) {
  for (bool changed = true; std::exchange(changed, false);) {
    tidy(kernel);
    DenseSet<Value> read(llvm::from_range, awaited);
    kernel.walk([&](Operation *op) {
      if (isRead(op) && !op->use_empty())
        read.insert(tile::tensorAccessedBy(op));
    });
    kernel.walk([&](Operation *op) {
      Value tensor = isWrite(op) ? tile::tensorAccessedBy(op) : Value();
      if (tensor && accessOf(tensor) == tile::Access::Scratch && !read.contains(tensor)) {
        op->erase();
        changed = true;
      }
    });
  }
}

} // namespace raddle::gradient
