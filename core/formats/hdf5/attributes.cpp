#include "core/formats/hdf5/attributes.h"

#include "core/base/text.h"
#include "core/formats/hdf5/types.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

namespace tensorgraft::hdf5 {
namespace {

constexpr std::int64_t maxAttributeBytes = 100'000'000;

/// An attribute's elements in memory, in the type that the file gives them.
class Elements {
public:
    Elements(hid_t object, const std::string &name)
        : m_attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT)),
          m_type(H5Tcopy(Handle(H5Aget_type(m_attribute)))), m_space(H5Aget_space(m_attribute)),
          m_count(checked(H5Sget_simple_extent_npoints(m_space))), m_width(H5Tget_size(m_type))
    {
        if (m_width == 0 || std::cmp_greater(m_count, maxAttributeBytes / m_width)) {
            throw Error(fmt::format("the attribute '{}' is over the limit of {}", printable(name),
                                    formatBytes(maxAttributeBytes)));
        }
        m_bytes.resize(m_count * m_width + 1);
        checked(H5Aread(m_attribute, m_type, m_bytes.data()));
    }
    Elements(const Elements &) = delete;
    Elements &operator=(const Elements &) = delete;
    ~Elements() { H5Dvlen_reclaim(m_type, m_space, H5P_DEFAULT, m_bytes.data()); }

    std::vector<std::string> texts() const
    {
        std::vector<std::string> all;
        const bool isVariable = H5Tis_variable_str(m_type) > 0;
        for (std::int64_t i = 0; i < m_count && H5Tget_class(m_type) == H5T_STRING; ++i) {
            const char *text = m_bytes.data() + i * m_width;
            if (isVariable)
                std::memcpy(static_cast<void *>(&text), m_bytes.data() + i * m_width, sizeof text);
            all.emplace_back(!text ? "" : isVariable ? text : std::string(text, ::strnlen(text, m_width)));
        }
        return all;
    }

    hid_t type() const { return m_type; }
    hid_t space() const { return m_space; }
    const void *data() const { return m_bytes.data(); }

private:
    Handle m_attribute;
    Handle m_type;
    Handle m_space;
    std::int64_t m_count;
    std::size_t m_width;
    std::vector<char> m_bytes;
};

void create(hid_t object, const std::string &name, hid_t type, hid_t space, const void *elements)
{
    const Handle attribute(H5Acreate2(object, name.c_str(), type, space, H5P_DEFAULT, H5P_DEFAULT));
    if (H5Sget_simple_extent_npoints(space) > 0)
        checked(H5Awrite(attribute, type, elements));
}

} // namespace

bool tracksAttributeOrder(hid_t object)
{
    const H5I_type_t kind = H5Iget_type(object);
    const Handle creation(kind == H5I_GROUP     ? H5Gget_create_plist(object)
                          : kind == H5I_DATASET ? H5Dget_create_plist(object)
                                                : H5Tget_create_plist(object));
    unsigned tracking = 0;
    checked(H5Pget_attr_creation_order(creation, &tracking));
    return tracking != 0;
}

std::vector<Attribute> listAttributes(hid_t object)
{
    using Found = std::vector<std::pair<std::int64_t, std::string>>;
    Found found;
    const auto note = [](hid_t, const char *name, const H5A_info_t *info, void *data) -> herr_t {
        static_cast<Found *>(data)->emplace_back(info->corder_valid ? info->corder : 0, name);
        return 0;
    };
    checked(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, note, &found));
    std::ranges::sort(found);

    std::vector<Attribute> attributes;
    for (const auto &[order, name] : found) {
        const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
        const Handle type(H5Aget_type(attribute));
        const bool isScalar = H5Sget_simple_extent_type(Handle(H5Aget_space(attribute))) == H5S_SCALAR;
        attributes.push_back({name, checked(H5Tdetect_class(type, H5T_REFERENCE)) > 0,
                              isScalar && H5Tget_class(type) == H5T_STRING});
    }
    return attributes;
}

std::vector<std::string> readTexts(hid_t object, const std::string &name)
{
    return Elements(object, name).texts();
}

void copyAttribute(hid_t from, hid_t to, const std::string &name)
{
    const Elements elements(from, name);
    create(to, name, elements.type(), elements.space(), elements.data());
}

void writeText(hid_t object, const std::string &name, const std::string &text)
{
    const char *pointer = text.c_str();
    create(object, name, textType(), Handle(H5Screate(H5S_SCALAR)), static_cast<const void *>(&pointer));
}

void writeTexts(hid_t object, const std::string &name, const std::vector<std::string> &texts)
{
    std::vector<const char *> pointers(texts.size());
    std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
    const hsize_t count = texts.size();
    create(object, name, textType(), Handle(H5Screate_simple(1, &count, nullptr)),
           static_cast<const void *>(pointers.data()));
}

} // namespace tensorgraft::hdf5
