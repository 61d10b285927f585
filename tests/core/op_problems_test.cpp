#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/steps.h"
#include "tests/support/tensors.h"

#include <fmt/core.h>

#include <cfloat>
#include <cmath>
#include <numeric>
#include <set>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr float inf = INFINITY;

TensorPtr row(const std::vector<float> &values, DType dtype = DType::Float32)
{
    const TensorPtr converted = cast(floats({std::ssize(values)}, values), dtype);
    return tensorInMemory(dtype, converted->shape(), converted->readAll().data());
}

TensorPtr all(const Shape &shape, double value, DType dtype = DType::Float32)
{
    return constantTensor(dtype, shape, value);
}

/// "kind: message" for each problem.
std::string problemsAmong(const Diagnostics &diagnostics)
{
    std::set<std::string> lines;
    for (const Diagnostic &told : diagnostics) {
        if (told.isProblem())
            lines.insert(fmt::format("{}: {}\n", told.kind, told.message));
    }
    return std::accumulate(lines.begin(), lines.end(), std::string());
}

std::string problemsReading(const TensorPtr &tensor, std::int64_t step = 1000)
{
    Diagnostics found;
    const Context context{.onDiagnostic = [&](const Diagnostic &told) { found.push_back(told); }};
    for (std::int64_t first = 0; first < tensor->count(); first += step)
        tensor->read(first, std::min(step, tensor->count() - first), context);
    return problemsAmong(found);
}

} // namespace

class OpProblemsTest : public QObject {
    Q_OBJECT

private slots:
    void values_data()
    {
        QTest::addColumn<std::string>("step");
        QTest::addColumn<Tensors>("inputs");
        QTest::addColumn<std::string>("problem");
        int number = 0;
        const auto add = [&](const std::string &step, const Tensors &inputs, const std::string &problem) {
            QTest::addRow("%d %s", ++number, step.c_str()) << step << inputs << problem;
        };
        add("cast: float16", {row({1, 1e5F})}, "overflows: some values became infinite");
        add("cast: bfloat16", {row({1, FLT_MAX})}, "overflows");
        add("cast: float32", {all({2}, 1e300, DType::Float64)}, "overflows");
        add("cast: complex32", {all({2}, 1e5, DType::Complex64)}, "overflows");
        add("cast: float8_e4m3fn", {row({500})}, "were clamped");
        add("cast: float8_e5m2fnuz", {row({1e5F})}, "became NaN");
        add("cast: int8", {row({1, 128}, DType::Int64)}, "wrapped around");
        add("cast: uint8", {row({1, -1})}, "were clamped");
        add("cast: float16", {row({70000}, DType::Int32)}, "overflows");
        for (const std::string dtype :
             {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu", "int64", "bool"})
            add("cast: " + dtype, {row({1, -inf})}, "loses an infinity");
        add("cast: int32", {row({1, NAN})}, "loses a NaN");
        add("cast: bool", {row({1, NAN})}, "loses a NaN");
        add("cast: float8_e8m0fnu", {row({-2})}, "loses the sign");
        add("cast: float16", {row({0, 1e-10F, -1e-12F})}, "every value to zero");
        add("cast: int8", {row({0.02F, -0.7F})}, "every value to zero");
        add("cast: complex32", {all({2}, 1e-10, DType::Complex64)}, "every value to zero");
        add("cast: float16", {row({1, inf, -inf, NAN, 1e-10F})}, "");
        add("cast: float8_e5m2", {row({inf})}, "");
        add("cast: float8_e4m3fn", {row({NAN})}, "");
        add("cast: float16", {row({0, -0.0F})}, "");

        // Masks, and what only looks like one.
        add("cast: float16", {row({-1e9F})}, "");
        add("cast: float16", {row({0, -1e9F}, DType::BFloat16)}, "");
        add("cast: bfloat16", {row({0, -FLT_MAX, -inf})}, "");
        add("cast: float16", {row({0.5, -1e9F})}, "overflows");
        add("cast: float16", {row({0, -1e5F})}, "overflows");
        add("cast: float16", {row({0, 1e9F})}, "overflows");
        add("cast: float8_e4m3fn", {row({0, -1e9F})}, "were clamped");

        const std::string notFinite = "infinity or NaN";
        add("log", {row({1, -1})}, notFinite);
        add("log", {row({1, 0})}, notFinite);
        add("exp", {row({100})}, notFinite);
        add("scale: 1.0e30", {row({1, 2, 3, 1e30F, 5})}, notFinite);
        add("scale: 1.0e30", {all({3}, 1e300, DType::Float64)}, notFinite);
        add("scale: 0", {row({1, -inf})}, notFinite);
        add("scale: 1000", {row({100}, DType::Float16)}, "overflows");
        add("combine: divide", {row({1, 0}), row({1, 0})}, notFinite);
        add("combine: subtract", {row({inf}), row({inf})}, notFinite);
        add("sum: 0", {floats({2, 2}, {3e38F, NAN, 3e38F, 1})}, notFinite);
        add("mean: 0", {row({inf, -inf})}, notFinite);
        add("pad: {after: 1, with: mean}", {all({4}, 3e38)}, notFinite);
        add("deflate: {dim: 0, mode: sum}", {all({2, 2}, 3e38)}, notFinite);
        add("adapt_input_channels: 1", {all({2, 3}, 3e38)}, notFinite);
        add("fold_weight_norm", {all({2, 1}, 1), floats({2, 2}, {1, 1, 0, 0})}, notFinite);
        add("merge_lora: 1", {all({2, 2}, 0), all({1, 2}, 1e30), all({2, 1}, 1e30)}, notFinite);
        add("resize_pos_embed: 5", {floats({4, 1}, {FLT_MAX, 0, 0, 0})}, notFinite);
        add("resize_rel_pos_bias: 3", {floats({1, 1, 3}, {0, -inf, 0})}, notFinite);
        add("dequantize", {row({100}, DType::Int8), all({}, 3e38)}, notFinite);
        add("dequantize_mxfp4", {all({1, 16}, 0x77, DType::UInt8), all({1}, 254, DType::UInt8)}, notFinite);
        add("dequantize_mxfp4", {all({1, 16}, 0x11, DType::UInt8), all({1}, 254, DType::UInt8)}, "");
        add("scale: 2", {row({1, -inf, NAN, 4, 5})}, "");
        add("exp", {row({-inf, -inf})}, "");
        add("sum: 0", {floats({2, 2}, {inf, NAN, 1, 1})}, "");
        add("merge_lora: 1", {all({2, 2}, 0), floats({1, 2}, {1, NAN}), floats({2, 1}, {inf, 1})}, notFinite);

        const std::string vanishes = "every value to zero";
        add("scale: 1.0e-30", {row({0, 1e-30F})}, vanishes);
        add("scale: 1.0e-9", {row({1}, DType::Float16)}, vanishes);
        add("exp", {row({-200})}, vanishes);
        add("combine: divide", {row({1e-30F}), row({1e30F})}, vanishes);
        add("dequantize", {row({0.25}, DType::Float8E4M3FN), all({}, 1.5e-45)}, vanishes);
        add("normal: 1.0e-12", {all({9}, 0, DType::Float16)}, vanishes);
        add("scale: 1.0e-30", {row({1, 1e-30F})}, "");
        add("scale: 0", {row({1, 2})}, "");
        add("combine: multiply", {row({1, 0}), row({0, 1})}, "");
        add("combine: subtract", {row({1, 2}), row({1, 2})}, "");
        add("merge_lora: 1", {all({2, 2}, 1), all({1, 2}, 1), all({2, 1}, 0)}, "");
    }

    void values()
    {
        QFETCH(std::string, step);
        QFETCH(Tensors, inputs);
        QFETCH(std::string, problem);
        const std::string found = problemsReading(stepOf(step, inputs).result());
        QVERIFY2(problem.empty() ? found.empty() : found.starts_with("values: "), found.c_str());
        QVERIFY2(found.find(problem) != std::string::npos, found.c_str());
    }

    void theWholeTensorDecidesHoweverItIsRead()
    {
        const auto endingIn = [](double most, double last) {
            return concatenated({all({200'000}, most), all({1}, last)}, 0);
        };
        for (const char *step : {"cast: float16", "scale: 1.0e-30"}) {
            QCOMPARE(problemsReading(stepOf(step, {endingIn(1e-20, 1)}).result()), "");
            VERIFY_CONTAINS(problemsReading(stepOf(step, {endingIn(0, 1e-20)}).result()), "to zero");
            VERIFY_CONTAINS(problemsReading(stepOf(step, {endingIn(1e-20, 0)}).result()), "to zero");
        }
        QCOMPARE(problemsReading(cast(endingIn(-1e9, 0), DType::Float16)), "");
        VERIFY_CONTAINS(problemsReading(cast(endingIn(-1e9, 1), DType::Float16)), "overflows");
    }

    void aPreviewDoesNotUseUpAProblem()
    {
        const TensorPtr sums = stepOf("sum: 1", {all({8, 2}, 3e38)}).result();
        const TensorPtr logs = stepOf("log", {counting({9000}, -1)}).result();
        for (const TensorPtr &kept : {sums, logs}) {
            for (int round = 0; round < 20; ++round)
                kept->readAll();
            VERIFY_CONTAINS(problemsReading(kept), "infinity or NaN");
        }
    }

    void argumentsThatCannotBeMeantAreProblems()
    {
        const auto problemsOf = [](const std::string &text, const Tensors &inputs) {
            const Step step = stepOf(text, inputs);
            step.apply();
            return problemsAmong(*step.told);
        };
        const auto resizing = [&](const std::string &arguments) {
            return problemsOf("resize_pos_embed: {grid: 3, " + arguments + "}", {counting({16, 2})});
        };
        VERIFY_CONTAINS(resizing("preset: timm, antialias: false"),
                        "preset: the preset timm sets 'antialias'");
        VERIFY_CONTAINS(resizing("preset: scenic, mode: bicubic"), "'mode'");
        VERIFY_CONTAINS(resizing("preset: transformers, align_corners: true"), "'align_corners'");
        QCOMPARE(resizing("preset: timm, antialias: true, mode: bicubic, align_corners: false"), "");
        QCOMPARE(resizing("mode: bilinear, antialias: true"), "");

        const Tensors adapter = {counting({2, 2}), counting({1, 2}), counting({2, 1})};
        VERIFY_CONTAINS(problemsOf("merge_lora: {scale: 2, rslora: true}", adapter), "preset: 'rslora'");
        VERIFY_CONTAINS(problemsOf("merge_lora: .nan", adapter), "values: 'alpha' is nan");
        VERIFY_CONTAINS(problemsOf("scale: .inf", {counting({2})}), "values: 'factor' is inf");
        VERIFY_CONTAINS(problemsOf("add: .nan", {counting({2})}), "values: 'amount' is nan");
    }

    void aReversalThatSeveralOriginalsFitIsAmbiguous()
    {
        const auto isAmbiguous = [](const std::string &text, const Tensors &inputs, bool withOriginal) {
            const Step step = stepOf(text, inputs);
            step.undone(withOriginal);
            return problemsAmong(*step.told).starts_with("ambiguous: ");
        };
        const Tensors parts = {counting({1}), counting({3})};
        QVERIFY(isAmbiguous("concat", parts, false));
        QVERIFY(!isAmbiguous("concat", parts, true));
        QVERIFY(!isAmbiguous("concat: {sizes: [1, 3]}", parts, false));
        QVERIFY(isAmbiguous("select: [1, 0]", {counting({3})}, false));
        QVERIFY(!isAmbiguous("select: [1, 0]", {counting({2})}, true));
        QVERIFY(isAmbiguous("cast: int64", {counting({2})}, true));
        QVERIFY(isAmbiguous("cast: bool", {row({2}, DType::Int8)}, true));
        QVERIFY(!isAmbiguous("cast: int32", {row({2}, DType::Int64)}, true));
        QVERIFY(!isAmbiguous("cast: bfloat16", {counting({2})}, true));
    }

    void copiesThatDifferCannotBeUndone()
    {
        const auto undoing = [](const std::string &text, const std::vector<float> &values) {
            const Step step = stepOf(text, {row(values)});
            return problemsReading(step.op.invert(step.call).at(0));
        };
        QCOMPARE(undoing("repeat: {times: 3}", {1, 2, 1, 2, 1, 2}), "");
        QCOMPARE(undoing("repeat: {times: 3, each: true}", {1, 1, 1, 2, 2, 2}), "");
        VERIFY_CONTAINS(undoing("repeat: {times: 3}", {1, 2, 1, 2, 1, 3}), "ambiguous: ");
        VERIFY_CONTAINS(undoing("repeat: {times: 3, each: true}", {1, 1, 1, 2, 3, 2}), "ambiguous: ");
    }
};

QTEST_APPLESS_MAIN(OpProblemsTest)
#include "op_problems_test.moc"
