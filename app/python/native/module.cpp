// tensorgraft._native, which _native.pyi describes. It trusts the package with addresses.

#include "app/python/native/memory.h"
#include "app/python/native/text.h"
#include "app/python/native/watch.h"
#include "core/base/diagnostic_report.h"
#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/base/text.h"
#include "core/io/scratch_file.h"
#include "core/jobs/held.h"
#include "core/jobs/read.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

namespace tensorgraft::python {
namespace {

/// The module holds it.
PyObject *errorType = nullptr;

struct TensorHandle {
    TensorPtr tensor;
};

std::byte *addressOf(nb::handle number)
{
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte *>(nb::cast<std::uintptr_t>(number));
}

/// The caller keeps `locate` alive, so that the tensor can go on any thread.
TensorHandle borrow(const std::string &dtype, Shape shape, nb::handle locate)
{
    std::function<const std::byte *()> elements;
    if (!locate.is_none()) {
        elements = [locate] {
            const nb::gil_scoped_acquire python;
            try {
                return addressOf(locate());
            } catch (const nb::python_error &error) {
                throw Error("its values cannot be had: " + textOf(nb::repr(error.value())));
            }
        };
    }
    return {jobs::borrowedTensor(parseDType(dtype), std::move(shape), std::move(elements))};
}

TensorHandle partOf(const TensorHandle &whole,
                    const std::vector<std::tuple<std::int64_t, std::int64_t, std::int64_t>> &axes,
                    Shape shape)
{
    std::vector<jobs::AxisRange> ranges;
    ranges.reserve(axes.size());
    for (const auto &[start, length, step] : axes)
        ranges.push_back({start, length, step});
    return {jobs::partOf(whole.tensor, ranges, std::move(shape))};
}

NodePtr nodeOf(nb::handle item)
{
    if (nb::isinstance<TensorHandle>(item))
        return tensorNode(nb::cast<const TensorHandle &>(item).tensor);
    if (nb::isinstance<nb::dict>(item)) {
        std::vector<Child> children;
        for (const auto [name, child] : nb::borrow<nb::dict>(item))
            children.push_back({nb::isinstance<nb::str>(name) ? Name{textOf(name)}
                                                              : Name::integer(nb::cast<std::int64_t>(name)),
                                nodeOf(child)});
        return mapNode(std::move(children));
    }
    if (const bool isList = nb::isinstance<nb::list>(item); isList || nb::isinstance<nb::tuple>(item)) {
        std::vector<NodePtr> items;
        for (const nb::handle child : item)
            items.push_back(nodeOf(child));
        return sequenceNode(isList ? Node::Kind::List : Node::Kind::Tuple, items);
    }
    return valueNode(item.is_none()                    ? Value()
                     : nb::isinstance<nb::bool_>(item) ? Value(nb::cast<bool>(item))
                     : nb::isinstance<nb::int_>(item)  ? Value(nb::cast<std::int64_t>(item))
                     : nb::isinstance<nb::str>(item)   ? Value(textOf(item))
                                                       : Value(nb::cast<double>(item)));
}

nb::object jsonOf(const Value &value)
{
    return strOf(toJson(value, JsonLayout::OneLine, NonFinite::AsPython));
}

nb::object jsonOf(const Diagnostics &diagnostics)
{
    Value lists;
    addDiagnostics(lists, diagnostics);
    return jsonOf(lists);
}

nb::tuple run(const std::string &command, const nb::dict &options, const nb::dict &trees,
              const nb::dict &metadata, nb::handle show)
{
    jobs::Call call{command};
    for (const auto [name, values] : options) {
        for (const nb::handle value : values)
            call.options.given[textOf(name)].push_back(textOf(value));
    }
    std::vector<std::pair<std::string, NodePtr>> named;
    for (const auto [name, tree] : trees)
        named.emplace_back(textOf(name), nodeOf(tree));
    Metadata texts;
    for (const auto [name, text] : metadata)
        texts.emplace_back(textOf(name), textOf(text));

    jobs::CallResult result;
    watch(show, [&](const Context &context, const StageListener &onStage) {
        std::map<std::string, PlanSource> held;
        for (const auto &[name, tree] : named)
            held[name] = jobs::hold(name, tree, texts);
        const jobs::HeldScope scope(std::move(held));
        call.onStage = onStage;
        result = jobs::run(call, context);
    });

    // Tied keys get one object.
    std::map<const Tensor *, nb::object> handles;
    const nb::dict tensors;
    for (const auto &[key, tensor] : result.tensors) {
        nb::object &handle = handles[tensor.get()];
        if (!handle.is_valid())
            handle = nb::cast(TensorHandle{tensor});
        tensors[strOf(key)] = handle;
    }
    return nb::make_tuple(result.ok, jsonOf(result.fields), jsonOf(result.diagnostics), strOf(result.recipe),
                          tensors);
}

nb::object read(const nb::list &parts, const std::string &device, nb::handle show)
{
    jobs::ReadRequest request;
    for (const nb::handle part : parts)
        request.parts.push_back(
            {textOf(part[0]), nb::cast<const TensorHandle &>(part[1]).tensor, addressOf(part[2])});
    jobs::Result result;
    watch(show, [&](Context context, const StageListener &onStage) {
        context.device = device;
        onStage({"reading", true});
        result = jobs::run(request, context);
    });
    return jsonOf(result.diagnostics);
}

/// All that the command line would print after "error:".
void translate(const std::exception_ptr &thrown, void * /*payload*/)
{
    try {
        std::rethrow_exception(thrown);
    } catch (const std::bad_alloc &) {
        PyErr_NoMemory();
    } catch (const std::exception &error) {
        PyErr_SetString(errorType, printable(error.what()).c_str());
    }
}

void define(nb::module_ &module)
{
    errorType = PyErr_NewExceptionWithDoc(
        "tensorgraft.Error", "Bad usage, an unreadable input or a failed write: the command line's status 2.",
        nullptr, nullptr);
    module.attr("Error") = checked(errorType);
    nb::register_exception_translator(translate);
    // Tensors in a module's globals may well outlive us.
    nb::set_leak_warnings(false);

    nb::class_<TensorHandle>(module, "Tensor")
        .def_prop_ro("dtype", [](const TensorHandle &own) { return strOf(dtypeName(own.tensor->dtype())); })
        .def_prop_ro("shape", [](const TensorHandle &own) { return own.tensor->shape(); })
        .def_prop_ro("nbytes", [](const TensorHandle &own) { return own.tensor->bytes(); })
        .def_prop_ro("stored_as", [](const TensorHandle &own) { return strOf(own.tensor->storedAs()); })
        .def("part", partOf)
        .def("allocate", [](const TensorHandle &own) { return allocate(*own.tensor); });
    module.def("borrow", borrow, nb::arg("dtype"), nb::arg("shape"), nb::arg("locate").none());
    module.def("run", run);
    module.def("read", read);
    module.def("printable", [](nb::handle text) { return strOf(printable(textOf(text))); });
    module.def("format_bytes", formatBytes);
    module.def("resource_path", [](const std::string &name) { return strOf(resourcePath(name)); });
    module.def("scratch_folder", [] { return strOf(scratchFolder()); });
    module.attr("version") = strOf(programVersion());
}

} // namespace
} // namespace tensorgraft::python

NB_MODULE(_native, module)
{
    tensorgraft::python::define(module);
}
