#pragma once

#include "core/tensor/tensor.h"

namespace tensorgraft {

class OutputFile;

constexpr std::size_t maxZipNameBytes = 0xffff;

/// A member to write: `bytes`, followed by the elements of `tensor` if there is one.
struct NewZipMember {
    std::string name;
    std::string bytes;
    TensorPtr tensor;
    /// What messages call the tensor.
    std::string key;
};

/// Members are stored, start at multiples of 64 and carry a fixed date. Zip64 is used where it is needed.
void writeZip(const std::vector<NewZipMember> &members, OutputFile &file);

struct ZipRange {
    std::int64_t offset = 0;
    std::int64_t length = 0;
};

/// Several such archives in one file, each at a multiple of 64 and whole by itself.
std::vector<ZipRange> writeZips(std::span<const std::vector<NewZipMember>> archives, OutputFile &file);

} // namespace tensorgraft
