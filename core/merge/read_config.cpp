#include "core/base/text.h"
#include "core/io/file.h"
#include "core/io/paths.h"
#include "core/merge/merge_config.h"
#include "core/recipe/recipe_reader.h"

#include <fmt/core.h>

#include <utility>

namespace tensorgraft::merging {
namespace {

using Kind = YamlNode::Kind;

constexpr std::int64_t maxFileBytes = 4 << 20;
constexpr std::int64_t maxLayers = 10'000;

/// Null for a field that is absent or empty.
const YamlNode *fieldOf(const YamlNode &node, std::string_view name)
{
    const YamlNode *field = node.find(name);
    return field && field->kind != Kind::Null ? field : nullptr;
}

/// As for mergekit, `ORG/NAME` is on the Hub unless it is on disk. A slip in the name of a local folder is
/// not sent there.
std::string placeOf(const std::string &name)
{
    const std::size_t slash = name.find('/');
    const bool isOnHub =
        !name.starts_with("hf://") && !isNameTaken(name) && slash > 0 && !name.starts_with('.') &&
        !name.starts_with('~') && slash != std::string::npos && !name.ends_with('/') &&
        std::ranges::count(name.substr(0, name.find('@')), '/') == 1 && !isFolderAt(name.substr(0, slash));
    return isOnHub ? "hf://" + name : name;
}

/// YAML's `<<: *other` lends a map the fields that it lacks.
YamlNode withLentFields(YamlNode node)
{
    std::vector<YamlNode> lenders;
    for (YamlNode &child : std::exchange(node.children, {})) {
        YamlNode whole = withLentFields(std::move(child));
        if (whole.name == "<<" && whole.kind == Kind::List)
            lenders = std::move(whole.children);
        else
            (whole.name == "<<" && whole.kind == Kind::Map ? lenders : node.children)
                .push_back(std::move(whole));
    }
    for (YamlNode &lender : lenders) {
        for (YamlNode &field : lender.children) {
            if (!node.find(field.name))
                node.children.push_back(std::move(field));
        }
    }
    return node;
}

class ConfigReader {
public:
    explicit ConfigReader(const std::string &path) : m_reader(path), m_config{.path = path} {}

    MergeConfig read(const YamlNode &top)
    {
        if (fieldOf(top, "tensorgraft"))
            m_reader.fail(top.line,
                          "this is a recipe, which `convert --recipe` runs; merge takes a mergekit file");
        if (const YamlNode *modules = fieldOf(top, "modules"))
            m_reader.fail(modules->nameLine,
                          "the field 'modules' is not supported; use 'models' or 'slices'");
        RecipeReader::Names fields = {"merge_method",     "models",     "slices",       "modules",
                                      "base_model",       "parameters", "dtype",        "out_dtype",
                                      "tokenizer_source", "tokenizer",  "chat_template"};
        for (const Value &name : mergingData("without_effect").asList()) {
            if (const YamlNode *idle = top.find(name.asText())) {
                fields.push_back(idle->name);
                m_config.parameters.push_back({.name = idle->name, .line = idle->nameLine});
            }
        }
        m_reader.requireFields(top, "a merge", fields);
        const YamlNode &method = required(top, "merge_method");
        const std::string methodName = m_reader.text(&method);
        m_reader.at(method.line, [&] { m_config.method = &methodNamed(methodName); });
        const std::optional<std::size_t> base = baseOf(top, std::nullopt);
        std::ranges::move(parametersOf(top), std::back_inserter(m_config.parameters));
        m_config.dtype = dtypeOf(fieldOf(top, "dtype"));
        m_config.outDtype = dtypeOf(fieldOf(top, "out_dtype"));

        const YamlNode *models = fieldOf(top, "models");
        const YamlNode *slices = fieldOf(top, "slices");
        if ((models == nullptr) == (slices == nullptr))
            m_reader.fail(top.line, "a merge has either 'models' or 'slices'");
        m_config.isSliced = slices != nullptr;
        if (models)
            m_config.addSlice(sliceOf(*models), base, models->nameLine);
        else
            readSlices(*slices, base);

        readTokenizer(top);
        if (const YamlNode *chat = fieldOf(top, "chat_template")) {
            m_config.chatTemplate = m_reader.text(chat);
            m_config.chatTemplateLine = chat->line;
        }
        return std::move(m_config);
    }

private:
    const YamlNode &required(const YamlNode &node, std::string_view name) const
    {
        const YamlNode *field = fieldOf(node, name);
        if (!field)
            m_reader.fail(node.line, fmt::format("the field '{}' is missing", name));
        return *field;
    }

    const std::vector<YamlNode> &itemsOf(const YamlNode &list) const
    {
        const std::vector<YamlNode> &items = m_reader.entries(&list, Kind::List);
        if (items.empty())
            m_reader.fail(list.line, fmt::format("'{}' is empty", list.name));
        return items;
    }

    std::int64_t wholeNumber(const YamlNode &node, std::string_view what, std::int64_t least) const
    {
        const std::optional<std::int64_t> number = parseInteger(node.text);
        if (!number || *number < least || *number > INT32_MAX)
            m_reader.fail(node.line, fmt::format("{} must be a whole number from {} on, and is {}", what,
                                                 least, describe(node.toValue())));
        return *number;
    }

    /// `PATH`, `PATH@REVISION`, or a map of those two.
    std::string pathOf(const YamlNode &node) const
    {
        if (node.kind != Kind::Map)
            return placeOf(m_reader.text(&node));
        m_reader.requireFields(node, "a model's path", {"path", "revision"});
        const std::string path = m_reader.text(&required(node, "path"));
        const YamlNode *revision = fieldOf(node, "revision");
        return placeOf(revision && !isNameTaken(path) ? path + '@' + m_reader.text(revision) : path);
    }

    ModelName nameOf(const YamlNode &node) const
    {
        if (node.kind == Kind::Map) {
            if (const YamlNode *other = fieldOf(node, "override_architecture"))
                m_reader.fail(other->nameLine, "the field 'override_architecture' is not supported");
            m_reader.requireFields(node, "a model", {"model", "lora", "override_architecture"});
            const YamlNode *adapter = fieldOf(node, "lora");
            return {pathOf(required(node, "model")), adapter ? pathOf(*adapter) : ""};
        }
        const std::string text = m_reader.text(&node);
        const std::vector<std::string> parts = isNameTaken(text) ? std::vector{text} : splitText(text, '+');
        if (parts.size() > 2 || std::ranges::count(parts, "") > 0)
            m_reader.fail(node.line,
                          fmt::format("a model is MODEL or MODEL+ADAPTER, and this is '{}'", text));
        return {placeOf(parts[0]), parts.size() > 1 ? placeOf(parts[1]) : ""};
    }

    std::size_t modelOf(const YamlNode &node)
    {
        const ModelName name = nameOf(node);
        std::size_t model = 0;
        m_reader.at(node.line, [&] {
            for (const std::string &path : {name.path, name.adapter}) {
                if (!path.empty() && !path.starts_with("hf://") && !isNameTaken(path))
                    throw Error(fmt::format("there is no '{}'; paths start at the working directory", path));
            }
            model = m_config.add(name);
        });
        return model;
    }

    std::optional<std::size_t> baseOf(const YamlNode &node, std::optional<std::size_t> outer)
    {
        const YamlNode *base = fieldOf(node, "base_model");
        return base ? modelOf(*base) : outer;
    }

    std::optional<DType> dtypeOf(const YamlNode *node) const
    {
        std::optional<DType> dtype;
        if (!node)
            return dtype;
        const std::string name = m_reader.text(node);
        m_reader.at(node->line, [&] { dtype = parseDType(name.substr(name.starts_with("torch.") ? 6 : 0)); });
        if (dtype != DType::Float32 && dtype != DType::Float16 && dtype != DType::BFloat16)
            m_reader.fail(node->line,
                          fmt::format("'{}' is float32, float16 or bfloat16, and not {}", node->name, name));
        return dtype;
    }

    FilteredValue valueOf(const std::string &name, const YamlNode &node) const
    {
        FilteredValue value{.name = name, .line = node.line};
        const YamlNode *gradient = &node;
        if (node.kind == Kind::Map) {
            m_reader.requireFields(node, fmt::format("a value of '{}'", name), {"filter", "value"});
            if (const YamlNode *filter = fieldOf(node, "filter"); filter && filter->text != "*")
                value.filter = m_reader.text(filter);
            gradient = &required(node, "value");
        }
        for (const YamlNode &point :
             gradient->kind == Kind::List ? itemsOf(*gradient) : std::vector{*gradient})
            m_reader.at(point.line, [&] { value.gradient.push_back(parameterValue(name, point.toValue())); });
        return value;
    }

    Parameters parametersOf(const YamlNode &owner) const
    {
        Parameters parameters;
        for (const YamlNode &node : m_reader.entries(fieldOf(owner, "parameters"), Kind::Map)) {
            if (std::ranges::count(mergingData("without_effect").asList(), Value(node.name)) > 0) {
                parameters.push_back({.name = node.name, .line = node.nameLine});
                continue;
            }
            const bool hasFilters = node.kind == Kind::List && itemsOf(node).front().kind == Kind::Map;
            for (const YamlNode &item : hasFilters ? node.children : std::vector{node})
                parameters.push_back(valueOf(node.name, item));
        }
        return parameters;
    }

    void readRange(const YamlNode &range, SliceSource &source, Slice &slice) const
    {
        if (range.kind != Kind::List || range.children.size() != 2)
            m_reader.fail(range.line, "'layer_range' is [first, end], as [0, 16] is for layers 0 to 15");
        source.firstLayer = wholeNumber(range.children[0], "the first layer", 0);
        const std::int64_t layers =
            wholeNumber(range.children[1], "the end of the range", source.firstLayer) - source.firstLayer;
        if (!slice.sources.empty() && layers != slice.layers)
            m_reader.fail(range.line, fmt::format("this range has {}, and the slice's first has {}",
                                                  counted(layers, "layer"), slice.layers));
        slice.layers = layers;
    }

    Slice sliceOf(const YamlNode &list)
    {
        Slice slice;
        for (const YamlNode &node : itemsOf(list)) {
            m_reader.requireFields(node, fmt::format("an entry of '{}'", list.name),
                                   m_config.isSliced
                                       ? RecipeReader::Names{"model", "layer_range", "parameters"}
                                       : RecipeReader::Names{"model", "parameters"});
            SliceSource source{.model = modelOf(required(node, "model")),
                               .parameters = parametersOf(node),
                               .line = node.line};
            if (m_config.isSliced)
                readRange(required(node, "layer_range"), source, slice);
            slice.sources.push_back(std::move(source));
        }
        return slice;
    }

    void readSlices(const YamlNode &list, std::optional<std::size_t> base)
    {
        std::int64_t layers = 0;
        for (const YamlNode &node : itemsOf(list)) {
            m_reader.requireFields(node, "a slice", {"sources", "base_model", "parameters"});
            const std::optional<std::size_t> ownBase = baseOf(node, base);
            Slice slice = sliceOf(required(node, "sources"));
            slice.parameters = parametersOf(node);
            layers += slice.layers;
            m_config.addSlice(std::move(slice), ownBase, node.line);
        }
        if (layers == 0 || layers > maxLayers)
            m_reader.fail(list.line, fmt::format("the slices hold {} layers, and must hold from 1 to {}",
                                                 layers, maxLayers));
    }

    TokenSetting tokenOf(const YamlNode &node) const
    {
        m_reader.requireFields(node, "a token", {"source", "force"});
        if (node.name.empty())
            m_reader.fail(node.nameLine, "a token cannot be empty");
        TokenSetting setting{.token = node.name,
                             .there = node.name,
                             .isForced = m_reader.flag(fieldOf(node, "force")),
                             .line = node.nameLine};
        const YamlNode *model = &required(node, "source");
        if (const YamlNode *kind = fieldOf(*model, "kind")) {
            const YamlNode &source = *model;
            if (kind->text == "zero") {
                m_reader.requireFields(source, "a source of zeros", {"kind"});
                return setting;
            }
            if (kind->text != "model_token")
                m_reader.fail(kind->line,
                              fmt::format("'kind' is model_token or zero, and not '{}'", kind->text));
            m_reader.requireFields(source, "a token's source", {"kind", "model", "token", "token_id"});
            const YamlNode *id = fieldOf(source, "token_id");
            if ((id == nullptr) == (fieldOf(source, "token") == nullptr))
                m_reader.fail(source.line, "a model_token has either 'token' or 'token_id'");
            setting.there =
                id ? Value(wholeNumber(*id, "'token_id'", 0)) : Value(m_reader.text(source.find("token")));
            model = &required(source, "model");
        }
        setting.model = m_config.find(nameOf(*model));
        if (!setting.model)
            m_reader.fail(model->line, nameOf(*model).shown() + " is not among the models that are merged");
        return setting;
    }

    void readTokenizer(const YamlNode &top)
    {
        const YamlNode *settings = fieldOf(top, "tokenizer");
        const YamlNode *source = fieldOf(top, "tokenizer_source");
        if (!settings && !source)
            return;
        if (settings && source)
            m_reader.fail(source->nameLine, "a merge has either 'tokenizer' or 'tokenizer_source'");
        if (settings) {
            m_reader.requireFields(*settings, "'tokenizer'", {"source", "tokens", "pad_to_multiple_of"});
            source = fieldOf(*settings, "source");
        }
        TokenizerSetting &tokenizer =
            m_config.tokenizer.emplace(tokenizerFrom(source ? source->text : "union"));
        if (source && (source->kind == Kind::Map || !tokenizer.path.empty()))
            tokenizer.path = nameOf(*source).path;
        tokenizer.line = (source ? source : settings)->nameLine;
        if (!settings)
            return;
        for (const YamlNode &token : m_reader.entries(fieldOf(*settings, "tokens"), Kind::Map))
            tokenizer.tokens.push_back(tokenOf(token));
        if (const YamlNode *multiple = fieldOf(*settings, "pad_to_multiple_of"))
            tokenizer.padToMultipleOf = wholeNumber(*multiple, "'pad_to_multiple_of'", 1);
    }

    RecipeReader m_reader;
    MergeConfig m_config;
};

} // namespace

MergeConfig readMergeConfig(const std::string &path)
{
    return ConfigReader(path).read(
        withLentFields(parseYaml(normaliseText(readSmallFile(path, maxFileBytes), path), path)));
}

} // namespace tensorgraft::merging
