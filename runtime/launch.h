// Carries out a variant's launch plan.
#pragma once

#include "runtime/device.h"
#include "runtime/evaluate.h"

namespace raddle::runtime {

/// The map that a parameter asks for, over a tensor that its variant admits.
TensorMapDescription describeMap(const TensorMapParameter &parameter, const Tensor &tensor);

/// The bytes of workspace that the variant can use.
size_t workspaceBytes(const Variant &variant, const Bindings &bindings);

/// A variant on a device, with all that its launches have in common. It never changes.
class LoadedPlan {
public:
  /// The signature, the variant and the device must outlive it.
  LoadedPlan(const Signature &signature, const Variant &variant, Device &device,
             std::unique_ptr<Program> program);
  ~LoadedPlan();

  const Variant &variant;
  Device &device;
  const std::unique_ptr<Program> program;

private:
  friend class ResolvedPlan;
  struct FlatStep;

  ExprList sizes;
  uint32_t workspace; ///< The position of its bytes among `sizes`.
  std::vector<FlatStep> steps;
};

/// The steps of a plan at given sizes, strides and scalars, for tensors at any addresses. Only its
/// construction allocates.
class ResolvedPlan {
public:
  explicit ResolvedPlan(const LoadedPlan &loaded);
  ~ResolvedPlan();

  void resolve(const Bindings &bindings, int32_t maxSms);

  /// Runs the steps as last resolved. `options.workspace_bytes` is what they use of the workspace.
  void run(const Bindings &bindings, const raddle_launch_options &options);

  const LoadedPlan &loaded;
  size_t workspaceBytes = 0;

private:
  class Action;

  std::vector<int64_t> sizes;
  std::vector<Action> actions; ///< One for each step.
};

} // namespace raddle::runtime
