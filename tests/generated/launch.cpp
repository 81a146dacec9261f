#include "tests/generated/launch.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <random>
#include <sstream>

namespace raddle::test {
namespace {

/// The shape with rows longer by what makes them an odd multiple of `bytes`.
Shape withLongerRows(Shape shape, raddle_type type, int64_t bytes) {
  int64_t unit = std::max<int64_t>(8 * bytes / raddle_type_bits(type), 1);
  shape.back() = ((shape.back() + unit - 1) / unit | 1) * unit;
  return shape;
}

int64_t strideOf(const Array &array, size_t axis) {
  return std::reduce(array.shape.begin() + static_cast<int64_t>(axis) + 1, array.shape.end(),
                     int64_t{1}, std::multiplies());
}

void repeatAlong(Array &array, size_t axis) {
  array.repeatedAxis = axis;
  int64_t stride = strideOf(array, axis);
  for (int64_t i = 0; i < std::ssize(array.values); ++i)
    if (i / stride % array.shape[axis] > 0)
      array.values[i] = array.values[i - stride];
}

void hideAlong(Array &array, size_t axis, int64_t valid) {
  int64_t stride = strideOf(array, axis);
  for (int64_t i = 0; i < std::ssize(array.values); ++i)
    if (i / stride % array.shape[axis] >= valid)
      array.values[i] = NAN;
}

/// With `aligned`, the argument is the start of each of the array's rows.
Array arrayFor(const raddle_argument_info &argument, const Shape &shape, Words words,
               uint32_t seed) {
  auto bytes = static_cast<int64_t>(numberIn(words, "aligned"));
  Array array(argument.type, bytes ? withLongerRows(shape, argument.type, bytes) : shape,
              Data::Poison);
  array.placement = bytes ? Placement::Dense : Placement::Padded;
  for (auto [name, placement] : placements)
    if (name == words["placement"])
      array.placement = placement;
  if (!words.contains("from"))
    return array;
  std::mt19937 engine(seed);
  std::vector<double> &values = array.values;
  double least = numberIn(words, "from");
  auto count = static_cast<uint32_t>(numberIn(words, "to") - least + 1);
  for (double &value : values)
    value = roundTo(array.type, least + (words.contains("real")
                                             ? static_cast<double>(engine()) * 0x1p-32 * (count - 1)
                                             : static_cast<double>(engine() % count)));
  if (words.contains("coarse"))
    std::ranges::transform(values, values.begin(), std::bind_front(roundTo, RADDLE_E4M3));
  if (words.contains("holes"))
    std::ranges::replace_if(values, [&](double) { return engine() % 4 == 0; }, NAN);
  if (words.contains("valid"))
    hideAlong(array, std::stoul(words["along"]), std::stol(words["valid"]));
  if (words["order"] == "ascending")
    std::partial_sum(values.begin(), values.end(), values.begin());
  if (words["order"] == "shuffled") {
    std::iota(values.begin(), values.end(), least);
    for (size_t i = 1; i < values.size(); ++i)
      std::swap(values[i], values[engine() % (i + 1)]);
  }
  if (words.contains("repeated"))
    repeatAlong(array, std::stoul(words["repeated"]));
  return array;
}

} // namespace

double numberIn(const Words &words, const std::string &key) {
  return words.contains(key) ? std::stod(words.at(key)) : 0;
}

Launch::Launch(const std::string &text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    constexpr std::string_view tensor = "# tensor ";
    size_t colon = line.find(':');
    if (!line.starts_with("# run:") && !line.starts_with(tensor))
      continue;
    Words &own = line.starts_with(tensor)
                     ? tensors[line.substr(tensor.size(), colon - tensor.size())]
                     : values;
    std::istringstream words(line.substr(colon + 1));
    for (std::string word; words >> word;) {
      Words &kind = word == "-S" ? pins : word == "-D" ? settings : own;
      if (&kind != &own)
        words >> word;
      kind[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
    }
  }
}

Placed::Placed(const Kernel &kernel, Launch launch, const Device &device, const Arrays &given) {
  std::vector<int64_t> dimensions;
  for (const std::string &name : kernel.dimensions())
    dimensions.push_back(static_cast<int64_t>(numberIn(launch.values, name)));
  auto seed = 1000 * static_cast<uint32_t>(numberIn(launch.values, "seed"));
  Arguments scalars;
  for (const raddle_argument_info &argument : kernel.arguments()) {
    double value = numberIn(launch.values, argument.name);
    scalars.push_back(argument.is_tensor                ? Value()
                      : unitRoundoff(argument.type) > 0 ? Value(value)
                                                        : Value(static_cast<int64_t>(value)));
  }
  for (const raddle_argument_info &argument : kernel.arguments()) {
    if (!argument.is_tensor) {
      arguments.push_back(scalars[arguments.size()]);
      continue;
    }
    const Words &words = launch.tensors[argument.name];
    if (words.contains("absent")) {
      arguments.emplace_back();
      continue;
    }
    Shape shape = kernel.argumentShape(arguments.size(), dimensions, scalars);
    Array array = arrayFor(argument, shape, words, seed++);
    if (auto found = given.find(argument.name); found != given.end()) {
      if (found->second.shape != shape)
        throw Error(RADDLE_INVALID_ARGUMENT, "the shapes of '" + found->first + "' differ");
      std::ranges::transform(found->second.values, array.values.begin(),
                             std::bind_front(roundTo, array.type));
    }
    DeviceArray memory(device, array);
    raddle::Tensor tensor = memory.tensor();
    tensor.shape = shape;
    arguments.emplace_back(tensor);
    tensors.push_back({argument.name, argument.access != RADDLE_IN, numberIn(words, "tolerance"),
                       std::move(array), std::move(memory)});
  }
}

} // namespace raddle::test
