// Converts tiles between random layouts on the simulator, by whatever means the planner finds.
#include "compiler/analysis/queries.h"
#include "compiler/driver/llvm_backend.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/signature.h"
#include "compiler/lowering/lower.h"
#include "compiler/passes/layout/movement.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/passes/pipeline.h"
#include "compiler/target/target.h"
#include "runtime/kernel.h"
#include "simulator/device.h"

#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

#include <random>

using namespace mlir;

namespace raddle {
namespace {
using namespace sched;

class Movements : public testing::Test {
protected:
  Movements() {
    DialectRegistry registry;
    registerBackend(registry);
    context.appendDialectRegistry(registry);
    context.loadAllAvailableDialects();
  }

  /// Compiles a copy that loads in one layout and stores in another, and returns the plan between.
  MovementPlan compileCopy(StringRef type, ArrayRef<int64_t> shape, const RegisterLayout &from,
                           const RegisterLayout &to) {
    std::string source = llvm::formatv("kernel copy(x: {0}[{1}, {2}], out y: {0}[{1}, {2}]) {{\n"
                                       "  parallel i in 1 {{ y[:, :] = x[:, :] }\n}",
                                       type, shape[0], shape[1]);
    OwningOpRef<ModuleOp> module = std::move(frontend::parseKernel(context, {"", source})->module);
    tile::KernelOp kernel = frontend::kernelOf(*module);
    runtime::Artifact artifact{frontend::signatureOf(kernel)};
    configure(kernel, target.name, {{"consumers", "1"}});
    PassContext passContext = *contextOf(kernel);
    MovementPlan plan;
    for (const KernelPass &pass : pipeline()) {
      EXPECT_TRUE(succeeded(runPass(pass, kernel)));
      if (pass.name != "assign-layouts")
        continue;
      StoreOp store = collect<StoreOp>(kernel).front();
      Value loaded = store.getValue();
      loaded.setType(withLayout(tileOf(loaded), from));
      OpBuilder builder(store);
      Value moved =
          ConvertOp::create(builder, store.getLoc(), withLayout(tileOf(loaded), to), loaded);
      store.getValueMutable().assign(moved);
      plan = planMovement(Movement::conversion(tileOf(loaded), tileOf(moved)));
    }
    FailureOr<LoweredKernel> lowered = lowerKernel(kernel, target, {passContext.tensors});
    artifact.variants.push_back({.target = target.name.str(),
                                 .guard = passContext.tensors,
                                 .ptx = *runLlvm(*lowered->module, target.name, CodeLevel::Ptx),
                                 .steps = {lowered->launch}});
    copy = runtime::loadKernel(std::move(artifact));
    return plan;
  }

  std::vector<uint8_t> run(std::vector<uint8_t> input, ArrayRef<int64_t> shape) {
    std::vector<uint8_t> output(input.size());
    auto tensor = [&](std::vector<uint8_t> &bytes) {
      return raddle_value{
          .kind = RADDLE_VALUE_TENSOR,
          .tensor = {.data = bytes.data(),
                     .type = static_cast<raddle_type>(copy->signature.arguments[0].type),
                     .rank = 2,
                     .shape = shape.data()}};
    };
    copy->launch(device, std::array{tensor(input), tensor(output)}, {});
    return output;
  }

  MLIRContext context{MLIRContext::Threading::DISABLED};
  const Target &target = *findTarget("sm_90a");
  std::shared_ptr<runtime::Device> device = simulator::createDevice();
  std::unique_ptr<runtime::Kernel> copy;
};

constexpr size_t laneBits = 5, threadBits = 7;

/// The bits of a warpgroup's threads, lanes first, and then those of its values.
Digits randomBits(std::mt19937 &random) {
  Digits bits(random() % 3); // These hold replicas.
  for (Digit &bit : bits)
    bit.extent = 2;
  std::array<int64_t, 2> extents{1, 1};
  for (size_t count = threadBits + 1 + random() % 4; bits.size() < count;) {
    int axis = static_cast<int>(random() % 2);
    bits.push_back({2, axis, std::exchange(extents[axis], 2 * extents[axis])});
  }
  std::ranges::shuffle(bits, random);
  return bits;
}

RegisterLayout layoutFrom(const Digits &bits, int64_t repeats) {
  Digits values(ArrayRef(bits).drop_front(threadBits));
  llvm::erase_if(values, [](Digit bit) { return bit.axis < 0; });
  ArrayRef<Digit> threads = ArrayRef(bits).take_front(threadBits);
  RegisterLayout once = RegisterLayout::fromDigits(2, threads, values);
  values.push_back({repeats, 1, once.shape()[1]});
  return RegisterLayout::fromDigits(2, threads, values);
}

TEST_F(Movements, RandomConversionsKeepEveryElement) {
  constexpr std::array<std::pair<const char *, int64_t>, 3> types{
      {{"e4m3", 1}, {"f16", 2}, {"i32", 4}}};
  std::array<int, 3> byMeans{};
  for (unsigned seed = 0; seed < 120; ++seed) {
    std::mt19937 random(seed);
    // The second layout deals anew the bits of the values, and of the lanes, and of the warps.
    size_t reach = seed % 4;
    Digits first = randomBits(random), second = first;
    SmallVector<size_t> places;
    for (size_t place : llvm::seq(first.size()))
      if (place >= threadBits || reach == 3 || (place < laneBits && reach > 0 && random() % 2 == 0))
        places.push_back(place);
    for (size_t count = places.size(); count > 1; --count)
      std::swap(second[places[count - 1]], second[places[random() % count]]);
    int64_t repeats = random() % 2 == 0 ? 1 : 3;
    RegisterLayout from = layoutFrom(first, repeats), to = layoutFrom(second, repeats);
    SmallVector<int64_t> shape(from.shape());
    if (int64_t &extent = shape[random() % 2]; random() % 3 == 0)
      extent -= static_cast<int64_t>(random() % extent) / 2;

    auto [type, bytes] = types[seed % types.size()];
    MovementPlan plan = compileCopy(type, shape, from, to);
    ++byMeans[plan.means.index()];
    if (reach == 0)
      EXPECT_EQ(plan.cycles, 0) << "seed " << seed;
    std::vector<uint8_t> input(shape[0] * shape[1] * bytes);
    std::ranges::generate(input, [&] { return static_cast<uint8_t>(random()); });
    ASSERT_EQ(run(input, shape), input) << "seed " << seed << ", by " << plan.describe();
  }
  for (int count : byMeans)
    EXPECT_GE(count, 15);
}

TEST_F(Movements, EightAccumulatorBytesTakeTwoShuffles) {
  Type e4m3 = Float8E4M3FNType::get(&context);
  MmaTiling tiling(*target.mmaAtom(e4m3), 128, 224, 2);
  auto tile = RankedTensorType::get({128, 224}, e4m3);
  MovementPlan plan = planMovement(Movement::conversion(withLayout(tile, tiling.accumulator()),
                                                        withLayout(tile, tiling.lhs(224))));
  // For each eight of 112 values: two choices of a word, two shuffles and two permutations.
  EXPECT_EQ(plan.describe(), "28 shuffles and 56 byte permutations");
  for (const LaneStep &step : std::get<LaneProgram>(plan.means).steps)
    EXPECT_LE(step.table.size(), 4U) << "every quad does the same";
}

} // namespace
} // namespace raddle
