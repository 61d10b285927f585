#pragma once

#include "core/prove/repair/guesses.h"
#include "core/prove/repair/precedents.h"
#include "core/prove/repair/revisions.h"
#include "core/prove/repair/roles.h"

namespace tensorgraft::proving {

/// A layer that is not chosen, and how many such lie before it.
struct Pending {
    const Layer *layer;
    int depth;
};

/// Where the student stops being settled, and what could be tried there.
class Frontier {
public:
    /// With `trustsGuesses`, a guess comes first even where those for like layers were wrong.
    Frontier(const Alignment &alignment, const Guesses &guesses, bool trustsGuesses);

    /// After each commit.
    void survey();

    const Window &window() const { return *m_window; }
    const Precedents &precedents() const { return m_precedents; }
    const std::vector<Pending> &pending() const { return m_pending; }
    const std::vector<NodeId> &open() const { return m_open; }
    /// The nodes whose inputs the suspects lead to.
    const std::vector<NodeId> &roots() const { return m_roots; }
    const Suspects &suspects() const { return m_suspects; }
    void markFruitless(const Layer &layer) { m_fruitless.insert(&layer); }

    /// Whether nothing is amiss so far, and no weight that the teacher has left could fill the next layers.
    bool lacksSources();
    /// Whether the weights that these would change are now from where the matcher has them.
    bool areAsGuessed(const Ways &ways) const;
    bool isInBundle(const Layer &layer, const Ways &ways) const;
    /// One of which no member is chosen, or null.
    const Layer *bundleWith(const Layer &layer) const;
    /// The first layers that wait, with a bundle in the place of its members if `bundles`.
    std::vector<Pending> upcoming(std::size_t count, bool bundles) const;
    /// Lets later blocks go on while the first layer waits. Until then, they could take what it needs.
    /// Returns false if they could already.
    bool passOver();
    /// Those that could run now. One that has found nothing before, such as a head that is new, comes last.
    std::vector<Pending> ready() const;
    /// What held for like layers: the first guess if it did, and else their own ways.
    Candidates trusted(const Pending &next);
    const Candidates &generated(const Pending &next, std::size_t offers);
    /// What the roles of its parts say of the layer and those beside it, where that is clear and none of the
    /// generated ways agrees.
    Candidates onlyByRoles(const Pending &next);
    /// All that roles suggest for the suspects and the layers that are ready.
    Candidates byRoles();
    const Layer *sourceLayerOf(const Candidate &candidate, const Layer &layer) const;
    Candidates revisions(CostRange range) const;
    Candidates factorsAndOffsets() const;
    /// Of the last layers before the outputs.
    Candidates exchangesOfHeads() const;

private:
    /// What the roles of a layer's parts say.
    struct Advice {
        Candidates likeliest;
        /// Each way for its kernel among those, and how much dearer it is than the first.
        std::vector<std::pair<Way, double>> kernels;
    };

    const Advice &adviceFor(const Layer &layer);
    /// A cost for ways that give the layer a part with another role.
    double doubtByRoles(const Layer &layer, const Ways &ways);
    /// Whether a layer beside their source fits far better.
    bool isMisplaced(const Layer &layer, const Ways &ways) const;

    const Alignment &m_alignment;
    const Guesses &m_guesses;
    const Side &m_student;
    bool m_trustsGuesses;
    Precedents m_precedents;
    Roles m_roles;
    /// The first layer that waited when later ones were last let ahead of it.
    const Layer *m_passedOver = nullptr;
    std::unordered_set<const Layer *> m_fruitless;

    std::optional<Window> m_window;
    std::vector<Pending> m_pending;
    std::vector<NodeId> m_open;
    std::vector<NodeId> m_roots;
    Suspects m_suspects;
    std::map<std::pair<const Layer *, std::size_t>, Candidates> m_generated;
    std::map<const Layer *, Advice> m_advice;
};

} // namespace tensorgraft::proving
