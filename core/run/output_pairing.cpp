#include "core/run/output_pairing.h"

#include <algorithm>

namespace tensorgraft {
namespace {

bool isPosition(const std::string &name)
{
    return name.find_first_not_of("0123456789/") == std::string::npos;
}

/// Among those that have no partner yet.
void pairWhere(OutputPartners &partners, std::size_t students,
               const std::function<bool(std::size_t, std::size_t)> &fit)
{
    std::vector<bool> isTaken(students);
    for (const std::optional<std::size_t> &partner : partners) {
        if (partner)
            isTaken[*partner] = true;
    }
    for (std::size_t ours = 0; ours < partners.size(); ++ours) {
        for (std::size_t theirs = 0; theirs < students && !partners[ours]; ++theirs) {
            if (!isTaken[theirs] && fit(ours, theirs)) {
                partners[ours] = theirs;
                isTaken[theirs] = true;
            }
        }
    }
}

} // namespace

OutputPartners partnersByName(const KeyedTensors &teacher, const KeyedTensors &student)
{
    const bool areNamedAlike =
        std::ranges::is_permutation(teacher, student, {}, &KeyedTensor::name, &KeyedTensor::name);
    OutputPartners partners(teacher.size());
    pairWhere(partners, student.size(), [&](std::size_t a, std::size_t b) {
        return teacher[a].name == student[b].name && (areNamedAlike || !isPosition(teacher[a].name));
    });
    return partners;
}

OutputPartners partnersOf(const KeyedTensors &teacher, const KeyedTensors &student,
                          const OutputEvidence &evidence)
{
    OutputPartners partners = partnersByName(teacher, student);
    const auto haveOneShape = [&](std::size_t a, std::size_t b) {
        return teacher[a].tensor->shape() == student[b].tensor->shape();
    };
    const auto tellNothing = [&](std::size_t /*a*/, std::size_t /*b*/) {
        for (std::size_t ours = 0; ours < partners.size(); ++ours) {
            const std::optional<std::size_t> theirs = partners[ours];
            if (theirs && (!haveOneShape(ours, *theirs) || evidence.isTelling(ours)))
                return false;
        }
        return true;
    };
    pairWhere(partners, student.size(), evidence.agree);
    pairWhere(partners, student.size(), haveOneShape);
    pairWhere(partners, student.size(), [&](std::size_t a, std::size_t b) {
        return teacher[a].tensor->count() == student[b].tensor->count();
    });
    pairWhere(partners, student.size(), [](std::size_t a, std::size_t b) { return a == 0 && b == 0; });
    pairWhere(partners, student.size(), tellNothing);
    return partners;
}

} // namespace tensorgraft
