// Compiles one kernel, runs it, and compares it with the interpreter.
//
// A kernel's file says how to launch it, in comments of these two forms:
//
//   # run: NAME=VALUE     a dimension or a scalar argument
//          -S KNOB=VALUE  a pin of the schedule
//          max_sms=N      as for a launch
//          workspace=none the launch gets none
//          seed=N         of the simulator's interleaving, and of the data
//          -D grad.…=…    asks for the gradient, which gradients/trial.h then checks
//          apart          the device runs the gradient's halves, and not one kernel
//
//   # tensor NAME: from=A to=B      random integers, rounded to the type; without them, poison
//                  real             any numbers between those
//                  coarse           rounded to e4m3
//                  holes            a quarter of them are NaN
//                  valid=N along=A  along axis A, all but the first N are NaN
//                  order=ascending  the running sums of those
//                  order=shuffled   the integers from A up, once each
//                  placement=NAME   how it lies in memory; see `placements`
//                  aligned=N        its rows lie an odd multiple of N bytes apart, or of an element
//                  repeated=AXIS    that axis has a stride of 0
//                  tolerance=X      how far an element may be off; without it, not at all
//                  absent           it is optional, and left out
#pragma once

#include "raddle/raddle.hpp"

#include <array>

namespace raddle::test {

enum class Verdict : uint8_t {
  Agrees,
  Refused, ///< By a budget of the GPU, which is no failure.
  Wrong,
  Fault,    ///< The simulator or the driver raised an alarm.
  Rejected, ///< The compiler gave any other error.
  Crash,
  Hang,
  Invalid, ///< The front end or the interpreter refuses the kernel, which is the generator's fault.
};

inline constexpr std::array verdictNames{"agrees",   "refused", "wrong", "fault",
                                         "rejected", "crash",   "hang",  "invalid"};

inline constexpr std::array stageNames{"interpreting", "compiling", "assembling", "running"};

/// Trivially copyable, so that one process can send it to another.
struct Measures {
  int pins = 0;
  int refusedPins = 0;
  bool isExact = true;       ///< Whether no tensor has a tolerance.
  bool isVaried = false;     ///< Whether some result takes more than two values.
  bool isConclusive = false; ///< Whether finite differences held each gradient to a few percent.
  std::array<double, stageNames.size()> seconds = {}; ///< Of processor time.
};

struct Outcome {
  Verdict verdict = Verdict::Agrees;
  std::string message;
  Measures measures = {};

  bool isFailure() const { return verdict > Verdict::Refused; }
};

/// A pin that the compiler refuses is counted and dropped.
Outcome tryKernel(const std::string &text, const Device &device, const std::string &target);

} // namespace raddle::test
