// Runs the kernels in kernels/ and compares them with the interpreter.
//
// Each comment of the form `# run: ...` before a kernel is one test. Its words are:
//
//   NAME=VALUE      a dimension or a scalar argument
//   -D NAME=VALUE   a parameter
//   -S KNOB=VALUE   a pin of the schedule
//   max_sms=N       so few SMs that each CTA takes several work items
//   placement=NAME  how the tensors lie in memory; see `placements`
//   target=NAME     the only target that the pins suit
//   tolerance=X     normal inputs, and results within X · (1 + |expected|); without it the inputs
//                   are small integers, and the results exact
#include "tests/execution/harness.h"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <utility>

namespace raddle::test {
namespace {

struct Case {
  std::filesystem::path file;
  std::string kernel;
  int ordinal = 0; ///< Among the kernel's runs.
  std::string words;
};

void PrintTo(const Case &entry, std::ostream *out) {
  *out << entry.file.filename().string() << " -k " << entry.kernel << entry.words;
}

std::vector<Case> readCases() {
  std::vector<std::filesystem::path> files(
      std::filesystem::directory_iterator(sourcePath("tests/execution/kernels")), {});
  std::ranges::sort(files);
  std::vector<Case> cases;
  for (const std::filesystem::path &file : files) {
    std::ifstream text(file);
    std::vector<std::string> runs;
    for (std::string line; std::getline(text, line);) {
      constexpr std::string_view run = "# run:", kernel = "kernel ";
      if (line.starts_with(run))
        runs.push_back(line.substr(run.size()));
      if (!line.starts_with(kernel))
        continue;
      std::string name = line.substr(kernel.size(), line.find_first_of("<(") - kernel.size());
      for (int ordinal = 0; const std::string &words : std::exchange(runs, {}))
        cases.push_back({file, name, ordinal++, words});
    }
  }
  return cases;
}

class Corpus : public testing::TestWithParam<Case> {
protected:
  void SetUp() override {
    CompileOptions options = optionsFor();
    options.kernel = GetParam().kernel;
    std::istringstream words(GetParam().words);
    for (std::string word; words >> word;) {
      Settings &settings = word == "-D"   ? options.parameters
                           : word == "-S" ? options.schedule
                                          : values;
      if (&settings != &values)
        words >> word;
      size_t equals = word.find('=');
      settings[word.substr(0, equals)] = word.substr(equals + 1);
    }
    if (values.contains("target") && values["target"] != target())
      GTEST_SKIP() << "is for " << values["target"];
    kernel = compileFile(GetParam().file, options);
    if (values.contains("tolerance"))
      tolerance = std::stod(values["tolerance"]);
    values.try_emplace("placement", "padded");
    values.try_emplace("max_sms", "0");
  }

  /// Runs the kernel on fresh data, and returns the tensors that it may write.
  std::map<std::string, Array> outputs(const Device &on, Placement placement) const {
    std::vector<int64_t> dimensions;
    for (const std::string &name : kernel->dimensions())
      dimensions.push_back(std::stoll(values.at(name)));
    std::map<std::string, Array> inputs, written;
    std::vector<Operand> operands;
    for (const raddle_argument_info &argument : kernel->arguments()) {
      if (!argument.is_tensor) {
        operands.emplace_back(std::stod(values.at(argument.name)));
        continue;
      }
      Data data = argument.access == RADDLE_OUT ? Data::Poison
                  : tolerance > 0               ? Data::Normal
                                                : Data::SmallIntegers;
      Array &array = (argument.access == RADDLE_IN ? inputs : written)[argument.name];
      array = Array(argument.type, kernel->argumentShape(operands.size(), dimensions), data,
                    operands.size());
      array.placement = placement;
      operands.emplace_back(&array);
    }
    run(*kernel, operands, {.maxSms = std::stoi(values.at("max_sms"))}, on);
    return written;
  }

  /// Compares the device with the interpreter, which has its tensors in plain row-major order.
  void check(Placement placement) const {
    std::map<std::string, Array> actual = outputs(device(), placement);
    for (const auto &[name, expected] : outputs(interpreter(), Placement::Dense))
      EXPECT_TRUE(agrees(actual.at(name), expected, tolerance)) << "in '" << name << "'";
  }

  std::optional<Kernel> kernel;
  Settings values;
  double tolerance = 0;
};

TEST_P(Corpus, MatchesTheInterpreter) {
  const auto *chosen =
      std::ranges::find(placements, values["placement"], [](auto entry) { return entry.first; });
  ASSERT_NE(chosen, std::end(placements)) << "no such placement";
  check(chosen->second);
}

class CorpusAnywhere : public Corpus {
protected:
  void SetUp() override {
    SKIP_WITHOUT_GPU();
    Corpus::SetUp();
  }
};

TEST_P(CorpusAnywhere, MatchesTheInterpreter) {
  for (auto [name, placement] : placements) {
    SCOPED_TRACE(name);
    check(placement);
  }
}

std::vector<Case> firstRuns() {
  std::vector<Case> cases = readCases();
  std::erase_if(cases, [](const Case &entry) { return entry.ordinal > 0; });
  return cases;
}

std::string nameOf(const testing::TestParamInfo<Case> &info) {
  return info.param.file.stem().string() + "_" + info.param.kernel + "_" +
         std::to_string(info.param.ordinal);
}

INSTANTIATE_TEST_SUITE_P(Kernels, Corpus, testing::ValuesIn(readCases()), nameOf);
INSTANTIATE_TEST_SUITE_P(Kernels, CorpusAnywhere, testing::ValuesIn(firstRuns()), nameOf);

} // namespace
} // namespace raddle::test
