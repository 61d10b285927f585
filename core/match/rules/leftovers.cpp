#include "core/match/rules/leftovers.h"

#include "core/checkpoint/buffers.h"
#include "core/match/evidence/steps.h"
#include "core/match/shapes/graph_entries.h"

namespace tensorgraft::matching {
namespace {

using Wanted = std::function<bool(std::string_view)>;

/// Keeps each rule short enough to be parsed between two looks at the stop token.
constexpr std::size_t mostPatterns = 500;

/// Hands some of a model's keys out to rules of another kind than a move.
class Sorter {
public:
    Sorter(const Rooted &model, Keys keys, Generality generality, const Context &context)
        : m_model(model), m_left(std::move(keys)), m_generality(std::min(generality, Generality::Exact)),
          m_context(context)
    {
    }

    void addSure(Rule rule, const Wanted &wanted, const std::string &reason)
    {
        rule.comment = reason + ".";
        rule.comment.front() = static_cast<char>(std::toupper(reason.front()));
        add({std::move(rule), reason}, wanted);
    }
    void addDoubtful(Rule rule, const Wanted &wanted, const Doubt &doubt)
    {
        rule.doubt = doubt.text;
        add({std::move(rule), doubt.text, {doubt}}, wanted);
    }
    std::vector<Suggestion> finish() { return std::move(m_suggestions); }

private:
    void add(const Suggestion &blank, const Wanted &wanted);

    const Rooted &m_model;
    Keys m_left;
    Generality m_generality;
    const Context &m_context;
    std::vector<Suggestion> m_suggestions;
};

void Sorter::add(const Suggestion &blank, const Wanted &wanted)
{
    const auto method = std::make_shared<LinkMethod>();
    TensorLinks links;
    std::erase_if(m_left, [&](std::string_view key) {
        m_context.throwIfStopped();
        const bool isWanted = wanted(key);
        if (isWanted)
            links.push_back({{key}, {}, method});
        return isWanted;
    });
    if (links.empty())
        return;
    std::optional<std::size_t> open;
    for (const GeneralRule &general : generalise(links, keysOf(m_model), m_generality, m_context)) {
        const bool standsAlone = !general.rule.when.empty();
        if (standsAlone || !open || m_suggestions[*open].rule.from.size() == mostPatterns) {
            open = standsAlone ? open : m_suggestions.size();
            m_suggestions.emplace_back(blank).rule.when = general.rule.when;
        }
        (standsAlone ? m_suggestions.back() : m_suggestions[*open])
            .rule.from.push_back(general.rule.from.front());
    }
}

Keys untaken(const Rooted &model, const KeySet &taken)
{
    Keys keys;
    for (const Item *item : model.items()) {
        if (taken.size() < model.items().size() && item->isTensor() && !taken.contains(model.keyOf(*item)))
            keys.push_back(model.keyOf(*item));
    }
    return keys;
}

/// The plain values of one model that the other does not have under the same key.
Keys valuesOnlyIn(const Rooted &model, const Rooted &other)
{
    Keys keys;
    for (const Item *item : model.items()) {
        if (item->isTensor() || plainValue(*item->node) == Value(Value::Map()))
            continue;
        if (const Item *place = other.find(model.keyOf(*item)); !place || place->isTensor())
            keys.push_back(model.keyOf(*item));
    }
    return keys;
}

/// What would stay behind without a word if the root were detected.
KeySet besideWeights(const Rooted &source)
{
    const Rooted detected = source.isDetected() ? source : Rooted(source.checkpoint());
    if (detected.root() == source.root() || !detected.wholeKey("").starts_with(source.wholeKey("")))
        return {};
    KeySet keys;
    for (const Item *item : source.items()) {
        if (!detected.contains(*item))
            keys.insert(source.keyOf(*item));
    }
    for (const Item *item : weightsOutside(detected)) {
        if (source.contains(*item))
            keys.erase(source.keyOf(*item));
    }
    return keys;
}

bool holdsNoWeights(const Rooted &model, std::string_view key)
{
    const TensorPtr tensor = model.findTensor(key);
    return tensor->count() == 0 || isDerivedBuffer(key, *tensor) || isGraphConstant(*model.find(key));
}

bool isCounter(std::string_view key)
{
    const auto leaf = vocabulary().leaves.find(lastSegment(key));
    return leaf != vocabulary().leaves.end() && leaf->second.role == Role::Counter;
}

bool anyKey(std::string_view /*key*/)
{
    return true;
}

} // namespace

Leftovers::Leftovers(const Rooted &source, const Rooted &target, const Findings &findings, const Taken &taken,
                     const Context &context)
    : m_source(source), m_target(target), m_findings(findings), m_context(context),
      m_unused(untaken(source, taken.sources)), m_missing(untaken(target, taken.targets))
{
    if (!m_unused.empty())
        m_besideWeights = besideWeights(source);
    if (m_missing.empty())
        return;
    // A plan fills what the target ties to a filled tensor.
    std::unordered_set<const Tensor *> filled;
    for (const std::string_view key : taken.targets) {
        context.throwIfStopped();
        filled.insert(target.findTensor(key).get());
    }
    std::erase_if(m_missing,
                  [&](std::string_view key) { return filled.contains(target.findTensor(key).get()); });
}

std::vector<Suggestion> Leftovers::tensorDrops(Generality generality) const
{
    const Rule drop{.kind = Rule::Kind::Drop};
    Sorter sorter(m_source, m_unused, generality, m_context);
    sorter.addSure(
        drop, [&](auto key) { return holdsNoWeights(m_source, key); },
        "the target has no place for these buffers");
    sorter.addSure(
        drop, [&](auto key) { return m_findings.duplicates.contains(key); },
        "these are copies of tensors that the target gets");
    sorter.addSure(
        drop, [&](auto key) { return m_besideWeights.contains(key); }, "these only serve training");
    sorter.addDoubtful(drop, anyKey,
                       {Doubt::Kind::Dropped, "the target has no place for these weights, so they are lost"});
    return sorter.finish();
}

std::vector<Suggestion> Leftovers::valueDrops(Generality generality) const
{
    KeySet wantedLeaves;
    for (const std::string_view key : valuesOnlyIn(m_target, m_source))
        wantedLeaves.insert(lastSegment(key));
    const Rule drop{.kind = Rule::Kind::Drop};
    Sorter sorter(m_source, valuesOnlyIn(m_source, m_target), generality, m_context);
    // A layer's extra state is as much a part of the model as its tensors.
    sorter.addDoubtful(drop, [&](auto key) { return wantedLeaves.contains(lastSegment(key)); },
                       {Doubt::Kind::Dropped,
                        "the target has plain values of these names in other places, and keeps its own"});
    sorter.addSure(drop, anyKey, "the target has no place for these plain values");
    return sorter.finish();
}

std::vector<Suggestion> Leftovers::fillers(Generality generality) const
{
    const Rule keep{.kind = Rule::Kind::Keep};
    const auto hasData = [&](std::string_view key) { return m_target.findTensor(key)->hasData(); };
    const auto isHead = [&](std::string_view key) { return m_findings.newHead.contains(key); };
    Sorter sorter(m_target, m_missing, generality, m_context);
    sorter.addSure(
        keep, [&](auto key) { return holdsNoWeights(m_target, key) && hasData(key); },
        "the target computes these buffers itself");
    sorter.addSure({.kind = Rule::Kind::Init, .ops = {step("fill", {{"value", 0}})}}, isCounter,
                   "the source does not count batches");
    const Doubt newHead{Doubt::Kind::Untrained, "this is a new head, which needs training"};
    sorter.addDoubtful(keep, [&](auto key) { return isHead(key) && hasData(key); }, newHead);
    sorter.addDoubtful({.kind = Rule::Kind::Init}, isHead, newHead);
    const bool sourceIsUsedUp = std::ranges::all_of(m_unused, [&](std::string_view key) {
        return m_findings.duplicates.contains(key) || m_besideWeights.contains(key) ||
               holdsNoWeights(m_source, key);
    });
    if (sourceIsUsedUp && !m_findings.links.empty())
        sorter.addDoubtful(keep, hasData,
                           {Doubt::Kind::Untrained,
                            "only the target has these, so they stay as they are and may need training"});
    return sorter.finish();
}

} // namespace tensorgraft::matching
