#include "compiler/driver/repeated_steps.h"

#include "compiler/analysis/host_expr.h"

namespace raddle {
namespace {

runtime::Step inRound(runtime::Step step, int64_t round) {
  if (auto *launch = std::get_if<runtime::LaunchStep>(&step)) {
    substituteRound(launch->ctas, round);
    for (runtime::Parameter &parameter : launch->parameters)
      if (auto *value = std::get_if<runtime::ValueParameter>(&parameter))
        substituteRound(value->value, round);
  }
  return step;
}

} // namespace

std::vector<runtime::Step> repeatSteps(llvm::ArrayRef<runtime::Step> steps,
                                       llvm::ArrayRef<sched::Rounds> rounds) {
  std::vector<runtime::Step> repeated;
  while (!steps.empty()) {
    sched::Rounds first = rounds.front();
    size_t length =
        rounds.take_while([&](sched::Rounds each) { return each.run == first.run; }).size();
    for (int64_t round : llvm::seq(first.count))
      for (const runtime::Step &step : steps.take_front(length))
        repeated.push_back(inRound(step, round));
    steps = steps.drop_front(length);
    rounds = rounds.drop_front(length);
  }
  return repeated;
}

} // namespace raddle
