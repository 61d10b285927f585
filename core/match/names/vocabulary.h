#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tensorgraft::matching {

using Words = std::vector<std::string>;

inline bool hasWord(const Words &words, std::string_view word)
{
    return std::ranges::find(words, word) != words.end();
}

enum class Role { Weight, Bias, Mean, Variance, Counter };

/// Where a matrix or a kernel has its output axis.
enum class Layout { Unknown, OutputsFirst, OutputsLast };

/// The contents of resources/match/, which explains each part.
struct Vocabulary {
    template <typename Meaning>
    using Table = std::map<std::string, Meaning, std::less<>>;

    struct Leaf {
        Role role = Role::Weight;
        Layout layout = Layout::Unknown;
        bool plain = false;
        bool affix = false;
    };
    /// A fused tensor that is stored in groups, each of which holds a piece of every part.
    struct Order {
        enum class Groups { Heads, Rows, Shards };

        Words names;
        std::string beside;
        std::string doubt;
        Groups groups = Groups::Heads;
        std::int64_t shards = 0;
        /// The parts in the order in which a group holds them.
        std::vector<std::int64_t> parts;
    };
    struct Crossing {
        std::string doubt;
        /// Other orders of the gates.
        std::vector<std::vector<std::int64_t>> gates;
    };

    Table<Words> phrases;
    Table<std::string> alone;
    Words generic;
    Words parts;
    std::vector<Words> exclusive;
    std::vector<Words> fusions;
    std::vector<Words> gated;
    Words sequence;
    std::vector<std::pair<std::string, int>> normPlaces;
    std::vector<std::pair<std::string, int>> shifts;
    Words eitherDirection;
    Words classesWithHead;
    Words classesWithoutHead;

    Table<Leaf> leaves;
    Words collections;
    Words endings;
    std::string numberedGroup;
    std::vector<Words> numberedMatrix;
    std::vector<Words> numberedVector;

    std::vector<Order> orders;
    Table<Crossing> crossings;
    Table<Words> rotary;

    /// What one segment of a name says, in order, without its numbers.
    Words wordsOfSegment(std::string_view segment) const;
};

/// Read on first use. Throws FileError when the files are missing or damaged.
const Vocabulary &vocabulary();

} // namespace tensorgraft::matching
