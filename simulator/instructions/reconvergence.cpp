// Post-dominators, by the iterative algorithm of Cooper, Harvey and Kennedy.
#include "simulator/instructions/decoder.h"

namespace raddle::simulator {
namespace {

using Graph = std::vector<std::vector<int32_t>>;
constexpr int32_t none = -1;

/// Every exit leads to the last instruction. A trap has no successor, so it doesn't delay
/// reconvergence.
Graph findSuccessors(const std::vector<Instruction> &instructions) {
  int32_t last = instructions.size() - 1;
  Graph successors(instructions.size());
  for (int32_t pc = 0; pc < last; ++pc) {
    const Instruction &instruction = instructions[pc];
    successors[pc] = instruction.targets;
    if (instruction.exit == Instruction::Exit::Normally)
      successors[pc].push_back(last);
    bool leaves = !instruction.targets.empty() || instruction.exit != Instruction::Exit::No;
    if (!leaves || instruction.statement->guard.id != ptx::noRegister)
      successors[pc].push_back(pc + 1);
  }
  return successors;
}

/// The nodes that reach `root`, in the postorder of a search backwards from it.
std::vector<int32_t> backwardPostorder(const Graph &successors, int32_t root) {
  Graph unvisited(successors.size());
  for (size_t node = 0; node < successors.size(); ++node)
    for (int32_t successor : successors[node])
      unvisited[successor].push_back(node);

  std::vector<int32_t> order;
  std::vector<bool> seen(successors.size());
  for (std::vector<int32_t> stack = {root}; !stack.empty();) {
    std::vector<int32_t> &edges = unvisited[stack.back()];
    if (edges.empty()) {
      order.push_back(stack.back());
      stack.pop_back();
      continue;
    }
    if (!seen[edges.back()]) {
      seen[edges.back()] = true;
      stack.push_back(edges.back());
    }
    edges.pop_back();
  }
  return order;
}

} // namespace

void findReconvergence(std::vector<Instruction> &instructions) {
  int32_t last = instructions.size() - 1;
  Graph successors = findSuccessors(instructions);
  std::vector<int32_t> order = backwardPostorder(successors, last);
  std::vector<int32_t> position(instructions.size());
  for (size_t i = 0; i < order.size(); ++i)
    position[order[i]] = i;

  std::vector<int32_t> parent(instructions.size(), none);
  parent[last] = last;
  auto commonAncestor = [&](int32_t a, int32_t b) {
    while (a != b) {
      int32_t &lower = position[a] < position[b] ? a : b;
      lower = parent[lower];
    }
    return a;
  };
  for (bool changed = true; changed;) {
    changed = false;
    for (auto node = order.rbegin() + 1; node != order.rend(); ++node) {
      int32_t meeting = none;
      for (int32_t successor : successors[*node])
        if (parent[successor] != none)
          meeting = meeting == none ? successor : commonAncestor(meeting, successor);
      changed |= parent[*node] != meeting;
      parent[*node] = meeting;
    }
  }
  for (int32_t pc = 0; pc <= last; ++pc)
    instructions[pc].reconvergence = parent[pc] == none ? last : parent[pc];
}

} // namespace raddle::simulator
