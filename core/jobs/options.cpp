#include "core/jobs/options.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::jobs {

std::vector<std::string> Options::all(std::string_view name) const
{
    const auto found = given.find(name);
    if (found == given.end())
        return {};
    if (std::ranges::count(found->second, std::string()) > 0)
        throw Error(fmt::format("{} is empty", name));
    return found->second;
}

std::string Options::text(std::string_view name, const std::string &fallback) const
{
    const std::vector<std::string> values = all(name);
    return values.empty() ? fallback : values.back();
}

double Options::amount(std::string_view name, double fallback, Zero zero) const
{
    return has(name) ? amountFor(name, text(name), zero) : fallback;
}

std::int64_t Options::wholeNumber(std::string_view name, std::int64_t fallback, std::int64_t least) const
{
    const std::optional<std::int64_t> number = has(name) ? parseInteger(text(name)) : fallback;
    if (!number || *number < least)
        throw Error(fmt::format("{} takes a whole number from {}, not '{}'", name, least, text(name)));
    return *number;
}

void Options::checkNeeds(std::string_view name, std::string_view needed) const
{
    if (has(name) && !has(needed))
        throw Error(fmt::format("{} needs {}", name, needed));
}

void Options::checkNotBoth(std::string_view one, std::string_view other) const
{
    if (has(one) && has(other))
        throw Error(fmt::format("give {} or {}, not both", one, other));
}

} // namespace tensorgraft::jobs
