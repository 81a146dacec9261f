#include "compiler/interpreter/interpreter.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/interpreter/memory.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <deque>
#include <unordered_map>

using namespace mlir;

namespace raddle::interpreter {
namespace {

/// Turns each op into a closure once, and then runs the closures.
class Interpreter {
public:
  enum class Mode : uint8_t { Run, CountFlops };

  Interpreter(tile::KernelOp kernel, const Launch &launch, Mode mode)
      : kernel(kernel), launch(launch), mode(mode) {
    for (auto [argument, given] : llvm::zip(kernel.getBody()->getArguments(), launch.arguments))
      bind(argument, given);
    for (tile::RoundOp round : kernel.getOps<tile::RoundOp>())
      if (SmallVector<tile::ParallelOp> run = round.getRun(); !run.empty())
        roundEndingWith[run.back()] = round;
  }

  LogicalResult run() {
    Actions actions = compile(*kernel.getBody());
    perform(actions);
    return failure(hasFailed);
  }

  double flops = 0;

private:
  using Action = std::function<void()>;
  using Actions = std::vector<Action>;
  using Slots = SmallVector<Elements *>;

  // The maps keep their entries in place, so that closures can point to them.
  Elements *slot(Value value) { return &values[value.getAsOpaquePointer()]; }
  View *view(Value value) { return &views[value.getAsOpaquePointer()]; }
  Slots slots(ValueRange range) {
    return llvm::map_to_vector(range, [&](Value value) { return slot(value); });
  }

  static int64_t integer(const Elements *scalar) { return scalar->integers.front(); }
  static SmallVector<int64_t> integers(const Slots &scalars) {
    return llvm::map_to_vector(scalars, integer);
  }

  static bool anyOutside(const Slots &scalars) {
    return llvm::any_of(scalars, [](const Elements *scalar) { return scalar->isOutside(); });
  }

  void bind(BlockArgument argument, const Argument &given) {
    Type type = argument.getType();
    if (const auto *tensor = std::get_if<runtime::Tensor>(&given)) {
      bool isWritable = !kernel.isReadOnly(argument.getArgNumber());
      *view(argument) = View(
          storages.emplace_back(*tensor, cast<tile::ViewType>(type).getElementType(), isWritable));
      return;
    }
    const auto *whole = std::get_if<int64_t>(&given);
    if (type.isFloat())
      slot(argument)->reals = {roundTo(type, whole ? *whole : std::get<double>(given))};
    else
      slot(argument)->integers = {*whole};
  }

  void perform(const Actions &actions) const {
    for (const Action &action : actions)
      if (!hasFailed)
        action();
  }

  Actions compile(Block &block) {
    Actions actions;
    // Each tile is freed after its last use, so that long unrolled code needs little memory.
    DenseMap<Operation *, Slots> dying;
    for (Operation &op : block) {
      if (Action action = compile(&op))
        actions.push_back(std::move(action));
      if (tile::RoundOp round = roundEndingWith.lookup(&op))
        actions.push_back(compileLaterRounds(round));
      for (Value result : op.getResults())
        if (mode == Mode::Run && tile::isTileType(result.getType()))
          dying[lastUse(result)].push_back(slot(result));
      if (!op.hasTrait<OpTrait::IsTerminator>())
        for (Elements *dead : dying.lookup(&op))
          actions.emplace_back([dead] { std::destroy_at(dead), std::construct_at(dead); });
    }
    return actions;
  }

  static Operation *lastUse(Value result) {
    Operation *last = result.getDefiningOp();
    for (Operation *user : result.getUsers())
      if (user = last->getBlock()->findAncestorOpInBlock(*user); last->isBeforeInBlock(user))
        last = user;
    return last;
  }

  Action compile(Operation *op) {
    if (mode == Mode::CountFlops && op->getNumRegions() == 0)
      if (std::optional<Action> action = compileForCounting(op))
        return *action;
    return llvm::TypeSwitch<Operation *, Action>(op)
        .Case<tile::ParallelOp, scf::ForOp, scf::IfOp, tile::SubviewOp, tile::LoadOp, tile::StoreOp,
              tile::GatherOp, tile::ScatterOp, tile::FetchOp, tile::ShapeOp, tile::PrintOp,
              tile::CustomGradientOp>([&](auto typed) { return compileOp(typed); })
        .Case<tile::RequireOp, tile::YieldOp, scf::YieldOp>([](auto) { return nullptr; })
        .Case([&](tile::DimOp dim) {
          slot(dim)->integers = {launch.dimensions[dim.getPosition()]};
          return nullptr;
        })
        .Case([&](tile::RoundOp round) {
          slot(round)->integers = {0};
          return nullptr;
        })
        .Case([&](tile::ExtentOp extent) {
          return [source = view(extent.getSource()), axis = extent.getAxis(),
                  result = slot(extent)] { result->integers = {source->extent(axis)}; };
        })
        .Default([&](Operation *) { return compileComputation(op); });
  }

  /// What stands in for a tile op or a memory access while counting; nothing for other ops.
  std::optional<Action> compileForCounting(Operation *op) {
    if (isa<tile::DotOp, tile::DotScaledOp>(op))
      return [this, count = 2.0 * cast<ShapedType>(op->getResultTypes()[0]).getNumElements() *
                            tile::shapeOf(op->getOperand(0).getType())[1]] { flops += count; };
    if ((tile::tensorAccessedBy(op) && hasEffect<MemoryEffects::Write>(op)) ||
        llvm::any_of(op->getResultTypes(), tile::isTileType))
      return Action();
    if (!isa<tile::LoadOp, tile::ExtractOp>(op))
      return std::nullopt;
    *slot(op->getResult(0)) = {{0}, {0}};
    return Action();
  }

  Action compileComputation(Operation *op) {
    Computation computation = computationOf(op);
    if (!computation) {
      op->emitOpError("has no meaning in a kernel");
      hasFailed = true;
      return nullptr;
    }
    return [computation = trackingOutside(op, computation), operands = slots(op->getOperands()),
            result = slot(op->getResult(0))] { computation(operands, *result); };
  }

  static void copy(const Slots &from, const Slots &to) {
    for (auto [source, target] : llvm::zip_equal(from, to))
      *target = *source;
  }

  Action compileOp(tile::CustomGradientOp op) {
    return [values = slots(op.getValues()), results = slots(op.getResults())] {
      copy(values, results);
    };
  }

  /// The first round runs with the rest of the kernel's body. Each later one repeats the run's
  /// blocks, and the scalars that follow from the round.
  Action compileLaterRounds(tile::RoundOp round) {
    SmallVector<tile::ParallelOp> run = round.getRun();
    DenseSet<Operation *> repeated(llvm::from_range, round.getDependents());
    repeated.insert_range(run);
    Actions actions;
    for (Operation &op : llvm::make_range(round->getIterator(), ++run.back()->getIterator()))
      if (Action action = repeated.contains(&op) ? compile(&op) : nullptr)
        actions.push_back(std::move(action));
    return [this, actions, index = slot(round), count = round.getCountAttr().getInt()] {
      for (int64_t next : llvm::seq<int64_t>(1, count)) {
        index->integers = {next};
        perform(actions);
      }
    };
  }

  Action compileOp(scf::ForOp loop) {
    Value continuation = tile::continuationOf(loop);
    // Counting knows no data, which may be all that ends a `while`.
    int64_t most = mode == Mode::CountFlops && tile::isUnbounded(loop) ? 1 : INT64_MAX;
    return [this, most, goesOn = continuation ? slot(continuation) : nullptr,
            count = slot(loop.getUpperBound()), index = slot(loop.getInductionVar()),
            initial = slots(loop.getInitArgs()), carried = slots(loop.getRegionIterArgs()),
            yielded = slots(loop.getYieldedValues()), results = slots(loop.getResults()),
            body = compile(*loop.getBody())] {
      // Yielded values are copied to the results first, so that `a, b = b, a` works.
      copy(initial, results);
      for (int64_t trip = 0; trip < std::min(integer(count), most) && !hasFailed; ++trip) {
        index->integers = {trip};
        for (auto [result, argument] : llvm::zip_equal(results, carried))
          std::swap(*result, *argument);
        perform(body);
        copy(yielded, results);
        if (goesOn && !hasFailed && !integer(goesOn))
          break;
      }
    };
  }

  Action compileOp(scf::IfOp branch) {
    auto side = [&](Block *block) -> Action {
      if (!block)
        return [] {};
      return [this, body = compile(*block), yielded = slots(block->getTerminator()->getOperands()),
              results = slots(branch.getResults())] {
        perform(body);
        copy(yielded, results);
      };
    };
    return [condition = slot(branch.getCondition()), chosen = side(branch.thenBlock()),
            otherwise = side(branch.elseBlock())] { (integer(condition) ? chosen : otherwise)(); };
  }

  /// The indices that identify a work item: those of the enclosing ops, then those of `parallel`.
  Slots indicesOfItem(tile::ParallelOp parallel) {
    Slots indices = slots(parallel.getIndices());
    for (auto level = parallel; (level = level->getParentOfType<tile::ParallelOp>());)
      // The front end wraps a block whose counts are read from memory in one item of its own.
      if (level.getCounts().size() > 1 || !isOneInteger(level.getCounts().front()) ||
          !level.getIndices().front().use_empty())
        for (Value index : llvm::reverse(level.getIndices()))
          indices.insert(indices.begin(), slot(index));
    return indices;
  }

  Action compileOp(tile::ParallelOp parallel) {
    Slots indices = slots(parallel.getIndices());
    bool isOutermost = parallel->getParentOp() == kernel;
    Slots itemIndices = indicesOfItem(parallel);
    bool isInnermost = parallel.getOps<tile::ParallelOp>().empty();
    return
        [=, this, countSlots = slots(parallel.getCounts()), body = compile(*parallel.getBody())] {
          if (isOutermost)
            startBlock();
          SmallVector<int64_t> counts = integers(countSlots);
          int64_t total = 1;
          for (int64_t count : counts)
            if (llvm::MulOverflow(total, std::max<int64_t>(count, 0), total))
              total = std::numeric_limits<int64_t>::max();
          for (int64_t done = 0; done < total && !hasFailed;) {
            int64_t rest = done;
            for (auto [index, count] : llvm::reverse(llvm::zip_equal(indices, counts))) {
              index->integers = {rest % count};
              rest /= count;
            }
            if (isInnermost && mode == Mode::Run) {
              ++item;
              llvm::append_range(itemLog, integers(itemIndices));
            }
            perform(body);
            ++done;
            if (isOutermost && launch.progress)
              launch.progress(done, total);
          }
        };
  }

  Action compileOp(tile::SubviewOp op) {
    return [source = view(op.getSource()), starts = slots(op.getStarts()),
            ends = slots(op.getEnds()), axes = op.getAxes(), result = view(op)] {
      auto isOutside = llvm::map_to_vector(starts, [](auto *start) { return start->isOutside(); });
      for (auto [axis, end] : llvm::zip_equal(axes, ends))
        isOutside[axis] |= end->isOutside();
      *result = source->window(integers(starts), isOutside, integers(ends), axes);
    };
  }

  Action compileOp(tile::PrintOp op) {
    if (mode != Mode::Run || !launch.print)
      return nullptr;
    return [this, op, indices = indicesOfItem(op->getParentOfType<tile::ParallelOp>()),
            values = slots(op.getValues())] {
      launch.print(formatPrint(op, integers(indices), values));
    };
  }

  /// Scratch memory starts out as all ones, which is NaN for a float.
  Action compileOp(tile::ShapeOp op) {
    TypedValue<tile::ViewType> tensor = op.getArgument();
    if (!kernel.isScratch(tile::rootOf(tensor).getArgNumber()))
      return nullptr;
    return [this, tensor, extents = slots(op.getExtents())] {
      Type element = tensor.getType().getElementType();
      runtime::Tensor memory{.type = toElementType(element),
                             .rank = static_cast<int32_t>(extents.size())};
      SmallVector<int64_t> shape = integers(extents);
      llvm::copy(shape, memory.shape.begin());
      llvm::copy(computeStrides(shape), memory.strides.begin());
      int64_t bytes = mode == Mode::Run ? llvm::product_of(shape) * byteWidth(memory.type) : 0;
      memory.data = scratchMemory.emplace_back(bytes, std::byte{0xFF}).data();
      *view(tensor) = View(storages.emplace_back(memory, element, true));
    };
  }

  /// Calls `move` with the box that `op` addresses, of the shape of `value`.
  template <typename Op>
  Action compileAccess(Op op, Value value, Touch how, auto move) {
    const Elements *indices = nullptr;
    size_t along = 0;
    if constexpr (requires { op.getIndices(); })
      std::tie(indices, along) = std::pair(slot(op.getIndices()), op.getAlong());
    return [=, this, offsets = slots(op.getOffsets()),
            shape = tile::shapeOf(value.getType())]() mutable {
      if (std::optional<Race> race = move(View::Box{integers(offsets), op.getAxes(), shape, indices,
                                                    along, anyOutside(offsets)}))
        report(op, how, *race);
    };
  }

  template <typename Op>
    requires llvm::is_one_of<Op, tile::LoadOp, tile::GatherOp>::value
  Action compileOp(Op op) {
    return compileAccess(op, op, Touch::Read,
                         [this, source = view(op.getSource()), result = slot(op)](
                             const View::Box &box) { return source->load(box, item, *result); });
  }

  template <typename Op>
    requires llvm::is_one_of<Op, tile::StoreOp, tile::ScatterOp>::value
  Action compileOp(Op op) {
    bool adds = op.getAdd();
    return compileAccess(op, op.getValue(), adds ? Touch::Add : Touch::Write,
                         [this, adds, target = view(op.getTarget()),
                          value = slot(op.getValue())](const View::Box &box) {
                           Elements old;
                           return adds ? target->update(box, item, Touch::Add, *value, old)
                                       : target->store(box, item, *value);
                         });
  }

  Action compileOp(tile::FetchOp op) {
    Touch how = op.getKind() == tile::ReduceKind::Sum   ? Touch::Add
                : op.getKind() == tile::ReduceKind::Max ? Touch::Raise
                                                        : Touch::Lower;
    return compileAccess(op, op, how,
                         [this, how, target = view(op.getTarget()), value = slot(op.getValue()),
                          old = slot(op)](const View::Box &box) {
                           return target->update(box, item, how, *value, *old);
                         });
  }

  void report(Operation *access, Touch how, const Race &race) {
    size_t rank = itemLog.size() / item;
    auto indicesOf = [&](ItemNumber number) {
      return ArrayRef(itemLog).slice((number - 1) * rank, rank);
    };
    auto verb = [](Touch touch) {
      return std::array{"reads", "writes", "adds to", "raises",
                        "lowers"}[static_cast<size_t>(touch)];
    };
    emitError(access->getLoc())
        << "race: work item (" << indicesOf(item) << ") " << verb(how) << " "
        << kernel.getArgumentName(tile::tensorAccessedBy(access).getArgNumber()) << "["
        << race.element << "], which work item (" << indicesOf(race.other) << ") "
        << verb(race.otherTouch)
        << "; work items run in any order, so an element that one writes is for it alone";
    hasFailed = true;
  }

  void startBlock() {
    item = 0;
    itemLog.clear();
    for (Storage &storage : storages)
      storage.forgetTouches();
  }

  tile::KernelOp kernel;
  const Launch &launch;
  const Mode mode;
  std::unordered_map<const void *, Elements> values;
  std::unordered_map<const void *, View> views;
  std::deque<Storage> storages;
  std::deque<std::vector<std::byte>> scratchMemory;
  DenseMap<Operation *, tile::RoundOp> roundEndingWith; ///< By the last block of its run.

  std::vector<int64_t> itemLog; ///< The indices of each work item of this block so far.
  ItemNumber item = 0;
  bool hasFailed = false;
};

} // namespace

LogicalResult run(tile::KernelOp kernel, const Launch &launch) {
  return Interpreter(kernel, launch, Interpreter::Mode::Run).run();
}

double countFlops(tile::KernelOp kernel, const Launch &launch) {
  Interpreter interpreter(kernel, launch, Interpreter::Mode::CountFlops);
  return succeeded(interpreter.run()) ? interpreter.flops : 0;
}

} // namespace raddle::interpreter
