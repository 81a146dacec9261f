#include "compiler/frontend/syntax/lexer.h"

#include "compiler/frontend/syntax/source.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

using namespace mlir;

namespace raddle::frontend {
namespace {

/// Longer symbols come first.
constexpr StringRef symbols[] = {"<<=", ">>=", "<<", ">>", "==", "!=", "<=", ">=", "&&", "||", "+=",
                                 "-=",  "*=",  "/=", "%=", "&=", "|=", "^=", "+",  "-",  "*",  "/",
                                 "%",   "&",   "|",  "^",  "~",  "<",  ">",  "=",  "!",  "?",  ":",
                                 ",",   ".",   ";",  "(",  ")",  "[",  "]",  "{",  "}"};
constexpr StringRef noBreakSpace = "\xC2\xA0";

/// Habits from other languages and from word processors.
constexpr std::pair<StringRef, StringRef> remedies[] = {
    {"//", "a comment starts with '#', and '/' already rounds integers down"},
    {"/*", "a comment starts with '#'"},
    {"**", "write pow(x, y)"},
    {"@", "write dot(a, b)"},
    {"'", "write a string between \" and \""},
    {"“", "write a string between \" and \""},
    {"−", "write '-'"},
    {"–", "write '-'"},
    {"×", "write '*'"}};

bool isNameCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

class Lexer {
public:
  Lexer(StringRef text, StringAttr fileName) : rest(text), fileName(fileName) {}

  std::vector<Token> run() {
    while (!rest.empty())
      step();
    take(Token::Kind::End, 0);
    return std::move(tokens);
  }

private:
  Location here() const { return FileLineColLoc::get(fileName, line, column); }

  void skip(size_t bytes) {
    column += llvm::count_if(rest.take_front(bytes), [](char c) { return (c & 0xC0) != 0x80; });
    rest = rest.substr(bytes);
  }

  void take(Token::Kind kind, size_t bytes) {
    if (bytes > maxTokenBytes)
      fail(here(), "this word is longer than {0} bytes, which is the limit", maxTokenBytes);
    tokens.push_back({kind, rest.take_front(bytes), fileName, line, column});
    skip(bytes);
  }

  void step() {
    char first = rest.front();
    if (first == '\n')
      return endLine();
    if (llvm::isSpace(first))
      return skip(1);
    if (rest.starts_with(noBreakSpace))
      return skip(noBreakSpace.size());
    if (first == '#')
      return skip(rest.find('\n'));
    if (llvm::isDigit(first) || (first == '.' && rest.size() > 1 && llvm::isDigit(rest[1])))
      return lexNumber();
    if (isNameCharacter(first))
      return take(Token::Kind::Name, rest.take_while(isNameCharacter).size());
    if (first == '"')
      return lexString();
    lexSymbol();
  }

  void endLine() {
    bool continues = tokens.empty() || tokens.back().kind == Token::Kind::LineEnd ||
                     (tokens.back().kind == Token::Kind::Symbol &&
                      !StringRef(")]}").contains(tokens.back().text));
    if (openBrackets > 0 || continues)
      skip(1);
    else
      take(Token::Kind::LineEnd, 1);
    ++line;
    column = 1;
  }

  /// Takes everything that could belong to the number, so that `1.5f` is one faulty token.
  void lexNumber() {
    size_t length = 1;
    auto isExponentSign = [&] {
      return StringRef("+-").contains(rest[length]) && llvm::toLower(rest[length - 1]) == 'e' &&
             !rest.starts_with_insensitive("0x");
    };
    while (length < rest.size() &&
           (isNameCharacter(rest[length]) || rest[length] == '.' || isExponentSign()))
      ++length;
    bool isInteger = llvm::all_of(rest.take_front(length), llvm::isDigit);
    take(isInteger ? Token::Kind::Integer : Token::Kind::Real, length);
  }

  void lexString() {
    size_t end = rest.find_first_of("\"\n", 1);
    if (end == StringRef::npos || rest[end] != '"')
      fail(here(), "this string has no closing '\"' on its line");
    take(Token::Kind::String, end + 1);
  }

  void lexSymbol() {
    for (StringRef symbol : symbols) {
      if (!rest.starts_with(symbol) || rest.starts_with("//") || rest.starts_with("/*") ||
          rest.starts_with("**"))
        continue;
      openBrackets += (symbol == "(" || symbol == "[") - (symbol == ")" || symbol == "]");
      return take(Token::Kind::Symbol, symbol.size());
    }
    for (auto [text, remedy] : remedies)
      if (rest.starts_with(text))
        fail(here(), "unexpected '{0}'; {1}", text, remedy);
    auto byte = static_cast<unsigned char>(rest.front());
    if (byte >= 0x80)
      fail(here(), "unexpected '{0}'; outside comments and strings, source is ASCII",
           rest.take_front(llvm::getNumBytesForUTF8(byte)));
    if (llvm::isPrint(rest.front()))
      fail(here(), "unexpected '{0}'", rest.front());
    fail(here(), "unexpected byte {0:x2}; is this a text file?", unsigned{byte});
  }

  StringRef rest;
  StringAttr fileName;
  unsigned line = 1;
  unsigned column = 1;
  int openBrackets = 0;
  std::vector<Token> tokens;
};

} // namespace

std::vector<Token> tokenize(StringRef text, StringAttr fileName) {
  return Lexer(text, fileName).run();
}

} // namespace raddle::frontend
