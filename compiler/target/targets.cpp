// Hopper (H100, H200) and Blackwell (B200, B300).
#include "compiler/target/target.h"

#include "dialects/layout/algebra.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle {
using namespace sched;
namespace {

/// A warp's part of a matrix of 16 rows: a quad holds a row and the row eight below, with `run`
/// neighbours in each lane. `warps` places the four warps; `repeats` follows a thread's values.
RegisterLayout fragment(int64_t columns, int64_t run, Digit warps, Digit repeats = {}) {
  return RegisterLayout::fromDigits(
      2, {{4, 1, run}, {8, 0, 1}, warps},
      {{run, 1, 1}, {2, 0, 8}, {columns / (4 * run), 1, 4 * run}, repeats});
}

/// Each warp holds 16 of 64 rows. An instruction takes 32 bytes of depth.
MmaAtom wgmmaAtom(int64_t elementBytes) {
  constexpr Digit warps{4, 0, 16};
  MmaAtom atom{.accumulator = fragment(8, 2, warps),
               .depth = 32 / elementBytes,
               .transposes = elementBytes == 2,
               .productsPerCycle = 4096 / elementBytes};
  if (elementBytes < 4)
    atom.lhs = fragment(atom.depth, 4 / elementBytes, warps);
  if (elementBytes == 1) // Its accumulator keeps about 14 bits.
    atom.promotionInterval = 256;
  return atom;
}

/// Its wider instructions come only in steps of 16 columns.
MmaAtom integerWgmmaAtom() {
  MmaAtom atom = wgmmaAtom(1);
  atom.accumulator = fragment(16, 2, atom.accumulator.threadDigits().back());
  atom.promotionInterval.reset();
  return atom;
}

/// Each warp reaches 32 of TMEM's 128 lanes, and moves 16 of them at a time.
MmaAtom tcgen05Atom(int64_t elementBytes) {
  constexpr Digit warps{4, 0, 32}, halves{2, 0, 16};
  MmaAtom atom{.accumulator = fragment(16, 2, warps, halves),
               .depth = 32 / elementBytes,
               .transposes = elementBytes < 4,
               .productsPerCycle = 8192 / elementBytes};
  if (elementBytes < 4)
    atom.lhs = fragment(atom.depth, 4 / elementBytes, warps, halves);
  return atom;
}

Target hopper() {
  return {.name = "sm_90a",
          .mma = {.tf32 = wgmmaAtom(4),
                  .sixteenBit = wgmmaAtom(2),
                  .fp8 = wgmmaAtom(1),
                  .int8 = integerWgmmaAtom()}};
}

/// The rates are the published ones, and the latencies are Hopper's.
Target blackwell(llvm::StringRef name, int64_t cyclesPerSpecialFunction, bool multipliesIntegers) {
  return {.name = name,
          .sm = {.tmemColumns = 512},
          .cyclesPerSpecialFunction = cyclesPerSpecialFunction,
          .mma = {.instruction = MmaInstruction::Tcgen05,
                  .issuer = RoleKind::Issuer,
                  .accumulator = Storage::Tmem,
                  .computedLhs = Storage::Tmem,
                  .takesBlockScales = true,
                  .spansCtaPairs = true,
                  .tf32 = tcgen05Atom(4),
                  .sixteenBit = tcgen05Atom(2),
                  .fp8 = tcgen05Atom(1),
                  .int8 = multipliesIntegers ? std::optional(tcgen05Atom(1)) : std::nullopt,
                  .packedFp4 = tcgen05Atom(1)},
          .heuristics = {.mmaConsumers = 2,
                         .slackToKeep = std::nullopt,
                         .spillThatDoubles = std::nullopt,
                         .thinPadding = std::nullopt,
                         .stagesToShare = std::nullopt}};
}

} // namespace

layout::Layout operandOrder(const MmaAtom &atom, int64_t bits) {
  constexpr int64_t halfWord = 16;
  auto alongDepth = [](Digits digits) {
    llvm::erase_if(digits, [](const Digit &digit) { return digit.axis != 1; });
    return digits;
  };
  // A thread's first digit tells the halves of a register apart. The others, and as many further
  // instructions as it takes, fill half a word.
  Digits places = alongDepth(atom.lhs->valueDigits());
  Digit halves = places.front();
  places.erase(places.begin());
  int64_t perInstruction = 1;
  for (const Digit &digit : places)
    perInstruction *= digit.extent;
  places.append({{halfWord / bits / perInstruction, 1, atom.depth}, halves});
  places.append(alongDepth(atom.lhs->threadDigits()));
  std::vector<layout::Layout> leaves;
  for (const Digit &digit : places)
    leaves.emplace_back(digit.extent, digit.stride);
  return layout::coalesce(layout::Layout::tuple(std::move(leaves)));
}

const MmaAtom *Target::mmaAtom(mlir::Type operand) const {
  auto ifAny = [](const std::optional<MmaAtom> &atom) { return atom ? &*atom : nullptr; };
  if (operand.isBF16() || operand.isF16())
    return ifAny(mma.sixteenBit);
  if (tile::isFp8(operand))
    return ifAny(mma.fp8);
  if (operand.isInteger(8))
    return ifAny(isPair(operand) ? mma.packedFp4 : mma.int8);
  return operand.isTF32() ? ifAny(mma.tf32) : nullptr;
}

llvm::ArrayRef<Target> everyTarget() {
  static const std::array targets{hopper(), blackwell("sm_100a", 8, /*multipliesIntegers=*/true),
                                  blackwell("sm_103a", 4, /*multipliesIntegers=*/false)};
  return targets;
}

const Target *findTarget(llvm::StringRef name) {
  llvm::ArrayRef<Target> targets = everyTarget();
  const Target *found = std::ranges::find(targets, name, &Target::name);
  return found == targets.end() ? nullptr : found;
}

std::string unknownTargetMessage(llvm::StringRef name) {
  auto names = llvm::map_range(everyTarget(), [](const Target &target) { return target.name; });
  return llvm::formatv("there is no target '{0}'; the targets are {1}", name,
                       llvm::join(names, ", "));
}

} // namespace raddle
