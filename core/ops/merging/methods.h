#pragma once

#include "core/base/value.h"

#include <optional>

// The methods of merging and their parameters, with mergekit's names and defaults.
namespace tensorgraft::merging {

constexpr std::size_t maxModels = 64;

/// Which of a model's changes are dropped.
enum class Pruning : std::uint8_t { None, Smallest, AtRandom, ByRank };

struct MethodParameter {
    std::string_view name;
    /// A boolean for a switch. Null where there is none.
    Value fallback;
    /// Whether each model has its own. A base has none.
    bool isOfModel = false;
    /// For one that a config file must state: what the command line and the form start from.
    std::optional<double> usual;

    bool isRequired() const { return usual.has_value(); }
};

struct MergeMethod {
    std::string_view name;
    /// Whether the first model is a base, which the others are measured from.
    bool hasBase = false;
    /// With the base.
    std::size_t fewestModels = 1;
    std::size_t mostModels = maxModels;
    std::vector<MethodParameter> parameters;
    Pruning pruning = Pruning::None;
    bool electsSigns = false;

    const MethodParameter *find(std::string_view parameter) const;
    /// Throws Error when it cannot merge so many.
    void checkCount(std::size_t models) const;
};

const std::vector<MergeMethod> &allMethods();
std::vector<std::string> methodNames();
/// Throws Error, listing them, when there is none.
const MergeMethod &methodNamed(std::string_view name);

} // namespace tensorgraft::merging
