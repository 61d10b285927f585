#include "core/base/json.h"
#include "core/base/text.h"
#include "core/model/encodings/encodings.h"
#include "core/ops/block_scales.h"
#include "core/ops/packed_bits.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

TensorPtr randomBytes(DType dtype, const Shape &shape)
{
    std::mt19937 random(7);
    std::vector<std::uint8_t> bytes(bytesOf(dtype, elementCount(shape)));
    std::ranges::generate(bytes, [&] { return static_cast<std::uint8_t>(random()); });
    return tensorInMemory(dtype, shape, bytes.data());
}

/// "key dtype size size; …", as shapes without values. "f8" is float8_e4m3fn.
NamedTensors hollow(const std::string &listing)
{
    NamedTensors tensors;
    for (const std::string &entry : splitText(listing, ';')) {
        const std::vector<std::string> words = splitText(trimmed(entry), ' ');
        Shape shape;
        for (std::size_t i = 2; i < words.size(); ++i)
            shape.push_back(*parseInteger(words[i]));
        const DType dtype = words[1] == "f8" ? DType::Float8E4M3FN : parseDType(words[1]);
        tensors.emplace_back(words[0], shapeOnlyTensor(dtype, shape, "no values"));
    }
    return tensors;
}

Composites find(const NamedTensors &tensors, const std::string &quantisation = {},
                const std::string &prefix = {})
{
    ModelFolder folder;
    if (!quantisation.empty()) {
        folder.components.push_back({prefix, "transformers", "config.json",
                                     Value::Map{{"quantization_config", parseJson(quantisation)}}});
    }
    return findEncodedWeights(*checkpointOf(tensors), folder, {});
}

/// "key, encoding, number of parts: its value or its obstacle".
std::string summaryOf(const Composites &composites)
{
    std::vector<std::string> lines;
    for (const Composite &each : composites) {
        lines.push_back(each.key + ", " + each.encoding + ", " + std::to_string(each.parts.size()) + ": " +
                        (each.value ? describe(*each.value) : each.obstacle));
    }
    return lines.empty() ? "nothing" : joinText(lines, "; ");
}

} // namespace

class EncodingsTest : public QObject {
    Q_OBJECT

private slots:
    void recognition_data()
    {
        QTest::addColumn<QString>("config");
        QTest::addColumn<QString>("expected");
        const char *fp8 = R"({"quant_method": "fp8", "weight_block_size": [128, 128]})";
        const char *gptq = "l.qweight int32 8 32; l.scales half 2 32; l.qzeros int32 2 4";
        const std::vector<std::array<const char *, 3>> rows = {
            // Similar names.
            {"ln/scale float 4; ln/bias f8 4", "", "nothing"},
            {"head.weight f8 4 4; head.scale f8", "", "nothing"},
            {"l.mask int8 4 4; l.scale float", "", "nothing"},
            {"l.weight float 4 4; l.weight_scale float", "", "nothing"},
            {"l.weight f8 4 4", "", "nothing"},
            {"l.weight_g float 4 1", "", "nothing"},
            {"l.weight_g float 4 4; l.weight_v float 4 4", "", "nothing"},
            {"att.time_mix_g float 1 1 8; att.time_mix_v float 1 1 8", "", "nothing"},
            {"l.weight_orig float 4 4; l.weight_mask float 4", "", "nothing"},
            {"_g float 4 1; _v float 4 4; _qdata int8 4; .original float 2; qweight int32", "", "nothing"},

            {"l.weight f8 4 6; l.weight_scale half", "", "l.weight, scaled float8, 2: float16 [4, 6]"},
            {"l.weight f8 4 6; l.weight_scale_inv float 4", "", "2: float32 [4, 6]"},
            {"l.weight f8 4 6; l.weight_scales float 4 1", "", "2: float32 [4, 6]"},
            {"l.weight f8 4 6; l.weight.scale float 1", "", "2: float32 [4, 6]"},
            {"l.weight f8 4 6; l.scale float", "", "2: float32 [4, 6]"},
            {"l.weight int8 4 6; l.scales bf16 4", "", "scaled int8, 2: bfloat16 [4, 6]"},
            {"sd/l/w f8 4; sd/l/scale_w float", "", "sd/l/w, scaled float8, 2: float32 [4]"},
            {"l.weight f8 0 6; l.weight_scale float 0 1", "", "2: float32 [0, 6]"},
            {"l.weight f8 256 256; l.weight_scale float 2 1 2 1", "", "2: float32 [256, 256]"},
            {"l.weight f8 192 256; l.weight_scale_inv float 2 2", fp8, "2: float32 [192, 256]"},
            {"a.k_proj.weight f8 4 4; a.k_proj.weight_scale float; a.k_scale float",
             R"({"quant_method": "compressed-tensors", "kv_cache_scheme": {}})", "3: float32 [4, 4]"},
            {"l.weight bf16 4 4; l.weight_scale bf16 4 1",
             R"({"quant_method": "compressed-tensors", "quantization_status": "frozen"})",
             "2: bfloat16 [4, 4]"},
            {gptq, "", "l.weight, GPTQ, 3: float16 [32, 64]"},
            {"l.qweight int32 64 4; l.scales half 2 32; l.qzeros int32 2 4", "", "AWQ, 3: float16 [32, 64]"},
            {"l.kernel_g float 1 6; l.kernel_v float 4 6", "", "l.kernel, weight norm, 2: float32 [4, 6]"},
            {"l.weight_g float 4 1; l.weight_v float 4 6; l.weight float 4 6", "", "weight norm, 3: float32"},
            {"l.weight_g float 4 1; l.weight_v_orig float 4 6; l.weight_v_mask float 4 6", "",
             "l.weight_v, pruning mask, 2: float32 [4, 6]; l.weight, weight norm, 2: float32 [4, 6]"},

            // Obstacles.
            {"l.weight f8 192 256; l.weight_scale_inv float 2 2", "", "no config gives the size of a block"},
            {"l.weight f8 256 256; l.weight_scale_inv float 4 4", fp8, "no block size of its config fits"},
            {"l.weight f8 256 256", fp8, "no scale"},
            {"l.weight bf16 4 4; l.weight_scale_inv float 1 1", fp8, "holds only shapes"},
            {"l.weight f8 4 4; l.weight_scale float 3", "", "do not fit"},
            {"l.weight f8 4 4; l.weight_scale float; l.weight_offset float", "",
             "3: what l.weight_offset does"},
            {"l.weight f8 4 4; l.weight_scale float", R"({"quant_method": "quark"})", "'quark' is not known"},
            {"l.weight f8 4 4; l.weight_scale float",
             R"({"quant_method": "compressed-tensors",
                 "transform_config": {"config_groups": {"v": {"apply": [{"location": "input"}]}}}})",
             "rotated"},
            {"l.weight int8 4 4; l.weight_scale float",
             R"({"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": {"symmetric": false}}}})",
             "zero points"},
            {"l.weight uint8 128 32; l.weight_scale f8 128 4; l.weight_scale_2 float", "", "or ComfyUI's"},
            {"e.w f8 2 4 4; e.w_scale float 2 4", "", "the rows or the columns"},
            {"l/kernel f8 4 4; l/scale float 4", "", "a parameter of its own"},
            {"l/kernel int8 4 6; l/kernel_scale float 6", "", "no known config"},
            {"l.weight int8 4 4; l.weight_scales half 4", "", "no known config"},
            {"l.weight uint8 1 4; l.weight_scale bf16 1", "", "no known config"},
            {"l.weight._data int8 4 4", "", "its scale is missing"},
            {"l.weight._data._data uint8 4 128; l.weight._scale float 8 1; l.weight._shift float 8 1", "",
             "does not store the shape"},
            {"l.weight uint8 32 1; l.weight.absmax float 1; l.weight.quant_state.bitsandbytes__nf4 uint8 70",
             "", "l.weight, NF4, 3: its quant_state cannot be read"},
            {"l.weight uint8 32 1; l.weight.absmax float 1", "", "its quant_state is missing"},
            {"l._weight_qdata int8 4 4; l._weight_scale float 4 1", "",
             "l.weight, torchao, 2: the file has lost"},
            {gptq, R"({"quant_method": "gptq", "checkpoint_format": "marlin"})", "'marlin'"},
            {gptq, R"({"quant_method": "gptq", "desc_act": true})", "g_idx is missing"},
            {gptq, R"({"quant_method": "awq", "version": "gemv"})", "'gemv'"},
            {"l.qweight int32 64 32; l.scales half 64 32; l.qzeros int32 64 4", "", "no config says how"},
            {"l.qweight int32 8 32; l.scales half 2 32; l.qzeros int32 2 4; l.weight half 32 64", "",
             "l.qweight, GPTQ, 3: l.weight is stored as well"},
            {"l.B int32 4 64; l.s half 1 32; l.bias half 32", "", "l.weight, Marlin, 2: the layout"},
            {"l.codes int16 4 2 1; l.codebooks half 1 9 1 8; l.scales half 4 1 1 1", "", "AQLM, 3"},
            {"l.q_weight int32 4 4; l.q_scale int32 1 1; l.q_groups int16 2", "", "EXL2, 3"},
            {"l.weight_g float 4; l.weight_v float 4 4", "", "along which axis"},
            {"l.parametrizations.weight.original float 4 4; l.parametrizations.weight.0.base float 4 4", "",
             "l.weight, parametrisation, 2: only the model's code"},
        };
        for (const auto &row : rows)
            QTest::addRow("%s |%d", row[0], static_cast<int>(&row - rows.data())) << row[1] << row[2];
    }

    void recognition()
    {
        QFETCH(QString, config);
        QFETCH(QString, expected);
        const NamedTensors tensors = hollow(splitText(QTest::currentDataTag(), '|').front());
        VERIFY_CONTAINS(summaryOf(find(tensors, config.toStdString())), expected.toStdString());
    }

    void aConfigHoldsForItsComponentOnly()
    {
        const std::string found = summaryOf(
            find(hollow("unet/l.weight f8 4 4; vae/l.weight f8 4 4"), R"({"quant_method": "fp8"})", "unet/"));
        QVERIFY2(found.find("unet/l.weight") != std::string::npos, found.c_str());
        QVERIFY(found.find("vae") == std::string::npos);
    }

    void valuesThatDescribeAreDistrusted()
    {
        const auto text = [](const std::string &json) {
            return tensorInMemory(DType::UInt8, {std::ssize(json)}, json.data());
        };
        const auto withState = [&](const std::string &json) {
            NamedTensors tensors = hollow("w uint8 32 1; w.absmax float 1; w.quant_map float 16");
            tensors.emplace_back("w.quant_state.bitsandbytes__nf4", text(json));
            return summaryOf(find(tensors));
        };
        VERIFY_CONTAINS(withState(R"({"shape": [8, 8], "blocksize": 64, "dtype": "float16"})"),
                        "float16 [8, 8]");
        VERIFY_CONTAINS(withState(R"({"shape": [8, 9], "blocksize": 64, "dtype": "float16"})"), "72 codes");
        VERIFY_CONTAINS(withState(R"({"shape": [8, 8], "blocksize": 0, "dtype": "float16"})"), "no blocks");
        VERIFY_CONTAINS(withState("{"), "not JSON");

        NamedTensors comfy = hollow("l.weight int8 4 4; l.weight_scale float");
        comfy.emplace_back("l.comfy_quant", text(R"({"format": "int8_tensorwise", "convrot": true})"));
        VERIFY_CONTAINS(summaryOf(find(comfy)), "convrot");

        NamedTensors gptq = {{"qweight", randomBytes(DType::Int32, {4, 32})},
                             {"scales", noise({1, 32}, 1)},
                             {"qzeros", randomBytes(DType::Int32, {1, 4})},
                             {"g_idx", constantTensor(DType::Int32, {32}, 1)}};
        VERIFY_CONTAINS(summaryOf(find(gptq)), "gptq or as gptq_v2");
        VERIFY_CONTAINS(errorOf([&] { find(gptq, R"({"quant_method": "gptq"})")[0].value->readAll(); }),
                        "in group 1, and there are 1");
    }

    void tiedPartsGiveTiedValues()
    {
        NamedTensors tensors = hollow("a.weight f8 4 4; a.weight_scale float");
        tensors.emplace_back("b.weight", tensors[0].second);
        tensors.emplace_back("b.weight_scale", tensors[1].second);
        const Composites found = find(tensors);
        QCOMPARE(found.size(), 2U);
        QVERIFY(found[0].value && found[0].value == found[1].value);
    }

    void joinedPartsAreDecodedOrRefused()
    {
        const Composite weight = find(hollow("w f8 4 6; w_scale float 4 1"))[0];
        const TensorPtr twice = repeated(weight.parts[0].tensor, 0, 2);
        QCOMPARE(describe(*weight.decode({twice, repeated(weight.parts[1].tensor, 0, 2)})), "float32 [8, 6]");
        VERIFY_CONTAINS(errorOf([&] { weight.decode({twice, noise({3, 1}, 1)}); }), "scales of [3, 1]");
    }

    void spectralNormThatFitsNeitherAxisIsAProblem()
    {
        const Composites found =
            find({{"w_orig", noise({8, 8, 3}, 1)}, {"w_u", noise({8}, 2)}, {"w_v", noise({24}, 3)}});
        std::string said;
        found[0].value->readAll({.onDiagnostic = [&](const Diagnostic &problem) { said = problem.message; }});
        QVERIFY2(said.find("transposed convolution") != std::string::npos, said.c_str());
    }

    void anyRangeOfCodesIsUnpacked()
    {
        for (int bits = 1; bits <= 8; ++bits) {
            constexpr std::int64_t columns = 37;
            const std::int64_t words = (columns * bits + 31) / 32;
            const TensorPtr packed = randomBytes(DType::Int32, {3, words});
            const std::string bytes = elementsOf(*packed);
            std::vector<float> expected(3 * columns);
            for (std::int64_t i = 0; i < 3 * columns * bits; ++i) {
                const std::int64_t bit = i / (columns * bits) * words * 32 + i % (columns * bits);
                expected[i / bits] += static_cast<float>((bytes[bit / 8] >> bit % 8 & 1) << i % bits);
            }
            const TensorPtr codes = unpackedRows(packed, bits, columns);
            for (std::int64_t first = 0; first < codes->count(); first += 5) {
                const std::int64_t count = std::min<std::int64_t>(50, codes->count() - first);
                QVERIFY(std::ranges::equal(readFloats(*codes, first, count),
                                           std::span(expected).subspan(first, count)));
            }
        }
    }

    void anyRangeOfBlocksIsDecoded()
    {
        const Shape shape = {3, 310, 450};
        const TensorPtr codes = randomBytes(DType::Int8, shape);
        const std::vector<float> numbers = valuesOf(codes);
        for (const Shape &block : {Shape{1, 128, 128}, {3, 1, 7}, {2, 310, 450}, {1, 4, 450}, {3, 310, 1}}) {
            const Shape counts = blockCounts(shape, block);
            const BlockScaled weight{
                .codes = codes, .scales = noise(counts, 1), .zeros = noise(counts, 2), .block = block};
            const std::vector<float> scales = valuesOf(weight.scales);
            const std::vector<float> zeros = valuesOf(weight.zeros);
            std::vector<float> expected;
            for (std::int64_t i = 0; i < codes->count(); ++i) {
                const std::int64_t row = i / 450 / 310 / block[0] * counts[1] + i / 450 % 310 / block[1];
                const std::int64_t at = row * counts[2] + i % 450 / block[2];
                expected.push_back((numbers[i] - zeros[at]) * scales[at]);
            }
            const TensorPtr values = decoded(weight);
            QVERIFY(std::ranges::equal(values->readAll().as<float>(), expected));
            for (const std::int64_t first : {1, 449, 139'003})
                QVERIFY(std::ranges::equal(readFloats(*values, first, 1001),
                                           std::span(expected).subspan(first, 1001)));
        }
    }
};

QTEST_APPLESS_MAIN(EncodingsTest)
#include "encodings_test.moc"
