#pragma once

#include "core/model/encodings/draft.h"

// Each adds the composites of one family to the search, from the items that are still free.
namespace tensorgraft::encodings {

void findTorchao(Search &search);
void findBitsandbytes(Search &search);
/// The layers whose format ComfyUI has written down. Its older files are scaled float8 like any other.
void findComfy(Search &search);
/// Those that are known by their keys, and that only their own kernels read.
void findUndecodable(Search &search);
void findQuanto(Search &search);
/// And AWQ, which has the same keys.
void findGptq(Search &search);
/// The `weight_packed` of compressed-tensors, as far as it holds integers.
void findPackedIntegers(Search &search);
/// MXFP4 and NVFP4.
void findFloat4(Search &search);
/// Float8 and int8 with scales.
void findScaled(Search &search);
/// Weights that should have scales and lack them, or have scales and need none.
void findLeftovers(Search &search);
void findReparametrised(Search &search);

/// The key of the scale that is named after a weight, such as `weight_scale`; or empty.
std::string ownScaleOf(const Search &search, const std::string &key);
/// The key of the `scaled_fp8` that ComfyUI puts above its scaled layers; or empty.
std::string comfyMarkerAbove(const Search &search, std::string_view key);

/// `weight / (u · weight v)`, as torch computes it in evaluation mode. Throws Error when they do not fit.
TensorPtr foldedSpectralNorm(const TensorPtr &weight, const TensorPtr &u, const TensorPtr &v);

} // namespace tensorgraft::encodings
