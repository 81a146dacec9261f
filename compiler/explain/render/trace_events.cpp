// Each CTA is a process, and each actor one of its threads. The actors of a CTA share their
// SM's clock, and the card's timer places the CTAs and gives the clock's rate.
#include "compiler/explain/render/trace_events.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/JSON.h"

#include <fmt/format.h>

namespace raddle::explain {
using trace::Log;
namespace {

/// Counters wrap, but no two moments are 2³¹ apart.
double since(uint32_t start, uint32_t moment) { return static_cast<int32_t>(moment - start); }

bool wasWritten(const Log &log) { return log.marks.front().site != 0; }

class TraceWriter {
public:
  TraceWriter(const TraceKey &key, std::span<const Log> logs, llvm::json::OStream &out)
      : key(key), logs(logs), out(out) {
    double cycles = 0, nanoseconds = 0;
    for (const Log &log : llvm::make_filter_range(logs, wasWritten)) {
      cycles += log.closed.clock - log.opened.clock;
      nanoseconds += log.closed.nanoseconds - log.opened.nanoseconds;
      if (!start || since(*start, log.opened.nanoseconds) < 0)
        start = log.opened.nanoseconds;
    }
    // The timer is coarse, and a short kernel may fall between two of its steps.
    gigahertz = cycles > 0 && nanoseconds > 0 ? cycles / nanoseconds : 1;
  }

  void writeEvents() {
    for (auto [launch, actors] : llvm::enumerate(key.actors)) {
      for (int64_t cta = 0; cta < trace::tracedCtas; ++cta) {
        writeCta(fmt::format("launch {}, CTA {}", launch + 1, cta), actors,
                 logs.first(actors.size()));
        logs = logs.subspan(actors.size());
      }
    }
  }

  double gigahertz;
  bool isCut = false;

private:
  void writeCta(const std::string &name, const std::vector<std::string> &actors,
                std::span<const Log> own) {
    auto written = llvm::make_filter_range(own, wasWritten);
    if (written.empty())
      return;
    origin = llvm::min_element(written, [](const Log &a, const Log &b) {
               return since(b.opened.clock, a.opened.clock) < 0;
             })->opened;
    ++process;
    writeName("process_name", 0, name);
    for (auto [position, actor] : llvm::enumerate(actors))
      if (wasWritten(own[position]))
        writeActor(position + 1, actor, own[position]);
  }

  void writeActor(size_t thread, const std::string &name, const Log &log) {
    writeName("thread_name", thread, name);
    size_t count =
        llvm::find_if(log.marks, [](Log::Mark mark) { return mark.site == 0; }) - log.marks.begin();
    bool isFull = count == log.marks.size();
    isCut |= isFull;
    for (size_t position = 0; position + isFull < count; ++position) {
      auto [number, clock] = log.marks[position];
      uint32_t cycles =
          (position + 1 < count ? log.marks[position + 1].clock : log.closed.clock) - clock;
      const TraceKey::Site &site = key.sites.at(number - 1);
      // Whole nanoseconds, so that no rounding makes neighbours overlap.
      double begin = nanosecondsAt(clock), end = nanosecondsAt(clock + cycles);
      out.object([&] {
        writeHead("X", llvm::json::fixUTF8(site.label), thread);
        out.attribute("cat", llvm::StringRef(keyOf(site.activity)));
        writeMicroseconds("ts", begin);
        writeMicroseconds("dur", end - begin);
        out.attributeObject("args", [&] {
          out.attribute("line", site.place.line);
          out.attribute("cycles", cycles);
        });
      });
    }
  }

  double nanosecondsAt(uint32_t clock) const {
    return since(*start, origin.nanoseconds) + std::round((clock - origin.clock) / gigahertz);
  }

  void writeMicroseconds(llvm::StringRef name, double nanoseconds) {
    out.attributeBegin(name);
    out.rawValue(fmt::format("{:.3f}", nanoseconds / 1000));
    out.attributeEnd();
  }

  void writeHead(llvm::StringRef phase, llvm::StringRef name, size_t thread) {
    out.attribute("ph", phase);
    out.attribute("name", name);
    out.attribute("pid", process);
    out.attribute("tid", thread);
  }

  void writeName(llvm::StringRef kind, size_t thread, const std::string &name) {
    out.object([&] {
      writeHead("M", kind, thread);
      out.attributeObject("args", [&] { out.attribute("name", llvm::json::fixUTF8(name)); });
    });
  }

  const TraceKey &key;
  std::span<const Log> logs;
  llvm::json::OStream &out;
  std::optional<uint32_t> start; ///< The timer when the first log was opened.
  Log::Moment origin{};          ///< Of the CTA being written.
  int64_t process = 0;
};

} // namespace

size_t TraceKey::logCount() const {
  size_t count = 0;
  for (const std::vector<std::string> &own : actors)
    count += own.size() * trace::tracedCtas;
  return count;
}

std::string toTraceEvents(const TraceKey &key, std::span<const Log> logs, std::string_view device) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream out(stream);
  TraceWriter writer(key, logs, out);
  out.object([&] {
    out.attribute("displayTimeUnit", "ns");
    out.attributeArray("traceEvents", [&] { writer.writeEvents(); });
    out.attributeObject("otherData", [&] {
      out.attribute("device", llvm::json::fixUTF8(device));
      out.attribute("clock_hz", writer.gigahertz * 1e9);
      out.attribute("truncated", writer.isCut);
    });
  });
  return text + "\n";
}

} // namespace raddle::explain
