#pragma once

#include "core/base/context.h"
#include "core/match/names/meaning.h"

#include <array>
#include <unordered_map>

namespace tensorgraft::matching {

enum Side : std::size_t { Source, Target };

/// A name as weighted words, ready to be compared with one of the other model.
struct WeightedWords {
    /// By the word's number.
    std::vector<std::pair<int, double>> weights;
    double total = 0;
    /// For the parts and each exclusive list, a bit for each word that the name takes from it.
    std::vector<unsigned> choices;

    /// Takes in the words of a sibling that it is fused with.
    void merge(const WeightedWords &other);
};

/// The words of two models, each weighted by how much it tells there.
class Lexicon {
public:
    /// Takes the name of every layer, by side.
    Lexicon(const std::array<std::vector<const Meaning *>, 2> &names, const Context &context);

    const WeightedWords &weightedWordsOf(const Meaning &name, Side side);
    /// From 0 to 1.
    static double similarity(const WeightedWords &a, const WeightedWords &b);
    /// Whether the names say different things, such as `query` and `key`.
    bool contradict(const WeightedWords &a, const WeightedWords &b) const;
    /// The words that `one` ends in and `other` lacks.
    Words lacking(const Meaning &one, const Meaning &other);
    /// The telling words that both have.
    Words shared(const WeightedWords &a, const WeightedWords &b) const;

private:
    int numberOf(const std::string &word);
    void joinAbbreviations(const Context &context);

    std::unordered_map<std::string, int> m_numbers;
    Words m_words;
    /// In how many different names each word stands, and how many names there are.
    std::array<std::vector<int>, 2> m_uses;
    std::array<int, 2> m_names = {};
    std::array<std::vector<unsigned>, 2> m_choices;
    std::unordered_map<const Meaning *, WeightedWords> m_weighted;
};

} // namespace tensorgraft::matching
