#include "core/base/parallel.h"
#include "core/ops/generated.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/steps.h"
#include "tests/support/tensors.h"

#include <QtCore/qscopeguard.h>
#include <fmt/format.h>

#include <atomic>
#include <numeric>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;

// A chain of ops costs about the sum of its ops. The measure is what it reads of its source.
namespace {

/// Stands for a file, or for a format that decodes what it reads.
class CountedTensor final : public Tensor {
public:
    CountedTensor(TensorPtr values, bool isFile)
        : Tensor(values->dtype(), values->shape()), m_values(std::move(values)), m_isFile(isFile)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t /*first*/, std::int64_t /*count*/) const override
    {
        return m_isFile ? std::optional(FileRange()) : std::nullopt;
    }

    /// How many times it was read through, where each read counts as 2 KiB more.
    double passes() const { return static_cast<double>(m_work) / static_cast<double>(bytes()); }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_work += bytesOf(dtype(), count) + 2048;
        if (passes() > 1000)
            throw Error("the source is read without end");
        m_values->read(first, count, out, context);
    }

    TensorPtr m_values;
    bool m_isFile;
    mutable std::atomic<std::int64_t> m_work = 0;
};

/// Takes a matrix whose sides divide by 16 to another.
struct Link {
    std::string name;
    std::function<TensorPtr(const TensorPtr &)> apply;
};

TensorPtr after(const std::vector<std::string> &steps, Tensors tensors)
{
    for (const std::string &step : steps)
        tensors = stepOf(step, tensors).apply();
    return tensors.at(0);
}

/// In `steps`, {0} is the number of rows, and {1} that of columns.
Link linkOf(const std::vector<std::string> &steps,
            const std::function<Tensors(const TensorPtr &)> &inputs = {})
{
    return {steps.front(), [=](const TensorPtr &matrix) {
                std::vector<std::string> filled;
                filled.reserve(steps.size());
                for (const std::string &step : steps)
                    filled.push_back(fmt::format(fmt::runtime(step), matrix->shape()[0], matrix->shape()[1]));
                return after(filled, inputs ? inputs(matrix) : Tensors{matrix});
            }};
}

Link shuffling(std::size_t axis)
{
    return {fmt::format("select along {}", axis), [axis](const TensorPtr &matrix) {
                std::vector<std::int64_t> order(matrix->shape()[axis]);
                std::iota(order.begin(), order.end(), 0);
                std::ranges::shuffle(order, std::mt19937(3));
                return selected(matrix, axis, order);
            }};
}

std::vector<Link> allLinks()
{
    const auto withBlockScales = [](const TensorPtr &matrix) {
        return Tensors{cast(matrix, DType::Float8E5M2),
                       noise({matrix->shape()[0] / 8, matrix->shape()[1] / 8}, 1)};
    };
    const auto withAdapter = [](const TensorPtr &matrix) {
        // Small whole numbers, whose products are the same in any order.
        const auto whole = [](const Shape &shape) {
            return cast(cast(noise(shape, 2), DType::Int8), DType::Float32);
        };
        return Tensors{matrix, whole({2, matrix->shape()[1]}), whole({matrix->shape()[0], 2})};
    };
    const auto withMagnitudes = [](const TensorPtr &matrix) {
        return Tensors{noise({1, matrix->shape()[1]}, 4), matrix};
    };
    return {
        linkOf({"permute: [1, 0]"}),
        linkOf({"rearrange: {{pattern: (a b) (c d) -> (d a) (c b), b: 8, d: 8}}"}),
        linkOf({"reshape: [{1}, {0}]"}),
        linkOf({"slice: {{dim: 1, step: 2}}", "repeat: {{dim: 1, times: 2, each: true}}"}),
        linkOf({"repeat: {{times: 2}}", "reshape: [2, {0}, {1}]", "mean: 0"}),
        linkOf({"swap_blocks: {{dim: 1, order: [3, 1, 0, 2]}}"}),
        linkOf({"rotary: {{heads: 2, dim: 1, to: halves}}"}),
        linkOf({"split: {{dim: 1, parts: 2}}", "combine: add", "pad: {{dim: 1, size: {1}, with: 1}}"}),
        linkOf({"pad: {{after: 16, with: mean}}", "slice: {{start: 16}}"}),
        linkOf({"set: {{at: [1, 2], value: 3}}"}),
        linkOf({"scale: 0.75"}),
        linkOf({"exp", "log"}),
        linkOf({"cast: bfloat16", "cast: float32"}),
        linkOf({"combine: mean"},
               [](const TensorPtr &matrix) { return Tensors{noise(matrix->shape(), 5), matrix}; }),
        linkOf({"dequantize: 8"}, withBlockScales),
        linkOf({"merge_lora: 1"}, withAdapter),
        linkOf({"fold_weight_norm"}, withMagnitudes),
        linkOf({"reshape: [1, {0}, {1}, 1]",
                "resize_pos_embed: {{layout: channels_last, grid: [{1}, {0}], mode: nearest}}",
                "reshape: [{1}, {0}]"}),
        shuffling(0),
        shuffling(1),
    };
}

TensorPtr inMemory(const Tensor &tensor)
{
    return tensorInMemory(tensor.dtype(), tensor.shape(), tensor.readAll().data());
}

/// As a conversion reads a tensor that is far larger than its blocks.
std::string readInBlocks(const Tensor &tensor, std::int64_t blocks)
{
    std::string bytes(tensor.bytes(), '\0');
    const std::int64_t step = (tensor.count() - 1) / blocks + 1;
    parallelFor(blocks, [&](std::size_t block, std::size_t /*worker*/) {
        const std::int64_t first = std::min(static_cast<std::int64_t>(block) * step, tensor.count());
        tensor.read(first, std::min(step, tensor.count() - first),
                    reinterpret_cast<std::byte *>(bytes.data()) + bytesOf(tensor.dtype(), first));
    });
    return bytes;
}

/// Empty when the chain gives what its links give one at a time, and reads its source few enough times.
std::string faultOf(const std::vector<const Link *> &chain, const TensorPtr &values, bool isFile,
                    double mostPasses)
{
    const auto source = std::make_shared<CountedTensor>(values, isFile);
    TensorPtr lazy = source;
    TensorPtr expected = values;
    std::string names;
    for (const Link *link : chain) {
        lazy = link->apply(lazy);
        expected = inMemory(*link->apply(expected));
        names += link->name.substr(0, 18) + " | ";
    }
    std::string made;
    if (const std::string error = errorOf([&] { made = readInBlocks(*lazy, 128); }); error != "no error")
        return names + error;
    if (made != elementsOf(*expected))
        return names + "gives other values";
    return source->passes() > mostPasses ? fmt::format("{}takes {:.0f} passes", names, source->passes()) : "";
}

} // namespace

class OpChainsTest : public QObject {
    Q_OBJECT

    const std::vector<Link> m_links = allLinks();

private slots:
    /// Without spills, a transposition alone takes 128 passes here, one for each block.
    void everyPairReadsItsSourceAFewTimes()
    {
        const TensorPtr values = noise({512, 256}, 1);
        bool isFile = false;
        for (const Link &first : m_links) {
            for (const Link &second : m_links) {
                isFile = !isFile;
                QCOMPARE(faultOf({&first, &second}, values, isFile, 40), "");
            }
            isFile = !isFile;
        }
    }

    void longChainsDoToo()
    {
        const TensorPtr values = noise({256, 128}, 2);
        std::mt19937 random(5);
        for (const Link &link : m_links) {
            std::vector<const Link *> repeated;
            std::vector<const Link *> alternating;
            std::vector<const Link *> mixed;
            for (int i = 0; i < 32; ++i) {
                repeated.push_back(&link);
                alternating.push_back(i % 2 == 0 ? &link : &m_links.front());
                mixed.push_back(&m_links[random() % m_links.size()]);
            }
            for (const auto &chain : {repeated, alternating, mixed})
                QCOMPARE(faultOf(chain, values, true, 60), "");
        }
    }

    void aTallTranspositionGoesThroughAScratchFile()
    {
        const TensorPtr values = counting({3, 5000, 301});
        for (const std::vector<std::size_t> &order :
             {std::vector<std::size_t>{2, 1, 0}, {0, 2, 1}, {2, 0, 1}}) {
            const auto source = std::make_shared<CountedTensor>(values, true);
            QVERIFY(readInBlocks(*permuted(source, order), 301) == elementsOf(*permuted(values, order)));
            QVERIFY2(source->passes() < 5, std::to_string(source->passes()).c_str());
        }

        const QByteArray folder = qgetenv("TMPDIR");
        const auto restore = qScopeGuard([&] { qputenv("TMPDIR", folder); });
        qputenv("TMPDIR", "/no/such/folder");
        const TensorPtr turned = permuted(values, {2, 1, 0});
        VERIFY_CONTAINS(errorOf([&] { readInBlocks(*turned, 301); }), "TMPDIR");
        QCOMPARE(errorOf([&] { readInBlocks(*permuted(values, {2, 1, 0}), 2); }), "no error");
    }

    void aSpillThatWasCancelledIsFinishedByTheNextReader()
    {
        const TensorPtr values = counting({4000, 500});
        std::stop_source stop;
        const auto stoppingHalfway = [&](std::int64_t first, std::int64_t count, std::byte *out,
                                         const Context &) {
            if (first > values->count() / 2)
                stop.request_stop();
            values->read(first, count, out);
        };
        const TensorPtr turned =
            permuted(generatedTensor(DType::Float32, values->shape(), {}, stoppingHalfway), {1, 0});
        QVERIFY_THROWS_EXCEPTION(Cancelled, turned->read(0, 4000, {.stop = stop.get_token()}));
        QVERIFY(readInBlocks(*turned, 500) == elementsOf(*permuted(values, {1, 0})));
    }

    void aPreviewSpillsNothing()
    {
        const auto source =
            std::make_shared<CountedTensor>(constantTensor(DType::Float32, {100'000, 100'000}, 2), true);
        const TensorPtr result =
            after({"scale: 3", "permute: [1, 0]", "set: {at: [0, 0], value: 1}"}, {source});
        QCOMPARE(readFloats(*result, 100'000, 100'000).back(), 6);
        QVERIFY(source->passes() < 0.01);
    }
};

QTEST_APPLESS_MAIN(OpChainsTest)
#include "op_chains_test.moc"
