#include "compiler/search/space.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "runtime/error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::jit {
namespace {

using runtime::Expr;
using enum Axis::Kind;

constexpr int64_t mmaRows = 64;

/// What the search needs to know of a parallel block.
struct Traits {
  SmallVector<std::array<int64_t, 3>> products; ///< The rows, columns and depth of each.
  SmallVector<int64_t> rowLengths; ///< Of the tiles of the most axes that it loads and stores.
  std::vector<std::optional<Expr>> counts; ///< Of its ranges, where the host knows them.
  int64_t operandBits = 0;
  bool hasLoop = false;
  bool chainsProducts = false; ///< Whether a product's operand is made from another product.
  bool reducesProducts = false;
  Settings pins; ///< A switch's value is 0 or 1.
};

Traits traitsOf(tile::ParallelOp parallel) {
  Traits block;
  int64_t rank = 0;
  parallel.walk([&](Operation *op) {
    block.hasLoop |= isa<scf::ForOp>(op) && op->getNumResults() > 0;
    block.reducesProducts |= isa<tile::ReduceOp>(op) && llvm::any_of(Slice(op->getOperand(0)).ops(),
                                                                     llvm::IsaPred<tile::DotOp>);
    if (isa<tile::DotOp, tile::DotScaledOp>(op)) {
      auto lhs = cast<RankedTensorType>(op->getOperand(0).getType());
      block.products.push_back(
          {lhs.getDimSize(0), tile::shapeOf(op->getResult(0).getType())[1], lhs.getDimSize(1)});
      block.chainsProducts |=
          llvm::any_of(Slice(op->getOperand(0)).ops(), llvm::IsaPred<tile::DotOp>);
      block.operandBits = std::max<int64_t>(block.operandBits, lhs.getElementTypeBitWidth());
    } else if (tile::tensorAccessedBy(op)) {
      for (Type type : llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes()))
        if (auto tile = dyn_cast<RankedTensorType>(type); tile && tile.getRank() >= rank) {
          if (std::exchange(rank, tile.getRank()) < tile.getRank())
            block.rowLengths.clear();
          block.rowLengths.push_back(tile.getShape().back());
        }
    }
  });
  for (Value count : parallel.getCounts())
    block.counts.push_back(toHostExpr(count));
  if (DictionaryAttr pins = parallel.getScheduleAttr())
    for (NamedAttribute pin : pins)
      block.pins[pin.getName().str()] =
          isa<IntegerAttr>(pin.getValue())
              ? llvm::toString(cast<IntegerAttr>(pin.getValue()).getValue(), 10, /*Signed=*/false)
              : "";
  return block;
}

std::vector<Traits> blocksOf(Compilation &compilation) {
  std::vector<Traits> blocks;
  compilation.read([&](tile::KernelOp kernel) {
    for (tile::ParallelOp parallel : kernel.getOps<tile::ParallelOp>())
      blocks.push_back(traitsOf(parallel));
  });
  return blocks;
}

/// By what differs between a block and the same with another value of a parameter.
Axis::Kind kindOf(const Traits &block, const Traits &other) {
  for (auto [own, changed] : llvm::zip(block.products, other.products))
    for (auto [kind, a, b] : llvm::zip(std::array{Rows, Columns, Depth}, own, changed))
      if (a != b)
        return kind;
  return block.rowLengths != other.rowLengths && block.rowLengths.size() == other.rowLengths.size()
             ? Inner
             : Outer;
}

/// The position of the range that a parameter cuts into tiles, if it changes only that one.
std::optional<size_t> tiledRangeOf(const Traits &block, const Traits &other) {
  auto [own, changed] = std::ranges::mismatch(block.counts, other.counts);
  bool isCut = own != block.counts.end() && changed != other.counts.end() && *own &&
               (*own)->op == Expr::Op::Div &&
               std::equal(own + 1, block.counts.end(), changed + 1, other.counts.end());
  return isCut ? std::optional<size_t>(own - block.counts.begin()) : std::nullopt;
}

std::optional<Plane> planeOf(const Traits &block, const std::map<Axis::Kind, size_t> &tiled) {
  if (!tiled.contains(Rows) || !tiled.contains(Columns))
    return std::nullopt;
  using enum Expr::Op;
  Plane plane;
  for (auto [position, count] : llvm::enumerate(block.counts)) {
    if (!count)
      return std::nullopt;
    if (position != tiled.at(Rows) && position != tiled.at(Columns)) {
      plane.others = Expr::apply(Mul, {plane.others, *count});
      continue;
    }
    // The dividend is rounded up by a tile, less one.
    (position == tiled.at(Rows) ? plane.rows : plane.columns) =
        Expr::apply(Add, {Expr::apply(Sub, count->operands), Expr::constant(1)});
  }
  return plane;
}

Axis ladder(Axis::Kind kind, ArrayRef<int64_t> values, ArrayRef<int64_t> seeds) {
  Axis axis{.kind = kind, .seeds = {}};
  for (auto [position, value] : llvm::enumerate(values)) {
    axis.values.push_back(std::to_string(value));
    if (llvm::is_contained(seeds, value))
      axis.seeds.push_back(position);
  }
  return axis;
}

/// Rows go by the height of an MMA, unless its operands can be swapped. Depths go by the spans of
/// the swizzles.
Axis ladderOf(Axis::Kind kind, const Traits &block, bool maySwap) {
  constexpr std::array<int64_t, 16> widths{16,  32,  48,  64,  80,  96,  112, 128,
                                           144, 160, 176, 192, 208, 224, 240, 256};
  if (kind == Rows && maySwap)
    return ladder(kind, widths, {16, 64, 128, 256});
  if (kind == Rows)
    return ladder(kind, {16, 32, 64, 128, 192, 256}, {16, 64, 128, 192});
  if (kind == Columns)
    return ladder(kind, widths, {32, 64, 128, 256});
  if (kind == Depth) {
    int64_t line = 128 * CHAR_BIT / std::max<int64_t>(block.operandBits, CHAR_BIT);
    return ladder(kind, {line / 4, line / 2, line, 2 * line, 4 * line}, {line});
  }
  if (kind == Inner)
    return ladder(kind, {32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}, {128, 1024, 4096});
  return ladder(kind, {1, 2, 4, 8, 16, 32, 64, 128, 256}, {1, 8, 64});
}

Axis listed(const frontend::Parameter &parameter) {
  constexpr size_t mostSeeds = 4;
  Axis axis{Listed, parameter.name, parameter.candidates, {}};
  size_t count = std::min(mostSeeds, axis.values.size());
  for (size_t seed : llvm::seq(count))
    axis.seeds.push_back((2 * seed + 1) * axis.values.size() / (2 * count));
  return axis;
}

class SpaceBuilder {
public:
  SpaceBuilder(Compilation &compilation, const Card &card, Scope scope)
      : compilation(compilation), card(card), scope(scope), blocks(blocksOf(compilation)) {
    for (const frontend::Parameter &parameter : compilation.parameters())
      if (parameter.isAuto())
        standIns.parameters[parameter.name] = parameter.standIn;
  }

  std::vector<Part> build() {
    bool isOne =
        scope == Scope::Tuning || blocks.size() < 2 ||
        llvm::any_of(
            compilation.parameters(), [](auto &each) { return each.isAuto() && each.isShared; });
    std::vector<Part> parts(isOne ? 1 : blocks.size());
    for (auto [position, part] : llvm::enumerate(parts))
      part.block = isOne ? std::nullopt : std::optional(position);
    for (const frontend::Parameter &parameter : compilation.parameters())
      for (auto &[block, axis] : axesOf(parameter))
        parts[isOne ? 0 : block].axes.push_back(std::move(axis));
    for (size_t block : llvm::seq(blocks.size())) {
      llvm::append_range(parts[isOne ? 0 : block].axes, knobsOf(block));
      parts[isOne ? 0 : block].chainsProducts |= blocks[block].chainsProducts;
      if (parts.size() == blocks.size())
        parts[block].plane = planeOf(blocks[block], tiledRanges[block]);
    }
    return parts;
  }

  Configuration standIns;

private:
  /// Each with its block.
  std::vector<std::pair<size_t, Axis>> axesOf(const frontend::Parameter &parameter) {
    if (!parameter.isAuto()) {
      if (scope == Scope::Auto || parameter.candidates.empty() ||
          compilation.recipe().configuration.parameters.contains(parameter.name))
        return {};
      return {{0, listed(parameter)}};
    }
    std::vector<Traits> others = parameter.candidates.empty() ? probe(parameter) : blocks;
    std::vector<std::pair<size_t, Axis>> axes;
    for (size_t block : parameter.autoBlocks) {
      if (block >= std::min(blocks.size(), others.size()))
        continue;
      // Swapped, a row lies across warps.
      bool maySwap = !blocks[block].chainsProducts && !blocks[block].reducesProducts &&
                     !isPinned("swap_operands", block);
      Axis axis = parameter.candidates.empty()
                      ? ladderOf(kindOf(blocks[block], others[block]), blocks[block], maySwap)
                      : listed(parameter);
      if (std::optional<size_t> range = tiledRangeOf(blocks[block], others[block]))
        tiledRanges[block].emplace(axis.kind, *range);
      axis.swap = knobName("swap_operands", block);
      // A bad pin gets its message from the pass.
      if (!llvm::to_integer(pinOf("pack", block).value_or(""), axis.pinnedPack, 10) ||
          axis.pinnedPack < 1)
        axis.pinnedPack = 1;
      axis.name =
          axes.empty() || parameter.isShared ? parameter.name : numbered(parameter.name, block);
      axes.emplace_back(block, std::move(axis));
    }
    // The products have the strictest needs.
    if (parameter.isShared && !axes.empty())
      return {*std::ranges::min_element(axes, {}, [](auto &each) { return each.second.kind; })};
    return axes;
  }

  /// The blocks with another value for the parameter.
  std::vector<Traits> probe(const frontend::Parameter &parameter) {
    int64_t value = std::stoll(parameter.standIn);
    for (int64_t other : {2 * value, value / 2}) {
      Configuration changed = standIns;
      changed.parameters[parameter.name] = std::to_string(other);
      try {
        return blocksOf(*compilation.trialWith(changed));
      } catch (const runtime::Error &) {
        continue;
      }
    }
    return blocks;
  }

  static std::string numbered(const std::string &name, size_t block) {
    return name + "@" + std::to_string(block + 1);
  }

  std::string knobName(const std::string &knob, size_t block) const {
    return blocks.size() > 1 ? numbered(knob, block) : knob;
  }

  std::optional<std::string> pinOf(const std::string &knob, size_t block) const {
    const Settings &pins = compilation.recipe().configuration.schedule;
    for (const std::string &name : {numbered(knob, block), knob})
      if (pins.contains(name))
        return pins.at(name);
    return blocks[block].pins.contains(knob) ? std::optional(blocks[block].pins.at(knob))
                                             : std::nullopt;
  }

  bool isPinned(const std::string &knob, size_t block) const {
    return pinOf(knob, block).has_value();
  }

  std::vector<Axis> knobsOf(size_t position) const {
    const Traits &block = blocks[position];
    std::vector<Axis> axes;
    auto add = [&](Axis::Kind kind, const std::string &knob, std::vector<std::string> values) {
      values.insert(values.begin(), "");
      if (!isPinned(knob, position))
        axes.push_back({kind, knobName(knob, position), values});
    };
    bool multiplies = !block.products.empty();
    if (block.hasLoop && !compilation.isInvariant() && !isPinned("split_every", position)) {
      // Without a producer, it takes several CTAs to keep an SM's loads in flight.
      std::vector<std::string> ctas{std::to_string(card.multiprocessors)};
      if (!multiplies)
        ctas.insert(ctas.begin(), std::to_string(4 * card.multiprocessors));
      add(Split, "split", std::move(ctas));
    }
    if (block.hasLoop && multiplies && !compilation.isInvariant())
      add(Pack, "pack", {"4", "8", "16"});
    // The passes set these well for the tiles that an author picks, at large sizes.
    bool isOpen = llvm::any_of(compilation.parameters(), [&](const frontend::Parameter &each) {
      return llvm::is_contained(each.autoBlocks, position);
    });
    if (!isOpen && scope == Scope::Auto)
      return axes;
    if (multiplies) {
      add(Cluster, "cluster", {"1", "2", "8"});
      add(Knob, "pingpong", {"false"});
      add(Consumers, "consumers", {"1", "4"});
    } else if (isOpen) {
      add(Consumers, "consumers", {"1", "2", "4"});
      if (block.hasLoop)
        add(Knob, "load_ahead", {"true"});
    }
    return axes;
  }

  Compilation &compilation;
  const Card &card;
  Scope scope;
  std::vector<Traits> blocks;
  std::map<size_t, std::map<Axis::Kind, size_t>> tiledRanges; ///< By block.
};

} // namespace

Space::Space(Compilation &compilation, const Card &card, Scope scope) {
  SpaceBuilder builder(compilation, card, scope);
  parts = builder.build();
  standIns = builder.standIns;
}

std::optional<size_t> Part::positionOf(Axis::Kind kind) const {
  auto axis = std::ranges::find(axes, kind, &Axis::kind);
  return axis == axes.end() ? std::nullopt : std::optional<size_t>(axis - axes.begin());
}

int64_t Part::numberAt(const Point &point, Axis::Kind kind) const {
  std::optional<size_t> axis = positionOf(kind);
  return !axis || axes[*axis].values[point[*axis]].empty()
             ? 1
             : std::stoll(axes[*axis].values[point[*axis]]);
}

std::optional<Configuration> Part::configurationAt(const Point &point) const {
  Configuration configuration;
  int64_t pack = 1, columns = 2 * mmaRows;
  for (auto [axis, position] : llvm::zip(axes, point)) {
    if (axis.isKnob() && position == 0)
      continue;
    (axis.isKnob() ? configuration.schedule : configuration.parameters)[axis.name] =
        axis.values[position];
    if (axis.kind == Pack || axis.kind == Columns)
      (axis.kind == Pack ? pack : columns) = std::stoll(axis.values[position]);
  }
  auto rows = std::ranges::find(axes, Rows, &Axis::kind);
  if (rows == axes.end())
    return configuration;
  std::string &value = configuration.parameters[rows->name];
  int64_t count = std::stoll(value);
  if (count > mmaRows && count % mmaRows != 0) {
    if (columns % mmaRows != 0)
      return std::nullopt;
    configuration.schedule[rows->swap] = "true";
  }
  // A position along the depth stands for the bytes of a step, so that small tiles get deeper.
  constexpr std::array<int64_t, 2> smallSides{176, 64};
  if (auto depth = std::ranges::find(axes, Depth, &Axis::kind); depth != axes.end()) {
    size_t position = point[depth - axes.begin()] + llvm::count_if(smallSides, [&](int64_t most) {
                        return count + columns <= most;
                      });
    if (position >= depth->values.size())
      return std::nullopt;
    configuration.parameters[depth->name] = depth->values[position];
  }
  // A position along the rows stands for those of the packed tile.
  if (count < 2 * pack || count % pack != 0)
    return std::nullopt;
  value = std::to_string(std::max<int64_t>(count / pack / rows->pinnedPack, 2));
  return configuration;
}

Configuration Part::shareOf(Configuration whole) const {
  auto isForeign = [&](const auto &setting) {
    return llvm::none_of(axes, [&](const Axis &axis) {
      return setting.first == axis.name || setting.first == axis.swap;
    });
  };
  std::erase_if(whole.parameters, isForeign);
  std::erase_if(whole.schedule, isForeign);
  return whole;
}

std::vector<Point> Part::grid(bool ofSeeds, size_t most) const {
  auto countOf = [&](const Axis &axis) {
    return ofSeeds || axis.isKnob() ? axis.seeds.size() : axis.values.size();
  };
  size_t all = 1;
  for (const Axis &axis : axes)
    all = std::min<size_t>(all * countOf(axis), UINT32_MAX);
  // A stride with a factor of the count would keep an axis at one value.
  size_t stride = llvm::divideCeil(all, most);
  while (std::gcd(stride, all) != 1)
    ++stride;
  std::vector<Point> points;
  for (size_t number = 0; number < all; number += stride) {
    Point &point = points.emplace_back();
    for (size_t rest = number; const Axis &axis : axes) {
      size_t digit = std::exchange(rest, rest / countOf(axis)) % countOf(axis);
      point.push_back(ofSeeds ? axis.seeds[digit] : digit);
    }
  }
  return points;
}

std::vector<Point> Part::openings() const {
  Point middle;
  for (const Axis &axis : axes)
    middle.push_back(axis.seeds[(axis.seeds.size() - (plane && axis.kind == Columns ? 0 : 1)) / 2]);
  auto withLast = [&](Point point, ArrayRef<Axis::Kind> kinds) {
    for (Axis::Kind kind : kinds)
      if (std::optional<size_t> axis = positionOf(kind))
        point[*axis] = axes[*axis].values.size() - 1;
    return point;
  };
  if (chainsProducts)
    return {withLast(middle, {Rows, Consumers})};
  if (!plane)
    return {};
  return {withLast(middle, Split), withLast(middle, Cluster), withLast(middle, {Split, Cluster})};
}

std::vector<Point> Part::neighboursOf(const Point &point) const {
  std::vector<Point> neighbours;
  auto add = [&](Point from, size_t axis, size_t position) {
    if (position < axes[axis].values.size() && std::exchange(from[axis], position) != position)
      neighbours.push_back(std::move(from));
  };
  // What changes the count of work items comes first, since the best tiles follow from it.
  auto order = llvm::to_vector(llvm::seq(axes.size()));
  std::ranges::stable_sort(order, {}, [&](size_t axis) {
    return axes[axis].kind >= Cluster ? 2 : axes[axis].isKnob() ? 0 : 1;
  });
  for (size_t axis : order) {
    if (axes[axis].isKnob()) {
      for (size_t position : llvm::seq(axes[axis].values.size()))
        add(point, axis, position);
      continue;
    }
    for (size_t step : {size_t{1}, SIZE_MAX}) {
      Point next = point;
      do
        next[axis] += step;
      while (next[axis] < axes[axis].values.size() && !configurationAt(next));
      size_t position = next[axis];
      add(point, axis, position);
      // Tiles that feed no product can trade their length for rows.
      for (size_t other : order)
        if (axes[axis].kind == Inner && axes[other].kind == Outer &&
            position < axes[axis].values.size()) {
          Point moved = point;
          moved[axis] = position;
          add(moved, other, point[other] + point[axis] - position);
        }
    }
  }
  return neighbours;
}

} // namespace raddle::jit
