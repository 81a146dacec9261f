#include "compiler/explain/render/figures.h"

#include "compiler/explain/render/markup.h"
#include "compiler/explain/render/wording.h"

#include "llvm/ADT/STLExtras.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace raddle::explain {
namespace {

constexpr double pageWidth = 1100, characterWidth = 6.4;
constexpr size_t hues = 6; ///< The colours that style.h has for actors and buffers.

class Svg {
public:
  void box(double x, double y, double width, double height, std::string_view style,
           std::string_view tip = "") {
    body += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" class="{}")",
                        x, y, width, height, style);
    body += tip.empty() ? "/>" : fmt::format("><title>{}</title></rect>", escaped(tip));
  }
  void line(double x1, double y1, double x2, double y2, std::string_view style) {
    body += fmt::format(R"(<path d="M{:.1f} {:.1f}L{:.1f} {:.1f}" class="{}"/>)", x1, y1, x2, y2,
                        style);
  }
  void dot(double x, double y) {
    body += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="5" class="point"/>)", x, y);
  }
  void text(double x, double y, std::string_view words, std::string_view style) {
    body += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" class="{}">{}</text>)", x, y, style,
                        escaped(words));
  }
  /// Centres the words on a box, if they fit.
  void caption(double x, double y, double width, std::string_view words) {
    if (words.size() * characterWidth + 6 < width)
      text(x + width / 2, y, words, "middle inside");
  }

  std::string finish(double width, double height, std::string_view name) const {
    return fmt::format(R"(<svg viewBox="0 0 {:.0f} {:.0f}" role="img" aria-label="{}">{}</svg>)",
                       width, height, name, body) +
           "\n";
  }

private:
  std::string body;
};

/// 1, 2 or 5 times a power of ten, which divides `length` into about `count` parts.
double roundStep(double length, double count) {
  double power = std::pow(10, std::floor(std::log10(length / count))),
         rest = length / count / power;
  return power * (rest < 1.5 ? 1 : rest < 3.5 ? 2 : 5);
}

using Bar = Timeline::Bar;

class TimelinePainter {
public:
  TimelinePainter(const Launch &launch, const Timeline &timeline)
      : launch(launch), timeline(timeline),
        scale((pageWidth - labelWidth - margin) / (timeline.end - timeline.begin)) {}

  std::string paint() {
    for (size_t actor = 0; actor < launch.actors.size(); ++actor) {
      svg.box(labelWidth - 12, top + 5, 6, laneHeight - 10, hueOf(actor));
      lane(launch.actors[actor].name,
           [&](const Bar &bar) { return !bar.unit && bar.actor == actor; });
    }
    top += 10;
    for (Unit unit : units)
      if (launch.busy[unit] > 0)
        lane(nameOf(unit), [&](const Bar &bar) { return bar.unit == unit; });
    double length = timeline.end - timeline.begin, step = std::max(roundStep(length, 8), 1.0);
    for (int tick = 0; tick * step <= length; ++tick) {
      double x = labelWidth + tick * step * scale;
      svg.line(x, top, x, top + 4, "axis");
      svg.text(x, top + 14, fmt::format("{:.0f}", tick * step), "middle faint");
    }
    svg.text(labelWidth - 18, top + 14, "cycles", "end faint");
    return svg.finish(pageWidth, top + 26, "timeline");
  }

private:
  static constexpr double labelWidth = 130, margin = 24, laneHeight = 22, gap = 4;
  static constexpr size_t longestName = 17;

  /// The consumers, which come last, get the first hues.
  std::string hueOf(size_t actor) const {
    return fmt::format("hue{}", (launch.actors.size() - 1 - actor) % hues);
  }

  void lane(std::string_view name, llvm::function_ref<bool(const Bar &)> belongs) {
    svg.text(labelWidth - 18, top + laneHeight / 2,
             name.size() > longestName ? std::string(name.substr(0, longestName - 1)) + "…"
                                       : std::string(name),
             "end");
    svg.box(labelWidth, top, pageWidth - labelWidth - margin, laneHeight, "lane");
    // Neighbours of one kind merge, and what is narrower than a pixel joins its neighbour.
    std::optional<Bar> open;
    for (const Bar &bar : timeline.bars) {
      if (!belongs(bar))
        continue;
      bool touches = open && (bar.begin - open->end) * scale < 0.5;
      bool isSame = touches && bar.actor == open->actor && (bar.unit || bar.label == open->label);
      if (isSame || (touches && (bar.end - open->end) * scale < 0.5))
        open->end = bar.end;
      else
        draw(std::exchange(open, bar));
    }
    draw(open);
    top += laneHeight + gap;
  }

  void draw(const std::optional<Bar> &bar) {
    if (!bar)
      return;
    double x = labelWidth + (bar->begin - timeline.begin) * scale;
    double width = std::max((bar->end - bar->begin) * scale, 0.6);
    const std::string &actor = launch.actors[bar->actor].name;
    svg.box(x, top, width, laneHeight,
            bar->unit ? hueOf(bar->actor) : std::string(keyOf(bar->activity)),
            fmt::format("{}: {}, from line {}, {:.0f} cycles", actor, bar->label, bar->line,
                        bar->end - bar->begin));
    svg.caption(x, top + laneHeight / 2, width, bar->unit ? actor : bar->label);
  }

  const Launch &launch;
  const Timeline &timeline;
  double scale;
  double top = 2;
  Svg svg;
};

/// Maps a range of positive values to pixels.
struct LogAxis {
  double least, most, from, to;

  double operator()(double value) const {
    return from + std::log(value / least) / std::log(most / least) * (to - from);
  }
  std::vector<double> ticks() const {
    constexpr double widestWithThirds = 1000;
    std::vector<double> values;
    for (auto power = static_cast<int>(std::floor(std::log10(least))); power <= std::log10(most);
         ++power)
      for (int digit : {1, 3})
        if (double value = digit * std::pow(10, power);
            least <= value && value <= most && (digit == 1 || most / least < widestWithThirds))
          values.push_back(value);
    return values;
  }
};

} // namespace

std::string timelineFigure(const Launch &launch, const Timeline &timeline) {
  return TimelinePainter(launch, timeline).paint();
}

std::string timelineLegend(const Launch &launch) {
  std::set<Activity> seen;
  for (const ActorTime &actor : launch.actors)
    for (auto [activity, share] : actor.shares)
      seen.insert(activity);
  std::string legend;
  for (Activity activity : seen)
    legend +=
        fmt::format(R"(<span><i class="{}"></i>{}</span>)", keyOf(activity), nameOf(activity));
  return "<p class=\"legend\">" + legend + "</p>\n";
}

std::string rooflineFigure(const Launch &launch) {
  constexpr double width = 530, height = 290, left = 78, right = 510, top = 16, bottom = 246;
  // A kernel without MMAs is counted in the instructions of its threads.
  Unit computing = launch.flops > 0 ? Unit::Tensor : Unit::Alu;
  double work = launch.flops > 0 ? launch.flops : launch.instructions;
  std::string unit = launch.flops > 0 ? "FLOP" : "op", perSecond = unit + "/s";
  if (work == 0 || launch.memoryBytes == 0)
    return "<p>This launch computes nothing, or moves nothing.</p>\n";
  double rate = work / launch.seconds, intensity = work / launch.memoryBytes;
  double peak = rate / launch.busy[computing];
  double bandwidth = launch.memoryBytes / launch.seconds / launch.busy[Unit::Hbm];
  double ridge = peak / bandwidth;
  double start = std::min(intensity, ridge) / 6;
  LogAxis x{start, std::max(intensity, ridge) * 8, left, right};
  LogAxis y{std::min(rate / 3, bandwidth * start), peak * 1.8, bottom, top};

  Svg svg;
  for (double tick : x.ticks()) {
    svg.line(x(tick), top, x(tick), bottom, "grid");
    svg.text(x(tick), bottom + 13, fmt::format("{:g}", tick), "middle faint");
  }
  for (double tick : y.ticks()) {
    svg.line(left, y(tick), right, y(tick), "grid");
    svg.text(left - 6, y(tick), scaled(tick, perSecond), "end faint");
  }
  svg.text((left + right) / 2, height - 10, unit + " for each byte of the card's memory",
           "middle faint");
  svg.line(left, y(bandwidth * start), x(ridge), y(peak), "roof");
  svg.line(x(ridge), y(peak), right, y(peak), "roof");
  svg.text(right - 4, y(peak) - 11,
           fmt::format("{}: {}", nameOf(computing), scaled(peak, perSecond)), "end");
  double halfway = std::sqrt(start * ridge);
  svg.text(x(halfway) - 4, y(bandwidth * halfway) - 12, "hbm: " + scaled(bandwidth, "B/s"), "end");
  // The words go below the point and to its right, where no roof is.
  auto label = [&](int row, const std::string &words) {
    svg.text(std::min(x(intensity) + 4, right - words.size() * characterWidth * 1.15),
             y(rate) + 16 * row, words, "strong");
  };
  label(1, scaled(rate, perSecond));
  if (Unit busiest = launch.busy.busiest(); busiest != computing && busiest != Unit::Hbm) {
    double ceiling = rate / launch.busy[busiest];
    svg.line(x(std::max(start, ceiling / bandwidth)), y(ceiling), right, y(ceiling), "ceiling");
    label(2, fmt::format("{} allows {}", nameOf(busiest), scaled(ceiling, perSecond)));
  }
  svg.dot(x(intensity), y(rate));
  return svg.finish(width, height, "roofline");
}

std::string memoryFigure(const std::vector<Region> &regions, int64_t capacity,
                         std::string_view unit) {
  constexpr double rowHeight = 34, gap = 3;
  double scale = pageWidth / capacity;
  Svg svg;
  std::vector<int64_t> rowEnds;
  auto addRow = [&] {
    svg.box(0, rowEnds.size() * (rowHeight + gap), pageWidth, rowHeight, "lane", "free");
    rowEnds.push_back(0);
  };
  addRow();
  for (auto [position, region] : llvm::enumerate(regions)) {
    size_t row =
        llvm::find_if(rowEnds, [&](int64_t end) { return end <= region.offset; }) - rowEnds.begin();
    if (row == rowEnds.size())
      addRow();
    rowEnds[row] = region.offset + region.size;
    double y = row * (rowHeight + gap), width = region.size * scale / region.stages;
    for (int64_t stage = 0; stage < region.stages; ++stage) {
      double x = region.offset * scale + stage * width;
      svg.box(x, y, std::max(width - 1.5, 1.5), rowHeight, fmt::format("hue{}", position % hues),
              fmt::format("{}: {} {}. {}", region.name, region.size, unit, region.contents));
      svg.caption(x, y + rowHeight / 2, width, region.name);
    }
  }
  double bottom = rowEnds.size() * (rowHeight + gap);
  svg.text(0, bottom + 8, "0", "faint");
  svg.text(pageWidth, bottom + 8, fmt::format("{} {}", capacity, unit), "end faint");
  return svg.finish(pageWidth, bottom + 18, "memory map");
}

} // namespace raddle::explain
