// A launch, in the terms of the performance model.
#pragma once

#include "compiler/model/workload.h"
#include "runtime/device.h"
#include "runtime/evaluate.h"

namespace raddle::jit {

/// The model's card that is most like the device, with the device's SMs where it has a count.
Card cardOf(const runtime::DeviceInfo &device);

/// Points to `card`. It holds no tensor's elements, which may lie on a device.
Workload workloadOf(const runtime::Bindings &bindings, const Card &card, int64_t maxSms);

} // namespace raddle::jit
