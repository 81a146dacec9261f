// The functions that the language provides.
#pragma once

#include "compiler/frontend/irgen/arithmetic.h"

#include <functional>

namespace raddle::frontend {

struct Builtin {
  llvm::StringRef name;
  std::vector<llvm::StringRef> parameters; ///< "..." takes any number of values as one list.
  /// Takes one item for each parameter.
  std::function<Item(Arithmetic &, llvm::ArrayRef<Item>)> call;
  size_t flags = 0; ///< How many of the last parameters are false when left out.
};

llvm::ArrayRef<Builtin> builtins();
/// Null if there is none of this name.
const Builtin *findBuiltin(llvm::StringRef name);

/// The length of a span, which is a positive compile-time integer.
int64_t spanLength(const Item &length);

} // namespace raddle::frontend
