llvm_map_components_to_libnames(llvm_libraries NVPTXCodeGen NVPTXDesc NVPTXInfo Passes FrontendOpenMP)

raddle_mlir_library(raddle_driver PRECOMPILED raddle_pass_headers
  SOURCES backend.cpp guard_negations.cpp llvm_backend.cpp ptxas.cpp rehearsal.cpp
          repeated_steps.cpp shared_terms.cpp subprocess.cpp
  LINK raddle_frontend raddle_lowering MLIRBuiltinToLLVMIRTranslation MLIRLLVMIRTransforms
       MLIRLLVMToLLVMIRTranslation MLIRNVVMToLLVMIRTranslation MLIRTargetLLVMIRExport
       ${llvm_libraries})
