#include "core/match/shapes/key_bias.h"

#include "core/match/evidence/steps.h"

namespace tensorgraft::matching {
namespace {

bool isLoneBias(const Layer *layer)
{
    return layer->main().role == Role::Bias && layer->shape().size() == 1;
}

TensorLinks linksFor(const Member &fused, Side side, const Member &query, const Member &value,
                     const LinkMethod &weight)
{
    const std::int64_t queries = query.tensor->count();
    const std::int64_t values = value.tensor->count();
    if (queries + 2 * values != fused.tensor->count())
        return {};
    LinkMethod method{.evidence = weight.evidence, .doubts = inherited(weight.doubts)};
    if (side == Target) {
        method.ops = {step("pad", {{"dim", 0}, {"before", values}, {"with", 0}}),
                      step("concat", {{"dim", 0}})};
        method.ops.front().when = "part == 1";
        method.what = "fused, with zeros for the keys";
        return {{{query.key, value.key}, {fused.key}, std::make_shared<LinkMethod>(method)}};
    }
    method.what = "a slice";
    method.doubts.push_back({Doubt::Kind::Dropped,
                             "the keys' part of this bias is left out, which is harmless "
                             "unless they are rotated or normalised"});
    const auto slice = [&](const Member &part, std::int64_t start) {
        method.ops = {step("slice", {{"dim", 0}, {"start", start}, {"stop", start + part.tensor->count()}})};
        method.also = start == 0;
        return TensorLink{{fused.key}, {part.key}, std::make_shared<LinkMethod>(method)};
    };
    return {slice(query, 0), slice(value, queries + values)};
}

} // namespace

TensorLinks linksAroundKeyBias(const ModelPair &models, const std::array<Layers, 2> &left,
                               const TensorLinks &links, const Context &context)
{
    TensorLinks found;
    const std::array trees = {&models.source, &models.target};
    for (const Side side : {Source, Target}) {
        // Fused biases by the key of their weight, and the others by the name of their attention layer.
        std::unordered_map<std::string_view, const Layer *> fused;
        std::map<std::pair<std::string_view, Words>, const Layer *> parts;
        for (const Layer *layer : left[side]) {
            context.throwIfStopped();
            if (isLoneBias(layer) && layer->says("query") && layer->says("key") && layer->says("value"))
                fused[trees[side]->layerOf(layer->main().key)->main().key] = layer;
        }
        for (const Layer *layer : fused.empty() ? Layers() : left[1 - side]) {
            context.throwIfStopped();
            const std::vector<Words> &words = layer->meaning->bySegment;
            if (isLoneBias(layer) && words.size() >= 2) {
                Words part = words[words.size() - 2];
                std::erase_if(part,
                              [](const std::string &word) { return !hasWord(vocabulary().parts, word); });
                parts[{parentOf(parentOf(layer->name)), part}] = layer;
            }
        }
        for (std::size_t i = 0; !parts.empty() && i < links.size(); ++i) {
            context.throwIfStopped();
            const std::array ends = {links[i].from.front(), links[i].to.front()};
            const auto bias = fused.find(ends[side]);
            if (bias == fused.end())
                continue;
            const std::string_view layer = parentOf(trees[1 - side]->layerOf(ends[1 - side])->name);
            const Layer *query = parts[{layer, {"query"}}];
            const Layer *value = parts[{layer, {"value"}}];
            if (query && value)
                std::ranges::move(
                    linksFor(bias->second->main(), side, query->main(), value->main(), *links[i].method),
                    std::back_inserter(found));
        }
    }
    return found;
}

} // namespace tensorgraft::matching
