#include "tests/generated/attempt.h"

#include <sys/resource.h>

#include <utility>

namespace raddle::test {
namespace {

double processorSeconds(int who) {
  rusage usage{};
  getrusage(who, &usage);
  return static_cast<double>(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
         static_cast<double>(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1e-6;
}

} // namespace

Attempt::Attempt(const std::string &text, const Device &device, const std::string &target)
    : text(text), device(device), launch(text),
      options{.targets = target, .lazy = true, .ignoreTuning = true, .ignoreCache = true},
      ownSeconds(processorSeconds(RUSAGE_SELF)), childSeconds(processorSeconds(RUSAGE_CHILDREN)) {}

Outcome Attempt::run() {
  Outcome outcome;
  try {
    outcome.message = compare();
    outcome.verdict = outcome.message.empty() ? Verdict::Agrees : Verdict::Wrong;
  } catch (const Error &error) {
    outcome = {blame(error), error.what()};
  }
  enter(stage);
  outcome.measures = measures;
  return outcome;
}

void Attempt::enter(Stage next) {
  double own = processorSeconds(RUSAGE_SELF), children = processorSeconds(RUSAGE_CHILDREN);
  measures.seconds[stage] += own - std::exchange(ownSeconds, own);
  measures.seconds[Assembling] += children - std::exchange(childSeconds, children);
  stage = next;
}

bool Attempt::exceedsBudget(std::string_view message) {
  return message.find("error: the tiles need") != message.npos ||
         message.find("error: the products need") != message.npos;
}

Verdict Attempt::blame(const Error &error) const {
  return stage == Interpreting         ? Verdict::Invalid
         : stage == Running            ? Verdict::Fault
         : exceedsBudget(error.what()) ? Verdict::Refused
                                       : Verdict::Rejected;
}

} // namespace raddle::test
