// {"tensors": [{"key", "dtype", "shape", "stored_as"?}, …]}, and optionally "nests",
// "order_has_meaning", "values" (key -> value) and "metadata" (name -> text).
#include "core/formats/shapes/shapes.h"

#include "core/base/json.h"
#include "core/base/text.h"
#include "core/formats/path_tree.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

#include <unordered_set>

namespace tensorgraft {
namespace {

constexpr std::int64_t maxFileBytes = 100'000'000;

bool recognises(const Input &input)
{
    if (!trimmed(input.head).starts_with('{'))
        return false;
    const auto mentions = [&](std::string_view name) { return input.head.find(name) != std::string::npos; };
    // Long metadata may come before the tensors.
    return mentions(R"("tensors")") || mentions(R"("order_has_meaning")");
}

/// Undoes the escapes with which a checkpoint tells apart keys that would print alike.
Path pathOf(std::string_view key, bool nests)
{
    if (!nests)
        return {{std::string(key)}};
    Path path(1);
    for (; !key.empty(); key.remove_prefix(1)) {
        if (key.starts_with("\\#") && path.back().text.empty()) {
            path.back().kind = Name::Kind::Integer;
            key.remove_prefix(1);
        } else if (key.starts_with("\\/")) {
            path.back().text += '/';
            key.remove_prefix(1);
        } else if (key[0] == '/') {
            path.emplace_back();
        } else {
            path.back().text += key[0];
        }
    }
    for (Name &name : path) {
        if (name.kind == Name::Kind::Integer && !parseInteger(name.text))
            name.kind = Name::Kind::Other;
    }
    return path;
}

NodePtr tensorOf(const Value &entry, const std::string &file)
{
    const Value *storedAs = entry.find("stored_as");
    const std::string &dtype = entry.at("dtype").asText();
    return tensorNode(shapeOnlyTensor(dtype == dtypeName(DType::Opaque) ? DType::Opaque : parseDType(dtype),
                                      entry.at("shape").asIntegers(),
                                      fmt::format("{} holds shapes only, and no values", file),
                                      storedAs && !storedAs->isNull() ? storedAs->asText() : ""));
}

const Value::Map &optionalMap(const Value &json, std::string_view name)
{
    static const Value::Map none;
    const Value *map = json.find(name);
    return map && !map->isNull() ? map->asMap() : none;
}

Contents read(const Input &input)
{
    if (input.bytes->size() > maxFileBytes)
        throw Error(
            fmt::format("it is over the limit of {} for a list of shapes", formatBytes(maxFileBytes)));
    const Value json = parseJson(input.bytes->readText(0, input.bytes->size()));
    const auto flag = [&](std::string_view name) { return !json.find(name) || json.at(name).asBool(); };
    Contents contents{
        .format = "shapes", .nests = flag("nests"), .orderHasMeaning = flag("order_has_meaning")};

    PathTree tree;
    std::unordered_set<std::string_view> keys;
    const auto add = [&](const std::string &key, const NodePtr &leaf) {
        // `a/b` beside a leaf `a` can only have been one name.
        if (!keys.insert(key).second ||
            (!tree.add(pathOf(key, contents.nests), leaf) && !tree.add({{key}}, leaf)))
            throw Error(fmt::format("the key '{}' is listed twice, or as a container too", printable(key)));
    };
    const Value::List &tensors = json.at("tensors").asList();
    for (const Value &entry : tensors) {
        try {
            add(entry.at("key").asText(), tensorOf(entry, input.path));
        } catch (const Error &error) {
            throw Error(fmt::format("entry {} of 'tensors': {}", &entry - tensors.data() + 1, error.what()));
        }
    }
    for (const Field &field : optionalMap(json, "values"))
        add(field.name, treeOf(field.value));
    for (const Field &field : optionalMap(json, "metadata"))
        contents.metadata.emplace_back(field.name, field.value.asText());
    contents.tree = tree.build();
    return contents;
}

} // namespace

Format shapesFormat()
{
    return {.name = "shapes", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
