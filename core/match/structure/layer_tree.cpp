#include "core/match/structure/layer_tree.h"

#include "core/base/text.h"

#include <set>

namespace tensorgraft::matching {
namespace {

std::string_view withoutWrapping(std::string_view name)
{
    for (const std::string &collection : vocabulary().collections) {
        if (name.starts_with(collection) && name.size() > collection.size() && name[collection.size()] == '/')
            name.remove_prefix(collection.size() + 1);
    }
    for (const std::string &ending : vocabulary().endings) {
        const std::string_view rest = name.substr(0, name.size() - std::min(name.size(), ending.size()));
        if (name.ends_with(ending) &&
            (!isSeparator(ending.front()) || vocabulary().leaves.contains(lastSegment(rest))))
            name = rest;
    }
    return name;
}

/// Gives `vars/0` and `vars/1` the names that they stand for.
void nameNumberedVariables(Words &names, const std::vector<Entry> &entries)
{
    std::map<std::string, std::map<std::int64_t, std::size_t>> groups;
    for (std::size_t i = 0; i < names.size(); ++i) {
        const std::string_view parent = parentOf(names[i]);
        if (lastSegment(parent) != vocabulary().numberedGroup)
            continue;
        if (const auto number = parseInteger(lastSegment(names[i])))
            groups[std::string(parentOf(parent))][*number] = i;
    }
    for (const auto &[layer, variables] : groups) {
        const auto isMatrix = [&](const auto &variable) {
            return entries[variable.second].tensor->rank() >= 2;
        };
        const auto &lists =
            isMatrix(*variables.begin()) ? vocabulary().numberedMatrix : vocabulary().numberedVector;
        const auto leaves = std::ranges::find(lists, variables.size(), &Words::size);
        if (leaves == lists.end())
            continue;
        auto leaf = leaves->begin();
        for (const auto &[number, index] : variables)
            names[index] = layer + "/" + *leaf++;
    }
}

/// Keras counts `dense`, `dense_1`, `dense_2`: spells out the first one's zero.
void numberFirstSiblings(Words &names)
{
    std::set<std::string, std::less<>> stems;
    for (const std::string &name : names) {
        for (std::size_t at = name.find("_1/"); at != name.npos; at = name.find("_1/", at + 1))
            stems.insert(name.substr(0, at));
    }
    if (stems.empty())
        return;
    for (std::string &name : names) {
        for (std::size_t at = name.rfind('/'); at != name.npos && at > 0; at = name.rfind('/', at - 1)) {
            if (stems.contains(std::string_view(name).substr(0, at)))
                name.insert(at, "_0");
        }
    }
}

/// The name of the layer that holds a tensor; sets the member's role and leaf.
std::string layerName(std::string_view name, Member &member)
{
    const auto &leaves = vocabulary().leaves;
    const std::string_view last = lastSegment(name);
    const auto take = [&](std::string_view word, bool whole) {
        const auto found = leaves.find(word);
        if (found == leaves.end() || (!whole && !found->second.affix))
            return false;
        member.role = found->second.role;
        member.leaf = found->first;
        return true;
    };
    if (take(last, true))
        return std::string(parentOf(name));
    const std::size_t start = name.size() - last.size();
    if (const std::size_t cut = last.rfind('_'); cut != last.npos) {
        if (take(last.substr(cut + 1), false))
            return std::string(name.substr(0, start + cut));
        if (const std::size_t first = last.find('_'); take(last.substr(0, first), false))
            return std::string(name.substr(0, start)).append(last.substr(first + 1));
    }
    return std::string(name);
}

const Vocabulary::Leaf *leafOf(const Member &member)
{
    return member.leaf.empty() ? nullptr : &vocabulary().leaves.find(member.leaf)->second;
}

std::string withLeaf(const std::string &name, const Member &member)
{
    return name + (name.empty() ? "" : ".") + std::string(member.leaf);
}

Layout layoutShownByBias(const Layer &layer)
{
    const Member *bias = layer.member(Role::Bias);
    const Shape &shape = layer.shape();
    if (!bias || shape.size() != 2 || shape[0] == shape[1])
        return Layout::Unknown;
    if (bias->tensor->count() == shape[0])
        return Layout::OutputsFirst;
    return bias->tensor->count() == shape[1] ? Layout::OutputsLast : Layout::Unknown;
}

} // namespace

Shape squeezed(const Shape &shape)
{
    Shape result = shape;
    std::erase(result, 1);
    return result;
}

std::vector<Entry> entriesOf(const Rooted &rooted)
{
    std::vector<Entry> entries;
    for (const Item *item : rooted.items()) {
        if (item->isTensor())
            entries.push_back({rooted.keyOf(*item), item->tensor()});
    }
    return entries;
}

const Member *Layer::member(Role role) const
{
    const auto found = std::ranges::find(members, role, &Member::role);
    return found == members.end() ? nullptr : &*found;
}

std::size_t Layer::blanksAt(std::size_t depth) const
{
    std::size_t blanks = 0;
    for (std::size_t levels = 0; depth > 0 && blanks < repeats; ++blanks) {
        if ((blanks >= 64 || (redundant >> blanks & 1U) == 0) && levels++ == depth)
            break;
    }
    return blanks;
}

std::int64_t Layer::outputs() const
{
    if (shape().empty())
        return 1;
    return layout == Layout::OutputsLast ? shape().back() : shape().front();
}

Layout Layer::usualLayout() const
{
    const Vocabulary::Leaf *leaf = leafOf(main());
    return leaf ? leaf->layout : Layout::Unknown;
}

LayerTree::LayerTree(const std::vector<Entry> &entries, bool orderHasMeaning, const Context &context)
    : m_orderHasMeaning(orderHasMeaning), m_context{.stop = context.stop}
{
    // Whatever the format, keys that are in sorted order may have been sorted.
    if (entries.size() > 2 && std::ranges::is_sorted(entries, {}, &Entry::key))
        m_orderHasMeaning = false;
    gather(entries);
    countBlocks();
    findGates();
    context.throwIfStopped();
    findLayouts();
    findFeeders();
}

void LayerTree::gather(const std::vector<Entry> &entries)
{
    Words names;
    for (const Entry &entry : entries)
        names.emplace_back(withoutWrapping(entry.alias.empty() ? entry.key : entry.alias));
    nameNumberedVariables(names, entries);
    numberFirstSiblings(names);
    m_context.throwIfStopped();

    std::unordered_map<std::string, Layer *> byName(entries.size());
    m_byKey.reserve(entries.size());
    for (std::size_t i = 0; i < entries.size(); ++i) {
        m_context.throwIfStopped();
        Member member{.key = entries[i].key, .tensor = entries[i].tensor};
        std::string name = layerName(names[i], member);
        Layer *&known = byName[name];
        Layer *layer = known;
        if (layer && layer->member(member.role)) {
            layer = nullptr;
            name = names[i];
            member = {.key = member.key, .tensor = member.tensor};
        }
        if (!layer)
            layer = &m_storage.emplace_back(Layer{.name = std::move(name), .position = i});
        if (!known)
            known = layer;
        layer->members.push_back(member);
        m_byKey[member.key] = layer;
    }
    for (Layer &layer : m_storage) {
        m_context.throwIfStopped();
        std::ranges::sort(layer.members, {}, &Member::role);
        const Vocabulary::Leaf *leaf = leafOf(layer.main());
        if (leaf && !leaf->plain && layer.members.size() == 1)
            layer.name = withLeaf(layer.name, layer.main());
        layer.numbered = NumberedKey(layer.name);
        layer.meaning = meaningOf(layer);
        m_layers.push_back(&layer);
    }
}

const Meaning *LayerTree::meaningOf(const Layer &layer, const std::string &implied)
{
    // The last segment keeps its digits, which may be part of a phrase.
    const std::string_view last = lastSegment(layer.name);
    const bool isIndex = !layer.numbered.numbers.empty() && layer.numbered.numbers.back() > 99;
    std::string text = layer.numbered.skeleton;
    if (!isIndex)
        text.replace(text.size() - lastSegment(text).size(), text.npos, last);
    const auto [at, isNew] = m_meanings.try_emplace(text + '\n' + implied);
    if (isNew)
        at->second = meaningOfName(text, implied);
    return &at->second;
}

void LayerTree::findGates()
{
    for (const Words &pair : vocabulary().gated) {
        std::unordered_map<std::string_view, Layer *> gates;
        for (Layer &layer : m_storage) {
            if (lastSegment(layer.name) == pair.front())
                gates[parentOf(layer.name)] = &layer;
        }
        for (Layer &up : m_storage) {
            const auto gate =
                lastSegment(up.name) == pair.back() ? gates.find(parentOf(up.name)) : gates.end();
            if (gate != gates.end() && gate->second->shape() == up.shape()) {
                gate->second->meaning = meaningOf(*gate->second, "gate");
                up.meaning = meaningOf(up, "up");
            }
        }
    }
}

/// By the leaf's convention, unless the biases in the same block show otherwise.
void LayerTree::findLayouts()
{
    std::map<std::pair<std::string_view, std::string_view>, std::set<Layout>> shown;
    for (Layer &layer : m_storage) {
        m_context.throwIfStopped();
        const Vocabulary::Leaf *leaf = leafOf(layer.main());
        const Words &last = layer.meaning->bySegment.back();
        layer.isTable =
            squeezed(layer.shape()).size() == 2 && layer.shape().size() <= 3 && layer.members.size() == 1 &&
            (hasWord(last, "embedding") || hasWord(last, "position") || hasWord(last, "relative"));
        layer.layout = leaf && !layer.isTable ? leaf->layout : Layout::Unknown;
        if (const Layout layout = layoutShownByBias(layer); layout != Layout::Unknown) {
            layer.layout = layout;
            layer.layoutShown = true;
            shown[{layer.block(), layer.main().leaf}].insert(layout);
        }
    }
    for (Layer &layer : m_storage) {
        if (layer.layoutShown || layer.isTable || layer.shape().size() != 2 || layer.main().leaf.empty())
            continue;
        if (const auto found = shown.find({layer.block(), layer.main().leaf}); found != shown.end()) {
            layer.layoutShown = found->second.size() == 1;
            layer.layout = layer.layoutShown ? *found->second.begin() : Layout::Unknown;
        }
    }
}

void LayerTree::findFeeders()
{
    std::unordered_map<std::string_view, Layers> children;
    if (std::ranges::any_of(m_storage, [](const Layer &layer) { return layer.member(Role::Mean); })) {
        for (const Layer &layer : m_storage)
            children[parentOf(layer.name)].push_back(&layer);
    }
    const Layer *previous = nullptr;
    std::size_t next = 0;
    for (Layer &layer : m_storage) {
        ++next;
        // Norms that are declared together say nothing by their place.
        const bool inRow = next < m_storage.size() && m_storage[next].member(Role::Mean);
        const Layer *feeder = m_orderHasMeaning && !inRow ? previous : nullptr;
        previous = &layer;
        if (!layer.member(Role::Mean))
            continue;
        const Layers &siblings = children[parentOf(layer.name)];
        layer.feederIsGuessed = siblings.size() != 2;
        if (siblings.size() == 2)
            feeder = siblings[siblings.front() == &layer ? 1 : 0];
        if (feeder && feeder->shape().size() >= 2 &&
            std::ranges::count(feeder->shape(), layer.main().tensor->count()) > 0)
            layer.feeder = feeder;
    }
}

const Layer *LayerTree::layerOf(std::string_view key) const
{
    const auto found = m_byKey.find(key);
    return found == m_byKey.end() ? nullptr : found->second;
}

bool LayerTree::says(std::string_view word) const
{
    return std::ranges::any_of(m_meanings,
                               [&](const auto &entry) { return hasWord(entry.second.words, word); });
}

bool LayerTree::hasKeyWith(std::string_view text) const
{
    return std::ranges::any_of(
        m_layers, [&](const Layer *layer) { return layer->members.back().key.find(text) != text.npos; });
}

const Layer *LayerTree::alone(const Layer &layer, const Member &member)
{
    Layer &single = m_storage.emplace_back(layer);
    single.members = {member};
    if (member.key != layer.main().key) {
        single.name = withLeaf(layer.name, member);
        single.numbered = NumberedKey(single.name);
        single.meaning = meaningOf(single);
    }
    return &single;
}

Layers LayerTree::remainder(const std::function<bool(std::string_view)> &isTaken)
{
    Layers left;
    for (const Layer *layer : m_layers) {
        m_context.throwIfStopped();
        const auto taken = [&](const Member &member) { return isTaken(member.key); };
        if (std::ranges::none_of(layer->members, taken)) {
            left.push_back(layer);
        } else if (!taken(layer->main())) {
            Layer &rest = m_storage.emplace_back(*layer);
            std::erase_if(rest.members, taken);
            left.push_back(&rest);
        } else {
            for (const Member &member : layer->members) {
                if (!taken(member))
                    left.push_back(alone(*layer, member));
            }
        }
    }
    return left;
}

} // namespace tensorgraft::matching
