#include "core/plan/scope.h"
#include "core/recipe/template.h"

using namespace tensorgraft;

/// Reads the input as an expression, as a template, and as a pattern that is matched against itself.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    const std::string_view text(reinterpret_cast<const char *>(data), size);
    const RecipeScope recipe({}, {}, nullptr, nullptr,
                             Value::Map{{"width", 8}, {"names", Value::List{"a", 1.5}}});
    const Bindings bindings = {{"i", "3"}, {"p", "weight"}};
    const MatchScope scope(recipe, bindings);
    const std::function<void()> readings[] = {[&] { evaluate(parseExpression(text), scope); },
                                              [&] { evaluate(parseKeyTemplate(text), scope); },
                                              [&] { Pattern::parse(text).resolved(scope).match(text); }};
    for (const std::function<void()> &read : readings) {
        try {
            read();
        } catch (const Error &) {
            continue;
        }
    }
    return 0;
}
