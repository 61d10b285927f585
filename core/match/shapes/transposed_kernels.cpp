#include "core/match/shapes/transposed_kernels.h"

#include "core/formats/graph_use.h"
#include "core/match/shapes/conventions.h"
#include "core/match/shapes/element_orders.h"

namespace tensorgraft::matching {
namespace {

/// The axes of an ordinary convolution's outputs, its inputs, and then its window.
Numbers axesOf(const Layer &layer)
{
    const auto rank = std::ssize(layer.shape());
    const bool isLast = layer.usualLayout() == Layout::OutputsLast;
    Numbers axes = isLast ? Numbers{rank - 1, rank - 2} : Numbers{0, 1};
    for (std::int64_t axis = 0; axis < rank - 2; ++axis)
        axes.push_back(isLast ? axis : axis + 2);
    return axes;
}

/// In the order of axesOf().
Shape sizesOf(const Layer &layer)
{
    Shape sizes;
    for (const std::int64_t axis : axesOf(layer))
        sizes.push_back(layer.shape()[axis]);
    return sizes;
}

bool isLast(const Layer &layer)
{
    return layer.usualLayout() == Layout::OutputsLast;
}

/// Whether both are kernels of one window, with the channel counts the other way round.
bool fitSwapped(const Layer &from, const Layer &to)
{
    const std::size_t rank = from.shape().size();
    if (rank < 3 || rank > 5 || to.shape().size() != rank || from.usualLayout() == Layout::Unknown ||
        to.usualLayout() == Layout::Unknown || !(isLast(from) || isLast(to)) || from.says("attention") ||
        from.says("expert"))
        return false;
    Shape sizes = sizesOf(from);
    std::swap(sizes[0], sizes[1]);
    return sizes == sizesOf(to);
}

/// By its name, or by a bias for what would be the inputs of an ordinary one. A depthwise kernel in Keras has
/// that too.
bool showsTransposed(const Layer &layer)
{
    const Shape sizes = sizesOf(layer);
    const Member *bias = layer.member(Role::Bias);
    return layer.says("transposed") || (bias && sizes[0] != sizes[1] && bias->tensor->count() == sizes[1] &&
                                        !(isLast(layer) && sizes[0] == 1));
}

Steps moving(const Layer &from, const Layer &to, bool swapsChannels)
{
    Numbers axes = axesOf(from);
    if (swapsChannels)
        std::swap(axes[0], axes[1]);
    const Numbers places = axesOf(to);
    Numbers order(axes.size());
    for (std::size_t i = 0; i < axes.size(); ++i)
        order[places[i]] = axes[i];
    return std::ranges::is_sorted(order) ? Steps()
                                         : Steps{step("permute", {{"order", Value::listOf(order)}})};
}

bool hasKeysOf(const Rooted &model, const Conventions::Framework &framework)
{
    return std::ranges::any_of(model.items(), [&](const Item *item) {
        return item->isTensor() && item->tensor()->rank() > 2 && hasAnyOf(item->key, framework.keys);
    });
}

bool hasClassName(const Layer &layer)
{
    const std::string_view name = lastSegment(layer.name);
    return isLast(layer) &&
           std::ranges::any_of(conventions().transposed.ordinary, [&](const std::string &start) {
               return name.starts_with(start) &&
                      name.find_first_not_of("_0123456789", start.size()) == name.npos;
           });
}

bool hasAny(const Words &words, const Words &wanted)
{
    return std::ranges::find_first_of(words, wanted) != words.end();
}

std::int64_t widestWindowOf(const Layer &layer)
{
    const Shape sizes = sizesOf(layer);
    return *std::max_element(sizes.begin() + 2, sizes.end());
}

bool hasSuspectName(const Layer &layer)
{
    return hasAny(piecesOf(layer.numbered.blanked(-1)), conventions().transposed.suspect);
}

} // namespace

bool areTransposedKernels(const Layer &from, const Layer &to)
{
    return fitSwapped(from, to) && (showsTransposed(from) || showsTransposed(to));
}

TransposedKernels::TransposedKernels(const ModelPair &models) : m_models(models)
{
    const Conventions::Transposed &known = conventions().transposed;
    for (const Side side : {Source, Target}) {
        const Rooted &model = models.files[side];
        const std::string &format = model.checkpoint()->contents().format;
        if (hasWord(known.flax.formats, format))
            m_frameworks[side] = Framework::Flax;
        else if (hasWord(known.keras.formats, format) || hasKeysOf(model, known.keras))
            m_frameworks[side] = Framework::Keras;
        else
            m_frameworks[side] = hasKeysOf(model, known.flax) ? Framework::Flax : Framework::Unknown;
    }
}

TransposedKernels::Verdict TransposedKernels::verdictOn(const Layer &from, const Layer &to) const
{
    for (const Side side : {Source, Target}) {
        const Item *item = m_models.files[side].find((side == Source ? from : to).main().key);
        if (const GraphUse *use = graphUseOf(*item->node))
            return use->role == GraphUse::Role::TransposedKernel ? Verdict::Transposed : Verdict::Ordinary;
    }
    if (hasClassName(from) || hasClassName(to))
        return Verdict::Ordinary;
    if (showsTransposed(from) || showsTransposed(to))
        return Verdict::Transposed;
    const Conventions::Transposed &known = conventions().transposed;
    const std::int64_t widest = widestWindowOf(from);
    const auto either = [&](const auto &test) { return test(from) || test(to); };
    const bool isSuspect = widest % 2 == 0 || either(hasSuspectName);
    const bool isUsual =
        either([&](const Layer &layer) { return hasAny(layer.meaning->words, known.usual); });
    const bool shrinks =
        either([](const Layer &layer) { return layer.says("downsample") || layer.says("stem"); });
    return widest > 1 && !shrinks && (isSuspect || !isUsual) ? Verdict::Possible : Verdict::Ordinary;
}

void TransposedKernels::mend(const Layer &from, const Layer &to, LayoutOps &chain) const
{
    if ((from.usualLayout() == Layout::Unknown) != (to.usualLayout() == Layout::Unknown) &&
        to.shape().size() > 2 && (from.says("transposed") || to.says("transposed"))) {
        chain.doubts.push_back({Doubt::Kind::ElementOrder,
                                "frameworks differ in whether a transposed convolution's kernel is flipped",
                                flipped(chain.ops, to.shape(), to.layout)});
    }
    if (!fitSwapped(from, to))
        return;
    const auto mayBeFlax = [&](const Layer &layer, Side side) {
        return isLast(layer) && m_frameworks[side] != Framework::Keras;
    };
    const Steps swapping = moving(from, to, true);
    const Alternatives flipping = flipped(swapping, to.shape(), to.usualLayout());
    const LayoutOps transposed{.ops = flipping.empty() ? swapping : flipping.front().ops,
                               .what = "transposed convolution, flipped"};
    const Verdict verdict = verdictOn(from, to);
    const Shape sizes = sizesOf(from);
    if (sizes[0] != sizes[1]) {
        // Only the swapped axes fit, as they do for a depthwise kernel between Keras and the others.
        const bool isInFlax =
            isLast(from) != isLast(to) && m_frameworks[isLast(from) ? Source : Target] == Framework::Flax;
        const bool mayBeDepthwise = sizes[0] == 1 || sizes[1] == 1;
        const bool isShown = verdict == Verdict::Transposed ||
                             (isInFlax && !from.member(Role::Bias) && !hasClassName(from) &&
                              !hasClassName(to) && !from.says("depthwise") && !to.says("depthwise"));
        if ((!mayBeFlax(from, Source) && !mayBeFlax(to, Target)) || (!isShown && mayBeDepthwise))
            return;
        chain = transposed;
        if (!isShown)
            chain.doubts.push_back(
                {Doubt::Kind::ElementOrder,
                 "by its axes alone it is taken to be a transposed convolution, and is flipped",
                 {{.ops = swapping}}});
        return;
    }
    const Steps straight = moving(from, to, false);
    if (mayBeFlax(from, Source) == mayBeFlax(to, Target) || verdict == Verdict::Ordinary ||
        (isLast(from) && isLast(to) && from.main().key == to.main().key))
        return;
    // An ordinary convolution after a resizing has an odd window.
    if (verdict == Verdict::Possible && widestWindowOf(from) % 2 == 0 &&
        (hasSuspectName(from) || hasSuspectName(to))) {
        chain = transposed;
        chain.doubts.push_back(
            {Doubt::Kind::ElementOrder,
             "by its name and its even window it is taken to be a transposed convolution, and is flipped",
             {{.ops = straight}}});
        return;
    }
    if (verdict == Verdict::Possible) {
        chain.doubts.push_back(
            {Doubt::Kind::ElementOrder,
             "with as many inputs as outputs, nothing tells it from a transposed convolution, "
             "whose kernel must be flipped and have its channel axes swapped",
             {{.ops = transposed.ops}}});
        return;
    }
    chain = transposed;
    chain.doubts.push_back(
        {Doubt::Kind::ElementOrder,
         "it is flipped as a transposed convolution in Flax is by default, and with as many "
         "inputs as outputs nothing rules out `transpose_kernel=True`",
         {{.ops = straight}}});
}

} // namespace tensorgraft::matching
