#include "core/checkpoint/buffers.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/file.h"

#include <algorithm>

namespace tensorgraft {
namespace {

/// Whether the key's last segments are one of the names in that list.
bool endsWithOneOf(std::string_view key, std::string_view list)
{
    static const Value known = parseJson(readSmallFile(resourcePath("buffers.json"), 1 << 20));
    return std::ranges::any_of(known.at(list).asList(), [&](const Value &name) {
        const std::string &text = name.asText();
        const std::string_view before = key.substr(0, key.size() - std::min(key.size(), text.size()));
        return (before.empty() || before.ends_with('.') || before.ends_with('/')) && key.ends_with(text);
    });
}

} // namespace

bool namesDerivedBuffer(std::string_view key)
{
    return endsWithOneOf(key, "names");
}

bool namesTiedHead(std::string_view key)
{
    return endsWithOneOf(key, "tied_heads");
}

bool namesOptionalTensor(std::string_view key)
{
    return namesDerivedBuffer(key) || namesTiedHead(key) || endsWithOneOf(key, "usual_masks");
}

bool isDerivedBuffer(std::string_view key, const Tensor &tensor)
{
    const Shape &shape = tensor.shape();
    const bool isMask = shape.size() == 4 && shape[0] == 1 && shape[1] == 1 && shape[2] == shape[3];
    return namesDerivedBuffer(key) || (isMask && endsWithOneOf(key, "masks"));
}

} // namespace tensorgraft
