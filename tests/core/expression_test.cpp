#include "core/base/json.h"
#include "core/plan/scope.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

#include <fmt/core.h>

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

using Cases = std::vector<std::pair<std::string, std::string>>;

std::string valueOf(const std::string &expression, const CheckpointPtr &file = checkpointOf({}))
{
    const Rooted side(file);
    try {
        return toJson(evaluate(parseExpression(expression), RecipeScope({}, {}, &side, &side, {})));
    } catch (const Error &error) {
        return error.what();
    }
}

CheckpointPtr trainingRun()
{
    const NodePtr weights = map({{"fc.weight", tensorNode(counting({2, 2}))},
                                 {"fc.bias", tensorNode(counting({2}))},
                                 {"step", valueNode(5)}});
    const NodePtr arguments = objectNode(
        "argparse.Namespace", {{{"heads"}, valueNode(4)}, {{"device"}, objectNode("torch.device")}});
    return std::make_shared<Checkpoint>(
        Contents{.tree = map({{"model", weights},
                              {"step", valueNode(9)},
                              {"args", arguments},
                              {"hyper_parameters", treeOf(parseJson(R"({"net": {"depths": [2, 6]}})"))}}),
                 .metadata = {{"llama.head_count", "8"},
                              {"version", "1.10"},
                              {"name", "tiny"},
                              {"config", R"({"causal":true})"},
                              {"tokens", "<32000 items>"}}});
}

const std::string byPosition = R"(
let:
  old: <keys_in_order('<k...>')>
  new: <target_keys_in_order('<k...>')>
rules:
  - from: <k...>
    to: <new[old.index(source.key)]>
)";

} // namespace

class ExpressionTest : public QObject {
    Q_OBJECT

private slots:
    void textsAndListsReadLikePython()
    {
        for (const auto &[expression, expected] : Cases{
                 {"['a..b'.split('.'), ' a  b '.split(), 'a.b.c'.split('.', 1), ''.split('.'), ''.split()]",
                  R"([["a", "", "b"], ["a", "b"], ["a", "b.c"], [""], []])"},
                 {"'/'.join(p for p in 'a.3.b'.split('.')[::-1] + [7])", R"("b/3/a/7")"},
                 {"[range(6)[::2], range(6)[4:0:-2], 'abc'[::-1], range(3)[::2 ** 62], range(3)[1::]]",
                  R"([[0, 2, 4], [4, 2], "cba", [0], [1, 2]])"},
                 {"[a * b for a in range(1, 4) if a != 2 for b in range(a) if b if b < 3]", "[3, 6]"},
                 {"[[a + b for b in range(a)] for a in range(3)]", "[[], [1], [2, 3]]"},
                 {"[a for a in [[1, 2], [3]] for a in a]", "[1, 2, 3]"},
                 {"{b: i + a for i, (a, b) in enumerate(zip([5, 7], ['x', 'y']), 1)}", R"({"x": 6, "y": 9})"},
                 {"[k + v for k, v in {'b': 'x'}.items()] + [k for k in {'c': 1}]", R"(["bx", "c"])"},
                 {"sorted([[2, 'a'], [1, 'b'], [1]]) + sorted(['b', 'a'])",
                  R"([[1], [1, "b"], [2, "a"], "a", "b"])"},
                 {"[[4, 5, 5].index(5), [str(n % 40) for n in range(90)].index('39'), 50 in range(50)]",
                  "[1, 39, false]"},
                 {"[{n: n * n for n in range(50)}.get(k, -1) for k in (7, 50)]", "[49, -1]"},
                 {"['a.b'.replace({'a': 'b', 'b': 'c'}), float('1e-2')]", R"(["c.c", 0.01])"},
             }) {
            QCOMPARE(valueOf(expression), expected);
        }
    }

    void joinUndoesSplit()
    {
        std::mt19937 random(1);
        for (int round = 0; round < 300; ++round) {
            std::string text(random() % 9, 'a');
            std::ranges::generate(text, [&] { return "ab."[random() % 3]; });
            const std::string separator = Texts{".", "a", "aa", "b."}[random() % 4];
            QCOMPARE(valueOf(fmt::format("'{1}'.join('{0}'.split('{1}'))", text, separator)), toJson(text));
            QCOMPARE(valueOf(fmt::format("'-'.join('{}'.split('{}'))", text, separator)),
                     valueOf(fmt::format("'{}'.replace('{}', '-')", text, separator)));
        }
    }

    void slipsAndExcessesSayWhy()
    {
        for (const auto &[expression, cause] : Cases{
                 {"[1][::0]", "cannot be zero"},
                 {"'é'[::-1]", "break up the characters"},
                 {"'a'.split('')", "something to look for"},
                 {"['a'].join('.')", "separator comes first"},
                 {"zip([1, 2], [1])", "has 2 and 1 items"},
                 {"[a for a, b in [[1]]]", "cannot be unpacked into 2 names"},
                 {"['a'].index('b')", "is not in"},
                 {"sorted([1, 'a'])", "expected a number"},
                 {"float('1x')", "is not a number"},
                 {"[0 for r in [range(9999)] for e in [[]] for a in r for b in r for c in e]",
                  "too much time"},
                 {"[-1 in r for r in [range(9999)] for a in r]", "too much time"},
                 {"[len(keys(f'<k{n}>')) + len(r[:]) for r in [range(9999)] for n in r]", "too much time"},
                 {"''.join(['abc'] * 9999).join(['a'] * 9999)", "longer than"},
             }) {
            VERIFY_CONTAINS(valueOf(expression), cause);
        }
    }

    void aLoopBindsItsNamesOnlyForWhatFollows()
    {
        QCOMPARE(
            joinText(namesIn(parseExpression("[[a, b, c, d] for a in b for b, c in a + c if c] + a")), " "),
            "b c d a");
    }

    void plainValuesAndMetadataAreRead()
    {
        for (const auto &[expression, expected] : Cases{
                 {"[value('step'), value('/step'), value('model/step'), target_value('step')]",
                  "[5, 9, 5, 5]"},
                 {"[value('args/heads'), value('args').heads, value('epoch', None)]", "[4, 4, null]"},
                 {"[value('hyper_parameters/net/depths'), value('hyper_parameters').net.depths[1]]",
                  "[[2, 6], 6]"},
                 {"[metadata('llama.head_count') // 2, metadata('version'), target_metadata('name')]",
                  R"([4, "1.10", "tiny"])"},
                 {"[metadata('config').causal, metadata('other', 3)]", "[true, 3]"},
             }) {
            QCOMPARE(valueOf(expression, trainingRun()), expected);
        }
        for (const auto &[expression, cause] : Cases{
                 {"value('args/haeds')", "the nearest is 'args/heads'"},
                 {"value('fc.bias', 1)", "is a tensor"},
                 {"value('args/device')", "is a torch.device"},
                 {"metadata('nmae')", "the nearest is 'name'"},
                 {"len(metadata('tokens'))", "too long to be read"},
             }) {
            VERIFY_CONTAINS(valueOf(expression, trainingRun()), cause);
        }
    }

    void slashesInFlatKeysMakeContainers()
    {
        const CheckpointPtr flat = nested(map({{"w", tensorNode(counting({1}))},
                                               {"args/net/width", valueNode(8)},
                                               {"args/heads", valueNode(4)},
                                               {"args/net/act", valueNode("gelu")}}));
        QCOMPARE(valueOf("value('args', None)", flat), R"({"net": {"width": 8, "act": "gelu"}, "heads": 4})");
    }

    void eachSourceHasItsOwnValues()
    {
        PlanRequest request = requestOf(R"(
rules:
  - from: b/fc.bias
    to: <value('b/args/heads')>.<value('b/step')>.<value('/b/step')>.<metadata('b/name')>.<value('args', 0)>
unmatched: drop
)",
                                        {{"x", counting({1})}});
        request.sources.push_back({trainingRun(), "b"});
        QCOMPARE(keysOf(makePlan(request)), "4.5.9.tiny.0");
    }

    void aReversalDoesNotMakeUpValues()
    {
        const std::string recipe =
            "rules: [{from: a, to: b, ops: [{negate: , when: \"value('flip', True)\"}]}]\nunmatched: error";
        QCOMPARE(kindsOf(reversePlanOf(recipe, {{"b", counting({2})}})), "irreversible");
        const Plan plan = reversePlanOf(recipe, {{"b", counting({2}, 1)}}, {{"a", counting({2})}});
        QCOMPARE(valuesAt(plan, "a"), Floats({-1, -2}));
        VERIFY_CONTAINS(
            kindsOf(reversePlanOf("rules: [{from: a, when: \"value('flip', True)\", ops: [negate]}]",
                                  {{"a", counting({2})}})),
            "irreversible");
    }

    void functionsLeaveTheirNamesFree()
    {
        QCOMPARE(keysOf(planOf(R"(
params: {value: 1, metadata: 2}
let: {split: 3, zip: <index + 1>}
rules: [{from: <index>.<join>, to: <value><metadata><split><zip><join>}]
)",
                               {{"3.w", counting({1})}})),
                 "1234w");
    }

    /// So many that neither a search for each key nor a copy of the lists would get through.
    void keysPairUpByPosition()
    {
        constexpr int count = 60'000;
        const std::string prefix(100, 'p');
        NamedTensors source;
        NamedTensors target;
        for (int i = 0; i < count; ++i) {
            source.emplace_back(prefix + std::to_string(i * 7919 % count), counting({1}));
            target.emplace_back(prefix + std::to_string(count - i), counting({1}));
        }
        const Plan plan = planOf(byPosition, source, target);
        QCOMPARE(kindsOf(plan), "");
        for (int i = 0; i < count; ++i)
            QCOMPARE(plan.find(target[i].first)->sources.at(0), source[i].first);
    }

    void anOrderWithoutMeaningIsRefused()
    {
        const TensorPtr one = counting({1});
        const CheckpointPtr unsorted = checkpointOf({{"b.10", one}, {"b.2", one}, {"a", one}});
        QCOMPARE(valueOf("keys_in_order('<k...>') + keys('<k...>')", unsorted),
                 R"(["b.10", "b.2", "a", "a", "b.2", "b.10"])");
        Contents sorting = unsorted->contents();
        sorting.orderHasMeaning = false;
        const auto sorted = std::make_shared<Checkpoint>(sorting);
        VERIFY_CONTAINS(valueOf("target_keys_in_order('<k...>')", sorted), "the target's keys are sorted");
        VERIFY_CONTAINS(
            valueOf(
                "keys_in_order('b.<i>')",
                checkpointOf({{"n", shapeOnly({}, DType::Int64)}, {"a", one}, {"b.10", one}, {"b.2", one}})),
            "the source's keys are sorted");

        PlanRequest request = requestOf("require: [{that: \"keys_in_order('x/<k...>')\"}]", {});
        request.sources = {{unsorted}, {sorted, "x"}};
        QCOMPARE(kindsOf(makePlan(request)), "requirement");
        request.sources = {{sorted}, {unsorted, "x"}};
        QCOMPARE(kindsOf(makePlan(request)), "");
    }
};

QTEST_APPLESS_MAIN(ExpressionTest)
#include "expression_test.moc"
