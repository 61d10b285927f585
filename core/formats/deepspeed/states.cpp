#include "core/formats/deepspeed/states.h"

#include <fmt/core.h>

namespace tensorgraft::deepspeed {

const Node *optionalChild(const Node &node, std::string_view name)
{
    const Node *child = node.child(name);
    return child && !(child->kind == Node::Kind::Value && child->value.isNull()) ? child : nullptr;
}

const Node &child(const Node &node, std::string_view name)
{
    const Node *found = optionalChild(node, name);
    if (!found)
        throw Error(fmt::format("it has no '{}'", name));
    return *found;
}

Value valueAt(const Node &node, std::string_view name)
{
    const Node *found = node.child(name);
    return found ? plainValue(*found) : Value();
}

std::vector<Parameter> parametersIn(const Node &shapes)
{
    std::vector<Parameter> parameters;
    parameters.reserve(shapes.children.size());
    for (const Child &entry : shapes.children)
        parameters.push_back({entry.name.text, plainValue(*entry.node).asIntegers()});
    return parameters;
}

void requireSame(const Value::Map &facts, const Value::Map &first)
{
    for (std::size_t i = 0; i < facts.size(); ++i) {
        if (facts[i] != first[i] && !facts[i].value.isNull() && !first[i].value.isNull())
            throw Error(fmt::format("its {} is {}, and that of rank 0 is {}, so they are not of one save",
                                    facts[i].name, describe(facts[i].value), describe(first[i].value)));
    }
}

void throwMisfit()
{
    throw Error("its shapes do not fit the ranks' partitions, so the files are not of one save");
}

} // namespace tensorgraft::deepspeed
