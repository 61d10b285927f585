#include "core/plan/file_facts.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/recipe/budget.h"
#include "core/recipe/lookups.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace tensorgraft {
namespace {

void listContainers(const Node &container, const std::string &prefix,
                    std::unordered_map<std::string, const Node *> &containers)
{
    for (const Child &child : container.children) {
        if (!child.node->children.empty()) {
            containers.try_emplace(prefix + child.name.text, child.node.get());
            listContainers(*child.node, prefix + child.name.text + '/', containers);
        }
    }
}

/// The containers that the slashes in these items' keys stand for, from `offset` on.
NodePtr nested(const std::vector<const Item *> &items, std::size_t offset, std::size_t depth)
{
    std::vector<Child> children;
    std::unordered_map<std::string, std::vector<const Item *>> groups;
    for (const Item *item : items) {
        const std::size_t slash = depth < maxTreeDepth ? item->key.find('/', offset) : std::string::npos;
        const std::string name = item->key.substr(offset, slash - offset);
        if (slash == std::string::npos)
            children.push_back({{name}, item->node});
        else if (groups[name].push_back(item); groups[name].size() == 1)
            children.push_back({{name}});
    }
    for (Child &child : children) {
        if (!child.node)
            child.node = nested(groups[child.name.text], offset + child.name.text.size() + 1, depth + 1);
    }
    return mapNode(std::move(children));
}

/// Unlike plainValue(), it sees an object such as a Namespace as the dict of its attributes.
Value contentOf(const Node &node)
{
    Budget::spend(1);
    if (node.children.empty()) {
        Value leaf = plainValue(node);
        Budget::spend(weightOf(leaf));
        return leaf;
    }
    Value::List items;
    Value::Map fields;
    for (const Child &child : node.children) {
        if (node.isSequence())
            items.push_back(contentOf(*child.node));
        else
            fields.push_back({child.name.text, contentOf(*child.node)});
    }
    return node.isSequence() ? Value(std::move(items)) : Value(std::move(fields));
}

/// Metadata is kept as text, with GGUF's other types written as JSON.
Value typed(const std::string &name, const std::string &text)
{
    constexpr std::string_view counter = " items>";
    if (text.starts_with('<') && text.ends_with(counter) &&
        parseInteger(std::string_view(text).substr(1, text.size() - counter.size() - 1)))
        throw Error(fmt::format("the metadata '{}' is a list that is too long to be read: {}", name, text));
    try {
        const Value parsed = parseJson(text);
        // A version such as 1.10 is not the number 1.1.
        return parsed.isList() || parsed.isMap() || (!parsed.isText() && toJson(parsed) == text) ? parsed
                                                                                                 : text;
    } catch (const Error &) {
        return text;
    }
}

} // namespace

FileFacts::FileFacts(const Rooted &side, std::vector<File> files, std::string_view whose)
    : m_side(side), m_files(std::move(files)), m_whose(whose)
{
    if (m_files.empty())
        m_files.push_back({"", side.checkpoint().get()});
}

const Node *FileFacts::findNode(const Checkpoint &checkpoint, const std::string &key)
{
    if (const Item *item = checkpoint.find(key))
        return item->node.get();
    const auto [containers, isNew] = m_containers.try_emplace(&checkpoint);
    if (isNew) {
        listContainers(*checkpoint.tree(), {}, containers->second);
        // Joined sources, and one whose weights in parts are seen whole, are a single map of whole keys.
        std::vector<const Item *> flat;
        for (const Item &item : checkpoint.items()) {
            if (!item.isTensor() && item.path.size() == 1)
                flat.push_back(&item);
        }
        listContainers(*m_nestedValues.emplace_back(nested(flat, 0, 0)), {}, containers->second);
    }
    const auto found = containers->second.find(key);
    return found == containers->second.end() ? nullptr : found->second;
}

const Node *FileFacts::findNode(const std::string &key)
{
    const bool fromTop = key.starts_with('/');
    const Node *node = fromTop ? nullptr : findNode(*m_side.checkpoint(), m_side.wholeKey(key));
    const std::string whole = key.substr(fromTop ? 1 : 0);
    for (const File &file : m_files) {
        if (!node && whole.starts_with(file.prefix))
            node = findNode(*file.checkpoint, whole.substr(file.prefix.size()));
    }
    return node;
}

SharedValue FileFacts::value(const std::string &key, const Value *fallback)
{
    const Node *node = findNode(key);
    if (!node && fallback)
        return std::make_shared<Value>(*fallback);
    if (!node) {
        std::vector<std::string> keys;
        for (const File &file : m_files) {
            for (const Item &item : file.checkpoint->items()) {
                if (file.checkpoint->items().size() > 10 * maxNamesForHint)
                    break;
                if (!item.isTensor())
                    keys.push_back(file.prefix + item.key);
            }
        }
        throw Error(fmt::format("the {} has no plain value '{}'{}", m_whose, key, nearestHint(key, keys)));
    }
    if (node->kind == Node::Kind::Tensor)
        throw Error(fmt::format(
            "the {}'s '{}' is a tensor, of which an expression sees only the shape and dtype", m_whose, key));
    if (node->kind == Node::Kind::Object && node->children.empty())
        throw Error(
            fmt::format("the {}'s '{}' is a {}, which is no plain value", m_whose, key, node->typeName));
    SharedValue &known = m_values[node];
    if (!known)
        known = std::make_shared<Value>(contentOf(*node));
    return known;
}

SharedValue FileFacts::metadata(const std::string &name, const Value *fallback)
{
    if (m_metadata.empty()) {
        for (const File &file : m_files) {
            for (const auto &[entry, text] : file.checkpoint->contents().metadata)
                m_metadata.try_emplace(file.prefix + entry, &text, nullptr);
        }
    }
    if (const auto found = m_metadata.find(name); found != m_metadata.end()) {
        auto &[text, known] = found->second;
        if (!known)
            known = std::make_shared<Value>(typed(name, *text));
        return known;
    }
    if (fallback)
        return std::make_shared<Value>(*fallback);
    std::vector<std::string> names;
    for (auto entry = m_metadata.begin(); entry != m_metadata.end() && names.size() <= maxNamesForHint;
         ++entry)
        names.push_back(entry->first);
    throw Error(fmt::format("the {} has no metadata '{}'{}", m_whose, name, nearestHint(name, names)));
}

std::string_view FileFacts::prefixOf(std::string_view key) const
{
    const auto file = std::ranges::find_if(
        m_files, [&](const File &one) { return !one.prefix.empty() && key.starts_with(one.prefix); });
    return file == m_files.end() ? std::string_view() : file->prefix;
}

bool FileFacts::isSorted(std::string_view prefix) const
{
    if (std::ranges::any_of(m_files, [&](const File &file) {
            return file.prefix == prefix && !file.checkpoint->contents().orderHasMeaning;
        }))
        return true;
    // A file of any format may have been made from one that sorts, as safetensors does within each dtype.
    std::map<DType, std::string_view> latest;
    std::size_t count = 0;
    for (const Item *item : m_side.items()) {
        const std::string_view key = m_side.keyOf(*item);
        if (!item->isTensor() || prefixOf(key) != prefix)
            continue;
        if (std::exchange(latest[item->tensor()->dtype()], key) > key)
            return false;
        ++count;
    }
    return count > latest.size() + 1;
}

void FileFacts::requireOrder(const std::vector<std::string_view> &keys)
{
    for (const std::string_view key : keys) {
        const auto [known, isNew] = m_isSorted.try_emplace(prefixOf(key));
        if (isNew)
            known->second = isSorted(known->first);
        if (known->second) {
            throw Error(fmt::format("the {0}'s keys are sorted or come in no fixed order, so their order "
                                    "says nothing about the model; "
                                    "give the {0} as torch.save writes it from the model, or if the order of "
                                    "the names is right, use {1}()",
                                    m_whose, m_whose == "target" ? "target_keys" : "keys"));
        }
    }
}

} // namespace tensorgraft
