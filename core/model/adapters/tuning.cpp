#include "core/model/adapters/tuning.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"
#include "core/tensor/cast.h"
#include "core/tensor/derived.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

namespace tensorgraft {
namespace {

std::vector<std::string> keysIn(const Rooted &rooted)
{
    std::vector<std::string> keys;
    for (const Item *item : rooted.items()) {
        if (item->isTensor() && !isDerivedBuffer(item->key, *item->tensor()))
            keys.emplace_back(rooted.keyOf(*item));
    }
    return keys;
}

Value configOf(const Rooted &rooted, const ModelFolder &folder)
{
    for (const Component &component : folder.components) {
        if (!component.prefix.empty()) {
            throw FileError(rooted.checkpoint()->path(),
                            fmt::format("it has networks in subfolders, and PEFT's adapter is for one; name "
                                        "that subfolder of both models, such as {}",
                                        component.prefix));
        }
    }
    return folder.components.empty() ? Value() : folder.components[0].config;
}

std::string outerOf(const std::string &name)
{
    return name.substr(0, name.find('.') + 1);
}

} // namespace

LoadedNetwork::LoadedNetwork(const Rooted &rooted, const ModelFolder &folder)
    : path(rooted.checkpoint()->path()), config(configOf(rooted, folder)), naming(config, keysIn(rooted))
{
    for (const std::string &key : keysIn(rooted)) {
        const std::string &name = names.emplace_back(naming.of(key));
        if (key.find('/') != std::string::npos || !keys.try_emplace(name, key).second)
            throw FileError(path, fmt::format("'{}' is not the name of a tensor in a torch module", key));
        weights[name] = rooted.findTensor(key);
    }
    std::ranges::sort(names, naturalLess);
    tie = findTiedHead(weights, "", folder, "");
}

bool LoadedNetwork::hasTwin(const std::string &name) const
{
    return std::ranges::count(weights, weights.at(name), &BaseWeights::value_type::second) > 1;
}

std::unordered_map<std::string, std::string> pairNames(const LoadedNetwork &base, const LoadedNetwork &tuned)
{
    // What the tuned model has more, and what the base has.
    std::set<std::pair<std::string, std::string>> shifts = {{}};
    for (const std::string &name : tuned.names)
        shifts.emplace(outerOf(name), "");
    for (const std::string &name : base.names)
        shifts.emplace("", outerOf(name));
    std::unordered_map<std::string, std::string> best;
    for (const auto &[removed, added] : shifts) {
        if (2 * best.size() > tuned.names.size())
            break;
        std::unordered_map<std::string, std::string> pairs;
        for (const std::string &name : tuned.names) {
            if (name.starts_with(removed) && base.weights.contains(added + name.substr(removed.size())))
                pairs[name] = added + name.substr(removed.size());
        }
        if (pairs.size() > best.size())
            best = std::move(pairs);
    }
    return best;
}

bool hasChanged(const TensorPtr &base, const Tensor &tuned, const Context &context)
{
    const bool areReal = isReal(base->dtype()) && isReal(tuned.dtype());
    if (base->shape() != tuned.shape() || (base->dtype() != tuned.dtype() && !areReal))
        return true;
    const TensorPtr saved = cast(base, tuned.dtype());
    const Context quiet{.stop = context.stop, .device = context.device};
    constexpr std::int64_t step = pieceBytes / 2;
    for (std::int64_t first = 0; first < tuned.count(); first += step) {
        context.throwIfStopped();
        const std::int64_t count = std::min(step, tuned.count() - first);
        const Buffer before = saved->read(first, count, quiet);
        if (std::memcmp(before.data(), tuned.read(first, count, context).data(), before.size()) != 0)
            return true;
    }
    return false;
}

std::vector<std::string> changedFields(const Value &base, const Value &tuned)
{
    std::vector<std::string> names;
    for (const auto &[name, value] : tuned.isMap() ? tuned.asMap() : Value::Map()) {
        const Value *before = base.find(name);
        const auto isHarmless = [&name = name](const Value &text) {
            return (name + '$').find(text.asText()) != std::string::npos;
        };
        if (!before || *before == value || name.starts_with('_') ||
            std::ranges::any_of(adapterData("fields_of_no_account").asList(), isHarmless))
            continue;
        if (!before->isMap() || !value.isMap())
            names.push_back(name);
        for (const std::string &inner : changedFields(*before, value))
            names.push_back(name + '.' + inner);
    }
    return names;
}

} // namespace tensorgraft
