// What the compiler derives from layouts, against the PTX manual's formulas and known encodings.
#include "compiler/lowering/mma/tensor_cores.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/target/target.h"
#include "dialects/layout/algebra.h"

#include <gtest/gtest.h>

#include <set>

namespace raddle::wgmma {
namespace {

using lowering::matrixDescriptor;
using sched::Coordinate;
using sched::RegisterLayout;
using sched::SharedLayout;

Coordinate elementOf(const RegisterLayout &layout, int64_t thread, int64_t value) {
  Coordinate origin = layout.threadCoordinate(thread), step = layout.valueCoordinate(value);
  return {origin[0] + step[0], origin[1] + step[1]};
}

const MmaAtom &bf16Atom() {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  return *findTarget("sm_90a")->mmaAtom(mlir::BFloat16Type::get(&context));
}

TEST(Fragments, AccumulatorIsTheManuals) {
  for (int64_t columns : {8, 24, 176, 256}) {
    RegisterLayout layout = MmaTiling(bf16Atom(), 128, columns, 2).accumulator();
    ASSERT_EQ(layout.valueCount(), columns / 2);
    for (int64_t thread = 0; thread < 256; ++thread)
      for (int64_t value = 0; value < columns / 2; ++value)
        ASSERT_EQ(elementOf(layout, thread, value),
                  (Coordinate{thread / 32 * 16 + thread % 32 / 4 + value / 2 % 2 * 8,
                              value / 4 * 8 + thread % 4 * 2 + value % 2}));
  }
}

// Weights that were ordered once must serve every target.
TEST(Fragments, OperandOrderIsTheSameOnEveryTarget) {
  using layout::Layout;
  for (const Target &target : everyTarget())
    for (int64_t bits : {4, 8}) {
      Layout order = Layout::tuple({Layout(16 / bits, 8), Layout(2, 1), Layout(4, 2)});
      EXPECT_EQ(operandOrder(*target.mma.sixteenBit, bits).str(), layout::coalesce(order).str())
          << target.name.str();
    }
}

TEST(Fragments, AnAccumulatorIsTheNextLeftOperand) {
  for (int64_t warpgroups : {1, 2, 3}) {
    MmaTiling tiling(bf16Atom(), 64 * warpgroups, 80, warpgroups);
    EXPECT_EQ(tiling.accumulator(), tiling.lhs(80));
  }
}

TEST(Fragments, RowsStayWithinAQuad) {
  RegisterLayout layout = MmaTiling(bf16Atom(), 128, 128, 2).accumulator();
  EXPECT_EQ(layout.partial(1, 1).shape()[1], 4);
  EXPECT_EQ(layout.partial(1, sched::warpSize).shape()[1], 1);
}

TEST(Fragments, WarpgroupsSplitColumnsWhenRowsRunOut) {
  MmaTiling tiling(bf16Atom(), 40, 100, 2);
  EXPECT_TRUE(tiling.splitsColumns());
  EXPECT_EQ(tiling.accumulator().shape(), llvm::ArrayRef<int64_t>({64, 128}));
  EXPECT_EQ(tiling.accumulator().threadCoordinate(128), (Coordinate{0, 64}));
  EXPECT_TRUE(tiling.accumulator().coversShape());
}

TEST(Descriptors, ContiguousAlongTheDepth) {
  EXPECT_EQ(matrixDescriptor({{128, 64}, 1, 2, 128}, 1, 0), 0x4000'0040'0001'0000U);
  EXPECT_EQ(matrixDescriptor({{128, 32}, 1, 2, 64}, 1, 0), 0x8000'0020'0001'0000U);
  EXPECT_EQ(matrixDescriptor({{128, 16}, 1, 2, 32}, 1, 0), 0xC000'0010'0001'0000U);
}

TEST(Descriptors, ContiguousAcrossTheDepth) {
  // The leading offset reaches the next slab: 80 rows of 128 or 64 bytes.
  EXPECT_EQ(matrixDescriptor({{80, 128}, 1, 2, 128}, 0, 0), 0x4000'0040'0280'0000U);
  EXPECT_EQ(matrixDescriptor({{96, 80}, 0, 2, 64}, 1, 0), 0x8000'0020'0140'0000U);
}

TEST(Descriptors, AdvanceByUnswizzledOffsets) {
  SharedLayout layout{{128, 128}, 1, 2, 128};
  auto start = [&](int depthAxis, int64_t step) {
    return (matrixDescriptor(layout, depthAxis, layout.offsets(depthAxis)(16 * step)) & 0x3FFF) *
           16;
  };
  for (uint64_t step = 0; step < 8; ++step) {
    EXPECT_EQ(start(1, step), 32 * step / 128 * 128 * 128 + 32 * step % 128);
    EXPECT_EQ(start(0, step), step * 16 * 128);
  }
}

TEST(SharedLayouts, SwizzleAsTheCopyEngineDoes) {
  for (int64_t width : {32, 64, 128}) {
    SharedLayout layout{{24, 128}, 1, 2, width};
    std::set<int64_t> used;
    for (int64_t row = 0; row < 24; ++row)
      for (int64_t column = 0; column < 128; ++column) {
        int64_t plain = 2 * column / width * 24 * width + row * width + 2 * column % width;
        int64_t address = layout.swizzle()(layout.offsets(0)(row) + layout.offsets(1)(column));
        ASSERT_EQ(address, plain ^ (plain >> 7 & (width / 16 - 1)) << 4);
        used.insert(address);
      }
    EXPECT_EQ(std::ssize(used) * 2, layout.bytes());
    EXPECT_EQ(*used.rbegin() + 2, layout.bytes());
  }
}

} // namespace
} // namespace raddle::wgmma
