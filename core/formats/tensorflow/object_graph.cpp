// A protobuf that lists objects, the root first. An object has children (1: its number 1, a name 2), saved
// attributes (2: a variable's name 2, its key 3) and, if it is an optimizer, slots (3).

#include "core/formats/tensorflow/object_graph.h"

#include "core/base/checked.h"
#include "core/formats/containers/protobuf.h"

#include <fmt/core.h>

namespace tensorgraft::tensorflow {
namespace {

using namespace protobuf;

constexpr std::int64_t maxGraphBytes = 256 << 20;
constexpr std::int64_t maxEntries = 4'000'000;
constexpr std::size_t maxPathBytes = 4096;

struct Trackable {
    std::vector<std::pair<std::int64_t, std::string>> children;
    std::string key;
    std::string name;
    bool isOptimizer = false;
};

std::vector<Trackable> objectsIn(const ByteSourcePtr &graph)
{
    FieldReader in(graph);
    std::vector<Trackable> objects;
    std::int64_t entries = 0;
    const auto countEntry = [&] {
        if (++entries > maxEntries || graph->size() > maxGraphBytes)
            throw Error(
                fmt::format("its object graph is over the limit of 256 MiB or {} entries", maxEntries));
    };
    const auto addField = [&](const WireField &field) {
        countEntry();
        Trackable &object = objects.back();
        std::int64_t number = 0;
        std::string name;
        std::string key;
        object.isOptimizer = object.isOptimizer || field.holdsBytes(3);
        if (!field.holdsBytes(1) && !field.holdsBytes(2))
            return;
        forEachField(in, field.span, [&](const WireField &part) {
            if (part.holdsInteger(1))
                number = part.integer;
            else if (part.holdsBytes(2) || part.holdsBytes(3))
                (part.number == 2 ? name : key) = textAt(in, part.span);
        });
        if (field.number == 1) {
            // Keras's optimizers have no slots in TensorFlow's sense.
            object.isOptimizer = object.isOptimizer || name == "_iterations" || name == "iterations";
            object.children.emplace_back(number, std::move(name));
        } else if (key.ends_with("/VARIABLE_VALUE")) {
            object.key = std::move(key);
            object.name = std::move(name);
        }
    };
    forEachField(in, {0, graph->size()}, [&](const WireField &field) {
        if (!field.holdsBytes(1))
            return;
        countEntry();
        objects.emplace_back();
        forEachField(in, field.span, addField);
    });
    return objects;
}

/// The last step of a shortest path to an object.
struct Arrival {
    std::int64_t from = 0;
    /// Null where there is no path.
    const std::string *name = nullptr;
    bool passesOptimizer = false;
};

std::vector<Arrival> shortestPaths(const std::vector<Trackable> &objects, bool entersOptimizers)
{
    std::vector<Arrival> arrivals(objects.size());
    std::vector<std::int64_t> queue(objects.empty() ? 0 : 1, 0);
    for (std::size_t next = 0; next < queue.size(); ++next) {
        const std::int64_t from = queue[next];
        for (const auto &[to, name] : objects[from].children) {
            if (!fitsWithin(to, 1, std::ssize(objects)))
                throw Error(fmt::format("its object graph lacks object {}", to));
            if (to == 0 || arrivals[to].name || (objects[to].isOptimizer && !entersOptimizers))
                continue;
            arrivals[to] = {from, &name, arrivals[from].passesOptimizer || objects[to].isOptimizer};
            queue.push_back(to);
        }
    }
    return arrivals;
}

std::string pathTo(std::int64_t object, const std::vector<Arrival> &arrivals)
{
    std::string path = *arrivals[object].name;
    for (object = arrivals[object].from; object != 0; object = arrivals[object].from) {
        path.insert(0, *arrivals[object].name + '/');
        if (path.size() > maxPathBytes)
            throw Error(fmt::format("the path of a variable is over the limit of {} bytes", maxPathBytes));
    }
    return path;
}

} // namespace

SavedVariables variablesIn(const ByteSourcePtr &objectGraph)
{
    const std::vector<Trackable> objects = objectsIn(objectGraph);
    const std::vector<Arrival> saved = shortestPaths(objects, true);
    const std::vector<Arrival> own = shortestPaths(objects, false);
    SavedVariables variables;
    for (std::int64_t i = 0; i < std::ssize(objects); ++i) {
        if (!objects[i].key.empty())
            variables[objects[i].key] = {objects[i].name,
                                         saved[i].passesOptimizer && own[i].name ? pathTo(i, own) : ""};
    }
    return variables;
}

} // namespace tensorgraft::tensorflow
