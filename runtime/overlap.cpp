#include "runtime/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace raddle::runtime {
namespace {

/// A sum of terms step · x, where each x is free from 0 to its bound.
class BoundedSum {
public:
  void add(int64_t step, int64_t bound) {
    if (step == 0 || bound == 0)
      return;
    Term *end = terms.data() + count;
    Term *place = std::find_if(terms.data(), end, [&](Term term) { return term.step <= step; });
    if (place != end && place->step == step) {
      place->bound += bound;
      return;
    }
    std::move_backward(place, end, end + 1);
    *place = {step, bound};
    ++count;
  }

  bool reaches(int64_t target) {
    for (int i = count - 1; i >= 0; --i) {
      terms[i].most = terms[i + 1].most + terms[i].step * terms[i].bound;
      terms[i].divisor = std::gcd(terms[i + 1].divisor, terms[i].step);
    }
    return search(0, target);
  }

private:
  struct Term {
    int64_t step = 0;
    int64_t bound = 0;
    // Of this term and the later ones together.
    int64_t most = 0;
    int64_t divisor = 0;
  };

  // With the largest steps first, axes that nest leave two or three choices at each level.
  bool search(int level, int64_t target) {
    const Term &term = terms[level];
    if (target == 0)
      return true;
    if (target < 0 || target > term.most || target % term.divisor != 0)
      return false;
    for (int64_t x = std::min(term.bound, target / term.step);
         x >= 0 && target - x * term.step <= terms[level + 1].most; --x)
      if (--stepsLeft < 0 || search(level + 1, target - x * term.step))
        return true;
    return false;
  }

  std::array<Term, 2 * maxRank + 2> terms; // By falling step; an empty term ends them.
  int count = 0;
  int64_t stepsLeft = 1'000'000;
};

} // namespace

bool overlap(const Tensor &first, const Tensor &second) {
  ByteRange a = first.hull();
  ByteRange b = second.hull();
  if (a.end <= b.begin || b.end <= a.begin)
    return false;

  if (isPacked(first.type) || isPacked(second.type))
    return overlap(first.inWholeBytes(), second.inWholeBytes());

  // They overlap if an offset from one's start and one from the other's end sum to that distance.
  auto distance = static_cast<int64_t>(b.end - a.begin);
  int64_t unit = std::gcd(std::gcd(byteWidth(first.type), byteWidth(second.type)), distance);
  BoundedSum sum;
  for (const Tensor *tensor : {&first, &second}) {
    int64_t width = byteWidth(tensor->type) / unit;
    sum.add(1, width - 1);
    for (int32_t axis = 0; axis < tensor->rank; ++axis)
      sum.add(std::abs(tensor->strides[axis]) * width, tensor->shape[axis] - 1);
  }
  return sum.reaches(distance / unit - 1);
}

bool overlapsItself(const Tensor &tensor) {
  if (tensor.empty())
    return false;
  // It does if steps along later axes, in either direction, can cancel steps along one axis.
  int64_t laterReach = 0;
  for (int32_t axis = tensor.rank - 1; axis >= 0; --axis) {
    int64_t step = std::abs(tensor.strides[axis]);
    if (tensor.shape[axis] > 1 && step <= laterReach) {
      BoundedSum sum;
      sum.add(step, tensor.shape[axis] - 2);
      for (int32_t later = axis + 1; later < tensor.rank; ++later)
        sum.add(std::abs(tensor.strides[later]), 2 * (tensor.shape[later] - 1));
      if (sum.reaches(laterReach - step))
        return true;
    }
    laterReach += step * (tensor.shape[axis] - 1);
  }
  return false;
}

} // namespace raddle::runtime
