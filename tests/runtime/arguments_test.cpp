// The messages for wrong arguments and damaged artifacts.

#include "runtime/encoding.h"
#include "tests/runtime/sample.h"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace raddle::test {
namespace {

class Checks : public testing::Test {
protected:
  Tensor matrix(int64_t offset, std::vector<int64_t> shape, std::vector<int64_t> strides = {}) {
    return {static_cast<char *>(memory.data()) + offset, RADDLE_BF16, std::move(shape),
            std::move(strides)};
  }
  testing::AssertionResult refuses(const Arguments &arguments, std::string_view text,
                                   const LaunchOptions &options = {}) {
    return fails(RADDLE_INVALID_ARGUMENT, text, [&] { kernel.launch(gpu, arguments, options); });
  }

  Device gpu{RADDLE_DEVICE_GPU};
  Buffer memory{gpu, 1 << 16};
  Kernel kernel = load(sampleArtifact());
  Tensor x = matrix(0, {4, 64});
  Tensor y = matrix(4096, {4, 64});
};

TEST_F(Checks, CountAndKind) {
  EXPECT_TRUE(refuses({x, y}, "scale: got 2 arguments, but takes 4: scale(x: bf16[M, N], out y: "
                              "bf16[M, N], factor: f32, group: i32)"));
  EXPECT_TRUE(refuses({1, y, 1, 1}, "'x' is a number, but must be a tensor"));
  EXPECT_TRUE(refuses({x, y, x, 1}, "'factor' is a tensor, but must be a number"));
  EXPECT_TRUE(refuses({x, y, Value(), 1}, "'factor' has no value"));
  EXPECT_TRUE(refuses({x, y, 1, 1.5}, "'group' is the float 1.5, but must be an integer"));
  EXPECT_TRUE(refuses({x, y, 1, int64_t{1} << 31}, "2147483648, which doesn't fit in i32"));
}

TEST_F(Checks, TypeAndShape) {
  EXPECT_TRUE(
      refuses({Tensor{x.data, RADDLE_F16, x.shape}, y, 1, 1}, "'x' holds f16, but must hold bf16"));
  EXPECT_TRUE(refuses({matrix(0, {256}), y, 1, 1}, "'x' has rank 1, but must have rank 2"));
  EXPECT_TRUE(refuses({x, matrix(4096, {4, 32}), 1, 1},
                      "'y' has extent 32 on axis 1, but 'out y: bf16[M, N]' needs 64 (N = 64 from "
                      "axis 1 of 'x')"));
  EXPECT_TRUE(refuses({matrix(0, {-1, 64}), y, 1, 1}, "extent -1 on axis 0"));
  EXPECT_TRUE(refuses({matrix(0, {int64_t{1} << 31, 1}), y, 1, 1}, "range 0 to 2147483647"));
  EXPECT_TRUE(refuses({matrix(0, {4, 64}, {INT64_MIN, 1}), y, 1, 1}, "spans more than"));
}

TEST_F(Checks, PackedElementsFillWholeBytes) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.signature.arguments[0].type = runtime::ElementType::E2M1;
  kernel = load(artifact);
  auto packed = [&](const std::vector<int64_t> &shape, std::vector<int64_t> strides) {
    return Arguments{Tensor{x.data, RADDLE_E2M1, shape, std::move(strides)}, matrix(4096, shape), 1,
                     1};
  };
  kernel.launch(gpu, packed({3, 6}, {}));
  kernel.launch(gpu, packed({4, 3}, {1, 6}));
  EXPECT_TRUE(refuses(packed({4, 5}, {6, 1}), "'x' has shape [4, 5] and strides [6, 1], but e2m1"));
  EXPECT_TRUE(refuses(packed({4, 6}, {7, 1}), "even strides along the others"));
  EXPECT_TRUE(refuses(packed({4, 6}, {12, 2}), "needs an axis of stride 1"));
}

TEST_F(Checks, FourBitIntegersArePackedTensors) {
  for (raddle_type type : {RADDLE_I4, RADDLE_U4}) {
    runtime::Artifact artifact = sampleArtifact();
    artifact.signature.arguments[0].type = static_cast<runtime::ElementType>(type);
    kernel = load(artifact);
    kernel.launch(gpu, {Tensor{x.data, type, x.shape}, y, 1, 1});
    EXPECT_TRUE(refuses({Tensor{x.data, type, {4, 5}}, matrix(4096, {4, 5}), 1, 1},
                        type == RADDLE_I4 ? "but i4 packs" : "but u4 packs"));
    artifact.signature.arguments[3].type = static_cast<runtime::ElementType>(type);
    EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "malformed argument", [&] { load(artifact); }));
  }
}

TEST_F(Checks, AU32HasNoSign) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.signature.arguments[3].type = runtime::ElementType::U32;
  artifact.signature.requirements.clear();
  kernel = load(artifact);
  kernel.launch(gpu, {x, y, 1, UINT32_MAX});
  EXPECT_TRUE(refuses({x, y, 1, -1}, "'group' is -1, but a u32 is from 0 to 4294967295"));
  EXPECT_TRUE(refuses({x, y, 1, int64_t{1} << 32}, "is 4294967296, but a u32"));
}

TEST_F(Checks, OperatorsOnBitsTakeTwoIntegers) {
  auto requiring = [](const Expr &condition) {
    runtime::Artifact artifact = sampleArtifact();
    artifact.signature.requirements = {{condition, "bits", "scale.tile:2:12"}};
    return load(artifact);
  };
  Expr factor = Expr::leaf(Op::Scalar, 2), group = Expr::leaf(Op::Scalar, 3);
  for (Op op : {Op::BitAnd, Op::BitOr, Op::BitXor, Op::ShiftLeft, Op::ShiftRight}) {
    kernel = requiring(apply(op, group, number(1)));
    kernel.launch(gpu, {x, y, 1, 3});
    for (const Expr &flawed : {apply(op, factor, factor), apply(op, factor, group),
                               apply(op, group, factor), Expr::apply(op, {group})})
      EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "malformed", [&] { requiring(flawed); }));
  }
}

TEST_F(Checks, Requirements) {
  EXPECT_TRUE(refuses({x, y, -0.5, 1},
                      "'requires factor > 0' (scale.tile:2:12) doesn't hold with factor = -0.5"));
  EXPECT_TRUE(refuses({x, y, 1e-60, 1}, "with factor = 0"));
  EXPECT_TRUE(refuses({x, y, 1, 5}, "with N = 64 from axis 1 of 'x', group = 5"));
  EXPECT_TRUE(refuses({x, y, 1, 0}, "'requires N % group == 0' (scale.tile:2:24) divides by zero"));
}

TEST_F(Checks, Memory) {
  EXPECT_TRUE(refuses({Tensor{nullptr, RADDLE_BF16, x.shape}, y, 1, 1}, "'x' has a null address"));
  EXPECT_TRUE(refuses({matrix(1, {4, 64}), y, 1, 1}, "bf16 needs a multiple of 2 bytes"));
  EXPECT_TRUE(
      refuses({x, matrix(510, {4, 64}), 1, 1}, "'y' is written, and overlaps argument 'x'"));
  EXPECT_TRUE(refuses({x, matrix(4096, {4, 64}, {0, 1}), 1, 1}, "several elements one address"));
  // Two halves of each row, and a broadcast input.
  kernel.launch(gpu, {matrix(0, {4, 64}, {128, 1}), matrix(128, {4, 64}, {128, 1}), 1, 1});
  kernel.launch(gpu, {matrix(0, {4, 64}, {0, 1}), y, 1, 1});
}

TEST_F(Checks, MemoryOfTheHostOrOfAnotherCard) {
  std::vector<uint16_t> host(256);
  Buffer elsewhere(Device(RADDLE_DEVICE_GPU, 1), host);
  for (void *data : {static_cast<void *>(host.data()), elsewhere.data()})
    EXPECT_TRUE(refuses({Tensor{data, RADDLE_BF16, x.shape}, y, 1, 1},
                        "'x' is in memory that this Mock H100 can't reach"));
}

TEST_F(Checks, Workspace) {
  Arguments arguments{x, y, 1, 1};
  auto at = [&](int64_t offset, size_t bytes) {
    return LaunchOptions{.workspace = matrix(offset, {}).data, .workspaceBytes = bytes};
  };
  EXPECT_EQ(kernel.workspaceSize(arguments), 16U);
  EXPECT_TRUE(refuses(arguments, "has 15 bytes, but these arguments need 16", at(8192, 15)));
  EXPECT_TRUE(refuses(arguments, "align it to 16 bytes", at(8196, 16)));
  EXPECT_TRUE(refuses(arguments, "the workspace overlaps argument 'y'", at(4096, 16)));
}

TEST_F(Checks, AWorkspaceBeyondAnyAddressSpace) {
  runtime::Artifact artifact = sampleArtifact();
  for (runtime::Variant &variant : artifact.variants)
    variant.workspaceBytes = runtime::Expr::constant(INT64_MAX);
  kernel = load(artifact);
  EXPECT_TRUE(refuses({x, y, 1, 1}, "a workspace of more than 2^56 bytes",
                      {.workspace = matrix(0, {}).data, .workspaceBytes = INT64_MAX}));
}

TEST_F(Checks, ARequiredWorkspace) {
  runtime::Artifact artifact = sampleArtifact();
  artifact.variants[0].requiresWorkspace = true;
  kernel = load(artifact);
  EXPECT_TRUE(refuses({x, y, 1, 1}, "has 0 bytes, but these arguments need 16"));
  EXPECT_TRUE(refuses({x, y, 1, 1}, "has 0 bytes", {.workspaceBytes = 16}));
  kernel.launch(gpu, {x, y, 1, 1}, {.workspace = matrix(8192, {}).data, .workspaceBytes = 16});
}

TEST_F(Checks, GridTooLarge) {
  EXPECT_TRUE(refuses({matrix(0, {65536, 65536}, {0, 0}), matrix(4096, {65536, 65536}), 1, 1},
                      "need 4294967296 blocks"));
}

TEST_F(Checks, OptionsOfOtherVersions) {
  Arguments arguments{x, y, 1, 1};
  detail::Values values(arguments);
  auto launch = [&](const raddle_launch_options &options) {
    return raddle_kernel_launch(kernel.get(), gpu.get(), values.data(), 4, &options);
  };
  EXPECT_EQ(launch({}), RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(launch({.size = offsetof(raddle_launch_options, max_sms), .max_sms = -1}), RADDLE_OK);
  struct {
    raddle_launch_options known;
    int64_t added;
  } newer{{.size = sizeof newer}, 0};
  EXPECT_EQ(launch(newer.known), RADDLE_OK);
  newer.added = 1;
  EXPECT_EQ(launch(newer.known), RADDLE_INVALID_ARGUMENT);
}

TEST_F(Checks, NullHandles) {
  EXPECT_EQ(raddle_kernel_launch(nullptr, gpu.get(), nullptr, 0, nullptr), RADDLE_INVALID_ARGUMENT);
  EXPECT_STREQ(raddle_last_error(), "'kernel' must not be null");
  EXPECT_EQ(raddle_kernel_launch(kernel.get(), gpu.get(), nullptr, 4, nullptr),
            RADDLE_INVALID_ARGUMENT);
  EXPECT_EQ(raddle_kernel_argument(kernel.get(), 4), nullptr);
}

TEST_F(Checks, NullAndWildArgumentsOfEveryFunction) {
  Arguments arguments{x, y, 1, 1};
  detail::Values values(arguments);
  raddle_kernel *known = kernel.get(), *loaded = known;
  raddle_device *opened = gpu.get();
  void *allocated = nullptr;
  std::array<int64_t, 2> sizes{-2, 0};
  size_t bytes = 0;
  double seconds = 0;
  raddle_launch_options unset{.size = SIZE_MAX};
  auto launchWith = [&](auto spoil) {
    std::vector<raddle_value> spoiled(values.data(), values.data() + 4);
    spoil(spoiled[0]);
    return raddle_kernel_launch(known, gpu.get(), spoiled.data(), 4, nullptr);
  };
  std::vector statuses{
      raddle_device_open(RADDLE_DEVICE_GPU, 0, nullptr),
      raddle_device_open(std::bit_cast<raddle_device_kind>(-1), 0, &opened),
      raddle_device_allocate(nullptr, 1, &allocated),
      raddle_device_allocate(gpu.get(), 1, nullptr),
      raddle_device_write(gpu.get(), nullptr, &bytes, 1),
      raddle_device_read(gpu.get(), nullptr, x.data, 1),
      raddle_device_synchronize(nullptr, nullptr),
      raddle_kernel_load(nullptr, 1, &loaded),
      raddle_kernel_load("", SIZE_MAX, &loaded),
      raddle_kernel_load_file(nullptr, &loaded),
      raddle_kernel_bind_dimensions(known, values.data(), 4, nullptr),
      raddle_kernel_bind_dimensions(known, values.data(), 4, sizes.data()),
      raddle_kernel_argument_shape(known, SIZE_MAX, sizes.data(), sizes.data()),
      raddle_kernel_describe(known, nullptr),
      raddle_kernel_workspace_size(known, values.data(), SIZE_MAX, &bytes),
      raddle_kernel_prepare(known, nullptr, nullptr, 0),
      raddle_kernel_launch(known, nullptr, values.data(), 4, nullptr),
      raddle_kernel_launch(known, gpu.get(), values.data(), 1 << 20, nullptr),
      raddle_kernel_launch(known, gpu.get(), values.data(), 4, &unset),
      raddle_kernel_time(known, gpu.get(), values.data(), 4, size_t{1} << 62, nullptr, &seconds),
      launchWith([](raddle_value &value) { value.kind = std::bit_cast<raddle_value_kind>(9); }),
      launchWith([](raddle_value &value) { value.tensor.type = std::bit_cast<raddle_type>(262); }),
      launchWith([](raddle_value &value) { value.tensor.rank = -1; }),
      launchWith([](raddle_value &value) { value.tensor.rank = INT32_MAX; }),
      launchWith([](raddle_value &value) { value.tensor.shape = nullptr; })};
  EXPECT_THAT(statuses, testing::Each(RADDLE_INVALID_ARGUMENT));
  EXPECT_EQ(opened, nullptr);
  EXPECT_EQ(loaded, nullptr);
  EXPECT_EQ(launchWith([](raddle_value &) {}), RADDLE_OK);
}

TEST(Dimensions, AreSolvedFromSumsAndProducts) {
  runtime::Artifact artifact = sampleArtifact();
  runtime::Argument &x = artifact.signature.arguments[0];
  x.shape = {apply(Op::Add, dimension(0), number(1)), apply(Op::Mul, dimension(0), dimension(1))};
  x.shapeText = {"M + 1", "M * N"};
  Kernel kernel = load(artifact);
  auto withX = [](std::vector<int64_t> shape) {
    return Arguments{Tensor{nullptr, RADDLE_BF16, std::move(shape)}, {}, {}, {}};
  };
  using Sizes = std::vector<int64_t>;
  EXPECT_EQ(kernel.bindDimensions(withX({4, 15})), (Sizes{3, 5}));
  EXPECT_EQ(kernel.bindDimensions(withX({4, 16})), (Sizes{3, -1}));
  EXPECT_EQ(kernel.argumentShape(0, {7, 2}), (Sizes{8, 14}));
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "needs 10 (M = 9)",
                    [&] { kernel.bindDimensions(withX({4, 15}), {9}); }));
  EXPECT_TRUE(fails(RADDLE_INVALID_ARGUMENT, "'M * N' of argument 'x' is 4294967296",
                    [&] { kernel.argumentShape(0, {65536, 65536}); }));
}

TEST(Artifact, FormatOneIsFrozen) {
  std::ostringstream frozen;
  frozen << std::ifstream(FROZEN_ARTIFACT, std::ios::binary).rdbuf();
  EXPECT_EQ(writeArtifact(runtime::readArtifact(frozen.str())), frozen.str());
  EXPECT_EQ(writeArtifact(sampleArtifact()), frozen.str());
}

TEST(Artifact, AnyDamageIsRefused) {
  std::string whole = writeArtifact(sampleArtifact());
  for (size_t i = 0; i < whole.size(); ++i) {
    std::string altered = whole;
    altered[i] ^= 0x10;
    ASSERT_TRUE(fails(RADDLE_BAD_ARTIFACT, "artifact", [&] { Kernel::load(altered); })) << i;
    ASSERT_TRUE(fails(RADDLE_BAD_ARTIFACT, "artifact", [&] { Kernel::load(whole.substr(0, i)); }));
  }
  EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "altered", [&] { Kernel::load(whole + "\n"); }));
  whole[8] = 2;
  EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "has format 2", [&] { Kernel::load(whole); }));
  EXPECT_TRUE(fails(RADDLE_IO_ERROR, "cannot read '/'", [&] { Kernel::loadFile("/"); }));
}

struct NewerClass : runtime::TensorClass {
  int32_t added = 0;
};
void fields(auto &io, NewerClass &x) { io(x.unitAxis, x.alignment, x.added); }

TEST(Artifact, ARecordCanGainAField) {
  using runtime::Decoder, runtime::Encoder, runtime::TensorClass;
  for (TensorClass old : {TensorClass{}, TensorClass{0}, {1, runtime::Alignment::Rows}}) {
    EXPECT_EQ(Encoder::encode(NewerClass{old}), Encoder::encode(old));
    auto read = Decoder(Encoder::encode(old)).next<NewerClass>();
    EXPECT_TRUE(read == old && read.added == 0);
    EXPECT_THAT([&] { Decoder(Encoder::encode(NewerClass{old, 1})).next<TensorClass>(); },
                testing::ThrowsMessage<runtime::Error>(testing::HasSubstr("use a newer runtime")));
  }
}

TEST(Artifact, AFloatParameterHasFourBytes) {
  runtime::Artifact artifact = sampleArtifact();
  auto &step = std::get<runtime::LaunchStep>(artifact.variants[0].steps[1]);
  std::get<runtime::ValueParameter>(step.parameters[0]).bytes = 8;
  EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "parameter size", [&] { load(artifact); }));
}

TEST(Artifact, AMalformedPlanIsRefused) {
  for (const Expr &flaw : {dimension(2), Expr::leaf(Op::Scalar, 0), Expr::leaf(Op::Extent, 0, 2),
                           Expr::apply(Op::Add, {number(1)}), Expr::leaf(Op::Scalar, 2),
                           apply(Op::Less, number(1), Expr::leaf(Op::Scalar, 2))}) {
    runtime::Artifact artifact = sampleArtifact();
    artifact.variants[1].workspaceBytes = flaw;
    EXPECT_TRUE(fails(RADDLE_BAD_ARTIFACT, "malformed", [&] { load(artifact); }));
  }
}

} // namespace
} // namespace raddle::test
