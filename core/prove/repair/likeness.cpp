#include "core/prove/repair/likeness.h"

#include <algorithm>

namespace tensorgraft::proving {

Likeness::View::View(const Side &model)
    : side(model), heights(heightsOf(model.flow, model.layers)),
      tallest(heights.empty() ? 0 : std::ranges::max(heights))
{
}

const Outlook &Likeness::View::outlookOf(const Layer &layer)
{
    return outlooks.try_emplace(layer.output, layer.output, side.flow, side.layers).first->second;
}

int Likeness::View::shortfallOf(const Layer &layer) const
{
    return (layer.input < 0 ? tallest : heights[layer.input]) - heights[layer.output];
}

Likeness::Likeness(const Models &models) : m_student(models.student), m_teacher(models.teacher)
{
    for (const Layer &layer : models.teacher.layers.singles) {
        if (layer.mixes)
            m_byInputAndSize.emplace(std::pair(layer.input, layer.main().count()), &layer);
    }
}

double Likeness::distance(const Layer &own, const Layer &theirs) const
{
    const double apart = std::abs(m_student.shortfallOf(own) - m_teacher.shortfallOf(theirs));
    return m_student.outlookOf(own).distanceTo(m_teacher.outlookOf(theirs)) + apart / (apart + 1);
}

double Likeness::misfit(const Layer &own, const Layer &theirs) const
{
    const auto [first, last] = m_byInputAndSize.equal_range({theirs.input, theirs.main().count()});
    if (!own.mixes || !theirs.mixes || own.main().members() > 1 || theirs.main().members() > 1 ||
        own.main().count() != theirs.main().count())
        return 0;
    const double apart = distance(own, theirs);
    const auto [least, isNew] = m_least.try_emplace({&own, theirs.input}, apart);
    for (auto beside = first; isNew && beside != last; ++beside)
        least->second = std::min(least->second, distance(own, *beside->second));
    return std::max(0.0, apart - least->second);
}

} // namespace tensorgraft::proving
