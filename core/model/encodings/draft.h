#pragma once

#include "core/model/encodings/search.h"

namespace tensorgraft::encodings {

/// A weight's parts by their roles, such as "scale", whatever their keys are.
struct Parts {
    std::vector<std::string> roles;
    Tensors tensors;

    /// Null when absent.
    TensorPtr find(std::string_view role) const;
    /// Throws Error when absent.
    TensorPtr at(std::string_view role) const;
};

/// Reads nothing, and throws Error when the parts do not fit. It outlives the search.
using Decoder = std::function<TensorPtr(const Parts &)>;

/// A composite in the making. Its parts are taken at once, so every draft must be finished.
class Draft {
public:
    /// `key` is the plain weight's.
    Draft(Search &search, std::string key, std::string encoding,
          Composite::Kind kind = Composite::Kind::Quantised);

    Composite &composite() { return m_composite; }
    const Parts &parts() const { return m_parts; }
    const Scheme &scheme() const { return m_search.schemeOf(m_composite.key); }

    /// Whether the key was there, and free. An empty one is not.
    bool take(std::string role, const std::string &key);
    /// As compressed-tensors names them.
    void takeZerosAndGroups();
    /// What a quantised layer has beside its weight: the scales of its activations, and the like.
    void takeByProducts();
    /// Whatever else is named as a part of the weight. Nobody knows what it means, so it is an obstacle.
    void takeUnknownParts();
    /// For the quantisers that turn `[in, out]` layers into linear ones: the value is turned back.
    void restoreOrientation();

    /// A small part's elements. Each throws Error when it is absent, large or without values.
    std::vector<double> readNumbers(std::string_view role) const;
    Value readJson(std::string_view role) const;

    /// The first cause is kept.
    void refuse(const std::string &obstacle);
    /// Adds the composite to the search. An Error from `prepare`, or from its decoder, is the obstacle.
    void finish(const std::function<Decoder()> &prepare);
    void finishWith(const Decoder &decoder);
    void finishRefused(const std::string &obstacle);

private:
    TensorPtr readable(std::string_view role) const;

    Search &m_search;
    Composite m_composite;
    Parts m_parts;
};

} // namespace tensorgraft::encodings
