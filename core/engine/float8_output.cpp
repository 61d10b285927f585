#include "core/engine/float8_output.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/io/folder.h"
#include "core/model/config/json_text.h"
#include "core/model/config/known.h"
#include "core/model/config/sections.h"
#include "core/model/model.h"
#include "core/plan/diagnostics.h"
#include "core/quantize/float8_blocks.h"
#include "core/quantize/kernels.h"

#include <fmt/core.h>

#include <set>

namespace tensorgraft {
namespace {

using Severity = Diagnostic::Severity;

const Value::List &known(std::string_view name)
{
    static const Value all = parseJson(readSmallFile(resourcePath("float8.json"), maxConfigBytes));
    return all.at(name).asList();
}

/// The first of those names that is a whole word of the key, or empty.
std::string wordAmong(const std::vector<std::string> &words, std::string_view names)
{
    const auto found = std::ranges::find_first_of(words, known(names), {}, {}, &Value::asText);
    return found == words.end() ? "" : *found;
}

/// Only the model's code says which matrices belong to linear layers, so the kind of model must be known.
std::string obstacleIn(const Value &config)
{
    for (const std::string section : {"", "text_config."}) {
        const Value *type = config::findAt(config, section + "model_type");
        if (type ? std::ranges::count(known("model_types"), *type) == 0 : section.empty())
            return fmt::format(
                "it is not known which weights transformers takes as float8 where {}model_type "
                "is {}",
                section, describe(type ? *type : Value()));
    }
    for (const std::string &section : config::allSections(config)) {
        for (const Value &name : config::known("quantisation_fields").asList()) {
            if (const Value *field = config::findAt(config, section + name.asText());
                field && !field->isNull())
                return fmt::format("the config has a {}{} already", section, name.asText());
        }
    }
    return {};
}

/// A matrix, and what transformers would put a float8 module in place of.
struct Matrix {
    const Item *item;
    /// All experts of a layer are one module.
    std::string module;
};

class Selection {
public:
    std::vector<Matrix> matrices;
    /// For modules_to_not_convert.
    std::set<std::string, decltype(&naturalLess)> plain{naturalLess};
    /// The modules of layers that cannot be stored in blocks.
    std::set<std::string, decltype(&naturalLess)> misfits{naturalLess};

    explicit Selection(const Checkpoint &output)
    {
        // A tied head has no tensor, and is a linear layer all the same.
        for (const Value &head : known("heads"))
            plain.insert(head.asText());
        for (const Item &item : output.items()) {
            if (item.isTensor() && item.tensor()->rank() >= 2)
                add(item);
        }
    }

private:
    void add(const Item &item)
    {
        std::vector<std::string> words = splitText(item.key, '.');
        if (const std::string tower = wordAmong(words, "towers"); !tower.empty()) {
            plain.insert({tower, "model." + tower});
            return;
        }
        const bool isWeight = words.back() == "weight";
        const auto experts = std::ranges::find(words, "experts");
        if (experts == words.end() && (!isWeight || item.tensor()->rank() > 2))
            return;
        const auto end = experts == words.end() ? experts - 1 : experts + 1;
        const std::string module = joinText({words.begin(), end}, ".");
        const auto number =
            std::find_if(words.begin(), end, [](const std::string &word) { return parseInteger(word); });
        if (number == end || number == words.begin() || !wordAmong(words, "kept").empty()) {
            plain.insert(module);
            return;
        }
        matrices.push_back({&item, module});
        if (!isWeight || !fitsFloat8Blocks(*item.tensor())) {
            misfits.insert(module);
            // The shorter name also fits where the model is loaded without its head.
            plain.insert({module, joinText({number - 1, end}, ".")});
        }
    }
};

void reportMisfits(const Selection &selection, std::int64_t quantised, Diagnostics &diagnostics)
{
    double all = 0;
    double left = 0;
    for (const Matrix &matrix : selection.matrices) {
        const auto count = static_cast<double>(matrix.item->tensor()->count());
        all += count;
        left += selection.misfits.contains(matrix.module) ? count : 0;
    }
    if (!selection.misfits.empty())
        diagnostics.push_back(
            {left > all / 2 ? Severity::Warning : Severity::Note, "changed",
             fmt::format("{} became float8, but {:.0f}% of the layers' weights stay as they are, since they "
                         "are not single matrices in whole blocks of 128 by 128: {}",
                         counted(quantised, "weight"), 100 * left / all,
                         listSome({selection.misfits.begin(), selection.misfits.end()}))});
}

bool isQuantised(const Composite &weight)
{
    return weight.kind == Composite::Kind::Quantised;
}

bool isStoredAsFloat8(const Composite &weight)
{
    return isQuantised(weight) && weight.parts[0].tensor && isFloat8(weight.parts[0].tensor->dtype());
}

/// The parts that store `plain` as the target's `weight` is stored.
Tensors partsLike(const Composite &weight, const TensorPtr &plain)
{
    const bool hasPowersOfTwo = weight.settings.find("scale_fmt") != nullptr;
    Tensors parts;
    if (fitsFloat8Blocks(*plain)) {
        const Float8Blocks blocks =
            float8Blocks(plain, hasPowersOfTwo ? Float8Scales::PowersOfTwo : Float8Scales::Any);
        parts = {blocks.codes, blocks.scales};
    }
    const auto isLike = [](const TensorPtr &made, const Composite::Part &part) {
        return part.tensor && made->dtype() == part.tensor->dtype() && made->shape() == part.tensor->shape();
    };
    // Further settings than that and the parts' roles would give them another meaning, as another size of
    // block does.
    if (!std::ranges::equal(parts, weight.parts, isLike) ||
        weight.settings.asMap().size() > (hasPowersOfTwo ? 2 : 1))
        throw Error(
            "--quantize fp8 makes only E4M3 with a float32 scale for each whole block of 128 by 128; use "
            "a target with plain weights");
    return parts;
}

} // namespace

CheckpointPtr quantisingTarget(const CheckpointPtr &target)
{
    if (std::ranges::none_of(modelOf(*target).composites, isStoredAsFloat8))
        return nullptr;
    const auto model = std::make_shared<Model>(modelOf(*target));
    for (Composite &weight : model->composites) {
        if (isStoredAsFloat8(weight))
            weight.encode = [weight](const TensorPtr &plain, const Composite *) {
                return partsLike(weight, plain);
            };
    }
    const auto quantising =
        std::make_shared<Checkpoint>(target->contents(), target->path(), target->folder());
    quantising->setModel(model);
    return quantising;
}

CheckpointPtr storeAsFloat8(const Plan &plan, const FolderLayout &layout, const CheckpointPtr &output,
                            std::map<std::string, std::string> &texts, Diagnostics &diagnostics)
{
    const auto refuse = [&](const std::string &cause) {
        diagnostics.push_back({Severity::Problem, "unsupported", "--quantize fp8 cannot be used: " + cause});
        return output;
    };
    // Tensors or the config are then lacking.
    if (hasFatal(diagnostics))
        return output;
    if (plan.target && std::ranges::any_of(modelOf(*plan.target->checkpoint()).composites, isStoredAsFloat8))
        return output;
    const Component &component = layout.components.front();
    if (layout.components.size() > 1 || !component.prefix.empty() || component.library != "transformers") {
        return refuse(
            plan.target
                ? fmt::format("float8 needs a config that describes it, and the output gets its config from "
                              "the target; {} is not one model of transformers with its config.json, so "
                              "give such a model's folder as the target",
                              plan.target->checkpoint()->path())
                : "the output is not one model of transformers with its config.json");
    }
    if (!plan.composites.empty()) {
        const Composite &weight = *plan.composites.front();
        return refuse(fmt::format("{} is stored as {}{}", weight.key, weight.encoding,
                                  plan.target ? " in the target; use a target with plain weights"
                                  : isQuantised(weight)
                                      ? "; to quantise it again, decode it with --dtype bfloat16"
                                      : ", and must be made a plain weight first"));
    }
    std::string text =
        texts.contains(component.configName)
            ? texts.at(component.configName)
            : readSmallFile(layout.checkpoint->folder()->resolve(layout.base + component.configName),
                            maxConfigBytes);
    if (const std::string obstacle = obstacleIn(parseJson(text)); !obstacle.empty())
        return refuse(obstacle);

    const Selection selection(*output);
    std::unordered_map<const Item *, Float8Blocks> quantised;
    for (const Matrix &matrix : selection.matrices) {
        if (output->find(matrix.item->key + "_scale_inv"))
            return refuse(matrix.item->key + " has scales already");
        if (!selection.misfits.contains(matrix.module))
            quantised.emplace(matrix.item, float8Blocks(matrix.item->tensor()));
    }
    if (quantised.empty())
        return refuse(
            "no layer has a matrix whose sides are multiples of 128, and transformers misreads others");
    reportMisfits(selection, std::ssize(quantised), diagnostics);

    std::vector<Child> children;
    for (const Item &item : output->items()) {
        const auto blocks = quantised.find(&item);
        children.push_back(
            {{item.key}, blocks == quantised.end() ? item.node : tensorNode(blocks->second.codes)});
        if (blocks != quantised.end())
            children.push_back({{item.key + "_scale_inv"}, tensorNode(blocks->second.scales)});
    }
    config::setAt(
        text, "quantization_config",
        Value::Map{{"quant_method", "fp8"},
                   {"fmt", "e4m3"},
                   {"activation_scheme", "dynamic"},
                   {"weight_block_size", Value::List{float8BlockSide, float8BlockSide}},
                   {"modules_to_not_convert", Value::List(selection.plain.begin(), selection.plain.end())}});
    texts[component.configName] = std::move(text);
    Contents contents = output->contents();
    contents.tree = mapNode(std::move(children));
    return std::make_shared<Checkpoint>(std::move(contents));
}

} // namespace tensorgraft
