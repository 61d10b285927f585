#include "core/formats/pytorch/module.h"

#include "core/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;
using pickle::Slot;

/// A module has a dozen of these, for its hooks.
bool isEmptyOrderedDict(const Object &object)
{
    return object.entries().empty() && object.called() == "collections.OrderedDict";
}

bool isTorchsOwn(std::string_view attribute)
{
    return attribute == "_parameters" || attribute == "_buffers" || attribute == "_modules" ||
           attribute.ends_with("_hooks");
}

/// The dict of a module's attributes, or null. An fx.GraphModule is pickled as a call that takes it.
const Object *attributesOf(const Object &object)
{
    const bool isGraph = object.called() == "torch.fx.graph_module.reduce_graph_module" &&
                         object.part(Object::Arguments)->size > 0;
    const Object *state = isGraph ? &object.argument(0) : object.part(Object::State);
    const bool isComplete = state && state->kind == Object::Kind::Dict && state->find("_parameters") &&
                            state->find("_buffers") && state->find("_modules");
    return isComplete ? state : nullptr;
}

/// What torch.compile() has wrapped, or null.
const Object *compiledIn(const Object &object)
{
    const bool isCompiled = object.called() == "torch._dynamo.eval_frame.OptimizedModule" &&
                            object.part(Object::Arguments)->size > 0;
    return isCompiled ? &object.argument(0) : nullptr;
}

struct ModuleWalk {
    const std::function<bool(const Object &)> &isTensor;
    const std::function<void(std::int64_t)> &spend;
    ModuleParts parts;
    std::vector<ModuleAttribute> others;
    std::vector<const Object *> enclosing;

    /// Calls `visit(name, slot)` for the entries that are neither plain values nor empty.
    template <typename Visit>
    void forEachEntry(const Object &dict, const std::string &prefix, const Visit &visit) const
    {
        const auto entries = dict.entries();
        for (std::size_t i = 0; i < entries.size(); i += 2) {
            spend(1 + std::ssize(prefix) / 8);
            if (!entries[i + 1]->items().empty() && !isEmptyOrderedDict(*entries[i + 1])) {
                spend(std::ssize(prefix) + std::ssize(entries[i]->text()));
                visit(entries[i]->text(), &entries[i + 1]);
            }
        }
    }

    std::unordered_set<std::string_view> transientBuffersIn(const Object &attributes) const
    {
        std::unordered_set<std::string_view> names;
        const Object *set = attributes.find("_non_persistent_buffers_set");
        if (set && set->kind == Object::Kind::Instance && set->part(Object::Arguments)->size > 0 &&
            set->argument(0).isSequence()) {
            spend(set->argument(0).size);
            for (const Object *name : set->argument(0).items())
                names.insert(name->text());
        }
        return names;
    }

    void walk(const Object &module, const std::string &prefix)
    {
        if (std::ranges::find(enclosing, &module) != enclosing.end())
            return;
        if (enclosing.size() == maxTreeDepth)
            throw Error(fmt::format("its modules nest more than {} deep", maxTreeDepth));
        enclosing.push_back(&module);
        parts.modules.insert(&module);
        if (const Object *attributes = attributesOf(module))
            walkAttributes(*attributes, prefix);
        else if (const Object *inner = compiledIn(module))
            walk(*inner, prefix + "_orig_mod.");
        enclosing.pop_back();
    }

    void walkAttributes(const Object &attributes, const std::string &prefix)
    {
        const auto transient = transientBuffersIn(attributes);
        for (const std::string_view group : {"_parameters", "_buffers"}) {
            forEachEntry(*attributes.find(group), prefix, [&](std::string_view name, Slot slot) {
                const bool isKept = !transient.contains(name);
                (isKept ? parts.tensors : others).push_back({prefix + std::string(name), slot, isKept});
            });
        }
        forEachEntry(attributes, prefix, [&](std::string_view name, Slot slot) {
            if (isTensor(**slot))
                others.push_back({prefix + std::string(name), slot, false});
            else if (!isTorchsOwn(name))
                parts.objects.push_back({prefix + std::string(name), slot, false});
        });
        forEachEntry(*attributes.find("_modules"), prefix, [&](std::string_view name, Slot slot) {
            if (isModule(**slot))
                walk(**slot, prefix + std::string(name) + '.');
        });
    }
};

} // namespace

bool isModule(const Object &object)
{
    const Object *inner = &object;
    for (std::size_t depth = 0; depth < maxTreeDepth && compiledIn(*inner); ++depth)
        inner = compiledIn(*inner);
    return attributesOf(*inner) != nullptr;
}

ModuleParts partsOfModule(const Object &module, const std::function<bool(const Object &)> &isTensor,
                          const std::function<void(std::int64_t)> &spend)
{
    ModuleWalk walk{isTensor, spend};
    walk.walk(module, "");
    std::vector<ModuleAttribute> &tensors = walk.parts.tensors;
    // An attribute is often just another name for a parameter.
    std::unordered_set<const Object *> listed;
    for (const ModuleAttribute &tensor : tensors)
        listed.insert(*tensor.slot);
    std::ranges::copy_if(walk.others, std::back_inserter(tensors),
                         [&](const ModuleAttribute &other) { return listed.insert(*other.slot).second; });
    return std::move(walk.parts);
}

} // namespace tensorgraft::pytorch
