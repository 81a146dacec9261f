#include "compiler/search/space.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/analysis/slice.h"
#include "compiler/gradient/gradient.h"
#include "compiler/target/target.h"
#include "runtime/error.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::jit {
namespace {

using runtime::Expr;
using enum Axis::Kind;

/// What the search needs to know of a parallel block.
struct Traits {
  SmallVector<std::array<int64_t, 3>> products; ///< The rows, columns and depth of each.
  SmallVector<int64_t> rowLengths; ///< Of the tiles of the most axes that it loads and stores.
  std::vector<std::optional<Expr>> counts; ///< Of its ranges, where the host knows them.
  int64_t operandBits = 0;
  bool loadsPacked = false;
  bool decodes = false; ///< Whether a product widens its right operand, and not its left.
  bool hasBlockScales = false;
  bool hasLoop = false;
  bool chainsProducts = false; ///< Whether a product's operand is made from another product.
  bool reducesProducts = false;
  bool continuesSum = false; ///< Whether a loop goes on with what another has summed.
  Settings pins;             ///< A switch's value is 0 or 1.
};

bool isWidened(Value operand) {
  return !tile::isNarrow(getElementTypeOrSelf(operand)) &&
         llvm::any_of(Slice(operand).ops(), [](Operation *op) {
           return isa<tile::CastOp>(op) && tile::isNarrow(getElementTypeOrSelf(op->getOperand(0)));
         });
}

Traits traitsOf(tile::ParallelOp parallel) {
  Traits block;
  int64_t rank = 0;
  parallel.walk([&](Operation *op) {
    if (op->getParentOfType<tile::CustomGradientOp>())
      return;
    block.hasLoop |= isa<scf::ForOp>(op) && op->getNumResults() > 0;
    block.continuesSum |= isa<scf::ForOp>(op) && contains<tile::DotOp>(op) &&
                          llvm::any_of(op->getUsers(), llvm::IsaPred<scf::ForOp>);
    block.reducesProducts |= isa<tile::ReduceOp>(op) && llvm::any_of(Slice(op->getOperand(0)).ops(),
                                                                     llvm::IsaPred<tile::DotOp>);
    if (isa<tile::DotOp, tile::DotScaledOp>(op)) {
      auto lhs = cast<RankedTensorType>(op->getOperand(0).getType());
      block.products.push_back(
          {lhs.getDimSize(0), tile::shapeOf(op->getResult(0).getType())[1], lhs.getDimSize(1)});
      block.chainsProducts |=
          llvm::any_of(Slice(op->getOperand(0)).ops(), llvm::IsaPred<tile::DotOp>);
      block.decodes |=
          isa<tile::DotOp>(op) && isWidened(op->getOperand(1)) && !isWidened(op->getOperand(0));
      block.hasBlockScales |= isa<tile::DotScaledOp>(op);
      block.operandBits = std::max<int64_t>(block.operandBits, lhs.getElementTypeBitWidth());
    } else if (tile::tensorAccessedBy(op)) {
      block.loadsPacked |=
          isa<tile::LoadOp>(op) && tile::isPacked(getElementTypeOrSelf(op->getResult(0)));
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
Axis ladderOf(Axis::Kind kind, const Traits &block, bool maySwap, const Target &target) {
  constexpr std::array<int64_t, 18> widths{16,  32,  48,  64,  80,  96,  112, 128, 144,
                                           160, 176, 192, 208, 224, 240, 256, 288, 320};
  // Beside decoding, even a thin MMA's time shows.
  if (kind == Rows && maySwap && block.decodes)
    return ladder(kind, llvm::to_vector(llvm::concat<const int64_t>(ArrayRef<int64_t>{8}, widths)),
                  {8, 16, 64, 128, 256});
  if (kind == Rows && maySwap)
    return ladder(kind, widths, {16, 64, 128, 256});
  if (kind == Rows)
    return ladder(kind, {16, 32, 64, 128, 192, 256}, {16, 64, 128, 192});
  // A decoded operand is swapped, so its tiles go by the height of an MMA.
  if (kind == Columns && maySwap && block.decodes)
    return ladder(kind, {16, 32, 64, 128, 192, 256}, {64, 128, 256});
  if (kind == Columns)
    return ladder(kind, widths, {32, 64, 128, 256});
  if (kind == Depth) {
    bool scalesFirst = block.hasBlockScales && !target.mma.takesBlockScales;
    int64_t line =
        128 * CHAR_BIT / std::max<int64_t>(block.operandBits, scalesFirst ? 16 : CHAR_BIT);
    // Packed weights fill a line of their own only at a greater depth.
    if (block.loadsPacked && block.operandBits > CHAR_BIT)
      return ladder(kind, {line / 2, line, 2 * line, 4 * line, 8 * line}, {line, 4 * line});
    if (block.decodes)
      return ladder(kind, {line / 4, line / 2, line, 2 * line, 4 * line}, {line, 2 * line});
    return ladder(kind, {line / 4, line / 2, line, 2 * line, 4 * line}, {line});
  }
  if (kind == Inner)
    return ladder(kind, {32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}, {128, 1024, 4096});
  return ladder(kind, {1, 2, 4, 8, 16, 32, 64, 128, 256}, {1, 8, 64});
}

bool listsSizes(const frontend::Parameter &parameter) {
  return llvm::all_of(parameter.candidates, [](StringRef text) {
    int32_t size = 0;
    return llvm::to_integer(text, size, 10) && size > 0;
  });
}

Axis listed(const frontend::Parameter &parameter, Axis::Kind kind) {
  constexpr size_t mostSeeds = 4;
  Axis axis{kind, parameter.name, parameter.candidates, {}, /*isListed=*/true};
  // Neighbours along the axis must be so in size.
  if (kind != Other)
    std::ranges::sort(axis.values, {}, [](const std::string &value) { return std::stoll(value); });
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
      parts[isOne ? 0 : block].decodes |= blocks[block].decodes;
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
      return {{0, listed(parameter, Other)}};
    }
    std::vector<Traits> others = probe(parameter);
    std::vector<std::pair<size_t, Axis>> axes;
    for (size_t block : parameter.autoBlocks) {
      if (block >= std::min(blocks.size(), others.size()))
        continue;
      // Swapped, a row lies across warps.
      bool maySwap = !blocks[block].chainsProducts && !blocks[block].reducesProducts &&
                     !isPinned("swap_operands", block);
      Axis::Kind kind = kindOf(blocks[block], others[block]);
      Axis axis = parameter.candidates.empty()
                      ? ladderOf(kind, blocks[block], maySwap, *findTarget(card.target))
                      : listed(parameter, kind <= Depth && listsSizes(parameter) ? kind : Other);
      if (std::optional<size_t> range = tiledRangeOf(blocks[block], others[block]))
        tiledRanges[block].emplace(axis.kind, *range);
      // A bad pin gets its message from the pass.
      if (!llvm::to_integer(pinOf("pack", block).value_or(""), axis.pinnedPack, 10) ||
          axis.pinnedPack < 1)
        axis.pinnedPack = 1;
      // In a gradient, the plain name holds for the blocks that can't choose.
      bool isFirst =
          axes.empty() && !gradient::isRequestedBy(compilation.recipe().configuration.parameters);
      axis.name = isFirst || parameter.isShared || gradient::isSetting(parameter.name)
                      ? parameter.name
                      : numbered(parameter.name, block);
      axes.emplace_back(block, std::move(axis));
    }
    // The products have the strictest needs.
    if (parameter.isShared && !axes.empty())
      return {*std::ranges::min_element(axes, {}, [](auto &each) { return each.second.kind; })};
    return axes;
  }

  /// The blocks with another value for the parameter.
  std::vector<Traits> probe(const frontend::Parameter &parameter) {
    std::vector<std::string> others = parameter.candidates;
    if (others.empty()) {
      int64_t value = std::stoll(parameter.standIn);
      others = {std::to_string(2 * value), std::to_string(value / 2)};
    }
    std::erase(others, parameter.standIn);
    for (const std::string &other : others) {
      Configuration changed = standIns;
      changed.parameters[parameter.name] = other;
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
    // Only one loop would be shared, and the join would run the next by itself.
    bool isLopsided = block.continuesSum && !block.chainsProducts;
    if (block.hasLoop && !isLopsided && !compilation.isInvariant() &&
        !isPinned("split_every", position)) {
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

} // namespace raddle::jit
