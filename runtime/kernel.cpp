#include "runtime/kernel.h"

#include "runtime/arguments.h"
#include "runtime/launch.h"
#include "runtime/ranking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <optional>

namespace raddle::runtime {
namespace {

std::vector<std::string> targetsOf(const Artifact &artifact) {
  std::vector<std::string> targets;
  for (const Variant &variant : artifact.variants)
    if (std::ranges::find(targets, variant.target) == targets.end())
      targets.push_back(variant.target);
  return targets;
}

/// The first argument that the variant's guard refuses, or null.
const Tensor *firstRefused(const Variant &variant, const Bindings &bindings) {
  for (size_t i = 0; i < bindings.arguments.size(); ++i) {
    const auto *tensor = std::get_if<Tensor>(&bindings.arguments[i]);
    if (tensor && !admits(variant.guard[i], *tensor))
      return tensor;
  }
  return nullptr;
}

bool fitsPresence(const Variant &variant, const Bindings &bindings) {
  return std::ranges::equal(variant.guard, classify(bindings), {}, &TensorClass::isAbsent,
                            &TensorClass::isAbsent);
}

class ArtifactKernel final : public Kernel {
public:
  explicit ArtifactKernel(Artifact artifact)
      : Kernel(artifact.signature), builtFor(targetsOf(artifact)), madeBy(artifact.origin),
        ranking(signature) {
    for (Variant &variant : artifact.variants) {
      ranking.add(variant.forecast);
      held.push_back(std::make_shared<const Variant>(std::move(variant)));
    }
  }

  const std::vector<std::string> &targets() const override { return builtFor; }
  std::string origin() const override { return madeBy; }
  std::vector<std::shared_ptr<const Variant>> variants() const override { return held; }

private:
  std::shared_ptr<const Variant> select(const DeviceInfo &device,
                                        const Bindings *bindings) override {
    if (!bindings)
      return *std::ranges::find(held, device.target, &Variant::target);
    std::span<const float> cycles = ranking.cyclesAt(*bindings);
    std::optional<size_t> best;
    for (size_t i = 0; i < held.size(); ++i)
      if (held[i]->target == device.target && std::isfinite(cycles[i]) &&
          (best ? cycles[i] < cycles[*best] && held[i]->guard == held[*best]->guard
                : !firstRefused(*held[i], *bindings)))
        best = i;
    if (!best)
      refuse(device, *bindings);
    return held[*best];
  }

  [[noreturn]] void refuse(const DeviceInfo &device, const Bindings &bindings) const {
    std::string_view misfit;
    for (const auto &variant : held) {
      if (variant->target != device.target || !fitsPresence(*variant, bindings))
        continue;
      const Tensor *refused = firstRefused(*variant, bindings);
      if (!refused)
        throw Error(RADDLE_INVALID_ARGUMENT,
                    fmt::format("{}: these sizes meet the requirements of none of the artifact's "
                                "variants; 'raddle inspect' lists those",
                                signature.name));
      misfit = refused->name;
    }
    throw Error(RADDLE_INVALID_ARGUMENT,
                fmt::format("{}: the artifact has no code for the strides and alignment of "
                            "argument '{}'; pass a row-major tensor whose rows are aligned to 16 "
                            "bytes, or compile it with its fallback",
                            signature.name, misfit));
  }

  void interpret(const Bindings &, const raddle_launch_options &) override {
    throw Error(RADDLE_UNAVAILABLE,
                signature.name + ": the interpreter runs source, which an artifact doesn't hold; "
                                 "use the simulator or a GPU");
  }

  std::vector<std::string> builtFor;
  std::string madeBy;
  std::vector<std::shared_ptr<const Variant>> held;
  Ranking ranking;
};

} // namespace

size_t Kernel::workspaceSize(std::span<const raddle_value> values) {
  checkCount(signature, values.size());
  RecentLaunches::Lease lease(recentSizes, nullptr, values, {});
  PreparedLaunch &known = lease.launch();
  if (!known.isReady) {
    bindAll(signature, values, known.bindings);
    known.workspaceBytes = lease.recall([&] { return largestWorkspace(known.bindings); });
    known.isReady = true;
  }
  return known.workspaceBytes;
}

size_t Kernel::largestWorkspace(const Bindings &bindings) {
  std::optional<size_t> bytes;
  std::exception_ptr refusal;
  for (const DeviceInfo &device : distinctDevices()) {
    try {
      bytes = std::max(bytes.value_or(0), workspaceBytes(*select(device, &bindings), bindings));
    } catch (const Error &) { // No launch on that device can succeed.
      refusal = std::current_exception();
    }
  }
  if (!bytes)
    std::rethrow_exception(refusal);
  return *bytes;
}

std::vector<DeviceInfo> Kernel::distinctDevices() const {
  std::vector<DeviceInfo> devices;
  devices.reserve(targets().size());
  for (const std::string &target : targets())
    devices.push_back({.target = target});
  return devices;
}

bool Kernel::hasTarget(const std::string &target) const {
  return std::ranges::find(targets(), target) != targets().end();
}

DeviceInfo Kernel::targeted(const DeviceInfo &device) const {
  if (hasTarget(device.target))
    return device;
  if (device.kind == RADDLE_DEVICE_GPU)
    throw Error(RADDLE_UNAVAILABLE,
                fmt::format("{}: the kernel is compiled for {}, but the {} runs {}; use a card of "
                            "such a target or the simulator, or compile for this one",
                            signature.name, fmt::join(targets(), ", "), device.name,
                            device.target));
  DeviceInfo standIn = device;
  standIn.target = targets().front();
  return standIn;
}

void Kernel::prepare(const std::shared_ptr<Device> &device, const Bindings *bindings) {
  if (device->info.kind == RADDLE_DEVICE_INTERPRETER)
    return;
  if (!loadFor(device, bindings).variant.requiresWorkspace && bindings) {
    Bindings without = *bindings;
    without.hasWorkspace = false;
    loadFor(device, &without);
  }
}

void Kernel::launch(const std::shared_ptr<Device> &device, std::span<const raddle_value> values,
                    raddle_launch_options options) {
  if (options.max_sms < 0)
    throw Error(RADDLE_INVALID_ARGUMENT,
                fmt::format("{}: the cap on SMs is {}; give a positive one, or 0 for none",
                            signature.name, options.max_sms));
  if (device->info.kind == RADDLE_DEVICE_INTERPRETER) {
    Bindings bindings = bindAll(signature, values);
    checkMemory(signature, bindings, {});
    interpret(bindings, options);
    return;
  }

  checkCount(signature, values.size());
  RecentLaunches::Lease lease(recent, device.get(), values, options);
  if (!lease.launch().isReady)
    resolve(lease, device, values, options);
  Bindings &bindings = lease.launch().bindings;
  ResolvedPlan &plan = lease.launch().plans.front();
  for (size_t i = 0; i < values.size(); ++i)
    if (auto *tensor = std::get_if<Tensor>(&bindings.arguments[i]); tensor && !tensor->isAbsent)
      tensor->data = static_cast<std::byte *>(values[i].tensor.data);

  options.workspace_bytes = checkWorkspace(plan, options);
  checkMemory(signature, bindings,
              {static_cast<std::byte *>(options.workspace), options.workspace_bytes});
  auto start = [&] {
    checkReach(*device, bindings, options);
    plan.run(bindings, options);
  };
  device->inContext(std::ref(start));
}

void Kernel::resolve(RecentLaunches::Lease &lease, const std::shared_ptr<Device> &device,
                     std::span<const raddle_value> values, const raddle_launch_options &options) {
  PreparedLaunch &launch = lease.launch();
  bindAll(signature, values, launch.bindings);
  launch.bindings.hasWorkspace = options.workspace != nullptr;
  // Ranking the variants takes longer than all the rest of a launch.
  const LoadedPlan &plan = *std::bit_cast<const LoadedPlan *>(
      lease.recall([&] { return std::bit_cast<uint64_t>(&loadFor(device, &launch.bindings)); }));
  std::list<ResolvedPlan> &plans = launch.plans;
  auto used = std::ranges::find(plans, &plan, [](ResolvedPlan &each) { return &each.loaded; });
  if (used == plans.end())
    plans.emplace_front(plan);
  else
    plans.splice(plans.begin(), plans, used);
  plans.front().resolve(launch.bindings, options.max_sms);
  launch.isReady = true;
}

size_t Kernel::checkWorkspace(const ResolvedPlan &plan,
                              const raddle_launch_options &options) const {
  bool required = plan.loaded.variant.requiresWorkspace;
  if (!options.workspace && !required)
    return 0;
  size_t needed = plan.workspaceBytes;
  if (size_t given = options.workspace ? options.workspace_bytes : 0; given < needed)
    throw Error(RADDLE_INVALID_ARGUMENT,
                fmt::format("{}: the workspace has {} bytes, but these arguments need {}; pass a "
                            "larger one{}",
                            signature.name, given, needed, required ? "" : ", or none"));
  if (needed > 0 && reinterpret_cast<uintptr_t>(options.workspace) % vectorBytes != 0)
    throw Error(RADDLE_INVALID_ARGUMENT,
                fmt::format("{}: the workspace is at {}; align it to {} bytes", signature.name,
                            options.workspace, vectorBytes));
  return needed;
}

void Kernel::checkReach(Device &device, const Bindings &bindings,
                        const raddle_launch_options &options) const {
  auto refuse = [&](const std::string &what) {
    return Error(RADDLE_INVALID_ARGUMENT,
                 fmt::format("{}: {} is in memory that this {} can't reach; copy it to the card "
                             "that runs the kernel",
                             signature.name, what, device.info.name));
  };
  for (const Value &value : bindings.arguments) {
    const auto *tensor = std::get_if<Tensor>(&value);
    if (tensor && !tensor->empty() && !device.reaches(tensor->data, options.stream))
      throw refuse(fmt::format("argument '{}'", tensor->name));
  }
  if (options.workspace_bytes > 0 && !device.reaches(options.workspace, options.stream))
    throw refuse("the workspace");
}

const LoadedPlan &Kernel::loadFor(const std::shared_ptr<Device> &device, const Bindings *bindings) {
  return load(device, hasTarget(device->info.target) ? select(device->info, bindings)
                                                     : select(targeted(device->info), bindings));
}

const LoadedPlan &Kernel::load(const std::shared_ptr<Device> &device,
                               const std::shared_ptr<const Variant> &variant) {
  auto find = [&]() -> const LoadedPlan * {
    for (const Loaded &each : loaded)
      if (each.device == device && each.variant == variant)
        return each.plan.get();
    return nullptr;
  };
  {
    std::shared_lock reading(loadedMutex);
    if (const LoadedPlan *plan = find())
      return *plan;
  }
  std::unique_lock writing(loadedMutex);
  if (!find())
    loaded.push_back(
        {device, variant,
         std::make_unique<LoadedPlan>(signature, *variant, *device, device->load(*variant))});
  return *find();
}

std::unique_ptr<Kernel> loadKernel(Artifact artifact) {
  return std::make_unique<ArtifactKernel>(std::move(artifact));
}

} // namespace raddle::runtime
