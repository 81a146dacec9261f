#include "tests/generated/shrink.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace raddle::test {
namespace {

/// Each accepted step lowers this, so shrinking ends.
std::pair<size_t, int64_t> weightOf(const Choices &choices) {
  std::pair<size_t, int64_t> weight{1, std::reduce(choices.picks.begin(), choices.picks.end())};
  for (const Choices &part : choices.parts) {
    auto [nodes, picks] = weightOf(part);
    weight.first += nodes;
    weight.second += picks;
  }
  return weight;
}

/// Every node, level by level, so that the largest cuts are tried first.
std::vector<Choices *> nodesOf(Choices &root) {
  std::vector<Choices *> nodes{&root};
  for (size_t i = 0; i < nodes.size(); ++i)
    for (Choices &part : nodes[i]->parts)
      nodes.push_back(&part);
  return nodes;
}

void addNearest(const Choices &node, std::string_view kind, std::vector<Choices> &found) {
  for (const Choices &part : node.parts)
    if (part.kind == kind)
      found.push_back(part);
    else
      addNearest(part, kind, found);
}

/// The node emptied, replaced by one of its kind from within, or less one of its parts.
std::vector<Choices> withFewerParts(const Choices &node) {
  std::vector<Choices> smaller{{.kind = node.kind}};
  addNearest(node, node.kind, smaller);
  for (int64_t i = 0; i < std::ssize(node.parts); ++i) {
    std::vector<Choices> &parts = smaller.emplace_back(node).parts;
    parts.erase(parts.begin() + i);
  }
  return smaller;
}

std::vector<Choices> withPlainerPicks(const Choices &node) {
  std::vector<Choices> smaller;
  for (size_t i = 0; i < node.picks.size(); ++i)
    smaller.emplace_back(node).picks[i] = 0;
  return smaller;
}

} // namespace

std::string shrink(Choices choices, const std::function<std::string(Chooser &)> &generate,
                   const std::function<bool(const std::string &)> &fails, int attempts) {
  Chooser first(choices);
  std::string best = generate(first);
  std::set<std::string> passing;

  auto improves = [&](size_t position, const Choices &replacement) {
    Choices candidate = choices;
    *nodesOf(candidate)[position] = replacement;
    Chooser chooser(candidate);
    std::string text = generate(chooser);
    if (weightOf(chooser.made()) >= weightOf(choices) || passing.contains(text))
      return false;
    if (text != best && !(attempts-- > 0 && fails(text))) {
      passing.insert(text);
      return false;
    }
    choices = chooser.made();
    best = text;
    return true;
  };
  auto sweep = [&](std::vector<Choices> (*alternatives)(const Choices &)) {
    for (size_t position = 0; attempts > 0 && position < nodesOf(choices).size();) {
      std::vector<Choices> smaller = alternatives(*nodesOf(choices)[position]);
      if (std::ranges::none_of(smaller, std::bind_front(improves, position)))
        ++position;
    }
  };
  for (std::string before; before != best;) {
    before = best;
    sweep(withFewerParts);
    sweep(withPlainerPicks);
  }
  return best;
}

} // namespace raddle::test
