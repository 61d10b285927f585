#pragma once

#include "core/checkpoint/root.h"
#include "core/model/parts/composite.h"

#include <unordered_map>

namespace tensorgraft {

/// A composite as it is seen from a root. Keys are relative to that.
struct PartedWeight {
    const Composite *composite = nullptr;
    std::string key;
    /// These two have an entry for each part. `inner` is null where the part is stored as it is.
    std::vector<std::string> partKeys;
    std::vector<const PartedWeight *> inner;
    const PartedWeight *outer = nullptr;
    /// What the file holds for it, the parts of inner ones included.
    std::vector<const Item *> stored;
    /// The keys of the tensors among those.
    std::vector<std::string> storedKeys;
    /// False when its value cannot be had, or some part lies outside the root.
    bool isDecodable = false;

    bool is(Composite::Kind kind) const { return composite->kind == kind; }
    bool hasPart(std::string_view partKey) const;
    /// "the NF4 weight l.weight".
    std::string description() const;
};

/// The composites inside a root. Both must outlive it.
class PartIndex {
public:
    PartIndex(const Composites &composites, const Rooted &side);
    PartIndex(const PartIndex &) = delete;
    PartIndex &operator=(const PartIndex &) = delete;

    /// An inner one comes before its outer one.
    const std::vector<PartedWeight> &weights() const { return m_weights; }
    /// The outermost with that plain key; null when there is none.
    const PartedWeight *find(const std::string &key) const;
    /// The innermost that this item is a part of; null when there is none.
    const PartedWeight *holderOf(const Item *item) const;

private:
    std::vector<PartedWeight> m_weights;
    std::unordered_map<std::string, const PartedWeight *> m_byKey;
    std::unordered_map<const Item *, const PartedWeight *> m_holders;
};

/// Where `part` goes when `before` is renamed to `after`: what changes at the start of the one changes in the
/// other. Empty when the last segment changes too, by which libraries find the parts.
std::optional<std::string> movedAlong(const std::string &part, std::string_view before,
                                      std::string_view after);

/// Whether the parts of the one can stand for those of the other, as they are.
bool areStoredAlike(const Composite &a, const Composite &b);

} // namespace tensorgraft
