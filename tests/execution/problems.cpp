#include "tests/execution/problems.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace raddle::test {

std::vector<Expected> productRow(const Array &a, const Array &b, int64_t row) {
  int64_t depth = a.shape[1];
  // Hopper cuts each 8-bit product to 13 bits of a running sum of up to 128 of them.
  double error = isNarrowFloat(a.type) ? 0x1p-10 : 4e-6;
  std::vector<Expected> sums(b.shape[0]);
  for (int64_t column = 0; auto &[value, slack] : sums) {
    for (int64_t k = 0; k < depth; ++k) {
      double term = a.values[row * depth + k] * b.values[column * depth + k];
      value += term;
      slack += error * std::abs(term);
    }
    ++column;
  }
  return sums;
}

testing::AssertionResult isProduct(const Array &c, const Array &a, const Array &b) {
  return matches(c, std::ssize(b.values),
                 [&](const Shape &row) { return productRow(a, b, row[0]); });
}

Gemm::Gemm(int64_t m, int64_t n, int64_t k, Data data, raddle_type type)
    : a(type, {m, k}, data, 1), b(type, {n, k}, data, 2), c(type, {m, n}, Data::Poison),
      data(data) {}

testing::AssertionResult Gemm::check(const Kernel &kernel, LaunchOptions options) {
  c.fill(NAN);
  run(kernel, {&a, &b, &c}, options);
  if (data == Data::Normal)
    return isProduct(c, a, b);

  Array exact = c;
  auto element = exact.values.begin();
  for (int64_t row = 0; row < c.shape[0]; ++row)
    for (Expected sum : productRow(a, b, row))
      *element++ = roundTo(c.type, sum.value);
  return agrees(c, exact);
}

Attention::Attention(AttentionSizes sizes, bool causal, raddle_type type)
    : sizes(sizes), causal(causal), scale(roundTo(RADDLE_F32, 1 / std::sqrt(sizes.depth))),
      q(type, {sizes.batch, sizes.queries, sizes.heads, sizes.depth}, Data::Normal, 1),
      k(type, {sizes.batch, sizes.keys, sizes.keyHeads, sizes.depth}, Data::Normal, 2),
      v(type, k.shape, Data::Normal, 3),
      o(isNarrowFloat(type) ? RADDLE_BF16 : type, q.shape, Data::Poison) {}

Settings Attention::parameters(Settings tiles) const {
  tiles.insert({{"T", raddle_type_name(q.type)},
                {"Out", raddle_type_name(o.type)},
                {"D", std::to_string(sizes.depth)},
                {"causal", causal ? "true" : "false"}});
  return tiles;
}

testing::AssertionResult Attention::check(const Kernel &kernel, LaunchOptions options) {
  o.fill(NAN);
  run(kernel, {&q, &k, &v, &o, scale}, options);
  return outputIsRight();
}

std::vector<double> Attention::scores(int64_t batch, int64_t query, int64_t head) const {
  const double *row = &q.values[q.position({batch, query, head})];
  int64_t keyHead = head * sizes.keyHeads / sizes.heads;
  std::vector<double> all;
  for (int64_t key = 0; key < sizes.keys; ++key) {
    const double *other = &k.values[k.position({batch, key, keyHead})];
    double score = scale * std::inner_product(row, row + sizes.depth, other, 0.0);
    int64_t distance = (query - sizes.queries) - (key - sizes.keys);
    all.push_back(causal && distance < 0 ? -INFINITY
                  : adjust               ? adjust(score, head, distance)
                                         : score);
  }
  return all;
}

double logSumExp(const std::vector<double> &scores) {
  double top = scores.empty() ? -INFINITY : std::ranges::max(scores), sum = 0;
  if (std::isinf(top))
    return top;
  for (double score : scores)
    sum += std::exp(score - top);
  return top + std::log(sum);
}

testing::AssertionResult Attention::outputIsRight() const {
  return matches(o, 2 * sizes.keys * sizes.depth, [&](const Shape &row) {
    int64_t batch = row[0], head = row[2];
    std::vector<double> all = scores(batch, row[1], head);
    if (!sinks.empty())
      all.push_back(sinks[head]);
    double total = logSumExp(all);

    std::vector<Expected> expected(sizes.depth);
    std::vector<double> squares(sizes.depth);
    for (int64_t key = 0; key < sizes.keys; ++key) {
      if (std::isinf(all[key]))
        continue;
      double weight = std::exp(all[key] - total);
      const double *value =
          &v.values[v.position({batch, key, head * sizes.keyHeads / sizes.heads})];
      for (int64_t d = 0; d < sizes.depth; ++d) {
        double term = weight * value[d];
        expected[d].value += term;
        expected[d].slack += std::abs(term);
        squares[d] += term * term;
      }
    }
    // Any kernel that feeds tensor cores rounds each weight to the inputs' type. Those errors stay
    // within the worst case, and within several deviations of their random sum.
    for (int64_t d = 0; d < sizes.depth; ++d)
      expected[d].slack =
          1.1 * unitRoundoff(v.type) * std::min(expected[d].slack, 3 * std::sqrt(squares[d]));
    return expected;
  });
}

} // namespace raddle::test
