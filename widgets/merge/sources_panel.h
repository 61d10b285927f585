#pragma once

#include <QScrollArea>

class QLabel;
class QVBoxLayout;

namespace tensorgraft {

class Document;
class LiveEdit;
class MergeForm;
class NumberSlider;

/// The source with the adapters or models that are merged with it, and how they are merged.
class SourcesPanel : public QScrollArea {
public:
    /// `adders` are the ways to add a source.
    SourcesPanel(Document &document, const QList<QAction *> &adders, QWidget *parent = nullptr);

    MergeForm &mergeForm() const { return *m_form; }

private:
    void showMapping();
    void listSources();
    QWidget *makeRow(std::size_t position);

    Document &m_document;
    LiveEdit *m_edits;
    QVBoxLayout *m_list;
    QLabel *m_hint;
    MergeForm *m_form;
    QStringList m_listed;
    std::vector<NumberSlider *> m_strengths;
};

} // namespace tensorgraft
