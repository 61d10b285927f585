// The layout is described in pytree.cpp. Arrays are zarr 2 in a database, which is Orbax's default. They are
// listed as NumPy's, which have no saved sharding, so that any devices or none can restore them.
#include "core/formats/orbax/writer.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/flax/serialization.h"
#include "core/formats/orbax/leaf_names.h"
#include "core/formats/orbax/ocdbt.h"
#include "core/formats/orbax/ocdbt_writer.h"
#include "core/formats/orbax/pytree.h"
#include "core/formats/output_checks.h"
#include "core/formats/path_tree.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft {
namespace {

using namespace orbax;

constexpr const char *stepMetadataFile = "_CHECKPOINT_METADATA";
/// On a cloud's storage, Orbax takes a folder without it for an unfinished one.
constexpr const char *commitFile = "commit_success.txt";
constexpr std::size_t maxTensorStoreRank = 32;
/// A device reads the whole of each chunk that it needs a part of.
constexpr std::int64_t chunkBytes = 32 << 20;

/// TensorStore has the types that NumPy lacks by name.
std::string zarrType(DType dtype)
{
    const std::string_view name = dtypeName(dtype);
    if (dtype == DType::BFloat16 || isFloat8(dtype))
        return std::string(name);
    const std::int64_t bytes = elementBytes(dtype);
    return fmt::format("{}{}{}", bytes == 1 ? '|' : '<', name.front(), bytes);
}

TensorPtr scalarOf(const Value &value)
{
    if (value.isReal()) {
        const double real = value.asNumber();
        return tensorInMemory(DType::Float64, {}, &real);
    }
    const std::int64_t integer = value.isBool() ? std::int64_t{value.asBool()} : value.asInteger();
    return tensorInMemory(value.isBool() ? DType::Bool : DType::Int64, {}, &integer);
}

bool holds(const Node &leaf)
{
    return leaf.tensor ? isTensorOfNumbers(leaf) : leaf.kind != Node::Kind::Object || !leaf.children.empty();
}

class Layout {
public:
    explicit Layout(const Node &tree)
    {
        addChildren(tree);
        if (m_database.keyCount() > DatabaseWriter::maxKeys)
            losses.unsupported("/", fmt::format("an Orbax output holds at most {} arrays and chunks together",
                                                DatabaseWriter::maxKeys));
    }

    void write(const FileMaker &make) const
    {
        const auto makeJson = [&](const char *name, const Value &value) {
            make(name, [&](OutputFile &file) { file.write(0, toJson(value)); });
        };
        m_database.write(make);
        if (const NodePtr strings = m_strings.build(); !strings->children.empty())
            makeJson(stringsFile, plainValue(*strings));
        makeJson(treeMetadataFile, Value::Map{{"tree_metadata", m_leaves},
                                              {"use_ocdbt", true},
                                              {"use_zarr3", false},
                                              {"store_array_data_equal_to_fill_value", true}});
        makeJson(stepMetadataFile,
                 Value::Map{{"item_handlers", "orbax.checkpoint._src.handlers.standard_checkpoint_handler."
                                              "StandardCheckpointHandler"}});
        make(commitFile, [](OutputFile &file) { file.write(0, "Written whole by Tensorgraft.\n"); });
    }

    LossList losses;

private:
    std::string key() const { return joinText(m_names, "/"); }
    std::string name() const { return joinText(m_names, "."); }

    void addChildren(const Node &node)
    {
        constexpr int sequenceKey = 1;
        constexpr int dictKey = 2;
        if (node.kind == Node::Kind::Object)
            losses.changed(m_names.empty() ? "/" : key(), node.typeName + " is written as a plain dict");
        for (const Child &child : node.children) {
            m_names.push_back(child.name.text);
            m_steps.emplace_back(Value::Map{{"key", child.name.text},
                                            {"key_type", node.isSequence() ? sequenceKey : dictKey}});
            if (!isUtf8(child.name.text))
                losses.unsupported(key(), "the names of an Orbax checkpoint must be UTF-8");
            if (holds(*child.node)) {
                add(*child.node);
            } else {
                losses.leftOut(key(), *child.node, "Orbax cannot hold these, so they are left out");
                // The later items keep their positions.
                if (node.isSequence())
                    list("None", true);
            }
            m_steps.pop_back();
            m_names.pop_back();
        }
    }

    void add(const Node &node)
    {
        const Value &value = node.value;
        if (node.tensor) {
            addTensor(node);
        } else if (!node.children.empty()) {
            addChildren(node);
        } else if (node.kind != Node::Kind::Value) {
            list(node.kind == Node::Kind::Map    ? "Dict"
                 : node.kind == Node::Kind::List ? "List"
                                                 : "Tuple",
                 true);
        } else if (value.isList() || value.isMap()) {
            add(*treeOf(value));
        } else if (value.isNull()) {
            list("None", true);
        } else if (value.isText()) {
            addString(value.asText());
        } else {
            addArray(scalarOf(value));
            list("scalar");
        }
    }

    /// Orbax names an entry by its keys as a Python tuple, and only needs these to differ.
    void list(std::string_view type, bool isEmpty = false)
    {
        std::string tuple = "(";
        for (const std::string &step : m_names) {
            tuple += tuple.size() > 1 ? ", '" : "'";
            for (const char c : step)
                tuple.append(c == '\'' || c == '\\' ? 1 : 0, '\\') += c;
            tuple += '\'';
        }
        tuple += m_names.size() == 1 ? ",)" : ")";
        if (!m_listed.insert(tuple).second)
            addCollision();
        m_leaves.push_back({std::move(tuple),
                            Value::Map{{"key_metadata", m_steps},
                                       {"value_metadata",
                                        Value::Map{{"value_type", type}, {"skip_deserialize", isEmpty}}}}});
    }

    void addCollision()
    {
        losses.unsupported(key(), "Orbax joins names by dots, which gives these the place of another key");
    }

    void addString(const std::string &text)
    {
        const std::optional<std::vector<std::string>> steps = stringPath(name());
        if (!steps || !isUtf8(text)) {
            losses.leftOut(key(), "Orbax holds no text that is not UTF-8, or has ~ in its key, so None takes "
                                  "the place of these");
            list("None", true);
            return;
        }
        Path path;
        for (const std::string &step : *steps)
            path.push_back({step});
        if (path.size() > maxTreeDepth || !m_strings.add(path, valueNode(text)))
            addCollision();
        list("string");
    }

    void addTensor(const Node &node)
    {
        const TensorPtr &tensor = node.tensor;
        if (!flax::numpyHas(tensor->dtype())) {
            addUnsupportedDType(losses, key(), tensor->dtype(), "Orbax");
            return;
        }
        if (tensor->rank() > maxTensorStoreRank)
            losses.unsupported(key(), fmt::format("Orbax cannot hold more than {} axes", maxTensorStoreRank));
        if (!m_tensors.insert(tensor.get()).second)
            losses.untied(key(), "Orbax cannot hold tied tensors, so these are written as copies");
        addIfDecoded(losses, key(), *tensor);
        addIfStripped(losses, key(), node);
        addArray(tensor);
        list("np.ndarray");
    }

    /// Chunks cut only the first axis, so the tensor's bytes are theirs in order.
    void addArray(const TensorPtr &tensor)
    {
        const std::string folder = arrayFolder(name());
        if (!m_folders.insert(folder).second)
            addCollision();
        Shape chunk = tensor->shape();
        std::ranges::replace(chunk, 0, 1);
        std::int64_t count = tensor->count() > 0 ? 1 : 0;
        if (tensor->bytes() > chunkBytes) {
            const std::int64_t rows = chunk[0];
            const std::int64_t wanted = std::min<std::int64_t>((tensor->bytes() - 1) / chunkBytes + 1, 4096);
            chunk[0] = (rows - 1) / wanted + 1;
            count = (rows - 1) / chunk[0] + 1;
        }
        m_database.add(folder + ".zarray", toJson(Value::Map{{"chunks", Value::listOf(chunk)},
                                                             {"compressor", Value()},
                                                             {"dimension_separator", "."},
                                                             {"dtype", zarrType(tensor->dtype())},
                                                             {"fill_value", Value()},
                                                             {"filters", Value()},
                                                             {"order", "C"},
                                                             {"shape", Value::listOf(tensor->shape())},
                                                             {"zarr_format", 2}}));
        std::vector<std::string> paths(count);
        for (std::int64_t at = 0; at < count; ++at) {
            paths[at] = folder + std::to_string(at);
            for (std::size_t axis = 1; axis < chunk.size(); ++axis)
                paths[at] += ".0";
        }
        m_database.add(paths, bytesOf(tensor->dtype(), elementCount(chunk)), {key(), tensor});
    }

    /// The way to the node that is being added, as texts and as `key_metadata`.
    std::vector<std::string> m_names;
    Value::List m_steps;

    Value::Map m_leaves;
    PathTree m_strings;
    DatabaseWriter m_database;
    std::unordered_set<std::string> m_listed;
    std::unordered_set<std::string> m_folders;
    std::unordered_set<const Tensor *> m_tensors;
};

Diagnostics check(const Checkpoint &output)
{
    return Layout(*output.tree()).losses.diagnostics();
}

void write(const Checkpoint &output, const FileMaker &make)
{
    const Layout layout(*output.tree());
    layout.losses.requireWritable();
    layout.write(make);
}

/// Most of these names are so common that they count only beside a tree's list of leaves.
bool owns(const Folder &folder, const std::string &path)
{
    if (!folder.hasFile(treeMetadataFile))
        return false;
    for (const char *name : {treeMetadataFile, stepMetadataFile, commitFile, stringsFile, ocdbtManifest,
                             msgpackFile, "_sharding"}) {
        if (path == name)
            return true;
    }
    if (path.starts_with("array_metadatas/") || path.starts_with("ocdbt.process_") ||
        (path.starts_with("d/") && folder.hasFile(ocdbtManifest)))
        return true;
    for (std::size_t slash = path.find('/'); slash != std::string::npos; slash = path.find('/', slash + 1)) {
        const std::string above = path.substr(0, slash + 1);
        // Another checkpoint, inside this one's folder.
        if (folder.hasFile(above + treeMetadataFile))
            return false;
        if (folder.hasFile(above + ".zarray") || folder.hasFile(above + "zarr.json"))
            return true;
    }
    return false;
}

} // namespace

FolderFormat orbaxWriter()
{
    return {{.name = "orbax", .check = check, .holds = holds}, owns, write};
}

} // namespace tensorgraft
