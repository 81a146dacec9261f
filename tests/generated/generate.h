#pragma once

#include "tests/generated/choices.h"

#include <string>

namespace raddle::test {

/// A valid kernel, free of races, with its sizes, data and pins, in the form that trial.h
/// describes.
std::string generateKernel(Chooser &chooser);

/// Likewise, a kernel that has a derivative, with the settings that ask for its gradient.
std::string generateDifferentiableKernel(Chooser &chooser);

} // namespace raddle::test
