#include "core/jobs/job_identity.h"

#include "core/base/installation.h"
#include "core/base/json.h"
#include "core/io/paths.h"
#include "core/plan/stamp.h"

#include <fmt/core.h>
#include <xxhash.h>

#include <cstring>
#include <link.h>

namespace tensorgraft::jobs {
namespace {

/// Of a recipe or a config, which each task may have written anew.
constexpr std::int64_t mostHashedBytes = 16 << 20;

class Digest {
public:
    void addBytes(std::string_view bytes) { m_hash = XXH64(bytes.data(), bytes.size(), m_hash); }
    void add(const Value &value) { addBytes(toJson(value)); }
    std::string text() const { return fmt::format("{:016x}", m_hash); }

private:
    XXH64_hash_t m_hash = 0;
};

/// Of the notes, among them the linker's build ID, of the program or library that holds this code. Builds
/// between two releases have one version.
std::string buildDigest()
{
    Digest digest;
    const auto visit = [](dl_phdr_info *module, std::size_t /*size*/, void *result) {
        const std::span segments(module->dlpi_phdr, module->dlpi_phnum);
        const auto here = reinterpret_cast<std::uintptr_t>(&buildDigest) - module->dlpi_addr;
        if (std::ranges::none_of(segments, [&](const auto &one) { return here - one.p_vaddr < one.p_memsz; }))
            return 0;
        for (const auto &segment : segments) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
            const auto *start = reinterpret_cast<const char *>(module->dlpi_addr + segment.p_vaddr);
            if (segment.p_type == PT_NOTE)
                static_cast<Digest *>(result)->addBytes({start, segment.p_memsz});
        }
        return 1;
    };
    ::dl_iterate_phdr(visit, &digest);
    return digest.text();
}

Value versionOf(const FileStamp &file)
{
    // On the Hub, the inode stands for the commit.
    return Value::List{file.size, file.modifiedNanoseconds, isHubPath(file.path) ? file.inode : 0};
}

std::string digestOfOptions(const ConvertRequest &request, const Context &context)
{
    const PlanRequest &plan = request.planned->request;
    std::set<std::string> allowed(request.allow.begin(), request.allow.end());
    allowed.insert(plan.allow.begin(), plan.allow.end());
    allowed.insert(plan.recipe.allow.begin(), plan.recipe.allow.end());
    Value::Map params = plan.params;
    std::ranges::stable_sort(params, {}, &Field::name);
    Digest digest;
    digest.add(Value::List{plan.recipe.hash, std::move(params), plan.sourceRoot, plan.targetRoot,
                           plan.dtype ? Value(dtypeName(*plan.dtype)) : Value(), plan.keepRest, plan.reverse,
                           Value::List(allowed.begin(), allowed.end()), request.output.maxShardBytes,
                           request.output.quantize,
                           // Each task may have a GPU of another number.
                           context.device.substr(0, context.device.find(':'))});
    return digest.text();
}

std::string digestOfInputs(const ConvertRequest &request, const Conversion &conversion,
                           const std::vector<FileStamp> &opened, const Context &context)
{
    Digest digest;
    for (const FileStamp &file : opened)
        digest.add(versionOf(file));
    for (const FileStamp &file : filesReadFor(request.alsoRead.checkpoints))
        digest.add(versionOf(file));
    for (const std::string &path : request.alsoRead.others) {
        const std::optional<FileStamp> file = isFileAt(path) ? FileStamp::of(path) : std::nullopt;
        if (file && file->size <= mostHashedBytes)
            digest.addBytes(readSmallFile(path, mostHashedBytes));
        else if (file)
            digest.add(versionOf(*file));
    }
    for (const FolderFile &file : conversion.folder.files) {
        if (file.action == FolderFile::Action::Copied && !file.path.ends_with('/'))
            digest.add(versionOf(FileStamp::of(file.from).value_or(FileStamp())));
    }
    for (const PlanSource &source : request.planned->request.sources)
        digest.add(Value::List{source.prefix, source.config});
    // Two tunings of one model have the same sizes, and an archive or an image may give them the same time.
    digest.add(digestOfSample(conversion.inputs, context));
    return digest.text();
}

std::string digestOfPlan(const Plan &plan, const FolderOutput &folder)
{
    Digest digest;
    for (const PlannedTensor &tensor : plan.tensors)
        digest.add(Value::List{tensor.key, tensor.expression, Value::listOf(tensor.sources)});
    for (const ComponentOutput &component : folder.components) {
        for (const Shard &shard : component.shards) {
            digest.add(component.prefix + shard.fileName);
            for (const auto &[name, text] : shard.content->contents().metadata)
                digest.add(Value::List{name, text});
            for (const Item &item : shard.content->items())
                digest.add(Value::List{item.key, item.isTensor() ? describe(*item.tensor()) : ""});
        }
    }
    for (const FolderFile &file : folder.files) {
        if (file.isInOutput())
            digest.add(file.path);
    }
    for (const auto &entry : folder.texts)
        digest.addBytes(entry.second);
    return digest.text();
}

} // namespace

JobIdentity identityOf(const ConvertRequest &request, const Conversion &conversion, std::int64_t tasks,
                       const std::vector<FileStamp> &opened, const Context &context)
{
    return {{{"the version of tensorgraft", fmt::format("{} {}", programVersion(), buildDigest())},
             {"the number of tasks", tasks},
             {"the options or the recipe", digestOfOptions(request, context)},
             {"the input files", digestOfInputs(request, conversion, opened, context)},
             {"the plan", digestOfPlan(request.planned->plan, conversion.folder)}}};
}

} // namespace tensorgraft::jobs
