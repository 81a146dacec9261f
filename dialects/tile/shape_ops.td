// Ops that make tiles, or move their elements without changing them.

include "dialects/tile/dialect.td"

class Tile_MoveOp<string mnemonic>
    : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType, Tile_InfersRange]> {
  let results = (outs Tile_Tile:$result);
  let extraClassDefinition = [{
    void $cppClass::inferResultRanges(::llvm::ArrayRef<::mlir::ConstantIntRanges> operands,
                                      ::mlir::SetIntRangeFn setRange) {
      inferMovedRange(getResult(), operands, setRange);
    }
  }];
}

def Tile_IotaOp : Tile_Op<"iota", [Pure, Tile_InfersRange]> {
  let summary = "A tile whose elements are their index along an axis";
  let description = [{
    The elements are `i64`, and count from 0.

    ```mlir
    %columns = tile.iota 1 : tensor<1x128xi64>
    ```
  }];
  let arguments = (ins I64Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$axis attr-dict `:` type($result)";
}

def Tile_BroadcastOp : Tile_MoveOp<"broadcast"> {
  let summary = "Repeats a scalar, or a tile along its axes of extent 1";
  let description = [{
    A tile keeps its rank.

    ```mlir
    %wide = tile.broadcast %top : tensor<64x1xf32> -> tensor<64x128xf32>
    ```
  }];
  let arguments = (ins Tile_Value:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_PermuteOp : Tile_MoveOp<"permute"> {
  let summary = "Reorders a tile's axes";
  let description = [{
    Axis `i` of the result is axis `order[i]` of the source.

    ```mlir
    %t = tile.permute %k [1, 0] : tensor<128x64xbf16> -> tensor<64x128xbf16>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$order);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "::llvm::ArrayRef<int64_t>":$order)>];
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_ReshapeOp : Tile_MoveOp<"reshape"> {
  let summary = "Gives a tile another shape, keeping its row-major order";
  let description = [{
    Both shapes have the same number of elements.

    ```mlir
    %column = tile.reshape %v : tensor<64xf32> -> tensor<64x1xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_SliceOp : Tile_MoveOp<"slice"> {
  let summary = "Takes evenly spaced elements of a tile";
  let description = [{
    Along each axis, element `i` of the result is element `offset + i * stride` of the source,
    which must exist. Strides are positive.

    ```mlir
    %odd = tile.slice %t offsets [0, 1] strides [1, 2] : tensor<8x64xf32> -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$offsets, DenseI64ArrayAttr:$strides);
  let assemblyFormat = [{
    $source `offsets` $offsets `strides` $strides attr-dict `:` type($source) `->` type($result)
  }];
  let hasFolder = 1;
}

def Tile_ShuffleOp : Tile_MoveOp<"shuffle"> {
  let summary = "Moves elements to places whose indices differ in some bits";
  let description = [{
    Along `axis`, element `i` of the result is element `(i & ~clear) ^ flip` of the source, or
    element `i` if there is no such one. Scans and sorting networks are made of these steps.

    ```mlir
    %partners = tile.shuffle %t axis 1 clear 0 flip 4 : tensor<8x64xf32> -> tensor<8x64xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$source, I64Attr:$axis, I64Attr:$clear, I64Attr:$flip);
  let builders = [OpBuilder<(ins "::mlir::Value":$source, "int64_t":$axis, "int64_t":$clear,
                                 "int64_t":$flip), [{
    build($_builder, $_state, source.getType(), source, axis, clear, flip);
  }]>];
  let assemblyFormat = [{
    $source `axis` $axis `clear` $clear `flip` $flip attr-dict `:` type($source) `->` type($result)
  }];
}

def Tile_ExtractOp : Tile_MoveOp<"extract"> {
  let summary = "The one element of a tile, as a scalar";
  let description = [{
    Every extent of the source is 1.

    ```mlir
    %top = tile.extract %t : tensor<1x1xf32> -> f32
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Scalar:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$source), [{
    build($_builder, $_state, ::mlir::getElementTypeOrSelf(source), source);
  }]>];
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasFolder = 1;
}

def Tile_ConcatOp : Tile_MoveOp<"concat"> {
  let summary = "Joins two tiles along an axis";
  let description = [{
    Their other extents are equal.

    ```mlir
    %c = tile.concat %a, %b axis 1 : tensor<8x16xf32>, tensor<8x8xf32> -> tensor<8x24xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, I64Attr:$axis);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs, "int64_t":$axis)>];
  let assemblyFormat = [{
    $lhs `,` $rhs `axis` $axis attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)
  }];
}

def Tile_InterleaveOp : Tile_MoveOp<"interleave"> {
  let summary = "Alternates the elements of two tiles along the last axis";
  let description = [{
    The tiles have one shape, and the first gives the even positions.

    ```mlir
    %c = tile.interleave %a, %b : tensor<8x16xf32>, tensor<8x16xf32> -> tensor<8x32xf32>
    ```
  }];
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs)>];
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
}
