// Keeps ptxas from fusing a negation into an integer minimum or maximum, which it gets wrong.
// ptxas 13.0 turns min(c - x, y) into min(x - c, y) if it finds c constant after the fusion, as in
// a loop that it unrolls. For sm_100 it also turns max(x, -x, y) into max(x, y). So a term of a
// minimum or a maximum is negated by its complement.
//
//   d = a - b            t = ~b + 1
//   m = min(d, y)   →    d = t + a
//                        m = min(d, y)
//
// It works on PTX, since LLVM's instruction selection makes such pairs too.
#pragma once

#include "llvm/ADT/StringRef.h"

#include <string>

namespace raddle {

std::string guardNegations(llvm::StringRef ptx);

} // namespace raddle
