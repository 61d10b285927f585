#include "core/match/names/vocabulary.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/io/file.h"
#include "core/match/names/numbered_key.h"
#include "core/recipe/recipe.h"

#include <cctype>

namespace tensorgraft::matching {
namespace {

constexpr std::size_t longestPhrase = 5;

Words tokensOf(std::string_view text)
{
    const auto at = [&](std::size_t i) { return i < text.size() ? static_cast<unsigned char>(text[i]) : 0; };
    const auto isText = [](int c) { return c >= 0x80 || std::isalnum(c) != 0; };
    Words tokens;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (!isText(at(i)))
            continue;
        const int previous = i == 0 ? 0 : at(i - 1);
        const bool capital = std::isupper(at(i)) && (std::islower(previous) || std::islower(at(i + 1)));
        if (!isText(previous) || capital || !std::isdigit(previous) != !std::isdigit(at(i)))
            tokens.emplace_back();
        tokens.back() += static_cast<char>(std::tolower(at(i)));
        // The `v` of `v2` is no value projection.
        if (tokens.back() == "v" && (std::isdigit(at(i + 1)) || at(i + 1) == NumberedKey::mark))
            tokens.back() = "version";
    }
    for (std::string &token : tokens) {
        if (token.size() > 3 && token.ends_with('s') && !token.ends_with("ss"))
            token.pop_back();
    }
    return tokens;
}

Words wordsIn(const Value &list)
{
    Words words;
    for (const Value &item : list.asList())
        words.push_back(item.asText());
    return words;
}

std::vector<Words> listsIn(const Value &lists)
{
    std::vector<Words> result;
    for (const Value &list : lists.asList())
        result.push_back(wordsIn(list));
    return result;
}

Vocabulary::Leaf leafFrom(const Value &entry)
{
    const Words roles = {"weight", "bias", "mean", "variance", "counter"};
    const auto role = std::ranges::find(roles, entry.at("role").asText());
    if (role == roles.end())
        throw Error("unknown role " + describe(entry.at("role")));
    Vocabulary::Leaf leaf{.role = static_cast<Role>(role - roles.begin()),
                          .plain = entry.find("plain") != nullptr,
                          .affix = entry.find("affix") != nullptr};
    if (const Value *outputs = entry.find("outputs"))
        leaf.layout = outputs->asText() == "first" ? Layout::OutputsFirst : Layout::OutputsLast;
    return leaf;
}

Vocabulary::Order orderFrom(const Value &entry)
{
    using enum Vocabulary::Order::Groups;
    const Value *beside = entry.find("beside");
    const Value &groups = entry.at("groups");
    return {.names = wordsIn(entry.at("names")),
            .beside = beside ? beside->asText() : "",
            .doubt = entry.at("doubt").asText(),
            .groups = groups == Value("heads")  ? Heads
                      : groups == Value("rows") ? Rows
                                                : Shards,
            .shards = groups.isText() ? 0 : groups.asInteger(),
            .parts = entry.at("parts").asIntegers()};
}

Vocabulary::Crossing crossingFrom(const Value &entry)
{
    Vocabulary::Crossing crossing{entry.at("doubt").asText()};
    if (const Value *gates = entry.find("gates")) {
        for (const Value &order : gates->asList())
            crossing.gates.push_back(order.asIntegers());
    }
    return crossing;
}

void readSynonyms(const Value &file, Vocabulary &into)
{
    for (const Field &meaning : file.at("synonyms").asMap()) {
        for (const std::string &phrase : wordsIn(meaning.value))
            into.phrases[joinText(tokensOf(phrase), " ")] = splitText(meaning.name, ' ');
    }
    for (const Field &name : file.at("alone").asMap())
        into.alone[name.name] = name.value.asText();
    into.generic = wordsIn(file.at("generic"));
    into.parts = wordsIn(file.at("parts"));
    into.exclusive = listsIn(file.at("exclusive"));
    into.fusions = listsIn(file.at("fusions"));
    into.gated = listsIn(file.at("gated"));
    into.sequence = wordsIn(file.at("sequence"));
    for (const Field &place : file.at("norm_places").asMap())
        into.normPlaces.emplace_back(place.name, place.value.asInteger());
    for (const Field &shift : file.at("shifts").asMap())
        into.shifts.emplace_back(shift.name, shift.value.asInteger());
    into.eitherDirection = wordsIn(file.at("either_direction"));
    into.classesWithHead = wordsIn(file.at("classes").at("with_head"));
    into.classesWithoutHead = wordsIn(file.at("classes").at("without_head"));
}

void readConventions(const Value &file, Vocabulary &into)
{
    for (const Field &leaf : file.at("leaves").asMap())
        into.leaves[leaf.name] = leafFrom(leaf.value);
    into.collections = wordsIn(file.at("collections"));
    into.endings = wordsIn(file.at("endings"));
    into.numberedGroup = file.at("numbered").at("group").asText();
    into.numberedMatrix = listsIn(file.at("numbered").at("matrix"));
    into.numberedVector = listsIn(file.at("numbered").at("vector"));
    for (const Value &order : file.at("orders").asList())
        into.orders.push_back(orderFrom(order));
    for (const Field &crossing : file.at("crossings").asMap())
        into.crossings[crossing.name] = crossingFrom(crossing.value);
    for (const Field &family : file.at("rotary").asMap())
        into.rotary[family.name] = wordsIn(family.value);
}

void readResource(std::string_view name, void (*read)(const Value &, Vocabulary &), Vocabulary &into)
{
    const std::string path = resourcePath(name);
    const std::string text = readSmallFile(path, std::int64_t{1} << 20);
    try {
        read(parseYamlValue(text), into);
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace

Words Vocabulary::wordsOfSegment(std::string_view segment) const
{
    const Words tokens = tokensOf(segment);
    Words words;
    for (std::size_t first = 0; first < tokens.size();) {
        const Words *meaning = nullptr;
        std::size_t length = 1;
        std::string phrase;
        for (std::size_t n = 1; n <= longestPhrase && first + n <= tokens.size(); ++n) {
            phrase += (n > 1 ? " " : "") + tokens[first + n - 1];
            if (const auto found = phrases.find(phrase); found != phrases.end()) {
                meaning = &found->second;
                length = n;
            }
        }
        if (meaning)
            words.insert(words.end(), meaning->begin(), meaning->end());
        else if (!std::isdigit(static_cast<unsigned char>(tokens[first].front())))
            words.push_back(tokens[first]);
        first += length;
    }
    return words;
}

const Vocabulary &vocabulary()
{
    static const Vocabulary loaded = [] {
        Vocabulary result;
        readResource("match/synonyms.yaml", readSynonyms, result);
        readResource("match/conventions.yaml", readConventions, result);
        return result;
    }();
    return loaded;
}

} // namespace tensorgraft::matching
