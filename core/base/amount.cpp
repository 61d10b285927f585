#include "core/base/amount.h"

#include "core/base/error.h"
#include "core/base/text.h"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

namespace tensorgraft {

std::optional<double> parseAmount(std::string_view typed)
{
    typed = trimmed(typed);
    typed.remove_prefix(typed.starts_with('+') ? 1 : 0);
    double amount = 0;
    const auto [end, error] = std::from_chars(typed.data(), typed.data() + typed.size(), amount);
    if (error != std::errc() || end != typed.data() + typed.size() || !std::isfinite(amount) || amount < 0)
        return std::nullopt;
    return amount;
}

double amountFor(std::string_view field, std::string_view typed, Zero zero)
{
    const std::optional<double> amount = parseAmount(typed);
    if (!amount || (*amount == 0 && zero == Zero::Refused)) {
        throw Error(fmt::format("{} takes a finite number {} 0, not '{}'", field,
                                zero == Zero::Allowed ? "from" : "above", typed));
    }
    return *amount;
}

} // namespace tensorgraft
