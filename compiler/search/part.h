// A grid of values for parameters and knobs, and the ways to walk it.
#pragma once

#include "compiler/jit/compilation.h"

namespace raddle::jit {

/// One parameter or knob.
struct Axis {
  /// In the order in which they matter to the count of work items.
  enum class Kind : uint8_t {
    Other,
    // What a parameter sets: an extent of a product, or of tiles that feed none.
    Rows,
    Columns,
    Depth,
    Inner,
    Outer,
    // Knobs. Their first value is empty, which leaves them to their pass.
    Split,
    Pack,
    Cluster,
    Consumers,
    Knob,
  };

  Kind kind = Kind::Other;
  std::string name; ///< With its block's number, where it needs one.
  std::vector<std::string> values;
  std::vector<size_t> seeds{0}; ///< The positions of the values that a search starts from.

  bool isListed = false;  ///< Whether the source gave the values, which are then taken as they are.
  int64_t pinnedPack = 1; ///< For rows: how many work items the user has had packed.

  bool isKnob() const { return kind >= Kind::Split; }
};

/// A position along each axis.
using Point = std::vector<size_t>;

/// What a block's ranges cut into the rows and the columns of a product's tiles.
struct Plane {
  runtime::Expr rows, columns;
  runtime::Expr others = runtime::Expr::constant(1); ///< The product of its other ranges.
};

/// Axes that are searched together.
struct Part {
  std::optional<size_t> block; ///< The one whose time they change; by default, all.
  std::vector<Axis> axes;

  std::optional<Plane> plane;
  bool chainsProducts = false; ///< Such a loop takes several times as long to schedule.
  bool decodes = false;        ///< Whether it loads packed codes for a product.

  std::optional<size_t> positionOf(Axis::Kind kind) const;
  /// The value along the first axis of that kind; 1 if there is none, or it is left to its pass.
  int64_t numberAt(const Point &point, Axis::Kind kind) const;
  /// Nothing where the values contradict each other.
  std::optional<Configuration> configurationAt(const Point &point) const;
  /// The settings that its axes make.
  Configuration shareOf(Configuration whole) const;
  /// Every combination of the parameters' seeds or of all their values, without knobs. If there are
  /// more than `most`, an even selection.
  std::vector<Point> grid(bool ofSeeds, size_t most) const;
  /// Middling tiles with the knobs that pay only for some tiles, which a climb would seldom meet.
  std::vector<Point> openings() const;
  std::vector<Point> neighboursOf(const Point &point) const;
};

} // namespace raddle::jit
