#include "core/base/json.h"
#include "core/diff/diff.h"
#include "core/diff/layered_key.h"
#include "core/diff/value_relation.h"
#include "core/ops/op.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <cmath>

using namespace tensorgraft;
using namespace tensorgraft::testing;

Q_DECLARE_METATYPE(TensorPtr)

namespace {

constexpr float notANumber = std::numeric_limits<float>::quiet_NaN();
constexpr float infinity = std::numeric_limits<float>::infinity();

template <typename Change>
TensorPtr changed(const TensorPtr &tensor, Change change)
{
    std::vector<float> values = valuesOf(tensor);
    for (std::size_t i = 0; i < values.size(); ++i)
        values[i] = change(values[i], i);
    return cast(floats(tensor->shape(), values), tensor->dtype());
}

TensorPtr affine(const TensorPtr &tensor, float factor, float offset)
{
    return changed(tensor, [=](float value, std::size_t) { return value * factor + offset; });
}

TensorPtr withNoise(const TensorPtr &tensor, float size, unsigned seed = 99)
{
    const std::vector<float> steps = valuesOf(noise(tensor->shape(), seed));
    return changed(tensor, [&](float value, std::size_t i) { return value + size * steps[i]; });
}

TensorPtr withElement(const TensorPtr &tensor, std::size_t at, float element)
{
    return changed(tensor, [=](float value, std::size_t i) { return i == at ? element : value; });
}

TensorPtr swapped(const TensorPtr &tensor, const Shape &factors)
{
    return reshaped(permuted(reshaped(tensor, factors), {0, 2, 1, 3}), tensor->shape());
}

TensorPtr transposed(const TensorPtr &matrix)
{
    return permuted(matrix, {1, 0});
}

TensorPtr brain(const TensorPtr &tensor)
{
    return cast(tensor, DType::BFloat16);
}

std::string textOf(const std::vector<OpStep> &ops)
{
    std::string text;
    for (const OpStep &step : ops)
        text += step.name + toJson(step.arguments);
    std::erase_if(text, [](char c) { return c == '"'; });
    return text;
}

TensorPtr applied(TensorPtr tensor, const std::vector<OpStep> &ops, const TensorPtr &target)
{
    for (const OpStep &step : ops) {
        const Op &op = findOp(step.name);
        tensor = op.apply({.inputs = {tensor},
                           .arguments = op.completeArguments(step.arguments),
                           .targets = {target},
                           .tell = [](const Diagnostic &) {}})
                     .front();
    }
    return tensor;
}

struct Compared {
    TensorPairs pairs;
    std::vector<TensorDiff> diffs;

    Compared(const NamedTensors &a, const NamedTensors &b, const Tolerance &tolerance = {})
        : pairs(pairByName(Rooted(checkpointOf(a)), Rooted(checkpointOf(b)))),
          diffs(diffTensors(pairs, tolerance))
    {
    }

    /// "key status summary; " for each.
    std::string text() const
    {
        std::string all;
        for (std::size_t i = 0; i < pairs.size(); ++i) {
            all += pairs[i].key + " " + std::string(statusName(diffs[i].status));
            all += (diffs[i].explanation ? " " + diffs[i].explanation->summary : "") + "; ";
        }
        return all;
    }
};

TensorDiff diffOf(const TensorPtr &a, const TensorPtr &b, const Tolerance &tolerance = {})
{
    return Compared({{"w", a}}, {{"w", b}}, tolerance).diffs.at(0);
}

} // namespace

class DiffTest : public QObject {
    Q_OBJECT

private slots:
    void explanationsMendWhatWasPlanted_data()
    {
        QTest::addColumn<TensorPtr>("a");
        QTest::addColumn<TensorPtr>("b");
        QTest::addColumn<QString>("kind");
        QTest::addColumn<QString>("ops");
        const auto row = [](const char *name, const TensorPtr &a, const TensorPtr &b, const char *kind,
                            const char *ops) { QTest::newRow(name) << a << b << kind << ops; };
        const TensorPtr square = noise({240, 240}, 1);
        const TensorPtr wide = noise({24, 40}, 2);
        const TensorPtr kernel = noise({3, 3, 8, 8}, 3);
        const TensorPtr bias = noise({24}, 4);
        const TensorPtr blank = constantTensor(DType::Float32, {12, 40}, 0);

        row("square", square, transposed(square), "transposed", "permute{order: [1, 0]}");
        row("oblong", wide, transposed(wide), "transposed", "permute{order: [1, 0]}");
        row("tall", transposed(wide), brain(wide), "transposed",
            "permute{order: [1, 0]}cast{dtype: bfloat16}");
        row("kernel", kernel, permuted(kernel, {3, 2, 0, 1}), "transposed", "permute{order: [3, 2, 0, 1]}");
        row("with NaN", withElement(square, 7, notANumber), transposed(withElement(square, 7, notANumber)),
            "transposed", "permute{order: [1, 0]}");
        row("per head", reshaped(wide, {24, 5, 8}), transposed(wide), "transposed",
            "reshape{shape: [24, 40]}permute{order: [1, 0]}");
        row("reshaped, not transposed", reshaped(wide, {40, 24}), transposed(wide), "transposed",
            "reshape{shape: [24, 40]}permute{order: [1, 0]}");
        row("transposed and cast", square, brain(transposed(square)), "transposed",
            "permute{order: [1, 0]}cast{dtype: bfloat16}");
        row("transposed and scaled", wide, affine(transposed(wide), 0.125F, 0), "transposed",
            "permute{order: [1, 0]}scale{factor: 0.125}");
        row("reshaped", wide, reshaped(wide, {24, 40, 1, 1}), "reshaped", "reshape{shape: [24, 40, 1, 1]}");

        row("rotary", square, swapped(square, {12, 10, 2, 240}), "reordered",
            "rearrange{pattern: (h d two) c -> (h two d) c, h: 12, two: 2}");
        row("qkv", brain(bias), brain(swapped(bias, {1, 3, 4, 2})), "reordered",
            "rearrange{pattern: (three d r) -> (d three r), three: 3, r: 2}");
        row("columns", wide, swapped(wide, {24, 8, 5, 1}), "reordered",
            "rearrange{pattern: c (d n) -> c (n d), n: 5}");
        const TensorPtr halfBlank = concatenated({blank, sliced(wide, 0, 0, 12)}, 0);
        row("repeated rows", halfBlank, swapped(halfBlank, {1, 2, 12, 40}), "reordered",
            "rearrange{pattern: (two d) c -> (d two) c, two: 2}");
        row("transposed and rotary", wide, brain(swapped(transposed(wide), {4, 5, 2, 24})), "transposed",
            "permute{order: [1, 0]}rearrange{pattern: (h d two) c -> (h two d) c, h: 4, two: 2}cast{dtype: "
            "bfloat16}");
        row("halves", wide, concatenated({sliced(wide, 0, 12, 12), sliced(wide, 0, 0, 12)}, 0), "reordered",
            "swap_blocks{order: [1, 0], dim: 0}");
        row("rolled", wide, concatenated({sliced(wide, 1, 3, 37), sliced(wide, 1, 0, 3)}, 1), "reordered",
            "swap_blocks{order: [1, 0], dim: 1, sizes: [3, 37]}");
        row("flipped", kernel, selected(kernel, 1, {2, 1, 0}), "reordered",
            "select{dim: 1, indices: [2, 1, 0]}");

        row("scaled", square, affine(square, 0.37F, 0), "scaled", "scale{factor: 0.37}");
        row("negated", withElement(wide, 3, infinity), affine(withElement(wide, 3, infinity), -1, 0),
            "scaled", "scale{factor: -1.0}");
        row("scaled in bfloat16", brain(square), affine(brain(square), 1.3F, 0), "scaled",
            "scale{factor: 1.3}");
        row("scaled and cast", wide, brain(affine(wide, 8, 0)), "scaled",
            "scale{factor: 8.0}cast{dtype: bfloat16}");
        row("offset", wide, affine(wide, 1, 0.01F), "offset", "add{amount: 0.01}");
        row("fresh norm", blank, affine(blank, 1, 1), "offset", "add{amount: 1.0}");
        row("norm less one", brain(affine(bias, 0.1F, 0)), affine(brain(affine(bias, 0.1F, 0)), 1, 1),
            "offset", "add{amount: 1.0}");

        row("narrowed", square, cast(square, DType::Float16), "cast", "cast{dtype: float16}");
        row("widened", brain(wide), cast(brain(wide), DType::Float32), "cast", "cast{dtype: float32}");
        row("there and back", wide, cast(brain(wide), DType::Float32), "cast",
            "cast{dtype: bfloat16}cast{dtype: float32}");

        row("new rows", wide, concatenated({wide, noise({3, 40}, 5)}, 0), "extended",
            "pad{dim: 0, after: 3, with: target}");
        row("leading zeros", wide, brain(concatenated({blank, wide}, 0)), "extended",
            "cast{dtype: bfloat16}pad{dim: 0, before: 12, with: 0.0}");
        row("fewer columns", wide, sliced(wide, 1, 0, 33), "extended", "slice{dim: 1, start: 0, stop: 33}");
    }

    void explanationsMendWhatWasPlanted()
    {
        QFETCH(TensorPtr, a);
        QFETCH(TensorPtr, b);
        QFETCH(QString, kind);
        QFETCH(QString, ops);
        const auto explanation = diffOf(a, b).explanation;
        QVERIFY(explanation);
        QCOMPARE(textOf(explanation->ops).c_str(), ops);
        QCOMPARE(std::string(kindName(explanation->kind)).c_str(), kind);
        const TensorPtr mended = applied(a, explanation->ops, b);
        QCOMPARE(describe(*mended), describe(*b));
        QVERIFY(haveSameElements(*mended, *b, {}));
    }

    void oneWrongElementVoidsAnExplanation_data() { explanationsMendWhatWasPlanted_data(); }

    void oneWrongElementVoidsAnExplanation()
    {
        QFETCH(TensorPtr, a);
        QFETCH(TensorPtr, b);
        const auto left = diffOf(withElement(a, a->count() - 9, 77), b).explanation;
        QVERIFY(!left || (left->isMovement() && left->ops.empty()));
    }

    void lostPrecisionIsNotCalledExact()
    {
        const TensorPtr fine = noise({50, 20}, 1);
        const auto widened = explain(brain(fine), fine);
        QVERIFY(widened && widened->kind == Explanation::Kind::Cast && !widened->exact);
        const auto rounded = explain(cast(brain(fine), DType::Float32), fine);
        QVERIFY(rounded && rounded->ops.empty() && !rounded->exact);
        QCOMPARE(rounded->summary, "A is B rounded to bfloat16");
        const auto undone = explain(affine(brain(fine), 1, 1), brain(fine));
        QVERIFY(undone);
        QCOMPARE(undone->summary, "offset by -1");
    }

    void trainingNoiseGetsNoExplanation()
    {
        int changedCount = 0;
        for (unsigned seed = 0; seed < 12; ++seed) {
            for (const Shape &shape : {Shape{}, {2}, {8}, {16}, {64}, {32, 32}}) {
                const TensorPtr drawn = noise(shape, seed);
                for (const TensorPtr &base : {affine(drawn, 0.02F, 0), affine(drawn, 0.05F, 1),
                                              affine(drawn, 0, 1), affine(drawn, 0, 0)}) {
                    for (const TensorPtr &a :
                         {base, brain(base), cast(base, DType::Float16), cast(brain(base), DType::Float32)}) {
                        for (const float size : {1e-6F, 1e-4F, 1e-3F, 1e-2F}) {
                            const TensorPtr b = withNoise(a, size, seed + 100);
                            const auto found = explain(a, b);
                            changedCount += haveSameElements(*a, *b, {}) ? 0 : 1;
                            QVERIFY2(!found, (describe(*a) + " " + std::to_string(size) + " " +
                                              found.value_or(Explanation()).summary)
                                                 .c_str());
                        }
                    }
                }
            }
        }
        QVERIFY(changedCount > 3000);
    }

    void measuresFollowTheirDefinitions()
    {
        const Difference difference =
            *diffOf(floats({4}, {3, 0, notANumber, infinity}), floats({4}, {3, 4, 1, infinity})).difference;
        QCOMPARE(difference.maxAbs(), 4.0);
        QCOMPARE(difference.relativeL2(), 0.8);
        QCOMPARE(difference.cosine(), 0.6);
        QCOMPARE(difference.inA.nans, 1);
        QCOMPARE(difference.inB.infinities, 1);
        QCOMPARE(difference.nonFiniteMismatches, 1);
    }

    void piecesOfALargeTensorAddUp()
    {
        const TensorPtr ones = constantTensor(DType::Float32, {9'000'000}, 1);
        const Difference difference =
            *diffOf(concatenated({ones, floats({1}, {4})}, 0), concatenated({ones, floats({1}, {1})}, 0))
                 .difference;
        QCOMPARE(difference.maxAbs(), 3.0);
        QCOMPARE(difference.relativeL2(), 3 / std::sqrt(9'000'001.0));
    }

    void statusesHideNothing()
    {
        const auto status = [](const TensorPtr &a, const TensorPtr &b, const Tolerance &tolerance = {}) {
            return std::string(statusName(diffOf(a, b, tolerance).status));
        };
        const auto one = [](float value) { return floats({1}, {value}); };
        const auto scalar = [](DType dtype, auto value) { return tensorInMemory(dtype, {}, &value); };
        QCOMPARE(status(one(notANumber), one(notANumber)), "identical");
        QCOMPARE(status(one(notANumber), one(1), {1e9, 1e9}), "changed");
        QCOMPARE(status(one(infinity), one(-infinity), {1e9, 1e9}), "changed");
        QCOMPARE(status(one(0), one(-0.0F)), "close");
        QCOMPARE(status(one(1), brain(one(1))), "close");
        QCOMPARE(status(one(9), one(8), {0.5, 0.0625}), "close");
        QCOMPARE(status(one(9), one(8), {0.5, 0.06}), "changed");
        QCOMPARE(status(floats({0}, {}), floats({0}, {})), "identical");
        QCOMPARE(status(floats({0}, {}), brain(floats({0}, {}))), "close");
        QCOMPARE(status(one(1), floats({}, {1})), "shape");
        QCOMPARE(status(one(1), shapeOnlyTensor(DType::Float32, {1}, "no values")), "unknown");
        const std::int64_t large = std::int64_t{1} << 60;
        QCOMPARE(status(scalar(DType::Int64, large), scalar(DType::Int64, large + 1)), "changed");
        QCOMPARE(
            diffOf(scalar(DType::Float64, 1e-200), scalar(DType::Float64, 2e-200)).difference->relativeL2(),
            0.5);
        QCOMPARE(
            diffOf(scalar(DType::Float64, 1e200), scalar(DType::Float64, 2e200)).difference->relativeL2(),
            0.5);
        QCOMPARE(status(scalar(DType::Complex64, std::array{1.0F, 2.0F}),
                        scalar(DType::Complex64, std::array{1.0F, 3.0F})),
                 "changed");
        QCOMPARE(status(scalar(DType::Complex64, std::array{1.0F, 0.0F}), floats({}, {1})), "changed");
        QCOMPARE(status(scalar(DType::Float4E2M1FNx2, 'a'), scalar(DType::Float4E2M1FNx2, 'a')), "identical");
        QCOMPARE(status(scalar(DType::Float4E2M1FNx2, 'a'), scalar(DType::Float4E2M1FNx2, 'b'), {1e9, 0}),
                 "changed");
    }

    void renamesAreFoundByValue()
    {
        const TensorPtr q = noise({40, 40}, 1);
        const TensorPtr k = noise({40, 40}, 2);
        const TensorPtr late = withElement(q, 1599, 5);
        const TensorPtr zeros = constantTensor(DType::Float32, {8}, 0);
        QCOMPARE(Compared({{"q", q}, {"k", k}}, {{"q", k}, {"k", q}}).text(),
                 "k changed renamed to q; q changed renamed to k; ");
        QCOMPARE(Compared({{"a", q}}, {{"b", late}}).text(), "a only_a; b only_b; ");
        QCOMPARE(Compared({{"a", q}}, {{"b", late}, {"c", q}}).text(),
                 "a only_a renamed to c; b only_b; c only_b renamed from a; ");
        QCOMPARE(Compared({{"a", zeros}, {"b", zeros}}, {{"c", zeros}}).text(),
                 "a only_a; b only_a; c only_b; ");

        const Compared cast({{"a", q}}, {{"b", brain(q)}});
        for (const std::size_t side : {0, 1}) {
            const auto mend = mendFor(cast.pairs, side, cast.diffs[side]);
            QVERIFY(mend);
            QCOMPARE(mend->key + mend->targetKey + textOf(mend->ops), "abcast{dtype: bfloat16}");
        }
    }

    void aStoppedDiffThrows()
    {
        std::stop_source stop;
        stop.request_stop();
        QVERIFY_THROWS_EXCEPTION(Cancelled,
                                 diffTensors({{"w", counting({4}), counting({4})}}, {}, {stop.get_token()}));
    }

    void keysSplitAtTheirLayer()
    {
        const auto split = [](const std::string &key) {
            const LayeredKey parts = splitAtLayer(key);
            return parts.group + " " + parts.parameter + " " + std::to_string(parts.layer.value_or(-1));
        };
        QCOMPARE(split("h.12.ln_1.weight"), "h.12 h.*.ln_1.weight 12");
        QCOMPARE(split("T/block_3/Dense_0/kernel"), "T/block_3 T/block_*/Dense_0/kernel 3");
        QCOMPARE(split("0.weight"), "0 *.weight 0");
        QCOMPARE(split("fc1.weight"), "fc1 fc1.weight -1");
        QCOMPARE(split("..x"), " ..x -1");
    }
};

QTEST_APPLESS_MAIN(DiffTest)
#include "diff_test.moc"
