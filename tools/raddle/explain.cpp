// The command that says what limits a kernel.
#include "tools/raddle/commands.h"
#include "tools/raddle/files.h"
#include "tools/raddle/flags.h"
#include "tools/raddle/named_kernel.h"

#include "llvm/Support/JSON.h"

#include <fmt/format.h>

namespace raddle::cli {
namespace {

/// The arguments as the model takes them, with their elements in host memory.
Arguments onHost(const Problem &problem) {
  Arguments arguments;
  for (auto [info, value] : llvm::zip(problem.infos, problem.values)) {
    const auto *array = std::get_if<Array>(&value);
    arguments.push_back(
        array ? Tensor{const_cast<std::byte *>(array->bytes.data()), info.type, array->shape}
              : std::get<Value>(value));
  }
  return arguments;
}

std::optional<Device> presentCard() {
  try {
    return Device(RADDLE_DEVICE_GPU);
  } catch (const Error &) { // The target's typical card stands in.
    return std::nullopt;
  }
}

} // namespace

void explain() {
  if (flags::targets.size() > 1)
    throw UsageError("explain takes one target at a time");
  if (flags::html.getNumOccurrences() > 0 && flags::html.empty())
    throw UsageError("--html takes the file to write, or - for standard output");
  if (flags::json && flags::html == "-")
    throw UsageError("--json and --html - both want standard output; give --html a file");
  Kernel kernel = openKernel();
  Problem problem = Problem::outline(kernel);
  std::optional<Device> card = presentCard();
  Explanation explanation =
      kernel.explain(onHost(problem), {.device = card ? &*card : nullptr, .maxSms = maxSms()});

  OutputFiles files;
  if (!flags::html.empty()) {
    protectInputs(kernel, flags::html);
    files.add(flags::html, std::move(explanation.html));
  }
  if (flags::html != "-")
    files.add("-", std::move(flags::json ? explanation.json : explanation.text));
  files.commit();
}

std::string compareWithPrediction(const Kernel &kernel, const Device &device,
                                  const Problem &problem, double seconds) {
  ExplainOptions options{.device = &device, .maxSms = maxSms(), .skipAlternatives = true};
  llvm::json::Value parsed =
      llvm::cantFail(llvm::json::parse(kernel.explain(onHost(problem), options).json));
  const llvm::json::Object &all = *parsed.getAsObject();
  double predicted = *all.getNumber("predicted_seconds");
  std::pair<double, std::string> busiest;
  for (const auto &[unit, share] : *all.getObject("busy"))
    busiest = std::max(busiest, {*share.getAsNumber(), unit.str()});
  auto &[share, unit] = busiest;
  return fmt::format("limiter {}: {:.0f}% of the {} peak; predicted {:.0f}%, in {:.1f} us\n",
                     all.getString("limiter")->str(),
                     seconds > 0 ? 100 * share * predicted / seconds : 0, unit, 100 * share,
                     predicted * 1e6);
}

} // namespace raddle::cli
