// What all trials share: the launch, the clock of each stage, and who is to blame for an error.
#pragma once

#include "tests/generated/launch.h"
#include "tests/generated/trial.h"

namespace raddle::test {

class Attempt {
public:
  Attempt(const std::string &text, const Device &device, const std::string &target);
  Attempt(const Attempt &) = delete;
  virtual ~Attempt() = default;

  Outcome run();

protected:
  enum Stage : uint8_t { Interpreting, Compiling, Assembling, Running };

  /// What is wrong with a result, or nothing.
  virtual std::string compare() = 0;
  virtual Verdict blame(const Error &error) const;

  void enter(Stage next);
  static bool exceedsBudget(std::string_view message);

  const std::string &text;
  const Device &device;
  Launch launch;
  CompileOptions options;
  Measures measures;

private:
  Stage stage = Interpreting;
  double ownSeconds, childSeconds;
};

} // namespace raddle::test
