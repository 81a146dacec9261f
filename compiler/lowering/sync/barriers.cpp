// Waits on mbarriers, named barriers, and the order that ptxas must keep.
#include "compiler/lowering/core/op_lowerings.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::lowering {
using namespace sched;
namespace {

constexpr int64_t timeoutNanoseconds = 2'000'000'000;

/// Spins on operands `$N` (the barrier) and `$N+1` (the parity).
std::string spinText(size_t first, StringRef scope = "") {
  return llvm::formatv("{{\n\t.reg .pred done;\nspin:\n"
                       "\tmbarrier.try_wait.parity{2}.shared::cta.b64 done, [${0}], ${1};\n"
                       "\t@!done bra spin;\n\t}",
                       first, first + 1, scope);
}

Value stringConstant(Lowering &lowering, const Twine &text) {
  Emitter &emit = lowering.emit;
  Block *top = lowering.module->getBody();
  std::string bytes = text.str() + '\0';
  OpBuilder builder = OpBuilder::atBlockBegin(top);
  auto global = LLVM::GlobalOp::create(
      builder, emit.getLoc(), LLVM::LLVMArrayType::get(emit.getI8Type(), bytes.size()), true,
      LLVM::Linkage::Internal,
      lowering.function.getName().str() + "_text" + std::to_string(top->getOperations().size()),
      emit.getStringAttr(bytes));
  return emit.make<LLVM::AddressOfOp>(global);
}

/// Stops the kernel through the driver's assertion handler, which prints the message on the host.
void reportTimeout(Lowering &lowering, const Twine &barrier) {
  Emitter &emit = lowering.emit;
  auto place = dyn_cast<FileLineColLoc>(emit.getLoc());
  SmallVector<Value> arguments{
      stringConstant(lowering, "the wait on barrier " + barrier + " ends within 2 s"),
      stringConstant(lowering, place ? place.getFilename().getValue() : ""),
      emit.i32(place ? place.getLine() : 0),
      stringConstant(lowering, lowering.kernel.getSymName() + ", " + lowering.role.op.getName()),
      emit.i64(1)};
  auto handler = lowering.module->lookupSymbol<LLVM::LLVMFuncOp>("__assertfail");
  if (!handler) {
    OpBuilder builder = OpBuilder::atBlockBegin(lowering.module->getBody());
    handler = LLVM::LLVMFuncOp::create(
        builder, emit.getUnknownLoc(), "__assertfail",
        LLVM::LLVMFunctionType::get(emit.getType<LLVM::LLVMVoidType>(),
                                    llvm::to_vector(ValueRange(arguments).getTypes())));
  }
  emit.make<LLVM::CallOp>(handler, arguments);
}

int64_t warpgroupCount(const Role &role) { return RoleOp(role.op).getTotalWarpgroups(); }

/// This warpgroup's position in its role.
Int warpgroupOf(const Role &role) { return role.replica + role.warp / (warpgroupSize / warpSize); }

/// A pingpong barrier joins two warpgroups: the one that arrives, and the next, which waits.
void arriveFor(Lowering &lowering, Int next) {
  Emitter &emit = lowering.emit;
  emit.make<LLVM::CallIntrinsicOp>(
      emit.getStringAttr("llvm.nvvm.barrier.cta.arrive.aligned.count"),
      ValueRange{next + lowering.target.barriers.firstForPingpong, emit.i32(2 * warpgroupSize)});
}

} // namespace

void syncWarp(Emitter &emit) { emit.make<NVVM::SyncWarpOp>(emit.i32(-1)); }

Value electLane(Emitter &emit) { return emit.make<NVVM::ElectSyncOp>(emit.getI1Type(), Value()); }

Value testBarrier(Lowering &lowering, Int offset, Int parity) {
  Emitter &emit = lowering.emit;
  return emit.ptx("mbarrier.test_wait.parity.shared::cta.b64 $0, [$1], $2;", emit.getI1Type(),
                  {lowering.sharedAddress(offset), parity})[0];
}

void waitOnBarrier(Lowering &lowering, Int offset, Int parity, const Twine &name, bool seesPeers,
                   Value hasPassed) {
  Emitter &emit = lowering.emit;
  StringRef scope = seesPeers ? ".acquire.cluster" : "";
  SmallVector<Value> operands{lowering.sharedAddress(offset), parity};
  if (!lowering.options.debugBarriers) {
    std::string text = spinText(0, scope);
    if (hasPassed) {
      text = "{\n\t@$2 bra passed;\n\t" + text + "\npassed:\n\t}";
      operands.push_back(hasPassed);
    }
    emit.ptx(text, {}, operands);
    return;
  }
  std::string text =
      llvm::formatv("{{\n\t.reg .pred done;\n\t.reg .u64 deadline, now;\n"
                    "\tmov.u64 now, %globaltimer;\n\tadd.u64 deadline, now, {0};\nspin:\n"
                    "\tmbarrier.try_wait.parity{1}.shared::cta.b64 done, [$1], $2;\n"
                    "\tmov.u64 now, %globaltimer;\n"
                    "\tsetp.gt.and.u64 $0, now, deadline, !done;\n"
                    "\tor.pred done, done, $0;\n\t@!done bra spin;\n\t}",
                    timeoutNanoseconds, scope);
  Value timedOut = emit.ptx(text, emit.getI1Type(), operands)[0];
  // One thread of each warp reports.
  Value reports = lowering.role.isOneThread ? Value() : lowering.role.lane == 0;
  emit.when(emit.both(timedOut, reports), [&] { reportTimeout(lowering, name); });
  if (reports)
    syncWarp(emit);
}

void lower(Lowering &lowering, SyncOp) {
  Emitter &emit = lowering.emit;
  emit.make<NVVM::BarrierOp>(Type(), lowering.role.replica + lowering.target.barriers.firstForSync,
                             emit.i32(lowering.role.op.getReplicaThreads()), nullptr, Value());
}

void startPingpong(Lowering &lowering) {
  Emitter &emit = lowering.emit;
  emit.when(warpgroupOf(lowering.role) == warpgroupCount(lowering.role) - 1,
            [&] { arriveFor(lowering, emit.i32(0)); });
}

void lower(Lowering &lowering, PingpongWaitOp) {
  Emitter &emit = lowering.emit;
  emit.make<NVVM::BarrierOp>(Type(),
                             warpgroupOf(lowering.role) + lowering.target.barriers.firstForPingpong,
                             emit.i32(2 * warpgroupSize), nullptr, Value());
}

void lower(Lowering &lowering, PingpongArriveOp) {
  arriveFor(lowering, (warpgroupOf(lowering.role) + 1) % warpgroupCount(lowering.role));
}

/// ptxas schedules within basic blocks, so a loop that it can't see through keeps the order. This
/// one never repeats. The tied operands keep LLVM from sinking the arithmetic past it.
void lower(Lowering &lowering, OrderOp op) {
  Emitter &emit = lowering.emit;
  SmallVector<Value> operands;
  for (Value input : op.getInputs())
    operands.append(lowering.get(input));
  SmallVector<Type> types(ValueRange(operands).getTypes());
  operands.append({lowering.sharedAddress(emit.i32(lowering.idleBarrierOffset())), emit.i32(1)});
  SmallVector<Value> ordered =
      emit.ptx(spinText(types.size()), types, operands, Effects::Memory, types.size());
  ArrayRef<Value> rest = ordered;
  for (Value result : op.getResults()) {
    lowering.set(result, Registers(rest.take_front(layoutOf(result).valueCount())));
    rest = rest.drop_front(layoutOf(result).valueCount());
  }
}

} // namespace raddle::lowering
