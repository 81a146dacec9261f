// A kernel that has its source, and so builds the variant that a launch needs.
#pragma once

#include "compiler/jit/tuning_records.h"
#include "compiler/search/chooser.h"
#include "runtime/kernel.h"

namespace raddle::jit {

VariantKey keyFor(const std::string &target, const runtime::Bindings *bindings);

/// Null if this release refuses what a tuning record names, as it may one from another release.
Compilation *buildWinner(Compilation &untuned, const Configuration &winner, const VariantKey &key);

class JitKernel final : public runtime::Kernel {
public:
  /// No `targets` stands for those of the cards present. See Chooser for `expected`.
  JitKernel(std::unique_ptr<Compilation> compilation, std::vector<std::string> targets,
            SizeRanges expected);

  /// As its caller configured it: nothing is chosen or tuned.
  Compilation &open() const { return *base; }
  /// `own` is that, or that without some optional tensors.
  Chooser &chooserOf(Compilation &own, const std::string &target);

  /// What a launch would run if nothing were tuned. Null stands for large row-major tensors.
  Compilation &untuned(const std::string &target, const runtime::Bindings *bindings);
  /// Null unless a record fits the launch and its code builds.
  Compilation *tuned(const runtime::DeviceInfo &device, const runtime::Bindings &bindings);
  /// What runs in the interpreter.
  Compilation &interpreted(const runtime::Bindings &bindings);

  /// From now on, launches of the record's size class use its configuration.
  void adopt(TuningRecord record);
  /// The latest for each class, but for those that found nothing better.
  std::vector<TuningRecord> records() const;

  /// See raddle_kernel_warm.
  void warm(const std::shared_ptr<runtime::Device> &device, const runtime::Bindings &example,
            const SizeRanges &ranges);

  const std::vector<std::string> &targets() const override;
  /// The first of the target that is present, unless the caller named the targets.
  Card cardOf(const std::string &target) const;
  std::string origin() const override;
  std::vector<std::shared_ptr<const runtime::Variant>> variants() const override;

private:
  struct Tuned {
    TuningRecord record;
    std::once_flag attempted;
    Compilation *compilation = nullptr; ///< Null for the default, or if refused.
  };

  std::shared_ptr<const runtime::Variant> select(const runtime::DeviceInfo &device,
                                                 const runtime::Bindings *bindings) override;
  std::vector<runtime::DeviceInfo> distinctDevices() const override;
  void interpret(const runtime::Bindings &bindings, const raddle_launch_options &options) override;

  Tuned *findTuned(const runtime::DeviceInfo &device, const runtime::Bindings &bindings);

  std::unique_ptr<Compilation> base;
  SizeRanges expected;

  mutable std::once_flag targetsSettled;
  mutable std::vector<std::string> chosenTargets;
  mutable std::vector<runtime::DeviceInfo> cards; ///< Those present, if they gave the targets.

  std::shared_mutex choosersMutex;
  std::map<std::pair<const Compilation *, std::string>, Chooser> choosers;

  mutable std::shared_mutex tunedMutex;
  std::list<Tuned> kept; // The latest first. Entries never move or leave.
};

} // namespace raddle::jit
