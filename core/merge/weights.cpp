#include "core/merge/weights.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"

#include <fmt/core.h>

namespace tensorgraft::merging {
namespace {

using config::Weight;
/// The same weight of each of a slice's sources; null where one lacks it.
using Counterparts = std::vector<const Weight *>;

bool isBuffer(const Weight &weight)
{
    return isDerivedBuffer(weight.key, *weight.tensor);
}

bool isOutputLayer(const Weight &weight)
{
    return weight.tensor->rank() == 2 &&
           config::endsWithOneOf(config::known("output_layers").asList(), config::moduleOf(weight.name));
}

std::string keyOf(const LayerKey &cut)
{
    std::string key;
    key.reserve(cut.start.size() + cut.rest.size() + 4);
    return std::move(key.append(cut.start).append(std::to_string(cut.number)).append(cut.rest));
}

class WeightFinder {
public:
    WeightFinder(const MergeConfig &config, const Members &members, const Vocabulary *vocabulary)
        : m_config(config), m_members(members), m_vocabulary(vocabulary)
    {
        for (const Weight &weight : members[0].weights) {
            if (const auto layer = members[0].layerOf(weight))
                m_starts.emplace(layer->first.start, layer->second.start);
        }
        for (const auto &list : members[0].lists) {
            if (members[0].isMain(list.second))
                m_mainLists.push_back(list.first);
        }
        if (config.isSliced && m_mainLists.size() != 1)
            config.fail(config.slices[0].sources[0].line,
                        fmt::format("slices need a model with one list of layers, and {} has {}",
                                    members[0].label, m_mainLists.empty() ? "none" : listSome(m_mainLists)));
    }

    std::vector<MergedWeight> find(Diagnostics &diagnostics)
    {
        m_weights.reserve(m_members[0].weights.size());
        std::int64_t layersBefore = 0;
        for (const Slice &slice : m_config.slices) {
            checkDepths(slice);
            m_met.clear();
            for (const Member &member : m_members)
                m_met.emplace_back(member.weights.size());
            for (const SliceSource &source : slice.sources) {
                for (const Weight &weight : m_members[source.model].weights) {
                    if (!isMet(source, weight))
                        visit(slice, source, weight, layersBefore);
                }
            }
            visitWhatIsLacking(slice);
            layersBefore += slice.layers;
        }
        for (const auto &[models, keys] : m_lacking)
            diagnostics.push_back(lackingProblem(models.first, models.second, keys));
        if (!m_unlikeTables.empty())
            diagnostics.push_back({Diagnostic::Severity::Problem, "merge",
                                   fmt::format("the models have vocabularies of different sizes in {}; {}",
                                               listSome(m_unlikeTables), adviceOnTokenizers(m_config))});
        return std::move(m_weights);
    }

private:
    void checkDepths(const Slice &slice) const
    {
        for (const std::string &start : m_mainLists) {
            for (const SliceSource &source : slice.sources) {
                const Member &member = m_members[source.model];
                const auto list = member.lists.find(start);
                const std::int64_t count = list == member.lists.end() ? 0 : list->second.count;
                if (count == 0)
                    m_config.fail(source.line,
                                  fmt::format("{} has no layers under '{}', as {} has; a model of "
                                              "another layout needs --map",
                                              member.label, m_starts.at(start), m_members[0].label));
                const std::int64_t first = m_members[0].lists.at(start).count;
                if (m_config.isSliced && source.firstLayer + slice.layers > count)
                    m_config.fail(source.line, fmt::format("the range ends at {}, and {} has {}",
                                                           source.firstLayer + slice.layers, member.label,
                                                           counted(count, "layer")));
                if (!m_config.isSliced && count != first)
                    m_config.fail(source.line,
                                  fmt::format("{} has {}, and {} has {}; a config's `slices` can say "
                                              "which to merge",
                                              member.label, counted(count, "layer"), m_members[0].label,
                                              first));
            }
        }
    }

    /// Of the weights outside the layers, the first slice gives those before them, and the last the others.
    bool gives(const Slice &slice, const Weight &weight) const
    {
        const bool isBefore = config::matchesOneOf(mergingData("before_layers").asList(), weight.name) &&
                              !isOutputLayer(weight);
        return &slice == (isBefore ? &m_config.slices.front() : &m_config.slices.back());
    }

    /// Whether it has been found as the counterpart of an earlier source's weight.
    std::vector<bool>::reference isMet(const SliceSource &source, const Weight &weight)
    {
        return m_met[source.model][&weight - m_members[source.model].weights.data()];
    }

    /// Makes the output's weight when it meets the first of its counterparts.
    void visit(const Slice &slice, const SliceSource &source, const Weight &weight, std::int64_t layersBefore)
    {
        auto layer = m_members[source.model].layerOf(weight);
        const bool isMain = layer && std::ranges::count(m_mainLists, layer->first.start) > 0;
        if (layer && (!m_starts.contains(layer->first.start) || (m_config.isSliced && !isMain)))
            layer.reset();
        const std::int64_t offset = layer ? layer->first.number - source.firstLayer : 0;
        if (m_config.isSliced && (layer ? offset < 0 || offset >= slice.layers : !gives(slice, weight)))
            return;

        Counterparts found;
        found.reserve(slice.sources.size());
        for (const SliceSource &other : slice.sources) {
            const Member &member = m_members[other.model];
            found.push_back(
                &other == &source ? &weight
                : layer && other.firstLayer != source.firstLayer
                    ? member.find(keyOf({layer->first.start, other.firstLayer + offset, layer->first.rest}))
                    : member.find(weight.name));
            // In a slice, a weight may be in a layer for one model and in none for another.
            if (found.back() && !m_config.isSliced)
                isMet(other, *found.back()) = true;
        }
        if (*std::ranges::find_if(found, [](const Weight *one) { return one != nullptr; }) != &weight ||
            !complete(slice, source, weight, found))
            return;

        if (!layer) {
            const Weight *spelled = m_members[0].find(weight.name);
            m_weights.push_back(make(slice, found, (spelled ? *spelled : weight).key));
            return;
        }
        const std::int64_t count =
            m_config.isSliced ? slice.layers : m_members[0].lists.find(layer->first.start)->second.count;
        const LayerKey place{m_starts.at(layer->first.start), layersBefore + offset, layer->second.rest};
        MergedWeight &made = m_weights.emplace_back(make(slice, found, keyOf(place)));
        made.layer = place;
        made.depth = !isMain      ? 0
                     : count == 1 ? 1
                                  : static_cast<double>(offset) / static_cast<double>(count - 1);
        for (MergedWeight::Source &from : made.from)
            from.layer =
                (from.weight == &weight ? *layer : from.member->layerOf(*from.weight).value_or(*layer))
                    .second;
    }

    /// The config is the first model's, and expects its head also of a last slice whose models store none.
    void visitWhatIsLacking(const Slice &slice)
    {
        if (std::ranges::count(slice.sources, 0U, &SliceSource::model) > 0)
            return;
        for (const Weight &weight : m_members[0].weights) {
            const auto hasIt = [&](const SliceSource &source) {
                return m_members[source.model].find(weight.name) != nullptr;
            };
            if (m_members[0].layerOf(weight) || isBuffer(weight) || !gives(slice, weight) ||
                std::ranges::any_of(slice.sources, hasIt))
                continue;
            if (Counterparts found(slice.sources.size()); complete(slice, {}, weight, found))
                m_weights.push_back(make(slice, found, weight.key));
        }
    }

    /// Fills the gaps, or cuts the list down to its first. False when that too is lacking.
    bool complete(const Slice &slice, const SliceSource &owner, const Weight &weight, Counterparts &found)
    {
        const bool isDerived = isBuffer(weight);
        for (std::size_t at = 0; at < found.size() && !isDerived; ++at) {
            if (found[at])
                continue;
            const Member &member = m_members[slice.sources[at].model];
            const Value *isTied = member.config.find("tie_word_embeddings");
            if (isOutputLayer(weight) && !member.layerOf(weight) && (!isTied || *isTied == Value(true)))
                found[at] = member.embedding();
            if (!found[at])
                m_lacking[{slice.sources[at].model, at == 0 ? std::optional(owner.model) : std::nullopt}]
                    .push_back(weight.key);
        }
        if (isDerived || std::ranges::count(found, nullptr) > 0)
            found.resize(1);
        return found[0] != nullptr;
    }

    /// With an `owner`, the model is the slice's first.
    Diagnostic lackingProblem(std::size_t model, std::optional<std::size_t> owner,
                              const std::vector<std::string> &keys) const
    {
        const std::string lack = fmt::format("{} lacks {} ({})", m_members[model].label,
                                             counted(std::ssize(keys), "tensor"), listSome(keys));
        return {Diagnostic::Severity::Problem, owner ? "unused" : "incomplete",
                lack +
                    (owner ? fmt::format(", which {} has and would lose", m_members[*owner].label)
                           : ", which would be taken from the first model, unmerged") +
                    "; a model of another layout needs --map"};
    }

    MergedWeight make(const Slice &slice, const Counterparts &found, std::string key)
    {
        MergedWeight made{.to = std::move(key),
                          .slice = static_cast<std::size_t>(&slice - m_config.slices.data()),
                          .isBuffer = isBuffer(*found[0])};
        made.from.reserve(found.size());
        for (const Weight *weight : found)
            made.from.push_back({&m_members[slice.sources[made.from.size()].model], weight});
        if (made.isBuffer)
            return made;
        alignTokens(slice, made);
        if (m_vocabulary &&
            config::matchesOneOf(mergingData("other_token_tables").asList(), found[0]->name) &&
            m_vocabulary->alignment(slice, found.size(), 0))
            m_config.fail(0,
                          made.to + " has a row for each token too, and cannot be given another vocabulary");
        return made;
    }

    void alignTokens(const Slice &slice, MergedWeight &made)
    {
        const auto hasTokensAlong = [&](std::size_t axis) {
            return std::ranges::all_of(made.from, [&](const MergedWeight::Source &from) {
                const Weight *embedding = from.member->embedding();
                const Shape &shape = from.weight->tensor->shape();
                return embedding && axis < shape.size() && shape[axis] == embedding->tensor->shape()[0];
            });
        };
        // The shapes tell much sooner than the name.
        if (!hasTokensAlong(0) && !hasTokensAlong(1))
            return;
        const Weight &first = *made.from[0].weight;
        const std::optional<std::size_t> axis = config::vocabularyAxis(first.name, first.tensor->rank());
        if (!axis || !hasTokensAlong(*axis))
            return;
        const auto isUnlike = [&](const MergedWeight::Source &from) {
            return from.weight->tensor->shape() != first.tensor->shape();
        };
        if (m_vocabulary) {
            if (std::optional<OpStep> step = m_vocabulary->alignment(slice, made.from.size(), *axis))
                made.alignment = std::make_shared<OpStep>(std::move(*step));
        } else if (std::ranges::any_of(made.from, isUnlike)) {
            m_unlikeTables.push_back(made.to);
        }
    }

    const MergeConfig &m_config;
    const Members &m_members;
    const Vocabulary *m_vocabulary;
    /// By the start of a list's names, that of its keys in the first model.
    std::map<std::string_view, std::string_view> m_starts;
    /// Those that gradients and slices go by.
    std::vector<std::string> m_mainLists;

    std::vector<MergedWeight> m_weights;
    /// By model and weight, in the present slice.
    std::vector<std::vector<bool>> m_met;
    std::map<std::pair<std::size_t, std::optional<std::size_t>>, std::vector<std::string>> m_lacking;
    std::vector<std::string> m_unlikeTables;
};

} // namespace

std::vector<MergedWeight> mergedWeights(const MergeConfig &config, const Members &members,
                                        const Vocabulary *vocabulary, Diagnostics &diagnostics)
{
    return WeightFinder(config, members, vocabulary).find(diagnostics);
}

} // namespace tensorgraft::merging
