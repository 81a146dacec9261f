// Searches a kernel's parameters and schedules for the fastest on one device.

#include "compiler/search/search.h"
#include "compiler/search/workbench.h"
#include "runtime/arguments.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/ThreadPool.h"

namespace raddle::jit {
namespace {

using runtime::Error;

constexpr size_t maxCandidates = 4096;
// All candidates get a quick timing, and the best few a careful one.
constexpr int quickSamples = 3;
constexpr int carefulSamples = 15;
constexpr size_t finalists = 4;
/// A candidate is dropped if its predicted time is more than this many times the best one's. The
/// model's errors are much smaller.
constexpr double pruningMargin = 2;

/// The knobs whose best value depends on the sizes, which the compiler doesn't know.
const std::map<std::string, std::vector<std::string>> tunedKnobs = {
    {"cluster", {"1", "2"}}, {"pingpong", {"false", "true"}}};

/// The default comes first.
std::vector<Configuration> listCandidates(Compilation &base) {
  std::vector<Configuration> list(1);
  auto multiply = [&](Settings Configuration::*group, const std::string &name,
                      const std::vector<std::string> &values, bool keepUnset) {
    if (list.size() * (values.size() + keepUnset) > maxCandidates)
      throw Error(RADDLE_INVALID_ARGUMENT,
                  llvm::formatv("{0}: tuning would try more than {1} candidates; pin some "
                                "parameters, or shorten their lists",
                                base.signature().name, maxCandidates));
    std::vector<Configuration> product = keepUnset ? list : std::vector<Configuration>{};
    for (const Configuration &partial : list)
      for (const std::string &value : values)
        (product.emplace_back(partial).*group)[name] = value;
    list = std::move(product);
  };
  for (const frontend::Parameter &parameter : base.parameters())
    if (!parameter.candidates.empty() &&
        !base.recipe().configuration.parameters.contains(parameter.name))
      multiply(&Configuration::parameters, parameter.name, parameter.candidates, false);
  // Leaving a knob to the compiler works even where every pin is refused.
  for (const auto &[knob, values] : tunedKnobs)
    if (!base.pins(knob))
      multiply(&Configuration::schedule, knob, values, true);
  if (list.front() != Configuration{})
    list.emplace(list.begin());
  return list;
}

std::string firstLine(llvm::StringRef message) {
  llvm::StringRef line = message.split('\n').first;
  return (line.contains("error: ") ? line.split("error: ").second : line).str();
}

struct Candidate {
  Configuration configuration;       ///< Beyond the caller's own; empty for the default.
  std::unique_ptr<JitKernel> kernel; ///< Null once rejected.
  std::string rejection;
  std::string schedule;         ///< Its code in the sched dialect.
  std::optional<double> cycles; ///< As the model predicts.
  double seconds = 0;           ///< As measured.

  void reject(std::string why) {
    rejection = std::move(why);
    kernel.reset();
  }

  std::string tableRow() const {
    std::string flags = describe(configuration);
    return rejection.empty()
               ? llvm::formatv("{0,10:f1} us  {1}\n", seconds * 1e6, flags).str()
               : llvm::formatv("{0,13}  {1}: {2}\n", "rejected", flags, rejection).str();
  }
};

class Search {
public:
  Search(JitKernel &kernel, VariantKey key, const raddle_tune_options &options)
      : kernel(kernel), key(std::move(key)), options(options) {
    for (Configuration &configuration : listCandidates(kernel.untuned()))
      candidates.push_back({std::move(configuration)});
  }

  /// Scheduling is cheap and prunes most candidates; only those left are assembled.
  void compile(const Workload &workload) {
    inParallel(0, 25, [&](Candidate &candidate) {
      candidate.kernel = reconfigure(kernel, candidate.configuration);
      BackendResult scheduled = candidate.kernel->untuned().schedule(key, workload);
      candidate.schedule = std::move(scheduled.text);
      candidate.cycles = scheduled.cycles;
    });
    llvm::StringSet<> seen;
    std::erase_if(candidates, [&](const Candidate &candidate) {
      // Different pins often give the same code or the same error. One of each is kept.
      std::string outcome =
          candidate.kernel ? candidate.schedule
                           : describe({candidate.configuration.parameters}) + candidate.rejection;
      return !seen.insert(outcome).second;
    });
    pruneByModel();
    inParallel(25, 50, [&](Candidate &candidate) {
      if (candidate.kernel)
        candidate.kernel->untuned().variant(key);
    });
  }

  /// The candidates, the fastest first and the rejected last.
  llvm::ArrayRef<Candidate> measure(Workbench &workbench) {
    // The first candidate that compiled gives the expected results. That is usually the default.
    auto first = llvm::find_if(candidates, [](const Candidate &each) { return !!each.kernel; });
    if (first == candidates.end()) {
      kernel.untuned().variant(key); // Throws the default's diagnostic in full.
      throw Error(RADDLE_COMPILE_ERROR, candidates.front().rejection);
    }
    Workbench::Results expected = workbench.run(*first->kernel);
    for (auto [index, candidate] : llvm::enumerate(candidates)) {
      if (candidate.kernel)
        measureOne(candidate, workbench, expected);
      report(50, 95, index + 1);
    }
    rank(candidates);
    std::span best = std::span(candidates).first(std::min(finalists, candidates.size()));
    for (Candidate &candidate : best)
      if (candidate.kernel)
        candidate.seconds = workbench.time(*candidate.kernel, carefulSamples);
    rank(best);
    report(95, 100, candidates.size());
    if (!candidates.front().kernel)
      throw Error(RADDLE_KERNEL_FAULT, kernel.signature.name +
                                           ": its results differ from run to run, so no candidate "
                                           "can be checked; look for a race with the simulator");
    return candidates;
  }

private:
  /// The default stays, so that a wrong prediction can't make tuning worse than none.
  void pruneByModel() {
    double best = INFINITY;
    for (const Candidate &candidate : candidates)
      best = std::min(best, candidate.cycles.value_or(INFINITY));
    for (Candidate &candidate : llvm::drop_begin(candidates))
      if (double cycles = candidate.cycles.value_or(0); cycles > pruningMargin * best)
        candidate.reject(
            llvm::formatv("predicted to take {0:f1} times as long as the best", cycles / best));
  }

  static void measureOne(Candidate &candidate, Workbench &workbench,
                         const Workbench::Results &expected) {
    try {
      if (workbench.agree(workbench.run(*candidate.kernel), expected))
        candidate.seconds = workbench.time(*candidate.kernel, quickSamples);
      else
        candidate.reject("its results differ from the first candidate's");
    } catch (const Error &error) {
      // After a fault on a GPU the context is lost, and every later candidate would fail too.
      if (error.status == RADDLE_DEVICE_ERROR)
        throw Error(error.status,
                    "with " + describe(candidate.configuration) + ": " + error.what());
      candidate.reject(firstLine(error.what()));
    }
  }

  static void rank(std::span<Candidate> some) {
    std::ranges::sort(some, {}, [](const Candidate &candidate) {
      return std::pair(!candidate.kernel, candidate.seconds);
    });
  }

  /// A job that fails rejects its candidate.
  void inParallel(int fromPercent, int toPercent, llvm::function_ref<void(Candidate &)> job) {
    llvm::DefaultThreadPool pool;
    std::vector<std::shared_future<void>> jobs;
    jobs.reserve(candidates.size());
    for (Candidate &candidate : candidates)
      jobs.push_back(pool.async([&job, &candidate] {
        try {
          job(candidate);
        } catch (const std::exception &error) {
          candidate.reject(firstLine(error.what()));
        }
      }));
    for (auto [index, future] : llvm::enumerate(jobs)) {
      future.wait();
      report(fromPercent, toPercent, index + 1);
    }
  }

  void report(int fromPercent, int toPercent, size_t done) const {
    if (options.progress)
      options.progress(options.progress_context,
                       fromPercent + (toPercent - fromPercent) * done / candidates.size(), 100);
  }

  JitKernel &kernel;
  VariantKey key;
  const raddle_tune_options &options;
  std::vector<Candidate> candidates;
};

} // namespace

Tuning tune(JitKernel &kernel, const std::shared_ptr<runtime::Device> &device,
            std::span<const raddle_value> values, const raddle_tune_options &options) {
  if (device->info.kind == RADDLE_DEVICE_INTERPRETER)
    throw Error(RADDLE_INVALID_ARGUMENT, "the interpreter has no schedule to tune; use a GPU");
  if (kernel.untuned().isInvariant())
    throw Error(RADDLE_INVALID_ARGUMENT,
                "an invariant kernel is not tuned, since its bits would then "
                "depend on the sizes; set its parameters yourself");
  runtime::Bindings bindings = bindAll(kernel.signature, values);
  checkMemory(kernel.signature, bindings, {});
  device->synchronize(options.stream);

  runtime::DeviceInfo info = kernel.targeted(device->info);
  Search search(kernel, keyFor(info.target, &bindings), options);
  Card card = cardOf(info);
  search.compile(workloadOf(bindings, card, options.max_sms));
  Workbench workbench(device, values, bindings, options.max_sms);
  llvm::ArrayRef<Candidate> ranked = search.measure(workbench);
  return {{SizeClass::of(info, bindings), ranked.front().configuration},
          llvm::join(llvm::map_to_vector(ranked, std::mem_fn(&Candidate::tableRow)), "")};
}

} // namespace raddle::jit
