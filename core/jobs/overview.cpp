#include "core/jobs/overview.h"

#include "core/formats/gguf/tensor_types.h"
#include "core/match/structure/model_order.h"

#include <algorithm>
#include <numeric>

namespace tensorgraft::jobs {

std::vector<std::size_t> modelOrderOf(std::span<const std::string_view> keys, const Rooted &file)
{
    // Whatever the format, keys that are in sorted order may have been sorted.
    if (!file.checkpoint()->contents().orderHasMeaning ||
        std::ranges::is_sorted(file.items(), {}, &Item::key))
        return matching::likelyOrderOf(keys);
    std::vector<std::size_t> order(keys.size());
    std::iota(order.begin(), order.end(), 0);
    return order;
}

std::int64_t storedBytesOf(const TensorPtr &tensor)
{
    const auto blocks = tensor->storedAs().empty() ? std::nullopt : gguf::storedFormOf(tensor);
    return (blocks ? blocks->bytes : tensor)->bytes();
}

} // namespace tensorgraft::jobs
