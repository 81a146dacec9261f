#include "runtime/ranking.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace raddle::runtime {

size_t Ranking::add(const Forecast &forecast) {
  Entry &entry = entries.emplace_back();
  for (const Expr &condition : forecast.conditions)
    entry.conditions.push_back(exprs.add(condition));
  if (!forecast.cycles.empty())
    entry.cycles = exprs.addTerms(forecast.cycles).back();
  initialWords = exprs.initialWords();
  return entries.size() - 1;
}

std::span<const float> Ranking::cyclesAt(const Bindings &bindings) const {
  // A launch at new sizes allocates nothing.
  thread_local std::vector<int64_t> words;
  thread_local std::vector<float> cycles;
  words = initialWords;
  Evaluator(bindings).evaluate(exprs, words);
  cycles.clear();
  for (const Entry &entry : entries) {
    float own = entry.cycles ? Word{words[*entry.cycles]}.real() : 0;
    bool fits = std::ranges::all_of(entry.conditions, [](uint32_t at) { return words[at] != 0; });
    // Absurd sizes overflow a formula, and must still find a variant.
    cycles.push_back(fits ? std::fmin(own, std::numeric_limits<float>::max()) : INFINITY);
  }
  return cycles;
}

} // namespace raddle::runtime
