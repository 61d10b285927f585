#include "core/base/text.h"
#include "core/formats/flax/serialization.h"
#include "core/formats/output_checks.h"
#include "core/formats/output_file.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#define MSGPACK_NO_BOOST
#include <msgpack/pack.hpp>

#include <bit>
#include <unordered_set>

namespace tensorgraft::flax {
namespace {

constexpr std::int64_t chunkBytes = std::int64_t{1} << 30;
constexpr std::int64_t maxExtensionBytes = 0xffffffff;

/// msgpack with gaps where the tensors' elements go.
class Layout {
public:
    struct Piece {
        std::string bytes;
        /// Follows the bytes; null in the last piece.
        TensorPtr tensor;
        std::string key;
    };

    const std::vector<Piece> &pieces() const { return m_pieces; }
    std::int64_t size() const { return m_size; }

    msgpack::packer<Layout> pack() { return {*this}; }
    /// What the packer calls.
    void write(const char *bytes, std::size_t length)
    {
        m_pieces.back().bytes.append(bytes, length);
        m_size += static_cast<std::int64_t>(length);
    }

    void addText(std::string_view text)
    {
        pack().pack_str(text.size());
        write(text.data(), text.size());
    }

    /// The packer would turn 1.0 into the integer 1.
    void addReal(double number)
    {
        const std::uint64_t bits = __builtin_bswap64(std::bit_cast<std::uint64_t>(number));
        write("\xcb", 1);
        write(reinterpret_cast<const char *>(&bits), sizeof bits);
    }

    void addElements(TensorPtr tensor, const std::string &key)
    {
        m_size += tensor->bytes();
        m_pieces.back().tensor = std::move(tensor);
        m_pieces.back().key = key;
        m_pieces.emplace_back();
    }

    void addPacked(const ByteSourcePtr &packed, const std::string &key)
    {
        addElements(rawTensor(packed, 0, DType::UInt8, {packed->size()}, "a value"), key);
    }

    void addExtension(Extension code, const Layout &body)
    {
        pack().pack_ext(body.size(), code);
        for (const Piece &piece : body.pieces()) {
            write(piece.bytes.data(), piece.bytes.size());
            if (piece.tensor)
                addElements(piece.tensor, piece.key);
        }
    }

private:
    std::vector<Piece> m_pieces = {Piece()};
    std::int64_t m_size = 0;
};

const Packed *packedOf(const NativePtr &native)
{
    return dynamic_cast<const Packed *>(native.get());
}

/// Why a leaf cannot be written, or nothing.
std::string obstacle(const Node &node)
{
    if (node.kind == Node::Kind::Object && node.children.empty() && !packedOf(node.native))
        return fmt::format("A Flax file cannot hold an object of type {}", printable(node.typeName));
    if (node.tensor && node.tensor->dtype() == DType::Opaque &&
        !dynamic_cast<const OpaqueArray *>(node.tensor.get())) {
        return fmt::format("A Flax file cannot hold an array of type {}", printable(node.tensor->storedAs()));
    }
    return {};
}

class TreeWriter {
public:
    Layout layout;
    LossList losses;

    explicit TreeWriter(const Checkpoint &output) { addNode(layout, *output.tree(), {}, true); }

private:
    /// `joinsChunks`: Flax looks for chunked arrays through maps, but not through lists.
    void addNode(Layout &out, const Node &node, const std::string &key, bool joinsChunks)
    {
        if (const Packed *packed = packedOf(node.native); packed && !node.tensor && node.children.empty()) {
            out.addPacked(packed->bytes, key);
        } else if (node.kind == Node::Kind::Tensor) {
            addIfStripped(losses, key, node);
            addTensor(out, node.tensor, key, joinsChunks);
        } else if (node.kind == Node::Kind::Value) {
            if (!node.typeName.empty())
                losses.changed(
                    key, fmt::format("A value of type {} becomes plain data", printable(node.typeName)));
            addValue(out, node.value, key);
        } else if (node.kind == Node::Kind::Tuple && dynamic_cast<const StoredAsTuple *>(node.native.get())) {
            Layout body;
            addList(body, node, key);
            addExtension(out, TupleExtension, body, key);
        } else if (node.isSequence()) {
            if (node.kind == Node::Kind::Tuple)
                losses.changed(key, "A Flax file has no tuples, so they become lists");
            addList(out, node, key);
        } else {
            if (node.kind == Node::Kind::Object)
                losses.changed(key,
                               fmt::format("An object of type {} becomes a map", printable(node.typeName)));
            addMap(out, node, key, joinsChunks);
        }
    }

    static std::string keyBelow(const std::string &key, const Child &child)
    {
        return key.empty() ? child.name.text : key + '/' + child.name.text;
    }

    void addList(Layout &out, const Node &list, const std::string &key)
    {
        out.pack().pack_array(list.children.size());
        for (const Child &child : list.children) {
            if (const std::string why = obstacle(*child.node); !why.empty()) {
                losses.leftOut(keyBelow(key, child), *child.node,
                               why + ", so None takes its place in the list");
                out.pack().pack_nil();
            } else {
                addNode(out, *child.node, keyBelow(key, child), false);
            }
        }
    }

    void addMap(Layout &out, const Node &map, const std::string &key, bool joinsChunks)
    {
        std::vector<const Child *> kept;
        for (const Child &child : map.children) {
            if (const std::string why = obstacle(*child.node); !why.empty())
                losses.leftOut(keyBelow(key, child), *child.node, why + ", so it is left out");
            else
                kept.push_back(&child);
        }
        out.pack().pack_map(kept.size());
        std::unordered_set<std::string> taken;
        for (const Child *child : kept) {
            const std::string childKey = keyBelow(key, *child);
            const Name &name = child->name;
            if (name.text == chunkedMarker)
                losses.unsupported(childKey, "Flax keeps this name for itself");
            const std::optional<std::int64_t> number =
                name.kind == Name::Kind::Integer ? parseInteger(name.text) : std::nullopt;
            if (const Packed *packed = packedOf(name.native)) {
                out.addPacked(packed->bytes, childKey);
            } else if (number) {
                out.pack().pack_int64(*number);
            } else {
                if (name.kind != Name::Kind::Text)
                    losses.changed(childKey, "A key that is neither text nor a whole number becomes text");
                if (!taken.insert(name.text).second)
                    losses.unsupported(childKey,
                                       "Flax would load only one of two entries with the same name");
                addText(out, name.text, childKey);
            }
            addNode(out, *child->node, childKey, joinsChunks);
        }
    }

    void addText(Layout &out, const std::string &text, const std::string &key)
    {
        if (isUtf8(text)) {
            out.addText(text);
            return;
        }
        losses.changed(key, "Text that is not UTF-8 becomes bytes");
        out.pack().pack_bin(text.size());
        out.write(text.data(), text.size());
    }

    void addValue(Layout &out, const Value &value, const std::string &key)
    {
        if (value.isNull()) {
            out.pack().pack_nil();
        } else if (value.isBool()) {
            value.asBool() ? out.pack().pack_true() : out.pack().pack_false();
        } else if (value.isInteger()) {
            out.pack().pack_int64(value.asInteger());
        } else if (value.isReal()) {
            out.addReal(value.asNumber());
        } else if (value.isText()) {
            addText(out, value.asText(), key);
        } else {
            addNode(out, *treeOf(value), key, false);
        }
    }

    void addTensor(Layout &out, const TensorPtr &tensor, const std::string &key, bool joinsChunks)
    {
        if (const auto *opaque = dynamic_cast<const OpaqueArray *>(tensor.get())) {
            out.addPacked(opaque->packed(), key);
            return;
        }
        if (!numpyHas(tensor->dtype())) {
            addUnsupportedDType(losses, key, tensor->dtype(), "A Flax file");
            return;
        }
        addIfDecoded(losses, key, *tensor);
        if (!m_written.insert(tensor.get()).second)
            losses.untied(key, "A Flax file cannot tie tensors, so each key gets its own copy");
        if (joinsChunks && tensor->bytes() > chunkBytes)
            addChunked(out, tensor, key);
        else
            addArray(out, tensor, key);
    }

    void addChunked(Layout &out, const TensorPtr &tensor, const std::string &key)
    {
        // Strides can make a small file claim any size, and each chunk costs memory here.
        constexpr std::int64_t maxChunks = 1 << 16;
        if (tensor->bytes() / chunkBytes > maxChunks) {
            losses.unsupported(key, "An array over 64 TiB cannot be written");
            return;
        }
        out.pack().pack_map(3);
        out.addText(chunkedMarker);
        out.pack().pack_true();
        out.addText("shape");
        out.pack().pack_map(tensor->rank());
        for (std::size_t axis = 0; axis < tensor->rank(); ++axis) {
            out.addText(std::to_string(axis));
            out.pack().pack_int64(tensor->shape()[axis]);
        }
        const std::int64_t step = chunkBytes / elementBytes(tensor->dtype());
        const TensorPtr flat = reshaped(tensor, {tensor->count()});
        out.addText("chunks");
        out.pack().pack_map((flat->count() + step - 1) / step);
        for (std::int64_t first = 0; first < flat->count(); first += step) {
            out.addText(std::to_string(first / step));
            addArray(out, sliced(flat, 0, first, std::min(step, flat->count() - first)), key);
        }
    }

    void addArray(Layout &out, const TensorPtr &tensor, const std::string &key)
    {
        Layout body;
        body.pack().pack_array(3).pack_array(tensor->rank());
        for (const std::int64_t size : tensor->shape())
            body.pack().pack_int64(size);
        body.addText(dtypeName(tensor->dtype()));
        body.pack().pack_bin(tensor->bytes());
        body.addElements(tensor, key);
        addExtension(out, ArrayExtension, body, key);
    }

    void addExtension(Layout &out, Extension code, const Layout &body, const std::string &key)
    {
        if (body.size() > maxExtensionBytes)
            losses.unsupported(key,
                               "A Flax file cannot hold 4 GiB or more in a tuple or in one item of a list");
        else
            out.addExtension(code, body);
    }

    std::unordered_set<const Tensor *> m_written;
};

} // namespace

Diagnostics check(const Checkpoint &output)
{
    return TreeWriter(output).losses.diagnostics();
}

bool canHold(const Node &leaf)
{
    return obstacle(leaf).empty();
}

void write(const Checkpoint &output, OutputFile &file)
{
    const TreeWriter writer(output);
    writer.losses.requireWritable();
    std::vector<Placement> placements;
    std::int64_t offset = 0;
    for (const Layout::Piece &piece : writer.layout.pieces()) {
        file.write(offset, piece.bytes);
        offset += std::ssize(piece.bytes);
        if (piece.tensor) {
            placements.push_back({piece.key, piece.tensor, offset});
            offset += piece.tensor->bytes();
        }
    }
    file.writeTensors(placements);
}

} // namespace tensorgraft::flax
