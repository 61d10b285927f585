#include "core/jobs/inspect.h"

#include "core/formats/format.h"
#include "core/jobs/policy.h"
#include "core/model/model.h"

namespace tensorgraft::jobs {

InspectRequest inspectRequestFrom(const Options &options)
{
    return {options.text("FILE"), options.text("--root"), options.has("--stats"), options.all("--allow"),
            options.text("--variant")};
}

Value::Map fieldsOf(const Statistics &statistics)
{
    const auto ifAnyFinite = [&](double value) { return statistics.finite > 0 ? Value(value) : Value(); };
    return {{"min", ifAnyFinite(statistics.min)},
            {"max", ifAnyFinite(statistics.max)},
            {"mean", ifAnyFinite(static_cast<double>(statistics.mean))},
            {"std", ifAnyFinite(statistics.deviation())},
            {"zeros", statistics.zeros},
            {"nan", statistics.nans},
            {"inf", statistics.infinities}};
}

const Composites &InspectResult::composites() const
{
    return modelOf(*rooted.checkpoint()).composites;
}

Value InspectResult::json() const
{
    const Contents &contents = rooted.checkpoint()->contents();
    Value::List tensors;
    Value::Map values;
    for (const Item &item : rooted.checkpoint()->items()) {
        if (!item.isTensor()) {
            values.push_back({item.key, plainValue(*item.node)});
            continue;
        }
        const Tensor &tensor = *item.tensor();
        Value entry = Value::Map{{"key", item.key},
                                 {"dtype", dtypeName(tensor.dtype())},
                                 {"shape", Value::listOf(tensor.shape())}};
        if (const std::string stored = tensor.storedAs(); !stored.empty())
            entry.set("stored_as", stored);
        if (!statistics.empty()) {
            const auto &own = statistics[&item - rooted.checkpoint()->items().data()];
            entry.set("stats", own ? Value(fieldsOf(*own)) : Value());
        }
        tensors.push_back(std::move(entry));
    }
    Value::Map metadata;
    for (const auto &[name, text] : contents.metadata)
        metadata.push_back({name, text});
    Value report = Value::Map{{"format", contents.format},
                              {"nests", contents.nests},
                              {"order_has_meaning", contents.orderHasMeaning},
                              {"root", rooted.root()},
                              {"other_roots", Value::listOf(rooted.otherRoots())}};
    report.set("tensors", std::move(tensors));
    Value::List composites;
    for (const Composite &composite : this->composites()) {
        Value::List parts;
        for (const Composite::Part &part : composite.parts)
            parts.emplace_back(part.key);
        const TensorPtr &value = composite.value;
        composites.emplace_back(Value::Map{{"key", composite.key},
                                           {"encoding", composite.encoding},
                                           {"dtype", value ? Value(dtypeName(value->dtype())) : Value()},
                                           {"shape", value ? Value::listOf(value->shape()) : Value()},
                                           {"parts", std::move(parts)},
                                           {"obstacle", textOrNull(composite.obstacle)}});
    }
    report.set("composites", std::move(composites));
    report.set("values", std::move(values));
    report.set("metadata", std::move(metadata));
    for (const auto &[name, severity] : {std::pair("problems", Diagnostic::Severity::Problem),
                                         std::pair("warnings", Diagnostic::Severity::Warning)}) {
        Value::List messages;
        for (const Diagnostic &diagnostic : diagnostics) {
            if (diagnostic.severity == severity)
                messages.emplace_back(diagnostic.message);
        }
        report.set(name, std::move(messages));
    }
    return report;
}

InspectResult run(const InspectRequest &request, const Context &context)
{
    Log log(Policy(request.allow), context, Log::OnProblem::Continue);
    InspectResult result{
        {}, Rooted(openModel(request.path, log.context(), request.variant), wantedRoots(request.root))};
    requireVariant(request.variant, {result.rooted.checkpoint()});
    const Checkpoint &checkpoint = *result.rooted.checkpoint();
    for (const Finding &finding : checkpoint.contents().findings) {
        const Diagnostic &found = finding.diagnostic;
        log.add({{found.kind == "commit" ? found.severity : Diagnostic::Severity::Warning, found.kind,
                  found.message}});
    }
    if (request.statistics) {
        Tensors tensors;
        for (const Item &item : checkpoint.items())
            tensors.push_back(item.tensor());
        result.statistics = statisticsOf(tensors, log.context());
    }
    result.diagnostics = log.diagnostics();
    return result;
}

} // namespace tensorgraft::jobs
