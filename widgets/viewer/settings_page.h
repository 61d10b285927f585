#pragma once

#include "widgets/jobs/job_runner.h"

#include <QWidget>

#include <map>

class QLineEdit;
class QTreeView;

namespace tensorgraft {

class Document;
class MessageBar;
class SettingsModel;
struct SettingRow;

/// The output's configs and metadata, beside what they were. Its edits go into the recipe.
class SettingsPage : public QWidget {
public:
    explicit SettingsPage(Document &document);

protected:
    void showEvent(QShowEvent *event) override;

private:
    struct Shown;

    void refresh();
    void display(const Shown &shown);
    /// Null when there is none.
    const SettingRow *currentRow() const;
    void enableActions();
    void askForValue(const SettingRow &row);
    void setNull();
    void addField();
    void remove();
    void revert();

    Document &m_document;
    QLineEdit *m_search;
    QTreeView *m_view;
    SettingsModel *m_model;
    MessageBar *m_status;
    QAction *m_edit;
    QAction *m_setNull;
    QAction *m_add;
    QAction *m_remove;
    QAction *m_revert;
    /// The maps that the user has opened or closed, by their kind and name.
    std::map<std::string, bool> m_isOpen;
    /// The field to select when it next appears.
    std::string m_wanted;
    bool m_isRestoring = false;
    JobRunner m_runner;
};

} // namespace tensorgraft
