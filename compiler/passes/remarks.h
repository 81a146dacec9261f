// How passes report their decisions. A remark has an id and named fields, for programs to read,
// and a sentence made from them, for people.
#pragma once

#include "compiler/passes/knobs.h"

namespace raddle {

struct Remark {
  /// "load.by_threads": the knob or topic that it belongs to, and what was decided.
  llvm::StringRef id;
  llvm::StringRef text;
  mlir::DictionaryAttr fields; ///< Integers and strings.

  llvm::StringRef topic() const { return id.split('.').first; }

  /// Nothing for a diagnostic that `remark` didn't make.
  static std::optional<Remark> of(mlir::Diagnostic &diagnostic);
};

void emitRemark(mlir::Location location, llvm::StringRef id, llvm::StringRef pattern,
                llvm::ArrayRef<mlir::Attribute> values, int64_t slowdown);

/// A remark on something that the model expects to make its loop take `slowdown` percent longer.
/// If that is much, it is a warning, which is shown without being asked for.
template <typename... Values>
void reportSlowPath(mlir::Location location, llvm::StringRef id, int64_t slowdown,
                    llvm::StringRef pattern, const Values &...values) {
  mlir::Builder builder(location.getContext());
  [[maybe_unused]] auto field = [&]<typename Value>(const Value &value) -> mlir::Attribute {
    if constexpr (std::is_integral_v<Value>)
      return builder.getI64IntegerAttr(value);
    else
      return builder.getStringAttr(value);
  };
  emitRemark(location, id, pattern, {field(values)...}, slowdown);
}

/// Each `{name}` in `pattern` is a field, which takes the next of `values`.
template <typename... Values>
void remark(mlir::Location location, llvm::StringRef id, llvm::StringRef pattern,
            const Values &...values) {
  reportSlowPath(location, id, 0, pattern, values...);
}

/// Reports, as "KNOB.off", that what `knob` asks for isn't done. That is an error if it is pinned
/// on.
mlir::LogicalResult reportMissed(const Knob &knob, mlir::Location location,
                                 const llvm::Twine &reason, int64_t slowdown = 0);

/// "Choose a smaller BM or BN", naming the kernel's parameters that equal one of `extents`.
std::string shrinkAdvice(tile::KernelOp kernel, llvm::ArrayRef<int64_t> extents);

} // namespace raddle
