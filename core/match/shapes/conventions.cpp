#include "core/match/shapes/conventions.h"

#include "core/base/installation.h"
#include "core/base/text.h"
#include "core/io/file.h"
#include "core/recipe/recipe.h"

#include <cctype>

namespace tensorgraft::matching {
namespace {

/// The items of a list that may be left out.
template <typename Read>
auto each(const Value *list, const Read &read)
{
    std::vector<decltype(read(*list))> items;
    for (std::size_t i = 0; list && i < list->asList().size(); ++i)
        items.push_back(read(list->asList()[i]));
    return items;
}

Words textsIn(const Value *list)
{
    return each(list, [](const Value &item) { return item.asText(); });
}

std::string textIn(const Value *text)
{
    return text ? text->asText() : "";
}

Numbers gateOrderFrom(const Value &names, const Conventions::Recurrent &recurrent)
{
    const Conventions::CellKind *kind = recurrent.kindWith(std::ssize(names.asList()));
    if (!kind || !std::ranges::is_permutation(textsIn(&names), kind->gates))
        throw Error(describe(names) + " are not the gates of any kind of cell");
    return each(&names, [&](const Value &name) { return kind->gate(name.asText()); });
}

Conventions::Recurrent recurrentFrom(const Value &entry)
{
    Conventions::Recurrent recurrent{.filler = textsIn(&entry.at("filler")),
                                     .formula = textsIn(&entry.at("formula")),
                                     .backward = textsIn(&entry.at("backward")),
                                     .generic = textsIn(&entry.at("generic"))};
    const Value::List &sides = entry.at("sides").asList();
    if (sides.size() != 2)
        throw Error("a cell has two sides");
    recurrent.sides = {textsIn(&sides.front()), textsIn(&sides.back())};
    for (const Field &field : entry.at("kinds").asMap()) {
        Conventions::CellKind &kind = recurrent.kinds.emplace_back(Conventions::CellKind{field.name});
        for (const Field &gate : field.value.asMap()) {
            kind.gates.push_back(gate.name);
            kind.spellings.push_back(textsIn(&gate.value));
        }
    }
    recurrent.fused = each(&entry.at("fused"), [&](const Value &cell) {
        if (cell.at("kernels").asList().size() != 2 || cell.at("biases").asList().size() > 2)
            throw Error("a cell has two kernels, and up to two biases");
        return Conventions::FusedCell{
            .kernels = textsIn(&cell.at("kernels")),
            .biases = textsIn(&cell.at("biases")),
            .within = textIn(cell.find("within")),
            .layout = cell.at("outputs").asText() == "first" ? Layout::OutputsFirst : Layout::OutputsLast,
            .orders = each(cell.find("orders"),
                           [&](const Value &names) { return gateOrderFrom(names, recurrent); }),
            .resetFirst = textIn(cell.find("reset_first")),
            .hasDirections = cell.find("directions") != nullptr};
    });
    return recurrent;
}

Conventions::Transposed transposedFrom(const Value &entry)
{
    const auto framework = [&](const char *name) {
        return Conventions::Framework{textsIn(&entry.at(name).at("formats")),
                                      textsIn(&entry.at(name).at("keys"))};
    };
    return {framework("keras"), framework("flax"), textsIn(&entry.at("ordinary")),
            textsIn(&entry.at("suspect")), textsIn(&entry.at("usual"))};
}

Conventions::Blocks blocksFrom(const Value &entry)
{
    return {.names = textsIn(&entry.at("names")),
            .parts = textsIn(entry.find("parts")),
            .isGated = entry.find("gated") != nullptr,
            .isInNorm = entry.find("in_norm") != nullptr,
            .doubt = entry.at("doubt").asText(),
            .orders = each(&entry.at("orders"), [](const Value &order) { return order.asIntegers(); })};
}

Conventions readConventions()
{
    const std::string path = resourcePath("match/conventions.yaml");
    const std::string text = readSmallFile(path, std::int64_t{1} << 20);
    try {
        const Value file = parseYamlValue(text);
        return {.recurrent = recurrentFrom(file.at("recurrent")),
                .transposed = transposedFrom(file.at("transposed")),
                .blocks = each(&file.at("blocks"), blocksFrom),
                .byHead = textsIn(&file.at("by_head")),
                .offsetBesideBias = textsIn(&file.at("offset_beside_bias")),
                .distanceTables = textsIn(&file.at("distance_tables")),
                .madeUp = textsIn(&file.at("made_up"))};
    } catch (const Error &error) {
        throw FileError(path, error.what());
    }
}

} // namespace

std::int64_t Conventions::CellKind::gate(std::string_view wanted) const
{
    const auto found = std::ranges::find(gates, wanted);
    return found == gates.end() ? -1 : found - gates.begin();
}

const Conventions::CellKind *Conventions::Recurrent::kindWith(std::int64_t gates) const
{
    const auto found =
        std::ranges::find(kinds, gates, [](const CellKind &kind) { return std::ssize(kind.gates); });
    return found == kinds.end() ? nullptr : &*found;
}

const Conventions &conventions()
{
    static const Conventions loaded = readConventions();
    return loaded;
}

Words piecesOf(std::string_view name)
{
    Words pieces;
    int previous = 0;
    for (const char letter : name) {
        const int c = static_cast<unsigned char>(letter);
        const auto isText = [](int one) { return one >= 0x80 || std::isalnum(one) != 0; };
        if (isText(c) && (!isText(previous) || (std::isupper(c) != 0 && std::islower(previous) != 0)))
            pieces.emplace_back();
        if (isText(c))
            pieces.back() += static_cast<char>(std::tolower(c));
        previous = c;
    }
    return pieces;
}

bool hasAnyOf(std::string_view text, const Words &parts)
{
    return std::ranges::any_of(parts, [&](const std::string &part) { return text.find(part) != text.npos; });
}

} // namespace tensorgraft::matching
