#pragma once

#include "core/match/evidence/tensor_link.h"
#include "core/prove/repair/way.h"

#include <set>

namespace tensorgraft::proving {

/// Where the search starts: what the matcher found, or the weights that `verify` was given.
class Guesses {
public:
    /// The links must outlive it.
    Guesses(const matching::TensorLinks &links, const WayMaker &maker);

    /// Null when there is none.
    const Way *find(const std::string &key) const;
    /// Empty unless each key has one.
    Ways forAll(const std::vector<std::string> &keys) const;
    /// The same with each alternative of the matcher's doubts, for heads of one of these sizes.
    std::vector<Ways> alternativesFor(const std::vector<std::string> &keys,
                                      const std::set<std::int64_t> &sizes) const;
    /// The matcher's, with its evidence and doubts; null when it has no link for the key.
    LinkMethodPtr methodOf(const std::string &key) const;
    const Ways &all() const { return m_ways; }

private:
    Ways waysOf(const matching::TensorLinks &members) const;

    const WayMaker &m_maker;
    Ways m_ways;
    /// One link, or those of a stack.
    std::map<std::string, std::shared_ptr<matching::TensorLinks>> m_links;
};

} // namespace tensorgraft::proving
