#include "core/match/evidence/value_probe.h"

#include "core/diff/rearrangement.h"
#include "core/diff/rounding.h"
#include "core/diff/value_relation.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <cmath>

namespace tensorgraft::matching {
namespace {

/// For the tensors that are read whole.
constexpr std::int64_t byteBudget = std::int64_t{64} << 20;
/// For the others: how many starts are read, and how many pairs of them compared.
constexpr std::int64_t startBudget = 4000;
constexpr std::int64_t comparisonBudget = 200;
constexpr std::int64_t startLength = 64;

constexpr std::size_t mostOfOneSize = 2000;
constexpr std::size_t enoughTargets = 12;
constexpr std::size_t enoughSizes = 3;

TensorPtr startOf(const TensorPtr &tensor)
{
    return sliced(reshaped(tensor, {tensor->count()}), 0, 0, std::min(tensor->count(), startLength));
}

/// Tries the tensors of one size at a time.
class Probe {
public:
    Probe(ValuePools &pools, const Context &context) : m_pools(pools), m_context{.stop = context.stop} {}

    bool hasSeenEnough() const { return m_targets >= enoughTargets && m_sizes >= enoughSizes; }
    bool findsShared(const Ids &ids, std::int64_t bytes)
    {
        if (bytes > m_bytesLeft)
            return findsByStarts(ids);
        m_bytesLeft -= bytes;
        return findsWhole(ids);
    }

private:
    bool findsWhole(Ids ids);
    bool findsByStarts(const Ids &ids);
    /// The first value of each tensor whose start is not constant.
    std::vector<std::pair<TensorPtr, double>> firstValues(const Ids &ids, Side side, std::size_t most);
    bool startAlike(const TensorPtr &source, const TensorPtr &target) const;

    ValuePools &m_pools;
    /// Without diagnostics: a guessed cast that overflows is no fault of the job.
    Context m_context;
    std::int64_t m_bytesLeft = byteBudget;
    std::int64_t m_startsLeft = startBudget;
    std::int64_t m_comparisonsLeft = comparisonBudget;
    std::size_t m_targets = 0;
    std::size_t m_sizes = 0;
};

bool Probe::findsWhole(Ids ids)
{
    ids[Target] = m_pools[Target].varied(ids[Target], m_context);
    ids[Target].resize(std::min(ids[Target].size(), enoughTargets));
    if (ids[Target].empty())
        return false;
    ids[Source] = m_pools[Source].varied(ids[Source], m_context);
    m_targets += ids[Target].size();
    ++m_sizes;
    return !wholeLinks(m_pools, ids, m_context).empty();
}

std::vector<std::pair<TensorPtr, double>> Probe::firstValues(const Ids &ids, Side side, std::size_t most)
{
    std::vector<std::pair<TensorPtr, double>> found;
    for (std::size_t i = 0; i < ids[side].size() && found.size() < most && m_startsLeft-- > 0; ++i) {
        m_context.throwIfStopped();
        const TensorPtr &tensor = m_pools[side].members[ids[side][i]].tensor;
        const std::vector<double> start =
            readDoubles(*tensor, 0, std::min(tensor->count(), startLength), m_context);
        if (std::ranges::adjacent_find(start, std::not_equal_to()) != start.end())
            found.emplace_back(tensor, start.front());
    }
    return found;
}

bool Probe::startAlike(const TensorPtr &source, const TensorPtr &target) const
{
    const auto fits = [&](const TensorPtr &moved) {
        return relateByCast(startOf(moved), startOf(target), m_context).has_value();
    };
    return fits(source) ||
           std::ranges::any_of(layoutsOf(source, target->shape()), fits, &Rearrangement::moved);
}

/// No order of the axes moves a tensor's first value.
bool Probe::findsByStarts(const Ids &ids)
{
    const auto targets = firstValues(ids, Target, enoughTargets);
    if (targets.empty())
        return false;
    m_targets += targets.size();
    ++m_sizes;
    const Rounding rounding(DType::BFloat16);
    for (const auto &[source, first] : firstValues(ids, Source, mostOfOneSize)) {
        for (const auto &[target, wanted] : targets) {
            if (std::abs(first - wanted) <= rounding.around(std::abs(wanted)) && m_comparisonsLeft-- > 0 &&
                startAlike(source, target))
                return true;
        }
    }
    return false;
}

bool isSmall(const ValuePool &pool)
{
    constexpr std::int64_t few = 64;
    return std::ssize(pool.members) <= few && std::ranges::all_of(pool.members, [](const Member &member) {
               return member.tensor->bytes() <= byteBudget / few;
           });
}

} // namespace

bool sharesValues(ValuePools &pools, const Context &context)
{
    struct Size {
        Ids ids;
        /// Stops growing past the budget.
        std::int64_t bytes = 0;
    };
    std::map<std::int64_t, Size> byCount;
    for (const Side side : {Source, Target}) {
        for (std::size_t id = 0; id < pools[side].members.size(); ++id) {
            Size &size = byCount[pools[side].countOf(id)];
            if (side == Target && size.ids[Target].size() == mostOfOneSize)
                continue;
            size.ids[side].push_back(id);
            size.bytes += std::min(pools[side].members[id].tensor->bytes(), byteBudget + 1 - size.bytes);
        }
    }
    std::multimap<std::int64_t, const Ids *> cheapestFirst;
    for (const auto &[count, size] : byCount) {
        if (!size.ids[Source].empty() && !size.ids[Target].empty())
            cheapestFirst.emplace(size.bytes, &size.ids);
    }
    Probe probe(pools, context);
    for (const auto &[bytes, ids] : cheapestFirst) {
        if (probe.hasSeenEnough())
            return false;
        if (probe.findsShared(*ids, bytes))
            return true;
    }
    // Every tensor may be split or fused, and a few small ones are quickly tried.
    return isSmall(pools[Source]) && isSmall(pools[Target]);
}

} // namespace tensorgraft::matching
