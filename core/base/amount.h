#pragma once

#include <optional>
#include <string_view>

// Typed numbers that are finite and not negative: tolerances, rates, shares.
namespace tensorgraft {

enum class Zero { Allowed, Refused };

std::optional<double> parseAmount(std::string_view typed);
/// Throws Error, naming the option or field.
double amountFor(std::string_view field, std::string_view typed, Zero zero = Zero::Allowed);

} // namespace tensorgraft
