// The subcommands. Each reads its flags from flags.h, and throws to fail.
#pragma once

#include "tools/raddle/problem.h"

namespace raddle::cli {

void compile();
void inspect();
void run();
void bench();
void tune();
void explain();
void evaluateLayout();

/// For `bench`: the predicted time, and how busy the busiest unit is as measured and as predicted.
std::string compareWithPrediction(const Kernel &kernel, const Device &device,
                                  const Problem &problem, double seconds);

} // namespace raddle::cli
