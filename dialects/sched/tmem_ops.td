// Tiles in TMEM, and the MMAs that sum there.
include "dialects/sched/base.td"

def Sched_SlotColumnsOp : Sched_ChannelUseOp<"slot_columns", [Pure]> {
  let summary = "A slot's TMEM, from column `first` of each band on";
  let description = [{
    The slot may be left out. The channel then keeps a single stage.
  }];
  let arguments = (ins Sched_ChannelType:$channel, Optional<Sched_SlotType>:$slot, I64Attr:$first);
  let results = (outs Sched_ColumnsType:$result);
  let assemblyFormat = "$channel `[` ($slot^)? `]` `[` $first `]` attr-dict `:` type($result)";
}

def Sched_TmemLoadOp : Sched_Op<"tmem_load"> {
  let summary = "Reads a sum into registers, each warp from its own lanes";
  let arguments = (ins Sched_Read<Sched_ColumnsType, Sched_Tmem>:$source);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Sched_TmemStoreOp : Sched_Op<"tmem_store"> {
  let summary = "Writes an MMA's operand, densely packed and with zeros in its padding";
  let description = [{
    With `replicated`, each warp of a warpgroup writes the same values, in their order, which is how
    scales are kept.
  }];
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_ColumnsType, Sched_Tmem>:$target,
                       UnitAttr:$replicated);
  let assemblyFormat = [{
    (`replicated` $replicated^)? $value `,` $target attr-dict `:` type($value) `,` type($target)
  }];
}

def Sched_TmemMmaOp : Sched_Op<"tmem_mma", [Sched_AsyncMma, Sched_RoleBound, Sched_ComputesEffects]> {
  let summary = "Starts `sum = lhs · rhs`, or where `accumulate` holds `sum += lhs · rhs`";
  let description = [{
    One thread issues it, for its ring's bands, over `columns` columns. That thread's next commit or
    release takes effect when the MMA has finished. Operands of `si8` hold pairs of e2m1.

    A `paired` MMA serves both CTAs of a cluster. Each holds its own `lhs` and `sum`, and half of
    the columns of `rhs`. Only the first issues it.
  }];
  let arguments = (ins AnyTypeOf<[Sched_ColumnsType, Sched_BufferType]>:$lhs, Sched_BufferType:$rhs,
                       Sched_ColumnsType:$sum, I1:$accumulate, Variadic<Sched_ColumnsType>:$scales,
                       I64Attr:$columns, UnitAttr:$paired);
  let assemblyFormat = [{
    (`paired` $paired^)? $lhs `,` $rhs `into` $sum `columns` $columns `if` $accumulate
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict `:`
    type($lhs) `,` type($rhs) `,` type($sum)
  }];
  let extraClassDeclaration = "RoleKind getRoleKind() { return RoleKind::Issuer; }";
  let hasVerifier = 1;
}

def Sched_RescaleOp : Sched_Op<"rescale", [Sched_RoleBound]> {
  let summary = "Multiplies each row of a sum by its factor, in place, if `holdsSum`";
  let description = [{
    `factors` holds an f32 for each row. A warp whose factors are all 1 does nothing.
  }];
  let arguments = (ins Arg<Sched_ColumnsType, "", [MemRead<Sched_Tmem>, MemWrite<Sched_Tmem>]>:$sum,
                       Sched_Read<Sched_ScratchType, Sched_Smem>:$factors, I1:$holdsSum);
  let extraClassDeclaration = "RoleKind getRoleKind() { return RoleKind::Rescaler; }";
  let assemblyFormat = "$sum `by` $factors `if` $holdsSum attr-dict `:` type($sum)";
}
