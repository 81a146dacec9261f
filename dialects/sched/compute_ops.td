// Computing on tiles in registers.
include "dialects/sched/base.td"
include "dialects/tile/enums.td"

def Sched_MmaOp : Sched_Op<"mma", [AttrSizedOperandSegments, Sched_AsyncMma, Sched_ComputesEffects]> {
  let summary = "Starts `acc + lhs · rhs` on the tensor cores";
  let description = [{
    `acc` is a tile, the pending result of an earlier MMA, or absent for zero. With `swapped`, the
    accumulator and the result are the transpose of the product. The operands' memory and registers
    are in use until an `await` on this MMA or a later one. `scales` are those of `tile.dot_scaled`.
    The replica's warpgroups split the product, unless one computes it `alone`, in its turn.
    An `interleaved` MMA starts on each piece of its depth as soon as that much of `lhs` is made.
  }];
  let arguments = (ins AnyTypeOf<[Sched_Tile, Sched_BufferType]>:$lhs, Sched_BufferType:$rhs,
                       Optional<AnyTypeOf<[Sched_Tile, Sched_PendingType]>>:$acc,
                       Variadic<Sched_Tile>:$scales, UnitAttr:$swapped, UnitAttr:$alone,
                       UnitAttr:$interleaved);
  let results = (outs Sched_PendingType:$result);
  let assemblyFormat = [{
    (`swapped` $swapped^)? (`alone` $alone^)? (`interleaved` $interleaved^)?
    $lhs `,` $rhs (`,` $acc^)?
    (`scales` `(` $scales^ `:` type($scales) `)`)? attr-dict `:`
    type($lhs) `,` type($rhs) (`,` type($acc)^)? `->` type($result)
  }];
  let hasVerifier = 1;
  let hasCanonicalizeMethod = 1;
}

def Sched_AwaitOp : Sched_Op<"await", [Sched_Waits, Sched_Synchronizes,
    TypesMatchWith<"the result is the pending tile", "pending", "result",
                   "::llvm::cast<PendingType>($_self).getTile()">]> {
  let summary = "Waits for an MMA, and for every one issued before it";
  let arguments = (ins Sched_PendingType:$pending);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$pending attr-dict `:` type($pending)";
}

def Sched_ConvertOp : Sched_Op<"convert", [Pure]> {
  let summary = "The same tile in another layout";
  let arguments = (ins Sched_Tile:$source);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Sched_AnchorOp : Sched_Op<"anchor", [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "Demands a layout for a tile, before layouts are assigned";
  let arguments = (ins Sched_Tile:$source, Sched_LayoutAttr:$layout);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "qualified($layout) `,` $source attr-dict `:` type($result)";
}

def Sched_ReinterpretOp : Sched_Op<"reinterpret", [
    Pure, DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>]> {
  let summary = "Makes a tile of values that each thread already holds, at no cost";
  let description = [{
    Value i of the result is value `picks[i]` of the sources laid end to end.
  }];
  let arguments = (ins Variadic<Sched_Tile>:$sources, DenseI32ArrayAttr:$picks);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$sources $picks attr-dict `:` type($sources) `->` type($result)";
  let hasVerifier = 1;
}

def Sched_ExchangeOp : Sched_Op<"exchange", [Pure]> {
  let summary = "Makes a tile of values that each warp already holds, by a program of its lanes";
  let description = [{
    The program starts from the sources' values, each source packed into 32-bit words.
  }];
  let arguments = (ins Variadic<Sched_Tile>:$sources, Sched_LaneProgramAttr:$program);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = "$sources $program attr-dict `:` type($sources) `->` type($result)";
}

def Sched_PartialReduceOp : Sched_Op<"partial_reduce", [Pure]> {
  let summary = "Reduces along an axis as far as a thread, or a warp, can by itself";
  let description = [{
    Along `axis`, the result has one partial result for each thread that held a part, or with
    `acrossLanes` for each warp. The lanes that held a line's parts all get its result, or with
    `scattered` they divide the lines among them, which takes far fewer shuffles.
  }];
  let arguments = (ins Sched_Tile:$source, I64Attr:$axis, Tile_ReduceKind:$kind,
                       UnitAttr:$acrossLanes, UnitAttr:$scattered);
  let results = (outs Sched_Tile:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "int64_t":$axis,
                                 "::raddle::tile::ReduceKind":$kind, "bool":$acrossLanes,
                                 CArg<"bool", "false">:$scattered)>];
  let assemblyFormat = [{
    $kind $source `axis` $axis (`across_lanes` $acrossLanes^)? (`scattered` $scattered^)?
    attr-dict `:` type($source) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Sched_MaskOp : Sched_Op<"mask", [Pure]> {
  let summary = "True where `coefficients · coordinate <= bound`";
  let arguments = (ins DenseI64ArrayAttr:$coefficients, I64:$bound);
  let results = (outs StaticShapeTensorOf<[I1]>:$result);
  let assemblyFormat = "$coefficients `le` $bound attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// The least and the greatest value of the left side over the tile.
    std::pair<int64_t, int64_t> getExtremes();
  }];
  let hasVerifier = 1;
}

def Sched_WarpAllOp : Sched_Op<"warp_all", [Pure]> {
  let summary = "True only if all the elements that this warp holds are";
  let description = [{
    Warps differ, so it may only choose between two ways to the same result.
  }];
  let arguments = (ins StaticShapeTensorOf<[I1]>:$source);
  let results = (outs I1:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Sched_RampOp : Sched_Op<"ramp", [Pure]> {
  let summary = "`start + slopes · coordinate`, rounded to f32";
  let arguments = (ins DenseI64ArrayAttr:$slopes, I64:$start);
  let results = (outs StaticShapeTensorOf<[F32]>:$result);
  let assemblyFormat = "$slopes `from` $start attr-dict `:` type($result)";
  let extraClassDeclaration = [{
    /// Within these, what a value's rounding drops and the rise over the tile add exactly in f32.
    static constexpr int64_t largestValue = int64_t{1} << 46;
    static constexpr int64_t largestRise = int64_t{1} << 22;
  }];
  let hasVerifier = 1;
}

def Sched_ScaledExpOp : Sched_Op<"scaled_exp", [Pure, Sched_PerValue,
                                                AllTypesMatch<["input", "base", "result"]>]> {
  let summary = "`exp2((input · scale − base) · factor + bias)`, in one FMA and one exp2 an element";
  let description = [{
    `base` has few distinct values in a thread. Where one is so large that the FMA's remainder
    would matter, the warp subtracts first, as the formula does.
  }];
  let arguments = (ins Sched_Tile:$input, F32:$scale, Sched_Tile:$base, F32Attr:$factor,
                       OptionalAttr<F32Attr>:$bias);
  let results = (outs Sched_Tile:$result);
  let assemblyFormat = [{
    $input `,` $scale `,` $base `factor` $factor (`bias` $bias^)? attr-dict `:` type($result)
  }];
}
