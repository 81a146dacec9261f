raddle_mlir_library(raddle_frontend
  SOURCES diagnostics.cpp frontend.cpp signature.cpp
          syntax/ast.cpp syntax/lexer.cpp syntax/parser.cpp syntax/program.cpp syntax/source.cpp
          irgen/arithmetic.cpp irgen/bits.cpp irgen/builtins.cpp irgen/calls.cpp
          irgen/control_flow.cpp irgen/elementwise.cpp irgen/expressions.cpp irgen/folding.cpp
          irgen/gradient_clauses.cpp irgen/indexing.cpp irgen/integers.cpp irgen/item.cpp
          irgen/kernel.cpp irgen/literals.cpp
          irgen/names.cpp irgen/parameters.cpp irgen/products.cpp irgen/reductions.cpp
          irgen/statements.cpp
          verify/blocks.cpp verify/dialect_text.cpp verify/normalize.cpp verify/rounds.cpp
          verify/size_limits.cpp verify/subset.cpp
  LINK raddle_host_expr raddle_target MLIRParser)
