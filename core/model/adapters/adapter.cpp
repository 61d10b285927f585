#include "core/model/adapters/adapter.h"

#include "core/ops/low_rank.h"

#include <ranges>
#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr Composite::Part AdaptedModule::*roles[] = {
    &AdaptedModule::down,  &AdaptedModule::up,   &AdaptedModule::mid, &AdaptedModule::magnitude,
    &AdaptedModule::alpha, &AdaptedModule::bias, &AdaptedModule::rows};

} // namespace

std::vector<Composite::Part *> AdaptedModule::parts()
{
    std::vector<Composite::Part *> found;
    for (const auto role : roles) {
        if (!(this->*role).key.empty())
            found.push_back(&(this->*role));
    }
    for (Composite::Part &other : others)
        found.push_back(&other);
    return found;
}

std::vector<Composite::Part> AdaptedModule::storedParts() const
{
    AdaptedModule copy = *this;
    std::vector<Composite::Part> found;
    for (Composite::Part *part : copy.parts())
        found.push_back(std::move(*part));
    return found;
}

std::optional<double> AdaptedModule::scale(const Target &target) const
{
    if (!target.alpha || target.rank < 1)
        return std::nullopt;
    return factor * *target.alpha / rankDivisor(target.rank, isRankStabilised);
}

std::string AdaptedModule::encoding() const
{
    switch (method) {
    case Method::LowRank: return !magnitude.key.empty() ? "DoRA" : isRankStabilised ? "rsLoRA" : "LoRA";
    case Method::Bias: return "LoRA bias";
    case Method::Tokens: return "trainable tokens";
    case Method::Other: break;
    }
    return "adapter";
}

std::vector<Composite::Part> plainEntries(const Checkpoint &checkpoint, const Composites &composites)
{
    std::unordered_set<std::string_view> taken;
    std::vector<Composite::Part> outermost;
    // From the last, since a composite may have the key of one of its parts.
    for (const Composite &composite : std::views::reverse(composites)) {
        if (!taken.contains(composite.key))
            outermost.push_back({composite.key, composite.value});
        for (const Composite::Part &part : composite.parts)
            taken.insert(part.key);
    }
    std::vector<Composite::Part> entries;
    for (const Item &item : checkpoint.items()) {
        if (!taken.contains(item.key))
            entries.push_back({item.key, item.tensor()});
    }
    entries.insert(entries.end(), outermost.rbegin(), outermost.rend());
    return entries;
}

} // namespace tensorgraft
