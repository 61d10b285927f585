#include "core/recipe/parse_setting.h"

#include "core/base/text.h"
#include "core/recipe/recipe.h"

#include <fmt/core.h>

namespace tensorgraft {

Field parseSetting(const std::string &text)
{
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos)
        throw Error(fmt::format("--set takes NAME=VALUE, not '{}'", text));
    try {
        return {std::string(trimmed(std::string_view(text).substr(0, equals))),
                parseYamlValue(text.substr(equals + 1))};
    } catch (const Error &error) {
        throw Error(fmt::format("--set {}: {}", text, error.what()));
    }
}

} // namespace tensorgraft
