#include "tests/generated/draft.h"

#include <set>

namespace raddle::test {

std::string Draft::fresh(std::string_view stem) {
  return fmt::format("{}{}", stem, ++counts[std::string(stem)]);
}

Extent Draft::dimension(int64_t size) { return dimensions.emplace_back(fresh("N"), size); }

std::string Draft::scalarArgument(Type type, double value) {
  std::string name = fresh("s");
  scalars.push_back(fmt::format("{}: {}", name, type));
  launchWords.push_back(fmt::format("{}={}", name, value));
  return name;
}

void Draft::line(std::string_view text) {
  depth -= text.starts_with('}');
  body += fmt::format("{:{}}{}\n", "", 2 * depth, text);
  depth += text.ends_with('{');
}

std::string Draft::text() const {
  std::vector<std::string> arguments;
  std::set<std::string> bound;
  std::string data, scratch, sizes;
  for (const DraftTensor &tensor : tensors) {
    std::vector<std::string> extents(tensor.shape.size());
    std::ranges::transform(tensor.shape, extents.begin(), &Extent::text);
    std::string declared =
        fmt::format("{}{}{}: {}[{}]", tensor.access, tensor.access.empty() ? "" : " ", tensor.name,
                    tensor.typeName(), fmt::join(extents, ", "));
    if (tensor.access == "scratch") {
      scratch += fmt::format("  {}\n", declared);
      continue;
    }
    arguments.push_back(declared + (tensor.isOptional ? " = None" : ""));
    if (!tensor.data.empty())
      data +=
          fmt::format("# tensor {}: {}\n", tensor.name, tensor.data.substr(tensor.data[0] == ' '));
    for (const std::string &extent : extents)
      bound.insert(extent.substr(0, extent.find(' '))); // "N1 + 1" binds N1.
  }
  for (const auto &[name, size] : dimensions) {
    sizes += fmt::format("{}={} ", name, size);
    if (!bound.contains(name))
      arguments.push_back(name + ": i32");
  }
  arguments.insert(arguments.end(), scalars.begin(), scalars.end());
  return fmt::format("# run: {}{}\n{}{}kernel generated{}(\n    {}){}{} {{\n{}{}}}\n{}{}", sizes,
                     fmt::join(launchWords, " "), data, isInvariant ? "invariant " : "",
                     parameters.empty() ? "" : fmt::format("<{}>", fmt::join(parameters, ", ")),
                     fmt::join(arguments, ",\n    "), requirements.empty() ? "" : "\n    requires ",
                     fmt::join(requirements, ", "), scratch, body, fmt::join(definitions, "\n"),
                     definitions.empty() ? "" : "\n");
}

} // namespace raddle::test
