// Checks a kernel's derived gradient. In the interpreter:
//
//   - with its parameter `T`, if it has one, set to f32, against finite differences;
//   - its halves, run apart, against the one kernel;
//   - by way of the dialect's text, before and after differentiation;
//   - with `T` as the source has it, roughly against f32.
//
// On any other device, it must then give what the interpreter gave.
#pragma once

#include "tests/generated/trial.h"

namespace raddle::test {

Outcome tryGradient(const std::string &text, const Device &device, const std::string &target);

} // namespace raddle::test
