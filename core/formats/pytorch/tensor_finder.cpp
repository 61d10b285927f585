#include "core/formats/pytorch/tensor_finder.h"

#include "core/formats/containers/pickle/byte_strings.h"
#include "core/formats/containers/pickle/describe.h"
#include "core/formats/ndarray/pickled_arrays.h"
#include "core/formats/pytorch/distributed_tensors.h"
#include "core/formats/pytorch/encoded_tensors.h"
#include "core/formats/pytorch/legacy.h"
#include "core/tensor/cast.h"
#include "core/tensor/stored.h"

#include <fmt/core.h>

namespace tensorgraft::pytorch {
namespace {

using namespace pickle;

constexpr int maxWrappers = 16;
constexpr std::string_view rebuildPrefix = "torch._utils._rebuild_";

std::optional<DType> torchDType(const Object &global)
{
    const std::optional<DType> dtype = findDType(global.text());
    return dtype && hasWholeBytes(*dtype) ? dtype : std::nullopt;
}

TensorPtr unknownDTypeTensor(const Object &global, const Object &shape)
{
    const std::string name = describe(global);
    return shapeOnlyTensor(DType::Opaque, shape.asIntegers(), name + " cannot be read as numbers", name);
}

bool isSet(const Object *flags, std::string_view name)
{
    const Object *flag = flags ? flags->find(name) : nullptr;
    return flag && flag->asInteger() != 0;
}

} // namespace

TensorFinder::TensorFinder(Graph &graph) : m_graph(graph)
{
    m_graph.tensors.reserve(m_graph.pickle.persistents.size());
}

TensorPtr TensorFinder::tensorOf(const Object &object)
{
    if (object.kind != Object::Kind::Instance && object.kind != Object::Kind::Persistent)
        return nullptr;
    const std::string_view function = object.called();
    if (function == "collections.OrderedDict")
        return nullptr;
    if (const auto known = m_graph.tensors.find(&object); known != m_graph.tensors.end())
        return known->second;
    TensorPtr tensor;
    if (isDistributedTensor(object))
        tensor = distributed(object);
    else if (function.starts_with("torch."))
        tensor = evaluate(function, *object.part(Object::Arguments), object.part(Object::State));
    else
        tensor = numpy::pickledArray(m_graph.pickle, object);
    if (tensor)
        m_graph.tensors.emplace(&object, tensor);
    return tensor;
}

StoragePtr TensorFinder::storageOf(const Object &object)
{
    if (const auto known = m_graph.storages.find(&object); known != m_graph.storages.end())
        return known->second;
    if (object.called() != "torch.storage._load_from_bytes")
        return nullptr;
    // Outside torch.save, each storage is a whole legacy file in a byte string.
    const Object *string = byteStringOf(object.argument(0));
    if (!string)
        return nullptr;
    StoragePtr &storage = m_embeddedStorages[string];
    if (!storage)
        storage = readLegacyStorage(dataOf(m_graph.pickle, *string));
    return m_graph.storages[&object] = storage;
}

TensorPtr TensorFinder::evaluate(std::string_view function, const Object &arguments, const Object *state)
{
    if (function == "torch._tensor._rebuild_from_type_v2" || function == "torch._tensor._rebuild_from_type") {
        const std::string_view inner = arguments.at(0).text();
        return inner.starts_with(rebuildPrefix) ? evaluate(inner, arguments.at(2), nullptr) : nullptr;
    }
    // Before torch 0.4.1, parameters were pickled as their class.
    if (function == "torch.nn.parameter.Parameter" || function == "torch.autograd.variable.Variable") {
        const Object *holder = arguments.size > 0 ? &arguments : state;
        return holder && holder->isSequence() ? optionalPart(holder->at(0)) : nullptr;
    }
    if (!function.starts_with(rebuildPrefix))
        return nullptr;

    const std::string_view what = function.substr(rebuildPrefix.size());
    if (what == "tensor" || what == "tensor_v2" || what == "tensor_v3")
        return dense(arguments, what == "tensor_v3");
    if (what == "parameter" || what == "parameter_with_state")
        return optionalPart(arguments.at(0));
    if (what == "qtensor")
        return quantised(arguments);
    if (what == "sparse_tensor" || what == "sparse_csr_tensor")
        return sparse(arguments);
    if (what == "device_tensor_from_numpy" || what == "device_tensor_from_cpu_tensor") {
        const TensorPtr data = part(arguments.at(0));
        return cast(data, torchDType(arguments.at(1)).value_or(data->dtype()));
    }
    if (what == "meta_tensor_no_storage") {
        const std::optional<DType> dtype = torchDType(arguments.at(0));
        if (!dtype)
            return unknownDTypeTensor(arguments.at(0), arguments.at(1));
        return shapeOnlyTensor(*dtype, arguments.at(1).asIntegers(),
                               "it was saved from the meta device, and has no values", "meta");
    }
    return nullptr;
}

TensorPtr TensorFinder::distributed(const Object &object)
{
    const Object *stored = localTensorOf(object);
    TensorPtr local = stored ? optionalPart(*stored) : nullptr;
    if (!local || isOneRanksPart(object, *local))
        m_ranksParts.insert(&object);
    return local ? asStoredIn(object, std::move(local)) : nullptr;
}

TensorPtr TensorFinder::optionalPart(const Object &object)
{
    if (++m_depth > maxWrappers)
        throw Error(fmt::format("a tensor is wrapped more than {} times", maxWrappers));
    TensorPtr tensor = tensorOf(object);
    --m_depth;
    m_parts.insert(&object);
    return tensor;
}

TensorPtr TensorFinder::part(const Object &object)
{
    TensorPtr tensor = optionalPart(object);
    if (!tensor)
        throw Error("expected a tensor, found " + describe(object));
    return tensor;
}

StoragePtr TensorFinder::requireStorage(const Object &object)
{
    StoragePtr storage = storageOf(object);
    if (!storage)
        throw Error("expected a storage, found " + describe(object));
    return storage;
}

/// The arguments start with storage, offset, size and stride.
TensorPtr TensorFinder::view(const Object &arguments, const StoragePtr &storage, DType dtype)
{
    const std::int64_t offset = arguments.at(1).asInteger();
    const Shape shape = arguments.at(2).asIntegers();
    const Strides strides = arguments.at(3).asIntegers();
    std::pmr::vector<std::int64_t> place(&m_memory);
    place.reserve(3 + shape.size() + strides.size());
    place.insert(place.end(), {static_cast<std::int64_t>(dtype), offset, std::ssize(shape)});
    place.insert(place.end(), shape.begin(), shape.end());
    place.insert(place.end(), strides.begin(), strides.end());
    const auto [entry, isNew] = m_views.try_emplace({storage.get(), std::move(place)});
    if (isNew)
        entry->second = viewOf(*storage, dtype, offset, shape, strides);
    return entry->second;
}

TensorPtr TensorFinder::dense(const Object &arguments, bool namesDType)
{
    const StoragePtr storage = requireStorage(arguments.at(0));
    const std::optional<DType> dtype = namesDType ? torchDType(arguments.at(6)) : storage->type->dtype;
    if (!dtype)
        return unknownDTypeTensor(arguments.at(6), arguments.at(2));
    const std::int64_t flagsAt = namesDType ? 7 : 6;
    const Object *flags = arguments.size > flagsAt ? &arguments.at(flagsAt) : nullptr;
    return withSignsApplied(view(arguments, storage, *dtype), isSet(flags, "neg"), isSet(flags, "conj"));
}

TensorPtr TensorFinder::channelNumbers(const Object &object)
{
    if (!object.isSequence())
        return part(object);
    m_listedScales += object.size;
    if (m_listedScales > 16 * m_graph.fileBytes)
        throw Error("its lists of scales expand beyond the limit for its size");
    std::vector<double> numbers;
    numbers.reserve(object.size);
    for (const Object *item : object.items())
        numbers.push_back(item->real());
    return tensorInMemory(DType::Float64, {object.size}, numbers.data());
}

TensorPtr TensorFinder::quantised(const Object &arguments)
{
    const StoragePtr storage = requireStorage(arguments.at(0));
    const Object &scheme = arguments.at(4);
    const std::string_view name = scheme.at(0).text();
    Quantisation quantisation{.name = std::string(storage->type->quantisedName)};
    if (name == "torch.per_tensor_affine") {
        // Torch computes with the scale rounded to float32.
        const auto scale = static_cast<float>(scheme.at(1).real());
        quantisation.scales = tensorInMemory(DType::Float32, {}, &scale);
        quantisation.zeroPoints = constantTensor(DType::Float64, {}, scheme.at(2).real());
    } else if (name == "torch.per_channel_affine" || name == "torch.per_channel_affine_float_qparams") {
        quantisation.scales = channelNumbers(scheme.at(1));
        quantisation.zeroPoints = channelNumbers(scheme.at(2));
        quantisation.axis = scheme.at(3).asInteger();
    } else {
        throw Error(fmt::format("the quantisation {} is unknown", describe(scheme.at(0))));
    }
    return dequantised(view(arguments, storage, storage->type->dtype), std::move(quantisation));
}

TensorPtr TensorFinder::sparse(const Object &arguments)
{
    const Object &layout = arguments.at(0);
    const std::string_view name =
        layout.kind == Object::Kind::Instance ? layout.argument(0).text() : layout.text();
    const Object &data = arguments.at(1);
    // Real indices take room in the file; broadcast ones could claim any amount of memory.
    const std::int64_t maxEntries = (1 << 16) + 8 * m_graph.fileBytes;
    if (name == "torch.sparse_coo")
        return sparseCoordinates(part(data.at(0)), part(data.at(1)), data.at(2).asIntegers(), maxEntries);
    return sparseCompressed(name, part(data.at(0)), part(data.at(1)), part(data.at(2)),
                            data.at(3).asIntegers(), maxEntries);
}

} // namespace tensorgraft::pytorch
