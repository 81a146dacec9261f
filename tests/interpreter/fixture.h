// Runs a few lines of a kernel on the interpreter.
#pragma once

#include "compiler/frontend/diagnostics.h"
#include "compiler/frontend/frontend.h"
#include "compiler/frontend/signature.h"
#include "compiler/interpreter/interpreter.h"

#include <gtest/gtest.h>

#include <cmath>

namespace raddle::interpreter {

using Floats = std::vector<float>;

inline runtime::Tensor tensorOf(void *data, const std::vector<int64_t> &shape,
                                const std::vector<int64_t> &strides) {
  runtime::Tensor tensor{.data = static_cast<std::byte *>(data),
                         .rank = static_cast<int32_t>(shape.size())};
  llvm::copy(shape, tensor.shape.begin());
  llvm::copy(strides, tensor.strides.begin());
  return tensor;
}

class Interpreter : public testing::Test {
protected:
  tile::KernelOp compile(const std::string &source) {
    auto parsed = frontend::parseKernel(context, {"test", source});
    if (failed(parsed))
      throw std::runtime_error(diagnostics.errors());
    module = std::move(parsed->module);
    return frontend::kernelOf(*module);
  }

  /// Runs work items over x = [[1, 2, 3], [4, 5, 6]], whose rows lie amid NaN, and y, which
  /// starts as -1. The run-time scalars `one` and `unit` keep the front end from folding.
  Floats run(const std::string &body, int64_t outputs, const std::string &items = "item in 1") {
    Floats x{NAN, 1, 2, 3, NAN, 4, 5, 6, NAN}, y(outputs, -1);
    tile::KernelOp kernel =
        compile("kernel k(x: f32[2, 3], inout y: f32[N], one: i64, unit: f32) {\nparallel " +
                items + " {\n" + body + "\n}\n}");
    Launch launch{
        {outputs},
        {tensorOf(&x[1], {2, 3}, {4, 1}), tensorOf(y.data(), {outputs}, {1}), int64_t{1}, 1.0}};
    return succeeded(interpreter::run(kernel, launch)) ? y : Floats();
  }

  /// Checks a tile, in row-major order. `t` is all of x.
  void expectTile(const std::string &expression, const Floats &expected) {
    std::string count = std::to_string(expected.size());
    EXPECT_EQ(run("let t = x[:, :]\ny[span(0, " + count + ")] = reshape(f32(" + expression + "), " +
                      count + ")",
                  std::ssize(expected)),
              expected)
        << expression;
  }

  /// Checks a scalar both at run time and when folded at compile time.
  void expectScalar(const std::string &expression, float expected) {
    for (const char *constants : {"", "let one, unit = i64(1), f32(1)\n"}) {
      float value = run(constants + ("y[0] = f32(" + expression + ")"), 1).at(0);
      if (std::isnan(expected))
        EXPECT_TRUE(std::isnan(value)) << constants << expression;
      else
        EXPECT_FLOAT_EQ(value, expected) << constants << expression;
    }
  }

  std::string raceIn(const std::string &body, const std::string &items) {
    EXPECT_TRUE(run(body, 8, items).empty());
    std::string errors = diagnostics.errors();
    errors = errors.substr(errors.rfind("race: "));
    return errors.substr(0, errors.find(';'));
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  frontend::DiagnosticCollector diagnostics{context};
  mlir::OwningOpRef<mlir::ModuleOp> module;
};

} // namespace raddle::interpreter
