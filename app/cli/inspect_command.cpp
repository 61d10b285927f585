#include "app/cli/command.h"
#include "app/cli/plan_options.h"
#include "app/cli/until_exit.h"
#include "core/base/text.h"
#include "core/jobs/inspect.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

using jobs::fieldsOf;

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

void printComposites(const Composites &composites)
{
    if (composites.empty())
        return;
    printLine("");
    printLine(counted(std::ssize(composites), "weight") + " stored in parts:");
    printTable(composites.size(), [&](std::size_t at) {
        const Composite &composite = composites[at];
        const TensorPtr &value = composite.value;
        return Row{composite.key, value ? std::string(dtypeName(value->dtype())) : "-",
                   value ? formatShape(value->shape()) : "-", composite.encoding,
                   value ? counted(std::ssize(composite.parts), "part")
                         : "not decoded: " + composite.obstacle};
    });
}

void printListing(const jobs::InspectResult &result)
{
    const Rooted &rooted = result.rooted;
    const auto &statistics = result.statistics;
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
    printComposites(result.composites());
}

Status inspect(const Arguments &arguments, const Context &context)
{
    const jobs::InspectResult &result =
        untilExit(jobs::run(jobs::inspectRequestFrom(arguments), ProgressBar("reading").following(context)));
    return show(result, arguments, [&] { printListing(result); });
}

} // namespace

Command inspectCommand()
{
    return {"inspect",
            "List a checkpoint's tensors and values",
            {{"FILE", "", "A checkpoint file or folder", Parameter::Count::Required},
             {"--stats", "", "Read every tensor, and add its range, mean, deviation, zeros, NaN and Inf"},
             {"--root", "P", "The subtree that holds the weights; / is the whole file"},
             variantParameter(),
             allowParameter()},
            inspect};
}

} // namespace tensorgraft::cli
