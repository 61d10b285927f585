#include "core/model/adapters/peft_fields.h"

#include "core/base/text.h"
#include "core/model/adapters/layer_kinds.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace tensorgraft {
namespace {

std::string asExpression(const std::string &name)
{
    std::string expression;
    for (const char c : name) {
        if (std::string_view(R"(\.^$*+?()[]{}|)").find(c) != std::string_view::npos)
            expression += '\\';
        expression += c;
    }
    return expression;
}

/// PEFT takes only an integer for a rank, and people expect one for an alpha.
Value plainNumber(double number)
{
    return std::abs(number) < 1e9 && number == std::round(number) ? Value(std::llround(number))
                                                                  : Value(number);
}

} // namespace

double commonest(const std::vector<double> &numbers)
{
    std::map<double, int> counts;
    for (const double number : numbers)
        ++counts[number];
    return std::ranges::max(numbers, {}, [&](double number) { return counts.at(number); });
}

Value peftFieldsFor(const std::vector<ConfiguredModule> &modules, const std::vector<std::string> &others)
{
    std::vector<std::string> names;
    std::vector<double> ranks;
    std::vector<double> alphas;
    for (const ConfiguredModule &module : modules) {
        names.push_back(module.name);
        ranks.push_back(static_cast<double>(module.rank));
        alphas.push_back(module.alpha);
    }
    // PEFT takes a name to mean every module whose name ends so.
    std::set<std::string> ends;
    for (const std::vector<std::string> *list : {&std::as_const(names), &others}) {
        for (const std::string &name : *list)
            std::ranges::move(endsOf(name), std::inserter(ends, ends.end()));
    }
    const auto isAmbiguous = [&](const std::string &name) { return ends.contains(name); };

    Value fields = Value::Map{{"peft_type", "LORA"}};
    for (const auto &[field, pattern, numbers] :
         {std::tuple("r", "rank_pattern", &ranks), std::tuple("lora_alpha", "alpha_pattern", &alphas)}) {
        const double usual = commonest(*numbers);
        Value::Map exceptions;
        for (std::size_t at = 0; at < names.size(); ++at) {
            if ((*numbers)[at] != usual)
                exceptions.push_back({isAmbiguous(names[at]) ? '^' + asExpression(names[at]) : names[at],
                                      plainNumber((*numbers)[at])});
        }
        fields.set(field, plainNumber(usual));
        fields.set(pattern, std::move(exceptions));
    }
    if (std::ranges::none_of(names, isAmbiguous)) {
        fields.set("target_modules", Value::listOf(names));
        return fields;
    }
    std::ranges::transform(names, names.begin(), asExpression);
    fields.set("target_modules", joinText(names, "|"));
    return fields;
}

} // namespace tensorgraft
