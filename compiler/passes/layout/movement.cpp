#include "compiler/passes/layout/movement.h"

#include "compiler/passes/layout/lane_planner.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace raddle {
using namespace sched;
namespace {

/// What the two barriers around an exchange through shared memory cost a warp.
constexpr int64_t barrierCycles = 64;
/// An access to shared memory, with its address.
constexpr int64_t accessCycles = 2;

/// Where in the array each register of each thread lies.
class Holdings {
public:
  explicit Holdings(const Placement &placement)
      : placement(placement), shape(placement.tile.getShape()) {
    const RegisterLayout &layout = layoutOf(placement.tile);
    for (int64_t thread : llvm::seq(layout.threadCount()))
      threads.push_back(layout.threadCoordinate(thread));
    for (int64_t value : llvm::seq(layout.valueCount()))
      values.push_back(layout.valueCoordinate(value));
  }

  int64_t threadCount() const { return std::ssize(threads); }
  int64_t valueCount() const { return std::ssize(values); }

  /// Nothing for a register that holds padding.
  std::optional<int64_t> position(int64_t thread, int64_t value) const {
    int64_t position = placement.start;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t coordinate = threads[thread][axis] + values[value][axis];
      if (coordinate >= shape[axis])
        return std::nullopt;
      position += coordinate * placement.strides[axis];
    }
    return position;
  }

private:
  Placement placement;
  ArrayRef<int64_t> shape;
  std::vector<Coordinate> threads, values;
};

class Planner {
public:
  explicit Planner(const Movement &movement)
      : result(movement.result), sources(movement.sources.begin(), movement.sources.end()),
        element(movement.result.tile.getElementType()) {
    int64_t byte = 0;
    for (const Holdings &source : sources) {
      for (int64_t value : llvm::seq(source.valueCount()))
        available.push_back({&source, value, byte + value * bytesOf(element)});
      byte = llvm::alignTo(byte + source.valueCount() * bytesOf(element), wordBytes);
    }
    inputWords = byte / wordBytes;
  }

  /// For each value of the result, the source value that is right in every thread.
  std::optional<Reinterpretation> findReinterpretation() const {
    Reinterpretation reinterpretation;
    for (int64_t value : llvm::seq(result.valueCount())) {
      const auto *pick = llvm::find_if(available, [&](const Register &candidate) {
        return llvm::all_of(llvm::seq(result.threadCount()), [&](int64_t thread) {
          return serves(candidate, thread, thread, value);
        });
      });
      if (pick == available.end())
        return std::nullopt;
      reinterpretation.picks.push_back(static_cast<int32_t>(pick - available.begin()));
    }
    return reinterpretation;
  }

  /// The first warp decides where each lane gets each value, and the others must agree.
  std::optional<LaneProgram> findLaneProgram() const {
    int64_t bytes = bytesOf(element);
    if (element.isInteger(1) || bytes > wordBytes)
      return std::nullopt;
    DenseMap<int64_t, SmallVector<std::pair<int64_t, const Register *>, 1>> owners;
    for (int64_t lane : llvm::seq(warpSize))
      for (const Register &held : available)
        if (std::optional<int64_t> position = held.source->position(lane, held.value))
          owners[*position].emplace_back(lane, &held);

    std::vector<WordNeeds> needs(llvm::divideCeil(result.valueCount() * bytes, wordBytes));
    for (int64_t value : llvm::seq(result.valueCount())) {
      for (int64_t lane : llvm::seq(warpSize)) {
        std::optional<int64_t> position = result.position(lane, value);
        if (!position)
          continue;
        auto found = owners.find(*position);
        if (found == owners.end())
          return std::nullopt;
        auto [owner, held] = *llvm::min_element(
            found->second, [&](auto a, auto b) { return (a.first ^ lane) < (b.first ^ lane); });
        for (int64_t first = warpSize; first < result.threadCount(); first += warpSize)
          if (!serves(*held, first + owner, first + lane, value))
            return std::nullopt;
        for (int64_t part : llvm::seq(bytes)) {
          int64_t to = value * bytes + part, from = held->byte + part;
          needs[to / wordBytes][lane][to % wordBytes] = {{owner, from / wordBytes},
                                                         from % wordBytes};
        }
      }
    }
    return planLanes(needs, inputWords);
  }

  int64_t sharedCycles() const {
    return barrierCycles + accessCycles * (std::ssize(available) + result.valueCount());
  }

private:
  struct Register {
    const Holdings *source;
    int64_t value;
    int64_t byte; ///< In the sources' words.
  };

  /// Whether `owner`'s register holds what `thread` needs as `value`.
  bool serves(const Register &held, int64_t owner, int64_t thread, int64_t value) const {
    std::optional<int64_t> needed = result.position(thread, value);
    return !needed || needed == held.source->position(owner, held.value);
  }

  Holdings result;
  std::vector<Holdings> sources;
  Type element;
  SmallVector<Register> available;
  int64_t inputWords = 0;
};

} // namespace

Placement Placement::rowMajor(RankedTensorType tile) {
  return {tile, computeStrides(tile.getShape())};
}

std::string MovementPlan::describe() const {
  if (const auto *program = std::get_if<LaneProgram>(&means))
    return llvm::formatv("{0} shuffles and {1} byte permutations",
                         program->count(LaneStep::Kind::Shuffle),
                         program->count(LaneStep::Kind::Permute));
  if (const auto *shared = std::get_if<SharedExchange>(&means))
    return llvm::formatv("{0} bytes through shared memory", shared->bytes);
  return "no instruction";
}

MovementPlan planMovement(const Movement &movement) {
  Planner planner(movement);
  if (std::optional<Reinterpretation> reinterpretation = planner.findReinterpretation())
    return {*reinterpretation};
  std::optional<LaneProgram> program = planner.findLaneProgram();
  if (program && program->cycles() <= planner.sharedCycles())
    return {*program, program->cycles()};
  SharedExchange shared;
  for (const Placement &source : movement.sources)
    shared.bytes += source.tile.getNumElements() * bytesOf(source.tile.getElementType());
  return {shared, planner.sharedCycles()};
}

} // namespace raddle
