// The page's pictures, as SVG that style.h colours.
#pragma once

#include "compiler/explain/explanation.h"

namespace raddle::explain {

/// A lane for each actor, and one for each of the units that they contend for.
std::string timelineFigure(const Launch &launch, const Timeline &timeline);
/// The colours of the activities that occur.
std::string timelineLegend(const Launch &launch);
std::string rooflineFigure(const Launch &launch);
/// Regions that share their place lie in different rows.
std::string memoryFigure(const std::vector<Region> &regions, int64_t capacity,
                         std::string_view unit);

} // namespace raddle::explain
