#include "api/given_options.h"

#include "core/base/amount.h"
#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft {

GivenOptions::GivenOptions(v1::Options options, const std::vector<std::string> &withValue,
                           const std::vector<std::string> &flags)
    : m_options(std::move(options))
{
    std::vector<std::string> known = withValue;
    known.insert(known.end(), flags.begin(), flags.end());
    for (const auto &[name, value] : m_options) {
        if (std::ranges::count(known, name) == 0)
            throw Error(fmt::format("'{}' is not an option here; there are {}", name, joinText(known, ", ")));
        const bool isFlag = std::ranges::count(flags, name) > 0;
        if (isFlag != value.empty())
            throw Error(fmt::format("the option {} {}", name, isFlag ? "takes no value" : "needs a value"));
    }
}

std::vector<std::string> GivenOptions::all(std::string_view name) const
{
    std::vector<std::string> values;
    for (const v1::Option &option : m_options) {
        if (option.name == name)
            values.push_back(option.value);
    }
    return values;
}

std::string GivenOptions::text(std::string_view name, const std::string &fallback) const
{
    const std::vector<std::string> values = all(name);
    if (values.size() > 1)
        throw Error(fmt::format("the option {} is given more than once", name));
    return values.empty() ? fallback : values.front();
}

double GivenOptions::amount(std::string_view name) const
{
    return amountFor(fmt::format("the option {}", name), text(name, "0"));
}

} // namespace tensorgraft
