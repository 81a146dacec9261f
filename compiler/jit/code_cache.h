// Keeps what the compiler made on disk, so that a later process needs neither MLIR nor ptxas.
#pragma once

#include "compiler/driver/ptxas.h"
#include "compiler/jit/cache_store.h"
#include "compiler/jit/recipe.h"

#include <optional>

namespace raddle::jit {

/// The entries of one recipe, which must outlive this.
class CodeCache {
public:
  explicit CodeCache(const Recipe &recipe);

  /// Nothing if an import has changed since.
  std::optional<Outline> findOutline() const;
  std::optional<Code> findCode(const Outline &outline, const VariantKey &key) const;

  void keep(const Outline &outline) const;
  /// Returns a warning if the entry can't be written, which doesn't fail the compilation.
  std::string keep(const Outline &outline, const VariantKey &key, const Code &code) const;

  /// What `work` gives, unless an earlier process has kept its answer to the same question.
  std::string remember(const Outline &outline, const VariantKey &key, const std::string &question,
                       llvm::function_ref<std::string()> work) const;

  /// Runs ptxas, unless any recipe or build of the compiler has given it the same job before.
  llvm::Expected<Assembly> assemble(AssemblyJob job) const;

private:
  std::string codeName(const Outline &outline, const VariantKey &key) const;

  const Recipe &recipe;
  CacheStore store;
  /// The store in `RADDLE_PTXAS_CACHE_DIR`. If that is set, it holds the results of ptxas.
  std::optional<CacheStore> sharedAssemblies;
  std::string outlineName;
};

} // namespace raddle::jit
