// Views of global memory, and the loads and stores through them.

include "dialects/tile/dialect.td"

def Tile_SubviewOp : Tile_Op<"subview", [Pure, AttrSizedOperandSegments]> {
  let summary = "A window on a view";
  let description = [{
    `starts` has an entry for each axis of the source, and `ends` one for each kept axis, which
    `axes` lists in ascending order. A kept axis spans [start, end) clamped to the source, and is
    indexed from the clamped start. A dropped axis is fixed at its start; if that lies outside the
    source, so does every element of the result.

    An extent of the result may be static only if constant bounds and a static source prove it.

    ```mlir
    %v = tile.subview %x[%b, %lo] to [%hi] axes [1] : !tile.view<?x?xf32> -> !tile.view<?xf32>
    ```
  }];
  let arguments = (ins Tile_ViewType:$source, Variadic<I64>:$starts, Variadic<I64>:$ends,
                       DenseI64ArrayAttr:$axes);
  let results = (outs Tile_ViewType:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::mlir::ValueRange":$starts,
                                 "::mlir::ValueRange":$ends, "::llvm::ArrayRef<int64_t>":$axes)>];
  let assemblyFormat = [{
    $source `[` $starts `]` `to` ` ` `[` $ends `]` `axes` $axes attr-dict
    `:` qualified(type($source)) `->` qualified(type($result))
  }];
}

def Tile_ExtentOp : Tile_Op<"extent", [Pure, Tile_InfersRange]> {
  let summary = "The extent of a view along an axis";
  let description = [{
    For a window, that is its length after clamping.

    ```mlir
    %n = tile.extent %v, 0 : !tile.view<?xf32>
    ```
  }];
  let arguments = (ins Tile_ViewType:$source, I64Attr:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$source `,` $axis attr-dict `:` qualified(type($source))";
  let hasFolder = 1;
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Reads a tile or a scalar";
  let description = [{
    `offsets` places the first element, with an entry for each axis of the view. The tile's axes
    run along the view's `axes`, which ascend; with none, the result is a scalar. Elements outside
    the view are zero, or 1 for `f8E8M0FNU`.

    ```mlir
    %t = tile.load %x[%b, %i, %j] axes [1, 2] : !tile.view<?x?x?xbf16> -> tensor<128x64xbf16>
    ```
  }];
  let arguments = (ins Arg<Tile_ViewType, "", Tile_ReadView>:$source, Variadic<I64>:$offsets,
                       DenseI64ArrayAttr:$axes);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` `axes` $axes attr-dict `:` qualified(type($source)) `->` type($result)
  }];
}

def Tile_StoreOp : Tile_Op<"store"> {
  let summary = "Writes a tile or a scalar";
  let description = [{
    Addresses elements as `tile.load` does, and skips those outside the view. With `add`, it adds
    atomically to `f32`, `f16`, `bf16`, `i32`, `ui32` or `i64`, and work items may then share an
    element.

    ```mlir
    tile.store %t, %y[%i, %j] axes [0, 1] : tensor<128x64xf32>, !tile.view<?x?xf32>
    ```
  }];
  let arguments = (ins Tile_Value:$value, Arg<Tile_ViewType, "", Tile_WrittenView>:$target,
                       Variadic<I64>:$offsets, DenseI64ArrayAttr:$axes, UnitAttr:$add);
  let assemblyFormat = [{
    (`add` $add^)? $value `,` $target `[` $offsets `]` `axes` $axes attr-dict
    `:` type($value) `,` qualified(type($target))
  }];
}

def Tile_GatherOp : Tile_Op<"gather"> {
  let summary = "Reads a tile whose slices along one axis are picked by indices";
  let description = [{
    As `tile.load`, except that position i along the tile's axis `along` is the view's
    `offset + indices[i]`.

    ```mlir
    %t = tile.gather %x[%c0, %j] axes [0, 1] by %ids along 0
        : !tile.view<?x?xf16>, tensor<32xi64> -> tensor<32x64xf16>
    ```
  }];
  let arguments = (ins Arg<Tile_ViewType, "", Tile_ReadView>:$source, Variadic<I64>:$offsets,
                       DenseI64ArrayAttr:$axes, Tile_Tile:$indices, I64Attr:$along);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $source `[` $offsets `]` `axes` $axes `by` $indices `along` $along attr-dict
    `:` qualified(type($source)) `,` type($indices) `->` type($result)
  }];
}

def Tile_ScatterOp : Tile_Op<"scatter"> {
  let summary = "Writes a tile where `tile.gather` would read it";
  let description = [{
    `add` is that of `tile.store`. Without it, an element that repeated indices name gets any one of
    their values.

    ```mlir
    tile.scatter add %t, %y[%c0, %j] axes [0, 1] by %ids along 0
        : tensor<32x64xf32>, !tile.view<?x?xf32>, tensor<32xi64>
    ```
  }];
  let arguments = (ins Tile_Tile:$value, Arg<Tile_ViewType, "", Tile_WrittenView>:$target,
                       Variadic<I64>:$offsets, DenseI64ArrayAttr:$axes, Tile_Tile:$indices,
                       I64Attr:$along, UnitAttr:$add);
  let assemblyFormat = [{
    (`add` $add^)? $value `,` $target `[` $offsets `]` `axes` $axes `by` $indices `along` $along
    attr-dict `:` type($value) `,` qualified(type($target)) `,` type($indices)
  }];
}

def Tile_FetchOp : Tile_Op<"fetch"> {
  let summary = "Updates elements atomically, and gives their old values";
  let description = [{
    Addresses elements as `tile.scatter` does, and combines each with its value, in any order. They
    are `f32`, `i32`, `ui32` or `i64`. Floats are ordered by sign and magnitude, zeros and NaNs too,
    and a NaN that is given wins. Work items may share an element that all update by one `kind`.
    Outside the view, nothing changes and the result is zero.

    ```mlir
    %old = tile.fetch sum %ones, %counts[%c0] axes [0] by %ids along 0
        : tensor<32xi32>, !tile.view<?xi32>, tensor<32xi64> -> tensor<32xi32>
    ```
  }];
  let arguments = (ins Tile_Tile:$value,
                       Arg<Tile_ViewType, "", Tile_ReadView # Tile_WrittenView>:$target,
                       Variadic<I64>:$offsets, DenseI64ArrayAttr:$axes, Tile_Tile:$indices,
                       I64Attr:$along, Tile_ReduceKind:$kind);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $kind $value `,` $target `[` $offsets `]` `axes` $axes `by` $indices `along` $along attr-dict
    `:` type($value) `,` qualified(type($target)) `,` type($indices) `->` type($result)
  }];
}

def Tile_FreezeOp : Tile_Op<"freeze", [
    Pure, AllTypesMatch<["source", "result"]>, Tile_InfersRange]> {
  let summary = "Forgets which elements came from outside a view";
  let description = [{
    An element that a load finds outside its view is *outside*. So is what elementwise ops compute
    from it, except a `select` that chooses the other side, and an `andi` or `ori` that the other
    side decides. So is a maximum, a minimum or a sort of only such elements. Rearranging a tile, or passing
    it through `scf`, keeps that; sums, dots and this op don't. An offset, a gather's index or a
    subview's bound that is outside addresses nothing, whatever its value.

    ```mlir
    %first = tile.freeze %previous_end : i64
    ```
  }];
  let arguments = (ins Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source), [{
    build($_builder, $_state, source.getType(), source);
  }]>];
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
  let hasVerifier = 0;
}
