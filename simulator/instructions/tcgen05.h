// What the files of Blackwell's tcgen05 instructions share.
//
// An operation takes effect when it is issued. An access to its memory that doesn't happen after
// its wait or its commit is a fault, so it is checked as if it completed as late as possible.
#pragma once

#include "simulator/instructions/address.h"
#include "simulator/instructions/matrix_operand.h"

#include <ranges>

namespace raddle::simulator {

/// Consumes `.cta_group`, and gives the number of CTAs that work as one.
int32_t takeGroupSize(Decoder &decoder);

/// The warp's CTA, or the pair that it belongs to.
using CtaGroup = std::ranges::subrange<std::deque<Cta>::iterator>;
CtaGroup ctaGroupOf(Warp &warp, int32_t size);

/// An operand of the form [register + offset] in TMEM.
class TmemOperand {
public:
  TmemOperand(const Decoder &decoder, size_t index);

  /// Those lanes must agree on it.
  TmemAddress of(Warp &warp, LaneMask lanes) const;

private:
  RegisterId base;
  int64_t offset;
};

/// An MMA or a copy, which one thread issues and a commit completes.
class Tcgen05Operation {
public:
  Tcgen05Operation(Warp &warp, int32_t thread);

  /// The thread's value of an operand.
  uint64_t read(RegisterId id, const char *use) const;
  MatrixDescriptor descriptor(RegisterId id) const;
  /// An operand's address, whose lane must be `lane`.
  TmemAddress address(const TmemOperand &operand, uint32_t lane = 0) const;

  ChunkReader readerOf(Cta &cta, World world) const;
  TmemAccess access(TmemAccess::Kind kind, uint64_t chain = 0) const;

  Warp &warp;
  const int32_t thread;

private:
  Event event;
};

Action decodeTcgen05Copy(Decoder &decoder);
Action decodeTcgen05Mma(Decoder &decoder);
Action decodeTcgen05Transfer(Decoder &decoder, bool store);

} // namespace raddle::simulator
