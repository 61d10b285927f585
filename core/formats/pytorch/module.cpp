#include "core/formats/pytorch/module.h"

#include "core/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

namespace tensorgraft::pytorch {
namespace {

using pickle::Object;
using pickle::Slot;

struct ModuleWalk {
    const std::function<bool(const Object &)> &isTensor;
    const std::function<void(std::int64_t)> &spend;
    std::vector<ModuleTensor> inStateDict;
    std::vector<ModuleTensor> others;
    std::vector<const Object *> enclosing;

    /// Calls `visit(name, slot)` for the entries that are not None.
    template <typename Visit>
    void forEachEntry(const Object &dict, const std::string &prefix, const Visit &visit) const
    {
        const auto entries = dict.entries();
        for (std::size_t i = 0; i < entries.size(); i += 2) {
            spend(1 + std::ssize(prefix) / 8);
            if (entries[i + 1]->kind == Object::Kind::Instance ||
                entries[i + 1]->kind == Object::Kind::Persistent) {
                spend(std::ssize(prefix) + std::ssize(entries[i]->text()));
                visit(entries[i]->text(), &entries[i + 1]);
            }
        }
    }

    std::unordered_set<std::string_view> transientBuffersOf(const Object &module) const
    {
        std::unordered_set<std::string_view> names;
        const Object *set = module.attribute("_non_persistent_buffers_set");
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
        const auto transient = transientBuffersOf(module);
        for (const std::string_view group : {"_parameters", "_buffers"}) {
            forEachEntry(*module.attribute(group), prefix, [&](std::string_view name, Slot slot) {
                const bool isKept = !transient.contains(name);
                (isKept ? inStateDict : others).push_back({prefix + std::string(name), slot, isKept});
            });
        }
        forEachEntry(*module.part(Object::State), prefix, [&](std::string_view name, Slot slot) {
            if (isTensor(**slot))
                others.push_back({prefix + std::string(name), slot, false});
        });
        forEachEntry(*module.attribute("_modules"), prefix, [&](std::string_view name, Slot slot) {
            if (isModule(**slot))
                walk(**slot, prefix + std::string(name) + '.');
        });
        enclosing.pop_back();
    }
};

} // namespace

bool isModule(const Object &object)
{
    return object.attribute("_parameters") && object.attribute("_buffers") && object.attribute("_modules");
}

std::vector<ModuleTensor> tensorsOfModule(const Object &module,
                                          const std::function<bool(const Object &)> &isTensor,
                                          const std::function<void(std::int64_t)> &spend)
{
    ModuleWalk walk{isTensor, spend};
    walk.walk(module, "");
    std::vector<ModuleTensor> tensors = std::move(walk.inStateDict);
    // An attribute is often just another name for a parameter.
    std::unordered_set<const Object *> listed;
    for (const ModuleTensor &tensor : tensors)
        listed.insert(*tensor.slot);
    std::ranges::copy_if(walk.others, std::back_inserter(tensors),
                         [&](const ModuleTensor &other) { return listed.insert(*other.slot).second; });
    return tensors;
}

} // namespace tensorgraft::pytorch
