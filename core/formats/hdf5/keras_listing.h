#pragma once

#include "core/formats/hdf5/source.h"

// Keras 1 and 2 load weights by position, in the order of the attributes `layer_names` and `weight_names`.
// Their entries are paths below the group, and a long list is split into `layer_names0`, `layer_names1`, ….
namespace tensorgraft::hdf5 {

std::string listingAttribute(Listing listing);
/// Whether an attribute is the listing, or a part of it.
bool isPartOf(Listing listing, std::string_view attribute);

/// Sets `origin.listing`, and returns the list.
std::vector<std::string> readListing(hid_t group, Origin &origin);

/// What the attribute of this group should say, in the order that the weights had, or else the tree's.
std::vector<std::string> listedNames(const Node &group, Listing listing);

} // namespace tensorgraft::hdf5
