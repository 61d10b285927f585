#include "core/engine/conversion.h"
#include "core/formats/output_file.h"
#include "core/io/file.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <QTemporaryDir>

#include <filesystem>
#include <zlib.h>

using namespace tensorgraft;
using namespace tensorgraft::testing;

namespace {

std::string bytesIn(const Tensor &tensor)
{
    const Buffer all = tensor.readAll();
    return {reinterpret_cast<const char *>(all.data()), static_cast<std::size_t>(all.size())};
}

} // namespace

class EngineTest : public QObject {
    Q_OBJECT

    // Beside the program, since the usual temporary folder may be in memory, where writes are never direct.
    QTemporaryDir m_folder{"engine-test-XXXXXX"};
    TensorPtr m_matrix = counting({2051, 1531});

    std::string path(const char *name) const { return m_folder.filePath(name).toStdString(); }

    Conversion largeConversion(const char *name) const
    {
        NamedTensors tensors;
        for (int i = 0; i < 6; ++i)
            tensors.emplace_back(std::to_string(i), m_matrix);
        return prepareConversion(makePlan({.sources = {{checkpointOf(tensors)}}}), {path(name), true});
    }

private slots:
    void everyByteLandsInItsPlace_data()
    {
        QTest::addColumn<int>("start");
        QTest::addColumn<int>("gap");
        QTest::addColumn<int>("rounds");
        QTest::addRow("small") << 8 << 0 << 1;
        QTest::addRow("large, on a page") << 4096 << 0 << 3;
        QTest::addRow("large, at odd offsets") << 1001 << 0 << 3;
        QTest::addRow("large, with headers between") << 64 << 77 << 3;
    }

    void everyByteLandsInItsPlace()
    {
        QFETCH(const int, start);
        QFETCH(const int, gap);
        QFETCH(const int, rounds);
        const TensorPtr bytes = cast(counting({101}), DType::UInt8);
        Tensors tensors;
        for (int round = 0; round < rounds; ++round)
            tensors.insert(tensors.end(), {m_matrix, counting({3}), counting({0}), bytes,
                                           cast(permuted(m_matrix, {1, 0}), DType::BFloat16)});
        // More loose ends than are ever kept.
        tensors.insert(tensors.end(), gap > 0 ? 140 : 0, counting({70'001}));

        const std::string name = path(QTest::currentDataTag());
        OutputFile file(name, name, {});
        std::string expected(start, 'h');
        file.write(0, expected);
        std::vector<Placement> placements;
        std::vector<std::uint32_t> crcs;
        for (const TensorPtr &tensor : tensors) {
            const std::string own = bytesIn(*tensor);
            placements.insert(placements.begin(), {"key", tensor, std::ssize(expected)});
            crcs.insert(crcs.begin(), crc32_z(0, reinterpret_cast<const Bytef *>(own.data()), own.size()));
            expected += own;
            file.write(std::ssize(expected), std::string(gap, 'g'));
            expected.append(gap, 'g');
        }
        QVERIFY(file.writeTensors(placements, OutputFile::Checksums::Crc32) == crcs);
        file.sync();
        QVERIFY(readSmallFile(name, INT64_MAX) == expected);
    }

    void cancellingAtAnyPointKeepsTheOldOutput()
    {
        const std::string name = path("cancelled.safetensors");
        OutputFile(name, name, {}).write(0, "old");
        const Conversion conversion = largeConversion("cancelled.safetensors");
        for (const std::int64_t quarters : {0, 1, 3, 4}) {
            const std::stop_source source;
            const Context context{.stop = source.get_token(),
                                  .onProgress = [&](std::int64_t done, std::int64_t total) {
                                      if (done * 4 >= total * quarters)
                                          source.request_stop();
                                  }};
            QVERIFY_THROWS_EXCEPTION(Cancelled, runConversion(conversion, context));
            QCOMPARE(readSmallFile(name, 100), "old");
            for (const auto &entry : std::filesystem::directory_iterator(path("")))
                QVERIFY(!entry.path().filename().string().starts_with('.'));
        }
    }

    void progressRisesToTheTotal()
    {
        std::vector<std::int64_t> steps;
        runConversion(largeConversion("whole.safetensors"),
                      {.onProgress = [&](std::int64_t done, std::int64_t) { steps.push_back(done); }});
        QVERIFY(steps.size() > 10 && std::ranges::is_sorted(steps));
        QCOMPARE(steps.back(), 6 * m_matrix->bytes());
    }

    void aFailureNamesItsTensor()
    {
        OutputFile file(path("failing"), "failing", {});
        const std::vector<Placement> placements = {
            {"good", m_matrix, 0},
            {"bad", shapeOnlyTensor(DType::Float32, {1 << 24}, "no values"), m_matrix->bytes()}};
        QCOMPARE(errorOf([&] { file.writeTensors(placements); }), "bad: no values");
    }
};

QTEST_APPLESS_MAIN(EngineTest)
#include "engine_test.moc"
