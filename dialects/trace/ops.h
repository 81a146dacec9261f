// The trace dialect. ops.td describes it.
#pragma once

#include "dialects/trace/log.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "dialects/trace/dialect.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/trace/types.h.inc"
#define GET_OP_CLASSES
#include "dialects/trace/ops.h.inc"
