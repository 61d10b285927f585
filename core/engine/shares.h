#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Which of several tasks writes which file.
namespace tensorgraft {

/// Tasks count from 1, as the names of shards do. An array that counts from 0 then fails in its task 0.
struct Part {
    std::int64_t task = 1;
    std::int64_t tasks = 1;
};

/// "2/8". Throws Error.
Part parsePart(std::string_view text);

/// The task of each file. The largest goes first, each to the task that has the fewest bytes so far.
std::vector<std::int64_t> dealOut(const std::vector<std::int64_t> &fileBytes, std::int64_t tasks);

} // namespace tensorgraft
