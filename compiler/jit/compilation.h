// One kernel with one choice of parameters and schedule, and the variants built from it.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/driver/rehearsal.h"
#include "compiler/jit/code_cache.h"
#include "dialects/tile/ops.h"
#include "raddle/jit.h"
#include "runtime/evaluate.h"

#include <memory>
#include <mutex>
#include <shared_mutex>

namespace raddle::jit {

struct BuiltVariant : Code {
  BuiltVariant(Code code, bool fromCache);
  BuiltVariant(const BuiltVariant &) = delete;

  raddle_report report{}; ///< Points into this object.
};

/// A failure is an Error with RADDLE_IO_ERROR.
frontend::Source readSource(const std::string &path);

/// Every method may be called from several threads at once. Diagnostics are thrown as an Error.
class Compilation {
public:
  /// `imports` were read before, and stand in for the files at their paths.
  explicit Compilation(Recipe recipe, llvm::ArrayRef<frontend::Source> imports = {});
  ~Compilation();

  /// The kernel with the optional tensors at these positions set to None; itself if they all are.
  /// The methods that take a key or bindings go to the one that those ask for.
  Compilation &without(llvm::ArrayRef<uint32_t> absent);
  /// `without` the tensors that a launch leaves out. Checks the launch against its requirements.
  Compilation &forLaunch(const runtime::Bindings &bindings);

  /// The kernel with what the search or tuning has chosen for it. It lives as long as this.
  Compilation &with(const Configuration &chosen);
  /// Likewise, but the caller's own, and apart from the disk cache.
  std::unique_ptr<Compilation> trialWith(const Configuration &chosen) const;

  /// Builds the variant the first time that it is asked for, unless the disk cache has it.
  std::shared_ptr<const BuiltVariant> variant(const VariantKey &key);
  /// Null unless this compilation itself has it already.
  std::shared_ptr<const BuiltVariant> find(const VariantKey &key) const;
  std::vector<std::shared_ptr<const BuiltVariant>> variants() const;

  std::string tileText();
  /// The text at a level before the cubin.
  std::string text(const VariantKey &key, CodeLevel level);
  /// See raddle::rehearse.
  std::vector<Sketch<Symbol>> rehearse(const VariantKey &key, const Rehearsal &rehearsal);
  /// Shows the kernel in the tile dialect to `reader`.
  void read(llvm::function_ref<void(tile::KernelOp)> reader);
  /// See CodeCache::remember.
  std::string remember(const VariantKey &key, const std::string &question,
                       llvm::function_ref<std::string()> work) const {
    return cache.remember(outline, key, question, work);
  }

  /// Runs the back end afresh, as far as ptxas. The key and the recipe complete `options`.
  BackendResult compile(const VariantKey &key, BackendOptions options);

  void interpret(const runtime::Bindings &bindings, const raddle_launch_options &options);
  double countFlops(const runtime::Bindings &bindings);

  const Recipe &recipe() const { return ingredients; }
  const runtime::Signature &signature() const { return outline.signature; }
  const std::vector<frontend::Parameter> &parameters() const { return outline.parameters; }
  const std::vector<frontend::Source> &imports() const { return outline.imports; }
  bool isInvariant() const { return outline.isInvariant; }
  const std::vector<uint32_t> &groupCounts() const { return outline.groupCounts; }
  /// Whether a parameter is still `auto`. Such a kernel's code is built from one `with` its value.
  bool isOpen() const {
    return llvm::any_of(parameters(), std::mem_fn(&frontend::Parameter::isAuto));
  }

private:
  struct Parsed;
  class Session;

  /// Returns what `job(session)` does. All work on the parsed kernel goes through this.
  template <typename Job>
  auto inSession(Job job);

  Code build(const VariantKey &key);
  Compilation &forKey(const VariantKey &key);
  Compilation &narrowedTo(const Configuration &more, bool isChosen);

  Recipe ingredients;
  CodeCache cache;
  Outline outline;

  std::mutex parsedMutex;
  std::unique_ptr<Parsed> parsed; ///< Null until a job needs the IR.

  /// Held while a variant is sought or built. A launch of one that exists never waits for it.
  std::mutex buildingMutex;
  mutable std::shared_mutex builtMutex;
  std::vector<std::pair<VariantKey, std::shared_ptr<const BuiltVariant>>> built;

  mutable std::mutex narrowedMutex;
  /// What `with` and `without` have made.
  std::map<Configuration, std::unique_ptr<Compilation>> narrowed;
};

} // namespace raddle::jit
