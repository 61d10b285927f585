#include "core/formats/hdf5/outline.h"

#include "core/base/text.h"
#include "core/formats/hdf5/keras_listing.h"
#include "core/formats/hdf5/types.h"
#include "core/formats/output_checks.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::hdf5 {
namespace {

bool hasNul(std::string_view text)
{
    return text.find('\0') != std::string_view::npos;
}

/// A bool, a number, or a list of numbers of one kind; else null.
TensorPtr tensorOfNumbers(const Value &value)
{
    const Value::List items = value.isList() ? value.asList() : Value::List{value};
    const Shape shape = value.isList() ? Shape{std::ssize(items)} : Shape{};
    const auto gather = [&]<typename Element>(DType dtype, Element /*kind*/, auto get) {
        std::vector<Element> elements(items.size());
        std::ranges::transform(items, elements.begin(), get);
        return tensorInMemory(dtype, shape, elements.data());
    };
    if (items.empty())
        return nullptr;
    if (std::ranges::all_of(items, &Value::isBool))
        return gather(DType::Bool, std::uint8_t{}, &Value::asBool);
    if (std::ranges::all_of(items, &Value::isInteger))
        return gather(DType::Int64, std::int64_t{}, &Value::asInteger);
    if (std::ranges::all_of(items, &Value::isReal))
        return gather(DType::Float64, double{}, &Value::asNumber);
    return nullptr;
}

const SourceObject *copyableOf(const Node &node)
{
    const auto *special = dynamic_cast<const SpecialDataset *>(node.tensor.get());
    if (special && special->copyable())
        return &*special->copyable();
    const Origin *origin = originOf(node);
    return node.kind == Node::Kind::Object && origin && origin->canBeCopied ? &origin->object : nullptr;
}

/// What a leaf is, when it cannot be written; else nothing.
std::string obstacle(const Node &node)
{
    if (copyableOf(node) || dynamic_cast<const Link *>(node.native.get()))
        return {};
    if (node.kind == Node::Kind::Object && node.children.empty())
        return "an object of type " + printable(node.typeName);
    if (node.tensor && node.tensor->dtype() == DType::Opaque)
        return "an array of type " + printable(node.tensor->storedAs());
    return node.value.isText() && hasNul(node.value.asText()) ? "text with a NUL" : "";
}

class Outliner {
public:
    explicit Outliner(LossList &losses) : m_losses(losses) {}

    void fillGroup(Entry &group, const Node &node, bool isListedLayer)
    {
        const Origin *origin = originOf(node);
        const Listing listing = origin ? origin->listing : isListedLayer ? Listing::Weights : Listing::None;
        std::vector<std::string> listed = listedNames(node, listing);
        if (listing != Listing::None && (!origin || !haveSameNames(listed, origin->listed))) {
            m_losses.changed(group.key + '/',
                             fmt::format("The attribute '{}' is written anew to fit the group, "
                                         "and Keras loads by its order",
                                         listingAttribute(listing)));
            group.listing = listing;
            group.listed = std::move(listed);
        }
        keepAttributes(group, origin);
        for (const Child &child : node.children)
            addChild(group, child, listing == Listing::Layers);
    }

    void addMetadata(Entry &root, const Metadata &metadata)
    {
        std::vector<std::string> taken = root.keptAttributes;
        for (const auto &[name, text] : metadata) {
            // The attributes that a target brings describe the output better than the source's metadata.
            if (std::ranges::find(taken, name) != taken.end() || isPartOf(root.listing, name))
                continue;
            if (name.empty() || name.size() > 60'000 || hasNul(name) || hasNul(text))
                m_losses.leftOut(name, "An HDF5 attribute cannot hold this metadata, so it is left out");
            else
                root.newAttributes.emplace_back(taken.emplace_back(name), text);
        }
    }

private:
    struct Place {
        std::size_t index;
        /// A group that only a slash in a name has made so far.
        bool isImplied;
    };

    static bool haveSameNames(std::vector<std::string> a, std::vector<std::string> b)
    {
        std::ranges::sort(a);
        std::ranges::sort(b);
        return a == b;
    }

    void keepAttributes(Entry &entry, const Origin *origin)
    {
        entry.origin = origin;
        if (!origin)
            return;
        const bool isLabelled = entry.tensor && needsLabel(entry.tensor->dtype());
        for (const Attribute &attribute : origin->attributes) {
            const std::string where = entry.key + '@' + attribute.name;
            if (attribute.holdsReferences)
                m_losses.leftOut(where, "An attribute that refers to other objects is left out");
            else if (isLabelled && attribute.name == dtypeAttribute)
                m_losses.changed(where, "The attribute now names the dataset's dtype");
            else if (!isPartOf(entry.listing, attribute.name))
                entry.keptAttributes.push_back(attribute.name);
        }
    }

    /// Slashes in a name nest. Null when the name cannot be had.
    Entry *place(Entry &group, const std::string &name, bool isGroup)
    {
        std::vector<std::string> parts = splitText(name, '/');
        const std::string wholeKey = group.key + (group.key.empty() ? "" : "/") + name;
        if (std::erase(parts, "") > 0 && !parts.empty())
            m_losses.changed(wholeKey,
                             "A slash at either end of an HDF5 name, or beside another, is dropped");
        if (parts.empty() || hasNul(name) || std::ranges::count(parts, ".") > 0) {
            m_losses.unsupported(wholeKey, "An HDF5 name cannot be empty or a dot, nor hold a NUL");
            return nullptr;
        }
        if (std::cmp_greater(std::ranges::count(wholeKey, '/'), maxTreeDepth - 1)) {
            m_losses.unsupported(wholeKey, fmt::format("Groups cannot nest more than {} deep", maxTreeDepth));
            return nullptr;
        }
        Entry *at = &group;
        for (const std::string &part : parts) {
            const bool isLast = &part == &parts.back();
            const std::string key = at->key + (at->key.empty() ? "" : "/") + part;
            const auto [found, isNew] = m_places.try_emplace(key, Place{at->children.size(), true});
            if (isNew)
                at->children.push_back({.name = part, .key = key, .dataset = key});
            at = &at->children[found->second.index];
            if (at->kind != Entry::Kind::Group ||
                (isLast && !isNew && !(isGroup && found->second.isImplied))) {
                m_losses.unsupported(wholeKey, "Two entries would have the same path in HDF5");
                return nullptr;
            }
            found->second.isImplied = found->second.isImplied && !isLast;
        }
        return at;
    }

    void addChild(Entry &group, const Child &child, bool isListedLayer)
    {
        const Node &node = *child.node;
        if (const std::string what = obstacle(node); !what.empty()) {
            m_losses.leftOut(group.key + (group.key.empty() ? "" : "/") + child.name.text, node,
                             fmt::format("The HDF5 file cannot hold {}, so it is left out", what));
            return;
        }
        Entry *entry = place(group, child.name.text, node.kind == Node::Kind::Map);
        if (!entry)
            return;
        if (dynamic_cast<const Link *>(child.name.native.get()))
            m_losses.changed(entry->key, "A soft link becomes what it leads to");
        entry->link = dynamic_cast<const Link *>(node.native.get());
        if (node.kind == Node::Kind::Tensor || copyableOf(node))
            fillDataset(*entry, node);
        else if (entry->link)
            entry->kind = Entry::Kind::Link;
        else if (node.kind == Node::Kind::Value || node.isSequence())
            fillPlain(*entry, node);
        else
            fillMap(*entry, node, isListedLayer);
    }

    void fillMap(Entry &entry, const Node &node, bool isListedLayer)
    {
        if (node.kind == Node::Kind::Object)
            m_losses.changed(entry.key,
                             fmt::format("An object of type {} becomes a group", printable(node.typeName)));
        else if (std::ranges::any_of(node.children,
                                     [](const Child &c) { return c.name.kind != Name::Kind::Text; }))
            m_losses.changed(entry.key, "HDF5 names are text, so other keys become text");
        fillGroup(entry, node, isListedLayer);
    }

    void fillPlain(Entry &entry, const Node &node)
    {
        const bool isFlat = std::ranges::all_of(
            node.children, [](const Child &child) { return child.node->kind == Node::Kind::Value; });
        const Value value = isFlat ? plainValue(node) : Value::List();
        entry.tensor = tensorOfNumbers(value);
        if (!entry.tensor && (value.isList() || value.isMap())) {
            m_losses.changed(entry.key, "HDF5 has no lists, so they become groups with numbered members");
            fillGroup(entry, node.isSequence() ? node : *treeOf(value), false);
            return;
        }
        m_losses.changed(entry.key, "HDF5 has no plain values, so they become datasets");
        entry.kind = entry.tensor     ? Entry::Kind::Dataset
                     : value.isText() ? Entry::Kind::Text
                                      : Entry::Kind::Nothing;
        entry.text = value.isText() ? value.asText() : "";
    }

    void fillDataset(Entry &entry, const Node &node)
    {
        const Origin *origin = originOf(node);
        entry.copyOf = copyableOf(node);
        entry.kind = entry.copyOf ? Entry::Kind::Copy : Entry::Kind::Dataset;
        if (node.tensor) {
            const auto first = m_written.try_emplace(node.tensor.get(), entry.key, origin).first;
            const auto hasAttributes = [](const Origin *o) { return o && !o->attributes.empty(); };
            const Origin *other = first->second.second;
            if (origin == other || (!hasAttributes(origin) && !hasAttributes(other)))
                entry.dataset = first->second.first;
            else
                m_losses.untied(entry.key, "Tied tensors whose attributes differ each get their own copy");
        }
        if (!entry.copyOf) {
            addIfStripped(m_losses, entry.key, node);
            fillTensor(entry, node.tensor, origin);
        }
        keepAttributes(entry, origin);
    }

    void fillTensor(Entry &entry, const TensorPtr &tensor, const Origin *origin)
    {
        const DType dtype = tensor->dtype();
        entry.tensor = tensor;
        if (!canStore(dtype))
            addUnsupportedDType(m_losses, entry.key, dtype, "HDF5");
        addIfDecoded(m_losses, entry.key, *tensor);
        if (tensor->rank() > H5S_MAX_RANK)
            m_losses.unsupported(entry.key, fmt::format("HDF5 allows at most {} axes", H5S_MAX_RANK));
        if (needsLabel(dtype))
            entry.newAttributes.emplace_back(dtypeAttribute, dtypeName(dtype));
        if (isFloat8(dtype))
            m_losses.changed(entry.key,
                             "HDF5 has no float8, so it is opaque bytes that the attribute 'dtype' names");
        if (origin && origin->hasSpecialLayout)
            m_losses.changed(entry.key, "The values are stored in one piece, uncompressed and little-endian");
    }

    LossList &m_losses;
    std::unordered_map<std::string, Place> m_places;
    /// The first key of each tensor, and whose attributes it has there.
    std::unordered_map<const Tensor *, std::pair<std::string, const Origin *>> m_written;
};

} // namespace

bool canHold(const Node &leaf)
{
    return obstacle(leaf).empty();
}

Outline::Outline(const Checkpoint &output)
{
    Outliner outliner(losses);
    outliner.fillGroup(root, *output.tree(), false);
    outliner.addMetadata(root, output.contents().metadata);
    if (root.origin && root.origin->object.file->bytes()->readText(0, 4) != "\x89HDF")
        losses.leftOut("/", "The user block, such as the header of a MATLAB file, is left out");
}

} // namespace tensorgraft::hdf5
