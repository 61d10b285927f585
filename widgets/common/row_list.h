#pragma once

#include <QIcon>
#include <QListView>

#include <functional>

namespace tensorgraft {

/// A list of rows with a title and a detail below it, both plain text. Rows are made only when seen.
class RowList : public QListView {
public:
    struct Row {
        QIcon icon;
        QString title;
        QString detail;
        /// At the right of the title.
        QString note;
    };

    RowList(const QString &accessibleName, int detailLines, QWidget *parent = nullptr);

    /// Keeps the scroll position. The selection stays when the count does.
    void setRows(int count, std::function<Row(int)> rowAt);
    void setEmptyText(const QString &text);
    std::vector<int> selectedRows() const;
    /// -1 for none.
    void selectRow(int row);

protected:
    void paintEvent(QPaintEvent *event) override;

private:
    class Model;
    class Delegate;

    Model *m_model;
    QString m_emptyText;
};

} // namespace tensorgraft
