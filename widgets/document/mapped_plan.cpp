#include "widgets/document/mapped_plan.h"

#include "core/jobs/merge.h"
#include "core/jobs/parts.h"
#include "widgets/common/freed_on_worker.h"
#include "widgets/document/layer_folding.h"

#include <algorithm>
#include <future>

namespace tensorgraft {
namespace {

using Kind = KeyNode::Kind;
using Section = KeyNode::Section;

KeyNode leafOf(std::string_view key, Section section, const NodePtr &node)
{
    if (node->kind == Node::Kind::Tensor)
        return {std::string(key), Kind::Tensor, section, node->tensor};
    return {std::string(key), Kind::Value, section, nullptr, node};
}

void addOutside(std::vector<KeyNode> &leaves, const Rooted &rooted)
{
    for (const Item &item : rooted.checkpoint()->items()) {
        if (!rooted.contains(item))
            leaves.push_back(leafOf(item.key, Section::Outside, item.node));
    }
}

void addMetadata(std::vector<KeyNode> &leaves, const Metadata &metadata)
{
    for (const auto &[name, text] : metadata)
        leaves.push_back(leafOf(name, Section::Meta, valueNode(text)));
}

void markParts(std::vector<KeyNode> &leaves, const jobs::Holders &holders, const std::string &prefix)
{
    for (KeyNode &leaf : leaves) {
        if (const auto found = holders.empty() ? holders.end() : holders.find(prefix + leaf.key);
            found != holders.end()) {
            leaf.weight = found->second.weight;
            leaf.isBulk = found->second.isBulk;
            if (leaf.weight->key.starts_with(prefix))
                leaf.weightKey = leaf.weight->key.substr(prefix.size());
        }
    }
}

KeyTreePtr treeOfFile(const Rooted &rooted, bool isOneFile)
{
    std::vector<KeyNode> leaves;
    leaves.reserve(rooted.checkpoint()->items().size() + rooted.checkpoint()->contents().metadata.size());
    for (const Item *item : rooted.items())
        leaves.push_back(leafOf(rooted.keyOf(*item), Section::Root, item->node));
    markParts(leaves, jobs::holdersIn(rooted.checkpoint()), rooted.wholeKey(""));
    addOutside(leaves, rooted);
    if (isOneFile)
        leaves = inModelOrder(std::move(leaves), rooted);
    addMetadata(leaves, rooted.checkpoint()->contents().metadata);
    return std::make_shared<KeyTree>(std::move(leaves), isOneFile);
}

KeyTreePtr treeOfOutput(const MappedPlan &mapping)
{
    const Plan &plan = mapping.plan;
    std::vector<KeyNode> leaves;
    leaves.reserve(plan.tensors.size() + plan.values.size() + plan.output.metadata.size());
    for (const PlannedTensor &planned : plan.tensors)
        leaves.push_back({planned.key, Kind::Tensor, Section::Root, planned.tensor});
    markParts(leaves, jobs::holdersIn(plan), "");
    for (const auto &[key, item] : plan.values)
        leaves.push_back(leafOf(key, Section::Root, item->node));
    if (plan.output.keepRest)
        addOutside(leaves, plan.source);
    for (const Field &set : plan.output.values) {
        const auto old = std::ranges::find_if(leaves, [&](const KeyNode &leaf) {
            return leaf.kind == Kind::Value && mapping.wholeOutputKey(leaf) == set.name;
        });
        if (old != leaves.end())
            old->value = valueNode(set.value);
        else
            leaves.push_back(leafOf(set.name, Section::Outside, valueNode(set.value)));
    }
    if (mapping.isOneFile())
        leaves = inModelOrder(std::move(leaves), plan.source);
    addMetadata(leaves, plan.output.metadata);
    return std::make_shared<KeyTree>(std::move(leaves), mapping.isOneFile());
}

/// The tree of a file under the first of `roots` that exists, reused from `previous` if that is the same.
KeyTreePtr treeUnder(const CheckpointPtr &file, const std::vector<std::string> &roots,
                     const MappedPlan *previous, Side side, bool isOneFile)
{
    const Rooted rooted(file, roots);
    const Rooted *known = !previous || previous->isOneFile() != isOneFile ? nullptr
                          : side == Side::Source                          ? &previous->plan.source
                          : previous->hasTarget()                         ? &*previous->plan.target
                                                                          : nullptr;
    return known && known->checkpoint() == file && known->root() == rooted.root()
               ? previous->side(side).tree
               : treeOfFile(rooted, isOneFile);
}

/// Adapters are not among these, since their strengths are in the weights that the tree shows.
bool haveSameModels(const PlanRequest &a, const PlanRequest &b)
{
    const auto isSameModel = [](const PlanSource &one, const PlanSource &other) {
        return one.checkpoint == other.checkpoint && one.prefix == other.prefix && !one.prefix.empty();
    };
    return a.recipe.sourceRoots == b.recipe.sourceRoots &&
           std::ranges::equal(a.sources, b.sources, isSameModel);
}

bool isOpen(const Suggestion &suggestion, const MappedPlan &mapping)
{
    if (suggestion.links.empty()) {
        return std::ranges::none_of(mapping.request.recipe.rules, [&](const Rule &rule) {
            return rule.kind == suggestion.rule.kind && rule.from == suggestion.rule.from;
        });
    }
    return std::ranges::none_of(suggestion.links, [&](const FoundLink &link) {
        const PlannedTensor *planned = mapping.plan.find(link.to);
        return planned && planned->origin == PlannedTensor::Origin::Rule;
    });
}

/// Gives each leaf the gravest status that the plan has for it, and links the leaves.
class Marker {
public:
    explicit Marker(MappedPlan &mapping)
        : m_mapping(mapping), m_source(mapping.sides[0]), m_target(mapping.sides[1])
    {
    }

    void markAll()
    {
        const Plan &plan = m_mapping.plan;
        for (const PlannedTensor &planned : plan.tensors) {
            const Status status = statusOf(planned);
            const int target = mark(m_target, planned.key, status);
            for (const std::string &source : planned.sources)
                link(mark(m_source, source, status), target);
        }
        for (const auto &[key, item] : plan.values)
            link(plan.source.keyOf(*item), key, Status::Mapped);
        for (const std::string &key : plan.dropped)
            mark(m_source, key, Status::Ignored);
        for (const Diagnostic &diagnostic : m_mapping.diagnostics)
            markProblem(diagnostic);
        for (const std::string &key : plan.missing)
            set(m_target, key, Status::Missing);
        for (const std::string &key : plan.unused)
            set(m_source, key, Status::Unused);
        for (const auto &suggestion : m_mapping.suggestions) {
            for (const FoundLink &found : suggestion->links) {
                set(m_target, found.to, Status::Suggested);
                for (const std::string &source : found.from) {
                    link(source, found.to, Status::Suggested);
                    set(m_source, source, Status::Suggested);
                }
            }
        }
    }

private:
    Status statusOf(const PlannedTensor &planned) const
    {
        using enum PlannedTensor::Origin;
        if (planned.origin == Kept || planned.origin == Initialised)
            return Status::Ignored;
        const bool hasOps = planned.rule >= 0 && !m_mapping.request.recipe.rules[planned.rule].ops.empty();
        const bool isCast = planned.tensor && planned.beforeFinalCast &&
                            planned.tensor->dtype() != planned.beforeFinalCast->dtype();
        // A weight that is decoded, or has an adapter merged into it.
        const bool isMadeOfParts =
            planned.sources.size() > 1 && std::ranges::none_of(planned.sources, [&](const std::string &key) {
                return m_mapping.plan.source.findTensor(key) == planned.beforeFinalCast;
            });
        return hasOps || isCast || isMadeOfParts ? Status::Transformed : Status::Mapped;
    }

    void markProblem(const Diagnostic &diagnostic)
    {
        if (diagnostic.severity != Diagnostic::Severity::Problem)
            return;
        mark(m_target, diagnostic.key, Status::Mismatch);
        mark(m_source, diagnostic.sourceKey, Status::Mismatch);
        if (const PlannedTensor *planned = m_mapping.plan.find(diagnostic.key)) {
            for (const std::string &source : planned->sources)
                mark(m_source, source, Status::Mismatch);
        }
    }

    static void set(MappedSide &side, std::string_view key, Status status)
    {
        if (const int id = side.tree->findLeaf(key); id >= 0)
            side.rows[id].status = status;
    }

    static int mark(MappedSide &side, std::string_view key, Status status)
    {
        const int id = side.tree->findLeaf(key);
        if (id >= 0)
            side.rows[id].status = std::max(side.rows[id].status, status);
        return id;
    }

    void link(std::string_view from, std::string_view to, Status status)
    {
        link(mark(m_source, from, status), mark(m_target, to, status));
    }

    void link(int source, int target)
    {
        if (source < 0 || target < 0)
            return;
        m_source.links.push_back({source, target});
        m_target.links.push_back({target, source});
    }

    const MappedPlan &m_mapping;
    MappedSide &m_source;
    MappedSide &m_target;
};

void rollUp(MappedSide &side)
{
    const KeyTree &tree = *side.tree;
    for (int id = tree.size() - 1; id > 0; --id) {
        MappedSide::Row &row = side.rows[id];
        if (tree[id].isLeaf()) {
            row.count = 1;
            ++side.totals[static_cast<std::size_t>(row.status)];
        }
        MappedSide::Row &parent = side.rows[tree[id].parent];
        if (row.status > parent.status)
            parent = {row.status};
        parent.count += row.status == parent.status ? row.count : 0;
    }
}

void countOutput(MappedPlan &mapping)
{
    const Plan &plan = mapping.plan;
    const auto count = [&](const TensorPtr &tensor) {
        ++mapping.outputTensors;
        mapping.outputBytes += tensor ? tensor->bytes() : 0;
    };
    for (const PlannedTensor &planned : plan.tensors)
        count(planned.tensor);
    const Rooted &layout = plan.target ? *plan.target : plan.source;
    if (plan.target ? !layout.checkpoint()->contents().nests : !plan.output.keepRest)
        return;
    for (const Item &item : layout.checkpoint()->items()) {
        if (item.isTensor() && !layout.contains(item) && item.tensor()->hasData())
            count(item.tensor());
    }
}

void finishRows(MappedSide &side)
{
    std::ranges::sort(side.links);
    rollUp(side);
    findIdenticalLayers(side);
}

} // namespace

std::span<const MappedSide::Link> MappedSide::linksOf(int id) const
{
    return {std::ranges::lower_bound(links, id, {}, &Link::own),
            std::ranges::lower_bound(links, (*tree)[id].end, {}, &Link::own)};
}

std::string MappedPlan::wholeOutputKey(const KeyNode &node) const
{
    if (node.section != Section::Root)
        return node.key;
    if (plan.target)
        return plan.target->wholeKey(node.key);
    if (plan.output.root)
        return *plan.output.root == wholeFile ? node.key : *plan.output.root + '/' + node.key;
    return plan.output.keepRest ? plan.source.wholeKey(node.key) : node.key;
}

MappedPlanPtr mapPlan(PlanRequest request, const Suggestions &suggestions, const MappedPlan *previous,
                      merging::MergeWriter &writer, const Context &context)
{
    // The trees take about as long as the plan, and do not depend on it.
    const bool isJoined = request.sources.size() > 1;
    auto sourceTree = std::async(isJoined ? std::launch::deferred : std::launch::async, treeUnder,
                                 request.sources.front().checkpoint, request.recipe.sourceRoots, previous,
                                 Side::Source, !request.target);
    auto targetTree = std::async(request.target ? std::launch::async : std::launch::deferred, treeUnder,
                                 request.target, request.recipe.targetRoots, previous, Side::Target, false);
    const auto mapping =
        freedOnWorker<MappedPlan>(MappedPlan{jobs::run(std::move(request), writer, context)});
    const Plan &plan = mapping->plan;
    auto &[source, target] = mapping->sides;

    auto joinedTree = std::async(isJoined ? std::launch::async : std::launch::deferred, [&] {
        return previous && haveSameModels(previous->request, mapping->request)
                   ? previous->side(Side::Source).tree
                   : treeOfFile(plan.source, false);
    });
    target.tree = plan.target ? targetTree.get() : treeOfOutput(*mapping);
    source.tree = (isJoined ? joinedTree : sourceTree).get();
    if (mapping->isOneFile())
        target.sizes = sizesOf(*target.tree);

    for (const auto &suggestion : suggestions) {
        if (isOpen(*suggestion, *mapping))
            mapping->suggestions.push_back(suggestion);
    }
    for (MappedSide &side : mapping->sides)
        side.rows.resize(side.tree->size());
    Marker(*mapping).markAll();
    auto sourceRows = std::async(std::launch::async, finishRows, std::ref(source));
    finishRows(target);
    sourceRows.get();
    countOutput(*mapping);
    mapping->problems = static_cast<int>(countWith(Diagnostic::Severity::Problem, mapping->diagnostics));
    return mapping;
}

} // namespace tensorgraft
