// The headers that every lowering needs, parsed once.
#pragma once

#include "compiler/precompiled.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
