#include "core/compute/torch/bridge.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ops/from_blob.h>

#include <mutex>

namespace tensorgraft::compute {
namespace {

constexpr std::pair<DType, at::ScalarType> dtypes[] = {
    {DType::Bool, at::kBool},
    {DType::UInt8, at::kByte},
    {DType::Int8, at::kChar},
    {DType::UInt16, at::kUInt16},
    {DType::Int16, at::kShort},
    {DType::UInt32, at::kUInt32},
    {DType::Int32, at::kInt},
    {DType::UInt64, at::kUInt64},
    {DType::Int64, at::kLong},
    {DType::Float16, at::kHalf},
    {DType::BFloat16, at::kBFloat16},
    {DType::Float32, at::kFloat},
    {DType::Float64, at::kDouble},
    {DType::Float8E4M3FN, at::kFloat8_e4m3fn},
    {DType::Float8E5M2, at::kFloat8_e5m2},
    {DType::Float8E4M3FNUZ, at::kFloat8_e4m3fnuz},
    {DType::Float8E5M2FNUZ, at::kFloat8_e5m2fnuz},
    {DType::Complex32, at::kComplexHalf},
    {DType::Complex64, at::kComplexFloat},
    {DType::Complex128, at::kComplexDouble},
};

} // namespace

at::Device deviceOf(int gpu)
{
    return gpu == onCpu ? at::Device(at::kCPU) : at::Device(at::kCUDA, static_cast<at::DeviceIndex>(gpu));
}

DType dtypeOf(at::ScalarType type)
{
    const auto *found = std::ranges::find(dtypes, type, &std::pair<DType, at::ScalarType>::second);
    return found == std::end(dtypes) ? DType::Opaque : found->first;
}

at::ScalarType scalarTypeOf(DType dtype)
{
    const auto *found = std::ranges::find(dtypes, dtype, &std::pair<DType, at::ScalarType>::first);
    if (found == std::end(dtypes))
        throw Error("a tensor has a dtype that models cannot take");
    return found->second;
}

at::Tensor wrapped(DType dtype, const Shape &shape, const std::byte *elements)
{
    return at::from_blob(const_cast<std::byte *>(elements), shape, scalarTypeOf(dtype));
}

NamedArray arrayOf(std::string name, const at::Tensor &tensor)
{
    NamedArray array{std::move(name), dtypeOf(tensor.scalar_type()), tensor.sizes().vec()};
    if (array.dtype == DType::Opaque)
        throw Error("'" + array.name + "' is " + c10::toString(tensor.scalar_type()) + ", which is not read");
    array.bytes.resize(tensor.numel() * tensor.element_size());
    wrapped(array.dtype, array.shape, array.bytes.data()).copy_(tensor.detach());
    return array;
}

void useFullPrecision(int gpu)
{
    if (gpu == onCpu)
        return;
    at::globalContext().setAllowTF32CuDNN(false);
    at::globalContext().setDeterministicCuDNN(true);
}

void useThreads(Threads threads)
{
    // The count is kept for each thread, but a thread's first use takes it from whichever set one last.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const int current = at::get_num_threads();
    static const int all = current;
    thread_local bool isSet = false;
    if (const int wanted = threads == Threads::All ? all : 1;
        !std::exchange(isSet, true) || wanted != current)
        at::set_num_threads(wanted);
}

std::string causeOf(const std::exception &error)
{
    const auto *native = dynamic_cast<const c10::Error *>(&error);
    std::string message = native ? native->what_without_backtrace() : error.what();
    // The interpreter puts the model's source before the cause.
    constexpr std::string_view label = "Error: ";
    if (const std::size_t cause = message.rfind(label);
        cause != std::string::npos && message.find("Traceback of TorchScript") < cause)
        message.erase(0, cause + label.size());
    message.erase(0, message.find_first_not_of('\n'));
    message.resize(std::min(message.find('\n'), message.size()));
    return message.substr(0, message.find_last_not_of(".: ") + 1);
}

void rethrowAsError(int gpu, const std::string &lead)
{
    try {
        throw;
    } catch (const std::bad_alloc &) {
        throw;
    } catch (const std::exception &error) {
        // The allocator has a class for this, but cuBLAS, the driver and the interpreter only say so.
        const std::string cause = causeOf(error);
        if (gpu != onCpu && (cause.find("out of memory") != std::string::npos ||
                             cause.find("ALLOC_FAILED") != std::string::npos))
            throw GpuOutOfMemory(cause);
        throw Error(lead + cause);
    }
}

} // namespace tensorgraft::compute
