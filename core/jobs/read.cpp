#include "core/jobs/read.h"

#include "core/base/parallel.h"
#include "core/compute/compute.h"
#include "core/jobs/policy.h"

#include <fmt/core.h>

#include <sys/mman.h>
#include <unistd.h>

namespace tensorgraft::jobs {
namespace {

struct Block {
    const ReadRequest::Part *part;
    std::int64_t first;
    std::int64_t count;
};

/// Fresh memory costs more in page faults than in copying, and less when its pages come in one call. Huge
/// pages are not asked for: a virtual machine that hands free ones back to its host takes twice as long with
/// them.
void populate(std::byte *memory, std::size_t length)
{
    const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    if (void *first = memory; std::align(page, page, first, length))
        ::madvise(first, length - length % page, MADV_POPULATE_WRITE);
}

std::vector<Block> blocksOf(const ReadRequest &request)
{
    std::vector<Block> blocks;
    for (const ReadRequest::Part &part : request.parts) {
        const Tensor &tensor = *part.tensor;
        const std::int64_t step =
            std::max(blockBytes * 8 / std::max(bitsOf(tensor.dtype()), 8), tensor.efficientReadCount());
        for (std::int64_t first = 0; first < tensor.count(); first += step)
            blocks.push_back({&part, first, std::min(step, tensor.count() - first)});
    }
    return blocks;
}

void read(const Block &block, const Context &context)
{
    const auto &[key, tensor, out] = *block.part;
    Context named = context;
    named.onDiagnostic = [&, &name = key](Diagnostic diagnostic) {
        diagnostic.key = name;
        diagnostic.message.insert(0, name + ": ");
        context.tell(diagnostic);
    };
    std::byte *place = out + bytesOf(tensor->dtype(), block.first);
    populate(place, bytesOf(tensor->dtype(), block.count));
    try {
        tensor->read(block.first, block.count, place, named);
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", key, error.what()));
    }
}

} // namespace

Result run(const ReadRequest &request, const Context &context)
{
    compute::checkDevice(context.device);
    std::int64_t total = 0;
    for (const ReadRequest::Part &part : request.parts)
        total += part.tensor->bytes();
    const std::vector<Block> blocks = blocksOf(request);
    Log log(Policy(), context);
    std::mutex mutex;
    std::int64_t done = 0;
    log.attempt([&] {
        parallelFor(blocks.size(), [&](std::size_t index, std::size_t /*worker*/) {
            const Block &block = blocks[index];
            read(block, log.context());
            const std::scoped_lock lock(mutex);
            context.progress(done += bytesOf(block.part->tensor->dtype(), block.count), total);
        });
    });
    return {log.diagnostics()};
}

} // namespace tensorgraft::jobs
