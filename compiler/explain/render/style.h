// The page's style sheet. An activity's class is its key.
#pragma once

#include <string_view>

namespace raddle::explain {

constexpr std::string_view styleSheet = R"css(
:root { color-scheme: light dark; --page: #fff; --card: #f5f6f8; --ink: #1c2330; --faint: #626c7c;
  --rule: #dcdfe5; --accent: #c2410c; --marked: #fff6e8; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1e232b; --ink: #e4e8ee; --faint: #98a2b3; --rule: #343b47;
    --accent: #fb923c; --marked: #2a2419; }
}
body { margin: 0 auto; padding: 24px 28px 60px; max-width: 1100px; background: var(--page);
  color: var(--ink); font: 14px/1.45 system-ui, "Liberation Sans", sans-serif; }
h1 { font-size: 20px; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 17px; margin: 36px 0 0; padding-bottom: 6px; border-bottom: 2px solid var(--rule); }
h3 { font-size: 14px; margin: 22px 0 6px; }
p { margin: 4px 0; }
.note { color: var(--faint); }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 6px 18px; margin: 16px 0 0;
  padding: 14px 18px; background: var(--card); border-left: 4px solid var(--accent); }
dt { color: var(--faint); }
dd { margin: 0; overflow-wrap: anywhere; }
dd:first-of-type { font-weight: 700; }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr));
  gap: 0 40px; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th { color: var(--faint); font-weight: 400; }
th, td { padding: 3px 12px 3px 0; text-align: left; vertical-align: top;
  border-bottom: 1px solid var(--rule); }
td:first-child { white-space: nowrap; }
.r { text-align: right; }
.r + :not(.r) { padding-left: 24px; }
.meter { display: inline-block; width: 140px; height: 10px; margin-right: 8px;
  background: var(--rule); }
.meter i { display: block; height: 100%; background: var(--faint); }
.limiter { font-weight: 700; }
.limiter .meter i { background: var(--accent); }
.meter + span { display: inline-block; width: 3em; }

svg { display: block; width: 100%; font-size: 11.5px; }
text { fill: var(--ink); dominant-baseline: central; pointer-events: none; }
text.faint { fill: var(--faint); }
text.inside { fill: #1c2330; }
text.strong { fill: var(--accent); font-weight: 700; }
.middle { text-anchor: middle; }
.end { text-anchor: end; }
rect, .legend i { fill: var(--paint); background: var(--paint); }
rect:hover { stroke: var(--ink); }
rect.lane { --paint: var(--card); stroke: none; }
.grid { stroke: var(--rule); }
.axis { stroke: var(--faint); }
.roof { stroke: var(--ink); stroke-width: 2; }
.ceiling { stroke: var(--accent); stroke-dasharray: 4 3; }
.point { fill: var(--accent); }
.legend span { margin-right: 16px; white-space: nowrap; color: var(--faint); font-size: 12px; }
.legend i { display: inline-block; width: 11px; height: 11px; margin: 0 5px -1px 0; }
.arithmetic { --paint: #f6c445; } .sfu { --paint: #f4845f; } .mma { --paint: #2563eb; }
.global_memory { --paint: #3fae6a; } .shared_memory { --paint: #c792ea; }
.wait_data { --paint: #d3e8d9; } .wait_slot { --paint: #dfe2e7; }
.wait_mma { --paint: #d2def7; } .wait_others { --paint: #bfc5cf; }
.wait_unit { --paint: #f3e4d3; }
.hue0 { --paint: #7fb2f0; } .hue1 { --paint: #f0a3c0; } .hue2 { --paint: #6fd0c5; }
.hue3 { --paint: #c4b0f2; } .hue4 { --paint: #b5d46a; } .hue5 { --paint: #dcb88c; }

.source { table-layout: fixed; }
.source td { border: 0; padding: 1px 10px 1px 0; }
.source td:nth-child(1) { width: 2em; text-align: right; color: var(--faint); user-select: none; }
.source td:nth-child(2) { width: 64%; white-space: pre-wrap; overflow-wrap: anywhere; tab-size: 2;
  font: 11.6px/20px ui-monospace, "Liberation Mono", monospace; }
.source td:nth-child(3) { font-size: 12.5px; line-height: 20px; }
.source .marked { background: var(--marked); border-block: 1px solid var(--page); }
.source b { color: var(--accent); font-weight: 600; }
.source p { margin: 0; }
)css";

} // namespace raddle::explain
