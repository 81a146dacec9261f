// Rewrites each access through views as an access to a window on a tensor argument, with the
// views' edges as bounds. Later passes then see one form of address.
//
//     let row = x[b, lo:hi]       %first = clamp(lo, 0, N)
//     row[span(i, 64)]        →   %w = sched.window %x[b, %first + i] bounds [1] [%first] [%last]
//                                 sched.load %w
#include "compiler/passes/passes.h"
#include "compiler/passes/scalar_builder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace raddle {
namespace {

/// What a view shows of one axis of its tensor argument.
struct Interval {
  Value origin; ///< The tensor's index of the view's index 0.
  /// Only [lower, upper) is inside. Null where that is the whole axis.
  Value lower, upper;
};

struct ResolvedView {
  Value tensor;
  SmallVector<Interval> intervals; ///< One for each axis of the tensor.
  SmallVector<int64_t> axes;       ///< The tensor's axis for each axis of the view.
};

class ViewResolver {
public:
  explicit ViewResolver(Operation *user)
      : builder(user), scalars(builder, user->getLoc()), location(user->getLoc()) {}

  sched::WindowOp window(Value view, ValueRange offsets, ArrayRef<int64_t> axes, Type content) {
    ResolvedView resolved = resolve(view);
    for (auto [axis, offset] : llvm::zip(resolved.axes, offsets))
      resolved.intervals[axis].origin = scalars.add(offset, resolved.intervals[axis].origin);
    SmallVector<Value> starts, lower, upper;
    SmallVector<int64_t> bounded;
    for (auto [axis, interval] : llvm::enumerate(resolved.intervals)) {
      starts.push_back(interval.origin);
      if (!interval.lower)
        continue;
      bounded.push_back(axis);
      lower.push_back(interval.lower);
      upper.push_back(interval.upper);
    }
    auto tensorAxes = llvm::map_to_vector(axes, [&](int64_t axis) { return resolved.axes[axis]; });
    return sched::WindowOp::create(builder, location, builder.getType<sched::WindowType>(content),
                                   resolved.tensor, starts, tensorAxes, bounded, lower, upper);
  }

  Value extent(Value view, int64_t axis) {
    ResolvedView resolved = resolve(view);
    return length(resolved, resolved.axes[axis]);
  }

private:
  Value length(const ResolvedView &view, int64_t tensorAxis) {
    if (const Interval &interval = view.intervals[tensorAxis]; interval.lower)
      return scalars.sub(interval.upper, interval.lower);
    return builder.createOrFold<tile::ExtentOp>(location, builder.getI64Type(), view.tensor,
                                                tensorAxis);
  }

  ResolvedView resolve(Value view) {
    auto subview = view.getDefiningOp<tile::SubviewOp>();
    if (!subview) {
      int64_t rank = cast<tile::ViewType>(view.getType()).getRank();
      return {view, SmallVector<Interval>(rank, {scalars.get(0)}),
              llvm::to_vector(llvm::seq(rank))};
    }
    ResolvedView resolved = resolve(subview.getSource());
    for (auto [axis, start] : llvm::enumerate(subview.getStarts())) {
      Interval &interval = resolved.intervals[resolved.axes[axis]];
      const int64_t *kept = llvm::find(subview.getAxes(), static_cast<int64_t>(axis));
      if (kept == subview.getAxes().end()) {
        interval.origin = scalars.add(start, interval.origin);
        continue;
      }
      Value end = subview.getEnds()[kept - subview.getAxes().begin()];
      Value size = length(resolved, resolved.axes[axis]);
      if (matchPattern(start, m_Zero()) && isWholeAxis(end, size, subview.getSource(), axis))
        continue;
      Value first = scalars.clamp(start, 0, size);
      Value lower = scalars.add(first, interval.origin);
      interval = {lower, lower, scalars.add(scalars.clamp(end, first, size), interval.origin)};
    }
    resolved.axes =
        llvm::map_to_vector(subview.getAxes(), [&](int64_t axis) { return resolved.axes[axis]; });
    return resolved;
  }

  static bool isWholeAxis(Value end, Value size, Value source, uint64_t axis) {
    if (auto extent = end.getDefiningOp<tile::ExtentOp>())
      return extent.getSource() == source && extent.getAxis() == axis;
    return isEqualConstantIntOrValue(end, size);
  }

  OpBuilder builder;
  ScalarBuilder scalars;
  Location location;
};

/// With an index for each element, the two tiles can share a layout.
template <typename Op>
Value spreadIndices(Op op, RankedTensorType tile) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  RankedTensorType spread = tile.clone(builder.getI64Type());
  SmallVector<int64_t> line(tile.getRank(), 1);
  line[op.getAlong()] = tile.getDimSize(op.getAlong());
  return builder.createOrFold<tile::BroadcastOp>(
      spread, builder.createOrFold<tile::ReshapeOp>(spread.clone(line), op.getIndices()));
}

} // namespace

LogicalResult resolveViews(tile::KernelOp kernel, const PassContext &context) {
  IRRewriter rewriter(kernel);
  kernel.walk([&](Operation *op) {
    rewriter.setInsertionPoint(op);
    auto windowOf = [&](auto access, Value view, Value moved) {
      return ViewResolver(op).window(view, access.getOffsets(), access.getAxes(), moved.getType());
    };
    if (auto load = dyn_cast<tile::LoadOp>(op)) {
      rewriter.replaceOpWithNewOp<sched::LoadOp>(op, load.getType(),
                                                 windowOf(load, load.getSource(), load));
    } else if (auto store = dyn_cast<tile::StoreOp>(op)) {
      Value window = windowOf(store, store.getTarget(), store.getValue());
      rewriter.replaceOpWithNewOp<sched::StoreOp>(op, store.getValue(), window, store.getAdd(),
                                                  /*partial=*/false);
    } else if (auto gather = dyn_cast<tile::GatherOp>(op)) {
      Value window = windowOf(gather, gather.getSource(), gather);
      Value indices = spreadIndices(gather, gather.getType());
      rewriter.replaceOpWithNewOp<sched::GatherOp>(op, gather.getType(), window, indices,
                                                   gather.getAlong());
    } else if (auto scatter = dyn_cast<tile::ScatterOp>(op)) {
      Value window = windowOf(scatter, scatter.getTarget(), scatter.getValue());
      Value indices = spreadIndices(scatter, scatter.getValue().getType());
      rewriter.replaceOpWithNewOp<sched::ScatterOp>(op, scatter.getValue(), window, indices,
                                                    scatter.getAlong(), scatter.getAdd());
    } else if (auto fetch = dyn_cast<tile::FetchOp>(op)) {
      Value window = windowOf(fetch, fetch.getTarget(), fetch);
      Value indices = spreadIndices(fetch, fetch.getType());
      rewriter.replaceOpWithNewOp<sched::FetchOp>(op, fetch.getType(), fetch.getValue(), window,
                                                  indices, fetch.getAlong(), fetch.getKind());
    }
  });
  kernel.walk([&](tile::ExtentOp extent) {
    if (!isa<BlockArgument>(extent.getSource()))
      rewriter.replaceOp(extent, ViewResolver(extent).extent(extent.getSource(), extent.getAxis()));
  });
  return simplify(kernel, context);
}

} // namespace raddle
