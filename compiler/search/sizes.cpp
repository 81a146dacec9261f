#include "compiler/search/sizes.h"

#include "compiler/model/workload.h"
#include "runtime/arguments.h"

#include <numbers>
#include <random>

namespace raddle::jit {
namespace {

using runtime::Bindings;
using runtime::Tensor;

constexpr float assumedFloat = 0.125;

void makeDense(Tensor &tensor, const Tensor &example) {
  // The stride of an axis of one element says nothing, so that axis lies as in a row-major tensor.
  auto depthOf = [&](int32_t axis) {
    return example.shape[axis] > 1   ? std::abs(example.strides[axis])
           : axis == tensor.rank - 1 ? 0
                                     : INT64_MAX - axis;
  };
  auto order = llvm::to_vector(llvm::seq(tensor.rank));
  std::ranges::stable_sort(order, {}, depthOf);
  int64_t stride = 1;
  for (int32_t axis : order) {
    bool repeats = tensor.shape[axis] == 1 || (example.shape[axis] > 1 && depthOf(axis) == 0);
    tensor.strides[axis] = repeats ? 0 : stride;
    if (!repeats && llvm::MulOverflow(stride, tensor.shape[axis], stride))
      stride = runtime::mapStrideLimit;
  }
}

/// Between the numbers of three significant bits that lie around `size`.
int64_t roundStepOf(int64_t size) {
  return std::max<int64_t>(static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size))) / 4,
                           1);
}

/// Models mostly have such round sizes, and otherwise multiples of 8. Any size is likely where the
/// range is wide, but most of a card's time goes to large powers of two.
int64_t drawSize(SizeRange range, double share, std::mt19937 &random) {
  constexpr int64_t multiple = 8;
  auto roll = random() % 4;
  if (range.most / 16 > range.least && roll == 0)
    return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(range.most))) >> random() % 4;
  double least = static_cast<double>(std::max<int64_t>(range.least, 1));
  auto size =
      static_cast<int64_t>(least * std::pow((static_cast<double>(range.most) + 1) / least, share));
  bool isCoarse = 2 * range.most < 3 * range.least ? roll > 0 : roll == 1;
  size = llvm::alignTo(size, isCoarse                     ? roundStepOf(size)
                             : size > multiple * multiple ? multiple
                                                          : 1);
  return std::clamp(size, range.least, range.most);
}

bool isDimension(const runtime::Expr &extent, size_t dimension) {
  return extent.op == runtime::Expr::Op::Dimension && std::cmp_equal(extent.integer, dimension);
}

bool hasDimension(const runtime::Argument &tensor, size_t dimension) {
  return llvm::any_of(tensor.shape, [&](auto &extent) { return isDimension(extent, dimension); });
}

/// The first, unless its matrix and another both have a different dimension as their slow axis.
/// Those are the tokens of a weight's gradient.
size_t leadingDimensionOf(const runtime::Signature &signature,
                          llvm::ArrayRef<runtime::TensorClass> tensors) {
  std::optional<runtime::Expr> slow;
  for (auto [argument, tensor] : llvm::zip(signature.arguments, tensors)) {
    std::optional<runtime::Expr> own;
    if (argument.shape.size() == 2 && tensor.unitAxis >= 0)
      own = argument.shape[1 - tensor.unitAxis];
    if (slow && own == slow)
      return slow->integer;
    if (slow || !hasDimension(argument, 0))
      continue;
    if (!own || own->op != runtime::Expr::Op::Dimension || own->integer == 0)
      break;
    slow = own;
  }
  return 0;
}

/// With its count of variants. The best tiles change with each round of work items, and a batch has
/// many rounds sooner than a matrix's rows do.
std::pair<SizeRange, size_t> leadingClassOf(int64_t size, bool isBatch, bool hasCodes) {
  constexpr int64_t few = 64, many = 8192;
  constexpr size_t inAll = 12;
  // Each row of a tile costs time beside decoding, where other thin products wait for memory.
  size_t forFew = isBatch ? 8 : hasCodes ? 5 : 3;
  if (size <= few)
    return {{1, few}, forFew};
  if (size <= many)
    return {{few + 1, many}, inAll - forFew};
  auto below = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(size - 1)));
  return {{below + 1, 2 * below}, 6};
}

/// Such as 43 × 256. A length that grows by one meets few of these.
bool isRound(int64_t size) {
  constexpr int mostBits = 6, leastZeros = 5;
  auto bits = static_cast<uint64_t>(size);
  return std::countr_zero(bits) >= std::max<int>(leastZeros, std::bit_width(bits) - mostBits);
}

} // namespace

LaunchClass::LaunchClass(const runtime::Signature &signature,
                         llvm::ArrayRef<runtime::TensorClass> tensors,
                         llvm::ArrayRef<int64_t> dimensions) {
  size_t leading = leadingDimensionOf(signature, tensors);
  bool isBatch = llvm::any_of(signature.arguments, [&](const runtime::Argument &tensor) {
    return std::ranges::count(tensor.shape, runtime::Expr::Op::Dimension, &runtime::Expr::op) > 2 &&
           isDimension(tensor.shape.front(), leading);
  });
  bool hasCodes = llvm::any_of(signature.arguments, [&](const runtime::Argument &tensor) {
    using enum runtime::ElementType;
    return llvm::is_contained({I8, U8, I4, U4, E2M1}, tensor.type) &&
           !hasDimension(tensor, leading);
  });
  for (auto [position, size] : llvm::enumerate(dimensions)) {
    auto isWeight = [&](const runtime::Argument &tensor) {
      return hasDimension(tensor, position) && !hasDimension(tensor, leading);
    };
    if (position == leading) {
      std::tie(ranges.emplace_back(), variants) = leadingClassOf(size, isBatch, hasCodes);
    } else if (isRound(size) && llvm::any_of(signature.arguments, isWeight)) {
      ranges.push_back({size, size});
    } else {
      int64_t below = std::max<int64_t>(size, 1) - 1, step = roundStepOf(below);
      ranges.push_back({below / step * step + 1, (below / step + 1) * step});
    }
  }
}

Bindings launchAt(const runtime::Signature &signature, llvm::ArrayRef<runtime::TensorClass> tensors,
                  llvm::ArrayRef<int64_t> dimensions) {
  Bindings example;
  for (auto [position, argument] : llvm::enumerate(signature.arguments)) {
    runtime::Value &value = example.arguments.emplace_back();
    if (!argument.isTensor) {
      value = isFloat(argument.type)
                  ? runtime::Number(assumedFloat)
                  : runtime::Number(holds(argument.type, guessedInteger) ? guessedInteger : 1);
      continue;
    }
    Tensor tensor{.name = argument.name,
                  .type = argument.type,
                  .rank = static_cast<int32_t>(argument.shape.size()),
                  .isAbsent = argument.presence == runtime::Presence::Absent};
    for (int32_t axis : llvm::seq(tensor.isAbsent ? 0 : tensor.rank)) {
      tensor.shape[axis] = 2;
      bool isUnit = position < tensors.size() && tensors[position].unitAxis == axis;
      tensor.strides[axis] = isUnit ? 1 : 1 + tensor.rank - axis;
    }
    value = tensor;
  }
  return resized(signature, std::move(example), dimensions);
}

Bindings resized(const runtime::Signature &signature, Bindings example,
                 llvm::ArrayRef<int64_t> dimensions) {
  example.dimensions = dimensions;
  for (auto [value, argument] : llvm::zip(example.arguments, signature.arguments)) {
    auto *tensor = std::get_if<Tensor>(&value);
    if (!tensor || tensor->isAbsent)
      continue;
    Tensor before = *tensor;
    for (auto [extent, declared] : llvm::zip(tensor->shape, argument.shape))
      extent = std::clamp<int64_t>(runtime::Evaluator(example).integer(declared), 0, INT32_MAX);
    if (tensor->shape != before.shape || !before.data)
      makeDense(*tensor, before);
  }
  return example;
}

std::vector<Bindings> drawLaunches(const runtime::Signature &signature,
                                   llvm::ArrayRef<runtime::TensorClass> tensors,
                                   const SizeRanges &ranges, size_t count) {
  constexpr size_t patience = 32, fewest = 8;
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed): choices must repeat.
  const SizeRange *widest = std::ranges::max_element(
      ranges, {}, [](SizeRange range) { return range.most / (range.least + 1); });
  std::vector<Bindings> fitting, others;
  for (size_t draw = 0; draw < patience * count && fitting.size() < count; ++draw) {
    llvm::SmallVector<int64_t> sizes;
    for (const SizeRange &range : ranges) {
      // Steps of the golden ratio leave no gaps along the widest range.
      double share = &range == widest ? std::fmod(static_cast<double>(draw) * std::numbers::phi, 1)
                                      : std::ldexp(static_cast<double>(random()), -32);
      sizes.push_back(drawSize(range, share, random));
    }
    Bindings launch = launchAt(signature, tensors, sizes);
    std::vector<Bindings> &kept = meetsRequirements(signature, launch) ? fitting : others;
    if (kept.size() < count)
      kept.push_back(std::move(launch));
  }
  return fitting.size() < std::min(fewest, count) ? others : fitting;
}

void forEachSize(const SizeRanges &ranges,
                 llvm::function_ref<void(llvm::ArrayRef<int64_t>)> visit) {
  constexpr double mostPoints = 1 << 17;
  auto varying = llvm::count_if(ranges, [](SizeRange range) { return range.least < range.most; });
  double side =
      std::max(2.0, std::pow(mostPoints, 1 / std::max(static_cast<double>(varying), 1.0)));
  std::vector<int64_t> sizes;
  auto walk = [&](auto &self) -> void {
    if (sizes.size() == ranges.size())
      return visit(sizes);
    auto [least, most] = ranges[sizes.size()];
    double growth =
        static_cast<double>(most - least) < side
            ? 1
            : std::pow(static_cast<double>(most) / static_cast<double>(least + 1), 1 / side);
    for (int64_t size = least;;) {
      sizes.push_back(size);
      self(self);
      sizes.pop_back();
      if (size == most)
        break;
      size = std::clamp(static_cast<int64_t>(static_cast<double>(size) * growth), size + 1, most);
    }
  };
  walk(walk);
}

} // namespace raddle::jit
