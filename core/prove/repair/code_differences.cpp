#include "core/prove/repair/code_differences.h"

#include "core/run/program/stored_tensor.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace tensorgraft::proving {
namespace {

using Epsilon = CodeComparer::Epsilon;
using Activation = CodeComparer::Activation;
using Direction = Dataflow::Direction;

constexpr double sameCurve = 5e-6;
/// GELU's approximations are this near to it, and SiLU is not.
constexpr double nearCurve = 5e-2;

GraphNode withArgument(GraphNode node, const std::string &name, const Operand *operand)
{
    std::erase_if(node.arguments, [&](const GraphNode::Argument &argument) { return argument.name == name; });
    if (operand)
        node.arguments.push_back({name, *operand});
    return node;
}

Change patching(const GraphNode &node, Patch patch)
{
    return {.patches = {{node.results[0], std::move(patch)}}};
}

std::vector<Epsilon> epsilonsIn(const Dataflow &flow)
{
    constexpr double largest = 0.01;
    constexpr std::size_t longestPath = 8;
    std::vector<Epsilon> all;
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        const GraphNode &node = flow.node(id);
        if (const auto input = valueArgument(node, "input"); input && isNorm(node)) {
            const double fallback =
                opName(node).ends_with("rms_norm") ? std::numeric_limits<float>::epsilon() : 1e-5;
            all.push_back({id, "eps", numberArgument(node, "eps").value_or(fallback), {*input}});
        }
        const double added = isOneOf(node, {"add"}) ? numberArgument(node, "other").value_or(0) : 0;
        if (added <= 0 || added > largest || !flow.isActiveNode(id) ||
            std::ranges::none_of(flow.users[node.results[0]], [&](NodeId user) {
                return isOneOf(flow.node(user), {"rsqrt", "sqrt", "pow"});
            }))
            continue;
        Epsilon &epsilon = all.emplace_back(Epsilon{id, "other", added});
        const auto isOfVariance = [&](NodeId before) {
            return keepsElements(flow.node(before)) ||
                   isOneOf(flow.node(before),
                           {"mean", "var", "var_mean", "sum", "div", "pow", "square", "sub", "max"}) ||
                   (isOneOf(flow.node(before), {"mul"}) && flow.data[before].size() == 1);
        };
        for (const NodeId before : flow.walk({id}, Direction::Upstream, longestPath, isOfVariance)) {
            if (isOfVariance(before) && !flow.data[before].empty())
                epsilon.subjects.push_back(flow.data[before][0]);
        }
    }
    return all;
}

Patch patchOf(const Activation &activation, const Dataflow &flow, ValueId input)
{
    Patch patch{.input = std::pair(activation.subject, input)};
    for (const NodeId id : activation.nodes)
        patch.nodes.push_back(flow.node(id));
    return patch;
}

std::vector<float> curveOf(const Activation &activation, const Dataflow &flow,
                           compute::Interpreter &interpreter)
{
    const std::vector<float> points = {-7, -4, -2.7F, -2, -1, -0.4F, 0.1F, 0.7F, 1.5F, 2.2F, 2.7F, 4, 7};
    DatumPtr input = interpreter.load(DType::Float32, {std::ssize(points)},
                                      [&](std::int64_t first, std::int64_t count, std::byte *out) {
                                          std::memcpy(out, points.data() + first, count * sizeof(float));
                                      });
    try {
        const DatumPtr result =
            runPatch(patchOf(activation, flow, 0), interpreter, [&](ValueId) { return input; })[0];
        return outputOf({}, *result, interpreter).elements;
    } catch (const Error &) {
        // A stored trace may have ops that are not torch's.
        return {};
    }
}

std::string describe(const Operand *operand)
{
    using Kind = Operand::Kind;
    if (!operand || operand->kind == Kind::None)
        return "left out";
    return operand->kind == Kind::Real   ? fmt::format("{:g}", operand->real)
           : operand->kind == Kind::Text ? operand->text
           : operand->kind == Kind::Bool ? (operand->integer != 0 ? "true" : "false")
                                         : std::to_string(operand->integer);
}

std::string nameOf(const std::vector<NodeId> &nodes, const Dataflow &flow)
{
    std::string name;
    for (const NodeId id : nodes) {
        const GraphNode &node = flow.node(id);
        if (nodes.size() > 1 && isOneOf(node, {"add", "sub", "mul", "div", "neg", "pow"}))
            continue;
        name += fmt::format("{}{}", name.empty() ? "" : " and ", opName(node));
        for (const auto &[argument, operand] : node.arguments) {
            if (operand.kind != Operand::Kind::Value)
                name += fmt::format(" ({} {})", argument, describe(&operand));
        }
    }
    return nodes.size() > 1 && !name.empty() ? "a formula with " + name : name;
}

std::vector<Activation> activationsIn(const Dataflow &flow, compute::Interpreter &interpreter)
{
    constexpr std::size_t longest = 24;
    std::vector<ValueId> subject(flow.graph.values.size(), -1);
    const auto subjectOf = [&](ValueId value) { return subject[value] < 0 ? value : subject[value]; };
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        const std::vector<ValueId> &inputs = flow.inputs[id];
        if (flow.isActiveNode(id) && isPointwise(flow.node(id)) && flow.node(id).results.size() == 1 &&
            std::ranges::all_of(inputs,
                                [&](ValueId value) { return subjectOf(value) == subjectOf(inputs[0]); }))
            subject[flow.node(id).results[0]] = subjectOf(inputs[0]);
    }
    std::vector<Activation> all;
    for (NodeId id = 0; id < flow.nodeCount(); ++id) {
        const auto isInside = [&](NodeId other) {
            return !flow.node(other).results.empty() && subject[flow.node(other).results[0]] >= 0;
        };
        if (!isInside(id))
            continue;
        const ValueId result = flow.node(id).results[0];
        if (!flow.users[result].empty() && std::ranges::all_of(flow.users[result], isInside))
            continue;
        Activation activation{subject[result], flow.walk({id}, Direction::Upstream, longest, isInside)};
        std::erase_if(activation.nodes, std::not_fn(isInside));
        activation.nodes.push_back(id);
        std::ranges::sort(activation.nodes);
        activation.name = nameOf(activation.nodes, flow);
        const bool isLinear = std::ranges::all_of(activation.nodes, [&](NodeId own) {
            return isOneOf(flow.node(own), {"add", "sub", "rsub", "mul", "div", "neg", "pow", "square"});
        });
        if (isLinear || activation.nodes.size() >= longest)
            continue;
        activation.curve = curveOf(activation, flow, interpreter);
        if (!activation.curve.empty())
            all.push_back(std::move(activation));
    }
    return all;
}

double apart(const Activation &a, const Activation &b)
{
    double most = a.curve.size() == b.curve.size() ? 0 : std::numeric_limits<double>::infinity();
    for (std::size_t i = 0; i < a.curve.size() && i < b.curve.size(); ++i)
        most = std::max<double>(most, std::abs(a.curve[i] - b.curve[i]));
    return most;
}

/// With the nodes that make their constants, such as the angles of a rotary embedding.
std::vector<NodeId> withConstants(std::vector<NodeId> nodes, const Dataflow &flow)
{
    constexpr std::size_t most = 120;
    const auto isFree = [&](NodeId id) {
        return !flow.node(id).results.empty() && !flow.dependsOnWeights[flow.node(id).results[0]];
    };
    std::ranges::copy_if(flow.walk(nodes, Direction::Upstream, most, isFree), std::back_inserter(nodes),
                         isFree);
    return nodes;
}

/// The student's node with the teacher's numbers, flags and modes. Sizes and axes belong to a layout.
std::optional<CodeDifference> withTeachersArguments(const GraphNode &own, const GraphNode &theirs)
{
    using Kind = Operand::Kind;
    const auto isSetting = [&](const Operand *operand) {
        return !operand || operand->kind == Kind::None || operand->kind == Kind::Real ||
               operand->kind == Kind::Text || operand->kind == Kind::Bool ||
               (operand->kind == Kind::Integer && isPointwise(own));
    };
    GraphNode patched = own;
    std::string text;
    for (const GraphNode *node : {&own, &theirs}) {
        for (const auto &[name, operand] : node->arguments) {
            const std::string mine = describe(patched.find(name));
            const std::string wanted = describe(theirs.find(name));
            if (mine == wanted || !isSetting(patched.find(name)) || !isSetting(theirs.find(name)))
                continue;
            text += fmt::format("{}`{}` of {} is {}, and the teacher's {}", text.empty() ? "" : "; ", name,
                                opName(own), mine, wanted);
            patched = withArgument(patched, name, theirs.find(name));
        }
    }
    return text.empty() ? std::nullopt
                        : std::optional(CodeDifference{.text = text, .change = patching(own, {{patched}})});
}

using Constants = std::vector<std::pair<NodeId, const compute::Graph::Stored *>>;

Constants constantsOf(const std::vector<NodeId> &nodes, const Dataflow &flow)
{
    Constants found;
    for (std::size_t i = 0; i < flow.graph.stored.size(); ++i) {
        const compute::Graph::Stored &stored = flow.graph.stored[i];
        const auto user = std::ranges::find_first_of(nodes, flow.users[stored.value]);
        if (flow.weightKeys[i].empty() && user != nodes.end() &&
            isFloating(flow.graph.values[stored.value].dtype))
            found.emplace_back(*user, &stored);
    }
    return found;
}

} // namespace

CodeComparer::CodeComparer(const Alignment &alignment)
    : m_alignment(alignment), m_ownEpsilons(epsilonsIn(alignment.student().flow)),
      m_teachersEpsilons(epsilonsIn(alignment.teacher().flow)),
      m_ownActivations(activationsIn(alignment.student().flow, *alignment.maker().models.interpreter)),
      m_teachersActivations(activationsIn(alignment.teacher().flow, *alignment.maker().models.interpreter))
{
}

const Activation *CodeComparer::counterpartOf(const Activation &own) const
{
    const ValueId partner = m_alignment.partnerOf(own.subject);
    if (partner < 0)
        return nullptr;
    const Activation *nearest = nullptr;
    for (const Activation &theirs : m_teachersActivations) {
        if (m_alignment.trace().firstLike(theirs.subject) == partner &&
            (!nearest || apart(own, theirs) < apart(own, *nearest)))
            nearest = &theirs;
    }
    return nearest;
}

std::optional<CodeDifference> CodeComparer::replacing(const Activation &own, double mostApart) const
{
    const Activation *nearest = counterpartOf(own);
    if (!nearest || apart(own, *nearest) < sameCurve)
        return std::nullopt;
    const CodeDifference difference{
        own.nodes.back(), nearest->nodes.back(),
        fmt::format("the activation is {}, and the teacher's {}", own.name, nearest->name),
        patching(m_alignment.student().flow.node(own.nodes.back()),
                 patchOf(*nearest, m_alignment.teacher().flow, own.subject))};
    return apart(own, *nearest) <= mostApart || isConfirmed(difference) ? std::optional(difference)
                                                                        : std::nullopt;
}

CodeDifferences CodeComparer::evident()
{
    const Dataflow &flow = m_alignment.student().flow;
    CodeDifferences found;
    std::erase_if(m_ownEpsilons, [&](const Epsilon &own) {
        if (std::ranges::all_of(own.subjects,
                                [&](ValueId subject) { return m_alignment.partnerOf(subject) < 0; }))
            return false;
        const Epsilon *other = nullptr;
        for (const Epsilon &theirs : m_teachersEpsilons) {
            if (std::ranges::find_first_of(own.subjects, theirs.subjects, [&](ValueId a, ValueId b) {
                    return m_alignment.arePartners(a, b);
                }) == own.subjects.end())
                continue;
            if (std::abs(own.value - theirs.value) <= 1e-6 * theirs.value)
                return true;
            other = other ? other : &theirs;
        }
        if (other) {
            const Operand value = Operand::number(other->value);
            found.push_back(
                {own.node, other->node,
                 fmt::format("the epsilon is {:g}, and the teacher's {:g}", own.value, other->value),
                 patching(flow.node(own.node), {{withArgument(flow.node(own.node), own.argument, &value)}})});
        }
        return other != nullptr;
    });
    std::erase_if(m_ownActivations, [&](const Activation &own) {
        const Activation *theirs = counterpartOf(own);
        if (!theirs || apart(own, *theirs) < sameCurve)
            return theirs != nullptr;
        const std::optional<CodeDifference> difference = replacing(own, nearCurve);
        if (difference)
            found.push_back(*difference);
        return difference.has_value();
    });
    return found;
}

CodeDifferences CodeComparer::possible(const std::vector<NodeId> &open, const Window &window)
{
    constexpr std::size_t mostNodes = 48;
    const Side &student = m_alignment.student();
    const Side &teacher = m_alignment.teacher();
    const std::vector<NodeId> next = window.nextNodes(mostNodes);
    CodeDifferences found;
    for (const Activation &own : m_ownActivations) {
        // Where the teacher has that activation too, it is the gates that are in another order.
        const bool isShared = std::ranges::any_of(m_teachersActivations, [&](const Activation &theirs) {
            return std::ranges::count(next, theirs.nodes.back()) > 0 && apart(own, theirs) < sameCurve;
        });
        const auto difference = isShared || std::ranges::count(open, own.nodes.back()) == 0
                                    ? std::nullopt
                                    : replacing(own, std::numeric_limits<double>::infinity());
        if (difference)
            found.push_back(*difference);
    }
    const std::vector<NodeId> ours = withConstants(
        {open.begin(), open.begin() + static_cast<std::ptrdiff_t>(std::min(open.size(), mostNodes))},
        student.flow);
    const std::vector<NodeId> theirs = withConstants(next, teacher.flow);
    for (const auto &[user, own] : constantsOf(ours, student.flow)) {
        for (const auto &[theirUser, other] : constantsOf(theirs, teacher.flow)) {
            const Shape &shape = student.flow.shapeOf(own->value);
            if (!teacher.program.isRecorded() && shape == teacher.flow.shapeOf(other->value))
                found.push_back({user,
                                 theirUser,
                                 fmt::format("the constant {} has other values than the teacher's {}",
                                             own->key, other->key),
                                 {{{own->value, storedTensor(teacher.program, *other)}}}});
        }
    }
    for (const NodeId id : ours) {
        const GraphNode &node = student.flow.node(id);
        std::unordered_set<std::string> seen;
        for (const NodeId other : theirs) {
            auto difference = node.op == teacher.flow.node(other).op && !keepsElements(node)
                                  ? withTeachersArguments(node, teacher.flow.node(other))
                                  : std::nullopt;
            if (!difference || !seen.insert(difference->text).second)
                continue;
            difference->student = id;
            difference->teacher = other;
            found.push_back(std::move(*difference));
        }
    }
    return found;
}

} // namespace tensorgraft::proving
