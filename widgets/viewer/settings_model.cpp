#include "widgets/viewer/settings_model.h"

#include "core/base/json.h"
#include "core/recipe/format_recipe.h"
#include "widgets/common/plain_text.h"
#include "widgets/common/theme.h"

#include <QFontMetrics>

#include <unordered_map>

namespace tensorgraft {
namespace {

/// A chat template or a vocabulary would take long to lay out, and not fit.
constexpr std::size_t longestShown = 400;

QString shownForm(const Value &value, SettingKind kind)
{
    const std::string text = kind == SettingKind::OfMetadata
                                 ? value.asText()
                                 : toJson(value, JsonLayout::OneLine, NonFinite::AsPython);
    return displayText(std::string_view(text).substr(0, longestShown)) +
           (text.size() > longestShown ? "…" : "");
}

class RowMaker {
public:
    explicit RowMaker(QString search) : m_search(std::move(search)) {}

    /// Takes the row back if neither it nor anything in it is searched for.
    void add(SettingRow row, const Value *before, const Value *after, bool isFound)
    {
        const int id = static_cast<int>(rows.size());
        const Value &shown = after ? *after : *before;
        row.isMap = shown.isMap();
        row.isChanged = !before || !after || *before != *after;
        if (before)
            row.before = row.isMap && before->isMap() ? Value::Map() : *before;
        if (after)
            row.after = row.isMap ? Value::Map() : *after;
        row.position = static_cast<int>(rows[row.parent].children.size());
        isFound = isFound || (!row.isSheet() && row.label.contains(m_search, Qt::CaseInsensitive)) ||
                  (!row.isMap && typedForm(shown).contains(m_search, Qt::CaseInsensitive));
        rows.push_back(std::move(row));
        if (shown.isMap())
            addFields(id, before, after, isFound);
        if (isFound || !rows[id].children.empty())
            rows[rows[id].parent].children.push_back(id);
        else
            rows.pop_back();
    }

    SettingRows rows{1};

private:
    using Fields = std::unordered_map<std::string_view, const Value *>;

    static std::span<const Field> fieldsOf(const Value *map)
    {
        return map && map->isMap() ? std::span(map->asMap()) : std::span<const Field>();
    }

    /// A removed field keeps its place, and new ones follow.
    void addFields(int parent, const Value *before, const Value *after, bool isFound)
    {
        Fields unmet;
        for (const Field &field : fieldsOf(after))
            unmet.emplace(field.name, &field.value);
        const auto addField = [&](const std::string &name, const Value *old) {
            const SettingRow &holder = rows[parent];
            const auto now = unmet.extract(name);
            add({.kind = holder.kind,
                 .name = holder.nameOf(name),
                 .label = displayText(name),
                 .isReachable =
                     holder.isReachable && (holder.kind == SettingKind::OfMetadata ||
                                            (!name.empty() && name.find_first_of("./") == std::string::npos)),
                 .parent = parent},
                old, now ? now.mapped() : nullptr, isFound);
        };
        for (const Field &field : fieldsOf(before))
            addField(field.name, &field.value);
        for (const Field &field : fieldsOf(after)) {
            if (unmet.contains(field.name))
                addField(field.name, nullptr);
        }
    }

    QString m_search;
};

} // namespace

SettingRows rowsOf(const std::vector<jobs::SettingsSheet> &sheets, const QString &search)
{
    RowMaker maker(search);
    for (const jobs::SettingsSheet &sheet : sheets) {
        const bool isMetadata = sheet.file.empty();
        maker.add({isMetadata ? SettingKind::OfMetadata : SettingKind::OfConfig, sheet.prefix,
                   isMetadata ? SettingsModel::tr("Metadata") : displayText(sheet.file)},
                  &sheet.before, &sheet.after, search.isEmpty());
    }
    return std::move(maker.rows);
}

QString typedForm(const Value &value)
{
    return QString::fromStdString(value.isText() ? value.asText() : formatYaml(value));
}

void SettingsModel::show(std::shared_ptr<const SettingRows> rows)
{
    beginResetModel();
    m_rows = std::move(rows);
    endResetModel();
}

QModelIndex SettingsModel::index(int row, int column, const QModelIndex &parent) const
{
    if (row < 0 || row >= rowCount(parent) || column < 0 || column >= ColumnCount)
        return {};
    return createIndex(row, column, rowAt(parent).children[row]);
}

int SettingsModel::rowCount(const QModelIndex &parent) const
{
    return parent.column() > 0 ? 0 : static_cast<int>(rowAt(parent).children.size());
}

QVariant SettingsModel::data(const QModelIndex &index, int role) const
{
    if (!index.isValid())
        return {};
    const SettingRow &row = rowAt(index);
    const auto textOf = [&](int column) {
        if (column == NameColumn)
            return row.label;
        if (column == ValueColumn)
            return !row.after  ? tr("removed")
                   : row.isMap ? countOf(std::ssize(row.children), "field")
                               : shownForm(*row.after, row.kind);
        return !row.isChanged                     ? QString()
               : !row.before                      ? tr("absent")
               : row.isMap && row.before->isMap() ? QString()
                                                  : shownForm(*row.before, row.kind);
    };
    switch (role) {
    case Qt::DisplayRole: return textOf(index.column());
    case Qt::ToolTipRole: return plainToolTip(textOf(index.column()));
    case Qt::AccessibleTextRole: return textOf(index.column() == NameColumn ? ValueColumn : index.column());
    case Qt::UserRole: return row.isSheet() ? row.label : QString::fromStdString(row.name);
    case Qt::SizeHintRole: return QSize(100, QFontMetrics(QFont()).height() + 5);
    case Qt::FontRole: {
        QFont font;
        font.setBold(row.isSheet() && index.column() == NameColumn);
        font.setStrikeOut(!row.after && index.column() == NameColumn);
        return font;
    }
    case Qt::ForegroundRole:
        if (index.column() == FormerColumn || (index.column() == ValueColumn && (row.isMap || !row.after)))
            return colorOf(Hue::Grey);
        return row.isChanged && !row.isSheet() ? QVariant(colorOf(Hue::Blue)) : QVariant();
    default: return {};
    }
}

QVariant SettingsModel::headerData(int section, Qt::Orientation orientation, int role) const
{
    if (orientation != Qt::Horizontal || role != Qt::DisplayRole)
        return {};
    return QStringList{tr("Field"), tr("Value"), tr("Was")}.value(section);
}

} // namespace tensorgraft
