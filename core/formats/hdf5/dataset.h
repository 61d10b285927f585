#pragma once

#include "core/formats/hdf5/source.h"

namespace tensorgraft::hdf5 {

/// The node for an open dataset, without reading its elements. `origin` has its object and attributes.
NodePtr datasetNode(hid_t dataset, const std::shared_ptr<Origin> &origin);

} // namespace tensorgraft::hdf5
