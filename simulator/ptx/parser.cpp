#include "simulator/ptx/module.h"
#include "simulator/ptx/token_stream.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

namespace raddle::simulator::ptx {
namespace {

constexpr uint64_t maxVariableBytes = 1 << 24;
constexpr uint64_t maxModuleBytes = 1 << 26; ///< Of all variables, so that no offset wraps.
constexpr size_t maxOperandDepth = 2;
constexpr size_t maxScopeDepth = 64;

uint32_t alignUp(uint32_t value, uint32_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

/// What follows a state space: `.align 16 .b8 name[128]`.
struct Declaration {
  std::string_view name;
  uint32_t elementBytes = 0;
  uint32_t bytes = 0;
  uint32_t alignment = 1;

  /// Gives the variable its place after `used` bytes.
  uint32_t allocate(uint32_t &used) const {
    used = alignUp(used, alignment) + bytes;
    return used - bytes;
  }
};

/// The names declared between one pair of braces.
struct Scope {
  std::unordered_map<std::string_view, Register> declared;
  /// `%r<8>`: the prefix, with the count as the register's value.
  std::unordered_map<std::string_view, Register> families;
  /// Only registers in use get an id.
  std::unordered_map<std::string_view, RegisterId> used;
  std::unordered_map<std::string_view, int32_t> labels;
  std::unordered_map<std::string_view, std::vector<std::string_view>> targetLists;
  size_t firstStatement = 0;

  const Register *find(std::string_view name) const {
    if (auto found = declared.find(name); found != declared.end())
      return &found->second;
    size_t digits = name.find_last_not_of("0123456789") + 1;
    auto family = families.find(name.substr(0, digits));
    uint64_t index = 0;
    bool numbered =
        std::from_chars(name.data() + digits, name.data() + name.size(), index).ec == std::errc();
    return family != families.end() && numbered && index < family->second.value ? &family->second
                                                                                : nullptr;
  }
};

class Parser {
public:
  explicit Parser(std::string_view text) : tokens(text), scopes(1) {}

  Module run() {
    while (!tokens.at(Token::Kind::End))
      parseTopLevel();
    for (Entry &each : module.entries)
      for (auto list : {&Names::roles, &Names::barriers, &Names::buffers})
        std::ranges::copy(moduleNames.*list, std::back_inserter(each.names.*list));
    return std::move(module);
  }

private:
  void parseTopLevel() {
    if (tokens.at(Token::Kind::Annotation))
      return parseAnnotation(moduleNames);
    int32_t line = tokens.peek().line;
    std::string_view directive = tokens.word();
    if (directive == ".version" || directive == ".address_size")
      tokens.skipLine(line);
    else if (directive == ".target")
      parseTarget(line);
    else if (directive == ".file")
      parseFile(line);
    else if (directive == ".section")
      tokens.skipPast("}");
    else if (directive == ".pragma")
      tokens.skipPast(";");
    else if (directive == ".entry")
      parseEntry();
    else if (directive == ".func")
      skipPrototype();
    else if (directive == ".shared")
      parseShared(moduleSharedEnd);
    else if (directive == ".global" || directive == ".const")
      parseGlobal();
    else if (directive != ".visible" && directive != ".extern" && directive != ".weak")
      reject(line, "unknown directive '" + std::string(directive) + "'");
  }

  void parseTarget(int32_t line) {
    module.target = tokens.word();
    if (module.target == "sm_100a" || module.target == "sm_103a")
      module.architecture = Architecture::Blackwell;
    else if (module.target != "sm_90a")
      reject(line, "its target is " + module.target + ", not sm_90a, sm_100a or sm_103a");
    tokens.skipLine(line);
  }

  void parseAnnotation(Names &names) {
    std::string_view text = tokens.next().text;
    auto take = [&] {
      text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
      std::string_view field = text.substr(0, text.find_first_of(" \t\r"));
      text.remove_prefix(field.size());
      return field;
    };
    std::string_view kind = take();
    NamedRange range{std::string(take())};
    for (uint32_t *number : {&range.first, &range.count}) {
      std::string_view field = take();
      if (std::from_chars(field.data(), field.data() + field.size(), *number).ec != std::errc())
        return; // Some other comment.
    }
    if (kind == "role")
      names.roles.push_back(range);
    else if (kind == "barrier")
      names.barriers.push_back(range);
    else if (kind == "buffer")
      names.buffers.push_back(range);
  }

  void parseFile(int32_t line) {
    std::string &path = module.files[tokens.number()];
    std::string_view text = tokens.next().text;
    // LLVM writes the bytes outside ASCII as octal escapes.
    for (size_t i = 0; i < text.size(); ++i) {
      unsigned char byte = text[i];
      if (byte == '\\' && i + 1 < text.size()) {
        byte = text[++i];
        if (i + 3 <= text.size() &&
            std::from_chars(&text[i], &text[i] + 3, byte, 8).ec == std::errc())
          i += 2;
      }
      path += static_cast<char>(byte);
    }
    tokens.skipLine(line);
  }

  void skipPrototype() {
    while (!tokens.accept(";")) {
      if (tokens.at("{"))
        tokens.fail("functions other than entry points must be inlined");
      tokens.next();
    }
  }

  /// The width of a type such as `.b32`, or 0 for any other word.
  static int32_t typeBits(std::string_view type) {
    if (type == ".pred")
      return 1;
    if (type == ".f16x2" || type == ".bf16x2")
      return 32;
    for (int32_t bits : {8, 16, 32, 64})
      for (const char *kind : {".b", ".u", ".s", ".f", ".bf"})
        if (type == kind + std::to_string(bits))
          return bits;
    return 0;
  }

  Declaration parseDeclaration() {
    Declaration variable;
    bool pointer = false; // Then `.align` is that of the pointee.
    while ((variable.name = tokens.word()).starts_with('.')) {
      pointer |= variable.name == ".ptr";
      if (variable.name == ".align") {
        uint64_t alignment = tokens.number();
        variable.alignment = pointer ? 1 : std::min(alignment, maxVariableBytes);
      } else if (int32_t bits = typeBits(variable.name)) {
        variable.elementBytes = bits / 8;
      }
    }
    uint64_t count = 1;
    if (tokens.accept("[")) {
      count = tokens.at("]") ? 0 : tokens.number();
      tokens.expect("]");
    }
    if (variable.elementBytes == 0 || count > maxVariableBytes / variable.elementBytes)
      tokens.fail("'" + std::string(variable.name) + "' needs a known type and at most 16 MiB");
    variable.bytes = count * variable.elementBytes;
    variable.alignment = std::max(variable.alignment, variable.elementBytes);
    declaredBytes += variable.bytes + variable.alignment;
    if (declaredBytes > maxModuleBytes)
      tokens.fail("the variables take more than 64 MiB in all");
    return variable;
  }

  void declare(const Declaration &variable, Register::Kind kind, uint64_t address) {
    scopes.back().declared[variable.name] = {.kind = kind, .value = address};
  }

  void parseShared(uint32_t &end) {
    Declaration variable = parseDeclaration();
    tokens.expect(";");
    if (variable.bytes == 0)
      dynamicAlignment = std::max(dynamicAlignment, variable.alignment);
    // Dynamic shared memory gets its address when the entry's static variables are all known.
    declare(variable, Register::Kind::SharedSymbol, variable.bytes ? variable.allocate(end) : 0);
  }

  void parseGlobal() {
    Declaration variable = parseDeclaration();
    std::vector<std::byte> bytes;
    if (tokens.accept("=")) {
      bool list = tokens.accept("{");
      do {
        uint64_t value = tokens.number();
        bytes.resize(bytes.size() + variable.elementBytes);
        std::memcpy(&bytes[bytes.size() - variable.elementBytes], &value, variable.elementBytes);
      } while (tokens.accept(","));
      if (list)
        tokens.expect("}");
    }
    tokens.expect(";");
    bytes.resize(std::max<size_t>(bytes.size(), variable.bytes));
    module.globals.push_back({std::string(variable.name), std::move(bytes)});
    declare(variable, Register::Kind::Constant,
            reinterpret_cast<uintptr_t>(module.globals.back().bytes.data()));
  }

  void parseEntry() {
    entry = {.name = std::string(tokens.word()), .dynamicSharedBase = moduleSharedEnd};
    constants.clear();
    scopes.front().used.clear();
    source = inlinedAt = {};
    scopes.emplace_back();
    if (tokens.accept("("))
      while (!tokens.accept(")"))
        parseParameter();
    while (!tokens.accept("{"))
      parseEntryDirective();
    while (scopes.size() > 1)
      parseBodyItem();

    entry.dynamicSharedBase = alignUp(entry.dynamicSharedBase, dynamicAlignment);
    for (Register &each : entry.registers)
      if (each.kind == Register::Kind::SharedSymbol && each.value == 0)
        each.value = entry.dynamicSharedBase;
    module.entries.push_back(std::move(entry));
  }

  void parseParameter() {
    tokens.expect(".param");
    Declaration variable = parseDeclaration();
    entry.parameters.push_back({variable.allocate(entry.parameterBytes), variable.bytes});
    declare(variable, Register::Kind::Constant, entry.parameters.back().offset);
    tokens.accept(",");
  }

  void parseEntryDirective() {
    static const std::map<std::string_view, int32_t Entry::*> counts = {
        {".reqntid", &Entry::requiredThreads},
        {".maxntid", &Entry::maxThreads},
        {".maxnreg", &Entry::maxRegisters},
        {".minnctapersm", &Entry::minCtasPerSm},
        {".reqnctapercluster", &Entry::clusterSize}};
    if (tokens.at(Token::Kind::Annotation))
      return parseAnnotation(entry.names);
    if (tokens.accept(".explicitcluster"))
      return;
    if (tokens.accept(".pragma"))
      return tokens.skipPast(";");
    auto count = counts.find(tokens.peek().text);
    if (count == counts.end())
      tokens.failExpecting("a known directive or '{'");
    tokens.next();
    entry.*count->second = tokens.number();
    while (tokens.accept(","))
      if (tokens.number() != 1)
        tokens.fail("blocks and clusters must be one-dimensional");
  }

  void parseBodyItem() {
    int32_t line = tokens.peek().line;
    if (tokens.at(Token::Kind::Annotation)) {
      parseAnnotation(entry.names);
    } else if (tokens.accept("{")) {
      if (scopes.size() > maxScopeDepth)
        tokens.fail("braces are nested too deeply");
      scopes.push_back({.firstStatement = entry.statements.size()});
    } else if (tokens.accept("}")) {
      closeScope();
    } else if (tokens.accept(".reg")) {
      parseRegisters();
    } else if (tokens.accept(".loc")) {
      parseLocation(line);
    } else if (tokens.accept(".file")) {
      parseFile(line);
    } else if (tokens.accept(".pragma")) {
      tokens.skipPast(";");
    } else if (tokens.accept(".shared")) {
      parseShared(entry.dynamicSharedBase);
    } else if (tokens.accept(".local") || tokens.accept(".param")) {
      Declaration variable = parseDeclaration();
      declare(variable, Register::Kind::LocalSymbol, variable.allocate(entry.localBytes));
      tokens.expect(";");
    } else if (!tokens.accept(";")) {
      parseStatement(line);
    }
  }

  void parseRegisters() {
    int32_t bits = typeBits(tokens.peek().text);
    if (bits == 0)
      tokens.failExpecting("a scalar type of at most 64 bits");
    tokens.next();
    do {
      std::string_view name = tokens.word();
      if (tokens.accept("<")) {
        scopes.back().families[name] = {.bits = bits, .value = tokens.number()};
        tokens.expect(">");
      } else {
        scopes.back().declared[name] = {.bits = bits};
      }
    } while (tokens.accept(","));
    tokens.expect(";");
  }

  SourceLine parseSourceLine() {
    auto number = [&] { return static_cast<int32_t>(tokens.number()); };
    return {number(), number(), number()};
  }

  void parseLocation(int32_t line) {
    SourceLine position = parseSourceLine();
    SourceLine caller;
    while (tokens.peek().line == line && !tokens.at(Token::Kind::Annotation))
      if (tokens.next().text == "inlined_at")
        caller = parseSourceLine();
    // Line 0 marks code merged from several lines; the last real one is the best guess.
    if (position.line != 0) {
      source = position;
      inlinedAt = caller;
    }
  }

  void parseStatement(int32_t line) {
    Statement statement{.ptxLine = line, .source = source, .inlinedAt = inlinedAt};
    if (tokens.accept("@")) {
      statement.guard = parseScalar();
      if (statement.guard.id == noRegister)
        reject(line, "'" + statement.guard.name + "' isn't a declared predicate");
    }
    std::string_view word = tokens.word();
    if (tokens.accept(":"))
      return parseLabel(word);
    statement.opcode = word;
    if (!tokens.at(";"))
      statement.operands = parseOperands(0);
    tokens.expect(";");
    entry.statements.push_back(std::move(statement));
  }

  void parseLabel(std::string_view name) {
    if (!tokens.accept(".branchtargets")) {
      scopes.back().labels[name] = entry.statements.size();
      return;
    }
    do
      scopes.back().targetLists[name].push_back(tokens.word());
    while (tokens.accept(","));
    tokens.expect(";");
  }

  /// Labels may be used before they are defined, so they are resolved as their scope closes.
  void closeScope() {
    Scope &scope = scopes.back();
    for (size_t i = scope.firstStatement; i < entry.statements.size(); ++i)
      for (Operand &operand : entry.statements[i].operands) {
        if (operand.kind != Operand::Kind::Name || !operand.targets.empty())
          continue;
        if (auto label = scope.labels.find(operand.name); label != scope.labels.end())
          operand.targets = {label->second};
        else if (auto list = scope.targetLists.find(operand.name); list != scope.targetLists.end())
          for (std::string_view name : list->second) {
            if (!scope.labels.contains(name))
              reject(entry.statements[i].ptxLine, "no label is named '" + std::string(name) + "'");
            operand.targets.push_back(scope.labels[name]);
          }
      }
    scopes.pop_back();
  }

  std::vector<Operand> parseOperands(size_t depth) {
    if (depth > maxOperandDepth)
      tokens.fail("operands are nested too deeply");
    std::vector<Operand> operands;
    do
      operands.push_back(parseOperand(depth));
    while (tokens.accept(","));
    return operands;
  }

  Operand parseOperand(size_t depth) {
    for (auto [open, close] : {std::pair("{", "}"), std::pair("(", ")")})
      if (tokens.accept(open)) {
        Operand list{.kind = Operand::Kind::List};
        if (!tokens.at(close))
          list.elements = parseOperands(depth + 1);
        tokens.expect(close);
        return list;
      }
    if (tokens.accept("["))
      return parseAddress(depth);
    Operand first = parseScalar();
    if (!tokens.accept("|"))
      return first;
    return {.kind = Operand::Kind::List, .elements = {first, parseScalar()}};
  }

  Operand parseAddress(size_t depth) {
    Operand address = parseScalar();
    if (address.id == noRegister)
      tokens.fail("'" + address.name + "' isn't declared");
    address.kind = Operand::Kind::Address;
    while (tokens.accept("+") || tokens.at("-"))
      address.offset += tokens.number();
    if (tokens.accept(",")) {
      tokens.expect("{");
      address.elements = parseOperands(depth + 1);
      tokens.expect("}");
    }
    tokens.expect("]");
    return address;
  }

  Operand parseScalar() {
    Operand operand{.negated = tokens.accept("!")};
    if (!tokens.at(Token::Kind::Word)) {
      operand.id = constant(tokens.number());
    } else if (std::string_view name = tokens.word(); name != "_") {
      operand.id = lookUp(name);
      if (operand.id == noRegister) {
        operand.kind = Operand::Kind::Name;
        operand.name = name;
      }
    }
    return operand;
  }

  RegisterId add(Register added) {
    entry.registers.push_back(std::move(added));
    return entry.registers.size() - 1;
  }

  RegisterId constant(uint64_t value) {
    auto [slot, fresh] = constants.try_emplace(value);
    if (fresh)
      slot->second = add({Register::Kind::Constant, std::to_string(value), 64, value});
    return slot->second;
  }

  RegisterId lookUp(std::string_view name) {
    for (auto scope = scopes.rbegin(); scope != scopes.rend(); ++scope) {
      if (auto found = scope->used.find(name); found != scope->used.end())
        return found->second;
      if (const Register *found = scope->find(name))
        return scope->used[name] = add({found->kind, std::string(name), found->bits, found->value});
    }
    if (!name.starts_with('%'))
      return noRegister;
    return scopes.front().used[name] = add({Register::Kind::Special, std::string(name)});
  }

  TokenStream tokens;
  Module module;
  Names moduleNames;
  uint32_t moduleSharedEnd = sharedBase;
  uint32_t dynamicAlignment = 1;
  uint64_t declaredBytes = 0;
  std::vector<Scope> scopes; ///< The module's is the first.

  Entry entry;
  std::unordered_map<uint64_t, RegisterId> constants;
  SourceLine source;
  SourceLine inlinedAt;
};

} // namespace

Module parse(std::string_view text) { return Parser(text).run(); }

} // namespace raddle::simulator::ptx
