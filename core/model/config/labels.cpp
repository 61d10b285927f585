#include "core/base/text.h"
#include "core/model/config/json_text.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"
#include "core/model/config/row_origins.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

/// A detector has one more row, for no object.
std::int64_t labelsOf(const Weight &weight)
{
    return weight.tensor->shape()[0] -
           (endsWithOneOf(listIn(known("labels"), "with_background"), moduleOf(weight.name)) ? 1 : 0);
}

std::optional<std::int64_t> statedCount(const Mending &mending)
{
    if (const Value *names = mending.config.before("id2label"); names && names->isMap())
        return std::ssize(names->asMap());
    for (const Value &path : listIn(known("labels"), "counts")) {
        if (const std::optional<std::int64_t> count = mending.config.integerBefore(path.asText()))
            return count;
    }
    return mending.component.library == "transformers" ? std::optional<std::int64_t>(2) : std::nullopt;
}

/// By row; empty where it is a mere number.
std::vector<std::string> namesIn(const Value &config, std::int64_t count)
{
    std::vector<std::string> names(count);
    const auto note = [&](std::int64_t row, const Value &name) {
        if (row >= 0 && row < count && name.isText() && !name.asText().starts_with("LABEL_"))
            names[row] = name.asText();
    };
    for (const Value &path : listIn(known("labels"), "names")) {
        const Value *stated = findAt(config, path.asText());
        for (const Field &field : stated && stated->isMap() ? stated->asMap() : Value::Map())
            note(parseInteger(field.name).value_or(-1), field.value);
        for (std::int64_t row = 0; stated && stated->isList() && row < std::ssize(stated->asList()); ++row)
            note(row, stated->asList()[row]);
    }
    return names;
}

/// For each row of a head that comes from another model, the target's label with the name that it had there.
/// Empty unless some label of the target's would stand at another row than its own.
RowOrigins labelsByName(Mending &mending, const Weight &head, std::int64_t count)
{
    if (!head.originalConfig || !head.original || head.original->rank() == 0 || head.original->count() == 0)
        return {};
    const std::vector<std::string> former = namesIn(*head.originalConfig, head.original->shape()[0]);
    const std::vector<std::string> stated = namesIn(mending.config.original(), count);
    std::unordered_map<std::string_view, std::int64_t> labels;
    for (std::int64_t row = 0; row < count; ++row)
        labels.emplace(stated[row], row);
    labels.erase("");
    if (std::ranges::none_of(former, [&](const std::string &name) { return labels.contains(name); }))
        return {};
    RowOrigins origins = rowOrigins(head.original, head.uncast, mending.context);
    origins.resize(count, -1);
    std::string misplaced;
    for (std::int64_t row = 0; row < count; ++row) {
        const auto label = origins[row] < 0 ? labels.end() : labels.find(former[origins[row]]);
        origins[row] = label == labels.end() ? -1 : label->first == stated[row] ? row : label->second;
        if (origins[row] >= 0 && origins[row] != row)
            misplaced = fmt::format("has {} as label {}, but row {} of {} is the source's for that",
                                    describe(Value(label->first)), label->second, row, mending.shown(head));
    }
    if (misplaced.empty())
        return {};
    const char *field = mending.config.before("id2label") ? "id2label" : "label_names";
    if (std::ranges::count(origins, -1) > 0 && !mending.config.isPatched(field))
        mending.config.problem(fmt::format(
            "{} {}; `select` the rows in its order, or set it with output.config", field, misplaced));
    return origins;
}

void followNames(Mending &mending, const RowOrigins &origins, std::int64_t former)
{
    ConfigFile &config = mending.config;
    for (const Value &name : listIn(known("labels"), "name_lists")) {
        const Value *list = config.before(name.asText());
        if (!list || !list->isList() || std::ssize(list->asList()) != former)
            continue;
        Value::List kept;
        for (const std::int64_t origin : origins) {
            if (origin >= 0 && origin < former)
                kept.push_back(list->asList()[origin]);
        }
        config.follow(name.asText(), kept.size() == origins.size() && !kept.empty() ? Value(kept) : Value());
    }
    const Value *names = config.before("id2label");
    if (mending.component.library != "transformers" || (!names && config.before("num_labels")))
        return;
    std::unordered_map<std::string, Value> byId;
    for (const Field &field : names && names->isMap() ? names->asMap() : Value::Map())
        byId[field.name] = field.value;
    Value::Map now;
    for (std::size_t row = 0; row < origins.size(); ++row) {
        const auto name = byId.find(std::to_string(origins[row]));
        const bool isNamed = name != byId.end() && name->second != Value("LABEL_" + name->first);
        now.push_back({std::to_string(row), isNamed ? name->second : Value(fmt::format("LABEL_{}", row))});
    }
    config.follow("id2label", now);
}

void followInverse(ConfigFile &config)
{
    const Value names = config.after("id2label");
    const Value *former = config.before("id2label");
    if (!names.isMap() || (former && *former == names))
        return;
    Value::Map ids;
    std::set<std::string> seen;
    for (const Field &field : names.asMap()) {
        if (field.value.isText() && seen.insert(field.value.asText()).second)
            ids.push_back({field.value.asText(), std::strtoll(field.name.c_str(), nullptr, 10)});
    }
    config.follow("label2id", ids);
}

void requireCount(ConfigFile &config, std::int64_t former, std::int64_t count, const std::string &witness)
{
    for (const Value &name : listIn(known("labels"), "counts")) {
        if (config.integerBefore(name.asText()) == former || !config.after(name.asText()).isNull())
            config.require(name.asText(), count, witness);
    }
    const auto checkLength = [&](const std::string &path) {
        const Value names = config.after(path);
        const std::int64_t length = names.isMap()    ? std::ssize(names.asMap())
                                    : names.isList() ? std::ssize(names.asList())
                                                     : count;
        if (config.isPatched(path) && length != count)
            config.problem(fmt::format("output.config gives {} {} names, but {} has {} labels", path, length,
                                       witness, count));
    };
    checkLength("id2label");
    checkLength("label_names");
    if (count == 1 && config.after("problem_type") == Value("single_label_classification"))
        config.problem("problem_type needs two labels or more, and there is one; set it with output.config");
}

} // namespace

bool isClassifier(const ConfigFile &config, const Weight &weight)
{
    const std::string_view module = moduleOf(weight.name);
    return weight.tensor->rank() > 0 && (endsWithOneOf(known("classifiers").asList(), module) ||
                                         isNamedIn(config, "classifier_field", module));
}

void followLabels(Mending &mending)
{
    ConfigFile &config = mending.config;
    const std::optional<std::int64_t> former = statedCount(mending);
    std::vector<const Weight *> heads;
    for (Counterparts &pair : mending.pairs) {
        const bool isNumbered = std::ranges::count_if(pair.was->name, isDigit) > 1;
        const bool isNamed = isNamedIn(config, "classifier_field", moduleOf(pair.was->name));
        if (!former || (isNumbered && !isNamed) || !isClassifier(config, *pair.was) ||
            pair.is->tensor->rank() == 0 || (labelsOf(*pair.was) != *former && labelsOf(*pair.is) != *former))
            continue;
        pair.explain(0);
        heads.push_back(pair.is);
    }
    const auto isHead = [&](const Weight *weight) { return isClassifier(config, *weight); };
    if (former && heads.empty())
        std::ranges::copy_if(mending.unexpected, std::back_inserter(heads), isHead);

    if (!heads.empty()) {
        const Weight &head =
            **std::ranges::max_element(heads, {}, [](const Weight *one) { return one->tensor->rank(); });
        const std::int64_t count = std::max<std::int64_t>(labelsOf(head), 0);
        const auto other =
            std::ranges::find_if(heads, [&](const Weight *one) { return labelsOf(*one) != count; });
        if (other != heads.end()) {
            config.problem(
                fmt::format("{} cannot have both {} labels, for {}, and {}, for {}; change those alike",
                            config.before("num_classes") ? "num_classes" : "id2label", count,
                            mending.shown(head), labelsOf(**other), mending.shown(**other)));
            return;
        }
        RowOrigins origins = labelsByName(mending, head, count);
        if (const Weight *source = mending.sourceOf(head); source && origins.empty())
            origins = rowOrigins(source->tensor, head.uncast, mending.context);
        origins.resize(count, -1);
        // Rows with new values, in the same number, are the same labels.
        std::int64_t row = 0;
        if (count != *former ||
            (std::ranges::count(origins, -1) == 0 &&
             std::ranges::any_of(origins, [&](std::int64_t origin) { return origin != row++; })))
            followNames(mending, origins, *former);
        requireCount(config, *former, count, mending.shown(head));
    } else if (former && mending.component.library == "timm" &&
               std::ranges::any_of(mending.missing, isHead)) {
        followNames(mending, {}, *former);
        requireCount(config, *former, 0, "a model without a classifier");
    }
    followInverse(config);
}

} // namespace tensorgraft::config
