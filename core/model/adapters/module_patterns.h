#pragma once

#include "core/base/value.h"

#include <map>
#include <memory>
#include <unordered_map>

namespace tensorgraft {

/// PEFT's `rank_pattern` or `alpha_pattern`: a number for the modules whose last segments match a regular
/// expression. The first that matches counts.
class ModulePatterns {
public:
    ModulePatterns() = default;
    /// Throws Error for a pattern that cannot be read as Python reads it.
    explicit ModulePatterns(const Value::Map &patterns);

    std::optional<double> find(const std::string &module) const;

private:
    struct Expression;

    std::vector<double> m_numbers;
    /// A config may name each of its thousands of modules, so plain names are looked up. They are grouped by
    /// where their dots are, which match any character.
    std::map<std::string, std::unordered_map<std::string, std::size_t>> m_namesByDots;
    std::vector<std::shared_ptr<const Expression>> m_expressions;
};

} // namespace tensorgraft
