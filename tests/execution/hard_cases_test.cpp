// Kinds of input that have broken well-known kernels and compilers.
#include "tests/execution/problems.h"

#include <sys/mman.h>

#include <cmath>
#include <future>

namespace raddle::test {
namespace {

const Settings smallTiles{{"BM", "64"}, {"BN", "64"}};

Kernel kernelFor(const Attention &attention) {
  return libraryKernel("attention", attention.parameters(smallTiles));
}

class OddTiles : public testing::TestWithParam<int> {};

TEST_P(OddTiles, AreExact) {
  for (const char *depth : {"64", "24"}) {
    Kernel kernel = libraryKernel("gemm", {{"BN", std::to_string(GetParam())}, {"BK", depth}});
    EXPECT_TRUE(Gemm(70, GetParam() + 9, 100, Data::SmallIntegers).check(kernel)) << "BK " << depth;
  }
}

INSTANTIATE_TEST_SUITE_P(HardCases, OddTiles, testing::Values(24, 40, 48, 80, 176),
                         testing::PrintToStringParamName());

TEST(HardCases, RingPhaseCarriesAcrossWorkItems) {
  Kernel kernel = libraryKernel("gemm", smallTiles, {{"stages", "3"}, {"persistent", "true"}});
  EXPECT_TRUE(Gemm(5 * 64, 64, 4 * 64, Data::SmallIntegers).check(kernel, {.maxSms = 1}));
}

TEST(HardCases, ChainedDotsAddUp) {
  Kernel kernel = compile(R"(
    kernel halves(a: bf16[M, K], b: bf16[N, K], out c: bf16[M, N]) {
      parallel m in tiles(M, 128), n in tiles(N, 64) {
        var acc = zeros<f32>(128, 64)
        for k in tiles(K, 64) {
          let first, second = span(k.start, 32), span(k.start + 32, 32)
          acc += dot(a[m, first], b[n, first].T)
          acc += dot(a[m, second], b[n, second].T)
        }
        c[m, n] = bf16(acc)
      }
    })");
  EXPECT_TRUE(Gemm(130, 70, 300, Data::SmallIntegers).check(kernel));
}

TEST(HardCases, SmallVectorInAStagedLoop) {
  constexpr std::string_view source = R"(
    kernel biased(a: bf16[M, K], b: bf16[16, K], bias: f32[cdiv(K, 64), 16], out c: f32[M, 16]) {
      parallel m in tiles(M, 64) {
        var acc = zeros<f32>(64, 16)
        for k in tiles(K, 64) {
          acc += dot(a[m, k], b[:, k].T) + bias[k.index, None, :]
        }
        c[m, :] = acc
      }
    })";
  constexpr int64_t trips = 7;
  Gemm gemm(70, 16, trips * 64, Data::SmallIntegers);
  Array bias(RADDLE_F32, {trips, 16}, Data::SmallIntegers, 3);
  for (const char *stages : {"1", "3"}) {
    Array c(RADDLE_F32, gemm.c.shape, Data::Poison);
    run(compile(source, {}, {{"stages", stages}}), {&gemm.a, &gemm.b, &bias, &c});
    EXPECT_TRUE(matches(c, 0,
                        [&](const Shape &row) {
                          std::vector<Expected> sums = productRow(gemm.a, gemm.b, row[0]);
                          for (int64_t trip = 0; trip < trips; ++trip)
                            for (int64_t column = 0; column < 16; ++column)
                              sums[column] = {sums[column].value + bias.at({trip, column})};
                          return sums;
                        }))
        << stages << " stages";
  }
}

TEST(HardCases, RowsThatTmaCannotAddress) {
  Kernel kernel = libraryKernel("gemm");
  Gemm oddDepth(70, 72, 511, Data::SmallIntegers);
  oddDepth.a.placement = oddDepth.b.placement = Placement::Dense;
  EXPECT_TRUE(oddDepth.check(kernel));

  Gemm oddWidth(5, onGpu() ? 50257 : 257, 64, Data::SmallIntegers);
  oddWidth.c.placement = Placement::Dense;
  EXPECT_TRUE(oddWidth.check(kernel));

  Gemm shifted(70, 72, 128, Data::SmallIntegers);
  shifted.a.placement = shifted.c.placement = Placement::Shifted;
  EXPECT_TRUE(shifted.check(kernel));
}

TEST(HardCases, StoreStopsAtAViewsEdge) {
  Kernel kernel = compile(R"(
    kernel front(a: bf16[M, 64], b: bf16[N, 64], width: i32, out c: bf16[M, N]) {
      parallel m in tiles(M, 64), n in tiles(N, 128) {
        c[:, 0:width][m, n] = bf16(dot(a[m, :], b[n, :].T))
      }
    })");
  Gemm gemm(20, 512, 64, Data::SmallIntegers);
  run(kernel, {&gemm.a, &gemm.b, 470.0, &gemm.c});
  EXPECT_TRUE(matches(gemm.c, 0, [&](const Shape &row) {
    std::vector<Expected> sums = productRow(gemm.a, gemm.b, row[0]);
    std::fill(sums.begin() + 470, sums.end(), Expected{NAN});
    return sums;
  }));
}

TEST(HardCases, VectorsStopAtAViewsAlignedEdges) {
  Kernel kernel = compile(R"(
    kernel middle(x: f32[M, N], from: i32, to: i32, out y: f32[M, N]) {
      parallel m in tiles(M, 4), n in tiles(N, 512) {
        y[:, 0:2 * to][m, n] = x[:, 4 * from:4 * to][m, n] + 1
      }
    })");
  Array x(RADDLE_F32, {5, 1200}, Data::SmallIntegers), y(RADDLE_F32, x.shape, Data::Poison);
  for (auto [from, to] : {std::pair{0.0, 300.0}, {3.0, 7.0}, {101.0, 155.0}, {9.0, 2.0}}) {
    Array expected = y, found = y;
    run(kernel, {&x, from, to, &expected}, {}, interpreter());
    run(kernel, {&x, from, to, &found});
    EXPECT_TRUE(agrees(found, expected)) << from << " to " << to;
  }
}

TEST(HardCases, TilesOverhangTheRowsOfTransposedOperands) {
  for (const Settings &knobs :
       {Settings{{"cluster", "1"}}, Settings{{"cluster", "2"}}, Settings{{"split", "64"}}}) {
    Kernel kernel = libraryKernel("gemm", {{"BM", "256"}, {"BN", "128"}, {"BK", "64"}}, knobs);
    for (auto [m, n] : {std::pair{8, 136}, {264, 192}, {328, 66}}) {
      Gemm gemm(m, n, 1000, Data::SmallIntegers);
      gemm.a.placement = gemm.b.placement = Placement::Columns;
      EXPECT_TRUE(gemm.check(kernel)) << m << " x " << n;
    }
  }
}

TEST(HardCases, StoreStopsAtATensorsEdgeWithinItsRow) {
  // The rows are padded from 470 to 472 elements, and the padding must stay as it is.
  EXPECT_TRUE(Gemm(20, 470, 64, Data::SmallIntegers).check(libraryKernel("gemm")));
}

TEST(HardCases, OperandsInEitherMajorOrder) {
  Kernel kernel = libraryKernel("gemm", {{"BN", "128"}});
  Gemm gemm(130, 100, 150, Data::SmallIntegers);
  for (Array *array : {&gemm.a, &gemm.b, &gemm.c}) {
    array->placement = Placement::Columns;
    EXPECT_TRUE(gemm.check(kernel));
  }
  gemm.a.placement = Placement::Padded;
  EXPECT_TRUE(gemm.check(kernel));
}

TEST(HardCases, PermutedAndBroadcastViewsOnOneKernel) {
  Attention attention({2, 40, 70, 2, 2}, /*causal=*/true);
  Kernel kernel = kernelFor(attention);
  ASSERT_TRUE(attention.check(kernel));
  Array contiguous = attention.o;
  attention.q.placement = Placement::Swapped;
  EXPECT_TRUE(attention.check(kernel) && agrees(attention.o, contiguous)) << "q as [B, H, S, D]";

  for (Array *shared : {&attention.k, &attention.v}) {
    auto half = shared->values.begin() + shared->position({1});
    std::copy(shared->values.begin(), half, half);
  }
  ASSERT_TRUE(attention.check(kernel));
  contiguous = attention.o;
  attention.k.repeatedAxis = attention.v.repeatedAxis = 0;
  EXPECT_TRUE(attention.check(kernel) && agrees(attention.o, contiguous))
      << "one k and v for the batch";

  attention.k.placement = Placement::Columns;
  attention.v.placement = Placement::Reversed;
  attention.o.placement = Placement::Swapped;
  EXPECT_TRUE(attention.check(kernel) && agrees(attention.o, contiguous)) << "other strides";
}

TEST(HardCases, EmptySizes) {
  Kernel gemm = libraryKernel("gemm");
  EXPECT_TRUE(Gemm(0, 8, 64, Data::SmallIntegers).check(gemm));
  EXPECT_TRUE(Gemm(8, 0, 64, Data::SmallIntegers).check(gemm));
  EXPECT_TRUE(Gemm(70, 8, 0, Data::SmallIntegers).check(gemm));
  for (AttentionSizes sizes : {AttentionSizes{0, 5, 5}, {1, 0, 5}, {2, 70, 0}}) {
    Attention attention(sizes, /*causal=*/false);
    EXPECT_TRUE(attention.check(kernelFor(attention)));
  }
}

/// Memory of the device under test. On the host, only the pages that are touched take any.
std::shared_ptr<void> sparseMemory(size_t bytes) {
  if (onGpu()) {
    auto buffer = std::make_shared<Buffer>(device(), bytes);
    return {buffer, buffer->data()};
  }
  void *pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED)
    throw std::bad_alloc();
  return {pages, [bytes](void *mapped) { munmap(mapped, bytes); }};
}

TEST(HardCases, OffsetsPastTwoToThe32) {
  // Three short rows lie 2³¹ elements apart, and nothing between them is touched.
  constexpr int64_t rows = 3, width = 64, pitch = (int64_t{1} << 31) + width;
  constexpr size_t rowBytes = width * sizeof(uint16_t);
  std::shared_ptr memory = sparseMemory(((rows - 1) * pitch + 2 * width) * sizeof(uint16_t));
  auto *input = static_cast<uint16_t *>(memory.get()), *output = input + width;
  Array identity(RADDLE_BF16, {width, width}, 0);
  for (int64_t i = 0; i < width; ++i)
    identity.values[identity.position({i, i})] = 1;

  auto bitsOfRow = [](int64_t row) { return std::vector<uint16_t>(width, 0x4000 + row); };
  for (int64_t row = 0; row < rows; ++row)
    ASSERT_EQ(
        raddle_device_write(device().get(), input + row * pitch, bitsOfRow(row).data(), rowBytes),
        RADDLE_OK);
  DeviceArray b(device(), identity);
  libraryKernel("gemm").launch(device(),
                               {Tensor{input, RADDLE_BF16, {rows, width}, {pitch, 1}}, b.tensor(),
                                Tensor{output, RADDLE_BF16, {rows, width}, {pitch, 1}}});
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<uint16_t> bits(width);
    ASSERT_EQ(raddle_device_read(device().get(), bits.data(), output + row * pitch, rowBytes),
              RADDLE_OK);
    EXPECT_EQ(bits, bitsOfRow(row));
  }
}

TEST(HardCases, BatchPastAGridsSecondAxis) {
  SKIP_WITHOUT_GPU();
  Attention attention({65'536 + 3, 1, 2}, /*causal=*/false);
  EXPECT_TRUE(attention.check(kernelFor(attention)));
}

TEST(HardCases, EachOfAHugeBatchIsVisited) {
  Kernel kernel = compile(R"(
    kernel numbered(out y: i32[B, H]) {
      parallel h in H, b in B { y[b, h] = b + h }
    })");
  Array y(RADDLE_I32, {65'536 + 3, 1}, Data::Poison);
  run(kernel, {&y});
  EXPECT_TRUE(matches(
      y, 0, [](const Shape &row) { return std::vector<Expected>{{static_cast<double>(row[0])}}; }));
}

TEST(HardCases, RowsThatSeeNoKeyAreZero) {
  Attention attention({1, 5, 2}, /*causal=*/true);
  attention.v.fill(1);
  EXPECT_TRUE(attention.check(kernelFor(attention)));
  EXPECT_EQ(attention.o.at({0, 2}), 0);
  EXPECT_EQ(attention.o.at({0, 3}), 1);

  Array lse(RADDLE_F32, {1, 1, 5}, Data::Poison);
  run(libraryKernel("attention_lse", attention.parameters(smallTiles)),
      {&attention.q, &attention.k, &attention.v, &attention.o, &lse, attention.scale});
  for (int64_t query = 0; query < 5; ++query)
    EXPECT_EQ(lse.values[query] == -INFINITY, query < 3) << "query " << query;
}

/// With equal scores, each output row is the mean of the value rows.
void checkEqualScores(double query, double key, int64_t keys) {
  for (bool causal : {false, true}) {
    Attention attention({1, 3, keys}, causal);
    attention.q.fill(query);
    attention.k.fill(key);
    attention.scale = roundTo(RADDLE_F32, 0.11);
    for (const char *name : {"attention", "attention_lazy"})
      EXPECT_TRUE(attention.check(libraryKernel(name, attention.parameters(smallTiles))))
          << name << (causal ? ", causal" : ", full");
  }
}

TEST(HardCases, KeyTailIsMasked) { checkEqualScores(0, 1, 17); }
TEST(HardCases, ScoresNearMinusTenToThe5) { checkEqualScores(-120, 119, 150); }
TEST(HardCases, ScoresNearTenToThe11) { checkEqualScores(120'000, 119'000, 150); }

TEST(HardCases, NanInTheNextSequenceStaysThere) {
  Kernel kernel = compile(R"(
    kernel packed(p: bf16[64, S], v: bf16[S, 32], starts: i32[B + 1], out o: f32[B, 64, 32]) {
      parallel b in B {
        let first, end = starts[b], starts[b + 1]
        var acc = zeros<f32>(64, 32)
        for j in tiles(end - first, 64) {
          acc += dot(p[:, first:end][:, j], v[first:end][j, :])
        }
        o[b, :, :] = acc
      }
    })");
  // The second sequence is empty, and the third is garbage.
  Array starts(RADDLE_I32, {5}, Data::Poison);
  starts.values = {0, 75, 75, 99, 130};
  Array p(RADDLE_BF16, {64, 130}, Data::SmallIntegers, 1);
  Array v(RADDLE_BF16, {130, 32}, Data::SmallIntegers, 2), o(RADDLE_F32, {4, 64, 32}, Data::Poison);
  std::fill(&v.values[v.position({75})], &v.values[v.position({99})], NAN);
  for (int64_t row = 0; row < 64; ++row)
    std::fill(&p.values[p.position({row, 75})], &p.values[p.position({row, 99})], NAN);
  run(kernel, {&p, &v, &starts, &o});
  EXPECT_TRUE(matches(o, 0, [&](const Shape &row) {
    std::vector<Expected> sums(32);
    for (auto j = static_cast<int64_t>(starts.at({row[0]})); j < starts.at({row[0] + 1}); ++j)
      for (int64_t d = 0; d < 32; ++d)
        sums[d].value += p.at({row[1], j}) * v.at({j, d});
    return sums;
  }));
}

TEST(HardCases, EveryRunGivesTheSameBits) {
  // On the simulator, each seed is another order of the asynchronous work.
  Attention attention(onGpu() ? AttentionSizes{1, 640, 1024, 2, 1, 128}
                              : AttentionSizes{1, 128, 384},
                      /*causal=*/true);
  Kernel kernel = libraryKernel("attention", attention.parameters());
  ASSERT_TRUE(attention.check(kernel));
  for (uint64_t seed = 1; seed < (onGpu() ? 500 : 4); ++seed) {
    Array again(attention.o.type, attention.o.shape, Data::Poison);
    run(kernel, {&attention.q, &attention.k, &attention.v, &again, attention.scale},
        {.seed = seed});
    ASSERT_TRUE(agrees(again, attention.o)) << "run " << seed;
  }
}

TEST(HardCases, NewThreadsLaunchACachedKernel) {
  Kernel kernel = libraryKernel("gemm", smallTiles);
  auto check = [&] { return Gemm(70, 70, 70, Data::Normal).check(kernel); };
  ASSERT_TRUE(check());
  auto first = std::async(std::launch::async, check),
       second = std::async(std::launch::async, check);
  EXPECT_TRUE(first.get());
  EXPECT_TRUE(second.get());
}

} // namespace
} // namespace raddle::test
