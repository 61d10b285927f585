#include "app/cli/plan_options.h"
#include "app/cli/terminal.h"
#include "core/base/text.h"
#include "core/formats/format.h"

#include <fmt/core.h>

namespace tensorgraft::cli {
namespace {

Value reportOf(const Rooted &rooted)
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
    report.set("warnings", Value::listOf(contents.warnings));
    return report;
}

void printListing(const Rooted &rooted)
{
    const Checkpoint &checkpoint = *rooted.checkpoint();
    std::vector<std::vector<std::string>> rows;
    std::int64_t tensors = 0;
    std::int64_t elements = 0;
    for (const Item &item : checkpoint.items()) {
        if (const TensorPtr &tensor = item.tensor()) {
            rows.push_back({item.key, std::string(dtypeName(tensor->dtype())), formatShape(tensor->shape()),
                            tensor->storedAs()});
            ++tensors;
            elements = std::min(elements + tensor->count(), INT64_MAX / 2);
        } else {
            rows.push_back({item.key, "value", describe(plainValue(*item.node))});
        }
    }
    printLine(fmt::format("{}: {}, {}, {}", checkpoint.path(), checkpoint.contents().format,
                          counted(tensors, "tensor"), counted(elements, "element")));
    printLine("root: " + describeRoot(rooted));
    for (const auto &[name, text] : checkpoint.contents().metadata)
        printLine(fmt::format("metadata: {} = {}", name, describe(Value(text))));
    printLine("");
    printTable(rows);
}

Status inspect(const Arguments &arguments, const Context &context)
{
    const Rooted rooted(openCheckpoint(arguments.text("FILE"), context), arguments.all("--root"));
    for (const std::string &warning : rooted.checkpoint()->contents().warnings)
        context.warn(warning);
    if (arguments.json())
        printJson(reportOf(rooted));
    else
        printListing(rooted);
    return Status::Yes;
}

} // namespace

Command inspectCommand()
{
    return {"inspect",
            "List a checkpoint's tensors and values",
            {{"FILE", "", "A checkpoint file or folder", Parameter::Count::Required},
             {"--root", "P", "The subtree that holds the weights; / is the whole file"}},
            inspect};
}

} // namespace tensorgraft::cli
