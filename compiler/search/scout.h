// Proposes tiles that no climb would reach. Where a product's tiles are the work items, a launch's
// time jumps with their count, so the best tiles lie apart, among neighbours that are poor.
#pragma once

#include "compiler/search/cover.h"
#include "compiler/search/space.h"

namespace raddle::jit {

class Scout {
public:
  /// `part` must have a plane.
  Scout(const Part &part, const Card &card, llvm::ArrayRef<runtime::Bindings> launches);

  /// Up to `most` points that are likely to beat all the `visited`, each at other launches. Each is
  /// taken to cost what the nearest of those with the same knobs does, scaled by its rounds.
  std::vector<Point> propose(llvm::ArrayRef<Point> visited, llvm::ArrayRef<Cycles> cycles,
                             size_t most);

  /// The point with its rows and columns left out.
  Point knobsOf(Point point) const;

private:
  struct Sizes {
    int64_t rows, columns, others;
  };

  /// At each launch, in no particular unit. Empty if the point has no such tiles.
  const Cycles &roughCyclesAt(const Point &point);
  std::optional<size_t> nearestTo(const Point &point, llvm::ArrayRef<size_t> group,
                                  llvm::ArrayRef<Point> visited,
                                  llvm::ArrayRef<Cycles> cycles) const;

  const Part &part;
  const Card &card;
  size_t rowAxis, columnAxis;
  std::vector<Sizes> sizes; ///< Of each launch.
  std::map<Point, Cycles> rough;
};

} // namespace raddle::jit
