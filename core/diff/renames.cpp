#include "core/diff/renames.h"

#include "core/base/parallel.h"
#include "core/diff/value_relation.h"
#include "core/stats/chunk_reader.h"
#include "core/tensor/cast.h"

#include <map>
#include <set>

namespace tensorgraft {
namespace {

/// Tensors that nothing has told apart yet.
struct Lookalikes {
    std::vector<std::size_t> inA;
    std::vector<std::size_t> inB;

    bool isOneToOne() const { return inA.size() == 1 && inB.size() == 1; }
    bool mayHoldRename() const { return !inA.empty() && !inB.empty() && !(isOneToOne() && inA == inB); }
};

std::size_t fingerprint(const Tensor &tensor, std::int64_t length, const Context &context)
{
    std::size_t print = 0;
    for (ChunkReader chunk(tensor, 0, std::min(length, tensor.count()), context); chunk.next();) {
        const std::string_view bytes(reinterpret_cast<const char *>(chunk.bytes().data()),
                                     chunk.bytes().size());
        print = print * 31 + std::hash<std::string_view>()(bytes);
    }
    return print;
}

class RenameFinder {
public:
    RenameFinder(const Tensors &a, const Tensors &b, const Context &context)
        : m_a(a), m_b(b), m_context{.stop = context.stop, .device = context.device}
    {
    }

    std::vector<Rename> find()
    {
        std::map<Shape, Lookalikes> byShape;
        for (const auto &[tensors, side] : {std::pair{&m_a, &Lookalikes::inA}, {&m_b, &Lookalikes::inB}}) {
            for (std::size_t i = 0; i < tensors->size(); ++i) {
                const TensorPtr &tensor = (*tensors)[i];
                if (tensor && tensor->hasData() && isReal(tensor->dtype()) && tensor->count() > 0)
                    (byShape[tensor->shape()].*side).push_back(i);
            }
        }
        for (const auto &[shape, group] : byShape)
            searchShape(group);
        return confirmedGuesses();
    }

private:
    /// A tensor and its cast are equal in the coarser dtype, so each dtype is tried, the finest first.
    void searchShape(Lookalikes group)
    {
        std::set<std::pair<int, DType>, std::greater<>> dtypes;
        for (const std::size_t i : group.inA)
            dtypes.emplace(bitsOf(m_a[i]->dtype()), m_a[i]->dtype());
        for (const std::size_t i : group.inB)
            dtypes.emplace(bitsOf(m_b[i]->dtype()), m_b[i]->dtype());
        for (const auto &[bits, dtype] : dtypes) {
            search(group, dtype, ChunkReader::firstCautiousLength);
            std::erase_if(group.inA, [&](std::size_t i) { return m_guesses.contains(i); });
            std::erase_if(group.inB, [&](std::size_t i) { return m_takenB.contains(i); });
        }
    }

    /// Splits the group by its first `length` elements, and reads further only where that leaves a doubt.
    void search(const Lookalikes &group, DType dtype, std::int64_t length)
    {
        if (!group.mayHoldRename())
            return;
        std::map<std::size_t, Lookalikes> byPrint;
        for (const std::size_t i : group.inA)
            byPrint[fingerprint(*cast(m_a[i], dtype), length, m_context)].inA.push_back(i);
        for (const std::size_t i : group.inB)
            byPrint[fingerprint(*cast(m_b[i], dtype), length, m_context)].inB.push_back(i);
        const std::int64_t count = m_a[group.inA.front()]->count();
        for (const auto &[print, alike] : byPrint) {
            if (alike.isOneToOne() && alike.mayHoldRename()) {
                m_guesses.emplace(alike.inA.front(), alike.inB.front());
                m_takenB.insert(alike.inB.front());
            } else if (length < count) {
                search(alike, dtype, length < count / 1024 ? length * 1024 : count);
            }
        }
    }

    std::vector<Rename> confirmedGuesses() const
    {
        std::vector<Rename> renames;
        renames.reserve(m_guesses.size());
        for (const auto &[from, to] : m_guesses)
            renames.push_back({from, to});
        constexpr std::size_t refuted = SIZE_MAX;
        parallelFor(renames.size(), [&](std::size_t i, std::size_t /*worker*/) {
            Rename &guess = renames[i];
            if (std::optional<Explanation> relation = relateByCast(m_a[guess.from], m_b[guess.to], m_context))
                guess.cast = std::move(*relation);
            else
                guess.to = refuted;
        });
        std::erase_if(renames, [](const Rename &guess) { return guess.to == refuted; });
        return renames;
    }

    const Tensors &m_a;
    const Tensors &m_b;
    /// Without warnings: a guessed cast that overflows is nothing to warn of.
    Context m_context;
    std::map<std::size_t, std::size_t> m_guesses;
    std::set<std::size_t> m_takenB;
};

} // namespace

std::vector<Rename> findRenames(const Tensors &a, const Tensors &b, const Context &context)
{
    return RenameFinder(a, b, context).find();
}

} // namespace tensorgraft
