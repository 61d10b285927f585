#pragma once

#include "core/model/model.h"
#include "core/plan/plan.h"

namespace tensorgraft {

/// One of several sources, as the joined tree has it.
struct JoinedSource {
    Rooted rooted;
    /// With its slash, or empty.
    std::string prefix;

    /// From a whole key of its checkpoint; empty outside the root.
    std::optional<std::string> keyFor(const std::string &key) const;
    /// Whether it is an adapter without its base.
    bool isAdapter() const;
};

/// The model of the joined tree, whose `children` it may add to: the first source's folder, the composites
/// of all, and in place of the adapters' own those that merge them into a base. Throws Error unless
/// `strengths` is empty, or has one for each of those.
Model joinedModel(const std::vector<JoinedSource> &sources, const std::vector<double> &strengths,
                  std::vector<Child> &children, const Context &context);

} // namespace tensorgraft
