// Inputs for the kernel library, and the float64 formulas that its results are held against.
#pragma once

#include "tests/execution/harness.h"

namespace raddle::test {

/// A row of a · bᵀ, with the slack of summing it in f32 on tensor cores.
std::vector<Expected> productRow(const Array &a, const Array &b, int64_t row);

/// Whether c = a · bᵀ, within that slack.
testing::AssertionResult isProduct(const Array &c, const Array &a, const Array &b);

/// c = a · bᵀ
struct Gemm {
  Gemm(int64_t m, int64_t n, int64_t k, Data data, raddle_type type = RADDLE_BF16);

  /// Runs the kernel on a poisoned c. On small integers the result must be exact.
  testing::AssertionResult check(const Kernel &kernel, LaunchOptions options = {});

  Array a, b, c;
  Data data;
};

struct AttentionSizes {
  int64_t batch = 1;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t heads = 1;
  int64_t keyHeads = 1;
  int64_t depth = 64;
};

/// o = softmax(scores) · v
struct Attention {
  Attention(AttentionSizes sizes, bool causal, raddle_type type = RADDLE_BF16);

  /// The parameters that suit the problem, added to `tiles`.
  Settings parameters(Settings tiles = {}) const;

  /// Runs a kernel with attention.tile's arguments on a poisoned o.
  testing::AssertionResult check(const Kernel &kernel, LaunchOptions options = {});
  testing::AssertionResult outputIsRight() const;

  /// A query's scores, with -inf for the keys that it doesn't see.
  std::vector<double> scores(int64_t batch, int64_t query, int64_t head) const;

  AttentionSizes sizes;
  bool causal;
  double scale;
  Array q, k, v, o;
  /// Changes a scaled score, given how many places the key lies before the query.
  std::function<double(double score, int64_t head, int64_t distance)> adjust;
  /// For each head, one more score, which has no value.
  std::vector<double> sinks;
};

/// log Σ exp(score)
double logSumExp(const std::vector<double> &scores);

} // namespace raddle::test
