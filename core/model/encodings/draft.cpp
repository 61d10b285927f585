#include "core/model/encodings/draft.h"

#include "core/base/json.h"
#include "core/ops/element_wise.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

constexpr std::int64_t maxDescriptionBytes = 64 << 10;

std::string_view withoutSeparator(std::string_view layer)
{
    return layer.substr(0, layer.empty() ? 0 : layer.size() - 1);
}

/// AWQ and SmoothQuant scale a layer's inputs, which is the same as scaling its columns.
TensorPtr withInputsScaled(const TensorPtr &weight, Function function, const TensorPtr &factors)
{
    if (!factors)
        return weight;
    if (weight->rank() != 2 || (factors->count() != weight->shape()[1] && factors->count() != 1)) {
        throw Error(fmt::format("{} does not hold a factor for each input of {}", describe(*factors),
                                formatShape(weight->shape())));
    }
    return cast(elementWise(function, {weight, reshaped(factors, {factors->count()})}), weight->dtype());
}

} // namespace

TensorPtr Parts::find(std::string_view role) const
{
    const auto at = std::ranges::find(roles, role);
    return at == roles.end() ? nullptr : tensors.at(at - roles.begin());
}

TensorPtr Parts::at(std::string_view role) const
{
    TensorPtr tensor = find(role);
    if (!tensor)
        throw Error(fmt::format("its {} is missing", role));
    return tensor;
}

Draft::Draft(Search &search, std::string key, std::string encoding, Composite::Kind kind)
    : m_search(search), m_composite{.kind = kind, .key = std::move(key), .encoding = std::move(encoding)}
{
}

bool Draft::take(std::string role, const std::string &key)
{
    std::optional<Composite::Part> part = key.empty() ? std::nullopt : m_search.take(key);
    if (!part)
        return false;
    m_parts.roles.push_back(std::move(role));
    m_parts.tensors.push_back(part->tensor);
    m_composite.parts.push_back(std::move(*part));
    return true;
}

void Draft::takeZerosAndGroups()
{
    if (!take("zero point", m_composite.key + "_zero_point") && scheme().hasZeroPoints)
        refuse("its config says that it has zero points, and they are missing");
    take("g_idx", m_composite.key + "_g_idx");
}

void Draft::takeByProducts()
{
    const std::string &key = m_composite.key;
    // A module with several weights, such as fused experts, names these after each.
    const std::string stem = leafOf(key) == "weight" ? layerOf(key) : key + '_';
    take("input factor", stem + "pre_quant_scale");
    for (const Value &name : known("input_scales").asList())
        take("input scale", stem + name.asText());
    for (const Value &name : known("by_products").asList())
        take(name.asText(), stem + name.asText());
    const Value *cacheScales = known("cache_scales").find(leafOf(withoutSeparator(stem)));
    const Value &config = scheme().config;
    if (cacheScales &&
        (fieldOf(config, "kv_cache_scheme").isMap() || fieldOf(config, "kv_cache_scheme").isText())) {
        for (const Value &name : cacheScales->asList())
            take(name.asText(), layerOf(withoutSeparator(stem)) + name.asText());
    }
}

void Draft::takeUnknownParts()
{
    const std::string &key = m_composite.key;
    std::vector<std::string> keys;
    if (leafOf(key) == "weight") {
        for (const Item *item : m_search.startingWith(key + '_'))
            keys.push_back(item->key);
        for (const Value &name : known("unknown_parts").asList())
            keys.push_back(layerOf(key) + name.asText());
    }
    for (const std::string &other : keys) {
        if (take(std::string(leafOf(other)), other))
            refuse(fmt::format("what {} does to it is not known", other));
    }
}

void Draft::restoreOrientation()
{
    const std::string layer = layerOf(m_composite.key);
    if (scheme().hasTransposedLayers && std::ranges::count(known("transposed").at("layers").asList(),
                                                           Value(leafOf(withoutSeparator(layer)))) > 0)
        m_composite.settings.set("transposed", true);
}

TensorPtr Draft::readable(std::string_view role) const
{
    TensorPtr tensor = m_parts.at(role);
    if (!tensor->hasData())
        throw Error(fmt::format("its {} cannot be read, since the file holds only shapes", role));
    if (tensor->bytes() > maxDescriptionBytes || !isReal(tensor->dtype()))
        throw Error(fmt::format("{} cannot be its {}", describe(*tensor), role));
    return tensor;
}

std::vector<double> Draft::readNumbers(std::string_view role) const
{
    const TensorPtr tensor = readable(role);
    return readDoubles(*tensor, 0, tensor->count(), m_search.context());
}

Value Draft::readJson(std::string_view role) const
{
    const Buffer bytes = readable(role)->readAll(m_search.context());
    try {
        return parseJson({bytes.as<char>().data(), bytes.as<char>().size()});
    } catch (const Error &error) {
        throw Error(fmt::format("its {} is not JSON: {}", role, error.what()));
    }
}

void Draft::refuse(const std::string &obstacle)
{
    if (m_composite.obstacle.empty())
        m_composite.obstacle = obstacle;
}

void Draft::finish(const std::function<Decoder()> &prepare)
{
    Composite &made = m_composite;
    if (m_search.isInUse(made.key) && std::ranges::count(made.parts, made.key, &Composite::Part::key) == 0) {
        refuse(fmt::format("{} is stored as well", made.key));
        made.key = made.parts[0].key;
    }
    if (made.kind == Composite::Kind::Quantised)
        refuse(scheme().obstacle);
    try {
        if (made.obstacle.empty()) {
            Decoder decoder = prepare();
            auto decode = [decoder = std::move(decoder), roles = m_parts.roles,
                           isTransposed =
                               made.settings.find("transposed") != nullptr](const Tensors &tensors) {
                if (tensors.size() != roles.size())
                    throw Error(fmt::format("it has {} parts, not {}", roles.size(), tensors.size()));
                const Parts parts{roles, tensors};
                TensorPtr value = decoder(parts);
                value = withInputsScaled(value, Function::Multiply, parts.find("input factor"));
                value = withInputsScaled(value, Function::Divide, parts.find("input divisor"));
                return isTransposed ? permuted(value, {1, 0}) : value;
            };
            made.value = decode(m_parts.tensors);
            made.decode = std::move(decode);
        }
    } catch (const Error &error) {
        refuse(error.what());
    }
    if (!made.value)
        made.encode = nullptr;
    if (made.kind == Composite::Kind::Quantised && scheme().rotates)
        made.settings.set("rotated", true);
    made.settings.set("parts", Value::listOf(m_parts.roles));
    m_search.add(std::move(made));
}

void Draft::finishWith(const Decoder &decoder)
{
    finish([&] { return decoder; });
}

void Draft::finishRefused(const std::string &obstacle)
{
    refuse(obstacle);
    finish({});
}

} // namespace tensorgraft::encodings
