#include "core/jobs/readings.h"

#include "core/edit/decisions.h"
#include "core/edit/link_edits.h"
#include "core/edit/rule_placement.h"
#include "core/recipe/edit_recipe.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft::jobs {
namespace {

/// Each costs a plan, and nobody looks through more.
constexpr std::size_t mostReadings = 40;
constexpr std::size_t mostHeadSizes = 8;

/// The matcher writes a number of heads as `<768//head_size>`.
Value withHeadSize(const Value &value, std::int64_t size)
{
    if (value.isList()) {
        Value::List items = value.asList();
        std::ranges::for_each(items, [&](Value &item) { item = withHeadSize(item, size); });
        return items;
    }
    if (value.isMap()) {
        Value::Map fields = value.asMap();
        std::ranges::for_each(fields, [&](Field &field) { field.value = withHeadSize(field.value, size); });
        return fields;
    }
    const std::string param = Alternative::headSizeParam;
    if (!value.isText() || !value.asText().ends_with(param + '>'))
        return value;
    return value.asText() == '<' + param + '>' ? size : std::stoll(value.asText().substr(1)) / size;
}

std::vector<Reading> candidatesOf(const Suggestion &suggestion)
{
    std::vector<Reading> all{{{}, suggestion.rule}};
    for (const Doubt &doubt : suggestion.doubts) {
        for (const Alternative &other : doubt.alternatives) {
            // Heads of about 64 channels are the commonest.
            Shape sizes = other.headSizes.empty() ? Shape{1} : other.headSizes;
            std::ranges::stable_sort(sizes, {},
                                     [](std::int64_t size) { return std::abs(std::log2(size / 64.0)); });
            sizes.resize(std::min(sizes.size(), mostHeadSizes));
            for (const std::int64_t size : sizes) {
                Alternative sized = other;
                for (OpStep &op : sized.ops)
                    op.arguments = withHeadSize(op.arguments, size);
                all.push_back({sized.describe(suggestion.rule), sized.appliedTo(suggestion.rule)});
            }
        }
    }
    all.resize(std::min(all.size(), mostReadings));
    return all;
}

} // namespace

std::vector<Reading> readingsOf(const PlanRequest &request, const Suggestion &suggestion,
                                const std::string &key, const Context &context)
{
    std::vector<Reading> readings;
    PlanRequest alone = request;
    for (Reading &reading : candidatesOf(suggestion)) {
        alone.recipe.rules = {reading.rule};
        const Plan plan = makePlan(alone, context);
        const auto isMade = [](const PlannedTensor &one) {
            return one.origin == PlannedTensor::Origin::Rule;
        };
        const PlannedTensor *planned = plan.find(key);
        if (const auto first = std::ranges::find_if(plan.tensors, isMade); !planned || !isMade(*planned))
            planned = first == plan.tensors.end() ? nullptr : &*first;
        const TensorPtr wanted = planned && plan.target ? plan.target->findTensor(planned->key) : nullptr;
        if (!wanted || !planned->tensor || planned->tensor->shape() != wanted->shape() ||
            planned->sources.empty())
            continue;
        reading.key = planned->key;
        reading.tensor = planned->tensor;
        reading.sourceKey = planned->sources.front();
        reading.source = plan.source.findTensor(reading.sourceKey);
        readings.push_back(std::move(reading));
    }
    return readings;
}

Recipe acceptReading(const PlanRequest &request, const Suggestion &suggestion, const Reading &reading)
{
    const Recipe &recipe = request.recipe;
    const auto present = std::ranges::find(recipe.rules, identityOf(suggestion.rule),
                                           [](const Rule &rule) { return identityOf(rule); });
    const auto index = static_cast<std::size_t>(present - recipe.rules.begin());
    if (reading.change.empty())
        return present == recipe.rules.end() ? acceptRules(recipe, {reading.rule}, OnDoubt::Settle)
                                             : removeDoubt(recipe, index);
    const auto sorted = [](std::vector<std::string> patterns) {
        std::ranges::sort(patterns);
        return patterns;
    };
    if (present != recipe.rules.end() && sorted(present->from) == sorted(reading.rule.from) &&
        sorted(present->to) == sorted(reading.rule.to))
        return replaceRule(recipe, index, reading.rule);
    PlanRequest cleared = request;
    if (makePlan(request).find(reading.key))
        cleared.recipe = removeLinks(request, {reading.key});
    return placeRules(cleared, {reading.rule});
}

} // namespace tensorgraft::jobs
