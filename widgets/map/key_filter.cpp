#include "widgets/map/key_filter.h"

#include "core/base/text.h"

namespace tensorgraft {
namespace {

class SearchWord {
public:
    explicit SearchWord(std::string word) : m_word(std::move(word)), m_dtype(findDType(m_word))
    {
        std::string sizes = m_word;
        for (const std::string_view sign : {"×", ","}) {
            for (std::size_t at = 0; (at = sizes.find(sign)) != std::string::npos;)
                sizes.replace(at, sign.size(), "x");
        }
        for (const std::string &part : splitText(sizes, 'x'))
            m_sizes.push_back(parseInteger(part).value_or(-1));
        if (std::ranges::count(m_sizes, -1) > 0)
            m_sizes.clear();
    }

    bool matches(const std::string &key, const Tensor *tensor) const
    {
        return key.find(m_word) != std::string::npos ||
               (tensor && ((m_dtype && tensor->dtype() == m_dtype) ||
                           (!m_sizes.empty() && !std::ranges::search(tensor->shape(), m_sizes).empty())));
    }

private:
    std::string m_word;
    std::optional<DType> m_dtype;
    Shape m_sizes;
};

} // namespace

std::vector<bool> KeyFilter::passing(const MappedSide &side) const
{
    const KeyTree &tree = *side.tree;
    std::vector<bool> passes(tree.size(), !narrows());
    passes[0] = true;
    if (!narrows())
        return passes;
    std::vector<SearchWord> words;
    for (const std::string &word : splitText(lowerCase(search), ' ')) {
        if (!word.empty())
            words.emplace_back(word);
    }
    for (int id = tree.size() - 1; id > 0; --id) {
        const KeyNode &node = tree[id];
        if (node.isLeaf()) {
            passes[id] = (statuses.none() || statuses[static_cast<std::size_t>(side.rows[id].status)]) &&
                         std::ranges::all_of(words, [&](const SearchWord &word) {
                             return word.matches(tree.searchKey(id), node.tensor.get());
                         });
        }
        if (passes[id])
            passes[node.parent] = true;
    }
    return passes;
}

} // namespace tensorgraft
