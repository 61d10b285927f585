#pragma once

#include <QWidget>

class QCheckBox;
class QComboBox;
class QLabel;
class QLineEdit;

namespace tensorgraft {

namespace jobs {
struct OutputKind;
}
class Document;
struct OutputRequest;

/// Where a conversion writes, and as what. The path's ending and the format follow each other.
class OutputForm : public QWidget {
    Q_OBJECT

public:
    explicit OutputForm(Document &document, QWidget *parent = nullptr);

    /// Its path is absolute.
    OutputRequest output() const;
    /// Gives the path the focus, with a name that is ready to be typed over.
    void offerPath();

signals:
    /// What output() gives. The dtype and keeping the rest are edits of the recipe.
    void changed();
    void entered();

private:
    void layOut();
    void editRecipeOnChange();
    void showRecipe();
    const jobs::OutputKind &kind() const;
    void chooseKind(const jobs::OutputKind &chosen);
    void showKind();
    void browse(bool forFolder);

    Document &m_document;
    QLineEdit *m_path;
    QComboBox *m_format;
    QLabel *m_quantiseLabel;
    QComboBox *m_quantise;
    QLabel *m_shardsLabel;
    QComboBox *m_shards;
    QComboBox *m_dtype;
    QComboBox *m_device;
    QCheckBox *m_keepRest;
    /// It counts where the path's ending does not tell. Null until the first path is offered.
    const jobs::OutputKind *m_chosen = nullptr;
    /// Outlasts the formats that a path passes through while it is typed.
    QString m_quantisation;
    QString m_offered;
};

} // namespace tensorgraft
