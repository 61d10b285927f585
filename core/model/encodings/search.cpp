#include "core/model/encodings/search.h"

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

bool isNarrow(DType dtype)
{
    return isInteger(dtype) ? bitsOf(dtype) <= 32
                            : dtype != DType::Bool && bitsOf(dtype) <= 8 && bitsOf(dtype) > 0;
}

} // namespace

std::string layerOf(std::string_view key)
{
    return std::string(key.substr(0, key.find_last_of("./") + 1));
}

std::string_view leafOf(std::string_view key)
{
    return key.substr(key.find_last_of("./") + 1);
}

std::string withoutSuffix(std::string_view key, std::string_view suffix)
{
    return std::string(key.substr(0, key.size() - suffix.size()));
}

Search::Search(const Checkpoint &checkpoint, const ModelFolder &folder, const Context &context)
    : m_checkpoint(checkpoint), m_folder(folder), m_context(context), m_isTaken(checkpoint.items().size())
{
    for (const Item &item : checkpoint.items()) {
        if (item.isTensor() && isNarrow(item.tensor()->dtype()))
            m_narrow.push_back(&item);
    }
    for (const auto &[name, text] : checkpoint.contents().metadata)
        m_metadata.emplace(name, &text);
}

void Search::forEachNarrow(const std::function<void(const std::string &, const Tensor &)> &visit)
{
    for (const Item *item : m_narrow) {
        m_context.throwIfStopped();
        if (isFree(*item))
            visit(item->key, *item->tensor());
    }
}

const Composite *Search::freeComposite(const std::string &key) const
{
    const Composite *composite = m_byKey.find(key, m_composites, &Composite::key);
    return composite && !m_takenComposites.contains(key) ? composite : nullptr;
}

TensorPtr Search::tensor(const std::string &key) const
{
    if (const Item *item = m_checkpoint.find(key); item && isFree(*item))
        return item->tensor();
    const Composite *composite = freeComposite(key);
    return composite ? composite->value : nullptr;
}

bool Search::isInUse(const std::string &key) const
{
    return m_checkpoint.find(key) || m_byKey.find(key, m_composites, &Composite::key);
}

std::vector<const Item *> Search::startingWith(std::string_view prefix)
{
    const auto keyOf = [](const Item *item) { return std::string_view(item->key); };
    if (m_sorted.empty()) {
        for (const Item &item : m_checkpoint.items())
            m_sorted.push_back(&item);
        std::ranges::sort(m_sorted, {}, keyOf);
    }
    std::vector<const Item *> found;
    for (auto at = std::ranges::lower_bound(m_sorted, prefix, {}, keyOf);
         at != m_sorted.end() && (*at)->key.starts_with(prefix); ++at) {
        if (isFree(**at))
            found.push_back(*at);
    }
    return found;
}

const std::string *Search::metadata(std::string_view name) const
{
    const auto entry = m_metadata.find(name);
    return entry == m_metadata.end() ? nullptr : entry->second;
}

const Scheme &Search::schemeOf(std::string_view key)
{
    const Component *component = m_folder.componentOf(key);
    const auto [entry, isNew] = m_schemes.try_emplace(component);
    if (isNew && component)
        entry->second = readScheme(*component, m_checkpoint.folder().get());
    return entry->second;
}

std::optional<Composite::Part> Search::take(const std::string &key)
{
    if (const Item *item = m_checkpoint.find(key); item && isFree(*item)) {
        m_isTaken[item - m_checkpoint.items().data()] = true;
        return Composite::Part{key, item->tensor()};
    }
    const Composite *composite = freeComposite(key);
    if (!composite || !composite->value)
        return std::nullopt;
    m_takenComposites.insert(key);
    return Composite::Part{key, composite->value};
}

void Search::add(Composite composite)
{
    // Weights whose parts are tied are tied.
    const auto [entry, isNew] = m_byBulk.try_emplace(composite.parts[0].tensor.get(), m_composites.size());
    if (!isNew && composite.value) {
        const Composite &twin = m_composites[entry->second];
        if (twin.value && twin.encoding == composite.encoding && twin.settings == composite.settings &&
            std::ranges::equal(twin.parts, composite.parts, {}, &Composite::Part::tensor,
                               &Composite::Part::tensor))
            composite.value = twin.value;
    }
    m_byKey.add(composite.key, m_composites.size(), m_composites, &Composite::key);
    m_composites.push_back(std::move(composite));
}

} // namespace tensorgraft::encodings
