#include "core/formats/pickle/plain_pickle.h"

#include "core/formats/input_checks.h"
#include "core/formats/pytorch/graph.h"

namespace tensorgraft {
namespace {

bool recognises(const Input &input)
{
    return !input.isFolder() &&
           pickle::startsLikePickle(input.head, std::ssize(input.head) == input.bytes->size());
}

Contents read(const Input &input)
{
    const std::int64_t size = input.bytes->size();
    pytorch::Graph graph{.pickle = pickle::unpickle(input.bytes, 0, size), .fileBytes = size};
    const std::int64_t end = graph.pickle.end;
    Contents contents = pytorch::contentsOf(std::move(graph), "pickle");
    addIfFollowed(contents, *input.bytes, end, "first pickle");
    return contents;
}

} // namespace

Format plainPickleFormat()
{
    return {.name = "pickle", .recognises = recognises, .read = read};
}

} // namespace tensorgraft
