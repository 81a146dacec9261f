// usage: fit_model [--fit] [-v] TIMINGS...
// Holds the model's closed form against the timings of `python -m bench.calibration`, and prints
// its error and its regret. With --fit, it first fits the coefficients, and prints those.

#include "compiler/jit/compilation.h"
#include "compiler/jit/compiler_thread.h"
#include "compiler/model/closed_form.h"
#include "compiler/search/search.h"
#include "compiler/search/sizes.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/ranges.h>

#include <deque>
#include <fstream>

namespace raddle::jit {
namespace {

struct Timing {
  std::string flags;
  double cycles = 0;
  std::vector<Sketch<double>> launches;
  double handicap = 1;

  double predicted(const Card &card, const Coefficients &fit) const {
    return cyclesOf(launches, card, fit);
  }
};

/// One workload at one size, with many settings.
struct Contest {
  std::string role, workload, path, sizes;
  const Card *card = nullptr;
  std::vector<Timing> timings;
};

void readTimings(const std::string &file, std::deque<Contest> &contests) {
  std::ifstream lines(file);
  std::string line;
  if (!std::getline(lines, line))
    throw std::runtime_error("cannot read " + file);
  const Card &card = cardFor(runtime::defaultTarget, line);
  while (std::getline(lines, line)) {
    auto fields = llvm::to_vector_of<std::string>(llvm::split(line, '\t'));
    if (fields.size() != 6)
      throw std::runtime_error(file + " has a line that is no timing: " + line);
    if (contests.empty() || contests.back().workload != fields[1] ||
        contests.back().sizes != fields[4])
      contests.push_back({fields[0], fields[1], fields[2], fields[4], &card});
    contests.back().timings.push_back({fields[3], std::stod(fields[5]) * 1e-6 * card.topClock});
  }
}

Recipe recipeOf(const Contest &contest, const Timing &timing) {
  Recipe recipe{readSource(contest.path), llvm::StringRef(contest.workload).split('/').first.str()};
  recipe.ignoreCache = true;
  for (llvm::StringRef flag : llvm::split(timing.flags, ' ')) {
    auto [name, value] = flag.drop_front(2).split('=');
    if (flag.starts_with("-D"))
      recipe.configuration.parameters[name.str()] = value;
    else if (value != "1" || (name != "split" && name != "pack"))
      recipe.configuration.schedule[name.str()] = value;
  }
  return recipe;
}

/// Schedules one setting, and evaluates its sketches at the sizes of each of its timings.
void sketch(llvm::ArrayRef<std::pair<Contest *, Timing *>> uses) {
  Compilation compilation(recipeOf(*uses.front().first, *uses.front().second));
  const runtime::Signature &signature = compilation.signature();
  Formula formula;
  std::vector<Sketch<Symbol>> launches;
  try {
    launches = compilation.rehearse({runtime::defaultTarget}, {*uses.front().first->card, formula});
  } catch (const runtime::Error &) { // The search would pass over it.
    return;
  }
  std::vector<runtime::Expr> numbers;
  for (const Sketch<Symbol> &launch : launches)
    mapNumbers(launch,
               [&](const Symbol &number) { return numbers.emplace_back(number.expr()), 0; });
  runtime::ExprList list(signature);
  std::vector<uint32_t> positions = list.addTerms(formula.termsFor(numbers));

  for (auto [contest, timing] : uses) {
    std::vector<int64_t> sizes(signature.dimensions.size());
    for (llvm::StringRef size : llvm::split(contest->sizes, ' '))
      sizes.at(llvm::find(signature.dimensions, size.split('=').first) -
               signature.dimensions.begin()) = std::stoll(size.split('=').second.str());
    std::vector<int64_t> words = list.initialWords();
    runtime::Evaluator(launchAt(signature, {}, sizes)).evaluate(list, words);
    auto next = positions.end() - std::ssize(numbers);
    for (const Sketch<Symbol> &launch : launches)
      timing->launches.push_back(mapNumbers(
          launch, [&](const Symbol &) -> double { return runtime::Word{words[*next++]}.real(); }));
    timing->handicap = handicapOf(compilation.recipe().configuration, launches);
  }
}

void sketchAll(std::deque<Contest> &contests) {
  std::map<std::string, std::vector<std::pair<Contest *, Timing *>>> bySetting;
  for (Contest &contest : contests)
    for (Timing &timing : contest.timings)
      bySetting[fmt::format("{} {} {}", contest.card->name, contest.workload, timing.flags)]
          .emplace_back(&contest, &timing);
  auto uses = llvm::to_vector(llvm::make_second_range(bySetting));
  forEachInParallel(uses.size(), [&](size_t position) { sketch(uses[position]); });
}

struct Verdict {
  double error = 0;  ///< The mean size of the logarithm of predicted over measured.
  double regret = 0; ///< The best time, over that of the setting that the model picks.
  double loss = 0;
  const Timing *best = nullptr, *picked = nullptr;
};

/// The settings that are or seem nearly the best count most, and their order more than their level.
Verdict judge(const Contest &contest, const Coefficients &fit) {
  constexpr double sharpness = 6, softness = 70, ownLevel = 0.7, outlier = 0.02;
  Verdict verdict{.best = &*std::ranges::min_element(contest.timings, {}, &Timing::cycles)};
  std::vector<double> predicted;
  double least = INFINITY;
  for (const Timing &timing : contest.timings) {
    double own = predicted.emplace_back(
        timing.launches.empty() ? INFINITY : timing.predicted(*contest.card, fit));
    if (own * timing.handicap < least)
      std::tie(least, verdict.picked) = std::pair(own * timing.handicap, &timing);
  }
  std::vector<std::pair<double, double>> residuals;
  double weights = 0, level = 0;
  for (auto [timing, own] : llvm::zip(contest.timings, predicted)) {
    if (std::isinf(own))
      continue;
    double weight = std::pow(verdict.best->cycles / timing.cycles, sharpness) +
                    std::pow(least / (own * timing.handicap), sharpness);
    residuals.emplace_back(weight, std::log(own / timing.cycles));
    weights += weight;
    level += weight * residuals.back().second;
  }
  for (auto [weight, residual] : residuals) {
    verdict.error += weight / weights * std::abs(residual);
    verdict.loss += weight / weights * std::hypot(residual - ownLevel * level / weights, outlier);
  }
  // The regret of a pick that is softened, so that it changes smoothly.
  double odds = 0, regrets = 0;
  for (auto [timing, own] : llvm::zip(contest.timings, predicted)) {
    double chance = std::pow(least / (own * timing.handicap), softness);
    odds += chance;
    regrets += chance * std::log(timing.cycles / verdict.best->cycles);
  }
  verdict.loss += regrets / odds;
  verdict.regret = verdict.picked ? verdict.best->cycles / verdict.picked->cycles : 0;
  return verdict;
}

/// The contests that the fit sees, each with just the timings that are or seem the best, and an
/// even sample of the rest.
std::vector<Contest> sampleOf(const std::deque<Contest> &contests, const Coefficients &fit) {
  constexpr size_t each = 25;
  std::vector<Contest> sample;
  for (const Contest &contest : contests) {
    if (contest.role != "fit")
      continue;
    std::vector<Timing> rest = contest.timings;
    std::erase_if(rest, [](const Timing &timing) { return timing.launches.empty(); });
    std::vector<Timing> kept;
    auto takeLeast = [&](auto cycles) {
      std::ranges::stable_sort(rest, std::greater(), cycles);
      for (size_t taken = 0; taken < each && !rest.empty(); ++taken, rest.pop_back())
        kept.push_back(std::move(rest.back()));
    };
    takeLeast(&Timing::cycles);
    takeLeast([&](const Timing &timing) { return timing.predicted(*contest.card, fit); });
    for (size_t position = 0; position < rest.size(); position += rest.size() / each + 1)
      kept.push_back(std::move(rest[position]));
    if (!kept.empty())
      sample.push_back({.card = contest.card, .timings = std::move(kept)});
  }
  return sample;
}

/// By resilient propagation, on the coefficients' logarithms: each moves against its slope, by a
/// step that grows while that keeps its sign.
Coefficients fitted(const std::deque<Contest> &contests) {
  using Values = std::array<double, sizeof(Coefficients) / sizeof(double)>;
  constexpr int passes = 120, passesPerSample = 10;
  constexpr double nudge = 1.002, firstStep = 0.04, leastStep = 0.002, mostStep = 0.2;
  std::vector<Contest> sample;
  auto lossAt = [&](const Values &values) {
    double loss = 0;
    for (const Contest &contest : sample)
      loss += judge(contest, std::bit_cast<Coefficients>(values)).loss;
    // What the timings hardly bear on stays as it was.
    constexpr double inertia = 0.02;
    for (auto [value, before] : llvm::zip(values, std::bit_cast<Values>(Coefficients())))
      loss += inertia * std::pow(std::log(value / before), 2);
    return loss;
  };
  Values values = std::bit_cast<Values>(Coefficients()), slopes{}, steps{};
  steps.fill(firstStep);
  for (int pass : llvm::seq(passes)) {
    if (pass % passesPerSample == 0)
      sample = sampleOf(contests, std::bit_cast<Coefficients>(values));
    const Values from = values;
    double loss = lossAt(from);
    forEachInParallel(values.size(), [&](size_t position) {
      Values nudged = from;
      nudged[position] *= nudge;
      double slope = lossAt(nudged) - loss, &step = steps[position];
      bool turned = slope * slopes[position] < 0;
      step = std::clamp(step * (turned                  ? 0.5
                                : slopes[position] == 0 ? 1
                                                        : 1.2),
                        leastStep, mostStep);
      slopes[position] = turned ? 0 : slope;
      if (!turned)
        values[position] *= std::exp(slope > 0 ? -step : step);
    });
  }
  fmt::print("coefficients, in their order: {:.3g}\n", fmt::join(values, " "));
  return std::bit_cast<Coefficients>(values);
}

void report(const std::deque<Contest> &contests, const Coefficients &fit, bool isVerbose) {
  std::map<std::string, std::vector<Verdict>> groups;
  for (const Contest &contest : contests) {
    Verdict verdict = judge(contest, fit);
    std::string role = contest.role == "fit" ? "fitted" : "held-out " + contest.role + "s";
    groups[role].push_back(verdict);
    groups["  " + contest.workload].push_back(verdict);
    if (!isVerbose || !verdict.picked)
      continue;
    const Card &card = *contest.card;
    fmt::print("{:.2f} {} {}\n", verdict.regret, contest.workload, contest.sizes);
    for (const Timing *timing : {verdict.best, verdict.picked})
      fmt::print("     {:8.1f} us, predicted {:8.1f}  {}\n", timing->cycles / card.topClock * 1e6,
                 timing->predicted(card, fit) / card.topClock * 1e6, timing->flags);
  }
  fmt::print("{:44} {:>6} {:>6} {:>13} {:>6}\n", "", "shapes", "error", "pick / best", "worst");
  for (const auto &[name, verdicts] : groups) {
    double error = 0, regret = 0, worst = 1;
    for (const Verdict &each : verdicts) {
      error += each.error / static_cast<double>(verdicts.size());
      regret += std::log(each.regret) / static_cast<double>(verdicts.size());
      worst = std::min(worst, each.regret);
    }
    fmt::print("{:44} {:6} {:5.1f}% {:13.3f} {:6.2f}\n", name, verdicts.size(), 100 * error,
               std::exp(regret), worst);
  }
}

} // namespace
} // namespace raddle::jit

int main(int count, char **given) try {
  using namespace raddle::jit;
  std::vector<std::string> words(given + 1, given + count);
  bool fits = std::erase(words, "--fit") > 0, isVerbose = std::erase(words, "-v") > 0;
  if (words.empty())
    throw std::runtime_error("usage: fit_model [--fit] [-v] TIMINGS...");
  std::deque<Contest> contests;
  for (const std::string &file : words)
    readTimings(file, contests);
  sketchAll(contests);
  report(contests, fits ? fitted(contests) : raddle::Coefficients(), isVerbose);
  return 0;
} catch (const std::exception &error) {
  std::fprintf(stderr, "fit_model: %s\n", error.what());
  return 1;
}
