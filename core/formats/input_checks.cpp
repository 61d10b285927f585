#include "core/formats/input_checks.h"

#include "core/base/text.h"

#include <fmt/core.h>

namespace tensorgraft {

std::vector<std::string> keysWhere(const NodePtr &tree, const std::function<bool(const Item &)> &isMeant)
{
    const Checkpoint listed({.tree = tree});
    std::vector<std::string> keys;
    for (const Item &item : listed.items()) {
        if (isMeant(item))
            keys.push_back(item.key);
    }
    return keys;
}

void addProblem(Contents &contents, std::string kind, const std::string &cause, std::vector<std::string> keys)
{
    if (keys.empty())
        return;
    std::string message = cause + ": " + printable(listSome(keys));
    contents.problem(std::move(kind), std::move(message), std::move(keys));
}

void addIfFollowed(Contents &contents, const ByteSource &bytes, std::int64_t end, std::string_view what)
{
    using namespace std::string_view_literals;
    constexpr std::int64_t mostPadding = 64 << 10;
    const std::int64_t rest = bytes.size() - end;
    if (rest <= mostPadding && bytes.readText(end, rest).find_first_not_of("\0\r\n"sv) == std::string::npos)
        return;
    contents.problem("partial",
                     fmt::format("{} after its {} cannot be read, and may hold further weights; save "
                                 "all of them as one object, or each in a file of its own",
                                 formatBytes(rest), what));
}

} // namespace tensorgraft
