#include "core/tensor/cast.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

class PlanTest : public QObject {
    Q_OBJECT

    const TensorPtr m_one = counting({1}, 1);
    const TensorPtr m_two = counting({1}, 2);

private slots:
    void theFirstRuleTakesATensorUnlessItSaysAlso()
    {
        const NamedTensors source = {{"stage1.a.w", m_one}, {"stage02.b", m_two}};
        QCOMPARE(
            keysOf(planOf("rules: [{from: stage<s>.<r...>, to: e.<s-1>.<s>.<r>}, {from: <k...>, to: x.<k>}]",
                          source)),
            "e.0.1.a.w e.1.02.b");
        QCOMPARE(
            keysOf(planOf("rules: [{from: stage1.a.w, to: [p, q], also: true}, {from: <k...>, to: x.<k>}]",
                          source)),
            "p q x.stage1.a.w x.stage02.b");
    }

    void aCopyYieldsToARule()
    {
        const Plan plan = planOf("rules: [{from: b, to: a}]", {{"a", m_one}, {"b", m_two}});
        QCOMPARE(valuesAt(plan, "a"), Floats{2});
        QCOMPARE(plan.unused, Texts{"a"});
        QCOMPARE(kindsOf(plan), "unused");
    }

    void everyProblemIsListedAtOnce()
    {
        const Plan plan = planOf(
            "rules: [{from: a, to: x}, {from: b, to: x}, {from: c, to: nowhere}, {from: typo},\n"
            "  {from: e, ops: [{permute: [1, 0]}]}]",
            {{"a", m_one}, {"b", m_one}, {"c", m_one}, {"d", m_one}, {"e", m_one}},
            {{"x", shapeOnly({1})}, {"d", shapeOnly({2})}, {"e", shapeOnly({1})}, {"f", shapeOnly({1})}});
        QCOMPARE(kindsOf(plan), "op no_match two_writers shape not_in_target unfilled");
        QCOMPARE(plan.diagnostics[0].line, 3);
        QCOMPARE(plan.missing, Texts{"f"});
    }

    void keepAndInitFillOnlyTheRest()
    {
        const std::string recipe =
            "rules: [{init: n.<p>, ops: [{fill: 7}]}, {keep: <k...>}, {from: a, to: b}]";
        const Plan plan =
            planOf(recipe, {{"a", m_one}}, {{"c", m_two}, {"b", shapeOnly({1})}, {"n.w", shapeOnly({1})}});
        QCOMPARE(keysOf(plan), "c b n.w");
        QVERIFY(valuesAt(plan, "c") == Floats{2} && valuesAt(plan, "b") == Floats{1} &&
                valuesAt(plan, "n.w") == Floats{7});
        QCOMPARE(kindsOf(planOf("rules: [{keep: c}]", {{"a", m_one}}, {{"a", m_one}, {"c", shapeOnly({1})}})),
                 "no_data");
        QCOMPARE(valuesAt(planOf("rules: [{init: x.bias, shape: [2]}]", {{"a", m_one}}), "x.bias"),
                 (Floats{0, 0}));
    }

    void anOptionalRuleSkipsWhatTheTargetLacks()
    {
        const Plan plan =
            planOf("rules: [{from: a, to: [x, y], optional: true, ops: [{reshape: <shape(target)>}]}]",
                   {{"a", counting({4})}}, {{"y", shapeOnly({2, 2})}});
        QCOMPARE(keysOf(plan), "y");
        QCOMPARE(kindsOf(plan), "");
    }

    void splitSizesComeFromTheTarget()
    {
        const Plan plan =
            planOf("rules: [{from: qkv, to: [q, k], ops: [{split: {dim: 0}}, {permute: [1, 0]}]}]",
                   {{"qkv", counting({4, 2})}}, {{"q", shapeOnly({2, 3})}, {"k", shapeOnly({2, 1})}});
        QCOMPARE(valuesAt(plan, "q"), (Floats{0, 2, 4, 1, 3, 5}));
        QCOMPARE(valuesAt(plan, "k"), (Floats{6, 7}));
    }

    void stackingIsNumericAndRefusesGaps()
    {
        NamedTensors experts;
        for (const int e : {0, 1, 10, 2, 3, 4, 5, 6, 7, 8, 9})
            experts.emplace_back("e." + std::to_string(e), counting({1}, static_cast<float>(e)));
        const std::string recipe = "rules: [{from: e.<e>, to: all, ops: [{stack: {over: e}}]}]";
        QCOMPARE(valuesAt(planOf(recipe, experts), "all"), valuesOf(counting({11})));
        experts.erase(experts.begin() + 4);
        VERIFY_CONTAINS(planOf(recipe, experts).diagnostics.at(0).message, "goes from 2 to 4");
    }

    void halfAFusionIsReported()
    {
        const Plan plan = planOf("rules: [{from: [q.<p>, k.<p>], to: qk.<p>, ops: [concat]}]",
                                 {{"q.w", m_one}, {"k.w", m_two}, {"q.b", m_one}});
        QCOMPARE(keysOf(plan), "qk.w q.b");
        QCOMPARE(kindsOf(plan), "incomplete");
        QCOMPARE(kindsOf(planOf("rules: [{from: [q.<p>, k.<p>], to: qk.<p>, ops: [concat]}]",
                                {{"q.w", m_one}, {"k.w", m_two}, {"k.b", m_one}})),
                 "incomplete");
    }

    void expectAndUnmatchedAreEnforced()
    {
        const NamedTensors source = {{"l.0", m_one}, {"l.1", m_one}, {"other", m_one}};
        QCOMPARE(kindsOf(planOf("rules: [{from: l.<i>, expect: 2}]", source)), "");
        QCOMPARE(kindsOf(planOf("rules: [{from: l.<i>, expect: 3}]", source)), "expect");
        QCOMPARE(kindsOf(planOf("rules: [{from: l.<i>}]\nunmatched: error", source)), "unmatched");
        QCOMPARE(planOf("rules: [{from: l.<i>, when: i > 0}]\nunmatched: drop", source).dropped,
                 (Texts{"l.0", "other"}));
    }

    void paramsAreChecked()
    {
        PlanRequest request = requestOf("params: {flag: false, mode: a, size: }\nchoices: {mode: [a, b]}\n"
                                        "rules: [{from: a, when: flag, to: <mode><size>}]",
                                        {{"a", m_one}});
        const auto errorWith = [&](const Value::Map &params) {
            request.params = params;
            return errorOf([&] { makePlan(request); });
        };
        QCOMPARE(kindsOf(makePlan(request)), "");
        VERIFY_CONTAINS(errorWith({{"flga", true}}), "there is no param 'flga'");
        VERIFY_CONTAINS(errorWith({{"flag", "flase"}}), "must be true or false");
        VERIFY_CONTAINS(errorWith({{"mode", "c"}}), "must be one of");
        request.params = {{"flag", true}};
        VERIFY_CONTAINS(makePlan(request).diagnostics.at(0).message, "--set size=");
        request.params = {{"flag", true}, {"mode", "b"}, {"size", 3}};
        QCOMPARE(keysOf(makePlan(request)), "b3");
    }

    void dtypesFollowTheirPrecedence()
    {
        const NamedTensors source = {{"cast", m_one}, {"plain", m_one}, {"count", cast(m_one, DType::Int64)}};
        const TensorPtr wide = shapeOnly({1}, DType::Float64);
        const NamedTensors target = {{"cast", wide},
                                     {"plain", shapeOnly({1}, DType::Float64)},
                                     {"count", shapeOnly({1}, DType::Int32)}};
        const auto dtypesOf = [](const PlanRequest &request) {
            Texts names;
            for (const PlannedTensor &planned : makePlan(request).tensors)
                names.emplace_back(dtypeName(planned.tensor->dtype()));
            return joinText(names, " ");
        };
        const std::string rules = "rules: [{from: cast, ops: [{cast: float16}]}]\n";
        QCOMPARE(dtypesOf(requestOf(rules, source)), "float16 float32 int64");
        QCOMPARE(dtypesOf(requestOf(rules, source, target)), "float16 float64 int32");
        PlanRequest request = requestOf(rules + "output: {dtype: bfloat16}", source, target);
        QCOMPARE(dtypesOf(request), "float16 bfloat16 int32");
        request.dtype = DType::Float32;
        QCOMPARE(dtypesOf(request), "float16 float32 int32");
        QCOMPARE(kindsOf(planOf("", {{"w", m_one}}, {{"w", shapeOnly({1}, DType::Int8)}})), "dtype");
        QCOMPARE(kindsOf(planOf("", {{"w", cast(m_one, DType::Int8)}}, {{"w", m_one}})), "dtype");
    }

    void tiesAreKeptAndFilled()
    {
        const Plan cast = planOf("output: {dtype: float16}", {{"a", m_one}, {"b", m_one}});
        QCOMPARE(cast.find("a")->tensor, cast.find("b")->tensor);
        const NamedTensors target = {{"embed", m_two}, {"head", m_two}};
        QCOMPARE(
            valuesAt(planOf("rules: [{keep: <k...>, optional: true}]", {{"embed", m_one}}, target), "head"),
            Floats{1});
    }

    void severalSourcesAppearUnderTheirPrefixes()
    {
        PlanRequest request = requestOf("rules: [{from: r<n>/w, to: w, ops: [{concat: {over: n}}]}]", {});
        request.sources = {{checkpointOf({{"w", m_two}}), "r1"},
                           {nested(map({{"state_dict", map({{"w", tensorNode(m_one)}})}})), "r0"}};
        QCOMPARE(valuesAt(makePlan(request), "w"), (Floats{1, 2}));
        request.sourceRoot = "state_dcit";
        VERIFY_CONTAINS(errorOf([&] { makePlan(request); }), "nor another source has the root");
    }

    void reverseUndoesForward()
    {
        const std::string recipe = R"(rules:
  - {from: stage<s>.qkv, to: [l.<s-1>.q, l.<s-1>.k, l.<s-1>.v], ops: [split, {permute: [1, 0]}]}
  - {from: [x.<e>.gate, x.<e>.up], to: experts, ops: [{concat: {dim: 1}}, {stack: {dim: 1, over: e}}]}
  - {from: scanned, to: layer.<n//2>.<n%2>, ops: [{unstack: {over: n}}]}
  - {from: embed, to: [encoder.embed, decoder.embed]}
  - {from: old.<k...>, to: new.<k>, ops: [{rearrange: {pattern: (a b) c -> (b a) c, a: 3}}]}
)";
        std::mt19937 random(3);
        const auto size = [&] { return static_cast<std::int64_t>(1 + random() % 4); };
        for (int round = 0; round < 30; ++round) {
            NamedTensors source = {{"scanned", noise({size(), size()}, random())},
                                   {"embed", noise({size()}, random())},
                                   {"old.a.b", noise({3 * size(), size()}, random())},
                                   {"plain", noise({size()}, random())}};
            const Shape expert = {size(), size()};
            for (std::int64_t i = 3 * size(); i-- > 0;) {
                source.emplace_back("stage" + std::to_string(i + 1) + ".qkv",
                                    noise({3 * size(), size()}, random()));
                for (const std::string name : {".gate", ".up"})
                    source.emplace_back("x." + std::to_string(i) + name, noise(expert, random()));
            }
            const NamedTensors converted = outputsOf(planOf(recipe, source));
            NamedTensors shapes;
            for (const auto &[key, tensor] : source)
                shapes.emplace_back(key, shapeOnly(tensor->shape()));
            for (const Plan &back :
                 {reversePlanOf(recipe, converted), reversePlanOf(recipe, converted, shapes)}) {
                // Without the original, other keys and unequal parts would fit too.
                for (const std::string &kind : splitText(kindsOf(back), ' '))
                    QVERIFY2(kind.empty() || (kind == "ambiguous" && !back.target),
                             back.diagnostics[0].message.c_str());
                QCOMPARE(back.tensors.size(), source.size());
                for (const auto &[key, tensor] : source)
                    QVERIFY2(valuesAt(back, key) == valuesOf(tensor) &&
                                 back.find(key)->tensor->shape() == tensor->shape(),
                             key.c_str());
            }
        }
    }

    void reverseTakesUnstatedSizesFromTheOriginal()
    {
        const std::string recipe =
            "rules: [{from: [a, b], to: ab, ops: [concat]}, {from: c, ops: [{reshape: [-1]}]}]";
        const NamedTensors source = {{"a", counting({3})}, {"b", counting({1}, 9)}, {"c", counting({2, 2})}};
        const NamedTensors converted = outputsOf(planOf(recipe, source));
        QCOMPARE(kindsOf(reversePlanOf(recipe, converted)), "irreversible ambiguous");
        const Plan back = reversePlanOf(recipe, converted, source);
        QCOMPARE(kindsOf(back), "");
        QCOMPARE(valuesAt(back, "b"), Floats{9});
        QCOMPARE(back.find("c")->tensor->shape(), (Shape{2, 2}));
    }

    void reverseNamesWhatItCannotUndo()
    {
        const NamedTensors converted = {{"c.w", counting({2})}};
        const std::string lossy = "rules:\n  - {from: a, to: c.w, ops: [{slice: {stop: 2}}]}";
        for (const Plan &plan :
             {reversePlanOf(lossy, converted), reversePlanOf(lossy, converted, {{"a", counting({3})}})}) {
            QVERIFY(kindsOf(plan).starts_with("irreversible"));
            QCOMPARE(plan.diagnostics[0].line, 3);
        }
        QCOMPARE(kindsOf(reversePlanOf("rules: [{from: a.<i>, to: c.<i//2>}]", {{"c.1", m_one}})),
                 "irreversible");
        // Run forward, the recipe would have renamed this key, so it cannot be the recipe's output.
        QCOMPARE(kindsOf(reversePlanOf("rules: [{from: c.<p>, to: d.<p>}]", converted)), "irreversible");
    }

    void theStampGuardsAReversal()
    {
        const auto thereAndBack = [](const std::string &recipe, const NamedTensors &source,
                                     const Value::Map &there = {}, const Value::Map &back = {}) {
            PlanRequest request = requestOf(recipe, source);
            request.params = there;
            request.sources = {{writtenBy(makePlan(request))}};
            request.params = back;
            request.reverse = true;
            return makePlan(request);
        };
        const std::string joins = "rules: [{from: [a, b], to: ab, ops: [concat]}]";
        QCOMPARE(kindsOf(thereAndBack(joins, {{"a", m_one}, {"b", m_two}})), "");
        QCOMPARE(kindsOf(thereAndBack(joins, {{"a", counting({3})}, {"b", m_two}})), "irreversible");
        QCOMPARE(kindsOf(thereAndBack("rules: [{from: <m>.kernel, to: <m>.weight}]",
                                      {{"fc.kernel", m_one}, {"embed.weight", m_two}})),
                 "irreversible");
        QCOMPARE(keysOf(thereAndBack("rules: [{init: x.bias, shape: [2]}]", {{"a", m_one}})), "a");
        QCOMPARE(
            valuesAt(thereAndBack("rules: [{from: w, when: has_target('w'), ops: [negate]}]", {{"w", m_one}}),
                     "w"),
            Floats{1});

        const std::string rotates =
            "params: {heads: 1}\nrules: [{from: w, ops: [{rotary: {heads: <heads>, to: halves}}]}]";
        const NamedTensors source = {{"w", counting({8, 1})}};
        QCOMPARE(valuesAt(thereAndBack(rotates, source, {{"heads", 2}}), "w"), valuesOf(source[0].second));
        QCOMPARE(kindsOf(thereAndBack(rotates, source, {{"heads", 2}}, {{"heads", 1}})), "irreversible");
    }

    void reversePrefersAnExactCopy()
    {
        const std::string recipe = "rules: [{from: w, to: half, also: true, ops: [{cast: float16}]}]";
        const NamedTensors source = {{"w", noise({9}, 1)}};
        QCOMPARE(valuesAt(reversePlanOf(recipe, outputsOf(planOf(recipe, source)), source), "w"),
                 valuesOf(source[0].second));
    }

    void aTargetGetsTheSourcesPlainValues()
    {
        PlanRequest request = requestOf("rules: [{from: old, to: renamed}]", {});
        request.sources = {{nested(map({{"w", tensorNode(m_one)},
                                        {"scale", valueNode(4.5)},
                                        {"old", valueNode(2)},
                                        {"spare", valueNode(3)}}))}};
        request.target = nested(map({{"w", tensorNode(m_two)},
                                     {"scale", valueNode(1.0)},
                                     {"renamed", valueNode(0)},
                                     {"own", valueNode(7)}}));
        const Plan plan = makePlan(request);
        Diagnostics none;
        const NodePtr tree = assembleOutput(plan, true, none).tree;
        QVERIFY(tree->child("scale")->value == Value(4.5) && tree->child("renamed")->value == Value(2) &&
                tree->child("own")->value == Value(7));
        QCOMPARE(kindsOf(plan), "unused");
        VERIFY_CONTAINS(plan.diagnostics[0].message, "spare");
    }

    void rootsNeverCutOffModelState()
    {
        const NodePtr w = tensorNode(m_one);
        const NodePtr flax = map({{"Dense_0", map({{"kernel", w}})}});
        const NodePtr torch = map({{"fc.weight", w}});
        const auto rootOf = [](const std::vector<std::pair<std::string, NodePtr>> &top) {
            return detectRoot(*nested(map(top))).root;
        };
        QCOMPARE(rootOf({{"model", torch}, {"optimizer", map({{"state", map({{"0", w}})}})}}), "model");
        QCOMPARE(rootOf({{"optimizer", map({{"target", flax}, {"state", flax}})}, {"rng", w}}),
                 "optimizer/target");
        QCOMPARE(rootOf({{"params", flax}, {"opt_state", flax}}), "params");
        QCOMPARE(rootOf({{"params", flax}, {"batch_stats", flax}}), "/");
        QCOMPARE(rootOf({{"state", map({{"params", flax}, {"batch_stats", flax}})}}), "state");
        QCOMPARE(rootOf({{"params", flax}, {"model_state", map({{"batch_stats", flax}})}}), "/");
        QCOMPARE(
            rootOf({{"optimizer", map({{"target", flax}})}, {"model_state", map({{"batch_stats", flax}})}}),
            "/");
        QCOMPARE(rootOf({{"params", flax}, {"state", flax}}), "/");
        QCOMPARE(rootOf({{"model", flax}, {"head", flax}}), "/");
        QCOMPARE(rootOf({{"params", map({{"model", flax}, {"time_step_embedding", flax}})}}), "params");
        QCOMPARE(rootOf({{"params", map({{"net", flax}, {"logit_scale", tensorNode(counting({}))}})}}),
                 "params");
        QCOMPARE(rootOf({{"model", flax}, {"temperature", tensorNode(counting({}))}}), "/");
        QCOMPARE(detectRoot(*nested(map({{"model_ema", torch}, {"model", torch}}))).others,
                 Texts{"model_ema"});
    }

    void keysThatPrintAlikeAreEscaped()
    {
        const NodePtr w = tensorNode(m_one);
        const CheckpointPtr checkpoint = nested(mapNode(
            {{{"a/b"}, w}, {{"a"}, map({{"b", w}})}, {{"c/d"}, w}, {{"0"}, w}, {Name::integer(0), w}}));
        Texts keys;
        for (const Item &item : checkpoint->items())
            keys.push_back(item.key);
        QCOMPARE(keys, (Texts{"a\\/b", "a/b", "c/d", "0", "\\#0"}));
    }

    void aRepeatedNameGetsAKeyEvenWhenItsSuffixIsTaken()
    {
        const NodePtr w = tensorNode(m_one);
        QCOMPARE(nested(map({{"w\\~2", w}, {"w", w}, {"w", w}}))->items().at(2).key, "w\\~2\\~2");
    }

    void untouchedContainersStayTheSameNodes()
    {
        const NodePtr rest =
            mapNode({{Name::integer(0), sequenceNode(Node::Kind::Tuple, {tensorNode(m_two), valueNode(1)})}});
        PlanRequest request = requestOf("rules: [{drop: head.w}, {from: a.w, to: b.w}]\n"
                                        "output: {keep_rest: true, values: {betas/1: 0.5, cfg: {x: 1}}}",
                                        {});
        request.sources = {
            {nested(map({{"optimizer", rest},
                         {"model", map({{"a.w", tensorNode(m_one)}, {"head.w", tensorNode(m_two)}})},
                         {"betas", treeOf(Value::List{0.9, 0.99})}}))}};
        Diagnostics diagnostics;
        const NodePtr tree = assembleOutput(makePlan(request), true, diagnostics).tree;
        QCOMPARE(tree->child("optimizer"), rest.get());
        QCOMPARE(tree->child("model")->children.size(), 1U);
        QCOMPARE(tree->child("model")->children[0].formerName, "a.w");
        QVERIFY(plainValue(*tree->child("betas")) == Value(Value::List{0.9, 0.5}));
        QVERIFY(tree->child("cfg")->child("x")->value == Value(1));
        QVERIFY(diagnostics.empty());
    }
};

QTEST_APPLESS_MAIN(PlanTest)
#include "plan_test.moc"
