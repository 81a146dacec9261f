// Marks each change of activity, after scheduling, so that the schedule is the one that runs
// untraced. Whatever lies between the waits, MMAs and copies counts as arithmetic. The logs are one
// more scratch tensor.
//
//     role {                      role { %log = trace.open %logs
//       wait k                      mark "wait for k"; wait k
//       mma; mma            →       mark "MMA"; mma; mma
//       await                       mark "wait for an MMA"; await
//       exp; cast                   mark "arithmetic"; exp; cast
//     }                             trace.close %log }
#include "compiler/explain/collect/survey.h"

#include "compiler/explain/collect/survey_parts.h"
#include "compiler/passes/context.h"
#include "dialects/trace/ops.h"

using namespace mlir;

namespace raddle::explain {
using namespace sched;
namespace {

Value addStorage(tile::KernelOp kernel, size_t logCount) {
  // Scratch tensors lie in the order of the arguments.
  ImplicitLocOpBuilder builder(kernel.getLoc(), *kernel.getOps<RoleOp>().begin());
  auto words = static_cast<int64_t>(logCount * sizeof(trace::Log) / sizeof(uint32_t));
  // No name in the language has a space.
  Value storage =
      kernel.addArgument("trace logs", tile::ViewType::get({words}, builder.getI32Type()),
                         tile::Access::Scratch, kernel.getLoc());
  tile::ShapeOp::create(builder, storage, Value(arith::ConstantIntOp::create(builder, words, 64)),
                        builder.getStrArrayAttr({"words"}));
  return storage;
}

class Marker {
public:
  Marker(TraceKey &key, const Target &target, Value log) : key(key), target(target), log(log) {}

  void markChanges(Block &block) {
    std::optional<std::string> current; // Unknown where control flow joins.
    for (Operation &op : block) {
      for (mlir::Region &region : op.getRegions()) {
        current.reset();
        for (Block &inner : region)
          markChanges(inner);
      }
      std::optional<Activity> activity = activityOf(&op, target);
      // Pure arithmetic moves freely across a mark, so its kinds can't be told apart.
      if (activity == Activity::SpecialFunctions)
        activity = Activity::Arithmetic;
      if (!activity || current == describe(&op, *activity))
        continue;
      current = describe(&op, *activity);
      key.sites.push_back({*current, *activity, placeOf(op.getLoc())});
      OpBuilder builder(&op);
      trace::MarkOp::create(builder, op.getLoc(), log, key.sites.size());
    }
  }

private:
  TraceKey &key;
  const Target &target;
  Value log;
};

} // namespace

TraceKey addProbes(const Schedule &schedule) {
  TraceKey key;
  auto kernels = ModuleOp(schedule.module).getOps<tile::KernelOp>();
  for (tile::KernelOp kernel : kernels) {
    std::vector<std::string> &names = key.actors.emplace_back();
    for (const Actor &actor : actorsOf(kernel))
      names.push_back(actor.name);
  }
  size_t firstLog = 0;
  for (tile::KernelOp kernel : kernels) {
    const Target &target = contextOf(kernel)->target;
    kernel.getContext()->loadDialect<trace::TraceDialect>();
    Value storage = addStorage(kernel, key.logCount());
    std::vector<Actor> actors = actorsOf(kernel);
    // The logs are in the workspace, which the launch before may be using.
    kernel.walk([](sched::WarpRangeOp range) { range.setEarly(false); });
    for (auto [position, actor] : llvm::enumerate(actors)) {
      if (actor.replica > 0 || actor.rank > 0)
        continue;
      Block &body = actor.scope->getRegion(0).front();
      auto builder = ImplicitLocOpBuilder::atBlockBegin(actor.scope->getLoc(), &body);
      Value log = trace::OpenOp::create(builder, builder.getType<trace::LogType>(), storage,
                                        firstLog + position, actors.size());
      Marker(key, target, log).markChanges(body);
      builder.setInsertionPointToEnd(&body);
      trace::CloseOp::create(builder, log);
    }
    firstLog += actors.size() * trace::tracedCtas;
  }
  return key;
}

} // namespace raddle::explain
