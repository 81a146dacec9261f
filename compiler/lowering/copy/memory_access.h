// Predicated loads and stores of up to 16 bytes.
#pragma once

#include "compiler/lowering/core/emitter.h"

namespace raddle::lowering {

/// Takes the first value, the length, the address and the predicate of one vector.
using Access = function_ref<void(int64_t, int64_t, Int, Value)>;

/// `Transient` is global memory, by an access that takes no room in the SM's cache.
enum class Space : uint8_t { Shared, Global, Transient };

/// `count` elements at an address aligned to their size together; zeros where `predicate` is false.
/// A null predicate is true. Booleans take a byte each.
/// No load is `.nc`: a kernel may start while the one before it still writes its inputs.
SmallVector<Value> load(Emitter &emit, Space space, Int address, Type element, int64_t count,
                        Value predicate);

void store(Emitter &emit, Space space, Int address, ArrayRef<Value> elements, Value predicate);

/// A place in a tensor counts half bytes for a packed type, and bytes for any other type.
inline int64_t placesPerByte(Type element) { return tile::isPacked(element) ? 2 : 1; }

/// As `load` and `store`, for a tensor's elements: those of 4 bits are packed, and e8m0 reads as 1
/// outside.
SmallVector<Value> loadElements(Emitter &emit, Int place, Type element, int64_t count,
                                Value predicate, Space space = Space::Global);
void storeElements(Emitter &emit, Int place, Type element, ArrayRef<Value> values, Value predicate,
                   Space space = Space::Global);
/// `count` elements of 4 bits, from `address` on. A single one is the upper half if `isUpper` is 1.
SmallVector<Value> loadHalfBytes(Emitter &emit, Space space, Int address, Int isUpper,
                                 int64_t count, Value predicate);
/// Updates one element atomically. With `givesOld` it returns what that held, or zero where
/// `predicate` is false.
Value fetchElement(Emitter &emit, Int address, Type element, tile::ReduceKind kind, Value value,
                   Value predicate, bool givesOld);
/// Only floats can be added several at a time.
void addElements(Emitter &emit, Int place, ArrayRef<Value> values, Value predicate);

} // namespace raddle::lowering
