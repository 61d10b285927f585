#include "core/prove/repair/roles.h"

#include "core/prove/repair/routes.h"
#include "core/prove/repair/rows.h"

#include <algorithm>
#include <set>

namespace tensorgraft::proving {
namespace {

using Holder = Channels::Holder;

constexpr std::size_t mostSideBySide = 12;
constexpr std::size_t mostPairings = 24;

/// Products that take one input.
using Group = std::vector<Channels>;

/// A product's place in its group, and one of its channels.
using Channel = std::pair<std::size_t, std::int64_t>;

struct Piece {
    std::size_t product;
    const Channels::Part *part;

    bool operator==(const Piece &) const = default;
};

/// In the order in which the code uses them.
using Pieces = std::vector<Piece>;

struct Pairing {
    double cost = 0;
    /// The teacher's pieces, whose channels go to those of the student's in turn.
    Pieces theirs;
};

std::vector<Pieces> partitionsOf(const Group &group)
{
    constexpr int deepest = 4;
    std::vector<Pieces> all;
    for (const auto &[depth, withTurned] :
         {std::pair(deepest, false), {deepest, true}, {2, false}, {1, false}, {0, false}}) {
        Pieces pieces;
        for (std::size_t product = 0; product < group.size(); ++product) {
            for (const Channels::Part *part : group[product].partition(depth, withTurned))
                pieces.push_back({product, part});
        }
        std::ranges::stable_sort(pieces, {}, [](const Piece &piece) { return piece.part->firstUse; });
        if (std::ranges::count(all, pieces) == 0)
            all.push_back(std::move(pieces));
    }
    return all;
}

std::set<std::size_t> seamsOf(const Pieces &pieces)
{
    std::set<std::size_t> seams = {0};
    for (const Piece &piece : pieces)
        seams.insert(*seams.rbegin() + piece.part->channels.size());
    return seams;
}

/// Where one model cuts finer than the other.
std::vector<Pairing> runsFor(const Pieces &own, const Pieces &theirs)
{
    constexpr std::size_t mostOrdered = 5;
    const std::set<std::size_t> seams = seamsOf(own);
    std::vector<Pairing> all;
    if (theirs.size() > mostOrdered || *seams.rbegin() != *seamsOf(theirs).rbegin())
        return all;
    for (const auto &[turns, order] : ordersOf(theirs.size())) {
        Pairing pairing{1 + 0.05 * turns};
        for (const std::int64_t place : order)
            pairing.theirs.push_back(theirs[place]);
        const std::set<std::size_t> others = seamsOf(pairing.theirs);
        if (all.size() < mostPairings &&
            (std::ranges::includes(seams, others) || std::ranges::includes(others, seams)))
            all.push_back(std::move(pairing));
    }
    return all;
}

std::vector<Pairing> pairingsOf(const Pieces &own, const Pieces &theirs)
{
    constexpr std::size_t mostPieces = 256;
    std::vector<Pairing> best(own.size() <= theirs.size() && theirs.size() <= mostPieces ? 1 : 0);
    for (const Piece &piece : own) {
        std::vector<Pairing> longer;
        for (const Pairing &before : best) {
            double passed = 0;
            for (const Piece &other : theirs) {
                if (other.part->channels.size() != piece.part->channels.size() ||
                    std::ranges::count(before.theirs, other) > 0)
                    continue;
                Pairing &next = longer.emplace_back(before);
                next.cost += piece.part->outlook.distanceTo(other.part->outlook) + 0.05 * passed++;
                next.theirs.push_back(other);
            }
        }
        std::ranges::stable_sort(longer, {}, &Pairing::cost);
        longer.resize(std::min(longer.size(), mostPairings));
        best = std::move(longer);
    }
    // What even the best must pay comes from the libraries' styles.
    const double least = best.empty() ? 0 : best[0].cost;
    for (Pairing &pairing : best)
        pairing.cost += least / static_cast<double>(own.size()) - least;
    return best.empty() ? runsFor(own, theirs) : best;
}

std::vector<Channel> channelsOf(const Pieces &pieces)
{
    std::vector<Channel> all;
    for (const Piece &piece : pieces) {
        for (const std::int64_t channel : piece.part->channels)
            all.emplace_back(piece.product, channel);
    }
    return all;
}

/// Makes the student's weights from the teacher's rows, for one pairing of their channels.
class Dealer {
public:
    Dealer(const Group &own, const Group &theirs)
        : m_own(own), m_theirRows(rowsOf(theirs)), m_ownRows(rowsOf(own))
    {
        for (const Channels &product : theirs) {
            const Term &kernel = product.holders.at(0).rows;
            m_knowsBiases = m_knowsBiases && !product.hasOtherWeights;
            m_zeros.push_back(kernel.reshaped({kernel.count()})
                                  .sliced(0, 0, kernel.shape[0])
                                  .then(step("fill", {{"value", 0}})));
        }
    }

    /// Empty unless every product gets its kernel.
    Ways dealt(const Pieces &own, const Pieces &theirs)
    {
        const std::vector<Channel> from = channelsOf(theirs);
        m_sources.clear();
        for (const Channel &channel : channelsOf(own))
            m_sources[channel] = from.at(m_sources.size());
        Ways ways;
        for (std::size_t product = 0; product < m_own.size(); ++product) {
            for (const Holder &holder : m_own[product].holders) {
                if (const std::optional<Way> way = wayFor(holder, product))
                    ways[holder.unit->keys[0]] = *way;
                else if (holder.role == "kernel")
                    return {};
            }
        }
        return ways;
    }

private:
    using RowsByRole = std::map<std::string, std::map<Channel, Row>>;

    static RowsByRole rowsOf(const Group &group)
    {
        RowsByRole rows;
        for (std::size_t product = 0; product < group.size(); ++product) {
            for (const Holder &holder : group[product].holders) {
                for (std::int64_t row = 0; row < std::ssize(holder.channels); ++row)
                    rows[holder.role].try_emplace({product, holder.channels[row]}, Row{&holder.rows, row});
            }
        }
        return rows;
    }

    /// Zeros stand for a bias that the teacher lacks, and for the rows that `skipped` has. None if that is
    /// all.
    std::optional<Term> taken(const Holder &holder, std::size_t product, const std::string &role,
                              const std::map<Channel, Row> &skipped = {})
    {
        std::vector<Row> rows;
        bool hasAny = false;
        for (const std::int64_t channel : holder.channels) {
            const Channel source = m_sources.at({product, channel});
            const auto found = m_theirRows[role].find(source);
            const bool has = found != m_theirRows[role].end() && !skipped.contains({product, channel});
            if (!has && !role.ends_with("bias"))
                return std::nullopt;
            rows.push_back(has ? found->second : Row{&m_zeros[source.first], source.second});
            hasAny = hasAny || has;
        }
        return hasAny ? gathered(rows) : std::nullopt;
    }

    std::optional<Way> wayFor(const Holder &holder, std::size_t product)
    {
        std::optional<Term> rows = taken(holder, product, holder.role);
        if (holder.role == "bias") {
            // Where the student has one bias for a cell's two products, it is the sum.
            const std::optional<Term> second = taken(holder, product, "state bias", m_ownRows["state bias"]);
            rows = rows && second ? combined("add", *rows, *second) : rows ? rows : second;
        }
        if (!holder.rows.isLayoutOnly())
            return std::nullopt;
        if (!rows && holder.role.ends_with("bias") && m_knowsBiases)
            return filled(*holder.unit, 0, 0).ways.begin()->second;
        if (!rows || rows->count() != holder.rows.count())
            return std::nullopt;
        const Term stored = storedLike(rows->reshaped(holder.rows.shape), holder.rows, holder.unit->shape);
        return Way{.from = stored.from, .ops = stored.ops};
    }

    const Group &m_own;
    RowsByRole m_theirRows;
    RowsByRole m_ownRows;
    std::vector<Term> m_zeros;
    bool m_knowsBiases = true;
    std::map<Channel, Channel> m_sources;
};

/// A layer has ways for all of its weights or for none.
Ways withWholeLayers(Ways ways, const Side &student)
{
    for (const Layer &layer : student.layers.singles) {
        const std::vector<std::string> keys = layer.keys();
        if (!std::ranges::all_of(keys, [&](const std::string &key) { return ways.contains(key); }))
            std::ranges::for_each(keys, [&](const std::string &key) { ways.erase(key); });
    }
    return ways;
}

Candidates candidatesBetween(const Group &own, const Group &theirs, std::size_t most, const Side &student)
{
    std::vector<std::pair<Pairing, const Pieces *>> pairings;
    const std::vector<Pieces> partitions = partitionsOf(own);
    const std::vector<Pieces> others = partitionsOf(theirs);
    for (std::size_t a = 0; a < partitions.size(); ++a) {
        for (std::size_t b = 0; b < others.size(); ++b) {
            for (Pairing &pairing : pairingsOf(partitions[a], others[b]))
                pairings.emplace_back(std::move(pairing), &partitions[a]).first.cost +=
                    0.15 * static_cast<double>(a + b);
        }
    }
    std::ranges::stable_sort(pairings, {}, [](const auto &entry) { return entry.first.cost; });
    pairings.resize(std::min(pairings.size(), most));
    Dealer dealer(own, theirs);
    Candidates all;
    for (const auto &[pairing, pieces] : pairings) {
        if (Ways ways = withWholeLayers(dealer.dealt(*pieces, pairing.theirs), student); !ways.empty())
            all.push_back({pairing.cost, std::move(ways)});
    }
    return all;
}

/// With the fold in the place of its kernel and all that follows.
Channels folded(Channels channels, const Layer &derived)
{
    const Shape all = channels.holders.at(0).channels;
    const auto held = [&](const char *role, const Unit &unit, std::size_t axis) {
        return Holder{role, &unit, withAxisFirst(unit.term.value(), axis), all};
    };
    Holder kernel = held("kernel", derived.main(), derived.outputAxis.value_or(0));
    if (kernel.rows.shape[0] != std::ssize(all))
        return channels;
    channels.holders = {std::move(kernel)};
    if (derived.units.size() > 1 && derived.units[1].shape == Shape{std::ssize(all)})
        channels.holders.push_back(held("bias", derived.units[1], 0));
    return channels;
}

} // namespace

Roles::Roles(const Alignment &alignment) : m_alignment(alignment) {}

const Channels *Roles::channelsAt(const Layer &layer, const Side &side)
{
    const auto [at, isNew] = m_channels.try_emplace(&layer);
    if (isNew && layer.mixes && layer.main().members() == 1)
        at->second =
            channelsOf(layer, side, m_terms.try_emplace(&side, side.flow, side.weights()).first->second);
    return at->second && !at->second->holders.empty() && at->second->holders[0].role == "kernel"
               ? &*at->second
               : nullptr;
}

Candidates Roles::around(const std::vector<const Layer *> &layers, const Window &window)
{
    constexpr std::size_t mostInputs = 4;
    const Side &student = m_alignment.student();
    std::set<ValueId> inputs;
    Candidates all;
    for (const Layer *layer : layers) {
        const Channels *alone = channelsAt(*layer, student);
        if (inputs.size() == mostInputs || !alone || !inputs.insert(layer->input).second)
            continue;
        const Group own = groupOf(*layer, student);
        for (const auto &[cost, theirs] : sourcesFor(*layer, window)) {
            const double base = cost + 0.2 * static_cast<double>(inputs.size());
            append(all, candidatesBetween(own, theirs, 2 * mostPairings, student), base);
            if (own.size() > 1)
                append(all, candidatesBetween({*alone}, theirs, mostPairings, student), base + 0.5);
        }
    }
    std::unordered_set<std::string> seen;
    sortByCost(all);
    std::erase_if(all, [&](const Candidate &one) { return !seen.insert(signatureOf(one.ways)).second; });
    return all;
}

Candidates Roles::likeliestFor(const Layer &layer, const Window &window)
{
    constexpr std::size_t most = 8;
    const Side &student = m_alignment.student();
    if (!channelsAt(layer, student))
        return {};
    const Group own = groupOf(layer, student);
    const std::vector<std::pair<double, Group>> sources = sourcesFor(layer, window);
    const auto isWhole = [](const Group &group) { return group.size() == 1 && group[0].parts.size() == 1; };
    if (sources.empty() || (isWhole(own) && isWhole(sources[0].second)))
        return {};
    const auto hasNorm = [](const Group &group) {
        return std::ranges::count(group[0].holders, "1 running_var", &Holder::role) > 0;
    };
    // A batch norm that the student lacks has been folded in.
    const bool isFolded = hasNorm(sources[0].second) && !hasNorm(own);
    return isFolded ? Candidates() : candidatesBetween(own, sources[0].second, most, student);
}

bool Roles::isOfCell(const Layer &layer)
{
    const Channels *channels = channelsAt(layer, m_alignment.student());
    return channels && std::ranges::count(channels->holders, "state kernel", &Holder::role) > 0;
}

Group Roles::groupOf(const Layer &layer, const Side &side)
{
    const auto valuesOf = [&](const Layer &one) {
        return one.input < 0                     ? -1
               : &side == &m_alignment.student() ? m_alignment.partnerOf(one.input)
                                                 : m_alignment.trace().firstLike(one.input);
    };
    Group group;
    std::set<std::string> kernels;
    for (const Layer &other : side.layers.singles) {
        const bool isBeside = &other == &layer || (layer.input >= 0 && other.input == layer.input) ||
                              (valuesOf(layer) >= 0 && valuesOf(other) == valuesOf(layer));
        const Channels *channels =
            isBeside && group.size() < mostSideBySide ? channelsAt(other, side) : nullptr;
        if (channels && kernels.insert(channels->holders[0].rows.signature()).second)
            group.push_back(*channels);
    }
    return group;
}

std::vector<std::pair<double, Group>> Roles::sourcesFor(const Layer &layer, const Window &window)
{
    constexpr std::size_t mostInputs = 2;
    constexpr std::size_t mostOffers = 16;
    const Side &teacher = m_alignment.teacher();
    std::vector<std::pair<double, Group>> sources;
    std::set<ValueId> inputs;
    for (const Offer &offer : window.offersFor(layer, 0, mostOffers)) {
        if (inputs.size() < mostInputs && channelsAt(*offer.layer, teacher) &&
            inputs.insert(offer.layer->input).second)
            sources.emplace_back(offer.cost, groupOf(*offer.layer, teacher));
    }
    std::map<DerivedLayer::Kind, std::pair<double, Group>> folds;
    for (const Offer &offer : window.derivedOffersFor(layer, 0, mostOffers)) {
        const Channels *plain = channelsAt(*offer.derived->base, teacher);
        if (plain && offer.sharesInput && offer.derived->kind < DerivedLayer::Kind::Sum)
            folds.try_emplace(offer.derived->kind, offer.cost, Group())
                .first->second.second.push_back(folded(*plain, *offer.layer));
    }
    for (auto &[kind, source] : folds)
        sources.push_back(std::move(source));
    return sources;
}

} // namespace tensorgraft::proving
