#pragma once

#include "core/base/value.h"
#include "core/formats/orbax/compression.h"
#include "core/tensor/stored.h"

namespace tensorgraft::orbax {

/// How a zarr array of version 2 or 3 is stored.
struct ZarrLayout {
    /// Zarr 3 may pack several chunks in one file, with a u64 offset and length for each.
    struct Sharding {
        bool isIndexAtEnd = true;
        bool hasChecksum = false;
    };

    /// Names what we cannot decode, such as "blosc". Then only `shape` is valid.
    std::string obstacle;
    DType dtype = DType::Opaque;
    Shape shape;
    /// The box that one file holds, and the box that is compressed as one. Only sharding makes them differ.
    Shape fileShape;
    Shape chunkShape;
    std::optional<Sharding> sharding;
    /// Axis i of a stored chunk is axis `axisOrder[i]` of the array.
    std::vector<std::size_t> axisOrder;
    ByteOrder byteOrder = ByteOrder::Little;
    Compression compression = Compression::None;
    bool hasChecksum = false;
    Value fill;
    /// A file's name is the prefix, if any, and its position, all joined by the separator.
    std::string namePrefix;
    std::string separator;

    std::string fileName(const Shape &position) const;
};

/// From a `.zarray` and from a `zarr.json`. Both throw Error for metadata that is not valid.
ZarrLayout zarr2Layout(const Value &metadata);
ZarrLayout zarr3Layout(const Value &metadata);

} // namespace tensorgraft::orbax
