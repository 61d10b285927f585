#include "core/match/rules/layer_sample.h"

#include "core/base/text.h"
#include "core/match/names/numbered_key.h"

#include <algorithm>
#include <charconv>
#include <future>
#include <limits>
#include <tuple>

namespace tensorgraft::matching {
namespace {

constexpr std::size_t shortestRun = 6;
constexpr std::int32_t noNumber = std::numeric_limits<std::int32_t>::min();

std::uint64_t mixed(std::uint64_t hash, std::int64_t value)
{
    hash = (hash ^ static_cast<std::uint64_t>(value)) * 0x9e3779b97f4a7c15;
    return (hash ^ (hash >> 29)) + 1;
}

/// The end of a layer's number at `at`, or else `at`. The digit of `fc1` is part of a name.
std::size_t numberEnd(std::string_view key, std::size_t at)
{
    const auto isBreak = [](char c) { return isSeparator(c) || c == '_' || c == '-'; };
    if (!isDigit(key[at]) || (at > 0 && !isBreak(key[at - 1])))
        return at;
    std::size_t end = at;
    while (end < key.size() && isDigit(key[end]))
        ++end;
    const bool isPlain = end - at == 1 || (end - at < 9 && key[at] != '0');
    return isPlain && (end == key.size() || isBreak(key[end])) ? end : at;
}

} // namespace

LayerSample::LayerSample(const Rooted &source, const Rooted &target, const Words &from, const Words &to)
    : m_models{&source, &target}
{
    const Path ours = rowFor(from.front()).path;
    const Path theirs = rowFor(to.front()).path;
    Path shift{};
    for (std::size_t level = 0; level < mostLevels && std::min(ours[level], theirs[level]) >= 0; ++level)
        shift[level] = ours[level] - theirs[level];
    for (const std::string &name : from)
        m_named.push_back(rowFor(name).path);
    for (const std::string &name : to)
        m_named.push_back(shifted(rowFor(name).path, shift));

    auto targetRows = std::async(std::launch::async, [&] { return rowsOf(Target, shift); });
    const std::vector<Row> sourceRows = rowsOf(Source, {});
    m_rows.reserve(source.items().size() + target.items().size());
    std::ranges::merge(sourceRows, targetRows.get(), std::back_inserter(m_rows), {}, &Row::path, &Row::path);
    m_leftOut.resize(m_rows.size());
    thin(m_rows, 0);

    for (std::size_t index = 0; index < m_rows.size(); ++index) {
        if (const Row &row = m_rows[index]; row.stays) {
            const Item *item = m_items[row.side].emplace_back(m_models[row.side]->items()[row.position]);
            m_rowOfKey[row.side].emplace(m_models[row.side]->keyOf(*item), index);
        }
    }
    // Items of one checkpoint lie in one array, so their addresses give the file's order.
    for (Items &items : m_items)
        std::ranges::sort(items);
}

LayerSample::Path LayerSample::shifted(Path path, const Path &shift)
{
    for (std::size_t level = 0; level < mostLevels && path[level] != noNumber; ++level)
        path[level] += shift[level];
    return path;
}

LayerSample::Row LayerSample::rowFor(std::string_view key)
{
    Row row;
    row.path.fill(noNumber);
    std::size_t start = 0;
    const auto addText = [&](std::size_t end) {
        const std::size_t hash = std::hash<std::string_view>()(key.substr(start, end - start));
        row.kind = mixed(row.kind, static_cast<std::int64_t>(hash));
    };
    for (std::size_t at = 0, level = 0; at < key.size() && level < mostLevels; ++at) {
        if (const std::size_t end = numberEnd(key, at); end > at) {
            addText(at);
            std::from_chars(key.data() + at, key.data() + end, row.path[level++]);
            start = at = end;
        }
    }
    addText(key.size());
    return row;
}

std::vector<LayerSample::Row> LayerSample::rowsOf(Side side, const Path &shift)
{
    const Rooted &model = *m_models[side];
    std::vector<Row> rows;
    rows.reserve(model.items().size());
    for (const Item *item : model.items()) {
        Row row = rowFor(model.keyOf(*item));
        row.path = shifted(row.path, shift);
        row.side = side;
        row.position = static_cast<std::uint32_t>(rows.size());
        row.kind = mixed(row.kind, side);
        if (item->isTensor()) {
            row.kind = mixed(row.kind, static_cast<std::int64_t>(item->tensor()->dtype()));
            for (const std::int64_t size : item->tensor()->shape()) {
                row.kind = mixed(row.kind, size);
                m_sizes[side].insert(size);
            }
        }
        rows.push_back(row);
    }
    std::ranges::sort(rows, {}, [](const Row &row) { return std::tie(row.path, row.kind); });
    return rows;
}

/// A list that only one model has may be an axis in the other, and is then found only at its full length.
bool LayerSample::mayBeStacked(Rows layer, std::span<const Rows> list) const
{
    const std::uint8_t side = layer.front().side;
    const auto isOwn = [&](const Row &row) { return row.side == side; };
    return std::ranges::all_of(layer, isOwn) &&
           m_sizes[1 - side].contains(
               std::ranges::count_if(list, [&](Rows other) { return std::ranges::any_of(other, isOwn); }));
}

void LayerSample::thin(Rows rows, std::size_t level)
{
    if (level == mostLevels || rows.size() < shortestRun)
        return;
    std::vector<Rows> list;
    for (auto first = rows.begin(), end = first; first != rows.end(); first = end) {
        end = std::find_if(first, rows.end(),
                           [&](const Row &row) { return row.path[level] != first->path[level]; });
        if (first->path[level] != noNumber)
            list.emplace_back(first, end);
    }
    const auto isNamed = [&](Rows layer) {
        return std::ranges::any_of(
            m_named, [&](const Path &path) { return path[level] == layer.front().path[level]; });
    };
    const auto isNext = [&](Row row, const Row &next) {
        ++row.path[level];
        return row.kind == next.kind && row.path == next.path;
    };
    for (std::size_t first = 0, end = 0; first < list.size(); first = end) {
        for (end = first + 1; end < list.size() && !isNamed(list[end - 1]) && !isNamed(list[end]) &&
                              std::ranges::equal(list[end - 1], list[end], isNext);)
            ++end;
        const auto run = std::span(list).subspan(first, end - first);
        if (run.size() >= shortestRun && !mayBeStacked(run.front(), list)) {
            thinRun(run, level);
            continue;
        }
        for (const Rows layer : run)
            thin(layer, level + 1);
    }
}

void LayerSample::thinRun(std::span<const Rows> run, std::size_t level)
{
    const Rows first = run.front();
    thin(first, level + 1);
    // The first layer comes last, since the others start from what it has.
    for (std::size_t index = run.size(); index-- > 0;) {
        for (std::size_t at = 0; at < first.size(); ++at) {
            Row &row = run[index][at];
            row.stays = first[at].stays && (index < 2 || index + 1 == run.size());
            row.place = mixed(mixed(first[at].place, std::ssize(run)), static_cast<std::int64_t>(index));
            Path &leftOut = m_leftOut[&row - m_rows.data()] = m_leftOut[&first[at] - m_rows.data()];
            leftOut[level] = index == 0 ? static_cast<std::int32_t>(run.size() - 3) : 0;
            if (index > 0)
                row.distance = static_cast<std::uint32_t>(&row - &first[at]);
        }
    }
}

std::size_t LayerSample::copiesOf(Side side, std::string_view layer, std::string_view key) const
{
    const Path path = rowFor(layer).path;
    const Path &leftOut = m_leftOut[m_rowOfKey[side].at(key)];
    std::size_t copies = 1;
    for (std::size_t level = 0; level < mostLevels && path[level] != noNumber; ++level)
        copies *= 1 + leftOut[level];
    return copies;
}

bool LayerSample::speaksForAll(const TensorLinks &links, const std::vector<GeneralRule> &rules) const
{
    // A hash of the rules that take or fill each row.
    std::vector<std::uint64_t> fates(m_rows.size());
    for (const GeneralRule &general : rules) {
        // A stride could tell apart layers that the sample has not.
        if (general.rule.when.find('%') != std::string::npos)
            return false;
        for (const std::size_t index : general.links) {
            const TensorLink &link = links[index];
            const std::uint64_t place = m_rows[m_rowOfKey[Target].at(link.to.front())].place;
            for (const Side side : {Source, Target}) {
                for (const std::string_view key : side == Source ? link.from : link.to) {
                    const std::size_t row = m_rowOfKey[side].at(key);
                    if (m_rows[row].place != place)
                        return false;
                    fates[row] = mixed(fates[row], &general - rules.data());
                }
            }
        }
    }
    return std::ranges::all_of(m_rowOfKey, [&](const auto &rows) {
        return std::ranges::all_of(rows, [&](const auto &entry) {
            return fates[entry.second] == fates[entry.second - m_rows[entry.second].distance];
        });
    });
}

Keys LayerSample::inEveryLayer(Side side, const Keys &sampled) const
{
    const Rooted &model = *m_models[side];
    std::vector<char> byRow(m_rows.size());
    for (const std::string_view key : sampled)
        byRow[m_rowOfKey[side].at(key)] = 1;
    std::vector<char> byPosition(model.items().size());
    for (std::size_t index = 0; index < m_rows.size(); ++index) {
        if (const Row &row = m_rows[index]; row.side == side)
            byPosition[row.position] = byRow[index] = byRow[index - row.distance];
    }
    Keys keys;
    for (std::size_t position = 0; position < byPosition.size(); ++position) {
        if (byPosition[position] != 0)
            keys.push_back(model.keyOf(*model.items()[position]));
    }
    return keys;
}

} // namespace tensorgraft::matching
