#include "compiler/gradient/gradient.h"

#include "compiler/frontend/signature.h"
#include "compiler/frontend/syntax/source.h"
#include "compiler/gradient/grafting.h"
#include "compiler/gradient/halves.h"
#include "compiler/gradient/retiling.h"
#include "compiler/gradient/tensors.h"
#include "dialects/sched/ops.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace raddle::gradient {
namespace {

using frontend::fail;
using frontend::Parameter;
using frontend::ParsedKernel;
using frontend::SourceError;
using Settings = std::map<std::string, std::string>;

/// Where several blocks must agree on a tile's size, this suits more of them than the front end's
/// first stand-in does.
constexpr StringLiteral widerStandIn = "128";

/// Of the parameters that stand for the tiles that the source has fixed: "grad.block2.tile1".
constexpr StringLiteral tilingPrefix = "grad.block";

Request requestOf(const Settings &settings, Location location) {
  Request request;
  auto namesIn = [](StringRef text) {
    SmallVector<StringRef> names;
    llvm::SplitString(text, names, ", ");
    return llvm::to_vector_of<std::string>(names);
  };
  for (const auto &[name, given] : settings) {
    StringRef text = StringRef(given).trim();
    auto isSecondOf = [&, key = name](StringRef first, StringRef second) {
      if (text != first && text != second)
        fail(location, "'{0}' is {1} or {2}, not '{3}'", key, first, second,
             frontend::normalizeText(text));
      return text == second;
    };
    if (name == "grad.inputs")
      request.inputs = namesIn(text);
    else if (name == "grad.outputs")
      request.outputs = namesIn(text);
    else if (name == "grad.half")
      request.half = isSecondOf("forward", "backward") ? Half::Backward : Half::Forward;
    else if (name == "grad.deterministic")
      request.isDeterministic = isSecondOf("false", "true");
    else if (isSetting(name) && !StringRef(name).starts_with(tilingPrefix))
      fail(location,
           "there is no setting '{0}', only grad.inputs, grad.outputs, grad.half and "
           "grad.deterministic",
           frontend::normalizeText(name));
  }
  return request;
}

struct Derived {
  ParsedKernel parsed;
  size_t forwardBlocks = 0;
  std::vector<double> constants; ///< Of the source.

  tile::KernelOp kernel() const { return frontend::kernelOf(*parsed.module); }
  size_t blocks() const { return llvm::range_size(kernel().getOps<tile::ParallelOp>()); }
};

/// Thrown once the front end has reported its own error.
struct Reported {};

class Deriver {
public:
  Deriver(MLIRContext &context, const frontend::Source &source, const frontend::Options &options)
      : context(context), source(source), options(options), general(options) {
    std::erase_if(general.parameters, [](const auto &setting) {
      return isSetting(setting.first) || StringRef(setting.first).contains('@');
    });
  }

  ParsedKernel run() {
    Derived base = derive({});
    imports = base.parsed.imports;
    general.imports = imports;
    for (Parameter &parameter : base.parsed.parameters)
      if (parameter.isAuto())
        general.parameters[parameter.name] = parameter.standIn;
    widenStandIns(base);
    for (Parameter &parameter : base.parsed.parameters)
      findFreeBlocks(base, parameter);
    llvm::SmallBitVector isFixed(base.blocks(), true);
    for (const Parameter &parameter : base.parsed.parameters)
      for (size_t block : parameter.autoBlocks)
        isFixed.reset(block);
    applyBlockSettings(base, isFixed);
    openTilings(base, isFixed);
    dropUnused(base.kernel());
    requireScratchToFit(base.kernel());
    return std::move(base.parsed);
  }

private:
  Derived derive(const Settings &changes) {
    frontend::Options own = general;
    for (const auto &[name, value] : changes)
      own.parameters[name] = value;
    FailureOr<ParsedKernel> parsed = frontend::parseKernel(context, source, own);
    if (failed(parsed))
      throw Reported();
    Derived derived{std::move(*parsed)};
    tile::KernelOp kernel = derived.kernel();
    derived.constants = floatConstantsOf(kernel);
    Request request = requestOf(options.parameters, kernel.getLoc());
    for (auto [position, presence] : llvm::enumerate(derived.parsed.presences))
      if (presence == runtime::Presence::Absent)
        request.absent.push_back(kernel.getArgumentName(position).str());
    Derivation derivation = differentiate(kernel, request);
    derived.forwardBlocks = derivation.forwardBlocks;
    llvm::append_range(derived.constants, derivation.boundLengths);
    // What is saved depends on the optional tensors, so a launch can't choose among them.
    derived.parsed.presences.clear();
    for (Value argument : kernel.getBody()->getArguments())
      if (accessOf(argument) != tile::Access::Scratch)
        derived.parsed.presences.push_back(llvm::is_contained(request.absent, nameOf(argument))
                                               ? runtime::Presence::Absent
                                               : runtime::Presence::Required);
    return derived;
  }

  std::optional<Derived> tryDeriving(const Settings &changes) {
    ScopedDiagnosticHandler silence(&context, [](Diagnostic &) {});
    try {
      return derive(changes);
    } catch (const Reported &) {
      return std::nullopt;
    } catch (const SourceError &) {
      return std::nullopt;
    }
  }

  /// Also where a wider tile takes a whole axis, so that work items no longer share their sums.
  void widenStandIns(Derived &base) {
    for (size_t position : llvm::seq(base.parsed.parameters.size())) {
      Parameter parameter = base.parsed.parameters[position];
      std::optional<Derived> wider = parameter.isAuto() && parameter.candidates.empty()
                                         ? tryDeriving({{parameter.name, widerStandIn.str()}})
                                         : std::nullopt;
      if (!wider || !(parameter.isShared ||
                      (wider->blocks() < base.blocks() && wider->constants == base.constants &&
                       haveOneSignature(base.kernel(), wider->kernel()))))
        continue;
      wider->parsed.parameters = base.parsed.parameters;
      general.parameters[parameter.name] = wider->parsed.parameters[position].standIn =
          widerStandIn;
      base = std::move(*wider);
    }
  }

  /// Lets the search set the parameter in the blocks that it changes, if no other block notices. A
  /// listed one is chosen in the backward blocks, since its default was meant for the forward ones.
  void findFreeBlocks(const Derived &base, Parameter &parameter) {
    bool isListed = !parameter.isAuto() && parameter.candidates.size() > 1 &&
                    !options.parameters.contains(parameter.name);
    if (!parameter.isAuto() && !isListed)
      return;
    if (isListed)
      parameter.standIn = std::exchange(parameter.value, "auto");
    parameter.autoBlocks.clear();
    std::vector<std::string> others = parameter.candidates;
    if (others.empty()) {
      int64_t value = std::stoll(parameter.standIn);
      others = {std::to_string(2 * value), std::to_string(value / 2)};
    }
    std::erase(others, parameter.standIn);
    for (const std::string &value : others) {
      std::optional<Derived> other = tryDeriving({{parameter.name, value}});
      if (!other || other->constants != base.constants ||
          !haveOnePlan(base.kernel(), other->kernel()))
        continue;
      bool isFreeEverywhere = !isListed;
      for (size_t block : llvm::seq(isListed ? base.forwardBlocks : 0, base.blocks())) {
        bool fits = canGraft(base.kernel(), other->kernel(), block);
        isFreeEverywhere &= fits;
        if (fits && differ(base.kernel(), other->kernel(), block))
          parameter.autoBlocks.push_back(block);
      }
      parameter.isShared &= isFreeEverywhere;
      return;
    }
    parameter.isShared = false;
  }

  /// Gives parameters of their own to the backward blocks in which the search has none to set.
  void openTilings(Derived &base, const llvm::SmallBitVector &isFixed) {
    Settings given = options.parameters;
    bool isDeterministic = requestOf(given, base.kernel().getLoc()).isDeterministic;
    SmallVector<std::string> names;
    for (auto [number, block] : llvm::enumerate(base.kernel().getOps<tile::ParallelOp>())) {
      if (number < base.forwardBlocks || !isFixed[number])
        continue;
      for (auto [position, tiling] : llvm::enumerate(tilingsOf(block, isDeterministic))) {
        Parameter parameter{
            .name = llvm::formatv("{0}{1}.tile{2}", tilingPrefix, number + 1, position + 1),
            .value = "auto"};
        for (int64_t length : tiling.takesAnyLength ? SmallVector<int64_t>() : tiling.divisors())
          parameter.candidates.push_back(std::to_string(length));
        names.push_back(parameter.name);
        if (auto setting = given.extract(parameter.name); setting && setting.mapped() != "auto") {
          parameter.value = setting.mapped();
          retile(tiling, lengthFor(parameter, block.getLoc()));
        } else {
          parameter.standIn = std::to_string(tiling.length);
          parameter.autoBlocks.push_back(number);
        }
        if (parameter.candidates.size() != 1)
          base.parsed.parameters.push_back(parameter);
      }
      foldAndPrune(block);
    }
    for (const std::string &name : llvm::make_first_range(given))
      if (StringRef(name).starts_with(tilingPrefix))
        fail(base.kernel().getLoc(),
             "the gradient has no parameter '{0}'; its fixed tiles have {1}",
             frontend::normalizeText(name), names.empty() ? "none" : llvm::join(names, ", "));
  }

  static int64_t lengthFor(const Parameter &parameter, Location location) {
    constexpr int64_t longest = 512;
    int64_t length = 0;
    if (!parameter.candidates.empty() && !llvm::is_contained(parameter.candidates, parameter.value))
      fail(location, "'{0}' is one of {1}", parameter.name, llvm::join(parameter.candidates, ", "));
    if (!llvm::to_integer(parameter.value, length, 10) ||
        (parameter.candidates.empty() && (length < 2 || length > longest)))
      fail(location, "'{0}' is a tile's length, from 2 to {1}", parameter.name, longest);
    return length;
  }

  /// Clears `isFixed` for the blocks that get settings.
  void applyBlockSettings(Derived &base, llvm::SmallBitVector &isFixed) {
    tile::KernelOp kernel = base.kernel();
    size_t count = base.blocks();
    std::map<size_t, Settings> byBlock;
    for (const auto &[key, value] : options.parameters) {
      auto [name, suffix] = StringRef(key).split('@');
      size_t number = 0;
      if (name == key)
        continue;
      auto parameter = std::ranges::find(base.parsed.parameters, name, &Parameter::name);
      if (suffix.getAsInteger(10, number) || number < 1 || number > count ||
          suffix.starts_with("0") || parameter == base.parsed.parameters.end())
        fail(kernel.getLoc(),
             "'{0}' names no parameter in a parallel block; the gradient's are counted from 1 to "
             "{1}",
             key, count);
      std::erase(parameter->autoBlocks, number - 1);
      isFixed.reset(number - 1);
      if (value != (parameter->isAuto() ? parameter->standIn : parameter->value))
        byBlock[number - 1][name.str()] = value;
    }
    std::map<Settings, Derived> others;
    for (const auto &[block, changes] : byBlock) {
      if (!others.contains(changes))
        others.emplace(changes, derive(changes));
      const Derived &other = others.at(changes);
      if (other.constants != base.constants || !haveOnePlan(kernel, other.kernel()) ||
          !canGraft(kernel, other.kernel(), block))
        fail(kernel.getLoc(),
             "block {0} of the gradient can't have a value of its own for {1}, as what passes "
             "between "
             "the blocks depends on that; set it without '@'",
             block + 1, llvm::join(llvm::make_first_range(changes), " and "));
    }
    for (const auto &[block, changes] : byBlock)
      graft(kernel, others.at(changes).kernel(), block);
    // Each block brought copies of the dimensions, which analyses would take for unrelated.
    shareExpressions(kernel);
  }

  MLIRContext &context;
  const frontend::Source &source;
  const frontend::Options &options;
  frontend::Options general; ///< Without the settings of the gradient, and those of single blocks.
  std::vector<frontend::Source> imports;
};

} // namespace

bool isSetting(StringRef name) { return name.starts_with("grad."); }

bool isRequestedBy(const Settings &settings) {
  return llvm::any_of(llvm::make_first_range(settings), isSetting);
}

FailureOr<ParsedKernel> parseGradient(MLIRContext &context, const frontend::Source &source,
                                      const frontend::Options &options) {
  // The analyses know loops by an interface that this dialect attaches.
  context.loadDialect<sched::SchedDialect>();
  try {
    ParsedKernel parsed = Deriver(context, source, options).run();
    if (failed(verify(*parsed.module)))
      return emitError(parsed.module->getLoc(), "internal error: differentiation left invalid IR");
    return parsed;
  } catch (const Reported &) {
    return failure();
  } catch (const SourceError &error) {
    return frontend::report(error);
  }
}

} // namespace raddle::gradient
