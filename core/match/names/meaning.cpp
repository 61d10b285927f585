#include "core/match/names/meaning.h"

#include "core/match/names/numbered_key.h"

namespace tensorgraft::matching {

Meaning meaningOfName(std::string_view name, const std::string &implied)
{
    Meaning meaning;
    for (const std::string_view segment : segmentsOf(name)) {
        meaning.segments.emplace_back(segment);
        meaning.bySegment.push_back(vocabulary().wordsOfSegment(segment));
    }
    if (const auto whole = vocabulary().alone.find(name); whole != vocabulary().alone.end())
        meaning.bySegment = {{whole->second}};
    if (!implied.empty())
        meaning.bySegment.back() = {implied};
    for (const Words &words : meaning.bySegment) {
        Words telling;
        for (const std::string &word : words) {
            if (!hasWord(meaning.words, word))
                meaning.words.push_back(word);
            if (!hasWord(vocabulary().generic, word))
                telling.push_back(word);
        }
        if (!telling.empty())
            meaning.own = telling;
    }
    return meaning;
}

} // namespace tensorgraft::matching
