#pragma once

#include "core/model/plain_view.h"
#include "core/plan/mapping.h"

// What turns the draft of a plain weight into those of its parts, with or without a target.

namespace tensorgraft {

/// A draft that was made from a PlainView. Its `sources` are already the stored keys.
struct PlainDraft {
    Draft draft;
    /// The folded weight that it is, unchanged but for casts; otherwise null.
    const PartedWeight *whole = nullptr;
    /// The folded weights that ops made it of, if it is made of nothing else.
    std::vector<const PartedWeight *> changed;
    /// The folded weights among all that it is made of.
    std::vector<const PartedWeight *> folded;
};

class PartDrafter {
public:
    /// `mapStored` runs the recipe on the source as it is stored.
    PartDrafter(const PlainView &source, std::function<Mapping()> mapStored)
        : m_source(source), m_mapStored(std::move(mapStored))
    {
    }

    const PlainView &source() const { return m_source; }
    PlainDraft plainDraftOf(Draft draft) const;

    /// The parts of `plain.whole`, under these keys. Those that are plain values go to `mapping`.
    std::vector<PlainDraft> partsOf(const PlainDraft &plain, const std::vector<std::string> &keys,
                                    Mapping &mapping) const;

    /// What the rules make of the parts themselves, if that is a weight of the same encoding under these
    /// keys, as after stacking experts. Its values are compared with `plain` while it is written.
    std::vector<PlainDraft> partsAfterOps(const PlainDraft &plain, const std::vector<std::string> &keys);

private:
    const PlainView &m_source;
    std::function<Mapping()> m_mapStored;
    std::optional<std::unordered_map<std::string, Draft>> m_stored;
};

} // namespace tensorgraft
