// Signatures and launch plans as text for people.
#pragma once

#include "raddle/raddle.h"
#include "runtime/plan.h"
#include "runtime/signature.h"

#include <string>

namespace raddle::runtime {

/// The type's name in the tile language; null for a number that is no type.
const char *nameOf(ElementType type);
const char *nameOf(raddle_type type);
/// Such as "+" or "min". Not for a leaf.
const char *nameOf(Expr::Op op);

std::string describe(const Expr &expr, const Signature &signature);

/// Such as "out c: bf16[M, N]".
std::string describe(const Argument &argument);

/// The name and the arguments, on one line.
std::string describe(const Signature &signature);

/// The guard and the steps, in enough detail to launch the cubin by hand.
std::string describe(const Variant &variant, const Signature &signature);

} // namespace raddle::runtime
