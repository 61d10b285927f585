#pragma once

#include "core/base/diagnostic.h"
#include "core/merge/merge_config.h"

#include <set>

namespace tensorgraft::merging {

/// Finds each tensor's parameters: a source's before its slice's, and those before the config's.
class ParameterResolver {
public:
    explicit ParameterResolver(const MergeConfig &config);

    /// The arguments of the op `merge`. `sourceKeys` has one for each source, and `depth` goes from 0 at the
    /// slice's first layer to 1. Throws Error for a parameter that is required and has no value.
    Value argumentsFor(const Slice &slice, const std::string &key, const std::vector<std::string> &sourceKeys,
                       double depth);

    /// Appends which of the config's filters the key holds. Nothing else of a key decides its arguments.
    void appendFilters(std::string_view key, std::vector<bool> &held) const;

    /// A warning for each value that no tensor has used, and that seems meant to be.
    Diagnostics idleValues() const;

private:
    Value resolve(const MethodParameter &parameter, const Slice &slice, const SliceSource *source,
                  const std::string &key, double depth);

    const MergeConfig &m_config;
    std::set<std::string_view> m_filters;
    std::set<const FilteredValue *> m_fitted;
};

} // namespace tensorgraft::merging
