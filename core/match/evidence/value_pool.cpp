#include "core/match/evidence/value_pool.h"

#include "core/base/parallel.h"
#include "core/match/evidence/value_pieces.h"

#include <atomic>

namespace tensorgraft::matching {

ValuePool::ValuePool(const LayerTree &tree, const KeySet &taken)
{
    for (const Layer *layer : tree.layers()) {
        for (const Member &member : layer->members) {
            const Tensor &tensor = *member.tensor;
            if (tensor.hasData() && isReal(tensor.dtype()) && tensor.count() > 1 &&
                !taken.contains(member.key))
                members.push_back(member);
        }
    }
    prints.resize(members.size());
}

std::vector<std::size_t> ValuePool::varied(std::vector<std::size_t> ids, const Context &context)
{
    parallelFor(ids.size(), [&](std::size_t i, std::size_t) {
        const Tensor &tensor = *members[ids[i]].tensor;
        if (!prints[ids[i]])
            prints[ids[i]].emplace(momentsOf(tensor, context), tensor.dtype());
    });
    std::erase_if(ids, [&](std::size_t id) { return !prints[id]->isVaried(); });
    return ids;
}

FingerprintIndex ValuePool::indexOf(const std::vector<std::size_t> &ids) const
{
    FingerprintIndex index;
    for (const std::size_t id : ids)
        index.add(countOf(id), *prints[id], id);
    return index;
}

TensorLinks gather(const std::vector<std::size_t> &ids, const std::function<TensorLinks(std::size_t)> &find,
                   const Context &context)
{
    std::vector<TensorLinks> found(ids.size());
    std::atomic<std::int64_t> done = 0;
    parallelFor(ids.size(), [&](std::size_t i, std::size_t) {
        context.throwIfStopped();
        found[i] = find(ids[i]);
        context.progress(++done, std::ssize(ids));
    });
    TensorLinks links;
    for (const TensorLinks &some : found)
        links.insert(links.end(), some.begin(), some.end());
    return links;
}

TensorLinks wholeLinks(const ValuePools &pools, const Ids &ids, const Context &context)
{
    const FingerprintIndex index = pools[Source].indexOf(ids[Source]);
    const auto find = [&](std::size_t id) {
        const Member &to = pools[Target].members[id];
        TensorLinks links;
        for (const std::size_t candidate : index.near(to.tensor->count(), *pools[Target].prints[id])) {
            const Member &from = pools[Source].members[candidate];
            if (const auto explanation = relate(from.tensor, to.tensor, context))
                links.push_back(
                    {{from.key}, {to.key}, std::make_shared<LinkMethod>(learnedMethod(*explanation))});
        }
        return links;
    };
    return gather(ids[Target], find, context);
}

} // namespace tensorgraft::matching
