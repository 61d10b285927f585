#include "core/stats/line_norms.h"

#include "core/stats/chunk_reader.h"
#include "core/stats/matrix_kernels.h"

#include <algorithm>
#include <cmath>

namespace tensorgraft {

LineNorms lineNormsOf(const Tensor &matrix, const Context &context)
{
    const auto sumsFor = [](std::int64_t lines) {
        return std::vector<double>(lines <= LineNorms::mostLines ? lines : 0);
    };
    const std::int64_t width = matrix.shape()[1];
    LineNorms norms{sumsFor(matrix.shape()[0]), sumsFor(width)};
    std::int64_t at = 0;
    for (ChunkReader chunk(matrix, context); chunk.next();) {
        for (std::span<const double> rest = chunk.doubles(); !rest.empty();) {
            const std::int64_t column = at % width;
            const std::int64_t length = std::min(std::ssize(rest), width - column);
            if (!norms.rows.empty())
                norms.rows[at / width] += dot(rest.data(), rest.data(), length);
            for (std::int64_t i = 0; i < length && !norms.columns.empty(); ++i)
                norms.columns[column + i] += rest[i] * rest[i];
            rest = rest.subspan(length);
            at += length;
        }
    }
    for (std::vector<double> *sums : {&norms.rows, &norms.columns})
        std::ranges::transform(*sums, sums->begin(), [](double sum) { return std::sqrt(sum); });
    return norms;
}

} // namespace tensorgraft
