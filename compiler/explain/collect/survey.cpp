#include "compiler/explain/collect/survey.h"

#include "compiler/analysis/queries.h"
#include "compiler/explain/collect/survey_parts.h"
#include "compiler/passes/context.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace raddle::explain {
using namespace sched;
namespace {

/// The first step of each entry point, in order. Rounds repeat some.
SmallVector<const runtime::LaunchStep *> entriesOf(const runtime::Variant &variant) {
  SmallVector<const runtime::LaunchStep *> entries;
  llvm::StringSet<> seen;
  for (const runtime::Step &step : variant.steps)
    if (const auto *launch = std::get_if<runtime::LaunchStep>(&step);
        launch && seen.insert(launch->entry).second)
      entries.push_back(launch);
  return entries;
}

/// Replaces the model's figures by those of the code, as far as that has been generated.
void takeFromCode(const BackendResult &result, size_t position, Launch &launch) {
  if (result.variant.steps.empty())
    return;
  const runtime::LaunchStep &step = *entriesOf(result.variant)[position];
  launch.footprint.sharedBytes = step.sharedBytes;
  auto entry = result.report.entries.find(step.entry);
  launch.isAssembled = entry != result.report.entries.end();
  if (!launch.isAssembled)
    return;
  launch.footprint.registers = entry->second.registers;
  launch.footprint.barriers = entry->second.barriers;
  launch.spilledBytes = entry->second.spilledBytes;
}

void takeFromEstimate(const Estimate &estimate, Launch &launch) {
  launch.seconds = estimate.cycles / estimate.clock;
  launch.busy = estimate.busy;
  launch.clock = estimate.clock;
  launch.flops = estimate.demand.flops;
  launch.instructions = estimate.demand.cycles[Unit::Alu] * warpgroupSize;
  launch.memoryBytes = estimate.demand.memoryBytes;
  launch.occupancy = estimate.occupancy;
  launch.ctas = estimate.ctas;
  launch.units = estimate.units;
  launch.resident = estimate.resident;
  launch.idleShare = estimate.idleShare;
}

Decision decisionOf(const Remark &remark, Location location) {
  Decision decision{placeOf(location), remark.id.str(), remark.topic().str(), remark.text.str()};
  for (NamedAttribute field : remark.fields) {
    auto &value = decision.fields[field.getName().str()];
    if (auto number = dyn_cast<IntegerAttr>(field.getValue()))
      value = number.getInt();
    else
      value = cast<StringAttr>(field.getValue()).str();
  }
  return decision;
}

template <typename Item>
void addOnce(std::vector<Item> &items, Item item) {
  if (!llvm::is_contained(items, item))
    items.push_back(std::move(item));
}

void addAssumptions(tile::KernelOp kernel, const Guesses &guesses, std::vector<std::string> &all) {
  for (unsigned tensor : guesses.tensors)
    addOnce<std::string>(all, llvm::formatv("'{0}', which steers the work, holds {1}, {2}, {3} "
                                            "and so on",
                                            kernel.getArgumentName(tensor), guessedInteger,
                                            2 * guessedInteger, 3 * guessedInteger));
  for (Operation *control : guesses.control) {
    std::string line = "at line " + std::to_string(placeOf(control->getLoc()).line);
    addOnce(all, isa<AnyLoop>(control)
                     ? "the loop " + line + " runs " + std::to_string(guessedTrips) + " times"
                 : isa<GridOp>(control) ? "the work " + line + " fills the card once"
                                        : "the code under the condition " + line + " runs");
  }
}

} // namespace

Place placeOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place ? Place{place.getFilename().str(), place.getLine()} : Place{};
}

void survey(const Schedule &schedule, const Workload &workload, Explanation &explanation) {
  for (auto [position, kernel] :
       llvm::enumerate(llvm::to_vector(ModuleOp(schedule.module).getOps<tile::KernelOp>()))) {
    PassContext context = *contextOf(kernel);
    const Target &target = context.target;
    GridOp grid = gridOf(kernel);
    Launch &launch = explanation.launches.emplace_back();
    launch.place = placeOf(grid.getLoc());
    launch.rounds = roundsOf(kernel).count;
    launch.clusterSize = static_cast<int64_t>(grid.getClusterSize());
    launch.isPersistent = grid.getPersistent();
    launch.footprint = likelyFootprint(kernel, target);
    takeFromCode(schedule.result, position, launch);
    launch.roles = rolesOf(kernel, launch.footprint.registers);
    launch.sharedMemory = sharedMemoryOf(kernel, launch.footprint.sharedBytes);
    launch.tmem = tmemOf(kernel);
    launch.sharedCapacity = target.sharedBytes;
    launch.sm = target.sm;

    Estimate predicted = estimate(kernel, target, context.tensors, launch.footprint, workload);
    // Of the kernels that repacking makes of a block, a launch runs only some.
    if (predicted.ctas == 0 && contains<ReserveOp>(kernel) &&
        (explanation.launches.size() > 1 || kernel->getNextNode())) {
      explanation.launches.pop_back();
      continue;
    }
    takeFromEstimate(predicted, launch);
    addProfile(kernel, predicted, launch);
    if (launch.rounds > 1)
      addOnce<std::string>(explanation.assumptions, "each round takes as long as the first");
    addAssumptions(kernel, predicted.guesses, explanation.assumptions);
  }
  for (Diagnostic &diagnostic : schedule.remarks)
    if (std::optional<Remark> remark = Remark::of(diagnostic))
      addOnce(explanation.decisions, decisionOf(*remark, diagnostic.getLocation()));
  std::ranges::stable_sort(explanation.decisions, {}, &Decision::place);
  explanation.assemblerNotes = schedule.result.report.notes;
}

} // namespace raddle::explain
