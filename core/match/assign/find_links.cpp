#include "core/match/assign/find_links.h"

#include "core/match/shapes/key_bias.h"
#include "core/match/shapes/resizing.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft::matching {
namespace {

/// A model that shares its token table with its head may store it once. Fills whichever of the two is left.
TensorLinks tiedCopies(const Layers &targets, const TensorLinks &links, const LayerTree &target)
{
    TensorLinks copies;
    for (const Layer *left : targets) {
        if (left->shape().size() != 2 || left->repeats > 0 || !(left->says("head") || left->says("word")))
            continue;
        for (const TensorLink &link : links) {
            const Layer *filled = target.layerOf(link.to.front());
            if (!filled || link.from.size() != 1 || link.to.size() != 1 || link.part >= 0 ||
                link.stackedNumber >= 0 || filled->main().key != link.to.front() ||
                filled->shape() != left->shape() ||
                !(filled->says("word") || (filled->says("head") && left->says("word"))))
                continue;
            Method method = *link.method;
            method.also = true;
            method.reason = fmt::format("the target ties it to {}", link.to.front());
            if (filled->main().tensor != left->main().tensor)
                method.doubt = fmt::format("the source has no tensor for it; it is taken to be tied to {}",
                                           link.to.front());
            copies.push_back({link.from, {left->main().key}, std::make_shared<Method>(method)});
            break;
        }
    }
    return copies;
}

/// A bias is no surer than its weight, and should not part from it.
void doubtStrays(std::vector<Pairing> &strays, const ModelPair &models, const TensorLinks &links)
{
    std::unordered_map<std::string_view, const TensorLink *> bySource;
    std::unordered_map<std::string_view, const TensorLink *> byTarget;
    for (std::size_t i = 0; !strays.empty() && i < links.size(); ++i) {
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
        for (const TensorLink *weight : {from, to}) {
            if (weight && stray.doubt.empty())
                stray.doubt = weight->method->doubt;
        }
        if (from && to && from != to)
            stray.doubt = "its weight comes from another layer";
    }
}

/// Where one model has more blocks than the other, the cause of what is left over.
std::vector<Mismatch> depthMismatches(const ModelPair &models, const Anchors &anchors, const Taken &taken)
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
    const auto survey = [](const LayerTree &tree, const std::unordered_set<std::string_view> &keys) {
        std::map<std::string_view, Survey> found;
        for (const Layer *layer : tree.layers()) {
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

void Taken::add(const TensorLinks &links)
{
    for (const TensorLink &link : links) {
        sources.insert(link.from.begin(), link.from.end());
        targets.insert(link.to.begin(), link.to.end());
    }
}

Findings findLinks(ModelPair &models, const TensorLinks &known, Taken &taken, const Context &context)
{
    Anchors anchors;
    for (const TensorLink &link : known) {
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
    const auto accept = [&](const TensorLinks &links) {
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
        return searchPairings(models, sourcesLeft(), targets, anchors, needs, context);
    };
    accept(linksOfPairings(models, pairRest(Needs::Shapes), known));
    if (taken.targets.size() < models.target.size()) {
        // A bias whose weight went elsewhere, such as the `q_bias` beside a fused qkv.
        std::vector<Pairing> strays = pairRest(Needs::ShapesAndNames);
        doubtStrays(strays, models, findings.links);
        accept(linksOfPairings(models, strays, known));
        accept(linksAroundKeyBias(models, {sourcesLeft(), targetsLeft()}, findings.links));
        std::vector<Pairing> unfit;
        for (const Pairing &pairing : pairRest(Needs::Names)) {
            if (models.layouts.cost(pairing))
                continue;
            const TensorLinks adapted = resizingLinks(models, pairing);
            accept(adapted);
            if (adapted.empty())
                unfit.push_back(pairing);
            const Layer &to = *pairing.to.front().front();
            for (std::size_t i = 0; isNewHead(*pairing.from.front().front(), to) && i < to.members.size();
                 ++i)
                findings.newHead.push_back(to.members[i].key);
        }
        findings.mismatches = mismatchesOf(unfit);
        Layers left = targetsLeft();
        std::erase_if(left, [&](const Layer *layer) {
            return std::ranges::count(findings.newHead, layer->main().key) > 0;
        });
        accept(tiedCopies(left, findings.links, models.target));
    }
    if (taken.targets.size() < models.target.size() || taken.sources.size() < models.source.size())
        std::ranges::move(depthMismatches(models, anchors, taken), std::back_inserter(findings.mismatches));
    return findings;
}

} // namespace tensorgraft::matching
