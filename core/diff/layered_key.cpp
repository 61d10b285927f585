#include "core/diff/layered_key.h"

#include "core/base/text.h"

namespace tensorgraft {

LayeredKey splitAtLayer(const std::string &key)
{
    constexpr std::string_view separators = "./";
    for (const std::string_view leads : {separators, std::string_view("_")}) {
        for (std::size_t end = key.find_first_of(separators, 1); end != std::string::npos;
             end = key.find_first_of(separators, end + 1)) {
            const std::size_t start = key.find_last_not_of("0123456789", end - 1) + 1;
            const auto layer = parseInteger(std::string_view(key).substr(start, end - start));
            if (layer && (start == 0 || leads.find(key[start - 1]) != std::string_view::npos))
                return {key.substr(0, end), key.substr(0, start) + "*" + key.substr(end), layer};
        }
    }
    return {key.substr(0, key.find_first_of(separators)), key};
}

} // namespace tensorgraft
