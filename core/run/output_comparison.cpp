#include "core/run/output_comparison.h"

#include "core/base/text.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cmath>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;
using Status = OutputPair::Status;

Diagnostics remarksOnPairing(const std::vector<OutputPair> &outputs)
{
    std::vector<std::string> renamed;
    KeyedTensors alone[2];
    for (const OutputPair &pair : outputs) {
        if (!pair.isPaired())
            alone[pair.teacher.tensor ? 0 : 1].push_back(pair.teacher.tensor ? pair.teacher : pair.student);
        else if (pair.teacher.name != pair.student.name && outputs.size() > 1)
            renamed.push_back(
                fmt::format("{} with {}", listNames({pair.teacher}), listNames({pair.student})));
    }
    Diagnostics remarks;
    if (!renamed.empty())
        remarks.push_back(
            {Severity::Note, "outputs", "outputs of other names are paired: " + listSome(renamed, 6)});
    for (const int side : {0, 1}) {
        if (!alone[side].empty()) {
            remarks.push_back({Severity::Note, "outputs",
                               fmt::format("not compared, since only the {} has them: {}",
                                           side == 0 ? "teacher" : "student", listNames(alone[side]))});
        }
    }
    return remarks;
}

bool holdsReals(const TensorPtr &tensor)
{
    return tensor && isReal(tensor->dtype()) && tensor->hasData();
}

bool hasTop1(const Tensor &output)
{
    return output.rank() > 1 && output.shape().back() > 1;
}

std::int64_t sameTop1In(const Tensor &a, const Tensor &b, const Context &context)
{
    const std::int64_t width = a.shape().back();
    const std::int64_t step = std::max<std::int64_t>((1 << 18) / width, 1) * width;
    // A row with NaN has no largest element.
    const auto largest = [](std::span<const double> row, std::int64_t none) {
        return std::ranges::any_of(row, [](double value) { return std::isnan(value); })
                   ? none
                   : std::ranges::max_element(row) - row.begin();
    };
    std::int64_t same = 0;
    for (std::int64_t first = 0; first < a.count(); first += step) {
        const std::vector<double> as = readDoubles(a, first, std::min(step, a.count() - first), context);
        const std::vector<double> bs = readDoubles(b, first, std::ssize(as), context);
        for (std::int64_t at = 0; at < std::ssize(as); at += width)
            same += largest(std::span(as).subspan(at, width), -1) ==
                    largest(std::span(bs).subspan(at, width), -2);
    }
    return same;
}

bool agree(const Tensor &teacher, const Tensor &student, const Tolerance &tolerance, const Context &context)
{
    const auto agreeIn = [&](std::int64_t count) {
        return differenceOf(student, teacher, 0, count, tolerance.rtol, context).isWithin(tolerance.atol);
    };
    return agreeIn(std::min<std::int64_t>(teacher.count(), 4096)) && agreeIn(teacher.count());
}

} // namespace

OutputComparison::OutputComparison(KeyedTensors teacher, KeyedTensors student, const Tolerance &tolerance)
    : m_teacher(std::move(teacher)), m_student(std::move(student)), m_tolerance(tolerance)
{
    sortIfNumbered(m_teacher);
    sortIfNumbered(m_student);
    m_byName = partnersByName(m_teacher, m_student);
    const std::size_t named = m_byName.size() - std::ranges::count(m_byName, std::optional<std::size_t>());
    if (named < std::min(m_teacher.size(), m_student.size()))
        m_values.resize(m_teacher.size());
}

void OutputComparison::add(KeyedTensors teacher, KeyedTensors student, const Context &context)
{
    sortIfNumbered(teacher);
    sortIfNumbered(student);
    for (std::size_t i = 0; i < m_values.size(); ++i) {
        if (const TensorPtr &output = teacher[i].tensor;
            holdsReals(output) && isFloating(output->dtype()) && output->count() > 0)
            m_values[i] += statisticsOf(*output, context);
    }
    if (!m_firstPartners)
        choosePairs(teacher, student, context);
    for (auto &[positions, sums] : m_sums) {
        const auto &[ours, theirs] = positions;
        if (!holdsReals(teacher[ours].tensor))
            throw Error(fmt::format("the expected '{}' holds no real numbers",
                                    OutputPair{teacher[ours], student[theirs]}.name()));
        addTo(sums, *teacher[ours].tensor, *student[theirs].tensor, context);
    }
}

bool OutputComparison::isTelling(std::size_t teacher) const
{
    const Statistics &values = m_values[teacher];
    return values.count() > 0 && values.min != values.max && (values.min != 0 || values.max != 1);
}

bool OutputComparison::isMeasurable(std::size_t teacher, std::size_t student) const
{
    const Tensor &output = *m_teacher[teacher].tensor;
    return output.count() > 0 && output.shape() == m_student[student].tensor->shape();
}

void OutputComparison::choosePairs(const KeyedTensors &teacher, const KeyedTensors &student,
                                   const Context &context)
{
    for (std::size_t theirs = 0; theirs < student.size(); ++theirs) {
        if (std::ranges::count(m_byName, std::optional(theirs)) > 0)
            continue;
        for (std::size_t ours = 0; ours < teacher.size(); ++ours) {
            if (!m_byName[ours] && isMeasurable(ours, theirs) && holdsReals(teacher[ours].tensor) &&
                holdsReals(student[theirs].tensor) &&
                agree(*teacher[ours].tensor, *student[theirs].tensor, m_tolerance, context))
                m_sums.try_emplace({ours, theirs});
        }
    }
    const OutputPartners &partners = m_firstPartners.emplace(
        partnersOf(m_teacher, m_student,
                   {[&](std::size_t ours, std::size_t theirs) { return m_sums.contains({ours, theirs}); },
                    [&](std::size_t ours) { return isTelling(ours); }}));
    for (std::size_t ours = 0; ours < partners.size(); ++ours) {
        if (const auto theirs = partners[ours]; theirs && isMeasurable(ours, *theirs))
            m_sums.try_emplace({ours, *theirs});
    }
}

void OutputComparison::addTo(Sums &sums, const Tensor &teacher, const Tensor &student,
                             const Context &context) const
{
    const std::int64_t samples = samplesIn(teacher);
    const std::int64_t each = teacher.count() / samples;
    for (std::int64_t i = 0; i < samples; ++i) {
        context.throwIfStopped();
        const Difference one = differenceOf(student, teacher, i * each, each, m_tolerance.rtol, context);
        const double error = one.nonFiniteMismatches + one.inA.nans > 0 ? HUGE_VAL : one.maxAbs();
        if (error > sums.worstError) {
            sums.worstError = error;
            sums.worstSample = teacher.rank() > 1 ? sums.samples + i : 0;
        }
        sums.difference += one;
    }
    sums.samples += samples;
    if (hasTop1(teacher))
        sums.sameTop1 += sameTop1In(teacher, student, context);
    if (sums.isNegligible) {
        const Statistics values = statisticsOf(teacher, context);
        // A wider tolerance is the user's choice.
        sums.isNegligible =
            std::max(-values.min, values.max) <= std::min(m_tolerance.atol, defaultOutputTolerance.atol);
    }
}

OutputPartners OutputComparison::finalPartners() const
{
    const auto agreeThroughout = [&](std::size_t ours, std::size_t theirs) {
        const auto found = m_sums.find({ours, theirs});
        return found != m_sums.end() && found->second.difference.isWithin(m_tolerance.atol);
    };
    OutputPartners partners = partnersOf(
        m_teacher, m_student, {agreeThroughout, [&](std::size_t ours) { return isTelling(ours); }});
    for (std::size_t ours = 0; ours < partners.size(); ++ours) {
        // Such a pair differed in the first batch, and one of that batch's pairs has since. Both pairings
        // fail.
        if (const auto theirs = partners[ours];
            theirs && isMeasurable(ours, *theirs) && !m_sums.contains({ours, *theirs}))
            return m_firstPartners.value();
    }
    return partners;
}

Status OutputComparison::measure(OutputPair &pair, Positions positions, Diagnostics &diagnostics) const
{
    const Tensor &teacher = *pair.teacher.tensor;
    if (teacher.shape() != pair.student.tensor->shape())
        return Status::OtherShape;
    if (teacher.count() == 0)
        return Status::Empty;
    const Sums &sums = m_sums.at(positions);
    const Difference &difference = sums.difference;
    pair.worstSample = sums.worstSample;
    if (hasTop1(teacher))
        pair.top1 = static_cast<double>(sums.sameTop1 * teacher.shape().back()) /
                    static_cast<double>(teacher.count());
    if (difference.inA.nans + difference.inB.nans + difference.nonFiniteMismatches > 0 ||
        difference.inB.infinities == teacher.count())
        return Status::NotFinite;
    pair.difference = difference;
    if (!difference.isWithin(m_tolerance.atol))
        return Status::Differ;
    if (difference.inB.infinities > 0) {
        diagnostics.push_back({Severity::Warning, "outputs",
                               fmt::format("'{}' is infinite in the same {} on both sides", pair.name(),
                                           counted(difference.inB.infinities, "place"))});
    }
    return Status::Agree;
}

Agreement OutputComparison::result() const
{
    const OutputPartners partners = finalPartners();
    Agreement agreement;
    Diagnostics remarks;
    bool provesNothing = true;
    for (std::size_t ours = 0; ours < partners.size(); ++ours) {
        OutputPair &pair =
            agreement.outputs.emplace_back(OutputPair{m_teacher[ours], {}, Status::OnlyTeacher});
        if (const std::optional<std::size_t> theirs = partners[ours]) {
            pair.student = m_student[*theirs];
            pair.status = measure(pair, {ours, *theirs}, remarks);
            provesNothing =
                provesNothing && pair.status == Status::Agree && m_sums.at({ours, *theirs}).isNegligible;
        }
    }
    for (std::size_t theirs = 0; theirs < m_student.size(); ++theirs) {
        if (std::ranges::count(partners, std::optional(theirs)) == 0)
            agreement.outputs.push_back({{}, m_student[theirs], Status::OnlyStudent});
    }
    agreement.diagnostics = remarksOnPairing(agreement.outputs);
    std::ranges::move(remarks, std::back_inserter(agreement.diagnostics));
    for (const OutputPair &pair : agreement.outputs) {
        if (pair.status == Status::Agree &&
            std::sqrt(pair.difference->sums.squaresB / pair.teacher.tensor->count()) <= m_tolerance.atol) {
            agreement.diagnostics.push_back(
                {provesNothing ? Severity::Problem : Severity::Warning, "outputs",
                 fmt::format(
                     "'{}' is itself within the tolerance of zero, so its agreement proves {}", pair.name(),
                     provesNothing ? "nothing; lower the tolerance, or use other inputs" : "little")});
        }
    }
    return agreement;
}

Agreement compareOutputs(const KeyedTensors &teacher, const KeyedTensors &student, const Tolerance &tolerance,
                         const Context &context)
{
    OutputComparison comparison(teacher, student, tolerance);
    comparison.add(teacher, student, context);
    return comparison.result();
}

} // namespace tensorgraft
