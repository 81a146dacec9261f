#include "tools/raddle/problem.h"

#include "compiler/jit/elements.h"
#include "tools/raddle/flags.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/ranges.h>

#include <cstring>
#include <random>

namespace raddle::cli {
namespace {

using runtime::ElementType;

ElementType typeOf(const raddle_argument_info &info) { return static_cast<ElementType>(info.type); }

size_t positionOf(const std::string &name, const std::vector<std::string> &names, const char *what,
                  const Kernel &kernel) {
  auto found = llvm::find(names, name);
  if (found == names.end())
    throw UsageError(fmt::format("'{}' is no {} of {}", name, what, kernel.signature()));
  return found - names.begin();
}

Value parseScalar(const raddle_argument_info &info, llvm::StringRef text) {
  int64_t integer = 0;
  double real = 0;
  if (info.type == RADDLE_BOOL && (text == "true" || text == "false"))
    return text == "true";
  if (isFloat(typeOf(info)) && llvm::to_float(text, real))
    return real;
  if (llvm::to_integer(text, integer, 10))
    return integer;
  throw UsageError(fmt::format("--in {}={}: the argument takes a number of type {}", info.name,
                               text.str(), raddle_type_name(info.type)));
}

std::vector<int64_t> givenDimensions(const Kernel &kernel) {
  std::vector<std::string> names = kernel.dimensions();
  std::vector<int64_t> sizes(names.size(), -1);
  for (const auto &[name, text] : pairsOf(flags::dimensions)) {
    int64_t &size = sizes[positionOf(name, names, "dimension", kernel)];
    if (!llvm::to_integer(text, size, 10) || size < 0 || size > INT32_MAX)
      throw UsageError(
          fmt::format("--dim {}={}: a size is a whole number from 0 to {}", name, text, INT32_MAX));
  }
  return sizes;
}

/// Floats are standard normal, but e8m0 is a power of two from 1/4 to 4. Integers lie from 0 to 7.
void randomize(Array &array, std::mt19937_64 &random) {
  // Rounding is slow, so a large tensor draws from a pool of rounded values.
  constexpr size_t maxPool = size_t{1} << 16;
  size_t pooled = std::min(array.size(), maxPool);
  std::byte *data = array.bytes.data();
  std::normal_distribution<double> normal;
  for (size_t i = 0; i < pooled; ++i) {
    if (array.type == ElementType::E8M0)
      jit::storeFloat(array.type, data, i, 0.25 * (1 << random() % 5));
    else if (isFloat(array.type))
      jit::storeFloat(array.type, data, i, normal(random));
    else
      jit::storeInteger(array.type, data, i, random() % (array.type == ElementType::Bool ? 2 : 8));
  }
  size_t width = byteWidth(array.type), drawn = pooled * bitWidth(array.type) / 8 / width;
  for (size_t i = drawn; i < array.bytes.size() / width; ++i)
    std::memcpy(data + i * width, data + random() % drawn * width, width);
}

/// Positive, as scales and counts must be.
Value randomScalar(ElementType type, std::mt19937_64 &random) {
  if (isFloat(type))
    return std::uniform_real_distribution(0.0625, 0.25)(random);
  return type == ElementType::Bool ? random() % 2 : 1 + random() % 8;
}

} // namespace

Problem::Problem(const Kernel &kernel)
    : infos(kernel.arguments()), values(infos.size()), dimensions(givenDimensions(kernel)) {
  std::vector<std::string> names;
  for (const raddle_argument_info &info : infos) {
    names.emplace_back(info.name);
    leftOut.push_back(info.presence == RADDLE_ABSENT);
  }

  Arguments known(infos.size());
  for (const auto &[name, text] : pairsOf(flags::inputs)) {
    size_t i = positionOf(name, names, "argument", kernel);
    if (text == "None" && infos[i].presence == RADDLE_REQUIRED)
      throw UsageError(fmt::format("'{}' is not optional in {}", name, kernel.signature()));
    if (text == "None")
      leftOut[i] = true;
    else if (infos[i].is_tensor)
      known[i] = Tensor{nullptr, infos[i].type,
                        values[i].emplace<Array>(readNpy(text, typeOf(infos[i]))).shape};
    else
      values[i] = known[i] = parseScalar(infos[i], text);
  }

  dimensions = kernel.bindDimensions(known, dimensions);
}

std::vector<int64_t> Problem::shapeOf(const Kernel &kernel, size_t position) const {
  Arguments scalars(values.size());
  for (auto [scalar, value] : llvm::zip(scalars, values))
    if (const auto *given = std::get_if<Value>(&value))
      scalar = *given;
  return kernel.argumentShape(position, dimensions, scalars);
}

bool Problem::isMissing(size_t position) const {
  const auto *value = std::get_if<Value>(&values[position]);
  return !leftOut[position] && value && value->get().kind == RADDLE_VALUE_NONE;
}

void Problem::requireSizes(const Kernel &kernel) {
  std::vector<std::string> found;
  std::vector<std::string> missing;
  // A launch needs no size of a tensor that it leaves out.
  llvm::SmallVector<llvm::StringRef> needed;
  for (auto [i, info] : llvm::enumerate(infos))
    for (const char *extent : llvm::ArrayRef(info.shape, leftOut[i] ? 0 : info.rank))
      llvm::SplitString(extent, needed, " ()[],+-*/%?:<>=!&|^~");
  for (auto [name, size] : llvm::zip(kernel.dimensions(), dimensions)) {
    if (llvm::is_contained(needed, name))
      (size < 0 ? missing : found)
          .push_back(name + "=" + (size < 0 ? "SIZE" : std::to_string(size)));
    else if (size > 0)
      throw UsageError("only a tensor that is left out has the dimension " + name + ", so it is 0");
  }
  if (!missing.empty())
    throw UsageError(fmt::format("some sizes of {} aren't known; add --dim {}", kernel.signature(),
                                 fmt::join(missing, " --dim ")));
  sizes = llvm::join(found, " ");
}

Problem Problem::outline(const Kernel &kernel) {
  Problem problem(kernel);
  if (llvm::all_of(problem.dimensions, [](int64_t size) { return size < 0; }))
    return problem;
  problem.requireSizes(kernel);
  for (auto [i, info] : llvm::enumerate(problem.infos))
    if (info.is_tensor && problem.isMissing(i))
      problem.values[i] = Array{typeOf(info), problem.shapeOf(kernel, i)};
  return problem;
}

Problem::Problem(const Kernel &kernel, bool inventIntegers) : Problem(kernel) {
  requireSizes(kernel);
  for (auto [i, info] : llvm::enumerate(infos)) {
    if (!isMissing(i))
      continue;
    // Each argument has its own stream, so giving one doesn't change the others.
    std::seed_seq seeds{flags::seed & UINT32_MAX, flags::seed >> 32, uint64_t{i}};
    std::mt19937_64 random(seeds);
    if (!info.is_tensor) {
      values[i] = randomScalar(typeOf(info), random);
      continue;
    }
    bool isRead = info.access != RADDLE_OUT;
    if (isRead && !inventIntegers && !isFloat(typeOf(info)) && bitWidth(typeOf(info)) >= 32)
      throw UsageError(fmt::format("'{0}' holds integers, which may steer the kernel's work; add "
                                   "--in {0}=FILE.npy",
                                   info.name));
    Array &array = values[i].emplace<Array>(Array::zeros(typeOf(info), shapeOf(kernel, i)));
    if (isRead)
      randomize(array, random);
  }
}

size_t Problem::traffic() const {
  size_t bytes = 0;
  for (auto [info, value] : llvm::zip(infos, values))
    if (const auto *array = std::get_if<Array>(&value))
      bytes += array->bytes.size() * (info.access == RADDLE_INOUT ? 2 : 1);
  return bytes;
}

Placement::Placement(const Problem &problem, const Device &device) : problem(problem) {
  for (auto [i, value] : llvm::enumerate(problem.values)) {
    if (const auto *array = std::get_if<Array>(&value)) {
      Buffer &buffer = buffers.try_emplace(i, device, array->bytes).first->second;
      arguments.emplace_back(Tensor{buffer.data(), problem.infos[i].type, array->shape});
    } else {
      arguments.push_back(std::get<Value>(value));
    }
  }
}

Array Placement::fetch(size_t position) const {
  const auto &original = std::get<Array>(problem.values[position]);
  return {original.type, original.shape, buffers.at(position).read<std::byte>()};
}

} // namespace raddle::cli
