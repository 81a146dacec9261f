#ifndef RADDLE_TILE_DIALECT
#define RADDLE_TILE_DIALECT

include "dialects/tile/enums.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferIntRangeInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::raddle::tile";
  let summary = "Sequential kernels over tiles, with no target and no threads";
  let description = [{
    A tile is a value of builtin `tensor` type with a static shape. Elementwise work and control
    flow are written in `arith`, `math` and `scf`; this dialect adds kernels, memory, and the ops
    that move data across a tile's axes. Indices and integer arithmetic are `i64`.

    The element types are `i1`, `i32`, `ui32`, `i64`, `f32`, `tf32`, `f16` and `bf16`, and the narrow
    ones: `i8`, `ui8`, `i4`, `ui4`, `f8E4M3FN`, `f8E5M2`, `f4E2M1FN` and `f8E8M0FNU`. Narrow elements
    are moved, chosen, cast and fed to dots, but have no arithmetic. `arith.constant` gives no
    unsigned type, so such a constant is a `tile.cast` of another.

    A kernel's tiles have no encoding. The backend gives them one, for their layout, and the
    verifiers ignore it.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::math::MathDialect",
                           "::mlir::scf::SCFDialect"];
  let hasConstantMaterializer = 1;
  let useDefaultTypePrinterParser = 1;
}

def Tile_ViewType : TypeDef<Tile_Dialect, "View"> {
  let mnemonic = "view";
  let summary = "a tensor in global memory, or a window on one";
  let description = [{
    Strides are run-time values, and so is each extent written `?`. Outside its extents a view
    reads as zero (`f8E8M0FNU`, which has none, as 1) and ignores stores.

    ```mlir
    !tile.view<?x?x128xbf16>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<int64_t>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), shape, elementType);
    }]>];
  let extraClassDeclaration = [{
    int64_t getRank() const { return getShape().size(); }
  }];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Tile_Scalar : Type<CPred<"::raddle::tile::isElementType($_self)">,
                       "scalar of an element type">;
def Tile_Tile : Type<CPred<"::raddle::tile::isTileType($_self)">,
                     "tile (a tensor of scalars with static, positive extents)",
                     "::mlir::RankedTensorType">;
def Tile_Value : AnyTypeOf<[Tile_Scalar, Tile_Tile], "scalar or tile">;

class Tile_ValueOf<string test, string what> : Type<
    And<[Tile_Value.predicate, CPred<"::mlir::getElementTypeOrSelf($_self)." # test>]>, what>;
def Tile_Integers : Tile_ValueOf<"isInteger()", "integer scalar or tile">;

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits> {
  let hasVerifier = 1;
}

// Effects on global memory name their view. Any other write only keeps its op from being erased.
def Tile_Global : Resource<"::raddle::tile::GlobalResource">;
defvar Tile_ReadView = [MemRead<Tile_Global>];
defvar Tile_WrittenView = [MemWrite<Tile_Global>];

defvar Tile_InfersRange = DeclareOpInterfaceMethods<InferIntRangeInterface, ["inferResultRanges"]>;

class Tile_IntegerOp<string mnemonic> : Tile_Op<mnemonic, [
    Pure, Elementwise, SameOperandsAndResultElementType, Tile_InfersRange]> {
  let arguments = (ins Tile_Integers:$lhs, Tile_Integers:$rhs);
  let results = (outs Tile_Integers:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$lhs, "::mlir::Value":$rhs), [{
    build($_builder, $_state, lhs.getType(), lhs, rhs);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs attr-dict `:` custom<SharedType>(type($result), type($lhs), type($rhs))
  }];
  let hasFolder = 1;
  let hasVerifier = 0;
}

#endif
