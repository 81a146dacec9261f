// The file that holds a compiled kernel.
//
// It is 8 magic bytes, a 32-bit format number, and then an Artifact, encoded and sealed as
// encoding.h says. A new field, step or type needs no new format number.
#pragma once

#include "runtime/plan.h"
#include "runtime/signature.h"

#include <string_view>

namespace raddle::runtime {

constexpr uint32_t artifactFormat = 1;

struct Artifact {
  Signature signature;
  /// The first that fits a launch's card, tensors and sizes settles the guard. Of those with that
  /// guard, the launch takes the first with the fewest predicted cycles.
  std::vector<Variant> variants;
  std::string origin; ///< The compiler's version and settings, for people.
};

/// Whether a file that starts with these bytes is meant as an artifact.
bool looksLikeArtifact(std::string_view start);

std::string writeArtifact(Artifact artifact);

/// Anything but a whole, unaltered artifact is an Error with RADDLE_BAD_ARTIFACT.
Artifact readArtifact(std::string_view bytes);

} // namespace raddle::runtime
