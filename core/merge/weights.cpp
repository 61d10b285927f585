#include "core/merge/weights.h"

#include "core/base/text.h"
#include "core/checkpoint/buffers.h"
#include "core/merge/parameters.h"
#include "core/model/config/axis_meanings.h"
#include "core/model/config/known.h"
#include "core/recipe/format_recipe.h"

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

OpStep castTo(DType dtype)
{
    return {"cast", Value::Map{{"dtype", dtypeName(dtype)}}};
}

/// What is left of a merge of one model; null for nothing.
const Value *factorIn(const Value &arguments)
{
    const bool isSum = arguments.at("method") == Value("linear") && arguments.find("normalize") &&
                       !arguments.at("normalize").asBool();
    return arguments.find(isSum ? "weight" : "scale");
}

class WeightFinder {
public:
    WeightFinder(const MergeConfig &config, const Members &members, const Vocabulary *vocabulary)
        : m_config(config), m_members(members), m_vocabulary(vocabulary), m_parameters(config)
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
        std::int64_t layersBefore = 0;
        for (const Slice &slice : m_config.slices) {
            checkDepths(slice);
            for (const SliceSource &source : slice.sources) {
                for (const Weight &weight : m_members[source.model].weights)
                    visit(slice, source, weight, layersBefore);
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
        std::ranges::move(m_parameters.idleValues(), std::back_inserter(diagnostics));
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
        for (const SliceSource &other : slice.sources) {
            found.push_back(m_members[other.model].find(
                layer ? layer->first.start + std::to_string(other.firstLayer + offset) + layer->first.rest
                      : weight.name));
        }
        if (*std::ranges::find_if(found, [](const Weight *one) { return one != nullptr; }) != &weight ||
            !complete(slice, source, weight, found))
            return;

        if (!layer) {
            const Weight *spelled = m_members[0].find(weight.name);
            addLoose(make(slice, found, (spelled ? *spelled : weight).key, 0), found);
            return;
        }
        const std::int64_t count =
            m_config.isSliced ? slice.layers : m_members[0].lists.at(layer->first.start).count;
        const double depth = !isMain      ? 0
                             : count == 1 ? 1
                                          : static_cast<double>(offset) / static_cast<double>(count - 1);
        MergedWeight::InLayer place{
            .slice = static_cast<std::size_t>(&slice - m_config.slices.data()),
            .isWhole = !m_config.isSliced,
            .to = {m_starts.at(layer->first.start), layersBefore + offset, layer->second.rest}};
        for (std::size_t at = 0; at < found.size(); ++at) {
            const Member &member = m_members[slice.sources[at].model];
            LayerKey &key = place.from.emplace_back(member.layerOf(*found[at]).value_or(*layer).second);
            key.start = member.keyInRecipe(key.start);
        }
        m_weights.push_back(
            make(slice, found, place.to.start + std::to_string(place.to.number) + place.to.rest, depth));
        m_weights.back().layer = std::move(place);
    }

    /// The config is the first model's, and expects its head also of a last slice whose models store none.
    void visitWhatIsLacking(const Slice &slice)
    {
        for (const Weight &weight : m_members[0].weights) {
            const auto hasIt = [&](const SliceSource &source) {
                return m_members[source.model].find(weight.name) != nullptr;
            };
            if (m_members[0].layerOf(weight) || isBuffer(weight) || !gives(slice, weight) ||
                std::ranges::any_of(slice.sources, hasIt))
                continue;
            if (Counterparts found(slice.sources.size()); complete(slice, {}, weight, found))
                addLoose(make(slice, found, weight.key, 0), found);
        }
    }

    /// Fills the gaps, or cuts the list down to its first. False when that too is lacking.
    bool complete(const Slice &slice, const SliceSource &owner, const Weight &weight, Counterparts &found)
    {
        for (std::size_t at = 0; at < found.size() && !isBuffer(weight); ++at) {
            const Member &member = m_members[slice.sources[at].model];
            const Value *isTied = member.config.find("tie_word_embeddings");
            if (!found[at] && isOutputLayer(weight) && !member.layerOf(weight) &&
                (!isTied || *isTied == Value(true)))
                found[at] = member.embedding();
            if (!found[at])
                m_lacking[{slice.sources[at].model, at == 0 ? std::optional(owner.model) : std::nullopt}]
                    .push_back(weight.key);
        }
        if (isBuffer(weight) || std::ranges::count(found, nullptr) > 0)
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

    MergedWeight make(const Slice &slice, const Counterparts &found, const std::string &key, double depth)
    {
        MergedWeight made{.to = {key}};
        std::vector<std::string> keys;
        Tensors tensors;
        for (const Weight *weight : found) {
            made.from.push_back(m_members[slice.sources[keys.size()].model].keyInRecipe(weight->key));
            keys.push_back(weight->key);
            tensors.push_back(weight->tensor);
        }
        if (isBuffer(*found[0]))
            return made;
        // As in mergekit, the models are rounded to `dtype` before their differences are taken.
        const auto isRounded = [&](const TensorPtr &tensor) {
            return isFloating(tensor->dtype()) && tensor->dtype() != m_config.dtype &&
                   (m_config.dtype != DType::Float32 || tensor->dtype() == DType::Float64);
        };
        const bool casts = m_config.dtype && std::ranges::any_of(tensors, isRounded);
        if (casts)
            made.ops.push_back(castTo(*m_config.dtype));
        alignTokens(slice, found, tensors, made);
        if (m_vocabulary &&
            config::matchesOneOf(mergingData("other_token_tables").asList(), found[0]->name) &&
            m_vocabulary->alignment(slice, found.size(), 0))
            m_config.fail(0, key + " has a row for each token too, and cannot be given another vocabulary");
        if (found.size() == slice.sources.size()) {
            const Value arguments = m_parameters.argumentsFor(slice, key, keys, depth);
            if (found.size() > 1)
                made.ops.push_back({"merge", arguments});
            else if (const Value *factor = factorIn(arguments); factor && isFloating(tensors[0]->dtype()))
                made.ops.push_back({"scale", Value::Map{{"factor", *factor}}});
        }
        if (casts && m_config.outDtype && m_config.outDtype != m_config.dtype)
            made.ops.push_back(castTo(*m_config.outDtype));
        return made;
    }

    void alignTokens(const Slice &slice, const Counterparts &found, const Tensors &tensors,
                     MergedWeight &made)
    {
        const std::optional<std::size_t> axis = config::vocabularyAxis(found[0]->name, tensors[0]->rank());
        for (std::size_t at = 0; at < found.size(); ++at) {
            const Weight *embedding = m_members[slice.sources[at].model].embedding();
            if (!axis || !embedding || tensors[at]->rank() <= *axis ||
                tensors[at]->shape()[*axis] != embedding->tensor->shape()[0])
                return;
        }
        if (m_vocabulary) {
            if (std::optional<OpStep> step = m_vocabulary->alignment(slice, found.size(), axis.value_or(0)))
                made.ops.push_back(std::move(*step));
        } else if (std::ranges::count(tensors, tensors[0]->shape(), &Tensor::shape) != std::ssize(tensors)) {
            m_unlikeTables.push_back(made.to[0]);
        }
    }

    /// Keys that are tied in every model stay so, which two random merges would not.
    void addLoose(MergedWeight made, const Counterparts &found)
    {
        Tensors tensors;
        for (const Weight *weight : found)
            tensors.push_back(weight->tensor);
        const auto [twin, isNew] =
            m_loose.try_emplace({tensors, formatRule({.from = {"-"}, .ops = made.ops})}, m_weights.size());
        if (isNew)
            m_weights.push_back(std::move(made));
        else
            m_weights[twin->second].to.push_back(made.to[0]);
    }

    const MergeConfig &m_config;
    const Members &m_members;
    const Vocabulary *m_vocabulary;
    ParameterResolver m_parameters;
    /// By the start of a list's names, that of its keys in the first model.
    std::map<std::string, std::string> m_starts;
    /// Those that gradients and slices go by.
    std::vector<std::string> m_mainLists;

    std::vector<MergedWeight> m_weights;
    std::map<std::pair<Tensors, std::string>, std::size_t> m_loose;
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
