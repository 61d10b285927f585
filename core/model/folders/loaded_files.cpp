#include "core/model/folders/loaded_files.h"

#include "core/base/text.h"
#include "core/formats/open/libraries.h"
#include "core/io/paths.h"
#include "core/model/folders/members.h"

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fnmatch.h>

namespace tensorgraft {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t maxCodeBytes = 16'000'000;

void collectTexts(const Value &value, std::vector<std::string> &texts)
{
    if (value.isText())
        texts.push_back(value.asText());
    for (const Value &item : value.isList() ? value.asList() : Value::List())
        collectTexts(item, texts);
    for (const Field &field : value.isMap() ? value.asMap() : Value::Map())
        collectTexts(field.value, texts);
}

/// "*" is every field.
std::vector<std::string> textsIn(const Value &config, const Value &fields)
{
    std::vector<std::string> texts;
    for (const Value &name : fields.asList()) {
        if (const Value *value = name.asText() == "*" ? &config : config.find(name.asText()))
            collectTexts(*value, texts);
    }
    return texts;
}

/// Python's names, with their dots.
std::vector<std::string> wordsOf(std::string line)
{
    std::ranges::replace_if(
        line, [](unsigned char c) { return !std::isalnum(c) && c != '_' && c != '.'; }, ' ');
    std::vector<std::string> words = splitText(line, ' ');
    std::erase(words, "");
    return words;
}

/// What stands in quotes, without an f-string's leading field: "x.npy" for f"{folder}/x.npy".
void collectLiterals(std::string_view line, std::set<std::string> &literals)
{
    for (std::size_t start = 0; (start = line.find_first_of("\"'#", start)) != std::string_view::npos;) {
        const std::size_t end = line.find(line[start], start + 1);
        if (line[start] == '#' || end == std::string_view::npos)
            return;
        std::string_view text = line.substr(start + 1, end - start - 1);
        if (text.starts_with('{') && text.find("}/") != std::string_view::npos)
            text.remove_prefix(text.find("}/") + 2);
        literals.emplace(text);
        start = end + 1;
    }
}

class Finder {
public:
    explicit Finder(const Folder &folder) : m_folder(folder) {}

    /// Only the last name of a pattern has wildcards.
    void addMatches(const std::string &prefix, const std::vector<std::string> &patterns)
    {
        for (const std::string &pattern : patterns) {
            const fs::path below = fs::path(pattern).parent_path();
            if (pattern.find('*') == std::string::npos) {
                add(prefix, pattern);
                continue;
            }
            for (const std::string &name : namesIn(prefix / below)) {
                if (::fnmatch(pattern.c_str(), (below / name).c_str(), FNM_PATHNAME) == 0)
                    add(prefix, below / name);
            }
        }
    }

    void addLibrary(const std::string &prefix, const Library &library)
    {
        add(prefix, library.configName);
        addMatches(prefix, library.loads);
        addMatches(prefix, folderList("quantisation_files"));
        if (!library.loadsTokenizer)
            return;
        addMatches(prefix, folderList("tokenizer_files"));
        for (const std::string &name : folderList("tokenizer_folders")) {
            if (m_folder.hasFolder(prefix + name))
                addMatches(prefix + name + '/', folderList("tokenizer_files"));
        }
    }

    /// "modeling.Class". With "repository--" before it, the code is elsewhere, or here as a copy.
    void addClass(const std::string &prefix, const std::string &reference)
    {
        const std::size_t dashes = reference.rfind("--");
        const std::string local = reference.substr(dashes == std::string::npos ? 0 : dashes + 2);
        if (local.find('.') != std::string::npos)
            addModule(prefix, local.substr(0, local.rfind('.')));
    }

    const std::set<std::string> &found() const { return m_files; }

    /// With the files that those name.
    std::set<std::string> finish()
    {
        while (!m_unread.empty()) {
            const fs::path file = std::move(m_unread.back());
            m_unread.pop_back();
            const std::string prefix = file.parent_path() / "";
            if (file.extension() == ".py")
                followCode(prefix, file);
            else if (file.string().ends_with("config.json") ||
                     folderData("file_fields").find(file.filename().string()))
                followConfig(prefix, file);
        }
        return std::move(m_files);
    }

private:
    std::vector<std::string> namesIn(const fs::path &folder) const
    {
        try {
            return m_folder.list((folder / ".").string());
        } catch (const Error &) {
            return {};
        }
    }

    /// Nothing hidden, and so nothing above the folder.
    void add(const std::string &prefix, const std::string &name)
    {
        const fs::path path = (fs::path(prefix) / name).lexically_normal();
        const auto isHidden = [](const fs::path &part) { return part.string().starts_with('.'); };
        if (path.is_relative() && name.find('\0') == std::string::npos &&
            std::none_of(path.begin(), path.end(), isHidden) && !m_folder.hasFolder(path.string()) &&
            isNameTaken(m_folder.path() / path) && m_files.insert(path).second)
            m_unread.push_back(path);
    }

    /// Dots at the start lead up, as in Python.
    void addModule(const std::string &prefix, const std::string &module)
    {
        const std::size_t dots = std::min(module.find_first_not_of('.'), module.size());
        fs::path path;
        for (std::size_t level = 1; level < dots; ++level)
            path /= "..";
        for (const std::string &name : splitText(module.substr(dots), '.')) {
            path /= name;
            add(prefix, path / "__init__.py");
        }
        add(prefix, path.string() + ".py");
    }

    void followConfig(const std::string &prefix, const fs::path &file)
    {
        const Value config = configOrNull(m_folder, file);
        for (const std::string &reference : textsIn(config, folderData("code_fields")))
            addClass(prefix, reference);
        if (const Value *fields = folderData("file_fields").find(file.filename().string())) {
            for (const std::string &name : textsIn(config, *fields))
                add(prefix, name);
        }
    }

    /// Only relative imports: any other name is an installed package's, whatever lies here.
    void followCode(const std::string &prefix, const fs::path &file)
    {
        std::string code;
        try {
            code = readSmallFile(m_folder.resolve(file.string()), maxCodeBytes);
        } catch (const Error &) {
            // Copying it will name the cause.
            return;
        }
        std::set<std::string> literals;
        for (const std::string &line : splitText(code, '\n')) {
            collectLiterals(line, literals);
            const std::vector<std::string> words = wordsOf(line.substr(0, line.find('#')));
            if (words.size() < 3 || words[0] != "from" || !words[1].starts_with('.') || words[2] != "import")
                continue;
            addModule(prefix, words[1]);
            for (std::size_t at = 3; at < words.size(); ++at)
                addModule(prefix, words[1] + (words[1].ends_with('.') ? "" : ".") + words[at]);
        }
        // A path may be joined from a folder's name and a file's.
        std::vector<std::string> folders = {prefix};
        std::erase_if(literals,
                      [](const std::string &text) { return text.empty() || text.starts_with('/'); });
        for (const std::string &text : literals) {
            if (m_folder.hasFolder(prefix + text))
                folders.push_back(fs::path(prefix) / text / "");
        }
        for (const std::string &folder : folders) {
            for (const std::string &text : literals) {
                if (fs::path(text).has_extension())
                    add(folder, text);
            }
        }
    }

    const Folder &m_folder;
    std::set<std::string> m_files;
    std::vector<std::string> m_unread;
};

} // namespace

std::set<std::string> loadedFiles(const Folder &folder, const ModelFolder &model)
{
    if (model.components.empty())
        return {};
    Finder finder(folder);
    for (const Component &component : model.components)
        finder.addLibrary(component.prefix, libraryNamed(component.library));

    const std::vector<Member> members = membersBeside(folder);
    const bool isMember = model.isWhole || std::ranges::count(members, std::string(), &Member::prefix) > 0;
    for (const Member &member : isMember ? members : std::vector<Member>()) {
        const Library &library = libraryNamed(member.library);
        const bool isModule = library.fields.empty();
        finder.addMatches("", folderList(isModule ? "module_files" : "pipeline_indexes"));
        finder.addClass("", member.ownClass);
        if (isModule)
            finder.addMatches(member.prefix, folderList("module_files"));
        if (std::ranges::count(model.components, member.prefix, &Component::prefix) > 0)
            continue;
        // Beside a file that is named, the other modules' weights are mere files.
        finder.addLibrary(member.prefix, library);
        finder.addMatches(member.prefix, folderList("tokenizer_files"));
        if (isModule)
            finder.addMatches(member.prefix, library.weights);
    }
    std::set<std::string> files = finder.finish();
    for (const std::string &file : model.weightFiles)
        files.erase(file);
    // Code may name the weights in each of their formats.
    std::erase_if(files, [&](const fs::path &file) {
        return isStandardWeightsName(file.filename().string()) &&
               std::ranges::count(model.components, (file.parent_path() / "").string(), &Component::prefix) >
                   0;
    });
    return files;
}

std::set<std::string> loadableFiles(const Folder &folder, const std::string &prefix)
{
    Finder finder(folder);
    for (const Library &library : allLibraries())
        finder.addLibrary(prefix, library);
    finder.addMatches(prefix, folderList("module_files"));
    finder.addMatches(prefix, folderList("pipeline_indexes"));
    return finder.found();
}

bool isLoadedName(const std::string &name)
{
    return isListed(name, "tokenizer_files") || isListed(name, "module_files") ||
           std::ranges::any_of(allLibraries(), [&](const Library &library) {
               return library.configName == name || std::ranges::count(library.loads, name) > 0;
           });
}

} // namespace tensorgraft
