#include "core/match/shapes/recurrent/cell.h"

#include "core/base/text.h"

#include <numeric>
#include <unordered_set>

namespace tensorgraft::matching {
namespace {

std::string plainName(const Entry &entry)
{
    std::string name = entry.alias.empty() ? std::string(entry.key) : entry.alias;
    for (const std::string &ending : vocabulary().endings) {
        if (name.ends_with(ending))
            name.resize(name.size() - ending.size());
    }
    std::ranges::replace(name, '/', '.');
    return name;
}

/// What torch appends to a tensor's name for its layer and its direction: `_l1_reverse`.
std::string_view suffixOf(std::string_view name)
{
    constexpr std::string_view reverse = "_reverse";
    const std::string_view numbered =
        name.substr(0, name.size() - (name.ends_with(reverse) ? reverse.size() : 0));
    const std::string_view stem = numbered.substr(0, numbered.find_last_not_of("0123456789") + 1);
    return stem.size() < numbered.size() && stem.ends_with("_l") ? name.substr(stem.size() - 2) : "";
}

std::vector<GateBlock> blocksOf(const std::vector<Operand> &operands, const Numbers &order)
{
    std::vector<GateBlock> blocks;
    for (const Operand operand : operands) {
        for (const std::int64_t gate : order)
            blocks.push_back({operand, gate});
    }
    return blocks;
}

/// Empty when the convention has no such cell. One without orders is no proof of a cell with one gate.
Numbers orderOf(const Conventions::FusedCell &convention, std::int64_t gates)
{
    const auto stated = std::ranges::find(convention.orders, static_cast<std::size_t>(gates), &Numbers::size);
    if (stated != convention.orders.end())
        return *stated;
    Numbers order(convention.orders.empty() && gates > 1 && conventions().recurrent.kindWith(gates) ? gates
                                                                                                    : 0);
    std::iota(order.begin(), order.end(), 0);
    return order;
}

/// `find` gives the tensor with an ending, or null. Empty unless all the shapes agree.
std::optional<Cell> fusedCell(const Conventions::FusedCell &convention,
                              const std::function<const Entry *(const std::string &)> &find)
{
    const std::array kernels = {find(convention.kernels.front()), find(convention.kernels.back())};
    const std::size_t rank = convention.hasDirections ? 3 : 2;
    const auto isKernel = [&](const Entry *entry) {
        return entry && entry->tensor->rank() == rank && entry->tensor->count() > 0 &&
               isFloating(entry->tensor->dtype());
    };
    if (!std::ranges::all_of(kernels, isKernel))
        return std::nullopt;
    const Shape &input = kernels.front()->tensor->shape();
    const Shape &hidden = kernels.back()->tensor->shape();
    const std::size_t outputs = convention.layout == Layout::OutputsFirst ? rank - 2 : rank - 1;
    const std::size_t inputs = convention.layout == Layout::OutputsFirst ? rank - 1 : rank - 2;
    const std::int64_t width = hidden[outputs];
    const Numbers order = orderOf(convention, width / hidden[inputs]);
    const std::int64_t directions = convention.hasDirections ? hidden.front() : 1;
    if (order.empty() || width % hidden[inputs] != 0 || input[outputs] != width || directions > 2 ||
        (convention.hasDirections && input.front() != directions))
        return std::nullopt;
    using enum Operand;
    Cell cell{.spelling = convention.kernels.back(),
              .kind = conventions().recurrent.kindWith(std::ssize(order)),
              .inputs = input[inputs],
              .size = hidden[inputs],
              .layout = convention.layout,
              .kernels = {{kernels.front()->key, input, blocksOf({Input}, order)},
                          {kernels.back()->key, hidden, blocksOf({Hidden}, order)}},
              .directions = convention.hasDirections ? directions : 0,
              .guessesOrder = convention.orders.empty()};
    for (std::size_t i = 0; i < convention.biases.size(); ++i) {
        const Entry *bias = find(convention.biases[i]);
        if (!bias)
            continue;
        const Shape &shape = bias->tensor->shape();
        const bool holdsBoth =
            convention.biases.size() == 1 &&
            shape == (convention.hasDirections ? Shape{directions, 2 * width} : Shape{2, width});
        if (!holdsBoth && (convention.hasDirections || shape != Shape{width}))
            return std::nullopt;
        cell.biases.push_back(
            {bias->key, shape,
             holdsBoth ? blocksOf({Input, Hidden}, order) : blocksOf({i == 0 ? Input : Hidden}, order)});
    }
    if (!cell.isGru())
        return cell;
    const bool goesByBias = convention.resetFirst == "one_bias";
    cell.guessesFormula = cell.guessesOrder || (goesByBias && cell.biases.empty());
    if (!cell.guessesFormula) {
        const bool isFirst =
            goesByBias ? cell.biases.front().shape.size() == 1 : !convention.resetFirst.empty();
        cell.reset = isFirst ? Cell::Reset::Before : Cell::Reset::After;
    }
    return cell;
}

Cells fusedCells(const std::vector<Entry> &entries, const Words &names, const Context &context)
{
    std::unordered_map<std::string_view, const Entry *> byName;
    Cells cells;
    for (std::size_t i = 0; i < names.size(); ++i) {
        context.throwIfStopped();
        const std::string suffix(suffixOf(names[i]));
        const std::string_view stem = std::string_view(names[i]).substr(0, names[i].size() - suffix.size());
        for (const Conventions::FusedCell &convention : conventions().recurrent.fused) {
            if (entries[i].tensor->rank() < 2 || !stem.ends_with(convention.kernels.back()))
                continue;
            const std::string prefix(stem.substr(0, stem.size() - convention.kernels.back().size()));
            if ((!prefix.empty() && !prefix.ends_with('.')) ||
                lastSegment(parentOf(prefix)).find(convention.within) == std::string_view::npos)
                continue;
            for (std::size_t k = byName.empty() ? 0 : names.size(); k < names.size(); ++k)
                byName[names[k]] = &entries[k];
            std::optional<Cell> cell = fusedCell(convention, [&](const std::string &ending) {
                const auto found = byName.find(prefix + ending + suffix);
                return found == byName.end() ? nullptr : found->second;
            });
            if (!cell)
                continue;
            cell->name = suffix.empty() ? std::string(parentOf(prefix)) : prefix + suffix.substr(1);
            cell->position = i;
            cells.push_back(*cell);
            if (cell->directions == 2) {
                cell->direction = 1;
                cell->name += '.' + conventions().recurrent.backward.at(0);
                cells.push_back(*cell);
            }
        }
    }
    return cells;
}

} // namespace

std::vector<std::string_view> Cell::keys() const
{
    std::vector<std::string_view> all;
    for (const auto *tensors : {&kernels, &biases}) {
        for (const CellTensor &tensor : *tensors)
            all.push_back(tensor.key);
    }
    return all;
}

Cells cellsIn(const std::vector<Entry> &entries, const Context &context)
{
    Words names;
    names.reserve(entries.size());
    for (const Entry &entry : entries)
        names.push_back(plainName(entry));
    Cells cells = fusedCells(entries, names, context);
    std::ranges::move(cellsOfGateLayers(entries, names, context), std::back_inserter(cells));
    std::ranges::stable_sort(cells, {}, &Cell::position);
    // Names can be read in two ways, and a tensor belongs to one cell.
    std::unordered_set<std::string_view> claimed;
    std::erase_if(cells, [&](const Cell &cell) {
        const std::vector<std::string_view> keys = cell.keys();
        if (cell.direction == 0 && std::ranges::any_of(keys, [&](auto key) { return claimed.contains(key); }))
            return true;
        claimed.insert(keys.begin(), keys.end());
        return false;
    });
    return cells;
}

} // namespace tensorgraft::matching
