#include "core/compute/torch/op_caller.h"

#include "core/compute/torch/bridge.h"
#include "core/compute/torch/size_arithmetic.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace tensorgraft::compute {
namespace {

using c10::IValue;
using Kind = Operand::Kind;
using Type = c10::TypeKind;

constexpr std::string_view sizePrefix = "operator.";

/// Starts of the names of ops that reach files, the terminal, autograd's state or raw memory.
constexpr std::string_view refused[] = {
    "from_file", "save",      "load",        "print",   "_print",     "set_",          "resize_",
    "_resize_",  "_backward", "_test_",      "_cufft_", "_nested_",   "record_stream", "retain_grad",
    "_sparse_",  "_unsafe_",  "as_strided_", "_foobar", "_dyn_quant", "_fw_primal",    "_make_dual",
};

/// Ops that give the same values as another, which does not depend on strides or trust its arguments.
/// Strides here may differ from those at export: on another device, or with other weights.
constexpr std::pair<std::string_view, std::string_view> standIns[] = {
    {"aten.view.default", "aten.reshape.default"},
    {"aten._unsafe_view.default", "aten.reshape.default"},
    {"aten.view_as.default", "aten.reshape_as.default"},
    {"aten._unsafe_index.Tensor", "aten.index.Tensor"},
    {"aten._unsafe_index_put.default", "aten.index_put.default"},
};

std::string_view standInFor(std::string_view op)
{
    const auto *found = std::ranges::find(standIns, op, [](const auto &pair) { return pair.first; });
    return found == std::end(standIns) ? op : found->second;
}

std::optional<c10::OperatorHandle> findOp(std::string_view op)
{
    const std::string_view overload = op.substr(op.rfind('.') + 1);
    return c10::Dispatcher::singleton().findSchema(
        {"aten::" + std::string(baseNameOf(op)), overload == "default" ? "" : std::string(overload)});
}

bool isPlain(const c10::Type &type)
{
    switch (type.kind()) {
    case Type::OptionalType:
    case Type::ListType: return isPlain(*type.containedType(0));
    case Type::TensorType:
    case Type::IntType:
    case Type::SymIntType:
    case Type::FloatType:
    case Type::BoolType:
    case Type::SymBoolType:
    case Type::NumberType:
    case Type::StringType:
    case Type::DeviceObjType:
    case Type::GeneratorType: return true;
    default: return false;
    }
}

c10::OperatorHandle allowedOp(const std::string &op)
{
    const std::string_view called = standInFor(op);
    const std::string_view name = baseNameOf(called);
    if (!op.starts_with("aten.")) {
        throw Error("the op " + op +
                    " is not one of torch's own `aten` ops, and only those are run; export the model "
                    "with plain torch code in its place");
    }
    const bool isRefused = name != "as_strided_copy" && name != "as_strided_scatter" &&
                           std::ranges::any_of(refused, [&](auto start) { return name.starts_with(start); });
    const auto handle = findOp(called);
    if (!handle && !isRefused)
        throw Error("the op " + op + " is unknown to this LibTorch");
    const auto arePlain = [](const std::vector<c10::Argument> &arguments) {
        return std::ranges::all_of(arguments, [](const c10::Argument &one) { return isPlain(*one.type()); });
    };
    if (isRefused || !arePlain(handle->schema().arguments()) || !arePlain(handle->schema().returns()))
        throw Error("the op " + op + " is refused, since it does more than compute with tensors");
    return *handle;
}

bool isWritten(const c10::Argument &argument)
{
    const c10::AliasInfo *alias = argument.alias_info();
    return alias &&
           (alias->isWrite() || std::ranges::any_of(alias->containedTypes(), &c10::AliasInfo::isWrite));
}

std::string sharedBy(const c10::Argument &result, const c10::FunctionSchema &schema)
{
    const c10::AliasInfo *alias = result.alias_info();
    for (const c10::Argument &argument : schema.arguments()) {
        // A list of views, as from `split`, has no set of its own.
        if (alias && argument.alias_info() &&
            (alias->beforeSets().empty() || alias->beforeSets() == argument.alias_info()->beforeSets()))
            return argument.name();
    }
    return {};
}

std::string functionalTwinOf(std::string op, const c10::FunctionSchema &schema)
{
    const std::size_t end = op.rfind('.');
    if (op[end - 1] != '_')
        return {};
    const auto twin = findOp(op.erase(end - 1, 1));
    const auto areAlike = [](const c10::Argument &a, const c10::Argument &b) {
        return a.name() == b.name() && *a.type() == *b.type();
    };
    return twin && std::ranges::equal(twin->schema().arguments(), schema.arguments(), areAlike) ? op : "";
}

bool isNumber(const IValue &value)
{
    return value.isInt() || value.isDouble() || value.isBool() || value.isComplexDouble();
}

/// Makes the value that a schema's type asks for.
struct Converter {
    const OpCaller::Lookup &valueOf;
    at::Device device;

    IValue plain(const Operand &operand) const
    {
        switch (operand.kind) {
        case Kind::None: return {};
        case Kind::Bool: return operand.integer != 0;
        case Kind::Integer:
        case Kind::Layout:
        case Kind::MemoryFormat: return operand.integer;
        case Kind::Real: return operand.real;
        case Kind::Text: return operand.text;
        case Kind::DType: return scalarTypeOf(static_cast<DType>(operand.integer));
        case Kind::Device: return device;
        case Kind::Value: return valueOf(static_cast<ValueId>(operand.integer));
        case Kind::List: break;
        }
        if (operand.items.size() != 2 || operand.items[0].kind != Kind::Real)
            throw Error("is a list");
        return c10::complex<double>(operand.items[0].real, operand.items[1].real);
    }

    /// Each of these enums is an integer to the dispatcher, which would index its tables with any.
    static void checkEnum(const Operand &operand, Type type)
    {
        if ((type == Type::ScalarTypeType) != (operand.kind == Kind::DType) ||
            (type == Type::LayoutType) != (operand.kind == Kind::Layout) ||
            (type == Type::MemoryFormatType) != (operand.kind == Kind::MemoryFormat))
            throw Error("is of the wrong kind");
    }

    IValue list(const Operand &operand, const c10::TypePtr &item, std::int32_t repeats) const
    {
        c10::impl::GenericList items(item->kind() == Type::SymIntType ? c10::IntType::get() : item);
        if (operand.kind != Kind::List) {
            if (repeats == 0)
                throw Error("is no list");
            items.resize(repeats, convert(operand, item));
        }
        for (const Operand &one : operand.items)
            items.push_back(convert(one, item));
        return items;
    }

    IValue convert(const Operand &operand, const c10::TypePtr &type, std::int32_t repeats = 0) const
    {
        if (type->kind() == Type::OptionalType)
            return operand.kind == Kind::None ? IValue() : convert(operand, type->containedType(0), repeats);
        if (type->kind() == Type::ListType)
            return list(operand, type->containedType(0), repeats);
        checkEnum(operand, type->kind());
        IValue value = plain(operand);
        switch (type->kind()) {
        case Type::TensorType:
            if (isNumber(value))
                return at::native::wrapped_scalar_tensor(value.toScalar());
            if (value.isTensor())
                return value;
            break;
        case Type::FloatType:
            if (isNumber(value))
                return value.toScalar().toDouble();
            break;
        case Type::BoolType:
        case Type::SymBoolType:
            if (isNumber(value))
                return value.toScalar().toBool();
            break;
        case Type::NumberType:
            if (isNumber(value))
                return value;
            break;
        case Type::StringType:
            if (value.isString())
                return value;
            break;
        case Type::DeviceObjType: return device;
        case Type::GeneratorType: break;
        default:
            if (value.isInt() || value.isBool())
                return value.toScalar().toLong();
        }
        throw Error("is no " + type->str());
    }
};

IValue copyOf(const IValue &value)
{
    if (!value.isTensorList())
        return value.isTensor() ? value.toTensor().clone() : value;
    c10::List<at::Tensor> copies;
    for (const IValue &item : value.toListRef())
        copies.push_back(item.toTensor().clone());
    return copies;
}

bool isSet(const Operand *flag)
{
    return flag && flag->integer != 0;
}

} // namespace

OpTraits traitsFromSchema(const std::string &op)
{
    OpTraits traits;
    if (op.starts_with(sizePrefix) || op == writeThroughOp || op == condOp)
        return traits;
    const c10::FunctionSchema &schema = allowedOp(op).schema();
    for (const c10::Argument &argument : schema.arguments()) {
        if (isWritten(argument))
            traits.written.push_back(argument.name());
    }
    for (const c10::Argument &result : schema.returns())
        traits.shared.push_back(sharedBy(result, schema));
    traits.functionalTwin = functionalTwinOf(op, schema);
    return traits;
}

struct OpCaller::Known {
    enum class Handling { AsGiven, Copied, CopiedInTraining, OnCpu, OwnDevice };

    explicit Known(const std::string &op)
        : handle(allowedOp(op)),
          isUninitialised(baseNameOf(op).starts_with("empty") || baseNameOf(op).starts_with("new_empty"))
    {
        const c10::FunctionSchema &called = handle.schema();
        const auto asked = findOp(op);
        for (std::size_t i = 0; i < called.arguments().size(); ++i) {
            const std::string &name = (asked ? asked->schema() : called).arguments().at(i).name();
            names.push_back(name);
            if (isWritten(called.arguments()[i]))
                handling.push_back(Handling::Copied);
            else if (name == "running_mean" || name == "running_var") // No schema admits that they change.
                handling.push_back(Handling::CopiedInTraining);
            else if (name == "batch_sizes" || name == "tensor_indices_or_sections" ||
                     (name == "lengths" && baseNameOf(op) == "_pack_padded_sequence"))
                handling.push_back(Handling::OnCpu);
            else
                handling.push_back(name == "device" ? Handling::OwnDevice : Handling::AsGiven);
        }
    }

    c10::OperatorHandle handle;
    /// Such a result is zeroed, so that a run can be repeated.
    bool isUninitialised;
    std::vector<std::string> names;
    std::vector<Handling> handling;
};

OpCaller::OpCaller(at::Device device) : m_device(device) {}

OpCaller::~OpCaller() = default;

const OpCaller::Known &OpCaller::known(const std::string &op)
{
    auto found = m_known.find(op);
    if (found == m_known.end())
        found = m_known.emplace(op, std::make_unique<Known>(op)).first;
    return *found->second;
}

std::vector<IValue> OpCaller::call(const GraphNode &node, const Lookup &valueOf)
{
    std::vector<IValue> results;
    if (node.op.starts_with(sizePrefix)) {
        std::vector<c10::Scalar> operands;
        operands.reserve(node.arguments.size());
        for (const GraphNode::Argument &argument : node.arguments)
            operands.push_back(Converter{valueOf, m_device}.plain(argument.operand).toScalar());
        results.emplace_back(computeWithSizes(baseNameOf(node.op), operands));
    } else if (node.op == writeThroughOp) {
        results.push_back(writeThrough(node, valueOf));
    } else if (node.op == condOp) {
        const Converter converter{valueOf, m_device};
        const auto argument = [&](const std::string &name) {
            const Operand *operand = node.find(name);
            if (!operand)
                throw Error("its argument `" + name + "` is missing");
            return converter.plain(*operand);
        };
        results.push_back(argument(argument("condition").toTensor().is_nonzero() ? "self" : "other"));
    } else {
        results = dispatch(node.op, node, valueOf);
    }
    if (results.size() != node.results.size()) {
        throw Error("it gives " + std::to_string(results.size()) + " results, and the graph expects " +
                    std::to_string(node.results.size()));
    }
    return results;
}

std::vector<IValue> OpCaller::dispatch(const std::string &op, const GraphNode &node, const Lookup &valueOf,
                                       std::size_t ownArguments)
{
    using enum Known::Handling;
    const Known &called = known(op);
    const std::vector<c10::Argument> &arguments = called.handle.schema().arguments();
    std::vector<IValue> stack;
    stack.reserve(arguments.size());
    std::size_t taken = ownArguments;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const Operand *operand = node.find(called.names[i]);
        const Known::Handling handling = called.handling[i];
        taken += operand ? 1 : 0;
        if (handling == OwnDevice) {
            stack.emplace_back(m_device);
            continue;
        }
        if (!operand && !arguments[i].default_value())
            throw Error("its argument `" + called.names[i] + "` is missing");
        // What the lookup throws is not about the argument.
        bool isLookingUp = false;
        const Lookup lookUp = [&](ValueId value) {
            isLookingUp = true;
            IValue found = valueOf(value);
            isLookingUp = false;
            return found;
        };
        try {
            stack.push_back(operand ? Converter{lookUp, m_device}.convert(*operand, arguments[i].real_type(),
                                                                          arguments[i].N().value_or(0))
                                    : *arguments[i].default_value());
        } catch (const Error &error) {
            if (isLookingUp)
                throw;
            throw Error("its argument `" + called.names[i] + "` " + error.what());
        }
        if (handling == Copied || (handling == CopiedInTraining &&
                                   (isSet(node.find("training")) || isSet(node.find("use_input_stats")))))
            stack.back() = copyOf(stack.back());
        else if (handling == OnCpu && stack.back().isTensor())
            stack.back() = stack.back().toTensor().cpu();
    }
    if (taken != node.arguments.size())
        throw Error("it has an argument that this LibTorch does not know");

    called.handle.callBoxed(stack);
    if (called.isUninitialised)
        stack.front().toTensor().zero_();
    if (std::ranges::none_of(stack, &IValue::isList))
        return stack;
    std::vector<IValue> results;
    for (const IValue &returned : stack) {
        if (returned.isList())
            std::ranges::copy(returned.toListRef(), std::back_inserter(results));
        else
            results.push_back(returned);
    }
    return results;
}

IValue OpCaller::writeThrough(const GraphNode &node, const Lookup &valueOf)
{
    const Operand *self = node.find("self");
    const Operand *view = node.find("view");
    const Operand *result = node.find("result");
    const Operand *written = node.find("written");
    if (!self || !view || !result || !written)
        throw Error("an argument is missing");
    const Converter converter{valueOf, m_device};
    const at::Tensor copy = converter.plain(*self).toTensor().clone(at::MemoryFormat::Contiguous);
    const Lookup withCopy = [&](ValueId value) { return value == self->integer ? copy : valueOf(value); };
    const at::Tensor elements = converter.plain(*written).toTensor();
    if (copy.numel() == 0 || elements.numel() == 0)
        return copy;
    const at::Tensor part = [&] {
        // Autograd does not follow a write into one of several views, so it is made again as a single one.
        const at::NoGradGuard withoutGradients;
        return dispatch(view->text, node, withCopy, 3).at(result->integer).toTensor();
    }();
    if (!part.is_alias_of(copy))
        throw Error(view->text + " makes no view");
    if (part.dtype() == copy.dtype() && part.is_conj() == copy.is_conj())
        copy.as_strided(part.sizes(), part.strides(), part.storage_offset()).copy_(elements);
    else
        dispatch(view->text, node, withCopy, 3).at(result->integer).toTensor().copy_(elements);
    return copy;
}

} // namespace tensorgraft::compute
