#include "tools/raddle/flags.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::cli {
namespace flags {

cl::OptionCategory category("Options");

cl::SubCommand compile("compile", "Compile a kernel. MLIR's --mlir-* flags apply to its passes");
cl::SubCommand run("run", "Run a kernel on .npy files or on random inputs");
cl::SubCommand bench("bench", "Time a kernel on the GPU");
cl::SubCommand tune("tune", "Find and keep the fastest parameters and schedule");
cl::SubCommand explain("explain", "Say what limits a kernel, and predict its time");
cl::SubCommand inspect("inspect", "Describe an artifact, and how to launch it by hand");
cl::SubCommand layout("layout", "Evaluate an expression of the layout algebra");

namespace {

cl::SubCommandGroup compiling{&compile, &run, &bench, &tune, &explain};
cl::SubCommandGroup building{&compile, &run, &bench, &tune};
cl::SubCommandGroup sizing{&run, &bench, &tune, &explain};
cl::SubCommandGroup launching{&run, &bench, &tune};
cl::SubCommandGroup reporting{&compile, &run, &bench};

} // namespace

cl::opt<std::string> file(cl::Positional, cl::Required, cl::desc("FILE"), cl::sub(compiling),
                          cl::sub(inspect), cl::cat(category));
cl::opt<std::string> kernel("k", cl::desc("The kernel, where the file has several"),
                            cl::value_desc("KERNEL"), cl::sub(compiling), cl::cat(category));
cl::list<std::string> parameters("D", cl::Prefix, cl::desc("Set a compile-time parameter"),
                                 cl::value_desc("NAME=VALUE"), cl::sub(compiling),
                                 cl::cat(category));
cl::list<std::string> imports("import",
                              cl::desc("Also read this file, whose functions -D can name"),
                              cl::value_desc("FILE"), cl::sub(compiling), cl::cat(category));
cl::opt<std::string> grad("grad", cl::desc("Differentiate by these tensors, parted by commas"),
                          cl::value_desc("NAMES"), cl::sub(compiling), cl::cat(category));
cl::opt<std::string> gradOutputs("grad-outputs",
                                 cl::desc("The outputs that have gradients; the default is all"),
                                 cl::value_desc("NAMES"), cl::sub(compiling), cl::cat(category));
cl::opt<std::string> gradHalf("grad-half", cl::desc("Only this half of the differentiated kernel"),
                              cl::value_desc("forward|backward"), cl::sub(compiling),
                              cl::cat(category));
cl::opt<bool> deterministic("deterministic", cl::desc("Give gradients the same bits on every run"),
                            cl::sub(compiling), cl::cat(category));
cl::list<std::string> schedule("S", cl::Prefix, cl::desc("Pin a knob of the schedule"),
                               cl::value_desc("KNOB=VALUE"), cl::sub(compiling), cl::cat(category));
cl::list<std::string> targets("target", cl::desc("Such as sm_90a; an artifact may have several"),
                              cl::value_desc("TARGET"), cl::sub(compiling), cl::cat(category));
cl::opt<bool> debugBarriers("debug-barriers",
                            cl::desc("Make barrier waits time out and name their barrier"),
                            cl::sub(building), cl::cat(category));
cl::opt<bool> ignoreCache("ignore-cache", cl::desc("Neither read nor fill the cache of code"),
                          cl::sub(compiling), cl::cat(category));
cl::opt<bool> remarks("remarks", cl::desc("Print each scheduling decision and its reason"),
                      cl::sub(reporting), cl::cat(category));
cl::opt<bool> verbose("v",
                      cl::desc("Print registers, spills and ptxas's notes; for tune, every "
                               "candidate"),
                      cl::sub(building), cl::cat(category));

cl::opt<Output> emit("emit", cl::desc("What to make"), cl::init(Output::Cubin),
                     cl::values(clEnumValN(Output::Tile, "tile", "the tile dialect"),
                                clEnumValN(Output::Sched, "sched", "the scheduled program"),
                                clEnumValN(Output::Llvm, "llvm", "LLVM IR"),
                                clEnumValN(Output::Ptx, "ptx", "PTX"),
                                clEnumValN(Output::Cubin, "cubin", "a cubin (the default)"),
                                clEnumValN(Output::Artifact, "artifact", "a file for the runtime"),
                                clEnumValN(Output::C, "c", "OUT.h and OUT.c, which embed one")),
                     cl::sub(compile), cl::cat(category));
cl::opt<std::string> output("o", cl::desc("The file to write; - is standard output"),
                            cl::value_desc("OUT"), cl::sub(compile), cl::cat(category));
cl::opt<std::string> function("name", cl::desc("The C function; the default is the kernel's name"),
                              cl::value_desc("NAME"), cl::sub(compile), cl::cat(category));
cl::opt<bool> noFallback("no-fallback",
                         cl::desc("Leave the code for unaligned tensors out of an artifact"),
                         cl::sub(compile), cl::cat(category));
cl::opt<std::string> depfile("depfile", cl::desc("List the sources that were read, for make"),
                             cl::value_desc("FILE"), cl::sub(compile), cl::cat(category));

cl::list<std::string> dimensions("dim", cl::desc("Give a dimension"), cl::value_desc("NAME=SIZE"),
                                 cl::CommaSeparated, cl::sub(sizing), cl::cat(category));
cl::list<std::string> ranges("dim", cl::desc("Give the sizes that a dimension will have"),
                             cl::value_desc("NAME=LEAST:MOST"), cl::CommaSeparated,
                             cl::sub(compile), cl::cat(category));
cl::list<std::string> inputs("in", cl::desc("Give an argument: a .npy file, a number or None"),
                             cl::value_desc("NAME=VALUE"), cl::sub(sizing), cl::cat(category));
cl::opt<uint64_t> seed("seed", cl::desc("Seeds the random inputs and the simulator"),
                       cl::value_desc("N"), cl::sub(launching), cl::cat(category));
cl::opt<int> maxSms("max-sms", cl::desc("Size a persistent grid for this many SMs"),
                    cl::value_desc("N"), cl::sub(sizing), cl::cat(category));
cl::opt<bool> ignoreTuning("ignore-tuning", cl::desc("Don't use what tune has kept"),
                           cl::sub(compile), cl::sub(run), cl::sub(bench), cl::sub(explain),
                           cl::cat(category));
cl::opt<std::string> trace("trace", cl::desc("Record the roles' timeline, for Perfetto"),
                           cl::value_desc("OUT.json"), cl::sub(bench), cl::cat(category));
cl::opt<bool> json("json", cl::desc("Print JSON instead of text"), cl::sub(explain),
                   cl::cat(category));
cl::opt<std::string> html("html", cl::desc("Also write a page with pictures"),
                          cl::value_desc("OUT"), cl::sub(explain), cl::cat(category));

cl::opt<raddle_device_kind> device(
    "on", cl::desc("Where to run"), cl::init(RADDLE_DEVICE_GPU_OR_SIMULATOR),
    cl::values(clEnumValN(RADDLE_DEVICE_GPU_OR_SIMULATOR, "auto", "the GPU, else the simulator"),
               clEnumValN(RADDLE_DEVICE_GPU, "gpu", "the first GPU"),
               clEnumValN(RADDLE_DEVICE_SIMULATOR, "sim", "the PTX simulator"),
               clEnumValN(RADDLE_DEVICE_INTERPRETER, "interp", "the interpreter")),
    cl::sub(run), cl::cat(category));
cl::list<std::string> outputs("out", cl::desc("Save a tensor after the run"),
                              cl::value_desc("NAME=FILE.npy"), cl::sub(run), cl::cat(category));
cl::opt<bool> check("check", cl::desc("Compare the results with the interpreter's"), cl::sub(run),
                    cl::cat(category));
cl::opt<double> tolerance("tolerance", cl::desc("The relative error that --check allows"),
                          cl::value_desc("X"), cl::sub(run), cl::cat(category));

cl::opt<std::string> expression(cl::Positional, cl::Required, cl::desc("EXPRESSION"),
                                cl::sub(layout), cl::cat(category));
cl::opt<std::string> svg("svg", cl::desc("Draw the result"), cl::value_desc("OUT"), cl::sub(layout),
                         cl::cat(category));

} // namespace flags

std::map<std::string, std::string> pairsOf(const llvm::cl::list<std::string> &flag) {
  std::string spelling = (flag.ArgStr.size() == 1 ? "-" : "--") + flag.ArgStr.str();
  std::map<std::string, std::string> pairs;
  for (llvm::StringRef text : flag) {
    auto [name, value] = text.split('=');
    if (name.empty() || value.empty())
      throw UsageError(llvm::formatv("{0} takes {1}, not '{2}'", spelling, flag.ValueStr, text));
    if (!pairs.emplace(name, value).second)
      throw UsageError(llvm::formatv("{0} gives '{1}' twice; keep one", spelling, name));
  }
  return pairs;
}

std::map<std::string, std::string> settings() {
  std::map<std::string, std::string> all = pairsOf(flags::parameters);
  auto add = [&](const llvm::cl::Option &flag, const std::string &name, const std::string &value) {
    if (flag.getNumOccurrences() == 0)
      return;
    if (flags::grad.getNumOccurrences() == 0)
      throw UsageError(llvm::formatv("--{0} is for gradients, so it needs --grad", flag.ArgStr));
    if (value.empty())
      throw UsageError(llvm::formatv("--{0} takes {1}", flag.ArgStr, flag.ValueStr));
    if (!all.emplace(name, value).second)
      throw UsageError(llvm::formatv("--{0} and -D both set '{1}'; keep one", flag.ArgStr, name));
  };
  add(flags::grad, "grad.inputs", flags::grad);
  add(flags::gradOutputs, "grad.outputs", flags::gradOutputs);
  add(flags::gradHalf, "grad.half", flags::gradHalf);
  if (flags::deterministic)
    add(flags::deterministic, "grad.deterministic", "true");
  if (const std::string &half = flags::gradHalf;
      !half.empty() && half != "forward" && half != "backward")
    throw UsageError("--grad-half takes forward or backward, not '" + half + "'");
  return all;
}

int32_t maxSms() {
  if (flags::maxSms < 0)
    throw UsageError("--max-sms takes a positive number");
  return flags::maxSms;
}

} // namespace raddle::cli
