// Result words that draw on the same inputs are planned together, in rounds. In a round, each lane
// offers one of its words and reads one lane's offer, so a round is a matching between readers and
// owners. Byte permutations choose the offers, and put the results together from what was read.
#include "compiler/passes/layout/lane_planner.h"

#include "llvm/ADT/IntEqClasses.h"

#include <bitset>
#include <map>

namespace raddle {
using namespace sched;
namespace {

/// With more words, the permutations that choose each round's offers cost more than shared memory.
constexpr size_t mostWordsPlannedTogether = 16;

template <typename Entry>
using PerLane = std::array<std::optional<Entry>, warpSize>;

/// What each lane has yet to read.
using Wants = std::array<llvm::SmallVector<WordSource, 4>, warpSize>;
/// What each lane reads in one round.
using Round = PerLane<WordSource>;

/// The shortest table that repeats to `entries`. Its nibbles may be anything where `masks` is zero.
llvm::SmallVector<int32_t, 4> onePeriod(llvm::ArrayRef<int32_t> entries,
                                        llvm::ArrayRef<int32_t> masks) {
  for (int64_t period = 1;; period *= 2) {
    llvm::SmallVector<int32_t, 4> table(period, 0), known(period, 0);
    bool repeats = true;
    for (int64_t lane : llvm::seq(warpSize)) {
      int64_t slot = lane % period;
      repeats &= ((table[slot] ^ entries[lane]) & known[slot] & masks[lane]) == 0;
      table[slot] |= entries[lane] & masks[lane];
      known[slot] |= masks[lane];
    }
    if (repeats)
      return table;
  }
}

/// Kuhn's augmenting paths, between the lanes that read and the lanes that offer.
class RoundMatcher {
public:
  explicit RoundMatcher(const Wants &wants) : wants(wants) {}

  Round match() {
    for (int64_t lane : llvm::seq(warpSize)) {
      visited.reset();
      if (!joinsOffer(lane))
        augment(lane);
    }
    // A later path may have changed an offer, so lanes that share another's read choose last.
    for (int64_t lane : llvm::seq(warpSize))
      if (!round[lane])
        round[lane] = joinsOffer(lane);
    return round;
  }

private:
  std::optional<WordSource> joinsOffer(int64_t lane) const {
    for (WordSource wanted : wants[lane])
      if (readers[wanted.lane] && round[*readers[wanted.lane]] == wanted)
        return wanted;
    return std::nullopt;
  }

  bool augment(int64_t lane) {
    for (WordSource wanted : wants[lane]) {
      if (visited[wanted.lane])
        continue;
      visited.set(wanted.lane);
      if (!readers[wanted.lane] || augment(*readers[wanted.lane])) {
        readers[wanted.lane] = lane;
        round[lane] = wanted;
        return true;
      }
    }
    return false;
  }

  const Wants &wants;
  Round round;
  PerLane<int64_t> readers;
  std::bitset<warpSize> visited;
};

/// A round in which every lane that wants anything reads itself, and so needs no shuffle.
std::optional<Round> localRound(const Wants &wants) {
  Round round;
  for (auto [lane, wanted] : llvm::enumerate(wants)) {
    for (WordSource source : llvm::reverse(wanted))
      if (std::cmp_equal(source.lane, lane))
        round[lane] = source;
    if (!wanted.empty() && !round[lane])
      return std::nullopt;
  }
  return round;
}

class LanePlanner {
public:
  LanePlanner(llvm::ArrayRef<WordNeeds> needs, int64_t inputWords)
      : needs(needs), inputWords(inputWords) {
    program.results.resize(needs.size());
  }

  void plan(llvm::ArrayRef<int64_t> words) {
    Wants wants;
    for (int64_t word : words)
      for (int64_t lane : llvm::seq(warpSize))
        for (const std::optional<ByteSource> &source : needs[word][lane])
          if (source && !llvm::is_contained(wants[lane], source->word))
            wants[lane].push_back(source->word);

    std::vector<std::pair<Round, int32_t>> rounds;
    while (!llvm::all_of(wants, [](const auto &wanted) { return wanted.empty(); })) {
      std::optional<Round> local = localRound(wants);
      Round round = local ? *local : RoundMatcher(wants).match();
      for (auto [wanted, read] : llvm::zip(wants, round))
        llvm::erase(wanted, read);
      rounds.emplace_back(round, carryOut(round));
    }
    for (int64_t word : words) {
      Picks picks;
      for (auto [lane, sources] : llvm::enumerate(needs[word]))
        for (auto [byte, source] : llvm::enumerate(sources))
          for (const auto &[round, received] : rounds)
            if (source && round[lane] == source->word)
              picks[received][lane][byte] = source->byte;
      program.results[word] = gather(picks);
    }
  }

  LaneProgram program;

private:
  /// By word, lane and byte of the result: the byte of that word that belongs there.
  using Picks =
      std::map<int32_t, std::array<std::array<std::optional<int64_t>, wordBytes>, warpSize>>;

  int32_t add(const LaneStep &step) {
    program.steps.push_back(step);
    return static_cast<int32_t>(inputWords + std::ssize(program.steps) - 1);
  }

  /// Returns the word that holds what each lane read.
  int32_t carryOut(const Round &round) {
    Picks offers;
    std::array<int32_t, warpSize> distances{}, masks{};
    for (auto [lane, read] : llvm::enumerate(round)) {
      if (!read)
        continue;
      offers[static_cast<int32_t>(read->word)][read->lane] = {0, 1, 2, 3};
      distances[lane] = static_cast<int32_t>(read->lane ^ lane);
      masks[lane] = -1;
    }
    int32_t offer = gather(offers);
    if (distances == decltype(distances){})
      return offer;
    return add({LaneStep::Kind::Shuffle, offer, 0, onePeriod(distances, masks)});
  }

  /// Each step takes in one more word, and leaves in place the bytes that are there already.
  int32_t gather(const Picks &picks) {
    if (picks.empty())
      return 0;
    int32_t word = picks.begin()->first;
    Picks::mapped_type placed = picks.begin()->second;
    bool isInPlace = llvm::all_of(placed, [](const auto &bytes) {
      return llvm::all_of(llvm::seq(wordBytes),
                          [&](int64_t i) { return bytes[i].value_or(i) == i; });
    });
    for (const auto &[next, added] : llvm::drop_begin(picks, picks.size() > 1 || isInPlace)) {
      std::array<int32_t, warpSize> selectors{}, masks{};
      for (int64_t lane : llvm::seq(warpSize)) {
        for (int64_t byte : llvm::seq(wordBytes)) {
          std::optional<int64_t> &kept = placed[lane][byte];
          if (!kept && !added[lane][byte])
            continue;
          selectors[lane] |= (kept ? *kept : wordBytes + *added[lane][byte]) << 4 * byte;
          masks[lane] |= 0xF << 4 * byte;
          kept = byte;
        }
      }
      word = add({LaneStep::Kind::Permute, word, next, onePeriod(selectors, masks)});
    }
    return word;
  }

  llvm::ArrayRef<WordNeeds> needs;
  int64_t inputWords;
};

} // namespace

std::optional<LaneProgram> planLanes(llvm::ArrayRef<WordNeeds> needs, int64_t inputWords) {
  llvm::IntEqClasses classes(inputWords + needs.size());
  for (auto [word, lanes] : llvm::enumerate(needs))
    for (const auto &bytes : lanes)
      for (const std::optional<ByteSource> &source : bytes)
        if (source)
          classes.join(inputWords + word, source->word.word);
  std::map<unsigned, llvm::SmallVector<int64_t>> groups;
  for (int64_t word : llvm::seq<int64_t>(needs.size()))
    groups[classes.findLeader(inputWords + word)].push_back(word);

  LanePlanner planner(needs, inputWords);
  for (const auto &[leader, words] : groups) {
    if (words.size() > mostWordsPlannedTogether)
      return std::nullopt;
    planner.plan(words);
  }
  return planner.program;
}

} // namespace raddle
