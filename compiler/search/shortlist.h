// The few candidates that serve a class of sizes, and which of them suits a launch.
#pragma once

#include "compiler/search/search.h"
#include "runtime/ranking.h"

#include <atomic>

namespace raddle::jit {

/// For the disk cache.
std::string encodeCandidates(const std::vector<Candidate> &candidates);
std::vector<Candidate> decodeCandidates(std::string_view bytes);

class Shortlist {
public:
  Shortlist(std::vector<Candidate> found, const runtime::Signature &signature);

  /// The position of the fastest, and its cycles. There must be a member.
  std::pair<size_t, float> bestAt(const runtime::Bindings &launch, bool withWorkspace) const;
  /// Whether a member, which takes `cycles` with a workspace, would have been split.
  bool missesWorkspace(size_t member, float cycles, const runtime::Bindings &launch) const;

  const std::vector<Candidate> members;
  std::vector<std::atomic<Compilation *>> compilations; ///< Null until a member is first chosen.

private:
  runtime::Ranking ranking;
};

} // namespace raddle::jit
