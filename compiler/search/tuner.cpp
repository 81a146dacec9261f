#include "compiler/search/tuner.h"

#include "compiler/jit/compiler_thread.h"
#include "compiler/search/workbench.h"
#include "compiler/search/workload.h"
#include "runtime/arguments.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

namespace raddle::jit {
namespace {

using runtime::Error;

constexpr size_t mostListed = 4096, mostTimed = 128;
// All candidates get a quick timing, and the best few a careful one.
constexpr int quickSamples = 3;
constexpr int carefulSamples = 15;
constexpr size_t finalists = 4;
/// A candidate is dropped if its predicted time is more than this many times the best one's. The
/// model's errors are much smaller.
constexpr double pruningMargin = 2;

void checkLists(const Compilation &open) {
  size_t combinations = 1;
  for (const frontend::Parameter &parameter : open.parameters())
    if (!parameter.candidates.empty() &&
        !open.recipe().configuration.parameters.contains(parameter.name))
      combinations = llvm::SaturatingMultiply(combinations, parameter.candidates.size());
  if (combinations > mostListed)
    throw Error(RADDLE_INVALID_ARGUMENT,
                llvm::formatv("{0}: tuning would try more than {1} candidates; pin some "
                              "parameters, or shorten their lists",
                              open.signature().name, mostListed));
}

struct Contender {
  Configuration configuration;              ///< Beyond the caller's own; empty for the default.
  std::unique_ptr<Compilation> compilation; ///< Until it is built.
  std::unique_ptr<runtime::Kernel> kernel;  ///< From then on, unless it is rejected.
  std::string rejection;
  std::string schedule; ///< Its code in the sched dialect.
  double cycles = 0;    ///< As the model predicts.
  double seconds = 0;   ///< As measured.

  void reject(std::string why) {
    rejection = std::move(why);
    compilation.reset();
    kernel.reset();
  }

  std::string tableRow() const {
    std::string flags = describe(configuration);
    return rejection.empty()
               ? llvm::formatv("{0,10:f1} us  {1}\n", seconds * 1e6, flags).str()
               : llvm::formatv("{0,13}  {1}: {2}\n", "rejected", flags, rejection).str();
  }
};

class Tournament {
public:
  Tournament(Compilation &open, VariantKey key, const raddle_tune_options &options)
      : open(open), key(std::move(key)), options(options) {}

  /// Only the candidates that the model and their schedules leave are assembled.
  void compile(Compilation &untuned, const runtime::Bindings &launch, const Card &card) {
    candidates.emplace_back();
    for (auto &[found, cycles] :
         Search(open, key, card, Scope::Tuning).rank(launch, Search::Effort::Thorough))
      if (found.configuration != Configuration{})
        candidates.push_back({.configuration = std::move(found.configuration),
                              .rejection = std::move(found.rejection),
                              .cycles = cycles});
    pruneByModel();
    inParallel(10, 25, [&](Contender &candidate) {
      candidate.compilation =
          (&candidate == &candidates.front() ? untuned : open).trialWith(candidate.configuration);
      candidate.schedule = candidate.compilation->text(key, CodeLevel::Sched);
    });
    llvm::StringSet<> seen;
    std::erase_if(candidates, [&](const Contender &candidate) {
      // Different pins often give the same code or the same error. One of each is kept.
      std::string outcome = candidate.compilation ? candidate.schedule
                                                  : describe({candidate.configuration.parameters}) +
                                                        candidate.rejection;
      return !seen.insert(outcome).second;
    });
    inParallel(25, 50, [&](Contender &candidate) {
      candidate.kernel = runtime::loadKernel(
          {candidate.compilation->signature(), {candidate.compilation->variant(key)->variant}});
      candidate.compilation.reset();
    });
  }

  /// The candidates, the fastest first and the rejected last.
  llvm::ArrayRef<Contender> measure(Compilation &untuned, Workbench &workbench) {
    // The first candidate that compiled gives the expected results. That is usually the default.
    auto first = llvm::find_if(candidates, [](const Contender &each) { return !!each.kernel; });
    if (first == candidates.end()) {
      untuned.variant(key); // Throws the default's diagnostic in full.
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
    for (Contender &candidate : best)
      if (candidate.kernel)
        candidate.seconds = workbench.time(*candidate.kernel, carefulSamples);
    rank(best);
    report(95, 100, candidates.size());
    if (!candidates.front().kernel)
      throw Error(RADDLE_KERNEL_FAULT, open.signature().name +
                                           ": its results differ from run to run, so no candidate "
                                           "can be checked; look for a race with the simulator");
    return candidates;
  }

private:
  /// The default stays, so that a wrong prediction can't make tuning worse than none.
  void pruneByModel() {
    for (auto [place, candidate] : llvm::enumerate(llvm::drop_begin(candidates))) {
      double ratio = candidate.cycles / candidates[1].cycles;
      if (!candidate.rejection.empty())
        continue;
      if (std::isinf(candidate.cycles))
        candidate.reject("these sizes don't meet its requirements");
      else if (ratio > pruningMargin || place >= mostTimed)
        candidate.reject(
            llvm::formatv("predicted to take {0:f1} times as long as the best", ratio));
    }
  }

  static void measureOne(Contender &candidate, Workbench &workbench,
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
      candidate.reject(gistOf(error.what()));
    }
  }

  static void rank(std::span<Contender> some) {
    std::ranges::sort(some, {}, [](const Contender &candidate) {
      return std::pair(!candidate.kernel, candidate.seconds);
    });
  }

  /// A job that fails rejects its candidate.
  void inParallel(int fromPercent, int toPercent, llvm::function_ref<void(Contender &)> job) {
    // The caller hears of progress on its own thread, between batches.
    constexpr size_t batch = 64;
    for (size_t first = 0; first < candidates.size(); first += batch) {
      size_t count = std::min(batch, candidates.size() - first);
      forEachInParallel(count, [&](size_t position) {
        Contender &candidate = candidates[first + position];
        try {
          if (candidate.rejection.empty())
            job(candidate);
        } catch (const std::exception &error) {
          candidate.reject(gistOf(error.what()));
        }
      });
      report(fromPercent, toPercent, first + count);
    }
  }

  void report(int fromPercent, int toPercent, size_t done) const {
    if (options.progress)
      options.progress(options.progress_context,
                       fromPercent + (toPercent - fromPercent) * done / candidates.size(), 100);
  }

  Compilation &open;
  VariantKey key;
  const raddle_tune_options &options;
  std::vector<Contender> candidates;
};

} // namespace

Tuning tune(Compilation &open, Chooser &chooser, const std::shared_ptr<runtime::Device> &device,
            const runtime::DeviceInfo &info, std::span<const raddle_value> values,
            const raddle_tune_options &options) {
  if (open.isInvariant())
    throw Error(RADDLE_INVALID_ARGUMENT,
                "an invariant kernel is not tuned, since its bits would then "
                "depend on the sizes; set its parameters yourself");
  checkLists(open);
  runtime::Bindings bindings = bindAll(open.signature(), values);
  checkMemory(open.signature(), bindings, {});
  device->synchronize(options.stream);

  VariantKey key{info.target, classify(bindings)};
  Card card = cardOf(info);
  card.multiprocessors = workloadOf(bindings, card, options.max_sms).multiprocessors;
  Compilation &untuned = chooser.choose(key, &bindings);
  Tournament tournament(open, key, options);
  tournament.compile(untuned, bindings, card);
  Workbench workbench(device, values, bindings, options.max_sms);
  llvm::ArrayRef<Contender> ranked = tournament.measure(untuned, workbench);
  return {{SizeClass::of(info, bindings), ranked.front().configuration},
          llvm::join(llvm::map_to_vector(ranked, std::mem_fn(&Contender::tableRow)), "")};
}

} // namespace raddle::jit
