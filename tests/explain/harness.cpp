#include "tests/explain/harness.h"

#include "llvm/ADT/StringExtras.h"

#include <fstream>
#include <sstream>

namespace raddle::test {
namespace {

std::map<std::string, std::string> pairsIn(const std::string &text) {
  llvm::SmallVector<llvm::StringRef> words;
  llvm::SplitString(text, words);
  std::map<std::string, std::string> pairs;
  for (llvm::StringRef word : words)
    pairs.emplace(word.split('='));
  return pairs;
}

} // namespace

Json Json::parse(const std::string &text) {
  llvm::Expected<llvm::json::Value> parsed = llvm::json::parse(text);
  if (!parsed)
    throw std::runtime_error(toString(parsed.takeError()));
  return Json(std::move(*parsed));
}

Json Json::operator[](const std::string &key) const {
  const llvm::json::Value *member = value.getAsObject() ? value.getAsObject()->get(key) : nullptr;
  if (!member)
    throw std::runtime_error("there is no key '" + key + "'");
  return Json(*member);
}

std::vector<Json> Json::items() const {
  if (!value.getAsArray())
    throw std::runtime_error("this is no array");
  std::vector<Json> all;
  for (const llvm::json::Value &item : *value.getAsArray())
    all.push_back(Json(item));
  return all;
}

std::filesystem::path sourcePath(const std::filesystem::path &relative) {
  return RADDLE_SOURCE_DIR / relative;
}

Kernel compile(const std::string &source, const std::string &settings, const std::string &target) {
  CompileOptions options{
      .targets = target, .lazy = true, .ignoreTuning = true, .ignoreCache = true};
  for (const auto &[name, value] : pairsIn(settings)) {
    bool isParameter = source.find(name + " = ") != std::string::npos;
    (isParameter ? options.parameters : options.schedule)[name] = value;
  }
  return compileSource(source, options, sourcePath("examples/kernels/tested.tile"));
}

Kernel libraryKernel(const std::string &name, const std::string &settings,
                     const std::string &target) {
  std::stringstream source;
  source << std::ifstream(sourcePath("examples/kernels/" + name + ".tile")).rdbuf();
  return compile(source.str(), settings, target);
}

Arguments argumentsAt(const Kernel &kernel, const std::string &sizes) {
  std::map<std::string, std::string> given = pairsIn(sizes);
  std::vector<int64_t> dimensions;
  for (const std::string &name : kernel.dimensions())
    dimensions.push_back(std::stoll(given.at(name)));
  Arguments arguments;
  for (const raddle_argument_info &info : kernel.arguments()) {
    if (info.is_tensor)
      arguments.emplace_back(
          Tensor{nullptr, info.type, kernel.argumentShape(arguments.size(), dimensions)});
    else
      arguments.push_back(given.contains(info.name) ? Value(std::stoll(given[info.name]))
                                                    : Value());
  }
  return arguments;
}

void give(const Kernel &kernel, Arguments &arguments, const std::string &name,
          std::vector<int32_t> &elements) {
  for (auto [info, argument] : llvm::zip(kernel.arguments(), arguments)) {
    raddle_tensor tensor = argument.get().tensor;
    if (info.name == name)
      argument = Tensor{elements.data(), info.type, {tensor.shape, tensor.shape + tensor.rank}};
  }
}

Json explained(const Kernel &kernel, const Arguments &arguments) {
  return Json::parse(kernel.explain(arguments, {.skipAlternatives = true}).json);
}

} // namespace raddle::test
