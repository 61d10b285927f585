// Properties of the safetensors, PyTorch and NumPy formats, and files that no library would write.
// The real libraries judge the values in tests/python.

#include "core/base/json.h"
#include "core/formats/containers/little_endian.h"
#include "core/formats/containers/pickle/literals.h"
#include "core/formats/containers/zip/zip_archive.h"
#include "core/formats/open/detect.h"
#include "core/formats/output_file.h"
#include "core/formats/pytorch/module_paths.h"
#include "core/tensor/stored.h"
#include "tests/support/check.h"
#include "tests/support/tensors.h"

#include <QtCore/QTemporaryDir>

#include <cstring>
#include <random>

using namespace tensorgraft;
using namespace tensorgraft::testing;
using namespace std::string_literals;

namespace {

CheckpointPtr opened(const std::string &bytes)
{
    return std::make_shared<Checkpoint>(
        readInput(inputOf(bytesInMemory("file", bytes), std::make_shared<Folder>("."), {})));
}

/// Everything about a tree but its ties.
std::string dump(const Node &node)
{
    std::string text = std::to_string(static_cast<int>(node.kind)) + toJson(node.value);
    if (node.tensor)
        text += describe(*node.tensor) + elementsOf(*node.tensor);
    for (const Child &child : node.children)
        text += "(" + std::to_string(static_cast<int>(child.name.kind)) + child.name.text + ":" +
                dump(*child.node) + ")";
    return text;
}

std::string safetensorsFile(const std::string &header, std::size_t dataBytes)
{
    std::string bytes;
    appendNumber<std::uint64_t>(bytes, header.size());
    return bytes + header + std::string(dataBytes, '\0');
}

std::string npyFile(const std::string &header)
{
    std::string bytes = "\x93NUMPY\1\0"s;
    appendNumber<std::uint16_t>(bytes, header.size());
    return bytes + header;
}

std::string times(const std::string &text, int count)
{
    std::string all;
    while (count-- > 0)
        all += text;
    return all;
}

/// A legacy torch file with `tensor` as the arguments after a storage of four floats.
std::string legacyFile(const std::string &tensor)
{
    return "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N."
           "ctorch._utils\n_rebuild_tensor\n((Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI4\nNtQ" +
           tensor + "tR.(V0\nl.\4" + std::string(7 + 16, '\0');
}

/// Counts the bytes read through it.
class MeteredBytes final : public ByteSource {
public:
    explicit MeteredBytes(std::string bytes)
        : ByteSource("file", std::ssize(bytes)), m_bytes(std::move(bytes))
    {
    }

    mutable std::int64_t bytesRead = 0;

private:
    void readBytes(std::int64_t offset, std::int64_t length, std::byte *out,
                   const Context & /*context*/) const override
    {
        bytesRead += length;
        std::memcpy(out, m_bytes.data() + offset, length);
    }

    std::string m_bytes;
};

/// A zip file of one member, `x`, as a deflate stream of uncompressed blocks.
std::string deflatedZip(const std::string &content, std::uint32_t claimedSize, std::uint32_t crc = 0)
{
    std::string stream;
    for (std::size_t at = 0; at < content.size(); at += 0xffff) {
        const std::string_view block = std::string_view(content).substr(at, 0xffff);
        stream += at + block.size() == content.size() ? '\1' : '\0';
        appendNumber<std::uint16_t>(stream, block.size());
        appendNumber<std::uint16_t>(stream, ~block.size());
        stream += block;
    }
    std::string description = "\24\0\0\0\10\0\0\0\0\0"s;
    for (const std::size_t number :
         {std::size_t{crc}, stream.size(), std::size_t{claimedSize}, std::size_t{1}})
        appendNumber<std::uint32_t>(description, number);
    const std::string member = "PK\3\4" + description + "x" + stream;
    const std::string entry = "PK\1\2\24\0"s + description + std::string(14, '\0') + "x";
    std::string end = "PK\5\6\0\0\0\0\1\0\1\0"s;
    appendNumber<std::uint32_t>(end, entry.size());
    appendNumber<std::uint32_t>(end, member.size());
    return member + entry + end + "\0\0"s;
}

} // namespace

class TorchFormatsTest : public QObject {
    Q_OBJECT

    std::mt19937 m_random{11};
    QTemporaryDir m_folder;
    int m_files = 0;

    int below(int limit) { return std::uniform_int_distribution<int>(0, limit - 1)(m_random); }

    TensorPtr randomTensor()
    {
        const std::array dtypes = {DType::UInt8,   DType::Int16,  DType::BFloat16,
                                   DType::Float32, DType::UInt64, DType::Complex64};
        Shape shape(below(4));
        for (std::int64_t &size : shape)
            size = below(5);
        std::string bytes(8 * elementCount(shape), '\0');
        for (char &byte : bytes)
            byte = static_cast<char>(below(256));
        return tensorInMemory(dtypes[below(dtypes.size())], shape, bytes.data());
    }

    std::string randomName(int index)
    {
        const std::array pieces = {"w", ".", "/", " ", "é", "\"", "\\", "\n", "<b>", "0"};
        std::string name = "k" + std::to_string(index);
        for (int length = below(4); length > 0; --length)
            name += "_"s + pieces[below(pieces.size())];
        return name;
    }

    NodePtr randomNode(int depth)
    {
        const std::array<Value, 7> values = {Value(), true, -1, 70000, std::int64_t{1} << 40, 0.1, "text é"};
        const int choice = below(depth < 3 ? 5 : 2);
        if (choice < 2)
            return choice == 0 ? tensorNode(randomTensor()) : valueNode(values[below(values.size())]);
        if (choice == 2)
            return randomMap(true, depth + 1);
        std::vector<NodePtr> items(below(4));
        for (NodePtr &item : items)
            item = randomNode(depth + 1);
        return sequenceNode(choice == 3 ? Node::Kind::List : Node::Kind::Tuple, items);
    }

    NodePtr randomMap(bool nests, int depth = 0)
    {
        std::vector<Child> children;
        for (int i = below(5); i >= 0; --i) {
            children.push_back({nests && below(4) == 0 ? Name::integer(i - 1) : Name{randomName(i)},
                                nests ? randomNode(depth) : tensorNode(randomTensor())});
        }
        return mapNode(std::move(children));
    }

    std::string written(const NodePtr &tree, const std::string &extension)
    {
        const std::string path = m_folder.path().toStdString() + "/" + std::to_string(++m_files) + extension;
        OutputFile file(path, path, {});
        formatForOutput(path).write(Checkpoint({.tree = tree}), file);
        return readSmallFile(path, 1 << 30);
    }

    static void addWritableFormats()
    {
        QTest::addColumn<QString>("extension");
        for (const char *extension : {".safetensors", ".pt", ".npz"})
            QTest::newRow(extension) << extension;
    }

private slots:
    void randomTreesComeBackAndWriteTheSameBytes_data() { addWritableFormats(); }
    void randomTreesComeBackAndWriteTheSameBytes()
    {
        QFETCH(const QString, extension);
        for (int round = 0; round < 150; ++round) {
            const NodePtr tree = randomMap(extension == ".pt");
            const std::string bytes = written(tree, extension.toStdString());
            const CheckpointPtr back = opened(bytes);
            QVERIFY(dump(*back->tree()) == dump(*tree));
            QVERIFY(written(tree, extension.toStdString()) == bytes);
            QVERIFY(dump(*opened(written(back->tree(), extension.toStdString()))->tree()) == dump(*tree));
        }
    }

    void everyTruncationIsRefused_data() { addWritableFormats(); }
    void everyTruncationIsRefused()
    {
        QFETCH(const QString, extension);
        for (int round = 0; round < 4; ++round) {
            const std::string bytes = written(randomMap(extension == ".pt"), extension.toStdString());
            for (std::size_t length = 1; length < bytes.size(); ++length)
                VERIFY_CONTAINS(errorOf([&] { opened(bytes.substr(0, length)); }), "cut off");
        }
    }

    void everyTruncationOfALegacyFileIsRefused()
    {
        const std::string bytes = legacyFile("I0\n(I4\nt(I1\nt");
        QCOMPARE(valuesOf(opened(bytes)->items().at(0).tensor()), std::vector<float>(4, 0));
        for (std::size_t length = 2; length < bytes.size(); ++length)
            VERIFY_CONTAINS(errorOf([&] { opened(bytes.substr(0, length)); }), "cut off");
    }

    void hostileFilesAreRefused_data()
    {
        QTest::addColumn<QByteArray>("bytes");
        QTest::addColumn<QByteArray>("cause");
        const auto row = [](const char *name, const std::string &bytes, const char *cause) {
            QTest::newRow(name) << QByteArray::fromStdString(bytes) << QByteArray(cause);
        };
        const auto entry = [](const std::string &name, const std::string &shape, const std::string &range) {
            return '"' + name + "\":{\"dtype\":\"U8\",\"shape\":" + shape + ",\"data_offsets\":" + range +
                   "}";
        };
        row("huge header", std::string(8, '\xff') + R"({"a":{"data_offsets":[0,1]}})", "over the limit");
        row("header is no JSON", safetensorsFile("{\"a\"", 0), "not valid JSON");
        row("deep header", safetensorsFile("{\"a\":" + times("[", 5000) + times("]", 5000) + "}", 0),
            "not valid JSON");
        row("shape overflows", safetensorsFile("{" + entry("a", "[4294967296,4294967296]", "[0,0]") + "}", 0),
            "impossibly large");
        row("negative size", safetensorsFile("{" + entry("a", "[-1]", "[0,0]") + "}", 0), "negative size");
        row("wrong span", safetensorsFile("{" + entry("a", "[3]", "[0,4]") + "}", 4),
            "tensor 'a': U8 [3] needs 3 bytes");
        row("offset overflows",
            safetensorsFile("{" + entry("a", "[1]", "[9223372036854775806,9223372036854775807]") + "}", 1),
            "too large");
        row("overlap",
            safetensorsFile("{" + entry("a", "[2]", "[0,2]") + "," + entry("b", "[2]", "[1,3]") + "}", 3),
            "overlaps");
        row("gap", safetensorsFile("{" + entry("a", "[2]", "[1,3]") + "}", 3), "leaves a gap");
        row("trailing bytes", safetensorsFile("{" + entry("a", "[2]", "[0,2]") + "}", 3), "1 stray byte");
        row("number in metadata", safetensorsFile("{\"__metadata__\":{\"a\":1}}", 0), "text to text");

        row("npy is cut off", npyFile("{'descr':'<f4','fortran_order':False,'shape':(1000000000000,)}"),
            "cut off");
        row("npy text is cut off", npyFile("{'descr':'<U9','fortran_order':False,'shape':(1,)}"), "cut off");
        row("npy nests", npyFile(times("[", 5000)), "malformed");
        row("huge npy header", "\x93NUMPY\2\0\xff\xff\xff\xff"s, "over the limit");

        row("deep lists", "\x80\2" + times("]", 100000) + times("a", 99999) + ".", "nest more than 256");
        row("doubling tuples", "\x80\2]" + times("2\x86", 60) + ".", "expand to more than");
        row("repeated long text", "\x80\2(X\0\0\1\0"s + std::string(1 << 16, 'x') + times("2", 100000) + "l.",
            "expand to more than");
        row("huge memo index", "\x80\2Nr\xff\xff\xff\x7f.", "memo index");
        row("huge string", "\x80\4\x8d" + std::string(8, '\xff') + ".", "cut off");
        row("huge integer", "\x80\2\x8b\xff\xff\xff\x7f.", "memory");
        row("empty stack", "\x80\2(R.", "at byte 3: the stack is empty");
        row("newline in a name", "\x80\4\x8c\003a\nb\x8c\001c\x93.", "malformed");

        row("view past its storage", legacyFile("I1\n(I4\nt(I1\nt"), "needs 4 elements from offset 1");
        row("negative offset", legacyFile("I-1\n(I1\nt(I1\nt"), "from offset -1");
        row("negative stride", legacyFile("I3\n(I4\nt(I-1\nt"), "negative");
        row("stride overflows", legacyFile("I0\n(I4\nt(I9223372036854775807\nt"), "too large");
        row("vast broadcast", legacyFile("I0\n(I1000000000000000\nt(I0\nt"), "absurdly large");
    }

    void hostileFilesAreRefused()
    {
        QFETCH(const QByteArray, bytes);
        QFETCH(const QByteArray, cause);
        VERIFY_CONTAINS(errorOf([&] { opened(bytes.toStdString()); }), cause.constData());
    }

    void python2PicklesAreRead()
    {
        const CheckpointPtr checkpoint = opened(
            "ccollections\nOrderedDict\n(((S'a\\x41\\101\\n'\nL12L\nl(S'b'\n(im\nOld\n(dS'x'\nI01\nsblltR.");
        QCOMPARE(checkpoint->find("aAA\n")->node->value, Value(12));
        QCOMPARE(checkpoint->find("b/x")->node->value, Value(true));
        QCOMPARE(checkpoint->tree()->child("b")->typeName, "m.Old");
    }

    void bigIntegersSurviveBothSpellings()
    {
        for (const char *digits :
             {"0", "-1", "255", "-128", "18446744073709551616", "-340282366920938463463374607431768211456"})
            QCOMPARE(pickle::decimalOf(pickle::bigIntegerOf(digits)), digits);
        QCOMPARE(pickle::decimalOf("\0\0\0\0\0\0\0\0\xff"s), "-18446744073709551616");
    }

    void deflatedMembersCostAFewPassesInAnyOrder()
    {
        // Larger than the cache, and read backwards, so that each read would start again.
        std::string content(80 << 20, '\0');
        for (std::size_t at = 0; at < content.size(); at += 4093)
            content[at] = static_cast<char>(below(256));
        const auto file = std::make_shared<MeteredBytes>(deflatedZip(content, content.size()));
        const ByteSourcePtr member = ZipArchive(file).open("x");
        QCOMPARE(member->readText(0, 100), content.substr(0, 100));
        QVERIFY(file->bytesRead < 4096);
        for (int round = 0; round < 12; ++round) {
            for (std::int64_t at = member->size() - 5000; at >= 0; at -= (1 << 20) + 7)
                QVERIFY(member->readText(at, 5000) == content.substr(at, 5000));
        }
        QVERIFY(file->bytesRead < 6 * file->size());
    }

    void deflatedMembersAreNotTrusted()
    {
        const auto errorReading = [](const std::string &zip) {
            return errorOf([&] {
                const ByteSourcePtr member = ZipArchive(bytesInMemory("file", zip)).open("x");
                Buffer bytes(member->size());
                member->read(0, bytes.size(), bytes.data(),
                             {.onDiagnostic = [](const Diagnostic &problem) { throw Error(problem.kind); }});
            });
        };
        QCOMPARE(errorReading(deflatedZip("abc", 3, 0x352441c2)), "no error");
        QCOMPARE(errorReading(deflatedZip("abd", 3, 0x352441c2)), "checksum");
        VERIFY_CONTAINS(errorReading(deflatedZip("abc", 4)), "cannot be decompressed");
        VERIFY_CONTAINS(errorReading(deflatedZip("abc", 1U << 31U)), "cannot hold");
    }

    void modulePathsFollowTheirTensors()
    {
        const std::vector<std::string> paths = {"", "net", "net.bn", "net.relu", "net.qkv", "head"};
        const std::vector<Child> children = {{{"bn.weight"}, nullptr, "net.bn.weight"},
                                             {{"q.weight"}, nullptr, "net.qkv.weight"},
                                             {{"k.weight"}, nullptr, "net.qkv.weight"}};
        std::map<std::string, std::string> taken;
        for (const auto &[path, index] : pytorch::renamedModulePaths(paths, children))
            taken[path] = paths[index];
        QCOMPARE(taken.at(""), "net");
        QCOMPARE(taken.at("bn"), "net.bn");
        QCOMPARE(taken.at("relu"), "net.relu");
        QCOMPARE(taken.at("q"), "net.qkv");
        QCOMPARE(taken.at("k"), "net.qkv");
        QVERIFY(!taken.contains("net") && !taken.contains("net.bn"));
    }

    void anOversizedSafetensorsHeaderIsKnownBeforeWriting()
    {
        const auto problemsWithMetadata = [](std::size_t bytes) {
            const Checkpoint output({.tree = mapNode({}), .metadata = {{"a", std::string(bytes, 'x')}}});
            return std::ssize(formatForOutput("x.safetensors").checkFile(output));
        };
        QCOMPARE(problemsWithMetadata(99'999'000), 0);
        QCOMPARE(problemsWithMetadata(100'000'000), 1);
    }

    void everyWriterSaysWhatItHolds()
    {
        const NodePtr weights = tensorNode(shapeOnlyTensor(DType::Opaque, {256}, "", "TQ2_0"));
        const NodePtr words = tensorNode(shapeOnlyTensor(DType::Opaque, {2}, "", "string"));
        for (const Format &format : allFormats()) {
            if (!format.write)
                continue;
            QVERIFY(format.holds(*tensorNode(randomTensor())));
            for (const NodePtr &leaf : {weights, words}) {
                QVERIFY(!format.holds(*leaf));
                const Diagnostics told = format.check(Checkpoint({.tree = mapNode({{{"w"}, leaf}})}));
                QCOMPARE(told.at(0).kind, "left_out");
                QCOMPARE(told.at(0).isProblem(), leaf == weights);
            }
        }
    }

    void whatTorchCannotHoldIsTold()
    {
        const Checkpoint output(
            {.tree = mapNode({{{"text"}, tensorNode(shapeOnlyTensor(DType::Opaque, {1}, "", "<U1"))},
                              {{"six"}, tensorNode(tensorInMemory(DType::Float6E2M3FN, {4}, "abc"))},
                              {{"thing"}, objectNode("Thing", {{{"a"}, valueNode(1)}})}})});
        std::map<std::string, std::string> messages;
        for (const Diagnostic &diagnostic : formatForOutput("x.pt").check(output))
            messages[diagnostic.kind] = diagnostic.message;
        VERIFY_CONTAINS(messages["left_out"], "'text'");
        VERIFY_CONTAINS(messages["unsupported"], "float6_e2m3fn tensors: 'six'");
        VERIFY_CONTAINS(messages["changed"], "Thing is written as a plain dict: 'thing'");
    }
};

QTEST_APPLESS_MAIN(TorchFormatsTest)
#include "torch_formats_test.moc"
