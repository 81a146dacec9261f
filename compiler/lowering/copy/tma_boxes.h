// Cuts a window into the boxes in which TMA moves it.
//
// TMA clips only at a tensor's edge. At a view's, a box that lies outside is given a
// coordinate outside the tensor, and one that the edge cuts is taken as smaller boxes, down to
// single rows. The swizzle acts on addresses, so those land where the whole box would have put
// them.
#pragma once

#include "compiler/lowering/core/lowering.h"

namespace raddle::lowering {

class Boxes {
public:
  /// Some rows of the window, which are all inside or all outside.
  struct Rows {
    Value map;
    Int first;
    Value inside; ///< Null where they always are.
    int64_t height = 0;
  };
  /// A load fills zeros before a tensor's first row, but a store must not start there.
  enum class Direction : uint8_t { Load, Store };

  /// A box is one slab of `layout` wide.
  Boxes(Lowering &lowering, sched::WindowOp window, const sched::SharedLayout &layout,
        Direction direction);

  /// One box, whatever the view's edges.
  Rows whole(Int first, int64_t height);
  /// The box of the rows that are left of the tensor after its last whole box of `height`.
  Rows remainder(Int first, int64_t height);
  /// Calls `start` for boxes that together have `height` rows from `first` on.
  void cover(Int first, int64_t height, function_ref<void(const Rows &)> start);
  /// Where the box at `column` of the window starts in the map. One that is outside has a negative
  /// coordinate.
  SmallVector<Value> coordinates(const Rows &rows, Int column);

private:
  void addAxis(int64_t axis, int64_t extent);
  void findEdges(std::optional<int64_t> rowAxis);

  Lowering &lowering;
  Emitter &emit;
  sched::WindowOp window;
  Direction direction;
  runtime::TensorMapParameter map;
  SmallVector<Int> origin;
  std::optional<size_t> rowPosition; ///< Among the map's axes. A vector has none.
  Int lower, upper;                  ///< The rows that are inside; null where no edge can cut.
  Value exists;                      ///< Whether any row can be inside; null means true.
};

} // namespace raddle::lowering
