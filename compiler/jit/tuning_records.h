// What the tuner found, kept in the user's cache folder as one JSON file a record.
#pragma once

#include "compiler/jit/compilation.h"
#include "runtime/device.h"

namespace raddle::jit {

/// The launches that one tuning record applies to.
struct SizeClass {
  std::string card;
  std::string target;
  std::vector<int64_t> bounds; ///< Each dimension, rounded up to a power of two.
  std::vector<runtime::TensorClass> tensors;

  static SizeClass of(const runtime::DeviceInfo &device, const runtime::Bindings &bindings);
  bool operator==(const SizeClass &) const = default;
};

struct TuningRecord {
  SizeClass sizes;
  Configuration winner;
};

/// The records of one kernel: its source and imports, and what its caller pinned.
class TuningStore {
public:
  explicit TuningStore(const Compilation &compilation);

  /// Passes over a file that is damaged or of another format; tuning again replaces it.
  std::vector<TuningRecord> load() const;

  /// Writes atomically, so that any number of processes may share the folder. A failure is an
  /// Error with RADDLE_IO_ERROR.
  void save(const TuningRecord &record) const;

private:
  std::string folder; ///< Empty where the user has no cache folder.
};

} // namespace raddle::jit
