#include "compiler/explain/collect/survey_parts.h"
#include "compiler/model/resources.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace raddle::explain {
using namespace sched;
namespace {

std::string describe(BufferType buffer) {
  SharedLayout layout = buffer.getLayout();
  return llvm::formatv("{0}x{1} of {2} bits, swizzle {3}", layout.shape[0], layout.shape[1],
                       8 * layout.elementBytes, layout.swizzleBytes);
}

std::string contentsOf(ChannelOp channel) {
  auto buffers =
      llvm::map_to_vector(llvm::seq<unsigned>(channel.getBuffers().size()),
                          [&](unsigned index) { return describe(channel.getBufferType(index)); });
  return llvm::join(buffers, "; ");
}

Region regionOf(AllocOp alloc) {
  Region region{"exchange", static_cast<int64_t>(*alloc.getOffset()),
                static_cast<int64_t>(alloc.getBytes())};
  std::string line = std::to_string(placeOf(alloc.getLoc()).line);
  region.contents = "a tile that changes threads at line " + line;
  if (auto buffer = dyn_cast<BufferType>(alloc.getType())) {
    region.name = "operand";
    region.contents = describe(buffer) + ", for line " + line;
  }
  for (Operation *user : alloc->getUsers()) {
    if (isa<GlobalAccess>(user)) {
      region.name = "staging";
      region.contents = "to " + raddle::describe(user, Activity::GlobalMemory);
    }
  }
  return region;
}

void sortByOffset(std::vector<Region> &regions) {
  std::ranges::sort(regions, {}, [](const Region &region) {
    return std::tie(region.offset, region.name, region.contents);
  });
}

} // namespace

std::vector<Role> rolesOf(tile::KernelOp kernel, int64_t launchRegisters) {
  std::vector<Role> roles;
  for (RoleOp role : kernel.getOps<RoleOp>())
    roles.push_back({role.getName().str(), static_cast<int64_t>(role.getReplicas()),
                     static_cast<int64_t>(role.getWarpgroups()),
                     static_cast<int64_t>(role.getRegisters().value_or(launchRegisters)),
                     peakRegisters(*role.getBody(), role.getReplicaThreads())});
  return roles;
}

std::vector<Region> sharedMemoryOf(tile::KernelOp kernel, int64_t totalBytes) {
  std::vector<Region> regions;
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    if (auto stages = static_cast<int64_t>(channel.getStages()); channel.getSlotBytes() > 0)
      regions.push_back({channel.getName().str(), static_cast<int64_t>(*channel.getOffset()),
                         stages * channel.getSlotBytes(), stages, contentsOf(channel)});
  kernel.walk([&](AllocOp alloc) {
    Region region = regionOf(alloc);
    for (uint64_t replica = 0; replica < alloc->getParentOfType<RoleOp>().getReplicas();
         ++replica) {
      // Scheduling copies an allocation with the code around it.
      if (llvm::none_of(regions, [&](const Region &other) {
            return other.offset == region.offset && other.contents == region.contents;
          }))
        regions.push_back(region);
      region.offset += static_cast<int64_t>(*alloc.getReplicaStride());
    }
  });
  sortByOffset(regions);
  int64_t end = 0;
  for (const Region &region : regions)
    end = std::max(end, region.offset + region.size);
  if (end < totalBytes)
    regions.push_back({"barriers", end, totalBytes - end});
  return regions;
}

std::vector<Region> tmemOf(tile::KernelOp kernel) {
  std::vector<Region> regions;
  for (ChannelOp channel : kernel.getOps<ChannelOp>())
    if (auto stages = static_cast<int64_t>(channel.getStages()); channel.getSlotColumns() > 0)
      regions.push_back({channel.getName().str(), static_cast<int64_t>(*channel.getFirstColumn()),
                         stages * channel.getSlotColumns(), stages,
                         llvm::formatv("{0} rows of {1} columns", channel.getBands() * bandRows,
                                       channel.getColumns())});
  sortByOffset(regions);
  return regions;
}

} // namespace raddle::explain
