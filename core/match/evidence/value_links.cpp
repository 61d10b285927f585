#include "core/match/evidence/value_links.h"

#include "core/match/evidence/value_pieces.h"
#include "core/match/evidence/value_probe.h"

namespace tensorgraft::matching {
namespace {

/// Two models made from one seed share a few tensors by accident.
constexpr double convincingShare = 0.6;

/// Keeps one link for each target. Of sources with equal values, the names choose.
void chooseAmongEquals(ModelPair &models, TensorLinks &links, const Context &context)
{
    const auto weightedWordsOf = [&](std::string_view key, Side side) -> const WeightedWords & {
        return models.lexicon.weightedWordsOf(*models.tree(side).layerOf(key)->meaning, side);
    };
    const auto tensorOf = [&](const TensorLink &link) {
        return std::ranges::find(models.source.layerOf(link.from.front())->members, link.from.front(),
                                 &Member::key)
            ->tensor;
    };
    TensorLinks kept;
    for (auto first = links.begin(); first != links.end();) {
        context.throwIfStopped();
        const auto last =
            std::find_if(first, links.end(), [&](const TensorLink &link) { return link.to != first->to; });
        // Tied tensors stay equal in other weights too; copies need not.
        if (std::all_of(first, last,
                        [&](const TensorLink &link) { return tensorOf(link) == tensorOf(*first); })) {
            kept.push_back(*std::ranges::max_element(first, last, {}, [&](const TensorLink &link) {
                return Lexicon::similarity(weightedWordsOf(link.from.front(), Source),
                                           weightedWordsOf(link.to.front(), Target));
            }));
        }
        first = last;
    }
    links = kept;
}

/// Drops the links that fill a target again, and lets all but the last link of a source leave it for the
/// others.
void settleRepeats(TensorLinks &links)
{
    std::unordered_map<std::string_view, const LinkMethod *> writers;
    std::erase_if(links, [&](const TensorLink &link) {
        return std::ranges::any_of(link.to, [&](std::string_view key) {
            const auto [at, isNew] = writers.try_emplace(key, link.method.get());
            return !isNew && (link.stackedNumber < 0 || at->second != link.method.get());
        });
    });
    std::unordered_set<std::string_view> used;
    for (std::size_t i = links.size(); i-- > 0;) {
        TensorLink &link = links[i];
        for (const std::string_view key : link.from) {
            if (link.part < 0 && link.stackedNumber < 0 && !used.insert(key).second)
                ownMethod(link).also = true;
        }
    }
}

} // namespace

TensorLinks linksByValues(ModelPair &models, const Taken &taken, bool always, const Context &context)
{
    ValuePools pools = {ValuePool(models.source, taken.sources), ValuePool(models.target, taken.targets)};
    if (pools[Target].members.empty() || (!always && !sharesValues(pools, context)))
        return {};
    Ids ids;
    for (const Side side : {Source, Target}) {
        for (std::size_t id = 0; id < pools[side].members.size(); ++id)
            ids[side].push_back(id);
        ids[side] = pools[side].varied(ids[side], context);
    }
    const std::array before = {ids[Source].size(), ids[Target].size()};
    const auto strikeOut = [&](const TensorLinks &links) {
        context.throwIfStopped();
        Taken found;
        found.add(links);
        for (const Side side : {Source, Target}) {
            const auto &keys = side == Source ? found.sources : found.targets;
            std::erase_if(ids[side],
                          [&](std::size_t id) { return keys.contains(pools[side].members[id].key); });
        }
    };
    TensorLinks links = wholeLinks(pools, ids, context);
    strikeOut(links);
    chooseAmongEquals(models, links, context);
    for (const Side side : {Target, Source}) {
        const ValuePool &parts = pools[1 - side];
        const FingerprintIndex index = parts.indexOf(ids[1 - side]);
        const TensorLinks more = gather(
            ids[side],
            [&](std::size_t id) {
                return linksByPieces(pools[side].members[id], side, parts.members, index, context);
            },
            context);
        strikeOut(more);
        links.insert(links.end(), more.begin(), more.end());
    }
    const auto isExplained = [&](Side side) {
        return static_cast<double>(before[side] - ids[side].size()) >=
               convincingShare * static_cast<double>(before[side]);
    };
    if (!always && !isExplained(Source) && !isExplained(Target))
        return {};
    settleRepeats(links);
    return links;
}

} // namespace tensorgraft::matching
