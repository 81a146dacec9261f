// A kernel as its caller sees it, wherever its variants come from.
#pragma once

#include "runtime/artifact.h"
#include "runtime/recent_launches.h"

#include <shared_mutex>

namespace raddle::runtime {

/// Every method may be called from several threads at once.
class Kernel {
public:
  explicit Kernel(Signature signature) : signature(std::move(signature)) {}
  virtual ~Kernel() = default;

  size_t workspaceSize(std::span<const raddle_value> values);
  /// Null `bindings` stands for aligned row-major tensors, here and below.
  void prepare(const std::shared_ptr<Device> &device, const Bindings *bindings);
  /// Loads one of the kernel's own variants, unless it is loaded. It stays for as long as the
  /// kernel.
  const LoadedPlan &load(const std::shared_ptr<Device> &device,
                         const std::shared_ptr<const Variant> &variant);
  void launch(const std::shared_ptr<Device> &device, std::span<const raddle_value> values,
              raddle_launch_options options);

  /// What the code is chosen for on this device: the device itself, or the simulator standing in
  /// for the kernel's first target. A card of none of the targets is refused.
  DeviceInfo targeted(const DeviceInfo &device) const;

  /// At least one. Asking may start the driver, to see which cards there are.
  virtual const std::vector<std::string> &targets() const = 0;
  bool hasTarget(const std::string &target) const;

  /// The compiler's version and settings.
  virtual std::string origin() const = 0;
  /// Those that exist so far.
  virtual std::vector<std::shared_ptr<const Variant>> variants() const = 0;

  const Signature signature;

protected:
  /// The variant to run on these arguments, for a device of one of `targets`.
  virtual std::shared_ptr<const Variant> select(const DeviceInfo &device,
                                                const Bindings *bindings) = 0;
  /// One device for each variant that `select` may choose. By default, one for each target.
  virtual std::vector<DeviceInfo> distinctDevices() const;
  virtual void interpret(const Bindings &bindings, const raddle_launch_options &options) = 0;

  /// Call this when `select` may choose differently for the same arguments.
  void forgetLaunches() {
    recent.forget();
    recentSizes.forget();
  }

private:
  struct Loaded {
    std::shared_ptr<Device> device;
    std::shared_ptr<const Variant> variant;
    std::unique_ptr<LoadedPlan> plan; // Last, to be unloaded first.
  };

  size_t largestWorkspace(const Bindings &bindings);
  const LoadedPlan &loadFor(const std::shared_ptr<Device> &device, const Bindings *bindings);
  void resolve(RecentLaunches::Lease &lease, const std::shared_ptr<Device> &device,
               std::span<const raddle_value> values, const raddle_launch_options &options);
  /// The bytes of the caller's workspace that the launch uses.
  size_t checkWorkspace(const ResolvedPlan &plan, const raddle_launch_options &options) const;
  void checkReach(Device &device, const Bindings &bindings,
                  const raddle_launch_options &options) const;

  std::shared_mutex loadedMutex;
  std::vector<Loaded> loaded;
  RecentLaunches recent, recentSizes;
};

std::unique_ptr<Kernel> loadKernel(Artifact artifact);

} // namespace raddle::runtime
