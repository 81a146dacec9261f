// An index that comes from an element outside its view is outside too. This pass computes which
// elements those are, for just the values that reach an index and may hold one, and replaces such
// an index with one that lies before any view. Later passes need not know the rule.
//
//     cache[slots[t], :] = x     →     cache[where(cols(t) < T, slots[t], -2²⁰), :] = x
#include "compiler/analysis/queries.h"
#include "compiler/analysis/ranges.h"
#include "compiler/passes/passes.h"
#include "dialects/tile/element_flow.h"

#include "mlir/Dialect/Utils/StructuredOpsUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
namespace {

/// An index so negative that no tile reaches a view from it, and as aligned as any offset.
constexpr int64_t nowhere = -tile::maxTileElements;

/// The operands with which a load, a store or a subview picks elements of a view.
struct Address {
  Value view;
  MutableArrayRef<OpOperand> starts; ///< One for each axis of the view.
  ArrayRef<int64_t> axes;            ///< Those that the result keeps.
  OpOperand *indices = nullptr;      ///< Of a gather or a scatter,
  int64_t along = 0;                 ///< and their position among `axes`.
  MutableArrayRef<OpOperand> ends;   ///< Of a subview, one for each of `axes`.

  SmallVector<Value> values() const {
    SmallVector<Value> all;
    for (OpOperand &bound : llvm::concat<OpOperand>(starts, ends))
      all.push_back(bound.get());
    if (indices)
      all.push_back(indices->get());
    return all;
  }
};

std::optional<Address> addressOf(Operation *op) {
  auto views = llvm::make_filter_range(
      op->getOperands(), [](Value operand) { return isa<tile::ViewType>(operand.getType()); });
  Value view = views.empty() ? Value() : *views.begin();
  return llvm::TypeSwitch<Operation *, std::optional<Address>>(op)
      .Case([&](tile::SubviewOp subview) {
        return Address{.view = view,
                       .starts = subview.getStartsMutable(),
                       .axes = subview.getAxes(),
                       .ends = subview.getEndsMutable()};
      })
      .Case<tile::LoadOp, tile::StoreOp>(
          [&](auto access) { return Address{view, access.getOffsetsMutable(), access.getAxes()}; })
      .Case<tile::GatherOp, tile::ScatterOp, tile::FetchOp>([&](auto access) {
        return Address{view, access.getOffsetsMutable(), access.getAxes(),
                       &access.getIndicesMutable(), static_cast<int64_t>(access.getAlong())};
      })
      .Default(std::nullopt);
}

std::optional<Address> addressOf(Value value) {
  return value.getDefiningOp() ? addressOf(value.getDefiningOp()) : std::nullopt;
}

/// The values from which `value` inherits being outside.
SmallVector<Value> sourcesOf(Value value) {
  std::optional<Address> address = addressOf(value);
  if (tile::picksExtreme(value.getDefiningOp()) || value.getDefiningOp<tile::SortOp>())
    return value.getDefiningOp()->getOperands();
  if (!address)
    return tile::elementSourcesOf(value);
  SmallVector<Value> sources = address->values();
  sources.push_back(address->view);
  return sources;
}

/// An axis along which a load, or the fixed index of a subview, may leave its view.
struct Edge {
  int64_t axis;
  bool mayStartBefore, mayEndAfter;
};

SmallVector<Edge> edgesOf(Operation *op, const Address &address, Ranges &ranges) {
  SmallVector<Edge> edges;
  for (auto [axis, operand] : llvm::enumerate(address.starts)) {
    int64_t along = llvm::find(address.axes, int64_t(axis)) - address.axes.begin();
    bool isKept = along < std::ssize(address.axes);
    if (isKept && isa<tile::SubviewOp>(op))
      continue;
    Value start = operand.get();
    int64_t length = isKept ? tile::shapeOf(op->getResultTypes()[0])[along] : 1;
    if (address.indices && along == address.along)
      std::tie(start, length) = std::pair(address.indices->get(), 1);
    Edge edge{int64_t(axis), !startsInside(start, ranges),
              !endsInside(start, length, address.view, axis, ranges)};
    if (edge.mayStartBefore || edge.mayEndAfter)
      edges.push_back(edge);
  }
  return edges;
}

/// The values that reach an index and may be outside, and the edges that they come from.
struct Suspects {
  DenseSet<Value> values;
  DenseMap<Operation *, SmallVector<Edge>> edges;
};

Suspects findSuspects(tile::KernelOp kernel) {
  llvm::SetVector<Value> reachIndices, mayBeOutside;
  kernel.walk([&](Operation *op) {
    if (std::optional<Address> address = addressOf(op))
      reachIndices.insert_range(address->values());
  });
  Suspects suspects;
  DenseMap<Value, SmallVector<Value>> heirs;
  Ranges ranges;
  for (size_t i = 0; i < reachIndices.size(); ++i) {
    Value value = reachIndices[i];
    for (Value source : sourcesOf(value)) {
      reachIndices.insert(source);
      heirs[source].push_back(value);
    }
    Operation *op = value.getDefiningOp();
    if (std::optional<Address> address = addressOf(value)) {
      suspects.edges[op] = edgesOf(op, *address, ranges);
      if (!suspects.edges[op].empty())
        mayBeOutside.insert(value);
    }
  }
  for (size_t i = 0; i < mayBeOutside.size(); ++i)
    mayBeOutside.insert_range(heirs.lookup(mayBeOutside[i]));
  suspects.values.insert_range(mayBeOutside);
  return suspects;
}

/// Gives each suspect a mask of its elements that are inside, and guards the indices with them.
class Guard {
public:
  Guard(tile::KernelOp kernel, Suspects suspects)
      : builder(kernel.getLoc(), kernel.getContext()), suspects(std::move(suspects)) {}

  void visit(Block &block) {
    for (Operation &op : llvm::make_early_inc_range(block))
      llvm::TypeSwitch<Operation *>(&op)
          .Case<scf::ForOp, scf::IfOp>([&](auto structured) { visit(structured); })
          .Case([&](tile::ParallelOp parallel) { visit(*parallel.getBody()); })
          .Default([&](Operation *plain) { visit(plain); });
  }

private:
  void visit(Operation *op) {
    moveTo(op);
    std::optional<Address> address = addressOf(op);
    if (op->getNumResults() == 1 && suspects.values.contains(op->getResult(0))) {
      Value mask = address ? maskOfAccess(op, *address) : maskOfComputation(op);
      masks[op->getResult(0)] = mask;
    }
    if (address)
      guard(op, *address);
  }

  void visit(scf::ForOp loop) {
    moveTo(loop);
    SmallVector<unsigned> numbers = suspectResults(loop);
    for (unsigned number : numbers) {
      Value initial = maskOf(loop.getInitArgs()[number]);
      loop.getInitArgsMutable().append(initial);
      masks[loop.getRegionIterArg(number)] =
          loop.getBody()->addArgument(initial.getType(), loop.getLoc());
    }
    yieldMasks(loop, numbers);
  }

  void visit(scf::IfOp branch) { yieldMasks(branch, suspectResults(branch)); }

  SmallVector<unsigned> suspectResults(Operation *op) {
    return llvm::filter_to_vector(llvm::seq(op->getNumResults()), [&](unsigned number) {
      return suspects.values.contains(op->getResult(number));
    });
  }

  /// Visits the op's regions, and has it give the masks of these results after its own.
  void yieldMasks(Operation *op, ArrayRef<unsigned> numbers) {
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        visit(block);
        Operation *yield = block.getTerminator();
        moveTo(yield);
        for (unsigned number : numbers)
          yield->insertOperands(yield->getNumOperands(), maskOf(yield->getOperand(number)));
      }
    if (numbers.empty())
      return;
    OperationState state(op->getLoc(), op->getName(), op->getOperands(),
                         op->getRegion(0).front().getTerminator()->getOperandTypes());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    moveTo(op);
    ResultRange results = builder.create(state)->getResults();
    for (auto [number, mask] : llvm::zip_equal(numbers, results.take_back(numbers.size())))
      masks[results[number]] = mask;
    op->replaceAllUsesWith(results.drop_back(numbers.size()));
    op->erase();
  }

  Value maskOfComputation(Operation *op) {
    Value result = op->getResult(0);
    if (tile::picksExtreme(op))
      return anyAlong(maskOf(op->getOperand(0)), cast<tile::ReduceOp>(op).getAxis());
    if (auto sort = dyn_cast<tile::SortOp>(op))
      return spread(anyAlong(maskOf(sort.getSource()), sort.getAxis()), result);
    if (tile::rearranges(op)) {
      auto operands = llvm::map_to_vector(op->getOperands(), [&](Value v) { return maskOf(v); });
      return clone(builder, op, maskTypeOf(result), operands)->getResult(0);
    }
    Value mask = uniform(maskTypeOf(result), true);
    if (auto select = dyn_cast<arith::SelectOp>(op))
      return both(make<arith::SelectOp>(select.getCondition(), maskOf(select.getTrueValue()),
                                        maskOf(select.getFalseValue())),
                  maskOf(select.getCondition()));
    for (Value operand : op->getOperands())
      mask = both(mask, maskOf(operand));
    if (tile::isLogical(op))
      for (Value operand : op->getOperands()) {
        Value decides =
            make<arith::XOrIOp>(operand, uniform(operand.getType(), isa<arith::AndIOp>(op)));
        mask = make<arith::OrIOp>(mask, both(maskOf(operand), decides));
      }
    return mask;
  }

  Value anyAlong(Value mask, int64_t axis) {
    Type numbers = tile::valueType(tile::shapeOf(mask.getType()), builder.getF32Type());
    Value any =
        make<tile::ReduceOp>(make<tile::CastOp>(numbers, mask), axis, tile::ReduceKind::Max);
    return make<tile::CastOp>(maskTypeOf(any), any);
  }

  /// A view's mask is one scalar, which tells whether its fixed indices are inside.
  Value maskOfAccess(Operation *op, const Address &address) {
    Type type = maskTypeOf(op->getResult(0));
    Value mask = both(uniform(type, true), maskOf(address.view));
    for (OpOperand &start : address.starts)
      mask = both(mask, maskOf(start.get()));
    if (address.indices)
      mask = both(mask, alongAxis(maskOf(address.indices->get()), type, address.along));

    using enum arith::CmpIPredicate;
    for (Edge edge : suspects.edges.lookup(op)) {
      Value positions = positionsOf(address, edge.axis, type);
      Value extent = make<tile::ExtentOp>(builder.getI64Type(), address.view, edge.axis);
      if (edge.mayStartBefore)
        mask = both(mask, make<arith::CmpIOp>(sge, positions, uniform(positions.getType(), 0)));
      if (edge.mayEndAfter)
        mask = both(mask, make<arith::CmpIOp>(slt, positions, spread(extent, positions)));
    }
    return mask;
  }

  /// The indices that an access takes along an axis of its view, as a line of the tile `type`.
  Value positionsOf(const Address &address, int64_t axis, Type type) {
    Value start = address.starts[axis].get();
    int64_t along = llvm::find(address.axes, axis) - address.axes.begin();
    if (along == std::ssize(address.axes))
      return start;
    if (address.indices && along == address.along)
      return alongAxis(address.indices->get(), type, along);
    Value iota = make<tile::IotaOp>(lineOf(type, along, builder.getI64Type()), along);
    return make<arith::AddIOp>(iota, spread(start, iota));
  }

  void guard(Operation *op, const Address &address) {
    auto replace = [&](OpOperand &operand, Value mask) {
      operand.set(
          make<arith::SelectOp>(mask, operand.get(), uniform(operand.get().getType(), nowhere)));
    };
    if (llvm::none_of(address.values(), [&](Value value) { return masks.contains(value); }))
      return;
    remark(op->getLoc(), "index.checked", "it may come from outside a tensor, so that is checked");
    for (auto [axis, end] : llvm::zip(address.axes, address.ends))
      replace(end, both(maskOf(address.starts[axis].get()), maskOf(end.get())));
    for (OpOperand &start : address.starts)
      if (Value mask = masks.lookup(start.get()))
        replace(start, mask);
    if (Value mask = address.indices ? masks.lookup(address.indices->get()) : Value())
      replace(*address.indices, mask);
  }

  void moveTo(Operation *op) {
    builder.setInsertionPoint(op);
    builder.setLoc(op->getLoc());
  }

  template <typename Op, typename... Operands>
  Value make(Operands... operands) {
    return builder.createOrFold<Op>(operands...);
  }

  Type maskTypeOf(Value value) {
    return tile::valueType(tile::shapeOf(value.getType()), builder.getI1Type());
  }

  Value maskOf(Value value) {
    Value mask = masks.lookup(value);
    return mask ? mask : uniform(maskTypeOf(value), true);
  }

  Value uniform(Type type, int64_t number) {
    Type element = getElementTypeOrSelf(type);
    Value scalar = arith::ConstantOp::create(builder, builder.getIntegerAttr(element, number));
    return type == element ? scalar : make<tile::BroadcastOp>(type, scalar);
  }

  /// `value`, repeated to the shape of `like`.
  Value spread(Value value, Value like) {
    Type type = tile::valueType(tile::shapeOf(like.getType()), getElementTypeOrSelf(value));
    return type == value.getType() ? value : make<tile::BroadcastOp>(type, value);
  }

  Value both(Value mask, Value other) { return make<arith::AndIOp>(mask, spread(other, mask)); }

  static Type lineOf(Type type, int64_t along, Type element) {
    SmallVector<int64_t> shape(tile::shapeOf(type).size(), 1);
    shape[along] = tile::shapeOf(type)[along];
    return tile::valueType(shape, element);
  }

  Value alongAxis(Value vector, Type type, int64_t along) {
    return make<tile::ReshapeOp>(lineOf(type, along, getElementTypeOrSelf(vector)), vector);
  }

  ImplicitLocOpBuilder builder;
  Suspects suspects;
  DenseMap<Value, Value> masks;
};

/// Only the dialect's text can give a gather an offset along its indices.
void foldOffsetIntoIndices(const Address &address) {
  OpOperand &offset = address.starts[address.axes[address.along]];
  if (matchPattern(offset.get(), m_Zero()))
    return;
  ImplicitLocOpBuilder builder(offset.getOwner()->getLoc(), offset.getOwner());
  Value indices = address.indices->get();
  address.indices->set(arith::AddIOp::create(
      builder, indices, tile::BroadcastOp::create(builder, indices.getType(), offset.get())));
  offset.set(arith::ConstantIntOp::create(builder, 0, 64));
}

} // namespace

LogicalResult guardIndices(tile::KernelOp kernel, const PassContext &) {
  kernel.walk([](Operation *op) {
    if (std::optional<Address> address = addressOf(op); address && address->indices)
      foldOffsetIntoIndices(*address);
  });
  Guard(kernel, findSuspects(kernel)).visit(*kernel.getBody());
  for (tile::FreezeOp freeze : collect<tile::FreezeOp>(kernel)) {
    freeze.replaceAllUsesWith(freeze.getSource());
    freeze.erase();
  }
  return success();
}

} // namespace raddle
