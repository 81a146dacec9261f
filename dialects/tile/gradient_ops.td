// Derivatives that an author declares.

include "dialects/tile/dialect.td"

def Tile_Floats : Tile_ValueOf<"isFloat()", "float scalar or tile">;

def Tile_CustomGradientOp : Tile_Op<"custom_gradient", [
    Pure, AttrSizedOperandSegments, SingleBlock,
    RangedTypesMatchWith<"its results have the types of its values", "values", "results",
                         "::llvm::make_range($_self.begin(), $_self.end())">]> {
  let summary = "Gives values a derivative of their own";
  let description = [{
    The results equal `values`, which were computed from `inputs`. Only
    [differentiation](gradients.md) runs the body, in place of the derivative of that computation.
    It takes the gradient of each result and gives that of each input, all in `f32`. It may use
    values from outside and load, but has no other effect.

    ```mlir
    %y = tile.custom_gradient %rounded : f16 of %x : f16 {
    ^bb0(%dy: f32):
      tile.gradients %dy : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Floats>:$values, Variadic<Tile_Floats>:$inputs);
  let results = (outs Variadic<Tile_Floats>:$results);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  // The body gets its arguments, and no terminator.
  let builders = [OpBuilder<(ins "::mlir::ValueRange":$values, "::mlir::ValueRange":$inputs)>];
  let assemblyFormat = [{
    $values `:` type($values) (`of` $inputs^ `:` type($inputs))? $region attr-dict
  }];
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

def Tile_GradientsOp : Tile_Op<"gradients", [Pure, Terminator, HasParent<"CustomGradientOp">]> {
  let summary = "Gives the gradients of a `tile.custom_gradient`'s inputs";
  let description = [{ One for each input, of its shape, in `f32`. }];
  let arguments = (ins Variadic<Tile_Floats>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
  let hasVerifier = 0;
}
