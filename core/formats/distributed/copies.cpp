#include "core/formats/distributed/copies.h"

#include "core/base/text.h"
#include "core/checkpoint/training_state.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>

namespace tensorgraft::distributed {
namespace {

/// Comparing all would read a model once for each replica.
constexpr std::int64_t comparedCount = 4096;

class Copies final : public Tensor {
public:
    Copies(Tensors copies, std::string_view key)
        : Tensor(copies[0]->dtype(), copies[0]->shape()), m_copies(std::move(copies)), m_key(key)
    {
    }

    std::optional<FileRange> fileRange(std::int64_t first, std::int64_t count) const override
    {
        return first == 0 ? std::nullopt : m_copies[0]->fileRange(first, count);
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context &context) const override
    {
        m_copies[0]->read(first, count, out, context);
        if (first != 0)
            return;
        const std::int64_t compared = std::min(count, comparedCount);
        const auto differs = [&](const TensorPtr &copy) {
            return std::memcmp(copy->read(0, compared, context).data(), out, bytesOf(dtype(), compared)) != 0;
        };
        if (std::any_of(m_copies.begin() + 1, m_copies.end(), differs)) {
            context.tell(
                {Diagnostic::Severity::Problem, "duplicate_key",
                 fmt::format("the ranks' copies of '{}' differ, and only the first is read; the files "
                             "may come from different saves, or the job split it by itself",
                             printable(m_key))});
        }
    }

    Tensors m_copies;
    std::string m_key;
};

std::string_view lastName(std::string_view key)
{
    return key.substr(key.find_last_of("./") + 1);
}

bool namesStep(std::string_view key)
{
    const std::string_view name = lastName(key);
    return std::ranges::any_of(
        std::array{"step", "steps", "global_step", "global_steps", "epoch", "iter", "iteration"},
        [&](std::string_view counter) { return name == counter; });
}

/// Each rank has its own generator, and its own statistics of batches, of which torch too keeps the first.
bool mayDifferByRank(std::string_view key, const Tensor &tensor)
{
    const std::string_view name = lastName(key);
    return name == "running_mean" || name == "running_var" ||
           (!isFloating(tensor.dtype()) && !namesStep(key) && isTrainingState(key, tensor, {}));
}

} // namespace

TensorPtr firstOfCopies(Tensors copies, std::string_view key)
{
    const Tensor &first = *copies.front();
    if (copies.size() == 1 || mayDifferByRank(key, first))
        return copies.front();
    for (const TensorPtr &copy : copies) {
        if (copy->dtype() != first.dtype() || copy->shape() != first.shape())
            throw Error(fmt::format("one rank has it as {} and another as {}, so they are not of one save",
                                    describe(first), describe(*copy)));
    }
    if (!first.hasData() || !first.storedAs().empty() || !hasWholeBytes(first.dtype()))
        return copies.front();
    return std::make_shared<Copies>(std::move(copies), key);
}

TensorPtr tiledWithCopies(std::vector<StoredPiece> tiles, const Shape &shape, std::string_view key)
{
    std::map<std::pair<Shape, Shape>, Tensors> byPlace;
    for (StoredPiece &tile : tiles) {
        Tensors &copies = byPlace[{std::move(tile.offsets), tile.tensor->shape()}];
        copies.push_back(std::move(tile.tensor));
    }
    tiles.clear();
    for (auto &[place, copies] : byPlace)
        tiles.push_back({place.first, firstOfCopies(std::move(copies), key)});
    return tiled(std::move(tiles), shape);
}

void requireSameStep(std::string_view key, const Node &one, const Node &other)
{
    if (one.value.isNumber() && other.value.isNumber() && namesStep(key) && one.value != other.value)
        throw Error(fmt::format("it is {} on one rank and {} on another, so they are not of one save",
                                describe(one.value), describe(other.value)));
}

} // namespace tensorgraft::distributed
