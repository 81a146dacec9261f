#include "simulator/instructions/decoder.h"

#include "simulator/ptx/lexer.h"

#include <algorithm>

namespace raddle::simulator {
namespace {

const Type *findType(std::string_view name) {
  using enum Type::Kind;
  static const std::map<std::string_view, Type> types = {
      {"pred", {Unsigned, 1}},         {"b8", {Unsigned, 8}},
      {"b16", {Unsigned, 16}},         {"b32", {Unsigned, 32}},
      {"b64", {Unsigned, 64}},         {"u8", {Unsigned, 8}},
      {"u16", {Unsigned, 16}},         {"u32", {Unsigned, 32}},
      {"u64", {Unsigned, 64}},         {"s8", {Signed, 8}},
      {"s16", {Signed, 16}},           {"s32", {Signed, 32}},
      {"s64", {Signed, 64}},           {"e4m3", {Float, 8, e4m3}},
      {"e5m2", {Float, 8, e5m2}},      {"f16", {Float, 16, f16}},
      {"bf16", {Float, 16, bf16}},     {"tf32", {Float, 32, tf32}},
      {"f32", {Float, 32, f32}},       {"f64", {Float, 64, f64}},
      {"e2m1x2", {Float, 4, e2m1, 2}}, {"e2m3x2", {Float, 8, e2m3, 2}},
      {"e3m2x2", {Float, 8, e3m2, 2}}, {"e4m3x2", {Float, 8, e4m3, 2}},
      {"e5m2x2", {Float, 8, e5m2, 2}}, {"ue8m0x2", {Float, 8, ue8m0, 2}},
      {"f16x2", {Float, 16, f16, 2}},  {"bf16x2", {Float, 16, bf16, 2}},
      {"f32x2", {Float, 32, f32, 2}},  {"u16x2", {Unsigned, 16, {}, 2}},
      {"s16x2", {Signed, 16, {}, 2}}};
  auto found = types.find(name);
  return found == types.end() ? nullptr : &found->second;
}

Instruction decodeStatement(const Kernel &kernel, const ptx::Statement &statement) {
  for (auto family :
       {decodeMovement, decodeMemory, decodeAtomic, decodeConversion, decodeComparison,
        decodeControl, decodeBarrier, decodeSharedMatrix, decodeAsyncCopy, decodeTma, decodeWgmma,
        decodeTcgen05, decodeFloating, decodeInteger}) {
    Decoder decoder(kernel, statement);
    decoder.instruction.action = family(decoder);
    if (decoder.instruction.action) {
      decoder.finish();
      return std::move(decoder.instruction);
    }
  }
  Decoder(kernel, statement).refuseUnknown();
}

} // namespace

Kernel decode(const ptx::Module &module, const ptx::Entry &entry) {
  static const ptx::Statement end{.opcode = "exit"};
  Kernel kernel{module, entry};
  for (const ptx::Statement &statement : entry.statements)
    kernel.instructions.push_back(decodeStatement(kernel, statement));
  kernel.instructions.push_back(decodeStatement(kernel, end));
  kernel.polls = std::ranges::any_of(kernel.instructions, &Instruction::polls);
  findReconvergence(kernel.instructions);
  return kernel;
}

Decoder::Decoder(const Kernel &kernel, const ptx::Statement &statement)
    : instruction{&statement}, entry(kernel.entry), module(kernel.module), statement(statement) {
  std::string_view rest = statement.opcode;
  name = rest.substr(0, rest.find('.'));
  for (rest.remove_prefix(name.size()); !rest.empty();
       rest.remove_prefix(modifiers.back().size())) {
    rest.remove_prefix(1);
    modifiers.push_back(rest.substr(0, rest.find('.')));
  }
  if (statement.guard.id != ptx::noRegister)
    source(ptx::Operand{.id = statement.guard.id});
}

bool Decoder::take(std::string_view modifier) {
  auto found = std::ranges::find(modifiers, modifier);
  if (found == modifiers.end())
    return false;
  modifiers.erase(found);
  return true;
}

int32_t Decoder::takeOneOf(std::initializer_list<std::string_view> choices) {
  auto found = std::ranges::find_first_of(modifiers, choices);
  if (found == modifiers.end())
    return -1;
  int32_t position = std::ranges::find(choices, *found) - choices.begin();
  modifiers.erase(found);
  return position;
}

int32_t Decoder::requireOneOf(std::initializer_list<std::string_view> choices) {
  int32_t position = takeOneOf(choices);
  if (position < 0)
    refuseUnknown();
  return position;
}

void Decoder::ignore(std::initializer_list<std::string_view> choices) {
  for (std::string_view choice : choices)
    take(choice);
}

void Decoder::require(std::initializer_list<std::string_view> all) {
  for (std::string_view modifier : all)
    if (!take(modifier))
      refuseUnknown();
}

std::string_view Decoder::takeNext() {
  if (modifiers.empty())
    refuseUnknown();
  std::string_view next = modifiers.front();
  take(next);
  return next;
}

Type Decoder::type() {
  auto found = std::ranges::find_if(modifiers, findType);
  if (found == modifiers.end())
    refuseUnknown();
  Type result = *findType(*found);
  modifiers.erase(found);
  return result;
}

bool Decoder::hasFloatType() const {
  auto found = std::ranges::find_if(modifiers, findType);
  return found != modifiers.end() && findType(*found)->isFloat();
}

std::optional<Rounding> Decoder::rounding(bool toIntegral) {
  int32_t mode = toIntegral ? takeOneOf({"rni", "rzi", "rmi", "rpi"})
                            : takeOneOf({"rn", "rz", "rm", "rp", "rna"});
  return mode < 0 ? std::nullopt : std::optional(static_cast<Rounding>(mode));
}

void Decoder::requireOperands(size_t least, size_t most) const {
  if (operandCount() < least || operandCount() > most)
    refuse("doesn't take " + std::to_string(operandCount()) + " operands");
}

const ptx::Operand &Decoder::operand(size_t index) const {
  requireOperands(index + 1, SIZE_MAX);
  return statement.operands[index];
}

RegisterId Decoder::source(const ptx::Operand &operand) const {
  if (operand.kind == ptx::Operand::Kind::Name)
    refuse("uses '" + operand.name + "', which isn't declared");
  if (operand.kind != ptx::Operand::Kind::Register || operand.id == ptx::noRegister ||
      operand.negated)
    refuse("has something else where it needs a register or a number");
  const ptx::Register &declared = declaration(operand.id);
  if (declared.kind == ptx::Register::Kind::Special && !isSpecialRegister(declared.name))
    refuse("uses the unknown register " + declared.name);
  return operand.id;
}

RegisterId Decoder::predicate(size_t index) const {
  ptx::Operand plain = operand(index);
  plain.negated = false;
  return source(plain);
}

RegisterId Decoder::destination(const ptx::Operand &operand) const {
  if (operand.kind == ptx::Operand::Kind::Register && operand.id == ptx::noRegister)
    return ptx::noRegister;
  if (declaration(source(operand)).kind != ptx::Register::Kind::Variable)
    refuse("can't write to " + declaration(operand.id).name);
  return operand.id;
}

std::span<const ptx::Operand> Decoder::members(size_t index) const {
  const ptx::Operand &list = operand(index);
  return list.kind == ptx::Operand::Kind::List && !list.elements.empty() ? std::span(list.elements)
                                                                         : std::span(&list, 1);
}

std::vector<RegisterId> Decoder::sources(size_t index) const {
  std::vector<RegisterId> ids;
  for (const ptx::Operand &member : members(index))
    ids.push_back(source(member));
  return ids;
}

std::vector<RegisterId> Decoder::destinations(size_t index) const {
  std::vector<RegisterId> ids;
  for (const ptx::Operand &member : members(index))
    ids.push_back(destination(member));
  return ids;
}

RegisterId Decoder::base(size_t index) const {
  if (operand(index).kind != ptx::Operand::Kind::Address)
    refuse("needs an address in brackets as operand " + std::to_string(index + 1));
  return source(ptx::Operand{.id = operand(index).id});
}

int64_t Decoder::constant(size_t index) const {
  const ptx::Register &declared = declaration(source(index));
  if (declared.kind != ptx::Register::Kind::Constant)
    refuse("needs a number where it has " + declared.name);
  return declared.value;
}

void Decoder::collective(RegisterId members) {
  instruction.collective = true;
  instruction.members = members;
}

void Decoder::requireArchitecture(ptx::Architecture architecture) const {
  if (module.architecture != architecture)
    refuse(std::string("needs ") +
           (architecture == ptx::Architecture::Hopper ? "sm_90a" : "sm_100a or sm_103a") +
           ", but the target is " + module.target);
}

void Decoder::requireTarget(const std::string &target) const {
  if (module.target != target)
    refuse("needs " + target + ", but the target is " + module.target);
}

void Decoder::refuse(const std::string &reason) const {
  ptx::reject(statement.ptxLine, "'" + statement.opcode + "' " + reason);
}

void Decoder::refuseUnknown() const {
  ptx::reject(statement.ptxLine, "unknown instruction '" + statement.opcode + "'");
}

void Decoder::finish() const {
  if (!modifiers.empty())
    refuseUnknown();
}

Action mapLanes(Decoder &decoder, size_t sources,
                std::function<void(const Inputs &, Lanes &)> function) {
  decoder.requireOperands(sources + 1);
  RegisterId result = decoder.destination(0);
  std::array<RegisterId, std::tuple_size_v<Inputs>> ids{};
  for (size_t i = 0; i < sources; ++i)
    ids[i] = decoder.source(i + 1);
  return [=, function = std::move(function)](Warp &warp, LaneMask lanes) {
    std::array<const Value *, std::tuple_size_v<Inputs>> values{};
    Origin origin;
    for (size_t i = 0; i < sources; ++i) {
      values[i] = &warp.registers.read(ids[i]);
      origin = origin | values[i]->origin;
    }
    warp.registers.compute(result, lanes, origin, [&](World world, Lanes &out) {
      Inputs inputs{};
      for (size_t i = 0; i < sources; ++i)
        inputs[i] = &values[i]->in(world);
      function(inputs, out);
    });
    return Flow::Next;
  };
}

} // namespace raddle::simulator
