#include "compiler/target/occupancy.h"

#include "llvm/Support/MathExtras.h"

#include <algorithm>

namespace raddle {
namespace {

constexpr int64_t lanes = 32;

int64_t fitting(int64_t room, int64_t each, int64_t unit = 1) {
  return each == 0 ? INT32_MAX : room / (llvm::divideCeilSigned(each, unit) * unit);
}

} // namespace

Occupancy occupancyOf(const Footprint &cta, const SmLimits &sm) {
  int64_t warps = llvm::divideCeilSigned(cta.threads, lanes);
  int64_t warpsByRegisters =
      sm.quarters * fitting(sm.quarterRegisters, cta.registers * lanes, sm.registerUnit);
  return std::ranges::min(
      {Occupancy{fitting(sm.tmemColumns, cta.tmemColumns), "tensor_memory"},
       Occupancy{fitting(sm.sharedBytes, cta.sharedBytes + sm.reservedBytes, sm.sharedUnit),
                 "shared_memory"},
       Occupancy{fitting(warpsByRegisters, warps), "registers"},
       Occupancy{fitting(sm.warps, warps), "warps"},
       Occupancy{fitting(sm.namedBarriers, cta.barriers), "barriers"},
       Occupancy{sm.ctas, "blocks"}},
      {}, &Occupancy::ctas);
}

} // namespace raddle
