#pragma once

#include "core/model/parts/part_index.h"

#include <unordered_set>

namespace tensorgraft {

/// A checkpoint in which some of the weights that are stored in parts are each one plain tensor.
class PlainView {
public:
    enum class Parts {
        Hidden,
        /// For a target, which may be filled either way. A weight that cannot be decoded is then shown too,
        /// with the shape of its first part.
        Shown,
    };
    using Choice = std::function<bool(const PartedWeight &)>;

    /// Folds nothing yet.
    explicit PlainView(Rooted stored);

    /// Shows those that are wanted, if they can be decoded and the weights within them are folded too.
    void fold(const Choice &isWanted, Parts parts = Parts::Hidden);

    const Rooted &stored() const { return m_stored; }
    /// The very same as stored() when nothing is folded.
    const Rooted &rooted() const { return m_rooted; }
    const PartIndex &index() const { return m_index; }
    const std::vector<PartedWeight> &weights() const { return m_index.weights(); }

    bool foldsAny() const { return !m_folded.empty(); }
    bool isFolded(const PartedWeight &weight) const { return m_folded.contains(&weight); }
    /// What a key of the view stands for; null for a tensor that is stored as it is.
    const PartedWeight *foldedAt(const std::string &key) const;
    /// From keys of the view to those of the tensors in the file, and back. Each comes once.
    std::vector<std::string> storedKeys(const std::vector<std::string> &keys) const;
    std::vector<std::string> plainKeys(const std::vector<std::string> &keys) const;

private:
    /// The outermost folded weight that holds the item, or null.
    const PartedWeight *foldedOver(const Item *item) const;

    Rooted m_stored;
    Rooted m_rooted;
    PartIndex m_index;
    std::unordered_set<const PartedWeight *> m_folded;
    std::unordered_map<std::string, const PartedWeight *> m_shown;
};

} // namespace tensorgraft
