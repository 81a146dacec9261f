// Orders variants by the time that each is predicted to take at a launch's sizes.
#pragma once

#include "runtime/evaluate.h"
#include "runtime/plan.h"

#include <optional>

namespace raddle::runtime {

/// Several forecasts as one list of expressions, since they have most of their counts in common.
class Ranking {
public:
  explicit Ranking(const Signature &signature) : exprs(signature) {}

  /// Gives its position.
  size_t add(const Forecast &forecast);

  /// One for each forecast: its cycles, 0 if it has no formula, and infinity where one of its
  /// conditions fails. They are valid until this thread's next call.
  std::span<const float> cyclesAt(const Bindings &bindings) const;

private:
  struct Entry {
    std::vector<uint32_t> conditions;
    std::optional<uint32_t> cycles;
  };

  ExprList exprs;
  std::vector<int64_t> initialWords;
  std::vector<Entry> entries;
};

} // namespace raddle::runtime
