// What a fuzz target is made of. docs/compiler/testing.md tells how to run one.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace raddle::fuzz {

/// Each target defines this. Returns whether the parser accepted the input.
bool exercise(std::string_view input);

inline void require(bool holds, const char *law) {
  if (holds)
    return;
  std::fprintf(stderr, "broken: %s\n", law);
  std::abort();
}

} // namespace raddle::fuzz
