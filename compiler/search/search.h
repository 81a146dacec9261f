// The one search behind `auto`, tuning and explain's advice. It climbs from a few seeds, and has
// each candidate scheduled just far enough for a formula of its cycles.
#pragma once

#include "compiler/search/cover.h"
#include "compiler/search/space.h"

namespace raddle::jit {

struct Candidate {
  Configuration configuration; ///< Beyond the caller's own.
  runtime::Forecast forecast;
  std::string rejection; ///< The error, if it can't be scheduled.
  size_t launches = 0;
  double crowding = 0; ///< The greatest of its launches'; see Residency.
};

/// What ptxas has shown of a candidate. It holds for any that has all its settings.
struct Setback {
  Configuration configuration;
  /// The share that its spills add to its time: infinite for code that won't do, and 0 if it only
  /// has too few registers to overlap iterations.
  float penalty = 0;

  bool operator==(const Setback &) const = default;
};

/// What it finds depends only on what it is asked, never on earlier questions. Every method may be
/// called from several threads at once.
class Search {
public:
  Search(Compilation &compilation, VariantKey key, const Card &card, Scope scope);

  /// At most `most` candidates, of which one is nearly the fastest at each launch. If nothing fits,
  /// it gives the smallest tiles, whose errors say why; if all that fits is refused, or the author
  /// has left no choice, nothing.
  std::vector<Candidate> shortlist(llvm::ArrayRef<runtime::Bindings> launches, size_t most,
                                   llvm::ArrayRef<Setback> setbacks);

  /// The smallest tiles, with their conditions.
  Candidate lastResort() const;

  enum class Effort : uint8_t {
    Quick,
    Thorough, ///< Tries all the values of the parameters, and knobs with the best of those.
  };

  /// All that were tried, with their cycles: the fastest first, and those that can't run last. For
  /// Scope::Tuning.
  std::vector<std::pair<Candidate, float>> rank(const runtime::Bindings &launch, Effort effort);

private:
  class Climb;

  /// Schedules those that haven't been.
  std::vector<const Candidate *> attempt(const Part &part,
                                         llvm::ArrayRef<Configuration> configurations);
  Candidate rehearse(const Part &part, const Configuration &configuration) const;
  /// The part that a setback is put down to, and its candidate: the shortest of registers.
  std::pair<const Part *, const Candidate *> blame(const Setback &setback);
  Candidate combine(llvm::ArrayRef<const Candidate *> pieces) const;

  Compilation &compilation;
  VariantKey key;
  Card card;
  Space space;

  std::mutex mutex;
  std::map<std::pair<const Part *, Configuration>, Candidate> tried;
};

/// A factor on the cycles, so that close calls go to the plainer schedule, and to tiles that fit.
double handicapOf(const Configuration &configuration, llvm::ArrayRef<Sketch<Symbol>> launches);

/// The requirements of `own` that `base` lacks.
std::vector<runtime::Expr> conditionsOf(const runtime::Signature &own,
                                        const runtime::Signature &base);

/// The first line of a diagnostic, without its place.
std::string gistOf(llvm::StringRef message);

} // namespace raddle::jit
