// Moving tiles between global memory, shared memory and registers.
include "dialects/sched/base.td"
include "dialects/tile/enums.td"

def Sched_WindowOp : Sched_Op<"window", [Pure, AttrSizedOperandSegments]> {
  let summary = "Places a tile in a tensor argument";
  let description = [{
    `offsets` has an entry for each axis of the tensor, and the tile runs along `axes`. Along each
    of `boundedAxes` only [lower, upper) is inside, which is then within the tensor or empty.
    A tile of `si8` in a tensor of 4-bit elements holds them in pairs, and goes only by TMA copy.
  }];
  let arguments = (ins AnyType:$tensor, Variadic<I64>:$offsets, DenseI64ArrayAttr:$axes,
                       DenseI64ArrayAttr:$boundedAxes, Variadic<I64>:$lower, Variadic<I64>:$upper);
  let results = (outs Sched_WindowType:$window);
  let assemblyFormat = [{
    $tensor `[` $offsets `]` `axes` $axes `bounds` $boundedAxes `[` $lower `]` `[` $upper `]`
    attr-dict `:` type($tensor) `->` type($window)
  }];
  let extraClassDeclaration = [{
    unsigned getArgument() { return ::llvm::cast<::mlir::BlockArgument>(getTensor()).getArgNumber(); }
    ::mlir::Type getElementType();
    /// The tile's shape, which is empty for a scalar.
    ::llvm::ArrayRef<int64_t> getShape();
    /// How many elements the window spans along an axis of the tensor.
    int64_t getSpan(int64_t tensorAxis);
  }];
  let hasVerifier = 1;
}

class Sched_AccessOp<string mnemonic, code declarations = "", list<Trait> traits = []>
    : Sched_Op<mnemonic, traits # [Sched_GlobalAccess]> {
  let extraClassDeclaration = "WindowOp getWindowOp();" # declarations;
  let extraClassDefinition = Sched_GetWindowOp;
  let hasVerifier = 1;
}

defvar Sched_Indexed = "bool isIndexed() { return true; }";

def Sched_LoadOp : Sched_AccessOp<"load"> {
  let summary = "Loads a window into registers; outside gives zero";
  let description = [{ A `transient` one takes no room in the SM's cache. }];
  let arguments = (ins Sched_Read<Sched_WindowType, Sched_Global>:$window, UnitAttr:$transient);
  let results = (outs AnyType:$result);
  let assemblyFormat = "(`transient` $transient^)? $window attr-dict `:` type($window) `->` type($result)";
}

def Sched_StoreOp : Sched_AccessOp<"store"> {
  let summary = "Stores registers into a window; one thread stores each element inside it";
  let description = [{
    With `partial`, the threads that share an element hold partial sums of it, and all add theirs.
    A `transient` one takes no room in the SM's cache.
  }];
  let arguments = (ins AnyType:$value, Sched_Written<Sched_WindowType, Sched_Global>:$window,
                       UnitAttr:$add, UnitAttr:$partial, UnitAttr:$transient);
  let assemblyFormat = [{
    (`add` $add^)? (`partial` $partial^)? (`transient` $transient^)? $value `,` $window attr-dict
    `:` type($value) `,` type($window)
  }];
}

def Sched_GatherOp : Sched_AccessOp<"gather", Sched_Indexed, [Sched_PerValue]> {
  let summary = "Loads a window, with each element's coordinate along one axis given by `indices`";
  let description = [{ `indices` has the tile's shape, and varies only along that axis. }];
  let arguments = (ins Sched_Read<Sched_WindowType, Sched_Global>:$window, Sched_Tile:$indices,
                       I64Attr:$along);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = [{
    $window `by` $indices `along` $along attr-dict `:` type($window) `,` type($indices) `->` type($result)
  }];
}

def Sched_ScatterOp : Sched_AccessOp<"scatter", Sched_Indexed> {
  let summary = "Stores a tile where `gather` would load it";
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_WindowType, Sched_Global>:$window,
                       Sched_Tile:$indices, I64Attr:$along, UnitAttr:$add);
  let assemblyFormat = [{
    (`add` $add^)? $value `,` $window `by` $indices `along` $along attr-dict `:`
    type($value) `,` type($window) `,` type($indices)
  }];
}

def Sched_FetchOp : Sched_AccessOp<"fetch", Sched_Indexed, [Sched_PerValue]> {
  let summary = "Updates atomically where `scatter` would store, and gives the old values";
  let description = [{
    Of several warps that hold an element, only the first gets its result.
  }];
  let arguments = (ins Sched_Tile:$value,
                       Arg<Sched_WindowType, "", [MemRead<Sched_Global>, MemWrite<Sched_Global>]>:$window,
                       Sched_Tile:$indices, I64Attr:$along, Tile_ReduceKind:$kind);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = [{
    $kind $value `,` $window `by` $indices `along` $along attr-dict `:`
    type($value) `,` type($window) `,` type($indices) `->` type($result)
  }];
}

def Sched_StagedStoreOp : Sched_AccessOp<"staged_store"> {
  let summary = "Stores a tile through shared memory";
  let description = [{
    Each warp sends its own rows, in pieces `pieceBytes` wide, through its share of `staging`. With `tma` the copies may outlast the op, unless `drain` is set, and with `add` they add
    atomically. Otherwise the warp reads each piece back, and stores it a row at a time.

    Where `deferred` is true it does nothing, and leaves the tile to `sched.store_part`.
  }];
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_WindowType, Sched_Global>:$window,
                       Sched_Written<AnyTypeOf<[Sched_ScratchType, Sched_BufferType]>,
                                     Sched_Smem>:$staging,
                       Optional<I1>:$deferred, I64Attr:$pieceBytes, UnitAttr:$tma,
                       UnitAttr:$drain, UnitAttr:$add);
  let assemblyFormat = [{
    (`tma` $tma^)? (`add` $add^)? $value `,` $window `through` $staging `pieces` $pieceBytes (`drain` $drain^)?
    (`unless` $deferred^)? attr-dict `:` type($value) `,` type($window) `,` type($staging)
  }];
}

def Sched_StorePartOp : Sched_Op<"store_part"> {
  let summary = "Sends one part of a tile whose `sched.staged_store` was deferred, by TMA";
  let description = [{
    A part is 2 KiB of each warp's pieces, or one piece if that is larger. The parts must go in
    order, and a `part` that is none of them does nothing.
  }];
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_WindowType, Sched_Global>:$window,
                       Sched_Written<Sched_ScratchType, Sched_Smem>:$staging, I64:$part,
                       I64Attr:$pieceBytes, UnitAttr:$add);
  let assemblyFormat = [{
    $part `of` (`add` $add^)? $value `,` $window `through` $staging `pieces` $pieceBytes attr-dict
    `:` type($value) `,` type($window)
  }];
}

def Sched_ReserveOp : Sched_Op<"reserve", [MemoryEffects<[MemWrite]>]> {
  let summary = "Makes a scratch tensor take room in the workspace only if `needed`";
  let description = [{
    Its rows are padded to whole cache lines, and a launch may go without a workspace for it.
  }];
  let arguments = (ins AnyType:$tensor, I1:$needed);
  let assemblyFormat = "$tensor `if` $needed attr-dict `:` type($tensor)";
}

def Sched_AllocOp : Sched_Op<"alloc"> {
  let summary = "Shared memory of a replica's own, until its last use";
  let description = [{
    A `lasting` allocation shares its bytes with nothing. `offset` is the first replica's place in
    shared memory, and the others follow at distances of `replicaStride`.
  }];
  let arguments = (ins I64Attr:$bytes, UnitAttr:$lasting, OptionalAttr<I64Attr>:$offset,
                       OptionalAttr<I64Attr>:$replicaStride);
  let results = (outs Res<AnyTypeOf<[Sched_ScratchType, Sched_BufferType]>, "",
                          [MemAlloc<Sched_Smem>]>:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "int64_t":$bytes), [{
    build($_builder, $_state, type, bytes, false, nullptr, nullptr);
  }]>];
  let assemblyFormat = [{
    (`lasting` $lasting^)? $bytes (`at` $offset^ `step` $replicaStride)? attr-dict `:` type($result)
  }];
}

def Sched_SmemStoreOp : Sched_Op<"smem_store"> {
  let summary = "Writes a tile into a buffer, for an MMA to read after a sync";
  let description = [{
    The buffer's padding is `zeroed` where an MMA sums over it. Any other padding affects only the
    product's own padding.
  }];
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_BufferType, Sched_Smem>:$buffer,
                       UnitAttr:$zeroed);
  let assemblyFormat = [{
    $value `,` $buffer (`zeroed` $zeroed^)? attr-dict `:` type($value) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Sched_SmemLoadOp : Sched_Op<"smem_load"> {
  let summary = "Reads a slot's buffer into registers";
  let description = [{ A buffer of `si8` gives the 4-bit elements that it holds in pairs. }];
  let arguments = (ins Sched_Read<Sched_BufferType, Sched_Smem>:$buffer);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer) `->` type($result)";
  let hasVerifier = 1;
}

def Sched_TransposeOp : Sched_Op<"transpose", [Pure]> {
  let summary = "The same bytes of shared memory, with the axes exchanged";
  let arguments = (ins Sched_BufferType:$source);
  let results = (outs Sched_BufferType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source)>];
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Sched_WriteOp : Sched_Op<"write"> {
  let summary = "Writes each element of a tile at `start + strides · coordinate`, in elements";
  let arguments = (ins Sched_Tile:$value, Sched_Written<Sched_ScratchType, Sched_Smem>:$scratch,
                       I64:$start, DenseI64ArrayAttr:$strides);
  let assemblyFormat = "$value `,` $scratch `[` $start `]` $strides attr-dict `:` type($value)";
  let hasVerifier = 1;
}

def Sched_ReadOp : Sched_Op<"read"> {
  let summary = "Reads each element of a tile from `start + strides · coordinate`, in elements";
  let description = [{
    `shuffle` may hold the `axis`, `clear` and `flip` of a `tile.shuffle`, which change the coordinate.
  }];
  let arguments = (ins Sched_Read<Sched_ScratchType, Sched_Smem>:$scratch, I64:$start,
                       DenseI64ArrayAttr:$strides,
                       DefaultValuedAttr<DenseI64ArrayAttr, "{}">:$shuffle);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = [{
    $scratch `[` $start `]` $strides (`shuffle` $shuffle^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}
