#include "core/match/evidence/tied_head.h"

#include "core/diff/value_relation.h"
#include "core/match/evidence/steps.h"
#include "core/model/model.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

/// A model has a token table or two, and a few uses for each. Comparing more would cost their square.
constexpr std::size_t mostTables = 8;

bool mayHoldTokens(const Layer &layer)
{
    return layer.shape().size() == 2 && layer.repeats == 0 && !layer.says("position") &&
           !layer.says("relative") && !layer.says("type");
}

bool isClassAmong(const Value &config, const Words &endings)
{
    const Value *classes = config.find("architectures");
    const auto endsSo = [&](const Value &name) {
        return name.isText() && std::ranges::any_of(endings, [&](const std::string &ending) {
                   return name.asText().ends_with(ending);
               });
    };
    return classes && classes->isList() && std::ranges::any_of(classes->asList(), endsSo);
}

/// A config that does not say so ties a head by default, and one without a head may still say so.
bool configTiesHead(const Value &config)
{
    constexpr std::string_view field = "tie_word_embeddings";
    const Value *ties = config.find(field);
    if (const Value *text = config.find("text_config"); !ties && text)
        ties = text->find(field);
    const bool isStated = ties && ties->isBool();
    if (isStated && !ties->asBool())
        return false;
    return isClassAmong(config, vocabulary().classesWithHead) ||
           (isStated && !isClassAmong(config, vocabulary().classesWithoutHead));
}

bool isTied(const Layer &table, const LayerTree &tree, const Rooted &target)
{
    const Component *component =
        modelOf(*target.checkpoint()).folder.componentOf(target.wholeKey(table.main().key));
    return (component && configTiesHead(component->config)) ||
           std::ranges::any_of(tree.layers(), [&](const Layer *other) {
               return other != &table && other->main().tensor == table.main().tensor;
           });
}

/// The links that fill a tied table from one tensor, a decoder's first.
std::vector<TensorLink *> linksToTiedTables(const ModelPair &models, const Rooted &target, TensorLinks &links)
{
    const auto tableOf = [&](const TensorLink *link) { return models.target.layerOf(link->to.front()); };
    std::vector<TensorLink *> found;
    std::int64_t largest = 0;
    for (TensorLink &link : links) {
        if (link.from.size() != 1 || link.to.size() != 1 || link.part >= 0 || link.method->also)
            continue;
        const Layer &table = *tableOf(&link);
        if (table.main().key != link.to.front() || !mayHoldTokens(table) ||
            !(table.isTable || table.isOftenTied()) ||
            models.source.layerOf(link.from.front())->main().key != link.from.front())
            continue;
        found.push_back(&link);
        largest = std::max(largest, table.main().tensor->count());
    }
    // A head's hidden layers are smaller than its last.
    std::erase_if(found, [&](const TensorLink *link) {
        return !tableOf(link)->says("word") && tableOf(link)->main().tensor->count() < largest;
    });
    found.resize(std::min(found.size(), mostTables));
    std::erase_if(found,
                  [&](const TensorLink *link) { return !isTied(*tableOf(link), models.target, target); });
    std::ranges::stable_partition(found,
                                  [&](const TensorLink *link) { return tableOf(link)->says("decoder"); });
    return found;
}

/// A head seen in the layout of a table.
struct Candidate {
    TensorLink *link = nullptr;
    TensorPtr table;
    TensorPtr head;
    bool isTransposed = false;

    bool isComparable() const
    {
        return table->hasData() && head->hasData() && isReal(table->dtype()) && isReal(head->dtype());
    }
};

void addToTie(const Candidate &candidate, std::string_view head)
{
    TensorLink &link = *candidate.link;
    LinkMethod &method = ownMethod(link);
    if (link.from.size() == 1) {
        method.ops.insert(method.ops.begin(), step("tie", {}));
        method.what = method.what.empty() ? "tied" : "tied, " + method.what;
    }
    if (candidate.isTransposed) {
        OpStep transpose = step("permute", {{"order", Value::listOf(Numbers{1, 0})}});
        transpose.when = fmt::format("part == {}", link.from.size());
        method.ops.insert(method.ops.begin(), transpose);
    }
    link.from.push_back(head);
}

} // namespace

Diagnostics tieLeftoverHeads(const ModelPair &models, const Rooted &target, TensorLinks &links,
                             KeySet &duplicates, Taken &taken, bool readsValues, const Context &context)
{
    const std::vector<TensorLink *> tables = linksToTiedTables(models, target, links);
    Diagnostics problems;
    for (const Layer *layer : models.source.layers()) {
        context.throwIfStopped();
        const Member &head = layer->main();
        if (tables.empty() || !mayHoldTokens(*layer) || taken.sources.contains(head.key) ||
            duplicates.contains(head.key))
            continue;
        const Shape &shape = layer->shape();
        std::vector<Candidate> candidates;
        for (TensorLink *link : tables) {
            const TensorPtr &table = models.source.layerOf(link->from.front())->main().tensor;
            if (table->shape() == shape && (shape[0] != shape[1] || layer->isOftenTied()))
                candidates.push_back({link, table, head.tensor});
            else if (table->shape() == Shape{shape[1], shape[0]} && shape[0] != shape[1])
                candidates.push_back({link, table, permuted(head.tensor, {1, 0}), true});
        }
        const auto isCopy = [&](const Candidate &candidate) {
            return readsValues && candidate.isComparable() &&
                   relateByCast(candidate.table, candidate.head, {.stop = context.stop});
        };
        if (std::ranges::any_of(candidates, isCopy)) {
            duplicates.insert(head.key);
        } else if (!candidates.empty() && candidates.front().link->from.size() < mostTables) {
            const Candidate &tied = candidates.front();
            addToTie(tied, head.key);
            taken.sources.insert(head.key);
            if (readsValues && tied.isComparable())
                problems.push_back(
                    {Diagnostic::Severity::Problem, "untied",
                     fmt::format(
                         "{}: the target ties its head to its token table, but {} is no copy of {} and "
                         "would be lost; use a target that does not tie them",
                         tied.link->to.front(), head.key, tied.link->from.front()),
                     std::string(tied.link->to.front())});
        }
    }
    return problems;
}

} // namespace tensorgraft::matching
