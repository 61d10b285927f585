#include "core/match/link.h"

#include "core/base/text.h"
#include "core/match/dragged_links.h"
#include "core/match/evidence/steps.h"
#include "core/match/names/numbered_key.h"
#include "core/recipe/format_recipe.h"

#include <fmt/core.h>

namespace tensorgraft {
namespace {

using namespace matching;

/// Links with their rules, and the keys at both ends.
struct Linked {
    TensorLinks links;
    std::vector<GeneralRule> rules;
    std::array<Keys, 2> keys;
};

Linked withRules(TensorLinks links, const Rooted &source, const Items &items)
{
    Keys all;
    for (const Item *item : items)
        all.push_back(source.keyOf(*item));
    Linked linked{.rules = generalise(links, all, Generality::Exact, {})};
    for (const Side side : {Source, Target}) {
        KeySet seen;
        for (const TensorLink &link : links) {
            std::ranges::copy_if(side == Source ? link.from : link.to, std::back_inserter(linked.keys[side]),
                                 [&](std::string_view key) { return seen.insert(key).second; });
        }
    }
    linked.links = std::move(links);
    return linked;
}

LinkProposal proposalOf(const Linked &linked, const Words &from, const Words &to)
{
    const auto &[used, filled] = linked.keys;
    LinkProposal proposal{.used = {used.begin(), used.end()}, .filled = {filled.begin(), filled.end()}};
    for (const GeneralRule &general : linked.rules) {
        proposal.rules.push_back(settled(general.rule));
        if (proposal.doubts.empty())
            proposal.doubts = linked.links[general.links.front()].method->doubts;
    }
    Words done;
    for (const TensorLink &link : linked.links) {
        if (!link.method->what.empty() && std::ranges::none_of(done, [&](const std::string &what) {
                return what.starts_with(link.method->what);
            }))
            done.push_back(link.method->what);
    }
    proposal.summary = done.empty() ? "renamed" : joinText(done, "; ");
    const std::size_t layers =
        std::min(namesakesAmong(used, from.front()), namesakesAmong(filled, to.front()));
    if (layers > 1)
        proposal.summary += fmt::format(", in {} layers", layers);
    if (filled.size() > std::max<std::size_t>(layers, 1))
        proposal.summary += fmt::format(" ({})", counted(std::ssize(filled), "tensor"));
    return proposal;
}

LinkProposal refusal(std::string why)
{
    return {.summary = std::move(why), .fits = false};
}

/// Links the keys as they are, so that the user can add the ops.
LinkProposal withoutLayoutOps(const Rooted &source, const Rooted &target, const Words &from, const Words &to)
{
    const auto shapesOf = [](const Rooted &rooted, const Words &keys) {
        Words shapes;
        for (const std::string &key : keys)
            shapes.push_back(formatShape(rooted.findTensor(key)->shape()));
        return listSome(shapes);
    };
    LinkMethod method;
    if (from.size() != to.size())
        method.ops = {step(from.size() == 1 ? "split" : "concat", {{"dim", 0}})};
    const bool reshapes = from.size() == to.size() &&
                          source.findTensor(from.front())->count() == target.findTensor(to.front())->count();
    if (reshapes)
        method = {
            .ops = {step("reshape", {{"shape", Value::listOf(target.findTensor(to.front())->shape())}})},
            .what = "reshaped",
            .doubts = {
                {Doubt::Kind::Layout,
                 "no convention leads from one shape to the other, so the elements keep their order"}}};
    const TensorLink link{Keys(from.begin(), from.end()), Keys(to.begin(), to.end()),
                          std::make_shared<LinkMethod>(method)};
    LinkProposal proposal = proposalOf(withRules({link}, source, source.items()), from, to);
    proposal.fits = reshapes;
    if (!reshapes)
        proposal.summary = shapesOf(source, from) + " does not fit " + shapesOf(target, to);
    return proposal;
}

/// Among thousands of layers that are alike, a few tell the rules. Empty where they cannot.
std::optional<Linked> linkSample(const Rooted &source, const Rooted &target, const Words &from,
                                 const Words &to, LinkScope scope)
{
    const LayerSample sample(source, target, from, to);
    const auto &[sources, targets] = sample.items();
    if (2 * (sources.size() + targets.size()) > source.items().size() + target.items().size())
        return std::nullopt;
    Linked linked = withRules(linksForDrag(source, target, from, to, scope, &sample).links, source, sources);
    if (linked.links.empty() || !sample.speaksForAll(linked.links, linked.rules))
        return std::nullopt;
    for (const Side side : {Source, Target})
        linked.keys[side] = sample.inEveryLayer(side, linked.keys[side]);
    return linked;
}

} // namespace

bool isAtOrUnder(std::string_view key, std::string_view row)
{
    return key.starts_with(row) && (key.size() == row.size() || isSeparator(key[row.size()]));
}

LinkProposal proposeLink(const Rooted &source, const Rooted &target, const std::vector<std::string> &from,
                         const std::vector<std::string> &to, LinkScope scope, std::size_t mostUnsampled)
{
    if (from.empty() || to.empty() || (from.size() > 1 && to.size() > 1))
        return refusal("link one to one, one to several, or several to one");
    if (source.items().size() + target.items().size() > mostUnsampled) {
        if (const std::optional<Linked> linked = linkSample(source, target, from, to, scope))
            return proposalOf(*linked, from, to);
    }
    DraggedLinks found = linksForDrag(source, target, from, to, scope);
    if (!found.links.empty())
        return proposalOf(withRules(std::move(found.links), source, source.items()), from, to);
    return found.refusal.empty() ? withoutLayoutOps(source, target, from, to) : refusal(found.refusal);
}

} // namespace tensorgraft
