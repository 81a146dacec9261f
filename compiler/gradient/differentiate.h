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

/// Rewrites a kernel that the front end has made. Gives how many of its blocks, from the first, are
/// of the forward pass. Throws a SourceError.
size_t differentiate(tile::KernelOp kernel, const Request &request);

} // namespace raddle::gradient
