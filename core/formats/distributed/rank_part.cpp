// A DTensor's `_spec` has a `mesh` with this rank's `_coordinate_on_dim`, and one of its `placements` for
// each axis of that mesh. A ShardedTensor's state is its local shards, each with its offsets, then the
// metadata of all shards, and then the process group.

#include "core/formats/distributed/rank_part.h"

#include "core/base/checked.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/distributed/rank_files.h"
#include "core/formats/pytorch/distributed_tensors.h"
#include "core/tensor/views.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::distributed {
namespace {

using pickle::Object;
using pytorch::Graph;

constexpr std::int64_t maxPieces = 4096;

/// Null where it is absent or None.
const Object *optionalField(const Object &object, std::string_view name)
{
    const Object *found = pytorch::fieldOf(object.part(Object::State), name);
    return found && found->kind != Object::Kind::None ? found : nullptr;
}

const Object &field(const Object &object, std::string_view name)
{
    const Object *found = optionalField(object, name);
    if (!found)
        throw Error(fmt::format("its {} has no '{}'", pickle::classOf(object), name));
    return *found;
}

TensorPtr tensorOf(const Graph &graph, const Object *object)
{
    const auto found = graph.tensors.find(object);
    if (found == graph.tensors.end())
        throw Error("a rank's part of it is no plain tensor");
    return found->second;
}

/// Torch keeps it as a tensor of ranks, or as a layout in which an axis may be a product.
Shape meshShapeOf(const Graph &graph, const Object &mesh)
{
    const Object *layout = optionalField(mesh, "_layout");
    if (!layout)
        return tensorOf(graph, &field(mesh, "mesh"))->shape();
    const Object *axes = optionalField(*layout, "axes");
    Shape shape;
    for (const Object *axis : (axes ? *axes : field(*layout, "shape")).items()) {
        const Object &sizes = axes ? field(*axis, "shape") : *axis;
        shape.push_back(sizes.isSequence() ? elementCount(sizes.asIntegers()) : sizes.asInteger());
    }
    return shape;
}

struct MeshPlace {
    Shape shape;
    /// Empty for a rank outside the mesh.
    Shape coordinate;
};

MeshPlace placeIn(const Graph &graph, const Object &mesh)
{
    const Object *coordinate = optionalField(mesh, "_coordinate_on_dim");
    MeshPlace place{meshShapeOf(graph, mesh), coordinate ? coordinate->asIntegers() : Shape()};
    if (elementCount(place.shape) > maxRanks)
        throw Error(
            fmt::format("its mesh {} is past the limit of {} ranks", formatShape(place.shape), maxRanks));
    const auto isInside = [](std::int64_t at, std::int64_t size) { return at >= 0 && at < size; };
    if (coordinate && !std::ranges::equal(place.coordinate, place.shape, isInside))
        throw Error(fmt::format("its place {} is not in its mesh {}", formatShape(place.coordinate),
                                formatShape(place.shape)));
    return place;
}

void findRank(RankPart &part, const Graph &graph, const Object &mesh)
{
    const Object *root = optionalField(mesh, "_root_mesh");
    const Object &whole = root ? *root : mesh;
    const MeshPlace place = placeIn(graph, whole);
    part.ranks = elementCount(place.shape);
    const Object *ranks = optionalField(whole, "_flatten_rank_map");
    ranks = ranks ? ranks : optionalField(whole, "_flatten_mesh_list");
    if (!ranks || place.coordinate.empty() || ranks->size != part.ranks)
        return;
    std::int64_t position = 0;
    for (std::size_t axis = 0; axis < place.shape.size(); ++axis)
        position = position * place.shape[axis] + place.coordinate[axis];
    part.rank = ranks->at(position).asInteger();
}

struct Run {
    std::int64_t start = 0;
    std::int64_t length = 0;
};
/// The positions along one axis of the whole that a rank holds, in its order.
using Runs = std::vector<Run>;

std::int64_t lengthOf(const Runs &runs)
{
    std::int64_t length = 0;
    for (const Run &run : runs)
        length += run.length;
    return length;
}

/// As torch.chunk cuts them: all as long as the first, until there is no more.
Runs chunkOf(const Runs &runs, std::int64_t index, std::int64_t chunks)
{
    std::int64_t wanted = checkedAdd(lengthOf(runs), chunks - 1) / chunks;
    std::int64_t skipped = checkedMultiply(wanted, index);
    Runs chunk;
    for (const Run &run : runs) {
        const std::int64_t before = std::min(skipped, run.length);
        const std::int64_t taken = std::min(wanted, run.length - before);
        skipped -= before;
        wanted -= taken;
        if (taken > 0)
            chunk.push_back({run.start + before, taken});
    }
    return chunk;
}

/// A strided shard is a chunk of each of `splits` chunks, as FSDP takes it of what tensor parallelism left.
Runs shardOf(const Runs &runs, std::int64_t index, std::int64_t chunks, std::int64_t splits)
{
    if (splits < 1 || splits > maxPieces || std::ssize(runs) > maxPieces)
        throw Error(fmt::format("its split_factor {} is not from 1 to {}", splits, maxPieces));
    Runs shard;
    for (std::int64_t split = 0; split < splits; ++split)
        std::ranges::copy(chunkOf(chunkOf(runs, split, splits), index, chunks), std::back_inserter(shard));
    return shard;
}

std::vector<StoredPiece> piecesOf(const TensorPtr &local, const std::vector<Runs> &held)
{
    Shape expected(held.size());
    std::ranges::transform(held, expected.begin(), lengthOf);
    if (elementCount(expected) == 0 && local->count() == 0)
        return {};
    if (local->shape() != expected)
        throw Error(fmt::format("a rank's part is {}, where its place asks for {}",
                                formatShape(local->shape()), formatShape(expected)));
    std::vector<StoredPiece> pieces = {{{}, local}};
    for (std::size_t axis = 0; axis < held.size(); ++axis) {
        if (std::ssize(pieces) * std::ssize(held[axis]) > maxPieces)
            throw Error(fmt::format("a rank's part has more than {} pieces", maxPieces));
        std::vector<StoredPiece> cut;
        for (const StoredPiece &piece : pieces) {
            std::int64_t at = 0;
            for (const Run &run : held[axis]) {
                cut.push_back({piece.offsets, sliced(piece.tensor, axis, at, run.length)});
                cut.back().offsets.push_back(run.start);
                at += run.length;
            }
        }
        pieces = std::move(cut);
    }
    return pieces;
}

void requireUsualOrder(const Object &spec)
{
    const Object *order = optionalField(spec, "shard_order");
    for (const Object *entry : order ? order->items() : std::span<const Object *const>()) {
        if (!std::ranges::is_sorted(entry->argument(1).asIntegers()))
            throw Error("it is sharded in a shard_order of its own, which cannot be undone");
    }
}

void readDTensor(RankPart &part, const Graph &graph, const Object &object, const Object &spec)
{
    const Object &mesh = field(spec, "mesh");
    const MeshPlace place = placeIn(graph, mesh);
    findRank(part, graph, mesh);
    if (place.coordinate.empty())
        return;
    std::vector<Runs> held;
    held.reserve(part.shape.size());
    for (const std::int64_t size : part.shape)
        held.push_back({{0, size}});
    bool isStrided = false;
    for (std::size_t axis = 0; axis < place.shape.size(); ++axis) {
        const Object &placement = field(spec, "placements").at(axis);
        const std::string type = pickle::classOf(placement);
        const std::string name = type.substr(type.rfind('.') + 1);
        part.layout += (axis > 0 ? ", " : "") + name;
        if (name == "Shard" || name == "_StridedShard") {
            const std::size_t dim = resolveAxis(field(placement, "dim").asInteger(), held.size());
            const std::int64_t splits = name == "Shard" ? 1 : field(placement, "split_factor").asInteger();
            held[dim] = shardOf(held[dim], place.coordinate[axis], place.shape[axis], splits);
            part.layout += fmt::format("({})", dim);
            isStrided = isStrided || name != "Shard";
        } else if (name.ends_with("Partial")) {
            part.isTerm = part.isTerm || place.shape[axis] > 1;
        } else if (name != "Replicate") {
            throw Error(fmt::format("its placement {} is unknown", type));
        }
    }
    if (!isStrided)
        requireUsualOrder(spec);
    part.layout += " on a mesh " + formatShape(place.shape);
    const TensorPtr local = tensorOf(graph, pytorch::localTensorOf(object));
    part.sources = {local};
    part.pieces = piecesOf(local, held);
}

void readShardedTensor(RankPart &part, const Graph &graph, const Object &state)
{
    part.rank = field(state.at(2), "global_rank").asInteger();
    part.ranks = field(state.at(2), "local_world_size").asInteger();
    part.layout = fmt::format("shards on {} ranks", part.ranks);
    for (const Object *shard : state.at(0).items()) {
        const TensorPtr local = tensorOf(graph, &field(*shard, "tensor"));
        part.sources.push_back(local);
        part.pieces.push_back({field(field(*shard, "metadata"), "shard_offsets").asIntegers(), local});
    }
}

} // namespace

std::optional<RankPart> rankPartOf(const Node &node)
{
    const auto *origin = dynamic_cast<const pytorch::Origin *>(node.native.get());
    if (!origin || !pytorch::isDistributedTensor(*origin->object))
        return std::nullopt;
    const Object &object = *origin->object;
    RankPart part{object.argument(2).at(2).asIntegers(), findDType(object.argument(2).at(1).text())};
    elementCount(part.shape);
    if (const Object *spec = pytorch::fieldOf(&object.argument(3), "_spec"))
        readDTensor(part, *origin->graph, object, *spec);
    else
        readShardedTensor(part, *origin->graph, object.argument(3));
    return part;
}

} // namespace tensorgraft::distributed
