#include "core/base/problem_kinds.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

const std::vector<std::string> &allowableKinds()
{
    static const std::vector<std::string> kinds = {
        "absent_data", "adapter",  "ambiguous",     "applied_twice", "checksum",      "code",
        "config",      "doubt",    "duplicate_key", "empty",         "guessed_dtype", "incomplete",
        "left_out",    "no_match", "other_weights", "outside_root",  "part",          "partial",
        "preset",      "root",     "untied",        "unused",        "values",
    };
    return kinds;
}

bool isAllowable(std::string_view kind)
{
    return std::ranges::count(allowableKinds(), kind) > 0;
}

void requireAllowable(std::string_view kind)
{
    if (!isAllowable(kind))
        throw Error(fmt::format("'{}' is not a kind of problem that can be allowed; the nearest is '{}'",
                                kind, nearestName(kind, allowableKinds())));
}

} // namespace tensorgraft
