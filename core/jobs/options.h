#pragma once

#include "core/base/amount.h"

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tensorgraft::jobs {

/// Options as text, by the command line's names: "--recipe", "SOURCE". The library has the same ones, so each
/// job makes its request from these, and a word means one thing everywhere. The functions throw Error.
struct Options {
    std::map<std::string, std::vector<std::string>, std::less<>> given;

    bool has(std::string_view name) const { return given.contains(name); }
    /// An empty text is refused: an unset shell variable must not fall back to a default without a word.
    std::vector<std::string> all(std::string_view name) const;
    std::string text(std::string_view name, const std::string &fallback = {}) const;
    double amount(std::string_view name, double fallback, Zero zero = Zero::Allowed) const;
    std::int64_t wholeNumber(std::string_view name, std::int64_t fallback, std::int64_t least) const;

    void checkNeeds(std::string_view name, std::string_view needed) const;
    void checkNotBoth(std::string_view one, std::string_view other) const;
};

} // namespace tensorgraft::jobs
