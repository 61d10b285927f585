#include "core/gguf/tokenizer/definitions.h"

#include "core/base/error.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/gguf/knowledge.h"
#include "core/recipe/expression.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::gguf {
namespace {

void addSteps(const Value &step, Value::List &steps)
{
    if (step.isList()) {
        for (const Value &inner : step.asList())
            addSteps(inner, steps);
    } else if (step.isMap() && step.at("type") == Value("Sequence")) {
        // Each stage has its own name for the list.
        for (const Field &field : step.asMap())
            addSteps(field.value, steps);
    } else if (step.isMap()) {
        steps.push_back(step);
    }
}

/// Fields that the definition lacks, such as `trim_offsets`, do not change the tokens.
bool isStep(const Value &defined, Value found)
{
    // Keeping the matches of a pattern that covers all text is the same as isolating them.
    if (const Value *behavior = found.find("behavior"), *invert = found.find("invert");
        behavior && invert && *behavior == Value("Removed") && isTrue(*invert)) {
        found.set("behavior", "Isolated");
        found.set("invert", false);
    }
    return std::ranges::all_of(defined.asMap(), [&](const Field &field) {
        const Value *value = found.find(field.name);
        value = value ? value : known("step_defaults").find(field.name);
        return field.name == "trim_offsets" || (value && *value == field.value);
    });
}

bool isSet(const Value &map, std::string_view name)
{
    return map.find(name) && isTrue(map.at(name));
}

} // namespace

Value::List stepsOf(const Value &tokenizer, std::string_view stage)
{
    Value::List steps;
    if (const Value *step = tokenizer.find(stage))
        addSteps(*step, steps);
    return steps;
}

const Value &definitionOf(const Value &tokenizer)
{
    const Value &model = tokenizer.at("model");
    for (const char *name : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
        if (isSet(model, name))
            throw Error(fmt::format("llama.cpp has no BPE with a {}", name));
    }
    const Value::List normalizer = stepsOf(tokenizer, "normalizer");
    const Value::List splitter = stepsOf(tokenizer, "pre_tokenizer");
    for (const Value &definition : known("pre_tokenizers").asList()) {
        if (std::ranges::equal(stepsOf(definition, "normalizer"), normalizer, isStep) &&
            std::ranges::equal(stepsOf(definition, "pre_tokenizer"), splitter, isStep) &&
            isSet(definition, "ignore_merges") == isSet(model, "ignore_merges"))
            return definition;
    }
    throw Error(fmt::format("its pre-tokenizer is not known, and llama.cpp would split text in another way: "
                            "pre_tokenizer {}, normalizer {}, ignore_merges {}",
                            toJson(splitter).substr(0, 1000), toJson(normalizer).substr(0, 1000),
                            isSet(model, "ignore_merges")));
}

const Value &definitionNamed(const std::string &model, const std::string &name, const std::string &variant,
                             bool addsSpace)
{
    const Value *found = nullptr;
    for (const Value &definition : known("pre_tokenizers").asList()) {
        const Value *space = definition.find("add_space_prefix");
        if (definition.at("model") != Value(model) ||
            (space ? space->asBool() != addsSpace : !fitsOneOf(definition.at("names"), name)))
            continue;
        if (!found || (definition.find("variant") && definition.at("variant") == Value(variant)))
            found = &definition;
    }
    if (!found) {
        throw Error(fmt::format("its tokenizer '{}' with the pre-tokenizer '{}' is not known",
                                printable(model), name.empty() ? "default" : printable(name)));
    }
    return *found;
}

} // namespace tensorgraft::gguf
