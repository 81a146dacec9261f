// Traces on the simulator, which also checks the probes' stores. Its clock orders events, and says
// nothing of a GPU's time.
#include "tests/explain/harness.h"

#include <cstring>
#include <random>

namespace raddle::test {
namespace {

struct Event {
  std::string name;
  double begin, end;
  int line;
};

/// The events of each process, by thread.
using Tracks = std::map<std::string, std::map<std::string, std::vector<Event>>>;

Tracks tracksOf(const Json &trace) {
  std::map<std::pair<double, double>, std::string> names;
  Tracks tracks;
  for (const Json &event : trace["traceEvents"].items()) {
    double process = event["pid"].number(), thread = event["tid"].number();
    if (event["ph"].text() == "M") {
      names[{process, thread}] = event["args"]["name"].text();
      continue;
    }
    double begin = event["ts"].number();
    tracks[names.at({process, 0})][names.at({process, thread})].push_back(
        {event["name"].text(), begin, begin + event["dur"].number(),
         static_cast<int>(event["args"]["line"].number())});
  }
  return tracks;
}

std::vector<Event> named(std::vector<Event> events, const std::string &name) {
  std::erase_if(events, [&](const Event &event) { return event.name != name; });
  return events;
}

/// Tensors in the simulator's memory. Each byte is small, so that floats are finite.
class Launch {
public:
  Launch(Kernel traced, const std::string &sizes)
      : kernel(std::move(traced)), arguments(argumentsAt(kernel, sizes)) {
    std::mt19937 random(1);
    for (Value &argument : arguments) {
      raddle_value value = argument.get();
      if (value.kind == RADDLE_VALUE_NONE)
        argument = 0.125;
      if (value.kind != RADDLE_VALUE_TENSOR)
        continue;
      Tensor tensor{
          nullptr, value.tensor.type, {value.tensor.shape, value.tensor.shape + value.tensor.rank}};
      std::vector<uint8_t> &bytes =
          contents.emplace_back(llvm::product_of(tensor.shape) * raddle_type_bits(tensor.type) / 8);
      std::ranges::generate(bytes, [&] { return 0x38 + random() % 8; });
      tensor.data = buffers.emplace_back(device, bytes).data();
      argument = tensor;
    }
  }

  /// Fails the test unless the probes leave the results as they were.
  Json trace(int32_t sms = 2) {
    Buffer workspace(device, kernel.workspaceSize(arguments));
    kernel.launch(
        device, arguments,
        {.workspace = workspace.data(), .workspaceBytes = workspace.size(), .maxSms = sms});
    std::vector<std::vector<uint8_t>> expected = readAll();
    EXPECT_TRUE(expected != contents);
    for (auto [buffer, bytes] : llvm::zip(buffers, contents))
      buffer.write(bytes.data());
    Json events = Json::parse(kernel.trace(device, arguments, {.maxSms = sms}));
    EXPECT_TRUE(readAll() == expected);
    return events;
  }

private:
  std::vector<std::vector<uint8_t>> readAll() const {
    std::vector<std::vector<uint8_t>> all(buffers.size());
    llvm::transform(buffers, all.begin(), [](const Buffer &each) { return each.read<uint8_t>(); });
    return all;
  }

  Device device{RADDLE_DEVICE_SIMULATOR};
  Kernel kernel;
  Arguments arguments;
  std::vector<Buffer> buffers;
  std::vector<std::vector<uint8_t>> contents;
};

TEST(Trace, RecordsEachWaitMmaAndCopyOfEveryRole) {
  Json trace =
      Launch(libraryKernel("gemm", "BM=128 BN=64 BK=64 pingpong=false cluster=1 consumers=2"),
             "M=256 N=64 K=320")
          .trace();
  EXPECT_FALSE(trace["otherData"]["truncated"].isTrue());
  Tracks tracks = tracksOf(trace);
  ASSERT_EQ(tracks.size(), 2U);
  for (auto &[cta, threads] : tracks) {
    ASSERT_EQ(threads.size(), 3U) << cta;
    for (auto &[thread, events] : threads)
      for (size_t i = 1; i < events.size(); ++i)
        EXPECT_NEAR(events[i].begin, events[i - 1].end, 1e-6) << thread;

    std::vector<Event> loads = named(threads.rbegin()->second, "load b");
    ASSERT_EQ(loads.size(), 5U);
    for (const char *consumer : {"consumer 1", "consumer 2"}) {
      std::vector<Event> products = named(threads[consumer], "MMA");
      ASSERT_EQ(products.size(), 5U);
      for (auto [load, product] : llvm::zip(loads, products))
        EXPECT_LE(load.begin, product.begin);
      EXPECT_EQ(products.front().line, 7);
      EXPECT_EQ(named(threads[consumer], "store c").size(), 1U);
    }
  }
}

TEST(Trace, ShowsWarpgroupsTakingTurns) {
  Tracks tracks = tracksOf(
      Launch(libraryKernel("attention", "D=64 BM=128 BN=64"), "B=1 Sq=128 Sk=384 H=1 Hkv=1")
          .trace());
  auto &threads = tracks.at("launch 1, CTA 0");
  std::vector<Event> first = named(threads["consumer 1"], "wait for pingpong");
  std::vector<Event> second = named(threads["consumer 2"], "wait for pingpong");
  ASSERT_GE(first.size(), 4U);
  ASSERT_EQ(first.size(), second.size());
  for (size_t turn = 1; turn < first.size(); ++turn) {
    EXPECT_LE(second[turn - 1].end, first[turn].end);
    EXPECT_LE(first[turn].end, second[turn].end);
  }
}

TEST(Trace, GivesEachReplicaItsOwnWork) {
  Tracks tracks = tracksOf(
      Launch(libraryKernel("gemm", "BM=64 BN=64 pingpong=true cluster=1"), "M=192 N=64 K=64")
          .trace(1));
  auto &threads = tracks.at("launch 1, CTA 0");
  EXPECT_EQ(named(threads["consumer 1"], "store c").size(), 2U);
  EXPECT_EQ(named(threads["consumer 2"], "store c").size(), 1U);
}

TEST(Trace, FollowsBlackwellsIssuersAndRescaler) {
  Tracks tracks = tracksOf(Launch(libraryKernel("attention", "D=64 BM=256 BN=128", "sm_100a"),
                                  "B=1 Sq=256 Sk=384 H=1 Hkv=1")
                               .trace());
  auto &threads = tracks.at("launch 1, CTA 0");
  for (const char *issuer : {"issuer 1", "issuer 2"})
    EXPECT_EQ(named(threads[issuer], "MMA").size(), 6U) << issuer;
  EXPECT_FALSE(threads["rescaler"].empty());
  EXPECT_TRUE(named(threads["consumer 1"], "MMA").empty());
}

TEST(Trace, KeepsSeveralLaunchesAndTheirScratchApart) {
  Kernel kernel = compile(R"(
kernel twice(x: f32[M, N], out y: f32[M, N]) {
  scratch half: f32[M, N]
  parallel m in tiles(M, 4), n in tiles(N, 128) { half[m, n] = x[m, n] * 2 }
  parallel m in tiles(M, 16), n in tiles(N, 128) { y[m, n] = half[m, n] * 2 }
})");
  Tracks tracks = tracksOf(Launch(kernel, "M=32 N=128").trace());
  EXPECT_EQ(tracks.size(), 4U + 2U);
  EXPECT_EQ(named(tracks.at("launch 1, CTA 3").begin()->second, "store half").size(), 1U);
  EXPECT_EQ(named(tracks.at("launch 2, CTA 1").begin()->second, "load half").size(), 1U);
}

TEST(Trace, SaysWhenALogIsFull) {
  Kernel kernel = compile(R"(
kernel sum(x: f32[M, 128], out y: f32[128]) {
  parallel once in 1 schedule(split = 1) {
    var total = zeros<f32>(128)
    for m in M { total += x[m, :] }
    y[:] = total
  }
})");
  Json trace = Launch(kernel, "M=9000").trace();
  EXPECT_TRUE(trace["otherData"]["truncated"].isTrue());
  Tracks tracks = tracksOf(trace);
  ASSERT_EQ(tracks.size(), 1U);
  EXPECT_EQ(tracks.begin()->second.begin()->second.size(), 16381U);
}

TEST(Trace, RefusesTheInterpreter) {
  Kernel kernel = libraryKernel("gemm");
  try {
    kernel.trace(Device(RADDLE_DEVICE_INTERPRETER), argumentsAt(kernel, "M=8 N=8 K=8"));
    FAIL();
  } catch (const Error &error) {
    EXPECT_EQ(error.status(), RADDLE_UNAVAILABLE);
  }
}

} // namespace
} // namespace raddle::test
