#include "core/match/evidence/value_links.h"

#include "core/base/parallel.h"
#include "core/diff/value_relation.h"
#include "core/match/evidence/value_pieces.h"

#include <atomic>

namespace tensorgraft::matching {
namespace {

/// How much is read to learn whether the target shares any values.
constexpr std::int64_t probeBytes = std::int64_t{64} << 20;
constexpr std::size_t probeTensors = 2000;
constexpr std::size_t enoughProbes = 12;
/// Two models made from one seed share a few tensors by accident.
constexpr double convincingShare = 0.6;

/// One model's tensors that can be read as numbers, with the fingerprints that have been taken.
struct Pool {
    std::vector<Member> members;
    std::vector<std::optional<Fingerprint>> prints;

    Pool(const LayerTree &tree, const std::unordered_set<std::string_view> &taken)
    {
        for (const Layer *layer : tree.layers()) {
            for (const Member &member : layer->members) {
                const Tensor &tensor = *member.tensor;
                if (tensor.hasData() && isReal(tensor.dtype()) && tensor.count() > 1 &&
                    !taken.contains(member.key))
                    members.push_back(member);
            }
        }
        prints.resize(members.size());
    }

    std::int64_t countOf(std::size_t id) const { return members[id].tensor->count(); }

    /// Takes the fingerprints that are lacking, and returns the tensors that are not constant.
    std::vector<std::size_t> varied(std::vector<std::size_t> ids, const Context &context)
    {
        parallelFor(ids.size(), [&](std::size_t i, std::size_t) {
            const Tensor &tensor = *members[ids[i]].tensor;
            if (!prints[ids[i]])
                prints[ids[i]].emplace(momentsOf(tensor, context), tensor.dtype());
        });
        std::erase_if(ids, [&](std::size_t id) { return !prints[id]->isVaried(); });
        return ids;
    }

    FingerprintIndex indexOf(const std::vector<std::size_t> &ids) const
    {
        FingerprintIndex index;
        for (const std::size_t id : ids)
            index.add(countOf(id), *prints[id], id);
        return index;
    }
};

using Ids = std::array<std::vector<std::size_t>, 2>;

/// Calls `find` for each id, on all cores, and gathers the links in order.
TensorLinks gather(const std::vector<std::size_t> &ids, const std::function<TensorLinks(std::size_t)> &find,
                   const Context &context)
{
    std::vector<TensorLinks> found(ids.size());
    std::atomic<std::int64_t> done = 0;
    parallelFor(ids.size(), [&](std::size_t i, std::size_t) {
        context.throwIfStopped();
        found[i] = find(ids[i]);
        context.progress(++done, std::ssize(ids));
    });
    TensorLinks links;
    for (const TensorLinks &some : found)
        links.insert(links.end(), some.begin(), some.end());
    return links;
}

/// A link for each source that gives the target's values.
TensorLinks wholeLinks(const std::array<Pool, 2> &pools, const Ids &ids, const Context &context)
{
    const FingerprintIndex index = pools[Source].indexOf(ids[Source]);
    const auto find = [&](std::size_t id) {
        const Member &to = pools[Target].members[id];
        TensorLinks links;
        for (const std::size_t candidate : index.near(to.tensor->count(), *pools[Target].prints[id])) {
            const Member &from = pools[Source].members[candidate];
            if (const auto explanation = relate(from.tensor, to.tensor, context))
                links.push_back(
                    {{from.key}, {to.key}, std::make_shared<Method>(learnedMethod(*explanation))});
        }
        return links;
    };
    return gather(ids[Target], find, context);
}

/// Tries the sizes that both models have, the cheapest first.
bool sharesValues(std::array<Pool, 2> &pools, const Context &context)
{
    struct Class {
        Ids ids;
        std::int64_t bytes = 0;
    };
    std::map<std::int64_t, Class> byCount;
    for (const Side side : {Source, Target}) {
        for (std::size_t id = 0; id < pools[side].members.size(); ++id) {
            Class &own = byCount[pools[side].countOf(id)];
            if (side == Target && own.ids[Target].size() == probeTensors)
                continue;
            own.ids[side].push_back(id);
            own.bytes += std::min(pools[side].members[id].tensor->bytes(), probeBytes);
        }
    }
    std::multimap<std::int64_t, Ids> byCost;
    for (const auto &[count, own] : byCount) {
        if (!own.ids[Source].empty() && !own.ids[Target].empty())
            byCost.emplace(own.bytes, own.ids);
    }
    std::int64_t bytes = 0;
    std::size_t probes = 0;
    std::size_t sizes = 0;
    for (auto &[cost, ids] : byCost) {
        bytes += cost;
        if (probes > 0 && (bytes > probeBytes || (probes >= enoughProbes && sizes >= 3)))
            return false;
        ids[Target] = pools[Target].varied(ids[Target], context);
        ids[Target].resize(std::min(ids[Target].size(), enoughProbes));
        if (ids[Target].empty())
            continue;
        ids[Source] = pools[Source].varied(ids[Source], context);
        probes += ids[Target].size();
        ++sizes;
        if (!wholeLinks(pools, ids, context).empty())
            return true;
    }
    // Every tensor may be split or fused, and a few small ones are quickly tried.
    const auto isSmall = [](const Pool &pool) {
        return pool.members.size() <= 64 && std::ranges::all_of(pool.members, [](const Member &member) {
                   return member.tensor->bytes() <= probeBytes / 64;
               });
    };
    return isSmall(pools[Source]) && isSmall(pools[Target]);
}

Method &editable(TensorLink &link)
{
    auto copy = std::make_shared<Method>(*link.method);
    link.method = copy;
    return *copy;
}

/// Keeps one link for each target. Of sources with equal values, the names choose.
void chooseAmongEquals(ModelPair &models, TensorLinks &links)
{
    const auto weightedWordsOf = [&](std::string_view key, Side side) -> const WeightedWords & {
        return models.lexicon.weightedWordsOf(*(side == Source ? models.source : models.target).layerOf(key),
                                              side);
    };
    const auto tensorOf = [&](const TensorLink &link) {
        return std::ranges::find(models.source.layerOf(link.from.front())->members, link.from.front(),
                                 &Member::key)
            ->tensor;
    };
    TensorLinks kept;
    for (auto first = links.begin(); first != links.end();) {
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
    std::unordered_map<std::string_view, const Method *> writers;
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
                editable(link).also = true;
        }
    }
}

} // namespace

TensorLinks linksByValues(ModelPair &models, const Taken &taken, MatchOptions::Values when,
                          const Context &context)
{
    if (when == MatchOptions::Values::Never)
        return {};
    std::array pools = {Pool(models.source, taken.sources), Pool(models.target, taken.targets)};
    if (pools[Target].members.empty() ||
        (when == MatchOptions::Values::Detect && !sharesValues(pools, context)))
        return {};
    Ids ids;
    for (const Side side : {Source, Target}) {
        for (std::size_t id = 0; id < pools[side].members.size(); ++id)
            ids[side].push_back(id);
        ids[side] = pools[side].varied(ids[side], context);
    }
    const std::array before = {ids[Source].size(), ids[Target].size()};
    const auto strikeOut = [&](const TensorLinks &links) {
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
    chooseAmongEquals(models, links);
    for (const Side side : {Target, Source}) {
        const Pool &parts = pools[1 - side];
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
    if (when == MatchOptions::Values::Detect && !isExplained(Source) && !isExplained(Target))
        return {};
    settleRepeats(links);
    return links;
}

bool doubtWrongValues(const ModelPair &models, TensorLinks &links, const Plan &plan, const Rooted &target,
                      const Context &context)
{
    // A constant bias shows nothing of what was done to the rows of its weight.
    std::unordered_set<const Layer *> reworked;
    for (const TensorLink &link : links) {
        const Words moves = {"permute", "reshape", "split", "concat", "stack", "unstack", "cast"};
        const auto isMove = [&](const OpStep &op) { return hasWord(moves, op.name); };
        for (std::size_t i = 0; link.method->basis != Method::Basis::Names && i < link.to.size(); ++i) {
            if (!std::ranges::all_of(link.method->ops, isMove))
                reworked.insert(models.target.layerOf(link.to[i]));
        }
    }
    std::unordered_map<std::string_view, std::size_t> positions;
    Keys keys;
    for (const TensorLink &link : links) {
        for (const std::string_view key : link.to) {
            const PlannedTensor *planned = plan.find(std::string(key));
            const TensorPtr made = planned ? planned->tensor : nullptr;
            if (link.method->basis != Method::Basis::RoundedValues && link.method->doubt.empty() && made &&
                made->hasData() && isReal(made->dtype()) && target.findTensor(key)->hasData() &&
                positions.try_emplace(key, keys.size()).second)
                keys.push_back(key);
        }
    }
    std::vector<char> differs(keys.size());
    parallelFor(keys.size(), [&](std::size_t i, std::size_t) {
        const TensorPtr &made = plan.find(std::string(keys[i]))->tensor;
        const TensorPtr wanted = target.findTensor(keys[i]);
        differs[i] = relateByCast(made, wanted, {.stop = context.stop}) ? 0 : 1;
    });
    bool any = false;
    for (TensorLink &link : links) {
        for (const std::string_view key : link.to) {
            const auto position = positions.find(key);
            const bool isWrong = position != positions.end() && differs[position->second] != 0;
            const bool isUnseen =
                link.method->basis == Method::Basis::Names && reworked.contains(models.target.layerOf(key));
            if (!link.method->doubt.empty() || (!isWrong && !isUnseen))
                continue;
            editable(link).doubt =
                isWrong ? "the target holds the source's values elsewhere, but other ones here"
                        : "its values do not show whether it is reordered or scaled as its weight is";
            any = true;
        }
    }
    return any;
}

} // namespace tensorgraft::matching
