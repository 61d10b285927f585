#pragma once

#include "core/jobs/review.h"
#include "widgets/document/mapped_plan.h"

#include <QIcon>

namespace tensorgraft {

using Verdict = LinkVerdict::Kind;
constexpr std::size_t verdictCount = 5;

/// What the links of one mapping rest on. Made on a worker, and immutable.
struct LinkEvidence {
    MappedPlanPtr mapping;
    /// Null without a proof.
    std::shared_ptr<const jobs::Judgement> judgement;
    /// Whether the mapping makes all that was judged, as it was then.
    bool isCovered = false;
    /// For each row of the target, the gravest verdict in it; the second also counts the layers folded into
    /// it.
    std::array<std::vector<std::optional<Verdict>>, 2> rows;
    std::array<int, verdictCount> totals{};

    std::optional<Verdict> ofRow(int id, bool folds) const { return rows[folds ? 1 : 0][id]; }
    int total(Verdict verdict) const { return totals[static_cast<std::size_t>(verdict)]; }
};

using LinkEvidencePtr = std::shared_ptr<const LinkEvidence>;

/// The mapping has a target.
LinkEvidencePtr evidenceFor(const MappedPlanPtr &mapping, std::shared_ptr<const jobs::Judgement> judgement,
                            const Context &context);

/// In lower case: "proved".
QString nameOf(Verdict verdict);
QColor colorOf(Verdict verdict);
/// Each has a shape of its own, so that colour is never the only sign.
QIcon badgeOf(Verdict verdict);

} // namespace tensorgraft
