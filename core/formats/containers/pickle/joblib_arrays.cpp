#include "core/formats/containers/pickle/joblib_arrays.h"

#include "core/base/checked.h"
#include "core/base/text.h"
#include "core/tensor/shape.h"

#include <fmt/core.h>

namespace tensorgraft::pickle {
namespace {

/// Where the state of a numpy.dtype has them.
constexpr std::size_t elementSizeAt = 5;
constexpr std::size_t flagsAt = 7;
constexpr std::int64_t hasObjectsFlag = 1;

bool isJoblibs(const Object &object, std::string_view ending)
{
    // Protocols 0 and 1 make an object through this function.
    const bool isIndirect =
        object.called() == "copy_reg._reconstructor" && object.part(Object::Arguments)->size > 0;
    const std::string_view type = isIndirect ? object.argument(0).text() : object.called();
    // scikit-learn once carried a copy.
    return type.ends_with(ending) &&
           (type.starts_with("joblib.") || type.starts_with("sklearn.externals.joblib."));
}

const Object &required(const Object &description, std::string_view name)
{
    const Object *attribute = description.attribute(name);
    if (!attribute)
        throw Error(fmt::format("a joblib array lacks its {}", name));
    return *attribute;
}

/// The state has it for types of any length, and the code, such as `f4`, for the others.
std::int64_t elementSizeOf(const Object &dtype, const Object &state)
{
    if (const std::int64_t size = state.at(elementSizeAt).asInteger(); size >= 0)
        return size;
    const std::string_view code = dtype.argument(0).text();
    const std::int64_t size = code.empty() ? -1 : parseInteger(code.substr(1)).value_or(-1);
    if (size < 0)
        throw Error(fmt::format("a joblib array has the unknown dtype '{}'", printable(code)));
    return size;
}

} // namespace

bool describesJoblibArray(const Object &object)
{
    return isJoblibs(object, ".NumpyArrayWrapper");
}

JoblibArray joblibArrayOf(const Object &description)
{
    const Object *alignment = description.attribute("numpy_array_alignment_bytes");
    JoblibArray array{.type = &required(description, "subclass"),
                      .shape = &required(description, "shape"),
                      .dtype = &required(description, "dtype"),
                      .isFortran = required(description, "order").text() == "F",
                      .isPadded = alignment && alignment->kind != Object::Kind::None};
    // NumPy's strings of any length have no state, and count as objects.
    const Object *state = array.dtype->part(Object::State);
    array.holdsObjects = !state || (state->at(flagsAt).asInteger() & hasObjectsFlag) != 0;
    if (!array.holdsObjects)
        array.bytes =
            checkedMultiply(elementCount(array.shape->asIntegers()), elementSizeOf(*array.dtype, *state));
    return array;
}

bool namesJoblibSideFile(const Object &object)
{
    return isJoblibs(object, "NDArrayWrapper");
}

} // namespace tensorgraft::pickle
