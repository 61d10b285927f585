#include "core/tensor/derived.h"

#include "core/base/parallel.h"
#include "core/io/paths.h"
#include "core/tensor/spill.h"

#include <array>
#include <unordered_set>

namespace tensorgraft {
namespace {

/// Reading through a gap of this size costs about as much as one more system call.
constexpr std::int64_t fileGrainBytes = 2048;
/// Of a tensor that a format decodes or gathers from chunks.
constexpr Derived::Effort decoding = {.cost = 3, .grainBytes = 4096};
/// A request costs as much as a long read, so a transposition had better fetch its matrix once and spill it.
constexpr Derived::Effort fetching = {.cost = 1, .grainBytes = 256 << 10};

Derived::Effort effortOfStored(const Tensor &tensor)
{
    const std::optional<FileRange> range = tensor.fileRange(0, tensor.count());
    return !range ? decoding : needsNetwork(*range) ? fetching : Derived::Effort{.cost = 1};
}
/// Below this cost, making values again is as good as reading them from a spill.
constexpr double leastCostToKeep = 2.5;

/// No read is less work than this, and no tensor than the next.
constexpr double leastReadWork = 64;
constexpr double leastPassWork = 16 << 10;
/// Whoever reads this many elements at once is going through the whole tensor.
constexpr std::int64_t streamingCount = 1 << 19;

/// What the links of a chain may hold together, on each thread.
constexpr std::int64_t mostHeldBytes = 8 << 20;
constexpr double mostLargeBufferBytes = 8;
constexpr std::int64_t partBytes = 1 << 20;
/// A larger spill does not stay in the page cache until it is dropped, and takes the disk from the output.
constexpr double cachedSpillBytes = 1 << 30;

std::atomic<std::int64_t> largeReadBudget = 128 << 20;

/// A conversion has two threads beyond the cores.
std::int64_t largeReadBytes()
{
    return largeReadBudget / static_cast<std::int64_t>(workerCount() + 2);
}

const Derived *asDerived(const Tensor &tensor)
{
    return dynamic_cast<const Derived *>(&tensor);
}

} // namespace

/// What a GPU made must not answer for the CPU, whose last bits may differ.
struct Derived::Spills {
    struct OnDevice {
        std::weak_ptr<Spill> spill;
        bool wasMade = false;
    };

    std::mutex mutex;
    std::array<OnDevice, 2> byIsCpu;
};

Derived::Derived(DType dtype, Shape shape, Tensors inputs, const Effort &own)
    : Tensor(dtype, std::move(shape)), m_inputs(std::move(inputs)), m_handsOn(own.cost == 0)
{
    // An input counts by its size: one that is broadcast is seldom read, and the parts of a whole add up.
    struct Weighed {
        double most = 0;
        double sum = 0;

        void add(double value, double share)
        {
            most = std::max(most, value * share);
            sum += value * share;
        }
        double over(double shares) const { return std::max(most, sum / std::max(shares, 1.0)); }
    } cost, grain;
    double shares = 0;
    std::int64_t heldBelow = 0;
    for (const TensorPtr &tensor : m_inputs) {
        const Derived *derived = asDerived(*tensor);
        const Effort effort = derived ? Effort{derived->m_cost, derived->m_heldBytes, derived->m_grainBytes}
                                      : effortOfStored(*tensor);
        const double share = tensor->count() >= count()
                                 ? 1
                                 : static_cast<double>(tensor->count()) / static_cast<double>(count());
        shares += share;
        cost.add(effort.cost, share);
        grain.add(static_cast<double>(effort.grainBytes), share);
        heldBelow = std::max(heldBelow, effort.heldBytes);
        m_hasData = m_hasData && tensor->hasData();
    }
    m_cost = static_cast<float>(std::max(own.cost + cost.over(shares), 1.0));
    m_grainBytes = static_cast<std::int32_t>(
        std::max({own.grainBytes, fileGrainBytes, static_cast<std::int64_t>(grain.over(shares))}));
    // A link that is over the limit by itself gains nothing from a cut.
    const std::int64_t held = heldBelow + std::min(own.heldBytes, mostHeldBytes / 2);
    m_cutsChain = held > mostHeldBytes;
    m_heldBytes = static_cast<std::int32_t>(m_cutsChain ? pieceBytes : held);
    setPassWork(static_cast<double>(count()) * bitsOf(dtype) / 8);
}

Derived::~Derived()
{
    const std::unique_ptr<Spills> spills(m_spills);
    if (!spills)
        return;
    for (const Spills::OnDevice &onDevice : spills->byIsCpu) {
        if (const std::shared_ptr<Spill> spill = onDevice.spill.lock())
            spill->forget();
    }
}

std::int64_t Derived::efficientReadCount() const
{
    const double bytesEach = m_largeBufferBytes + bitsOf(dtype()) / 8.0;
    std::int64_t length = m_largeCount;
    // Halving keeps a transposition's reads to whole rows.
    while (static_cast<double>(length) * bytesEach > static_cast<double>(largeReadBytes()))
        length = (length + 1) / 2;
    return length;
}

TensorPtr Derived::withAxesIn(const std::vector<std::size_t> & /*order*/) const
{
    return nullptr;
}

void Derived::wantLargeReads(std::int64_t count)
{
    if (!m_cutsChain)
        m_largeCount = std::max(m_largeCount, std::min(count, this->count()));
}

bool Derived::passLargeReads(const Tensor &input, std::int64_t bufferBytes, std::int64_t given,
                             std::int64_t every)
{
    const Derived *derived = asDerived(input);
    if (!derived || derived->m_largeCount == 0)
        return false;
    const double buffers = (derived->m_largeBufferBytes + static_cast<double>(bufferBytes)) *
                           static_cast<double>(given) / static_cast<double>(every);
    if (buffers > mostLargeBufferBytes)
        return false;
    m_largeBufferBytes = std::max(m_largeBufferBytes, static_cast<float>(buffers));
    wantLargeReads(derived->m_largeCount / given * every);
    return true;
}

void Derived::setPassWork(double bytes)
{
    m_passWork = std::max(bytes, leastPassWork);
}

// A spill costs one pass, and as much as reading a file a few times. It must pay twice over.
double Derived::tolerableWaste() const
{
    const double readings = static_cast<double>(count()) * bitsOf(dtype()) / 8 <= cachedSpillBytes ? 2.5 : 7;
    return 2 * (m_cost + readings) / m_cost;
}

double Derived::workOf(std::int64_t /*first*/, std::int64_t count) const
{
    return std::max(static_cast<double>(bytesOf(dtype(), count)), leastReadWork);
}

void Derived::addWork(double bytes) const
{
    m_work.fetch_add(bytes, std::memory_order_relaxed);
}

TensorPtr Derived::layOut(Spill &spill) const
{
    const std::int64_t step = partBytes / std::max(bitsOf(dtype()) / 8, 1);
    for (std::int64_t first = 0; first < count(); first += step) {
        const std::int64_t length = std::min(step, count() - first);
        spill.addPart(length, [this, first, length](std::byte *out, const Context &context) {
            evaluate(first, length, out, context);
        });
    }
    return spill.takeParts(shape());
}

void Derived::readElements(std::int64_t first, std::int64_t count, std::byte *out,
                           const Context &context) const
{
    std::shared_ptr<Spill> spill = m_spills ? spillFor(context, false) : nullptr;
    if (!spill && (m_cutsChain || (!m_handsOn && isWorthSpilling(first, count))))
        spill = spillFor(context, true);
    if (!spill) {
        evaluate(first, count, out, context);
        return;
    }
    fill(*spill, context);
    spill->read(first, count, out, context);
}

bool Derived::isWorthSpilling(std::int64_t first, std::int64_t count) const
{
    const double work = workOf(first, count);
    const double passes = (m_work.fetch_add(work, std::memory_order_relaxed) + work) / m_passWork;
    const double share = static_cast<double>(count) / static_cast<double>(this->count());
    const double delivered = m_delivered.fetch_add(share, std::memory_order_relaxed) + share;
    // A few small reads, as of a preview, are not worth going through the whole.
    if (count < streamingCount && passes < tolerableWaste() / 6)
        return false;
    return passes > tolerableWaste() * (m_cost < leastCostToKeep ? delivered : std::min(delivered, 1.0));
}

std::shared_ptr<Spill> Derived::spillFor(const Context &context, bool makesOne) const
{
    static std::mutex firstNeed;
    if (!m_spills) {
        const std::scoped_lock lock(firstNeed);
        if (!m_spills)
            m_spills = new Spills;
    }
    const std::scoped_lock lock(m_spills.load()->mutex);
    Spills::OnDevice &onDevice = m_spills.load()->byIsCpu.at(context.device == "cpu" ? 1 : 0);
    std::shared_ptr<Spill> spill = onDevice.spill.lock();
    if (spill || !makesOne)
        return spill;
    spill = std::make_shared<Spill>(dtype(), count(), onDevice.wasMade);
    spill->setResult(layOut(*spill));
    onDevice = {spill, true};
    m_work = 0;
    m_delivered = 0;
    return spill;
}

void Derived::fill(Spill &spill, const Context &context) const
{
    if (spill.isFilled())
        return;
    if (m_cutsChain) {
        // Alone, since the other threads hold what lies above the cut.
        spill.fillAlone([&] { prepareInputs(context); }, context);
        return;
    }
    prepareInputs(context);
    spill.fill(context);
}

// The inputs have done the same needless work, and are read only once more, so their count starts anew.
// Cuts further down are filled now, while nothing between is held.
void Derived::prepareInputs(const Context &context) const
{
    std::unordered_set<const Derived *> seen;
    for (std::vector<const Derived *> open = {this}; !open.empty();) {
        const Derived *next = open.back();
        open.pop_back();
        for (const TensorPtr &tensor : next->m_inputs) {
            const Derived *derived = asDerived(*tensor);
            if (!derived || derived->count() == 0 || !seen.insert(derived).second)
                continue;
            derived->m_work = 0;
            derived->m_delivered = 0;
            if (derived->m_cutsChain)
                derived->fill(*derived->spillFor(context, true), context);
            else if (!derived->m_spills || !derived->spillFor(context, false))
                open.push_back(derived);
        }
    }
}

std::int64_t largestReadCount()
{
    // A conversion sizes its blocks as float32.
    return largeReadBytes() / 4;
}

void leaveRoomForLibTorch()
{
    largeReadBudget = 32 << 20;
}

} // namespace tensorgraft
