#pragma once

#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// Where the two models compute differently whatever their weights, and the teacher's code for that place.
struct CodeDifference {
    NodeId student = -1;
    NodeId teacher = -1;
    /// "the epsilon is 1e-06, and the teacher's 1e-12". Equal for the same difference in each block.
    std::string text;
    Change change;
};

using CodeDifferences = std::vector<CodeDifference>;

class CodeComparer {
public:
    explicit CodeComparer(const Alignment &alignment);

    /// Norms with other epsilons, and activations that are nearly alike, on inputs that are partners. Each is
    /// told once. They need no trial, and may be too slight for one to show.
    CodeDifferences evident();
    /// Other activations, arguments and constants around the open nodes. One counts only if it gains a
    /// partner.
    CodeDifferences possible(const std::vector<NodeId> &open, const Window &window);
    /// From now on it is evident wherever it recurs.
    void confirm(const CodeDifference &difference) { m_confirmed.insert(difference.text); }
    bool isConfirmed(const CodeDifference &difference) const { return m_confirmed.contains(difference.text); }

    struct Epsilon {
        NodeId node;
        std::string argument;
        double value;
        /// What is normalised, in the forms that lead to the node.
        std::vector<ValueId> subjects;
    };
    /// Nodes that compute a function of each element of one value.
    struct Activation {
        ValueId subject;
        std::vector<NodeId> nodes;
        std::string name;
        /// For a few fixed numbers; empty when it cannot be run.
        std::vector<float> curve;
    };

private:
    /// The likest among the teacher's on a partner of its input, or null.
    const Activation *counterpartOf(const Activation &own) const;
    std::optional<CodeDifference> replacing(const Activation &own, double mostApart) const;

    const Alignment &m_alignment;
    std::vector<Epsilon> m_ownEpsilons;
    std::vector<Epsilon> m_teachersEpsilons;
    std::vector<Activation> m_ownActivations;
    std::vector<Activation> m_teachersActivations;
    std::unordered_set<std::string> m_confirmed;
};

} // namespace tensorgraft::proving
