#include "widgets/document/layer_folding.h"

#include "core/base/text.h"

namespace tensorgraft {
namespace {

/// `norm1` to `norm3` are siblings with their own meanings, while `0` and `1` are layers.
constexpr std::size_t fewestNamedLayers = 4;

struct NumberedLabel {
    std::string_view before;
    std::string_view digits;
    std::string_view after;

    explicit NumberedLabel(std::string_view label)
    {
        const std::size_t first = std::min(label.find_first_of("0123456789"), label.size());
        const std::size_t end = std::min(label.find_first_not_of("0123456789", first), label.size());
        before = label.substr(0, first);
        digits = label.substr(first, end - first);
        after = label.substr(end);
    }

    bool follows(const NumberedLabel &previous) const
    {
        const auto own = parseInteger(digits);
        const auto other = parseInteger(previous.digits);
        return own && other && *own - 1 == *other && before == previous.before && after == previous.after;
    }
};

bool sameContent(const KeyNode &a, const KeyNode &b)
{
    if (a.tensor && b.tensor)
        return a.tensor->dtype() == b.tensor->dtype() && a.tensor->shape() == b.tensor->shape();
    return a.kind == b.kind && !a.tensor && !b.tensor && a.valueText == b.valueText;
}

bool isNextLayer(const MappedSide &side, int previous, int next)
{
    const KeyTree &tree = *side.tree;
    const int size = tree[previous].end - previous;
    if (tree[next].kind == KeyNode::Kind::Heading || tree[next].end - next != size ||
        !NumberedLabel(tree[next].label).follows(NumberedLabel(tree[previous].label)))
        return false;
    for (int offset = 0; offset < size; ++offset) {
        const KeyNode &a = tree[previous + offset];
        const KeyNode &b = tree[next + offset];
        if (!sameContent(a, b) || a.end - previous != b.end - next || (offset > 0 && a.label != b.label) ||
            side.rows[previous + offset].status != side.rows[next + offset].status)
            return false;
    }
    return true;
}

void foldChildren(MappedSide &side, int parent)
{
    const KeyTree &tree = *side.tree;
    const std::vector<int> children = tree.childrenOf(parent);
    for (std::size_t start = 0, end = 0; start < children.size(); start = end) {
        end = start + 1;
        while (end < children.size() && isNextLayer(side, children[end - 1], children[end]))
            ++end;
        const int first = children[start];
        if (end - start < (NumberedLabel(tree[first].label).before.empty() ? 2 : fewestNamedLayers))
            continue;
        side.rows[first].lastTwin = children[end - 1];
        const int size = tree[first].end - first;
        for (int id = tree[first].end; id < tree[children[end - 1]].end; ++id)
            side.rows[id].foldedInto = side.rows[first + (id - first) % size].foldedInto;
    }
}

} // namespace

void findIdenticalLayers(MappedSide &side)
{
    for (int id = 0; id < side.tree->size(); ++id)
        side.rows[id].foldedInto = id;
    // From the inside out, so that layers within layers lead to the first of the first.
    for (int id = side.tree->size() - 1; id >= 0; --id)
        foldChildren(side, id);
}

std::string foldedLabel(const std::string &first, const std::string &last)
{
    const NumberedLabel from(first);
    return std::string(from.before) + std::string(from.digits) + "…" + last.substr(from.before.size());
}

} // namespace tensorgraft
