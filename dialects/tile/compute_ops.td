// The arithmetic that `arith` and `math` lack.

include "dialects/tile/dialect.td"

def Tile_DivOp : Tile_IntegerOp<"div"> {
  let summary = "Integer division, rounded toward minus infinity";
  let description = [{
    Division by zero gives 0.

    ```mlir
    %q = tile.div %a, %b : i64
    ```
  }];
}

def Tile_ModOp : Tile_IntegerOp<"mod"> {
  let summary = "The remainder of `tile.div`";
  let description = [{
    It has the sign of the divisor. Division by zero gives 0.

    ```mlir
    %r = tile.mod %a, %b : i64
    ```
  }];
}

def Tile_CastOp : Tile_Op<"cast", [Pure, Elementwise, Tile_InfersRange]> {
  let summary = "Converts elements to another type";
  let description = [{
    To a float, it rounds to nearest even. To an integer, it rounds toward zero and saturates, and
    NaN gives 0; but an integer wraps to `ui32`. To `i1`, it tests for nonzero; from `i1`, it gives 0
    or 1.

    To a narrow float it saturates too, infinities included. NaN stays NaN, except that `f4E2M1FN`
    has none and gives 6. To `f8E8M0FNU` it rounds up, so zero and all below give 2⁻¹²⁷.

    ```mlir
    %h = tile.cast %x : tensor<64x64xf32> to tensor<64x64xbf16>
    ```
  }];
  let arguments = (ins Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasFolder = 1;
  let hasVerifier = 0;
}

def Tile_DotOp : Tile_Op<"dot", [Pure]> {
  let summary = "Matrix product, added to an optional accumulator";
  let description = [{
    Multiplies M×K by K×N, and sums in `f32`, in any order. The operands are of one float type of 16
    bits or more, or of `f8E4M3FN` and `f8E5M2` in any pairing. `fast` permits the hardware's short
    accumulator for those. `x + dot(a, b)` canonicalizes to a dot whose accumulator is `x`.

    Operands of `i8` and `ui8`, in any pairing, are summed in `i32`. That is exact unless a partial
    sum leaves its range, where it saturates.

    ```mlir
    %d = tile.dot %a, %b acc(%c : tensor<64x32xf32>)
        : tensor<64x16xbf16>, tensor<16x32xbf16> -> tensor<64x32xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, Optional<Tile_Tile>:$acc, UnitAttr:$fast);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs,
                                 CArg<"::mlir::Value", "{}">:$acc, CArg<"bool", "false">:$fast)>];
  let assemblyFormat = [{
    (`fast` $fast^)? $lhs `,` $rhs (`acc` `(` $acc^ `:` type($acc) `)`)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
  let hasCanonicalizer = 1;
}

def Tile_DotScaledOp : Tile_Op<"dot_scaled", [Pure]> {
  let summary = "Matrix product of operands that have a scale for each group along K";
  let description = [{
    As `tile.dot` of M×K by K×N, with each element first multiplied, exactly, by its group's scale.
    The operands are `f8E4M3FN`, `f8E5M2` or `f4E2M1FN`, in any pairing. The scales are M×(K/G) and
    (K/G)×N of one type: G is 32 for `f8E8M0FNU`, and 16 for `f8E4M3FN`, whose sign is ignored.

    ```mlir
    %d = tile.dot_scaled %a, %sa, %b, %sb acc(%c : tensor<64x8xf32>)
        : tensor<64x64xf4E2M1FN>, tensor<64x2xf8E8M0FNU>, tensor<64x8xf4E2M1FN>,
          tensor<2x8xf8E8M0FNU> -> tensor<64x8xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$lhs_scale, Tile_Tile:$rhs, Tile_Tile:$rhs_scale,
                       Optional<Tile_Tile>:$acc);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$lhsScale,
                                 "::mlir::Value":$rhs, "::mlir::Value":$rhsScale,
                                 CArg<"::mlir::Value", "{}">:$acc)>];
  let assemblyFormat = [{
    $lhs `,` $lhs_scale `,` $rhs `,` $rhs_scale (`acc` `(` $acc^ `:` type($acc) `)`)? attr-dict
    `:` type($lhs) `,` type($lhs_scale) `,` type($rhs) `,` type($rhs_scale) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// G: how many elements along K share a scale.
    int64_t getGroupSize() { return scaleGroupSize(getLhsScale().getType().getElementType()); }
  }];
  let hasCanonicalizer = 1;
}

def Tile_SortOp : Tile_Op<"sort", [Pure, Tile_InfersRange]> {
  let summary = "The first elements of each line in sorted order, or their places";
  let description = [{
    Along `axis`, the result may be shorter than the source. The largest element comes first, or
    with `ascending` the least. NaN comes before all, and equal elements keep their order; a zero
    loses its sign. With `places`, the result holds the elements' indices along `axis`, as `i64`.

    ```mlir
    %best = tile.sort places %s axis 1 : tensor<16x128xf32> -> tensor<16x8xi64>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, UnitAttr:$ascending, UnitAttr:$places);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    (`ascending` $ascending^)? (`places` $places^)? $source `axis` $axis attr-dict
    `:` type($source) `->` type($result)
  }];
}

def Tile_ReduceOp : Tile_Op<"reduce", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Combines a tile's elements along one axis";
  let description = [{
    The axis stays, with extent 1. Elements are `f32` or `i64`. A sum may be taken in any order;
    `max` and `min` pass NaN on.

    ```mlir
    %top = tile.reduce max %s axis 1 : tensor<64x128xf32> -> tensor<64x1xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, Tile_ReduceKind:$kind);
  let results = (outs Tile_Tile:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "int64_t":$axis, "ReduceKind":$kind)>];
  let assemblyFormat = "$kind $source `axis` $axis attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}
