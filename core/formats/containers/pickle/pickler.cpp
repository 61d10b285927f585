#include "core/formats/containers/pickle/pickler.h"

#include "core/formats/containers/little_endian.h"
#include "core/formats/containers/pickle/literals.h"

#include <algorithm>
#include <utility>

namespace tensorgraft::pickle {
namespace {

void appendLength(std::string &out, std::size_t length)
{
    if (!std::in_range<std::int32_t>(length))
        throw Error("a value of more than 2 GiB does not fit a PyTorch file's pickle");
    appendNumber<std::uint32_t>(out, length);
}

} // namespace

Pickler::Pickler()
{
    op(Op::Proto);
    m_out += '\2';
}

void Pickler::integer(std::int64_t number)
{
    if (std::in_range<std::uint8_t>(number)) {
        op(Op::BinInt1);
        appendNumber<std::uint8_t>(m_out, number);
    } else if (std::in_range<std::int32_t>(number)) {
        op(Op::BinInt);
        appendNumber<std::int32_t>(m_out, number);
    } else {
        std::string bytes;
        appendNumber<std::int64_t>(bytes, number);
        bigInteger(bytes);
    }
}

void Pickler::bigInteger(std::string_view littleEndian)
{
    counted(Op::Long1, Op::Long4, littleEndian, "an integer of more than 255 bytes");
}

void Pickler::integers(const std::vector<std::int64_t> &numbers)
{
    op(Op::Mark);
    for (const std::int64_t number : numbers)
        integer(number);
    op(Op::Tuple);
}

void Pickler::real(double number)
{
    op(Op::BinFloat);
    appendNumber<std::uint64_t>(m_out, __builtin_bswap64(std::bit_cast<std::uint64_t>(number)));
}

void Pickler::text(std::string_view utf8)
{
    op(Op::BinUnicode);
    appendLength(m_out, utf8.size());
    m_out += utf8;
}

void Pickler::bytes(std::string_view data)
{
    global("_codecs.encode");
    text(latin1ToUtf8(data));
    text("latin1");
    op(Op::Tuple2);
    op(Op::Reduce);
}

void Pickler::oldString(std::string_view data)
{
    counted(Op::ShortBinString, Op::BinString, data, "a long Python 2 string");
}

void Pickler::global(std::string_view module, std::string_view name)
{
    // Before protocol 4, a nested class is an attribute of the one around it.
    const auto nesting = std::ranges::count(name, '.');
    for (auto level = nesting; level > 0; --level)
        global("__builtin__", "getattr");
    const std::string_view outermost = name.substr(0, name.find('.'));
    const std::string lines = std::string(module).append(1, '\n').append(outermost).append(1, '\n');
    if (const auto known = m_globals.find(lines); known != m_globals.end()) {
        recall(known->second);
    } else {
        op(Op::Global);
        m_out += lines;
        m_globals.emplace(lines, remember());
        noteNeed(std::string(module).append(1, '.').append(outermost));
    }
    while (name.find('.') != std::string_view::npos) {
        name.remove_prefix(name.find('.') + 1);
        text(name.substr(0, name.find('.')));
        op(Op::Tuple2);
        op(Op::Reduce);
    }
}

void Pickler::global(std::string_view dotted)
{
    global(dotted.substr(0, dotted.rfind('.')), dotted.substr(dotted.rfind('.') + 1));
}

void Pickler::emptyOrderedDict()
{
    global("collections.OrderedDict");
    op(Op::EmptyTuple);
    op(Op::Reduce);
}

std::uint32_t Pickler::remember()
{
    op(Op::LongBinPut);
    appendNumber<std::uint32_t>(m_out, m_remembered);
    return m_remembered++;
}

void Pickler::recall(std::uint32_t index)
{
    op(Op::LongBinGet);
    appendNumber<std::uint32_t>(m_out, index);
}

std::string Pickler::finish()
{
    op(Op::Stop);
    return std::move(m_out);
}

void Pickler::counted(Op shortForm, Op longForm, std::string_view data, std::string_view longFormNeeds)
{
    if (std::in_range<std::uint8_t>(data.size())) {
        op(shortForm);
        appendNumber<std::uint8_t>(m_out, data.size());
    } else {
        op(longForm);
        appendLength(m_out, data.size());
        noteNeed(std::string(longFormNeeds));
    }
    m_out += data;
}

} // namespace tensorgraft::pickle
