// The headers that nearly every pass needs, parsed once.
#pragma once

#include "cmake/precompiled.h"
#include "compiler/analysis/queries.h"
#include "compiler/passes/context.h"
