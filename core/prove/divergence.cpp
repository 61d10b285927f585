#include "core/prove/divergence.h"

#include "core/base/text.h"
#include "core/ops/rounded.h"
#include "core/prove/repair/search.h"
#include "core/recipe/format_recipe.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <cmath>
#include <utility>

namespace tensorgraft {
namespace proving {
namespace {

constexpr std::size_t mostSuspects = 4;

Divergence::Place placeOf(const Side &side, NodeId id)
{
    if (id < 0)
        return {};
    return {side.flow.node(id).module, side.flow.node(id).op};
}

using Placed = std::vector<std::pair<NodeId, Divergence>>;

Placed placed(const SearchResult &result, const Alignment &alignment)
{
    const Side &student = alignment.student();
    Placed all;
    std::set<NodeId> seen;
    for (const CodeDifference &difference : result.code) {
        if (!seen.insert(difference.student).second)
            continue;
        const auto known =
            std::ranges::find(all, difference.text, [](const auto &entry) { return entry.second.evidence; });
        if (known != all.end())
            ++known->second.count;
        else
            all.push_back({difference.student,
                           {Divergence::Cause::Code,
                            placeOf(alignment.teacher(), difference.teacher),
                            placeOf(student, difference.student),
                            {},
                            difference.text}});
    }
    if (result.end == SearchResult::End::Complete)
        return all;
    Divergence stop{Divergence::Cause::Unknown, placeOf(alignment.teacher(), result.teacher),
                    placeOf(student, result.student)};
    for (const Layer *layer : result.suspects)
        std::ranges::copy(student.view.storedKeys(layer->keys()), std::back_inserter(stop.suspects));
    stop.suspects.resize(std::min(mostSuspects, stop.suspects.size()));
    stop.evidence = result.end == SearchResult::End::OutOfTime  ? "the time is up"
                    : result.end == SearchResult::End::NoSource ? "the teacher has no such layer"
                                                                : "nothing that the teacher has fits there";
    all.emplace_back(student.flow.nodeCount(), std::move(stop));
    return all;
}

Divergences inOrder(Placed all)
{
    std::ranges::stable_sort(all, {}, &Placed::value_type::first);
    Divergences sorted;
    for (auto &[node, divergence] : all)
        sorted.push_back(std::move(divergence));
    return sorted;
}

bool haveSameValues(const TensorPtr &given, const TensorPtr &found, const Context &context)
{
    constexpr std::int64_t block = blockBytes / 4;
    const auto isClose = [](float a, float b) { return a == b || std::abs(a - b) <= 1e-6F * std::abs(b); };
    for (std::int64_t at = 0; at < given->count(); at += block) {
        const std::int64_t count = std::min(block, given->count() - at);
        if (!std::ranges::equal(readFloats(*given, at, count, context),
                                readFloats(*found, at, count, context), isClose))
            return false;
    }
    return true;
}

/// Turns what a search changed into faults.
class Diagnosis {
public:
    Diagnosis(Alignment &alignment, const Guesses &guesses)
        : m_alignment(alignment), m_guesses(guesses), m_context{alignment.maker().models.context.stop}
    {
    }

    void addFaults(Placed &all)
    {
        const Side &student = m_alignment.student();
        const std::vector<int> depths =
            student.layers.depths(student.flow, [](const Layer &) { return true; }, {});
        const std::size_t first = all.size();
        int lastDepth = -1;
        for (const Layer &layer : student.layers.singles) {
            const std::vector<std::string> keys = faultyIn(layer);
            if (keys.empty() || isHarmless(keys))
                continue;
            // Layers side by side, such as queries and keys, are often wrong for one reason.
            const int depth = depthOf(layer, student.flow, depths);
            if (std::exchange(lastDepth, depth) != depth ||
                all.back().second.suspects.size() + keys.size() > mostSuspects) {
                const Layer *theirs = m_alignment.counterpartOf(layer);
                all.push_back({layer.nodes[0],
                               {Divergence::Cause::Weights,
                                placeOf(m_alignment.teacher(), theirs ? theirs->nodes[0] : -1),
                                placeOf(student, layer.nodes[0]),
                                {},
                                repairOf(keys[0])}});
            }
            std::vector<std::string> &suspects = all.back().second.suspects;
            std::ranges::copy(keys, std::back_inserter(suspects));
            suspects.resize(std::min(mostSuspects, suspects.size()));
        }
        if (all.size() == first && !m_roundedTo.empty())
            all.push_back({student.flow.nodeCount(),
                           {.evidence = fmt::format("the student's weights are the teacher's, rounded to {}",
                                                    m_roundedTo)}});
    }

private:
    std::vector<std::string> faultyIn(const Layer &layer)
    {
        std::vector<std::string> keys;
        for (const std::string &key : layer.keys()) {
            const auto chosen = m_alignment.ways().find(key);
            if (chosen == m_alignment.ways().end() ||
                chosen->second.signature() == m_guesses.find(key)->signature())
                continue;
            const TensorPtr &given = m_alignment.maker().given.at(key);
            const TensorPtr found = unrounded(m_alignment.maker().make(key, chosen->second));
            if (!isReal(given->dtype()) || haveSameValues(given, found, m_context))
                continue;
            const auto isRoundedTo = [&](DType dtype) {
                return haveSameValues(given, cast(found, dtype), m_context);
            };
            const std::array narrow = {DType::BFloat16, DType::Float16};
            if (const auto *dtype = std::ranges::find_if(narrow, isRoundedTo); dtype != narrow.end())
                m_roundedTo = dtypeName(*dtype);
            else
                keys.push_back(key);
        }
        return keys;
    }

    /// As another bias of the keys is. Each look costs a pass, so only the first few get one.
    bool isHarmless(const std::vector<std::string> &keys)
    {
        if (m_looksLeft-- <= 0 || !m_alignment.now().pairing.holds())
            return false;
        const std::optional<Alignment::Trial> trial = m_alignment.attempt(m_guesses.forAll(keys));
        return trial && trial->standing.pairing.holds() &&
               trial->standing.score[0] >= m_alignment.now().score[0];
    }

    std::string repairOf(const std::string &key) const
    {
        const Way &way = m_alignment.ways().at(key);
        std::string text = way.kind == Way::Kind::Fill    ? "nothing"
                           : way.kind == Way::Kind::Given ? "the student's " + listSome(way.from)
                                                          : "the teacher's " + listSome(way.from);
        for (const OpStep &op : way.ops)
            text += " | " + formatOp(op);
        return fmt::format("they agree there when {} is made from {}", key, text);
    }

    Alignment &m_alignment;
    const Guesses &m_guesses;
    Context m_context;
    std::string m_roundedTo;
    int m_looksLeft = 6;
};

} // namespace

Divergences divergencesOf(const SearchResult &result, const Alignment &alignment)
{
    return inOrder(placed(result, alignment));
}

} // namespace proving

std::string Divergence::describe() const
{
    const auto nameOf = [](const Place &place) {
        return place.module.empty() ? place.op : fmt::format("{} ({})", place.module, place.op);
    };
    std::string text = cause == Cause::Weights ? "the weights differ"
                       : cause == Cause::Code  ? "the code differs"
                                               : "the models differ";
    if (!student.op.empty())
        text += " at the student's " + nameOf(student);
    if (!teacher.op.empty())
        text += (student.op.empty() ? " at the teacher's " : " and the teacher's ") + nameOf(teacher);
    if (count > 1)
        text += ", and in " + counted(count - 1, "more place");
    return evidence.empty() ? text : text + ": " + evidence;
}

Value Divergence::json() const
{
    const auto reportOf = [](const Place &place) {
        return Value::Map{{"module", place.op.empty() ? Value() : Value(place.module)},
                          {"op", textOrNull(place.op)}};
    };
    return Value::Map{{"cause", cause == Cause::Weights ? "weights"
                                : cause == Cause::Code  ? "code"
                                                        : "unknown"},
                      {"teacher", reportOf(teacher)},
                      {"student", reportOf(student)},
                      {"suspects", Value::listOf(suspects)},
                      {"rules", Value::listOf(rules)},
                      {"evidence", evidence},
                      {"count", count}};
}

Divergences findDivergences(const DivergenceRequest &request, const Context &context)
{
    using namespace proving;
    Models models(request.teacher, request.student, request.gpu, context);
    models.teachersInputs = request.teachersInputs;
    models.studentsInputs = request.studentsInputs;
    WayMaker maker{models};
    for (const auto &[key, uses] : models.student.uses)
        maker.given[key] = models.student.weights().findTensor(key);
    const Guesses guesses({}, maker);
    Alignment alignment(maker);
    const SearchResult result = search(alignment, guesses, {deadlineAfter(request.timeLimit), true});
    Placed all = placed(result, alignment);
    Diagnosis(alignment, guesses).addFaults(all);
    return inOrder(std::move(all));
}

} // namespace tensorgraft
