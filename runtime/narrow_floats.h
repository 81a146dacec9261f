// The 8- and 4-bit floats: their codes, and rounding to them as the language's casts do.
#pragma once

#include "runtime/signature.h"

#include <cstddef>

namespace raddle::runtime {

/// Rounds to nearest even, or up for e8m0, and saturates. e2m1 has no NaN, and gives 6 for it.
uint8_t encodeNarrow(ElementType type, double value);
float decodeNarrow(ElementType type, uint8_t code);

/// The half byte `index` places from `data`, which may be before it.
uint8_t loadHalfByte(const std::byte *data, int64_t index);
/// Stores the low four bits of `code` there.
void storeHalfByte(std::byte *data, int64_t index, uint8_t code);

/// Likewise, an element of a narrow float type.
float loadNarrow(ElementType type, const std::byte *data, int64_t index);
/// Rounds as `encodeNarrow` does, except that e5m2 keeps an infinity, which is one of its values.
void storeNarrow(ElementType type, std::byte *data, int64_t index, double value);

} // namespace raddle::runtime
