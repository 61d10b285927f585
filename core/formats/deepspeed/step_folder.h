#pragma once

#include "core/formats/format.h"

namespace tensorgraft::deepspeed {

/// Whether it is the folder of a step, or the one above with `latest`.
bool recognises(const Input &input);

/// The files of one save.
class StepFolder {
public:
    /// The problems of the files that it opens go to `findings`. Refuses a job that split the model too.
    StepFolder(const Input &input, Contents &findings);

    const Context &context() const { return m_input.context; }
    bool isStage3() const { return m_isStage3; }
    const std::vector<std::string> &optimizerFiles() const { return m_optimizerFiles; }
    std::string optimizerFile(std::int64_t rank) const;
    /// Before stage 3, all ranks have the same.
    std::string modelFile(std::int64_t rank) const;
    /// As messages name a file.
    std::string shown(const std::string &name) const { return m_step + name; }

    NodePtr open(const std::string &name);
    /// These two are for going through the ranks in order.
    NodePtr openOptimizerFile(std::int64_t rank);
    NodePtr openModelFile(std::int64_t rank);
    /// Runs `action`, and puts the file's name before its Error.
    void naming(const std::string &name, const std::function<void()> &action) const;
    [[noreturn]] void refuseModelParallel(const std::string &name) const;

private:
    NodePtr openInTurn(std::int64_t rank, std::string (StepFolder::*fileOf)(std::int64_t) const);

    const Input &m_input;
    Contents &m_findings;
    /// Empty, or a subfolder with its slash.
    std::string m_step;
    std::vector<std::string> m_optimizerFiles;
    bool m_isStage3 = false;
    bool m_isBFloat16 = false;
};

} // namespace tensorgraft::deepspeed
