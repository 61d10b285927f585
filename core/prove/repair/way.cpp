#include "core/prove/repair/way.h"

#include "core/base/text.h"
#include "core/plan/op_chain.h"
#include "core/recipe/format_recipe.h"
#include "core/run/program/stored_tensor.h"
#include "core/tensor/cast.h"

#include <fmt/core.h>

namespace tensorgraft::proving {
namespace {

Tensors applied(const OpStep &op, Tensors inputs, Tensors targets)
{
    const std::size_t outputs = targets.size();
    return callOp(findOp(op.name), op.arguments.isNull() ? Value(Value::Map()) : op.arguments,
                  {.inputs = std::move(inputs),
                   .targets = std::move(targets),
                   .outputCount = outputs,
                   .tell = [](const Diagnostic &) {}},
                  false);
}

/// One step, for the tensors of one member.
Tensors stepped(const OpStep &op, Tensors flows, std::int64_t part, const Tensors &targets)
{
    const Op::Arity arity = findOp(op.name).arity;
    if (arity != Op::Arity::Each && !op.when.empty()) {
        Tensors taken;
        Tensors others;
        std::ptrdiff_t first = 0;
        for (std::size_t i = 0; i < flows.size(); ++i) {
            (appliesTo(op, i) ? taken : others).push_back(flows[i]);
            first += taken.empty() ? 1 : 0;
        }
        if (taken.empty())
            throw Error("there is no such part");
        const Tensors results = applied(op, std::move(taken), {});
        others.insert(others.begin() + first, results.begin(), results.end());
        return others;
    }
    if (arity != Op::Arity::Each && !runsOverMembers(op))
        return applied(op, std::move(flows), targets);
    for (std::size_t i = 0; i < flows.size(); ++i) {
        if (arity == Op::Arity::Split) {
            const Tensors parts = applied(op, {flows[i]}, {});
            if (part < 0 || part >= std::ssize(parts))
                throw Error("there is no such part");
            flows[i] = parts[part];
        } else if (appliesTo(op, i)) {
            flows[i] =
                applied(op, {flows[i]}, targets.size() == flows.size() ? Tensors{targets[i]} : Tensors())[0];
        }
    }
    return flows;
}

/// The tensor of each stored part. Null for one that stays the student's own.
std::map<std::string, TensorPtr> partsOf(const PartedWeight &weight, const TensorPtr &plain,
                                         const PartedWeight *from)
{
    const Composite &composite = *weight.composite;
    Tensors parts;
    if (from && areStoredAlike(*from->composite, composite))
        std::ranges::transform(from->composite->parts, std::back_inserter(parts), &Composite::Part::tensor);
    else if (composite.encode)
        parts = composite.encode(plain, from ? from->composite : nullptr);
    else
        throw Error(weight.description() + " cannot be made from a plain one");
    std::map<std::string, TensorPtr> byKey;
    for (std::size_t i = 0; i < parts.size(); ++i)
        byKey[weight.partKeys[i]] = parts[i];
    return byKey;
}

} // namespace

std::string Way::signature() const
{
    std::string text =
        fmt::format("{} {} {}\n{}", static_cast<int>(kind), members, part, joinText(from, "\n"));
    for (const OpStep &op : ops)
        text += '\n' + formatOp(op) + op.when;
    return text;
}

Way Way::then(const Steps &more) const
{
    Way longer = *this;
    if (kind == Kind::Link || kind == Kind::Given)
        longer.ops.insert(longer.ops.end(), more.begin(), more.end());
    return longer;
}

std::string signatureOf(const Ways &ways)
{
    std::string text;
    for (const auto &[key, way] : ways)
        text += key + '\n' + way.signature() + '\n';
    return text;
}

void sortByCost(Candidates &candidates)
{
    std::ranges::stable_sort(candidates, {}, &Candidate::cost);
}

void append(Candidates &all, Candidates more, double extraCost)
{
    for (Candidate &candidate : more)
        all.emplace_back(std::move(candidate)).cost += extraCost;
}

Candidates cheapest(Candidates all, std::size_t most)
{
    sortByCost(all);
    all.resize(std::min(most, all.size()));
    return all;
}

Ways merged(Ways ways, const Ways &more)
{
    for (const auto &[key, way] : more)
        ways[key] = way;
    return ways;
}

bool runsOverMembers(const OpStep &op)
{
    return op.arguments.find("over") != nullptr;
}

Tensors WayMaker::flowsOf(const Way &way, const Tensors &targets) const
{
    std::vector<Tensors> lanes(way.members);
    for (std::size_t i = 0; i < way.from.size(); ++i) {
        const Replacements &first = way.kind == Way::Kind::Given ? given : varied;
        const auto found = first.find(way.from[i]);
        lanes[i * way.members / way.from.size()].push_back(
            found != first.end() ? found->second : models.teacher.weights().findTensor(way.from[i]));
    }
    if (way.kind == Way::Kind::Fill)
        lanes = {targets};
    for (auto op = way.ops.begin(); op != way.ops.end(); ++op) {
        if (runsOverMembers(*op) && findOp(op->name).arity == Op::Arity::Join) {
            Tensors joined;
            for (std::size_t i = 0; i < lanes[0].size(); ++i) {
                Tensors members;
                for (const Tensors &lane : lanes)
                    members.push_back(lane.at(i));
                joined.push_back(applied(*op, members, {})[0]);
            }
            lanes = {joined};
            continue;
        }
        const bool givesOutputs = std::all_of(op + 1, way.ops.end(), [](const OpStep &later) {
            return findOp(later.name).arity == Op::Arity::Each;
        });
        for (Tensors &lane : lanes)
            lane = stepped(*op, lane, way.part, givesOutputs ? targets : Tensors());
    }
    return lanes[0];
}

Term WayMaker::termOf(const Way &way, const Shape &shape) const
{
    const auto over = std::ranges::find_if(way.ops, runsOverMembers);
    Term term{way.from, {way.ops.begin(), over}};
    if (over != way.ops.end()) {
        const std::int64_t dim = over->arguments.at("dim").asInteger();
        const std::size_t each = way.from.size() / way.members;
        std::vector<Term> members;
        for (std::size_t first = 0; first < way.from.size(); first += each) {
            const auto keys = std::span(way.from).subspan(first, each);
            members.push_back({{keys.begin(), keys.end()}, term.ops});
        }
        const Tensors flows = flowsOf({.from = members[0].from, .ops = term.ops}, {});
        if (flows.size() != 1)
            throw Error("it joins several stacks");
        term.shape = flows[0]->shape();
        if (way.part < 0) {
            term = joined(members, step(over->name, {{"dim", dim}}), {});
        } else {
            const std::size_t axis = resolveAxis(dim, term.shape.size());
            const std::int64_t size =
                over->name == "unstack" ? 1 : term.shape[axis] / over->arguments.at("parts").asInteger();
            term = term.sliced(axis, way.part * size, size);
            if (over->name == "unstack")
                term = term.then(step("squeeze", {{"dim", dim}}));
        }
        term.ops.insert(term.ops.end(), over + 1, way.ops.end());
    }
    for (OpStep &op : term.ops) {
        if (op.name == "reshape" && !op.arguments.find("shape"))
            op.arguments = Value::Map{{"shape", Value::listOf(shape)}};
    }
    term.shape = shape;
    return term;
}

TensorPtr WayMaker::make(const std::string &key, const Way &way) const
{
    const Side &student = models.student;
    const TensorPtr target = student.weights().findTensor(key);
    const Tensors flows =
        way.kind != Way::Kind::Keep ? flowsOf(way, {target})
        : target->hasData()
            ? Tensors{target}
            : Tensors{storedTensor(student.program, student.flow.graph.stored[student.uses.at(key)[0]])};
    if (flows.size() != 1 || flows[0]->shape() != target->shape() || !flows[0]->hasData())
        throw Error(fmt::format("{} cannot be made in this way", key));
    return flows[0];
}

bool WayMaker::seemEqual(const std::string &key, const Way &a, const Way &b) const
{
    constexpr std::int64_t samples = 37;
    try {
        const TensorPtr first = make(key, a);
        const TensorPtr second = make(key, b);
        for (std::int64_t sample = 0; sample < samples; ++sample) {
            const std::int64_t at = first->count() * sample / samples;
            if (readFloats(*first, at, 1, models.context) != readFloats(*second, at, 1, models.context))
                return false;
        }
        return true;
    } catch (const FileError &) {
        throw;
    } catch (const Error &) {
        return false;
    }
}

Change WayMaker::changeFor(const Ways &ways) const
{
    const Side &student = models.student;
    Change change;
    for (const auto &[key, way] : ways) {
        const TensorPtr tensor = make(key, way);
        const std::vector<std::size_t> &uses = student.uses.at(key);
        const PartedWeight *weight = student.view.foldedAt(key);
        std::map<std::string, TensorPtr> parts;
        if (weight && std::ranges::any_of(uses, [&, &plainKey = key](std::size_t i) {
                return student.flow.graph.stored[i].key != plainKey;
            })) {
            const bool isCopy = way.kind == Way::Kind::Link && way.from.size() == 1 && way.ops.empty();
            parts = partsOf(*weight, tensor, isCopy ? models.teacher.view.foldedAt(way.from[0]) : nullptr);
        }
        for (const std::size_t i : uses) {
            const compute::Graph::Stored &stored = student.flow.graph.stored[i];
            change.tensors[stored.value] = parts.empty()       ? tensor
                                           : parts[stored.key] ? parts[stored.key]
                                                               : storedTensor(student.program, stored);
        }
    }
    return change;
}

} // namespace tensorgraft::proving
