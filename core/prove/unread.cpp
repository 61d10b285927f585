#include "core/prove/unread.h"

#include "core/checkpoint/buffers.h"
#include "core/match/names/numbered_key.h"
#include "core/prove/idle.h"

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

/// The one way that the same weight of other blocks has, with this block's number in its sources.
std::optional<Way> wayOfOtherBlocks(const std::string &key, const Alignment &alignment,
                                    const std::set<std::string> &idle)
{
    const matching::NumberedKey own(key);
    constexpr int mostBlocks = 3;
    int blocks = 0;
    std::map<std::string, Way> found;
    for (const auto &[other, way] : alignment.ways()) {
        const matching::NumberedKey theirs(other);
        const int at = theirs.skeleton == own.skeleton && !idle.contains(other)
                           ? matching::differingNumber(key, other)
                           : -1;
        if (at < 0 ||
            !std::equal(own.numbers.begin() + at + 1, own.numbers.end(), theirs.numbers.begin() + at + 1))
            continue;
        if (++blocks > mostBlocks)
            break;
        if (way.kind != Way::Kind::Link || way.part >= 0)
            return std::nullopt;
        Way moved = way;
        for (std::string &source : moved.from) {
            const matching::NumberedKey old(source);
            const auto isCounterpart = [&](const auto &entry) {
                matching::NumberedKey next(entry.second);
                const int place =
                    next.skeleton == old.skeleton ? matching::differingNumber(source, entry.second) : -1;
                if (place >= 0)
                    next.numbers[place] -= own.numbers[at] - theirs.numbers[at];
                return place >= 0 && next.numbers == old.numbers;
            };
            const auto &keys = alignment.teacher().firstKeys;
            if (std::ranges::count_if(keys, isCounterpart) != 1)
                return std::nullopt;
            source = std::ranges::find_if(keys, isCounterpart)->second;
        }
        found.try_emplace(moved.signature(), moved);
    }
    // The blocks' numbers may shift further on, and then that source is another block's.
    const auto hasIt = [&](const auto &entry) {
        return !idle.contains(entry.first) && found.contains(entry.second.signature());
    };
    if (found.size() != 1 || std::ranges::any_of(alignment.ways(), hasIt))
        return std::nullopt;
    try {
        return alignment.maker().make(key, found.begin()->second) ? std::optional(found.begin()->second)
                                                                  : std::nullopt;
    } catch (const Error &) {
        // This block's sizes are others.
        return std::nullopt;
    }
}

} // namespace

bool isLikeProved(const std::string &key, const JudgedWays &ways, const std::set<std::string> &proved)
{
    const Way &way = ways.at(key).way;
    const auto isAlike = [&](const std::string &other) {
        return ways.contains(other) && kindOf(other) == kindOf(key) &&
               matching::sameSteps(ways.at(other).way.ops, way.ops) &&
               std::ranges::equal(ways.at(other).way.from, way.from, {}, kindOf, kindOf);
    };
    return way.kind == Way::Kind::Link && std::ranges::any_of(proved, isAlike) &&
           std::ranges::count(ways, way.signature(),
                              [](const auto &entry) { return entry.second.way.signature(); }) == 1;
}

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
    const std::set<std::string> idle = idleWeightsOf(student, alignment.ways());
    for (const auto &[key, way] : alignment.ways())
        ways[key] = {idle.contains(key) ? wayOfOtherBlocks(key, alignment, idle).value_or(way) : way};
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
        } else if (const std::optional<Way> like = wayOfOtherBlocks(key, alignment, idle)) {
            if (!link || link->way.signature() != like->signature())
                link = {*like};
            link->doubts.clear();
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
