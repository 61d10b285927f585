#include "core/model/plain_view.h"

#include "core/model/model.h"
#include "core/model/parts/folded_weight.h"
#include "core/ops/alias.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// Beside its parts, a weight must not look tied to one of them.
TensorPtr standInFor(const PartedWeight &weight)
{
    const Composite &composite = *weight.composite;
    const bool isPart = std::ranges::count(composite.parts, composite.value, &Composite::Part::tensor) > 0;
    if (composite.value && !isPart)
        return composite.value;
    const TensorPtr &like = composite.value ? composite.value : composite.parts[0].tensor;
    return like ? std::make_shared<Alias>(like) : nullptr;
}

} // namespace

PlainView::PlainView(Rooted stored)
    : m_stored(std::move(stored)), m_rooted(m_stored),
      m_index(modelOf(*m_stored.checkpoint()).composites, m_stored)
{
}

void PlainView::fold(const Choice &isWanted, Parts parts)
{
    for (const PartedWeight &weight : weights()) {
        const auto isPlain = [&](const PartedWeight *inner) { return !inner || isFolded(*inner); };
        const bool canBeShown = parts == Parts::Shown ? standInFor(weight) != nullptr : weight.isDecodable;
        if (canBeShown && !weight.stored.empty() && std::ranges::all_of(weight.inner, isPlain) &&
            isWanted(weight))
            m_folded.insert(&weight);
    }
    if (m_folded.empty())
        return;

    const Checkpoint &checkpoint = *m_stored.checkpoint();
    const NativePtr mark = std::make_shared<FoldedWeight>();
    std::vector<Child> children;
    children.reserve(checkpoint.items().size());
    m_shown.reserve(m_folded.size());
    for (const Item &item : checkpoint.items()) {
        const PartedWeight *top = foldedOver(&item);
        for (const PartedWeight *weight = m_index.holderOf(&item); weight && isFolded(*weight);
             weight = weight->outer) {
            if (weight->stored.front() == &item && (weight == top || parts == Parts::Shown) &&
                m_shown.try_emplace(weight->key, weight).second) {
                children.push_back(
                    {{weight->composite->key},
                     tensorNode(parts == Parts::Shown ? standInFor(*weight) : weight->composite->value,
                                weight->storedKeys.size() > 1 ? mark : nullptr)});
            }
        }
        if (!top || (parts == Parts::Shown && m_stored.keyOf(item) != m_index.holderOf(&item)->key))
            children.push_back({{item.key}, item.node});
    }
    Contents contents = checkpoint.contents();
    contents.tree = mapNode(std::move(children), contents.tree->native);
    const auto plain =
        std::make_shared<Checkpoint>(std::move(contents), checkpoint.path(), checkpoint.folder());
    plain->setModel(std::make_shared<Model>(Model{modelOf(checkpoint).folder}));
    m_rooted = Rooted(plain, {m_stored.root()});
}

const PartedWeight *PlainView::foldedOver(const Item *item) const
{
    const PartedWeight *top = nullptr;
    for (const PartedWeight *weight = m_index.holderOf(item); weight && isFolded(*weight);
         weight = weight->outer)
        top = weight;
    return top;
}

const PartedWeight *PlainView::foldedAt(const std::string &key) const
{
    const auto found = m_shown.find(key);
    return found == m_shown.end() ? nullptr : found->second;
}

std::vector<std::string> PlainView::storedKeys(const std::vector<std::string> &keys) const
{
    std::vector<std::string> stored;
    for (const std::string &key : keys) {
        if (const PartedWeight *weight = foldedAt(key))
            stored.insert(stored.end(), weight->storedKeys.begin(), weight->storedKeys.end());
        else
            stored.push_back(key);
    }
    return stored;
}

std::vector<std::string> PlainView::plainKeys(const std::vector<std::string> &keys) const
{
    std::vector<std::string> plain;
    std::unordered_set<const PartedWeight *> seen;
    for (const std::string &key : keys) {
        const PartedWeight *weight = foldedOver(m_stored.find(key));
        if (!weight || seen.insert(weight).second)
            plain.push_back(weight ? weight->key : key);
    }
    return plain;
}

} // namespace tensorgraft
