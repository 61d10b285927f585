#include "core/model/encodings/scheme.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/io/folder.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::encodings {
namespace {

Value quantisationIn(const Value &config)
{
    for (const Value *holder : {&config, &fieldOf(config, "text_config")}) {
        for (const std::string_view name : {"quantization_config", "compression_config"}) {
            if (fieldOf(*holder, name).isMap())
                return holder->at(name);
        }
    }
    return {};
}

void addSideFiles(Scheme &scheme, const std::string &prefix, const Folder &folder)
{
    for (const auto &[name, method] : known("side_files").asMap()) {
        if (!scheme.method.empty() && scheme.method != method.asText())
            continue;
        try {
            if (!folder.hasFile(prefix + name))
                continue;
            const Value side = parseJson(readSmallFile(folder.resolve(prefix + name), maxConfigBytes));
            for (const Field &field : side.asMap()) {
                if (!scheme.config.find(field.name))
                    scheme.config.set(field.name, field.value);
            }
            const std::string stated = lowerCase(textOf(fieldOf(scheme.config, "quant_method")));
            scheme.method = stated.empty() ? method.asText() : stated;
        } catch (const Error &error) {
            scheme.obstacle = fmt::format("{}{} cannot be read: {}", prefix, name, error.what());
        }
    }
}

/// Two sizes, as a list or as "128x128".
void addBlock(std::vector<Shape> &blocks, const Value &stated)
{
    Shape block;
    if (stated.isList()) {
        for (const Value &size : stated.asList())
            block.push_back(size.isInteger() ? size.asInteger() : 0);
    } else if (stated.isText()) {
        for (const std::string &size : splitText(stated.asText(), 'x'))
            block.push_back(parseInteger(size).value_or(0));
    }
    if (block.size() == 2 && block[0] > 0 && block[1] > 0 && std::ranges::count(blocks, block) == 0)
        blocks.push_back(block);
}

std::vector<Shape> blocksOf(const Scheme &scheme)
{
    std::vector<Shape> blocks;
    const Value &config = scheme.config;
    addBlock(blocks, fieldOf(config, "weight_block_size"));
    if (scheme.method == "fp8" && !config.find("weight_block_size"))
        blocks.push_back({128, 128});
    for (const Field &group : fieldsOf(fieldOf(config, "config_groups"))) {
        const Value &weights = fieldOf(group.value, "weights");
        addBlock(blocks, fieldOf(weights, "block_structure"));
        addBlock(blocks, Value::List{1, fieldOf(weights, "group_size")});
    }
    // These two let layers have sizes of their own.
    if (fieldsOf(fieldOf(config, "dynamic")).empty() && fieldsOf(fieldOf(config, "extra_config")).empty()) {
        for (const std::string_view name : {"group_size", "q_group_size"})
            addBlock(blocks, Value::List{1, fieldOf(config, name)});
    }
    return blocks;
}

/// A rotation that is part of the weights does no harm. One of the activations needs the library.
bool transformsActivations(const Value &config)
{
    for (const Field &group : fieldsOf(fieldOf(fieldOf(config, "transform_config"), "config_groups"))) {
        const Value &uses = fieldOf(group.value, "apply");
        if (uses.isList() && !std::ranges::all_of(uses.asList(), [](const Value &use) {
                return textOf(fieldOf(use, "location")).starts_with("weight_");
            }))
            return true;
    }
    return !textOf(fieldOf(config, "rotation")).empty();
}

} // namespace

Scheme readScheme(const Component &component, const Folder *folder)
{
    Scheme scheme{.config = quantisationIn(component.config)};
    scheme.method = lowerCase(textOf(fieldOf(scheme.config, "quant_method")));
    if (folder)
        addSideFiles(scheme, component.prefix, *folder);
    if (scheme.method.starts_with("modelopt"))
        scheme.method = "modelopt";
    scheme.rotates = transformsActivations(scheme.config);
    if (scheme.rotates)
        scheme.obstacle =
            "its config has the activations rotated as the model runs, which no plain weight does";
    scheme.blocks = blocksOf(scheme);
    const Value::Map &groups = fieldsOf(fieldOf(scheme.config, "config_groups"));
    scheme.hasZeroPoints = !groups.empty() && std::ranges::all_of(groups, [](const Field &group) {
        return fieldOf(fieldOf(group.value, "weights"), "symmetric") == Value(false);
    });
    scheme.hasTransposedLayers = std::ranges::count(known("transposed").at("model_types").asList(),
                                                    fieldOf(component.config, "model_type")) > 0;
    return scheme;
}

const Value &fieldOf(const Value &map, std::string_view name)
{
    static const Value none;
    const Value *field = map.find(name);
    return field ? *field : none;
}

std::string textOf(const Value &value)
{
    return value.isText() ? value.asText() : std::string();
}

const Value::Map &fieldsOf(const Value &value)
{
    static const Value::Map none;
    return value.isMap() ? value.asMap() : none;
}

const Value &known(std::string_view field)
{
    static const Value all = parseJson(readSmallFile(resourcePath("encodings.json"), maxConfigBytes));
    return all.at(field);
}

} // namespace tensorgraft::encodings
