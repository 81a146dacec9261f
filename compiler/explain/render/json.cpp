// An explanation for programs. Its keys are public.
#include "compiler/explain/explanation.h"

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

#include <algorithm>

namespace raddle::explain {
namespace {

using llvm::json::Array;
using llvm::json::Object;
using llvm::json::Value;

/// A path need not be UTF-8.
std::string text(std::string_view bytes) { return llvm::json::fixUTF8(bytes); }

Object at(const Place &place, Object object) {
  object["file"] = place.line > 0 ? Value(text(place.file)) : nullptr;
  object["line"] = place.line > 0 ? Value(place.line) : nullptr;
  return object;
}

Object byUnit(const PerUnit &values) {
  Object object;
  for (Unit unit : units)
    object[text(nameOf(unit))] = values[unit];
  return object;
}

Object describe(const Role &role) {
  return Object{{"name", role.name},
                {"teams", role.replicas},
                {"warpgroups", role.warpgroups},
                {"registers", role.registers},
                {"tile_registers", role.tileRegisters}};
}

Object describe(const ActorTime &actor) {
  Object shares;
  for (auto [activity, share] : actor.shares)
    shares[text(keyOf(activity))] = share;
  return Object{{"name", text(actor.name)}, {"warps", actor.warps}, {"shares", std::move(shares)}};
}

Object describe(const Region &region) {
  return Object{{"name", text(region.name)},
                {"offset", region.offset},
                {"size", region.size},
                {"stages", region.stages},
                {"contents", text(region.contents)}};
}

Object describe(const Loop &loop) {
  return at(loop.place, Object{{"iterations", loop.iterations},
                               {"cycles", byUnit(loop.cycles)},
                               {"period", loop.period}});
}

Object describe(const Transfer &transfer) {
  return at(transfer.place, Object{{"tensor", text(transfer.tensor)},
                                   {"direction", transfer.isLoad ? "load" : "store"},
                                   {"by", transfer.isTma ? "tma" : "threads"},
                                   {"l2_bytes", transfer.bytes},
                                   {"hbm_bytes", transfer.memoryBytes}});
}

Object describe(const Conversion &conversion) {
  return at(conversion.place, Object{{"text", conversion.means}, {"share", conversion.share}});
}

Object describe(const BankConflict &conflict) {
  return at(
      conflict.place,
      Object{{"text", text(conflict.access)}, {"ways", conflict.ways}, {"share", conflict.share}});
}

Object describe(const Decision &decision) {
  Object fields;
  for (const auto &[name, field] : decision.fields)
    fields[name] = field.index() == 0 ? Value(std::get<0>(field)) : Value(text(std::get<1>(field)));
  return at(decision.place, Object{{"id", decision.id},
                                   {"topic", decision.topic},
                                   {"text", text(decision.text)},
                                   {"fields", std::move(fields)}});
}

Object describe(const Advice &advice) {
  return at(advice.place,
            Object{{"text", text(advice.text)},
                   {"flags", advice.flags.empty() ? nullptr : Value(text(advice.flags))},
                   {"speedup", advice.speedup}});
}

template <typename Item>
Array listOf(const std::vector<Item> &items) {
  Array array;
  for (const Item &item : items)
    array.push_back(describe(item));
  return array;
}

Object withPace(const Pace &pace, Object object) {
  object["limiter"] = text(pace.limiterName());
  object["predicted_seconds"] = pace.seconds;
  object["busy"] = byUnit(pace.busy);
  return object;
}

Object occupancyOf(const Launch &launch, int64_t multiprocessors) {
  return Object{{"threads", launch.footprint.threads},
                {"registers", launch.footprint.registers},
                {"shared_bytes", launch.footprint.sharedBytes},
                {"blocks", launch.ctas},
                {"cluster", launch.clusterSize},
                {"persistent", launch.isPersistent},
                {"blocks_per_sm", launch.occupancy.ctas},
                {"capped_by", text(launch.occupancy.cap)},
                {"launched_warps", launch.ctas * launch.warpsPerCta()},
                {"resident_warps", launch.residentWarps(multiprocessors)},
                {"working_warps", launch.workingWarps()},
                {"waves", launch.waves()},
                {"idle_tail", launch.idleShare}};
}

Object describe(const Launch &launch, int64_t multiprocessors) {
  return withPace(launch,
                  at(launch.place, Object{{"rounds", launch.rounds},
                                          {"clock_hz", launch.clock},
                                          {"tensor_flops", launch.flops},
                                          {"hbm_bytes", launch.memoryBytes},
                                          {"spilled_bytes", launch.spilledBytes},
                                          {"occupancy", occupancyOf(launch, multiprocessors)},
                                          {"roles", listOf(launch.roles)},
                                          {"warps", listOf(launch.actors)},
                                          {"shared_memory", listOf(launch.sharedMemory)},
                                          {"tensor_memory", listOf(launch.tmem)},
                                          {"loops", listOf(launch.loops)},
                                          {"traffic", listOf(launch.transfers)},
                                          {"conversions", listOf(launch.conversions)},
                                          {"bank_conflicts", listOf(launch.bankConflicts)}}));
}

} // namespace

std::string toJson(const Explanation &explanation) {
  Object dimensions, parameters, schedule;
  Array assumptions, launches;
  for (const auto &[name, size] : explanation.dimensions)
    dimensions[text(name)] = size;
  for (const auto &[name, value] : explanation.parameters)
    parameters[text(name)] = text(value);
  for (const auto &[knob, value] : explanation.pins)
    schedule[text(knob)] = text(value);
  for (const std::string &assumption : explanation.assumptions)
    assumptions.push_back(text(assumption));
  for (const Launch &launch : explanation.launches)
    launches.push_back(describe(launch, explanation.multiprocessors));
  Value all = withPace(explanation.pace(), Object{{"kernel", text(explanation.kernel)},
                                                  {"target", text(explanation.card.target)},
                                                  {"card", text(explanation.card.name)},
                                                  {"sms", explanation.multiprocessors},
                                                  {"dimensions", std::move(dimensions)},
                                                  {"parameters", std::move(parameters)},
                                                  {"schedule", std::move(schedule)},
                                                  {"assumptions", std::move(assumptions)},
                                                  {"advice", listOf(explanation.advice)},
                                                  {"launches", std::move(launches)},
                                                  {"decisions", listOf(explanation.decisions)}});
  return llvm::formatv("{0:2}\n", all);
}

} // namespace raddle::explain
