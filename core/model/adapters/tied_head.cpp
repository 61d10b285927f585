#include "core/model/adapters/tied_head.h"

#include "core/checkpoint/buffers.h"
#include "core/model/adapters/adapter_keys.h"

namespace tensorgraft {
namespace {

bool isTable(const TensorPtr &tensor)
{
    return tensor && tensor->rank() == 2;
}

/// The first in order, so that the answer does not depend on hashing.
template <typename Test>
std::string firstKey(const BaseWeights &weights, const Test &test)
{
    std::string first;
    for (const auto &[key, tensor] : weights) {
        if ((first.empty() || key < first) && isTable(tensor) && test(key, *tensor))
            first = key;
    }
    return first;
}

bool isArchitectureOf(const Value &config, const Value &endings)
{
    const Value *names = config.find("architectures");
    return names && names->isList() && std::ranges::any_of(names->asList(), [&](const Value &name) {
               return name.isText() && std::ranges::any_of(endings.asList(), [&](const Value &ending) {
                          return name.asText().ends_with(ending.asText());
                      });
           });
}

/// Of a model with several networks, the language model's may be the one that is saved.
Value fieldOf(const Value &config, std::string_view name)
{
    const Value *field = config.find(name);
    if (const Value *text = config.find("text_config"); !field && text)
        field = text->find(name);
    return field ? *field : Value();
}

bool hasUsualHead(const Value &config, const std::string &embedding)
{
    const Value &usual = adapterData("usual_head");
    return isArchitectureOf(config, usual.at("architectures")) &&
           std::ranges::count(usual.at("except_model_types").asList(), fieldOf(config, "model_type")) == 0 &&
           std::ranges::any_of(usual.at("embeddings").asList(),
                               [&](const Value &name) { return endsWithSegments(embedding, name.asText()); });
}

} // namespace

std::optional<TiedHead> findTiedHead(const BaseWeights &weights, const std::string &prefix,
                                     const ModelFolder &folder, const std::string &adapterHead)
{
    TiedHead tie;
    for (const Value &name : adapterData("embeddings").asList()) {
        if (tie.embedding.empty())
            tie.embedding = firstKey(weights, [&](const std::string &key, const Tensor &) {
                return endsWithSegments(key, name.asText());
            });
    }
    if (tie.embedding.empty())
        return std::nullopt;
    const TensorPtr &table = weights.at(tie.embedding);
    const Component *component = folder.componentOf(std::string_view(tie.embedding).substr(prefix.size()));
    const Value config = component ? component->config : Value();
    const Value isTied = fieldOf(config, "tie_word_embeddings");
    // There the decoder shares the table too, and the head may be scaled only while it is tied.
    const bool isEncoderDecoder = fieldOf(config, "is_encoder_decoder") == Value(true);

    tie.head = firstKey(weights, [&](const std::string &key, const Tensor &tensor) {
        return namesTiedHead(key) && tensor.shape() == table->shape();
    });
    if (!tie.head.empty()) {
        tie.canUntie = !isEncoderDecoder;
        return weights.at(tie.head) == table || isTied == Value(true) ? std::optional(tie) : std::nullopt;
    }
    // Older configs leave the field out when it is true.
    if (!component || isTied == Value(false) ||
        (adapterHead.empty() && !isArchitectureOf(config, adapterData("architectures_with_head"))))
        return std::nullopt;
    const std::string &usual = adapterData("usual_head").at("key").asText();
    const std::string name = adapterHead.empty() && hasUsualHead(config, tie.embedding) ? usual : adapterHead;
    tie.head = name.empty() ? "" : prefix + component->prefix + name;
    tie.canUntie = name == usual && !isEncoderDecoder;
    return tie;
}

} // namespace tensorgraft
