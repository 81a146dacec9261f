// Ops on the bits of elements. `arith` has the and, the or and the exclusive or.

include "dialects/tile/dialect.td"

def Tile_ShlOp : Tile_IntegerOp<"shl"> {
  let summary = "Shifts integers to the left";
  let description = [{
    A count outside 0 to 63 gives 0.

    ```mlir
    %bit = tile.shl %one, %n : i64
    ```
  }];
}

def Tile_ShrOp : Tile_IntegerOp<"shr"> {
  let summary = "Shifts integers to the right, keeping their sign";
  let description = [{
    A count outside 0 to 63 leaves only the sign: 0 or −1.

    ```mlir
    %high = tile.shr %word, %n : i64
    ```
  }];
}

def Tile_BitcastOp : Tile_Op<"bitcast", [Pure, Elementwise, Tile_InfersRange]> {
  let summary = "Reads each element's bits as another type";
  let description = [{
    A narrower type takes the low bits, and a wider one has zeros above them. Neither is `i1` or
    `tf32`. A NaN of under 32 bits may not keep its payload.

    ```mlir
    %bits = tile.bitcast %x : tensor<64xf32> to tensor<64xui32>
    ```
  }];
  let arguments = (ins Tile_Value:$source);
  let results = (outs Tile_Value:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `to` type($result)";
  let hasFolder = 1;
}

def Tile_RandomOp : Tile_Op<"random", [Pure, Elementwise]> {
  let summary = "A uniform number in [0, 1) for each pair of a seed and an index";
  let description = [{
    Runs Philox4x32-10 with the seed as its key and the index as the low half of its counter. The
    result is the top 24 bits of the first word, times 2⁻²⁴.

    ```mlir
    %u = tile.random %seeds, %indices : tensor<64xi64>, tensor<64xi64> -> tensor<64xf32>
    ```
  }];
  let arguments = (ins Tile_ValueOf<"isInteger(64)", "i64 scalar or tile">:$seed,
                       Tile_ValueOf<"isInteger(64)", "i64 scalar or tile">:$index);
  let results = (outs Tile_ValueOf<"isF32()", "f32 scalar or tile">:$result);
  let assemblyFormat = "$seed `,` $index attr-dict `:` type($seed) `,` type($index) `->` type($result)";
  let extraClassDeclaration = [{
    static constexpr int rounds = 10;
    static constexpr std::array<uint32_t, 2> multipliers{0xD2511F53, 0xCD9E8D57};
    static constexpr std::array<uint32_t, 2> keySteps{0x9E3779B9, 0xBB67AE85};
  }];
  let hasVerifier = 0;
}
