#include "core/model/folders/folder_files.h"

#include "core/formats/open/libraries.h"
#include "core/io/paths.h"
#include "core/model/folders/loaded_files.h"
#include "core/model/folders/members.h"
#include "core/model/folders/weight_copies.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <unistd.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;
using Action = FolderFile::Action;

constexpr std::size_t maxFiles = 20'000;

class Walk {
public:
    Walk(const Checkpoint &weights, const ModelFolder &model, fs::path output, const Context &context)
        : m_weights(weights), m_folder(*weights.folder()), m_model(model), m_output(std::move(output)),
          m_context(context), m_loaded(loadedFiles(m_folder, model)),
          m_converted(model.weightFiles.begin(), model.weightFiles.end())
    {
    }

    std::vector<FolderFile> run(const std::string &prefix)
    {
        if (m_model.components.empty() && !m_model.isWhole)
            listLookalikes();
        else
            enter(prefix, false);
        // What the library loads comes along from wherever it lies, such as `original/`.
        for (const std::string &path : m_loaded) {
            if (path.starts_with(prefix))
                copy(path, "loaded");
        }
        // An index may come after its shards.
        for (FolderFile &file : m_files) {
            if (file.reason == "folder" && m_copies.contains(fs::path(file.from).lexically_normal()))
                file = {file.path, Action::Left, "other_copy", file.from};
        }
        std::ranges::sort(m_files, {}, &FolderFile::path);
        return std::move(m_files);
    }

private:
    std::string fullPath(const std::string &path) const { return fs::path(m_folder.path()) / path; }

    void add(const std::string &path, Action action, std::string reason, std::string obstacle = {})
    {
        m_context.throwIfStopped();
        if (m_model.isWhole && m_files.size() == maxFiles)
            throw FileError(m_folder.path(), "it holds more than 20,000 files; move those that are not the "
                                             "model's away, or name the file of its weights");
        m_files.push_back({path, action, std::move(reason), fullPath(path), std::move(obstacle)});
    }

    /// The rest of a folder of downloads is nobody's business.
    void listLookalikes()
    {
        std::vector<std::string> names = folderList("tokenizer_files");
        std::ranges::transform(allLibraries(), std::back_inserter(names), &Library::configName);
        for (const std::string &name : std::set(names.begin(), names.end())) {
            if (isNameTaken(fullPath(name)))
                add(name, Action::Left, "no_model");
        }
    }

    /// False, once it is listed as left, for what cannot be read from here.
    bool isReachable(const std::string &path)
    {
        if (isHubPath(m_folder.path()))
            return true;
        std::error_code error;
        const fs::file_status status = fs::status(fullPath(path), error);
        if (error) {
            add(path, Action::Left, "unreadable", "it is a link that cannot be followed: " + error.message());
            return false;
        }
        try {
            m_folder.resolve(path);
        } catch (const Error &) {
            add(path, Action::Left, "outside",
                "it is a link that leads out of the folder; put a copy in its place");
            return false;
        }
        if (fs::is_other(status))
            add(path, Action::Left, "special");
        else if (::access(fullPath(path).c_str(), R_OK) != 0)
            add(path, Action::Left, "unreadable", std::strerror(errno));
        else
            return true;
        return false;
    }

    void copy(const std::string &path, std::string reason)
    {
        if (isReachable(path))
            add(path, Action::Copied, std::move(reason));
    }

    /// The component whose very folder it is.
    const Component *componentIn(const std::string &prefix) const
    {
        const Component *component = m_model.componentOf(prefix);
        return component && component->prefix == prefix ? component : nullptr;
    }

    const WeightCopies &copies()
    {
        if (!m_judge)
            m_judge.emplace(m_weights, m_model, m_context);
        return *m_judge;
    }

    /// Empty for what may come along. A folder's name has its slash.
    std::string reasonByName(const std::string &name) const
    {
        if (name.starts_with('.'))
            return "hidden";
        if (m_model.components.empty())
            return "no_model";
        if (isListed(name, "training_state"))
            return "training_state";
        if (isListed(name, "exports"))
            return "other_copy";
        return m_model.isWhole ? "" : "not_loaded";
    }

    void visitFile(const std::string &prefix, const std::string &name, bool isOtherModel)
    {
        const std::string path = prefix + name;
        if (m_converted.contains(path))
            return add(path, Action::Converted, "weights");
        if (m_loaded.contains(path))
            return;
        std::string reason = reasonByName(name);
        // Another model may be all that `model.onnx` is.
        if (isOtherModel && reason == "other_copy")
            reason.clear();
        const Component *component = componentIn(prefix);
        if (component && isStandardWeightsName(name) &&
            parseWeightsName(name)->isAdapter() == libraryNamed(component->library).isAdapter)
            reason = "other_copy";
        if (!reason.empty())
            return add(path, Action::Left, reason);

        const bool isIndex = name.ends_with(".json") && name.find(".index.") != std::string::npos;
        if (!isOtherModel && (isIndex || isNamedLikeWeights(name))) {
            for (const std::string &file : copies().filesIfCopy(fullPath(path)))
                m_copies.insert(fs::path(file).lexically_normal());
        }
        if (m_copies.contains(fs::path(fullPath(path)).lexically_normal()))
            add(path, Action::Left, "other_copy");
        else
            copy(path, "folder");
    }

    void visitFolder(const std::string &prefix, const std::string &name, bool isOtherModel)
    {
        const std::string path = prefix + name + '/';
        const auto isBelow = [&](const std::string &other) { return other.starts_with(path); };
        const bool holdsMember = std::ranges::any_of(m_model.members, isBelow);
        const bool isNeeded = holdsMember || std::ranges::any_of(m_model.weightFiles, isBelow);
        std::error_code absent;
        if (fs::equivalent(fullPath(path), m_output, absent)) {
            if (isNeeded)
                throw FileError(m_output.string(),
                                "it is a part of the model that is read; choose another output");
            return add(path, Action::Left, "output");
        }
        const auto loaded = m_loaded.lower_bound(path);
        const bool holdsLoaded = loaded != m_loaded.end() && isBelow(*loaded);
        const std::string reason = reasonByName(name + '/');
        if (!isNeeded && !reason.empty() && !(holdsLoaded && reason == "not_loaded"))
            return add(path, Action::Left, reason);
        if (!isReachable(path))
            return;
        const fs::path real = realPathOf(fullPath(path));
        if (std::ranges::count(m_above, real) > 0)
            return add(path, Action::Left, "cycle");

        const Folder folder(fullPath(path));
        const bool isModel = !isNeeded && !(configsIn(folder).empty() && membersBeside(folder).empty());
        if (isModel && !isOtherModel && !holdsLoaded && copies().isCopiedModel(folder.path()))
            return add(path, Action::Left, "other_copy");
        if (!isNeeded && !isModel && !isOtherModel && !holdsLoaded &&
            copies().isCopiedCheckpoint(folder.path()))
            return add(path, Action::Left, "other_copy");
        if (folder.list().empty())
            add(path, Action::Copied, holdsMember ? "loaded" : "folder");
        enter(path, isOtherModel || isModel);
    }

    /// `isOtherModel`: a subfolder with a config, that no list names. Its weights are files like any other.
    void enter(const std::string &prefix, bool isOtherModel)
    {
        m_above.emplace_back(realPathOf(fullPath(prefix)));
        for (const std::string &name : m_folder.list(prefix + '.')) {
            if (m_folder.hasFolder(prefix + name))
                visitFolder(prefix, name, isOtherModel);
            else
                visitFile(prefix, name, isOtherModel);
        }
        m_above.pop_back();
    }

    const Checkpoint &m_weights;
    const Folder &m_folder;
    const ModelFolder &m_model;
    fs::path m_output;
    const Context &m_context;
    std::set<std::string> m_loaded;
    std::set<std::string> m_converted;
    std::optional<WeightCopies> m_judge;
    /// The full paths of the files that their content shows to be copies.
    std::set<fs::path> m_copies;
    /// Where the folders on the way down really are.
    std::vector<fs::path> m_above;
    std::vector<FolderFile> m_files;
};

} // namespace

std::vector<FolderFile> listFolderFiles(const Checkpoint &weights, const ModelFolder &model,
                                        const std::string &prefix, const fs::path &output,
                                        const Context &context)
{
    return weights.folder() ? Walk(weights, model, output, context).run(prefix) : std::vector<FolderFile>();
}

} // namespace tensorgraft
