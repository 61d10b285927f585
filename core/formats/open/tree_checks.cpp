#include "core/formats/open/tree_checks.h"

#include "core/formats/input_checks.h"

#include <algorithm>

namespace tensorgraft {

void addRepeatedKeys(Contents &found, const Checkpoint &checkpoint)
{
    std::vector<const Item *> repeated;
    for (const Item &item : checkpoint.items()) {
        // This is how a checkpoint marks a key that is taken.
        const std::size_t mark = item.key.rfind("\\~");
        const Item *first =
            mark == std::string::npos ? nullptr : checkpoint.find(std::string_view(item.key).substr(0, mark));
        // Objects that serve as names may differ and still print alike.
        if (first && first->path == item.path &&
            std::ranges::count(item.path, Name::Kind::Other, &Name::kind) == 0)
            repeated.insert(repeated.end(), {first, &item});
    }
    std::ranges::sort(repeated);
    repeated.erase(std::ranges::unique(repeated).begin(), repeated.end());
    std::vector<std::string> keys(repeated.size());
    std::ranges::transform(repeated, keys.begin(), &Item::key);
    addProblem(found, "duplicate_key",
               "these have the same name in the file, and nothing tells which is meant; save it again",
               std::move(keys));
}

void addUngatheredTensors(Contents &found, const Checkpoint &checkpoint)
{
    std::vector<std::string> keys;
    for (const Item &item : checkpoint.items()) {
        if (item.isTensor() && item.tensor()->count() == 0 && item.tensor()->rank() == 1 &&
            isFloating(item.tensor()->dtype()))
            keys.push_back(item.key);
    }
    // Healthy models have empty tensors too, such as an observer's range, but not as a layer's weight.
    const auto isWeight = [](std::string_view key) {
        return key.substr(key.find_last_of("./_") + 1) == "weight";
    };
    if (std::ranges::any_of(keys, isWeight))
        addProblem(found, "partial",
                   "these tensors are empty, as when the state dict of ZeRO-3 or FSDP is saved "
                   "without being gathered; gather it first, or name the folder that DeepSpeed saved",
                   std::move(keys));
}

} // namespace tensorgraft
