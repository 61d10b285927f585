#include "app/python/native/memory.h"

#include <nanobind/ndarray.h>

namespace tensorgraft::python {
namespace {

namespace nb = nanobind;

/// JAX copies what is aligned to less.
constexpr std::align_val_t alignment{64};

nb::dlpack::dtype_code codeOf(DType dtype)
{
    using enum nb::dlpack::dtype_code;
    switch (dtype) {
    case DType::Bool: return Bool;
    case DType::UInt8:
    case DType::UInt16:
    case DType::UInt32:
    case DType::UInt64: return UInt;
    case DType::Int8:
    case DType::Int16:
    case DType::Int32:
    case DType::Int64: return Int;
    case DType::Float16:
    case DType::Float32:
    case DType::Float64: return Float;
    case DType::BFloat16: return Bfloat;
    case DType::Float8E4M3FN: return Float8_E4M3FN;
    case DType::Float8E5M2: return Float8_E5M2;
    case DType::Float8E4M3FNUZ: return Float8_E4M3FNUZ;
    case DType::Float8E5M2FNUZ: return Float8_E5M2FNUZ;
    case DType::Float8E8M0FNU: return Float8_E8M0FNU;
    case DType::Complex32:
    case DType::Complex64:
    case DType::Complex128: return Complex;
    default: throw nb::buffer_error(("DLPack cannot carry " + std::string(dtypeName(dtype))).c_str());
    }
}

} // namespace

nb::tuple allocate(const Tensor &tensor)
{
    const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(codeOf(tensor.dtype())),
                                  static_cast<std::uint8_t>(bitsOf(tensor.dtype())), 1};
    const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
    void *memory = ::operator new(tensor.bytes(), alignment);
    const nb::capsule owner(memory, [](void *own) noexcept { ::operator delete(own, alignment); });
    return nb::make_tuple(reinterpret_cast<std::uintptr_t>(memory),
                          nb::ndarray<nb::array_api>(memory, shape.size(), shape.data(), owner, nullptr,
                                                     dtype, nb::device::cpu::value));
}

} // namespace tensorgraft::python
