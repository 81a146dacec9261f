// An explanation for the terminal.
#include "compiler/explain/render/wording.h"

#include <fmt/format.h>

#include <algorithm>

namespace raddle::explain {
namespace {

std::string render(const Table &table) {
  if (table.rows.size() == 1)
    return fmt::format("\n{}: none\n", table.title);
  std::vector<size_t> widths(table.alignment.size());
  for (const auto &row : table.rows)
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  std::string text = fmt::format("\n{}\n", table.title);
  for (const auto &row : table.rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column)
      line += table.alignment[column] == 'r' ? fmt::format("  {:>{}}", row[column], widths[column])
                                             : fmt::format("  {:<{}}", row[column], widths[column]);
    line.erase(line.find_last_not_of(' ') + 1);
    text += line.empty() ? "" : line + "\n";
  }
  return text;
}

std::string summaryOf(const Explanation &explanation) {
  std::string text = titleOf(explanation) + "\n";
  auto add = [&](std::string_view label, const std::string &line) {
    text += line.empty() ? "" : fmt::format("  {:<11}{}\n", label, line);
  };
  add("compiled", parametersOf(explanation));
  for (const std::string &assumption : explanation.assumptions)
    add("assumed", assumption);
  add("limiter", verdictOf(explanation.pace()));
  add("predicted", predictionOf(explanation));
  for (const Advice &advice : explanation.advice)
    add(&advice == explanation.advice.data() ? "to change" : "then", describe(explanation, advice));
  return text;
}

std::string detailsOf(const Explanation &explanation, const Launch &launch) {
  return render(unitTable(explanation, launch)) + render(occupancyTable(explanation, launch)) +
         render(roleTable(launch)) + render(actorTable(launch)) +
         render(sharedMemoryTable(launch)) +
         (launch.tmem.empty() ? "" : render(tmemTable(launch))) + render(transferTable(launch)) +
         render(conversionTable(explanation, launch)) +
         render(bankConflictTable(explanation, launch));
}

} // namespace

std::string toText(const Explanation &explanation) {
  std::string text = summaryOf(explanation);
  for (size_t position = 0; position < explanation.launches.size(); ++position)
    text += fmt::format("\n== {}\n{}", headingOf(explanation, position),
                        detailsOf(explanation, explanation.launches[position]));
  Table decisions{"== Decisions", "lll", {{"", "", ""}}};
  for (const Decision &decision : explanation.decisions)
    decisions.rows.push_back(
        {describe(explanation, decision.place), decision.topic, decision.text});
  return text + render(decisions);
}

} // namespace raddle::explain
