#pragma once

#include "core/recipe/recipe.h"

namespace tensorgraft {

/// Something else that could be tried in place of a doubtful link. Nothing has shown it to be right.
struct Alternative {
    enum class Kind {
        /// Another source for the link's target, or another target for its source.
        Keys,
        /// The parts of its split or fusion in another order.
        PartOrder,
        /// The same keys, with another chain of ops.
        Ops,
    };

    /// The param that ops use for what no shape shows.
    static constexpr const char *headSizeParam = "head_size";

    Kind kind = Kind::Ops;
    /// The whole chain, for the shapes of this link.
    std::vector<OpStep> ops;
    /// For Keys; relative to the roots.
    std::vector<std::string> from;
    std::vector<std::string> to;
    /// For PartOrder: which of the rule's parts comes at each place.
    std::vector<std::size_t> order;
    /// The values that `headSizeParam` can have; empty when the ops do not use it.
    std::vector<std::int64_t> headSizes;

    /// What to try in place of the rule that makes the link. Other keys give a rule for those keys alone.
    Rule appliedTo(const Rule &rule) const;
    /// The fields that it changes in that rule, on one line.
    std::string describe(const Rule &rule) const;
};

/// One reason why a link or a rule may be wrong.
struct Doubt {
    enum class Kind {
        /// Another layer suits about as well.
        Rival,
        /// The shapes fit, and the names do not.
        Names,
        /// Which layer or block is which.
        LayerOrder,
        PartOrder,
        /// The order of the axes.
        Layout,
        /// An order along an axis, which no shape shows: rotary pairs, heads, gates, a flipped kernel.
        ElementOrder,
        /// The target has another size, and its values can be made in several ways.
        Resampling,
        /// A tensor without a source is taken to be a copy of another.
        Tie,
        /// The target holds the source's values, but these do not bear the link out.
        Values,
        /// It follows another link, whose doubt this is.
        Inherited,
        /// Trained values reach no output.
        Dropped,
        /// A weight of the target gets nothing from the source.
        Untrained,
        /// Both models were run, and that did not bear it out.
        Unproved,
    };

    Kind kind = Kind::Rival;
    /// For people, as a clause.
    std::string text;
    /// The likeliest first; empty when none is known.
    std::vector<Alternative> alternatives;
};

using Doubts = std::vector<Doubt>;

/// For scripts: "part_order".
std::string_view kindName(Doubt::Kind kind);
std::string_view kindName(Alternative::Kind kind);

/// All their texts as one, as a rule's `doubt` has them.
std::string describe(const Doubts &doubts);

/// The same doubts for a link that follows theirs. Their alternatives are not its own.
Doubts inherited(const Doubts &doubts);

/// The rule once the user has decided for it: its doubt, which would stop a conversion, becomes a comment.
Rule settled(Rule rule);

} // namespace tensorgraft
