#include "core/gguf/knowledge.h"

#include "core/base/installation.h"
#include "core/io/file.h"
#include "core/model/config/known.h"
#include "core/recipe/yaml_tree.h"

namespace tensorgraft::gguf {

const Value &known(std::string_view name)
{
    static const Value all = [] {
        Value fields;
        for (const char *file : {"gguf/models.yaml", "gguf/tokenizers.yaml"}) {
            const std::string path = resourcePath(file);
            for (const YamlNode &field : parseYaml(readSmallFile(path, 1 << 20), path).children)
                fields.set(field.name, field.toValue());
        }
        return fields;
    }();
    return all.at(name);
}

bool fitsOneOf(const Value &patterns, const std::string &name)
{
    return config::matchesOneOf(patterns.asList(), name);
}

} // namespace tensorgraft::gguf
