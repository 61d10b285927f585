#include "core/match/assign/find_links.h"

#include "core/match/assign/search.h"
#include "core/match/shapes/key_bias.h"
#include "core/match/shapes/pairing_links.h"
#include "core/match/shapes/resizing.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::matching {
namespace {

/// A model that shares its token table with its head may store it once. Fills whichever of the two is left.
TensorLinks tiedCopies(const Layers &targets, const TensorLinks &links, const LayerTree &target)
{
    // By shape, the first link that fills a token table, and the first that fills one or a head.
    std::map<Shape, const TensorLink *> tables;
    std::map<Shape, const TensorLink *> tablesAndHeads;
    for (std::size_t i = 0; !targets.empty() && i < links.size(); ++i) {
        const TensorLink &link = links[i];
        const Layer *filled = target.layerOf(link.to.front());
        if (!filled || link.from.size() != 1 || link.to.size() != 1 || link.part >= 0 ||
            link.stackedNumber >= 0 || filled->main().key != link.to.front())
            continue;
        if (filled->says("word"))
            tables.try_emplace(filled->shape(), &link);
        if (filled->says("word") || filled->says("head"))
            tablesAndHeads.try_emplace(filled->shape(), &link);
    }
    TensorLinks copies;
    for (const Layer *left : targets) {
        const auto &twins = left->says("word") ? tablesAndHeads : tables;
        const auto twin = twins.find(left->shape());
        if (!left->isOftenTied() || twin == twins.end())
            continue;
        const TensorLink &link = *twin->second;
        const std::string key(link.to.front());
        LinkMethod method{link.method->ops,
                          link.method->what,
                          {.kind = Evidence::Kind::Tie, .tiedTo = key},
                          inherited(link.method->doubts),
                          true};
        if (target.layerOf(key)->main().tensor != left->main().tensor)
            method.doubts.insert(
                method.doubts.begin(),
                {Doubt::Kind::Tie, "the source has no tensor for it; it is taken to be tied to " + key});
        copies.push_back({link.from, {left->main().key}, std::make_shared<LinkMethod>(method)});
    }
    return copies;
}

/// A bias is no surer than its weight, and should not part from it.
void doubtStrays(std::vector<Pairing> &strays, const ModelPair &models, const TensorLinks &links,
                 const Context &context)
{
    std::unordered_map<std::string_view, const TensorLink *> bySource;
    std::unordered_map<std::string_view, const TensorLink *> byTarget;
    for (std::size_t i = 0; !strays.empty() && i < links.size(); ++i) {
        context.throwIfStopped();
        for (const std::string_view key : links[i].from)
            bySource[key] = &links[i];
        for (const std::string_view key : links[i].to)
            byTarget[key] = &links[i];
    }
    for (Pairing &stray : strays) {
        const TensorLink *from =
            bySource[models.source.layerOf(stray.from.front().front()->main().key)->main().key];
        const TensorLink *to =
            byTarget[models.target.layerOf(stray.to.front().front()->main().key)->main().key];
        if (from && to && from != to)
            stray.doubts.push_back({Doubt::Kind::Rival, "its weight comes from another layer"});
        else if (const TensorLink *weight = from ? from : to)
            std::ranges::move(inherited(weight->method->doubts), std::back_inserter(stray.doubts));
    }
}

/// Where one model has more blocks than the other, the cause of what is left over.
std::vector<Mismatch> depthMismatches(const ModelPair &models, const Anchors &anchors, const Taken &taken,
                                      const Context &context)
{
    std::set<std::pair<std::string_view, std::string_view>> blocks;
    for (const auto &[from, to] : anchors) {
        if (from->repeats > 0 && to->repeats > 0)
            blocks.emplace(from->numbered.through(0), to->numbered.through(0));
    }
    struct Survey {
        std::map<std::int64_t, std::vector<std::string>> left;
        std::set<std::int64_t> linked;
    };
    const auto survey = [&](const LayerTree &tree, const KeySet &keys) {
        std::map<std::string_view, Survey> found;
        for (const Layer *layer : tree.layers()) {
            context.throwIfStopped();
            for (std::size_t i = 0; layer->repeats > 0 && i < layer->members.size(); ++i) {
                Survey &block = found[layer->numbered.through(0)];
                if (keys.contains(layer->members[i].key))
                    block.linked.insert(layer->numbered.numbers.front());
                else
                    block.left[layer->numbered.numbers.front()].emplace_back(layer->members[i].key);
            }
        }
        for (auto &[name, block] : found) {
            for (const std::int64_t index : block.linked)
                block.left.erase(index);
        }
        return found;
    };
    auto sources = survey(models.source, taken.sources);
    auto targets = survey(models.target, taken.targets);
    std::vector<Mismatch> mismatches;
    for (const auto &[from, to] : blocks) {
        const Survey &a = sources[from];
        const Survey &b = targets[to];
        if (a.linked.empty() || a.linked.size() != b.linked.size() || a.left.empty() == b.left.empty())
            continue;
        Mismatch &mismatch = mismatches.emplace_back(
            Mismatch{fmt::format("{} blocks against {}: a different depth", a.linked.size() + a.left.size(),
                                 b.linked.size() + b.left.size())});
        for (const auto &block : a.left)
            std::ranges::copy(block.second, std::back_inserter(mismatch.sourceKeys));
        for (const auto &block : b.left)
            std::ranges::copy(block.second, std::back_inserter(mismatch.targetKeys));
    }
    return mismatches;
}

} // namespace

Findings findLinks(ModelPair &models, const TensorLinks &known, Taken &taken, const Context &context)
{
    Anchors anchors;
    for (const TensorLink &link : known) {
        context.throwIfStopped();
        for (const std::string_view from : link.from) {
            for (const std::string_view to : link.to) {
                const Layer *source = models.source.layerOf(from);
                const Layer *target = models.target.layerOf(to);
                if (source && target && (source->main().key == from || target->main().key == to))
                    anchors.emplace_back(source, target);
            }
        }
    }
    Findings findings;
    LayoutFinder layouts;
    const auto accept = [&](const TensorLinks &links) {
        context.throwIfStopped();
        taken.add(links);
        findings.links.insert(findings.links.end(), links.begin(), links.end());
    };
    const auto targetsLeft = [&] {
        return models.target.remainder([&](std::string_view key) { return taken.targets.contains(key); });
    };
    const auto sourcesLeft = [&] {
        return models.source.remainder([&](std::string_view key) { return taken.sources.contains(key); });
    };
    const auto pairRest = [&](Needs needs) {
        const Layers targets = targetsLeft();
        if (targets.empty())
            return std::vector<Pairing>();
        return searchPairings(models, layouts, {sourcesLeft(), targets}, anchors, needs, context);
    };
    accept(linksOfPairings(models, layouts, pairRest(Needs::Shapes), known, context));
    if (taken.targets.size() < models.target.size()) {
        // A bias whose weight went elsewhere, such as the `q_bias` beside a fused qkv.
        std::vector<Pairing> strays = pairRest(Needs::ShapesAndNames);
        doubtStrays(strays, models, findings.links, context);
        accept(linksOfPairings(models, layouts, strays, known, context));
        accept(linksAroundKeyBias(models, {sourcesLeft(), targetsLeft()}, findings.links, context));
        std::vector<Pairing> unfit;
        for (const Pairing &pairing : pairRest(Needs::Names)) {
            context.throwIfStopped();
            if (layouts.cost(pairing))
                continue;
            const TensorLinks adapted = resizingLinks(models, layouts, pairing, context);
            accept(adapted);
            if (adapted.empty())
                unfit.push_back(pairing);
            const Layer &to = *pairing.to.front().front();
            for (std::size_t i = 0; isNewHead(*pairing.from.front().front(), to) && i < to.members.size();
                 ++i)
                findings.newHead.insert(to.members[i].key);
        }
        findings.mismatches = mismatchesOf(unfit, context);
        Layers left = targetsLeft();
        std::erase_if(left, [&](const Layer *layer) { return findings.newHead.contains(layer->main().key); });
        accept(tiedCopies(left, findings.links, models.target));
    }
    if (taken.targets.size() < models.target.size() || taken.sources.size() < models.source.size())
        std::ranges::move(depthMismatches(models, anchors, taken, context),
                          std::back_inserter(findings.mismatches));
    return findings;
}

} // namespace tensorgraft::matching
