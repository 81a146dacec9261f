// The laws of register layouts, on seeded random ones.
#include "dialects/sched/register_layout.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <random>
#include <set>

namespace raddle::sched {
namespace {

using Holding = std::set<Coordinate>;

/// The elements that a thread holds, each changed by `move`.
Holding heldBy(const RegisterLayout &layout, int64_t thread,
               llvm::function_ref<void(Coordinate &)> move = nullptr) {
  Holding elements;
  Coordinate origin = layout.threadCoordinate(thread);
  for (int64_t value : llvm::seq(layout.valueCount())) {
    Coordinate element = layout.valueCoordinate(value);
    for (auto [index, start] : llvm::zip(element, origin))
      index += start;
    if (move)
      move(element);
    elements.insert(element);
  }
  return elements;
}

/// Checks by enumeration that every element has an owner, and as many replicas as any other.
testing::AssertionResult isSound(const RegisterLayout &layout) {
  std::map<Coordinate, int64_t> owners;
  for (int64_t thread : llvm::seq(layout.threadCount()))
    for (const Coordinate &element : heldBy(layout, thread))
      ++owners[element];
  int64_t elements = llvm::product_of(layout.shape());
  int64_t replicas = layout.threadCount() * layout.valueCount() / elements;
  bool isEven = llvm::all_of(owners, [&](const auto &entry) {
    return entry.second == replicas && llvm::equal(entry.first, layout.shape(), std::less());
  });
  if (std::ssize(owners) == elements && isEven && layout.coversShape())
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << layout.threads().str() << " by " << layout.values().str();
}

class RegisterLayouts : public testing::TestWithParam<int> {
protected:
  RegisterLayouts() : random(GetParam()), shape(pick({1, 2, 2, 2, 3})) {
    for (int64_t &extent : shape)
      extent = shape.size() < 3 ? pick({1, 3, 8, 24, 40, 64}) : pick({1, 2, 5, 16});
    contiguous = static_cast<int>(random() % shape.size());
    axis = static_cast<int>(random() % shape.size());
    warpgroups = pick({1, 1, 2, 3});
    layout = coalescedLayout(shape, contiguous, pick({1, 2, 4, 8}), warpgroups);
  }

  int64_t pick(std::initializer_list<int64_t> options) {
    return options.begin()[random() % options.size()];
  }

  /// Checks that each thread of `derived` holds its own elements of `layout`, changed by `move`.
  void expectSameOwners(const RegisterLayout &derived,
                        llvm::function_ref<void(Coordinate &)> move) {
    ASSERT_TRUE(isSound(derived));
    for (int64_t thread : llvm::seq(layout.threadCount()))
      ASSERT_EQ(heldBy(derived, thread), heldBy(layout, thread, move)) << "thread " << thread;
  }

  std::mt19937 random;
  Coordinate shape;
  int contiguous, axis;
  int64_t warpgroups;
  RegisterLayout layout;
};

TEST_P(RegisterLayouts, CoalescedOneCoversItsTile) {
  EXPECT_TRUE(isSound(layout));
  EXPECT_EQ(layout.threadCount(), warpgroups * warpgroupSize);
  EXPECT_TRUE(llvm::equal(shape, layout.shape(), std::less_equal()));
  // A run is what one vector access moves.
  for (int64_t value : llvm::seq(layout.valueCount()))
    EXPECT_EQ(layout.valueCoordinate(value)[contiguous] % layout.runLength(contiguous),
              value % layout.runLength(contiguous));
}

TEST_P(RegisterLayouts, DigitsDescribeIt) {
  EXPECT_EQ(RegisterLayout::fromDigits(layout.rank(), layout.threadDigits(), layout.valueDigits()),
            layout);
}

TEST_P(RegisterLayouts, PermutingMovesNoElementBetweenThreads) {
  auto reversed = llvm::to_vector(llvm::reverse(llvm::seq<int64_t>(layout.rank())));
  expectSameOwners(layout.withAxes(reversed), [](Coordinate &c) { std::ranges::reverse(c); });
  EXPECT_EQ(layout.withAxes(reversed).withAxes(reversed), layout);
}

TEST_P(RegisterLayouts, CollapsingLeavesEachLineWithItsThreads) {
  expectSameOwners(layout.collapsed(axis), [&](Coordinate &c) { c[axis] = 0; });
}

TEST_P(RegisterLayouts, ResizingKeepsTheOtherAxes) {
  int64_t extent = pick({2, 7, 33, 100});
  RegisterLayout resized = layout.resized(axis, extent);
  EXPECT_TRUE(isSound(resized));
  EXPECT_GE(resized.shape()[axis], extent);
  auto flatten = [&](Coordinate &c) { c[axis] = 0; };
  for (int64_t thread : llvm::seq(layout.threadCount()))
    ASSERT_EQ(heldBy(resized, thread, flatten), heldBy(layout, thread, flatten));
}

TEST_P(RegisterLayouts, DecimatingUndoesExpanding) {
  int64_t step = pick({2, 3});
  RegisterLayout expanded = layout.expanded(axis, step);
  ASSERT_TRUE(isSound(expanded));
  for (int64_t thread : llvm::seq(layout.threadCount()))
    ASSERT_EQ(heldBy(expanded, thread, [&](Coordinate &c) { c[axis] /= step; }),
              heldBy(layout, thread));
  EXPECT_EQ(expanded.decimated(axis, step), layout);
}

TEST_P(RegisterLayouts, ReshapingKeepsEachValuesPlaceInRowMajorOrder) {
  int64_t rest = llvm::product_of(layout.shape());
  Coordinate other;
  for (int64_t extent : {pick({1, 2, 3, 16}), pick({1, 4, 5, 8})})
    rest /= other.emplace_back(std::gcd(rest, extent));
  other.push_back(rest);
  ASSERT_TRUE(layout.reshaped({llvm::product_of(other)}));
  std::optional<RegisterLayout> reshaped = layout.reshaped(other);
  // Powers of two never cut one another unevenly.
  ASSERT_TRUE(reshaped || !llvm::isPowerOf2_64(llvm::product_of(other)));
  auto placeOf = [](const RegisterLayout &of, int64_t thread, int64_t value) {
    int64_t place = 0;
    for (auto [extent, start, step] :
         llvm::zip(of.shape(), of.threadCoordinate(thread), of.valueCoordinate(value)))
      place = place * extent + start + step;
    return place;
  };
  for (int64_t thread : llvm::seq(reshaped ? layout.threadCount() : 0))
    for (int64_t value : llvm::seq(layout.valueCount()))
      ASSERT_EQ(placeOf(*reshaped, thread, value), placeOf(layout, thread, value));
  EXPECT_TRUE(!reshaped || (reshaped->shape() == llvm::ArrayRef(other) && isSound(*reshaped)));
}

TEST_P(RegisterLayouts, ScatteringDividesAWarpsResultsAmongItsLanes) {
  RegisterLayout whole = layout.partial(axis, warpSize), scattered = layout.scattered(axis);
  ASSERT_TRUE(isSound(scattered));
  EXPECT_EQ(scattered.shape(), whole.shape());
  for (int64_t thread : llvm::seq(layout.threadCount()))
    ASSERT_TRUE(std::ranges::includes(heldBy(whole, thread), heldBy(scattered, thread)));
  // Lanes share a result only once a thread's can't be halved.
  auto copiesIn = [](const RegisterLayout &of) {
    return of.threadCount() * of.valueCount() / llvm::product_of(of.shape());
  };
  EXPECT_TRUE(scattered.valueCount() % 2 != 0 || copiesIn(scattered) == copiesIn(layout));
}

TEST_P(RegisterLayouts, PartialResultsSplitEachLine) {
  for (int64_t firstThread : {int64_t{1}, warpSize}) {
    RegisterLayout partial = layout.partial(axis, firstThread);
    ASSERT_TRUE(isSound(partial));
    // Each position along the axis is summed into exactly one partial result.
    std::map<int64_t, std::set<int64_t>> ringsOf;
    for (int64_t thread : llvm::seq(layout.threadCount()))
      for (const Coordinate &element : heldBy(layout, thread))
        ringsOf[element[axis]].insert(partial.threadCoordinate(thread)[axis]);
    for (const auto &[position, parts] : ringsOf)
      ASSERT_EQ(parts.size(), 1U) << "position " << position;
    // And only threads that can combine their values share one.
    for (int64_t thread : llvm::seq(layout.threadCount()))
      ASSERT_EQ(partial.threadCoordinate(thread)[axis] == 0,
                layout.threadCoordinate(thread - thread % firstThread)[axis] == 0);
  }
}

TEST_P(RegisterLayouts, PuttingInRunsOnlyRenumbersValues) {
  RegisterLayout runs = layout.inRuns(axis);
  expectSameOwners(runs, nullptr);
  EXPECT_EQ(runs.inRuns(axis), runs);
  // The run is all that a thread holds next to its first element.
  Holding held = heldBy(layout, 0);
  Coordinate next(shape.size(), 0);
  for (; held.contains(next); ++next[axis])
    EXPECT_EQ(runs.valueCoordinate(next[axis]), next);
  EXPECT_EQ(runs.runLength(axis), next[axis]);
}

TEST_P(RegisterLayouts, BitsThatKeepInAWarpLeadToItsOwnElements) {
  int64_t extent = layout.shape()[axis];
  std::vector<Holding> warps(layout.threadCount() / warpSize);
  for (int64_t thread : llvm::seq(layout.threadCount()))
    warps[thread / warpSize].merge(heldBy(layout, thread));
  for (int64_t bit = 1; bit < extent; bit *= 2) {
    bool stays = llvm::all_of(warps, [&](const Holding &held) {
      return llvm::all_of(held, [&](Coordinate partner) {
        return (partner[axis] ^= bit) >= extent || held.contains(partner);
      });
    });
    bool keeps = layout.keepsInWarp(axis, bit);
    EXPECT_TRUE(llvm::isPowerOf2_64(extent) ? keeps == stays : !keeps || stays) << "bit " << bit;
    EXPECT_EQ(layout.keepsInWarp(axis, bit | 1), keeps && layout.keepsInWarp(axis, 1));
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, RegisterLayouts, testing::Range(0, 60));

TEST(RegisterLayout, CoversItsShapeOnlyWithoutGapsOrOverlaps) {
  EXPECT_TRUE(RegisterLayout({8}, {4, 2}, {2, 1}).coversShape());
  EXPECT_TRUE(RegisterLayout({2}, {4, 0}, {2, 1}).coversShape());
  EXPECT_FALSE(RegisterLayout({8}, {4, 1}, {2, 1}).coversShape());
  EXPECT_FALSE(RegisterLayout({8}, {2, 4}, {2, 1}).coversShape());
}

} // namespace
} // namespace raddle::sched
