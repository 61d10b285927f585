#include "core/engine/output_tree.h"

#include "core/base/text.h"
#include "core/engine/tree_builder.h"

#include <fmt/core.h>

#include <unordered_set>
#include <utility>

namespace tensorgraft {
namespace {

using Steps = std::vector<TreeStep>;

/// One leaf of the output.
struct Leaf {
    /// Relative to the root, or whole when it lies outside.
    std::string_view key;
    NodePtr node;
    /// The input's item that it takes its place from, if any.
    const Item *model = nullptr;
    bool insideRoot = true;
};

NodePtr nodeFor(const PlannedTensor &planned, const Item *model)
{
    if (!model || !model->isTensor())
        return tensorNode(planned.tensor);
    if (model->tensor() == planned.tensor)
        return model->node;
    Node node = *model->node;
    node.tensor = planned.tensor;
    return std::make_shared<Node>(std::move(node));
}

/// Tensors and values together, in the source's order.
std::vector<Leaf> leavesFromSource(const Plan &plan)
{
    std::vector<Leaf> leaves;
    leaves.reserve(plan.tensors.size() + plan.values.size());
    auto value = plan.values.begin();
    const auto addValuesBefore = [&](const Item *item) {
        for (; value != plan.values.end() && (!item || value->second < item); ++value)
            leaves.push_back({value->first, value->second->node, value->second});
    };
    for (const PlannedTensor &planned : plan.tensors) {
        const Item *model = planned.firstSource;
        addValuesBefore(model);
        if (planned.tensor)
            leaves.push_back({planned.key, nodeFor(planned, model), model});
    }
    addValuesBefore(nullptr);
    return leaves;
}

std::vector<Leaf> listLeaves(const Plan &plan, const Rooted &layout, bool withRest, Diagnostics &diagnostics)
{
    std::vector<Leaf> inside = plan.target ? std::vector<Leaf>() : leavesFromSource(plan);
    std::vector<Leaf> leaves;
    leaves.reserve(inside.size());
    std::unordered_map<std::string_view, const Item *> values(plan.values.begin(), plan.values.end());
    std::vector<std::string> lacking;
    std::vector<std::string> retyped;
    for (const Item &item : layout.checkpoint()->items()) {
        if (!layout.contains(item)) {
            if (withRest && item.isTensor() && !item.tensor()->hasData() &&
                item.tensor()->dtype() != DType::Opaque)
                lacking.push_back(item.key);
            else if (withRest)
                leaves.push_back({item.key, item.node, &item, false});
        } else if (!plan.target) {
            std::ranges::move(std::exchange(inside, {}), std::back_inserter(leaves));
        } else if (!item.isTensor()) {
            const auto filled = values.find(layout.keyOf(item));
            leaves.push_back(
                {layout.keyOf(item), (filled == values.end() ? &item : filled->second)->node, &item});
        } else if (const PlannedTensor *planned = plan.find(layout.keyOf(item)); planned && planned->tensor) {
            leaves.push_back({planned->key, nodeFor(*planned, &item), &item});
        }
    }
    std::ranges::move(inside, std::back_inserter(leaves));
    for (const Leaf &leaf : leaves) {
        if (layout.checkpoint()->contents().format == "shapes" && leaf.model && !leaf.node->tensor &&
            leaf.node == leaf.model->node)
            retyped.emplace_back(leaf.key);
    }
    if (!retyped.empty()) {
        diagnostics.push_back(
            {Diagnostic::Severity::Warning, "changed",
             fmt::format("{} taken from JSON, which has no tuples, objects, integer keys or infinities: {}",
                         counted(std::ssize(retyped), "plain value"), listSome(retyped))});
    }
    if (!lacking.empty()) {
        const bool lacksWeights = std::ranges::any_of(
            weightsOutside(layout), [](const Item *item) { return !item->tensor()->hasData(); });
        diagnostics.push_back({lacksWeights ? Diagnostic::Severity::Problem : Diagnostic::Severity::Warning,
                               "left_out",
                               fmt::format("{} outside the root left out for lack of values: {}",
                                           counted(std::ssize(lacking), "tensor"), listSome(lacking))});
    }
    return leaves;
}

Steps stepsOf(std::string_view key)
{
    Steps steps;
    for (std::string &name : splitText(key, '/'))
        steps.push_back({{std::move(name)}});
    return steps;
}

/// Decides where in a nested output each leaf goes.
class Nester {
public:
    Nester(const Rooted &layout, const std::vector<Leaf> &leaves) : m_layout(layout)
    {
        const Checkpoint &checkpoint = *layout.checkpoint();
        if (checkpoint.contents().nests)
            noteContainers(checkpoint.tree());
        for (const Leaf &leaf : leaves) {
            if (!checkpoint.contents().nests)
                m_flatKeys.insert(leaf.key);
        }
        if (layout.root() != wholeFile) {
            const Steps first = stepsTo(*layout.items().front());
            for (std::size_t length = 0; m_root.size() < first.size() && length < layout.root().size();) {
                m_root.push_back(first[m_root.size()]);
                length += m_root.back().name.text.size() + 1;
            }
            // The root may end inside a stored name that has slashes.
            if (keyOf(m_root) != layout.root())
                m_root = stepsOf(layout.root());
        }
    }

    const Steps &root() const { return m_root; }

    /// From the root, or from the top for a leaf outside it.
    Steps stepsFor(const Leaf &leaf) const
    {
        if (!m_layout.checkpoint()->contents().nests)
            return canNest(leaf.key) ? stepsOf(leaf.key) : Steps{{{std::string(leaf.key)}}};
        Steps model = leaf.model ? stepsTo(*leaf.model) : Steps();
        if (!leaf.insideRoot)
            return model;
        const bool fits = model.size() > m_root.size() &&
                          (m_root.empty() || keyOf(std::span(model).first(m_root.size())) == m_layout.root());
        model.erase(model.begin(), fits ? model.begin() + std::ssize(m_root) : model.end());
        if (fits && m_layout.keyOf(*leaf.model) == leaf.key)
            return model;

        // A renamed key keeps the kinds of names and containers at both ends that it shares with its old one.
        Steps steps = stepsOf(leaf.key);
        const std::size_t shorter = std::min(steps.size(), model.size());
        for (std::size_t i = 1; i < shorter && (steps.end() - i)->name.text == (model.end() - i)->name.text;
             ++i)
            *(steps.end() - i) = *(model.end() - i);
        for (std::size_t i = 0; i < shorter; ++i) {
            steps[i].container = model[i].container;
            if (steps[i].name.text != model[i].name.text)
                break;
            steps[i].name = model[i].name;
        }
        return steps;
    }

private:
    static std::string keyOf(std::span<const TreeStep> steps)
    {
        std::vector<std::string> names;
        for (const TreeStep &step : steps)
            names.push_back(step.name.text);
        return joinText(names, "/");
    }

    /// Not when a name would be empty, or a container would need the place of another key.
    bool canNest(std::string_view key) const
    {
        for (std::size_t slash = key.find('/'); slash != std::string_view::npos;
             slash = key.find('/', slash + 1)) {
            if (slash == 0 || slash + 1 == key.size() || key[slash + 1] == '/' ||
                m_flatKeys.contains(key.substr(0, slash)))
                return false;
        }
        return true;
    }

    /// Walks the tree in step with its items.
    void noteContainers(const NodePtr &container, std::vector<NodePtr> above = {})
    {
        above.push_back(container);
        const auto chain = std::make_shared<const std::vector<NodePtr>>(above);
        for (const Child &child : container->children) {
            if (m_layout.checkpoint()->items()[m_containers.size()].path.size() == above.size())
                m_containers.push_back(chain);
            else
                noteContainers(child.node, above);
        }
    }

    Steps stepsTo(const Item &item) const
    {
        if (m_containers.empty())
            return stepsOf(item.key);
        const std::vector<NodePtr> &containers = *m_containers[&item - m_layout.checkpoint()->items().data()];
        Steps steps;
        for (const Name &name : item.path)
            steps.push_back({name, containers[steps.size()]});
        return steps;
    }

    const Rooted &m_layout;
    Steps m_root;
    /// For each item, the containers on the way to it.
    std::vector<std::shared_ptr<const std::vector<NodePtr>>> m_containers;
    std::unordered_set<std::string_view> m_flatKeys;
};

/// For keys that are known to differ, as a plan's tensors do.
NodePtr flatMapOf(const std::vector<Leaf> &leaves, const std::string &prefix)
{
    std::vector<Child> children;
    children.reserve(leaves.size());
    for (const Leaf &leaf : leaves)
        children.push_back({{prefix + std::string(leaf.key)}, leaf.node});
    return mapNode(std::move(children));
}

void reportCollision(const std::string &key, Diagnostics &diagnostics)
{
    diagnostics.push_back({Diagnostic::Severity::Problem, "two_writers",
                           key + ": its place in the output is taken by another key", key});
}

/// Maps merge with what is there; everything else replaces it.
void setValue(TreeBuilder &tree, bool nests, std::vector<std::string> names, const Value &value,
              Diagnostics &diagnostics)
{
    if (value.isMap() && !value.asMap().empty()) {
        names.emplace_back();
        for (const Field &field : value.asMap()) {
            names.back() = field.name;
            setValue(tree, nests, names, field.value, diagnostics);
        }
    } else if (!tree.setValue(nests ? names : std::vector{joinText(names, "/")}, treeOf(value))) {
        reportCollision(joinText(names, "/"), diagnostics);
    }
}

} // namespace

Contents assembleOutput(const Plan &plan, bool nests, Diagnostics &diagnostics)
{
    const Rooted &layout = plan.target ? *plan.target : plan.source;
    const bool withRest =
        plan.output.keepRest || (plan.target && (nests || !layout.checkpoint()->contents().nests));
    const std::vector<Leaf> leaves = listLeaves(plan, layout, withRest, diagnostics);
    std::string root = plan.output.root.value_or(withRest ? layout.root() : "");
    root.erase(root.find_last_not_of('/') + 1);

    Contents contents{
        .format = layout.checkpoint()->contents().format, .nests = nests, .metadata = plan.output.metadata};
    const std::string prefix = root.empty() ? "" : root + '/';
    if (!nests && plan.values.empty() && plan.output.values.empty() &&
        std::ranges::all_of(leaves, &Leaf::insideRoot)) {
        contents.tree = flatMapOf(leaves, prefix);
        return contents;
    }

    TreeBuilder tree;
    const std::optional<Nester> nester = nests ? std::make_optional<Nester>(layout, leaves) : std::nullopt;
    const Steps rootSteps = !nests || root.empty()              ? Steps()
                            : withRest && root == layout.root() ? nester->root()
                                                                : stepsOf(root);
    for (const Leaf &leaf : leaves) {
        const std::string key = (leaf.insideRoot ? prefix : "") + std::string(leaf.key);
        Steps steps = nests ? nester->stepsFor(leaf) : Steps{{{key}}};
        if (leaf.insideRoot)
            steps.insert(steps.begin(), rootSteps.begin(), rootSteps.end());
        if (steps.size() > maxTreeDepth)
            throw Error(
                fmt::format("the key {} nests more than {} deep", describe(Value(key)), maxTreeDepth));
        const bool renamed =
            leaf.model && steps.back().container && leaf.model->path.back().text != steps.back().name.text;
        if (!tree.add(steps, leaf.node, renamed ? leaf.model->path.back().text : ""))
            reportCollision(key, diagnostics);
    }
    for (const Field &field : plan.output.values)
        setValue(tree, nests, splitText(field.name, '/'), field.value, diagnostics);

    contents.tree = tree.build({}, diagnostics);
    return contents;
}

} // namespace tensorgraft
