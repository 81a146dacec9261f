// Settles a kernel's `auto` parameters, and whether to split and pack, for each launch.
#pragma once

#include "compiler/search/shortlist.h"
#include "compiler/search/sizes.h"

#include <atomic>
#include <list>

namespace raddle::jit {

/// For one kernel, with one choice of optional tensors, on one card. The same launch always gets
/// the same choice. Every method may be called from several threads at once.
class Chooser {
public:
  /// `expected` has a range for each dimension, or is empty.
  Chooser(Compilation &open, const Card &card, SizeRanges expected);
  ~Chooser();

  /// The compilation to run, whose variant for `key` is then built. Null stands for large sizes.
  Compilation &choose(const VariantKey &key, const runtime::Bindings *launch);
  /// What `choose` would try first, or next after what has been built. It builds nothing.
  Compilation &predict(const VariantKey &key, const runtime::Bindings *launch);

  /// At most `most` built variants for the expected sizes, with their forecasts.
  std::vector<runtime::Variant> portfolio(const VariantKey &key, size_t most);

private:
  enum class Workspace : uint8_t { Given, None, Either };

  /// All that a shortlist depends on.
  struct Question {
    VariantKey key;
    SizeRanges ranges;
    size_t most = 1;
    Workspace workspace = Workspace::Given;
    std::vector<Setback> setbacks = {};

    bool operator==(const Question &) const = default;
    std::string text() const;
  };

  /// Of built code, the worst first.
  struct Flaws {
    bool failsToBuild = false, serializesMmas = false;
    float spillPenalty = 0; ///< As a setback's.
    int64_t spilledBytes = 0;
    bool lostOverlap = false;

    auto operator<=>(const Flaws &) const = default;
    /// Whether the code will do. If not, the question gets a setback.
    bool pass(const Configuration &configuration, Question &question) const;
  };

  Compilation &follow(const VariantKey &key, const runtime::Bindings *launch, bool builds);
  Shortlist &shortlistFor(const Question &question);
  std::vector<Candidate> answer(const Question &question, std::vector<runtime::Bindings> launches);
  SizeRanges expectedRanges() const;
  runtime::Bindings assumedLaunch(const VariantKey &key) const;
  Search &searchFor(const VariantKey &key);
  /// None for code that isn't built yet.
  Flaws flawsOf(Compilation &chosen, const VariantKey &key, bool builds);

  Compilation &open;
  const Card card;
  const SizeRanges expected;

  std::atomic<bool> hasNoChoice = false; ///< Once a search has said so, which holds for any launch.
  std::shared_mutex mutex;
  std::multimap<SizeRanges, std::pair<Question, Shortlist>> shortlists;
  std::vector<std::pair<const Compilation *, VariantKey>> unbuildable;

  std::mutex searchMutex;
  std::list<std::pair<VariantKey, Search>> searches;
};

} // namespace raddle::jit
