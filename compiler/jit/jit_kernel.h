// A kernel that has its source, and so builds the variant that a launch needs.
#pragma once

#include "compiler/jit/compilation.h"
#include "compiler/jit/tuning_records.h"
#include "runtime/kernel.h"

#include <list>

namespace raddle::jit {

VariantKey keyFor(const std::string &target, const runtime::Bindings *bindings);

class JitKernel final : public runtime::Kernel {
public:
  /// No `targets` stands for those of the cards present.
  JitKernel(std::unique_ptr<Compilation> compilation, std::vector<std::string> targets);

  /// As its caller configured it, without tuning.
  Compilation &untuned() const { return *base; }

  /// From now on, launches of the record's size class use its configuration.
  void adopt(TuningRecord record);

  /// What tuning adds to the caller's configuration for this launch.
  Configuration tunedConfiguration(const runtime::DeviceInfo &device,
                                   const runtime::Bindings &bindings);

  /// For each target, the variant for these arguments and then, as a fallback, one for any.
  runtime::Artifact artifact(const runtime::Bindings *bindings, bool withFallback);

  const std::vector<std::string> &targets() const override;
  std::string origin() const override;
  std::vector<std::shared_ptr<const runtime::Variant>> variants() const override;

private:
  struct Tuned {
    TuningRecord record;
    std::once_flag attempted;
    std::unique_ptr<JitKernel> kernel; ///< Null for the default, or if refused.
  };

  std::shared_ptr<const runtime::Variant> select(const runtime::DeviceInfo &device,
                                                 const runtime::Bindings *bindings) override;
  std::vector<runtime::DeviceInfo> distinctDevices() const override;
  void interpret(const runtime::Bindings &bindings, const raddle_launch_options &options) override;

  /// Null unless a record fits the launch and its code builds.
  const Tuned *useTuned(const runtime::DeviceInfo &device, const runtime::Bindings &bindings);
  Tuned *findTuned(const runtime::DeviceInfo &device, const runtime::Bindings &bindings);
  void build(Tuned &entry, const runtime::Bindings &bindings);

  std::unique_ptr<Compilation> base;
  mutable std::once_flag targetsSettled;
  mutable std::vector<std::string> chosenTargets;
  mutable std::shared_mutex tunedMutex;
  std::list<Tuned> tuned; // The latest first. Entries never move or leave.
};

/// The kernel with more settings. Fails if they change its signature.
std::unique_ptr<JitKernel> reconfigure(const JitKernel &like, const Configuration &configuration);

} // namespace raddle::jit
