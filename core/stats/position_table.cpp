#include "core/stats/position_table.h"

#include "core/tensor/views.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tensorgraft {
namespace {

constexpr std::int64_t mostGuessedPrefixTokens = 8;

bool applyGrid(PositionTable &table, Shape grid, std::int64_t prefix)
{
    const std::int64_t count = table.tokens->shape()[0] - prefix;
    if (prefix < 0 || count < 1 || grid.empty() || grid.size() > 3)
        return false;
    grid.insert(grid.begin(), 3 - grid.size(), 1);
    std::int64_t left = count;
    for (const std::int64_t size : grid) {
        if (size != -1 && (size < 1 || left % size != 0))
            return false;
        left /= std::abs(size);
    }
    if (const auto open = std::ranges::find(grid, -1); open != grid.end())
        *open = std::exchange(left, 1);
    if (left != 1 || std::ranges::count(grid, -1) > 0)
        return false;
    table = {table.tokens, prefix, grid[0] * grid[1], grid[2], grid[0]};
    return true;
}

void findGrid(PositionTable &table, const Shape &grid, std::optional<std::int64_t> prefix)
{
    const std::int64_t count = table.tokens->shape()[0];
    const std::int64_t fewest = prefix.value_or(0);
    const std::int64_t most = prefix.value_or(mostGuessedPrefixTokens);
    for (std::int64_t tried = fewest; tried <= most; ++tried) {
        if (applyGrid(table, grid, tried))
            return;
    }
    for (std::int64_t tried = fewest; tried <= most && tried < count; ++tried) {
        const std::int64_t side = std::llround(std::sqrt(count - tried));
        if (side > 1 && applyGrid(table, {side, side}, tried))
            return;
    }
    if (!applyGrid(table, {-1}, fewest))
        applyGrid(table, {-1}, 0);
}

} // namespace

TensorPtr PositionTable::prefixTokens() const
{
    return sliced(tokens, 0, 0, prefix);
}

TensorPtr PositionTable::gridTokens() const
{
    return sliced(tokens, 0, prefix, rows * columns);
}

std::optional<PositionTable> asPositionTable(const TensorPtr &tensor, const Shape &grid,
                                             std::optional<std::int64_t> prefix)
{
    if (tensor->count() == 0 || !isReal(tensor->dtype()))
        return std::nullopt;
    Shape sizes = tensor->shape();
    std::erase(sizes, 1);
    if (sizes.size() == 2) {
        PositionTable table{reshaped(tensor, sizes)};
        findGrid(table, grid, prefix);
        return table;
    }
    if (sizes.size() != 3 || tensor->rank() != 4 || tensor->shape()[0] != 1)
        return std::nullopt;
    const bool channelsFirst = grid.size() == 2 && grid[0] > 0
                                   ? grid != Shape{sizes[0], sizes[1]}
                                   : sizes[0] != sizes[1] && (sizes[1] == sizes[2] || sizes[0] > sizes[2]);
    if (channelsFirst)
        return PositionTable{permuted(reshaped(tensor, {sizes[0], sizes[1] * sizes[2]}), {1, 0}), 0, sizes[1],
                             sizes[2]};
    return PositionTable{reshaped(tensor, {sizes[0] * sizes[1], sizes[2]}), 0, sizes[0], sizes[1]};
}

} // namespace tensorgraft
