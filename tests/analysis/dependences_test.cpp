#include "compiler/analysis/dependences.h"
#include "dialects/trace/ops.h"

#include "mlir/Parser/Parser.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace raddle {
namespace {

class Dependences : public testing::Test {
protected:
  Dependences() {
    context.loadDialect<tile::TileDialect, sched::SchedDialect, trace::TraceDialect>();
  }

  /// For each op of `body`, the positions of the ops that it must follow, other than its operands'.
  std::vector<std::set<size_t>> orderOf(const std::string &body) {
    module = parseSourceString<ModuleOp>(R"(
      !w = !sched.window<f32>
      !b = !sched.buffer<tensor<64x64xf16>, 64x64, axis 1, swizzle 128>
      !p = !sched.pending<tensor<64x64xf32>>
      tile.kernel @k(in "x" %x: !tile.view<1xf32>, out "y" %y: !tile.view<1xf32>) dims [] {
        %size = arith.constant 1 : i64
        tile.shape %x [%size] ["1"] : !tile.view<1xf32>
        tile.shape %y [%size] ["1"] : !tile.view<1xf32>
        %one = arith.constant 1.0 : f32
        %tile = arith.constant dense<1.0> : tensor<64x64xf16>
        %wx = sched.window %x[%size] axes [] bounds [] [] [] : !tile.view<1xf32> -> !w
        %wy = sched.window %y[%size] axes [] bounds [] [] [] : !tile.view<1xf32> -> !w
        %ring = sched.channel "ring" stages 2 [!b] from consumer to consumer
        sched.role consumer replicas 1 warpgroups 1 {)" +
                                             body + "}}",
                                         &context);
    auto role = *(*module->getOps<tile::KernelOp>().begin()).getOps<sched::RoleOp>().begin();
    auto ops = llvm::to_vector(llvm::make_pointer_range(*role.getBody()));
    DependenceGraph graph(ops);
    std::vector<std::set<size_t>> order(ops.size());
    for (auto [op, earlier] : llvm::zip(ops, order))
      for (Operation *other : graph.predecessorsOf(op))
        if (!llvm::is_contained(other->getUsers(), op))
          earlier.insert(llvm::find(ops, other) - ops.begin());
    return order;
  }

  using Order = std::vector<std::set<size_t>>;
  MLIRContext context{MLIRContext::Threading::DISABLED};
  OwningOpRef<ModuleOp> module;
};

TEST_F(Dependences, EveryOpDeclaresItsEffects) {
  int checked = 0;
  for (RegisteredOperationName name : context.getRegisteredOperations()) {
    if (!isa<tile::TileDialect, sched::SchedDialect, trace::TraceDialect>(name.getDialect()))
      continue;
    ++checked;
    EXPECT_TRUE(name.hasInterface<MemoryEffectOpInterface>() ||
                name.hasTrait<OpTrait::HasRecursiveMemoryEffects>())
        << name.getStringRef().str();
  }
  EXPECT_GT(checked, 70);
}

TEST_F(Dependences, OnlyConflictingAccessesKeepTheirOrder) {
  EXPECT_EQ(orderOf(R"(sched.store add %one, %wy : f32, !w
                       sched.store add %one, %wy : f32, !w
                       %a = sched.load %wx : !w -> f32
                       %b = sched.load %wy : !w -> f32
                       sched.store %one, %wy : f32, !w
                       %c = sched.load %wy : !w -> f32)"),
            (Order{{}, {}, {}, {0, 1}, {0, 1, 3}, {4}}));
}

TEST_F(Dependences, ABarrierHoldsAllButReadOnlyLoads) {
  EXPECT_EQ(orderOf(R"(%a = sched.load %wx : !w -> f32
                       %b = sched.load %wy : !w -> f32
                       sched.sync
                       %c = sched.load %wx : !w -> f32
                       sched.store %one, %wy : f32, !w)"),
            (Order{{}, {}, {1}, {}, {1, 2}}));
}

TEST_F(Dependences, ASlotIsSignalledAfterItsAccessesEnd) {
  EXPECT_EQ(orderOf(R"(%free = sched.acquire %ring
                       %target = sched.slot_buffer %ring[%free][0] : !b
                       sched.smem_store %tile, %target : tensor<64x64xf16>, !b
                       sched.commit %ring[%free]
                       %full = sched.wait %ring
                       %source = sched.slot_buffer %ring[%full][0] : !b
                       %product = sched.mma %tile, %source : tensor<64x64xf16>, !b -> !p
                       %sum = sched.await %product : !p
                       sched.release %ring[%full])"),
            (Order{{}, {}, {}, {2}, {0, 3}, {}, {}, {}, {6, 7}}));
}

} // namespace
} // namespace raddle
