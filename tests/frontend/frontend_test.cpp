// The front end as a library: encodings, limits, and what it reports besides the kernel. The lit
// suite covers its diagnostics and the IR that it emits.
#include "compiler/frontend/frontend.h"

#include "compiler/analysis/host_expr.h"
#include "compiler/frontend/diagnostics.h"
#include "compiler/frontend/signature.h"

#include <gtest/gtest.h>

#include <random>

namespace raddle::frontend {
namespace {

using runtime::Expr;

constexpr std::string_view sample = R"(# Größe: ∑ over a row.
fn twice(t) { return t * 2 }
kernel scale<T = f32, BN = 64 in [32, 2 * 64], gain = 1.5, flip = false>(
    x: T[M, N], offsets: i32[B + 1], out y: T[M, N], alpha: f32)
  requires N %   # a comment
           2 == 0, alpha > 0 {
  parallel m in M, n in tiles(N, BN) {
    var total = zeros<f32>(BN)
    for i in offsets[0]:B {
      if i % 2 == 0 { total += twice(f32(x[m, n])) } else { total = flip ? -total : total }
    }
    y[m, n] = T(total * gain * alpha)
  }
}
)";

std::string replaced(std::string_view text, char from, std::string_view to) {
  std::string result;
  for (char c : text)
    result += c == from ? to : std::string_view(&c, 1);
  return result;
}

std::string repeated(std::string_view text, int times) {
  std::string result;
  while (times-- > 0)
    result += text;
  return result;
}

std::string inKernel(const std::string &body) {
  return "kernel k(n: i64) {\nparallel i in 1 {\n" + body + "\n}\n}";
}

class Frontend : public testing::Test {
protected:
  /// The kernel's IR, or the errors.
  std::string translate(std::string_view text, const Options &options = {}) {
    DiagnosticCollector diagnostics(context);
    diagnostics.addSource("", text);
    parsed = parseKernel(context, {"", std::string(text)}, options);
    if (failed(parsed))
      return diagnostics.errors();
    std::string ir;
    llvm::raw_string_ostream(ir) << *parsed->module;
    return ir;
  }

  testing::AssertionResult refuses(const std::string &text, std::string_view message) {
    std::string errors = translate(text);
    if (failed(parsed) && errors.find(message) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << errors.substr(0, 400);
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::FailureOr<ParsedKernel> parsed;
};

TEST_F(Frontend, ReadsSourceAsPeopleSaveIt) {
  std::string clean = translate(sample);
  ASSERT_TRUE(succeeded(parsed)) << clean;
  EXPECT_EQ(translate(replaced(sample, '\n', "\r\n")), clean);
  EXPECT_EQ(translate(replaced(sample, '\n', "\r")), clean);
  EXPECT_EQ(translate(replaced(sample, '\n', "  \n\n")), clean);
  EXPECT_EQ(translate(replaced(sample, ' ', "\t")), clean);
  EXPECT_EQ(translate("\xEF\xBB\xBF" + std::string(sample)), clean);
  EXPECT_EQ(translate("\xC2\xA0# Latin-1: Gr\xF6\xDF\n" + std::string(sample)), clean);
  EXPECT_EQ(translate(sample.substr(0, sample.size() - 1)), clean);

  std::string utf16 = "\xFF\xFE";
  for (char c : sample.substr(sample.find('\n')))
    utf16 += {c, '\0'};
  EXPECT_EQ(translate(utf16), clean);
}

TEST_F(Frontend, PutsTheCaretUnderTheFaultWhateverPrecedesIt) {
  EXPECT_EQ(translate("\xEF\xBB\xBF# é\r\n\timport \"é\" 1\r\n"),
            "<source>:2:13: error: expected 'kernel', 'fn', 'let' or 'import', but found '1'\n"
            "\timport \"é\" 1\n"
            "\t           ^");
}

TEST_F(Frontend, ReadsItsOwnOutput) {
  std::string ir = translate(sample);
  EXPECT_EQ(translate(ir), ir);
}

TEST_F(Frontend, ReportsParameters) {
  translate(sample, {.parameters = {{"T", "f16"}, {"BN", "3 * 16"}, {"gain", "2"}}});
  ASSERT_TRUE(succeeded(parsed));
  std::string summary;
  for (const Parameter &parameter : parsed->parameters) {
    summary += " " + parameter.name + "=" + parameter.value;
    for (const std::string &candidate : parameter.candidates)
      summary += "|" + candidate;
  }
  EXPECT_EQ(summary, " T=f16 BN=48|32|128 gain=2.0 flip=false");
}

TEST_F(Frontend, DerivesTheSignature) {
  translate(sample);
  runtime::Signature signature = signatureOf(kernelOf(*parsed->module));
  auto dimension = [](int64_t position) { return Expr::leaf(Expr::Op::Dimension, position); };
  EXPECT_EQ(signature.dimensions, (std::vector<std::string>{"M", "N", "B"}));

  ASSERT_EQ(signature.arguments.size(), 4U);
  const runtime::Argument &offsets = signature.arguments[1];
  EXPECT_EQ(offsets.type, runtime::ElementType::I32);
  EXPECT_EQ(offsets.shapeText, std::vector<std::string>{"B + 1"});
  EXPECT_EQ(offsets.shape[0], Expr::apply(Expr::Op::Add, {dimension(2), Expr::constant(1)}));
  EXPECT_EQ(signature.arguments[2].access, runtime::Access::Out);
  EXPECT_FALSE(signature.arguments[3].isTensor);

  ASSERT_EQ(signature.requirements.size(), 2U);
  EXPECT_EQ(signature.requirements[0].text, "N % 2 == 0");
  EXPECT_EQ(signature.requirements[0].location, "<source>:5:12");
  EXPECT_EQ(signature.requirements[1].condition,
            Expr::apply(Expr::Op::Less, {{.op = Expr::Op::Real}, Expr::leaf(Expr::Op::Scalar, 3)}));
}

TEST_F(Frontend, OnlyWhatIsFixedAtLaunchIsAHostExpression) {
  translate(sample);
  auto parallel = *kernelOf(*parsed->module).getOps<tile::ParallelOp>().begin();
  EXPECT_TRUE(toHostExpr(parallel.getCounts()[1]));
  EXPECT_FALSE(toHostExpr(parallel.getIndices()[0]));
  parallel.walk([](mlir::scf::ForOp loop) { EXPECT_FALSE(toHostExpr(loop.getUpperBound())); });
}

TEST_F(Frontend, RefusesWhatIsPastALimit) {
  constexpr int many = 50'000;
  EXPECT_TRUE(refuses(std::string(5 << 20, ' '), "larger than the limit of 1 MiB"));
  for (const char *opening : {"(", "-", "~", "[", "abs(", "n ? 1 : ", "n + ", "n["})
    EXPECT_TRUE(refuses(inKernel("let a = " + repeated(opening, many)), "more than 200 deep"));
  for (const char *opening : {"if true {", "if true {} else ", "while n > 0 {"})
    EXPECT_TRUE(refuses(inKernel(repeated(opening, many)), "more than 200 deep"));
  EXPECT_TRUE(refuses("kernel k(" + repeated("x: f32, ", 257) + ") {}", "at most 256 arguments"));
  // What follows a jump stands under a branch.
  EXPECT_TRUE(
      refuses(inKernel(repeated("if n > 0 { continue }\n", 5000)), "nested past the limit"));
  EXPECT_TRUE(refuses(repeated("module {", many), "more than 800 deep"));

  std::string deep =
      "fn f(n) { return " + repeated("abs(", 90) + "f(n)" + repeated(")", 90) + " }\n";
  EXPECT_TRUE(refuses(deep + inKernel("let a = f(n)"), "nested past the limit of 800"));
  std::string wide = "fn f(n, d) { return d == 0 ? n : f(n, d - 1) + f(n, d - 1) }\n";
  EXPECT_TRUE(refuses(wide + inKernel("let a = f(n, 50)"), "more than 200000 steps"));
  std::string shared = "fn f(n, d) { return d == 0 ? n : f(n * n, d - 1) }\n";
  EXPECT_TRUE(refuses(shared + "kernel k(n: i64) requires f(n, 40) > 0 {}", "can't check"));
}

TEST_F(Frontend, AnswersDamagedSourceWithAKernelOrAnError) {
  std::mt19937 random(1);
  for (const std::string &original : {std::string(sample), translate(sample)})
    for (int round = 0; round < 1500; ++round) {
      std::string text = original;
      std::string piece = text.substr(random() % text.size(), random() % 6);
      size_t position = random() % text.size();
      text.replace(position, random() % 4, piece);
      std::string answer = translate(text);
      ASSERT_TRUE(succeeded(parsed) || answer.find("error: ") != std::string::npos) << text;
    }
}

} // namespace
} // namespace raddle::frontend
