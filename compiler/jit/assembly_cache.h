// Keeps what ptxas made by its input, so that no build of the compiler assembles a text twice.
#pragma once

#include "compiler/driver/ptxas.h"
#include "compiler/jit/cache_store.h"

namespace raddle::jit {

class AssemblyCache {
public:
  /// Uses the folder in `RADDLE_PTXAS_CACHE_DIR` if that is set, and otherwise `ordinary`.
  explicit AssemblyCache(const CacheStore &ordinary);

  /// What `runPtxas` gives.
  llvm::Expected<Assembly> assemble(AssemblyJob job) const;

private:
  CacheStore store;
  bool spansCheckouts = false;
};

} // namespace raddle::jit
