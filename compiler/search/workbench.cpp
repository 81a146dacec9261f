#include "compiler/search/workbench.h"

#include "compiler/jit/elements.h"
#include "runtime/timing.h"

namespace raddle::jit {

using runtime::Tensor;

Workbench::Workbench(std::shared_ptr<runtime::Device> device, std::span<const raddle_value> given,
                     const runtime::Bindings &bindings, int32_t maxSms)
    : device(std::move(device)), values(given.begin(), given.end()), maxSms(maxSms) {
  for (auto [value, bound] : llvm::zip(values, bindings.arguments)) {
    const auto *tensor = std::get_if<Tensor>(&bound);
    if (!tensor)
      continue;
    tolerance = std::max(tolerance, toleranceFor(tensor->type, tensor->access));
    if (tensor->access != runtime::Access::In && !tensor->empty())
      value.tensor.data = twins.emplace_back(makeTwin(*tensor)).data;
  }
  if (this->device->info.kind == RADDLE_DEVICE_GPU)
    addRotation(bindings);
}

Workbench::Results Workbench::run(runtime::Kernel &kernel) {
  for (const Twin &twin : twins)
    device->write(twin.start, twin.initial.data(), twin.initial.size());
  kernel.launch(device, values, optionsFor(kernel));
  device->synchronize(nullptr);
  Results results;
  for (const Twin &twin : twins)
    device->read(results.emplace_back(twin.initial.size()).data(), twin.start, twin.initial.size());
  return results;
}

bool Workbench::agree(const Results &actual, const Results &expected) const {
  return llvm::all_of(llvm::seq(twins.size()), [&](size_t i) {
    return actual[i] == expected[i] ||
           compare(twins[i].type, actual[i], expected[i]).within(tolerance);
  });
}

double Workbench::time(runtime::Kernel &kernel, int samples) {
  std::vector<std::span<const raddle_value>> sets{values};
  llvm::append_range(sets, rotation);
  return timeLaunches(kernel, device, sets, optionsFor(kernel), samples);
}

Workbench::Memory Workbench::allocate(size_t bytes) {
  return {device->allocate(bytes), [owner = device](void *memory) { owner->free(memory); }};
}

Workbench::Twin Workbench::makeTwin(const Tensor &tensor) {
  runtime::ByteRange hull = tensor.hull();
  size_t offset = hull.begin % runtime::vectorBytes;
  // Set bits are a NaN in every type that has one, so an element left unwritten shows.
  std::vector<std::byte> initial(hull.end - hull.begin, std::byte{0xff});
  if (tensor.access != runtime::Access::Out)
    device->read(initial.data(), reinterpret_cast<void *>(hull.begin), initial.size());
  Memory memory = allocate(offset + initial.size());
  std::byte *start = static_cast<std::byte *>(memory.get()) + offset;
  return {tensor.type, std::move(initial), std::move(memory), start,
          start + (reinterpret_cast<uintptr_t>(tensor.data) - hull.begin)};
}

void Workbench::addRotation(const runtime::Bindings &bindings) {
  std::map<size_t, Tensor> tensors;
  size_t bytes = 0;
  for (auto [position, bound] : llvm::enumerate(bindings.arguments))
    if (const auto *tensor = std::get_if<Tensor>(&bound); tensor && !tensor->empty()) {
      tensors.emplace(position, *tensor);
      bytes += tensor->hull().end - tensor->hull().begin;
    }
  for (size_t sets = 1; sets < runtime::rotatedSets(bytes); ++sets) {
    std::vector<raddle_value> &set = rotation.emplace_back(values);
    for (const auto &[position, tensor] : tensors) {
      Twin copy = makeTwin(tensor);
      device->write(copy.start, copy.initial.data(), copy.initial.size());
      set[position].tensor.data = copy.data;
      rotationMemory.push_back(std::move(copy.memory));
    }
  }
}

raddle_launch_options Workbench::optionsFor(runtime::Kernel &kernel) {
  if (size_t needed = kernel.workspaceSize(values); needed > workspaceBytes) {
    workspace = allocate(needed);
    workspaceBytes = needed;
  }
  return {.workspace = workspace.get(), .workspace_bytes = workspaceBytes, .max_sms = maxSms};
}

} // namespace raddle::jit
