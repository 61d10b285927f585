#include "core/formats/deepspeed/step_folder.h"

#include "core/base/text.h"
#include "core/formats/distributed/rank_files.h"

#include <fmt/core.h>

#include <algorithm>

namespace tensorgraft::deepspeed {
namespace {

constexpr std::string_view modelSuffix = "_model_states.pt";
constexpr std::string_view optimizerSuffix = "_optim_states.pt";
constexpr std::string_view wholeModelFile = "mp_rank_00_model_states.pt";
constexpr std::int64_t maxTagBytes = 4096;

bool isStatesFile(const std::string &name)
{
    return name.find("mp_rank_") != std::string::npos &&
           (name.ends_with(modelSuffix) || name.ends_with(optimizerSuffix));
}

/// As a trainer saves them beside DeepSpeed's files.
bool isGatheredWeights(const std::string &name)
{
    return name.ends_with(".safetensors") || name.ends_with(".index.json") || name.ends_with("_model.bin");
}

std::string stepFolderOf(const Folder &folder)
{
    if (std::ranges::any_of(folder.list(), isStatesFile))
        return {};
    const ByteSourcePtr latest = folder.open("latest");
    const std::string tag(trimmed(latest->readText(0, std::min(latest->size(), maxTagBytes))));
    if (tag.empty() || !folder.hasFolder(tag))
        throw Error(fmt::format("its file latest names the step '{}', which is missing; name a step's folder",
                                printable(tag)));
    return tag + '/';
}

std::string rankFile(std::string_view prefix, std::int64_t rank, std::string_view suffix)
{
    return fmt::format("{}zero_pp_rank_{}_mp_rank_00{}", prefix, rank, suffix);
}

} // namespace

bool recognises(const Input &input)
{
    if (!input.isFolder())
        return false;
    const Folder &folder = *input.folder;
    const std::vector<std::string> names = folder.list();
    if (std::ranges::any_of(names, isGatheredWeights))
        return false;
    const auto holdsStep = [&](const std::string &name) {
        try {
            return folder.hasFolder(name) && std::ranges::any_of(folder.list(name), isStatesFile);
        } catch (const Error &) {
            return false;
        }
    };
    // The whole model's file alone is an ordinary one.
    const auto isPart = [](const std::string &name) { return isStatesFile(name) && name != wholeModelFile; };
    return std::ranges::any_of(names, isPart) ||
           (folder.hasFile("latest") && std::ranges::any_of(names, holdsStep));
}

StepFolder::StepFolder(const Input &input, Contents &findings)
    : m_input(input), m_findings(findings), m_step(stepFolderOf(*input.folder))
{
    for (const std::string &name : m_input.folder->list(m_step.empty() ? "." : m_step)) {
        const bool isPart =
            name.starts_with("layer_") || name.starts_with("expert_") || name.starts_with("expp_rank_");
        if (isPart ? name.ends_with("_states.pt")
                   : isStatesFile(name) && name.find("mp_rank_00_") == std::string::npos)
            refuseModelParallel(name);
        if (isStatesFile(name) && name.ends_with(optimizerSuffix)) {
            m_optimizerFiles.push_back(name);
            m_isBFloat16 = m_isBFloat16 || name.starts_with("bf16_");
        }
        m_isStage3 = m_isStage3 || (name.starts_with("zero_pp_rank_") && name.ends_with(modelSuffix));
    }
}

std::string StepFolder::optimizerFile(std::int64_t rank) const
{
    return rankFile(m_isBFloat16 ? "bf16_" : "", rank, optimizerSuffix);
}

std::string StepFolder::modelFile(std::int64_t rank) const
{
    return m_isStage3 ? rankFile("", rank, modelSuffix) : std::string(wholeModelFile);
}

NodePtr StepFolder::open(const std::string &name)
{
    m_input.context.throwIfStopped();
    if (!m_input.folder->hasFile(m_step + name))
        throw FileError(m_input.path, fmt::format("its file {} is missing", m_step + name));
    Contents file = distributed::readRankFile(m_input.folder->open(m_step + name));
    // The warnings are of objects beside the weights, which are not read.
    std::erase_if(file.findings, [](const Finding &finding) { return !finding.diagnostic.isProblem(); });
    distributed::addFindingsOf(m_findings, file, m_step + name);
    return file.tree;
}

NodePtr StepFolder::openInTurn(std::int64_t rank, std::string (StepFolder::*fileOf)(std::int64_t) const)
{
    distributed::readRanksAhead(
        *m_input.folder, rank, m_optimizerFiles.size(),
        [&](std::size_t next) { return m_step + (this->*fileOf)(static_cast<std::int64_t>(next)); },
        distributed::readRankFile, m_input.context);
    return open((this->*fileOf)(rank));
}

NodePtr StepFolder::openOptimizerFile(std::int64_t rank)
{
    return openInTurn(rank, &StepFolder::optimizerFile);
}

NodePtr StepFolder::openModelFile(std::int64_t rank)
{
    return openInTurn(rank, &StepFolder::modelFile);
}

void StepFolder::naming(const std::string &name, const std::function<void()> &action) const
{
    try {
        action();
    } catch (const FileError &) {
        throw;
    } catch (const Error &error) {
        throw Error(fmt::format("{}: {}", m_step + name, error.what()));
    }
}

void StepFolder::refuseModelParallel(const std::string &name) const
{
    throw FileError(m_input.path,
                    fmt::format("{} shows that the job split the model by tensors, layers or experts too, "
                                "which cannot be undone from DeepSpeed's files; for tensors alone, convert "
                                "'{}mp_rank_<r>_model_states.pt' with a recipe that joins them",
                                m_step + name, m_step));
}

} // namespace tensorgraft::deepspeed
