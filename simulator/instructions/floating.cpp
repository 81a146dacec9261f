// Floating-point arithmetic. It is done in double and rounded once to the instruction's type,
// which gives the correctly rounded result. Approximate instructions are thus better than the
// card's.
#include "simulator/instructions/decoder.h"

#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cmath>

namespace raddle::simulator {
namespace {

struct Operation {
  size_t sources = 0;
  double (*function)(double, double, double) = nullptr;
  /// The same for a whole warp of f32 that round to nearest, which is most of what kernels do.
  void (*singles)(const Inputs &, bool flush, Lanes &) = nullptr;
};

float flushed(float value, bool flush) {
  return flush && std::abs(value) < FLT_MIN ? std::copysign(0.0F, value) : value;
}

template <typename Function>
void mapSingles(const Inputs &inputs, bool flush, Lanes &result) {
  constexpr uint32_t canonicalNaN = 0x7FFFFFFF;
  const Lanes &a = *inputs[0];
  const Lanes &b = inputs[1] ? *inputs[1] : a;
  const Lanes &c = inputs[2] ? *inputs[2] : a;
  for (int32_t lane = 0; lane < warpSize; ++lane) {
    auto of = [&](const Lanes &bits) {
      return flushed(std::bit_cast<float>(static_cast<uint32_t>(bits[lane])), flush);
    };
    double exact = Function()(of(a), of(b), of(c));
    auto value = static_cast<float>(flush && std::abs(exact) < FLT_MIN ? exact * 0 : exact);
    result[lane] = std::isnan(value) ? canonicalNaN : std::bit_cast<uint32_t>(value);
  }
}

template <typename Function>
Operation operationOf(size_t sources, Function function) {
  return {sources, function, mapSingles<Function>};
}

double smaller(double a, double b) {
  return a < b || std::isnan(b) || (a == b && std::signbit(a)) ? a : b;
}

double larger(double a, double b) { return -smaller(-a, -b); }

/// An f32 FMA is the one operation whose result can change by rounding to double first.
double fusedSingle(double a, double b, double c) { return std::fmaf(a, b, c); }

/// Empty for an unknown name.
std::optional<Operation> findOperation(std::string_view name, size_t sources, bool single) {
#define OF(sources, value) operationOf(sources, [](double a, double b, double c) { return value; })
  static const std::map<std::string_view, Operation> table = {
      {"add", OF(2, a + b)},
      {"sub", OF(2, a - b)},
      {"mul", OF(2, a * b)},
      {"div", OF(2, a / b)},
      {"fma", OF(3, std::fma(a, b, c))},
      {"mad", OF(3, std::fma(a, b, c))},
      {"min", OF(2, smaller(a, b))},
      {"max", OF(2, larger(a, b))},
      {"neg", OF(1, -a)},
      {"abs", OF(1, std::abs(a))},
      {"copysign", OF(2, std::copysign(b, a))},
      {"rcp", OF(1, 1 / a)},
      {"sqrt", OF(1, std::sqrt(a))},
      {"rsqrt", OF(1, 1 / std::sqrt(a))},
      {"ex2", OF(1, std::exp2(a))},
      {"lg2", OF(1, std::log2(a))},
      {"sin", OF(1, std::sin(a))},
      {"cos", OF(1, std::cos(a))},
      {"tanh", OF(1, std::tanh(a))}};
  static const std::map<std::string_view, Operation> ofThreeSingles = {
      {"fma", OF(3, fusedSingle(a, b, c))},
      {"mad", OF(3, fusedSingle(a, b, c))},
      {"min", OF(3, smaller(smaller(a, b), c))},
      {"max", OF(3, larger(larger(a, b), c))}};
#undef OF
  if (single && sources == 3 && ofThreeSingles.contains(name))
    return ofThreeSingles.at(name);
  return table.contains(name) ? std::optional(table.at(name)) : std::nullopt;
}

/// Sets the host's rounding mode while it lives.
class HostRounding {
public:
  explicit HostRounding(Rounding rounding) : directed(rounding != Rounding::NearestEven) {
    if (directed)
      std::fesetround(rounding == Rounding::Up     ? FE_UPWARD
                      : rounding == Rounding::Down ? FE_DOWNWARD
                                                   : FE_TOWARDZERO);
  }
  ~HostRounding() {
    if (directed)
      std::fesetround(FE_TONEAREST);
  }

private:
  bool directed;
};

struct Arithmetic {
  Operation operation;
  Type type;
  Rounding rounding = Rounding::NearestEven;
  bool flush = false;
  bool saturate = false;
  bool relu = false;
  bool propagateNaN = false;
  bool magnitudes = false;
  /// Of all sources but the last, which differs from `type` where precisions are mixed.
  FloatFormat leading = type.format;

  uint64_t element(const Inputs &inputs, int32_t lane, int32_t shift) const {
    std::array<double, 3> in{};
    for (size_t i = 0; i < operation.sources; ++i) {
      FloatFormat format = i + 1 < operation.sources ? leading : type.format;
      in[i] = format.decode((*inputs[i])[lane] >> shift);
      in[i] = flush ? format.flush(in[i]) : in[i];
      in[i] = magnitudes ? std::abs(in[i]) : in[i];
    }
    double result = operation.function(in[0], in[1], in[2]);
    if (propagateNaN && (std::isunordered(in[0], in[1]) || std::isnan(in[2])))
      result = NAN;
    if (saturate)
      result = result > 0 ? std::min(result, 1.0) : 0;
    if (relu && result < 0)
      result = 0;
    return type.format.encode(flush ? type.format.flush(result) : result, rounding) << shift;
  }

  void operator()(const Inputs &inputs, Lanes &result) const {
    if (leading == f32 && type.count == 1 && rounding == Rounding::NearestEven &&
        !(saturate || relu || propagateNaN || magnitudes))
      return operation.singles(inputs, flush, result);
    HostRounding mode(rounding);
    for (int32_t lane = 0; lane < warpSize; ++lane)
      result[lane] =
          element(inputs, lane, 0) | (type.count == 2 ? element(inputs, lane, type.bits) : 0);
  }
};

Action decodeClassTest(Decoder &decoder) {
  int32_t test =
      decoder.requireOneOf({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  FloatFormat format = decoder.type().format;
  return lanewise<1>(decoder, [=](uint64_t bits) {
    double value = format.decode(bits);
    bool subnormal = value != 0 && format.flush(value) == 0;
    return std::array{std::isfinite(value),
                      std::isinf(value),
                      !std::isnan(value),
                      std::isnan(value),
                      std::isfinite(value) && !subnormal,
                      subnormal}[test];
  });
}

} // namespace

Action decodeFloating(Decoder &decoder) {
  if (!decoder.hasFloatType())
    return {};
  if (decoder.name == "testp")
    return decodeClassTest(decoder);
  Type type = decoder.type();
  std::optional<Operation> operation =
      findOperation(decoder.name, decoder.operandCount() - 1, type.format == f32);
  if (!operation || type.isNarrow())
    return {};
  bool ofThree = (decoder.name == "min" || decoder.name == "max") && operation->sources == 3;
  decoder.ignore({"approx", "full"});
  Arithmetic arithmetic{.operation = *operation,
                        .type = type,
                        .rounding = decoder.rounding().value_or(Rounding::NearestEven),
                        .flush = decoder.take("ftz"),
                        .saturate = decoder.take("sat"),
                        .relu = decoder.take("relu"),
                        .propagateNaN = decoder.take("NaN"),
                        .magnitudes = ofThree && decoder.take("abs")};
  if (int32_t half = type.format == f32 ? decoder.takeOneOf({"f16", "bf16"}) : -1; half >= 0)
    arithmetic.leading = half ? bf16 : f16;
  if (ofThree || arithmetic.leading != type.format || (type.format == f32 && type.count == 2))
    decoder.requireArchitecture(ptx::Architecture::Blackwell);
  return mapLanes(decoder, arithmetic.operation.sources, arithmetic);
}

} // namespace raddle::simulator
