// An explanation as one page. It has no script, and every word passes through `escaped`.
#include "compiler/explain/render/figures.h"
#include "compiler/explain/render/markup.h"
#include "compiler/explain/render/style.h"
#include "compiler/explain/render/wording.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/format.h>

namespace raddle::explain {
namespace {

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>\n", tag, escaped(text));
}

std::string note(std::string_view text) {
  return fmt::format("<p class=\"note\">{}</p>\n", escaped(text));
}

std::string sideBySide(const std::string &left, const std::string &right) {
  return fmt::format("<div class=\"pair\"><div>{}</div><div>{}</div></div>\n", left, right);
}

/// With `pace`, the first rows are the units, and their second cells get meters.
std::string rowsOf(const Table &table, const Pace *pace = nullptr) {
  if (table.rows.size() == 1)
    return note("None.");
  std::string html = "<table>";
  for (auto [position, row] : llvm::enumerate(table.rows)) {
    if (llvm::join(row, "").empty())
      continue;
    std::optional<Unit> unit;
    if (pace && position > 0 && position <= units.size())
      unit = units[position - 1];
    html += unit && unit == pace->limiter() ? "<tr class=\"limiter\">" : "<tr>";
    for (auto [column, cell] : llvm::enumerate(row)) {
      std::string content = escaped(cell);
      if (unit && column == 1)
        content = fmt::format(R"(<span class="meter"><i style="width:{:.0f}%"></i></span>)"
                              "<span>{}</span>",
                              100 * pace->busy[*unit], content);
      html += fmt::format("<{0}{1}>{2}</{0}>", position == 0 ? "th" : "td",
                          table.alignment[column] == 'r' ? " class=\"r\"" : "", content);
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

std::string render(const Table &table, const Pace *pace = nullptr) {
  return element("h3", table.title) + rowsOf(table, pace);
}

std::string summaryOf(const Explanation &explanation) {
  std::string entries;
  auto add = [&](std::string_view term, std::string_view text) {
    entries += element("dt", term) + element("dd", text);
  };
  add("Limiter", verdictOf(explanation.pace()));
  add("Predicted", predictionOf(explanation));
  for (const std::string &assumption : explanation.assumptions)
    add("Assumed", assumption);
  for (auto [position, advice] : llvm::enumerate(explanation.advice))
    add(position == 0 ? "To change" : "Then", describe(explanation, advice));
  return element("h1", titleOf(explanation)) + note(parametersOf(explanation)) + "<dl>" + entries +
         "</dl>\n";
}

std::string timelinesOf(const Explanation &explanation, const Launch &launch) {
  std::string html;
  if (!launch.steadyState.bars.empty())
    html += element("h3", "A few iterations of the loop at " +
                              describe(explanation, launch.loops.front().place)) +
            timelineFigure(launch, launch.steadyState);
  if (!launch.opening.bars.empty())
    html +=
        element("h3", "The first work items of the busiest CTA") +
        timelineFigure(launch, launch.opening) + timelineLegend(launch) +
        note("As the model simulates it. The upper lanes are warps. The lower ones are the SM's "
             "units, in the colour of the warps that they serve.");
  return html;
}

std::string memoriesOf(const Launch &launch) {
  std::string html = element("h3", "Shared memory");
  if (!launch.sharedMemory.empty())
    html += memoryFigure(launch.sharedMemory, launch.sharedCapacity, "bytes");
  html += rowsOf(sharedMemoryTable(launch));
  if (!launch.tmem.empty())
    html += element("h3", "TMEM") + memoryFigure(launch.tmem, launch.sm.tmemColumns, "columns") +
            rowsOf(tmemTable(launch));
  return html;
}

std::string detailsOf(const Explanation &explanation, const Launch &launch) {
  return sideBySide(render(unitTable(explanation, launch), &launch),
                    element("h3", "Roofline") + rooflineFigure(launch)) +
         timelinesOf(explanation, launch) +
         sideBySide(render(occupancyTable(explanation, launch)),
                    render(roleTable(launch)) + render(actorTable(launch))) +
         memoriesOf(launch) +
         sideBySide(render(transferTable(launch)),
                    render(conversionTable(explanation, launch)) +
                        render(bankConflictTable(explanation, launch)));
}

/// The remarks on each line of source. Those with no line go on the first.
std::map<Place, std::string> remarksOf(const Explanation &explanation) {
  std::map<Place, std::string> remarks;
  auto add = [&](const Place &place, std::string_view topic, std::string_view text) {
    remarks[place.line > 0 ? place : Place{explanation.sources.front().path, 1}] +=
        fmt::format("<p><b>{}</b> {}</p>", escaped(topic), escaped(text));
  };
  for (const Decision &decision : explanation.decisions)
    add(decision.place, decision.topic, decision.text);
  for (const Launch &launch : explanation.launches)
    for (const BankConflict &conflict : launch.bankConflicts)
      add(conflict.place, "banks",
          fmt::format("{}-way conflicts in {}", conflict.ways, conflict.access));
  return remarks;
}

std::string sourcesOf(const Explanation &explanation) {
  std::map<Place, std::string> remarks = remarksOf(explanation);
  std::string html;
  for (const SourceFile &source : explanation.sources) {
    html += element("h3", source.path) + "<table class=\"source\">\n";
    Place place{source.path, 0};
    for (llvm::StringRef line : llvm::split(llvm::StringRef(source.text).rtrim('\n'), '\n')) {
      ++place.line;
      auto said = remarks.extract(place);
      html += fmt::format("<tr{}><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                          said ? " class=\"marked\"" : "", place.line, escaped(line),
                          said ? said.mapped() : "");
    }
    html += "</table>\n";
  }
  // The tile dialect's text may name places in files that are not at hand.
  for (const auto &[place, said] : remarks)
    html += element("h3", describe(explanation, place)) + said;
  return html;
}

} // namespace

std::string toHtml(const Explanation &explanation) {
  std::string body = summaryOf(explanation);
  for (auto [position, launch] : llvm::enumerate(explanation.launches))
    body += element("h2", headingOf(explanation, position)) + detailsOf(explanation, launch);
  body += element("h2", "The source, and the decisions made for it") + sourcesOf(explanation);
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<style>{}</style>
</head>
<body>
{}</body>
</html>
)",
                     element("title", explanation.kernel + ", explained"), styleSheet, body);
}

} // namespace raddle::explain
