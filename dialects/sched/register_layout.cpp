#include "dialects/sched/register_layout.h"

#include "dialects/layout/algebra.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/MathExtras.h"

#include <numeric>

namespace raddle::sched {
using layout::Layout;
using llvm::ArrayRef;

namespace {

Coordinate columnMajorStrides(ArrayRef<int64_t> shape) {
  Coordinate strides(shape.size());
  std::exclusive_scan(shape.begin(), shape.end(), strides.begin(), int64_t{1}, std::multiplies{});
  return strides;
}

/// Joins digits that continue one another, so that equal layouts are written alike. Digits stay
/// apart where the index reaches `boundary`.
Layout encode(ArrayRef<Digit> digits, ArrayRef<int64_t> shape, int64_t boundary) {
  Digits joined;
  int64_t weight = 1;
  for (const Digit &digit : digits) {
    if (digit.extent == 1)
      continue;
    if (!joined.empty() && weight != boundary && joined.back().axis == digit.axis &&
        joined.back().extent * joined.back().stride == digit.stride)
      joined.back().extent *= digit.extent;
    else
      joined.push_back(digit);
    weight *= digit.extent;
  }
  Coordinate strides = columnMajorStrides(shape);
  std::vector<Layout> leaves;
  for (const Digit &digit : joined)
    leaves.emplace_back(digit.extent, digit.axis < 0 ? 0 : digit.stride * strides[digit.axis]);
  if (leaves.size() <= 1)
    return leaves.empty() ? Layout() : leaves.front();
  return Layout::tuple(std::move(leaves));
}

int64_t span(ArrayRef<Digit> digits, int axis) {
  int64_t extent = 1;
  for (const Digit &digit : digits)
    if (digit.axis == axis && digit.extent > 1)
      extent = std::max(extent, digit.extent * digit.stride);
  return extent;
}

} // namespace

RegisterLayout::RegisterLayout(ArrayRef<int64_t> shape, Layout threads, Layout values)
    : paddedShape(shape), threadMode(std::move(threads)), valueMode(std::move(values)) {}

RegisterLayout RegisterLayout::fromDigits(int rank, ArrayRef<Digit> threads,
                                          ArrayRef<Digit> values) {
  Coordinate shape;
  for (int axis : llvm::seq(rank))
    shape.push_back(std::max(span(threads, axis), span(values, axis)));
  return {shape, encode(threads, shape, warpSize), encode(values, shape, 0)};
}

Coordinate RegisterLayout::coordinateOf(int64_t position) const {
  Coordinate coordinate;
  for (int64_t extent : paddedShape) {
    coordinate.push_back(position % extent);
    position /= extent;
  }
  return coordinate;
}

Digits RegisterLayout::digitsOf(const Layout &mode) const {
  Digits digits;
  for (const Layout &leaf : mode.leaves()) {
    if (leaf.extent() == 1)
      continue;
    Digit &digit = digits.emplace_back(Digit{leaf.extent()});
    for (auto [axis, step] : llvm::enumerate(coordinateOf(leaf.stride())))
      if (step != 0)
        digit = {leaf.extent(), static_cast<int>(axis), step};
  }
  return digits;
}

bool RegisterLayout::coversShape() const {
  std::vector<Layout> moving;
  for (const Layout &leaf : Layout::tuple({threadMode, valueMode}).leaves())
    if (leaf.stride() != 0)
      moving.push_back(leaf);
  llvm::sort(moving, [](const Layout &a, const Layout &b) { return a.stride() < b.stride(); });
  Layout whole = moving.empty() ? Layout() : layout::coalesce(Layout::tuple(moving));
  int64_t elements = llvm::product_of(paddedShape);
  return whole.size() == elements && (elements == 1 || whole == Layout(elements, 1));
}

int64_t RegisterLayout::runLength(int axis) const {
  Digits digits = valueDigits();
  bool runs = !digits.empty() && digits.front().axis == axis && digits.front().stride == 1;
  return runs ? digits.front().extent : 1;
}

RegisterLayout RegisterLayout::inRuns(int axis) const {
  Digits run, others = valueDigits();
  for (int64_t length = 1;; length *= run.back().extent) {
    const Digit *next = llvm::find_if(
        others, [&](const Digit &digit) { return digit.axis == axis && digit.stride == length; });
    if (next == others.end())
      break;
    run.push_back(*next);
    others.erase(next);
  }
  run.append(others);
  return fromDigits(rank(), threadDigits(), run);
}

bool RegisterLayout::keepsInWarp(int axis, int64_t bits) const {
  auto isBinary = [&](const Digit &digit) {
    return digit.axis != axis || llvm::isPowerOf2_64(digit.stride);
  };
  int64_t weight = 1;
  for (const Digit &digit : threadDigits()) {
    bool isWarps = std::exchange(weight, weight * digit.extent) >= warpSize;
    int64_t own = (static_cast<int64_t>(llvm::PowerOf2Ceil(digit.extent)) - 1) * digit.stride;
    if (!isBinary(digit) || (isWarps && digit.axis == axis && (own & bits) != 0))
      return false;
  }
  return llvm::all_of(valueDigits(), isBinary);
}

RegisterLayout RegisterLayout::withAxes(ArrayRef<int64_t> sources) const {
  Digits threads = threadDigits(), values = valueDigits();
  for (Digit &digit : llvm::concat<Digit>(threads, values)) {
    const int64_t *found = llvm::find(sources, digit.axis);
    if (digit.axis < 0 || found == sources.end())
      digit = {digit.extent};
    else
      digit.axis = static_cast<int>(found - sources.begin());
  }
  llvm::erase_if(values, [](const Digit &digit) { return digit.axis < 0; });
  return fromDigits(static_cast<int>(sources.size()), threads, values);
}

RegisterLayout RegisterLayout::collapsed(int axis) const {
  auto sources = llvm::to_vector(llvm::seq<int64_t>(rank()));
  sources[axis] = -1;
  return withAxes(sources);
}

RegisterLayout RegisterLayout::resized(int axis, int64_t extent) const {
  if (extent == 1)
    return collapsed(axis);
  Digits threads = threadDigits(), values = valueDigits();
  int64_t threadSpan = span(threads, axis);
  llvm::erase_if(
      values, [&](const Digit &digit) { return digit.axis == axis && digit.stride >= threadSpan; });
  values.push_back({llvm::divideCeilSigned(extent, threadSpan), axis, threadSpan});
  return fromDigits(rank(), threads, values);
}

std::optional<RegisterLayout> RegisterLayout::decimated(int axis, int64_t step) const {
  if (runLength(axis) % step != 0)
    return std::nullopt;
  Digits threads = threadDigits(), values = valueDigits();
  for (Digit &digit : llvm::concat<Digit>(threads, values))
    if (digit.axis == axis)
      (digit.stride == 1 ? digit.extent : digit.stride) /= step;
  return fromDigits(rank(), threads, values);
}

RegisterLayout RegisterLayout::expanded(int axis, int64_t count) const {
  Digits threads = threadDigits(), values = valueDigits();
  for (Digit &digit : llvm::concat<Digit>(threads, values))
    if (digit.axis == axis)
      digit.stride *= count;
  values.insert(values.begin(), {count, axis, 1});
  return fromDigits(rank(), threads, values);
}

RegisterLayout RegisterLayout::partial(int axis, int64_t firstThread) const {
  Digits threads = threadDigits(), values = valueDigits();
  llvm::erase_if(values, [&](const Digit &digit) { return digit.axis == axis; });
  int64_t weight = 1, partials = 1;
  for (Digit &digit : threads) {
    if (digit.axis == axis && weight < firstThread)
      digit = {digit.extent};
    else if (digit.axis == axis)
      digit.stride = std::exchange(partials, partials * digit.extent);
    weight *= digit.extent;
  }
  return fromDigits(rank(), threads, values);
}

RegisterLayout RegisterLayout::scattered(int axis) const {
  RegisterLayout whole = partial(axis, warpSize);
  Digits threads, values = whole.valueDigits();
  // The run of neighbours goes last, since it makes for wide accesses.
  auto halveValues = [&]() -> Digit {
    for (bool cutsRun : {false, true}) {
      for (Digit &digit : values) {
        if (digit.extent % 2 != 0 || (digit.stride == 1 && !cutsRun))
          continue;
        Digit lowestBit{2, digit.axis, digit.stride};
        digit = {digit.extent / 2, digit.axis, 2 * digit.stride};
        return lowestBit;
      }
    }
    return {2}; // Both lanes hold all that is left.
  };
  int64_t weight = 1;
  for (Digit digit : whole.threadDigits()) {
    for (; weight < warpSize && digit.extent > 1; weight *= 2) {
      bool isAlong = threadCoordinate(weight)[axis] != 0;
      threads.push_back(isAlong ? halveValues() : Digit{2, digit.axis, digit.stride});
      digit = {digit.extent / 2, digit.axis, 2 * digit.stride};
    }
    threads.push_back(digit);
  }
  return fromDigits(rank(), threads, values);
}

std::optional<RegisterLayout> RegisterLayout::reshaped(ArrayRef<int64_t> shape) const {
  // Padding would end up between the elements of axes that join or part.
  if (llvm::product_of(shape) != llvm::product_of(paddedShape))
    return std::nullopt;
  bool isEven = true;
  auto cut = [&](const Digits &digits) {
    Digits pieces;
    for (Digit digit : digits) {
      if (digit.axis < 0) {
        pieces.push_back(digit);
        continue;
      }
      int64_t step = digit.stride * llvm::product_of(this->shape().drop_front(digit.axis + 1));
      for (int axis = static_cast<int>(shape.size()) - 1; isEven && digit.extent > 1; --axis) {
        int64_t inner = llvm::product_of(shape.drop_front(axis + 1)), outer = inner * shape[axis];
        if (step >= outer)
          continue;
        int64_t extent = std::min(digit.extent, outer / step);
        isEven = step % inner == 0 && outer % (step * extent) == 0 && digit.extent % extent == 0;
        pieces.push_back({extent, axis, step / inner});
        digit.extent /= extent;
        step *= extent;
      }
    }
    return pieces;
  };
  Digits threads = cut(threadDigits()), values = cut(valueDigits());
  if (!isEven)
    return std::nullopt;
  return fromDigits(static_cast<int>(shape.size()), threads, values);
}

llvm::hash_code hash_value(const RegisterLayout &layout) {
  return llvm::hash_combine(layout.shape(), layout.threads().str(), layout.values().str());
}

std::optional<WarpRows> warpRowsOf(const RegisterLayout &layout) {
  Digits threads = layout.threadDigits(), values = layout.valueDigits();
  bool isFragment = layout.rank() == 2 && threads.size() >= 2 && values.size() >= 3 &&
                    threads[0] == Digit{4, 1, 2} && threads[1] == Digit{8, 0, 1} &&
                    values[0] == Digit{2, 1, 1} && values[1] == Digit{2, 0, 8} &&
                    values[2].axis == 1 && values[2].stride == 8 && values[2].extent % 2 == 0;
  if (!isFragment)
    return std::nullopt;
  return WarpRows{8 * values[2].extent, layout.valueCount() / (4 * values[2].extent)};
}

RegisterLayout coalescedLayout(ArrayRef<int64_t> shape, int contiguousAxis, int64_t runLength,
                               int64_t warpgroups) {
  int rank = static_cast<int>(shape.size());
  llvm::SmallVector<int> innermostFirst{contiguousAxis};
  for (int axis : llvm::reverse(llvm::seq(rank)))
    if (axis != contiguousAxis)
      innermostFirst.push_back(axis);

  // Shorter runs are better than idle threads.
  int64_t share = llvm::product_of(shape) / (warpgroups * warpgroupSize);
  while (runLength > 1 && (runLength > share || shape[contiguousAxis] % runLength != 0))
    runLength /= 2;

  Coordinate covered(rank, 1);
  auto take = [&](int axis, int64_t extent) {
    return Digit{extent, axis, std::exchange(covered[axis], covered[axis] * extent)};
  };
  auto takeFirstOpen = [&](auto &&axes, int64_t extent) {
    for (int axis : axes)
      if (covered[axis] < shape[axis])
        return take(axis, extent);
    return Digit{extent};
  };

  Digits values{take(contiguousAxis, runLength)}, threads;
  for (int64_t lanes = 1; lanes < warpSize; lanes *= 2)
    threads.push_back(takeFirstOpen(innermostFirst, 2));
  for (int64_t warps = warpgroups * warpgroupSize / warpSize; warps > 1;) {
    int64_t factor = warps % 2 == 0 ? 2 : warps;
    threads.push_back(takeFirstOpen(llvm::reverse(innermostFirst), factor));
    warps /= factor;
  }
  for (int axis : innermostFirst)
    values.push_back(take(axis, llvm::divideCeilSigned(shape[axis], covered[axis])));
  return RegisterLayout::fromDigits(rank, threads, values);
}

} // namespace raddle::sched
