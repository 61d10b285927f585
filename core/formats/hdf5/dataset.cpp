#include "core/formats/hdf5/dataset.h"

#include "core/base/text.h"
#include "core/formats/containers/chunks/chunked_tensor.h"
#include "core/formats/containers/chunks/decoded_chunks.h"
#include "core/formats/hdf5/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace tensorgraft::hdf5 {
namespace {

using Sizes = std::vector<hsize_t>;

/// The library holds a whole compressed chunk in memory.
constexpr std::int64_t maxFilteredChunkBytes = std::int64_t{1} << 30;

Shape shapeOf(hid_t space)
{
    Sizes sizes(checked(H5Sget_simple_extent_ndims(space)));
    checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
    return {sizes.begin(), sizes.end()};
}

/// The box that one call reads: about 1 MiB, in whole stored chunks.
Shape tileFor(const Shape &shape, Shape unit, std::int64_t elementSize, bool isChunked)
{
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        unit[axis] = std::max<std::int64_t>(1, std::min(unit[axis], shape[axis]));
    std::int64_t factor = std::max<std::int64_t>(1, (1 << 20) / (elementCount(unit) * elementSize));
    // The library spends kilobytes on each chunk that a call touches.
    factor = isChunked ? std::min<std::int64_t>(factor, 1024) : factor;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        const std::int64_t times = std::clamp<std::int64_t>((shape[axis] - 1) / unit[axis] + 1, 1, factor);
        unit[axis] = std::max<std::int64_t>(1, std::min(unit[axis] * times, shape[axis]));
        factor /= times;
    }
    return unit;
}

/// In the file's own byte order, so that the library converts nothing.
Buffer readTile(const SourceObject &object, const Shape &shape, const Shape &tile, const Shape &position,
                std::int64_t elementSize)
{
    const Lock lock;
    const Handle dataset = object.open();
    const Handle inFile(H5Dget_space(dataset));
    const Sizes tileSizes(tile.begin(), tile.end());
    const Handle inMemory(tile.empty() ? H5Screate(H5S_SCALAR)
                                       : H5Screate_simple(int(tile.size()), tileSizes.data(), nullptr));
    Sizes start;
    Sizes extents;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        start.push_back(position[axis] * tile[axis]);
        extents.push_back(std::min(tile[axis], shape[axis] - position[axis] * tile[axis]));
    }
    if (!shape.empty()) {
        const Sizes corner(shape.size(), 0);
        checked(H5Sselect_hyperslab(inFile, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr));
        checked(
            H5Sselect_hyperslab(inMemory, H5S_SELECT_SET, corner.data(), nullptr, extents.data(), nullptr));
    }
    Buffer bytes(elementCount(tile) * elementSize);
    // The library leaves alone what was never written, when the dataset has no fill value.
    std::fill_n(bytes.data(), bytes.size(), std::byte{0});
    checked(H5Dread(dataset, Handle(H5Dget_type(dataset)), inMemory, inFile, H5P_DEFAULT, bytes.data()));
    return bytes;
}

TensorPtr readByLibrary(const SourceObject &object, const ElementType &type, const Shape &shape,
                        const Shape &tile)
{
    const auto decoded =
        std::make_shared<DecodedChunks>(object.file->bytes()->name(), type.dtype, shape, tile);
    return chunkedTensor(
        type.dtype, shape, tile, [=](const Shape &position, std::int64_t index, const Context &context) {
            // A checksum is tested by any read, but not by the library's.
            std::byte first{};
            object.file->values()->read(0, 1, &first, context);
            ByteSourcePtr bytes = decoded->get(index, [&](const DecodedChunks::Sink &sink) {
                try {
                    const Buffer block = readTile(object, shape, tile, position, elementBytes(type.dtype));
                    sink(block.data(), block.size());
                } catch (const Error &error) {
                    const Lock lock;
                    object.file->fail(object.key, error);
                }
            });
            return rawTensor(std::move(bytes), 0, type.dtype, tile, "a chunk", type.order);
        });
}

/// The name of the first filter that this build of the library lacks, or nothing.
std::string missingFilter(hid_t creation)
{
    for (int i = 0, count = checked(H5Pget_nfilters(creation)); i < count; ++i) {
        std::array<char, 64> name{};
        const H5Z_filter_t filter = checked(
            H5Pget_filter2(creation, i, nullptr, nullptr, nullptr, name.size() - 1, name.data(), nullptr));
        if (H5Zfilter_avail(filter) <= 0)
            return name[0] ? printable(name.data()) : fmt::format("filter {}", filter);
    }
    return {};
}

/// Empty when the dataset is not chunked.
Shape chunkShapeOf(hid_t creation, std::size_t rank)
{
    if (H5Pget_layout(creation) != H5D_CHUNKED)
        return {};
    Sizes sizes(rank);
    if (std::cmp_not_equal(checked(H5Pget_chunk(creation, int(rank), sizes.data())), rank) || rank == 0)
        throw Error("its chunks do not have the rank of its shape");
    return {sizes.begin(), sizes.end()};
}

class DatasetReader {
public:
    DatasetReader(hid_t dataset, hid_t creation, Shape shape, Origin &origin)
        : m_dataset(dataset), m_creation(creation), m_shape(std::move(shape)), m_origin(origin),
          m_type(H5Dget_type(dataset))
    {
    }

    TensorPtr read()
    {
        const ElementType element = takeElementType();
        if (checked(H5Pget_external_count(m_creation)) > 0)
            return unreadable("external storage", "its values lie in another file, which is never opened",
                              false);
        if (element.dtype == DType::Opaque) {
            return unreadable(
                element.storedAs,
                fmt::format("values of the type '{}' cannot be read as numbers", element.storedAs),
                checked(H5Tdetect_class(m_type, H5T_REFERENCE)) == 0);
        }
        const std::string_view name = dtypeName(element.dtype);
        if (const std::string filter = missingFilter(m_creation); !filter.empty()) {
            return unreadable(fmt::format("{} in {}", name, filter),
                              fmt::format("it is compressed with {}, which libhdf5 does not have", filter),
                              true);
        }
        const Shape chunk = chunkShapeOf(m_creation, m_shape.size());
        const bool isFiltered = !chunk.empty() && H5Pget_nfilters(m_creation) > 0;
        if (isFiltered && bytesOf(element.dtype, elementCount(chunk)) > maxFilteredChunkBytes) {
            return unreadable(fmt::format("{} in chunks over 1 GiB", name),
                              "its compressed chunks are over the limit of 1 GiB", true);
        }
        TensorPtr values = valuesOf(element, chunk, isFiltered);
        if (!element.storedAs.empty())
            return std::make_shared<SpecialDataset>(std::move(values), element.storedAs, m_origin.object);
        m_origin.hasSpecialLayout = !chunk.empty() || element.order == ByteOrder::Big;
        return values;
    }

private:
    /// A label that gives the dtype is no longer an attribute: the writer makes it anew.
    ElementType takeElementType()
    {
        const auto label = std::ranges::find(m_origin.attributes, dtypeAttribute, &Attribute::name);
        const bool isLabelled = label != m_origin.attributes.end() && label->isOneText;
        ElementType element =
            elementTypeOf(m_type, isLabelled ? readTexts(m_dataset, label->name).at(0) : "");
        if (isLabelled && needsLabel(element.dtype) && missingFilter(m_creation).empty())
            m_origin.attributes.erase(label);
        return element;
    }

    TensorPtr unreadable(const std::string &storedAs, const std::string &why, bool canBeCopied) const
    {
        return std::make_shared<SpecialDataset>(shapeOnlyTensor(DType::Opaque, m_shape, why), storedAs,
                                                canBeCopied ? std::optional(m_origin.object) : std::nullopt);
    }

    TensorPtr valuesOf(const ElementType &element, const Shape &chunk, bool isFiltered) const
    {
        const SourceObject &object = m_origin.object;
        const std::int64_t bytes = bytesOf(element.dtype, elementCount(m_shape));
        // A dataset that was never written has no storage, and reads as its fill value.
        const hsize_t stored = chunk.empty() ? H5Dget_storage_size(m_dataset) : 0;
        if (stored > 0 && std::cmp_less(stored, bytes))
            throw Error(fmt::format("it needs {} bytes, but has {}", bytes, stored));
        if (stored > 0 && H5Pget_layout(m_creation) == H5D_CONTIGUOUS) {
            return rawTensor(object.file->values(), static_cast<std::int64_t>(H5Dget_offset(m_dataset)),
                             element.dtype, m_shape, fmt::format("'{}'", printable(object.key)),
                             element.order);
        }
        // Chunks without a filter can be read in part, so large ones need not be read whole.
        const bool readsWholeChunks = isFiltered || (!chunk.empty() && elementCount(chunk) <= 1 << 20);
        return readByLibrary(object, element, m_shape,
                             tileFor(m_shape, readsWholeChunks ? chunk : Shape(m_shape.size(), 1),
                                     elementBytes(element.dtype), readsWholeChunks));
    }

    hid_t m_dataset;
    hid_t m_creation;
    Shape m_shape;
    Origin &m_origin;
    Handle m_type;
};

} // namespace

NodePtr datasetNode(hid_t dataset, const std::shared_ptr<Origin> &origin)
{
    const Handle creation(H5Dget_create_plist(dataset));
    // Even asking for a virtual dataset's shape may open the files that it names.
    if (checked(H5Pget_layout(creation)) == H5D_VIRTUAL) {
        origin->hidesWeights = true;
        return objectNode("HDF5 virtual dataset", {}, origin);
    }
    const Handle space(H5Dget_space(dataset));
    if (H5Sget_simple_extent_type(space) == H5S_NULL) {
        origin->canBeCopied = true;
        return objectNode("HDF5 empty dataset", {}, origin);
    }
    return tensorNode(DatasetReader(dataset, creation, shapeOf(space), *origin).read(), origin);
}

} // namespace tensorgraft::hdf5
