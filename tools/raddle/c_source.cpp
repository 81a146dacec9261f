#include "tools/raddle/c_source.h"

#include "runtime/artifact.h"
#include "runtime/describe.h"
#include "runtime/tensor.h"
#include "tools/raddle/flags.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Path.h"

#include <fmt/ranges.h>

#include <dlfcn.h>

namespace raddle::cli {
namespace {

using runtime::Argument;
using runtime::ElementType;
using runtime::Presence;

constexpr llvm::StringLiteral reservedWords =
    "NULL alignas alignof and and_eq asm auto bitand bitor bool break case catch char class "
    "co_await co_return co_yield compl concept const const_cast consteval constexpr constinit "
    "continue decltype default delete do double dynamic_cast else enum explicit export extern "
    "false float for friend goto if inline int linux long main mutable namespace new noexcept not "
    "not_eq nullptr offsetof operator or or_eq private protected public register reinterpret_cast "
    "requires restrict return short signed sizeof static static_assert static_cast std struct "
    "switch template this thread_local throw true try typedef typeid typename typeof typeof_unqual "
    "union unix unsigned using virtual void volatile while xor xor_eq";

constexpr const char *declarationsText = R"(/* Made from {source} by {origin}. Don't edit it. */
{guard}
#include <raddle/raddle.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Launches the kernel as raddle_kernel_launch() does. The options may be null. */
raddle_status {name}(
    raddle_device *,{parameters}
    const raddle_launch_options *);

/* Gives the kernel, to prepare it or to ask for its workspace. Don't destroy it. */
raddle_status {name}_kernel(raddle_kernel **);

#ifdef __cplusplus
}}
#endif
)";

constexpr const char *definitionsText = R"(
raddle_status {name}(
    raddle_device *device,{parameters}
    const raddle_launch_options *options) {{
  raddle_value values[{slots}];{assignments}
  raddle_kernel *kernel = NULL;
  raddle_status status = {name}_kernel(&kernel);
  if (status != RADDLE_OK)
    return status;
  return raddle_kernel_launch(kernel, device, values, {count}, options);
}}

raddle_status {name}_kernel(raddle_kernel **kernel) {{
  static const unsigned char artifact[] = {{{bytes}
  }};
  static raddle_kernel *shared;
  raddle_kernel *first = __atomic_load_n(&shared, __ATOMIC_ACQUIRE);
  if (first && kernel) {{
    *kernel = first;
    return RADDLE_OK;
  }}
  /* Of the threads that load it at once, all but one give theirs up. */
  raddle_status status = raddle_kernel_load(artifact, sizeof artifact, kernel);
  if (status == RADDLE_OK && !__atomic_compare_exchange_n(&shared, &first, *kernel, false,
                                                          __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)) {{
    raddle_kernel_destroy(*kernel);
    *kernel = first;
  }}
  return status;
}}
)";

constexpr const char *assignRequired = R"(
  values[{0}].kind = RADDLE_VALUE_{1};
  values[{0}].{2} = argument{0};)";

constexpr const char *assignOptional = R"(
  if (argument{0}) {{
    values[{0}].kind = RADDLE_VALUE_{1};
    values[{0}].{2} = *argument{0};
  }})";

/// Spells out each byte that could end a comment, open one, or join its line to the next.
std::string inComment(llvm::StringRef text) {
  std::string safe;
  char previous = ' ';
  for (char c : text) {
    bool pairs = llvm::is_contained({"*/", "/*", "??"}, std::string{previous, c});
    if (pairs || c == '\\' || !llvm::isPrint(c))
      safe += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    else
      safe += c;
    previous = c;
  }
  return safe;
}

/// How C passes an argument, and where it goes in a raddle_value.
struct Passing {
  const char *type;
  const char *kind;
  const char *member;
};

Passing passingOf(const Argument &argument) {
  if (argument.isTensor)
    return {argument.presence == Presence::Optional ? "const raddle_tensor *" : "raddle_tensor",
            "TENSOR", "tensor"};
  if (isFloat(argument.type))
    return {"float", "REAL", "real"};
  const char *type = argument.type == ElementType::Bool  ? "bool"
                     : argument.type == ElementType::I64 ? "int64_t"
                     : argument.type == ElementType::U32 ? "uint32_t"
                                                         : "int32_t";
  return {type, "INTEGER", "integer"};
}

std::string listBytes(llvm::ArrayRef<uint8_t> bytes) {
  constexpr size_t perLine = 24;
  std::string text;
  for (size_t i = 0; i < bytes.size(); i += perLine)
    text += fmt::format("\n    {},", fmt::join(bytes.drop_front(i).take_front(perLine), ","));
  return text;
}

} // namespace

void checkFunctionName(llvm::StringRef name) {
  auto refuse = [&](const char *why) {
    throw UsageError(fmt::format("'{}' can't name the C function, since it {}; choose another with "
                                 "--name",
                                 inComment(name), why));
  };
  if (name.empty() || !llvm::isAlpha(name.front()) ||
      !llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    refuse("isn't a letter followed by letters, digits and underscores");
  if (llvm::is_contained(llvm::split(reservedWords, ' '), name) || name.ends_with("_t") ||
      name.split('_').first.equals_insensitive("raddle"))
    refuse("is reserved by C, C++ or Raddle");
  // A kernel called `select` would silently take the place of the C library's function.
  if (dlsym(RTLD_DEFAULT, name.str().c_str()))
    refuse("belongs to a system library");
}

bool looksLikeGeneratedC(std::string_view contents) {
  llvm::StringRef line = llvm::StringRef(contents).split('\n').first.rtrim();
  return line.starts_with("/* Made from ") && line.contains(" by Raddle ") &&
         line.ends_with("Don't edit it. */");
}

CSource embedInC(llvm::StringRef artifact, llvm::StringRef function, llvm::StringRef sourcePath) {
  runtime::Artifact contents = runtime::readArtifact(artifact);
  const std::vector<Argument> &arguments = contents.signature.arguments;
  // The author's names stay in comments, where they can't clash with a keyword or a macro.
  std::string declared, defined, assignments;
  for (auto [i, argument] : llvm::enumerate(arguments)) {
    auto [type, kind, member] = passingOf(argument);
    if (argument.presence != Presence::Required)
      assignments += fmt::format("\n  values[{}].kind = RADDLE_VALUE_NONE;", i);
    if (argument.presence == Presence::Absent)
      continue;
    declared += fmt::format("\n    {} /* {} */,", type, inComment(describe(argument)));
    defined += fmt::format("\n    {} argument{},", type, i);
    assignments += fmt::format(
        fmt::runtime(argument.presence == Presence::Optional ? assignOptional : assignRequired), i,
        kind, member);
  }

  using fmt::arg;
  std::string_view name = function;
  auto declarations = [&](const char *guard) {
    return fmt::format(declarationsText, arg("name", name), arg("guard", guard),
                       arg("source", inComment(llvm::sys::path::filename(sourcePath))),
                       arg("origin", inComment(contents.origin)), arg("parameters", declared));
  };
  std::string definitions =
      fmt::format(definitionsText, arg("name", name), arg("parameters", defined),
                  arg("assignments", assignments), arg("count", arguments.size()),
                  arg("slots", std::max<size_t>(arguments.size(), 1)),
                  arg("bytes", listBytes(llvm::arrayRefFromStringRef(artifact))));
  return {declarations("#pragma once\n"), declarations("") + definitions};
}

} // namespace raddle::cli
