// Properties of the lazy quantisers. ggml and transformers judge their values in tests/python.
#include "core/formats/format.h"
#include "core/formats/gguf/tensor_types.h"
#include "core/formats/output_file.h"
#include "core/quantize/float8_blocks.h"
#include "core/quantize/kernels.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <QTemporaryDir>

#include <atomic>
#include <cmath>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

constexpr std::array blockTypes = {GgmlType::Q4_0, GgmlType::Q5_0, GgmlType::Q5_1, GgmlType::Q8_0,
                                   GgmlType::Q4_K, GgmlType::Q5_K, GgmlType::Q6_K};

/// Rows of 256 at every magnitude that matters: plain, of one sign, sparse, with an outlier, and with ties.
std::vector<float> awkwardRows()
{
    std::vector<float> values;
    unsigned seed = 0;
    for (const float size : {0.0F, 1e-42F, 1e-30F, 1e-8F, 1e-5F, 0.02F, 1.0F, 300.0F}) {
        for (int kind = 0; kind < 6; ++kind) {
            const std::vector<float> row = valuesOf(noise({256}, ++seed));
            for (int i = 0; i < 256; ++i) {
                const float x = row[i];
                const std::array kinds = {
                    x, x + 9, x - 9, i % 50 == 0 ? x : 0 * x, i == 7 ? 90 : x, std::round(x)};
                values.push_back(kinds[kind] * size);
            }
        }
    }
    return values;
}

bool readsAlikeInPieces(const Tensor &tensor, const std::string &whole)
{
    std::mt19937 random(1);
    for (int trial = 0; trial < 30; ++trial) {
        const auto first = static_cast<std::int64_t>(random() % tensor.count());
        const auto count =
            1 + static_cast<std::int64_t>(random() % (tensor.count() - first) >> trial % 3 * 6);
        const Buffer piece = tensor.read(first, count);
        if (whole.compare(bytesOf(tensor.dtype(), first), piece.size(),
                          reinterpret_cast<const char *>(piece.data()), piece.size()) != 0)
            return false;
    }
    return true;
}

std::string problemsOf(const Tensor &tensor)
{
    std::string said;
    tensor.readAll(
        {.onDiagnostic = [&](const Diagnostic &told) { said += told.kind + ": " + told.message; }});
    return said;
}

class CountedReads final : public Tensor {
public:
    explicit CountedReads(TensorPtr base) : Tensor(base->dtype(), base->shape()), m_base(std::move(base)) {}

    mutable std::atomic<std::int64_t> elements = 0;

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        elements += count;
        m_base->read(first, count, out, context);
    }

    TensorPtr m_base;
};

} // namespace

class QuantizeTest : public QObject {
    Q_OBJECT

private slots:
    void everyProcessorGivesTheSameBytes()
    {
        const std::vector<float> values = awkwardRows();
        for (const GgmlType type : blockTypes) {
            const std::string best = elementsOf(*ggmlBlocks(floats({std::ssize(values)}, values), type));
            std::string baseline(best.size(), 0);
            (ggmlBlockElements(type) > 32 ? encodeKBlocks : encodePlainBlocks)(
                type, values.data(), std::ssize(values) / ggmlBlockElements(type),
                reinterpret_cast<std::uint8_t *>(baseline.data()), Instructions::Baseline);
            QVERIFY2(best == baseline, std::string(ggmlTypeName(type)).c_str());
        }
    }

    void awkwardValuesStayNear()
    {
        const std::vector<float> values = awkwardRows();
        for (const GgmlType type : blockTypes) {
            const Shape shape = {std::ssize(values)};
            const std::vector<float> back = valuesOf(
                gguf::tensorAt(bytesInMemory("blocks", elementsOf(*ggmlBlocks(floats(shape, values), type))),
                               0, static_cast<std::uint32_t>(type), shape, ByteOrder::Little, "it"));
            for (std::size_t i = 0; i < values.size(); ++i) {
                const float largest = largestMagnitude(&values[i / 256 * 256], 256);
                QVERIFY2(std::abs(back[i] - values[i]) <= largest / 7 + 1e-5F,
                         std::string(ggmlTypeName(type)).c_str());
            }
        }
    }

    void anyRangeOfBlocksCanBeRead()
    {
        const TensorPtr turned = permuted(cast(noise({768, 200}, 1), DType::BFloat16), {1, 0});
        const TensorPtr plain = floats(turned->shape(), valuesOf(turned));
        for (const GgmlType type : {GgmlType::Q8_0, GgmlType::Q5_0, GgmlType::Q6_K}) {
            const std::string whole = elementsOf(*ggmlBlocks(plain, type));
            QVERIFY(readsAlikeInPieces(*ggmlBlocks(plain, type), whole));
            QVERIFY(readsAlikeInPieces(*ggmlBlocks(turned, type), whole));
        }
    }

    void valuesThatNoBlockHoldsAreProblems()
    {
        const auto with = [](float value, GgmlType type) {
            std::vector<float> values(256, 1);
            values[100] = value;
            return problemsOf(*ggmlBlocks(floats({1, 256}, values), type));
        };
        for (const GgmlType type : blockTypes) {
            const std::string name(ggmlTypeName(type));
            QCOMPARE(with(-65504, type), "");
            QCOMPARE(with(NAN, type), "values: " + name + " cannot hold a NaN");
            QCOMPARE(with(-INFINITY, type), "values: " + name + " cannot hold an infinity");
            QVERIFY(with(3e8F, type).ends_with("overflow the float16 scales of " + name));
        }
        QVERIFY(errorOf([] { ggmlBlocks(noise({2, 48}, 1), GgmlType::Q8_0); }).ends_with("in blocks of 32"));
    }

    void anyRangeOfFloat8CanBeRead()
    {
        // The second has bands too large to hold.
        for (const std::int64_t columns : {4224, 16512}) {
            const TensorPtr weights = noise({256, columns}, 2);
            const TensorPtr narrow = sliced(weights, 1, columns - 128, 128);
            const Float8Blocks blocks = float8Blocks(weights);
            QVERIFY(elementsOf(*sliced(blocks.codes, 1, columns - 128, 128)) ==
                    elementsOf(*float8Blocks(narrow).codes));
            QVERIFY(readsAlikeInPieces(*float8Blocks(weights).codes, elementsOf(*blocks.codes)));
            QVERIFY(readsAlikeInPieces(*float8Blocks(weights).scales, elementsOf(*blocks.scales)));
        }
    }

    void writingFloat8ReadsEachWeightOnce()
    {
        const auto weights = std::make_shared<CountedReads>(noise({1024, 2560}, 3));
        const Float8Blocks blocks = float8Blocks(weights);
        const QTemporaryDir folder;
        const std::string path = folder.filePath("model.safetensors").toStdString();
        OutputFile file(path, path, {});
        formatForOutput(path).write(*checkpointOf({{"w", blocks.codes}, {"w_scale_inv", blocks.scales}}),
                                    file);
        QCOMPARE(weights->elements.load(), weights->count());
    }
};

QTEST_APPLESS_MAIN(QuantizeTest)
#include "quantize_test.moc"
