// Channels: ring buffers that carry tiles from one role to another.
include "dialects/sched/base.td"

def Sched_ChannelOp : Sched_Op<"channel"> {
  let summary = "Declares a ring of `stages` slots, each with the same buffers";
  let description = [{
    The `filler` acquires, fills and commits slots; the `reader` waits for them and releases them.
    Each meets the slots in ring order, across loops and work items, so no op names a stage or a
    phase. `offset` is the ring's place in shared memory. Several warp ranges may fill a channel
    together; each then acquires and commits every slot.

    Loops that follow each other share a ring. The buffers of each are a *layer*, and each layer
    starts at the slot's start; `layers` lists the first buffer of every layer but the first.

    A slot may instead hold `bands` of `columns` each in TMEM, where the ring starts at
    `firstColumn`; or nothing, as a signal. With several `rings`, the consumer warpgroups use one
    each, and the bands are divided among them.

    Where `multicast` is given and true, the CTAs of a cluster fill each other's slots, so a slot
    is free once all of them have released it.
  }];
  let arguments = (ins StrAttr:$name, TypeArrayAttr:$buffers, I64Attr:$stages,
                       Optional<I1>:$multicast, OptionalAttr<I64Attr>:$offset,
                       DefaultValuedAttr<Sched_RoleKind, "RoleKind::Loader">:$filler,
                       DefaultValuedAttr<Sched_RoleKind, "RoleKind::Consumer">:$reader,
                       DefaultValuedAttr<I64Attr, "1">:$rings,
                       DefaultValuedAttr<I64Attr, "0">:$bands,
                       DefaultValuedAttr<I64Attr, "0">:$columns,
                       OptionalAttr<I64Attr>:$firstColumn,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$layers);
  let results = (outs Res<Sched_ChannelType, "", [MemAlloc<Sched_Sync>]>:$result);
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name, "RoleKind":$filler, "RoleKind":$reader,
                                 CArg<"::llvm::ArrayRef<::mlir::Type>", "{}">:$buffers)>];
  let assemblyFormat = [{
    $name `stages` $stages (`multicast` $multicast^)? (`at` $offset^)? $buffers
    (`from` $filler^)? (`to` $reader^)? attr-dict
  }];
  let extraClassDeclaration = [{
    BufferType getBufferType(unsigned index);
    /// Where buffer `index` starts in a slot.
    int64_t getBufferOffset(unsigned index);
    int64_t getSlotBytes();
    int64_t getSlotColumns() { return getBands() * getColumns(); }
    bool isSignal() { return getBuffers().empty() && getSlotColumns() == 0; }
  }];
  let hasVerifier = 1;
}

// An op of the channel's `end`: "Filler" or "Reader".
class Sched_ChannelEndOp<string mnemonic, string end, code declarations, list<Trait> traits = [],
                         code definitions = "">
    : Sched_ChannelUseOp<mnemonic, traits # [Sched_RoleBound], "RoleKind getRoleKind();" # declarations,
        "RoleKind $cppClass::getRoleKind() { return getChannelOp().get" # end # "(); }" # definitions>;
defvar Sched_TakesSlot = "bool takesSlot() { return true; }";
defvar Sched_Signals = "bool signals() { return true; }";

class Sched_TakeSlotOp<string mnemonic, string end, string text>
    : Sched_ChannelEndOp<mnemonic, end, Sched_TakesSlot, [Sched_Waits]> {
  let summary = text;
  let arguments = (ins Sched_Written<Sched_ChannelType, Sched_Sync>:$channel);
  let results = (outs Sched_SlotType:$slot);
  let builders = [OpBuilder<(ins "::mlir::Value":$channel), [{
    build($_builder, $_state, $_builder.getType<SlotType>(), channel);
  }]>];
  let assemblyFormat = "$channel attr-dict";
}
def Sched_AcquireOp : Sched_TakeSlotOp<"acquire", "Filler", "Waits until the next slot is free">;
def Sched_WaitOp : Sched_TakeSlotOp<"wait", "Reader", "Waits until the next slot is full">;

def Sched_PollOp : Sched_ChannelEndOp<"poll", "Reader", ""> {
  let summary = "Asks whether the next slot is full, without waiting";
  let description = [{
    If it is, the channel's next `wait` goes by that answer.
  }];
  let arguments = (ins Sched_Written<Sched_ChannelType, Sched_Sync>:$channel);
  let assemblyFormat = "$channel attr-dict";
}

def Sched_CommitOp : Sched_ChannelEndOp<"commit", "Filler", Sched_Signals> {
  let summary = "Marks a slot full once its copies have landed";
  let arguments = (ins Sched_ChannelType:$channel, Sched_Written<Sched_SlotType, Sched_Sync>:$slot);
  let assemblyFormat = "$channel `[` $slot `]` attr-dict";
}

def Sched_ReleaseOp : Sched_ChannelEndOp<"release", "Reader", Sched_Signals> {
  let summary = "Marks a slot free";
  let description = [{
    `readers` are the MMAs on the slot that a scheduler could move. Each must have been awaited.
  }];
  let arguments = (ins Sched_ChannelType:$channel, Sched_Written<Sched_SlotType, Sched_Sync>:$slot,
                       Variadic<Sched_PendingType>:$readers);
  let assemblyFormat = "$channel `[` $slot `]` (`after` $readers^ `:` type($readers))? attr-dict";
  let hasVerifier = 1;
}

def Sched_SkipOp : Sched_ChannelEndOp<"skip", "Reader", Sched_TakesSlot> {
  let summary = "Steps over a slot that another replica consumes";
  let arguments = (ins Sched_Written<Sched_ChannelType, Sched_Sync>:$channel);
  let assemblyFormat = "$channel attr-dict";
}

// The filler's ops that name one of the channel's buffers by `index`.
class Sched_FillOp<string mnemonic, list<Trait> traits = [], code declarations = "", code definitions = "">
    : Sched_ChannelEndOp<mnemonic, "Filler", "BufferType getBufferType();" # declarations, traits, [{
  BufferType $cppClass::getBufferType() { return getChannelOp().getBufferType(getIndex()); }
}] # definitions>;

class Sched_WindowCopyOp<string mnemonic, list<Trait> traits, code declarations = "">
    : Sched_FillOp<mnemonic, traits, "WindowOp getWindowOp();" # declarations, Sched_GetWindowOp>;

def Sched_CopyOp : Sched_WindowCopyOp<"copy", [Sched_GlobalAccess, AttrSizedOperandSegments],
                                      "bool isIndexed() { return !getPicks().empty(); }"> {
  let summary = "Copies a window into a buffer of an acquired slot";
  let description = [{
    Without `tma`, the role's threads copy, and zero the padding: with `async` by `cp.async`, and
    otherwise through their registers. With `multicast`, while the channel's holds, every CTA of the
    cluster names the same window, and loads a part for all. TMA and cp.async may fill just some
    rows of the buffer, from `row` on.

    An `async` copy may pick its rows. Along each of the tensor's `pickedAxes`, row r then lies
    `picks[r]` from the window's start, and not r.

    Where `once` is given and true, nothing else in the launch reads the window, so L2 evicts it first.
  }];
  let arguments = (ins Sched_Read<Sched_WindowType, Sched_Global>:$window,
                       Sched_ChannelType:$channel, Sched_Written<Sched_SlotType, Sched_Smem>:$slot,
                       Variadic<Sched_Tile>:$picks, Optional<I1>:$once, I64Attr:$index, UnitAttr:$tma,
                       UnitAttr:$async, UnitAttr:$multicast, DefaultValuedAttr<I64Attr, "0">:$row,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$pickedAxes);
  let builders = [OpBuilder<(ins "::mlir::Value":$window, "::mlir::Value":$channel,
                                 "::mlir::Value":$slot, "int64_t":$index), [{
    build($_builder, $_state, window, channel, slot, ::mlir::ValueRange(), nullptr, index, false, false,
          false);
  }]>];
  let assemblyFormat = [{
    (`tma` $tma^)? (`async` $async^)? (`multicast` $multicast^)? $window `to` $channel `[` $slot `]`
    `[` $index `]` (`row` $row^)? (`picks` $pickedAxes `(` $picks^ `:` type($picks) `)`)?
    (`once` $once^)? attr-dict `:` type($window)
  }];
  let hasVerifier = 1;
}

def Sched_SmemTransposeOp : Sched_FillOp<"smem_transpose"> {
  let summary = "Copies a buffer of bytes into a buffer of an acquired slot, transposing its storage";
  let description = [{
    Both hold the same tile, and differ in their contiguous axes. The threads do the work.
  }];
  let arguments = (ins Sched_Read<Sched_BufferType, Sched_Smem>:$source, Sched_ChannelType:$channel,
                       Sched_Written<Sched_SlotType, Sched_Smem>:$slot, I64Attr:$index);
  let assemblyFormat = "$source `to` $channel `[` $slot `]` `[` $index `]` attr-dict `:` type($source)";
  let hasVerifier = 1;
}

def Sched_PrefetchOp : Sched_WindowCopyOp<"prefetch", [MemoryEffects<[MemWrite]>]> {
  let summary = "Brings into L2 what a TMA copy to buffer `index` of a slot will read";
  let description = [{
    With `once`, nothing else in the launch reads the window, so L2 evicts it first.
  }];
  let arguments = (ins Sched_Read<Sched_WindowType, Sched_Global>:$window,
                       Sched_ChannelType:$channel, I64Attr:$index, UnitAttr:$once);
  let assemblyFormat = [{
    $window `for` $channel `[` $index `]` (`once` $once^)? attr-dict `:` type($window)
  }];
  let hasVerifier = 1;
}

def Sched_SlotBufferOp : Sched_ChannelUseOp<"slot_buffer", [Pure]> {
  let summary = "One buffer of a slot";
  let arguments = (ins Sched_ChannelType:$channel, Sched_SlotType:$slot, I64Attr:$index);
  let results = (outs Sched_BufferType:$buffer);
  let assemblyFormat = "$channel `[` $slot `]` `[` $index `]` attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}
