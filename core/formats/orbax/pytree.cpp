// Orbax lists a tree's leaves in `_METADATA`; an array is the zarr named by its keys joined by dots, in
// a folder or in an OCDBT database, and strings are in `_strings.json`. Before that, the tree was a Flax
// file with a stand-in for each large array: a placeholder with its name, or in T5X a TensorStore spec.
#include "core/formats/orbax/pytree.h"

#include "core/base/text.h"
#include "core/formats/flax/serialization.h"
#include "core/formats/input_checks.h"
#include "core/formats/orbax/leaf_names.h"
#include "core/formats/orbax/ocdbt.h"
#include "core/formats/orbax/zarr.h"
#include "core/formats/path_tree.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft::orbax {
namespace {

constexpr std::string_view orbaxPlaceholder = "PLACEHOLDER://";
/// From Flax's own multi-process saving, whose arrays are in the folder `<file>_gda`.
constexpr std::string_view flaxPlaceholder = "//GDAPlaceholder:";
constexpr std::int64_t sequenceKey = 1;

std::optional<std::string> placeholderName(const Node &node, std::string_view prefix)
{
    if (node.kind != Node::Kind::Value || !node.value.isText() || !node.value.asText().starts_with(prefix))
        return std::nullopt;
    return node.value.asText().substr(prefix.size());
}

bool isSpec(const Node &node)
{
    const Node *driver = node.kind == Node::Kind::Map ? node.child("driver") : nullptr;
    return driver && driver->value == Value("zarr") && node.child("kvstore");
}

Value optionalJson(const Store &files, const std::string &path)
{
    const ByteSourcePtr bytes = files(path);
    return bytes ? readJson(*bytes, path) : Value(Value::Map());
}

class PytreeReader {
public:
    PytreeReader(const Store &files, const Context &context)
        : m_context(context), m_isDatabase(files(ocdbtManifest) != nullptr),
          m_arrays(m_isDatabase ? ocdbtStore(files, context) : files),
          m_metadata(optionalJson(files, treeMetadataFile)), m_strings(optionalJson(files, stringsFile))
    {
    }

    Contents fromMetadata()
    {
        PathTree tree;
        for (const auto &[shown, entry] : m_metadata.at("tree_metadata").asMap()) {
            Path path;
            std::vector<std::string> names;
            for (const Value &step : entry.at("key_metadata").asList()) {
                const Value &key = step.at("key");
                names.push_back(key.isText() ? key.asText() : describe(key));
                const bool isIndex = step.at("key_type") == Value(sequenceKey) && parseInteger(names.back());
                path.push_back({names.back(), isIndex ? Name::Kind::Integer : Name::Kind::Text});
            }
            NodePtr node = leaf(joinText(names, "."), entry.at("value_metadata").at("value_type").asText());
            if (path.empty() && m_metadata.at("tree_metadata").asMap().size() == 1)
                return finish(std::move(node));
            if (!tree.add(path, std::move(node)))
                throw Error(fmt::format("'{}' lists {} twice", treeMetadataFile, printable(shown)));
        }
        return finish(tree.build());
    }

    Contents fromStandIns(const NodePtr &tree, const std::string &fileName)
    {
        return finish(resolve(tree, fileName + "_gda/"));
    }

private:
    bool isSet(std::string_view flag) const
    {
        return m_metadata.find(flag) && m_metadata.at(flag) == Value(true);
    }

    Contents finish(NodePtr tree) const
    {
        Contents contents{
            .tree = std::move(tree), .format = m_isT5x ? "t5x" : "orbax", .orderHasMeaning = false};
        if (!m_absentChunks.empty()) {
            // A plain number, such as the step, is no weight.
            const auto lacksChunks = [&](const Item &item) { return m_filled.contains(item.tensor()); };
            const std::string cause = fmt::format(
                "the chunks {} are absent and read as the fill value, and nothing tells whether they were "
                "never stored or the copy is incomplete; compare it with the original",
                listSome(m_absentChunks));
            addProblem(contents, "absent_data", cause, keysWhere(contents.tree, lacksChunks));
            if (contents.findings.empty())
                contents.warn(cause);
        }
        if (!m_reinterpreted.empty())
            contents.findings.push_back(
                {{Diagnostic::Severity::Note, "input",
                  "uint16 is read as bfloat16, as T5X does: " + listSome(m_reinterpreted)}});
        return contents;
    }

    /// Null when it is absent.
    const Value *findString(const std::string &name) const
    {
        const std::optional<std::vector<std::string>> path = stringPath(name);
        if (!path)
            return nullptr;
        const Value *found = &m_strings;
        for (const std::string &step : *path) {
            // TensorStore takes "-" for the end of a list.
            if (found && step == "-" && found->isList() && found->asList().size() == 1)
                found = found->asList().data();
            else
                found = found ? found->find(step) : nullptr;
        }
        return found && found->isText() ? found : nullptr;
    }

    NodePtr leaf(const std::string &name, const std::string &type)
    {
        if (type == "None" || type == "NamedTuple")
            return valueNode({});
        if (type == "Dict")
            return mapNode({});
        if (type == "List" || type == "Tuple")
            return sequenceNode(type == "List" ? Node::Kind::List : Node::Kind::Tuple, {});
        if (const Value *text = type == "string" ? findString(name) : nullptr)
            return valueNode(*text);
        if (type == "string")
            throw Error(fmt::format("the string '{}' is missing from '_strings.json'", printable(name)));
        // Only here, since a tree without arrays has no database.
        if (!m_isDatabase && isSet("use_ocdbt"))
            throw Error(
                fmt::format("the file '{}' is missing, so the checkpoint is incomplete", ocdbtManifest));
        const std::string folder = arrayFolder(name);
        const bool isBuiltIn = type == "jax.Array" || type == "np.ndarray" || type == "scalar";
        if (!isBuiltIn && !m_arrays(folder + ".zarray") && !m_arrays(folder + "zarr.json")) {
            // A handler of the user's own has stored it, and only that knows what it is.
            const auto origin = std::make_shared<NodeOrigin>();
            origin->hidesWeights = true;
            return objectNode(type, {}, origin);
        }
        TensorPtr tensor = array(name, nullptr);
        if (type == "scalar" && tensor->rank() == 0 && tensor->hasData())
            return valueNode(flax::scalarValue(*tensor));
        return tensorNode(std::move(tensor));
    }

    NodePtr resolve(const NodePtr &node, const std::string &flaxFolder)
    {
        if (const std::optional<std::string> name = placeholderName(*node, orbaxPlaceholder))
            return leaf(*name, findString(*name) ? "string" : "jax.Array");
        if (const std::optional<std::string> name = placeholderName(*node, flaxPlaceholder))
            return tensorNode(array(flaxFolder + *name, nullptr));
        if (isSpec(*node)) {
            m_isT5x = true;
            const Value spec = plainValue(*node);
            const Value &inStore = spec.at("kvstore");
            std::string name = inStore.find("path") ? inStore.at("path").asText() : "";
            if (const Value *below = spec.find("path"))
                name += (name.empty() || name.ends_with('/') ? "" : "/") + below->asText();
            return tensorNode(array(name, &spec));
        }
        if (node->children.empty())
            return node;
        auto copy = std::make_shared<Node>(*node);
        for (Child &child : copy->children)
            child.node = resolve(child.node, flaxFolder);
        return copy;
    }

    ZarrLayout layoutOf(const std::string &folder, const Value *spec) const
    {
        if (const ByteSourcePtr bytes = m_arrays(folder + ".zarray"))
            return zarr2Layout(readJson(*bytes, ".zarray"));
        if (const ByteSourcePtr bytes = m_arrays(folder + "zarr.json"))
            return zarr3Layout(readJson(*bytes, "zarr.json"));
        if (!spec || !spec->find("metadata") ||
            !(spec->find("dtype") || spec->at("metadata").find("dtype"))) {
            throw Error(
                "its '.zarray' or 'zarr.json' is missing, so its shape is unknown and the checkpoint is "
                "incomplete (a copy may have skipped hidden files)");
        }
        Value metadata = spec->at("metadata");
        if (!metadata.find("dtype"))
            metadata.set("dtype", spec->at("dtype"));
        return zarr2Layout(metadata);
    }

    /// `spec` is T5X's, or null.
    TensorPtr array(const std::string &name, const Value *spec)
    {
        const std::string folder = arrayFolder(name);
        try {
            ZarrLayout layout = layoutOf(folder, spec);
            if (spec && layout.dtype == DType::UInt16) {
                layout.dtype = DType::BFloat16;
                m_reinterpreted.push_back("'" + printable(name) + "'");
            }
            const std::string absent = firstAbsentChunk(m_arrays, folder, layout, m_context);
            if (!absent.empty() && isSet("store_array_data_equal_to_fill_value"))
                throw Error(fmt::format("the chunk '{}' is missing, so the checkpoint is incomplete",
                                        printable(absent)));
            TensorPtr tensor = zarrTensor(m_arrays, folder, std::move(layout));
            // A database's index would show a loss.
            if (!absent.empty() && !m_isDatabase) {
                m_absentChunks.push_back("'" + printable(absent) + "'");
                m_filled.insert(tensor);
            }
            return tensor;
        } catch (const FileError &) {
            throw;
        } catch (const Error &error) {
            throw Error(fmt::format("the array '{}': {}", printable(name), error.what()));
        }
    }

    const Context &m_context;
    bool m_isDatabase;
    Store m_arrays;
    Value m_metadata;
    Value m_strings;
    bool m_isT5x = false;
    /// The first of each array in m_filled.
    std::vector<std::string> m_absentChunks;
    std::unordered_set<TensorPtr> m_filled;
    std::vector<std::string> m_reinterpreted;
};

} // namespace

Contents readPytree(const Store &files, const Context &context)
{
    if (const ByteSourcePtr bytes = files(msgpackFile))
        return withArrays(flax::readTree(bytes, context), files, msgpackFile, context);
    return PytreeReader(files, context).fromMetadata();
}

bool refersToArrays(const Node &tree)
{
    return placeholderName(tree, orbaxPlaceholder) || placeholderName(tree, flaxPlaceholder) ||
           isSpec(tree) ||
           std::ranges::any_of(tree.children, [](const Child &child) { return refersToArrays(*child.node); });
}

Contents withArrays(const NodePtr &tree, const Store &files, const std::string &fileName,
                    const Context &context)
{
    return PytreeReader(files, context).fromStandIns(tree, fileName);
}

} // namespace tensorgraft::orbax
