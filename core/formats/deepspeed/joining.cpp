// Stages 1 and 2 flatten a group and cut it into equal partitions. Stage 3 cuts each parameter into equal
// parts, with padding, and a rank's partitions are its parts in a row.

#include "core/formats/deepspeed/joining.h"

#include "core/base/checked.h"
#include "core/tensor/stored.h"
#include "core/tensor/views.h"

#include <algorithm>

namespace tensorgraft::deepspeed {
namespace {

TensorPtr joined(Tensors runs, const Parameter &parameter, DType dtype)
{
    if (runs.empty())
        return tensorInMemory(dtype, parameter.shape, "");
    return reshaped(concatenated(std::move(runs), 0), parameter.shape);
}

Partitions acrossRanks(const TrainedPartitions &trained, std::size_t index)
{
    Partitions partitions;
    partitions.reserve(trained.ranks.size());
    for (const Partitions &rank : trained.ranks)
        partitions.push_back(rank[index]);
    return partitions;
}

void joinGroup(const std::vector<Parameter> &parameters, const TrainedPartitions &trained, std::size_t group,
               JoinedParameters &all)
{
    const Partitions partitions = acrossRanks(trained, group);
    const bool isPadded = trained.paddings.isList() && group < trained.paddings.asList().size();
    const Shape paddings =
        isPadded ? trained.paddings.asList()[group].asIntegers() : Shape(parameters.size(), 0);
    if (paddings.size() != parameters.size() || std::ranges::any_of(paddings, [](auto n) { return n < 0; }))
        throwMisfit();
    std::int64_t used = 0;
    for (std::size_t i = 0; i < parameters.size(); ++i)
        used = checkedAdd(used, checkedAdd(elementCount(parameters[i].shape), paddings[i]));
    // A group is padded to a multiple of twice the ranks, and the last partitions may be saved without
    // that.
    const std::int64_t ranks = std::ssize(partitions);
    const std::int64_t full = partitions[0]->count();
    for (std::int64_t rank = 0, rest = used; rank < ranks; ++rank, rest -= std::min(rest, full)) {
        const std::int64_t count = partitions[rank]->count();
        if (count > full || count < std::min(rest, full) || (rank + 1 == ranks && rest > count))
            throwMisfit();
    }
    if (checkedMultiply(full, ranks) - used >= 2 * ranks)
        throwMisfit();

    std::size_t rank = 0;
    const auto advance = [&](std::int64_t count, Tensors *runs) {
        while (count > 0) {
            while (partitions.at(rank)->left() == 0)
                ++rank;
            const std::int64_t length = std::min(count, partitions[rank]->left());
            runs ? runs->push_back(partitions[rank]->take(length)) : partitions[rank]->skip(length);
            count -= length;
        }
    };
    for (std::size_t i = 0; i < parameters.size(); ++i) {
        Tensors runs;
        advance(elementCount(parameters[i].shape), &runs);
        advance(paddings[i], nullptr);
        all.emplace_back(parameters[i].name,
                         joined(std::move(runs), parameters[i], partitions[0]->values().dtype()));
    }
}

TensorPtr joinParts(const Parameter &parameter, const Partitions &partitions)
{
    std::int64_t rest = elementCount(parameter.shape);
    const std::int64_t each = checkedAdd(rest, std::ssize(partitions) - 1) / std::ssize(partitions);
    Tensors runs;
    for (const std::shared_ptr<Partition> &partition : partitions) {
        if (partition->left() < each)
            throwMisfit();
        const std::int64_t length = std::min(each, rest);
        if (length > 0)
            runs.push_back(partition->take(length));
        partition->skip(each - length);
        rest -= length;
    }
    return joined(std::move(runs), parameter, partitions[0]->values().dtype());
}

} // namespace

JoinedParameters joinFlatGroups(const Node &groups, const TrainedPartitions &trained, const Context &context)
{
    if (groups.children.size() != trained.ranks[0].size())
        throwMisfit();
    JoinedParameters all;
    for (std::size_t group = 0; group < groups.children.size(); ++group) {
        context.throwIfStopped();
        joinGroup(parametersIn(*groups.children[group].node), trained, group, all);
    }
    return all;
}

JoinedParameters joinCutParameters(const Node &groups, const TrainedPartitions &trained,
                                   const Context &context)
{
    const Partitions &first = trained.ranks[0];
    std::size_t next = 0;
    const auto hasMore = [&] {
        while (next < first.size() && first[next]->left() == 0)
            ++next;
        return next < first.size();
    };
    JoinedParameters all;
    for (const Child &group : groups.children) {
        context.throwIfStopped();
        for (const Parameter &parameter : parametersIn(*group.node)) {
            if (elementCount(parameter.shape) == 0)
                all.emplace_back(parameter.name, joined({}, parameter, DType::Float32));
            else if (hasMore())
                all.emplace_back(parameter.name, joinParts(parameter, acrossRanks(trained, next)));
            else
                throwMisfit();
        }
    }
    if (hasMore())
        throwMisfit();
    return all;
}

JoinedParameters joinFrozen(const std::vector<Parameter> &frozen, const std::vector<Partitions> &parts)
{
    JoinedParameters all;
    for (std::size_t i = 0; i < frozen.size(); ++i) {
        all.emplace_back(frozen[i].name, joinParts(frozen[i], parts[i]));
        if (std::ranges::any_of(parts[i], [](const auto &part) { return part->left() > 0; }))
            throwMisfit();
    }
    return all;
}

} // namespace tensorgraft::deepspeed
