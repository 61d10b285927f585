#include "core/jobs/held.h"

#include "core/model/adapters/adapters.h"
#include "core/model/encodings/encodings.h"
#include "core/model/model.h"
#include "core/tensor/stored.h"

#include <cstring>
#include <mutex>
#include <utility>

namespace tensorgraft::jobs {
namespace {

thread_local const HeldScope *innermost = nullptr;

class BorrowedTensor final : public Tensor {
public:
    BorrowedTensor(DType dtype, Shape shape, std::function<const std::byte *()> locate)
        : Tensor(dtype, std::move(shape)), m_locate(std::move(locate))
    {
    }

private:
    void readElements(std::int64_t first, std::int64_t count, std::byte *out,
                      const Context & /*context*/) const override
    {
        std::memcpy(out, elements() + bytesOf(dtype(), first), bytesOf(dtype(), count));
    }

    const std::byte *elements() const
    {
        const std::scoped_lock lock(m_mutex);
        if (!m_elements)
            m_elements = m_locate();
        return m_elements;
    }

    std::function<const std::byte *()> m_locate;
    mutable std::mutex m_mutex;
    mutable const std::byte *m_elements = nullptr;
};

} // namespace

TensorPtr borrowedTensor(DType dtype, Shape shape, std::function<const std::byte *()> locate)
{
    if (!locate)
        return shapeOnlyTensor(dtype, std::move(shape), "it is a shape without values");
    return std::make_shared<BorrowedTensor>(dtype, std::move(shape), std::move(locate));
}

PlanSource hold(const std::string &name, NodePtr tree, Metadata metadata)
{
    // One map is what a flat file has, in which a slash stands for a container.
    const bool nests =
        tree->kind != Node::Kind::Map || std::ranges::any_of(tree->children, [](const Child &child) {
            return !child.node->children.empty() || child.name.kind != Name::Kind::Text;
        });
    const auto weights = std::make_shared<Checkpoint>(
        Contents{
            .tree = std::move(tree), .format = "memory", .nests = nests, .metadata = std::move(metadata)},
        name);
    Model model;
    model.composites = findEncodedWeights(*weights, model.folder, {});
    model.adapter = addAdaptedWeights(model.composites, *weights, model.folder, {});
    weights->setModel(std::make_shared<Model>(std::move(model)));
    return {weights};
}

HeldScope::HeldScope(std::map<std::string, PlanSource> held)
    : m_held(std::move(held)), m_outer(std::exchange(innermost, this))
{
}

HeldScope::~HeldScope()
{
    innermost = m_outer;
}

const PlanSource *HeldScope::find(const std::string &path)
{
    if (!innermost)
        return nullptr;
    const auto found = innermost->m_held.find(path);
    return found == innermost->m_held.end() ? nullptr : &found->second;
}

} // namespace tensorgraft::jobs
