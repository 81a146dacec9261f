// raddle-opt: runs passes on MLIR text, for tests and for work on the compiler.
//
//     raddle compile gemm.tile --emit tile | raddle-opt --through=assign-layouts -S stages=3
#include "compiler/passes/pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/CommandLine.h"

using namespace mlir;
using namespace raddle;

namespace {

llvm::cl::list<std::string> pinFlags("S", llvm::cl::desc("Pin a knob"),
                                     llvm::cl::value_desc("KNOB=VALUE"));
llvm::cl::opt<std::string> targetName("target", llvm::cl::desc("The GPU"),
                                      llvm::cl::init(runtime::defaultTarget));

struct Configure : PassWrapper<Configure, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(Configure)

  StringRef getArgument() const override { return "configure"; }
  StringRef getDescription() const override {
    return "Give --target, -S and row-major tensors to the kernels that have no target yet";
  }
  void runOnOperation() override {
    Pins pins;
    for (StringRef pin : pinFlags)
      pins[pin.split('=').first.str()] = pin.split('=').second;
    for (tile::KernelOp kernel : getOperation().getOps<tile::KernelOp>())
      if (!isConfigured(kernel))
        configure(kernel, targetName, pins);
  }
};

LogicalResult addPassesThrough(OpPassManager &manager, StringRef last,
                               function_ref<LogicalResult(const Twine &)> fail) {
  manager.addPass(std::make_unique<Configure>());
  return addPasses(manager, last) ? success() : fail("the pipeline has no pass '" + last + "'");
}

} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registerPassDialects(registry);
  registerCanonicalizerPass();
  registerCSEPass();
  registerPasses();
  PassRegistration<Configure>();
  registerPassPipeline("through", "Configure, and run the compiler's passes up to the one named",
                       addPassesThrough, [](function_ref<void(const detail::PassOptions &)>) {});
  return asMainReturnCode(MlirOptMain(argc, argv, "Raddle's pass driver\n", registry));
}
