#include "core/formats/pt2/port_names.h"

#include "core/base/error.h"
#include "core/base/json.h"

#include <fmt/core.h>
#include <unordered_map>

namespace tensorgraft::pt2 {
namespace {

constexpr std::size_t maxNameBytes = 4096;

/// A spec is JSON within a string: the protocol's number, and a tree of {type, context, children_spec}.
Value treeIn(const Value &spec)
{
    const Value parsed = parseJson(spec.asText());
    if (parsed.asList().size() != 2)
        throw Error("a description of the inputs or outputs is damaged");
    return parsed.asList()[1];
}

class Namer {
public:
    explicit Namer(const Value &graphModule)
    {
        const Value *tuples = graphModule.find("treespec_namedtuple_fields");
        if (!tuples)
            return;
        for (const auto &[type, definition] : tuples->asMap())
            m_fields[type] = &definition.at("field_names");
    }

    /// Keys and fields where the container has them, and otherwise positions.
    std::vector<std::string> childNames(const Value &tree) const
    {
        Value keys = tree.at("context");
        if (keys.isText() && m_fields.contains(keys.asText()))
            keys = *m_fields.at(keys.asText());
        else if (keys.isText() && keys.asText().starts_with('['))
            keys = parseJson(keys.asText());
        if (const Value *ofDefaultDict = keys.find("dict_context"))
            keys = Value(*ofDefaultDict);
        // A dataclass lists its fields, and then those that are None.
        if (keys.isList() && keys.asList().size() == 2 && keys.asList()[0].isList() &&
            keys.asList()[1].isList())
            keys = Value(keys.asList()[0]);

        const std::size_t count = tree.at("children_spec").asList().size();
        std::vector<std::string> names;
        names.reserve(count);
        for (std::size_t i = 0; i < count; ++i) {
            const Value key = keys.isList() && keys.asList().size() == count ? keys.asList()[i] : Value(i);
            names.push_back(key.isText() ? key.asText() : toJson(key));
        }
        return names;
    }

    void addLeaves(const Value &tree, const std::string &path, std::vector<std::string> &leaves) const
    {
        if (path.size() > maxNameBytes)
            throw Error(fmt::format("the name of an input or output has more than {} bytes", maxNameBytes));
        if (tree.at("type").isNull()) {
            leaves.push_back(path);
            return;
        }
        const std::vector<std::string> names = childNames(tree);
        for (std::size_t i = 0; i < names.size(); ++i)
            addLeaves(tree.at("children_spec").asList()[i], path.empty() ? names[i] : path + '/' + names[i],
                      leaves);
    }

private:
    std::unordered_map<std::string, const Value *> m_fields;
};

} // namespace

PortNames portNamesOf(const Value &graphModule)
{
    const Value::List &calls = graphModule.at("module_call_graph").asList();
    if (calls.empty())
        throw Error("it does not say how the model is called");
    const Value &signature = calls.front().at("signature");
    const Namer namer(graphModule);
    PortNames names;
    namer.addLeaves(treeIn(signature.at("out_spec")), {}, names.outputs);

    const Value call = treeIn(signature.at("in_spec"));
    const Value::List &halves = call.at("children_spec").asList();
    if (halves.size() != 2)
        throw Error("its inputs are not arguments and keywords");
    const Value *declared = signature.find("forward_arg_names");
    const Value::List &positional = halves[0].at("children_spec").asList();
    for (std::size_t i = 0; i < positional.size(); ++i) {
        const bool isNamed = declared && declared->isList() && i < declared->asList().size();
        namer.addLeaves(positional[i], isNamed ? declared->asList()[i].asText() : fmt::format("arg_{}", i),
                        names.inputs);
    }
    namer.addLeaves(halves[1], {}, names.inputs);
    return names;
}

} // namespace tensorgraft::pt2
