#include "core/match/pairing.h"

namespace tensorgraft::matching {
namespace {

/// Empty unless every part has one.
std::vector<const Member *> membersOf(const Modules &parts, std::optional<Role> role)
{
    std::vector<const Member *> members;
    for (const Module *part : parts) {
        members.push_back(role ? part->member(*role) : &part->main());
        if (!members.back() || (role && members.back() == &part->main()))
            return {};
    }
    return members;
}

End endOf(const std::vector<const Member *> &members, Layout layout)
{
    End end{.layout = layout};
    for (const Member *member : members)
        end.shapes.push_back(member->tensor->shape());
    return end;
}

bool shareLayout(const Module &a, const Module &b)
{
    if (a.isTable && b.isTable)
        return true;
    return a.layout == Layout::Unknown && b.layout == Layout::Unknown &&
           lastSegment(a.main().key) == lastSegment(b.main().key);
}

/// What it costs that one module has tensors that the other lacks.
double costOfRoles(const Module &a, const Module &b)
{
    const auto differ = [&](Role role) { return (a.member(role) == nullptr) != (b.member(role) == nullptr); };
    if (a.main().role != b.main().role)
        return 4;
    return (differ(Role::Bias) ? 3 : 0) + (differ(Role::Mean) ? 5 : 0);
}

} // namespace

Modules Pairing::at(const std::vector<Modules> &parts, std::size_t i) const
{
    Modules modules;
    for (const Modules &instances : parts)
        modules.push_back(instances[i / (size() / instances.size())]);
    return modules;
}

std::vector<Strand> Fitter::strands(const Pairing &pairing, std::size_t instance)
{
    const Modules sources = pairing.sourcesAt(instance);
    const Modules targets = pairing.targetsAt(instance);
    const auto stack = static_cast<std::int64_t>(pairing.stackSize());
    std::vector<Strand> found;
    using Wanted = std::optional<Role>;
    for (const Wanted role :
         {Wanted(), Wanted(Role::Bias), Wanted(Role::Mean), Wanted(Role::Variance), Wanted(Role::Counter)}) {
        Strand strand{membersOf(sources, role), membersOf(targets, role)};
        if (strand.from.empty() || strand.to.empty())
            continue;
        const bool alike = role || shareLayout(*sources.front(), *targets.front());
        // Which layout they share matters only to a fusion, whose cut shows it.
        const Layout common = sources.size() == targets.size() ? Layout::OutputsLast : Layout::Unknown;
        const auto [at, isNew] =
            m_known.try_emplace({endOf(strand.from, alike ? common : sources.front()->layout),
                                 endOf(strand.to, alike ? common : targets.front()->layout),
                                 pairing.unstacks() ? -stack : stack});
        if (isNew) {
            const End &from = std::get<0>(at->first);
            const End &to = std::get<1>(at->first);
            at->second =
                stack == 1 ? fitsBetween(from, to) : stackedFitsBetween(from, to, stack, pairing.unstacks());
        }
        strand.fits = &at->second;
        if (role != Role::Counter || !strand.fits->empty())
            found.push_back(std::move(strand));
    }
    return found;
}

std::optional<double> Fitter::cost(const Pairing &pairing)
{
    const auto repeatsLast = [&](const std::vector<Modules> &parts, std::size_t i) {
        return std::ranges::all_of(parts, [&](const Modules &instances) {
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
        const std::vector<Strand> all = strands(pairing, i);
        if (std::ranges::any_of(all, [](const Strand &strand) { return strand.fits->empty(); }))
            return std::nullopt;
        worst = std::max(worst, all.front().fits->front().cost);
    }
    return worst + costOfRoles(*pairing.from.front().front(), *pairing.to.front().front());
}

} // namespace tensorgraft::matching
