#pragma once

#include "core/jobs/match.h"
#include "core/jobs/plan.h"
#include "widgets/document/model_rows.h"

#include <span>

namespace tensorgraft {

namespace merging {
class MergeWriter;
}

/// Without a target, the right side is the output.
enum class Side : std::uint8_t { Source, Target };

constexpr Side opposite(Side side)
{
    return side == Side::Source ? Side::Target : Side::Source;
}

/// A group shows the last of its leaves' statuses.
enum class Status : std::uint8_t { None, Ignored, Mapped, Transformed, Suggested, Unused, Missing, Mismatch };
constexpr std::size_t statusCount = 8;

/// What the plan makes of each row of one tree.
struct MappedSide {
    struct Row {
        Status status = Status::None;
        /// How many leaves below have that status.
        int count = 0;
        /// The row that stands for this one when identical layers are folded.
        int foldedInto = 0;
        /// For the first of a run of identical layers, the last; otherwise 0.
        int lastTwin = 0;
    };
    struct Link {
        int own = 0;
        int other = 0;

        auto operator<=>(const Link &) const = default;
    };

    KeyTreePtr tree;
    std::vector<Row> rows;
    /// By id, for the output of one file; otherwise empty.
    std::vector<RowSize> sizes;
    /// Between leaves, sorted.
    std::vector<Link> links;
    std::array<int, statusCount> totals{};

    /// Those of a row and of all below it.
    std::span<const Link> linksOf(int id) const;
};

using Suggestions = std::vector<std::shared_ptr<const Suggestion>>;

/// All that the window shows of a plan. Made on a worker, and immutable.
struct MappedPlan : jobs::PlanResult {
    std::array<MappedSide, 2> sides;
    /// Those that the recipe has not yet overtaken.
    Suggestions suggestions;
    /// With what is kept outside the root.
    std::int64_t outputTensors = 0;
    std::int64_t outputBytes = 0;
    int problems = 0;

    const MappedSide &side(Side which) const { return sides[static_cast<std::size_t>(which)]; }
    const KeyTree &tree(Side which) const { return *side(which).tree; }
    bool hasTarget() const { return plan.target.has_value(); }
    /// Whether a file is open by itself, to be viewed and edited.
    bool isOneFile() const { return !hasTarget() && request.sources.size() == 1; }
    /// The key under which `output.values` sets a plain value of the output.
    std::string wholeOutputKey(const KeyNode &node) const;
};

using MappedPlanPtr = std::shared_ptr<const MappedPlan>;

/// Reuses the trees of `previous`, which may be null, where they still hold. Throws what planning does.
MappedPlanPtr mapPlan(PlanRequest request, const Suggestions &suggestions, const MappedPlan *previous,
                      merging::MergeWriter &writer, const Context &context);

} // namespace tensorgraft
