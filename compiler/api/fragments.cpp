#include "compiler/api/internal.h"

#include "compiler/frontend/irgen/item.h"
#include "compiler/passes/mma/mma_tiling.h"
#include "compiler/target/target.h"
#include "dialects/layout/algebra.h"
#include "runtime/c_boundary.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

namespace raddle::jit {
namespace {

template <typename... Values>
[[noreturn]] void refuse(const char *format, Values &&...values) {
  throw runtime::Error(RADDLE_INVALID_ARGUMENT,
                       llvm::formatv(format, std::forward<Values>(values)...).str());
}

const MmaAtom &atomFor(const Target &target, llvm::StringRef type) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  llvm::SmallVector<llvm::StringRef> known;
  for (auto [name, element] : frontend::namedTypes(&context)) {
    const MmaAtom *atom = element.isFloat() ? target.mmaAtom(element) : nullptr;
    if (atom && name == type)
      return *atom;
    if (atom)
      known.push_back(name);
  }
  refuse("{0} has fragments for {1}, but none for '{2}'", target.name, llvm::join(known, ", "),
         type);
}

sched::RegisterLayout layoutFor(Fragment fragment, llvm::StringRef targetName, llvm::StringRef type,
                                int64_t rows, int64_t columns) {
  const Target *target = findTarget(targetName);
  if (!target)
    refuse("{0}", unknownTargetMessage(targetName));
  const MmaAtom &atom = atomFor(*target, type);
  if (columns == 0) {
    rows = atom.rows();
    columns = fragment == Fragment::LeftOperand ? atom.depth : atom.columnStep();
  }
  MmaTiling tiling(atom, rows, columns, /*warpgroups=*/1);
  if (fragment == Fragment::Accumulator)
    return tiling.accumulator();
  if (fragment == Fragment::LeftOperand) {
    if (!atom.lhs)
      refuse("on {0}, a left operand of {1} comes only from shared memory", targetName, type);
    return tiling.lhs(columns);
  }
  if (target->mma.accumulator != Storage::Tmem)
    refuse("threads read whole rows only from TMEM, and {0} has none", targetName);
  return tiling.wholeRows(columns);
}

} // namespace
} // namespace raddle::jit

raddle_status raddle_internal_fragment(raddle::jit::Fragment fragment, const char *target,
                                       const char *type, int64_t *rows, int64_t *columns,
                                       raddle_bytes **layout) {
  using namespace raddle::layout;
  return raddle::runtime::guarded([&] {
    auto held = raddle::jit::layoutFor(fragment, target, type, *rows, *columns);
    *rows = held.shape()[0];
    *columns = held.shape()[1];
    *layout =
        new raddle_bytes{Layout::tuple({coalesce(held.threads()), coalesce(held.values())}).str()};
  });
}
