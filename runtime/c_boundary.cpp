#include "runtime/c_boundary.h"

#include "runtime/arguments.h"
#include "runtime/describe.h"

using namespace raddle::runtime;

raddle_kernel::raddle_kernel(std::unique_ptr<Kernel> owned)
    : kernel(std::move(owned)), signature(describe(kernel->signature)) {
  for (const Argument &argument : kernel->signature.arguments) {
    std::vector<const char *> &shape = shapes.emplace_back();
    for (const std::string &extent : argument.shapeText)
      shape.push_back(extent.c_str());
    arguments.push_back({argument.name.c_str(), static_cast<raddle_type>(argument.type),
                         argument.isTensor, static_cast<raddle_access>(effectOf(argument.access)),
                         static_cast<int32_t>(shape.size()), shape.data(),
                         static_cast<raddle_presence>(argument.presence)});
  }
}

namespace raddle::runtime {

std::unique_ptr<Bindings> bindIfGiven(const Kernel &kernel, const raddle_value *arguments,
                                      size_t count) {
  if (!arguments)
    return nullptr;
  return std::make_unique<Bindings>(bindAll(kernel.signature, {arguments, count}));
}

} // namespace raddle::runtime
