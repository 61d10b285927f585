// The pickle does not tell parameters and buffers from other attributes. The source of the class
// `__torch__.a.B` does, in code/__torch__/a.py:
//
//     class B(Module):
//       __parameters__ = ["weight", "bias", ]
//       __buffers__ = []

#include "core/formats/pytorch/script_state.h"

#include "core/base/text.h"

#include <algorithm>

namespace tensorgraft::pytorch {
namespace {

constexpr std::int64_t maxCodeBytes = 256 << 20;

using Names = std::unordered_set<std::string>;

class StateWalk {
public:
    explicit StateWalk(const Archive &archive) : m_archive(archive) {}

    void walk(const Node &module, const std::string &prefix, Names &keys)
    {
        for (const Child &child : module.children) {
            if (child.node->kind == Node::Kind::Object)
                walk(*child.node, prefix + child.name.text + '.', keys);
            else if (child.node->tensor && isState(module.typeName, child.name.text))
                keys.insert(prefix + child.name.text);
        }
    }

private:
    /// Early releases do not list the buffers, so that any tensor may be one.
    bool isState(const std::string &type, const std::string &attribute)
    {
        if (const std::string module = type.substr(0, type.rfind('.')); m_read.insert(module).second)
            readCode(module);
        return !m_listsBuffers.contains(type) || m_declared[type].contains(attribute);
    }

    void readCode(const std::string &module)
    {
        std::string file = "code/" + module;
        std::ranges::replace(file, '.', '/');
        file += ".py";
        if (!m_archive.has(file))
            return;
        const ByteSourcePtr bytes = m_archive.open(file);
        if (bytes->size() > maxCodeBytes - m_codeBytes)
            throw Error("its code is over the limit of 256 MiB");
        m_codeBytes += bytes->size();
        const std::string code = bytes->readText(0, bytes->size());
        Names *declared = nullptr;
        std::string type;
        for (std::string_view rest = code; !rest.empty();) {
            const std::string_view line = rest.substr(0, rest.find('\n'));
            rest.remove_prefix(std::min(line.size() + 1, rest.size()));
            const bool isBuffers = line.starts_with("  __buffers__ = [");
            if (line.starts_with("class ")) {
                type = module + '.' + std::string(line.substr(6, line.find_first_of("(:") - 6));
                declared = &m_declared[type];
            } else if (declared && (isBuffers || line.starts_with("  __parameters__ = ["))) {
                const std::vector<std::string> parts = splitText(line, '"');
                for (std::size_t i = 1; i < parts.size(); i += 2)
                    declared->insert(parts[i]);
                if (isBuffers)
                    m_listsBuffers.insert(type);
            }
        }
    }

    const Archive &m_archive;
    Names m_read;
    Names m_listsBuffers;
    std::unordered_map<std::string, Names> m_declared;
    std::int64_t m_codeBytes = 0;
};

} // namespace

Names stateDictKeys(const Archive &archive, const Node &module)
{
    Names keys;
    StateWalk(archive).walk(module, "", keys);
    return keys;
}

} // namespace tensorgraft::pytorch
