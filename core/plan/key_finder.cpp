#include "core/plan/key_finder.h"

#include "core/base/text.h"

#include <bit>
#include <numeric>
#include <utility>

namespace tensorgraft {
namespace {

/// Building a table costs about as much as this many scans.
constexpr int scansBeforeIndex = 32;

using Words = std::vector<std::string_view>;

/// A word is a run of digits, or of other characters that are no punctuation.
void splitIntoWords(std::string_view text, Words &words)
{
    const auto classOf = [](char c) {
        return isDigit(c) ? 1 : c == '.' || c == '/' || c == '_' || c == '-' ? 0 : 2;
    };
    words.clear();
    for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
        while (end < text.size() && classOf(text[end]) == classOf(text[start]))
            ++end;
        if (classOf(text[start]) != 0)
            words.push_back(text.substr(start, end - start));
    }
}

std::uint32_t hashOfRun(const Words &words, std::size_t first, std::size_t length)
{
    const std::string_view run(words[first].begin(), words[first + length - 1].end());
    return static_cast<std::uint32_t>(std::hash<std::string_view>()(run));
}

} // namespace

const KeyFinder::Table &KeyFinder::tableFor(std::size_t level)
{
    Table &table = m_tables.at(level);
    if (!table.starts.empty())
        return table;
    const std::size_t length = std::size_t{1} << level;
    const std::size_t buckets = std::bit_ceil(4 * m_side.items().size());
    std::vector<std::uint32_t> ends(buckets + 1);
    std::vector<const Item *> latest(buckets);
    std::vector<std::pair<std::size_t, const Item *>> entries;
    Words words;
    for (const Item *item : m_side.items()) {
        m_context.throwIfStopped();
        splitIntoWords(m_side.keyOf(*item), words);
        for (std::size_t first = 0; first + length <= words.size(); ++first) {
            const std::size_t bucket = hashOfRun(words, first, length) & (buckets - 1);
            if (std::exchange(latest[bucket], item) != item) {
                entries.emplace_back(bucket, item);
                ++ends[bucket];
            }
        }
    }
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    table.items.resize(entries.size());
    // Filled from the back, which leaves each bucket's end at its start.
    for (; !entries.empty(); entries.pop_back())
        table.items[--ends[entries.back().first]] = entries.back().second;
    table.starts = std::move(ends);
    return table;
}

KeyFinder::Items KeyFinder::narrowed(const Pattern &pattern)
{
    Items fewest = m_side.items();
    Words words;
    for (auto part = pattern.parts.begin(); part != pattern.parts.end();) {
        const bool startsKey = part == pattern.parts.begin();
        std::string text;
        for (; part != pattern.parts.end() && !part->capture; ++part)
            text += part->text;
        const bool endsKey = part == pattern.parts.end();
        part += endsKey ? 0 : 1;
        splitIntoWords(text, words);
        // A word that touches a capture may go on inside it.
        std::erase_if(words, [&](std::string_view word) {
            return (!startsKey && word.data() == text.data()) ||
                   (!endsKey && word.data() + word.size() == text.data() + text.size());
        });
        if (words.empty())
            continue;
        const std::size_t level = std::min<std::size_t>(std::bit_width(words.size()), m_tables.size()) - 1;
        const std::size_t length = std::size_t{1} << level;
        const Table &table = tableFor(level);
        for (std::size_t first = 0; first + length <= words.size(); ++first) {
            const std::size_t bucket = hashOfRun(words, first, length) & (table.starts.size() - 2);
            const std::size_t count = table.starts[bucket + 1] - table.starts[bucket];
            if (count < fewest.size())
                fewest = Items(table.items).subspan(table.starts[bucket], count);
        }
    }
    return fewest;
}

void KeyFinder::visitCandidates(const Pattern &pattern, const std::function<bool(const Item &)> &visit)
{
    m_context.throwIfStopped();
    if (const std::optional<std::string> key = pattern.asKey()) {
        if (const Item *item = m_side.find(*key))
            visit(*item);
        return;
    }
    const bool scans = m_scans < scansBeforeIndex;
    m_scans += scans ? 1 : 0;
    for (const Item *item : scans ? Items(m_side.items()) : narrowed(pattern)) {
        m_context.throwIfStopped();
        if (!visit(*item))
            return;
    }
}

} // namespace tensorgraft
