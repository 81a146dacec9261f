#include "simulator/machine/report.h"

#include "runtime/error.h"
#include "simulator/machine/tmem.h"

#include <fmt/core.h>

namespace raddle::simulator {
namespace {

/// In the order of Fault.
constexpr std::array faultNames{"deadlock",
                                "race",
                                "missing fence",
                                "register in flight",
                                "uninitialized value",
                                "out of bounds",
                                "misaligned",
                                "register budget",
                                "barrier misuse",
                                "early exit",
                                "invalid operation",
                                "trap"};
static_assert(faultNames.size() == static_cast<size_t>(Fault::Trap) + 1);

const ptx::NamedRange *find(const std::vector<ptx::NamedRange> &ranges, uint32_t position,
                            uint32_t unit = 1) {
  for (const ptx::NamedRange &range : ranges)
    if (position >= range.first && (position - range.first) / unit < range.count)
      return &range;
  return nullptr;
}

} // namespace

void fail(Fault fault, const std::string &details) {
  throw runtime::Error(RADDLE_KERNEL_FAULT,
                       fmt::format("{}: {}", faultNames[static_cast<size_t>(fault)], details));
}

void Reporter::fail(Fault fault, const std::string &what, const Site &site) const {
  simulator::fail(fault, fmt::format("{}\n  in {}", what, describe(site)));
}

std::string Reporter::describe(const ptx::SourceLine &source) const {
  const auto &files = grid.kernel.module.files;
  auto file = files.find(source.file);
  return fmt::format("{}:{}:{}", file == files.end() ? "?" : file->second, source.line,
                     source.column);
}

std::string Reporter::describe(const ptx::Statement &statement) const {
  std::string inPtx = fmt::format("PTX line {}: {}", statement.ptxLine, statement.opcode);
  if (statement.source.line == 0)
    return inPtx;
  std::string caller =
      statement.inlinedAt.line ? ", called from " + describe(statement.inlinedAt) : "";
  return fmt::format("{}{} ({})", describe(statement.source), caller, inPtx);
}

std::string_view Reporter::roleOf(int32_t warp) const {
  const ptx::NamedRange *role = find(grid.kernel.entry.names.roles, warp % grid.warpsPerCta());
  return role ? role->name : std::string_view();
}

std::string Reporter::describe(const Site &site, int32_t count) const {
  int32_t warp = site.warp % grid.warpsPerCta();
  std::string who = fmt::format("block {}, ", firstCta + site.warp / grid.warpsPerCta()) +
                    (count == 1 ? fmt::format("warp {}", warp)
                                : fmt::format("warps {}-{}", warp, warp + count - 1));
  if (std::string_view role = roleOf(site.warp); !role.empty())
    who = fmt::format("{} ({})", role, who);
  return fmt::format("{} at {}", who, describe(*site.statement));
}

std::string Reporter::describeShared(uint32_t address) const {
  const ptx::Entry &entry = grid.kernel.entry;
  uint32_t offset = address - entry.dynamicSharedBase;
  if (const ptx::NamedRange *buffer = find(entry.names.buffers, offset))
    return fmt::format("byte {} of buffer '{}' (shared address {})", offset - buffer->first,
                       buffer->name, address);
  if (find(entry.names.barriers, offset, sizeof(uint64_t)))
    return describeMBarrier(address);
  return fmt::format("shared address {}", address);
}

std::string Reporter::describeMBarrier(uint32_t address) const {
  const ptx::Entry &entry = grid.kernel.entry;
  uint32_t offset = address - entry.dynamicSharedBase;
  if (const ptx::NamedRange *ring = find(entry.names.barriers, offset, sizeof(uint64_t)))
    return fmt::format("barrier '{}'[{}]", ring->name, (offset - ring->first) / sizeof(uint64_t));
  return fmt::format("the mbarrier at shared address {}", address);
}

std::string Reporter::describeTmem(TmemAddress address) const {
  return fmt::format("lane {}, column {} of tensor memory", address.lane, address.column);
}

std::string Reporter::describe(const Origin &origin) const {
  if (origin.kind == Origin::Kind::Register)
    return fmt::format("register {}, which nothing wrote",
                       grid.kernel.entry.registers[origin.place].name);
  return fmt::format("{}, which nothing wrote before {} read it",
                     origin.kind == Origin::Kind::Shared ? describeShared(origin.place)
                     : origin.kind == Origin::Kind::Tmem
                         ? describeTmem(TmemAddress::ofByte(origin.place))
                         : "local memory",
                     describe(*origin.reader));
}

} // namespace raddle::simulator
