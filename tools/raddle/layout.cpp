// `raddle layout`. Around the algebra's expressions it reads:
//
//     request  = expression [tile] | fragment [tile] | swizzle ["o" expression]
//     tile     = "over" integer "x" integer
//     fragment = name "(" target "," type ")"
//     swizzle  = "Sw<" integer "," integer "," integer ">"
#include "compiler/api/internal.h"
#include "dialects/layout/parser.h"
#include "tools/raddle/commands.h"
#include "tools/raddle/files.h"
#include "tools/raddle/flags.h"
#include "tools/raddle/layout_pictures.h"

#include <fmt/ranges.h>

#include <functional>
#include <iostream>

namespace raddle::cli {
namespace {

using layout::Layout;
using llvm::StringRef;

constexpr int64_t maxExtent = 1 << 20;

struct Answer {
  std::string text; ///< Itself a request.
  std::string title;
  std::function<std::vector<Grid>()> picture;
};

bool accept(StringRef &rest, StringRef token) { return (rest = rest.ltrim()).consume_front(token); }

bool acceptNumber(StringRef &rest, int64_t &number, int64_t least, int64_t most) {
  return !(rest = rest.ltrim()).consumeInteger(10, number) && number >= least && number <= most;
}

/// `column` is where the text starts in the request, which messages count from.
Layout evaluate(StringRef text, size_t column = 0) {
  layout::Result<Layout> result = layout::evaluate(std::string(column, ' ') + text.str());
  if (result)
    return *result;
  std::string reason = result.error();
  if (StringRef(reason).contains("no function"))
    reason += fmt::format(". Sw<...> and the fragments ({}) stand only at the start",
                          fmt::join(jit::fragmentNames, ", "));
  throw std::runtime_error(reason);
}

TileShape readTile(StringRef text) {
  TileShape tile;
  if (!acceptNumber(text, tile.rows, 1, maxExtent) || !accept(text, "x") ||
      !acceptNumber(text, tile.columns, 1, maxExtent) || !text.ltrim().empty())
    throw std::runtime_error(
        fmt::format("a tile is written as in 'over 64x16', with extents from 1 to {}", maxExtent));
  return tile;
}

Answer answerSwizzle(StringRef request) {
  constexpr int64_t offsetBits = std::countr_zero(uint64_t{layout::maxMagnitude});
  StringRef rest = request;
  int64_t bits = 0, base = 0, shift = 0;
  auto field = [&](StringRef opening, int64_t &number) {
    return accept(rest, opening) && acceptNumber(rest, number, 0, offsetBits);
  };
  if (!field("Sw<", bits) || !field(",", base) || !field(",", shift) || !accept(rest, ">") ||
      !(rest.ltrim().empty() || rest.ltrim().starts_with("o")) || rest.contains("over"))
    throw std::runtime_error("a swizzle is written as in 'Sw<3,4,3>' or 'Sw<3,4,3> o LAYOUT'");
  layout::Swizzle swizzle(bits, base, shift);
  if (shift < bits || bits + base + shift > offsetBits)
    throw std::runtime_error(
        fmt::format("Sw<bits,base,shift> needs a shift of at least its bits, and a sum of at most "
                    "{}, unlike {}",
                    offsetBits, swizzle.str()));

  // A swizzle alone is shown for one period, in rows of the chunks that it exchanges.
  auto power = [](int64_t exponent) { return int64_t{1} << exponent; };
  layout::SwizzledLayout bytes{swizzle, accept(rest, "o")
                                            ? evaluate(rest, request.size() - rest.size())
                                            : Layout::tuple({{power(shift), power(base + bits)},
                                                             {power(bits), power(base)}})};
  return {bytes.str(), bytes.str(), [=] { return pictureBanks(bytes); }};
}

Answer answerThreads(const Layout &held, TileShape tile, TileShape shown) {
  if (held.rank() != 2)
    throw std::runtime_error(
        fmt::format("a layout over a tile has two modes, threads and values, but {} has {}",
                    held.str(), held.rank()));
  bool descends = llvm::any_of(
      held.leaves(), [](const Layout &leaf) { return leaf.extent() > 1 && leaf.stride() < 0; });
  if (descends || held.cosize() > tile.rows * tile.columns)
    throw std::runtime_error(
        fmt::format("{} reaches outside a tile of {}x{}, whose positions are 0 to {}", held.str(),
                    tile.rows, tile.columns, tile.rows * tile.columns - 1));
  std::string text = fmt::format("{} over {}x{}", held.str(), tile.rows, tile.columns);
  return {text, text, [=] { return pictureThreads(held, tile, shown); }};
}

Answer answerFragment(jit::Fragment fragment, StringRef call, std::optional<TileShape> shown) {
  auto [name, arguments] = call.trim().split('(');
  if (!arguments.consume_back(")") || arguments.count(',') != 1)
    throw std::runtime_error(fmt::format(
        "a fragment takes a target and a type, as in '{}(sm_100a, bf16)'", name.rtrim().str()));
  std::string target = arguments.split(',').first.trim().str();
  std::string type = arguments.split(',').second.trim().str();
  TileShape tile = shown.value_or(TileShape());
  raddle_bytes *held = nullptr;
  detail::check(raddle_internal_fragment(fragment, target.c_str(), type.c_str(), &tile.rows,
                                         &tile.columns, &held));
  Answer answer = answerThreads(evaluate(detail::take(held)), tile, shown.value_or(tile));
  answer.title = fmt::format("{}({}, {})", name.rtrim().str(), target, type);
  return answer;
}

Answer answer(StringRef request) {
  if (request.ltrim().starts_with("Sw<"))
    return answerSwizzle(request);
  auto [subject, size] = request.split("over");
  std::optional<TileShape> tile;
  if (subject != request)
    tile = readTile(size);
  for (auto [position, name] : llvm::enumerate(jit::fragmentNames))
    if (subject.split('(').first.trim() == StringRef(name))
      return answerFragment(static_cast<jit::Fragment>(position), subject, tile);
  Layout result = evaluate(subject);
  if (tile)
    return answerThreads(result, *tile, *tile);
  return {result.str(), result.str(), [=] { return pictureOffsets(result); }};
}

} // namespace

void evaluateLayout() {
  auto [text, title, picture] = answer(flags::expression);
  if (!flags::svg.empty())
    writeFile(flags::svg, toSvg(title, picture()));
  if (flags::svg != "-")
    std::cout << text << "\n";
}

} // namespace raddle::cli
