#pragma once

#include "core/edit/setting_edits.h"
#include "core/jobs/settings_sheet.h"

#include <QAbstractItemModel>

namespace tensorgraft {

/// A config, the metadata, or one of their fields.
struct SettingRow {
    SettingKind kind = SettingKind::OfConfig;
    /// As the recipe names it. A whole config has the start of its fields' names.
    std::string name;
    QString label;
    /// Empty where the field is absent. A map that has rows of its own is left empty.
    std::optional<Value> before;
    std::optional<Value> after;
    bool isMap = false;
    /// False inside a name with a dot or a slash, which no path can reach.
    bool isReachable = true;
    bool isChanged = false;
    int parent = 0;
    int position = 0;
    std::vector<int> children;

    bool isSheet() const { return parent == 0; }
    /// The name of a field inside it.
    std::string nameOf(const std::string &field) const { return name + (isSheet() ? "" : ".") + field; }
};
/// Row 0 holds the sheets.
using SettingRows = std::vector<SettingRow>;

/// Those whose name or value holds `search`, in any case. For a worker.
SettingRows rowsOf(const std::vector<jobs::SettingsSheet> &sheets, const QString &search);

/// Text stays as it is typed, and anything else is YAML.
QString typedForm(const Value &value);

class SettingsModel : public QAbstractItemModel {
public:
    enum Column { NameColumn, ValueColumn, FormerColumn, ColumnCount };

    using QAbstractItemModel::QAbstractItemModel;

    void show(std::shared_ptr<const SettingRows> rows);
    const SettingRows &rows() const { return *m_rows; }
    const SettingRow &rowAt(const QModelIndex &index) const
    {
        return rows()[index.isValid() ? index.internalId() : 0];
    }
    QModelIndex indexOf(int id) const
    {
        return id > 0 ? createIndex(rows()[id].position, 0, id) : QModelIndex();
    }

    QModelIndex index(int row, int column, const QModelIndex &parent = {}) const override;
    QModelIndex parent(const QModelIndex &child) const override { return indexOf(rowAt(child).parent); }
    int rowCount(const QModelIndex &parent = {}) const override;
    int columnCount(const QModelIndex & /*parent*/ = {}) const override { return ColumnCount; }
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;

private:
    std::shared_ptr<const SettingRows> m_rows = std::make_shared<SettingRows>(1);
};

} // namespace tensorgraft
