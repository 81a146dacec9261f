// What the tests of explanations and traces share. They use only the public API.
#pragma once

#include "raddle/raddle.hpp"

#include "llvm/Support/JSON.h"

#include <gtest/gtest.h>

namespace raddle::test {

/// A JSON value that throws where a key or a type is not as expected.
class Json {
public:
  static Json parse(const std::string &text);

  Json operator[](const std::string &key) const;
  Json operator[](int position) const { return items().at(position); }
  std::vector<Json> items() const;
  double number() const { return value.getAsNumber().value(); }
  std::string text() const { return value.getAsString().value().str(); }
  bool isTrue() const { return value.getAsBoolean().value(); }
  bool isNull() const { return value.getAsNull().has_value(); }

private:
  explicit Json(llvm::json::Value value) : value(std::move(value)) {}
  llvm::json::Value value;
};

std::filesystem::path sourcePath(const std::filesystem::path &relative);

/// `settings` are such as "BM=64 stages=2". Those that the kernel doesn't name are knobs.
Kernel compile(const std::string &source, const std::string &settings = "",
               const std::string &target = "sm_90a");
Kernel libraryKernel(const std::string &name, const std::string &settings = "",
                     const std::string &target = "sm_90a");

/// Tensors without data, for sizes such as "M=64 N=64", among which integer scalars may be.
Arguments argumentsAt(const Kernel &kernel, const std::string &sizes);

/// Gives the integer tensor of this name its elements.
void give(const Kernel &kernel, Arguments &arguments, const std::string &name,
          std::vector<int32_t> &elements);

/// Tries no alternatives.
Json explained(const Kernel &kernel, const Arguments &arguments);
inline Json explained(const Kernel &kernel, const std::string &sizes) {
  return explained(kernel, argumentsAt(kernel, sizes));
}

} // namespace raddle::test
