#include "core/formats/pt2/schema.h"

#include "core/base/error.h"

#include <fmt/core.h>

#include <map>

namespace tensorgraft::pt2 {

const Field &memberOf(const Value &choice)
{
    if (choice.asMap().size() != 1)
        throw Error("expected a map with one field, found " + describe(choice));
    return choice.asMap().front();
}

DType dtypeNumbered(std::int64_t number)
{
    using enum DType;
    static const std::map<std::int64_t, DType> dtypes = {
        {1, UInt8},           {2, Int8},
        {3, Int16},           {4, Int32},
        {5, Int64},           {6, Float16},
        {7, Float32},         {8, Float64},
        {9, Complex32},       {10, Complex64},
        {11, Complex128},     {12, Bool},
        {13, BFloat16},       {28, UInt16},
        {29, Float8E4M3FN},   {30, Float8E5M2},
        {31, Float8E4M3FNUZ}, {32, Float8E5M2FNUZ},
        {33, Float8E8M0FNU},  {34, UInt32},
        {35, UInt64},
    };
    const auto found = dtypes.find(number);
    if (found == dtypes.end())
        throw Error(fmt::format("the dtype number {} is unknown", number));
    return found->second;
}

Shape sizesOf(const Value &sizes, Symbolic symbolic)
{
    if (sizes.asList().size() > maxRank)
        throw Error(fmt::format("a tensor has more than {} axes", maxRank));
    Shape shape;
    for (const Value &size : sizes.asList()) {
        const Value *number = size.find("as_int");
        if (const Value *hint = number ? nullptr : size.at("as_expr").find("hint");
            hint && symbolic == Symbolic::AsExported)
            number = hint->find("as_int");
        if (number && number->asInteger() < 0)
            throw Error("a tensor has a negative size or stride");
        shape.push_back(number ? number->asInteger() : -1);
    }
    return shape;
}

} // namespace tensorgraft::pt2
