// What becomes of a literal that takes a type without a cast.
#pragma once

#include "compiler/frontend/irgen/item.h"

namespace raddle::frontend {

/// Whether a float type holds the literal to its full precision.
bool holdsPrecisely(mlir::FloatType type, const Literal &literal);

/// Throws if the literal would overflow `element`, or underflow it to nothing.
void checkRange(const Item &literal, mlir::Type element);

} // namespace raddle::frontend
