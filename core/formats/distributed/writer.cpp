// Torch flattens a state dict into entries with dotted names: tensors, and pickled values. Each is a whole
// torch zip file inside `__0_0.distcp`, and the pickle `.metadata` says what and where they are.

#include "core/formats/distributed/writer.h"

#include "core/base/text.h"
#include "core/formats/containers/pickle/pickler.h"
#include "core/formats/containers/zip/zip_writer.h"
#include "core/formats/output_checks.h"
#include "core/formats/output_file.h"
#include "core/formats/pytorch/tree_pickler.h"

#include <algorithm>
#include <unordered_set>

namespace tensorgraft {
namespace {

using pickle::Op;

constexpr const char *dataFile = "__0_0.distcp";
constexpr std::string_view formatName = "a torch.distributed.checkpoint";

struct Entry {
    std::string name;
    /// Only a position in a list is an integer.
    Path path;
    std::string key;
    NodePtr node;
};

bool holdsTensor(const Node &node)
{
    return node.tensor ||
           std::ranges::any_of(node.children, [](const Child &child) { return holdsTensor(*child.node); });
}

/// As torch decides it, since loading looks up the names that its own flattening gives. Torch would pickle an
/// object whole, where no model could load its weights.
bool isFlattened(const Node &node)
{
    if (node.kind == Node::Kind::List)
        return std::ranges::any_of(
            node.children, [](const Child &child) { return child.node->tensor || isFlattened(*child.node); });
    return node.kind == Node::Kind::Map || (node.kind == Node::Kind::Object && holdsTensor(node));
}

bool holds(const Node &leaf)
{
    return leaf.tensor ? isTensorOfNumbers(leaf) : pytorch::canHold(leaf);
}

class Flattening {
public:
    explicit Flattening(const Node &tree) { addChildren(tree); }

    std::vector<Entry> entries;
    LossList losses;

private:
    std::string joined(std::string_view separator) const
    {
        std::vector<std::string> names(m_path.size());
        std::ranges::transform(m_path, names.begin(), &Name::text);
        return joinText(names, separator);
    }

    void addChildren(const Node &node)
    {
        if (node.kind == Node::Kind::Object)
            losses.changed(m_path.empty() ? "/" : joined("/"), node.typeName + " is written as a plain dict");
        const bool isList = node.kind == Node::Kind::List && !m_path.empty();
        for (const Child &child : node.children) {
            m_path.push_back({child.name.text, isList ? Name::Kind::Integer : Name::Kind::Text});
            const NodePtr below = child.node->value.isMap() ? treeOf(child.node->value) : child.node;
            if (isFlattened(*below))
                addChildren(*below);
            else
                addLeaf(below);
            m_path.pop_back();
        }
    }

    void addLeaf(const NodePtr &node)
    {
        Entry entry{joined("."), m_path, joined("/"), node};
        if (!holds(*node)) {
            losses.leftOut(entry.key, *node,
                           std::string(formatName) + " cannot hold these, so they are left out");
            return;
        }
        if (!isUtf8(entry.name))
            losses.unsupported(entry.key, "the names of " + std::string(formatName) + " must be UTF-8");
        if (!m_names.insert(entry.name).second)
            losses.unsupported(entry.key,
                               std::string(formatName) +
                                   " joins names by dots, which gives these the name of another key");
        if (const TensorPtr &tensor = node->tensor) {
            if (!hasWholeBytes(tensor->dtype()))
                addUnsupportedDType(losses, entry.key, tensor->dtype(), formatName);
            if (!m_tensors.insert(tensor.get()).second)
                losses.untied(entry.key, std::string(formatName) +
                                             " cannot hold tied tensors, so these are written as copies");
            addIfDecoded(losses, entry.key, *tensor);
            addIfStripped(losses, entry.key, *node);
            // Torch loads only a plain tensor from a chunk.
            entry.node = tensorNode(tensor);
        }
        entries.push_back(std::move(entry));
    }

    Path m_path;
    std::unordered_set<std::string> m_names;
    std::unordered_set<const Tensor *> m_tensors;
};

class MetadataPickler {
public:
    std::string run(const std::vector<Entry> &entries, const std::vector<ZipRange> &ranges)
    {
        begin("metadata", "Metadata");
        const auto table = [&](std::string_view name, const auto &writeItem) {
            m_out.text(name);
            m_out.op(Op::EmptyDict);
            m_out.op(Op::Mark);
            for (std::size_t at = 0; at < entries.size(); ++at)
                writeItem(at);
            m_out.op(Op::SetItems);
        };
        table("state_dict_metadata", [&](std::size_t at) { writeDescription(entries[at]); });
        table("planner_data", [&](std::size_t at) { writePath(entries[at]); });
        table("storage_data", [&](std::size_t at) { writePlace(entries[at], ranges[at]); });
        m_out.text("version");
        m_out.text("1.0.0");
        end();
        return m_out.finish();
    }

private:
    void writeClass(std::string_view module, std::string_view name)
    {
        m_out.global("torch.distributed.checkpoint." + std::string(module), name);
    }

    void instantiate(std::string_view module, std::string_view name)
    {
        writeClass(module, name);
        m_out.op(Op::EmptyTuple);
        m_out.op(Op::NewObj);
    }

    /// An instance, whose attributes' names and values follow until end().
    void begin(std::string_view module, std::string_view name)
    {
        instantiate(module, name);
        m_out.op(Op::EmptyDict);
        m_out.op(Op::Mark);
    }

    void end()
    {
        m_out.op(Op::SetItems);
        m_out.op(Op::Build);
    }

    void callWithOne()
    {
        m_out.op(Op::Tuple1);
        m_out.op(Op::Reduce);
    }

    void writeSize(std::string_view attribute, const Shape &shape)
    {
        m_out.text(attribute);
        m_out.global("torch", "Size");
        m_out.integers(shape);
        callWithOne();
    }

    /// Without the strides, as a sixth item, which only recent releases accept.
    void writeProperties(DType dtype)
    {
        m_out.text("properties");
        instantiate("metadata", "TensorProperties");
        m_out.op(Op::Mark);
        m_out.global("torch", dtypeName(dtype));
        m_out.global("torch.serialization", "_get_layout");
        m_out.text("torch.strided");
        callWithOne();
        m_out.boolean(false); // requires_grad
        writeClass("metadata", "_MEM_FORMAT_ENCODING");
        m_out.integer(0); // contiguous
        callWithOne();
        m_out.boolean(false); // pin_memory
        m_out.op(Op::Tuple);
        m_out.op(Op::Build);
    }

    void writeDescription(const Entry &entry)
    {
        m_out.text(entry.name);
        const TensorPtr &tensor = entry.node->tensor;
        if (!tensor) {
            instantiate("metadata", "BytesStorageMetadata");
            return;
        }
        begin("metadata", "TensorStorageMetadata");
        writeProperties(tensor->dtype());
        writeSize("size", tensor->shape());
        m_out.text("chunks");
        m_out.op(Op::EmptyList);
        begin("metadata", "ChunkStorageMetadata");
        writeSize("offsets", Shape(tensor->rank()));
        writeSize("sizes", tensor->shape());
        end();
        m_out.op(Op::Append);
        end();
    }

    void writePath(const Entry &entry)
    {
        m_out.text(entry.name);
        m_out.op(Op::Mark);
        for (const Name &name : entry.path) {
            if (name.kind == Name::Kind::Integer)
                m_out.integer(parseInteger(name.text).value_or(0));
            else
                m_out.text(name.text);
        }
        m_out.op(Op::Tuple);
    }

    void writePlace(const Entry &entry, ZipRange range)
    {
        begin("metadata", "MetadataIndex");
        m_out.text("fqn");
        m_out.text(entry.name);
        if (const TensorPtr &tensor = entry.node->tensor)
            writeSize("offset", Shape(tensor->rank()));
        end();
        begin("filesystem", "_StorageInfo");
        m_out.text("relative_path");
        m_out.text(dataFile);
        m_out.text("offset");
        m_out.integer(range.offset);
        m_out.text("length");
        m_out.integer(range.length);
        end();
    }

    pickle::Pickler m_out;
};

Diagnostics check(const Checkpoint &output)
{
    const Flattening flat(*output.tree());
    Diagnostics found = flat.losses.diagnostics();
    for (const Entry &entry : flat.entries) {
        if (entry.node->tensor)
            continue;
        Diagnostics own;
        try {
            own = pytorch::pickleTree(*entry.node, pytorch::Purpose::Check).diagnostics;
        } catch (const Error &error) {
            own = {{Diagnostic::Severity::Problem, "unsupported", error.what()}};
        }
        for (Diagnostic &diagnostic : own) {
            // Torch loads these values with weights_only=False.
            if (diagnostic.kind != "weights_only")
                found.emplace_back(std::move(diagnostic)).message.insert(0, printable(entry.key) + ": ");
        }
    }
    return found;
}

std::vector<NewZipMember> archiveOf(const Entry &entry, const Context &context)
{
    pytorch::PickledTree pickled = pytorch::pickleTree(*entry.node, pytorch::Purpose::Write, context);
    std::vector<NewZipMember> members = {{"archive/data.pkl", std::move(pickled.pickle)},
                                         {"archive/byteorder", "little"},
                                         {"archive/version", "3\n"}};
    for (std::size_t i = 0; i < pickled.storages.size(); ++i)
        members.push_back({"archive/data/" + std::to_string(i), {}, pickled.storages[i].second, entry.key});
    return members;
}

void write(const Checkpoint &output, const FileMaker &make)
{
    const Flattening flat(*output.tree());
    flat.losses.requireWritable();
    std::vector<ZipRange> ranges;
    make(dataFile, [&](OutputFile &file) {
        std::vector<std::vector<NewZipMember>> archives;
        archives.reserve(flat.entries.size());
        for (const Entry &entry : flat.entries)
            archives.push_back(archiveOf(entry, file.context()));
        ranges = writeZips(archives, file);
    });
    make(".metadata", [&](OutputFile &file) { file.write(0, MetadataPickler().run(flat.entries, ranges)); });
}

bool owns(const Folder & /*folder*/, const std::string &path)
{
    return path == ".metadata" || (path.starts_with("__") && path.find('/') == std::string::npos &&
                                   (path.ends_with(".distcp") || path.ends_with(".metadata")));
}

} // namespace

FolderFormat distributedWriter()
{
    return {{.name = "pytorch-distributed", .check = check, .holds = holds}, owns, write};
}

} // namespace tensorgraft
