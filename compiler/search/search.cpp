#include "compiler/search/search.h"

#include "compiler/jit/compiler_thread.h"
#include "compiler/model/closed_form.h"
#include "compiler/search/scout.h"
#include "runtime/ranking.h"

#include <set>

namespace raddle::jit {
namespace {

using runtime::Bindings;
using runtime::Expr;

/// These don't follow the machine's cores, so that every machine makes the same choice.
constexpr size_t mostSeeds = 16, leastRound = 16, leastTrials = 44, trialsPerMember = 6;
constexpr size_t mostChainedTrials = 48, trialsPerLeader = 16;
constexpr size_t scoutedDelay = 8; ///< In turns, for a step that a scout could have proposed.
constexpr size_t mostRanked = 4096, thoroughBeam = 16;
/// A factor on the cycles of tiles that are as short of registers as some that had a setback.
constexpr float ifSuspect = 1.15F;

Cycles cyclesOf(const Candidate &candidate, const runtime::Signature &signature,
                llvm::ArrayRef<Bindings> launches) {
  Cycles cycles(launches.size(), INFINITY);
  if (!candidate.rejection.empty())
    return cycles;
  runtime::Ranking ranking(signature);
  ranking.add(candidate.forecast);
  for (auto [own, launch] : llvm::zip(cycles, launches))
    own = ranking.cyclesAt(launch).front();
  return cycles;
}

} // namespace

double handicapOf(const Configuration &configuration, llvm::ArrayRef<Sketch<Symbol>> launches) {
  constexpr double perKnob = 0.01, ifOverfull = 1.12;
  // From here on, ptxas is ever more likely to run out of registers.
  constexpr double tight = 0.96, perTightness = 1.2;
  double crowding = tight;
  for (const Sketch<Symbol> &launch : launches)
    crowding = std::max(crowding, launch.crowding);
  // Clusters crowd into some GPCs, which the model doesn't see, so doing without them is no risk.
  auto risks = llvm::count_if(configuration.schedule, [](const auto &pin) {
    return llvm::StringRef(pin.first).split('@').first != "cluster" || pin.second != "1";
  });
  return (1 + perKnob * static_cast<double>(risks)) * (crowding > 1 ? ifOverfull : 1) *
         (1 + perTightness * (crowding - tight));
}

/// One walk through one part of the space.
class Search::Climb {
public:
  Climb(Search &search, const Part &part, llvm::ArrayRef<Bindings> launches)
      : search(search), part(part), launches(launches) {
    if (part.plane)
      scout.emplace(part, search.card, launches);
    if (llvm::none_of(launches, std::mem_fn(&Bindings::hasWorkspace)))
      for (auto [position, axis] : llvm::enumerate(part.axes))
        if (axis.kind == Axis::Kind::Split)
          useless.emplace(position, 1);
  }

  void visit(llvm::ArrayRef<Point> more) {
    std::vector<Configuration> configurations;
    for (const Point &point : more)
      if (std::optional<Configuration> configuration = part.configurationAt(point);
          configuration && seen.insert(point).second) {
        points.push_back(point);
        configurations.push_back(std::move(*configuration));
      }
    size_t first = candidates.size();
    llvm::append_range(candidates, search.attempt(part, configurations));
    cycles.resize(candidates.size());
    forEachInParallel(configurations.size(), [&](size_t each) {
      cycles[first + each] =
          cyclesOf(*candidates[first + each], search.compilation.signature(), launches);
      applySetbacks(first + each);
    });
    for (const Candidate *candidate : llvm::drop_begin(candidates, first))
      scheduled += candidate->launches;
  }

  void visitSeeds() {
    std::vector<Point> seeds = part.grid(/*ofSeeds=*/true, mostSeeds);
    llvm::append_range(seeds, part.openings());
    visit(seeds);
  }

  /// Visits the neighbours of the `leaders` until those stay the same, or `budget` more launches
  /// have been scheduled.
  void ascend(size_t budget, llvm::function_ref<std::vector<size_t>()> leaders) {
    for (size_t end = scheduled + budget; scheduled < end;) {
      std::vector<Move> moves =
          movesFrom(leaders(), std::min(std::max(leastRound, budget / 4), end - scheduled));
      if (moves.empty())
        return;
      size_t first = points.size();
      visit(llvm::map_to_vector(moves, std::mem_fn(&Move::to)));
      for (auto [move, candidate] : llvm::zip(moves, llvm::drop_begin(candidates, first)))
        if (move.knob && !candidate->rejection.empty())
          useless.insert(*move.knob);
    }
  }

  /// From here on they count, also for the candidates that have been visited.
  void suffer(std::vector<std::pair<const Candidate *, float>> penalties) {
    setbacks = std::move(penalties);
    for (size_t position : llvm::seq(cycles.size()))
      applySetbacks(position);
  }

  /// In the order in which they were visited.
  std::vector<const Candidate *> candidates;
  std::vector<Cycles> cycles;

private:
  using Setting = std::pair<size_t, size_t>; // An axis, and a position along it.

  struct Move {
    Point to;
    std::optional<Setting> knob; ///< That it pins.
  };

  void applySetbacks(size_t position) {
    const Candidate &own = *candidates[position];
    float factor = 1;
    for (auto [culprit, penalty] : setbacks) {
      bool isSame = own.configuration.includes(culprit->configuration);
      if (isSame || own.crowding >= culprit->crowding)
        factor = std::max(factor, ifSuspect + (isSame ? penalty : 0));
    }
    for (float &each : cycles[position])
      each = std::isinf(factor) ? factor : each * factor;
  }

  std::vector<Move> movesFrom(llvm::ArrayRef<size_t> leaders, size_t most) {
    std::vector<Move> moves;
    if (scout && !leaders.empty())
      for (Point &to : scout->propose(points, cycles, most * 3 / 4))
        moves.push_back({std::move(to)});
    llvm::append_range(moves, stepsFrom(leaders, moves));
    moves.resize(std::min(moves.size(), most));
    return moves;
  }

  /// To the leaders' neighbours, other than those that are `taken`. The leaders take turns. Where a
  /// scout finds the tiles, knobs that are new to it go first.
  std::vector<Move> stepsFrom(llvm::ArrayRef<size_t> leaders, llvm::ArrayRef<Move> taken) const {
    std::vector<std::pair<size_t, Move>> turns;
    std::set<Point> listed, scouted;
    for (const Move &move : taken)
      listed.insert(move.to);
    if (scout)
      for (const Point &point : points)
        scouted.insert(scout->knobsOf(point));
    for (size_t leader : leaders) {
      size_t turn = 0;
      for (Point &to : part.neighboursOf(points[leader])) {
        size_t axis = std::ranges::mismatch(to, points[leader]).in1 - to.begin();
        Setting setting(axis, to[axis]);
        bool pins = part.axes[axis].isKnob() && to[axis] > 0;
        if (!seen.contains(to) && !(pins && useless.contains(setting)) &&
            part.configurationAt(to) && listed.insert(to).second)
          turns.emplace_back(
              turn++ + (scout && !scouted.insert(scout->knobsOf(to)).second ? scoutedDelay : 0),
              Move{std::move(to), pins ? std::optional(setting) : std::nullopt});
      }
    }
    llvm::stable_sort(turns, llvm::less_first());
    return {llvm::make_second_range(turns).begin(), llvm::make_second_range(turns).end()};
  }

  Search &search;
  const Part &part;
  llvm::ArrayRef<Bindings> launches;
  std::vector<std::pair<const Candidate *, float>> setbacks;

  std::optional<Scout> scout;
  std::vector<Point> points;
  std::set<Point> seen;
  std::set<Setting> useless; ///< A pin that one candidate can't honour seldom suits another.
  size_t scheduled = 0;
};

Search::Search(Compilation &compilation, VariantKey key, const Card &card, Scope scope)
    : compilation(compilation), key(std::move(key)), card(card), space(compilation, card, scope) {}

std::vector<Candidate> Search::shortlist(llvm::ArrayRef<Bindings> launches, size_t most,
                                         llvm::ArrayRef<Setback> setbacks) {
  bool hasDefault = !compilation.isOpen();
  if (llvm::all_of(space.parts, [](const Part &part) { return part.axes.empty(); }))
    return hasDefault ? std::vector<Candidate>{} : std::vector<Candidate>{{space.standIns}};

  // For each launch, the best of each part. The first row is the kernel as its author left it.
  std::vector<std::vector<const Candidate *>> picks(1 + launches.size());
  for (const Part &part : space.parts) {
    Climb climb(*this, part, launches);
    auto members = [&] { return cover(climb.cycles, most); };
    climb.visitSeeds();
    size_t budget = part.chainsProducts ? mostChainedTrials : leastTrials + trialsPerMember * most;
    std::vector<std::pair<const Candidate *, float>> suffered;
    for (const Setback &setback : setbacks)
      if (auto [guilty, culprit] = blame(setback); guilty == &part)
        suffered.emplace_back(culprit, setback.penalty);
    // The best that ptxas accepts is likely to be a neighbour of the best that it doesn't.
    if (!suffered.empty()) {
      climb.ascend(budget, members);
      climb.suffer(std::move(suffered));
      budget = 2 * leastRound;
    }
    if (members().empty())
      climb.visit(part.grid(/*ofSeeds=*/false, 4 * mostSeeds));
    if (members().empty())
      return setbacks.empty() || hasDefault ? std::vector{lastResort()} : std::vector<Candidate>{};
    climb.ascend(budget, members);
    picks.front().push_back(climb.candidates.front());
    std::vector<size_t> best = members();
    for (auto [launch, pick] : llvm::enumerate(llvm::drop_begin(picks)))
      pick.push_back(climb.candidates[std::ranges::min(
          best, {}, [&](size_t member) { return climb.cycles[member][launch]; })]);
  }

  std::vector<Candidate> whole;
  std::vector<Cycles> cycles;
  std::set<std::vector<const Candidate *>> seen;
  for (const auto &pick : llvm::drop_begin(picks, !hasDefault))
    if (seen.insert(pick).second)
      cycles.push_back(
          cyclesOf(whole.emplace_back(combine(pick)), compilation.signature(), launches));
  std::vector<Candidate> chosen;
  for (size_t member : cover(cycles, most, hasDefault ? std::optional<size_t>(0) : std::nullopt))
    chosen.push_back(std::move(whole[member]));
  return chosen;
}

std::vector<std::pair<Candidate, float>> Search::rank(const Bindings &launch, Effort effort) {
  bool isQuick = effort == Effort::Quick;
  size_t beam = isQuick ? 2 : thoroughBeam;
  Climb climb(*this, space.parts.front(), launch);
  auto inOrder = [&] {
    auto order = llvm::to_vector(llvm::seq(climb.cycles.size()));
    std::ranges::stable_sort(order, {}, [&](size_t each) { return climb.cycles[each].front(); });
    return std::vector<size_t>(order.begin(), order.end());
  };
  if (!isQuick)
    climb.visit(space.parts.front().grid(/*ofSeeds=*/false, mostRanked));
  climb.visitSeeds();
  climb.ascend(trialsPerLeader * beam, [&] {
    std::vector<size_t> leaders = inOrder();
    leaders.resize(std::min(leaders.size(), beam));
    std::erase_if(leaders, [&](size_t each) { return std::isinf(climb.cycles[each].front()); });
    return leaders;
  });
  std::vector<std::pair<Candidate, float>> ranked;
  for (size_t position : inOrder())
    ranked.emplace_back(combine(climb.candidates[position]), climb.cycles[position].front());
  return ranked;
}

std::vector<const Candidate *> Search::attempt(const Part &part,
                                               llvm::ArrayRef<Configuration> configurations) {
  std::vector<const Candidate *> results(configurations.size());
  forEachInParallel(results.size(), [&](size_t position) {
    std::pair name(&part, configurations[position]);
    std::unique_lock lock(mutex);
    if (!tried.contains(name)) {
      lock.unlock();
      Candidate candidate = rehearse(part, name.second);
      lock.lock();
      tried.try_emplace(name, std::move(candidate));
    }
    results[position] = &tried.at(name);
  });
  return results;
}

Candidate Search::rehearse(const Part &part, const Configuration &configuration) const {
  Candidate candidate{configuration};
  try {
    std::unique_ptr<Compilation> trial =
        compilation.trialWith(Configuration(space.standIns) += configuration);
    if (trial->signature().arguments != compilation.signature().arguments)
      throw runtime::Error(RADDLE_COMPILE_ERROR, "changes the kernel's arguments");
    Formula formula;
    std::vector<Sketch<Symbol>> launches = trial->rehearse(key, {card, formula, part.block});
    candidate.launches = launches.size();
    for (const Sketch<Symbol> &launch : launches)
      candidate.crowding = std::max(candidate.crowding, launch.crowding);
    Symbol cycles = raddle::cyclesOf(launches, card);
    candidate.forecast = {
        conditionsOf(trial->signature(), compilation.signature()),
        formula.termsFor({{(cycles * handicapOf(configuration, launches)).expr()}})};
  } catch (const runtime::Error &error) {
    // A choice must not depend on a passing lack of memory.
    if (error.status == RADDLE_OUT_OF_MEMORY)
      throw;
    candidate.rejection = gistOf(error.what());
  }
  return candidate;
}

std::pair<const Part *, const Candidate *> Search::blame(const Setback &setback) {
  std::pair<const Part *, const Candidate *> worst;
  for (const Part &part : space.parts) {
    Configuration own = part.shareOf(setback.configuration);
    if (own == Configuration{})
      continue;
    const Candidate *candidate = attempt(part, own).front();
    if (!worst.second || candidate->crowding > worst.second->crowding)
      worst = {&part, candidate};
  }
  return worst;
}

Candidate Search::lastResort() const {
  Candidate smallest{space.standIns};
  for (const Part &part : space.parts)
    smallest.configuration += *part.configurationAt(Point(part.axes.size()));
  if (compilation.isOpen())
    smallest.forecast.conditions = conditionsOf(
        compilation.trialWith(smallest.configuration)->signature(), compilation.signature());
  return smallest;
}

Candidate Search::combine(llvm::ArrayRef<const Candidate *> pieces) const {
  Candidate whole{space.standIns};
  Formula formula;
  Symbol cycles;
  for (const Candidate *piece : pieces) {
    whole.configuration += piece->configuration;
    whole.rejection += piece->rejection;
    llvm::append_range(whole.forecast.conditions, piece->forecast.conditions);
    if (piece->rejection.empty())
      cycles += Symbol(formula, formula.add(piece->forecast.cycles));
  }
  whole.forecast.cycles = formula.termsFor({{cycles.expr()}});
  return whole;
}

std::vector<Expr> conditionsOf(const runtime::Signature &own, const runtime::Signature &base) {
  std::vector<Expr> conditions;
  for (const runtime::Requirement &requirement : own.requirements)
    if (!llvm::is_contained(base.requirements, requirement))
      conditions.push_back(requirement.condition);
  return conditions;
}

std::string gistOf(llvm::StringRef message) {
  llvm::StringRef line = message.split('\n').first;
  return (line.contains("error: ") ? line.split("error: ").second : line).str();
}

} // namespace raddle::jit
