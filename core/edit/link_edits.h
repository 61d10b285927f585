#pragma once

#include "core/edit/part_order.h"
#include "core/match/link.h"

// What linking by hand does to a recipe. These plan, so they belong on a worker.
namespace tensorgraft {

struct LinkRequest {
    /// What to do about links that are in the way.
    enum class Conflicts { Ask, Replace, KeepBoth };
    /// What the order of several keys means.
    enum class Order {
        /// Nothing: they were selected together.
        Swept,
        /// They were picked one by one. That counts, unless it is the alphabet's.
        Picked,
        /// The user has set it.
        Stated,
    };

    /// As proposeLink() takes them.
    std::vector<std::string> from;
    std::vector<std::string> to;
    LinkScope scope = LinkScope::EveryLayer;
    Conflicts conflicts = Conflicts::Ask;
    Order order = Order::Picked;
};

struct LinkResult {
    /// Unchanged when there is something to ask.
    Recipe recipe;
    LinkProposal proposal;
    PartOrder parts;
    /// Target keys that other sources fill now.
    std::vector<std::string> taken;
    /// Other target keys that these sources fill now.
    std::vector<std::string> abandoned;
    /// Whether the link reaches further than the keys that were named.
    bool canNarrow = false;

    bool hasConflicts() const { return !taken.empty() || !abandoned.empty(); }
};

/// The order in which a link takes the parts of its split or join. Its other end may still be empty. The plan
/// has a target.
PartOrder orderOfParts(const Plan &plan, const LinkRequest &link);

/// What addLink() would propose. The plan has a target.
LinkProposal previewLink(const Plan &plan, const LinkRequest &link);

/// Throws Error, with the reason, for a link that is refused. `known` is a plan of the same recipe, which
/// saves making one if it is of the same files too.
LinkResult addLink(const PlanRequest &request, const LinkRequest &link, const Plan *known = nullptr);

/// Takes the sources away from these target keys.
Recipe removeLinks(const PlanRequest &request, const std::vector<std::string> &targetKeys);

/// Fills these target keys by `keep` or `init`, in place of any link.
Recipe fillWithout(const PlanRequest &request, Rule::Kind kind, const std::vector<std::string> &targetKeys);

} // namespace tensorgraft
