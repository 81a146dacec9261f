// What the execution tests share. They read these environment variables:
//
//   RADDLE_TEST_DEVICE  gpu, sim or interp. The default is a GPU if there is one, else sim.
//   RADDLE_TEST_TARGET  What the simulator is to run, such as sm_100a. The default is sm_90a.
//   RADDLE_SOURCE_DIR   The folder that holds examples/ and tests/, if the tree has moved.
#pragma once

#include "tests/execution/array.h"

#include <gtest/gtest.h>

#include <functional>

/// Also for sizes that would take the simulator minutes.
#define SKIP_WITHOUT_GPU()                                                                         \
  if (!::raddle::test::onGpu())                                                                    \
  GTEST_SKIP() << "needs a GPU"

namespace raddle::test {

using Settings = std::map<std::string, std::string>;

/// The device under test.
const Device &device();
const Device &interpreter();
bool onGpu();
std::string target();
bool onBlackwell();

std::filesystem::path sourcePath(const std::filesystem::path &relative);

/// Compiles lazily, so that only the variants that a test launches are built.
CompileOptions optionsFor(const Settings &parameters = {}, const Settings &schedule = {});
Kernel compile(std::string_view source, const Settings &parameters = {},
               const Settings &schedule = {});
/// The kernel of this name in examples/kernels.
Kernel libraryKernel(const std::string &name, const Settings &parameters = {},
                     const Settings &schedule = {});

/// A tensor, or a scalar of any type.
using Operand = std::variant<Array *, double>;

/// Launches the kernel and updates the arrays that it may write. The test fails if an input, or
/// the memory around any tensor, has changed.
void run(const Kernel &kernel, const std::vector<Operand> &operands, LaunchOptions options = {},
         const Device &on = device());

/// A value by a float64 formula, and how far a correct result may lie from it before its own
/// rounding to the output's type.
struct Expected {
  double value = 0;
  double slack = 0;
};

/// Gives the row (along the last axis) that has these leading indices.
using RowFormula = std::function<std::vector<Expected>(const Shape &indices)>;

/// Compares the rows with the formula. If that would take long at `costPerRow` operations, it
/// compares a spread of them, and checks of the rest only that they hold no NaN.
testing::AssertionResult matches(const Array &actual, int64_t costPerRow,
                                 const RowFormula &formula);

/// Each element lies within tolerance · (1 + |expected|), or both are NaN.
testing::AssertionResult agrees(const Array &actual, const Array &expected, double tolerance = 0);

/// The words of `text` joined by underscores, for a test's name.
std::string testName(std::string_view text);

} // namespace raddle::test
