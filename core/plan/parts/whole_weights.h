#pragma once

#include "core/model/plain_view.h"
#include "core/plan/mapping.h"

namespace tensorgraft {

/// Lets rules see a weight that is stored in parts as one tensor, and turns what they make of it back into
/// stored tensors.
class WholeWeights {
public:
    enum class Folding {
        None,
        /// All but those whose parts a rule names.
        ByRules,
        All,
    };

    /// `plan` has its source and target, and must outlive it.
    WholeWeights(const PlanRequest &request, Plan &plan, Folding folding, const Context &context);

    /// For the rules.
    const Rooted &source() const { return m_source.rooted(); }
    const Rooted *target() const { return m_target ? &m_target->rooted() : nullptr; }
    /// Whether Folding::All would show the rules something else.
    bool couldFoldMore() const;
    /// What a stamp's digest is of, so that a reversal can see the same.
    const Rooted &stampedSource() const { return couldFoldMore() ? m_source.stored() : source(); }

    /// Afterwards the mapping speaks of stored keys and items only. `mapStored` runs the recipe on those.
    void restore(Mapping &mapping, const RecipeScope &scope, std::optional<DType> dtype,
                 std::function<Mapping()> mapStored);
    /// Whether a draft of that mapping is a piece of an encoding, which no request for a dtype applies to.
    bool isEncoded(const Draft &draft) const;
    /// Once the plan has its outputs and their metadata.
    void check(const Mapping &mapping, const RecipeScope &scope, std::optional<DType> dtype) const;

private:
    void restoreItems(Mapping &mapping) const;

    const PlanRequest &m_request;
    Plan &m_plan;
    PlainView m_source;
    std::unordered_set<const PartedWeight *> m_named;
    std::optional<PlainView> m_target;
    std::unordered_set<std::string> m_encodedKeys;
};

} // namespace tensorgraft
