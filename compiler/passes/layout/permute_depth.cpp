// Reorders a product's depth, which doesn't change the result if both operands agree. Where the
// threads hold other columns of the left operand than the MMA expects, the right operand is stored
// in the matching order, and no element moves. That is free where threads write its buffer.
//
//     %p = sched.convert %bytes            %p = sched.convert %bytes      (moves nothing now)
//     sched.mma %p, %v : buffer<...>   →   sched.mma %p, %v : buffer<..., order "(2,4,2):(1,4,2)">
#include "compiler/analysis/queries.h"
#include "compiler/passes/layout/movement.h"
#include "compiler/passes/memory/buffers.h"
#include "compiler/passes/passes.h"
#include "dialects/layout/algebra.h"

using namespace mlir;

namespace raddle {
using namespace sched;
using layout::Layout;
namespace {

constexpr int depthAxis = 1;

/// The digits of `digits`, with those that lie within `period` along the depth cut into bits.
Digits cutIntoBits(const Digits &digits, int64_t period) {
  Digits bits;
  for (Digit digit : digits) {
    for (; digit.axis == depthAxis && digit.stride < period && digit.extent % 2 == 0;
         digit = {digit.extent / 2, depthAxis, digit.stride * 2})
      bits.push_back({2, depthAxis, digit.stride});
    if (digit.extent > 1)
      bits.push_back(digit);
  }
  return bits;
}

struct Permutation {
  Layout order;
  RegisterLayout operand; ///< In which the registers are those that the instruction expects.
};

/// Each bit of the depth that tells `held`'s threads apart goes where `wanted` has that thread bit.
/// The bits within a thread fill the remaining places in order.
std::optional<Permutation> derivePermutation(const RegisterLayout &held,
                                             const RegisterLayout &wanted, int64_t period) {
  Digits from = cutIntoBits(held.threadDigits(), period);
  Digits threads = cutIntoBits(wanted.threadDigits(), period);
  if (from.size() != threads.size())
    return std::nullopt;
  auto isBit = [&](Digit digit) { return digit.axis == depthAxis && digit.stride < period; };
  std::map<int64_t, int64_t> places, sources;
  for (auto [have, want] : llvm::zip(from, threads)) {
    if (isBit(have) && isBit(want))
      sources[places[have.stride] = want.stride] = have.stride;
    else if (have != want)
      return std::nullopt;
  }
  std::vector<Layout> bits;
  for (int64_t stride = 1, place = 1; stride < period; stride *= 2) {
    while (sources.contains(place))
      place *= 2;
    if (!places.contains(stride))
      sources[places[stride] = place] = stride;
    bits.emplace_back(2, places[stride]);
  }
  Digits values = cutIntoBits(wanted.valueDigits(), period);
  for (Digit &digit : llvm::concat<Digit>(threads, values))
    if (isBit(digit))
      digit.stride = sources[digit.stride];
  return Permutation{layout::coalesce(Layout::tuple(bits)),
                     RegisterLayout::fromDigits(2, threads, values)};
}

/// The MMAs on one buffer, which must all take its depth in one order.
class Readers {
public:
  Readers(Value storage, const Knob &knob) : storage(storage), knob(knob) {}

  /// Whether some left operand would otherwise change threads.
  bool needMovement() {
    for (Operation *user : usersOfMemory(storage)) {
      auto mma = dyn_cast<MmaOp>(user);
      auto convert = mma ? mma.getLhs().getDefiningOp<ConvertOp>() : nullptr;
      MovementPlan plan;
      if (convert)
        plan = planMovement(Movement::conversion(convert.getSource().getType(), convert.getType()));
      if (plan.cycles > 0)
        moves = plan.describe();
      if (mma)
        mmas.emplace_back(mma, convert);
    }
    return !moves.empty();
  }

  /// Returns why not, if it can't or shouldn't.
  std::string permute() {
    SmallVector<Permutation> permutations;
    for (auto [mma, convert] : mmas) {
      SharedLayout rhs = mma.getRhs().getType().getLayout();
      if (rhs.contiguousAxis != 0)
        return "the right operand is not stored along its depth";
      std::optional<Permutation> permutation =
          convert
              ? derivePermutation(layoutOf(convert.getSource()), layoutOf(convert), rhs.runLength())
              : std::nullopt;
      if (!permutation || (!permutations.empty() && permutation->order != permutations[0].order))
        return "no one order of the depth suits the left operands' threads";
      permutations.push_back(*permutation);
    }
    if (CopyOp copy = copyInto(storage); copy && (copy.getTma() || copy.getAsync())) {
      if (!knob.isPinnedOn() || fillsPart(copy) || copy.isIndexed())
        return (copy.getTma() ? "TMA" : "cp.async") +
               (" writes the right operand, which is worth more than " + moves);
      copy.setTma(false);
      copy.setAsync(false);
    }
    auto type = cast<BufferType>(storage.getType());
    SharedLayout layout = type.getLayout();
    layout.order = permutations[0].order;
    retype(storage, BufferType::get(type.getContext(), type.getTile(), layout));
    for (auto [reader, permutation] : llvm::zip(mmas, permutations)) {
      auto [mma, convert] = reader;
      OpBuilder builder(convert);
      mma.getLhsMutable().assign(ConvertOp::create(
          builder, convert.getLoc(), withLayout(convert.getType(), permutation.operand),
          convert.getSource()));
    }
    remark(location(), "permute_depth.on",
           "both operands take the depth in the order {order}, at no cost instead of {saved}",
           permutations[0].order.str(), moves);
    return "";
  }

  Location location() { return mmas.front().first.getLoc(); }

private:
  Value storage;
  const Knob &knob;
  SmallVector<std::pair<MmaOp, ConvertOp>> mmas;
  std::string moves;
};

} // namespace

LogicalResult permuteDepth(tile::KernelOp kernel, const PassContext &context) {
  const Knob &knob = context.knobs.permuteDepth;
  llvm::SetVector<Value> buffers;
  kernel.walk([&](MmaOp mma) { buffers.insert(storageOf(mma.getRhs())); });
  bool found = false;
  for (Value storage : buffers) {
    Readers readers(storage, knob);
    if (!readers.needMovement())
      continue;
    found = true;
    std::string obstacle = knob.isPinnedOff() ? "pinned so" : readers.permute();
    if (!obstacle.empty() && failed(reportMissed(knob, readers.location(), obstacle)))
      return failure();
  }
  eraseDeadOps(kernel);
  if (!found && knob.isPinnedOn())
    return reportMissed(knob, kernel.getLoc(), "no left operand has to change threads");
  return success();
}

} // namespace raddle
