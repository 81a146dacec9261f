// Puts an author's text into HTML or SVG.
#pragma once

#include <string>
#include <string_view>

namespace raddle::explain {

/// Safe as the text of an element, and as the value of an attribute.
std::string escaped(std::string_view text);

} // namespace raddle::explain
