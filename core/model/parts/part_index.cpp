#include "core/model/parts/part_index.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {

bool PartedWeight::hasPart(std::string_view partKey) const
{
    return std::ranges::find(partKeys, partKey) != partKeys.end();
}

std::string PartedWeight::description() const
{
    return fmt::format("the {} weight {}", composite->encoding, key);
}

PartIndex::PartIndex(const Composites &composites, const Rooted &side)
{
    const std::string prefix = side.wholeKey("");
    const auto relative = [&](const std::string &key) {
        return key.starts_with(prefix) ? key.substr(prefix.size()) : key;
    };
    // The entries point at each other.
    m_weights.reserve(composites.size());
    m_byKey.reserve(composites.size());
    m_holders.reserve(2 * composites.size());
    for (const Composite &composite : composites) {
        if (!composite.key.starts_with(prefix))
            continue;
        PartedWeight &weight =
            m_weights.emplace_back(PartedWeight{.composite = &composite,
                                                .key = relative(composite.key),
                                                .isDecodable = composite.value != nullptr});
        weight.partKeys.reserve(composite.parts.size());
        weight.storedKeys.reserve(composite.parts.size());
        for (const Composite::Part &part : composite.parts) {
            const PartedWeight *inner = find(weight.partKeys.emplace_back(relative(part.key)));
            weight.inner.push_back(inner);
            const Item *item = side.checkpoint()->find(part.key);
            if (inner) {
                m_weights[inner - m_weights.data()].outer = &weight;
                weight.stored.insert(weight.stored.end(), inner->stored.begin(), inner->stored.end());
                weight.isDecodable = weight.isDecodable && inner->isDecodable;
            } else if (item && side.contains(*item)) {
                weight.stored.push_back(item);
                m_holders[item] = &weight;
            } else {
                weight.isDecodable = false;
            }
        }
        for (const Item *item : weight.stored) {
            if (item->isTensor())
                weight.storedKeys.emplace_back(side.keyOf(*item));
        }
        m_byKey[weight.key] = &weight;
    }
}

const PartedWeight *PartIndex::find(const std::string &key) const
{
    const auto found = m_byKey.find(key);
    return found == m_byKey.end() ? nullptr : found->second;
}

const PartedWeight *PartIndex::holderOf(const Item *item) const
{
    const auto found = m_holders.find(item);
    return found == m_holders.end() ? nullptr : found->second;
}

std::optional<std::string> movedAlong(const std::string &part, std::string_view before,
                                      std::string_view after)
{
    const auto takeLast = [](std::string_view &key) {
        const std::size_t start = key.size() < 2 ? 0 : key.find_last_of("./", key.size() - 2) + 1;
        return std::exchange(key, key.substr(0, start)).substr(start);
    };
    if (takeLast(before) != takeLast(after))
        return std::nullopt;
    // A part that is further up, as the marker of a whole model is, follows as far as the rename reaches.
    while (!part.starts_with(before)) {
        if (takeLast(before) != takeLast(after))
            return part;
    }
    return std::string(after) + part.substr(before.size());
}

bool areStoredAlike(const Composite &a, const Composite &b)
{
    const auto isAlike = [&](const Composite::Part &one, const Composite::Part &other) {
        if (!one.tensor || !other.tensor)
            return !one.tensor && !other.tensor;
        // Scales of eight bits, such as powers of two, cannot stand for any others.
        const bool isNarrow = a.kind == Composite::Kind::Quantised &&
                              std::min(bitsOf(one.tensor->dtype()), bitsOf(other.tensor->dtype())) <= 8;
        return one.tensor->shape() == other.tensor->shape() &&
               (!isNarrow || one.tensor->dtype() == other.tensor->dtype());
    };
    return a.kind == b.kind && a.encoding == b.encoding && a.settings == b.settings &&
           std::ranges::equal(a.parts, b.parts, isAlike) &&
           (a.kind != Composite::Kind::Quantised || !a.parts[0].tensor ||
            a.parts[0].tensor->dtype() == b.parts[0].tensor->dtype());
}

} // namespace tensorgraft
