// torch's hooks replace a parameter X by X_g and X_v (weight norm), by X_orig, X_u and X_v (spectral norm),
// or by X_orig and X_mask (pruning). Its parametrisations keep the same under `parametrizations.X.`. Each can
// be applied to a part of another.

#include "core/model/encodings/finders.h"
#include "core/ops/element_wise.h"
#include "core/ops/rounded.h"
#include "core/ops/weight_norm.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

namespace tensorgraft::encodings {
namespace {

constexpr auto kind = Composite::Kind::Reparametrised;
constexpr std::string_view container = "parametrizations.";

TensorPtr floating(const Search &search, const std::string &key)
{
    TensorPtr tensor = search.tensor(key);
    return tensor && isFloating(tensor->dtype()) ? tensor : nullptr;
}

/// A whole pickled module also holds the weight as it was last computed.
bool isFreeFor(const Search &search, const std::string &key, const Tensor &bulk)
{
    const TensorPtr computed = search.checkpoint().find(key) ? search.tensor(key) : nullptr;
    return computed
               ? computed->shape() == bulk.shape() && search.checkpoint().contents().format != "safetensors"
               : !search.isInUse(key);
}

Shape magnitudeShape(const Tensor &g, const Tensor &v)
{
    return g.rank() == 0 ? Shape(v.rank(), 1) : g.shape();
}

TensorPtr folded(const Parts &parts)
{
    const TensorPtr g = parts.at("g");
    const TensorPtr v = parts.at("v");
    if (!holdsMagnitudes(magnitudeShape(*g, *v), v->shape()))
        throw Error(fmt::format("magnitudes of {} do not say along which axis of {} they lie",
                                formatShape(g->shape()), formatShape(v->shape())));
    return foldedWeightNorm(reshaped(g, magnitudeShape(*g, *v)), v);
}

void requireShape(const Tensor &plain, const Shape &shape)
{
    if (plain.shape() != shape)
        throw Error(
            fmt::format("it needs {}, and is given {}", formatShape(shape), formatShape(plain.shape())));
}

/// One where `norms` is zero. Such a slice needs some direction, or the model would divide zero by zero.
TensorPtr whereZero(const TensorPtr &norms)
{
    const auto make = [norms](std::int64_t first, std::int64_t count, std::byte *out,
                              const Context &context) {
        std::ranges::transform(readDoubles(*norms, first, count, context), reinterpret_cast<float *>(out),
                               [](double norm) { return norm == 0 ? 1.0F : 0.0F; });
    };
    return generatedTensor(DType::Float32, norms->shape(), {norms}, make);
}

void takeWeightNorm(Draft &draft, const std::string &g, const std::string &v)
{
    draft.take("v", v);
    draft.take("g", g);
    const bool hasComputed = draft.take("computed", draft.composite().key);
    draft.composite().encode = [parts = draft.parts(), hasComputed](const TensorPtr &plain,
                                                                    const Composite * /*from*/) {
        requireShape(*plain, parts.at("v")->shape());
        // The norms of the values as they will be stored.
        const TensorPtr stored =
            cast(plain, plain->dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
        const TensorPtr norms = normsOf(stored, magnitudeShape(*parts.at("g"), *plain));
        Tensors encoded = {rounded(elementWise(Function::Add, {stored, whereZero(norms)}), plain->dtype()),
                           rounded(reshaped(norms, parts.at("g")->shape()), plain->dtype())};
        encoded.resize(hasComputed ? 3 : 2, plain);
        return encoded;
    };
}

void takeSpectralNorm(Draft &draft, const std::string &weight, const std::string &vectors)
{
    draft.take("weight", weight);
    draft.take("u", vectors + 'u');
    draft.take("v", vectors + 'v');
    draft.take("computed", draft.composite().key);
}

TensorPtr spectral(const Parts &parts)
{
    return foldedSpectralNorm(parts.at("weight"), parts.at("u"), parts.at("v"));
}

bool addWeightNorm(Search &search, const std::string &key)
{
    const TensorPtr g = floating(search, key + "_g");
    const TensorPtr v = floating(search, key + "_v");
    if (!g || !v || !isFreeFor(search, key, *v))
        return false;
    // Models have gates and values too, so other names need shapes that could hardly be anything else.
    const bool isUsual = leafOf(key).find("weight") != std::string_view::npos || leafOf(key) == "bias";
    const bool isFlat = g->rank() == 1 && v->rank() > 1 && std::ranges::count(v->shape(), g->count()) > 0;
    if (holdsMagnitudes(magnitudeShape(*g, *v), v->shape())
            ? !isUsual && (g->count() >= v->count() || v->rank() < 2)
            : !isFlat || leafOf(key) != "weight")
        return false;
    Draft draft(search, key, "weight norm", kind);
    takeWeightNorm(draft, key + "_g", key + "_v");
    draft.finishWith(folded);
    return true;
}

bool addSpectralNorm(Search &search, const std::string &key)
{
    const TensorPtr weight = floating(search, key + "_orig");
    if (!weight || !floating(search, key + "_u") || !floating(search, key + "_v") ||
        !isFreeFor(search, key, *weight))
        return false;
    Draft draft(search, key, "spectral norm", kind);
    takeSpectralNorm(draft, key + "_orig", key + '_');
    draft.finishWith(spectral);
    return true;
}

bool addPruned(Search &search, const std::string &key)
{
    const TensorPtr weight = floating(search, key + "_orig");
    const TensorPtr mask = search.tensor(key + "_mask");
    if (!weight || !mask || mask->shape() != weight->shape() || !isReal(mask->dtype()) ||
        !isFreeFor(search, key, *weight))
        return false;
    Draft draft(search, key, "pruning mask", kind);
    draft.take("weight", key + "_orig");
    draft.take("mask", key + "_mask");
    const bool hasComputed = draft.take("computed", key);
    draft.composite().encode = [mask, hasComputed](const TensorPtr &plain, const Composite * /*from*/) {
        requireShape(*plain, mask->shape());
        Tensors encoded = {plain, constantTensor(mask->dtype(), mask->shape(), 1)};
        encoded.resize(hasComputed ? 3 : 2, plain);
        return encoded;
    };
    draft.finishWith([](const Parts &parts) {
        const TensorPtr values = parts.at("weight");
        requireShape(*parts.at("mask"), values->shape());
        return rounded(elementWise(Function::Multiply, {values, cast(parts.at("mask"), DType::Float32)}),
                       values->dtype());
    });
    return true;
}

/// Adds the hook that `part` is a part of, and then those that its result is a part of.
void addHooks(Search &search, const std::string &part)
{
    for (const std::string_view suffix : {"_g", "_v", "_orig"}) {
        if (!part.ends_with(suffix) || leafOf(part) == suffix)
            continue;
        const std::string key = withoutSuffix(part, suffix);
        if (addSpectralNorm(search, key) || addPruned(search, key) || addWeightNorm(search, key))
            addHooks(search, key);
    }
}

/// `prefix` is "layer.parametrizations.weight.".
void addParametrised(Search &search, const std::string &prefix)
{
    const std::string name = withoutSuffix(prefix, ".");
    const std::string key = withoutSuffix(layerOf(name), container) + std::string(leafOf(name));
    const TensorPtr g = floating(search, prefix + "original0");
    const TensorPtr v = floating(search, prefix + "original1");
    const bool isSpectral = search.tensor(prefix + "original") && search.tensor(prefix + "0._u");
    const bool isWeightNorm = g && v && holdsMagnitudes(magnitudeShape(*g, *v), v->shape());
    if (search.isInUse(key) || (!search.tensor(prefix + "original") && !search.tensor(prefix + "original0")))
        return;
    Draft draft(search, key,
                isSpectral     ? "spectral norm"
                : isWeightNorm ? "weight norm"
                               : "parametrisation",
                kind);
    if (isSpectral) {
        takeSpectralNorm(draft, prefix + "original", prefix + "0._");
    } else if (isWeightNorm) {
        takeWeightNorm(draft, prefix + "original0", prefix + "original1");
    } else {
        for (const std::string original : {"original", "original0", "original1"})
            draft.take(original, prefix + original);
        draft.refuse("only the model's code says what its parametrisation computes");
    }
    for (const Item *item : search.startingWith(prefix)) {
        draft.take(item->key.substr(prefix.size()), item->key);
        draft.refuse(fmt::format("only the model's code says what {} does to it", item->key));
    }
    draft.finishWith(isSpectral ? spectral : folded);
}

} // namespace

void findReparametrised(Search &search)
{
    std::vector<std::string> prefixes;
    for (const Item &item : search.checkpoint().items()) {
        const std::string &key = item.key;
        if (key.ends_with("_g") || key.ends_with("_orig")) {
            search.context().throwIfStopped();
            addHooks(search, key);
        }
        for (const std::string_view ending :
             {".original", ".original0", ".original_orig", ".original0_orig"}) {
            if (!key.ends_with(ending))
                continue;
            const std::string holder = layerOf(withoutSuffix(key, ending));
            if (holder.ends_with('.') && leafOf(withoutSuffix(holder, ".")) == "parametrizations")
                prefixes.push_back(layerOf(key));
        }
    }
    for (const std::string &prefix : prefixes)
        addParametrised(search, prefix);
}

} // namespace tensorgraft::encodings
