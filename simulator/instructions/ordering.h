// The memory order and the scope of an instruction, and what they do in global memory.
#pragma once

#include "simulator/instructions/address.h"
#include "simulator/machine/global_operation.h"

namespace raddle::simulator {

/// Consumes the opcode's memory order and scope. `usual` gives the defaults.
Ordering takeOrdering(Decoder &decoder, Ordering usual = {});

/// A warp's load, store or atomic, in the lanes that address global memory.
class OrderedAccess {
public:
  OrderedAccess(Warp &warp, LaneMask lanes, GlobalAccess::Kind kind, Ordering ordering)
      : warp(warp), lanes(lanes), kind(kind), ordering(ordering) {}

  /// Checks a lane's access to a vector of `bytes`, and gives its place on the host.
  std::byte *reach(int32_t lane, uint64_t address, uint32_t bytes, uint32_t elementBytes);
  /// Likewise for a word, of which it touches only the bytes that have a bit in `touched`.
  std::byte *reachSome(int32_t lane, uint64_t address, uint32_t bytes, uint32_t touched);

  /// Notes an atomic's operand, and whether it changed the memory.
  void noteUpdate(uint64_t operand, bool changed);

  /// Gives Blocked once the warp has polled unchanged memory too often. The access then has no
  /// effect.
  Flow finish();

private:
  GlobalOperation &operation();
  void synchronize(uint64_t address);
  void mix(uint64_t word) { fingerprint = (std::rotl(fingerprint, 23) ^ word) * mixer; }

  static constexpr uint64_t mixer = 0x9E3779B97F4A7C15;

  Warp &warp;
  LaneMask lanes;
  GlobalAccess::Kind kind;
  Ordering ordering;
  std::optional<GlobalOperation> started;

  // For a strong access.
  std::unique_lock<std::mutex> lock;
  ByScope released;
  uint64_t lastAddress = 0;
  uint64_t fingerprint = 0; ///< Of its addresses and operands.
  bool changesMemory = false;
};

} // namespace raddle::simulator
