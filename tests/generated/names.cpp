// The forms that the front end resolves: functions, constants, queries and optional tensors.
#include "tests/generated/writer.h"

#include <utility>

namespace raddle::test {

/// A function that captures the names in scope. It is called once, since it may store.
Term Writer::called(const Want &want) {
  Term argument = broadcastable({want.type, want.shape}), parameter = argument, result;
  parameter.text = draft.fresh("p");
  std::string name = draft.fresh("f");
  std::vector<Variable> hidden = std::exchange(scope.variables, {}); // It can't capture these.
  nested(fmt::format("fn {}({}, unused = None)", name, parameter.text), [&] {
    scope.names.push_back(parameter);
    result = term(want);
    draft.line("return " + result.text);
  });
  draft.line("}");
  scope.variables = std::move(hidden);
  if (!choose.chance(30))
    return let(result.type, result.shape, result.bounds,
               fmt::format("{}({})", name, argument.text));

  std::string caller = draft.fresh("apply");
  draft.definitions.push_back(fmt::format("fn {}_default(f, x) {{ return f(x) }}", caller));
  draft.parameters.push_back(fmt::format("{0} = {0}_default", caller));
  return let(result.type, result.shape, result.bounds,
             fmt::format("{}({}, {})", caller, name, argument.text));
}

std::string Writer::constant(int64_t number) {
  std::string name = draft.fresh("C");
  draft.definitions.push_back(fmt::format("let {} = {}", name, number));
  return name;
}

/// A tile with the shape and the type of another, or an extent of a tensor or of a view.
Term Writer::queried(const Want &want) {
  if (!want.shape.empty()) {
    Term model = term({want.type, want.shape});
    model = let(model.type, model.shape, model.bounds, model.text);
    return let(model.type, model.shape, model.bounds | Bounds{1},
               fmt::format("where(f32({0}) > 1, {0}, full<{0}.dtype>({0}.shape, {0}.dtype(1)))",
                           model.text));
  }
  const DraftTensor &tensor = *choose.oneOf(readable);
  int64_t axis = choose.between(0, std::ssize(tensor.shape) - 1);
  std::string view = choose.chance(50) ? "[" + uniformWindow(tensor.shape[0]) + "]" : "";
  return {fmt::format("i64({}{}.shape[{}])", tensor.name, view, axis),
          RADDLE_I64,
          {},
          {tensor.shape[axis].size + 1.0}};
}

/// An element of a tensor that the launch may leave out.
Term Writer::optional(const Want &) {
  DraftTensor &tensor = table(fixed(4), choose.chance(50) ? "absent" : "from=-2 to=20", 20);
  tensor.isOptional = true;
  return let(RADDLE_I64, {}, {20},
             fmt::format("{0} == None ? i64(3) : i64({0}[{1} % 4])", tensor.name, position().text));
}

} // namespace raddle::test
