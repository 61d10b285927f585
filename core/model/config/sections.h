#pragma once

#include "core/model/config/config_file.h"

// Which fields of a nested config speak of a tensor.
namespace tensorgraft::config {

/// The starts of paths, such as "text_config." or "", with the innermost first.
using Sections = std::vector<std::string>;

Sections allSections(const Value &config);
Sections sectionsOf(const Value &config, std::string_view key);

/// The section that a path's field is in.
std::string sectionOf(const std::string &path);

/// The kind of model that the first of them names, or empty.
std::string typeOf(const ConfigFile &config, const Sections &sections);

bool isInDecoder(std::string_view key);

/// The paths of an entry's `fields` that the config has for that key. A decoder's own `decoder_fields` take
/// their place, and `encoder_fields` join them.
std::vector<std::string> fieldsFor(const ConfigFile &config, const Value &entry, std::string_view key);

/// Whether the field that an entry of resources/configs gives names that module, alone or in a list.
bool isNamedIn(const ConfigFile &config, const char *entry, std::string_view module);

/// The names of the fields in a section, with their values.
const Value::Map &fieldsIn(const ConfigFile &config, const std::string &section);

} // namespace tensorgraft::config
