#include "compiler/search/alternatives.h"

#include "compiler/explain/collect/survey.h"
#include "compiler/search/search.h"
#include "runtime/error.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::jit {
namespace {

constexpr double leastSpeedup = 1.1;
constexpr size_t mostAssembled = 3;

Recipe withoutChoices(const Compilation &current) {
  Recipe recipe = current.recipe();
  std::erase_if(recipe.configuration.parameters, [&](const auto &setting) {
    llvm::StringRef name = llvm::StringRef(setting.first).split('@').first;
    return llvm::any_of(current.parameters(),
                        [&](const auto &each) { return each.name == name && each.isTunable; });
  });
  recipe.configuration.schedule.clear();
  recipe.chosen = {};
  recipe.ignoreCache = true;
  return recipe;
}

/// By the timeline. Infinite if it doesn't compile, or if ptxas spills or serializes the MMAs.
double secondsOf(Compilation &compilation, const VariantKey &key, const Workload &workload) {
  explain::Explanation result;
  auto inspect = [&](const Schedule &schedule) { explain::survey(schedule, workload, result); };
  try {
    AssemblyReport report = compilation.compile(key, {.inspect = inspect}).report;
    return report.spilledBytes > 0 || !report.notes.empty() ? INFINITY : result.pace().seconds;
  } catch (const runtime::Error &) {
    return INFINITY;
  }
}

std::string describeChange(const Compilation &from, Configuration to) {
  const Configuration &before = from.recipe().configuration;
  std::vector<std::string> parts;
  for (const auto &[knob, value] : before.schedule)
    if (!to.schedule.contains(knob) && !from.recipe().chosen.schedule.contains(knob))
      parts.push_back("drop -S " + knob + "=" + value);
  // What the compiler chose, it would choose anew beside the other changes.
  for (const frontend::Parameter &parameter : from.parameters())
    if (to.includes({{{parameter.name, parameter.value}}}) &&
        !from.recipe().chosen.parameters.contains(parameter.name))
      to.parameters.erase(parameter.name);
  std::erase_if(to.schedule, [&](const auto &pin) {
    return before.includes({.schedule = {pin}}) &&
           !from.recipe().chosen.schedule.contains(pin.first);
  });
  if (to != Configuration{})
    parts.insert(parts.begin(), "pass " + describe(to));
  return llvm::join(parts, ", and ");
}

} // namespace

std::optional<explain::Alternative>
findAlternative(const Compilation &current, const VariantKey &key, const runtime::Bindings &launch,
                const Workload &workload, const explain::Explanation &explanation) {
  std::optional<Compilation> open;
  try {
    open.emplace(withoutChoices(current), current.imports());
  } catch (const runtime::Error &) { // The defaults don't suit the caller's other settings.
    return std::nullopt;
  }
  if (open->signature().arguments != current.signature().arguments)
    return std::nullopt;
  std::vector<std::pair<Candidate, float>> ranked =
      Search(*open, key, *workload.card, Scope::Tuning).rank(launch, Search::Effort::Quick);
  for (const auto &[candidate, cycles] : llvm::ArrayRef(ranked).take_front(mostAssembled)) {
    if (std::isinf(cycles))
      break;
    std::unique_ptr<Compilation> other = open->trialWith(candidate.configuration);
    const Configuration &whole = other->recipe().configuration;
    std::string change = describeChange(current, whole);
    if (change.empty() || whole == current.recipe().configuration)
      break;
    if (double seconds = secondsOf(*other, key, workload);
        seconds < explanation.pace().seconds / leastSpeedup)
      return explain::Alternative{change, llvm::join(flagsOf(whole), " "), seconds};
  }
  return std::nullopt;
}

} // namespace raddle::jit
