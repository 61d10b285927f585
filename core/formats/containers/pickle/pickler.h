#pragma once

#include "core/formats/containers/pickle/opcodes.h"

#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace tensorgraft::pickle {

/// Writes the opcodes of protocol 2, the only one that torch.load(weights_only=True) understands.
class Pickler {
public:
    Pickler();

    void op(Op code) { m_out += static_cast<char>(code); }
    void boolean(bool flag) { op(flag ? Op::NewTrue : Op::NewFalse); }
    void integer(std::int64_t number);
    void bigInteger(std::string_view littleEndian);
    void integers(const std::vector<std::int64_t> &numbers);
    void real(double number);
    void text(std::string_view utf8);
    void bytes(std::string_view data);
    void oldString(std::string_view data);
    void global(std::string_view module, std::string_view name);
    /// With the module up to the last dot.
    void global(std::string_view dotted);
    void emptyOrderedDict();

    /// Remembers the object on top of the stack, for recall().
    std::uint32_t remember();
    void recall(std::uint32_t index);

    /// Every "module.name" written, and a description of each opcode that weights_only lacks.
    const std::set<std::string> &needs() const { return m_needs; }
    void noteNeed(std::string need) { m_needs.insert(std::move(need)); }
    std::string finish();

private:
    void counted(Op shortForm, Op longForm, std::string_view data, std::string_view longFormNeeds);

    std::string m_out;
    std::uint32_t m_remembered = 0;
    std::unordered_map<std::string, std::uint32_t> m_globals;
    std::set<std::string> m_needs;
};

} // namespace tensorgraft::pickle
