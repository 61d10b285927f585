#include "core/jobs/overview.h"

#include "core/formats/gguf/tensor_types.h"
#include "core/formats/open/candidates.h"
#include "core/formats/open/libraries.h"
#include "core/io/paths.h"
#include "core/match/structure/model_order.h"
#include "core/model/folders/members.h"

#include <algorithm>
#include <numeric>
#include <set>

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

bool isModelFolder(const std::string &path, const Context &context)
{
    const Folder folder(path);
    return !needsChoice(path, context) || !membersBeside(folder).empty() ||
           std::ranges::any_of(folder.list(),
                               [](const std::string &name) { return isStandardWeightsName(name); });
}

std::vector<std::string> variantsIn(const std::string &path)
{
    if (!isFolderAt(path))
        return {};
    const Folder folder(path);
    std::vector<Member> members = membersBeside(folder);
    members.emplace_back();
    std::set<std::string> variants;
    for (const Member &member : members) {
        for (const std::string &name : folder.list(member.prefix + '.')) {
            if (const auto parsed = parseWeightsName(name); parsed && !parsed->variant.empty())
                variants.insert(parsed->variant);
        }
    }
    return {variants.begin(), variants.end()};
}

} // namespace tensorgraft::jobs
