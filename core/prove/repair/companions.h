#pragma once

#include "core/prove/repair/patterns.h"

namespace tensorgraft::proving {

/// What a layer's biases and other small weights could be, once its main one has a source.
class Companions {
public:
    Companions(const Layer &layer, const Offers &offers, const Offers &derived, const Side &student)
        : m_layer(layer), m_offers(offers), m_derived(derived), m_student(student)
    {
    }

    Candidates kept(const Unit &unit) const;
    Candidates forUnit(const Unit &target, const Pattern &pattern) const;
    Candidates sumsFor(const Pattern &whole) const;

private:
    Candidates alongPattern(const Unit &target, const Pattern &pattern, const Unit &model,
                            const Unit &itsMain) const;
    double costOfSum() const;
    std::vector<const Unit *> biasesLike(const Unit &bias) const;
    Candidates aroundRows(const Unit &target, const Unit &source) const;
    Candidates repeatedBias(const Unit &target, const Unit &source) const;
    Candidates aroundKeyBias(const Unit &target, const Layer &layer) const;

    const Layer &m_layer;
    const Offers &m_offers;
    const Offers &m_derived;
    const Side &m_student;
};

} // namespace tensorgraft::proving
