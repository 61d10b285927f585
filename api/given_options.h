#pragma once

#include "api/tensorgraft.h"

namespace tensorgraft {

/// The options of one call, checked against those that it takes. Everything throws Error.
class GivenOptions {
public:
    GivenOptions(v1::Options options, const std::vector<std::string> &withValue,
                 const std::vector<std::string> &flags = {});

    std::vector<std::string> all(std::string_view name) const;
    bool has(std::string_view name) const { return !all(name).empty(); }
    /// For an option that may be given once.
    std::string text(std::string_view name, const std::string &fallback = {}) const;
    /// Zero when absent.
    double amount(std::string_view name) const;

private:
    v1::Options m_options;
};

} // namespace tensorgraft
