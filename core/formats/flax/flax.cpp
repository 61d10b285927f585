#include "core/formats/flax/flax.h"

#include "core/base/text.h"
#include "core/formats/flax/serialization.h"

#include <algorithm>

namespace tensorgraft {
namespace {

bool startsWithTextKey(std::string_view head)
{
    const auto byteAt = [&](std::size_t at) { return at < head.size() ? std::uint8_t(head[at]) : 0; };
    const int marker = byteAt(0);
    const std::size_t key = marker > 0x80 && marker < 0x90 ? 1 : marker == 0xde ? 3 : marker == 0xdf ? 5 : 0;
    const bool isShort = byteAt(key) >= 0xa0 && byteAt(key) < 0xc0;
    if (key == 0 || (!isShort && byteAt(key) != 0xd9))
        return false;
    const std::size_t start = std::min(head.size(), key + (isShort ? 1 : 2));
    return isUtf8(head.substr(start, isShort ? byteAt(key) - 0xa0 : byteAt(key + 1)));
}

/// For a list, a bare array, or a map whose first key is a number.
bool startsWithArrays(std::string_view head)
{
    const auto marker = static_cast<std::uint8_t>(head[0]);
    const bool canHoldArray = (marker > 0x80 && marker < 0xa0) || (marker >= 0xc7 && marker <= 0xc9) ||
                              marker == 0xd8 || (marker >= 0xdc && marker <= 0xdf);
    const std::size_t array = head.find("\x01\x93");
    return canHoldArray && array != head.npos && array + 2 < head.size() && (head[array + 2] & 0xf0) == 0x90;
}

bool recognises(const Input &input)
{
    return !input.head.empty() &&
           (input.head == "\x80" || startsWithTextKey(input.head) || startsWithArrays(input.head));
}

/// How many more maps are in sorted order than are not.
std::int64_t sortedMajority(const Node &node)
{
    std::int64_t majority = 0;
    if (node.kind == Node::Kind::Map && node.children.size() > 1) {
        const auto nameOf = [](const Child &child) -> const std::string & { return child.name.text; };
        majority = std::ranges::is_sorted(node.children, {}, nameOf) ? 1 : -1;
    }
    for (const Child &child : node.children)
        majority += sortedMajority(*child.node);
    return majority;
}

Contents read(const Input &input)
{
    NodePtr tree = flax::readTree(input.bytes, input.context);
    // JAX sorts every dict that passes through it; only freshly made parameters keep the model's order.
    const bool orderHasMeaning = sortedMajority(*tree) < 0;
    return {.tree = std::move(tree), .format = "flax", .orderHasMeaning = orderHasMeaning};
}

} // namespace

Format flaxFormat()
{
    return {.name = "flax",
            .recognises = recognises,
            .read = read,
            .extensions = {".msgpack"},
            .check = flax::check,
            .holds = flax::canHold,
            .write = flax::write};
}

} // namespace tensorgraft
