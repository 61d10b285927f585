#pragma once

#include "core/prove/layer_errors.h"
#include "core/prove/prove.h"

#include <unordered_map>

namespace tensorgraft {

/// What speaks for or against the way in which one of the target's tensors is filled.
struct LinkVerdict {
    /// The later, the graver.
    enum class Kind : std::uint8_t {
        Proved,
        /// The search has passed it, and is still running.
        Agreeing,
        Guessed,
        Doubtful,
        Refuted,
    };

    Kind kind = Kind::Guessed;
    /// For people, as a clause; may be empty.
    std::string reason;
};

/// By the target's keys.
using LinkVerdicts = std::unordered_map<std::string, LinkVerdict>;

struct ReviewRequest {
    ProofRequest proof;
    /// On the files and roots of the two models.
    const PlanRequest &files;
    const Plan &plan;
    /// While the search runs, a few times a second. It never says that a link is proved. May be empty.
    std::function<void(LinkVerdicts)> onVerdicts;
};

struct Review {
    /// The proof's, which a layer's error is held against.
    static const double tolerance;

    /// Of the mapping that was found. Where that is the recipe's, of the recipe.
    ProofReport report;
    /// That mapping as a recipe.
    Recipe found;
    LinkVerdicts links;
    /// The target's keys that it fills with other values than the recipe, and those that only it fills.
    std::vector<std::string> refuted;
    std::vector<std::string> lacking;
    /// Keys that no run covers, such as a norm's counter, and that it fills as the recipe does, without a
    /// doubt.
    std::set<std::string> undoubted;

    /// With the recipe's tensors, and for what it lacks the ones that were found.
    std::vector<LayerError> layers;
    /// The position in `layers` where the models first diverge, and the target's keys to suspect there.
    std::optional<std::size_t> divergence;
    std::vector<std::string> suspects;

    /// Whether the models agree with some mapping.
    bool foundMapping() const { return report.inputs > 0 && report.failure.empty(); }
    /// Whether the recipe as it stands makes the models agree, with every weight that the student reads.
    bool isProved() const
    {
        return foundMapping() && report.unproved.empty() && refuted.empty() && lacking.empty();
    }
};

/// Judges a recipe. The search starts from its links, and a link is proved when it makes the very values that
/// the proof has run. Throws as prove() does.
Review review(const ReviewRequest &request, const Context &context);

} // namespace tensorgraft
