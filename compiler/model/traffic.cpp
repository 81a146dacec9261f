#include "compiler/model/traffic.h"

#include "compiler/analysis/access.h"
#include "compiler/analysis/queries.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

constexpr int64_t lineBytes = 128;
constexpr int64_t mostCompared = 256; ///< CTAs.
constexpr double keptShare = 0.25;    ///< Of the cache: the largest tensor that stays there.

/// A tensor argument, and whether it is being read.
using Stream = std::pair<unsigned, bool>;

WindowOp windowOf(Operation *op) { return cast<GlobalAccess>(op).getWindowOp(); }

Stream streamOf(Operation *op) {
  return {windowOf(op).getArgument(), !cast<GlobalAccess>(op).writes()};
}

double elementBytes(WindowOp window) {
  return static_cast<double>(bytesOf(window.getElementType())) / elementsPerByte(window);
}

/// A tile that is larger than its tensor moves only the tensor.
int64_t extentMoved(WindowOp window, int64_t axis, const ScalarTracer &tracer) {
  Value tensor = window.getTensor();
  bool countsPairs = isPair(window.getElementType()) && tracer.strideOf(tensor, axis) == 1;
  return std::min(window.getSpan(axis) * (countsPairs ? 2 : 1), tracer.extentOf(tensor, axis));
}

Traffic measure(Operation *op, const ScalarTracer &tracer, int64_t clusterSize) {
  WindowOp window = windowOf(op);
  double size = elementBytes(window), rowBytes = size;
  int64_t alignment = lineBytes;
  Traffic traffic{.bytes = size};
  for (int64_t axis : window.getAxes()) {
    int64_t extent = extentMoved(window, axis, tracer);
    int64_t stride = tracer.strideOf(window.getTensor(), axis);
    traffic.bytes *= extent;
    if (std::abs(stride) == 1 || stride * size == rowBytes)
      rowBytes *= std::max<int64_t>(extent, 1);
    else if (extent > 1)
      alignment = std::gcd(alignment, static_cast<int64_t>(stride % (2 * lineBytes) * size));
  }
  // The SM's own cache keeps the rest of a sector that threads load.
  traffic.requestedBytes =
      traffic.bytes * (isa<LoadOp>(op) ? 1 : std::max(1.0, sectorBytes / rowBytes));

  // TMA asks for each row of a slab by itself.
  if (auto copy = dyn_cast<CopyOp>(op); copy && copy.getTma()) {
    traffic.straddle +=
        std::max(0.0, std::min<double>(rowBytes, lineBytes) - alignment) / lineBytes;
    traffic.requestedBytes *= traffic.straddle;
    Value shares = copy.getChannelOp().getMulticast();
    if (copy.getMulticast() && shares && tracer.valueOf(shares) != 0)
      traffic.requestedBytes /= clusterSize;
  }
  return traffic;
}

/// Where an access lies, if that is known.
struct Place {
  std::optional<llvm::hash_code> tile;
  /// For picked rows: the part of the tensor that they are picked from, and its bytes.
  llvm::hash_code region{0};
  double regionBytes = INFINITY;
};

/// The bytes that some CTAs move of one stream, and how many of those are distinct.
class Overlap {
public:
  void add(const Place &place, double bytes) {
    all += bytes;
    double unplaced = 0;
    double &counted = place.tile ? largest[*place.tile] : unplaced,
           &inRegion = regions[place.region];
    double more = std::clamp(bytes - counted, 0.0, std::max(place.regionBytes - inRegion, 0.0));
    distinct += more;
    inRegion += more;
    counted = std::max(counted, bytes);
  }

  double distinctShare() const { return all > 0 ? distinct / all : 1; }

private:
  DenseMap<llvm::hash_code, double> largest, regions;
  double all = 0, distinct = 0;
};

/// The tensor's axes along which tiles of indices pick.
SmallVector<int64_t> pickedAxesOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, SmallVector<int64_t>>(op)
      .Case([](CopyOp copy) { return llvm::to_vector(copy.getPickedAxes()); })
      .Case<GatherOp, ScatterOp>([](auto access) {
        return SmallVector<int64_t>{access.getWindowOp().getAxes()[access.getAlong()]};
      })
      .Default({});
}

/// Two accesses pick the same rows if all the scalars that their indices come from are equal.
Place placeOf(Operation *op, const ScalarTracer &tracer) {
  WindowOp window = windowOf(op);
  SmallVector<int64_t> picked = pickedAxesOf(op);
  Place place{llvm::hash_code(0)};
  if (!picked.empty())
    place.regionBytes = elementBytes(window);
  for (auto [axis, offset] : llvm::enumerate(window.getOffsets())) {
    bool isPicked = llvm::is_contained(picked, axis);
    place.regionBytes *=
        isPicked ? tracer.extentOf(window.getTensor(), axis) : extentMoved(window, axis, tracer);
    if (!isPicked && !picked.empty())
      place.region = llvm::hash_combine(place.region, tracer.valueOf(offset).value_or(0));
  }

  llvm::SetVector<Value> sources(window.getOffsets().begin(), window.getOffsets().end());
  if (auto copy = dyn_cast<CopyOp>(op))
    sources.insert_range(copy.getPicks());
  else if (!picked.empty())
    sources.insert(op->getOperands().back());
  for (size_t next = 0; next < sources.size() && place.tile; ++next) {
    Value source = sources[next];
    if (source.getType().isInteger()) {
      std::optional<int64_t> number = tracer.valueOf(source);
      place.tile = number ? std::optional(llvm::hash_combine(*place.tile, *number)) : std::nullopt;
    } else if (Operation *maker = source.getDefiningOp()) {
      sources.insert_range(maker->getOperands());
    } else if (auto loop = dyn_cast<scf::ForOp>(source.getParentBlock()->getParentOp())) {
      // Indices that were loaded an iteration early.
      sources.insert(loop.getInductionVar());
      sources.insert(loop.getTiedLoopInit(cast<BlockArgument>(source))->get());
    }
  }
  return place;
}

double tensorBytes(WindowOp window, const ScalarTracer &tracer) {
  double bytes = elementBytes(window);
  for (int64_t axis : llvm::seq<int64_t>(window.getOffsets().size()))
    bytes *= tracer.extentOf(window.getTensor(), axis);
  return bytes;
}

} // namespace

DenseMap<Operation *, Traffic> trafficOf(tile::KernelOp kernel, ScalarTracer &tracer,
                                         const Card &card, const Runs &launch, int64_t together) {
  auto clusterSize = static_cast<int64_t>(gridOf(kernel).getClusterSize());
  DenseMap<Operation *, Traffic> traffic;
  std::map<Stream, double> moved;
  kernel.walk([&](Operation *op) {
    if (!isa<GlobalAccess>(op))
      return;
    traffic[op] = measure(op, tracer, clusterSize);
    moved[streamOf(op)] += traffic[op].bytes * launch.lookup(op) / actorsAt(op);
  });

  std::map<Stream, Overlap> overlaps;
  for (const Actor &actor : actorsOf(kernel))
    for (int64_t cta : llvm::seq(actor.rank == 0 ? std::min(together, mostCompared) : 0))
      tracer.sampleStart(actor, cta, [&](Operation *op, double times) {
        if (auto access = traffic.find(op); access != traffic.end())
          overlaps[streamOf(op)].add(placeOf(op, tracer), access->second.bytes * times);
      });

  for (auto &[op, access] : traffic) {
    access.missShare = overlaps[streamOf(op)].distinctShare();
    double size = tensorBytes(windowOf(op), tracer), all = moved[streamOf(op)];
    if (size <= keptShare * card.cacheBytes && size < all)
      access.missShare = std::min(access.missShare, size / all);
  }
  return traffic;
}

} // namespace raddle
