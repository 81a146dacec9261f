// Holds generated kernels against the interpreter; see `usage`, and docs/compiler/testing.md.
#include "tests/generated/generate.h"
#include "tests/generated/shrink.h"
#include "tests/generated/worker.h"

#include <fmt/format.h>

#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

namespace raddle::test {
namespace {

constexpr const char *usage = R"(usage: generated_kernels [OPTION]... [FILE.tile]...
Generates kernels, or reads the files, and compares each with the interpreter.
  --gradients      generates kernels that have a derivative, and holds their gradients against
                   finite differences too
  --first SEED     the first seed (default: 0)
  --count N        how many kernels (default: 100)
  --seconds S      starts no kernel after this long (default: no limit)
  --on DEVICE      sim or gpu; for gradients also interp (default: sim)
  --target NAME    for the simulator; repeatable (default: sm_90a and sm_100a)
  --jobs N         how many processes (default: one for each core)
  --timeout S      the seconds after which a kernel counts as hung (default: 60)
  --shrink N       how many smaller kernels to try for each new kind of failure (default: 300)
  --failures DIR   where the kernels that fail are written (default: failures)
  --print          only prints the kernels
The exit status is 1 if any fails, or if budgets refuse a file or over 5% of the seeds. So it is if
finite differences are inconclusive for a file or for over 25% of the seeds.
)";

struct Options {
  int first = 0, seconds = 0, count = 100, jobs = 0, timeout = 60, attempts = 300;
  bool prints = false, hasGradients = false;
  raddle_device_kind device = RADDLE_DEVICE_SIMULATOR;
  std::vector<std::string> targets;
  std::filesystem::path failures = "failures";
  std::vector<std::filesystem::path> files;

  auto generator() const { return hasGradients ? generateDifferentiableKernel : generateKernel; }
};

int countFrom(const std::string &text) {
  if (!std::regex_match(text, std::regex("[0-9]{1,9}")))
    throw std::invalid_argument(fmt::format("'{}' is no count; see --help", text));
  return std::stoi(text);
}

Options parse(int argc, char **argv) {
  constexpr option known[] = {{"first", 1, nullptr, 'f'},
                              {"seconds", 1, nullptr, 'S'},
                              {"count", 1, nullptr, 'c'},
                              {"on", 1, nullptr, 'o'},
                              {"target", 1, nullptr, 't'},
                              {"jobs", 1, nullptr, 'j'},
                              {"timeout", 1, nullptr, 'T'},
                              {"shrink", 1, nullptr, 's'},
                              {"failures", 1, nullptr, 'F'},
                              {"print", 0, nullptr, 'p'},
                              {"help", 0, nullptr, 'h'},
                              {"gradients", 0, nullptr, 'g'},
                              {}};
  Options options;
  const std::map<int, int *> counts{{'f', &options.first},   {'S', &options.seconds},
                                    {'c', &options.count},   {'j', &options.jobs},
                                    {'T', &options.timeout}, {'s', &options.attempts}};
  const std::map<std::string, raddle_device_kind> devices{{"sim", RADDLE_DEVICE_SIMULATOR},
                                                          {"gpu", RADDLE_DEVICE_GPU},
                                                          {"interp", RADDLE_DEVICE_INTERPRETER}};
  for (int flag; (flag = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
    std::string value = optarg ? optarg : "";
    if (counts.contains(flag)) {
      *counts.at(flag) = countFrom(value);
    } else if (flag == 'o' && devices.contains(value)) {
      options.device = devices.at(value);
    } else if (flag == 'g') {
      options.hasGradients = true;
    } else if (flag == 't') {
      options.targets.push_back(value);
    } else if (flag == 'F') {
      options.failures = value;
    } else if (flag == 'p') {
      options.prints = true;
    } else {
      std::fputs(usage, flag == 'h' ? stdout : stderr);
      std::exit(flag == 'h' ? 0 : 2);
    }
  }
  options.files.assign(argv + optind, argv + argc);
  if (!options.files.empty())
    options.count = static_cast<int>(options.files.size());
  if (options.device == RADDLE_DEVICE_INTERPRETER && !options.hasGradients)
    throw std::invalid_argument("the interpreter would only meet itself; add --gradients");
  if (options.device != RADDLE_DEVICE_SIMULATOR)
    options.targets = {options.device == RADDLE_DEVICE_GPU ? "gpu" : "interp"};
  else if (options.targets.empty())
    options.targets = {"sm_90a", "sm_100a"};
  if (cpu_set_t cores; options.jobs == 0)
    options.jobs = sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
  return options;
}

/// What two failures with one cause have in common: the first line, less names and numbers.
std::string kindOf(const Outcome &outcome) {
  static const std::regex particulars("0x[0-9a-f]+|[0-9]+|'[a-z]+[0-9][^']*'");
  return verdictNames[static_cast<size_t>(outcome.verdict)] +
         std::regex_replace(outcome.message.substr(0, outcome.message.find('\n')), particulars, "");
}

std::string readFile(const std::filesystem::path &path) {
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf()))
    throw std::runtime_error(fmt::format("can't read {}", path.string()));
  return text.str();
}

/// One process's share of the kernels.
class Share {
public:
  explicit Share(const Options &options)
      : options(options), worker(std::bind_front(judge, options.device), options.timeout) {}

  Outcome check(int ordinal, const std::string &target) {
    if (!options.files.empty())
      return labelled(worker(readFile(options.files[ordinal]), target),
                      options.files[ordinal].string(), target);
    int seed = options.first + ordinal;
    Chooser chooser(seed);
    std::string text = options.generator()(chooser);
    Outcome outcome = worker(text, target);
    if (!outcome.isFailure())
      return labelled(outcome, fmt::format("seed {}", seed), target);

    std::string kind = kindOf(outcome);
    // Wrong results all look alike, and each attempt at a hang takes the whole timeout.
    if (shrunk.insert(kind).second || outcome.verdict == Verdict::Wrong)
      text = shrink(
          chooser.made(), options.generator(),
          [&](const std::string &smaller) {
            Outcome next = worker(smaller, target);
            bool isAlike = kindOf(next) == kind;
            outcome.message = isAlike ? next.message : outcome.message;
            return isAlike;
          },
          options.attempts / (outcome.verdict == Verdict::Hang ? 30 : 1));
    create_directories(options.failures);
    std::filesystem::path path = options.failures / fmt::format("{}_{}.tile", seed, target);
    if (!(std::ofstream(path) << text << std::flush))
      throw std::runtime_error(fmt::format("can't write {}", path.string()));
    return labelled(outcome, path.string(), target);
  }

private:
  static Outcome judge(raddle_device_kind kind, const std::string &text,
                       const std::string &target) {
    static const Device device(kind);
    return tryKernel(text, device,
                     kind == RADDLE_DEVICE_SIMULATOR ? target
                     : kind == RADDLE_DEVICE_GPU     ? device.target()
                                                     : "");
  }

  static Outcome labelled(Outcome outcome, std::string_view name, std::string_view target) {
    outcome.message =
        fmt::format("{} on {}: {}: {}", name, target,
                    verdictNames[static_cast<size_t>(outcome.verdict)], outcome.message);
    return outcome;
  }

  const Options &options;
  Worker worker;
  std::set<std::string> shrunk;
};

class Tally {
public:
  explicit Tally(bool hasGradients) : hasGradients(hasGradients) {}

  void add(const Outcome &outcome) {
    if (outcome.verdict != Verdict::Agrees)
      fmt::print("{}\n", outcome.message.substr(
                             0, outcome.isFailure() ? 2000 : outcome.message.find('\n')));
    std::fflush(stdout);
    ++runs;
    ++verdicts[static_cast<size_t>(outcome.verdict)];
    failures += outcome.isFailure();
    exact += outcome.verdict == Verdict::Agrees && outcome.measures.isExact;
    varied += outcome.measures.isVaried;
    conclusive += outcome.measures.isConclusive;
    total.pins += outcome.measures.pins;
    total.refusedPins += outcome.measures.refusedPins;
    for (size_t stage = 0; stage < stageNames.size(); ++stage)
      total.seconds[stage] += outcome.measures.seconds[stage];
  }

  void print() const {
    if (hasGradients)
      fmt::print("{} runs: finite differences are conclusive for {}\n ", runs, conclusive);
    else
      fmt::print("{} runs: {} agree exactly, {} have a result of more than two values\n ", runs,
                 exact, varied);
    for (size_t verdict = 0; verdict < verdicts.size(); ++verdict)
      fmt::print(" {} {}", verdictNames[verdict], verdicts[verdict]);
    if (total.pins > 0)
      fmt::print("\n  {} of {} pins refused and dropped", total.refusedPins, total.pins);
    fmt::print("\n  processor time of a run:");
    for (size_t stage = 0; stage < stageNames.size(); ++stage)
      fmt::print(" {} {:.0f} ms", stageNames[stage],
                 1000 * total.seconds[stage] / std::max(runs, 1));
    fmt::print("\n");
  }

  bool passes(bool areFiles) const {
    auto isRare = [&](int count, int percent) {
      return 100 * count <= (areFiles ? 0 : percent * runs);
    };
    return failures == 0 && isRare(verdicts[static_cast<size_t>(Verdict::Refused)], 5) &&
           (!hasGradients || isRare(runs - conclusive, 25));
  }

private:
  bool hasGradients;
  int runs = 0, exact = 0, varied = 0, conclusive = 0, failures = 0;
  std::array<int, verdictNames.size()> verdicts = {};
  Measures total;
};

bool run(const Options &options) {
  if (options.prints) {
    for (int seed = options.first; seed < options.first + options.count; ++seed) {
      Chooser chooser(seed);
      fmt::print("{}", options.generator()(chooser));
    }
    return true;
  }
  auto hasTime = [&, start = std::chrono::steady_clock::now()] {
    return options.seconds == 0 ||
           std::chrono::steady_clock::now() - start < std::chrono::seconds(options.seconds);
  };
  Tally tally(options.hasGradients);
  bool finished = inProcesses(
      options.jobs,
      [&](int rank, const Send &send) {
        Share share(options);
        for (int ordinal = rank; ordinal < options.count && hasTime(); ordinal += options.jobs)
          for (const std::string &target : options.targets)
            send(share.check(ordinal, target));
      },
      [&](const Outcome &outcome) { tally.add(outcome); });
  tally.print();
  return finished && tally.passes(!options.files.empty());
}

} // namespace
} // namespace raddle::test

int main(int argc, char **argv) {
  try {
    return raddle::test::run(raddle::test::parse(argc, argv)) ? 0 : 1;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
