#include "core/base/text.h"
#include "core/model/config/known.h"
#include "core/model/config/mending.h"

#include <fmt/core.h>

namespace tensorgraft::config {
namespace {

/// For each row, the one that it was, or -1.
using RowOrigins = std::vector<std::int64_t>;

bool isClassifier(const Weight &weight)
{
    return weight.tensor->rank() > 0 && endsWithOneOf(known("classifiers").asList(), moduleOf(weight.name));
}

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

std::vector<std::size_t> rowHashes(const Tensor &tensor, const Context &context)
{
    const std::int64_t width = tensor.count() / tensor.shape()[0];
    std::vector<std::size_t> hashes;
    for (std::int64_t row = 0; row < tensor.shape()[0]; ++row) {
        const Buffer bytes = tensor.read(row * width, width, context);
        hashes.push_back(std::hash<std::string_view>()(
            std::string_view(reinterpret_cast<const char *>(bytes.data()), bytes.size())));
    }
    return hashes;
}

/// By their values, which tell whatever ops have moved them.
RowOrigins rowOrigins(const Mending &mending, const Weight &weight, std::int64_t count)
{
    const Weight *source = mending.sourceOf(weight);
    RowOrigins origins(count, -1);
    const TensorPtr &made = weight.uncast;
    if (!source || !made || made == source->tensor || made->dtype() != source->tensor->dtype() ||
        !isFloating(made->dtype()) || made->count() == 0 || source->tensor->count() == 0 ||
        source->tensor->rank() < 2 || !made->hasData() || !source->tensor->hasData())
        return origins;
    const std::vector<std::size_t> was = rowHashes(*source->tensor, mending.context);
    const std::vector<std::size_t> is = rowHashes(*made, mending.context);
    std::unordered_map<std::size_t, std::int64_t> rows;
    for (std::int64_t row = 0; row < std::ssize(was); ++row) {
        // Equal rows tell nothing.
        if (!rows.emplace(was[row], row).second)
            rows[was[row]] = -1;
    }
    for (std::int64_t row = 0; row < count; ++row) {
        const auto found = rows.find(is[row]);
        origins[row] = row < std::ssize(was) && was[row] == is[row] ? row
                       : found == rows.end()                        ? -1
                                                                    : found->second;
    }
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

void followLabels(Mending &mending)
{
    ConfigFile &config = mending.config;
    const std::optional<std::int64_t> former = statedCount(mending);
    std::vector<const Weight *> heads;
    for (Counterparts &pair : mending.pairs) {
        const bool isNumbered = std::ranges::count_if(pair.was->name, isDigit) > 1;
        if (!former || isNumbered || !isClassifier(*pair.was) || pair.is->tensor->rank() == 0 ||
            (labelsOf(*pair.was) != *former && labelsOf(*pair.is) != *former))
            continue;
        pair.explain(0);
        heads.push_back(pair.is);
    }
    const auto isHead = [](const Weight *weight) { return isClassifier(*weight); };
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
        const RowOrigins origins = rowOrigins(mending, head, count);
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
