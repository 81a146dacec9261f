#include "compiler/jit/code_cache.h"

#include "compiler/jit/cache_folder.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <link.h>

// The encoder finds these by their argument's namespace.
namespace raddle {

static void fields(auto &io, Assembly &x) { io(x.cubin, x.log); }

} // namespace raddle

namespace raddle::frontend {

static void fields(auto &io, Source &x) { io(x.path, x.text); }
static void fields(auto &io, Parameter &x) {
  io(x.name, x.value, x.candidates, x.standIn, x.autoBlocks, x.isTunable, x.isShared);
}

} // namespace raddle::frontend

namespace raddle::jit {

static void fields(auto &io, Outline &x) {
  io(x.signature, x.parameters, x.imports, x.warnings, x.isInvariant, x.groupCounts);
}
static void fields(auto &io, VariantKey &x) { io(x.target, x.tensors); }
static void fields(auto &io, Code &x) {
  io(x.variant, x.registers, x.spilledBytes, x.spilledByProducers, x.assemblerNotes, x.remarks,
     x.byElement, x.lostOverlap);
}

/// The linker's name for the start of the library that holds this code.
extern "C" const Elf64_Ehdr elfHeader asm("__ehdr_start") __attribute__((visibility("hidden")));

namespace {

using runtime::Encoder;

/// The loaded library's ELF notes. Their build ID is a hash of all its code, LLVM's included.
std::string compilerIdentity() {
  const auto *base = reinterpret_cast<const char *>(&elfHeader);
  const auto *segments = reinterpret_cast<const Elf64_Phdr *>(base + elfHeader.e_phoff);
  std::string notes;
  for (const Elf64_Phdr &segment : llvm::ArrayRef(segments, elfHeader.e_phnum))
    if (segment.p_type == PT_NOTE)
      notes.append(base + segment.p_vaddr, segment.p_memsz);
  return notes;
}

/// Turns `.file 1 "/src/gemm.tile"` into `.file 1 "gemm.tile"`.
std::string withoutSourceFolders(llvm::StringRef ptx) {
  std::string result;
  for (llvm::StringRef line : llvm::split(ptx, '\n')) {
    if (line.starts_with("\t.file\t") && line.contains('/')) {
      result += line.take_front(line.find('"') + 1);
      line = line.rsplit('/').second;
    }
    result.append(line) += '\n';
  }
  return result;
}

} // namespace

CodeCache::CodeCache(const Recipe &recipe)
    : recipe(recipe), store(recipe.ignoreCache ? CacheStore() : CacheStore(cacheFolder("code"))) {
  if (std::string chosen = folderNamedBy("RADDLE_PTXAS_CACHE_DIR"); !chosen.empty())
    sharedAssemblies.emplace(chosen + "/cubins");
  if (store.path().empty())
    return;
  // Paths count, since remarks and line information quote them.
  std::vector<std::string> parts = flagsOf({recipe.configuration.parameters});
  parts.insert(parts.end(), {compilerIdentity(), Encoder::encode(recipe.source), recipe.kernel});
  parts.push_back(Encoder::encode(recipe.added));
  outlineName = digest(parts);
}

std::string CodeCache::codeName(const Outline &outline, const VariantKey &key) const {
  std::vector<std::string> parts = flagsOf(recipe.configuration);
  parts.insert(parts.end(), {describe(recipe.chosen), outlineName, Encoder::encode(outline.imports),
                             Encoder::encode(key), Encoder::encode(recipe.debugBarriers),
                             identifyPtxas(findPtxas().value_or(""))});
  return digest(parts);
}

std::optional<Outline> CodeCache::findOutline() const {
  std::optional<Outline> outline = store.find<Outline>(outlineName);
  auto isCurrent = [&](const frontend::Source &import) {
    return recipe.givesAsText(import) || readIfPresent(import.path) == import.text;
  };
  return outline && llvm::all_of(outline->imports, isCurrent) ? outline : std::nullopt;
}

std::optional<Code> CodeCache::findCode(const Outline &outline, const VariantKey &key) const {
  return store.find<Code>(codeName(outline, key));
}

void CodeCache::keep(const Outline &outline) const {
  std::ignore = store.keep(outlineName, outline);
}

std::string CodeCache::keep(const Outline &outline, const VariantKey &key, const Code &code) const {
  if (std::error_code error = store.keep(codeName(outline, key), code))
    return llvm::formatv("warning: the code can't be cached in '{0}': {1}; set RADDLE_CACHE_DIR to "
                         "a writable folder\n",
                         store.path(), error.message());
  return "";
}

std::string CodeCache::remember(const Outline &outline, const VariantKey &key,
                                const std::string &question,
                                llvm::function_ref<std::string()> work) const {
  std::string name = digest({codeName(outline, key), question});
  if (std::optional<std::string> kept = store.find<std::string>(name))
    return std::move(*kept);
  std::string answer = work();
  std::ignore = store.keep(name, answer);
  return answer;
}

llvm::Expected<Assembly> CodeCache::assemble(AssemblyJob job) const {
  const CacheStore &assemblies = sharedAssemblies ? *sharedAssemblies : store;
  if (sharedAssemblies) // Checkouts in different folders then give ptxas the same text.
    job.ptx = withoutSourceFolders(job.ptx);
  std::string name = digest({identifyPtxas(job.ptxas), llvm::join(job.options, " "), job.ptx});
  if (std::optional<Assembly> kept = assemblies.find<Assembly>(name))
    return std::move(*kept);
  llvm::Expected<Assembly> assembly = runPtxas(job);
  if (assembly)
    std::ignore = assemblies.keep(name, *assembly);
  return assembly;
}

} // namespace raddle::jit
