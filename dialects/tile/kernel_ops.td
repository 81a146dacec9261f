// Kernels, their contracts with the caller, and their work items.

include "dialects/tile/dialect.td"

def Tile_KernelOp : Tile_Op<"kernel", [
    IsolatedFromAbove, NoTerminator, RecursiveMemoryEffects, SingleBlock, Symbol,
    DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmBlockArgumentNames"]>]> {
  let summary = "A kernel: what one launch computes";
  let description = [{
    The block's arguments are the kernel's, each a view or a scalar, with a name and an access.
    An `in` view can't be stored to. Nor can a `constant` one, which no launch in flight writes
    either. `scratch` views come last, and lie in the caller's workspace.
    `dims` names the run-time dimensions, which a launch binds from the shapes of its tensors. Its
    `tile.parallel` ops run in order. With the attribute `tile.invariant`, a work item's bits depend
    only on the values that it reads. `tile.parameters` and `tile.tunable` are optional, and let
    messages name the source's parameters.

    ```mlir
    tile.kernel @negate(in "x" %x: !tile.view<?xf32>, out "y" %y: !tile.view<?xf32>) dims ["N"] {
      %N = tile.dim "N"
      tile.shape %x [%N] ["N"] : !tile.view<?xf32>
      tile.shape %y [%N] ["N"] : !tile.view<?xf32>
      tile.parallel (%i) in (%N) {
        %read = tile.load %x[%i] axes [] : !tile.view<?xf32> -> f32
        %negated = arith.negf %read : f32
        tile.store %negated, %y[%i] axes [] : f32, !tile.view<?xf32>
      }
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, StrArrayAttr:$argument_names,
                       TypedArrayAttrBase<Tile_Access, "accesses">:$argument_accesses,
                       StrArrayAttr:$dimensions);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::llvm::StringRef":$name)>];
  let extraClassDeclaration = [{
    ::mlir::BlockArgument addArgument(::llvm::StringRef name, ::mlir::Type type, Access access,
                                      ::mlir::Location location);
    void addDimension(::llvm::StringRef name);
    ::llvm::StringRef getArgumentName(unsigned position);
    Access getArgumentAccess(unsigned position);
    bool isScratch(unsigned position) { return getArgumentAccess(position) == Access::Scratch; }
    bool isConstant(unsigned position) { return getArgumentAccess(position) == Access::Constant; }
    bool isReadOnly(unsigned position) {
      return getArgumentAccess(position) == Access::In || isConstant(position);
    }
    static ::llvm::StringRef getInvariantAttrName() { return "tile.invariant"; }
    bool isInvariant() { return (*this)->hasAttr(getInvariantAttrName()); }
  }];
  let hasCustomAssemblyFormat = 1;
}

def Tile_DimOp : Tile_Op<"dim", [
    Pure, Tile_InfersRange, DeclareOpInterfaceMethods<OpAsmOpInterface, ["getAsmResultNames"]>]> {
  let summary = "A run-time dimension of the kernel";
  let description = [{
    Its value lies between 0 and 2³¹ − 1.

    ```mlir
    %M = tile.dim "M"
    ```
  }];
  let arguments = (ins StrAttr:$name);
  let results = (outs I64:$result);
  let assemblyFormat = "$name attr-dict";
  let extraClassDeclaration = [{
    /// Its position in the kernel's list of dimensions.
    unsigned getPosition();
  }];
}

def Tile_ShapeOp : Tile_Op<"shape", [HasParent<"KernelOp">, MemoryEffects<[MemWrite]>]> {
  let summary = "Declares the shape of a tensor argument";
  let description = [{
    Gives one extent per axis, computed from dimensions and constants, and the text that names it
    in messages. A launch binds the dimensions from these and checks that all of them agree. Each
    tensor argument needs exactly one.

    ```mlir
    tile.shape %a [%M, %c128] ["M", "D"] : !tile.view<?x128xbf16>
    ```
  }];
  let arguments = (ins Tile_ViewType:$argument, Variadic<I64>:$extents, StrArrayAttr:$texts);
  let assemblyFormat = [{
    $argument ` ` `[` $extents `]` $texts attr-dict `:` qualified(type($argument))
  }];
}

def Tile_RequireOp : Tile_Op<"require", [HasParent<"KernelOp">, MemoryEffects<[MemWrite]>]> {
  let summary = "A condition that every launch must meet";
  let description = [{
    The condition is computed from dimensions, scalar arguments and constants. A launch that
    breaks it fails with the text, so the compiler may rely on it.

    ```mlir
    tile.require %positive "scale > 0"
    ```
  }];
  let arguments = (ins I1:$condition, StrAttr:$text);
  let assemblyFormat = "$condition $text attr-dict";
  let hasVerifier = 0;
}

def Tile_ParallelOp : Tile_Op<"parallel", [
    RecursiveMemoryEffects, SingleBlockImplicitTerminator<"YieldOp">, Tile_InfersRange]> {
  let summary = "Independent work items";
  let description = [{
    Runs the body once for each combination of indices, each from 0 up to its count, in any order.
    A count of zero or less gives no work. A range that depends on an index is a nested
    `tile.parallel`. `schedule` pins choices of the compiler, and never changes the meaning.

    ```mlir
    tile.parallel (%m, %n) in (%rows, %columns) schedule {stages = 4} {
      // One work item.
    }
    ```
  }];
  let arguments = (ins Variadic<I64>:$counts, OptionalAttr<DictionaryAttr>:$schedule,
                       OptionalAttr<DictionaryAttr>:$pin_locations);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$counts)>];
  let extraClassDeclaration = [{
    ::mlir::Block::BlockArgListType getIndices() { return getBody()->getArguments(); }
    /// Where the schedule pins `knob`; the op's own location if that isn't known.
    ::mlir::Location getPinLocation(::llvm::StringRef knob);
  }];
  let hasCustomAssemblyFormat = 1;
}

def Tile_RoundOp : Tile_Op<"round", [HasParent<"KernelOp">, Tile_InfersRange]> {
  let summary = "Launches a run of blocks several times in turn";
  let description = [{
    Its *run* is the kernel's `tile.parallel` ops from the first to the last that depend on it. All
    of them run with the result 0, then all with 1, and so on, `count` times. Two runs may not
    overlap, and no shape or requirement may depend on a round. The compiler builds each block once.

    ```mlir
    %r = tile.round 8
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntMinValue<1>, IntMaxValue<1024>]>:$count);
  // The effect keeps two of them from becoming one.
  let results = (outs Res<I64, "", [MemAlloc]>:$result);
  let assemblyFormat = "$count attr-dict";
  let extraClassDeclaration = [{
    /// The ops of the kernel's body that depend on the round, in order.
    ::llvm::SmallVector<::mlir::Operation *> getDependents();
    /// The blocks that it repeats, in order.
    ::llvm::SmallVector<ParallelOp> getRun();
  }];
  let hasVerifier = 0;
}

def Tile_ContinuesOp : Tile_Op<"continues", [Pure]> {
  let summary = "Lets a loop end early";
  let description = [{
    Gives `condition`. It stands in the body of the `scf.for` whose induction variable is `index`,
    and promises that once the condition is false, neither that iteration nor a later one changes
    anything. The loop then ends. So a loop with a `break` keeps its meaning under any rewriting that
    is right for a plain one, and a `while` counts up to 2⁶³ − 1.

    ```mlir
    %go = tile.continues %running at %i
    ```
  }];
  let arguments = (ins I1:$condition, I64:$index);
  let results = (outs I1:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$condition, "::mlir::Value":$index), [{
    build($_builder, $_state, condition.getType(), condition, index);
  }]>];
  let assemblyFormat = "$condition `at` $index attr-dict";
  let hasFolder = 1;
  let hasVerifier = 0;
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, HasParent<"ParallelOp">]> {
  let summary = "Ends a work item";
  let description = [{ The terminator of `tile.parallel`, left out of its text. }];
  let assemblyFormat = "attr-dict";
  let hasVerifier = 0;
}
