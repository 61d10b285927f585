#include "core/formats/hdf5/types.h"

#include <fmt/core.h>

#include <array>

namespace tensorgraft::hdf5 {
namespace {

Handle copyOf(hid_t type)
{
    return Handle(H5Tcopy(type));
}

Handle sixteenBitFloat(std::size_t exponentBits)
{
    Handle type = copyOf(H5T_IEEE_F32LE);
    const std::size_t mantissaBits = 15 - exponentBits;
    checked(H5Tset_fields(type, 15, mantissaBits, exponentBits, 0, mantissaBits));
    checked(H5Tset_size(type, 2));
    checked(H5Tset_ebias(type, (std::size_t{1} << (exponentBits - 1)) - 1));
    return type;
}

Handle boolType()
{
    Handle type(H5Tenum_create(H5T_STD_I8LE));
    const std::array<std::int8_t, 2> values = {0, 1};
    checked(H5Tenum_insert(type, "FALSE", values.data()));
    checked(H5Tenum_insert(type, "TRUE", &values[1]));
    return type;
}

Handle complexType(hid_t part)
{
    Handle type(H5Tcreate(H5T_COMPOUND, 2 * H5Tget_size(part)));
    checked(H5Tinsert(type, "r", 0, part));
    checked(H5Tinsert(type, "i", H5Tget_size(part), part));
    return type;
}

struct KnownType {
    Handle type;
    ElementType element;
};

const std::vector<KnownType> &knownTypes()
{
    // Never destroyed, like the library that holds them.
    static const auto *const known = [] {
        auto *all = new std::vector<KnownType>;
        for (const DType dtype :
             {DType::Float32, DType::Float64, DType::Float16, DType::BFloat16, DType::Int8, DType::UInt8,
              DType::Int16, DType::UInt16, DType::Int32, DType::UInt32, DType::Int64, DType::UInt64,
              DType::Complex64, DType::Complex128}) {
            for (const ByteOrder order : {ByteOrder::Little, ByteOrder::Big}) {
                Handle type = dtype == DType::BFloat16 ? sixteenBitFloat(8) : typeFor(dtype);
                checked(H5Tset_order(type, order == ByteOrder::Big ? H5T_ORDER_BE : H5T_ORDER_LE));
                all->push_back({std::move(type), {dtype, order}});
            }
        }
        all->push_back({boolType(), {DType::Bool}});
        return all;
    }();
    return *known;
}

std::string describeType(hid_t type)
{
    const std::size_t bytes = H5Tget_size(type);
    switch (H5Tget_class(type)) {
    case H5T_STRING: return "string";
    case H5T_COMPOUND: return "record";
    case H5T_REFERENCE: return "reference";
    case H5T_VLEN: return "list of any length";
    case H5T_ARRAY: return "array";
    case H5T_FLOAT: return fmt::format("{}-byte float", bytes);
    case H5T_INTEGER: return fmt::format("{}-bit integer", H5Tget_precision(type));
    default: return fmt::format("{} opaque bytes", bytes);
    }
}

} // namespace

ElementType elementTypeOf(hid_t type, std::string_view dtypeLabel)
{
    for (const KnownType &known : knownTypes()) {
        if (checked(H5Tequal(type, known.type)) > 0)
            return known.element;
    }
    const std::optional<DType> labelled = findDType(dtypeLabel);
    if (H5Tget_class(type) == H5T_OPAQUE && labelled && needsLabel(*labelled) &&
        std::cmp_equal(H5Tget_size(type), elementBytes(*labelled))) {
        return {*labelled};
    }
    if (H5Tget_class(type) == H5T_ENUM) {
        const Handle base(H5Tget_super(type));
        ElementType element =
            H5Tget_size(base) == H5Tget_size(type) ? elementTypeOf(base, {}) : ElementType();
        element.storedAs = "enum";
        return element;
    }
    return {.storedAs = describeType(type)};
}

bool canStore(DType dtype)
{
    return isReal(dtype) || dtype == DType::Complex64 || dtype == DType::Complex128;
}

bool needsLabel(DType dtype)
{
    return dtype == DType::BFloat16 || isFloat8(dtype);
}

Handle typeFor(DType dtype)
{
    switch (dtype) {
    case DType::Bool: return boolType();
    case DType::UInt8: return copyOf(H5T_STD_U8LE);
    case DType::Int8: return copyOf(H5T_STD_I8LE);
    case DType::UInt16: return copyOf(H5T_STD_U16LE);
    case DType::Int16: return copyOf(H5T_STD_I16LE);
    case DType::UInt32: return copyOf(H5T_STD_U32LE);
    case DType::Int32: return copyOf(H5T_STD_I32LE);
    case DType::UInt64: return copyOf(H5T_STD_U64LE);
    case DType::Int64: return copyOf(H5T_STD_I64LE);
    case DType::Float16: return sixteenBitFloat(5);
    case DType::Float32: return copyOf(H5T_IEEE_F32LE);
    case DType::Float64: return copyOf(H5T_IEEE_F64LE);
    case DType::Complex64: return complexType(H5T_IEEE_F32LE);
    case DType::Complex128: return complexType(H5T_IEEE_F64LE);
    default: return Handle(H5Tcreate(H5T_OPAQUE, elementBytes(dtype)));
    }
}

Handle textType()
{
    Handle type = copyOf(H5T_C_S1);
    checked(H5Tset_size(type, H5T_VARIABLE));
    checked(H5Tset_cset(type, H5T_CSET_UTF8));
    return type;
}

} // namespace tensorgraft::hdf5
