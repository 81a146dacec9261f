// The sentences and tables that the text and the page share.
#pragma once

#include "compiler/explain/explanation.h"

namespace raddle::explain {

std::string percent(double share);
/// To three digits, with a decimal prefix: "4.29 GB".
std::string scaled(double value, std::string_view unit);
std::string duration(double seconds);

/// The kernel, its sizes and the card.
std::string titleOf(const Explanation &explanation);
std::string parametersOf(const Explanation &explanation);
/// What limits the work.
std::string verdictOf(const Pace &pace);
/// The time, and the rates that follow from it.
std::string predictionOf(const Explanation &explanation);
std::string headingOf(const Explanation &explanation, size_t launch);
std::string describe(const Explanation &explanation, const Advice &advice);
/// "line 7" in the kernel's own file; an import is named.
std::string describe(const Explanation &explanation, const Place &place);

struct Table {
  std::string title;
  std::string alignment; ///< An 'l' or an 'r' for each column.
  /// The first holds the headings, which may be empty. A table with no other says "none".
  std::vector<std::vector<std::string>> rows;
};

Table unitTable(const Explanation &explanation, const Launch &launch);
Table occupancyTable(const Explanation &explanation, const Launch &launch);
Table roleTable(const Launch &launch);
Table actorTable(const Launch &launch);
Table sharedMemoryTable(const Launch &launch);
Table tmemTable(const Launch &launch);
Table transferTable(const Launch &launch);
Table conversionTable(const Explanation &explanation, const Launch &launch);
Table bankConflictTable(const Explanation &explanation, const Launch &launch);

} // namespace raddle::explain
