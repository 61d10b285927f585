#include "core/match/assign/block_order.h"

#include <set>

namespace tensorgraft::matching {
namespace {

void addDoubt(Pairing &pairing, const char *text, std::optional<Pairing> rival)
{
    pairing.doubts.push_back({Doubt::Kind::LayerOrder, text});
    if (rival)
        pairing.rivals.insert(pairing.rivals.begin(), std::move(*rival));
}

/// One model's layers in blocks, by their names.
struct Blocks {
    std::map<std::pair<std::string_view, Numbers>, const Layer *> layers;
    std::set<std::int64_t> numbers;

    /// The same layers so many blocks on, unless one has no such namesake.
    std::optional<std::vector<Layers>> shifted(std::vector<Layers> parts, std::int64_t by) const
    {
        for (Layers &instances : parts) {
            for (const Layer *&layer : instances) {
                Numbers later = layer->numbered.numbers;
                later.front() += by;
                const auto found = layers.find({layer->numbered.skeleton, later});
                if (found == layers.end())
                    return std::nullopt;
                layer = found->second;
            }
        }
        return parts;
    }
};

} // namespace

std::optional<std::array<Layers, 2>> toSameDepth(std::array<Layers, 2> layers)
{
    std::array<std::map<std::int64_t, std::uint64_t>, 2> elements;
    for (const Side side : {Source, Target}) {
        std::erase_if(layers[side], [](const Layer *layer) { return layer->repeats == 0; });
        for (const Layer *layer : layers[side]) {
            if (layer->numbered.through(0) != layers[side].front()->numbered.through(0))
                return std::nullopt;
            elements[side][layer->numbered.numbers.front()] +=
                static_cast<std::uint64_t>(layer->main().tensor->count());
        }
    }
    const auto blocks = std::min(std::ssize(elements[Source]), std::ssize(elements[Target]));
    if (blocks == 0 || elements[Source].size() == elements[Target].size())
        return std::nullopt;
    for (const Side side : {Source, Target}) {
        const auto differs = [&](const auto &block) {
            return block.second != elements[Source].begin()->second;
        };
        if (std::ranges::any_of(elements[side], differs))
            return std::nullopt;
        const std::int64_t last = std::next(elements[side].begin(), blocks - 1)->first;
        std::erase_if(layers[side],
                      [&](const Layer *layer) { return layer->numbered.numbers.front() > last; });
    }
    return layers;
}

void doubtFirstBlocks(std::span<Pairing> pairings, const std::array<Layers, 2> &all, const Context &context)
{
    std::array<Blocks, 2> blocks;
    for (const Side side : {Source, Target}) {
        for (const Layer *layer : all[side]) {
            context.throwIfStopped();
            if (layer->repeats == 0)
                continue;
            blocks[side].layers.try_emplace({layer->numbered.skeleton, layer->numbered.numbers}, layer);
            blocks[side].numbers.insert(layer->numbered.numbers.front());
        }
    }
    const std::int64_t more = std::ssize(blocks[Source].numbers) - std::ssize(blocks[Target].numbers);
    const Side deeper = more > 0 ? Source : Target;
    for (Pairing &pairing : pairings) {
        context.throwIfStopped();
        if (pairing.firstAt(Source).name == pairing.firstAt(Target).name)
            continue;
        std::optional<Pairing> last;
        if (const auto parts = blocks[deeper].shifted(pairing.partsAt(deeper), std::abs(more)))
            last = deeper == Source ? Pairing{*parts, pairing.to} : Pairing{pairing.from, *parts};
        addDoubt(pairing, "one model has more blocks than the other; the first ones are paired",
                 std::move(last));
    }
}

void doubtReversedBlocks(std::vector<Pairing> &pairings, const Context &context)
{
    using Names = std::pair<std::string_view, std::string_view>;
    const auto outerBlocks = [](const Pairing &pairing) {
        const Layer &a = pairing.firstAt(Source);
        const Layer &b = pairing.firstAt(Target);
        return a.repeats == 0 || b.repeats == 0 ? Names()
                                                : Names(a.numbered.through(0), b.numbered.through(0));
    };
    std::map<Names, std::vector<std::pair<std::int64_t, std::int64_t>>> indices;
    std::map<Names, Names> blocks;
    for (const Pairing &pairing : pairings) {
        context.throwIfStopped();
        const NumberedKey &a = pairing.firstAt(Source).numbered;
        const NumberedKey &b = pairing.firstAt(Target).numbered;
        if (outerBlocks(pairing) == Names() || !pairing.doubts.empty())
            continue;
        indices[{a.skeleton, b.skeleton}].emplace_back(a.numbers.front(), b.numbers.front());
        blocks[{a.skeleton, b.skeleton}] = outerBlocks(pairing);
    }
    std::set<Names> reversed;
    for (auto &[names, pairs] : indices) {
        std::ranges::sort(pairs);
        if (pairs.front().second > pairs.back().second)
            reversed.insert(blocks[names]);
    }
    for (Pairing &pairing : pairings) {
        if (!reversed.contains(outerBlocks(pairing)))
            continue;
        std::optional<Pairing> backwards;
        if (pairing.size() > 1 && pairing.stackSize() == 1) {
            backwards = Pairing{pairing.from, pairing.to};
            // Only the outermost number runs the other way.
            for (Layers &instances : backwards->from)
                std::ranges::stable_sort(instances, std::greater(),
                                         [](const Layer *layer) { return layer->numbered.numbers.front(); });
        }
        addDoubt(pairing, "the two models number these blocks in different orders", std::move(backwards));
    }
}

void doubtNumbering(std::vector<Pairing> &pairings, const Context &context)
{
    for (Pairing &pairing : pairings) {
        context.throwIfStopped();
        const Side side = pairing.firstAt(Source).numberingDoubt ? Source : Target;
        const char *doubt = pairing.firstAt(side).numberingDoubt;
        if (!doubt)
            continue;
        Pairing other{pairing.from, pairing.to};
        bool isWhole = true;
        for (Layers &instances : side == Source ? other.from : other.to) {
            for (const Layer *&layer : instances) {
                // A stand-in is a whole layer, and this may be a bias that has lost its weight.
                isWhole = isWhole && layer->standIn && layer->standIn->main().role == layer->main().role;
                layer = layer->standIn;
            }
        }
        addDoubt(pairing, doubt, isWhole ? std::optional(std::move(other)) : std::nullopt);
    }
}

} // namespace tensorgraft::matching
