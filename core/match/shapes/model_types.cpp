#include "core/match/shapes/model_types.h"

#include "core/base/text.h"
#include "core/model/model.h"

#include <fmt/core.h>

namespace tensorgraft::matching {
namespace {

/// That of the config which covers the layer, and then those of the models inside it. Empty without one.
Words typesOf(const Rooted &model, const Layer &layer)
{
    const Component *component =
        modelOf(*model.checkpoint()).folder.componentOf(model.wholeKey(layer.main().key));
    Words types;
    const auto add = [&](const Value &config) {
        if (const Value *type = config.find("model_type"); type && type->isText())
            types.push_back(type->asText());
    };
    if (component)
        add(component->config);
    for (std::size_t i = 0; !types.empty() && i < component->config.asMap().size(); ++i)
        add(component->config.asMap()[i].value);
    return types;
}

bool endAlike(const Layer &from, const Layer &to)
{
    return lastSegment(from.name) == lastSegment(to.name);
}

Alternatives otherGroupings(const LinkView &link)
{
    Alternatives found;
    for (const Side side : {Target, Source}) {
        if (const auto outputs = link.outputsAt(side, {}))
            std::ranges::move(regroupedByHead(link.ops(), outputs->seam, outputs->sizes, side == Source),
                              std::back_inserter(found));
    }
    return found;
}

Alternatives otherRotations(const LinkView &link)
{
    Words orders;
    for (const auto &family : vocabulary().rotary)
        orders.push_back(family.first);
    const auto outputs = link.outputs({});
    return outputs ? rotated(link.ops(), outputs->seam, outputs->sizes, outputs->rotates, orders)
                   : Alternatives();
}

Alternatives otherOffsets(const LinkView &link)
{
    Alternatives found;
    for (const int amount : {-1, 1})
        found.push_back(withSteps(link.ops(), {link.ops().size()}, {step("add", {{"amount", amount}})}));
    return found;
}

Alternatives otherLayouts(const LinkView &link)
{
    Alternatives found;
    for (const LayoutOps &chain : *link.pair().chains) {
        if (!sameSteps(chain.ops, link.ops()))
            found.push_back({.ops = chain.ops});
    }
    return found;
}

} // namespace

Doubts ModelTypes::doubtsAbout(const LinkView &link, const FusedBlocks &blocks,
                               const SiblingLayouts &siblings) const
{
    const Layer &from = link.first(Source);
    const Layer &to = link.first(Target);
    const Words was = typesOf(m_models.files[Source], from);
    const Words wanted = was.empty() ? was : typesOf(m_models.files[Target], to);
    if (wanted.empty() || hasWord(was, wanted.front()) || hasWord(wanted, was.front()))
        return {};
    Doubts doubts;
    const auto doubt = [&](Doubt::Kind kind, const char *what, Alternatives others) {
        doubts.push_back({kind,
                          fmt::format("the model types {} and {} may differ in {}", printable(was.front()),
                                      printable(wanted.front()), what),
                          std::move(others)});
    };
    using enum Doubt::Kind;
    const bool isOneToOne = link.pairing().isOneToOne();
    const bool isMain = !link.pair().role;
    const bool isVector = squeezed(from.shape()).size() < 2;
    const auto isFused = [&](const Layer &layer, const Words &types) {
        return projectionsOf(layer).size() == 3 &&
               (isOneToOne || hasWord(conventions().byHead, types.front()));
    };
    if (!isVector && (isFused(from, was) || isFused(to, wanted))) {
        if (Alternatives others = otherGroupings(link); !others.empty())
            doubt(ElementOrder, "whether they interleave q, k and v by head", std::move(others));
    }
    if (!isOneToOne || !endAlike(from, to))
        return doubts;
    if (const Conventions::Blocks *held = blocks.blocksOf(link))
        doubt(PartOrder, "the order of the blocks that it holds", FusedBlocks::otherOrders(link, *held));
    if (m_mayRotate && !isVector && std::ranges::any_of(projectionsOf(from), isRotated))
        doubt(ElementOrder, "the order of a rotary query's and key's rows", otherRotations(link));
    if (isMain && siblings.restsOnNames(from, to, *link.pair().chains))
        doubt(Layout, "whether this square matrix is transposed", otherLayouts(link));
    const bool mayBeOffset = !from.member(Role::Bias) ||
                             hasWord(conventions().offsetBesideBias, was.front()) ||
                             hasWord(conventions().offsetBesideBias, wanted.front());
    if (isMain && isVector && mayBeOffset && from.main().role == Role::Weight && from.says("norm") &&
        !from.member(Role::Mean) && isFloating(from.main().tensor->dtype()))
        doubt(Values, "whether a norm stores its weight less one", otherOffsets(link));
    return doubts;
}

} // namespace tensorgraft::matching
