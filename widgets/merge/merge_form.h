#pragma once

#include "core/edit/source_edits.h"

#include <QWidget>

class QComboBox;
class QFormLayout;
class QLabel;
class QPushButton;
class QSpinBox;

namespace tensorgraft {

class CurveEditor;
class Document;
class LiveEdit;
class MessageBar;

/// The method of a merge of models, its parameters, and the curve of one of them over the layers.
class MergeForm : public QWidget {
public:
    MergeForm(Document &document, LiveEdit &edits, QWidget *parent = nullptr);

    /// The document's mapping must have several models.
    void showMapping();
    /// On the curve. The key is the output's, and may be empty.
    void markLayerOf(std::string_view key);

private:
    QWidget *makeCurveBox();
    void rebuildParameters();
    void showParameters();
    void showCurve();
    void shift(std::size_t parameter, double mean, bool ongoing);
    void setCurve(std::size_t parameter, std::vector<double> curve, bool ongoing);
    std::size_t curvedParameter() const;

    Document &m_document;
    LiveEdit &m_edits;
    MessageBar *m_warning;
    QWidget *m_body;
    QComboBox *m_method;
    QLabel *m_description;
    QComboBox *m_tokenizer;
    QFormLayout *m_rows;
    QWidget *m_curveBox = nullptr;
    QComboBox *m_curved;
    QSpinBox *m_points;
    QPushButton *m_flatten;
    CurveEditor *m_curve;

    /// As the controls show them, each of which is at the same position in `m_controls`.
    std::vector<merging::MergeParameter> m_parameters;
    std::vector<QWidget *> m_controls;
    std::int64_t m_layers = 0;
};

} // namespace tensorgraft
