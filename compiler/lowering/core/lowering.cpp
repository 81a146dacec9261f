// The entry point: its shared memory, its start, and its roles.
#include "compiler/analysis/host_expr.h"
#include "compiler/analysis/queries.h"
#include "compiler/lowering/core/op_lowerings.h"
#include "compiler/passes/context.h"

#include "llvm/Support/FormatVariadic.h"

namespace raddle::lowering {
using namespace sched;
using runtime::Expr;
namespace {

constexpr unsigned sharedSpace = 3;

/// Names a range of warps, barriers or bytes in a PTX comment, for the simulator's reports.
void annotate(Emitter &emit, StringRef kind, const Twine &name, int64_t first, int64_t count) {
  emit.ptx(llvm::formatv("// raddle.{0} {1} {2} {3}", kind, name.str(), first, count).str(), {},
           {});
}

LLVM::LLVMFuncOp createEntry(Emitter &emit, ModuleOp module, StringRef kernelName) {
  emit.setInsertionPointToEnd(module.getBody());
  auto function = emit.make<LLVM::LLVMFuncOp>(
      entryNameOf(kernelName), LLVM::LLVMFunctionType::get(emit.getType<LLVM::LLVMVoidType>(), {}));
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), emit.getUnitAttr());
  emit.setEntry(emit.createBlock(&function.getBody()));
  return function;
}

/// What precedes this overlaps the end of the launch before. The next launch may start from here.
void awaitAtStart(Emitter &emit, tile::KernelOp kernel, Int warp) {
  int64_t early = 0; // A bit for each warp.
  assert(!roleOf(kernel, RoleKind::Producer) ||
         (*kernel.getOps<RoleOp>().begin()).getKind() == RoleKind::Producer);
  for (WarpRangeOp range : collect<WarpRangeOp>(kernel))
    if (range.getEarly())
      early |= llvm::maskTrailingOnes<uint32_t>(range.getWarps()) << range.getFirstWarp();
  emit.when(early ? ((emit.i32(early) >> warp) & 1) == 0 : Value(),
            [&] { emit.ptx("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;", {}, {}); });
}

} // namespace

Lowering::Lowering(tile::KernelOp kernel, const Target &target, const LoweringOptions &options)
    : kernel(kernel), target(target), options(options), emit(kernel.getLoc(), kernel.getContext()),
      module(ModuleOp::create(kernel.getLoc())),
      function(createEntry(emit, *module, kernel.getSymName())),
      parameters(emit, function, kernel, options) {
  clusterSize = gridOf(kernel).getClusterSize();
  isPaired = raddle::isPaired(kernel);
}

void Lowering::layOutSharedMemory() {
  int64_t mbarrierBytes = target.barriers.mbarrierBytes;
  for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
    int64_t bytes = channel.getStages() * channel.getSlotBytes();
    if (bytes == 0)
      continue;
    annotate(emit, "buffer", channel.getName(), *channel.getOffset(), bytes);
    sharedBytes = std::max<int64_t>(sharedBytes, *channel.getOffset() + bytes);
  }
  RoleOp consumer = consumerOf(kernel);
  consumer.walk([&](AllocOp alloc) {
    for (uint64_t replica : llvm::seq(consumer.getReplicas())) {
      int64_t offset = *alloc.getOffset() + replica * *alloc.getReplicaStride();
      // Other allocations share their bytes, so no one name fits.
      if (alloc.getLasting())
        annotate(emit, "buffer", "staging", offset, alloc.getBytes());
      sharedBytes = std::max<int64_t>(sharedBytes, offset + alloc.getBytes());
    }
  });
  sharedBytes = llvm::alignTo(sharedBytes, mbarrierBytes);
  for (ChannelOp channel : kernel.getOps<ChannelOp>()) {
    barrierOffsets[channel] = sharedBytes;
    for (StringRef side : {"full", "empty"}) {
      int64_t count = channel.getStages() * channel.getRings();
      annotate(emit, "barrier", channel.getName() + "." + side, sharedBytes, count);
      sharedBytes += count * mbarrierBytes;
    }
  }
  if (contains<TicketsOp>(kernel))
    tickets = Tickets(*this, std::exchange(sharedBytes, sharedBytes + TicketsOp::ringBytes));
  sharedBytes = mailboxes.place(sharedBytes);
  if (contains<ChannelOp>(kernel))
    spareOffset = std::exchange(sharedBytes, sharedBytes + mbarrierBytes);
  if (contains<OrderOp>(kernel))
    sharedBytes += mbarrierBytes;

  OpBuilder top = OpBuilder::atBlockBegin(module->getBody());
  auto memory = LLVM::GlobalOp::create(
      top, kernel.getLoc(), LLVM::LLVMArrayType::get(emit.getI8Type(), 0), false,
      LLVM::Linkage::External, "shared_memory", Attribute(), bufferAlignment, sharedSpace);
  sharedBase = emit.wrap(
      emit.make<LLVM::PtrToIntOp>(emit.getI32Type(), emit.make<LLVM::AddressOfOp>(memory)));
}

Value sharedPointerTo(Emitter &emit, Int address) {
  return emit.make<LLVM::IntToPtrOp>(emit.getType<LLVM::LLVMPointerType>(sharedSpace),
                                     address.value);
}

Int Lowering::clusterAddress(Int offset, Value rank) {
  return offset + emit.wrap(emit.ptx("mapa.shared::cluster.u32 $0, $1, $2;", emit.getI32Type(),
                                     {sharedBase, rank}, Effects::None)[0]);
}

void Lowering::syncAll(bool orders) {
  if (clusterSize == 1) {
    // Each role runs its own copy of this instruction, which an aligned barrier doesn't allow.
    if (role.op)
      emit.make<LLVM::CallIntrinsicOp>(emit.getStringAttr("llvm.nvvm.barrier.cta.sync.all"),
                                       ValueRange{emit.i32(0)});
    else
      emit.make<NVVM::Barrier0Op>();
    return;
  }
  if (orders)
    emit.make<NVVM::ClusterArriveOp>(UnitAttr());
  else
    emit.make<NVVM::ClusterArriveRelaxedOp>(UnitAttr());
  emit.make<NVVM::ClusterWaitOp>(UnitAttr());
}

void Lowering::setUpBarriers(bool orders) {
  if (!contains<ChannelOp, OrderOp>(kernel))
    return;
  emit.when(emit.wrap(emit.make<NVVM::ThreadIdXOp>(emit.getI32Type())) == 0, [&] {
    prefetchPoint = emit.getInsertionBlock();
    for (ChannelOp channel : kernel.getOps<ChannelOp>())
      initializeBarriers(*this, channel);
    if (contains<TicketsOp>(kernel))
      tickets.initializeBarriers();
    mailboxes.initializeBarriers();
    if (contains<OrderOp>(kernel))
      emit.make<NVVM::MBarrierInitOp>(sharedPointer(emit.i32(idleBarrierOffset())), emit.i32(1),
                                      Value());
    emit.make<NVVM::FenceMbarrierInitOp>();
    fenceAsyncProxy(emit);
  });
  syncAll(orders);
}

void Lowering::lowerRole(RoleOp op, Int thread, Int warp) {
  int64_t replicaWarps = op.getReplicaThreads() / warpSize;
  bool hasReplicas = op.getReplicas() > 1;
  role = {op,
          hasReplicas ? warp / replicaWarps : emit.i32(0),
          hasReplicas ? thread % op.getReplicaThreads() : thread,
          hasReplicas ? warp % replicaWarps : warp,
          thread % warpSize,
          warp / (warpgroupSize / warpSize)};

  // The call that reports a timeout needs more registers than a shrunken role has.
  if (op.getRegisters() && !options.debugBarriers) {
    bool grows = op.getKind() == RoleKind::Consumer;
    emit.make<NVVM::SetMaxRegisterOp>(*op.getRegisters(),
                                      grows ? NVVM::SetMaxRegisterAction::increase
                                            : NVVM::SetMaxRegisterAction::decrease);
  }
  values.clear();
  idleScalars = IdleScalars(op, target.heuristics.mostIdleScalars);
  cursors = Cursors(emit, op);
  mailboxes.startRole();
  // Each role computes the kernel's scalars for itself.
  for (Operation &outer : *kernel.getBody())
    if (!isa<RoleOp, GridOp, ChannelOp, MailboxOp, ReserveOp, tile::ShapeOp, tile::RequireOp>(
            outer))
      lowerOp(&outer);
  if (contains<PingpongWaitOp>(op))
    startPingpong(*this);
  lowerBlock(*op.getBody());
  if (contains<StagedStoreOp>(op))
    awaitTmaStores(*this, 0);
  finishRole();
}

FailureOr<Expr> Lowering::gridCtas() {
  using enum Expr::Op;
  GridOp grid = gridOf(kernel);
  std::optional<Expr> units = toHostExpr(grid.getUnits());
  if (!units)
    return emitError(grid.getLoc(),
                     "the ranges of a 'parallel' block must follow from the kernel's "
                     "dimensions and scalar arguments");
  Expr ctas = roundUp(*units, clusterSize);
  if (!grid.getPersistent())
    return ctas;
  Expr resident = Expr::leaf(ResidentCtas);
  // The CTAs beyond a multiple stay only if they save a round. map-work gives one that the host
  // can compute wherever it can compute the units.
  if (grid.getMultiple()) {
    Expr spare = Expr::apply(Mod, {resident, *toHostExpr(grid.getMultiple())});
    Expr fewer = Expr::apply(Sub, {resident, spare});
    Expr rounds = Expr::apply(
        Div,
        {Expr::apply(Add, {*units, Expr::apply(Sub, {resident, Expr::constant(1)})}), resident});
    Expr suffice = Expr::apply(LessEqual, {*units, Expr::apply(Mul, {rounds, fewer})});
    resident = Expr::apply(Select, {suffice, fewer, resident});
  }
  // Too many work units make too large a grid, which the runtime refuses.
  Expr limit = Expr::apply(Select, {Expr::apply(LessEqual, {*units, Expr::constant(INT32_MAX)}),
                                    resident, Expr::constant(INT64_MAX)});
  return Expr::apply(Min, {ctas, limit});
}

FailureOr<LoweredKernel> Lowering::run() {
  FailureOr<Expr> ctas = gridCtas();
  if (failed(ctas))
    return failure();
  layOutSharedMemory();
  Int thread = emit.wrap(emit.make<NVVM::ThreadIdXOp>(emit.getI32Type()));
  // The shuffle shows ptxas that all lanes agree, so that it may use uniform registers.
  Int warp =
      emit.wrap(emit.shuffle(NVVM::ShflKind::idx, thread / warpSize, emit.i32(0))) & (warpSize - 1);
  warpInCta = warp;
  // Behind a shuffle too, or ptxas would read the CTA's rank anew inside tight loops.
  sharedBase = emit.wrap(emit.shuffle(NVVM::ShflKind::idx, sharedBase, emit.i32(0)));
  startCta();
  awaitAtStart(emit, kernel, warp);

  auto roles = llvm::to_vector(kernel.getOps<RoleOp>());
  int64_t threads = 0;
  auto lowerRoles = [&](auto &self, ArrayRef<RoleOp> rest) -> void {
    RoleOp op = rest.front();
    int64_t first = std::exchange(threads, threads + op.getTotalWarpgroups() * warpgroupSize);
    annotate(emit, "role", op.getName(), first / warpSize, (threads - first) / warpSize);
    auto own = [&] { lowerRole(op, thread - first, warp - first / warpSize); };
    if (rest.size() == 1)
      return own();
    emit.when(warp < threads / warpSize, own, [&] { self(self, rest.drop_front()); });
  };
  lowerRoles(lowerRoles, roles);
  emit.make<LLVM::ReturnOp>(ValueRange());
  if (hasFailed)
    return failure();

  for (Value map : parameters.tensorMaps()) {
    emit.setInsertionPointToStart(prefetchPoint ? prefetchPoint : &function.getBody().front());
    emit.make<NVVM::PrefetchOp>(NVVM::PrefetchCacheLevelAttr(), NVVM::CacheEvictionPriorityAttr(),
                                map, Value(), true);
  }
  auto i32 = [](int64_t value) { return static_cast<int32_t>(value); };
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    emit.getDenseI32ArrayAttr(i32(threads)));
  // ptxas ignores `setmaxnreg` unless it knows how many registers a thread starts with.
  if (contains<AsyncMma>(kernel) || consumerOf(kernel).getRegisters())
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), emit.getI32IntegerAttr(1));
  else if (Attribute planned = kernel->getAttr(residentCtasAttribute))
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(), planned);
  if (clusterSize > 1)
    function->setAttr(NVVM::NVVMDialect::getClusterDimAttrName(),
                      emit.getDenseI32ArrayAttr({i32(clusterSize), 1, 1}));
  runtime::LaunchStep launch{
      function.getName().str(),  *ctas, i32(threads), i32(clusterSize), i32(sharedBytes),
      parameters.finish(),
      /*awaitsPredecessor=*/true};
  return LoweredKernel{std::move(module), std::move(launch), parameters.workspaceBytes(),
                       parameters.scratchTensors()};
}

} // namespace raddle::lowering
