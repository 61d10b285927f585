#include "tests/support/steps.h"

#include "core/recipe/recipe.h"

namespace tensorgraft::testing {

Tensors Step::undone(bool withOriginal) const
{
    OpCall back = call;
    back.inputs = apply();
    back.targets = withOriginal ? call.inputs : Tensors();
    back.outputCount = call.inputs.size();
    return op.invert(back);
}

Step stepOf(const std::string &text, Tensors inputs, Tensors targets)
{
    const Value entry = parseYamlValue(text);
    const Op &op = findOp(entry.isText() ? entry.asText() : entry.asMap().at(0).name);
    Value given = entry.isText() ? Value() : entry.asMap()[0].value;
    if (!given.isNull() && !given.isMap())
        given = Value::Map{{std::string(op.arguments.at(0).name), given}};
    const auto told = std::make_shared<Diagnostics>();
    return {op,
            {.inputs = std::move(inputs),
             .arguments = op.completeArguments(given),
             .targets = std::move(targets),
             .key = "layer.weight",
             .tell = [told](const Diagnostic &said) { told->push_back(said); }},
            told};
}

} // namespace tensorgraft::testing
