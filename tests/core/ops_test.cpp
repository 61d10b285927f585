#include "core/base/text.h"
#include "core/ops/op.h"
#include "core/recipe/recipe.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/steps.h"
#include "tests/support/tensors.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

// What the ops compute is judged by the real libraries, in tests/python. Here are their other promises.
namespace {

/// "[2, 3]; int64 [4]". Each fails when it is read.
Tensors hollow(const std::string &shapes)
{
    Tensors tensors;
    for (const std::string &text : shapes.empty() ? std::vector<std::string>() : splitText(shapes, ';')) {
        const std::string_view dtype = trimmed(std::string_view(text).substr(0, text.find('[')));
        tensors.push_back(shapeOnlyTensor(dtype.empty() ? DType::Float32 : parseDType(dtype),
                                          parseYamlValue(text.substr(text.find('['))).asIntegers(),
                                          "was read"));
    }
    return tensors;
}

bool sameBits(const Tensor &a, const Tensor &b)
{
    return a.dtype() == b.dtype() && a.shape() == b.shape() &&
           std::memcmp(a.readAll().data(), b.readAll().data(), a.bytes()) == 0;
}

} // namespace

class OpsTest : public QObject {
    Q_OBJECT

    std::mt19937 m_random{11};

    std::int64_t between(std::int64_t least, std::int64_t most)
    {
        return std::uniform_int_distribution<std::int64_t>(least, most)(m_random);
    }

    TensorPtr randomBits(DType dtype, const Shape &shape)
    {
        std::vector<std::uint8_t> bytes(bytesOf(dtype, elementCount(shape)));
        std::ranges::generate(bytes, [&] { return m_random(); });
        return tensorInMemory(dtype, shape, bytes.data());
    }

    TensorPtr sample(const Shape &shape, DType dtype = DType::Float32)
    {
        return isFloating(dtype) ? cast(noise(shape, m_random()), dtype) : randomBits(dtype, shape);
    }

    /// Each range comes from a fresh result, so that no cache can hide a difference.
    bool rangesAgree(const Step &step)
    {
        const Tensors results = step.apply();
        for (std::size_t i = 0; i < results.size(); ++i) {
            const Buffer whole = results[i]->readAll();
            for (int round = 0; round < 4; ++round) {
                const std::int64_t first = between(0, results[i]->count());
                const std::int64_t count = between(0, results[i]->count() - first);
                const Buffer part = step.apply()[i]->read(first, count);
                if (std::memcmp(part.data(), whole.data() + bytesOf(results[i]->dtype(), first),
                                part.size()) != 0)
                    return false;
            }
        }
        return true;
    }

    struct Case {
        std::string step;
        std::vector<Shape> inputs;
        /// Whether the arguments alone let it be undone.
        bool statesSizes = true;
    };

    std::vector<Case> randomMoves()
    {
        const std::int64_t a = between(1, 5);
        const std::int64_t b = between(1, 5);
        const std::int64_t c = between(1, 5);
        const std::int64_t n = between(1, 40);
        return {
            {"permute: [2, 0, 1]", {{a, b, n}}},
            {fmt::format("reshape: [-1, {}]", a), {{a, b, n}}, false},
            {fmt::format("split: {{dim: 1, sizes: [{}, {}]}}", b, c), {{a, b + c, n}}},
            {fmt::format("concat: {{dim: -1, sizes: [{}, {}]}}", b, n), {{a, b}, {a, n}}},
            {"stack: 1", {{a, n}, {a, n}, {a, n}}},
            {"unstack: -2", {{a, b, n}}},
            {"squeeze: 1", {{a, 1, n}}},
            {"unsqueeze: -1", {{a, n}}},
            {fmt::format("repeat: {{dim: 1, times: {}, each: {}}}", c, n % 2 == 0), {{a, b, n}}},
            {"select: {dim: 1, indices: [2, 0, -1, 1]}", {{a, 4, n}}},
            {fmt::format("swap_blocks: {{order: [2, 0, 1], dim: 1, sizes: [{}, {}, {}]}}", a, b, c),
             {{n, a + b + c}}},
            {fmt::format("rearrange: {{pattern: (a b) ... c -> b 1 ... (c a), a: {}}}", a),
             {{a * b, c, 2, n}}},
            {"rearrange: a ... () b -> (b ...) a", {{a, b, c, 1, n}}, false},
            {fmt::format("rotary: {{heads: {}, to: halves, rotary_dim: {}, dim: 1}}", a, 2 * b),
             {{2, a * (2 * b + c - 1), n}}},
            {fmt::format("rotary: {{heads: [{}, {}], sizes: [{}, {}, {}], to: interleaved}}", a, b, a * c * 2,
                         b * c * 2, n),
             {{(a + b) * c * 2 + n, 3}}},
            {fmt::format("deinterleave_qkv: {{heads: {}, kv_heads: {}}}", a * b, b), {{(a + 2) * b * c, n}}},
            {fmt::format("interleave_qkv: {{heads: {}, dim: -1}}", a), {{n, 3 * a * c}}},
            {fmt::format("pad: {{dim: 1, before: {}, after: {}}}", b - 1, c), {{a, n, 2}}},
            {fmt::format("pad: {{size: {}, after: {}}}", n + b + c, c), {{n, a}}, false},
        };
    }

private slots:
    void everyExampleRunsWithoutReadingAtFirst()
    {
        for (const Op &op : allOps()) {
            Tensors inputs;
            Tensors unreadable;
            for (const Shape &shape : op.example.inputs) {
                const DType dtype =
                    op.example.dtypes.empty() ? DType::Float32 : op.example.dtypes[inputs.size()];
                inputs.push_back(sample(shape, dtype));
                unreadable.push_back(shapeOnlyTensor(dtype, shape, "was read"));
            }
            const std::string text(op.example.step);
            const Step step = stepOf(text, inputs);
            QVERIFY2(&step.op == &op && rangesAgree(step), text.c_str());

            const bool isMaker = op.group == Op::Group::MakeValues && op.name != "pad" && op.name != "set";
            std::vector<Shape> shapes;
            for (const TensorPtr &output : stepOf(text, unreadable).apply()) {
                shapes.push_back(output->shape());
                QVERIFY2(output->hasData() == isMaker, text.c_str());
            }
            QVERIFY2(shapes == op.example.outputs, text.c_str());
        }
    }

    void movesAgreeOnAnyRangeAndAreUndoneBitForBit()
    {
        constexpr std::array dtypes = {DType::Float8E4M3FN, DType::BFloat16, DType::Float32, DType::Int64,
                                       DType::Complex128};
        for (int round = 0; round < 60; ++round) {
            for (const Case &move : randomMoves()) {
                Tensors inputs;
                for (const Shape &shape : move.inputs)
                    inputs.push_back(randomBits(dtypes[round % dtypes.size()], shape));
                const Step step = stepOf(move.step, inputs);
                QVERIFY2(rangesAgree(step), move.step.c_str());
                const Tensors restored = step.undone(!move.statesSizes || round % 2 == 0);
                QVERIFY2(
                    std::ranges::equal(restored, inputs, [](auto &a, auto &b) { return sameBits(*a, *b); }),
                    move.step.c_str());
                if (!move.statesSizes)
                    VERIFY_CONTAINS(errorOf([&] { step.undone(false); }), "--target");
            }
        }
    }

    void arithmeticAgreesOnAnyRange()
    {
        // The last round's tensors span several tiles.
        for (const std::int64_t most : {3, 9, 40, 40, 700}) {
            const std::int64_t a = between(most / 2 + 1, most);
            const std::int64_t b = between(most / 2 + 1, most);
            const std::vector<Case> cases = {
                {"exp", {{a, b, 2}}},
                {"combine: divide", {{a, 1, 2}, {b, 1}}},
                {"sum: 0", {{2, a, b}}},
                {"mean: 1", {{a, b, 3}}},
                {"fold_weight_norm", {{1, b, 1}, {a, b, 2}}},
                {"merge_lora: 4", {{2 * a, b}, {5, b}, {2 * a, 5}}},
                {"resize_pos_embed: {grid: [21, 33], preset: timm}", {{1, 50, a}}},
                {"resize_rel_pos_bias: {window: 12}", {{172, a}}},
                {"resize_patch_kernel: 5", {{a, b / 8 + 1, 4, 4}}},
                {"inflate: {dim: 1, depth: 3, mode: arp}", {{a, b}}},
                {"pad: {dim: 1, after: 3, with: mean}", {{a, b}}},
                {"set: {at: [[1], [0, 1]], value: 7}", {{a, b}}},
                {"truncated_normal: {low: 0.01}", {{a, b}}},
            };
            for (const Case &arithmetic : cases) {
                Tensors inputs;
                for (const Shape &shape : arithmetic.inputs)
                    inputs.push_back(sample(shape));
                QVERIFY2(rangesAgree(stepOf(arithmetic.step, inputs)), arithmetic.step.c_str());
            }
        }
    }

    void arithmeticIsUndoneToRounding()
    {
        const TensorPtr input = counting({50}, 1);
        for (const char *text : {"scale: 0.3", "add: -7.1", "negate", "exp", "log"}) {
            const Step step = stepOf(text, {input});
            QVERIFY2(valuesOf(step.result()) != valuesOf(input), text);
            QVERIFY2(std::ranges::equal(valuesOf(step.undone(false).at(0)), valuesOf(input),
                                        [](float a, float b) { return std::abs(a - b) <= 1e-6 * b; }),
                     text);
        }
        VERIFY_CONTAINS(errorOf([&] { stepOf("scale: 0", {input}).undone(true); }), "cannot be undone");
        VERIFY_CONTAINS(errorOf([&] { stepOf("select: [1, 0]", {input}).undone(true); }), "every position");
    }

    void aSmallReadOfAHugeResultIsSmallWork()
    {
        // Each of these inputs would take 40 GB.
        const TensorPtr huge = constantTensor(DType::Float32, {100'000, 100'000}, 2);
        const auto last = [](const Step &step) {
            return readFloats(*step.result(), step.result()->count() - 1, 1)[0];
        };
        const Tensors adapter = {huge, constantTensor(DType::Float32, {8, 100'000}, 1),
                                 constantTensor(DType::Float32, {100'000, 8}, 3)};
        QCOMPARE(last(stepOf("scale: 3", {huge})), 6);
        QCOMPARE(last(stepOf("sum: 1", {huge})), 200'000);
        QCOMPARE(last(stepOf("merge_lora: 8", adapter)), 26);
        QCOMPARE(last(stepOf("rotary: {heads: 1000, to: halves}", {huge})), 2);
        QCOMPARE(last(stepOf("set: {at: [-1, -1], value: 5}", {huge})), 5);
    }

    void whatFitsAlreadyIsReturnedAsItIs()
    {
        const Tensors table = hollow("[1, 201, 8]");
        for (const char *text :
             {"resize_pos_embed", "resize_pos_embed: {grid: [10, 20]}", "tile", "pad: {dim: 1}", "repeat",
              "adapt_input_channels", "resize_patch_kernel", "resize_rel_pos_bias"})
            QVERIFY2(stepOf(text, table, table).result() == table[0], text);
    }

    void assumptionsAreTold()
    {
        const Step resize = stepOf("resize_pos_embed", hollow("[1, 198, 8]"), hollow("[1, 578, 8]"));
        resize.apply();
        VERIFY_CONTAINS(resize.told->at(0).message,
                        "2 prefix tokens and a grid of [14, 14], which is resized to [24, 24]");
        const Step pad = stepOf("pad: {before: 1, with: target}", {counting({2})}, {counting({3}, 7)});
        QCOMPARE(valuesOf(pad.result()), (std::vector<float>{7, 0, 1}));
        VERIFY_CONTAINS(pad.told->at(0).message,
                        "1 of the 3 positions along axis 0 keep the target's values");
    }

    void refusals_data()
    {
        QTest::addColumn<QString>("inputs");
        QTest::addColumn<QString>("target");
        QTest::addColumn<QString>("cause");
        const std::vector<std::array<const char *, 4>> rows = {
            {"slice: {stop: 11}", "[10]", "", "has only 10 positions"},
            {"slice: {start: -11}", "[10]", "", "has only 10 positions"},
            {"slice: {start: 5, stop: 2}", "[10]", "", "before its start"},
            {"slice: {step: 0}", "[10]", "", "at least 1"},
            {"squeeze: 0", "[2, 1]", "", "does not have size 1"},
            {"repeat", "[3]", "[7]", "'times' must be given"},
            {"select: [3]", "[3]", "", "no position 3"},
            {"swap_blocks: [0, 0]", "[4]", "", "each block once"},
            {"swap_blocks", "[5]", "", "does not divide"},
            {"rearrange: a b", "[2, 2]", "", "no '->'"},
            {"rearrange: a b -> a", "[2, 1]", "", "'b' stands on only one side"},
            {"rearrange: a a -> a a", "[2, 2]", "", "twice"},
            {"rearrange: (a b) -> a b", "[4]", "", "sizes a, b must be given"},
            {"rearrange: ((a)) -> a", "[4]", "", "nested"},
            {"rearrange: (a 2) -> a 2", "[4]", "", "'2' in the pattern"},
            {"rearrange: a -> a 1", "[4, 1]", "", "for rank 1"},
            {"rearrange: a 1 -> a", "[4, 2]", "", "is not 1"},
            {"rearrange: {pattern: (a b) -> b a, a: 3}", "[4]", "", "not a multiple of 3"},
            {"rearrange: {pattern: a -> a, h: 3}", "[4]", "", "no axis 'h'"},
            {"rotary: {heads: 3, to: halves}", "[64]", "", "into 3 heads"},
            {"rotary: {heads: 0, to: halves}", "[64]", "", "at least one head"},
            {"rotary: {heads: 4, to: halves}", "[12]", "", "cannot be paired"},
            {"rotary: {heads: [4, 2], to: halves}", "[48]", "", "need 'sizes'"},
            {"rotary: {heads: 4, sizes: [16, 8, 8], to: halves}", "[32]", "", "a count for each"},
            {"rotary: {heads: [4, 4], sizes: [16, 8, 8], to: halves}", "[32]", "", "different sizes"},
            {"deinterleave_qkv: {heads: 4, kv_heads: 3}", "[40]", "", "cannot share"},
            {"interleave_qkv: 4", "[40]", "", "do not divide"},
            {"fill: 0.5", "int64 [2]", "", "cannot hold"},
            {"fill: 70000", "float16 [2]", "", "cannot hold"},
            {"fill: 1.0e-10", "float16 [2]", "", "would become zero"},
            {"fill: -.inf", "float8_e4m3fn [2]", "", "cannot hold"},
            {"pad: {after: 1, with: 1.0e-10}", "float16 [2]", "", "would become zero"},
            {"set: {at: [0], value: .inf}", "float8_e4m3fnuz [2]", "", "cannot hold"},
            {"scale: 1.0e-60", "[2]", "", "cannot hold"},
            {"normal: 1.0e308", "float64 [2]", "", "finite"},
            {"fill: 2", "bool [2]", "", "cannot hold"},
            {"normal", "int32 [2]", "", "floating dtype"},
            {"normal: -1", "[2]", "", "positive"},
            {"truncated_normal: {low: 1, high: 0}", "[2]", "", "no values"},
            {"init_by_layer", "[]", "", "cannot be told"},
            {"pad", "[4]", "", "'size' must be given"},
            {"pad", "[4]", "[3]", "slice cuts"},
            {"pad: {before: 1, after: 1, size: 7}", "[4]", "", "with these margins"},
            {"pad: {with: target}", "[4]", "[5]", "has values"},
            {"pad: {after: 1, with: edge}", "[4]", "", "a number, mean or target"},
            {"set: {at: [0, 4], value: 1}", "[2, 4]", "", "no position 4"},
            {"set: {at: [0, 1], value: 1}", "[4]", "", "not a position"},
            {"set: {at: [0], value: [1, 2]}", "[2, 2]", "", "lists 2 values"},
            {"resize_pos_embed", "[1, 197, 8]", "", "'grid' must be given"},
            {"resize_pos_embed", "[1, 197, 8]", "[1, 201, 8]", "do not settle"},
            {"resize_pos_embed: {prefix_tokens: 1}", "[1, 197, 8]", "[1, 201, 8]",
             "target's 200 grid tokens"},
            {"resize_pos_embed: 24", "[1, 200, 8]", "", "do not settle"},
            {"resize_pos_embed: {grid: 24, prefix_tokens: 1}", "[1, 201, 8]", "", "give 'from_grid'"},
            {"resize_pos_embed: {grid: 4, from_grid: 3, prefix_tokens: 1}", "[17, 8]", "",
             "a grid of 9 tokens"},
            {"resize_pos_embed: {grid: [4, 0]}", "[17, 8]", "", "positive"},
            {"resize_pos_embed: {grid: [2, 4, 4]}", "[17, 8]", "", "bicubic does not resize a 3-D grid"},
            {"resize_pos_embed: {grid: 4, mode: area, antialias: true}", "[9, 8]", "", "cannot antialias"},
            {"resize_pos_embed: {grid: 100000}", "[9, 8]", "", "a grid has between"},
            {"resize_pos_embed: 8", "[1, 4, 4, 16]", "", "'layout'"},
            {"tile: {prefix_tokens: 1}", "[5, 2]", "[11, 2]", "whole copies of 4"},
            {"resize_rel_pos_bias: {window: 4, suffix_tokens: 0}", "[16, 2]", "", "odd number"},
            {"resize_rel_pos_bias: {window: 4, offsets: 7}", "[9, 2]", "", "not both"},
            {"resize_patch_kernel", "[8, 3, 4, 4]", "[2, 2, 3, 8]", "'size' must be given"},
            {"adapt_input_channels: 0", "[8, 3, 4, 4]", "", "at least one"},
            {"inflate", "[8, 4, 4]", "[8, 4, 4, 4]", "'dim' must be given"},
            {"deflate", "[8, 2, 4]", "", "'dim' must be given"},
            {"scale: 2", "int64 [2]", "", "cast them first"},
            {"mean: 0", "[0, 2]", "", "no mean"},
            {"combine: add", "[2]; [3]", "", "do not broadcast"},
            {"combine: add", "[2]", "", "at least two"},
            {"fold_weight_norm", "[4, 2, 3]; [4, 1, 1]", "", "[g, v]"},
            {"fold_weight_norm", "[4]; [4, 4]", "", "needs 'dim'"},
            {"merge_lora", "[8, 4]; [2, 4]; [8, 2]", "", "must be given once"},
            {"merge_lora: 1", "[8, 4]; [2, 4]; [8, 2]; []", "", "must be given once"},
            {"merge_lora: 1", "[8, 8]; [8, 2]; [2, 8]", "", "the adapter makes [2, 2]"},
            {"merge_lora: 1", "[4, 8]; [2, 4]; [8, 2]", "", "fan_in_fan_out"},
            {"merge_lora: 1", "float8_e4m3fn [8, 4]; [2, 4]; [8, 2]", "", "dequantise"},
            {"merge_lora: 1", "[8, 4]; [2, 4]", "", "holds 2 tensors"},
            {"dequantize", "float8_e4m3fn [192, 256]; [2, 2]", "", "give 'block'"},
            {"dequantize: 64", "float8_e4m3fn [192, 256]; [2, 2]", "", "needs scales of [3, 4]"},
            {"dequantize: 64", "float8_e4m3fn [192, 256]; [1, 1]", "", "needs scales of [3, 4]"},
            {"dequantize", "[]; float8_e4m3fn [4, 4]", "", "the first tensor"},
            {"dequantize_mxfp4", "uint8 [4, 2]; uint8 [4, 2, 16]", "", "need blocks of"},
        };
        for (const auto &[step, inputs, target, cause] : rows)
            QTest::addRow("%s | %s | %s", step, inputs, target) << inputs << target << cause;
    }

    void refusals()
    {
        QFETCH(QString, inputs);
        QFETCH(QString, target);
        QFETCH(QString, cause);
        const Step step = stepOf(splitText(QTest::currentDataTag(), '|').front(),
                                 hollow(inputs.toStdString()), hollow(target.toStdString()));
        VERIFY_CONTAINS(errorOf([&] { step.apply(); }), cause.toStdString());
    }

    /// Any op, with any arguments, on any small shapes, either refuses with an Error or gives what can be
    /// read.
    void noArgumentsCrashAnOp()
    {
        const std::vector<Value> oddities = {std::numeric_limits<std::int64_t>::max(),
                                             std::numeric_limits<std::int64_t>::min(), std::int64_t{1} << 40};
        const auto integer = [&] {
            return between(0, 15) == 0 ? oddities[between(0, 2)] : Value(between(-2, 4));
        };
        const auto list = [&] {
            Value::List items(between(0, 3));
            std::ranges::generate(items, integer);
            return Value(items);
        };
        const auto valueFor = [&](const OpArgument &argument) -> Value {
            using enum OpArgument::Type;
            if (argument.type == Text)
                return argument.choices.empty()
                           ? "a ... -> (... a)"
                           : argument.choices[between(0, std::ssize(argument.choices) - 1)];
            if (argument.type == Boolean)
                return between(0, 1) == 1;
            return argument.type == Integers || (argument.type == Any && between(0, 1) == 1) ? list()
                                                                                             : integer();
        };
        const auto tensors = [&](std::size_t count) {
            Tensors made;
            while (made.size() < count) {
                Shape shape(between(0, 4));
                std::ranges::generate(shape,
                                      [&] { return std::array{0, 1, 1, 2, 3, 4, 4, 9}[between(0, 7)]; });
                made.push_back(sample(shape));
            }
            return made;
        };
        int accepted = 0;
        for (const Op &op : allOps()) {
            for (int round = 0; round < 600; ++round) {
                Value given = Value::Map();
                for (const OpArgument &argument : op.arguments) {
                    if (argument.required || between(0, 2) == 0)
                        given.set(argument.name, valueFor(argument));
                }
                const bool isReverse = op.invert && round % 3 == 0;
                const bool takesSeveral = op.arity == (isReverse ? Op::Arity::Split : Op::Arity::Join);
                const OpCall call{.inputs = tensors(takesSeveral ? between(1, 4) : 1),
                                  .arguments = op.completeArguments(given),
                                  .targets = tensors(between(0, 1)),
                                  .tell = [](const Diagnostic &) {}};
                Tensors outputs;
                if (errorOf([&] { outputs = (isReverse ? op.invert : op.apply)(call); }) != "no error")
                    continue;
                ++accepted;
                for (const TensorPtr &output : outputs) {
                    const std::string error =
                        errorOf([&] { output->read(0, std::min<std::int64_t>(output->count(), 500)); });
                    QVERIFY2(error == "no error",
                             fmt::format("{}: {}: {}", op.name, describe(given), error).c_str());
                }
            }
        }
        QVERIFY(accepted > 3000);
    }
};

QTEST_APPLESS_MAIN(OpsTest)
#include "ops_test.moc"
