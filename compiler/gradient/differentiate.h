// Reverse-mode differentiation, from the tile dialect to the tile dialect.
#pragma once

#include "dialects/tile/ops.h"

namespace raddle::gradient {

enum class Half : uint8_t {
  Both,     ///< One kernel that gives the outputs and the gradients.
  Forward,  ///< The outputs, and what the backward half needs of the way there.
  Backward, ///< The gradients, from that.
};

struct Request {
  llvm::SmallVector<std::string> inputs;                 ///< Whose gradients are wanted.
  std::optional<llvm::SmallVector<std::string>> outputs; ///< That have one; by default all.
  llvm::SmallVector<std::string> absent;                 ///< The tensors that were left out.
  Half half = Half::Both;
  bool isDeterministic = false;
};

struct Derivation {
  size_t forwardBlocks; ///< How many of the blocks, from the first, are of the forward pass.
  /// Lengths of tiles that show in what is stored, so that both passes must have the same.
  llvm::SmallVector<int64_t> boundLengths;
};

/// Rewrites a kernel that the front end has made. Throws a SourceError.
Derivation differentiate(tile::KernelOp kernel, const Request &request);

} // namespace raddle::gradient
