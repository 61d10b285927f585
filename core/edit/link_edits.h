#pragma once

#include "core/match/link.h"
#include "core/plan/plan.h"

// What linking by hand does to a recipe. These plan, so they belong on a worker.
namespace tensorgraft {

struct LinkRequest {
    /// What to do about links that are in the way.
    enum class Conflicts { Ask, Replace, KeepBoth };

    /// As proposeLink() takes them.
    std::vector<std::string> from;
    std::vector<std::string> to;
    LinkScope scope = LinkScope::EveryLayer;
    Conflicts conflicts = Conflicts::Ask;
};

struct LinkResult {
    /// Unchanged when there is something to ask.
    Recipe recipe;
    LinkProposal proposal;
    /// Target keys that other sources fill now.
    std::vector<std::string> taken;
    /// Other target keys that these sources fill now.
    std::vector<std::string> abandoned;
    /// Whether the link reaches further than the keys that were named.
    bool canNarrow = false;

    bool hasConflicts() const { return !taken.empty() || !abandoned.empty(); }
};

/// Whether `key` is the tensor or lies in the group that `row` names.
bool isAtOrUnder(std::string_view key, std::string_view row);

/// What addLink() would propose. The plan has a target.
LinkProposal previewLink(const Plan &plan, const LinkRequest &link);

/// Throws Error, with the reason, for a link that is refused.
LinkResult addLink(const PlanRequest &request, const LinkRequest &link);

/// Takes the sources away from these target keys.
Recipe removeLinks(const PlanRequest &request, const std::vector<std::string> &targetKeys);

/// Fills these target keys by `keep` or `init`, in place of any link.
Recipe fillWithout(const PlanRequest &request, Rule::Kind kind, const std::vector<std::string> &targetKeys);

} // namespace tensorgraft
