#include "compiler/search/chooser.h"

#include "compiler/jit/compiler_thread.h"
#include "compiler/target/target.h"
#include "runtime/arguments.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::jit {

using runtime::Bindings;

namespace {

constexpr size_t drawsPerVariant = 16, leastDraws = 48;
constexpr size_t mostSetbacks = 12; // Each has cost a compilation.
constexpr int64_t fewGroups = 4;
} // namespace

bool Chooser::Flaws::pass(const Configuration &configuration, Question &question) const {
  Setback setback{configuration, failsToBuild || serializesMmas ? INFINITY : spillPenalty};
  // One that is ranked first again, for all its flaws, stays.
  if (*this == Flaws{} ||
      (std::isfinite(setback.penalty) && llvm::is_contained(question.setbacks, setback)))
    return true;
  question.setbacks.push_back(std::move(setback));
  return false;
}

std::string Chooser::Question::text() const {
  std::string text = llvm::formatv("{0} {1}", static_cast<int>(workspace), most);
  for (auto [least, largest] : ranges)
    text += llvm::formatv(" {0}:{1}", least, largest);
  for (const auto &[configuration, penalty] : setbacks)
    text += llvm::formatv("\n{0:F4} {1}", penalty, describe(configuration));
  return text;
}

Chooser::Chooser(Compilation &open, const Card &card, SizeRanges expected)
    : open(open), card(card), expected(std::move(expected)) {}

Chooser::~Chooser() = default;

Compilation &Chooser::choose(const VariantKey &key, const Bindings *launch) {
  Compilation &chosen = follow(key, launch, /*builds=*/true);
  if (launch && &chosen != &open)
    checkRequirements(chosen.signature(), *launch);
  return chosen;
}

Compilation &Chooser::predict(const VariantKey &key, const Bindings *launch) {
  return follow(key, launch, /*builds=*/false);
}

SizeRanges Chooser::expectedRanges() const {
  return expected.empty() ? SizeRanges(open.signature().dimensions.size(), allSizes) : expected;
}

Bindings Chooser::assumedLaunch(const VariantKey &key) const {
  std::vector<int64_t> sizes;
  for (auto [position, range] : llvm::enumerate(expectedRanges())) {
    // Many groups would make each of them small.
    int64_t size = llvm::is_contained(open.groupCounts(), position) ? fewGroups : largeSize;
    sizes.push_back(std::clamp(size, range.least, range.most));
  }
  return launchAt(open.signature(), key.tensors, sizes);
}

Compilation &Chooser::follow(const VariantKey &key, const Bindings *launch, bool builds) {
  if (hasNoChoice || (!open.isOpen() && (open.isInvariant() || (!launch && expected.empty()))))
    return open;
  // An invariant kernel's bits follow its tiles, so those follow nothing about the launch.
  Question question{open.isInvariant() ? VariantKey{key.target} : key};
  std::optional<Bindings> assumed;
  if (!launch || open.isInvariant())
    launch = &assumed.emplace(assumedLaunch(question.key));
  LaunchClass sizes(open.signature(), question.key.tensors, launch->dimensions);
  question.ranges = std::move(sizes.ranges);
  question.most = sizes.variants;

  std::optional<std::pair<Flaws, Compilation *>> leastFlawed;
  while (question.setbacks.size() < mostSetbacks) {
    Shortlist *shortlist = &shortlistFor(question);
    if (shortlist->members.empty()) {
      hasNoChoice = !open.isOpen();
      break;
    }
    auto [best, cycles] = shortlist->bestAt(*launch, question.workspace == Workspace::Given);
    if (!launch->hasWorkspace && question.workspace == Workspace::Given &&
        shortlist->missesWorkspace(best, cycles, *launch)) {
      question.workspace = Workspace::None;
      continue;
    }
    std::optional<Shortlist> own;
    if (std::isinf(cycles) && !assumed) { // Nothing in its class meets this launch's requirements.
      shortlist = &own.emplace(answer(question, {*launch}), open.signature());
      best = 0;
      if (shortlist->members.empty())
        break;
    }
    const Configuration &configuration = shortlist->members[best].configuration;
    if (!shortlist->compilations[best])
      shortlist->compilations[best] = &open.with(configuration);
    Compilation &chosen = *shortlist->compilations[best];
    Flaws flaws = flawsOf(chosen, question.key, builds);
    if (flaws.pass(configuration, question))
      return chosen;
    // The same spill with other tiles lies in code that they don't change, and would come again.
    if (leastFlawed && flaws.spilledBytes > 0 && flaws == leastFlawed->first)
      break;
    if (!leastFlawed || flaws < leastFlawed->first)
      leastFlawed = {flaws, &chosen};
  }
  return open.isOpen() && leastFlawed ? *leastFlawed->second : open;
}

Chooser::Flaws Chooser::flawsOf(Compilation &chosen, const VariantKey &key, bool builds) {
  if (&chosen == &open)
    return {};
  std::shared_ptr<const BuiltVariant> built = chosen.find(key);
  if (!built) {
    if (std::shared_lock lock(mutex);
        llvm::is_contained(unbuildable, std::pair<const Compilation *, VariantKey>(&chosen, key)))
      return {.failsToBuild = true};
    if (!builds)
      return {};
    try {
      built = chosen.variant(key);
    } catch (const runtime::Error &error) {
      if (error.status != RADDLE_COMPILE_ERROR)
        throw;
      std::unique_lock lock(mutex);
      unbuildable.emplace_back(&chosen, key);
      return {.failsToBuild = true};
    }
  }
  auto ofConsumers = static_cast<float>(built->spilledBytes - built->spilledByProducers);
  float unknown = built->spilledBytes > 0 ? INFINITY : 0;
  std::optional<float> doubling = findTarget(key.target)->heuristics.spillThatDoubles;
  return {.serializesMmas = !built->assemblerNotes.empty(),
          .spillPenalty = doubling ? ofConsumers / *doubling : unknown,
          .spilledBytes = built->spilledBytes,
          .lostOverlap = built->lostOverlap};
}

Shortlist &Chooser::shortlistFor(const Question &question) {
  auto find = [&]() -> Shortlist * {
    for (auto [each, end] = shortlists.equal_range(question.ranges); each != end; ++each)
      if (each->second.first == question)
        return &each->second.second;
    return nullptr;
  };
  if (std::shared_lock lock(mutex); Shortlist *known = find())
    return *known;
  std::string bytes = open.remember(
      question.key, llvm::formatv("{0} {1} {2}", card.name, card.multiprocessors, question.text()),
      [&] {
        size_t count = std::max(drawsPerVariant * question.most, leastDraws);
        std::vector<Bindings> launches =
            drawLaunches(open.signature(), question.key.tensors, question.ranges, count);
        // Few draws are large in every dimension, but such launches take most of a card's time.
        if (question.workspace == Workspace::Either)
          launches.insert(launches.end(), count / 4, assumedLaunch(question.key));
        return encodeCandidates(answer(question, std::move(launches)));
      });
  std::unique_lock lock(mutex);
  if (!find())
    shortlists.emplace(question.ranges,
                       std::pair(question, Shortlist(decodeCandidates(bytes), open.signature())));
  return *find();
}

std::vector<Candidate> Chooser::answer(const Question &question, std::vector<Bindings> launches) {
  for (auto [position, launch] : llvm::enumerate(launches))
    launch.hasWorkspace = question.workspace == Workspace::Either
                              ? position % 4 != 3
                              : question.workspace == Workspace::Given;
  return searchFor(question.key).shortlist(launches, question.most, question.setbacks);
}

Search &Chooser::searchFor(const VariantKey &key) {
  std::scoped_lock lock(searchMutex);
  auto search = llvm::find_if(searches, [&](auto &each) { return each.first == key; });
  if (search == searches.end())
    search = searches.emplace(search, std::piecewise_construct, std::tuple(key),
                              std::forward_as_tuple(open, key, card, Scope::Auto));
  return search->second;
}

std::vector<runtime::Variant> Chooser::portfolio(const VariantKey &key, size_t most) {
  constexpr size_t mostRounds = 4;
  std::vector<runtime::Variant> variants;
  Question question{key, expectedRanges(), most, Workspace::Either};
  for (size_t round = 0; round < mostRounds && !open.isInvariant(); ++round) {
    const std::vector<Candidate> &members = shortlistFor(question).members;
    std::vector<Flaws> flaws(members.size());
    forEachInParallel(members.size(), [&](size_t position) {
      flaws[position] = flawsOf(open.with(members[position].configuration), key, /*builds=*/true);
    });
    variants.clear();
    for (auto [member, own] : llvm::zip(members, flaws)) {
      if (!own.pass(member.configuration, question))
        continue;
      variants.push_back(open.with(member.configuration).variant(key)->variant);
      variants.back().forecast = member.forecast;
    }
    if (variants.size() == members.size())
      break;
  }
  if (variants.empty()) {
    Compilation &chosen = choose(key, nullptr);
    variants.push_back(chosen.variant(key)->variant);
    variants.back().forecast.conditions = conditionsOf(chosen.signature(), open.signature());
  }
  // Small tiles meet the requirements that the others leave to sizes outside the ranges.
  if (!open.isInvariant() &&
      llvm::none_of(variants, [](auto &each) { return each.forecast.conditions.empty(); })) {
    Candidate smallest = searchFor(key).lastResort();
    if (Compilation &chosen = open.with(smallest.configuration);
        !flawsOf(chosen, key, /*builds=*/true).failsToBuild) {
      variants.push_back(chosen.variant(key)->variant);
      variants.back().forecast = {
          smallest.forecast.conditions,
          {{.op = runtime::Expr::Op::Real, .real = std::numeric_limits<float>::max()}}};
    }
  }
  if (variants.size() == 1)
    variants.front().forecast.cycles.clear();
  return variants;
}

} // namespace raddle::jit
