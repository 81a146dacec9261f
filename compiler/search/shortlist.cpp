#include "compiler/search/shortlist.h"

#include "runtime/encoding.h"

namespace raddle::jit {

using runtime::Bindings;

namespace {

struct Setting {
  std::string name, value;
  bool isKnob = false;
};

struct StoredCandidate {
  std::vector<Setting> settings;
  runtime::Forecast forecast;
};

void fields(auto &io, Setting &x) { io(x.name, x.value, x.isKnob); }
void fields(auto &io, StoredCandidate &x) { io(x.settings, x.forecast); }

bool splits(const Configuration &configuration) {
  return llvm::any_of(configuration.schedule, [](const auto &pin) {
    return llvm::StringRef(pin.first).split('@').first == "split";
  });
}

} // namespace

std::string encodeCandidates(const std::vector<Candidate> &candidates) {
  std::vector<StoredCandidate> stored;
  for (const Candidate &candidate : candidates) {
    stored.push_back({.forecast = candidate.forecast});
    for (const auto &[name, value] : candidate.configuration.parameters)
      stored.back().settings.push_back({name, value});
    for (const auto &[name, value] : candidate.configuration.schedule)
      stored.back().settings.push_back({name, value, /*isKnob=*/true});
  }
  return runtime::Encoder::encode(std::move(stored));
}

std::vector<Candidate> decodeCandidates(std::string_view bytes) {
  std::vector<Candidate> candidates;
  for (auto &[settings, forecast] : runtime::Decoder(bytes).next<std::vector<StoredCandidate>>()) {
    Configuration configuration;
    for (auto &[name, value, isKnob] : settings)
      (isKnob ? configuration.schedule : configuration.parameters)[name] = value;
    candidates.push_back({std::move(configuration), std::move(forecast)});
  }
  return candidates;
}

Shortlist::Shortlist(std::vector<Candidate> found, const runtime::Signature &signature)
    : members(std::move(found)), compilations(members.size()), ranking(signature) {
  for (const Candidate &member : members)
    ranking.add(members.size() > 1 ? member.forecast
                                   : runtime::Forecast{member.forecast.conditions});
}

std::pair<size_t, float> Shortlist::bestAt(const Bindings &launch, bool withWorkspace) const {
  std::optional<Bindings> given;
  if (withWorkspace && !launch.hasWorkspace)
    given.emplace(launch).hasWorkspace = true;
  std::span<const float> cycles = ranking.cyclesAt(given ? *given : launch);
  auto best = std::ranges::min_element(cycles);
  return {best - cycles.begin(), *best};
}

bool Shortlist::missesWorkspace(size_t member, float cycles, const Bindings &launch) const {
  return splits(members[member].configuration) &&
         (members.size() == 1 || ranking.cyclesAt(launch)[member] != cycles);
}

} // namespace raddle::jit
