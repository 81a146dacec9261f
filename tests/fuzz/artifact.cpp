// Any bytes give a kernel or a refusal, even under a right checksum. A kernel that loads can be
// described, and launched as far as the device.
#include "runtime/arguments.h"
#include "runtime/describe.h"
#include "runtime/encoding.h"
#include "runtime/kernel.h"
#include "tests/fuzz/target.h"

namespace raddle::fuzz {
namespace {

using namespace runtime;

/// Reads the parameters that a driver would, and touches no tensor.
class IdleDevice final : public Device {
public:
  IdleDevice() : Device({RADDLE_DEVICE_SIMULATOR, "idle device", "sm_90a", 132}) {}

  std::unique_ptr<Program> load(const Variant &) override { return std::make_unique<Idle>(); }
  TensorMap encode(const TensorMapDescription &) override { return {}; }
  void clear(void *, size_t, void *) override {}

private:
  struct Idle final : Program {
    int64_t residentCtas(size_t) const override { return 132; }
    void launch(const Launch &launch) const override {
      require(launch.ctas > 0 && launch.ctas <= INT32_MAX, "a grid is legal");
      for (std::span<const std::byte> parameter : launch.parameters)
        copied.assign(parameter.begin(), parameter.end());
    }
    mutable std::vector<std::byte> copied;
  };
};

void launchWithEveryDimension(Kernel &kernel, int64_t size) try {
  const Signature &signature = kernel.signature;
  std::vector<raddle_value> values(signature.arguments.size());
  Bindings known = bindSome(signature, values, std::vector(signature.dimensions.size(), size));
  std::vector<std::array<int64_t, maxRank>> shapes(values.size());
  auto address = [](uintptr_t position) { return reinterpret_cast<void *>((position + 1) << 44); };
  for (size_t i = 0; i < values.size(); ++i) {
    const Argument &argument = signature.arguments[i];
    auto rank = static_cast<int32_t>(argument.shape.size());
    for (int32_t axis = 0; axis < rank; ++axis)
      shapes[i][axis] = declaredExtent(signature, known, i, axis);
    values[i] = {.kind = RADDLE_VALUE_INTEGER, .integer = 1};
    if (argument.isTensor)
      values[i] = {.kind = RADDLE_VALUE_TENSOR,
                   .tensor = {address(i), raddle_type(argument.type), rank, shapes[i].data()}};
  }
  static const std::shared_ptr<Device> device = std::make_shared<IdleDevice>();
  kernel.launch(
      device, values,
      {.workspace = address(values.size()), .workspace_bytes = kernel.workspaceSize(values)});
} catch (const Error &error) {
  require(error.status == RADDLE_INVALID_ARGUMENT, "a verified plan refuses only arguments");
}

bool load(std::string_view bytes) try {
  Artifact artifact = readArtifact(bytes);
  describe(artifact.signature);
  for (const Variant &variant : artifact.variants)
    describe(variant, artifact.signature);
  std::unique_ptr<Kernel> kernel = loadKernel(std::move(artifact));
  for (int64_t size : {0, 1, 64, 1001, INT32_MAX})
    launchWithEveryDimension(*kernel, size);
  return true;
} catch (const Error &error) {
  require(error.status == RADDLE_BAD_ARTIFACT, "a refusal blames the artifact");
  return false;
}

} // namespace

bool exercise(std::string_view input) {
  constexpr size_t sealStart = 12; // After the magic bytes and the format.
  size_t bodyStart = sealStart + seal("").size();
  if (load(input))
    return true;
  return input.size() >= bodyStart &&
         load(std::string(input.substr(0, sealStart)) + seal(input.substr(bodyStart)));
}

} // namespace raddle::fuzz
