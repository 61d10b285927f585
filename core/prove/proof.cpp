#include "core/prove/proof.h"

#include "core/prove/reach.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tensorgraft::proving {
namespace {

using Kept = std::map<ValueId, Output>;

/// Also keeps the values that `kept` has an entry for.
Watcher keeping(Kept &kept, Watcher other)
{
    const auto wants = [other](ValueId value) { return other.wants && other.wants(value); };
    return {[&kept, wants](ValueId value) { return kept.contains(value) || wants(value); },
            [&kept, wants, sees = std::move(other.sees)](ValueId value, const Shape &shape,
                                                         std::span<const float> elements) {
                if (kept.contains(value))
                    kept[value] = {{}, shape, {elements.begin(), elements.end()}};
                if (wants(value))
                    sees(value, shape, elements);
            }};
}

std::string nameOf(const Output &output)
{
    return output.name.empty() ? "output" : output.name;
}

class Checker {
public:
    Checker(const Models &models, const Claim &claim)
        : m_models(models), m_claim(claim), m_reach(models.student), m_teachersReach(models.teacher)
    {
    }

    Proof run(Deadline deadline)
    {
        constexpr std::int64_t fewest = 3;
        // A trace has its values in between only for its first run.
        const std::int64_t first = m_models.teacher.program.isRecorded() && !m_claim.anchors.empty() ? 0 : 1;
        for (std::int64_t number = first; number < m_models.inputCount() && m_proof.holds(); ++number) {
            if (m_proof.inputs >= fewest &&
                (!m_reach.hasIdleExperts() || std::chrono::steady_clock::now() > deadline))
                break;
            checkInput(number);
        }
        if (m_proof.holds()) {
            m_proof.reached = m_reach.reached();
            m_proof.teachersReached = m_teachersReach.reached();
        }
        return std::move(m_proof);
    }

private:
    Outputs runStudent(std::int64_t number, const Change &code, const Watcher &watcher) const
    {
        Change given = m_models.studentsFixtures(number);
        given.add(m_claim.studentsWeights);
        given.add(code);
        return runOnce(m_models.student.flow, std::move(given), *m_models.interpreter, watcher,
                       m_models.context);
    }

    bool followsInputs(ValueId value) const
    {
        const Dataflow &flow = m_models.student.flow;
        std::vector<bool> isBefore(flow.graph.values.size());
        isBefore[value] = true;
        flow.markAncestors(isBefore);
        return std::ranges::any_of(flow.graph.inputs, [&](const compute::Graph::Port &input) -> bool {
            return isBefore[input.value];
        });
    }

    void checkInput(std::int64_t number)
    {
        Kept teachers;
        Kept own;
        for (const Anchor &anchor : m_claim.anchors) {
            own[anchor.own];
            std::ranges::for_each(anchor.teachers, [&](ValueId value) { teachers[value]; });
        }
        const Outputs wanted = m_models.runTeacher(number, m_claim.teachersWeights,
                                                   keeping(teachers, m_teachersReach.watcher()));
        const Outputs found = runStudent(number, m_claim.teachersCode, keeping(own, m_reach.watcher()));
        if (m_proof.inputs++ == 0)
            pair(wanted, found);

        std::vector<ValueId> agreeing;
        std::vector<ValueId> theirAgreeing;
        for (const auto &[theirs, ours] : m_pairs) {
            const double error = relativeError(wanted[theirs], found[ours]);
            m_proof.error = std::max(m_proof.error, error);
            const ValueId output = m_models.student.flow.graph.outputs[ours].value;
            // One that is saturated, or otherwise the same for every input, hides what leads to it.
            const bool responds =
                !followsInputs(output) || (!m_earlier.empty() && !agrees(m_earlier[theirs], wanted[theirs]));
            if (responds && !found[ours].isDiscrete) {
                agreeing.push_back(output);
                theirAgreeing.push_back(m_models.teacher.flow.graph.outputs[theirs].value);
            }
            if (!agrees(wanted[theirs], found[ours]))
                m_proof.failure =
                    fmt::format("the student's `{}` differs from the teacher's `{}`, by a relative {:.2g}",
                                nameOf(found[ours]), nameOf(wanted[theirs]), error);
        }
        for (const Anchor &anchor : m_claim.anchors) {
            const auto isKept = [&](ValueId value) { return !teachers[value].elements.empty(); };
            if (std::ranges::any_of(anchor.teachers,
                                    [&](ValueId value) { return agrees(teachers[value], own[anchor.own]); }))
                agreeing.push_back(anchor.own);
            else if (m_pairs.empty() && std::ranges::any_of(anchor.teachers, isKept))
                m_proof.failure = "the models differ before the layers that have no source";
        }
        if (m_pairs.empty() && m_claim.anchors.empty())
            m_proof.failure = "no output of the student has the size of one of the teacher's";
        m_reach.confirm(agreeing);
        m_teachersReach.confirm(theirAgreeing);
        m_earlier = wanted;

        constexpr std::int64_t measured = 3;
        if (!m_proof.holds() || m_proof.inputs > measured ||
            (m_claim.teachersCode.patches.empty() && m_claim.teachersCode.tensors.empty()))
            return;
        const Outputs unaided = runStudent(number, {}, keeping(own, {}));
        for (const auto &[theirs, ours] : m_pairs)
            m_proof.errorOfOwnCode =
                std::max(m_proof.errorOfOwnCode, relativeError(wanted[theirs], unaided[ours]));
        for (const Anchor &anchor : m_pairs.empty() ? m_claim.anchors : std::vector<Anchor>()) {
            std::vector<double> errors;
            errors.reserve(anchor.teachers.size());
            for (const ValueId value : anchor.teachers)
                errors.push_back(relativeError(teachers[value], own[anchor.own]));
            if (const double least = std::ranges::min(errors); std::isfinite(least))
                m_proof.errorOfOwnCode = std::max(m_proof.errorOfOwnCode, least);
        }
    }

    void pair(const Outputs &wanted, const Outputs &found)
    {
        const OutputPairing pairing = pairOutputs(wanted, found);
        const Dataflow &flow = m_models.teacher.flow;
        m_pairs = pairing.agreeing;
        std::ranges::copy(pairing.differing, std::back_inserter(m_pairs));
        std::vector<bool> matters(flow.graph.values.size());
        for (const auto &[theirs, ours] : m_pairs) {
            m_proof.paired.emplace_back(nameOf(wanted[theirs]), nameOf(found[ours]));
            matters[flow.graph.outputs[theirs].value] = true;
        }
        for (const std::size_t theirs : pairing.onlyTeacher)
            m_proof.onlyTeacher.push_back(nameOf(wanted[theirs]));
        for (const std::size_t ours : pairing.onlyStudent)
            m_proof.onlyStudent.push_back(nameOf(found[ours]));
        flow.markAncestors(matters);
        for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
            if (matters[flow.graph.stored[i].value])
                m_proof.teachersInUse.insert(flow.weightKeys[i]);
        }
    }

    const Models &m_models;
    const Claim &m_claim;
    Reach m_reach;
    Reach m_teachersReach;
    Outputs m_earlier;
    std::vector<std::pair<std::size_t, std::size_t>> m_pairs;
    Proof m_proof;
};

} // namespace

std::vector<Anchor> anchorsOf(const Alignment &alignment)
{
    const Dataflow &flow = alignment.student().flow;
    const std::vector<bool> &settled = alignment.now().studentSettled;
    std::set<ValueId> ends;
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        if (!flow.weightsAt[id].empty() && !settled[flow.node(id).results[0]])
            ends.insert(flow.data[id].begin(), flow.data[id].end());
    }
    for (const std::size_t output : alignment.now().pairing.onlyStudent)
        ends.insert(flow.graph.outputs[output].value);
    std::vector<Anchor> anchors;
    for (const ValueId end : ends) {
        Anchor anchor{end};
        for (ValueId value = 0; value < std::ssize(alignment.teacher().flow.graph.values); ++value) {
            if (alignment.arePartners(end, value))
                anchor.teachers.push_back(value);
        }
        if (!anchor.teachers.empty())
            anchors.push_back(std::move(anchor));
    }
    return anchors;
}

Proof check(const Models &models, const Claim &claim, Deadline deadline)
{
    return Checker(models, claim).run(deadline);
}

} // namespace tensorgraft::proving
