// An array is `multiarray._reconstruct` with the state ([version,] shape, dtype, is Fortran, data), or from
// protocol 5 `numeric._frombuffer(data, dtype, shape, order[, axes])`. A scalar is
// `multiarray.scalar(dtype, data)`. A dtype is `numpy.dtype(code, …)` with the byte order in its state.

#include "core/formats/ndarray/pickled_arrays.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/containers/pickle/byte_strings.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/containers/pickle/literals.h"
#include "core/formats/ndarray/arrays.h"
#include "core/tensor/cast.h"
#include "core/tensor/views.h"

namespace tensorgraft::numpy {
namespace {

using pickle::Object;

/// NumPy 2 renamed `core` to `_core`.
bool calls(const Object &object, std::string_view function)
{
    const std::string_view name = object.called();
    const std::string_view package = name.substr(0, name.size() - function.size());
    return name.ends_with(function) && (package == "numpy.core." || package == "numpy._core.");
}

/// The last four items of an array's state, or none.
std::span<const Object *const> stateOf(const Object &object)
{
    const Object *state = nullptr;
    if (calls(object, "multiarray._reconstruct"))
        state = object.part(Object::State);
    else if (object.called() == "jax._src.array._reconstruct_array")
        state = &object.argument(2);
    if (!state || state->kind != Object::Kind::Tuple || state->size < 4 || state->size > 5)
        return {};
    return state->items().last(4);
}

ElementType typeOf(const Object &dtype)
{
    if (dtype.called() != "numpy.dtype")
        return {.code = pickle::describe(dtype)};
    const std::string_view name = dtype.argument(0).text();
    const Object *state = dtype.part(Object::State);
    ElementType type = elementTypeOf(std::string(state ? state->at(1).text() : "").append(name));
    if (dtype.argument(0).kind == Object::Kind::Global) {
        // A class of ml_dtypes, which has torch's names. Its narrow types take a byte each.
        type.dtype = findDType(name.substr(name.rfind('.') + 1)).value_or(DType::Opaque);
        type.code = name;
    }
    const bool isRecord = state && state->size > 3 && state->at(3).kind != Object::Kind::None;
    if (isRecord || !hasWholeBytes(type.dtype))
        type.dtype = DType::Opaque;
    return type;
}

TensorPtr arrayOf(const pickle::Pickle &pickle, const Object &data, const ElementType &type, Shape shape,
                  bool isFortran)
{
    const std::int64_t size = bytesOf(type.dtype, elementCount(shape));
    ByteSourcePtr bytes = type.dtype == DType::Opaque ? nullptr : dataOf(pickle, data, size);
    return arrayIn(std::move(bytes), 0, type, std::move(shape), isFortran, "an array");
}

} // namespace

TensorPtr pickledArray(const pickle::Pickle &pickle, const Object &object)
{
    if (const auto state = stateOf(object); !state.empty())
        return arrayOf(pickle, *state[3], typeOf(*state[1]), state[0]->asIntegers(),
                       state[2]->asInteger() != 0);
    if (!calls(object, "numeric._frombuffer"))
        return nullptr;
    const ElementType type = typeOf(object.argument(1));
    const std::string_view order = object.argument(3).text();
    TensorPtr array =
        arrayOf(pickle, object.argument(0), type, object.argument(2).asIntegers(), order == "F");
    if (order != "K")
        return array;
    const std::vector<std::int64_t> axes = object.argument(4).asIntegers();
    return permuted(std::move(array), {axes.begin(), axes.end()});
}

const Object *objectsOf(const Object &array)
{
    const auto state = stateOf(array);
    return !state.empty() && state[3]->kind == Object::Kind::List ? state[3] : nullptr;
}

std::optional<Scalar> pickledScalar(const pickle::Pickle &pickle, const Object &object)
{
    if (!calls(object, "multiarray.scalar") || object.part(Object::Arguments)->size != 2)
        return std::nullopt;
    const ElementType type = typeOf(object.argument(0));
    const Object *data = pickle::byteStringOf(object.argument(1));
    if (data && data->size <= 4096 && type.code.starts_with("<U")) {
        const ByteSourcePtr source = dataOf(pickle, *data);
        const std::string codes = source->readText(0, source->size());
        std::string text;
        for (std::int64_t at = 0; at < std::ssize(codes); at += 4)
            pickle::appendUtf8(text, numberAt<std::uint32_t>(codes, at));
        return Scalar{std::move(text), "numpy.str_"};
    }
    if (!isReal(type.dtype))
        return std::nullopt;
    const TensorPtr tensor = arrayOf(pickle, object.argument(1), type, {}, false);
    const double real = readDoubles(*tensor, 0, 1)[0];
    Scalar scalar{real, "numpy." + std::string(dtypeName(type.dtype))};
    if (type.dtype == DType::Bool)
        scalar.value = real != 0;
    else if (type.dtype == DType::UInt64 && real >= 0x1p63)
        return std::nullopt;
    else if (isInteger(type.dtype))
        scalar.value = cast(tensor, DType::Int64)->readAll().as<std::int64_t>()[0];
    return scalar;
}

} // namespace tensorgraft::numpy
