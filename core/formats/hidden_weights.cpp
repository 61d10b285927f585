#include "core/formats/hidden_weights.h"

#include <algorithm>
#include <array>

namespace tensorgraft {
namespace {

/// By Tensor::storedAs(). Any type that is not known here counts as numbers.
bool holdsNoNumbers(std::string_view type)
{
    // NumPy's codes, such as "<U5".
    if (type.size() > 1 && type.find_first_of("<>|=") == 0)
        return std::string_view("USOMm").find(type[1]) != std::string_view::npos;
    return std::ranges::any_of(std::array{"str", "bytes", "datetime", "timedelta", "reference"},
                               [&](const char *name) { return type.starts_with(name); });
}

} // namespace

bool hidesWeights(const Node &node)
{
    const auto *origin = dynamic_cast<const NodeOrigin *>(node.native.get());
    return origin && origin->hidesWeights;
}

bool mayHoldWeights(const Node &node)
{
    return hidesWeights(node) ||
           (node.tensor && node.tensor->count() > 0 && !holdsNoNumbers(node.tensor->storedAs()));
}

} // namespace tensorgraft
