#include "core/model/config/layer_tree.h"

#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/module_names.h"

#include <set>

namespace tensorgraft::config {
namespace {

struct Numbered {
    std::string_view start;
    std::int64_t number = 0;
    std::string_view rest;
};

/// At its first number that has more after it.
std::optional<Numbered> cutAtNumber(std::string_view name)
{
    for (std::size_t start = 0, end = 0; (end = name.find_first_of("./", start)) != std::string_view::npos;
         start = end + 1) {
        const std::string_view segment = name.substr(start, end - start);
        if (!segment.empty() && segment.size() < 10 && std::ranges::all_of(segment, isDigit) &&
            (segment[0] != '0' || segment.size() == 1))
            return Numbered{name.substr(0, start), *parseInteger(segment), name.substr(end)};
    }
    return std::nullopt;
}

std::vector<std::string> onlyInFirst(const LayerTree::List &list, std::size_t startLength)
{
    std::vector<std::set<std::string>> ends;
    for (const auto &[number, layer] : list) {
        std::vector<const Weight *> all;
        layer.collect(all);
        std::set<std::string> &own = ends.emplace_back();
        for (const Weight *weight : all)
            own.insert(weight->name.substr(startLength + std::to_string(number).size()));
        if (!std::ranges::includes(ends.front(), own) || (number > 1 && own != ends[1]))
            return {};
    }
    std::vector<std::string> extra;
    if (ends.size() > 1)
        std::ranges::set_difference(ends[0], ends[1], std::back_inserter(extra));
    return extra;
}

void collectLists(const LayerTree &tree, const std::string &start, const Value &config,
                  std::vector<LayerList> &found)
{
    for (const auto &[name, list] : tree.lists) {
        const std::string whole = start + std::string(name);
        if (holdsStages(whole, list)) {
            for (const auto &[number, stage] : list)
                collectLists(stage, whole + std::to_string(number), config, found);
        } else {
            const bool isUsual = std::ranges::any_of(known("lists").asList(), [&](const Value &entry) {
                return entry.at("role") != Value("experts") && isListOf(entry, whole);
            });
            const std::int64_t count = list.rbegin()->first + 1;
            if (isUsual && config.find("peft_type") && count <= maxAdaptedLayers &&
                (!isContiguous(list) || isPartialAdapter(config)))
                found.push_back({whole, count, {}, true, true});
            else if (isContiguous(list))
                found.push_back({whole, count, onlyInFirst(list, whole.size()), isUsual});
        }
    }
}

} // namespace

LayerTree::LayerTree(const Weights &all)
{
    constexpr int deepest = 8;
    for (const Weight &weight : all) {
        LayerTree *tree = this;
        std::string_view rest = weight.name;
        for (int depth = 0; depth < deepest; ++depth) {
            const std::optional<Numbered> cut = cutAtNumber(rest);
            if (!cut)
                break;
            tree = &tree->lists[cut->start][cut->number];
            rest = cut->rest;
        }
        tree->weights.emplace(rest, &weight);
    }
}

void LayerTree::collect(std::vector<const Weight *> &all) const
{
    for (const auto &entry : weights)
        all.push_back(entry.second);
    for (const auto &entry : lists) {
        for (const auto &member : entry.second)
            member.second.collect(all);
    }
}

const Weight &LayerTree::first() const
{
    return weights.empty() ? lists.begin()->second.begin()->second.first() : *weights.begin()->second;
}

bool isContiguous(const LayerTree::List &list)
{
    return list.rbegin()->first == std::ssize(list) - 1;
}

std::optional<std::int64_t> numberIn(std::string_view list, std::string_view name)
{
    while (const std::optional<Numbered> cut = cutAtNumber(name)) {
        const std::optional<Numbered> outer = cutAtNumber(list);
        if (cut->start != (outer ? outer->start : list))
            break;
        if (!outer)
            return cut->number;
        list = outer->rest;
        name = cut->rest;
    }
    return std::nullopt;
}

bool isListOf(const Value &entry, std::string_view list)
{
    list.remove_suffix(list.empty() ? 0 : 1);
    return endsWithOneOf(listIn(entry, "lists"), list) && !endsWithOneOf(listIn(entry, "except"), list);
}

bool holdsStages(const std::string &name, const LayerTree::List &list)
{
    return std::ranges::any_of(list.begin()->second.lists, [&](const auto &inner) {
        const std::string whole = name + '0' + std::string(inner.first);
        return std::ranges::any_of(known("lists").asList(), [&](const Value &entry) {
            return entry.at("role") == Value("stages") && isListOf(entry, whole);
        });
    });
}

bool isPartialAdapter(const Value &config)
{
    const Value *layers = config.find(known("adapted_layers").asText());
    return (layers && !layers->isNull() && *layers != Value(Value::List())) ||
           std::ranges::any_of(known("adapted_modules").asList(), [&](const Value &field) {
               return config.find(field.asText()) && namesLayers(config.at(field.asText()));
           });
}

std::vector<LayerList> layerListsOf(Weights weights, const Value &config)
{
    for (Weight &weight : weights)
        weight.name = weight.key;
    std::vector<LayerList> found;
    collectLists(LayerTree(weights), "", config, found);
    return found;
}

} // namespace tensorgraft::config
