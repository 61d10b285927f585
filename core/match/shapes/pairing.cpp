#include "core/match/shapes/pairing.h"

#include "core/match/shapes/transposed_kernels.h"

namespace tensorgraft::matching {
namespace {

/// Empty unless every part has one.
std::vector<const Member *> membersOf(const Layers &parts, std::optional<Role> role)
{
    std::vector<const Member *> members;
    for (const Layer *part : parts) {
        members.push_back(role ? part->member(*role) : &part->main());
        if (!members.back() || (role && members.back() == &part->main()))
            return {};
    }
    return members;
}

LinkEnd endOf(const std::vector<const Member *> &members, Layout layout)
{
    LinkEnd end{.layout = layout};
    for (const Member *member : members)
        end.shapes.push_back(member->tensor->shape());
    return end;
}

bool shareLayout(const Layer &a, const Layer &b)
{
    if (a.isTable && b.isTable)
        return true;
    return a.layout == Layout::Unknown && b.layout == Layout::Unknown &&
           lastSegment(a.main().key) == lastSegment(b.main().key);
}

/// What it costs that one layer has tensors that the other lacks.
double costOfRoles(const Layer &a, const Layer &b)
{
    const auto differ = [&](Role role) { return (a.member(role) == nullptr) != (b.member(role) == nullptr); };
    if (a.main().role != b.main().role)
        return 4;
    return (differ(Role::Bias) ? 3 : 0) + (differ(Role::Mean) ? 5 : 0);
}

} // namespace

Layers Pairing::at(const std::vector<Layers> &parts, std::size_t i) const
{
    Layers layers;
    for (const Layers &instances : parts)
        layers.push_back(instances[i / (size() / instances.size())]);
    return layers;
}

std::vector<RolePair> LayoutFinder::rolePairs(const Pairing &pairing, std::size_t instance)
{
    const Layers sources = pairing.sourcesAt(instance);
    const Layers targets = pairing.targetsAt(instance);
    const auto stack = static_cast<std::int64_t>(pairing.stackSize());
    std::vector<RolePair> found;
    using Wanted = std::optional<Role>;
    for (const Wanted role :
         {Wanted(), Wanted(Role::Bias), Wanted(Role::Mean), Wanted(Role::Variance), Wanted(Role::Counter)}) {
        RolePair pair{role, membersOf(sources, role), membersOf(targets, role)};
        if (pair.from.empty() || pair.to.empty())
            continue;
        const bool alike = role || shareLayout(*sources.front(), *targets.front());
        // Which layout they share matters only to a fusion, whose cut shows it.
        const Layout common = sources.size() == targets.size() ? Layout::OutputsLast : Layout::Unknown;
        const auto [at, isNew] = m_known.try_emplace(
            {endOf(pair.from, alike ? common : sources.front()->layout),
             endOf(pair.to, alike ? common : targets.front()->layout), pairing.unstacks() ? -stack : stack});
        if (isNew) {
            const LinkEnd &from = std::get<0>(at->first);
            const LinkEnd &to = std::get<1>(at->first);
            at->second = stack == 1 ? layoutOpsBetween(from, to)
                                    : stackedLayoutOpsBetween(from, to, stack, pairing.unstacks());
        }
        pair.chains = &at->second;
        if (role != Role::Counter || !pair.chains->empty())
            found.push_back(std::move(pair));
    }
    return found;
}

std::optional<double> LayoutFinder::cost(const Pairing &pairing)
{
    const auto repeatsLast = [&](const std::vector<Layers> &parts, std::size_t i) {
        return std::ranges::all_of(parts, [&](const Layers &instances) {
            const std::size_t each = pairing.size() / instances.size();
            return std::ranges::equal(
                instances[i / each]->members, instances[(i - 1) / each]->members,
                [](const Member &a, const Member &b) { return a.tensor->shape() == b.tensor->shape(); });
        });
    };
    double worst = 0;
    for (std::size_t i = 0; i < pairing.size(); ++i) {
        if (i > 0 && repeatsLast(pairing.from, i) && repeatsLast(pairing.to, i))
            continue;
        const std::vector<RolePair> all = rolePairs(pairing, i);
        if (std::ranges::any_of(all, [](const RolePair &pair) { return pair.chains->empty(); }))
            return std::nullopt;
        if (!pairing.isOneToOne() || !areTransposedKernels(*pairing.from.front()[i], *pairing.to.front()[i]))
            worst = std::max(worst, all.front().chains->front().cost);
    }
    return worst + costOfRoles(*pairing.from.front().front(), *pairing.to.front().front());
}

} // namespace tensorgraft::matching
