// Checks a caller's arguments against a signature, and finds the dimensions in their shapes.
// A broken rule is an Error with RADDLE_INVALID_ARGUMENT.
#pragma once

#include "runtime/evaluate.h"
#include "runtime/signature.h"

#include <span>

namespace raddle::runtime {

void checkCount(const Signature &signature, size_t arguments);

/// Checks the arguments' number, types and shapes. An argument may be missing, and then a
/// dimension may stay unknown. `given` is empty or has a value for each dimension, -1 if unknown.
Bindings bindSome(const Signature &signature, std::span<const raddle_value> values,
                  std::span<const int64_t> given);

/// Also checks that only optional tensors are missing, and the kernel's requirements.
Bindings bindAll(const Signature &signature, std::span<const raddle_value> values);
/// The same, but it reuses the memory of `bindings`.
void bindAll(const Signature &signature, std::span<const raddle_value> values, Bindings &bindings);

/// The positions of the optional tensors that were left out.
std::vector<uint32_t> absentOf(const Bindings &bindings);

/// Checks those that apply with these tensors left out.
void checkRequirements(const Signature &signature, const Bindings &bindings);

bool meetsRequirements(const Signature &signature, const Bindings &bindings);

/// Checks the tensors' addresses, and that nothing written overlaps anything.
void checkMemory(const Signature &signature, const Bindings &bindings,
                 std::span<std::byte> workspace);

/// The extent that a tensor argument must have along an axis.
int64_t declaredExtent(const Signature &signature, const Bindings &bindings, size_t position,
                       size_t axis);

/// The class of each argument; a scalar's is the default.
std::vector<TensorClass> classify(const Bindings &bindings);

} // namespace raddle::runtime
