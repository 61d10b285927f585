#include "core/formats/pt2/graph_reader.h"
#include "core/formats/pt2/pt2.h"
#include "tests/fuzz/read_in_memory.h"

#include <cstdlib>

using namespace tensorgraft;
using namespace tensorgraft::fuzzing;

namespace {

/// What all that runs a graph relies on: each value is made once, before it is used.
void checkIsFlat(const compute::Graph &graph)
{
    std::vector<bool> isMade(graph.values.size());
    const auto make = [&](compute::ValueId id) {
        if (isMade.at(id))
            std::abort();
        isMade[id] = true;
    };
    const auto use = [&](compute::ValueId id) {
        if (!isMade.at(id))
            std::abort();
    };
    std::ranges::for_each(graph.stored, make, &compute::Graph::Stored::value);
    std::ranges::for_each(graph.inputs, make, &compute::Graph::Port::value);
    for (const compute::GraphNode &node : graph.nodes) {
        node.forEachInput(use);
        if (node.branch)
            use(node.branch->condition);
        std::ranges::for_each(node.results, make);
    }
    std::ranges::for_each(graph.outputs, use, &compute::Graph::Port::value);
}

} // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *data, std::size_t size)
{
    succeeds([&] { checkIsFlat(pt2::readGraph({reinterpret_cast<const char *>(data), size})); });
    exercise(pt2::archiveFormat(), inputInMemory(data, size));
    return 0;
}
