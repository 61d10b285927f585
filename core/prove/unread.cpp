#include "core/prove/unread.h"

#include "core/checkpoint/buffers.h"
#include "core/match/names/numbered_key.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

std::set<std::string> keysReadBy(const Side &side)
{
    std::set<std::string> keys;
    for (const compute::Graph::Stored &stored : side.flow.graph.stored) {
        if (!side.flow.users[stored.value].empty() && side.weights().findTensor(stored.key))
            keys.insert(side.firstTiedTo(stored.key));
    }
    for (const auto &[key, uses] : side.uses)
        keys.insert(key);
    return keys;
}

bool isMatrix(const Tensor &tensor)
{
    return std::ranges::count_if(tensor.shape(), [](std::int64_t size) { return size > 1; }) > 1;
}

/// "q.weight", for a layer in any block.
std::string kindOf(std::string_view key)
{
    return matching::NumberedKey(key.substr(matching::parentOf(matching::parentOf(key)).size())).skeleton;
}

/// The kinds of layer for which running has overturned the matcher's ops.
std::set<std::string> refutedKinds(const Alignment &alignment, const Guesses &guesses)
{
    std::set<std::string> kinds;
    for (const auto &[key, way] : alignment.ways()) {
        const Way *guess = guesses.find(key);
        if (guess && guess->signature() != way.signature())
            kinds.insert(kindOf(key));
    }
    return kinds;
}

} // namespace

std::vector<std::string> unreadWeightsOf(const Side &side)
{
    const std::set<std::string> read = keysReadBy(side);
    std::vector<std::string> unread;
    for (const Item *item : side.weights().items()) {
        const std::string key(side.weights().keyOf(*item));
        if (item->isTensor() && isFloating(item->tensor()->dtype()) && item->tensor()->count() > 0 &&
            !read.contains(side.firstTiedTo(key)) && !isDerivedBuffer(key, *item->tensor()))
            unread.push_back(key);
    }
    return unread;
}

Replacements linkedBuffers(const matching::TensorLinks &links, const Models &models)
{
    const std::set<std::string> read = keysReadBy(models.student);
    Replacements buffers;
    for (const matching::TensorLink &link : links) {
        const std::string key(link.to[0]);
        const TensorPtr tensor = models.teacher.weights().findTensor(link.from[0]);
        const bool isCopy = link.from.size() == 1 && link.to.size() == 1 && link.method->ops.empty();
        const bool isNamed = link.method->isSure() && link.method->evidence.kind != Evidence::Kind::Place;
        if (isCopy && isNamed && read.contains(key) && !models.student.uses.contains(key) &&
            tensor->hasData() && !isDerivedBuffer(key, *tensor))
            buffers[key] = tensor;
    }
    return buffers;
}

JudgedWays completed(const Alignment &alignment, const Guesses &guesses)
{
    const Side &teacher = alignment.teacher();
    const Side &student = alignment.student();
    const std::set<std::string> read = keysReadBy(student);
    const std::set<std::string> readInSource = keysReadBy(teacher);
    const std::set<std::string> refuted = refutedKinds(alignment, guesses);
    const bool hasUnreadLayers = std::ranges::any_of(unreadWeightsOf(teacher), [&](const std::string &key) {
        return isMatrix(*teacher.weights().findTensor(key));
    });

    JudgedWays ways;
    for (const auto &[key, way] : alignment.ways())
        ways[key] = {way};
    for (const Item *item : student.weights().items()) {
        const std::string key(student.weights().keyOf(*item));
        if (!item->isTensor() || ways.contains(key) || student.firstTiedTo(key) != key)
            continue;
        const Tensor &tensor = *item->tensor();
        std::optional<JudgedWay> link;
        if (const LinkMethodPtr method = guesses.methodOf(key))
            link = {*guesses.find(key), method->evidence, method->doubts};
        const auto isTaken = [&](const std::string &from) {
            return readInSource.contains(teacher.firstTiedTo(from));
        };
        const bool isLayer = isFloating(tensor.dtype()) && isMatrix(tensor) && !isDerivedBuffer(key, tensor);
        JudgedWay own{{tensor.hasData() ? Way::Kind::Keep : Way::Kind::Fill}};
        if (!tensor.hasData() && !isLayer)
            own.way.ops = {step("fill", {{"value", 0}})};

        if (read.contains(key)) {
            const bool isOwn =
                !student.uses.contains(key) && !alignment.maker().models.studentsBuffers.contains(key);
            if (isOwn && tensor.hasData())
                link = own;
        } else {
            if (link && !link->doubts.empty() && std::ranges::any_of(link->way.from, isTaken))
                link.reset();
            // A token that nothing reads blocks nothing. A whole layer may serve other inputs.
            if (!isLayer || !hasUnreadLayers) {
                link = link.value_or(own);
                link->doubts.clear();
            }
            if (link && link->way.kind == Way::Kind::Link && refuted.contains(kindOf(key)))
                link->doubts.push_back(
                    {Doubt::Kind::Unproved, "the graph never reads it, and like layers needed other ops"});
        }
        if (link)
            ways[key] = std::move(*link);
    }
    return ways;
}

} // namespace tensorgraft::proving
