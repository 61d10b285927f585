#include "core/match/wiring.h"

#include "core/match/hazards.h"

#include <set>

namespace tensorgraft::matching {
namespace {

bool isSquare(const std::vector<Fit> &fits)
{
    return std::ranges::any_of(fits, [&](const Fit &fit) {
        return fit.transposes && fits.front().transposes && fit.transposes != fits.front().transposes;
    });
}

/// What the matrices that are not square show about those that are.
class Witnesses {
public:
    void hear(const Module &from, const Module &to, bool transposed)
    {
        if (!isMatrix(from, to))
            return;
        m_inBlock[{from.block(), from.main().leaf, to.main().leaf}].insert(transposed);
        if (from.main().leaf == to.main().leaf && transposed)
            m_unreliableLeaves.insert(from.main().leaf);
    }

    Fit choose(const Module &from, const Module &to, const std::vector<Fit> &fits) const
    {
        Fit fit = *likeliest(fits);
        if (!isSquare(fits) || !isMatrix(from, to) || (from.layoutShown && to.layoutShown))
            return fit;
        const auto heard = m_inBlock.find({from.block(), from.main().leaf, to.main().leaf});
        if (heard != m_inBlock.end() && heard->second.size() == 1) {
            std::vector<Fit> agreeing = fits;
            std::erase_if(agreeing,
                          [&](const Fit &other) { return other.transposes != *heard->second.begin(); });
            return *likeliest(agreeing);
        }
        if (heard != m_inBlock.end() || m_unreliableLeaves.contains(from.main().leaf))
            fit.doubt = "the matrix is square, and of the others some are transposed and some are not";
        return fit;
    }

private:
    /// Bare parameters outside any block have nothing to do with each other.
    static bool isMatrix(const Module &from, const Module &to)
    {
        const bool bare = from.main().leaf.empty() || to.main().leaf.empty();
        return !from.isTable && !to.isTable && (!bare || from.repeats > 0) &&
               (from.shape().size() == 2 || to.shape().size() == 2) && from.shape().size() < 4 &&
               to.shape().size() < 4;
    }

    std::map<std::array<std::string_view, 3>, std::set<bool>> m_inBlock;
    std::set<std::string_view> m_unreliableLeaves;
};

Witnesses witnessesOf(Models &models, const std::vector<Pairing> &pairings, const Links &known)
{
    Witnesses witnesses;
    const auto hear = [&](const Pairing &pairing, std::size_t instance) {
        const std::vector<Fit> &fits = *models.fitter.strands(pairing, instance).front().fits;
        if (!fits.empty() && fits.front().transposes && !isSquare(fits))
            witnesses.hear(*pairing.sourcesAt(instance).front(), *pairing.targetsAt(instance).front(),
                           *fits.front().transposes);
    };
    for (const Pairing &pairing : pairings) {
        hear(pairing, 0);
        hear(pairing, pairing.size() - 1);
    }
    for (const Link &link : known) {
        const Module *from = models.source.moduleOf(link.from.front());
        const Module *to = models.target.moduleOf(link.to.front());
        if (!from || !to || from->main().key != link.from.front() || from->shape().size() != 2)
            continue;
        const Shape &shape = from->shape();
        if (shape[0] != shape[1] && (to->shape() == shape || to->shape() == Shape{shape[1], shape[0]}))
            witnesses.hear(*from, *to, to->shape() != shape);
    }
    return witnesses;
}

Keys keysOf(const std::vector<const Member *> &members)
{
    Keys keys;
    for (const Member *member : members)
        keys.push_back(member->key);
    return keys;
}

} // namespace

int differingNumber(std::string_view a, std::string_view b)
{
    const Numbers first = NumberedKey(a).numbers;
    const auto at = std::ranges::mismatch(first, NumberedKey(b).numbers).in1;
    return at == first.end() ? -1 : static_cast<int>(at - first.begin());
}

Links wire(Models &models, const std::vector<Pairing> &pairings, const Links &known)
{
    if (pairings.empty())
        return {};
    const Witnesses witnesses = witnessesOf(models, pairings, known);
    const Hazards hazards(models.source, models.target);
    Links links;
    for (const Pairing &pairing : pairings) {
        const Module &from = *pairing.from.front().front();
        const Module &to = *pairing.to.front().front();
        const std::string doubt = pairing.doubt.empty() ? hazards.doubtAbout(from, to) : pairing.doubt;
        const bool stacks = pairing.stackSize() > 1 && !pairing.unstacks();
        const int stackedNumber =
            stacks ? differingNumber(from.main().key, pairing.from.front()[1]->main().key) : -1;
        std::map<const std::vector<Fit> *, std::shared_ptr<const Method>> methods;
        for (std::size_t i = 0; i < pairing.size(); ++i) {
            for (const Strand &strand : models.fitter.strands(pairing, i)) {
                if (strand.fits->empty())
                    continue;
                std::shared_ptr<const Method> &method = methods[strand.fits];
                if (!method) {
                    const Module &source = *pairing.sourcesAt(i).front();
                    const Module &target = *pairing.targetsAt(i).front();
                    const bool isMain = strand.from.front() == &source.main();
                    Fit fit = isMain ? witnesses.choose(source, target, *strand.fits) : strand.fits->front();
                    if (isMain && pairing.from.size() == pairing.to.size() && pairing.stackSize() == 1)
                        hazards.mendFlattening(source, target, fit);
                    method = std::make_shared<Method>(
                        Method{fit.ops, fit.what, pairing.reason, doubt.empty() ? fit.doubt : doubt});
                }
                links.push_back(
                    {keysOf(strand.from), keysOf(strand.to), method, stackedNumber,
                     pairing.unstacks() ? static_cast<std::int64_t>(i % pairing.stackSize()) : -1});
            }
        }
    }
    return links;
}

} // namespace tensorgraft::matching
