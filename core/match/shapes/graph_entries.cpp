#include "core/match/shapes/graph_entries.h"

#include "core/base/text.h"
#include "core/formats/graph_use.h"
#include "core/match/shapes/conventions.h"

#include <fmt/core.h>

#include <span>

namespace tensorgraft::matching {
namespace {

using Use = GraphUse::Role;

/// A leaf of the conventions.
constexpr std::string_view rightFactor = "matmul";

struct Used {
    Entry entry;
    const GraphUse *use = nullptr;
};

bool isMadeUp(std::string_view key)
{
    const std::string_view stem = key.substr(0, key.find_last_not_of("0123456789") + 1);
    const bool isNumbered = stem.size() < key.size() && (stem.empty() || stem.ends_with('_'));
    return (isNumbered && key.find_first_of("./") == key.npos) || hasAnyOf(key, conventions().madeUp);
}

/// A key's layer and its leaf; the leaf is null when the key has none.
std::pair<std::string_view, const Vocabulary::Leaf *> layerAndLeafOf(std::string_view key)
{
    const auto &leaves = vocabulary().leaves;
    const std::size_t cut = key.find_last_of("./_");
    const auto leaf = leaves.find(key.substr(cut + 1));
    if (leaf == leaves.end() || isMadeUp(key) || (cut != key.npos && key[cut] == '_' && !leaf->second.affix))
        return {};
    return {key.substr(0, cut == key.npos ? 0 : cut), &leaf->second};
}

bool isRecurrent(const GraphUse &use)
{
    return use.role >= Use::InputGates;
}

std::string leafFor(const GraphUse &use)
{
    const std::string variant = use.resetsFirst ? "_reset_first" : "";
    switch (use.role) {
    case Use::Matrix: return std::string(use.outputsLast ? rightFactor : "weight");
    case Use::Bias: return "bias";
    case Use::Mean: return "running_mean";
    case Use::Variance: return "running_var";
    case Use::InputGates: return "graph_input" + variant;
    case Use::HiddenGates: return "graph_hidden" + variant;
    case Use::GateBiases: return "graph_biases" + variant;
    default: return "weight";
    }
}

/// Names the layers of one graph, in their order.
class Namer {
public:
    /// Takes the tensors of one operator, and the bias that follows it.
    void name(std::span<Used> layer)
    {
        std::optional<std::string> module;
        std::string fresh;
        for (const auto &[entry, use] : layer) {
            if (const auto [named, leaf] = layerAndLeafOf(entry.key); leaf && !module && !isRecurrent(*use))
                module = named;
        }
        for (auto &[entry, use] : layer) {
            if (use->role == Use::Other || use->role == Use::Setting)
                continue;
            if (const auto [named, leaf] = layerAndLeafOf(entry.key); leaf && !isRecurrent(*use)) {
                const Layout shown = use->outputsLast ? Layout::OutputsLast : Layout::OutputsFirst;
                if (use->role == Use::Matrix && leaf->layout != shown)
                    entry.alias = joined(std::string(named), leafFor(*use));
            } else if (isMadeUp(entry.key) || isRecurrent(*use)) {
                // Torch counts namesakes as Keras does, `fc` and `fc_1`, which the layer tree reads before a
                // slash.
                if (!module && fresh.empty())
                    fresh = freshName(*use, layer) + '/';
                entry.alias = module ? joined(*module, leafFor(*use)) : fresh + leafFor(*use);
            }
        }
    }

private:
    static std::string joined(const std::string &module, const std::string &last)
    {
        return module.empty() ? last : module + '.' + last;
    }

    /// By the module that it was traced in, or else by its kind and its place among those.
    std::string freshName(const GraphUse &use, std::span<const Used> layer)
    {
        const auto has = [&](Use role) {
            return std::ranges::any_of(layer, [&](const Used &used) { return used.use->role == role; });
        };
        const std::string stem = !use.module.empty() || isRecurrent(use) ? use.module
                                 : has(Use::Matrix)                      ? "linear"
                                 : has(Use::Kernel)                      ? "conv"
                                 : has(Use::TransposedKernel)            ? "deconv"
                                                                         : "norm";
        const int number = m_counts[stem]++;
        if (isRecurrent(use))
            return joined(stem, std::to_string(number)) + (use.runsBackward ? ".backward" : "");
        return use.module.empty() || number > 0 ? fmt::format("{}_{}", stem, number) : stem;
    }

    std::unordered_map<std::string, int> m_counts;
};

bool isFoldable(const Rooted &model, const Layer &layer)
{
    const GraphUse *use = graphUseOf(*model.find(layer.main().key)->node);
    return use && layer.member(Role::Bias) &&
           (use->role == Use::Kernel || use->role == Use::TransposedKernel || use->role == Use::Matrix);
}

} // namespace

std::vector<Entry> placedEntriesOf(const Rooted &model, const Rooted &other)
{
    std::vector<Entry> entries;
    std::vector<Used> used;
    for (const Item *item : model.items()) {
        if (!item->isTensor())
            continue;
        Entry entry{model.keyOf(*item), item->tensor()};
        const GraphUse *use = graphUseOf(*item->node);
        const Item *namesake = use ? other.find(entry.key) : nullptr;
        if (!use || (namesake && !graphUseOf(*namesake->node) && isMadeUp(entry.key)))
            entries.push_back(std::move(entry));
        else if (!isGraphConstant(*item))
            used.push_back({std::move(entry), use});
    }
    std::ranges::stable_sort(used, {},
                             [](const Used &one) { return std::pair(one.use->step, one.use->role); });
    Namer namer;
    for (auto first = used.begin(); first != used.end();) {
        const auto last = std::find_if(first, used.end(),
                                       [&](const Used &one) { return one.use->step != first->use->step; });
        namer.name({first, last});
        first = last;
    }
    for (Used &one : used)
        entries.push_back(std::move(one.entry));
    return entries;
}

bool isGraphConstant(const Item &item)
{
    const GraphUse *use = graphUseOf(*item.node);
    if (!use || (use->role != Use::Other && use->role != Use::Setting))
        return false;
    const Tensor &tensor = *item.tensor();
    return use->role == Use::Setting ||
           (isMadeUp(item.key) &&
            (tensor.count() <= 1 || tensor.dtype() == DType::Int64 || tensor.dtype() == DType::Bool));
}

bool isRightFactor(const Layer &layer)
{
    return layer.main().leaf == rightFactor;
}

bool contradictsItsName(const Layer &layer)
{
    const Vocabulary::Leaf *leaf = layerAndLeafOf(layer.main().key).second;
    return leaf && leaf->layout != Layout::Unknown && leaf->layout != layer.usualLayout();
}

void doubtFoldedNorms(const ModelPair &models, const Taken &taken, TensorLinks &links, const Context &context)
{
    for (const Side side : {Source, Target}) {
        const KeySet &linked = side == Source ? taken.targets : taken.sources;
        std::unordered_set<std::int64_t> channels;
        for (const Layer *layer : models.tree(side == Source ? Target : Source).layers()) {
            if (const Member *mean = layer->member(Role::Mean); mean && !linked.contains(mean->key))
                channels.insert(mean->tensor->count());
        }
        for (std::size_t i = 0; !channels.empty() && i < links.size(); ++i) {
            context.throwIfStopped();
            const Layer &layer =
                *models.tree(side).layerOf((side == Source ? links[i].from : links[i].to).front());
            if (!links[i].method->evidence.isFromValues() && isFoldable(models.files[side], layer) &&
                channels.contains(layer.member(Role::Bias)->tensor->count())) {
                ownMethod(links[i]).doubts.push_back(
                    {Doubt::Kind::Values,
                     "the exporter may have folded a batch norm into this layer, which the "
                     "other model has apart; export without constant folding"});
            }
        }
    }
}

} // namespace tensorgraft::matching
