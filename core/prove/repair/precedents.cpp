#include "core/prove/repair/precedents.h"

#include "core/match/names/numbered_key.h"

#include <algorithm>
#include <ranges>

namespace tensorgraft::proving {

Precedents::Precedents(const Alignment &alignment) : m_alignment(alignment)
{
    constexpr NodeId reach = 3;
    for (const Layer &layer : alignment.teacher().layers.singles) {
        for (const std::string &key : layer.keys()) {
            if (m_positions.try_emplace(key, std::ssize(m_keys)).second)
                m_keys.emplace_back(key, matching::NumberedKey(key).skeleton);
        }
    }
    const Side &student = alignment.student();
    for (const std::vector<Layer> *layers : {&student.layers.singles, &student.layers.bundles}) {
        for (const Layer &layer : *layers) {
            auto &[skeleton, ops] = m_places[&layer];
            skeleton = matching::NumberedKey(layer.main().keys[0]).skeleton;
            const NodeId at = layer.nodes[0];
            for (NodeId id = std::max(0, at - reach); id < std::min(at + reach + 1, student.flow.nodeCount());
                 ++id)
                ops += student.flow.node(id).op;
        }
    }
}

std::vector<const Layer *> Precedents::layersLike(const Layer &layer) const
{
    constexpr std::size_t most = 3;
    const Layers &layers = m_alignment.student().layers;
    const auto &[skeleton, ops] = m_places.at(&layer);
    std::vector<std::pair<int, const Layer *>> found;
    for (const std::vector<Layer> *list : {&layers.singles, &layers.bundles}) {
        for (const Layer &other : std::views::reverse(*list)) {
            const auto &[theirs, theirOps] = m_places.at(&other);
            const int likeness = 4 * int{theirs == skeleton} + 2 * int{theirOps == ops};
            if (likeness > 0 && &other != &layer && m_alignment.isChosen(other) &&
                std::ranges::equal(other.units, layer.units, {}, &Unit::members, &Unit::members))
                found.emplace_back(likeness + int{other.main().shape == layer.main().shape}, &other);
        }
    }
    std::ranges::stable_sort(found, std::greater(), &std::pair<int, const Layer *>::first);
    std::vector<const Layer *> best;
    for (const auto &[likeness, other] : found) {
        if (best.size() < most && likeness + 2 > found[0].first)
            best.push_back(other);
    }
    return best;
}

Candidates Precedents::carriedOver(const Layer &earlier, const Layer &layer, const Offers &offers) const
{
    constexpr std::size_t most = 2;
    const std::vector<std::string> from = earlier.keys();
    const std::vector<std::string> to = layer.keys();
    const auto shifted = [&](std::ptrdiff_t by) {
        Ways ways;
        for (std::size_t i = 0; i < from.size(); ++i) {
            Way way = m_alignment.ways().at(from[i]);
            for (std::string &key : way.from) {
                const auto old = way.kind == Way::Kind::Link ? m_positions.find(key) : m_positions.end();
                const std::ptrdiff_t at = old == m_positions.end() ? -1 : old->second + by;
                if (at < 0 || at >= std::ssize(m_keys) || m_keys[at].second != m_keys[old->second].second)
                    return Ways();
                key = m_keys[at].first;
            }
            ways[to[i]] = std::move(way);
        }
        return ways;
    };
    const Way &main = m_alignment.ways().at(from[0]);
    Candidates all;
    if (main.from.empty() || !m_positions.contains(main.from.back())) {
        if (main.kind != Way::Kind::Given && !shifted(0).empty())
            all.push_back({0, shifted(0)});
        return all;
    }
    const std::ptrdiff_t anchor = m_positions.at(main.from.back());
    for (const Offer &offer : offers) {
        for (const std::string &key : offer.layer->keys()) {
            const std::ptrdiff_t at = m_positions.at(key);
            if (all.size() == most || m_keys[at].second != m_keys[anchor].second)
                continue;
            if (Ways ways = shifted(at - anchor); !ways.empty() && at != anchor)
                all.push_back({offer.cost, std::move(ways)});
        }
    }
    return all;
}

} // namespace tensorgraft::proving
