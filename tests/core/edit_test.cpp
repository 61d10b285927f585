#include "core/base/text.h"
#include "core/edit/link_edits.h"
#include "core/edit/root_change.h"
#include "core/edit/rule_placement.h"
#include "core/edit/tensor_edits.h"
#include "core/ops/op.h"
#include "core/ops/presets.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <map>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

using Keys = std::vector<std::string>;

/// Each tensor is [2, 2], and counts up from ten times its position.
CheckpointPtr fileOf(const Keys &keys, const std::string &prefix = "")
{
    NamedTensors tensors;
    for (const std::string &key : keys)
        tensors.emplace_back(prefix + key, counting({2, 2}, 10 * static_cast<float>(tensors.size())));
    if (!prefix.empty())
        tensors.emplace_back("beside", counting({3}));
    return checkpointOf(tensors);
}

std::map<std::string, std::vector<float>> outputsOf(const PlanRequest &request, bool isTargetWhole)
{
    std::map<std::string, std::vector<float>> outputs;
    for (const PlannedTensor &planned : makePlan(request).tensors) {
        if (planned.key != "beside")
            outputs[planned.key.substr(isTargetWhole ? planned.key.find('/') + 1 : 0)] =
                valuesOf(planned.tensor);
    }
    return outputs;
}

/// Those that a root with more in it does not bring by itself.
std::string problemsOf(const PlanRequest &request)
{
    std::string text;
    for (const Diagnostic &diagnostic : makePlan(request).diagnostics) {
        if (diagnostic.isProblem() && diagnostic.message.find("beside") == std::string::npos)
            text += diagnostic.message + '\n';
    }
    return text.empty() ? text : text + request.recipe.text;
}

Recipe recipeOf(const std::string &text)
{
    return parseRecipe("tensorgraft: 1\n" + text);
}

} // namespace

class EditTest : public QObject {
    Q_OBJECT

private slots:
    void anotherRootKeepsWhatTheRulesDo_data()
    {
        QTest::addColumn<QString>("text");
        QTest::addColumn<QString>("outputs");
        QTest::newRow("copies") << "rules: []" << "l.0.w l.1.w head";
        QTest::newRow("patterns") << "rules:\n  # Layers.\n  - {from: 'l.<i:int>.w', to: b.<i>.k}"
                                  << "b.0.k b.1.k head";
        QTest::newRow("names stay") << "rules:\n  - {from: 'l.<i:int>.<p:w|b>', ops: [negate]}"
                                    << "l.0.w l.1.w head";
        QTest::newRow("any key") << "rules:\n  - {from: '<k...>', to: net.<k>}"
                                 << "net.l.0.w net.l.1.w net.head";
        QTest::newRow("join") << "rules:\n  - {from: [l.0.w, l.1.w], ops: [{combine: add}]}" << "l.0.w head";
        QTest::newRow("fills")
            << "rules:\n  - drop: [head, l.1.<p>]\n  - keep: head\n  - {init: new.<p>, ops: [{fill: 3}]}"
            << "l.0.w head new.w";
        QTest::newRow("table") << "rules:\n  - rename: {l.: b., .w: .k}" << "b.0.k b.1.k head";
        QTest::newRow("table that fits the root") << "rules:\n  - rename: {e: E}" << "l.0.w l.1.w hEad";
        QTest::newRow("shared table")
            << "rules:\n  - {from: l.0.w, ops: [negate], rename: &t {l.: b.}}\n  - rename: *t"
            << "b.0.w b.1.w head";
        QTest::newRow("functions") << "let:\n  n: <count('l.<i>.w')>\nrequire:\n  - {that: "
                                      "\"has_source('head') and n == 2\", message: no head}\n"
                                      "output:\n  metadata: {rows: \"<shape('head', 0)>\"}\n"
                                      "rules:\n  - from: l.<i>.w\n    expect: <n>\n    ops:\n      - scale: "
                                      "<shape(f'l.{i}.w', 0) + n>"
                                   << "l.0.w l.1.w head";
        QTest::newRow("computed keys")
            << "params: {name: head}\nlet:\n  all: <keys('l.<i>.w')>\n"
               "rules:\n  - from: <k...>\n    when: source.key in all and source.key.startswith('l.')\n"
               "    to: b.<all.index(source.key)>\n    ops:\n      - scale: <rank(name)>"
            << "b.0 b.1 head";
    }

    void anotherRootKeepsWhatTheRulesDo()
    {
        QFETCH(QString, text);
        QFETCH(QString, outputs);
        const CheckpointPtr target = fileOf(splitText(outputs.toStdString(), ' '), "state/");
        for (const Keys &steps : {Keys{"source", "target"}, {"target", "source"}, {"source"}}) {
            const bool hasTarget = steps.size() > 1;
            if (!hasTarget && text.contains("keep"))
                continue;
            PlanRequest request{.recipe = recipeOf("source: {root: model}\ntarget: {root: state}\n" +
                                                   text.toStdString() + '\n'),
                                .sources = {{fileOf({"l.0.w", "l.1.w", "head"}, "model/")}},
                                .target = hasTarget ? target : nullptr};
            QCOMPARE(problemsOf(request).c_str(), "");
            const auto expected = outputsOf(request, false);
            for (const bool widens : {true, false}) {
                for (const std::string &step : steps) {
                    request.recipe = changeRoot(request, step == "source" ? RootOf::Source : RootOf::Target,
                                                widens             ? "/"
                                                : step == "source" ? "model"
                                                                   : "state");
                    QCOMPARE(problemsOf(request).c_str(), "");
                    const Plan plan = makePlan(request);
                    QVERIFY2(outputsOf(request, (hasTarget ? *plan.target : plan.source).root() ==
                                                    wholeFile) == expected,
                             request.recipe.text.c_str());
                }
            }
            QCOMPARE(request.recipe.text.find("# Layers.") == std::string::npos, !text.contains("# Layers."));
        }
    }

    void theTargetsFunctionsFollowItsRoot()
    {
        PlanRequest request{
            .recipe =
                recipeOf("target: {root: state}\nrules:\n  - from: a\n    to: b\n"
                         "    when: has_target('b')\n    ops:\n      - scale: <target_shape('b', 0)>\n"),
            .sources = {{fileOf({"a"})}},
            .target = fileOf({"b"}, "state/")};
        request.recipe = changeRoot(request, RootOf::Target, "/");
        QCOMPARE(request.recipe.rules.front().when, "has_target('state/b')");
        QCOMPARE(outputsOf(request, true).at("b"), (std::vector<float>{0, 2, 4, 6}));
    }

    void aNarrowerRootShedsTheRulesForWhatItLeavesOut()
    {
        PlanRequest request{
            .recipe = recipeOf(
                "source: {root: /}\nrules:\n  - drop: [beside, model/b]\n  - {from: model/a, to: model/c}\n"),
            .sources = {{fileOf({"a", "b"}, "model/")}}};
        const Recipe narrow = changeRoot(request, RootOf::Source, "model");
        QCOMPARE(narrow.rules[0].from, Keys{"b"});
        QCOMPARE(narrow.rules[1].to, Keys{"c"});
    }

    void aRootBesideTheOldOneKeepsTheRules()
    {
        const PlanRequest request{.recipe = recipeOf("source: {root: model}\nrules:\n  - {from: w, to: v}\n"),
                                  .sources = {{fileOf({"model/w", "model_ema/w"})}}};
        const Plan plan = planWith(request, changeRoot(request, RootOf::Source, "model_ema"));
        QCOMPARE(valuesOf(plan.find("v")->tensor).front(), 10.0F);
    }

    void partsComeInTheOrderThatTheNamesState_data()
    {
        QTest::addColumn<QString>("parts");
        QTest::addColumn<QString>("whole");
        QTest::addColumn<QString>("ordered");
        QTest::addColumn<bool>("isSure");
        QTest::newRow("layers") << "a.k_proj a.q_proj a.v_proj" << "a.qkv" << "q_proj k_proj v_proj" << true;
        QTest::newRow("tensors") << "a.wk.weight a.wq.weight a.wv.weight" << "a.in_proj_weight" << "wq wk wv"
                                 << true;
        QTest::newRow("flax") << "a/key/kernel a/query/kernel a/value/kernel" << "a.c_attn.weight"
                              << "query key value" << true;
        QTest::newRow("stated") << "m.gate_proj m.up_proj" << "m.up_gate_proj" << "up_proj gate_proj" << true;
        QTest::newRow("gated") << "m.w3 m.w1" << "m.gate_up_proj" << "w1 w3" << true;
        QTest::newRow("usual") << "a.key a.query a.value" << "a.fused" << "query key value" << false;
        QTest::newRow("numbers") << "e.10.w e.9.w" << "experts" << "9 10" << true;
        QTest::newRow("unknown") << "left right" << "both" << "left right" << false;
    }

    void partsComeInTheOrderThatTheNamesState()
    {
        QFETCH(QString, parts);
        QFETCH(QString, whole);
        QFETCH(QString, ordered);
        QFETCH(bool, isSure);
        const Keys keys = splitText(parts.toStdString(), ' ');
        const PartOrder found = usualOrderOf(keys, whole.toStdString(), Rooted(fileOf(keys), {"/"}));
        QCOMPARE(joinText(inOrder(namesOfParts(keys), found.order), " "), ordered.toStdString());
        QCOMPARE(found.doubt.empty(), isSure);
    }

    void biasesAndSizesFollowAnotherOrder()
    {
        const Recipe recipe =
            reorderParts(recipeOf("rules:\n  - {from: x.weight, to: [q.weight, k.weight], ops: [{split: "
                                  "{dim: 0, sizes: [4, 2]}}]}\n"
                                  "  - {from: x.bias, to: [q.bias, k.bias], ops: [{split: 0}]}\n"
                                  "  - {from: y.bias, to: [a.bias, b.bias], ops: [{split: 0}]}\n"),
                         0, {1, 0});
        QCOMPARE(recipe.rules[0].ops[0].arguments.at("sizes").asIntegers(), (Shape{2, 4}));
        QCOMPARE(recipe.rules[1].to, (Keys{"k.bias", "q.bias"}));
        QCOMPARE(recipe.rules[2].to, (Keys{"a.bias", "b.bias"}));
    }

    void linkedGroupsLeaveAGuessedOrderInDoubt()
    {
        const auto doubtsOf = [](const Keys &parts, const std::string &whole) {
            const PlanRequest request{
                .recipe = recipeOf(""),
                .sources = {{checkpointOf({{parts[0], counting({4, 6})},
                                           {parts[1], counting({4, 6})},
                                           {"a.norm.weight", counting({6})}})}},
                .target = checkpointOf({{whole, counting({8, 6})}, {"b.norm.weight", counting({6})}})};
            const Plan plan = planWith(request, addLink(request, {{"a"}, {"b"}}).recipe);
            return plan.find(whole) ? std::ranges::count(plan.diagnostics, "doubt", &Diagnostic::kind) : -1;
        };
        QCOMPARE(doubtsOf({"a.left.weight", "a.right.weight"}, "b.both.weight"), 1);
        QCOMPARE(doubtsOf({"a.key.weight", "a.value.weight"}, "b.kv.weight"), 0);
    }

    void theEditorJoinsNothingByTheAlphabet()
    {
        const Keys keys = {"key", "query", "value"};
        const Recipe recipe = addJoinOrSplit({.recipe = recipeOf(""), .sources = {{fileOf(keys)}}}, keys,
                                             {"concat", Value::Map{{"dim", 0}}}, {"qkv"});
        QCOMPARE(recipe.rules.front().from, (Keys{"query", "key", "value"}));
    }

    void everyPresetSaysWhatItSets()
    {
        int presets = 0;
        for (const Op &op : allOps()) {
            const OpArgument *argument = op.findArgument(presetArgument);
            for (const std::string &preset : argument ? argument->choices : Keys()) {
                const Value::Map settings = argumentsOfPreset(op.name, preset);
                QVERIFY(!settings.empty());
                for (const Field &setting : settings)
                    QCOMPARE(op.checkArgument(setting.name, setting.value), setting.value);
                ++presets;
            }
        }
        QVERIFY(presets > 0);
    }
};

QTEST_APPLESS_MAIN(EditTest)
#include "edit_test.moc"
