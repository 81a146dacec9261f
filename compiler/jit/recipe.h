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

  /// Takes the settings of `more`, also in place of its own.
  Configuration &operator+=(const Configuration &more);
  bool includes(const Configuration &other) const;
  auto operator<=>(const Configuration &) const = default;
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
  Configuration chosen = {}; ///< The part of `configuration` that the search or tuning added.

  bool givesAsText(const frontend::Source &import) const {
    return !import.text.empty() && llvm::is_contained(added, import);
  }

  /// This recipe, with the settings of `more` wherever it has none of its own, or `auto`.
  Recipe with(const Configuration &more) const;
};

/// What the front end tells of a kernel: enough to launch code that is already built.
struct Outline {
  runtime::Signature signature;
  std::vector<frontend::Parameter> parameters;
  std::vector<frontend::Source> imports;
  std::string warnings;
  bool isInvariant = false;
  /// The dimensions that count groups of uneven work, such as the sequences of a packed batch.
  std::vector<uint32_t> groupCounts;
};

/// Which variant: empty `tensors` stands for aligned row-major ones.
struct VariantKey {
  std::string target;
  std::vector<runtime::TensorClass> tensors;

  bool operator==(const VariantKey &) const = default;
};

/// A variant, and what the compiler and ptxas said of it.
struct Code {
  runtime::Variant variant;
  int32_t registers = 0;
  int32_t spilledBytes = 0;
  int32_t spilledByProducers = 0; ///< Of those.
  std::string assemblerNotes;
  std::string remarks;
  std::vector<uint32_t> byElement; ///< The arguments whose alignment makes no difference.
  bool lostOverlap = false;
};

} // namespace raddle::jit
