#include "widgets/document/model_rows.h"

#include "core/jobs/overview.h"
#include "core/jobs/parts.h"
#include "widgets/document/mapped_plan.h"

#include <QString>

namespace tensorgraft {
namespace {

/// Shapes without values may claim any size.
void add(RowSize &sum, const RowSize &more)
{
    constexpr std::int64_t most = INT64_MAX / 2;
    sum.parameters = std::min(sum.parameters + std::min(more.parameters, most), most);
    sum.bytes = std::min(sum.bytes + std::min(more.bytes, most), most);
}

RowSize sizeOf(const KeyNode &leaf)
{
    const bool isDecoded = leaf.weight && leaf.weight->value;
    return {!isDecoded    ? leaf.tensor->count()
            : leaf.isBulk ? leaf.weight->value->count()
                          : 0,
            jobs::storedBytesOf(leaf.tensor)};
}

} // namespace

std::vector<KeyNode> inModelOrder(std::vector<KeyNode> leaves, const Rooted &file)
{
    std::vector<std::string_view> keys;
    keys.reserve(leaves.size());
    for (const KeyNode &leaf : leaves)
        keys.emplace_back(leaf.key);
    std::vector<KeyNode> sorted;
    sorted.reserve(leaves.size());
    for (const std::size_t position : jobs::modelOrderOf(keys, file))
        sorted.push_back(std::move(leaves[position]));
    return sorted;
}

std::vector<RowSize> sizesOf(const KeyTree &tree)
{
    std::vector<RowSize> sizes(tree.size());
    std::unordered_map<const Tensor *, int> lastRows;
    lastRows.reserve(tree.size());
    for (int id = 1; id < tree.size(); ++id) {
        if (tree[id].kind != KeyNode::Kind::Tensor || !tree[id].tensor)
            continue;
        const RowSize own = sizeOf(tree[id]);
        // A row from the twin's id down holds both.
        const int twin = std::exchange(lastRows.try_emplace(tree[id].tensor.get(), -1).first->second, id);
        for (int row = id; row > twin; row = tree[row].parent)
            add(sizes[row], row > 0 || tree[id].isRootTensor() ? own : RowSize{0, own.bytes});
    }
    return sizes;
}

std::string formatParameters(std::int64_t count)
{
    if (count < 1000)
        return std::to_string(count);
    constexpr std::string_view units = "KMBT";
    auto scaled = static_cast<double>(count) / 1000;
    std::size_t unit = 0;
    for (; scaled >= 999.95 && unit + 1 < units.size(); ++unit)
        scaled /= 1000;
    return QString::number(scaled, 'f', scaled < 9.995 ? 2 : 1).toStdString() + ' ' + units[unit];
}

int rowAfterEdit(const MappedPlan &old, const MappedPlan &now, int id)
{
    const MappedSide &before = old.side(Side::Target);
    if (old.hasTarget() || now.hasTarget() || old.side(Side::Source).tree != now.side(Side::Source).tree ||
        before.linksOf(id).empty())
        return 0;
    const auto outputs = now.side(Side::Source).linksOf(before.linksOf(id).front().other);
    if (outputs.empty())
        return 0;
    const KeyTree &tree = now.tree(Side::Target);
    int row = outputs.front().other;
    while (tree[row].leaves < (*before.tree)[id].leaves && tree[row].parent > 0)
        row = tree[row].parent;
    return row;
}

} // namespace tensorgraft
