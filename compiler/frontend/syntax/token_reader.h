// The parser's position among the tokens, and the errors for what it doesn't find there.
#pragma once

#include "compiler/frontend/syntax/lexer.h"
#include "compiler/frontend/syntax/source.h"

#include "llvm/Support/SaveAndRestore.h"

namespace raddle::frontend {

class TokenReader {
protected:
  TokenReader(llvm::StringRef text, mlir::StringAttr fileName) : tokens(tokenize(text, fileName)) {}

  const Token &peek(size_t ahead = 0) const {
    return tokens[std::min(position + ahead, tokens.size() - 1)];
  }
  const Token &next() { return tokens[position++]; }
  bool at(llvm::StringRef text) const { return peek().text == text; }

  bool accept(llvm::StringRef text) {
    bool found = at(text);
    position += found;
    return found;
  }

  /// Accepts a word that may continue a construct from the next line.
  bool acceptAcrossLines(llvm::StringRef text) {
    if (peek().kind == Token::Kind::LineEnd && peek(1).text == text)
      ++position;
    return accept(text);
  }

  void skipLineEnd() { accept("\n"); }
  void skipSeparators() {
    while (accept("\n") || accept(";")) {
    }
  }

  SourceError expecting(const llvm::Twine &what) const {
    std::string found = peek().kind == Token::Kind::End       ? "the end of the file"
                        : peek().kind == Token::Kind::LineEnd ? "the end of the line"
                                                              : ("'" + peek().text + "'").str();
    if (peek().text == "and" || peek().text == "or")
      found += peek().text == "and" ? "; write '&&'" : "; write '||'";
    return {peek().location(), ("expected " + what + ", but found " + found).str()};
  }
  [[noreturn]] void failExpecting(const llvm::Twine &what) const { throw expecting(what); }

  const Token &expect(llvm::StringRef text) {
    if (!acceptAcrossLines(text))
      failExpecting("'" + text + "'");
    return tokens[position - 1];
  }

  void expectClosing(llvm::StringRef text, const Token &opening) {
    if (acceptAcrossLines(text))
      return;
    SourceError error = expecting("'" + text + "'");
    error.notes.push_back({opening.location(), ("to close this '" + opening.text + "'").str()});
    throw std::move(error);
  }

  void checkRoomAfter(size_t elements) const {
    if (elements >= maxListLength)
      fail(peek().location(), "this list has more than {0} elements, which is the limit",
           maxListLength);
  }

  static void checkNesting(int depth, const Token &token) {
    if (depth > maxNesting)
      fail(token.location(),
           "this is nested more than {0} deep, which is the limit; name its parts", maxNesting);
  }

  [[nodiscard]] llvm::SaveAndRestore<int> nest() {
    checkNesting(nesting + 1, peek());
    return {nesting, nesting + 1};
  }

  const std::vector<Token> tokens;
  size_t position = 0;
  int nesting = 0;
};

} // namespace raddle::frontend
