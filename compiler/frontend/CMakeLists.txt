raddle_mlir_library(raddle_frontend
  SOURCES arithmetic.cpp blocks.cpp builtins.cpp diagnostics.cpp dialect_text.cpp expressions.cpp
          folding.cpp frontend.cpp indexing.cpp item.cpp kernel.cpp lexer.cpp
          literals.cpp normalize.cpp parser.cpp signature.cpp size_limits.cpp source.cpp statements.cpp subset.cpp
  LINK raddle_host_expr MLIRParser)
