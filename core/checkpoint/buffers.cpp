#include "core/checkpoint/buffers.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/file.h"

#include <algorithm>

namespace tensorgraft {

bool isDerivedBuffer(std::string_view key, const Tensor &tensor)
{
    static const Value known = parseJson(readSmallFile(resourcePath("buffers.json"), 1 << 20));
    const Value leaf = key.substr(key.find_last_of("./") + 1);
    const Shape &shape = tensor.shape();
    const bool isMask = shape.size() == 4 && shape[0] == 1 && shape[1] == 1 && shape[2] == shape[3];
    return std::ranges::count(known.at("names").asList(), leaf) > 0 ||
           (isMask && std::ranges::count(known.at("masks").asList(), leaf) > 0);
}

} // namespace tensorgraft
