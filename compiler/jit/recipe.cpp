#include "compiler/jit/recipe.h"

#include "llvm/ADT/StringExtras.h"

namespace raddle::jit {

Configuration &Configuration::operator+=(const Configuration &more) {
  for (const auto &[name, value] : more.parameters)
    parameters[name] = value;
  for (const auto &[knob, value] : more.schedule)
    schedule[knob] = value;
  return *this;
}

bool Configuration::includes(const Configuration &other) const {
  return std::ranges::includes(parameters, other.parameters) &&
         std::ranges::includes(schedule, other.schedule);
}

std::vector<std::string> flagsOf(const Configuration &configuration) {
  std::vector<std::string> flags;
  for (const auto &[name, value] : configuration.parameters)
    flags.push_back("-D " + name + "=" + value);
  for (const auto &[knob, value] : configuration.schedule)
    flags.push_back("-S " + knob + "=" + value);
  return flags;
}

std::string describe(const Configuration &configuration) {
  std::vector<std::string> flags = flagsOf(configuration);
  return flags.empty() ? "the defaults" : llvm::join(flags, " ");
}

Recipe Recipe::with(const Configuration &more) const {
  Recipe result = *this;
  std::erase_if(result.configuration.parameters, [&](const auto &setting) {
    return llvm::StringRef(setting.second).trim() == "auto" &&
           more.parameters.contains(setting.first);
  });
  result.configuration.parameters.insert(more.parameters.begin(), more.parameters.end());
  result.configuration.schedule.insert(more.schedule.begin(), more.schedule.end());
  return result;
}

} // namespace raddle::jit
