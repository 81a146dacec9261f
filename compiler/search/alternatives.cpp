// Asks the performance model whether other parameters or knobs would be faster.
#include "compiler/search/search.h"

#include "compiler/explain/collect/survey.h"
#include "runtime/error.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::jit {
namespace {

constexpr double leastSpeedup = 1.1, leastStep = 1.03;
constexpr int mostChanges = 3;
/// A compilation can take seconds, and a kernel may list any number of values.
constexpr size_t mostTrials = 40;

struct Trial {
  Configuration configuration;
  double seconds = INFINITY;
};

class Search {
public:
  Search(const Compilation &current, const VariantKey &key, const Workload &workload)
      : current(current), key(key), workload(workload) {}

  /// Every configuration that was tried, the fastest first.
  std::vector<Trial> descend() {
    Trial best = attempt(current.recipe().configuration);
    for (int changes = 0; changes < mostChanges; ++changes) {
      for (const Configuration &neighbour : neighboursOf(best.configuration))
        if (trials.size() < mostTrials &&
            llvm::none_of(trials, [&](auto &trial) { return trial.configuration == neighbour; }))
          attempt(neighbour);

      if (!(trials.front().seconds * leastStep < best.seconds))
        break;
      best = trials.front();
    }
    return trials;
  }

  /// Seconds. Infinite if it doesn't compile, or if ptxas spills or serializes the MMAs, which the
  /// model doesn't see.
  double predict(const Configuration &configuration, CodeLevel level) const {
    Recipe recipe = current.recipe();
    recipe.configuration = configuration;
    recipe.ignoreCache = true;
    explain::Explanation result;
    auto inspect = [&](const Schedule &schedule) { explain::survey(schedule, workload, result); };
    try {
      Compilation compilation(std::move(recipe));
      if (compilation.signature() != current.signature())
        return INFINITY;
      AssemblyReport report = compilation.compile(key, {.level = level, .inspect = inspect}).report;
      return report.spilledBytes > 0 || !report.notes.empty() ? INFINITY : result.pace().seconds;
    } catch (const runtime::Error &) {
      return INFINITY;
    }
  }

private:
  Trial attempt(const Configuration &configuration) {
    Trial trial{configuration, predict(configuration, CodeLevel::Sched)};
    trials.insert(std::ranges::upper_bound(trials, trial.seconds, {}, &Trial::seconds), trial);
    return trial;
  }

  std::vector<Configuration> neighboursOf(const Configuration &start) const {
    std::vector<Configuration> neighbours;
    for (const auto &[knob, value] : start.schedule)
      neighbours.emplace_back(start).schedule.erase(knob);
    for (const frontend::Parameter &parameter : current.parameters()) {
      auto set = start.parameters.find(parameter.name);
      for (const std::string &value : parameter.candidates)
        if (value != (set == start.parameters.end() ? parameter.value : set->second))
          neighbours.emplace_back(start).parameters[parameter.name] = value;
    }
    if (!start.schedule.contains("cluster"))
      neighbours.emplace_back(start).schedule["cluster"] = "2";
    return neighbours;
  }

  const Compilation &current;
  const VariantKey &key;
  const Workload &workload;
  std::vector<Trial> trials;
};

std::string describeChange(const Configuration &from, const Configuration &to) {
  std::vector<std::string> before = flagsOf(from), added = flagsOf(to), parts;
  llvm::erase_if(added, [&](const std::string &flag) { return llvm::is_contained(before, flag); });
  if (!added.empty())
    parts.push_back("pass " + llvm::join(added, " "));
  for (const auto &[knob, value] : from.schedule)
    if (!to.schedule.contains(knob))
      parts.push_back("drop -S " + knob + "=" + value);
  return llvm::join(parts, ", and ");
}

} // namespace

std::optional<explain::Alternative> findAlternative(const Compilation &current,
                                                    const VariantKey &key, const Workload &workload,
                                                    const explain::Explanation &explanation) {
  constexpr size_t mostAssembled = 3;
  double enough = explanation.pace().seconds / leastSpeedup;
  Search search(current, key, workload);
  std::vector<Trial> trials = search.descend();
  for (const auto &[configuration, guess] : llvm::ArrayRef(trials).take_front(mostAssembled)) {
    if (guess >= enough || configuration == current.recipe().configuration)
      break;
    if (double seconds = search.predict(configuration, CodeLevel::Cubin); seconds < enough)
      return explain::Alternative{describeChange(current.recipe().configuration, configuration),
                                  llvm::join(flagsOf(configuration), " "), seconds};
  }
  return std::nullopt;
}

} // namespace raddle::jit
