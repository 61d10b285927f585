#include "core/base/text.h"
#include "core/formats/containers/msgpack.h"
#include "core/formats/flax/serialization.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::flax {
namespace {

constexpr std::int64_t maxEntries = 4'000'000;

using Header = MsgpackHeader;

class TreeReader {
public:
    TreeReader(const ByteSourcePtr &bytes, const Context &context) : m_in(bytes, ByteOrder::Big, context) {}

    NodePtr readFile()
    {
        NodePtr tree = readNode();
        if (m_in.remaining() > 0)
            fail(fmt::format("is followed by {} that msgpack does not allow",
                             counted(m_in.remaining(), "byte")));
        return tree;
    }

private:
    using Kind = Header::Kind;

    std::string place() const
    {
        return m_path.empty() ? "the top value" : "'" + printable(joinText(m_path, "/")) + "'";
    }

    [[noreturn]] void fail(std::string_view cause) const
    {
        throw Error(fmt::format("{}, before offset {}, {}", place(), m_in.position(), cause));
    }

    void skip(std::int64_t length) { m_in.skip(length, length > m_in.remaining() ? place() : ""); }

    Header readHeader()
    {
        std::optional<Header> header = readMsgpackHeader(m_in);
        if (!header)
            fail("has the byte 0xc1, which msgpack never uses");
        return std::move(*header);
    }

    /// Python 2 wrote text and bytes alike, so either serves for the other.
    std::int64_t readSize(Kind kind)
    {
        const Header header = readHeader();
        const auto isString = [](Kind k) { return k == Kind::Text || k == Kind::Bytes; };
        if (header.kind != kind && !(isString(kind) && isString(header.kind)))
            fail("is not laid out as Flax lays out an array");
        return header.size;
    }

    ByteSourcePtr bytesSince(std::int64_t start) const
    {
        return subrange(m_in.source(), start, m_in.position() - start, "a value");
    }
    NativePtr packedSince(std::int64_t start) const { return std::make_shared<Packed>(bytesSince(start)); }

    NodePtr readNode()
    {
        const std::int64_t start = m_in.position();
        Header header = readHeader();
        switch (header.kind) {
        case Kind::Plain:
            return valueNode(std::move(header.value), std::string(header.typeName),
                             header.typeName.empty() ? nullptr : packedSince(start));
        case Kind::Text: {
            std::string text = m_in.text(header.size);
            NativePtr native = isUtf8(text) ? nullptr : packedSince(start);
            return valueNode(std::move(text), {}, std::move(native));
        }
        case Kind::Bytes: return readInert("bytes", header.size, start);
        case Kind::List: return sequenceNode(Node::Kind::List, readItems(header.size));
        case Kind::Map: return readMap(header.size, start);
        case Kind::Extension: break;
        }
        return readExtension(header.size, start);
    }

    NodePtr readInert(std::string typeName, std::int64_t size, std::int64_t start, int extension = -1)
    {
        skip(size);
        auto packed = std::make_shared<Packed>(bytesSince(start));
        // Other libraries keep their arrays in extensions of their own. Msgpack's own have negative codes.
        packed->hidesWeights = extension >= 0;
        return std::make_shared<Node>(Node{.kind = Node::Kind::Object,
                                           .value = "of " + counted(size, "byte"),
                                           .typeName = std::move(typeName),
                                           .native = std::move(packed)});
    }

    void enterContainer(std::int64_t entries)
    {
        if (entries > m_in.remaining())
            fail(fmt::format("has {} entries in {}, so the file is cut off or damaged", entries,
                             counted(m_in.remaining(), "byte")));
        m_entries += entries;
        if (m_entries > maxEntries)
            fail(fmt::format("brings the file over the limit of {} entries", maxEntries));
        if (m_path.size() >= maxTreeDepth)
            throw Error(fmt::format("its containers nest more than {} deep", maxTreeDepth));
        m_path.emplace_back();
    }

    std::vector<NodePtr> readItems(std::int64_t count)
    {
        enterContainer(count);
        std::vector<NodePtr> items;
        for (std::int64_t i = 0; i < count; ++i) {
            m_path.back() = std::to_string(i);
            items.push_back(readNode());
        }
        m_path.pop_back();
        return items;
    }

    Name readName()
    {
        const std::int64_t start = m_in.position();
        const Header header = readHeader();
        if (header.kind == Kind::Text || header.kind == Kind::Bytes) {
            std::string text = m_in.text(header.size);
            const bool isPlain = header.kind == Kind::Text && isUtf8(text);
            return {std::move(text), Name::Kind::Text, isPlain ? nullptr : packedSince(start)};
        }
        if (header.value.isInteger())
            return Name::integer(header.value.asInteger());
        m_in.seek(start);
        std::string text = describe(plainValue(*readNode()));
        return {std::move(text), Name::Kind::Other, packedSince(start)};
    }

    NodePtr readMap(std::int64_t count, std::int64_t start)
    {
        enterContainer(count);
        std::vector<Child> children;
        for (std::int64_t i = 0; i < count; ++i) {
            Name name = readName();
            m_path.back() = name.text;
            children.push_back({std::move(name), readNode()});
        }
        m_path.pop_back();
        NodePtr map = mapNode(std::move(children));
        return map->child(chunkedMarker) ? joinChunks(*map, start) : map;
    }

    /// The children of a map whose keys are "0", "1", … in any order.
    std::vector<const Node *> numbered(const Node *map) const
    {
        if (!map)
            fail("is a chunked array without its shape or its chunks");
        std::vector<const Node *> items(map->children.size());
        for (const Child &child : map->children) {
            const std::int64_t index = parseInteger(child.name.text).value_or(-1);
            if (index < 0 || index >= std::ssize(items) || items[index])
                fail("is a chunked array whose parts are not numbered from 0");
            items[index] = child.node.get();
        }
        return items;
    }

    NodePtr joinChunks(const Node &map, std::int64_t start) const
    {
        Shape shape;
        for (const Node *size : numbered(map.child("shape")))
            shape.push_back(size->value.asInteger());
        Tensors chunks;
        for (const Node *chunk : numbered(map.child("chunks"))) {
            if (!chunk->tensor || chunk->tensor->rank() != 1)
                fail("has a chunk that is not a flat array");
            chunks.push_back(chunk->tensor);
        }
        if (!chunks.empty() && chunks[0]->dtype() == DType::Opaque)
            return tensorNode(std::make_shared<OpaqueArray>(shape, chunks[0]->storedAs(), bytesSince(start)));
        try {
            return tensorNode(reshaped(concatenated(std::move(chunks), 0), std::move(shape)));
        } catch (const Error &error) {
            fail(fmt::format("has chunks that do not fit its shape: {}", error.what()));
        }
    }

    TensorPtr readArray(std::int64_t start)
    {
        const std::int64_t rank = readSize(Kind::List) == 3 ? readSize(Kind::List) : -1;
        if (rank < 0 || rank > std::int64_t{maxRank})
            fail("is not laid out as Flax lays out an array");
        Shape shape(rank);
        for (std::int64_t &size : shape)
            size = readHeader().value.asInteger();
        std::string name = m_in.text(readSize(Kind::Text));
        const std::int64_t length = readSize(Kind::Bytes);
        const std::int64_t offset = m_in.position();
        skip(length);
        const std::optional<DType> dtype = dtypeOfNumpyName(name);
        if (!dtype)
            return std::make_shared<OpaqueArray>(std::move(shape), std::move(name), bytesSince(start));
        const std::int64_t needed = bytesOf(*dtype, elementCount(shape));
        if (length != needed)
            fail(fmt::format("has {} bytes, but {} {} takes {}", length, name, formatShape(shape), needed));
        return rawTensor(m_in.source(), offset, *dtype, std::move(shape), "an array");
    }

    NodePtr readExtension(std::int64_t size, std::int64_t start)
    {
        const auto code = m_in.number<std::int8_t>();
        const std::int64_t body = m_in.position();
        skip(size);
        m_in.seek(body);
        NodePtr node = readExtensionBody(code, size, start);
        if (m_in.position() != body + size)
            fail(fmt::format("takes {} bytes, but its header says {}", m_in.position() - body, size));
        return node;
    }

    NodePtr readExtensionBody(int code, std::int64_t size, std::int64_t start)
    {
        if (code == ArrayExtension || code == ScalarExtension) {
            TensorPtr array = readArray(start);
            if (code == ArrayExtension || array->rank() > 0)
                return tensorNode(std::move(array));
            if (array->dtype() == DType::Opaque)
                return objectNode("numpy." + array->storedAs(), {}, packedSince(start));
            return valueNode(scalarValue(*array), fmt::format("numpy.{}", dtypeName(array->dtype())),
                             packedSince(start));
        }
        if (code == ComplexExtension) {
            if (readSize(Kind::List) != 2)
                fail("is a complex number that does not have two parts");
            const std::array<double, 2> parts = {readHeader().value.asNumber(),
                                                 readHeader().value.asNumber()};
            return valueNode(scalarValue(*tensorInMemory(DType::Complex128, {}, parts.data())), "complex",
                             packedSince(start));
        }
        if (code == TupleExtension) {
            return sequenceNode(Node::Kind::Tuple, readItems(readSize(Kind::List)),
                                std::make_shared<StoredAsTuple>());
        }
        return readInert(fmt::format("msgpack extension {}", code), size, start, code);
    }

    FieldReader m_in;
    std::vector<std::string> m_path;
    std::int64_t m_entries = 0;
};

} // namespace

NodePtr readTree(const ByteSourcePtr &bytes, const Context &context)
{
    return TreeReader(bytes, context).readFile();
}

} // namespace tensorgraft::flax
