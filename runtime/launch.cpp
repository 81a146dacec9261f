#include "runtime/launch.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

namespace raddle::runtime {
namespace {

int64_t residentCtas(const LaunchStep &step, int64_t wholeCard, int64_t sms, int64_t maxSms) {
  int64_t ctas = wholeCard;
  if (maxSms > 0 && maxSms < sms)
    ctas = std::min(ctas, (wholeCard + sms - 1) / sms * maxSms);
  return std::max<int64_t>(ctas / step.clusterSize, 1) * step.clusterSize;
}

/// A tensor map can't be empty, so an empty tensor gets one of 16 bytes, which is never read.
Tensor place(const Variant &variant, size_t position, const Bindings &bindings, void *workspace) {
  const ScratchTensor &scratch = variant.scratch[position];
  Evaluator evaluator(bindings);
  evaluator.withTerms(variant.terms);
  Tensor tensor{.type = scratch.type,
                .data = static_cast<std::byte *>(workspace) + evaluator.integer(scratch.offset),
                .rank = static_cast<int32_t>(scratch.extents.size())};
  for (int32_t axis = 0; axis < tensor.rank; ++axis) {
    tensor.shape[axis] = evaluator.integer(scratch.extents[axis]);
    tensor.strides[axis] = evaluator.integer(scratch.strides[axis]);
  }
  if (tensor.empty()) {
    tensor.shape.fill(1);
    tensor.shape[scratch.unitAxis()] = vectorBytes / byteWidth(tensor.type);
  }
  return tensor;
}

} // namespace

TensorMapDescription describeMap(const TensorMapParameter &parameter, const Tensor &tensor) {
  if (isPacked(tensor.type)) {
    TensorMapDescription map = describeMap(parameter, tensor.inWholeBytes());
    map.box[0] /= 2;
    map.holdsCodes = true;
    return map;
  }
  TensorMapDescription map{.type = tensor.type,
                           .base = tensor.data,
                           .rank = tensor.rank,
                           .swizzleBytes = parameter.swizzleBytes};
  int64_t width = byteWidth(tensor.type);
  for (int32_t i = 0; i < tensor.rank; ++i) {
    int32_t axis = parameter.axes[i];
    map.extents[i] = tensor.shape[axis];
    map.box[i] = parameter.box[i];
    if (i > 0 && i == parameter.remainderAxis)
      map.box[i] = (std::max<uint64_t>(map.extents[i], 1) - 1) % map.box[i] + 1;
    if (i == 0) {
      map.strideBytes[i] = width;
    } else if (tensor.shape[axis] > 1) {
      map.strideBytes[i] = tensor.strides[axis] * width;
    } else {
      // The stride is never used but must be legal: take that of a packed tensor, if it fits.
      uint64_t packed = std::min<uint64_t>(map.extents[i - 1] * map.strideBytes[i - 1],
                                           mapStrideLimit - vectorBytes);
      map.strideBytes[i] = (packed + vectorBytes - 1) / vectorBytes * vectorBytes;
    }
  }
  return map;
}

size_t workspaceBytes(const Variant &variant, const Bindings &bindings) {
  return std::max<int64_t>(
      Evaluator(bindings).withTerms(variant.terms).integer(variant.workspaceBytes), 0);
}

/// A step's expressions, and the positions of their values.
struct LoadedPlan::FlatStep {
  FlatStep(const Signature &signature, const Variant &variant, const Step &step)
      : launch(std::get_if<LaunchStep>(&step)), exprs(signature) {
    std::vector<uint32_t> terms = exprs.addTerms(variant.terms);
    count = exprs.add(launch ? launch->ctas : std::get<ClearStep>(step).bytes, terms);
    if (launch)
      for (const Parameter &parameter : launch->parameters)
        if (const auto *value = std::get_if<ValueParameter>(&parameter))
          values.push_back(exprs.add(value->value, terms));
  }

  const LaunchStep *launch; ///< Null for a clear.
  ExprList exprs;
  uint32_t count;               ///< Of CTAs to launch, or of bytes to clear.
  std::vector<uint32_t> values; ///< One for each ValueParameter.
};

LoadedPlan::LoadedPlan(const Signature &signature, const Variant &variant, Device &device,
                       std::unique_ptr<Program> program)
    : variant(variant), device(device), program(std::move(program)), sizes(signature),
      workspace(sizes.add(variant.workspaceBytes, sizes.addTerms(variant.terms))) {
  for (const Step &step : variant.steps)
    steps.emplace_back(signature, variant, step);
}

LoadedPlan::~LoadedPlan() = default;

/// A step's values, and the bytes of its parameters.
class ResolvedPlan::Action {
public:
  Action(Action &&) = default; // A copy's views would point into the original.
  explicit Action(const LoadedPlan::FlatStep &step) : step(step), words(step.exprs.initialWords()) {
    if (!step.launch)
      return;
    const std::vector<Parameter> &parameters = step.launch->parameters;
    // The views point into these, which therefore must not grow.
    addresses.reserve(parameters.size() - step.values.size());
    maps.reserve(parameters.size() - step.values.size());
    views.reserve(parameters.size());
    auto position = step.values.begin();
    for (const Parameter &parameter : parameters) {
      if (const auto *value = std::get_if<ValueParameter>(&parameter)) {
        views.push_back(bytesOf(words[*position++]).first(value->bytes));
      } else if (const auto *map = std::get_if<TensorMapParameter>(&parameter)) {
        maps.push_back({.parameter = map});
        views.emplace_back(maps.back().encoded.bits);
      } else {
        addresses.push_back({.parameter = std::get_if<PointerParameter>(&parameter)});
        views.push_back(bytesOf(addresses.back().value));
      }
    }
  }

  void resolve(const Bindings &bindings, int64_t residentCtas) {
    Evaluator(bindings, residentCtas).evaluate(step.exprs, words);
    for (Map &map : maps)
      map.encodedFor = nullptr;
  }

  int64_t count() const { return words[step.count]; }

  /// Puts in the addresses of this launch.
  std::span<const std::span<const std::byte>> pack(const LoadedPlan &loaded,
                                                   const Bindings &bindings, void *workspace) {
    for (auto &[value, parameter] : addresses)
      value = parameter ? bindings.tensor(parameter->argument).data : workspace;
    for (Map &map : maps) {
      int64_t position = map.parameter->argument,
              inScratch = position - std::ssize(bindings.arguments);
      const void *base = inScratch < 0 ? bindings.tensor(position).data : workspace;
      if (base == map.encodedFor)
        continue;
      map.encoded = loaded.device.encode(
          inScratch < 0
              ? describeMap(*map.parameter, bindings.tensor(position))
              : describeMap(*map.parameter, place(loaded.variant, inScratch, bindings, workspace)));
      map.encodedFor = base;
    }
    return views;
  }

  const LoadedPlan::FlatStep &step;

private:
  struct Address {
    void *value = nullptr;
    const PointerParameter *parameter; ///< Null for the workspace.
  };
  struct Map {
    TensorMap encoded;
    const TensorMapParameter *parameter;
    const void *encodedFor = nullptr; ///< The tensor or the workspace, which is never at null.
  };

  static std::span<const std::byte> bytesOf(const auto &value) {
    return std::as_bytes(std::span(&value, 1));
  }

  std::vector<int64_t> words;
  std::vector<Address> addresses;
  std::vector<Map> maps;
  std::vector<std::span<const std::byte>> views;
};

ResolvedPlan::ResolvedPlan(const LoadedPlan &loaded)
    : loaded(loaded), sizes(loaded.sizes.initialWords()),
      actions(loaded.steps.begin(), loaded.steps.end()) {}

ResolvedPlan::~ResolvedPlan() = default;

void ResolvedPlan::resolve(const Bindings &bindings, int32_t maxSms) {
  Evaluator(bindings).evaluate(loaded.sizes, sizes);
  workspaceBytes = std::max<int64_t>(sizes[loaded.workspace], 0);
  for (size_t position = 0; position < actions.size(); ++position) {
    Action &action = actions[position];
    const LaunchStep *step = action.step.launch;
    action.resolve(bindings, step ? residentCtas(*step, loaded.program->residentCtas(position),
                                                 loaded.device.info.multiprocessors, maxSms)
                                  : 1);
    if (step && action.count() > std::numeric_limits<int32_t>::max())
      throw Error(RADDLE_INVALID_ARGUMENT,
                  fmt::format("{}: these sizes need {} blocks, and a launch has at most {}; use "
                              "larger tiles, or split the launch",
                              step->entry, action.count(), std::numeric_limits<int32_t>::max()));
  }
}

void ResolvedPlan::run(const Bindings &bindings, const raddle_launch_options &options) {
  Device &device = loaded.device;
  Launch launch{.stream = options.stream,
                .workspace = {static_cast<std::byte *>(options.workspace), options.workspace_bytes},
                .seed = options.seed};
  std::vector<Tensor> tensors;
  if (device.info.kind != RADDLE_DEVICE_GPU) {
    for (const Value &value : bindings.arguments)
      if (const auto *tensor = std::get_if<Tensor>(&value))
        tensors.push_back(tensor->inWholeBytes());
    launch.tensors = tensors;
    if (!loaded.variant.scratch.empty() && options.workspace)
      device.poison(launch.workspace.first(workspaceBytes));
    if (options.progress)
      launch.progress = std::bind_front(options.progress, options.progress_context);
  }

  for (; launch.step < actions.size(); ++launch.step) {
    Action &action = actions[launch.step];
    if (!action.step.launch) {
      if (int64_t bytes = std::min<int64_t>(action.count(), std::ssize(launch.workspace));
          bytes > 0)
        device.clear(options.workspace, bytes, options.stream);
    } else if (action.count() > 0) {
      launch.ctas = action.count();
      launch.parameters = action.pack(loaded, bindings, options.workspace);
      loaded.program->launch(launch);
    }
  }
}

} // namespace raddle::runtime
