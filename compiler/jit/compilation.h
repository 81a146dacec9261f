// One kernel with one choice of parameters and schedule, and the variants built from it.
#pragma once

#include "compiler/driver/backend.h"
#include "compiler/jit/code_cache.h"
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

  /// Builds the variant the first time that it is asked for, unless the disk cache has it.
  std::shared_ptr<const BuiltVariant> variant(const VariantKey &key);
  std::vector<std::shared_ptr<const BuiltVariant>> variants() const;

  std::string tileText();
  /// The text at a level before the cubin.
  std::string text(const VariantKey &key, CodeLevel level);
  /// The text in the sched dialect, with the cycles that the model predicts for the workload.
  BackendResult schedule(const VariantKey &key, const Workload &workload);

  /// Runs the back end afresh, as far as ptxas. The key and the recipe complete `options`.
  BackendResult compile(const VariantKey &key, BackendOptions options);

  void interpret(const runtime::Bindings &bindings, const raddle_launch_options &options);
  double countFlops(const runtime::Bindings &bindings);

  const Recipe &recipe() const { return ingredients; }
  const runtime::Signature &signature() const { return outline.signature; }
  const std::vector<frontend::Parameter> &parameters() const { return outline.parameters; }
  const std::vector<frontend::Source> &imports() const { return outline.imports; }
  /// Whether the source or the recipe pins the knob.
  bool pins(llvm::StringRef knob);
  bool isInvariant();

private:
  struct Parsed;
  class Session;

  /// Returns what `job(session)` does. All work on the parsed kernel goes through this.
  template <typename Job>
  auto inSession(Job job);

  std::shared_ptr<const BuiltVariant> find(const VariantKey &key) const;
  Code build(const VariantKey &key);
  Compilation &forKey(const VariantKey &key);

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
  std::map<Settings, std::unique_ptr<Compilation>> narrowed; ///< What `without` has made.
};

} // namespace raddle::jit
