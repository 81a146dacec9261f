// A window as one thread sees it, from its own coordinate in the tile.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::lowering {

class ThreadWindow {
public:
  /// Along this axis of the tensor the thread sees only one position, `index` from the window's
  /// start.
  struct Pick {
    int64_t axis;
    Int index;
  };

  ThreadWindow(Lowering &lowering, sched::WindowOp window, ArrayRef<Int> coordinate,
               ArrayRef<Pick> picks = {});

  /// Of the element that is `step` from the thread's coordinate. Padding is outside.
  Value contains(ArrayRef<int64_t> step);
  Int address(ArrayRef<int64_t> step);

  /// The two halves of `contains`: along one axis of the tile, and along all the others.
  Value containsAlong(int axis, int64_t step);
  Value containsAcross(int axis, ArrayRef<int64_t> step);
  /// How many elements are inside along `axis`, from the thread's coordinate on; may be negative.
  Int remaining(int axis) const { return axes[axis].upper; }

private:
  struct Axis {
    Int stride, lower, upper;
  };

  Int strideBytes(size_t axis);
  /// The lower edge is null where the window can't start before it.
  std::pair<Int, Int> edges(size_t axis);

  Lowering &lowering;
  Emitter &emit;
  sched::WindowOp window;
  SmallVector<Axis> axes;
  Int origin;
  Value droppedInside;
};

} // namespace raddle::lowering
