#pragma once

#include <nanobind/nanobind.h>

#include <string>

// Keys and paths need not be UTF-8. They pass both ways as os.fsdecode() and os.fsencode() have them.
namespace tensorgraft::python {

namespace nb = nanobind;

inline nb::object checked(PyObject *made)
{
    if (!made)
        throw nb::python_error();
    return nb::steal(made);
}

inline nb::object strOf(std::string_view text)
{
    return checked(
        PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

inline std::string textOf(nb::handle text)
{
    const auto bytes =
        nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
    return {bytes.c_str(), bytes.size()};
}

} // namespace tensorgraft::python
