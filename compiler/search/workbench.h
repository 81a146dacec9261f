// Where the tuner runs its candidates.
#pragma once

#include "runtime/kernel.h"

namespace raddle::jit {

/// The caller's arguments, with a private twin in place of each written tensor.
class Workbench {
public:
  using Results = std::vector<std::vector<std::byte>>;

  Workbench(std::shared_ptr<runtime::Device> device, std::span<const raddle_value> given,
            const runtime::Bindings &bindings, int32_t maxSms);

  Results run(runtime::Kernel &kernel);
  bool agree(const Results &actual, const Results &expected) const;
  double time(runtime::Kernel &kernel, int samples);

private:
  using Memory = std::shared_ptr<void>;

  struct Twin {
    runtime::ElementType type;
    std::vector<std::byte> initial;
    Memory memory;
    std::byte *start;
    std::byte *data; ///< Its first element.
  };

  Memory allocate(size_t bytes);
  /// The twin has the tensor's strides and alignment. Its memory is not yet filled.
  Twin makeTwin(const runtime::Tensor &tensor);
  void addRotation(const runtime::Bindings &bindings);
  raddle_launch_options optionsFor(runtime::Kernel &kernel);

  std::shared_ptr<runtime::Device> device;
  std::vector<raddle_value> values;
  int32_t maxSms;
  double tolerance = 0;
  std::vector<Twin> twins;
  std::vector<std::vector<raddle_value>> rotation; ///< More sets of arguments, only for timing.
  std::vector<Memory> rotationMemory;
  Memory workspace;
  size_t workspaceBytes = 0;
};

} // namespace raddle::jit
