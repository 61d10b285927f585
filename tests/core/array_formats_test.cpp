// Properties of Flax, HDF5, GGUF, ONNX and zarr. The real libraries judge these formats in tests/python.
#include "core/base/json.h"
#include "core/base/parallel.h"
#include "core/formats/containers/chunks/chunked_tensor.h"
#include "core/formats/format.h"
#include "core/formats/hdf5/rehearsal.h"
#include "core/formats/orbax/pytree.h"
#include "core/formats/output_file.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <QTemporaryDir>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using namespace std::string_literals;

namespace {

/// Every key, dtype, shape and element.
std::string summaryOf(const Checkpoint &checkpoint)
{
    std::string summary;
    for (const Item &item : checkpoint.items())
        summary +=
            item.key + toJson(plainValue(*item.node)) + (item.isTensor() ? elementsOf(*item.tensor()) : "");
    return summary;
}

template <typename Number>
std::string raw(Number number)
{
    return {reinterpret_cast<const char *>(&number), sizeof number};
}

/// One Q8_0 tensor [3, 32], whose element i is i / 2.
std::string ggufFile()
{
    const auto size = raw<std::int64_t>;
    std::string file = "GGUF" + raw(3) + size(1) + size(1) + size(1) + "k" + raw(8) + size(1) + "v" +
                       size(1) + "w" + raw(2) + size(32) + size(3) + raw(8) + size(0);
    file.resize((file.size() + 31) / 32 * 32);
    for (char i = 0; i < 96; ++i)
        file += (i % 32 == 0 ? raw<std::uint16_t>(0x3800) : "") + i;
    return file;
}

std::string protobufField(int number, const std::string &bytes)
{
    return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(bytes.size())} + bytes;
}

/// A graph of one tensor with these further fields, of shape [3].
std::string onnxFile(char dataType, const std::string &fields)
{
    return "\x08\x09" +
           protobufField(7, protobufField(5, "\x08\x03\x10"s + dataType + protobufField(8, "w") + fields));
}

} // namespace

class ArrayFormatsTest : public QObject {
    Q_OBJECT

    std::mt19937 m_random{11};
    QTemporaryDir m_folder;
    int m_files = 0;

    std::int64_t upTo(std::int64_t most)
    {
        return std::uniform_int_distribution<std::int64_t>(0, most)(m_random);
    }

    std::string newPath() { return m_folder.filePath(QString::number(++m_files)).toStdString(); }

    std::string fileOf(const std::string &bytes)
    {
        std::string path = newPath();
        std::ofstream(path, std::ios::binary) << bytes;
        return path;
    }

    TensorPtr randomTensor()
    {
        const auto dtype = static_cast<DType>(upTo(static_cast<int>(DType::Complex128)));
        Shape shape(upTo(3));
        std::ranges::generate(shape, [&] { return upTo(4); });
        std::string bytes(16 * elementCount(shape), '\0');
        std::ranges::generate(bytes, [&] { return static_cast<char>(upTo(255)); });
        return tensorInMemory(dtype == DType::Complex32 ? DType::Float16 : dtype, shape, bytes.data());
    }

    NodePtr randomTree(int depth, bool withValues)
    {
        const Value::List values = {Value(), true, -upTo(1LL << upTo(62)), 1.0, std::string(upTo(300), 'x')};
        std::vector<Child> children;
        for (std::int64_t i = upTo(3) + (depth == 0 ? 1 : 0); i > 0; --i) {
            const std::int64_t kind = upTo(withValues ? 2 : 1);
            children.push_back({{"é " + std::to_string(i)},
                                kind == 0 && depth < 3 ? randomTree(depth + 1, withValues)
                                : kind == 2            ? valueNode(values[upTo(4)])
                                                       : tensorNode(randomTensor())});
        }
        return mapNode(std::move(children));
    }

    std::string written(const Checkpoint &checkpoint, const std::string &extension,
                        const Context &context = {})
    {
        std::string path = newPath();
        OutputFile file(path, path, context);
        formatForOutput(extension).write(checkpoint, file);
        return path;
    }

    bool anyRangeAgrees(const Tensor &tensor, const std::vector<float> &expected)
    {
        const std::int64_t first = upTo(tensor.count());
        const std::int64_t count = upTo(tensor.count() - first);
        return readFloats(tensor, first, count) ==
               std::vector(expected.begin() + first, expected.begin() + first + count);
    }

private slots:
    void randomTreesSurviveARoundTrip_data()
    {
        QTest::addColumn<QString>("extension");
        QTest::newRow("flax") << ".msgpack";
        QTest::newRow("hdf5") << ".h5";
    }

    void randomTreesSurviveARoundTrip()
    {
        QFETCH(QString, extension);
        for (int round = 0; round < 40; ++round) {
            const Checkpoint original({randomTree(0, extension == ".msgpack")});
            const std::string path = written(original, extension.toStdString());
            const CheckpointPtr read = openCheckpoint(path);
            QVERIFY(summaryOf(*read) == summaryOf(original));
            QVERIFY(readSmallFile(written(*read, extension.toStdString()), 1 << 24) ==
                    readSmallFile(path, 1 << 24));
        }
    }

    void everyTruncationIsRefused()
    {
        const Checkpoint tree(
            {mapNode({{{"tree"}, randomTree(1, true)}, {{"w"}, tensorNode(counting({9}))}})});
        const std::string shapes = R"({"tensors": [{"key": "w", "dtype": "int8", "shape": [2]}]})";
        for (const std::string &path : {written(tree, ".msgpack"), written(tree, ".h5"), fileOf(ggufFile()),
                                        fileOf(onnxFile(2, protobufField(9, "abc"))), fileOf(shapes)}) {
            QVERIFY(openCheckpoint(path)->find("w"));
            for (auto size = static_cast<std::int64_t>(std::filesystem::file_size(path)); size > 0;) {
                size -= size > 400 ? 1 + upTo(size / 20) : 1;
                std::filesystem::resize_file(path, size);
                VERIFY_CONTAINS(errorOf([&] { openCheckpoint(path); }), path);
            }
        }
    }

    void everyTruncationOfAZarrFileIsRefused()
    {
        // A zlib stream that stores the bytes 1, 2, 3.
        const std::map<std::string, std::string> whole = {
            {"checkpoint", "\x81\xa1w\xafPLACEHOLDER://w"},
            {"w/.zarray", R"({"shape": [3], "chunks": [3], "dtype": "|u1", "compressor": {"id": "zlib"}})"},
            {"w/0", "\x78\x01\x01\x03\x00\xfc\xff\x01\x02\x03\x00\x0d\x00\x07"s}};
        std::map<std::string, std::string> files = whole;
        const auto read = [&] {
            const orbax::Store store = [&](const std::string &path) {
                return files.contains(path) ? bytesInMemory(path, files[path]) : nullptr;
            };
            return elementsOf(*orbax::readPytree(store, {}).tree->child("w")->tensor);
        };
        QVERIFY(read() == "\1\2\3");
        for (const auto &[name, bytes] : whole) {
            for (files = whole; !files[name].empty();) {
                files[name].pop_back();
                QVERIFY(errorOf(read) != "no error");
            }
        }
    }

    void claimsThatCannotBeTrueAreRefused()
    {
        const auto refusalOf = [&](const std::string &bytes) {
            return errorOf([&] { openCheckpoint(fileOf(bytes)); });
        };
        VERIFY_CONTAINS(refusalOf("\x81\xa1w\xdd\xff\xff\xff\xff"), "4294967295 entries");
        VERIFY_CONTAINS(refusalOf("\x81\xa1w" + std::string(5000, '\x91')), "nest more than 256");
        VERIFY_CONTAINS(refusalOf("\x81\xa1w\xc7\x0b\x01\x93\x91\x02\xa4int8\xc4\x01x"),
                        "has 1 bytes, but int8 [2] takes 2");
        VERIFY_CONTAINS(refusalOf("\x81\xa1w\x01\x02"), "followed by 1 byte");
        VERIFY_CONTAINS(refusalOf(onnxFile(1, protobufField(9, "abc"))), "do not fit float32 [3]");
        VERIFY_CONTAINS(refusalOf("GGUF" + raw(4)), "version 4");
    }

    void onnxNumbersMayComeInSeveralFields()
    {
        const auto read = [&](const std::string &file) {
            return valuesOf(openCheckpoint(fileOf(file))->find("w")->tensor());
        };
        const std::vector<float> expected = {1, 2, 3};
        QCOMPARE(read(onnxFile(1, '\x25' + raw(1.0F) + protobufField(4, raw(2.0F) + raw(3.0F)))), expected);
        QCOMPARE(read(onnxFile(7, protobufField(7, "\1\2") + "\x38\x03")), expected);
        VERIFY_CONTAINS(errorOf([&] { read(onnxFile(7, protobufField(7, "\1\x82\1"))); }), "should have 24");
    }

    void quantisedRangesMayStartAnywhere()
    {
        const TensorPtr tensor = openCheckpoint(fileOf(ggufFile()))->find("w")->tensor();
        std::vector<float> expected(96);
        std::ranges::generate(expected, [next = -0.5F]() mutable { return next += 0.5F; });
        for (int round = 0; round < 200; ++round)
            QVERIFY(anyRangeAgrees(*tensor, expected));
    }

    void chunkedRangesMayStartAnywhere()
    {
        for (int round = 0; round < 500; ++round) {
            Shape shape(upTo(4));
            Shape chunk(shape.size());
            std::ranges::generate(shape, [&] { return upTo(7); });
            std::ranges::generate(chunk, [&] { return 1 + upTo(8); });
            const TensorPtr padded = counting(Shape(shape.size(), 16));
            const auto box = [&](const Shape &position, const Shape &sizes) {
                TensorPtr part = padded;
                for (std::size_t axis = 0; axis < sizes.size(); ++axis)
                    part = sliced(part, axis, position[axis] * sizes[axis], sizes[axis]);
                return part;
            };
            const TensorPtr tensor = chunkedTensor(
                DType::Float32, shape, chunk,
                [&](const Shape &position, std::int64_t, const Context &) { return box(position, chunk); });
            QVERIFY(anyRangeAgrees(*tensor, valuesOf(box(Shape(shape.size(), 0), shape))));
        }
    }

    /// So many that libhdf5 drops some from its cache, and reads them back from the unfinished file.
    void manyDatasetsAreWritten()
    {
        NamedTensors tensors;
        for (int i = 0; i < 6000; ++i)
            tensors.emplace_back("layer " + std::to_string(i), counting({2}, static_cast<float>(i)));
        const CheckpointPtr original = checkpointOf(tensors);
        QVERIFY(summaryOf(*openCheckpoint(written(*original, ".h5"))) == summaryOf(*original));
    }

    void hdf5IsUsedFromSeveralThreads()
    {
        const Checkpoint original({randomTree(0, false)});
        const std::string path = written(original, ".h5");
        std::vector<std::string> summaries(8);
        parallelFor(summaries.size(),
                    [&](std::size_t i, std::size_t) { summaries[i] = summaryOf(*openCheckpoint(path)); });
        QVERIFY(summaries == std::vector(8, summaryOf(original)));
    }

    void aStoppedWriteLeavesLibhdf5Usable()
    {
        const Checkpoint original({randomTree(0, false)});
        const std::stop_source stop;
        stop.request_stop();
        QVERIFY_THROWS_EXCEPTION(Cancelled, written(original, ".h5", {.stop = stop.get_token()}));
        QVERIFY(summaryOf(*openCheckpoint(written(original, ".h5"))) == summaryOf(original));
    }

    void aRehearsalReportsOnlyADeath()
    {
        const FilePtr file = File::open(fileOf("any"));
        VERIFY_CONTAINS(errorOf([&] { hdf5::rehearse(*file, [] { std::raise(SIGSEGV); }, {}); }),
                        "libhdf5 crashes");
        VERIFY_CONTAINS(errorOf([&] { hdf5::rehearse(*file, [] { throw Error("ordinary"); }, {}); }),
                        "no error");
    }
};

QTEST_APPLESS_MAIN(ArrayFormatsTest)
#include "array_formats_test.moc"
