#include "compiler/search/workload.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::jit {

Card cardOf(const runtime::DeviceInfo &device) {
  Card card = cardFor(device.target, device.name);
  if (device.multiprocessors > 0)
    card.multiprocessors = device.multiprocessors;
  return card;
}

Workload workloadOf(const runtime::Bindings &bindings, const Card &card, int64_t maxSms) {
  if (maxSms < 0)
    throw runtime::Error(
        RADDLE_INVALID_ARGUMENT,
        llvm::formatv("the cap on SMs is {0}; give a positive one, or 0 for none", maxSms));
  Workload workload{bindings.dimensions,
                    std::min(maxSms > 0 ? maxSms : INT64_MAX, card.multiprocessors)};
  workload.card = &card;
  for (auto [position, bound] : llvm::enumerate(bindings.arguments)) {
    if (const auto *tensor = std::get_if<runtime::Tensor>(&bound))
      workload.tensors[position] = {{tensor->strides.begin(), tensor->strides.end()}};
    else if (const auto *integer = std::get_if<int64_t>(&std::get<runtime::Number>(bound)))
      workload.integers[position] = *integer;
  }
  return workload;
}

} // namespace raddle::jit
