#pragma once

#include "core/checkpoint/root.h"
#include "core/match/names/lexicon.h"
#include "core/match/rules/generalise.h"

#include <array>

namespace tensorgraft::matching {

using Items = std::vector<const Item *>;

/// Two models without most of their numbered layers. Of each long run of layers that hold the same names,
/// shapes and dtypes, in both models, the first two and the last stay. What is found among those holds for
/// the run, if speaksForAll() says so.
class LayerSample {
public:
    /// The layers that `from` and `to` name stay too, and the first of each tell how the models' numbers
    /// correspond.
    LayerSample(const Rooted &source, const Rooted &target, const Words &from, const Words &to);

    /// For each side, in the file's order.
    const std::array<Items, 2> &items() const { return m_items; }
    /// How many layers of the whole model `layer` stands for. `key` is one of the sample's that lies in it.
    std::size_t copiesOf(Side side, std::string_view layer, std::string_view key) const;
    /// Whether the rules take every layer of a run to its counterpart, or none of them.
    bool speaksForAll(const TensorLinks &links, const std::vector<GeneralRule> &rules) const;
    /// The keys that these of the sample stand for, in the file's order.
    Keys inEveryLayer(Side side, const Keys &sampled) const;

private:
    static constexpr std::size_t mostLevels = 4;
    using Path = std::array<std::int32_t, mostLevels>;

    /// An item of either model.
    struct Row {
        /// Its layer's numbers, as the source counts them.
        Path path{};
        /// A hash of all else: its side, name, shape and dtype.
        std::uint64_t kind = 0;
        /// A hash of the runs that it lies in, and of its numbers in those.
        std::uint64_t place = 0;
        /// Among its side's items.
        std::uint32_t position = 0;
        /// How many rows earlier it stands in the first layer of its run.
        std::uint32_t distance = 0;
        std::uint8_t side = 0;
        bool stays = true;
    };
    using Rows = std::span<Row>;

    static Path shifted(Path path, const Path &shift);
    static Row rowFor(std::string_view key);
    std::vector<Row> rowsOf(Side side, const Path &shift);
    void thin(Rows rows, std::size_t level);
    void thinRun(std::span<const Rows> run, std::size_t level);
    bool mayBeStacked(Rows layer, std::span<const Rows> list) const;

    std::array<const Rooted *, 2> m_models;
    /// By path, so that a layer's rows are adjacent, and in one order in all that are alike.
    std::vector<Row> m_rows;
    /// For each row, how many more layers its own stands for at each level.
    std::vector<Path> m_leftOut;
    std::vector<Path> m_named;
    /// The sizes of all axes.
    std::array<std::unordered_set<std::int64_t>, 2> m_sizes;
    std::array<Items, 2> m_items;
    /// Of the items that stay.
    std::array<std::unordered_map<std::string_view, std::size_t>, 2> m_rowOfKey;
};

} // namespace tensorgraft::matching
