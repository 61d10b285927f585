// Linking by hand among many layers: a sample of them gives what all would, and other links stay as they are.

#include "core/edit/link_edits.h"
#include "core/edit/rule_placement.h"
#include "core/match/dragged_links.h"
#include "core/recipe/format_recipe.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

#include <fmt/core.h>

#include <map>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// A mixture of experts.
struct Layout {
    std::string layer = "blocks.";
    std::string expert = ".moe.";
    std::vector<std::pair<std::string, Shape>> leaves = {
        {".gate.weight", {3, 5}}, {".up.weight", {3, 5}}, {".down.weight", {5, 3}}};
    int layers = 14;
    int firstLayer = 0;
    int layerStep = 1;
    int dense = 0;
    int experts = 12;
    /// Every so many layers have fewer experts.
    int prunedEvery = 0;
    bool isStacked = false;
    /// Whether the experts are counted through all layers.
    bool isFlat = false;
    /// An expert that is wider than the others, counted through all layers.
    int odd = -1;

    std::string nameOf(int at) const { return layer + std::to_string(firstLayer + layerStep * at); }
    std::string nameOf(int at, int number) const
    {
        return isFlat ? "experts." + std::to_string(at * experts + number)
                      : nameOf(at) + expert + std::to_string(number);
    }
};

NamedTensors tensorsOf(const Layout &layout)
{
    NamedTensors tensors = {{"embed.weight", shapeOnly({50, 5})}};
    for (int at = 0; at < layout.layers; ++at) {
        tensors.emplace_back(layout.nameOf(at) + ".norm.weight", shapeOnly({5}));
        const int experts = layout.experts - (layout.prunedEvery > 0 && at % layout.prunedEvery == 0 ? 3 : 0);
        for (const auto &[leaf, shape] : layout.leaves) {
            if (at < layout.dense) {
                tensors.emplace_back(layout.nameOf(at) + ".mlp" + leaf, shapeOnly(shape));
            } else if (layout.isStacked) {
                tensors.emplace_back(layout.nameOf(at) + ".experts" + leaf,
                                     shapeOnly({experts, shape[0], shape[1]}));
            } else {
                for (int number = 0; number < experts; ++number)
                    tensors.emplace_back(
                        layout.nameOf(at, number) + leaf,
                        shapeOnly(
                            {shape[0] + (at * layout.experts + number == layout.odd ? 4 : 0), shape[1]}));
            }
        }
    }
    return tensors;
}

struct Drop {
    Layout source;
    Layout target;
    Texts from;
    Texts to;
};

Drop randomDrop(std::mt19937 &random)
{
    const auto below = [&](int count) { return static_cast<int>(random() % count); };
    Layout source{.layers = 8 + below(8),
                  .dense = below(3),
                  .experts = 9 + below(8),
                  .prunedEvery = below(3) == 0 ? 2 + below(6) : 0};
    Layout target = source;
    target.layer = below(4) == 0 ? "layers_" : "layers.";
    target.expert = ".experts.";
    const int at = source.dense + below(4);
    const int number = below(6);
    switch (below(12)) {
    case 0: target.firstLayer = 1 + below(3); break;
    case 1: target.layers += below(2) == 0 ? source.layers : -2; break;
    case 2: target.experts += below(2) == 0 ? source.experts : 2; break;
    case 3: source.experts += 7; break;
    case 4: target.odd = below(source.layers * source.experts); break;
    case 5: source.odd = target.odd = below(source.layers * source.experts); break;
    case 6: target.layerStep = 2; break;
    case 7: target.isStacked = true; break;
    case 8:
        target.leaves = {{".gate.kernel", {5, 3}}, {".up.kernel", {5, 3}}, {".down.kernel", {3, 5}}};
        break;
    case 9: target.leaves = {{".gate_up.weight", {6, 5}}, {".down.weight", {5, 3}}}; break;
    case 10: target.isFlat = true; break;
    default: break;
    }
    const std::string ours = source.nameOf(at, number);
    const std::string theirs = target.isStacked ? target.nameOf(at) + ".experts" : target.nameOf(at, number);
    switch (below(5)) {
    case 0: return {source, target, {source.nameOf(at)}, {target.nameOf(at)}};
    case 1: return {source, target, {ours}, {theirs}};
    case 2: return {source, target, {ours + ".down"}, {theirs + ".down"}};
    case 3: return {source, target, {source.nameOf(at) + ".norm"}, {target.nameOf(at) + ".norm"}};
    default: break;
    }
    if (target.leaves.size() == 2)
        return {source, target, {ours + ".gate", ours + ".up"}, {theirs + ".gate_up"}};
    return {source, target, {ours + ".gate.weight"}, {theirs + target.leaves[0].first}};
}

using Making = std::map<std::string, std::string>;

Making makingIn(const Plan &plan)
{
    Making making;
    for (const PlannedTensor &planned : plan.tensors)
        making[planned.key] = planned.expression;
    return making;
}

Texts sorted(Texts keys)
{
    std::ranges::sort(keys);
    return keys;
}

bool isToldBySample(const Rooted &source, const Rooted &target, const Drop &drop)
{
    using namespace matching;
    const LayerSample sample(source, target, drop.from, drop.to);
    const TensorLinks links =
        linksForDrag(source, target, drop.from, drop.to, LinkScope::EveryLayer, &sample).links;
    Keys keys;
    for (const Item *item : sample.items()[Source])
        keys.push_back(source.keyOf(*item));
    return !links.empty() && 2 * keys.size() < source.items().size() &&
           sample.speaksForAll(links, generalise(links, keys, Generality::Exact, {}));
}

PlanRequest linked(PlanRequest request, const LinkRequest &link)
{
    request.recipe = addLink(request, link).recipe;
    return request;
}

} // namespace

class LinkTest : public QObject {
    Q_OBJECT

private slots:
    void aSampleGivesWhatAllLayersWould()
    {
        std::mt19937 random(19);
        int sampled = 0;
        for (int round = 0; round < 60; ++round) {
            const Drop drop = randomDrop(random);
            const LinkScope scope = round % 8 == 0 ? LinkScope::TheseKeysOnly : LinkScope::EveryLayer;
            const PlanRequest request = requestOf("", tensorsOf(drop.source), tensorsOf(drop.target));
            const Rooted source(request.sources[0].checkpoint);
            const Rooted target(request.target);
            const LinkProposal quick = proposeLink(source, target, drop.from, drop.to, scope, 0);
            const LinkProposal full = proposeLink(source, target, drop.from, drop.to, scope, SIZE_MAX);
            const std::string told =
                fmt::format("round {}: {} onto {}\n{}\n{}\nand from all layers\n{}\n{}", round, drop.from[0],
                            drop.to[0], quick.summary, formatRecipe({.rules = quick.rules}), full.summary,
                            formatRecipe({.rules = full.rules}));
            QVERIFY2(quick.summary == full.summary && describe(quick.doubts) == describe(full.doubts),
                     told.c_str());
            QVERIFY2(sorted(quick.filled) == sorted(full.filled) && sorted(quick.used) == sorted(full.used),
                     told.c_str());
            const auto makingOf = [&](const LinkProposal &proposal) {
                return makingIn(
                    planWith(request, {.rules = proposal.rules, .unmatched = Recipe::Unmatched::Drop}));
            };
            const Making making = makingOf(quick);
            QVERIFY2(making == makingOf(full) && making.size() == quick.filled.size(), told.c_str());
            sampled += isToldBySample(source, target, drop) ? 1 : 0;
        }
        QVERIFY2(sampled > 20, std::to_string(sampled).c_str());
    }

    void aSampleDoesNotTakeAStrideForAnOffset()
    {
        const Layout ours{.experts = 15, .prunedEvery = 5};
        Layout theirs = ours;
        theirs.layer = "layers.";
        theirs.layerStep = 2;
        const PlanRequest request = requestOf("", tensorsOf(ours), tensorsOf(theirs));
        const LinkProposal proposal =
            proposeLink(Rooted(request.sources[0].checkpoint), Rooted(request.target), {"blocks.3.moe.2.up"},
                        {"layers.6.moe.2.up"}, LinkScope::EveryLayer, 0);
        QCOMPARE(proposal.rules.size(), 1);
        QCOMPARE(proposal.rules[0].to, Texts{"layers.<2*i>.moe.<j>.up.weight"});
    }

    void aLinkInTheWayIsNamedAndThenReplaced()
    {
        const Layout target{.layer = "layers.", .expert = ".experts.", .layers = 2, .experts = 2};
        const PlanRequest request =
            linked(requestOf("", tensorsOf({.layers = 2, .experts = 2}), tensorsOf(target)),
                   {{"blocks.0.moe.0"}, {"layers.0.experts.0"}});
        LinkRequest link{{"blocks.0.moe.0.up"}, {"layers.0.experts.0.gate"}};
        const LinkResult asked = addLink(request, link);
        QCOMPARE(asked.recipe.text, request.recipe.text);
        QCOMPARE(asked.taken.size(), 4);
        QCOMPARE(asked.taken.back(), "layers.1.experts.1.gate.weight");
        QCOMPARE(asked.abandoned.size(), 4);
        QCOMPARE(asked.abandoned.back(), "layers.1.experts.1.up.weight");

        link.conflicts = LinkRequest::Conflicts::Replace;
        const Making making = makingIn(makePlan(linked(request, link)));
        QCOMPARE(making.at("layers.1.experts.1.gate.weight"), "blocks.1.moe.1.up.weight");
        QCOMPARE(making.at("layers.1.experts.1.down.weight"), "blocks.1.moe.1.down.weight");
        QVERIFY(!making.contains("layers.1.experts.1.up.weight"));
    }

    void onlyOtherSourcesAreInTheWay()
    {
        const auto tensors = [](const Texts &keys, const Shape &shape) {
            NamedTensors named;
            for (const std::string &key : keys)
                named.emplace_back(key, counting(shape));
            return named;
        };
        const PlanRequest request = requestOf("rules: [{from: [a, b], to: both, ops: [{concat: 0}]}]\n",
                                              tensors({"a", "b"}, {2, 3}), tensors({"both"}, {4, 3}));
        QVERIFY(!addLink(request, {.from = {"a", "b"}, .to = {"both"}, .order = LinkRequest::Order::Stated})
                     .hasConflicts());
        QCOMPARE(
            addLink(request, {.from = {"b", "a"}, .to = {"both"}, .order = LinkRequest::Order::Stated}).taken,
            Texts{"both"});
    }

    void aNewLinkGetsASourceThatARuleHadTaken_data()
    {
        QTest::addColumn<std::string>("rule");
        QTest::newRow("dropped") << std::string("{drop: '<key...>'}");
        QTest::newRow("skipped") << std::string("{from: '<key...>', to: 'absent.<key>', optional: true}");
        QTest::newRow("failed") << std::string("{from: '<key...>', to: '<key + 1>'}");
        QTest::newRow("failed, as a later part")
            << std::string("{from: [c, a], to: '<1 // 0>', ops: [{concat: 0}]}");
    }

    void aNewLinkGetsASourceThatARuleHadTaken()
    {
        QFETCH(std::string, rule);
        const PlanRequest request = requestOf(
            "rules: [" + rule + "]\n", {{"a", counting({2})}, {"c", counting({3})}}, {{"b", counting({2})}});
        QCOMPARE(makingIn(makePlan(linked(request, {{"a"}, {"b"}}))), (Making{{"b", "a"}}));
    }

    void aNewLinkGetsASourceOfAJoinThatClashes()
    {
        const PlanRequest request =
            requestOf("rules: [{from: e, to: both}, {from: [c, a], to: both, ops: [{concat: 0}]}]\n",
                      {{"e", counting({5})}, {"c", counting({3})}, {"a", counting({2})}},
                      {{"b", counting({2})}, {"both", counting({5})}});
        QCOMPARE(makingIn(makePlan(linked(request, {{"a"}, {"b"}}))), (Making{{"b", "a"}, {"both", "e"}}));
    }
};

QTEST_APPLESS_MAIN(LinkTest)
#include "link_test.moc"
