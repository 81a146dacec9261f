// Translates a kernel's syntax tree into the tile dialect, evaluating what is compile-time on the
// way. Its methods are spread over one file for each kind of syntax.
#pragma once

#include "compiler/frontend/irgen/arithmetic.h"
#include "compiler/frontend/syntax/program.h"
#include "compiler/frontend/syntax/source.h"

#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SaveAndRestore.h"

namespace raddle::frontend {

class Generator {
public:
  using Overrides = std::map<std::string, std::string>;

  /// How many values there are to stand in for `auto`. A kernel may refuse some.
  static constexpr size_t standIns = 7;

  Generator(ParsedKernel &parsed, const Program &program, size_t standIn)
      : parsed(parsed), standIn(standIn),
        builder(mlir::OpBuilder::atBlockEnd(parsed.module->getBody())), program(program),
        frame{.module = &program.main()} {}

  /// Adds the kernel, its parameters and its presences to `parsed`. Throws SourceError.
  void generate(const ast::Kernel &source, const Overrides &overrides);

private:
  /// The state of the kernel's body, or of one inlined call.
  struct Frame {
    const Module *module = nullptr; ///< The file that the code stands in.
    std::vector<Binding> bindings;  ///< Later ones hide earlier ones.
    llvm::ArrayRef<Binding> captured;
    int calls = 0;                ///< How many calls deep this is.
    mlir::Block *block = nullptr; ///< Where the call began, and the only place it can return from.
    std::optional<Item> result;   ///< Set by `return`.
  };

  /// `count` indices, from `first`; each starts a span if `length` is set.
  struct IndexRange {
    mlir::Value first;
    mlir::Value count;
    std::optional<int64_t> length;
  };

  /// A subscript of a tensor, resolved.
  struct Address {
    llvm::SmallVector<mlir::Value> offsets;
    llvm::SmallVector<int64_t> axes;
    llvm::SmallVector<int64_t> shape;        ///< One extent for each of `axes`.
    llvm::SmallVector<int64_t> writtenShape; ///< With a 1 for each `None` too.
    mlir::Value indices;                     ///< The tile that stands for one index, if any,
    int64_t along = 0;                       ///< and its position among `axes`.
  };

  Arithmetic at(mlir::Location location) { return {builder, roundings, location}; }

  // parameters.cpp
  void declareParameters(const ast::Kernel &source, const Overrides &overrides);
  /// By its own keyword, or by the caller's setting of the same name.
  static bool isInvariant(const ast::Kernel &source, const Overrides &overrides);
  /// The tensors that the caller declares constant.
  static llvm::SmallVector<llvm::StringRef> constantsOf(const ast::Kernel &source,
                                                        const Overrides &overrides);
  void declareParameter(const ast::Kernel &source, const ast::Parameter &parameter,
                        const std::string *override);
  /// Gives the parameters their values in the block that is about to be translated.
  void enterBlock(const ast::Statement &block);
  void checkBlockSettings(const ast::Kernel &source);
  /// The parameter whose choice the expression depends on, or empty.
  llvm::StringRef openParameterIn(const ast::Expr &expr) const;
  std::pair<Item, ast::Expr> evaluateOverride(const ast::Parameter &parameter, llvm::StringRef text,
                                              bool wantsFunction);
  void declarePresence(const ast::Argument &argument, const std::string *override);
  void recordParameters(const ast::Kernel &source);

  // kernel.cpp
  void declareDimensions(const ast::Expr &extent, const ast::Kernel &source);
  void declareArgument(const ast::Argument &argument, tile::Access access);
  void declareScratch(const ast::Statement &statement);
  /// False if it refuses every launch that gives these optional tensors.
  bool declareRequirement(const ast::Expr &condition, const ast::Kernel &source);

  // names.cpp
  void declareGlobals();
  Item valueOf(const Definition &definition, llvm::StringRef name, mlir::Location use);
  const Definition *findDefinition(llvm::StringRef name, mlir::Location use) const;
  void declareFunction(const ast::Function &function);
  void bindOnce(const ast::Name &name, Item item);
  /// Looks only in the current frame.
  Binding *findBinding(llvm::StringRef name);
  /// Null too if the current frame hides the name.
  const Binding *findCaptured(llvm::StringRef name);
  void refuseCapturedVariable(const ast::Expr &name);
  std::optional<Item> lookUp(llvm::StringRef name, mlir::Location location);
  Item evaluateName(const ast::Expr &name);
  [[noreturn]] void failUnknown(llvm::StringRef name, mlir::Location location);

  // calls.cpp
  Item evaluateCallee(const ast::Expr &call);
  Item evaluateCall(const ast::Expr &call);
  /// The call's arguments in the order of `names`, with a list for the name "...". Only those after
  /// the first `required` may be empty.
  std::vector<std::optional<Item>> bindArguments(const ast::Expr &call, llvm::StringRef callee,
                                                 llvm::ArrayRef<llvm::StringRef> names,
                                                 size_t required);
  Item inlineCall(const Closure &closure, llvm::ArrayRef<std::optional<Item>> arguments,
                  const ast::Expr &call);
  Item callBuiltin(const Builtin &builtin, const ast::Expr &call);
  /// Calls a function that `call` was given, with values that no source spells.
  Item callBack(const Item &function, const Item::List &arguments, const ast::Expr &call);

  // gradient_clauses.cpp
  /// Ends a call, whose frame holds just the parameters and the result.
  void applyGradientClause(const ast::Function &function);
  /// Fills `body` with the clause, given the gradients of what the function returned.
  void runGradientClause(const ast::Function &function, llvm::ArrayRef<Item> gradients,
                         mlir::Block &body);
  void refuseInGradient(mlir::Location location, llvm::StringRef what) const;

  // statements.cpp
  void run(llvm::ArrayRef<ast::Statement> block);
  /// The statements of a block that began with `outer` bindings, from some point on.
  void runRest(llvm::ArrayRef<ast::Statement> statements, size_t outer);
  void run(const ast::Statement &statement);
  Item::List evaluateFor(const ast::Statement &statement);
  void checkHiding(llvm::ArrayRef<ast::Statement> statements, size_t outer);
  void declare(const ast::Statement &statement);
  void assign(const ast::Statement &statement);
  void assignVariable(const ast::Expr &target, const Item &item);
  void runParallel(const ast::Statement &statement);
  void pinSchedule(tile::ParallelOp parallel, llvm::ArrayRef<ast::Expr> pins);
  void runReturn(const ast::Statement &statement);

  // control_flow.cpp
  using Action = llvm::function_ref<void()>;
  void branchOn(const Item &test, mlir::Location location, Action chosen, Action otherwise = [] {});
  void runFor(const ast::Statement &statement);
  void runWhile(const ast::Statement &statement);
  void unroll(const ast::Statement &statement, const IndexRange &range);
  /// With `mayEnd`, `iteration` may end the loop.
  void buildLoop(mlir::Location location, mlir::Value count, bool mayEnd,
                 llvm::function_ref<void(mlir::Value position)> iteration);
  /// The body of a loop or of a parallel block.
  void runIteration(const ast::Statement &loop);
  void runJump(const ast::Statement &statement);
  void unlessJumped(mlir::Location location, Action action);
  void declareFlag(llvm::StringRef name, mlir::Location location);
  /// Runs `action` if `test` holds, which is the flag's value.
  void ifSet(llvm::StringRef flag, const Item &test, Action action);
  IndexRange evaluateRange(const ast::Expr &range);
  Item indexAt(const IndexRange &range, mlir::Value position, mlir::Location location);
  /// The values of the variables in scope, in the order of their bindings.
  llvm::SmallVector<mlir::Value> readVariables() const;
  void writeVariables(mlir::ValueRange values);
  /// Replaces an `scf.if` that has no results with one that yields these values.
  mlir::ValueRange yieldFrom(mlir::scf::IfOp branch, mlir::ValueRange chosen,
                             mlir::ValueRange otherwise);

  // expressions.cpp
  Item evaluate(const ast::Expr &expr);
  Item evaluateNumber(const ast::Expr &expr);
  Item evaluateBinary(const ast::Expr &expr);
  Item evaluateChoice(const ast::Expr &expr);
  Item evaluateMember(const ast::Expr &expr);
  /// Accounts for translating one more expression or statement, for as long as the result lives.
  [[nodiscard]] llvm::SaveAndRestore<int> step(mlir::Location location);

  // indexing.cpp
  Item evaluateSubscript(const ast::Expr &expr);
  void store(const ast::Statement &statement, const ast::Expr &target, const Item &item);
  Item fetch(llvm::StringRef name, const ast::Expr &call);
  /// The view that `target` subscripts, which must be writable.
  View writtenView(const ast::Expr &target);
  Address address(View view, const ast::Expr &subscript);
  Item window(View view, const ast::Expr &subscript);
  Item sliceTile(mlir::Value source, const ast::Expr &subscript);
  mlir::Value evaluateBound(const ast::Expr &bound, mlir::Value fallback);
  /// An index or a bound in the subscript of a tensor.
  Item evaluatePosition(const ast::Expr &position);

  ParsedKernel &parsed;
  size_t standIn;
  const ast::Kernel *kernelSource = nullptr;
  const Overrides *settings = nullptr;
  /// The parameters that are `auto`, and those whose defaults follow from such.
  llvm::SmallVector<llvm::StringRef> openParameters;
  uint32_t blocks = 0; ///< That have been begun.
  mlir::OpBuilder builder;
  const Program &program;
  /// The values of the files' definitions. A constant's is empty while it is being evaluated.
  llvm::DenseMap<std::pair<const Module *, llvm::StringRef>, std::optional<Item>> globals;
  std::deque<Closure> closures;
  tile::KernelOp kernel;
  Arithmetic::Roundings roundings;
  Frame frame;
  int steps = 0;
  int nesting = 0;
  bool inWorkItem = false;
  bool inStaticLoop = false;
  bool inGradient = false;  ///< In a `gradient` clause, or in what that calls.
  bool inArguments = false; ///< In the type or the shape of a kernel's argument.
  bool inContract = false;  ///< In a shape or a `requires`, where division by zero is a fault.
};

} // namespace raddle::frontend
