// What the compiler derives for TMEM, against the PTX manual and known encodings.
#include "compiler/lowering/mma/tcgen05.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/target/target.h"

#include <gtest/gtest.h>

namespace raddle::tcgen05 {
namespace {
using namespace mlir;

class Blackwell : public testing::Test {
protected:
  MLIRContext context{MLIRContext::Threading::DISABLED};
  Type f16 = Float16Type::get(&context), bf16 = BFloat16Type::get(&context);
  Type e4m3 = Float8E4M3FNType::get(&context), e5m2 = Float8E5M2Type::get(&context);
  Type e8m0 = Float8E8M0FNUType::get(&context), pairs = IntegerType::get(&context, 8);
};

TEST_F(Blackwell, InstructionDescriptorsAreTheKnownOnes) {
  EXPECT_EQ(instructionDescriptor({f16, f16, {}, 128, 128}), 0x0820'0010U);
  EXPECT_EQ(instructionDescriptor({bf16, bf16, {}, 128, 128, false, true}), 0x0821'0490U);
  EXPECT_EQ(instructionDescriptor({bf16, bf16, {}, 256, 256}), 0x1040'0490U);
  EXPECT_EQ(instructionDescriptor({e4m3, e5m2, {}, 64, 128}), 0x0420'0410U);
  EXPECT_EQ(instructionDescriptor({e4m3, e4m3, e8m0, 128, 128}), 0x08A0'0000U);
  EXPECT_EQ(instructionDescriptor({e4m3, e4m3, e8m0, 128, 128, false, false, 3}), 0x68A0'0030U);
  EXPECT_EQ(instructionDescriptor({pairs, pairs, e4m3, 128, 256}), 0x0840'0480U);
}

TEST_F(Blackwell, EveryWarpKeepsToItsOwnLanes) {
  const MmaAtom &atom = *findTarget("sm_100a")->mmaAtom(bf16);
  for (int64_t rows : {40, 128, 256, 384}) {
    for (int64_t warpgroups : {1, 2, 3, 4}) {
      MmaTiling tiling(atom, rows, 96, warpgroups);
      std::vector<sched::RegisterLayout> layouts{tiling.accumulator()};
      if (tiling.splitsOnlyByAtom())
        layouts.push_back(tiling.wholeRows(96));
      for (const sched::RegisterLayout &layout : layouts) {
        ASSERT_TRUE(layout.coversShape());
        for (int64_t thread = 0; thread < layout.threadCount(); ++thread)
          for (int64_t value = 0; value < layout.valueCount(); ++value)
            ASSERT_EQ((layout.threadCoordinate(thread)[0] + layout.valueCoordinate(value)[0]) %
                          128 / 32,
                      thread / 32 % 4);
      }
    }
  }
}

} // namespace
} // namespace raddle::tcgen05
