#include "core/prove/repair/cells.h"

#include "core/prove/repair/routes.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

using Direction = Dataflow::Direction;

/// The layer for the state whose output is added to this one's, or null.
const Layer *recurrentBeside(const Layer &layer, const Side &side)
{
    constexpr std::size_t most = 256;
    const Dataflow &flow = side.flow;
    const auto passes = [&](NodeId id) {
        return keepsElements(flow.node(id)) || flow.cuts[id] || isOneOf(flow.node(id), {"add", "mul"});
    };
    const auto leadsOn = [&](NodeId id) { return passes(id) && flow.data[id].size() == 1; };
    const NodeId last = layer.nodes.back();
    for (const NodeId sum : layer.mixes && !layer.isBlind
                                ? flow.walk({last}, Direction::Downstream, most, leadsOn)
                                : std::vector<NodeId>()) {
        for (const NodeId id : isOneOf(flow.node(sum), {"add"})
                                   ? flow.walk({sum}, Direction::Upstream, 16, passes)
                                   : std::vector<NodeId>()) {
            if (const int at = side.layers.at[id];
                at >= 0 && side.layers.singles[at].isBlind && side.layers.singles[at].mixes)
                return &side.layers.singles[at];
        }
    }
    return nullptr;
}

/// For each of the teacher's weights for the input, that for the state. Empty where there is none.
std::vector<std::string> keysForState(const std::vector<std::string> &keys, const Side &teacher)
{
    std::vector<std::string> found;
    for (const std::string &key : keys) {
        const auto holder = std::ranges::find_if(teacher.layers.singles, [&](const Layer &layer) {
            return std::ranges::count(layer.keys(), key) > 0;
        });
        const Layer *beside =
            holder == teacher.layers.singles.end() ? nullptr : recurrentBeside(*holder, teacher);
        const std::size_t unit = beside && holder->main().keys[0] != key ? 1 : 0;
        if (!beside || unit >= beside->units.size())
            return {};
        found.push_back(beside->units[unit].keys[0]);
    }
    return found;
}

/// Where one kernel takes both, the state has the rest of it.
std::optional<Way> forState(Way way, const Side &teacher)
{
    if (way.kind != Way::Kind::Link)
        return std::nullopt;
    if (std::vector<std::string> keys = keysForState(way.from, teacher); !keys.empty()) {
        way.from = std::move(keys);
        return way;
    }
    const Shape &shape = teacher.weights().findTensor(way.from[0])->shape();
    if (way.ops.empty() || way.ops[0].name != "slice" || !way.ops[0].when.empty() || shape.size() != 2)
        return std::nullopt;
    Value &range = way.ops[0].arguments;
    if (!range.find("start") || !range.find("stop") || !range.find("dim"))
        return std::nullopt;
    const std::int64_t start = range.at("start").asInteger();
    const std::int64_t stop = range.at("stop").asInteger();
    range.set("start", start == 0 ? stop : 0);
    range.set("stop", start == 0 ? shape[resolveAxis(range.at("dim").asInteger(), 2)] : start);
    return way;
}

/// A GRU's last gate multiplies its recurrent bias, which is then no part of the sum.
std::vector<Way> withBothBiases(const Way &bias, const Side &teacher)
{
    const std::vector<std::string> others =
        bias.kind == Way::Kind::Link ? keysForState(bias.from, teacher) : std::vector<std::string>();
    if (others.empty() || bias.members > 1 || bias.part >= 0)
        return {};
    const auto sumWith = [&](bool dropsLast) {
        std::vector<Term> sums;
        for (std::size_t i = 0; i < others.size(); ++i) {
            Term other{{others[i]}, {}, teacher.weights().findTensor(others[i])->shape()};
            const Term own{{bias.from[i]}, {}, other.shape};
            if (const std::int64_t third = other.count() / 3; dropsLast && other.shape.size() == 1)
                other = other.sliced(0, 0, 2 * third)
                            .then(step("pad", {{"after", other.count() - 2 * third}}), own.shape);
            sums.push_back(combined("add", own, other));
        }
        const Term all = sideBySide(sums);
        return Way{.from = all.from, .ops = all.ops}.then(bias.ops);
    };
    return {sumWith(false), sumWith(true)};
}

} // namespace

Candidates likeInputLayer(const Layer &recurrent, const Alignment &alignment)
{
    const Side &student = alignment.student();
    const Side &teacher = alignment.teacher();
    const auto input = std::ranges::find_if(student.layers.singles, [&](const Layer &layer) {
        return alignment.waysOf(layer).size() == layer.keys().size() &&
               recurrentBeside(layer, student) == &recurrent;
    });
    if (input == student.layers.singles.end() || recurrent.units.size() > 2 || input->units.size() > 2)
        return {};
    const auto wayOf = [&](const Unit &unit) { return alignment.ways().at(unit.keys[0]); };
    const std::optional<Way> kernel = forState(wayOf(input->main()), teacher);
    if (!kernel)
        return {};
    const Ways ways = {{recurrent.main().keys[0], *kernel}};
    const std::optional<Way> bias =
        input->units.size() == 2 ? std::optional(wayOf(input->units[1])) : std::nullopt;
    Candidates all;
    if (recurrent.units.size() == 1) {
        all.push_back({0, ways});
        for (const Way &sum : bias ? withBothBiases(*bias, teacher) : std::vector<Way>())
            all.push_back({0, merged(ways, {{input->units[1].keys[0], sum}})});
        return all;
    }
    const Unit &own = recurrent.units[1];
    if (const std::optional<Way> like = bias ? forState(*bias, teacher) : std::nullopt)
        all.push_back({0, merged(ways, {{own.keys[0], *like}})});
    all.push_back({0, merged(ways, filled(own, 0, 0).ways)});
    return all;
}

} // namespace tensorgraft::proving
