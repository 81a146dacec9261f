// Turns the logs of a traced launch into Chrome's trace events, which Perfetto shows.
#pragma once

#include "compiler/explain/explanation.h"
#include "dialects/trace/log.h"

#include <span>

namespace raddle::explain {

/// What the numbers in the logs stand for.
struct TraceKey {
  struct Site {
    std::string label;
    Activity activity = Activity::Arithmetic;
    Place place;
  };

  std::vector<Site> sites; ///< The mark of site i says i + 1.
  /// The actors of each parallel block. Logs are ordered by block, then by CTA, then by actor.
  std::vector<std::vector<std::string>> actors;

  size_t logCount() const;
};

std::string toTraceEvents(const TraceKey &key, std::span<const trace::Log> logs,
                          std::string_view device);

} // namespace raddle::explain
