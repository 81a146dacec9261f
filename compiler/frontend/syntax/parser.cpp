#include "compiler/frontend/syntax/parser.h"

#include "compiler/frontend/syntax/token_reader.h"

#include "llvm/ADT/StringSwitch.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

using ast::Expr;
using ast::Statement;

/// Other words, such as `out` and `schedule`, are special only where they can stand.
constexpr StringRef reservedWords[] = {"else",     "false",  "fn",     "for", "if",
                                       "import",   "in",     "kernel", "let", "None",
                                       "parallel", "return", "true",   "var"};

/// Higher binds tighter; 0 for a token that is no binary operator.
int precedenceOf(const Token &token) {
  return llvm::StringSwitch<int>(token.text)
      .Case("||", 1)
      .Case("&&", 2)
      .Cases({"==", "!="}, 3)
      .Cases({"<", "<=", ">", ">="}, 4)
      .Case("|", 5)
      .Case("^", 6)
      .Case("&", 7)
      .Cases({"<<", ">>"}, 8)
      .Cases({"+", "-"}, 9)
      .Cases({"*", "/", "%"}, 10)
      .Default(0);
}

bool assigns(const Token &token) {
  return llvm::is_contained<ArrayRef<StringRef>>(
      {"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="}, token.text);
}

template <typename... Operands>
std::vector<Expr> listOf(Operands &&...operands) {
  std::vector<Expr> list;
  (list.push_back(std::forward<Operands>(operands)), ...);
  return list;
}

class Parser : TokenReader {
public:
  Parser(StringRef text, StringAttr fileName) : TokenReader(text, fileName) {}

  ast::File parseFile() {
    ast::File file;
    for (skipSeparators(); peek().kind != Token::Kind::End; skipSeparators()) {
      if (accept("import"))
        file.imports.push_back(parseImport());
      else if (accept("fn"))
        file.functions.push_back(parseFunction());
      else if (at("let"))
        file.constants.push_back(parseDeclaration());
      else if (at("kernel") || at("invariant"))
        file.kernels.push_back(parseKernel());
      else
        failExpecting("'kernel', 'fn', 'let' or 'import'");
    }
    return file;
  }

  Expr parseWholeExpression() {
    Expr expr = parseExpr();
    skipLineEnd();
    if (peek().kind != Token::Kind::End)
      failExpecting("the end of the value");
    return expr;
  }

private:
  ast::Name parseName(const Twine &what) {
    if (peek().kind != Token::Kind::Name)
      failExpecting(what);
    if (llvm::is_contained(reservedWords, peek().text))
      fail(peek().location(), "expected {0}, but '{1}' is a reserved word", what.str(),
           peek().text);
    const Token &token = next();
    return {token.text, token.location()};
  }

  /// Elements between brackets, parted by commas, of which one may trail.
  template <typename Parse>
  auto parseList(StringRef open, StringRef close, Parse parse) {
    const Token &opening = expect(open);
    llvm::SaveAndRestore angles(inAngles, open == "<");
    std::vector<std::invoke_result_t<Parse, Parser *>> elements;
    while (!at(close)) {
      checkRoomAfter(elements.size());
      elements.push_back(std::invoke(parse, this));
      if (!acceptAcrossLines(","))
        break;
    }
    expectClosing(close, opening);
    return elements;
  }

  // Declarations.

  ast::Name parseImport() {
    if (peek().kind != Token::Kind::String)
      failExpecting("a path in double quotes");
    const Token &path = next();
    return {path.text.drop_front().drop_back(), path.location()};
  }

  ast::Function parseFunction() {
    ast::Function function{parseName("the function's name"),
                           parseList("(", ")", &Parser::parseParameter)};
    for (const ast::Parameter &late : llvm::drop_begin(function.parameters, function.required()))
      if (!late.value)
        fail(late.name.location, "'{0}' has no default, so it must come before those that do",
             late.name.text);
    function.body = parseBlock();
    if (atGradientClause()) {
      Location location = expect("gradient").location();
      function.gradient = {location, parseList("(", ")", &Parser::parseGradientName), parseBlock()};
    }
    return function;
  }

  /// In a block, the word may also start a statement, as a call without a body after it does.
  bool atGradientClause() const {
    auto pastLineEnd = [&](size_t ahead) { return ahead + (peek(ahead).text == "\n"); };
    size_t ahead = pastLineEnd(0);
    if (peek(ahead).text != "gradient")
      return false;
    if (nesting == 0)
      return true;
    ++ahead;
    for (int depth = 0; depth > 0 || peek(ahead).text == "("; ++ahead) {
      if (peek(ahead).kind == Token::Kind::End)
        return false;
      depth += (peek(ahead).text == "(") - (peek(ahead).text == ")");
    }
    return peek(pastLineEnd(ahead)).text == "{";
  }

  ast::Name parseGradientName() { return parseName("the name of a returned value's gradient"); }

  ast::Kernel parseKernel() {
    bool isInvariant = accept("invariant");
    expect("kernel");
    ast::Kernel kernel{.name = parseName("the kernel's name"), .isInvariant = isInvariant};
    skipLineEnd();
    if (at("<"))
      kernel.parameters = parseList("<", ">", &Parser::parseKernelParameter);
    kernel.arguments = parseList("(", ")", &Parser::parseArgument);
    while (acceptAcrossLines("requires"))
      llvm::append_range(kernel.requirements, parseExprs());
    kernel.body = parseBlock();
    return kernel;
  }

  ast::Parameter parseParameter() {
    ast::Parameter parameter{parseName("a parameter's name")};
    if (accept("="))
      parameter.value = parseExpr();
    return parameter;
  }

  ast::Parameter parseKernelParameter() {
    ast::Parameter parameter = parseParameter();
    if (acceptAcrossLines("in"))
      parameter.candidates = parseList("[", "]", &Parser::parseExpr);
    return parameter;
  }

  ast::Argument parseArgument() {
    std::optional<tile::Access> access = tile::symbolizeAccess(peek().text);
    if (access && peek(1).kind == Token::Kind::Name)
      next();
    else
      access = tile::Access::In;
    ast::Name name = parseName("an argument's name");
    expect(":");
    if (peek().kind != Token::Kind::Name && !at("("))
      failExpecting("a type");
    size_t first = position;
    ast::Argument argument{*access, name, parsePrimary()};
    while (at("."))
      argument.type = parseMember(std::move(argument.type), first);
    if (at("[")) {
      argument.shape = parseList("[", "]", &Parser::parseExpr);
      if (argument.shape.empty())
        fail(name.location, "a tensor has at least one axis; write [1] for a single element");
    }
    argument.isOptional = accept("=");
    if (argument.isOptional &&
        (!accept("None") || argument.shape.empty() || access == tile::Access::Scratch))
      fail(name.location, "only a tensor argument has a default, and that is None");
    return argument;
  }

  // Statements.

  ast::Block parseBlock() {
    auto nested = nest();
    const Token &opening = expect("{");
    ast::Block block;
    for (skipSeparators(); !at("}") && peek().kind != Token::Kind::End; skipSeparators()) {
      block.push_back(parseStatement());
      if (!atStatementEnd() && tokens[position - 1].text != "}")
        failExpecting("the end of the statement");
    }
    expectClosing("}", opening);
    return block;
  }

  bool atStatementEnd() const {
    return at("\n") || at(";") || at("}") || peek().kind == Token::Kind::End;
  }

  Statement parseStatement() {
    Location location = peek().location();
    if (at("let") || at("var"))
      return parseDeclaration();
    if (at("if"))
      return parseIf();
    if (accept("fn"))
      return {.kind = Statement::Kind::Function, .location = location, .function = parseFunction()};
    if (accept("parallel"))
      return parseParallel(location);
    if (accept("for")) {
      Statement loop{Statement::Kind::For, location};
      loop.iterations.push_back(parseIteration());
      loop.body = parseBlock();
      return loop;
    }
    // Where they start an assignment, these words are names.
    bool isAssigned = assigns(peek(1)) || peek(1).text == "," || peek(1).text == "[";
    if (!isAssigned && accept("while")) {
      Statement loop{.kind = Statement::Kind::While, .location = location, .value = parseExpr()};
      loop.body = parseBlock();
      return loop;
    }
    if (!isAssigned && (at("break") || at("continue")))
      return {next().text == "break" ? Statement::Kind::Break : Statement::Kind::Continue,
              location};
    if (accept("return")) {
      Statement statement{Statement::Kind::Return, location};
      if (!atStatementEnd())
        statement.value = parseValues();
      return statement;
    }
    if (at("scratch") && peek(1).kind == Token::Kind::Name)
      return {.kind = Statement::Kind::Scratch, .location = location, .scratch = parseArgument()};
    return parseAssignmentOrCall();
  }

  Statement parseDeclaration() {
    Statement statement{at("let") ? Statement::Kind::Let : Statement::Kind::Var, next().location()};
    do {
      checkRoomAfter(statement.targets.size());
      ast::Name name = parseName("a name");
      statement.targets.push_back({Expr::Kind::Name, name.text, name.location});
    } while (accept(","));
    expect("=");
    statement.value = parseValues();
    return statement;
  }

  Statement parseIf() {
    auto nested = nest();
    Statement statement{Statement::Kind::If, next().location()};
    statement.value = parseExpr();
    statement.body = parseBlock();
    if (!acceptAcrossLines("else"))
      return statement;
    if (at("if"))
      statement.otherwise.push_back(parseIf());
    else
      statement.otherwise = parseBlock();
    return statement;
  }

  Statement parseParallel(Location location) {
    Statement statement{Statement::Kind::Parallel, location};
    do {
      checkNesting(static_cast<int>(statement.iterations.size()) + 1, peek());
      statement.iterations.push_back(parseIteration());
    } while (accept(","));
    if (acceptAcrossLines("schedule"))
      statement.pins = parseList("(", ")", &Parser::parseCallArgument);
    statement.body = parseBlock();
    return statement;
  }

  ast::Iteration parseIteration() {
    ast::Name index = parseName("an index's name");
    expect("in");
    bool isStatic = accept("static");
    return {index, parseIndex(), isStatic};
  }

  Statement parseAssignmentOrCall() {
    if (peek().kind != Token::Kind::Name || llvm::is_contained(reservedWords, peek().text))
      failExpecting("a statement");
    std::vector<Expr> targets = parseExprs();
    if (assigns(peek())) {
      const Token &sign = next();
      return {Statement::Kind::Assign, sign.location(), std::move(targets), sign.text.drop_back(),
              parseValues()};
    }
    if (targets.size() != 1 || targets[0].kind != Expr::Kind::Call)
      failExpecting("'='");
    return {.kind = Statement::Kind::Call,
            .location = targets[0].location,
            .value = std::move(targets[0])};
  }

  // Expressions.

  /// A node whose text runs from token `first` to the last one taken.
  Expr node(Expr::Kind kind, const Token &token, size_t first, std::vector<Expr> operands = {}) {
    const char *begin = tokens[first].text.begin();
    const char *end = position > first ? tokens[position - 1].text.end() : begin;
    Expr expr{kind, token.text, token.location(), std::move(operands),
              StringRef(begin, end - begin)};
    for (const Expr &operand : expr.operands)
      expr.height = std::max(expr.height, operand.height + 1);
    checkNesting(expr.height, token);
    return expr;
  }

  std::vector<Expr> parseExprs() {
    std::vector<Expr> exprs;
    do {
      checkRoomAfter(exprs.size());
      exprs.push_back(parseExpr());
    } while (accept(","));
    return exprs;
  }

  /// One expression, or a list of several with no brackets.
  Expr parseValues() {
    size_t first = position;
    return oneOrList(first, parseExprs());
  }

  Expr oneOrList(size_t first, std::vector<Expr> exprs) {
    if (exprs.size() == 1)
      return std::move(exprs[0]);
    return node(Expr::Kind::List, tokens[first], first, std::move(exprs));
  }

  Expr parseExpr() {
    auto nested = nest();
    size_t first = position;
    Expr condition = parseBinary(1);
    if (!at("?"))
      return condition;
    const Token &mark = next();
    Expr chosen = parseExpr();
    expect(":");
    return node(Expr::Kind::Choice, mark, first,
                listOf(std::move(condition), std::move(chosen), parseExpr()));
  }

  Expr parseBinary(int lowest) {
    size_t first = position;
    Expr lhs = parseUnary();
    while (precedenceOf(peek()) >= lowest && !(inAngles && at(">"))) {
      const Token &sign = next();
      Expr rhs = parseBinary(precedenceOf(sign) + 1);
      lhs = node(Expr::Kind::Binary, sign, first, listOf(std::move(lhs), std::move(rhs)));
    }
    return lhs;
  }

  Expr parseUnary() {
    if (!at("-") && !at("+") && !at("!") && !at("~"))
      return parsePostfix();
    auto nested = nest();
    size_t first = position;
    const Token &sign = next();
    return node(Expr::Kind::Unary, sign, first, listOf(parseUnary()));
  }

  Expr parsePostfix() {
    size_t first = position;
    Expr expr = parsePrimary();
    while (true) {
      if (at(".")) {
        expr = parseMember(std::move(expr), first);
      } else if (at("[")) {
        std::vector<Expr> operands = parseList("[", "]", &Parser::parseIndex);
        operands.insert(operands.begin(), std::move(expr));
        expr = node(Expr::Kind::Subscript, tokens[first], first, std::move(operands));
      } else if (at("(") && (expr.kind == Expr::Kind::Member || expr.kind == Expr::Kind::Call)) {
        Token callee = tokens[first];
        callee.text = expr.source;
        std::vector<Expr> operands = parseList("(", ")", &Parser::parseCallArgument);
        operands.insert(operands.begin(), std::move(expr));
        expr = node(Expr::Kind::Apply, callee, first, std::move(operands));
      } else {
        return expr;
      }
    }
  }

  Expr parseMember(Expr owner, size_t first) {
    expect(".");
    const Token &member = peek();
    parseName("a name after '.'");
    return node(Expr::Kind::Member, member, first, listOf(std::move(owner)));
  }

  Expr parsePrimary() {
    size_t first = position;
    const Token &token = peek();
    if (token.kind == Token::Kind::Integer)
      return node(Expr::Kind::Integer, next(), first);
    if (token.kind == Token::Kind::Real)
      return node(Expr::Kind::Real, next(), first);
    if (token.kind == Token::Kind::String)
      return node(Expr::Kind::String, next(), first);
    if (at("true") || at("false"))
      return node(Expr::Kind::Name, next(), first);
    if (at("None"))
      return node(Expr::Kind::None, next(), first);
    if (at("("))
      return oneOrList(first, parseList("(", ")", &Parser::parseExpr));
    if (at("["))
      return node(Expr::Kind::List, token, first, parseList("[", "]", &Parser::parseExpr));

    parseName("a value");
    std::vector<Expr> arguments;
    if (token.text == "zeros" || token.text == "full" || token.text == "bitcast") {
      if (at("<"))
        arguments = parseList("<", ">", &Parser::parseExpr);
      if (at("(") && arguments.size() != 1)
        fail(token.location(), "{0} needs one element type, as in {0}<f32>(...)", token.text);
    }
    if (!at("(") && arguments.empty())
      return node(Expr::Kind::Name, token, first);
    for (Expr &argument : parseList("(", ")", &Parser::parseCallArgument))
      arguments.push_back(std::move(argument));
    return node(Expr::Kind::Call, token, first, std::move(arguments));
  }

  Expr parseCallArgument() {
    if (peek().kind != Token::Kind::Name || peek(1).text != "=")
      return parseExpr();
    size_t first = position;
    position += 2;
    return node(Expr::Kind::Named, tokens[first], first, listOf(parseExpr()));
  }

  /// An expression or a range.
  Expr parseIndex() {
    size_t first = position;
    auto omitted = [&] { return node(Expr::Kind::Omitted, peek(), position); };
    auto parseBound = [&] { return at(":") || at(",") || at("]") ? omitted() : parseExpr(); };
    Expr start = at(":") ? omitted() : parseExpr();
    if (!accept(":"))
      return start;
    Expr end = parseBound();
    Expr step = accept(":") ? parseBound() : omitted();
    return node(Expr::Kind::Range, tokens[first], first,
                listOf(std::move(start), std::move(end), std::move(step)));
  }

  bool inAngles = false; ///< Directly inside < >, where '>' is no operator.
};

} // namespace

ast::File parseFile(StringRef text, StringAttr fileName) {
  return Parser(text, fileName).parseFile();
}

Expr parseExpression(StringRef text, StringAttr fileName) {
  return Parser(text, fileName).parseWholeExpression();
}

} // namespace raddle::frontend
