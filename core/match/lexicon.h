#pragma once

#include "core/match/outline.h"

#include <array>

namespace tensorgraft::matching {

enum Side : std::size_t { Source, Target };

/// A name as weighted words, ready to be compared with one of the other model.
struct Wording {
    /// By the word's number.
    std::vector<std::pair<int, double>> weights;
    double total = 0;
    /// For the parts and each exclusive list, a bit for each word that the name takes from it.
    std::vector<unsigned> choices;

    /// Takes in the words of a sibling that it is fused with.
    void merge(const Wording &other);
};

/// The words of two models, each weighted by how much it tells there.
class Lexicon {
public:
    Lexicon(const Outline &source, const Outline &target);

    const Wording &wordingOf(const Module &module, Side side);
    /// From 0 to 1.
    static double similarity(const Wording &a, const Wording &b);
    /// Whether the names say different things, such as `query` and `key`.
    bool contradict(const Wording &a, const Wording &b) const;
    /// Whether each name ends in a word that the other lacks.
    bool differ(const Module &source, const Module &target);
    /// The telling words that both have.
    Words shared(const Wording &a, const Wording &b) const;

private:
    int numberOf(const std::string &word);
    void joinAbbreviations();

    std::unordered_map<std::string, int> m_numbers;
    Words m_words;
    /// In how many different names each word stands, and how many names there are.
    std::array<std::vector<int>, 2> m_uses;
    std::array<int, 2> m_names = {};
    std::array<std::vector<unsigned>, 2> m_choices;
    std::unordered_map<const Meaning *, Wording> m_wordings;
};

} // namespace tensorgraft::matching
