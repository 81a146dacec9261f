// Allocates TMEM, and orders its accesses across barriers as the PTX manual demands.
#include "compiler/lowering/mma/tcgen05.h"

#include "compiler/analysis/dependences.h"
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"
#include "compiler/lowering/mma/tensor_cores.h"

#include "llvm/ADT/TypeSwitch.h"

namespace raddle::tcgen05 {
using namespace lowering;
using namespace sched;
namespace {

void fenceBeforeSync(Emitter &emit) { emit.ptx("tcgen05.fence::before_thread_sync;", {}, {}); }
void fenceAfterSync(Emitter &emit) { emit.ptx("tcgen05.fence::after_thread_sync;", {}, {}); }

/// A place in TMEM is its address: the lane in the upper half, and the column below.
class Tcgen05Lowering : public Lowering {
public:
  using Lowering::Lowering;

private:
  void startCta() override {
    allocatedColumns = allocatedColumnsOf(kernel);
    if (allocatedColumns == 0)
      return setUpBarriers(/*orders=*/true);
    // A pair allocates as one, and each CTA must know that the other has started.
    if (isPaired)
      syncAll();
    emit.when(warpInCta == 0, [&] {
      emit.ptx(llvm::formatv("tcgen05.alloc{0}.sync.aligned.shared::cta.b32 [$0], {1};\n"
                             "\ttcgen05.relinquish_alloc_permit{0}.sync.aligned;",
                             ctaGroup(*this), allocatedColumns)
                   .str(),
               {}, sharedAddress(emit.i32(spareOffset)).value);
    });
    fenceBeforeSync(emit);
    setUpBarriers(/*orders=*/true);
    fenceAfterSync(emit);
    tmemBase = emit.read(sharedPointer(emit.i32(spareOffset)));
  }

  void finishRole() override {
    if (allocatedColumns == 0)
      return;
    fenceBeforeSync(emit);
    syncWarp(emit);
    syncAll(/*orders=*/true);
    emit.when(warpInCta == 0, [&] {
      fenceAfterSync(emit);
      emit.ptx(llvm::formatv("tcgen05.dealloc{0}.sync.aligned.b32 $0, {1};", ctaGroup(*this),
                             allocatedColumns)
                   .str(),
               {}, tmemBase.value);
    });
  }

  /// An issuer's commit or release arrives when its MMAs have finished. The role at the channel's
  /// other end needs a tcgen05 fence after its waits and before its signals.
  template <typename Op>
  bool lowerSignal(Op op) {
    ChannelOp channel = channelOf(op);
    RoleKind kind = *roleKindOf(op);
    if (kind == RoleKind::Loader ||
        (channel.getFiller() != RoleKind::Issuer && channel.getReader() != RoleKind::Issuer))
      return false;
    if (takesSlot(op)) {
      lowering::lower(*this, op);
      fenceAfterSync(emit);
      return true;
    }
    if (kind != RoleKind::Issuer) {
      fenceBeforeSync(emit);
      return false;
    }
    SmallVector<Value> operands{sharedAddress(signalledBarrier(*this, op))};
    if (isPaired)
      operands.push_back(emit.constant(emit.getI16IntegerAttr(0b11)));
    emit.ptx("tcgen05.commit" + ctaGroup(*this) + ".mbarrier::arrive::one.shared::cluster" +
                 (isPaired ? ".multicast::cluster.b64 [$0], $1;" : ".b64 [$0];"),
             {}, operands);
    return true;
  }

  bool lowerTargetOp(Operation *op) override {
    return llvm::TypeSwitch<Operation *, bool>(op)
        .Case<AcquireOp, CommitOp, WaitOp, ReleaseOp>(
            [&](auto known) { return lowerSignal(known); })
        .Case<TmemLoadOp, TmemStoreOp, TmemMmaOp, RescaleOp>([&](auto known) {
          tcgen05::lower(*this, known);
          return true;
        })
        .Case([&](SlotColumnsOp columns) {
          ChannelOp channel = columns.getChannelOp();
          Int stage = columns.getSlot() ? integer(columns.getSlot()) : emit.i32(0);
          set(columns, {tmemBase + stage * channel.getSlotColumns() +
                        (*channel.getFirstColumn() + columns.getFirst())});
          return true;
        })
        .Case([&](WarpRangeOp range) {
          if (!isPaired || range.getKind() != RoleKind::Issuer)
            return false;
          emit.when(emit.wrap(emit.make<NVVM::ClusterId>(emit.getI32Type())) == 0,
                    [&] { lowerWarpRange(range); });
          return true;
        })
        .Default(false);
  }

  int64_t allocatedColumns = 0;
  Int tmemBase;
};

} // namespace

std::string ctaGroup(const Lowering &lowering) {
  return lowering.isPaired ? ".cta_group::2" : ".cta_group::1";
}

std::pair<Int, int64_t> ownBands(Lowering &lowering, Value columns) {
  ChannelOp channel = channelHolding(columns);
  int64_t count = channel.getBands() / channel.getRings();
  return {lowering.role.ring % channel.getRings() * count, count};
}

FailureOr<LoweredKernel> lowerKernel(tile::KernelOp kernel, const Target &target,
                                     const LoweringOptions &options) {
  return Tcgen05Lowering(kernel, target, options).run();
}

} // namespace raddle::tcgen05
