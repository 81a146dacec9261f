// Who runs what: the grid, roles, and the order between their threads.
include "dialects/sched/base.td"
include "mlir/Interfaces/LoopLikeInterface.td"

def Sched_GridOp : Sched_Op<"grid", [MemoryEffects<[MemWrite]>]> {
  let summary = "Launches CTAs, in clusters, for some work units";
  let description = [{
    A work unit is what a CTA takes at a time: one work item, or a long one with a short one. A
    persistent grid has at most as many CTAs as the card holds at once; any other has one for each
    unit. Both are rounded up to whole clusters. With `uncounted`, only the device knows how many
    units there are, and `units` is a bound.

    A persistent grid is rounded down to a `multiple`, unless it would then take more rounds.
  }];
  let arguments = (ins I64:$units, Optional<I64>:$multiple, I64Attr:$clusterSize,
                       UnitAttr:$persistent, UnitAttr:$uncounted);
  let assemblyFormat = [{
    $units `cluster` $clusterSize (`persistent` $persistent^)? (`uncounted` $uncounted^)?
    (`multiple_of` $multiple^)? attr-dict
  }];
}

def Sched_WorkLoopOp : Sched_Op<"work_loop", [
    LoopLikeOpInterface, RecursiveMemoryEffects, SingleBlockImplicitTerminator<"NextItemOp">,
    RangedTypesMatchWith<"it gives what it carries", "initArgs", "results", "$_self">]> {
  let summary = "Runs its body once for each work item that this CTA takes";
  let description = [{
    It counts and carries values as `scf.for` does. Its iterations don't depend on each other
    through global memory. Ranges that only the device can count are `scf.for` loops around it.

    With `ticketed`, it instead runs for those of the CTA's tickets that lie from `first` to `end`;
    see `sched.tickets`. Of the loop's copies in the roles, the one that `draws` gets each ticket,
    and tells the others.
  }];
  let arguments = (ins I64:$first, I64:$end, I64:$step, Variadic<AnyType>:$initArgs,
                       UnitAttr:$ticketed, UnitAttr:$draws);
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::Value":$first, "::mlir::Value":$end, "::mlir::Value":$step,
                                 CArg<"::mlir::ValueRange", "{}">:$initArgs)>];
  let assemblyFormat = [{
    (`ticketed` $ticketed^)? (`draws` $draws^)? $first `to` $end `step` $step (`carrying` $initArgs^ `:` type($initArgs))?
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::llvm::SmallVector<::mlir::Region *> getLoopRegions() { return {&getRegion()}; }
    ::llvm::MutableArrayRef<::mlir::OpOperand> getInitsMutable() { return getInitArgsMutable(); }
    ::mlir::Block::BlockArgListType getRegionIterArgs() { return getBody()->getArguments().drop_front(); }
    std::optional<::llvm::MutableArrayRef<::mlir::OpOperand>> getYieldedValuesMutable() {
      return getBody()->back().getOpOperands();
    }
    std::optional<::mlir::ResultRange> getLoopResults() { return getResults(); }
  }];
  let hasVerifier = 1;
}

def Sched_TicketsOp : Sched_Op<"tickets", [MemoryEffects<[MemWrite]>]> {
  let summary = "Says where this CTA's tickets come from";
  let description = [{
    `takers` CTAs share the counter `queue` in the workspace, and this one is `rank` among them.
    If `drawn`, its first ticket is `rank`, and each later one is the next that no CTA has had.
    Otherwise the CTAs take runs of `run` tickets round-robin, and there is no counter. The host
    computes `drawn`.
  }];
  let arguments = (ins I1:$drawn, I64:$queue, I64:$rank, I64:$takers, I64:$run);
  let assemblyFormat = "`if` $drawn `queue` $queue `rank` $rank `of` $takers `run` $run attr-dict";
  let extraClassDeclaration = [{
    static constexpr int64_t mostQueues = 256;
    /// The shared memory through which a CTA's warps learn their tickets.
    static constexpr int64_t ringBytes = 48;
  }];
}

def Sched_HasWorkspaceOp : Sched_Op<"has_workspace", [Pure]> {
  let summary = "Whether the caller gave the launch a workspace";
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Sched_RoundOp : Sched_Op<"round", [
    Pure, DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = "Which of its `count` rounds this launch is";
  let description = [{
    What a `tile.round` becomes once the blocks of its run are marked. It no longer says which run
    it belongs to, so it may be copied and shared like a dimension.
  }];
  let arguments = (ins I64Attr:$count);
  let results = (outs I64:$result);
  let assemblyFormat = "$count attr-dict";
}

def Sched_NextItemOp : Sched_Op<"next_item", [Pure, Terminator, HasParent<"WorkLoopOp">]> {
  let summary = "Ends a work item, and gives the values that the work loop carries";
  let arguments = (ins Variadic<AnyType>:$carried);
  let builders = [OpBuilder<(ins)>];
  let assemblyFormat = "attr-dict ($carried^ `:` type($carried))?";
}

class Sched_PositionOp<string mnemonic, string text> : Sched_Op<mnemonic, [Pure,
    DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = text;
  let results = (outs I64:$result);
  let builders = [OpBuilder<(ins), [{ $_state.addTypes($_builder.getI64Type()); }]>];
  let skipDefaultBuilders = 1;
  let assemblyFormat = "attr-dict";
}
def Sched_CtaIdOp : Sched_PositionOp<"cta_id", "This CTA's position in the grid">;
def Sched_CtaCountOp : Sched_PositionOp<"cta_count", "How many CTAs the grid has">;
def Sched_ReplicaOp : Sched_PositionOp<"replica", "This replica's position in its role">;

def Sched_InWarpgroupOp : Sched_Op<"in_warpgroup", [Pure]> {
  let summary = "Whether this thread is in that warpgroup of its replica";
  let description = [{
    It serves only as the condition of an `scf.if`, in a replica of two warpgroups. Each side is
    then one warpgroup's *turn*: it takes slots by itself, and stores its tiles as if the other held
    none. Both release the slots that both took before.
  }];
  let arguments = (ins I64Attr:$position);
  let results = (outs I1:$result);
  let assemblyFormat = "$position attr-dict";
}

class Sched_ScopeOp<string mnemonic, list<Trait> traits = []>
    : Sched_Op<mnemonic, traits # [SingleBlock, NoTerminator, NoRegionArguments, RecursiveMemoryEffects]> {
  let regions = (region SizedRegion<1>:$region);
}

// Its own effect keeps a role that has nothing to do, since its warps are launched anyway.
def Sched_RoleOp : Sched_ScopeOp<"role", [Sched_Synchronizes]> {
  let summary = "Code that some warpgroups of each CTA run";
  let description = [{
    Roles run at the same time, on consecutive warpgroups. A role has one or more replicas. Each
    runs the body by itself, with its tiles spread over its `warpgroups`. `registers` is each
    thread's allowance, where the roles don't have equal shares.
  }];
  let arguments = (ins Sched_RoleKind:$kind, I64Attr:$warpgroups, I64Attr:$replicas,
                       OptionalAttr<I64Attr>:$registers);
  let assemblyFormat = [{
    $kind `replicas` $replicas `warpgroups` $warpgroups (`registers` $registers^)?
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    ::llvm::StringRef getName() { return stringifyRoleKind(getKind()); }
    int64_t getReplicaThreads() { return getWarpgroups() * warpgroupSize; }
    int64_t getTotalWarpgroups() { return getWarpgroups() * getReplicas(); }
  }];
  let hasVerifier = 1;
}

def Sched_WarpRangeOp : Sched_ScopeOp<"warp_range", [Sched_Synchronizes]> {
  let summary = "Code that some consecutive warps of a role run by themselves";
  let description = [{
    With `elected`, one thread of each warp runs the body, and channel ops are that thread's alone.
    With `early`, the warps start under the launch before, and wait for it only where the body says.
  }];
  let arguments = (ins Sched_RoleKind:$kind, I64Attr:$firstWarp, I64Attr:$warps, UnitAttr:$elected,
                       UnitAttr:$early);
  let assemblyFormat = [{
    $kind `from` $firstWarp `warps` $warps (`elected` $elected^)? (`early` $early^)?
    attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
}

def Sched_EachRingOp : Sched_ScopeOp<"each_ring"> {
  let summary = "Runs its body once for each ring of the channels that it uses";
  let arguments = (ins I64Attr:$rings);
  let assemblyFormat = "$rings attr-dict-with-keyword $region";
}

class Sched_BarrierOp<string mnemonic, string text, list<Trait> traits = []>
    : Sched_Op<mnemonic, traits # [Sched_Synchronizes]> {
  let summary = text;
  let assemblyFormat = "attr-dict";
}
def Sched_SyncOp : Sched_BarrierOp<"sync",
  "Waits for all threads of the replica, and orders their memory accesses", [Sched_Waits]> {
  let hasVerifier = 1;
}
def Sched_PingpongWaitOp : Sched_BarrierOp<"pingpong_wait",
  "Waits until the role's previous warpgroup has arrived; the first starts freely", [Sched_Waits]>;
def Sched_PingpongArriveOp : Sched_BarrierOp<"pingpong_arrive", "Lets the role's next warpgroup go on">;

def Sched_AwaitPredecessorOp : Sched_BarrierOp<"await_predecessor",
  "Waits until the launch before has ended, and its stores are visible">;

def Sched_OrderOp : Sched_Op<"order", [Sched_Synchronizes,
                                       RangedTypesMatchWith<"", "inputs", "results", "$_self">]> {
  let summary = "Finishes computing some tiles before anything after it starts";
  let description = [{
    ptxas may hoist a wait above arithmetic that was meant to overlap the MMA waited for. It moves
    nothing across this op, which returns its operands.
  }];
  let arguments = (ins Variadic<Sched_Tile>:$inputs);
  let results = (outs Variadic<Sched_Tile>:$results);
  let assemblyFormat = "$inputs attr-dict `:` type($inputs)";
}
