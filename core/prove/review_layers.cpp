#include "core/prove/review_layers.h"

#include "core/compute/module.h"
#include "core/prove/proof.h"

#include <algorithm>

namespace tensorgraft::proving {
namespace {

void findDivergence(Review &review, const std::set<std::string> &suspected)
{
    const std::vector<LayerError> &layers = review.layers;
    const auto isSuspect = [&](const std::string &key) { return suspected.contains(key); };
    const auto holdsSuspect = [&](const LayerError &one) { return std::ranges::any_of(one.keys, isSuspect); };
    const auto isOff = [](const LayerError &one) { return one.error > proofTolerance; };
    auto first =
        std::ranges::find_if(layers, [&](const LayerError &one) { return holdsSuspect(one) && isOff(one); });
    // Rounding alone can pass the tolerance somewhere inside a model whose outputs agree.
    if (first == layers.end() &&
        (!suspected.empty() || !review.foundMapping() || !review.report.divergences.empty()))
        first = std::ranges::find_if(layers, isOff);
    if (first == layers.end())
        first = std::ranges::find_if(layers, holdsSuspect);
    if (first == layers.end())
        return;
    review.divergence = first - layers.begin();
    // Layers side by side, such as queries and keys, are often wrong for one reason.
    for (const LayerError &layer : layers) {
        if (layer.depth == first->depth && !review.refuted.empty())
            std::ranges::copy_if(layer.keys, std::back_inserter(review.suspects), isSuspect);
    }
}

} // namespace

bool canRun(const std::function<void()> &work)
{
    try {
        work();
        return true;
    } catch (const compute::GpuOutOfMemory &) {
        throw;
    } catch (const FileError &) {
        throw;
    } catch (const Error &) {
        return false;
    }
}

void measureLayers(Review &review, const Models &models, const std::vector<ReviewedTensor> &tensors,
                   const std::function<std::string(const std::string &)> &sourceOf,
                   const std::vector<std::string> &suspects)
{
    const std::set<std::string> refuted(review.refuted.begin(), review.refuted.end());
    Change weights;
    Change mended = *review.report.teachersCode;
    for (const auto &[key, value, own, found] : tensors) {
        if (!own && !found)
            continue;
        weights.tensors[value] = own ? own : found;
        mended.tensors[value] = found && (!own || refuted.contains(key)) ? found : own;
    }
    const std::set<std::string> suspected(suspects.begin(), suspects.end());
    canRun([&] { review.layers = layerErrors(models, {weights, mended, sourceOf, suspected}); });
    findDivergence(review, suspected);
    if (review.suspects.empty())
        review.suspects = suspects;
}

} // namespace tensorgraft::proving
