// What a compilation is given, and what comes of it.
#pragma once

#include "compiler/frontend/frontend.h"
#include "runtime/plan.h"
#include "runtime/signature.h"

#include <map>

namespace raddle::jit {

using Settings = std::map<std::string, std::string>;

/// Values for compile-time parameters, and pinned knobs.
struct Configuration {
  Settings parameters;
  Settings schedule;

  bool operator==(const Configuration &) const = default;
};

/// As command-line flags.
std::vector<std::string> flagsOf(const Configuration &configuration);
std::string describe(const Configuration &configuration);

struct Recipe {
  frontend::Source source;
  std::string kernel;
  Configuration configuration;
  bool debugBarriers = false;
  bool ignoreCache = false;
  std::vector<frontend::Source> added = {}; ///< See frontend::Options.

  bool givesAsText(const frontend::Source &import) const {
    return !import.text.empty() && llvm::is_contained(added, import);
  }

  /// This recipe, with the settings of `more` wherever it has none of its own.
  Recipe with(const Configuration &more) const;
};

/// What the front end tells of a kernel: enough to launch code that is already built.
struct Outline {
  runtime::Signature signature;
  std::vector<frontend::Parameter> parameters;
  std::vector<frontend::Source> imports;
  std::string warnings;
};

/// Which variant: empty `tensors` stands for aligned row-major ones.
struct VariantKey {
  std::string target;
  std::vector<runtime::TensorClass> tensors;
};

/// A variant, and what the compiler and ptxas said of it.
struct Code {
  runtime::Variant variant;
  int32_t registers = 0;
  int32_t spilledBytes = 0;
  std::string assemblerNotes;
  std::string remarks;
  std::vector<uint32_t> byElement; ///< The arguments whose alignment makes no difference.
};

} // namespace raddle::jit
