#pragma once

#include "core/prove/trace/models.h"
#include "core/prove/trace/outlook.h"

namespace tensorgraft::proving {

/// Layers of one size that take one value all gain a partner in each other's places. What follows them tells
/// them apart before any run can.
class Likeness {
public:
    explicit Likeness(const Models &models);

    /// How much worse the teacher's layer fits the student's than the best of those beside it, from 0 to 2.
    double misfit(const Layer &own, const Layer &theirs) const;

private:
    struct View {
        explicit View(const Side &model);
        const Outlook &outlookOf(const Layer &layer);
        /// By how many layers its branch is shorter than the longest from its input.
        int shortfallOf(const Layer &layer) const;

        const Side &side;
        std::vector<int> heights;
        int tallest;
        std::unordered_map<ValueId, Outlook> outlooks;
    };

    double distance(const Layer &own, const Layer &theirs) const;

    mutable View m_student;
    mutable View m_teacher;
    std::multimap<std::pair<ValueId, std::int64_t>, const Layer *> m_byInputAndSize;
    mutable std::map<std::pair<const Layer *, ValueId>, double> m_least;
};

} // namespace tensorgraft::proving
