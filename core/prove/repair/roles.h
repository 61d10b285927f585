#pragma once

#include "core/prove/repair/channels.h"
#include "core/prove/repair/window.h"

namespace tensorgraft::proving {

/// Both models cut the outputs of their products into parts, such as queries, gates or shifts, however these
/// are stored. Pairing the parts by what is done to them says which row goes where.
class Roles {
public:
    explicit Roles(const Alignment &alignment);

    /// For each of the first few products among the layers, with those that take the same input and the
    /// layers that follow them channel by channel.
    Candidates around(const std::vector<const Layer *> &layers, const Window &window);
    /// The likeliest few for the layer and those beside it. None where neither model has parts there.
    Candidates likeliestFor(const Layer &layer, const Window &window);
    /// Whether a product with a recurrent cell's state is added to the layer's.
    bool isOfCell(const Layer &layer);

private:
    using Group = std::vector<Channels>;

    /// The products that take the same values as this one, and itself.
    Group groupOf(const Layer &layer, const Side &side);
    /// With their costs, the teacher's own layers first.
    std::vector<std::pair<double, Group>> sourcesFor(const Layer &layer, const Window &window);
    const Channels *channelsAt(const Layer &layer, const Side &side);

    const Alignment &m_alignment;
    std::map<const Side *, Terms> m_terms;
    std::map<const Layer *, std::optional<Channels>> m_channels;
};

} // namespace tensorgraft::proving
