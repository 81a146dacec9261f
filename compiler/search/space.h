// What there is to choose for a kernel: values for its parameters, and knobs.
#pragma once

#include "compiler/jit/compilation.h"

namespace raddle::jit {

enum class Scope : uint8_t {
  Auto,   ///< The parameters that are `auto`. Each block chooses by itself.
  Tuning, ///< Also those with a list that the caller hasn't set, and more knobs.
};

/// One parameter or knob.
struct Axis {
  enum class Kind : uint8_t {
    Listed,
    // What a parameter without a list sets: an extent of a product, or of tiles that feed none.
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

  Kind kind = Kind::Listed;
  std::string name; ///< With its block's number, where it needs one.
  std::vector<std::string> values;
  std::vector<size_t> seeds{0}; ///< The positions of the values that a search starts from.

  /// For rows: the knob that swaps the operands, so that any count of rows suits the MMAs.
  std::string swap = {};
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

struct Space {
  Space(Compilation &compilation, const Card &card, Scope scope);

  Configuration standIns; ///< For the parameters that are `auto` in other parts, or in none.
  std::vector<Part> parts;
};

} // namespace raddle::jit
