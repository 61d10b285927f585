#pragma once

#include "core/formats/hdf5/library.h"

#include <vector>

namespace tensorgraft::hdf5 {

struct Attribute {
    std::string name;
    /// References are addresses in their own file, and mean nothing in another.
    bool holdsReferences = false;
    bool isOneText = false;
};

bool tracksAttributeOrder(hid_t object);
/// In order of creation, as far as the file tells.
std::vector<Attribute> listAttributes(hid_t object);
/// The strings of an attribute that exists; none when it holds something else.
std::vector<std::string> readTexts(hid_t object, const std::string &name);

void copyAttribute(hid_t from, hid_t to, const std::string &name);
void writeText(hid_t object, const std::string &name, const std::string &text);
void writeTexts(hid_t object, const std::string &name, const std::vector<std::string> &texts);

} // namespace tensorgraft::hdf5
