#include "core/edit/link_edits.h"
#include "core/model/model.h"
#include "core/ops/element_wise.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/plans.h"

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

using Kind = Composite::Kind;

TensorPtr product(const Tensors &parts)
{
    return elementWise(Function::Multiply, {cast(parts[0], DType::Float32), cast(parts[1], DType::Float32)});
}

/// Planning does not depend on the encoding, so these are simple ones: `X_scale` scales `X`, `X_mask` masks
/// `X_orig`, and `adapter` scales `base.weight`.
CheckpointPtr withParts(const CheckpointPtr &stored, bool isDecodable = true)
{
    Model model;
    const auto add = [&](Kind kind, std::string key, const std::string &bulk, const Item &factor) {
        const auto inner = std::ranges::find(model.composites, bulk, &Composite::key);
        const Tensors parts = {inner == model.composites.end() ? stored->find(bulk)->tensor() : inner->value,
                               factor.tensor()};
        Composite composite{.kind = kind,
                            .key = std::move(key),
                            .encoding = "test" + std::to_string(static_cast<int>(kind)),
                            .parts = {{bulk, parts[0]}, {factor.key, parts[1]}},
                            .value = isDecodable ? product(parts) : nullptr,
                            .obstacle = isDecodable ? "" : "its blocks are unknown",
                            .decode = product};
        if (kind == Kind::Reparametrised) {
            composite.encode = [](const TensorPtr &plain, const Composite * /*from*/) {
                return Tensors{plain, broadcast(floats({}, {1}), plain->shape())};
            };
        }
        model.composites.push_back(std::move(composite));
    };
    for (const Item &item : stored->items()) {
        const auto stem = [&](std::string_view end) {
            return item.key.substr(0, item.key.size() - end.size());
        };
        if (item.key.ends_with("_scale") && stored->find(stem("_scale")))
            add(Kind::Quantised, stem("_scale"), stem("_scale"), item);
        else if (item.key.ends_with("_mask"))
            add(Kind::Reparametrised, stem("_mask"), stem("_mask") + "_orig", item);
        else if (item.key.ends_with("adapter"))
            add(Kind::Adapted, stem("adapter") + "weight", stem("adapter") + "base.weight", item);
    }
    const auto checkpoint = std::make_shared<Checkpoint>(stored->contents());
    checkpoint->setModel(std::make_shared<Model>(std::move(model)));
    return checkpoint;
}

Plan planned(const std::string &recipe, const NamedTensors &source, const NamedTensors &target = {})
{
    PlanRequest request = requestOf(recipe, source, target);
    request.sources[0].checkpoint = withParts(request.sources[0].checkpoint);
    request.target = request.target ? withParts(request.target) : nullptr;
    return makePlan(request);
}

std::string problemsWhenRead(const Plan &plan)
{
    std::string kinds;
    const Context context{.onDiagnostic = [&](const Diagnostic &told) { kinds += told.kind; }};
    for (const PlannedTensor &output : plan.tensors)
        output.tensor->readAll(context);
    return kinds;
}

} // namespace

class PartsTest : public QObject {
    Q_OBJECT

    const TensorPtr m_codes = cast(counting({2, 2}, 1), DType::Float8E4M3FN);
    const TensorPtr m_rows = floats({2, 1}, {2, 10});
    const Floats m_decoded = {2, 4, 30, 40};
    const NamedTensors m_scaled = {{"l.weight", m_codes}, {"l.weight_scale", m_rows}};
    const NamedTensors m_pruned = {{"l.weight_orig", counting({2, 2}, 1)},
                                   {"l.weight_mask", floats({2, 2}, {1, 0, 0, 1})}};
    const NamedTensors m_plain = {{"l.weight", counting({2, 2}, 5)}};

private slots:
    void partsAreCopiedAndMovedTogether()
    {
        for (const auto &[rules, name] : {std::pair<std::string, std::string>("", "l"),
                                          {"rules: [{from: l.<p>, to: m.n.<p>}]", "m.n"},
                                          {"rules: [rename: {l.: k.}]", "k"},
                                          {"rules: [{from: l.weight, to: m.weight}]", "m"}}) {
            const Plan plan = planned(rules, m_scaled);
            QCOMPARE(kindsOf(plan), "");
            QCOMPARE(keysOf(plan), name + ".weight " + name + ".weight_scale");
            QCOMPARE(plan.tensors[0].tensor, m_codes);
            QCOMPARE(plan.tensors[1].tensor, m_rows);
            QCOMPARE(plan.composites.at(0)->key, name + ".weight");
        }
        const Plan dropped = planned("rules: [{drop: l.weight}]", {m_pruned[0], m_pruned[1], {"b", m_rows}});
        QCOMPARE(kindsOf(dropped), "");
        QCOMPARE(dropped.dropped, (Texts{"l.weight_orig", "l.weight_mask"}));
    }

    void aDTypeOrATargetGetsThePlainWeight()
    {
        for (const Plan &plan :
             {planned("output: {dtype: bfloat16}", m_scaled), planned("", m_scaled, m_plain),
              planned("rules: [{from: <k...>, ops: [{cast: float16}]}]", m_scaled),
              planned("rules: [{from: [l.weight, l.weight_scale], ops: [dequantize]}]", m_scaled)}) {
            QCOMPARE(kindsOf(plan), "");
            QCOMPARE(keysOf(plan), "l.weight");
            QCOMPARE(valuesAt(plan, "l.weight"), m_decoded);
            QCOMPARE(plan.tensors[0].sources, (Texts{"l.weight", "l.weight_scale"}));
            QVERIFY(plan.composites.empty());
        }
        QCOMPARE(valuesAt(planned("", m_pruned, m_plain), "l.weight"), (Floats{1, 0, 0, 4}));
        QCOMPARE(valuesAt(planned("rules: [{from: l.weight, to: l.kernel}]", m_scaled), "l.kernel"),
                 m_decoded);
        QCOMPARE(planned("output: {dtype: float8_e4m3fn}", m_scaled).find("l.weight_scale")->tensor, m_rows);
    }

    void floatingPartsAreCastTogether()
    {
        for (const char *recipe :
             {"output: {dtype: float16}", "rules: [{from: <k...>, ops: [{cast: float16}]}]"}) {
            const Plan plan = planned(recipe, m_pruned);
            QCOMPARE(keysOf(plan), "l.weight_orig l.weight_mask");
            QCOMPARE(plan.tensors[1].tensor->dtype(), DType::Float16);
        }
    }

    void aPartIsNotCastDroppedOrLeftByItself()
    {
        QCOMPARE(kindsOf(planned("rules: [{drop: l.weight_scale}]", m_scaled)), "part");
        QCOMPARE(kindsOf(planned("rules: [{drop: <k...>, when: \"k.endswith('mask')\"}]", m_pruned)), "part");
        QCOMPARE(kindsOf(planned("rules: [{from: l.weight_orig, to: l.weight}]", m_pruned)), "part");
        QCOMPARE(kindsOf(planned("rules: [{from: l.weight_orig, to: m.weight_orig}]", m_pruned)), "part");
        const std::string respelling = "rules: [{from: l.weight_scale, to: l.scale_weight}]\n";
        QCOMPARE(kindsOf(planned(respelling, m_scaled)), "");
        QCOMPARE(kindsOf(planned(respelling + "output: {dtype: float16}", m_scaled)), "scaled_float8");
        QCOMPARE(keysOf(planned("rules: [{from: <k...>, to: \"<replace(k, '_scale', '_s')>\"}]", m_scaled)),
                 "l.weight l.weight_s");
    }

    void whatCannotBeDecodedIsOnlyCopied()
    {
        const auto kindsFor = [&](const std::string &recipe, const NamedTensors &target = {}) {
            PlanRequest request = requestOf(recipe, m_scaled, target);
            request.sources[0].checkpoint = withParts(request.sources[0].checkpoint, false);
            return kindsOf(makePlan(request));
        };
        QCOMPARE(kindsFor(""), "");
        QCOMPARE(kindsFor("output: {dtype: float16}"), "scaled_float8");
        QCOMPARE(kindsFor("", m_plain), "unused scaled_float8");
        QCOMPARE(kindsFor("rules: [{from: l.weight, to: m.weight}]"), "part");
    }

    void opsOnPartsAreCheckedByValue()
    {
        const NamedTensors experts = {{"e.0.weight", m_codes},
                                      {"e.0.weight_scale", m_rows},
                                      {"e.1.weight", m_codes},
                                      {"e.1.weight_scale", floats({2, 1}, {3, 4})}};
        const Plan stacked =
            planned("rules: [{from: e.<n>.<p>, to: e.<p>, ops: [{stack: {dim: 0, over: n}}]}]", experts);
        QCOMPARE(kindsOf(stacked) + problemsWhenRead(stacked), "");
        QCOMPARE(valuesAt(stacked, "e.weight_scale"), (Floats{2, 10, 3, 4}));
        QCOMPARE(stacked.find("e.weight")->tensor->dtype(), DType::Float8E4M3FN);

        const std::string transpose = "rules: [{from: l.weight, ops: [{permute: [1, 0]}]}]";
        QCOMPARE(problemsWhenRead(planned(transpose, m_scaled)), "part");
        QCOMPARE(valuesAt(planned(transpose, m_scaled, m_plain), "l.weight"), (Floats{2, 30, 4, 40}));
    }

    void aTargetInPartsIsFilledWhole()
    {
        const NamedTensors other = {{"m.weight", cast(counting({2, 2}), DType::Float8E4M3FN)},
                                    {"m.weight_scale", counting({2, 1})}};
        const Plan copy =
            planned("rules: [{from: l.weight, to: m.weight}]\noutput: {dtype: float16}", m_scaled, other);
        QCOMPARE(kindsOf(copy), "");
        QCOMPARE(outputsOf(copy), (NamedTensors{{"m.weight", m_codes}, {"m.weight_scale", m_rows}}));

        const Plan masked = planned("rules: [{keep: <k...>}]", m_plain, m_pruned);
        QCOMPARE(kindsOf(masked), "");
        QCOMPARE(valuesAt(masked, "l.weight_orig"), (Floats{5, 6, 7, 8}));
        QCOMPARE(valuesAt(masked, "l.weight_mask"), (Floats{1, 1, 1, 1}));

        QCOMPARE(outputsOf(planned("rules: [{drop: l.weight}, {keep: l.weight}]", m_plain, m_scaled)),
                 m_scaled);
        QCOMPARE(kindsOf(planned("rules: [{keep: <k...>}]", m_plain, m_scaled)), "scaled_float8");
        QCOMPARE(kindsOf(planned("rules: [{from: l.weight, to: l.weight_orig}, {keep: <k...>}]", m_plain,
                                 m_pruned)),
                 "part");
    }

    void aBaseIsDecodedWithoutMergingItsAdapter()
    {
        const NamedTensors adapted = {
            {"l.base.weight", m_codes}, {"l.base.weight_scale", m_rows}, {"l.adapter", floats({1}, {2})}};
        QCOMPARE(outputsOf(planned("", adapted)), adapted);
        QCOMPARE(outputsOf(planned("", adapted, adapted)), adapted);
        const Plan decoded = planned("output: {dtype: float32}", adapted);
        QCOMPARE(keysOf(decoded), "l.base.weight l.adapter");
        QCOMPARE(valuesAt(decoded, "l.base.weight"), m_decoded);
        QCOMPARE(valuesAt(planned("", adapted, m_plain), "l.weight"), (Floats{4, 8, 60, 80}));
        QCOMPARE(kindsOf(planned("rules: [{drop: l.adapter}]", adapted)), "");
    }

    void aGestureOnOnePartOfTheTargetTakesTheWholeWeight()
    {
        const NamedTensors target = {m_pruned[0], m_pruned[1], {"b", m_rows}};
        PlanRequest request = requestOf("", {m_plain[0], {"b", m_rows}}, target);
        request.target = withParts(request.target);
        request.recipe = fillWithout(request, Rule::Kind::Keep, {"l.weight_mask"});
        const Plan plan = makePlan(request);
        QCOMPARE(kindsOf(plan), "");
        QCOMPARE(outputsOf(plan), target);
    }

    void aMoveIsUndoneWithItsParts()
    {
        for (const char *recipe : {"rules: [{from: l.weight, to: m.weight}]\nunmatched: error",
                                   "rules: [{from: l.<p>, to: m.<p>}]\nunmatched: error"}) {
            PlanRequest request = requestOf(recipe, {});
            request.sources[0].checkpoint = withParts(writtenBy(planned(recipe, m_scaled)));
            request.reverse = true;
            for (const CheckpointPtr &original : {CheckpointPtr(), withParts(checkpointOf(m_scaled))}) {
                request.target = original;
                const Plan back = makePlan(request);
                QCOMPARE(kindsOf(back), "");
                QCOMPARE(outputsOf(back), m_scaled);
            }
        }
    }
};

QTEST_APPLESS_MAIN(PartsTest)
#include "parts_test.moc"
