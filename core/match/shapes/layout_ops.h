#pragma once

#include "core/match/evidence/doubt.h"
#include "core/match/evidence/steps.h"
#include "core/match/names/vocabulary.h"
#include "core/tensor/shape.h"

namespace tensorgraft::matching {

/// One way to move the elements of some shapes into others.
struct LayoutOps {
    Steps ops;
    /// For people: "transposed". Empty when nothing is done.
    std::string what;
    Doubts doubts;
    /// How unusual it is, given the layouts; 0 for what their conventions call for.
    double cost = 0;
    /// Whether it swaps the axes of a matrix; empty for anything else.
    std::optional<bool> transposes;

    /// Adds what is done afterwards, to the alternatives too.
    void append(const LayoutOps &next);
};

/// The tensors at one end of a link: several when the other end fuses them.
struct LinkEnd {
    std::vector<Shape> shapes;
    Layout layout = Layout::Unknown;

    auto operator<=>(const LinkEnd &other) const = default;
};

/// Every way from one end to the other that frameworks are known to need, the likeliest first: squeezes,
/// transposes, convolution layouts, per-head kernels, splits and fusions. One end must be a single tensor.
std::vector<LayoutOps> layoutOpsBetween(const LinkEnd &from, const LinkEnd &to);

/// The same where `count` of `from` are stacked into `to`, or with `unstack` the other way. The step that
/// does so runs over the capture `e`.
std::vector<LayoutOps> stackedLayoutOpsBetween(const LinkEnd &from, const LinkEnd &to, std::int64_t count,
                                               bool unstack);

/// The first of `chains`, in doubt when another is as likely.
std::optional<LayoutOps> likeliest(const std::vector<LayoutOps> &chains);

/// Puts the layout of the chosen chain in doubt for this reason alone, with the others as its alternatives.
void doubtLayout(LayoutOps &chosen, std::string text, const std::vector<LayoutOps> &chains);

} // namespace tensorgraft::matching
