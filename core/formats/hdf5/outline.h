#pragma once

#include "core/checkpoint/checkpoint.h"
#include "core/formats/hdf5/source.h"
#include "core/formats/loss_list.h"

namespace tensorgraft::hdf5 {

/// One link of the file to be written, and what it leads to.
struct Entry {
    enum class Kind { Group, Dataset, Text, Nothing, Copy, Link };

    Kind kind = Kind::Group;
    std::string name;
    /// The path from the root.
    std::string key;
    std::vector<Entry> children;
    TensorPtr tensor;
    /// Entries with the same `dataset` are hard links to one. It is the key of one of them.
    std::string dataset;
    std::string text;
    const SourceObject *copyOf = nullptr;
    const Link *link = nullptr;

    /// Where `keptAttributes` come from; may be null.
    const Origin *origin = nullptr;
    std::vector<std::string> keptAttributes;
    Metadata newAttributes;
    /// Set when a Keras listing must be written anew.
    Listing listing = Listing::None;
    std::vector<std::string> listed;
};

/// False for a leaf that an Outline leaves out.
bool canHold(const Node &leaf);

/// Every decision about an output, made without touching a file. It points into the checkpoint.
struct Outline {
    explicit Outline(const Checkpoint &output);

    Entry root;
    LossList losses;
};

} // namespace tensorgraft::hdf5
