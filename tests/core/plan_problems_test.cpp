#include "core/plan/key_finder.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

#include <fmt/core.h>

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

/// Each with other values.
NamedTensors tensorsAt(const std::string &keys)
{
    NamedTensors tensors;
    for (const std::string &key : keys.empty() ? Texts() : splitText(keys, ' '))
        tensors.emplace_back(key, counting({2}, static_cast<float>(tensors.size())));
    return tensors;
}

/// The kinds of problem that reading all of the output reveals.
std::string kindsWhenRead(const Plan &plan)
{
    Texts kinds;
    const Context context{.onDiagnostic = [&](const Diagnostic &told) { kinds.push_back(told.kind); }};
    for (const PlannedTensor &planned : plan.tensors)
        planned.tensor->readAll(context);
    return joinText(kinds, " ");
}

/// The slashes of these keys are containers.
CheckpointPtr nestedAt(const NamedTensors &tensors)
{
    const std::function<NodePtr(const NamedTensors &)> build = [&](const NamedTensors &level) {
        std::vector<std::pair<std::string, NodePtr>> children;
        std::map<std::string, NamedTensors> below;
        for (const auto &[key, tensor] : level) {
            if (const std::size_t slash = key.find('/'); slash == std::string::npos)
                children.emplace_back(key, tensorNode(tensor));
            else
                below[key.substr(0, slash)].emplace_back(key.substr(slash + 1), tensor);
        }
        for (const auto &[name, inner] : below)
            children.emplace_back(name, build(inner));
        return map(children);
    };
    return nested(build(tensors));
}

void addRow(const char *name, const char *recipe, const char *source, const char *target, const char *kinds,
            const char *output)
{
    QTest::newRow(name) << recipe << source << target << kinds << output;
}

void addColumns()
{
    for (const char *column : {"recipe", "source", "target", "kinds", "output"})
        QTest::addColumn<QString>(column);
}

/// Whatever the problems, each of them can be allowed, so the output must be whole.
void checkRow(bool reverse)
{
    QFETCH(QString, recipe);
    QFETCH(QString, source);
    QFETCH(QString, target);
    QFETCH(QString, kinds);
    QFETCH(QString, output);
    PlanRequest request =
        requestOf(recipe.toStdString(), tensorsAt(source.toStdString()), tensorsAt(target.toStdString()));
    request.reverse = reverse;
    const Plan plan = makePlan(request);
    QCOMPARE(kindsOf(plan), kinds.toStdString());
    QCOMPARE(plan.hasProblems(), !kinds.isEmpty());
    QCOMPARE(keysOf(plan), output.toStdString());
    QCOMPARE(kindsWhenRead(plan), "");
}

} // namespace

class PlanProblemsTest : public QObject {
    Q_OBJECT

private slots:
    void forward_data()
    {
        addColumns();
        addRow("misspelt", "rules: [{from: porj, ops: [negate]}]", "proj", "", "no_match", "proj");
        addRow("optional", "rules: [{from: porj, optional: true}]", "proj", "", "", "proj");
        addRow("shadowed", "rules: [{from: m.<k...>, to: <k>}, {from: <k...>, to: x.<k>}]", "m.a", "",
               "no_match", "a");
        addRow("no rest", "rules: [{from: a, to: b}, {from: <k...>}, {keep: <k...>}]", "a", "b", "", "b");
        addRow("keep is filled", "rules: [{keep: head}]", "head", "head", "no_match", "head");
        addRow("keep without a target", "rules: [{keep: head}]", "a", "", "no_match", "a");
        addRow("buffers", "rules: [{keep: e.position_ids}, {drop: ['<m...>.<b:inv_freq|attn_mask>']}]", "a",
               "", "", "a");
        addRow("like a buffer", "rules: [{drop: <m>position_ids}]", "a", "", "no_match", "a");

        addRow("half", "rules: [{from: [q.<p>, k.<p>], to: qk.<p>, ops: [concat]}]", "q.w", "", "incomplete",
               "q.w");
        addRow("half, not meant", "rules: [{from: [q.<i>, k.<i>], when: i < 1, to: qk.<i>, ops: [concat]}]",
               "q.0 k.0 q.1 k.2", "", "", "qk.0 q.1 k.2");
        addRow("half, with a fallback",
               "rules: [{from: [q.<p>, k.<p>], to: qk.<p>, ops: [concat]}, {from: q.b, to: b}]",
               "q.w k.w q.b", "", "", "qk.w b");
        addRow("half, hidden by the rest",
               "rules: [{from: [q.<p>, k.<p>], to: qk.<p>, ops: [concat]}, {from: <k...>, to: x.<k>}]",
               "q.w k.w k.b", "", "incomplete", "qk.w x.k.b");
        addRow("first part missing", "rules: [{from: r<n>, to: w, ops: [concat: {over: n}]}]", "r1 r2", "",
               "incomplete", "w");
        addRow("counted from one", "rules: [{from: r<n>, to: w, expect: 2, ops: [concat: {over: n}]}]",
               "r1 r2", "", "", "w");

        addRow("unused", "", "a b", "a", "unused", "a");
        addRow("dropped", "rules: [drop: b]", "a b", "a", "", "a");
        addRow("unused buffer", "", "a bn.num_batches_tracked rope.freqs", "a", "", "a");
        addRow("skipped", "rules: [{from: b, to: c, optional: true}]", "a b", "a", "unused", "a");
        addRow("skipped part",
               "rules: [{from: ab, to: [a, b], optional: true, ops: [split, repeat: {dim: 0, times: 2}]}]",
               "ab", "a", "unused", "a");
        addRow("empty", "unmatched: drop", "a", "", "empty", "");
        addRow("empty and misspelt", "rules: [from: b]\nunmatched: drop", "a", "", "no_match empty", "");
        addRow("doubt", "rules: [{from: a, to: b, doubt: a guess}]", "a", "", "doubt", "b");
        addRow("idle doubt", "rules: [{from: x, optional: true, doubt: a guess}]", "a", "", "", "a");
    }

    void forward() { checkRow(false); }

    void reverseWithoutAStamp_data()
    {
        addColumns();
        addRow("one name", "rules: [{from: a, to: b}]", "b c", "", "", "a c");
        addRow("in place", "rules: [{from: <m>.w, ops: [negate]}]", "a.w b.w c", "", "", "a.w b.w c");
        addRow("renamed or copied", "rules: [{from: <m>.k, to: <m>.w}]", "a.w b.w", "", "ambiguous",
               "a.k b.k");
        addRow("nothing is copied", "rules: [{from: <m>.k, to: <m>.w}]\nunmatched: error", "a.w b.w", "", "",
               "a.k b.k");
        addRow("all is renamed", "rules: [{from: <k...>, to: m.<k>}]", "m.a m.b", "", "", "a b");
        addRow("with the original", "rules: [{from: <m>.k, to: <m>.w}]", "a.w b.w", "a.k b.w", "", "a.k b.w");
        addRow(
            "two rules",
            "rules: [{from: a.<p>, to: c.<p>}, {from: b.<p>, to: c.<p>, optional: true}]\nunmatched: error",
            "c.v c.w", "", "ambiguous", "a.v a.w");
        addRow("a wider rule", "rules: [{from: e.<p>, to: m.enc.<p>}, {from: <k...>, to: m.<k>}]",
               "m.enc.v m.enc.w m.x", "", "ambiguous", "e.v e.w x");
        addRow("the rest of a closed recipe",
               "rules: [{from: e.<p>, to: m.enc.<p>}, {from: <k...>, to: m.<k>}]\nunmatched: error",
               "m.enc.v m.enc.w m.x", "", "", "e.v e.w x");
        addRow("told apart by a condition",
               "rules: [{from: a.<i>, when: i < 2, to: c.<i>}, {from: b.<i>, when: i > 1, to: "
               "c.<i>}]\nunmatched: error",
               "c.0 c.1 c.2 c.3", "", "", "a.0 a.1 b.2 b.3");
        addRow("unequal parts", "rules: [{from: [a, b], to: ab, ops: [concat]}]", "ab", "", "ambiguous",
               "a b");
        addRow("stated parts", "rules: [{from: [a, b], to: ab, ops: [concat: {sizes: [1, 1]}]}]", "ab", "",
               "", "a b");
        addRow("a param", "params: {by: 2}\nlet: {f: <by>}\nrules: [{from: a, ops: [scale: <f>]}]", "a", "",
               "ambiguous", "a");
        addRow("a target or none", "rules: [{from: a, optional: true, when: has_target('a'), ops: [negate]}]",
               "a", "a", "ambiguous", "a");
        addRow("not its output", "rules: [{from: a, to: b}]", "c", "", "no_match", "c");
        addRow("misspelt", "rules: [{from: porj, ops: [negate]}]", "proj", "proj", "no_match", "proj");
        addRow("a drop", "rules: [drop: head]", "a", "", "left_out", "a");
        addRow("a drop of buffers", "rules: [drop: e.position_ids]", "a", "", "", "a");
        addRow("a drop, with the original", "rules: [drop: head]", "a", "a head", "", "a head");
        addRow("added by the target", "rules: [{from: a}, {keep: head}]\nunmatched: error", "a head", "", "",
               "a");
        addRow("added or copied", "rules: [{keep: head.<p>}]", "a head.w", "", "ambiguous", "a head.w");
    }

    void reverseWithoutAStamp() { checkRow(true); }

    void aStampSettlesAReversal()
    {
        const auto back = [](const std::string &recipe, const std::string &keys,
                             const std::string &edited = {}) {
            PlanRequest request = requestOf(edited.empty() ? recipe : edited, {});
            request.sources = {{writtenBy(planOf(recipe, tensorsAt(keys)))}};
            request.reverse = true;
            return kindsOf(makePlan(request));
        };
        QCOMPARE(back("rules: [{from: <m>.k, to: <m>.w}, {from: typo}]", "a.k b.k"), "");
        QCOMPARE(back("rules: [{drop: head, optional: true}]", "a"), "");
        QCOMPARE(back("rules: [{drop: head, optional: true}]", "a head"), "left_out");
        const std::string twice = "rules: [{from: a, ops: [scale: 2]}]";
        const std::string edited = "rules: [{from: a, optional: true, ops: [scale: 2]}]";
        QCOMPARE(back(twice, "a", edited), "ambiguous");
        QCOMPARE(back(twice, "a", edited + "\nformer_hashes: " + requestOf(twice, {}).recipe.hash), "");
    }

    void copiesThatDifferHaveNoOneOriginal()
    {
        const std::string recipe = "rules: [{from: e, to: [a, b]}]";
        for (const NamedTensors &original : {NamedTensors(), tensorsAt("e")}) {
            QCOMPARE(kindsWhenRead(reversePlanOf(recipe, tensorsAt("a b"), original)), "ambiguous");
            QCOMPARE(
                kindsWhenRead(reversePlanOf(recipe, {{"a", counting({2})}, {"b", counting({2})}}, original)),
                "");
        }
    }

    void onlyTheSameJobIsAppliedTwice()
    {
        PlanRequest request = requestOf(
            "params: {by: 1}\nrules: [{from: w, ops: [add: <by>]}]\nunmatched: drop", tensorsAt("w"));
        const auto withAdapter = [&](float first) {
            request.sources.at(1) = {checkpointOf({{"a", counting({2}, first)}}), "lora"};
        };
        request.sources.resize(2);
        withAdapter(1);
        request.sources[0] = {writtenBy(makePlan(request))};
        withAdapter(1);
        QCOMPARE(kindsOf(makePlan(request)), "applied_twice");
        request.params = {{"by", 1.0}};
        QCOMPARE(kindsOf(makePlan(request)), "applied_twice");
        request.params = {{"by", 2}};
        QCOMPARE(kindsOf(makePlan(request)), "");
        request.params = {};
        withAdapter(2);
        QCOMPARE(kindsOf(makePlan(request)), "");
    }

    void aTargetOfAnotherSizeIsAnotherJob()
    {
        const auto again = [](const std::string &op, const NamedTensors &second) {
            PlanRequest request = requestOf("rules: [{from: w, ops: [" + op + "]}, {keep: <k...>}]",
                                            tensorsAt("w"), tensorsAt("w"));
            request.sources = {{writtenBy(makePlan(request))}};
            request.target = checkpointOf(second);
            return kindsOf(makePlan(request));
        };
        QCOMPARE(again("tile: {dim: 0}", {{"w", counting({4})}}), "");
        QCOMPARE(again("tile: {dim: 0}", tensorsAt("w")), "applied_twice");
        QCOMPARE(again("negate", tensorsAt("w head")), "applied_twice");
    }

    void whatOnlyStopsAJobIsNotHashed()
    {
        const auto hashOf = [](const std::string &text) { return requestOf(text, {}).recipe.hash; };
        const std::string plain = hashOf("rules: [{from: a}]");
        QCOMPARE(hashOf("rules: [{from: a, doubt: a guess}]\nallow: [unused]"), plain);
        QCOMPARE(hashOf("allow: []\nrules: [{from: a}]"), plain);
        QVERIFY(hashOf("params: {doubt: 1}") != hashOf("params: {doubt: 2}"));
        QCOMPARE(hashOf("name: unwrap\n"
                        "description: Removes the `module.` of DataParallel and the `_orig_mod.` of "
                        "torch.compile, at any depth.\n"
                        "rules: [{from: <k...>, to: \"<without(k, 'module', '_orig_mod')>\"}]"),
                 "43536eb07cc7ab93");
    }

    void tiesNeedEqualValues()
    {
        const TensorPtr tied = counting({2}, 9);
        const NamedTensors target = {{"embed", tied}, {"head", tied}};
        const Plan equal = planOf("", {{"embed", counting({2})}, {"head", counting({2})}}, target);
        QCOMPARE(kindsOf(equal) + kindsWhenRead(equal), "");
        QCOMPARE(kindsWhenRead(planOf("", tensorsAt("embed head"), target)), "untied");
        QCOMPARE(
            kindsOf(planOf("rules: [{from: head, ops: [cast: float16]}]", tensorsAt("embed head"), target)),
            "untied");
        const Plan fresh =
            planOf("rules: [{init: <k>, ops: [normal: {std: 1}]}]\nunmatched: drop", tensorsAt("x"), target);
        QCOMPARE(fresh.find("head")->tensor, fresh.find("embed")->tensor);
        QCOMPARE(kindsOf(planOf("rules: [keep: head]", tensorsAt("embed"), target)), "");
        const Plan back = reversePlanOf("rules: [drop: head]", tensorsAt("embed"), target);
        QCOMPARE(back.find("head")->tensor, back.find("embed")->tensor);
    }

    void aTiedDuplicateIsNotLost()
    {
        const TensorPtr table = counting({3, 2});
        const NamedTensors target = {{"embed", shapeOnly({3, 2})}};
        QCOMPARE(kindsOf(planOf("", {{"embed", table}, {"other", table}}, target)), "");
        const Plan copy = planOf("", {{"embed", table}, {"lm_head.weight", counting({3, 2})}}, target);
        QCOMPARE(kindsOf(copy) + kindsWhenRead(copy), "");
        QCOMPARE(
            kindsWhenRead(planOf("", {{"embed", table}, {"lm_head.weight", counting({3, 2}, 1)}}, target)),
            "unused");
    }

    void aSlashInANameIsNoContainer()
    {
        const NodePtr w = tensorNode(counting({2}));
        QCOMPARE(detectRoot(*nested(map({{"model/conv.weight", w}, {"loss/x", w}}))).root, "/");
        const auto flatRoot = [](const std::string &keys) {
            return detectRoot(*checkpointOf(tensorsAt(keys))).root;
        };
        QCOMPARE(flatRoot("features/conv.weight"), "/");
        QCOMPARE(flatRoot("features/conv.weight loss/classifier.weight"), "/");
        QCOMPARE(flatRoot("model/conv.weight head/fc.weight"), "/");
        QCOMPARE(flatRoot("params/Dense_0/kernel opt/0/mu/Dense_0/kernel chrono/accum_time"), "params");
        QCOMPARE(flatRoot("opt/target/Dense_0/kernel opt/state/Dense_0/kernel"), "opt/target");
        QCOMPARE(Rooted(nested(map({{"a/w", w}, {"b/w", w}})), {"a"}).items().size(), 1U);
    }

    void weightsAreToldFromTrainingState()
    {
        const auto outside = [](const std::string &key, const Shape &shape) {
            return weightsOutside(
                       Rooted(nestedAt({{"state_dict/fc.weight", counting({2})}, {key, counting(shape)}})))
                .size();
        };
        for (const char *key :
             {"optimizer/state/0/exp_avg", "optimizerG/state/0/step", "opt_state/0/mu/Dense/kernel",
              "trainer/_trainer/optimizer/state/0/momentum_buffer", "model_ema/fc.weight",
              "ema/shadow_params/0", "callbacks/SWA/average_model_state/fc.weight", "cuda_rng_state",
              "best_acc1", "val_loss", "loss/train", "criterion/weight", "state/best_score",
              "extra/position_ids"})
            QVERIFY2(outside(key, {3}) == 0, key);
        for (const char *key :
             {"logit_scale", "discriminator/fc.weight", "loss/classifier.weight", "loss/logit_scale",
              "state/batch_norm/mean_ema/average", "metric_fc/bias", "optimal_transport/cost",
              "disc_optimizer/target/Dense/kernel", "latent_avg", "best_state_dict/fc.weight"})
            QVERIFY2(outside(key, {3}) == 1, key);
        QCOMPARE(outside("criterion/weight", {3, 4}), 1U);
    }

    void weightsBesideADetectedRootNeedAWord()
    {
        const CheckpointPtr both = nestedAt(tensorsAt("model/a.w logit_scale"));
        const auto kindsWith = [&](const std::function<void(PlanRequest &)> &change) {
            PlanRequest request{.sources = {{both}}};
            change(request);
            return kindsOf(makePlan(request));
        };
        QCOMPARE(kindsWith([](PlanRequest &) {}), "outside_root");
        QCOMPARE(kindsWith([](PlanRequest &r) { r.sourceRoot = "model"; }), "");
        QCOMPARE(kindsWith([](PlanRequest &r) { r.recipe.sourceRoots = {"model"}; }), "");
        QCOMPARE(kindsWith([](PlanRequest &r) { r.keepRest = true; }), "");
        const CheckpointPtr bare = checkpointOf(tensorsAt("a.w"));
        QCOMPARE(kindsWith([&](PlanRequest &r) { r.keepRest = true, r.target = bare; }), "outside_root");
        QCOMPARE(kindsWith([&](PlanRequest &r) { r.sources = {{bare}}, r.target = both; }), "outside_root");
        QCOMPARE(kindsWith([&](PlanRequest &r) { r.sourceRoot = "model", r.target = both; }), "");
        QCOMPARE(kindsWith([&](PlanRequest &r) { r.sources = {{bare}, {both, "b"}}; }), "outside_root");
    }

    void trainingStateInsideTheRootMayStayBehind()
    {
        const NamedTensors model = tensorsAt("params/d/kernel batch_stats/bn/mean");
        PlanRequest request{
            .sources = {{nestedAt(tensorsAt("params/d/kernel batch_stats/bn/mean opt_state/0/mu/d/kernel"))}},
            .target = nestedAt(model)};
        QCOMPARE(kindsOf(makePlan(request)), "");
        request.target = checkpointOf({model[0]});
        request.targetRoot = "/";
        QCOMPARE(kindsOf(makePlan(request)), "unused");
    }

    void aSourceWithAChoiceOfRootsDoesNotFallBack()
    {
        PlanRequest request{.sources = {{nestedAt(tensorsAt("model/a.w model_ema/a.w"))},
                                        {checkpointOf(tensorsAt("a.w")), "b"}},
                            .sourceRoot = "model_ema/"};
        QCOMPARE(kindsOf(makePlan(request)), "");
        request.sources[1].checkpoint = nestedAt(tensorsAt("model/a.w ema/a.w"));
        QCOMPARE(kindsOf(makePlan(request)), "root");
    }

    void anUnreadableConfigStopsOnlyWhoReadsIt()
    {
        PlanRequest request =
            requestOf("rules: [{from: a, ops: [scale: \"<config.get('by', 1)>\"]}]", tensorsAt("a"));
        request.sources[0].config = "config.json cannot be read";
        VERIFY_CONTAINS(makePlan(request).diagnostics.at(0).message, "config.json cannot be read");
        request.recipe = {};
        QCOMPARE(kindsOf(makePlan(request)), "");
    }

    void theIndexMissesNoKey()
    {
        std::mt19937 random(1);
        const auto textOf = [&](const Texts &pieces, std::size_t most) {
            std::string text;
            for (std::size_t count = 1 + random() % most; count > 0; --count)
                text += pieces[random() % pieces.size()];
            return text;
        };
        const Texts plain = {"a", "b", "1", "2", ".", "_", "/", "é"};
        std::map<std::string, TensorPtr> tensors;
        while (tensors.size() < 400)
            tensors[textOf(plain, 24)] = shapeOnly({1});
        const Rooted side(checkpointOf({tensors.begin(), tensors.end()}), {"/"});
        KeyFinder finder(side, {});
        for (int round = 0; round < 2000; ++round) {
            std::string text = side.items()[random() % tensors.size()]->key;
            text.replace(random() % text.size(), random() % 6,
                         textOf({"<x...>", "<y>", "<n:int>", "<w:a|1>"}, 1));
            const Pattern pattern = Pattern::parse(text);
            const auto fits = [&](const Item *item) { return pattern.match(item->key).has_value(); };
            std::vector<const Item *> expected;
            std::ranges::copy_if(side.items(), std::back_inserter(expected), fits);
            std::vector<const Item *> found;
            finder.visitCandidates(pattern, [&](const Item &item) {
                if (fits(&item))
                    found.push_back(&item);
                return true;
            });
            QVERIFY2(found == expected, text.c_str());
        }
    }

    void aPatternForEachKeyTriesFewKeys()
    {
        NamedTensors tensors;
        for (int i = 0; i < 10'000; ++i)
            tensors.emplace_back(fmt::format("model.layers.{}.experts_{}.weight", i / 100, i % 100),
                                 shapeOnly({1}));
        const Rooted side(checkpointOf(tensors));
        for (const std::string start : {"model", "<m...>"}) {
            KeyFinder finder(side, {});
            std::size_t tried = 0;
            for (std::size_t i = 0; i < tensors.size(); ++i) {
                finder.visitCandidates(
                    Pattern::parse(fmt::format("{}.layers.{}.experts_{}.<p>", start, i / 100, i % 100)),
                    [&](const Item &) { return ++tried > 0; });
            }
            QVERIFY(tried < 40 * tensors.size());
        }
    }

    void planningStopsWhereItIsAsked()
    {
        /// Asks to stop when the planner first looks at it.
        struct Tripwire final : Tensor {
            explicit Tripwire(std::stop_source &source) : Tensor(DType::Float32, {1}), stop(source) {}
            bool hasData() const override
            {
                ++asked;
                stop.request_stop();
                return false;
            }
            void readElements(std::int64_t, std::int64_t, std::byte *, const Context &) const override {}

            std::stop_source &stop;
            mutable int asked = 0;
        };
        for (const bool reverse : {false, true}) {
            std::stop_source stop;
            const auto wire = std::make_shared<Tripwire>(stop);
            PlanRequest request = requestOf("rules: [{from: <k>}]", {{"a", wire}, {"b", wire}, {"c", wire}});
            request.reverse = reverse;
            QVERIFY_THROWS_EXCEPTION(Cancelled, makePlan(request, {.stop = stop.get_token()}));
            QCOMPARE(wire->asked, 1);
        }
    }

    void aRecipeHasLimits()
    {
        const auto chainOf = [](int pairs) {
            std::string ops;
            for (int i = 0; i < pairs; ++i)
                ops += "split: {sizes: [1, 1, 1]}, concat, ";
            return "rules: [{from: w, to: v, ops: [" + ops + "]}]";
        };
        QCOMPARE(keysOf(planOf(chainOf(10), {{"w", counting({3})}})), "v");
        VERIFY_CONTAINS(planOf(chainOf(32), {{"w", counting({3})}}).diagnostics.at(0).message,
                        "multiply to more than");
        VERIFY_CONTAINS(errorOf([&] { requestOf(chainOf(33), {}); }), "recipe:2: 'ops' has 66 entries");
        std::string lets = "let:\n";
        for (int i = 0; i <= 1000; ++i)
            lets += fmt::format("  x{}: 1\n", i);
        VERIFY_CONTAINS(errorOf([&] { requestOf(lets, {}); }), "at most 1000 params and lets");
    }
};

QTEST_APPLESS_MAIN(PlanProblemsTest)
#include "plan_problems_test.moc"
