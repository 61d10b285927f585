#include "core/prove/repair/guesses.h"

#include "core/base/text.h"
#include "core/match/names/numbered_key.h"
#include "core/ops/op.h"

#include <fmt/core.h>

namespace tensorgraft::proving {
namespace {

using matching::TensorLink;
using matching::TensorLinks;

/// The matcher writes a number of heads as `<768//head_size>`.
Value withHeadSize(const Value &value, std::int64_t headSize)
{
    if (value.isText() && value.asText().ends_with(fmt::format("//{}>", Alternative::headSizeParam)))
        return parseInteger(value.asText().substr(1, value.asText().find('/') - 1)).value_or(0) / headSize;
    if (value.isText() && value.asText() == fmt::format("<{}>", Alternative::headSizeParam))
        return headSize;
    if (value.isList()) {
        Value::List items = value.asList();
        for (Value &item : items)
            item = withHeadSize(item, headSize);
        return items;
    }
    Value copy = value;
    for (const Field &field : value.isMap() ? value.asMap() : Value::Map())
        copy.set(field.name, withHeadSize(field.value, headSize));
    return copy;
}

TensorLinks withAlternative(TensorLinks members, const Alternative &other, std::int64_t headSize)
{
    const auto method = std::make_shared<LinkMethod>(LinkMethod{other.ops});
    for (OpStep &op : method->ops)
        op.arguments = withHeadSize(op.arguments, headSize);
    if (other.kind == Alternative::Kind::Keys)
        return {{{other.from.begin(), other.from.end()}, {other.to.begin(), other.to.end()}, method}};
    for (TensorLink &link : members) {
        link.method = method;
        matching::Keys &parts = link.from.size() > 1 ? link.from : link.to;
        const matching::Keys before = parts;
        for (std::size_t place = 0; place < other.order.size() && other.order.size() == parts.size(); ++place)
            parts[place] = before[other.order[place]];
    }
    return members;
}

} // namespace

Guesses::Guesses(const TensorLinks &links, const WayMaker &maker) : m_maker(maker)
{
    std::map<std::string_view, std::shared_ptr<TensorLinks>> byFirstTarget;
    for (const TensorLink &link : links) {
        std::shared_ptr<TensorLinks> &members = byFirstTarget[link.to.front()];
        members = members ? members : std::make_shared<TensorLinks>();
        members->push_back(link);
    }
    for (const auto &[first, members] : byFirstTarget) {
        std::ranges::sort(*members, naturalLess, [](const TensorLink &link) { return link.from.front(); });
        for (auto &[key, way] : waysOf(*members)) {
            m_ways.try_emplace(key, std::move(way));
            m_links.try_emplace(key, members);
        }
    }
    for (const auto &[key, tensor] : maker.given)
        m_ways[key] = {Way::Kind::Given, {key}};
}

/// A split becomes a slice for each part, so that each can be revised by itself.
Ways Guesses::waysOf(const TensorLinks &members) const
{
    const TensorLink &link = members.front();
    const Side &student = m_maker.models.student;
    const Steps &ops = link.method->ops;
    Way common{.members = std::ssize(members), .part = link.part};
    for (const TensorLink &member : members)
        common.from.insert(common.from.end(), member.from.begin(), member.from.end());
    Tensors targets;
    for (const std::string_view key : link.to)
        targets.push_back(student.weights().findTensor(key));
    const auto rest = std::find_if(ops.rbegin(), ops.rend(), [](const OpStep &op) {
                          return findOp(op.name).arity != Op::Arity::Each && !runsOverMembers(op);
                      }).base();
    const OpStep *cut =
        rest != ops.begin() && findOp(rest[-1].name).arity == Op::Arity::Split ? &rest[-1] : nullptr;
    common.ops.assign(ops.begin(), rest);
    Ways ways;
    try {
        const Tensors parts = cut ? m_maker.flowsOf(common, targets) : Tensors();
        const Value dim = cut && cut->arguments.find("dim") ? cut->arguments.at("dim") : Value(0);
        if (cut)
            common.ops.pop_back();
        std::int64_t start = 0;
        for (std::size_t i = 0; i < link.to.size() && (!cut || i < parts.size()); ++i) {
            Way way = common;
            if (cut) {
                const bool unstacks = cut->name == "unstack";
                const std::int64_t size =
                    unstacks ? 1 : parts[i]->shape()[resolveAxis(dim.asInteger(), parts[i]->rank())];
                way.ops.push_back(step("slice", {{"dim", dim}, {"start", start}, {"stop", start + size}}));
                start += size;
                if (unstacks)
                    way.ops.push_back(step("squeeze", {{"dim", dim}}));
            }
            for (auto op = rest; op != ops.end(); ++op) {
                if (appliesTo(*op, i))
                    way.ops.push_back({op->name, op->arguments});
            }
            way.isResized =
                std::ranges::count(link.method->doubts, Doubt::Kind::Resampling, &Doubt::kind) > 0 ||
                std::ranges::any_of(
                    way.ops, [](const OpStep &op) { return findOp(op.name).group == Op::Group::Adapt; });
            ways[student.firstTiedTo(std::string(link.to[i]))] = std::move(way);
        }
    } catch (const Error &) {
        // An alternative need not fit.
        return {};
    }
    return ways;
}

const Way *Guesses::find(const std::string &key) const
{
    const auto found = m_ways.find(key);
    return found == m_ways.end() ? nullptr : &found->second;
}

Ways Guesses::forAll(const std::vector<std::string> &keys) const
{
    Ways ways;
    for (const std::string &key : keys) {
        if (!find(key))
            return {};
        ways[key] = *find(key);
    }
    return ways;
}

std::vector<Ways> Guesses::alternativesFor(const std::vector<std::string> &keys,
                                           const std::set<std::int64_t> &sizes) const
{
    // A weight and its bias have the same doubts, and change together.
    std::map<std::tuple<std::size_t, Doubt::Kind, std::int64_t>, Ways> together;
    const Ways first = forAll(keys);
    for (const auto &[key, way] : first) {
        const LinkMethodPtr method = methodOf(key);
        for (const Doubt &doubt : method ? method->doubts : Doubts()) {
            for (std::size_t i = 0; i < doubt.alternatives.size(); ++i) {
                const Alternative &other = doubt.alternatives[i];
                for (const std::int64_t size : other.headSizes.empty() ? Shape{1} : other.headSizes) {
                    const Ways made = other.headSizes.empty() || sizes.contains(size)
                                          ? waysOf(withAlternative(*m_links.at(key), other, size))
                                          : Ways();
                    if (made.contains(key))
                        together.try_emplace({i, doubt.kind, size}, first).first->second[key] = made.at(key);
                }
            }
        }
    }
    std::vector<Ways> all;
    all.reserve(together.size());
    for (auto &[place, ways] : together)
        all.push_back(std::move(ways));
    return all;
}

LinkMethodPtr Guesses::methodOf(const std::string &key) const
{
    const auto found = m_links.find(key);
    return found == m_links.end() ? nullptr : found->second->front().method;
}

} // namespace tensorgraft::proving
