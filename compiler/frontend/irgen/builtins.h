// The functions that the language provides.
#pragma once

#include "compiler/frontend/irgen/arithmetic.h"

#include <functional>

namespace raddle::frontend {

using Arguments = llvm::ArrayRef<Item>;

struct Builtin {
  llvm::StringRef name;
  std::vector<llvm::StringRef> parameters; ///< "..." takes any number of values as one list.
  /// Takes one item for each parameter. Null where the generator must see the call itself.
  std::function<Item(Arithmetic &, Arguments)> call;
  size_t flags = 0; ///< How many of the last parameters are false when left out.
};

llvm::ArrayRef<Builtin> builtins();
/// Null if there is none of this name.
const Builtin *findBuiltin(llvm::StringRef name);

/// What `max` or `min` is when it is given an axis; null for any other name.
const Builtin *findReduction(llvm::StringRef name);

/// `function` calls the scan's own.
Item scan(Arithmetic &a, Arguments arguments,
          llvm::function_ref<Item(const Item::List &)> function);

// The parts of `builtins`, each from the file of its topic, and what those share.
std::vector<Builtin> elementwiseBuiltins();
std::vector<Builtin> bitBuiltins();
std::vector<Builtin> productBuiltins();
std::vector<Builtin> reductionBuiltins();

int64_t axisOf(const Item &axis, mlir::Value source);
bool flagOf(const Item &flag, llvm::StringRef name);
/// Two tiles of one element type, for `name` to join.
std::pair<mlir::Value, mlir::Value> matchingTiles(Arithmetic &a, Arguments arguments,
                                                  llvm::StringRef name);

/// The length of a span, which is a positive compile-time integer.
int64_t spanLength(const Item &length);

} // namespace raddle::frontend
