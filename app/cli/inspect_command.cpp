#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "app/cli/until_exit.h"
#include "core/base/text.h"
#include "core/formats/format.h"
#include "core/stats/statistics.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

/// One for each item of the checkpoint; none at all without `--stats`.
using ItemStatistics = std::vector<std::optional<Statistics>>;

ItemStatistics measure(const Checkpoint &checkpoint, Context context)
{
    Tensors tensors;
    for (const Item &item : checkpoint.items())
        tensors.push_back(item.tensor());
    ProgressBar bar("reading");
    context.onProgress = [&](std::int64_t done, std::int64_t total) { bar.update(done, total); };
    return statisticsOf(tensors, context);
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

Row statisticsHeading()
{
    Row heading = {"key", "dtype", "shape"};
    for (const Field &field : fieldsOf({}))
        heading.push_back(field.name);
    return heading;
}

Row rowOf(const Item &item, const std::optional<Statistics> &statistics)
{
    const TensorPtr &tensor = item.tensor();
    if (!tensor)
        return {item.key, "value", describe(plainValue(*item.node))};
    Row row = {item.key, std::string(dtypeName(tensor->dtype())), formatShape(tensor->shape()),
               tensor->storedAs()};
    for (const auto &[name, value] : statistics ? fieldsOf(*statistics) : Value::Map()) {
        row.insert(row.end() - 1, value.isReal()   ? fmt::format("{:.5g}", value.asNumber())
                                  : value.isNull() ? "-"
                                                   : std::to_string(value.asInteger()));
    }
    return row;
}

Value reportOf(const Rooted &rooted, const ItemStatistics &statistics)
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
    report.set("values", std::move(values));
    report.set("metadata", std::move(metadata));
    Value::List warnings;
    for (const Finding &finding : contents.findings)
        warnings.emplace_back(finding.diagnostic.message);
    report.set("warnings", std::move(warnings));
    return report;
}

void printListing(const Rooted &rooted, const ItemStatistics &statistics)
{
    const Checkpoint &checkpoint = *rooted.checkpoint();
    std::int64_t tensors = 0;
    std::int64_t elements = 0;
    for (const Item &item : checkpoint.items()) {
        if (const TensorPtr &tensor = item.tensor()) {
            ++tensors;
            elements = std::min(elements + tensor->count(), INT64_MAX / 2);
        }
    }
    printLine(fmt::format("{}: {}, {}, {}", checkpoint.path(), checkpoint.contents().format,
                          counted(tensors, "tensor"), counted(elements, "element")));
    printLine("root: " + describeRoot(rooted));
    for (const auto &[name, text] : checkpoint.contents().metadata)
        printLine(fmt::format("metadata: {} = {}", name, describe(Value(text))));
    printLine("");
    const std::vector<Item> &items = checkpoint.items();
    if (statistics.empty())
        printTable(items.size(), [&](std::size_t at) { return rowOf(items[at], {}); });
    else
        printTable(items.size() + 1, [&](std::size_t at) {
            return at == 0 ? statisticsHeading() : rowOf(items[at - 1], statistics[at - 1]);
        });
}

Status inspect(const Arguments &arguments, const Context &context)
{
    const Rooted &rooted =
        untilExit(Rooted(openCheckpoint(arguments.text("FILE"), context), arguments.all("--root")));
    for (const Finding &finding : rooted.checkpoint()->contents().findings)
        context.tell(finding.diagnostic);
    const ItemStatistics statistics =
        arguments.has("--stats") ? measure(*rooted.checkpoint(), context) : ItemStatistics();
    if (arguments.json())
        printJson(reportOf(rooted, statistics));
    else
        printListing(rooted, statistics);
    return Status::Yes;
}

} // namespace

Command inspectCommand()
{
    return {"inspect",
            "List a checkpoint's tensors and values",
            {{"FILE", "", "A checkpoint file or folder", Parameter::Count::Required},
             {"--stats", "", "Read every tensor, and add its range, mean, deviation, zeros, NaN and Inf"},
             {"--root", "P", "The subtree that holds the weights; / is the whole file"}},
            inspect};
}

} // namespace tensorgraft::cli
