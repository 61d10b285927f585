#include "core/match/names/lexicon.h"

#include <cmath>
#include <unordered_set>

namespace tensorgraft::matching {
namespace {

/// Goes before a segment as it is written, which counts as a word of its own.
constexpr char verbatim = '=';

bool isGeneric(const std::string &word)
{
    return hasWord(vocabulary().generic, word);
}

unsigned bitsOf(const Words &list, const Words &words)
{
    unsigned bits = 0;
    for (std::size_t i = 0; i < list.size(); ++i)
        bits |= hasWord(words, list[i]) ? 1U << i : 0;
    return bits;
}

std::vector<unsigned> choicesOf(const Meaning &meaning)
{
    std::vector<unsigned> choices = {bitsOf(vocabulary().parts, meaning.own)};
    for (const Words &list : vocabulary().exclusive) {
        unsigned &last = choices.emplace_back();
        for (const Words &words : meaning.bySegment) {
            if (const unsigned bits = bitsOf(list, words))
                last = bits;
        }
    }
    return choices;
}

/// Each word of a name, with its weight before its rarity is counted.
std::map<std::string, double> termsOf(const Meaning &meaning)
{
    std::map<std::string, double> terms;
    for (const std::string &word : meaning.words)
        terms[word] = isGeneric(word) ? 0.25 : hasWord(meaning.own, word) ? 1.5 : 1;
    for (std::size_t i = 0; i < meaning.segments.size(); ++i) {
        const Words &words = meaning.bySegment[i];
        if (!words.empty())
            terms[verbatim + meaning.segments[i]] = std::ranges::all_of(words, isGeneric) ? 0.15 : 0.5;
    }
    return terms;
}

} // namespace

void WeightedWords::merge(const WeightedWords &other)
{
    for (const auto &word : other.weights) {
        if (std::ranges::find(weights, word.first, &std::pair<int, double>::first) == weights.end()) {
            weights.push_back(word);
            total += word.second;
        }
    }
    std::ranges::sort(weights);
    for (std::size_t i = 0; i < choices.size(); ++i)
        choices[i] |= other.choices[i];
}

Lexicon::Lexicon(const std::array<std::vector<const Meaning *>, 2> &names, const Context &context)
{
    for (const Side side : {Source, Target}) {
        std::unordered_set<const Meaning *> seen;
        m_choices[side].resize(vocabulary().exclusive.size() + 1);
        for (const Meaning *name : names[side]) {
            context.throwIfStopped();
            if (!seen.insert(name).second)
                continue;
            ++m_names[side];
            for (const auto &term : termsOf(*name)) {
                const int number = numberOf(term.first);
                ++m_uses[side][number];
            }
            const std::vector<unsigned> choices = choicesOf(*name);
            for (std::size_t i = 0; i < choices.size(); ++i)
                m_choices[side][i] |= choices[i];
        }
    }
    joinAbbreviations(context);
}

int Lexicon::numberOf(const std::string &word)
{
    const auto [at, isNew] = m_numbers.try_emplace(word, static_cast<int>(m_words.size()));
    if (isNew) {
        m_words.push_back(word);
        m_uses[Source].push_back(0);
        m_uses[Target].push_back(0);
    }
    return at->second;
}

/// A word that only one model has is taken for the one word of the other that starts with it.
void Lexicon::joinAbbreviations(const Context &context)
{
    std::array<std::map<std::string_view, int>, 2> lonely;
    for (int number = 0; number < std::ssize(m_words); ++number) {
        context.throwIfStopped();
        const std::string &word = m_words[number];
        const bool isShared = m_uses[Source][number] > 0 && m_uses[Target][number] > 0;
        if (!isShared && word.size() >= 3 && word.front() != verbatim)
            lonely[m_uses[Source][number] > 0 ? Source : Target][word] = number;
    }
    for (const Side side : {Source, Target}) {
        const auto &others = lonely[1 - side];
        for (const auto &[word, number] : lonely[side]) {
            context.throwIfStopped();
            const auto longer = others.lower_bound(word);
            if (longer == others.end() || !longer->first.starts_with(word))
                continue;
            if (const auto next = std::next(longer); next != others.end() && next->first.starts_with(word))
                continue;
            m_numbers[std::string(word)] = longer->second;
            m_uses[side][longer->second] += m_uses[side][number];
        }
    }
}

const WeightedWords &Lexicon::weightedWordsOf(const Meaning &name, Side side)
{
    const auto [at, isNew] = m_weighted.try_emplace(&name);
    WeightedWords &weighted = at->second;
    if (!isNew)
        return weighted;
    for (const auto &[word, worth] : termsOf(name)) {
        const int number = numberOf(word);
        const double names = m_names[side] + 1;
        const double rarity = std::log(names / std::max(m_uses[side][number], 1)) / std::log(names);
        const double unanswered = word.front() == verbatim ? 0 : 0.5;
        const double weight = worth * rarity * (m_uses[1 - side][number] > 0 ? 1 : unanswered);
        weighted.weights.emplace_back(number, weight);
        weighted.total += weight;
    }
    std::ranges::sort(weighted.weights);
    weighted.choices = choicesOf(name);
    return weighted;
}

double Lexicon::similarity(const WeightedWords &a, const WeightedWords &b)
{
    // Keeps names of nothing but generic words from agreeing fully.
    constexpr double damping = 0.4;
    double common = 0;
    auto y = b.weights.begin();
    for (const auto &[word, weight] : a.weights) {
        while (y != b.weights.end() && y->first < word)
            ++y;
        if (y != b.weights.end() && y->first == word)
            common += weight + y++->second;
    }
    return common / (a.total + b.total + damping);
}

bool Lexicon::contradict(const WeightedWords &a, const WeightedWords &b) const
{
    for (std::size_t i = 0; i < a.choices.size(); ++i) {
        if ((a.choices[i] & b.choices[i]) != 0)
            continue;
        // A model that never uses both words may just be calling the same thing by another.
        for (const std::vector<unsigned> &used : m_choices) {
            if ((used[i] & a.choices[i]) != 0 && (used[i] & b.choices[i]) != 0)
                return true;
        }
    }
    return false;
}

Words Lexicon::lacking(const Meaning &one, const Meaning &other)
{
    Words words = one.own;
    std::erase_if(words, [&](const std::string &word) {
        return std::ranges::any_of(other.words,
                                   [&](const std::string &its) { return numberOf(its) == numberOf(word); });
    });
    return words;
}

Words Lexicon::shared(const WeightedWords &a, const WeightedWords &b) const
{
    Words words;
    for (const auto &[number, weight] : a.weights) {
        const std::string &word = m_words[number];
        if (word.front() != verbatim && !isGeneric(word) &&
            std::ranges::find(b.weights, number, &std::pair<int, double>::first) != b.weights.end())
            words.push_back(word);
    }
    return words;
}

} // namespace tensorgraft::matching
